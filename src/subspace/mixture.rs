//! A mixture of subspaces that finds its own count of components.
//!
//! It starts with a component for each piece of the cut, which is more than are needed, and
//! alternates two steps: rows move to their likeliest component, which is then refitted; and
//! components that are one subspace merge. Each refit weighs a row by one over its Mahalanobis
//! length (Tyler's estimator), so that strays and very noisy rows do not tilt the subspace.

use super::{Component, Fit, Order, Path, Sample, Scatter, Scorer, ScorerBuffers, members};
use crate::{Result, Runtime};

/// The largest dimension of a subspace.
pub const MOST_DIMENSIONS: usize = 64;

/// A component whose gap is this or more is a subspace.
const GAP: f32 = 3.0;

/// Refits between merges, at most.
const ROUNDS: usize = 60;

/// Nats a row. A refit that gains less is the last.
const SETTLED: f64 = 0.01;

/// In a space of more dimensions than this, subspaces show within `PATIENCE` refits or never.
const ROOMY: usize = 32;
const PATIENCE: usize = 4;

/// The share of rows that must be in subspaces by then.
const HOPEFUL: f32 = 0.25;

/// The fewest sampled rows that keep a component alive.
const FEWEST_ROWS: usize = 4;

/// Rows scored in one task.
const TASK_ROWS: usize = 1024;

/// Components, and which of them each sampled row belongs to.
#[derive(Debug, Clone)]
pub struct Mixture {
    /// The components.
    pub components: Vec<Component>,
    /// How clear their count is, from 0 to 1.
    pub clarity: f64,
    members: Vec<Vec<usize>>,
    /// Each row's squared Mahalanobis length under its component.
    distances: Vec<f32>,
}

impl Component {
    /// Whether its rows' spread ends sharply at its dimension.
    pub fn is_subspace(&self) -> bool {
        self.gap >= GAP
    }
}

impl Mixture {
    /// A component for each group of rows that is large enough.
    pub fn of_groups(sample: &Sample, groups: Vec<Vec<usize>>, runtime: &Runtime) -> Result<Self> {
        let mut mixture = Self {
            components: Vec::new(),
            clarity: 0.0,
            members: groups,
            distances: vec![1.0; sample.rows.rows()],
        };
        mixture.fit(sample, runtime)?;
        Ok(mixture)
    }

    /// The subspaces among the sample's `pieces`, or `None` once it is plain that there are none.
    pub fn search(sample: &Sample, pieces: usize, runtime: &Runtime) -> Result<Option<Self>> {
        Self::search_while(sample, pieces, HOPEFUL, runtime)
    }

    /// The same for a sample that may be mostly junk: any subspace at all is worth going on for.
    pub fn among_outliers(sample: &Sample, pieces: usize, runtime: &Runtime) -> Result<Option<Self>> {
        Self::search_while(sample, pieces, f32::MIN_POSITIVE, runtime)
    }

    fn search_while(sample: &Sample, pieces: usize, hopeful: f32, runtime: &Runtime) -> Result<Option<Self>> {
        let mut mixture = Self::of_groups(sample, members(sample.pieces.iter().copied(), pieces), runtime)?;
        while mixture.settle(sample, hopeful, runtime)? {
            let path = Path::new(mixture.scatters(), Order::Parsimony, 1, MOST_DIMENSIONS, runtime)?;
            let (count, clarity) = path.natural_count();
            if count == mixture.components.len() {
                // With nothing merged in this round, only the first round can tell.
                mixture.clarity = mixture.clarity.max(if count == pieces { clarity } else { 0.0 });
                return Ok(Some(mixture));
            }
            let mut merged = vec![Vec::new(); count];
            for (cluster, members) in path.clusters(count).into_iter().zip(&mixture.members) {
                merged[cluster as usize].extend(members);
            }
            (mixture.members, mixture.clarity) = (merged, clarity);
            mixture.fit(sample, runtime)?;
        }
        Ok(None)
    }

    /// The sampled rows of each component.
    pub fn members(&self) -> &[Vec<usize>] {
        &self.members
    }

    fn scatters(&self) -> Vec<Scatter> {
        let scatter =
            |(component, members): (&Component, &Vec<usize>)| Scatter::of_component(component, members.len());
        self.components.iter().zip(&self.members).map(scatter).collect()
    }

    /// The share of the rows whose component is a subspace.
    pub fn subspace_share(&self) -> f32 {
        let size = |component: &Component| component.size;
        let inside: f32 = self.components.iter().filter(|component| component.is_subspace()).map(size).sum();
        inside / self.components.iter().map(size).sum::<f32>()
    }

    /// Moves rows and refits until the likelihood stops rising. Returns whether there is still hope.
    fn settle(&mut self, sample: &Sample, hopeful: f32, runtime: &Runtime) -> Result<bool> {
        let mut before = f64::INFINITY;
        for round in 1..=ROUNDS {
            if self.components.is_empty()
                || (round > PATIENCE && sample.rows.cols() > ROOMY && self.subspace_share() < hopeful)
            {
                return Ok(false);
            }
            let cost = self.assign(sample, runtime)?;
            self.fit(sample, runtime)?;
            if std::mem::replace(&mut before, cost) - cost
                < SETTLED * (sample.rows.cols() as f64 / 8.0).max(1.0)
            {
                break;
            }
        }
        Ok(!self.components.is_empty())
    }

    /// Gives each row its likeliest component, and returns the mean negative log-likelihood.
    fn assign(&mut self, sample: &Sample, runtime: &Runtime) -> Result<f64> {
        let (scorer, rank) = (Scorer::new(self.components.iter()), sample.rows.cols());
        let tasks: Vec<&[f32]> = sample.rows.values().chunks(TASK_ROWS * rank).collect();
        let mut fits: Vec<Fit> = Vec::with_capacity(sample.rows.rows());
        let score = |buffers: &mut ScorerBuffers, task: usize| {
            let mut fits = Vec::new();
            scorer.score(tasks[task], |_, _| true, buffers, &mut fits);
            Ok(fits)
        };
        runtime.map_ordered(tasks.len(), 0, ScorerBuffers::default, score, |more| {
            fits.extend(more);
            Ok(())
        })?;
        self.members = members(fits.iter().map(|fit| fit.component), self.components.len());
        self.distances = fits.iter().map(|fit| fit.distance).collect();
        Ok(fits.iter().map(|fit| f64::from(fit.cost).ln()).sum::<f64>() * rank as f64
            / 2.0
            / fits.len() as f64)
    }

    fn fit(&mut self, sample: &Sample, runtime: &Runtime) -> Result<()> {
        self.members.retain(|members| members.len() >= FEWEST_ROWS);
        let (rank, largest) = (sample.rows.cols(), self.members.iter().map(Vec::len).max().unwrap_or(0));
        self.components =
            runtime.collect(self.members.len(), 8 * rank * (largest + 5 * rank.min(largest)), |group| {
                let members = &self.members[group];
                let size = members.iter().map(|&row| sample.weights[row]).sum();
                Component::fit(
                    &sample.rows,
                    members,
                    |row| self.distances[row].recip(),
                    size,
                    MOST_DIMENSIONS,
                )
            })?;
        Ok(())
    }
}
