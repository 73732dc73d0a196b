//! The memory budget: a ledger that every large allocation is entered in before it is made.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::{Error, Result};

pub const MIB: usize = 1 << 20;

/// Bytes never handed out: the program's own pages, stacks, and small allocations.
const PROGRAM_BYTES: usize = 24 * MIB;

/// One part in this many is kept for what the allocator holds on to after it is freed.
const ALLOCATOR_SHARE_DIVISOR: usize = 10;

/// No smaller budget is advised: one that only got past this refusal would meet the next.
const MIN_ADVISED_BYTES: usize = 96 * MIB;

/// Bytes assumed where the system will not say how many it has.
const ASSUMED_MACHINE_BYTES: usize = 2048 * MIB;

#[derive(Clone)]
pub(super) struct Budget {
    total: usize,
    reserved: Arc<AtomicUsize>,
}

/// A share of the budget, returned when dropped.
#[derive(Debug)]
#[must_use = "the memory is returned as soon as the reservation is dropped"]
pub struct Reservation {
    bytes: usize,
    reserved: Arc<AtomicUsize>,
}

impl Budget {
    pub fn new(total: Option<usize>) -> Self {
        Self { total: total.unwrap_or_else(|| machine_memory() / 2), reserved: Arc::default() }
    }

    pub fn total(&self) -> usize {
        self.total
    }

    fn usable(&self) -> usize {
        (self.total - self.total / ALLOCATOR_SHARE_DIVISOR).saturating_sub(PROGRAM_BYTES)
    }

    pub fn available(&self) -> usize {
        self.usable().saturating_sub(self.reserved.load(Relaxed))
    }

    pub fn reserve(&self, bytes: usize, purpose: &str) -> Result<Reservation> {
        let fits = |held: usize| held.checked_add(bytes).filter(|&sum| sum <= self.usable());
        match self.reserved.fetch_update(Relaxed, Relaxed, fits) {
            Ok(_) => Ok(Reservation { bytes, reserved: self.reserved.clone() }),
            Err(held) => Err(Error::Memory {
                purpose: purpose.to_owned(),
                budget: self.total,
                needed: Reservation::budget_for(held.saturating_add(bytes)).max(MIN_ADVISED_BYTES),
            }),
        }
    }
}

impl Reservation {
    /// The least budget out of which `bytes` can be reserved.
    pub fn budget_for(bytes: usize) -> usize {
        let bytes = bytes.saturating_add(PROGRAM_BYTES);
        bytes.saturating_add(bytes.div_ceil(ALLOCATOR_SHARE_DIVISOR - 1))
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.reserved.fetch_sub(self.bytes, Relaxed);
    }
}

/// The machine's memory, or this process's container's where that is less.
fn machine_memory() -> usize {
    let Ok(mut system) = System::new() else { return ASSUMED_MACHINE_BYTES };
    system.refresh_memory();
    let container = sysinfo::get_current_pid().ok().and_then(|pid| {
        let this = ProcessesToUpdate::Some(&[pid]);
        system.refresh_processes_specifics(this, false, ProcessRefreshKind::nothing());
        system.process(pid)?.cgroup_limits()
    });
    system.total_memory().min(container.map_or(u64::MAX, |limits| limits.total_memory)) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_a_budget_that_does() {
        for bytes in [1, 7 * MIB + 3, 999 * MIB] {
            let Err(Error::Memory { needed, .. }) = Budget::new(Some(MIB)).reserve(bytes, "this") else {
                panic!("{bytes} bytes were granted");
            };
            assert!(Budget::new(Some(needed)).reserve(bytes, "this").is_ok());
        }
    }

    #[test]
    fn dropping_returns_the_memory() {
        let budget = Budget::new(Some(100 * MIB));
        let all = budget.reserve(budget.available(), "all").unwrap();
        assert!(budget.reserve(1, "more").is_err());
        drop(all);
        assert!(budget.reserve(MIB, "more").is_ok());
    }
}
