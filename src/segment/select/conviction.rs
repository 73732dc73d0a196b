//! How convincing each count of clusters is, from 0 to 1.
//!
//! Communities convince when few edges run between them, and by two further signs. Each row is much nearer to
//! the centre of its own than to any other: their silhouette. And a finer partition would cut far more edges, which
//! holds for clusters of any shape.

use super::Atoms;
use super::valleys::ARBITRARY_CROSSING;
use crate::cut::communities::Rung;
use crate::graph::{composed, inner_share, renumber};
use crate::math::vector::max_pairs;
use crate::math::{Matrix, Packed, Random, kmeans};
use crate::runtime::Tasks;
use crate::{Result, Runtime};

/// The atoms whose silhouettes are taken, and how many are compared with every centre at once.
const SAMPLED_ATOMS: usize = 2048;
const STRIP_ATOMS: usize = 64;

/// Groups of fewer rows than this, on average, are a row and its copies or its next neighbours.
const MIN_MEAN_ROWS: f64 = 5.0;

/// The finer partition has this many times the groups. Its sign counts for that much beside the silhouette.
const FINER_RATIO: usize = 4;
const GAP_WEIGHT: f64 = 0.5;

/// The share of the best conviction that a finer plateau needs.
const MIN_PLATEAU_SHARE: f64 = 0.8;

/// Groups are compact if their silhouette on smoothed rows is this many times that of arbitrary pieces. In few
/// dimensions any piece has a high one.
const MIN_COMPACT_RATIO: f64 = 1.4;

/// They are clearly so at this many times that.
const CLEAR_RATIO: f64 = 1.25;

/// Groups are apart if the edges between them weigh less than those of this many rows, unless one holds nearly
/// all rows. They convince as much as it takes to be compact, since pieces of a ring are more so than the whole.
const MAX_APART_ROWS: f64 = 2.0;
const MAX_APART_CONCENTRATION: f64 = 0.8;

/// Even then they are apart at this silhouette: the small ones are far away, and no scraps of the large.
const MIN_FAR_SILHOUETTE: f64 = 0.8;

/// Connected components are joined into fewer groups than this, so the cost grows only with their count.
const MAX_JOINED_COUNT: usize = 64;

/// An estimated count of less clarity is only rough.
pub const MIN_ESTIMATE_CLARITY: f64 = 0.3;

#[derive(Debug, Clone, Copy)]
pub struct Count {
    pub clusters: usize,
    pub conviction: f64,
    /// The same, or half of it for groups that may be arbitrary pieces of one.
    pub clarity: f64,
    /// Whether the groups are more compact than arbitrary pieces.
    pub is_compact: bool,
    /// Whether they are those of the [plateau](super::valleys::Valleys::plateau).
    pub is_plateau: bool,
    is_apart: bool,
}

/// What one rung shows.
struct Signs<'a> {
    rung: &'a Rung,
    /// Its conviction by silhouette and cut.
    graded: f64,
    /// Its silhouette on smoothed rows.
    smooth_width: f64,
    is_apart: bool,
}

/// Each count that the ladder of communities passes, and that of the plateau. The best comes first.
pub fn counts(atoms: &Atoms, runtime: &Runtime) -> Result<Vec<Count>> {
    let rows = atoms.rows();
    let is_eligible = |rung: &&Rung| rung.count > 1 && rows >= MIN_MEAN_ROWS * rung.count as f64;
    let mut rungs: Vec<&Rung> = atoms.rungs.iter().filter(is_eligible).collect();
    let [_, smooth] = &atoms.smoothed;
    let width = |centres, rung: &Rung| silhouette(atoms, centres, &rung.labels, rung.count);
    let arbitrary = rungs.iter().rfind(|rung| rung.crossing >= ARBITRARY_CROSSING).or(rungs.first());
    let compact = arbitrary.map_or(0.0, |rung| MIN_COMPACT_RATIO * width(&atoms.centres, rung));
    let of_count = |count| Rung::of_groups(&atoms.lists, atoms.valleys.partition(count));
    let plateau = atoms.valleys.plateau().map(of_count).filter(|rung| is_eligible(&rung));
    rungs.extend(&plateau);
    let finest = rungs.iter().map(|rung| rung.count).max().unwrap_or(0);
    let tasks = Tasks { count: rungs.len(), worker_bytes: silhouette_bytes(finest, smooth.cols()) };
    let signs = runtime.collect(tasks, |place| {
        let rung = rungs[place];
        let concentration = concentration(atoms, rung);
        // With few groups, or one that holds nearly all rows, the signs say less.
        let coarseness = (rung.count as f64).recip().max(concentration.powi(3));
        // A cut of less than one row's edges is as good as none.
        let finer = crossing_at(&atoms.rungs, FINER_RATIO * rung.count);
        let gap = (1.0 - (rung.crossing + rows.recip()) / (finer + rows.recip())).max(0.0);
        let sum = width(&atoms.centres, rung).max(0.0) + GAP_WEIGHT * gap * (1.0 - concentration);
        let graded = sum / (1.0 + GAP_WEIGHT) * (1.0 - coarseness / 2.0) * (1.0 - rung.crossing).powi(2);
        Ok(Signs { rung, graded, smooth_width: width(smooth, rung), is_apart: is_apart(atoms, rung) })
    })?;
    // Being apart counts only where compactness cannot tell. Rows of both signs have no centres at all.
    let can_tell = signs.iter().any(|each| !each.is_apart && each.smooth_width >= CLEAR_RATIO * compact);
    let apart: f64 = match (compact > 0.0, can_tell) {
        (false, _) => 1.0,
        (true, false) => compact.min(1.0),
        (true, true) => 0.0,
    };
    let count = |Signs { rung, graded, smooth_width, is_apart }| {
        let is_compact = smooth_width >= compact.max(0.0);
        let conviction = if is_apart { apart.max(graded) } else { graded };
        let clarity = if is_apart || is_compact { conviction } else { conviction / 2.0 };
        Count { clusters: rung.count, conviction, clarity, is_compact, is_apart, is_plateau: false }
    };
    let mut counts: Vec<Count> = signs.into_iter().map(count).collect();
    let plateau = counts.pop_if(|_| plateau.is_some()).map(|count| Count { is_plateau: true, ..count });
    counts.sort_by(|a, b| b.conviction.total_cmp(&a.conviction));
    if let Some(plateau) = plateau {
        let place = match counts.first() {
            Some(best) if plateau.displaces(best) => 0,
            _ => counts.partition_point(|other| other.conviction >= plateau.conviction),
        };
        counts.insert(place, plateau);
    }
    Ok(counts)
}

