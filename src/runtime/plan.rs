//! The one question of whether a run fits its budget, asked before any long stage.
//!
//! What a run holds follows from the table's shape and the options, but for the size of the model that it finds. So
//! there are two figures. A budget under the usual one is refused at once, and a refusal names the generous one.

use super::budget::least_total;
use super::{MIB, Runtime};
use crate::{Error, Result};

/// How large a model is planned for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Case {
    /// Hundreds of clusters, or a rank in the tens.
    Usual,
    /// As many clusters as may be asked for, or as high a rank as is looked for.
    Generous,
}

/// What a plan is made for.
#[derive(Clone, Copy)]
pub struct Outlook<'a> {
    pub runtime: &'a Runtime,
    /// It need not be the runtime's. Some buffers take a share of it.
    pub budget: usize,
    pub case: Case,
}

/// The most that a run reserves at once with one worker, beside what is reserved already.
pub type Plan<'a> = &'a dyn Fn(Outlook) -> usize;

/// The largest of the `stages`, which follow one another.
pub fn peak<const N: usize>(stages: [usize; N]) -> usize {
    stages.into_iter().max().unwrap_or(0)
}

/// The budget under which a table is opened when the run's own has nothing to hand out.
const OPENING_BYTES: usize = 256 * MIB;

/// What a refusal names for the run itself, when it comes before there is a plan.
const UNPLANNED_BYTES: usize = 1024 * MIB;

impl Runtime {
    /// Runs `open`, which reads what a plan is made from. A budget that the program alone fills is sure to be refused,
    /// so it does not hold here: the refusal can then name what is needed.
    pub(crate) fn before_admission<R>(&self, open: impl FnOnce() -> Result<R>) -> Result<R> {
        self.budget.lend_if_empty(OPENING_BYTES, open).map_err(|mut error| {
            if let Error::Memory { needed, .. } = &mut error {
                *needed = needed.saturating_add(UNPLANNED_BYTES);
            }
            error
        })
    }

    /// Fails unless the budget has room for `plan`. Any refusal from now on names a budget that is enough for it.
    pub(crate) fn admit(&self, plan: Plan) -> Result<()> {
        self.budget.advise(self.budget_for(plan, Case::Generous));
        let bytes = plan(Outlook { runtime: self, budget: self.memory(), case: Case::Usual });
        self.reserve(bytes, "a table of this size, with these options").map(drop)
    }

    /// The least budget that holds `plan`, in whole mebibytes.
    pub(crate) fn budget_for(&self, plan: Plan, case: Case) -> usize {
        let mut budget = least_total(self.reserved()).next_multiple_of(MIB);
        loop {
            let needed = least_total(self.reserved() + plan(Outlook { runtime: self, budget, case }));
            if needed <= budget {
                return budget;
            }
            // In steps, since a larger budget may need less.
            budget = needed.next_multiple_of(MIB).min(2 * budget);
        }
    }
}
