//! Bounds what the allocator keeps of the memory that is freed.
//!
//! glibc gives each thread an arena, which stays as large as it has ever been and serves no other thread. Left
//! alone, the resident memory is the sum of every arena's peak. Two things prevent that: the free end of an arena
//! is bounded by a setting, and the holes within are handed back when the ledger asks. Other C libraries share
//! their free memory among threads, or return it at once.

#![allow(unsafe_code)]

use super::MIB;

/// The size from which glibc maps a block by itself: where it starts, and the most that it raises that to.
const MIN_THRESHOLD: usize = 128 << 10;
const MAX_THRESHOLD: usize = 32 * MIB;

/// While it lives, the arenas' free ends are bounded.
pub struct ArenaLimit(());

impl ArenaLimit {
    /// Lets that many `threads` keep `bytes` together. `None` if they would keep less anyway, so that a host program's
    /// allocator is touched only under a tight budget.
    pub fn new(bytes: usize, threads: usize) -> Option<Self> {
        let threshold = (bytes / threads / 2).max(MIN_THRESHOLD);
        (threshold < MAX_THRESHOLD).then(|| {
            system::set_threshold(threshold);
            Self(())
        })
    }
}

impl Drop for ArenaLimit {
    /// glibc cannot be told to adapt again, so it gets the values at which it ends by itself.
    fn drop(&mut self) {
        system::set_threshold(MAX_THRESHOLD);
    }
}

pub use system::release;

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod system {
    /// Blocks of `bytes` or more go back to the system when freed, and so does a free end of twice that.
    pub fn set_threshold(bytes: usize) {
        // SAFETY: `mallopt` takes two numbers, and the allocator's own lock.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, bytes as libc::c_int);
            libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * bytes as libc::c_int);
        }
    }

    /// Hands the free pages within every arena back to the system.
    pub fn release() {
        // SAFETY: `malloc_trim` locks each arena in turn, and touches only free blocks.
        unsafe { libc::malloc_trim(0) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
mod system {
    pub fn set_threshold(_: usize) {}

    pub fn release() {}
}