impl Count {
    /// Whether a plateau goes before the `best` count of the ladder, though it may convince less. The signs favour joining
    /// a cluster with its nearest, even across a clear valley.
    fn displaces(&self, best: &Self) -> bool {
        !best.is_apart
            && self.clusters >= best.clusters
            && self.conviction >= MIN_PLATEAU_SHARE * best.conviction
    }
}

/// Counts below that of the graph's connected components, which only their centres can join. The best first.
pub fn counts_by_centres(atoms: &Atoms, seed: u64) -> Vec<usize> {
    let components = &atoms.rungs[atoms.rungs.len() - 1];
    let sizes = atoms.group_sizes(&components.labels, components.count);
    let centres = atoms.sums(&atoms.centres, &components.labels, components.count).unit_rows();
    let width = |count: usize| {
        let groups = kmeans(&centres, &sizes, count, &mut Random::new(seed, "families"));
        let mut labels = composed(&components.labels, &groups);
        let count = renumber(&mut labels);
        (count, silhouette(atoms, &atoms.centres, &labels, count))
    };
    let tried = std::iter::successors(Some(2), |count| Some(count + 1 + count / 6));
    let mut widths: Vec<_> =
        tried.take_while(|&count| count < components.count.min(MAX_JOINED_COUNT)).map(width).collect();
    widths.sort_by(|a, b| b.1.total_cmp(&a.1));
    widths.into_iter().map(|(count, _)| count).filter(|&count| count > 1).collect()
}

/// Whether hardly an edge runs between the groups.
pub fn is_apart(atoms: &Atoms, rung: &Rung) -> bool {
    let are_far = || silhouette(atoms, &atoms.centres, &rung.labels, rung.count) >= MIN_FAR_SILHOUETTE;
    rung.crossing * atoms.rows() < MAX_APART_ROWS
        && (concentration(atoms, rung) <= MAX_APART_CONCENTRATION || are_far())
}

/// The chance that two rows share a group.
fn concentration(atoms: &Atoms, rung: &Rung) -> f64 {
    let rows = atoms.rows();
    atoms.group_sizes(&rung.labels, rung.count).into_iter().map(|size| (f64::from(size) / rows).powi(2)).sum()
}

/// The crossing that `count` groups would have, between those of the rungs around it.
fn crossing_at(rungs: &[Rung], count: usize) -> f64 {
    let place = rungs.partition_point(|rung| rung.count > count);
    let [finer, coarser] = [place.saturating_sub(1), place].map(|place| &rungs[place]);
    let along = (count as f64 / coarser.count as f64).ln() / (finer.count as f64 / coarser.count as f64).ln();
    if place == 0 { coarser.crossing } else { coarser.crossing + along * (finer.crossing - coarser.crossing) }
}

/// What the [`silhouette`] of `count` groups holds.
pub fn silhouette_bytes(count: usize, rank: usize) -> usize {
    4 * count * (2 * rank + STRIP_ATOMS)
}

/// The mean over rows of `(b − a) / max(a, b)`, where `a` is the squared distance to the mean of a row's own
/// group, and `b` that to the nearest other, along the sphere.
fn silhouette(atoms: &Atoms, centres: &Matrix, labels: &[u32], count: usize) -> f64 {
    let sizes = atoms.group_sizes(labels, count);
    let sampled = (0..atoms.len()).step_by(atoms.len().div_ceil(SAMPLED_ATOMS));
    let rows: f32 = sampled.clone().map(|atom| atoms.sizes[atom]).sum();
    let (joined, alone): (Vec<usize>, Vec<usize>) =
        sampled.partition(|&atom| sizes[labels[atom] as usize] > atoms.sizes[atom]);
    // An atom alone has no others to be near. Its rows are a group as far as their edges stay among them.
    let lone_width = |atom: usize| (2.0 * inner_share(atom, &atoms.lists[atom]) - 1.0).max(0.0);
    let mut sum: f64 = alone.into_iter().map(|atom| f64::from(atoms.sizes[atom] * lone_width(atom))).sum();
    let sums = Packed::transposed(&atoms.sums(centres, labels, count));
    for strip in joined.chunks(STRIP_ATOMS) {
        let mut products = sums.product(&centres.select_rows(strip.iter().copied()));
        for (products, &atom) in products.iter_rows_mut().zip(strip) {
            let size = atoms.sizes[atom];
            let group = labels[atom] as usize;
            let own =
                1.0 - (std::mem::replace(&mut products[group], f32::MIN) - size) / (sizes[group] - size);
            let other = 1.0 - max_pairs(products, &sizes, |product, size| product / size);
            sum += f64::from(size * (other - own) / other.max(own).max(f32::EPSILON));
        }
    }
    sum / f64::from(rows)
}
