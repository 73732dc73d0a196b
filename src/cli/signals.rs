//! Signals become a flag that the run polls, so that it can stop with nothing half written.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::flag;

/// The stop signal that has arrived, if any.
#[derive(Default)]
pub struct Signals(Arc<AtomicUsize>);

impl Signals {
    /// Catches SIGINT and SIGTERM, and makes a write past the file size limit an ordinary error.
    pub fn catch(&self) {
        // Registering fails only for signals that cannot be caught, and these can.
        for signal in [SIGINT, SIGTERM] {
            let _ = flag::register_usize(signal, self.0.clone(), signal as usize);
        }
        let _ = flag::register(SIGXFSZ, Arc::default());
    }

    /// The exit status that shells use for it.
    pub fn status(&self) -> Option<u8> {
        Some(self.0.load(Relaxed) as u8).filter(|&signal| signal != 0).map(|signal| 128 + signal)
    }
}
