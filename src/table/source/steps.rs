//! How a column of integers goes from row to row, which tells a counter from a measurement.

/// The steps between some integers.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Steps {
    /// The first integer and the last, if there is any.
    ends: Option<(i64, i64)>,
    least: i64,
    greatest: i64,
}

impl Default for Steps {
    fn default() -> Self {
        Self { ends: None, least: i64::MAX, greatest: i64::MIN }
    }
}

impl Steps {
    /// Of one integer.
    pub fn of(integer: i64) -> Self {
        Self { ends: Some((integer, integer)), ..Self::default() }
    }

    /// Adds the integers that follow, and the step to the first of them.
    pub fn add(&mut self, later: Self) {
        if let (Some((_, last)), Some((next, _))) = (self.ends, later.ends) {
            self.least = self.least.min(next.saturating_sub(last));
            self.greatest = self.greatest.max(next.saturating_sub(last));
        }
        self.add_apart(later);
    }

    /// Adds integers that start again.
    pub fn add_apart(&mut self, later: Self) {
        self.least = self.least.min(later.least);
        self.greatest = self.greatest.max(later.greatest);
        if let Some((first, last)) = later.ends {
            self.ends.get_or_insert((first, last)).1 = last;
        }
    }

    /// Whether each integer is greater than the one before.
    pub fn rise(self) -> bool {
        self.least > 0
    }

    pub fn are_even(self) -> bool {
        self.least >= self.greatest
    }
}
