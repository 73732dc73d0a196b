//! The likeliest component of each row: one matrix product, and a few sums a component. Each row of a strip is a SIMD
//! lane.

use std::array::from_fn;
use std::ops::Range;

use super::choice::{Choices, ComponentFit, Fits};
use super::component::MIN_VARIANCE;
use super::shortlist::{Listed, SHORTLIST_LENGTH, Shortlist, ShortlistBuffers};
use super::{Component, MAX_DIMENSION};
use crate::graph::{NONE, label_of};
use crate::math::vector::{LANES, energy, vectorized};
use crate::math::{Matrix, Packed};

/// Rows and components that are multiplied at a time, so that their products stay in cache.
const STRIP_ROWS: usize = 4 * LANES;
const STRIP_COMPONENTS: usize = 12;

/// Rows whose shortlists are held at a time.
const LISTED_ROWS: usize = 2048;

/// A component wins its list clearly if its cluster has the nearest centre, the odds of its rival are no higher than
/// this, and the row's squared Mahalanobis length is at most that many times the usual. Components that are all wrong
/// for a row are about as likely as each other where the noise is large, and fit it badly where that is small.
const MAX_LISTED_ODDS: f32 = 0.1;
const MAX_LISTED_DISTANCE_RATIO: f32 = 2.0;

/// Components laid out for scoring.
pub struct Scorer {
    /// Those of one component after another.
    axes: Matrix,
    /// One over the variance along each.
    precisions: Vec<f32>,
    terms: Vec<ComponentTerm>,
    shortlist: Option<Shortlist>,
}

struct ComponentTerm {
    component: u32,
    cluster: u32,
    axes: Range<usize>,
    noise_precision: f32,
    /// `(determinant / prior²)^(1 / rank)`, so that `distance · cost_factor` orders like the likelihood.
    cost_factor: f32,
}

