//! The memory budget: a ledger that every large allocation is entered in before it is made.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::allocator::{self, ArenaLimit};
use crate::{Error, Result};

pub const MIB: usize = 1 << 20;

/// Bytes never handed out: the program's own pages, stacks, and small allocations.
const PROGRAM_BYTES: usize = 24 * MIB;

/// One part in this many is kept for what the allocator holds on to after it is freed.
const ALLOCATOR_SHARE_DIVISOR: usize = 10;

#[derive(Clone)]
pub(super) struct Budget(Arc<Ledger>);

struct Ledger {
    total: usize,
    reserved: AtomicUsize,
    /// Bytes that were returned since the allocator last handed its free pages back. They may still be resident.
    returned: AtomicUsize,
    /// The least budget that a refusal names.
    advised: AtomicUsize,
    /// What stands in for the total for now, or 0.
    lent: AtomicUsize,
    _arenas: Option<ArenaLimit>,
}

/// A share of the budget, returned when dropped.
#[must_use = "the memory is returned as soon as the reservation is dropped"]
pub struct Reservation {
    bytes: usize,
    budget: Budget,
}

/// The least budget out of which `bytes` can be reserved.
pub(super) fn least_total(bytes: usize) -> usize {
    let bytes = bytes.saturating_add(PROGRAM_BYTES);
    bytes.saturating_add(bytes.div_ceil(ALLOCATOR_SHARE_DIVISOR - 1))
}

impl Budget {
    pub fn new(total: usize, threads: usize) -> Self {
        Self(Arc::new(Ledger {
            total,
            reserved: 0.into(),
            returned: 0.into(),
            advised: 0.into(),
            lent: 0.into(),
            _arenas: ArenaLimit::new(total / ALLOCATOR_SHARE_DIVISOR, threads),
        }))
    }

    pub fn total(&self) -> usize {
        self.0.total.max(self.0.lent.load(Relaxed))
    }

    fn usable(&self) -> usize {
        (self.total() - self.total() / ALLOCATOR_SHARE_DIVISOR).saturating_sub(PROGRAM_BYTES)
    }

    /// Runs `work` under a budget of `bytes`, if this one has nothing to hand out.
    pub fn lend_if_empty<R>(&self, bytes: usize, work: impl FnOnce() -> R) -> R {
        self.0.lent.store(if self.usable() == 0 { bytes } else { 0 }, Relaxed);
        let outcome = work();
        self.0.lent.store(0, Relaxed);
        outcome
    }

    pub fn reserved(&self) -> usize {
        self.0.reserved.load(Relaxed)
    }

    pub fn available(&self) -> usize {
        self.usable().saturating_sub(self.reserved())
    }

    /// Makes every later refusal name `budget` at least.
    pub fn advise(&self, budget: usize) {
        self.0.advised.fetch_max(budget, Relaxed);
    }

    pub fn reserve(&self, bytes: usize, purpose: &str) -> Result<Reservation> {
        let Ledger { reserved, returned, .. } = &*self.0;
        let fits = |held: usize| held.checked_add(bytes).filter(|&sum| sum <= self.usable());
        let held = reserved.fetch_update(Relaxed, Relaxed, fits).map_err(|_| self.refusal(bytes, purpose))?;
        if returned.load(Relaxed) > self.usable().saturating_sub(held + bytes) {
            returned.store(0, Relaxed);
            allocator::release();
        }
        Ok(Reservation { bytes, budget: self.clone() })
    }

    fn refusal(&self, bytes: usize, purpose: &str) -> Error {
        let needed = least_total(self.reserved().saturating_add(bytes)).max(self.0.advised.load(Relaxed));
        Error::Memory { purpose: purpose.to_owned(), budget: self.0.total, needed }
    }
}

impl Reservation {
    /// Returns all but `bytes`, once the work that needed more is done.
    pub fn shrink_to(&mut self, bytes: usize) {
        let excess = self.bytes.saturating_sub(bytes);
        self.bytes -= excess;
        self.budget.0.reserved.fetch_sub(excess, Relaxed);
        self.budget.0.returned.fetch_add(excess, Relaxed);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

impl std::fmt::Debug for Reservation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Reservation").field(&self.bytes).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_a_budget_that_does() {
        for bytes in [1, 7 * MIB + 3, 999 * MIB] {
            let Err(Error::Memory { needed, .. }) = Budget::new(MIB, 1).reserve(bytes, "this") else {
                panic!("{bytes} bytes were granted");
            };
            assert!(Budget::new(needed, 1).reserve(bytes, "this").is_ok());
        }
    }

    #[test]
    fn dropping_returns_the_memory() {
        let budget = Budget::new(100 * MIB, 1);
        let all = budget.reserve(budget.available(), "all").unwrap();
        assert!(budget.reserve(1, "more").is_err());
        drop(all);
        assert!(budget.reserve(MIB, "more").is_ok());
    }
}
