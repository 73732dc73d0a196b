//! A thread that keeps two promises whatever the run is busy with: the log is not silent for long, and a signal
//! ends the process soon.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use super::console::Console;
use crate::Error;

const POLL: Duration = Duration::from_millis(100);

/// How long a run has to stop by itself. One dense decomposition, or one read of a slow disk, may take longer.
const GRACE: Duration = Duration::from_secs(2);

/// Runs `work` under watch.
pub fn watched<R>(console: &Console, work: impl FnOnce() -> R) -> R {
    let (running, ended) = mpsc::channel::<()>();
    let watch = move || {
        let mut signalled = None;
        while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
            console.break_silence();
            if console.signals.status().is_some()
                && signalled.get_or_insert_with(Instant::now).elapsed() > GRACE
            {
                // It is as safe as a kill: the result is whole or absent, and the checkpoints stay.
                signal_hook::low_level::exit(console.fail(&Error::Cancelled).into());
            }
        }
    };
    thread::scope(|scope| {
        // Where the system allows no further thread, the run goes on alone.
        let _ = thread::Builder::new().spawn_scoped(scope, watch);
        let _running = running;
        work()
    })
}
