//! The distinct values of a column, and their counts.

/// A value with more than this share of the cells is the column's usual one.
const MIN_USUAL_SHARE: f64 = 0.25;

/// A value with this share of the cells is one that the column often takes.
const MIN_LEVEL_SHARE: f64 = 0.05;

/// In a column of few values, such as flags or grades, a much smaller share is enough.
const MIN_DISCRETE_LEVEL_SHARE: f64 = 0.005;
const MAX_DISCRETE_LEVELS: usize = 16;

/// Fewer repeats of a value than this may be chance.
pub const MIN_REPEATS: usize = 3;

#[derive(Debug, Clone, Default)]
pub struct Histogram {
    /// Rising.
    pub values: Vec<f64>,
    /// For each value, and once more for the end, the count of the cells below it.
    pub below: Vec<usize>,
}

impl Histogram {
    /// Of the cells that are not NaN.
    pub fn of(cells: impl Iterator<Item = f64>) -> Self {
        let mut cells: Vec<f64> = cells.filter(|cell| !cell.is_nan()).collect();
        cells.sort_unstable_by(f64::total_cmp);
        let mut histogram =
            Self { values: Vec::with_capacity(cells.len()), below: Vec::with_capacity(cells.len() + 1) };
        histogram.below.push(0);
        for equal in cells.chunk_by(|a, b| a == b) {
            histogram.below.push(histogram.cells() + equal.len());
            histogram.values.push(equal[0]);
        }
        histogram
    }

    pub fn cells(&self) -> usize {
        self.below[self.values.len()]
    }

    /// The count of the value at that place.
    pub fn count(&self, place: usize) -> usize {
        self.below[place + 1] - self.below[place]
    }

    /// Whether some value may be there [`MIN_REPEATS`] times.
    pub fn may_repeat(&self) -> bool {
        self.cells() + 1 >= self.values.len() + MIN_REPEATS
    }

    /// The value of the cell that has `rank` cells before it.
    pub fn cell(&self, rank: usize) -> f64 {
        self.values[self.below.partition_point(|&count| count <= rank) - 1]
    }

    /// The histogram of the negated cells.
    pub fn mirrored(&self) -> Self {
        Self {
            values: self.values.iter().rev().map(|value| -value).collect(),
            below: self.below.iter().rev().map(|count| self.cells() - count).collect(),
        }
    }

    /// The value that the column takes far more often than a measurement could, if there is one.
    pub fn usual(&self) -> Option<f64> {
        let most = (0..self.values.len()).max_by_key(|&place| self.count(place))?;
        self.has_share(most, MIN_USUAL_SHARE).then(|| self.values[most])
    }

    /// The values that the column often takes.
    pub fn levels(&self) -> Vec<f64> {
        if !self.may_repeat() {
            return Vec::new();
        }
        let with = |share| (0..self.values.len()).filter(move |&place| self.has_share(place, share));
        let covered: usize = with(MIN_DISCRETE_LEVEL_SHARE).map(|place| self.count(place)).sum();
        let is_discrete = with(MIN_DISCRETE_LEVEL_SHARE).count() <= MAX_DISCRETE_LEVELS
            && covered as f64 >= (1.0 - MIN_LEVEL_SHARE) * self.cells() as f64;
        let share = if is_discrete { MIN_DISCRETE_LEVEL_SHARE } else { MIN_LEVEL_SHARE };
        with(share).map(|place| self.values[place]).collect()
    }

    fn has_share(&self, place: usize, share: f64) -> bool {
        self.count(place) >= MIN_REPEATS && self.count(place) as f64 >= share * self.cells() as f64
    }
}
