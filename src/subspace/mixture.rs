//! A mixture of subspaces that finds its own count of components.
//!
//! It starts with a component for each piece of the cut, which is more than are needed, and
//! alternates two steps: rows move to their likeliest component, which is then refitted; and
//! components that are one subspace merge. Each refit weighs a row by one over its Mahalanobis
//! length (Tyler's estimator), so that strays and very noisy rows do not tilt the subspace.

use super::{Component, Fit, Order, Path, Sample, Scatter, Scorer, ScorerBuffers, members, split};
use crate::math::Random;
use crate::math::vector::median;
use crate::{Result, Runtime};

/// The largest dimension of a subspace.
pub const MOST_DIMENSIONS: usize = 64;

/// A component whose gap is this or more is a subspace.
const GAP: f32 = 3.0;

/// Its last variance must also be this share of the mean variance, and it needs this many rows a dimension.
const WEIGHTY: f32 = 0.25;
const ROWS_A_DIMENSION: f32 = 4.0;

/// A gap this wide, with this many rows a dimension and room to spare, needs no weight.
const PLAIN_GAP: f32 = 20.0;
const PLAIN_ROWS: f32 = 100.0;

/// No row weighs more than this many times the median, or a few would be fitted exactly.
const HEAVIEST: f32 = 2.0;

/// Refits between merges, at most.
const ROUNDS: usize = 60;

/// Nats a row. A refit that gains less is the last.
const SETTLED: f64 = 0.01;

/// In a space of more dimensions than this, subspaces show within `PATIENCE` refits or never.
const ROOMY: usize = 32;
const PATIENCE: usize = 4;

/// The share of rows that must be in subspaces by then.
const HOPEFUL: f32 = 0.25;

/// The share of rows in subspaces from which pieces are merged before any refit.
const PLAIN_SHARE: f32 = 0.9;

/// A refit that moves less than this share of the rows is the last too, once all are subspaces.
const STILL: f64 = 0.005;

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
    /// Whether the spread of its rows ends sharply, on a direction of real weight. A feature that a
    /// cluster happens never to use makes a gap too, but after a long decline.
    pub fn is_subspace(&self) -> bool {
        let (rank, last) = (self.basis.cols() as f32, self.variances[self.dimension() - 1]);
        // The first direction is left out of the whole, since it may be an offset.
        let weighty = last * rank >= WEIGHTY * (1.0 - self.variances[0]);
        let plain = self.gap >= PLAIN_GAP
            && 2 * self.dimension() <= self.basis.cols()
            && self.size >= PLAIN_ROWS * self.dimension() as f32;
        self.gap >= GAP && self.size >= ROWS_A_DIMENSION * self.dimension() as f32 && (weighty || plain)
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
        Self::of_groups(sample, members(sample.pieces.iter().copied(), pieces), runtime)?
            .converge(sample, runtime)
    }

    /// The mixture after each component that holds several subspaces is split.
    pub fn split(self, sample: &Sample, seed: u64, runtime: &Runtime) -> Result<Option<Self>> {
        let (random, alone) = (Random::new(seed, "splits"), runtime.single_threaded());
        let parts = runtime.collect(self.components.len(), split::BYTES, |i| {
            split::parts(sample, &self.members[i], &self.components[i], &mut random.fork(i), &alone)
        })?;
        if parts.iter().all(Option::is_none) {
            return Ok(Some(self));
        }
        let members = parts
            .into_iter()
            .zip(self.members)
            .flat_map(|(parts, whole)| parts.unwrap_or_else(|| vec![whole]));
        let mut mixture = Self { members: members.collect(), ..self };
        mixture.fit(sample, runtime)?;
        mixture.converge(sample, runtime)
    }

    /// The count of components that are subspaces.
    pub fn subspaces(&self) -> usize {
        self.components.iter().filter(|component| component.is_subspace()).count()
    }

    /// Refits and merges in turn, until nothing merges.
    fn converge(self, sample: &Sample, runtime: &Runtime) -> Result<Option<Self>> {
        let mut mixture = self;
        // Pieces that are plainly subspaces already are merged first, which makes each refit cheaper.
        let mut settled = false;
        loop {
            if settled || mixture.subspace_share() < PLAIN_SHARE {
                if !mixture.settle(sample, runtime)? {
                    return Ok(None);
                }
                settled = true;
            }
            let path = Path::new(mixture.scatters(), Order::Parsimony, 1, MOST_DIMENSIONS, runtime)?;
            let (count, clarity) = path.natural_count();
            if std::mem::replace(&mut settled, true) && count == mixture.components.len() {
                return Ok(Some(Self { clarity, ..mixture }));
            }
            let mut merged = vec![Vec::new(); count];
            for (cluster, members) in path.clusters(count).into_iter().zip(&mixture.members) {
                merged[cluster as usize].extend(members);
            }
            mixture.members = merged;
            mixture.fit(sample, runtime)?;
        }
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
    fn settle(&mut self, sample: &Sample, runtime: &Runtime) -> Result<bool> {
        let mut before = f64::INFINITY;
        for round in 1..=ROUNDS {
            if self.components.is_empty()
                || (round > PATIENCE && sample.rows.cols() > ROOMY && self.subspace_share() < HOPEFUL)
            {
                return Ok(false);
            }
            let (cost, moved) = self.assign(sample, runtime)?;
            self.fit(sample, runtime)?;
            let gain = std::mem::replace(&mut before, cost) - cost;
            let sure = self.subspace_share() >= PLAIN_SHARE;
            if gain < SETTLED * (sample.rows.cols() as f64 / 8.0).max(1.0)
                || (sure && round > 1 && moved < STILL)
            {
                break;
            }
        }
        Ok(!self.components.is_empty())
    }

    /// Gives each row its likeliest component, and returns the mean negative log-likelihood and the share that moved.
    fn assign(&mut self, sample: &Sample, runtime: &Runtime) -> Result<(f64, f64)> {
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
        let stayed = |(component, members): (u32, &Vec<usize>)| {
            members.iter().filter(|&&row| fits[row].component == component).count()
        };
        let moved = 1.0 - (0..).zip(&self.members).map(stayed).sum::<usize>() as f64 / fits.len() as f64;
        self.members = members(fits.iter().map(|fit| fit.component), self.components.len());
        self.distances = fits.iter().map(|fit| fit.distance).collect();
        let cost = fits.iter().map(|fit| f64::from(fit.cost).ln()).sum::<f64>() * rank as f64 / 2.0;
        Ok((cost / fits.len() as f64, moved))
    }

    fn fit(&mut self, sample: &Sample, runtime: &Runtime) -> Result<()> {
        self.members.retain(|members| members.len() >= FEWEST_ROWS);
        let (rank, largest) = (sample.rows.cols(), self.members.iter().map(Vec::len).max().unwrap_or(0));
        self.components =
            runtime.collect(self.members.len(), Component::fit_bytes(largest, rank), |group| {
                let members = &self.members[group];
                let size = members.iter().map(|&row| sample.weights[row]).sum();
                let least = median(&mut members.iter().map(|&row| self.distances[row]).collect::<Vec<_>>())
                    / HEAVIEST;
                Component::fit_without_strays(
                    &sample.rows,
                    members,
                    |row| self.distances[row].max(least).recip(),
                    size,
                    MOST_DIMENSIONS,
                )
            })?;
        Ok(())
    }
}
