//! The hooks through which a caller watches a run. The library itself prints nothing.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::StageRecord;

/// Watches a run, and may stop it. Both methods are called from worker threads, and often.
pub trait Observer: Send + Sync {
    /// Something happened.
    fn notify(&self, _event: Event<'_>) {}

    /// Whether to stop. The run then ends with [`Error::Cancelled`](crate::Error::Cancelled).
    fn cancelled(&self) -> bool {
        false
    }
}

/// What an [`Observer`] is told.
#[derive(Debug, Clone, Copy)]
pub enum Event<'a> {
    /// A stage began.
    Started {
        /// Its name.
        stage: &'a str,
        /// Its units of work; 0 when that is not known.
        total: usize,
        /// What a unit is, in the plural.
        unit: &'static str,
    },
    /// The current stage did this many more units.
    Advanced(usize),
    /// A stage ended.
    Finished(&'a StageRecord),
    /// A stage was taken from a checkpoint.
    Resumed {
        /// Its name.
        stage: &'a str,
    },
    /// A remark that needs no action.
    Note(&'a str),
    /// A remark that may.
    Warning(&'a Warning),
}

/// A doubt about a result that was still written.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    /// A stable name for scripts, such as `no_structure` or `drift`.
    pub code: String,
    /// The same for people.
    pub message: String,
}

pub(super) struct Silent;

impl Observer for Silent {}

/// Passes on only the wish to stop.
pub(super) struct Muted(pub Arc<dyn Observer>);

impl Observer for Muted {
    fn cancelled(&self) -> bool {
        self.0.cancelled()
    }
}
