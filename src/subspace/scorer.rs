//! The likeliest component of each row: one matrix product, and a few sums a component.

use std::ops::Range;

use super::Component;
use super::component::MIN_VARIANCE;
use crate::graph::{NONE, label_of};
use crate::math::vector::{energy, vectorized};
use crate::math::{Matrix, Packed};

/// Cells of products at a time, so that they stay in cache.
const STRIP_CELLS: usize = 1 << 14;
const MIN_STRIP_ROWS: usize = 24;

/// Components laid out for scoring.
pub struct Scorer {
    rank: usize,
    bases: Packed,
    /// One over each variance, in the order of the columns of `bases`.
    precisions: Vec<f32>,
    terms: Vec<ComponentTerm>,
}

struct ComponentTerm {
    cluster: i32,
    columns: Range<usize>,
    noise_precision: f32,
    /// `(determinant / prior²)^(1 / rank)`, so that `distance · cost_factor` orders like the likelihood.
    cost_factor: f32,
}

/// How a row fits a component.
#[derive(Debug, Clone, Copy)]
pub struct ComponentFit {
    pub component: u32,
    /// The row's squared length within the subspace.
    pub inside: f32,
    /// That along its first axis.
    pub leading: f32,
    /// Its squared Mahalanobis length within the subspace.
    pub inside_distance: f32,
    /// Its squared Mahalanobis length.
    pub distance: f32,
    /// Its negative log-likelihood is `rank / 2 · ln(cost)`, but for a constant.
    pub cost: f32,
    /// The least cost among the components of other clusters.
    pub rival_cost: f32,
}

/// One worker's buffers.
#[derive(Default)]
pub struct ScorerBuffers {
    products: Vec<f32>,
    fits: Vec<ComponentFit>,
}

impl Scorer {
    /// For these components, which all lie in one space. Each is a cluster of its own.
    pub fn new<'a>(components: impl Iterator<Item = &'a Component> + Clone) -> Self {
        Self::of_clusters(components, 0..)
    }

    /// The same, given the cluster of each.
    pub fn of_clusters<'a>(
        components: impl Iterator<Item = &'a Component> + Clone,
        clusters: impl Iterator<Item = i32>,
    ) -> Self {
        let rank = components.clone().next().map_or(0, |component| component.basis.cols());
        let total: f32 = components.clone().map(|component| component.size).sum();
        let mut bases = Matrix::zeros(0, rank);
        let mut precisions = Vec::new();
        let mut terms = Vec::new();
        for (component, cluster) in components.zip(clusters) {
            let prior = f64::from(component.size / total).ln();
            terms.push(ComponentTerm {
                cluster,
                columns: bases.rows()..bases.rows() + component.dimension(),
                noise_precision: component.noise.recip(),
                cost_factor: (component.mean_log_variance() - 2.0 * prior / rank as f64).exp() as f32,
            });
            bases.append(&component.basis);
            precisions.extend(component.variances.iter().map(|variance| variance.recip()));
        }
        Self { rank, bases: Packed::transposed(&bases), precisions, terms }
    }

    /// The dimensions of all its components together.
    pub fn axes(&self) -> usize {
        self.precisions.len()
    }

    /// The most that a worker's buffers hold, for components with that many `axes`.
    pub fn state_bytes(axes: usize) -> usize {
        size_of::<f32>() * STRIP_CELLS.max(MIN_STRIP_ROWS * axes)
            + size_of::<ComponentFit>() * STRIP_CELLS.max(axes)
    }

    /// Each row's best fit. A row that `given` has a cluster for stays in it.
    pub fn score(&self, rows: &[f32], given: &[u32], buffers: &mut ScorerBuffers) -> Vec<ComponentFit> {
        let width = self.precisions.len();
        let strip = (STRIP_CELLS / width).max(MIN_STRIP_ROWS);
        let mut best = Vec::with_capacity(rows.len() / self.rank);
        for rows in rows.chunks(strip * self.rank) {
            let ScorerBuffers { products, fits } = buffers;
            products.resize(rows.len() / self.rank * width, 0.0);
            self.bases.multiply_slices(rows, products);
            vectorized(
                #[inline(always)]
                || {
                    for (row, products) in rows.chunks_exact(self.rank).zip(products.chunks_exact(width)) {
                        self.fit_each(energy(row), products, fits);
                        let given = label_of(given, best.len() as u32);
                        let allowed = |cluster: i32| given == NONE || given == cluster as u32;
                        best.push(
                            self.choose(
                                fits,
                                |cluster, fit| if allowed(cluster) { fit.cost } else { f32::NAN },
                            ),
                        );
                    }
                },
            );
        }
        best
    }

    /// The fit of the component that holds most of `row`.
    pub fn nearest(&self, row: &[f32], ScorerBuffers { products, fits }: &mut ScorerBuffers) -> ComponentFit {
        products.resize(self.precisions.len(), 0.0);
        self.bases.multiply_slices(row, products);
        self.fit_each(energy(row), products, fits);
        self.choose(fits, |_, fit| -fit.inside)
    }

    /// Replaces `fits` with a row's fit to each component, given its `products` with their axes.
    #[inline(always)]
    fn fit_each(&self, energy: f32, products: &[f32], fits: &mut Vec<ComponentFit>) {
        fits.clear();
        for (component, term) in (0..).zip(&self.terms) {
            let products = &products[term.columns.clone()];
            let mut inside = 0.0;
            let mut distance = 0.0;
            for (product, precision) in products.iter().zip(&self.precisions[term.columns.clone()]) {
                inside += product * product;
                distance += product * product * precision;
            }
            let inside_distance = distance;
            distance += (energy - inside).max(MIN_VARIANCE as f32 * energy) * term.noise_precision;
            let leading = products[0] * products[0];
            let cost = distance * term.cost_factor;
            fits.push(ComponentFit {
                component,
                inside,
                leading,
                inside_distance,
                distance,
                cost,
                rival_cost: f32::INFINITY,
            });
        }
    }

    /// The one of `fits` whose `key` is least, with its rival. The key also sees the cluster.
    #[inline(always)]
    fn choose(&self, fits: &[ComponentFit], key: impl Fn(i32, &ComponentFit) -> f32) -> ComponentFit {
        let mut best = 0;
        let mut least = f32::INFINITY;
        for (place, (term, fit)) in self.terms.iter().zip(fits).enumerate() {
            if key(term.cluster, fit) < least {
                least = key(term.cluster, fit);
                best = place;
            }
        }
        let rivals = self.terms.iter().zip(fits).filter(|(term, _)| term.cluster != self.terms[best].cluster);
        ComponentFit {
            rival_cost: rivals.map(|(_, fit)| fit.cost).fold(f32::INFINITY, f32::min),
            ..fits[best]
        }
    }
}
