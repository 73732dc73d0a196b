//! From what a fit or a pass found to the types of the summary.

pub mod decompose;

use std::path::Path;

use crate::output::summary::Applied;

/// Where an applied model came from.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub result: &'a Path,
    /// XXH3 of its file.
    pub checksum: u64,
}

impl Origin<'_> {
    pub fn applied<S>(self, command: &str, baseline: S) -> Applied<S> {
        let model_from = self.result.display().to_string();
        Applied {
            baseline,
            model: command.to_owned(),
            model_from,
            model_xxh3: format!("{:016x}", self.checksum),
        }
    }
}
