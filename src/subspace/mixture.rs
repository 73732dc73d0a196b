//! A mixture of subspaces that finds its own count of components.
//!
//! It starts with a component for each piece of the cut, which is more than are needed, and
//! alternates two steps: rows move to their likeliest component, which is then refitted; and
//! components that are one subspace merge. Each refit weighs a row by one over its Mahalanobis
//! length (Tyler's estimator), so that strays and very noisy rows do not tilt the subspace.

use super::{
    Component, ComponentFit, MergeOrder, MergePath, Scatter, Scorer, ScorerBuffers, WeightedSample, spans,
    split,
};
use crate::graph::{label_count, members};
use crate::math::Random;
use crate::math::stats::median;
use crate::runtime::{Reservation, Tasks};
use crate::{Result, Runtime};

pub const MAX_DIMENSION: usize = 64;

/// No row weighs more than this many times the median, or a few would be fitted exactly.
const MAX_WEIGHT_RATIO: f32 = 2.0;

/// The most refits between merges.
const MAX_REFITS: usize = 60;

/// A refit that gains fewer nats a row than this, for each eight coordinates, is the last.
const MIN_GAIN: f64 = 0.01;

/// With more coordinates than this, a search whose first refits show no subspaces is given up.
const EARLY_STOP_RANK: usize = 32;

/// The refits after which it may be given up.
const EARLY_STOP_REFITS: usize = 4;

/// It goes on if at least this share of the rows is in subspaces.
const EARLY_STOP_SHARE: f32 = 0.25;

/// With this share of the rows in subspaces, components merge before any refit, and refits may end early.
const HIGH_SUBSPACE_SHARE: f32 = 0.9;

/// At `HIGH_SUBSPACE_SHARE`, a refit that moves less than this share of the rows is the last.
const MIN_MOVED_SHARE: f64 = 0.005;

/// A component with fewer sampled rows is dropped.
const MIN_MEMBERS: usize = 4;

/// Rows scored in one task.
const TASK_ROWS: usize = 1024;

/// Components, and which of them each sampled row belongs to.
#[derive(Debug, Clone)]
pub struct Mixture {
    pub components: Vec<Component>,
    /// How clear their count is, from 0 to 1.
    pub clarity: f64,
    members: Vec<Vec<usize>>,
    /// Each row's squared Mahalanobis length under its component.
    distances: Vec<f32>,
}

impl Mixture {
    /// Bytes for each cell of the components while they score rows or merge: they, and two layouts or their scatters.
    pub const WORKING_CELL_BYTES: usize = 16;

    /// A component for each group of rows that has at least `MIN_MEMBERS`.
    pub fn of_groups(sample: &WeightedSample, groups: Vec<Vec<usize>>, runtime: &Runtime) -> Result<Self> {
        let mut mixture = Self {
            components: Vec::new(),
            clarity: 0.0,
            members: groups,
            distances: vec![1.0; sample.rows.rows()],
        };
        mixture.fit(sample, runtime)?;
        Ok(mixture)
    }

    /// The subspaces among the sample's `pieces`, or `None` if the search shows that there are none.
    pub fn search(sample: &WeightedSample, pieces: usize, runtime: &Runtime) -> Result<Option<Self>> {
        Self::of_groups(sample, members(sample.pieces.iter().copied(), pieces), runtime)?
            .converge(sample, runtime)
    }

    /// The mixture after each component that holds several subspaces is split.
    pub fn split(self, sample: &WeightedSample, seed: u64, runtime: &Runtime) -> Result<Option<Self>> {
        let random = Random::new(seed, "splits");
        let serial = runtime.single_threaded();
        let tasks = Tasks { count: self.components.len(), worker_bytes: split::SEARCH_BYTES };
        let splits = runtime.collect(tasks, |i| {
            let mut random = random.fork(i);
            split::subspaces_within(sample, &self.members[i], &self.components[i], &mut random, &serial)
        })?;
        if splits.iter().all(Option::is_none) {
            return Ok(Some(self));
        }
        let members = splits
            .into_iter()
            .zip(self.members)
            .flat_map(|(groups, whole)| groups.unwrap_or_else(|| vec![whole]));
        let mut mixture = Self { members: members.collect(), ..self };
        mixture.fit(sample, runtime)?;
        mixture.converge(sample, runtime)
    }

    /// The count of components that are subspaces.
    pub fn subspaces(&self) -> usize {
        self.components.iter().filter(|component| component.is_subspace()).count()
    }

    /// Refits and merges in turn, until nothing merges.
    fn converge(mut self, sample: &WeightedSample, runtime: &Runtime) -> Result<Option<Self>> {
        // Pieces that are subspaces already are merged first, which makes each refit cheaper.
        if self.subspace_share() >= HIGH_SUBSPACE_SHARE {
            self.merge(sample, runtime)?;
        }
        while self.refit_until_stable(sample, runtime)? {
            if !self.merge(sample, runtime)? {
                return Ok(Some(self));
            }
        }
        Ok(None)
    }

