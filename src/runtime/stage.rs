//! Timing and progress of one stage.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::{Event, Runtime};

pub struct Stage<'a> {
    runtime: &'a Runtime,
    name: String,
    started: Instant,
    read: AtomicU64,
    written: AtomicU64,
}

/// What a stage took.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StageRecord {
    /// Its name.
    pub name: String,
    /// Wall-clock time.
    pub seconds: f64,
    /// Bytes read from input and scratch files.
    pub bytes_read: u64,
    /// Bytes written to scratch and result files.
    pub bytes_written: u64,
}

impl<'a> Stage<'a> {
    pub(super) fn start(runtime: &'a Runtime, name: &str, total: usize, unit: &'static str) -> Self {
        runtime.observer.notify(Event::Started { stage: name, total, unit });
        Self { runtime, name: name.to_owned(), started: Instant::now(), read: 0.into(), written: 0.into() }
    }

    pub fn runtime(&self) -> &'a Runtime {
        self.runtime
    }

    /// Reports `units` more of the work as done.
    pub fn advance(&self, units: usize) {
        self.runtime.observer.notify(Event::Advanced(units));
    }

    pub fn read(&self, bytes: u64) {
        self.read.fetch_add(bytes, Relaxed);
    }

    pub fn wrote(&self, bytes: u64) {
        self.written.fetch_add(bytes, Relaxed);
    }
}

impl Drop for Stage<'_> {
    fn drop(&mut self) {
        let record = StageRecord {
            name: std::mem::take(&mut self.name),
            seconds: self.started.elapsed().as_secs_f64(),
            bytes_read: *self.read.get_mut(),
            bytes_written: *self.written.get_mut(),
        };
        self.runtime.observer.notify(Event::Finished(&record));
        self.runtime.journal().stages.push(record);
    }
}
