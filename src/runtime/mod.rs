//! What a run may use (memory and threads) and how it is watched (progress, warnings, cancelling).
//!
//! Nothing here may change what is computed: the budget and the threads decide only where data
//! waits and how many tasks are in flight.

mod allocator;
mod budget;
mod machine;
mod observer;
mod parallel;
mod plan;
mod stage;

use std::num::NonZero;
use std::sync::{Arc, Mutex, MutexGuard};

use budget::Budget;
pub use budget::{MIB, Reservation};
pub use observer::{Event, Observer, Warning};
pub use parallel::Tasks;
pub(crate) use parallel::{THREAD_BYTES, lock};
pub(crate) use plan::{Case, Outlook, Plan, peak};
pub use stage::{Stage, StageRecord};

use crate::{Error, Result};

/// The most threads. Machines have fewer cores, and a system may refuse many more threads.
const MAX_THREADS: usize = 1024;

/// The resources of one run, and the record of what it has done so far.
pub struct Runtime {
    budget: Budget,
    threads: usize,
    observer: Arc<dyn Observer>,
    journal: Mutex<Journal>,
}

/// What the summary reports of a run's course.
#[derive(Debug, Default)]
pub(crate) struct Journal {
    pub stages: Vec<StageRecord>,
    pub warnings: Vec<Warning>,
    pub resumed: Vec<String>,
}

impl Default for Runtime {
    fn default() -> Self {
        Self::new(None, None)
    }
}

impl Runtime {
    /// A limit on peak resident memory in bytes, and a count of threads. The defaults are half of
    /// what the machine or container allows, and every usable core.
    pub fn new(memory: Option<usize>, threads: Option<usize>) -> Self {
        let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
        let threads = threads.unwrap_or_else(cores).clamp(1, MAX_THREADS);
        Self {
            budget: Budget::new(memory.unwrap_or_else(|| machine::memory() / 2), threads),
            threads,
            observer: Arc::new(observer::Silent),
            journal: Mutex::default(),
        }
    }

    /// Reports progress to `observer`, and stops when it asks.
    pub fn with_observer(self, observer: Arc<dyn Observer>) -> Self {
        Self { observer, ..self }
    }

    /// The same budget, threads and cancelling, for inner runs whose stages the user need not see.
    pub(crate) fn muted(&self) -> Self {
        let observer = Arc::new(observer::Muted(self.observer.clone()));
        Self { budget: self.budget.clone(), threads: self.threads, observer, journal: Mutex::default() }
    }

    /// For small work, or work inside one task of a parallel map, whose memory the caller has reserved.
    pub(crate) fn single_threaded(&self) -> Self {
        Self { threads: 1, budget: Budget::new(usize::MAX, 1), ..self.muted() }
    }

    /// The most threads that work at once.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// The whole memory budget, in bytes.
    pub fn memory(&self) -> usize {
        self.budget.total()
    }

    /// Bytes of the budget that are set aside now.
    pub fn reserved(&self) -> usize {
        self.budget.reserved()
    }

    /// Bytes of the budget that nothing has reserved.
    pub(crate) fn available(&self) -> usize {
        self.budget.available()
    }

    /// Sets `bytes` aside until the reservation is dropped, or names the budget that would do.
    pub(crate) fn reserve(&self, bytes: usize, purpose: &str) -> Result<Reservation> {
        self.budget.reserve(bytes, purpose)
    }

    /// Fails with [`Error::Cancelled`] once the observer asks to stop.
    pub(crate) fn check(&self) -> Result<()> {
        if self.observer.cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Starts timing a stage of `total` units of work. It ends when the guard is dropped.
    pub(crate) fn stage(&self, name: &str, total: usize, unit: &'static str) -> Stage<'_> {
        Stage::start(self, name, total, unit)
    }

    /// Starts timing a stage whose amount of work is not known beforehand.
    pub(crate) fn uncounted_stage(&self, name: &str) -> Stage<'_> {
        self.stage(name, 0, "")
    }

    /// Tells the user something that needs no action.
    pub(crate) fn note(&self, message: &str) {
        self.observer.notify(Event::Note(message));
    }

    /// Tells the user something that may need action, and keeps it for the summary.
    pub(crate) fn warn(&self, code: &str, message: impl Into<String>) {
        let warning = Warning { code: code.to_owned(), message: message.into() };
        self.observer.notify(Event::Warning(&warning));
        self.journal().warnings.push(warning);
    }

    /// Records that a stage was taken from a checkpoint.
    pub(crate) fn resumed(&self, stage: &str) {
        self.observer.notify(Event::Resumed { stage });
        self.journal().resumed.push(stage.to_owned());
    }

    pub(crate) fn journal(&self) -> MutexGuard<'_, Journal> {
        lock(&self.journal)
    }
}