    /// Joins components that are one subspace, by span and then by code length. Says whether any were.
    fn merge(&mut self, sample: &WeightedSample, runtime: &Runtime) -> Result<bool> {
        let before = self.components.len();
        self.join(spans::groups(&self.components), sample, runtime)?;
        let memory = self.reserve_work(runtime)?;
        let path = MergePath::new(self.scatters(), MergeOrder::Parsimony, 1, MAX_DIMENSION, runtime)?;
        let (count, clarity) = path.natural_count();
        self.clarity = clarity;
        drop(memory);
        self.join(path.clusters(count), sample, runtime)?;
        Ok(count < before)
    }

    /// Joins the components of each of `groups`, which are numbered from 0, and refits.
    fn join(&mut self, groups: Vec<u32>, sample: &WeightedSample, runtime: &Runtime) -> Result<()> {
        let count = label_count(&groups);
        if count == self.components.len() {
            return Ok(());
        }
        let mut joined = vec![Vec::new(); count];
        for (group, members) in groups.into_iter().zip(&self.members) {
            joined[group as usize].extend(members);
        }
        self.members = joined;
        self.fit(sample, runtime)
    }

    /// The sampled rows of each component.
    pub fn members(&self) -> &[Vec<usize>] {
        &self.members
    }

    fn reserve_work(&self, runtime: &Runtime) -> Result<Reservation> {
        let cells: usize = self.components.iter().map(|component| component.basis.values().len()).sum();
        runtime.reserve(Self::WORKING_CELL_BYTES * cells, "the subspaces of the pieces")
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

    /// Moves rows and refits until the likelihood stops rising. Returns `false` if the search is given up.
    fn refit_until_stable(&mut self, sample: &WeightedSample, runtime: &Runtime) -> Result<bool> {
        let mut before = f64::INFINITY;
        for round in 1..=MAX_REFITS {
            if self.components.is_empty()
                || (round > EARLY_STOP_REFITS
                    && sample.rows.cols() > EARLY_STOP_RANK
                    && self.subspace_share() < EARLY_STOP_SHARE)
            {
                return Ok(false);
            }
            let (cost, moved) = self.assign(sample, runtime)?;
            self.fit(sample, runtime)?;
            let gain = std::mem::replace(&mut before, cost) - cost;
            let mostly_subspaces = self.subspace_share() >= HIGH_SUBSPACE_SHARE;
            if gain < MIN_GAIN * (sample.rows.cols() as f64 / 8.0).max(1.0)
                || (mostly_subspaces && round > 1 && moved < MIN_MOVED_SHARE)
            {
                break;
            }
        }
        Ok(!self.components.is_empty())
    }

    /// Gives each row its likeliest component. Returns the mean negative log-likelihood, and the share of
    /// the rows that moved.
    fn assign(&mut self, sample: &WeightedSample, runtime: &Runtime) -> Result<(f64, f64)> {
        let _memory = self.reserve_work(runtime)?;
        let scorer = Scorer::new(self.components.iter());
        let rank = sample.rows.cols();
        let tasks: Vec<&[f32]> = sample.rows.values().chunks(TASK_ROWS * rank).collect();
        let mut fits: Vec<ComponentFit> = Vec::with_capacity(sample.rows.rows());
        let score = |buffers: &mut ScorerBuffers, task: usize| Ok(scorer.score(tasks[task], &[], buffers));
        runtime.map_ordered(
            Tasks {
                count: tasks.len(),
                worker_bytes: Scorer::state_bytes(rank) + 2 * TASK_ROWS * size_of::<ComponentFit>(),
            },
            ScorerBuffers::default,
            score,
            |more| {
                fits.extend(more);
                Ok(())
            },
        )?;
        let stayed = |(component, members): (u32, &Vec<usize>)| {
            members.iter().filter(|&&row| fits[row].component == component).count()
        };
        let moved = 1.0 - (0..).zip(&self.members).map(stayed).sum::<usize>() as f64 / fits.len() as f64;
        self.members = members(fits.iter().map(|fit| fit.component), self.components.len());
        self.distances = fits.iter().map(|fit| fit.distance).collect();
        let cost = fits.iter().map(|fit| f64::from(fit.cost).ln()).sum::<f64>() * rank as f64 / 2.0;
        Ok((cost / fits.len() as f64, moved))
    }

    fn fit(&mut self, sample: &WeightedSample, runtime: &Runtime) -> Result<()> {
        self.members.retain(|members| members.len() >= MIN_MEMBERS);
        let rank = sample.rows.cols();
        let largest = self.members.iter().map(Vec::len).max().unwrap_or(0);
        self.components = runtime.collect(
            Tasks { count: self.members.len(), worker_bytes: Component::fit_bytes(largest, rank) },
            |group| {
                let members = &self.members[group];
                let size = members.iter().map(|&row| sample.weights[row]).sum();
                let min_distance = median(members.iter().map(|&row| self.distances[row])) / MAX_WEIGHT_RATIO;
                Component::fit_without_strays(
                    &sample.rows,
                    members,
                    |row| self.distances[row].max(min_distance).recip(),
                    size,
                    MAX_DIMENSION,
                )
            },
        )?;
        Ok(())
    }
}
