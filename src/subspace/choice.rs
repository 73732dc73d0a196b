//! The best fit among those offered, for several rows at once. A row is a SIMD lane, so nothing here branches.

use std::array::from_fn;

use crate::graph::NONE;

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

impl ComponentFit {
    /// The odds of the next likeliest cluster against this one, in a space of that `rank`.
    pub fn rival_odds(&self, rank: usize) -> f32 {
        // The likelihood's own power, half the rank, would call every row of a wide table certain.
        (self.cost / self.rival_cost).min(1.0).powf((rank as f32).sqrt())
    }
}

/// The figures of a [`ComponentFit`] for `N` rows.
#[derive(Clone, Copy)]
pub struct Fits<const N: usize> {
    pub component: [u32; N],
    pub cluster: [u32; N],
    pub inside: [f32; N],
    pub leading: [f32; N],
    pub inside_distance: [f32; N],
    pub distance: [f32; N],
    pub cost: [f32; N],
}

/// For each of `N` rows, the fit of least key so far.
#[derive(Clone, Copy)]
pub struct Choices<const N: usize> {
    key: [f32; N],
    best: Fits<N>,
    /// The least cost, its cluster, and the least cost of any other cluster.
    first_cost: [f32; N],
    first_cluster: [u32; N],
    second_cost: [f32; N],
}

#[inline(always)]
fn select<T: Copy, const N: usize>(mask: [bool; N], chosen: [T; N], other: [T; N]) -> [T; N] {
    let mut selected = other;
    for lane in 0..N {
        selected[lane] = if mask[lane] { chosen[lane] } else { other[lane] };
    }
    selected
}

#[inline(always)]
fn is_less<const N: usize>(a: [f32; N], b: [f32; N]) -> [bool; N] {
    from_fn(|lane| a[lane] < b[lane])
}

impl<const N: usize> Fits<N> {
    /// Those of one row.
    #[inline(always)]
    pub fn lane(&self, lane: usize) -> Fits<1> {
        Fits {
            component: [self.component[lane]],
            cluster: [self.cluster[lane]],
            inside: [self.inside[lane]],
            leading: [self.leading[lane]],
            inside_distance: [self.inside_distance[lane]],
            distance: [self.distance[lane]],
            cost: [self.cost[lane]],
        }
    }
}

impl<const N: usize> Choices<N> {
    pub const EMPTY: Self = Self {
        key: [f32::INFINITY; N],
        best: Fits {
            component: [0; N],
            cluster: [NONE; N],
            inside: [0.0; N],
            leading: [0.0; N],
            inside_distance: [0.0; N],
            distance: [0.0; N],
            cost: [0.0; N],
        },
        first_cost: [f32::INFINITY; N],
        first_cluster: [NONE; N],
        second_cost: [f32::INFINITY; N],
    };

    /// Of equal keys, the earlier stays.
    #[inline(always)]
    pub fn offer(&mut self, key: [f32; N], fits: &Fits<N>) {
        let is_better = is_less(key, self.key);
        self.key = select(is_better, key, self.key);
        self.best = Fits {
            component: select(is_better, fits.component, self.best.component),
            cluster: select(is_better, fits.cluster, self.best.cluster),
            inside: select(is_better, fits.inside, self.best.inside),
            leading: select(is_better, fits.leading, self.best.leading),
            inside_distance: select(is_better, fits.inside_distance, self.best.inside_distance),
            distance: select(is_better, fits.distance, self.best.distance),
            cost: select(is_better, fits.cost, self.best.cost),
        };

        let is_first = is_less(fits.cost, self.first_cost);
        let beaten = select(is_first, self.first_cost, fits.cost);
        let is_second = from_fn(|lane| {
            (fits.cluster[lane] != self.first_cluster[lane]) & (beaten[lane] < self.second_cost[lane])
        });
        self.second_cost = select(is_second, beaten, self.second_cost);
        self.first_cost = select(is_first, fits.cost, self.first_cost);
        self.first_cluster = select(is_first, fits.cluster, self.first_cluster);
    }

    #[inline(always)]
    pub fn of(&self, lane: usize) -> ComponentFit {
        let is_first = self.best.cluster[lane] == self.first_cluster[lane];
        ComponentFit {
            component: self.best.component[lane],
            inside: self.best.inside[lane],
            leading: self.best.leading[lane],
            inside_distance: self.best.inside_distance[lane],
            distance: self.best.distance[lane],
            cost: self.best.cost[lane],
            rival_cost: if is_first { self.second_cost[lane] } else { self.first_cost[lane] },
        }
    }
}