/// One worker's buffers.
#[derive(Default)]
pub struct ScorerBuffers {
    strip: Packed,
    products: Vec<f32>,
    listing: ShortlistBuffers,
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
        let mut axes = Matrix::zeros(0, rank);
        let mut precisions = Vec::new();
        let mut terms = Vec::new();
        for (component, cluster) in components.zip(clusters) {
            let prior = f64::from(component.size / total).ln();
            terms.push(ComponentTerm {
                component: terms.len() as u32,
                cluster: cluster as u32,
                axes: axes.rows()..axes.rows() + component.dimension(),
                noise_precision: component.noise.recip(),
                cost_factor: (component.mean_log_variance() - 2.0 * prior / rank as f64).exp() as f32,
            });
            axes.append(&component.basis);
            precisions.extend(component.variances.iter().map(|variance| variance.recip()));
        }
        Self { axes, precisions, terms, shortlist: None }
    }

    /// The same where the first axis of each is its centre. Of many, a row is then scored against the nearest first.
    pub fn of_centred(components: &[Component], clusters: impl Iterator<Item = i32>) -> Self {
        Self { shortlist: Shortlist::new(components), ..Self::of_clusters(components.iter(), clusters) }
    }

    /// The most that a worker's buffers hold, for components of that `rank`.
    pub fn state_bytes(rank: usize) -> usize {
        let strips = size_of::<f32>() * STRIP_ROWS * (3 * rank + STRIP_COMPONENTS * rank.min(MAX_DIMENSION));
        strips + LISTED_ROWS * (size_of::<Choices<1>>() + 2 * size_of::<u32>() * SHORTLIST_LENGTH)
    }

    /// Each row's best fit. A row that `given` has a cluster for stays in it.
    pub fn score(&self, rows: &[f32], given: &[u32], buffers: &mut ScorerBuffers) -> Vec<ComponentFit> {
        match &self.shortlist {
            _ if !given.is_empty() => self.least(rows, buffers, |first, fits| {
                let is_allowed =
                    |lane| [NONE, fits.cluster[0]].contains(&label_of(given, (first + lane) as u32));
                from_fn(|lane| if is_allowed(lane) { fits.cost[lane] } else { f32::MAX })
            }),
            Some(shortlist) => {
                let chunks = rows.chunks(LISTED_ROWS * self.axes.cols());
                chunks.flat_map(|rows| self.best_by_shortlist(rows, shortlist, buffers)).collect()
            }
            None => self.least(rows, buffers, |_, fits| fits.cost),
        }
    }

    /// Each row's fit to the component that holds most of it.
    pub fn nearest(&self, rows: &[f32], buffers: &mut ScorerBuffers) -> Vec<ComponentFit> {
        self.least(rows, buffers, |_, fits| fits.inside.map(|inside| -inside))
    }

    /// Each row's fit of least `key`, among all components. The key also sees the place of the first lane's row.
    fn least(
        &self,
        rows: &[f32],
        buffers: &mut ScorerBuffers,
        key: impl Fn(usize, &Fits<LANES>) -> [f32; LANES],
    ) -> Vec<ComponentFit> {
        let rank = self.axes.cols();
        let mut best = Vec::with_capacity(rows.len() / rank);
        for rows in rows.chunks(STRIP_ROWS * rank) {
            let count = rows.len() / rank;
            let mut choices = [Choices::EMPTY; STRIP_ROWS / LANES];
            self.fit_strip(
                count,
                |place| &rows[place * rank..][..rank],
                &self.terms,
                buffers,
                #[inline(always)]
                |first, fits| choices[first / LANES].offer(key(best.len() + first, fits), fits),
            );
            best.extend((0..count).map(|place| choices[place / LANES].of(place % LANES)));
        }
        best
    }

    /// A row that no component on its list clearly wins is scored against all. Its own may be missing there, as when
    /// the rows of a cluster lie far from their centre.
    fn best_by_shortlist(
        &self,
        rows: &[f32],
        shortlist: &Shortlist,
        buffers: &mut ScorerBuffers,
    ) -> Vec<ComponentFit> {
        let rank = self.axes.cols();
        let listed = shortlist.of_rows(rows, &mut buffers.listing);
        let mut best = self.best_listed(rows, &listed, buffers);
        let cluster = |component: u32| self.terms[component as usize].cluster;
        let is_clear = |row: usize| {
            let usual = rank as f32 * energy(&rows[row * rank..][..rank]);
            cluster(best[row].component) == cluster(listed.nearest[row])
                && best[row].distance <= MAX_LISTED_DISTANCE_RATIO * usual
                && best[row].rival_odds(rank) <= MAX_LISTED_ODDS
        };
        let unclear = Vec::from_iter((0..best.len()).filter(|&row| !is_clear(row)));
        for places in unclear.chunks(STRIP_ROWS) {
            let some = Vec::from_iter(places.iter().flat_map(|place| &rows[place * rank..][..rank]).copied());
            places
                .iter()
                .zip(self.least(&some, buffers, |_, fits| fits.cost))
                .for_each(|(&place, fit)| best[place] = fit);
        }
        best
    }

    /// Goes component by component, over the rows that have it on their list.
    fn best_listed(&self, rows: &[f32], listed: &Listed, buffers: &mut ScorerBuffers) -> Vec<ComponentFit> {
        let rank = self.axes.cols();
        let mut choices = vec![Choices::EMPTY; rows.len() / rank];
        for (term, places) in self.terms.chunks(1).zip(listed.rows.groups()) {
            for places in places.chunks(STRIP_ROWS) {
                self.fit_strip(
                    places.len(),
                    |place| &rows[places[place] as usize * rank..][..rank],
                    term,
                    buffers,
                    #[inline(always)]
                    |first, fits| {
                        for (lane, &place) in (0..LANES).zip(&places[first..]) {
                            choices[place as usize].offer([fits.cost[lane]], &fits.lane(lane));
                        }
                    },
                );
            }
        }
        choices.iter().map(|row| row.of(0)).collect()
    }

    /// Fits `count` rows to each of `terms`. `visit` gets the place of a register's first row, and its fits.
    #[inline(always)]
    fn fit_strip<'a>(
        &self,
        count: usize,
        row: impl Fn(usize) -> &'a [f32],
        terms: &[ComponentTerm],
        ScorerBuffers { strip, products, .. }: &mut ScorerBuffers,
        mut visit: impl FnMut(usize, &Fits<LANES>),
    ) {
        let rank = self.axes.cols();
        let registers = count.div_ceil(LANES);
        strip.set_columns(rank, (0..registers * LANES).map(|place| row(place.min(count - 1))));
        vectorized(
            #[inline(always)]
            || {
                let mut energies = [[0.0; LANES]; STRIP_ROWS / LANES];
                for place in 0..count {
                    energies[place / LANES][place % LANES] = energy(row(place));
                }
                for terms in terms.chunks(STRIP_COMPONENTS) {
                    let axes = terms[0].axes.start..terms[terms.len() - 1].axes.end;
                    products.resize(axes.len() * registers * LANES, 0.0);
                    strip.multiply_slices(&self.axes.values()[axes.start * rank..axes.end * rank], products);
                    let lines = products.as_chunks::<LANES>().0;
                    for term in terms {
                        for (register, energies) in energies[..registers].iter().enumerate() {
                            let lines = &lines[(term.axes.start - axes.start) * registers + register..];
                            visit(register * LANES, &self.fit(term, energies, lines, registers));
                        }
                    }
                }
            },
        );
    }

    /// How some rows fit one component. Their products with its axes are every `stride`-th of `lines`.
    #[inline(always)]
    fn fit(
        &self,
        term: &ComponentTerm,
        energies: &[f32; LANES],
        lines: &[[f32; LANES]],
        stride: usize,
    ) -> Fits<LANES> {
        let mut inside = [0.0; LANES];
        let mut inside_distance = [0.0; LANES];
        for (axis, precision) in self.precisions[term.axes.clone()].iter().enumerate() {
            let products = &lines[axis * stride];
            for lane in 0..LANES {
                inside[lane] += products[lane] * products[lane];
                inside_distance[lane] += products[lane] * products[lane] * precision;
            }
        }
        let outside = |lane: usize| (energies[lane] - inside[lane]).max(MIN_VARIANCE as f32 * energies[lane]);
        let distance = from_fn(|lane| inside_distance[lane] + outside(lane) * term.noise_precision);
        Fits {
            component: [term.component; LANES],
            cluster: [term.cluster; LANES],
            inside,
            leading: from_fn(|lane| lines[0][lane] * lines[0][lane]),
            inside_distance,
            distance,
            cost: from_fn(|lane| distance[lane] * term.cost_factor),
        }
    }
}
