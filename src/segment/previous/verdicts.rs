//! What one generation makes of today's atoms, each by its first row.

use std::collections::{BTreeMap, BTreeSet};

use super::{MIN_CHANGE, Previous};
use crate::Result;
use crate::segment::SegmentModel;
use crate::segment::label::{Assignment, has_risen};
use crate::segment::select::{Atoms, Cutter};

/// A cluster is gone if it has under this share of the rows that it should have, and these are at least that many.
const GONE_SHARE: f64 = 0.2;
const MIN_EXPECTED_ROWS: f64 = 8.0;

/// A generation is of another table if this share of the rows is loose.
const UNRELATED_SHARE: f64 = 0.75;

/// A group is judged by what this share of its atoms are.
pub const MAJORITY: f64 = 0.5;

/// Asks generations about atoms.
pub struct Inquiry<'a, 'b> {
    previous: Previous<'a>,
    atoms: &'b Atoms,
    cutter: &'b Cutter<'b>,
    first_rows: Vec<usize>,
}

pub struct Verdicts<'a, 'b> {
    pub generation: &'a SegmentModel,
    atoms: &'b Atoms,
    of_atoms: BTreeMap<usize, Assignment>,
    /// Whether today's table is known to be like the generation's. If not, a doubtful row counts as loose.
    is_base: bool,
}

impl<'a, 'b> Inquiry<'a, 'b> {
    pub fn new(previous: Previous<'a>, cutter: &'b Cutter, atoms: &'b Atoms) -> Self {
        let mut first_rows = vec![0; atoms.len()];
        for row in (0..previous.table.rows()).rev() {
            if let Some(first) = first_rows.get_mut(cutter.hierarchy.ancestor(row as u32) as usize) {
                *first = row;
            }
        }
        Self { previous, atoms, cutter, first_rows }
    }

    pub fn ask(&self, generation: &'a SegmentModel, mut atoms: Vec<usize>) -> Result<Verdicts<'a, 'b>> {
        atoms.sort_by_key(|&atom| self.first_rows[atom]);
        let rows: Vec<usize> = atoms.iter().map(|&atom| self.first_rows[atom]).collect();
        let of_atoms =
            atoms.into_iter().zip(self.previous.assign(generation, &rows, self.cutter.stage)?).collect();
        Ok(Verdicts { generation, atoms: self.atoms, of_atoms, is_base: false })
    }

    /// The generation to start from, if any is like today: the newest, unless an older one is clearly more so. That
    /// undoes an odd day.
    pub fn base(&self) -> Result<Option<Verdicts<'a, 'b>>> {
        let mut best: Option<(f64, Verdicts)> = None;
        // One cluster is no start: it would take every row, for good.
        for generation in self.previous.generations().filter(|generation| generation.clusters().len() > 1) {
            let bar = best.as_ref().map_or(f64::INFINITY, |(change, _)| change - MIN_CHANGE);
            if bar <= 0.0 {
                break;
            }
            let verdicts =
                Verdicts { is_base: true, ..self.ask(generation, (0..self.atoms.len()).collect())? };
            let change = verdicts.moved_share() + verdicts.excess();
            if change < bar && verdicts.loose_row_share() < UNRELATED_SHARE {
                best = Some((change, verdicts));
            }
        }
        Ok(best.map(|(_, verdicts)| verdicts))
    }
}

impl Verdicts<'_, '_> {
    pub fn cluster(&self, atom: usize) -> Option<i32> {
        self.generation.classifier.cluster_of(&self.of_atoms[&atom])
    }

    /// Whether `atom` is loose or, for a generation that is not the base, doubtful.
    fn fits_badly(&self, atom: usize) -> bool {
        let thresholds = &self.generation.thresholds;
        let row = &self.of_atoms[&atom];
        self.cluster(atom).is_none()
            || if self.is_base { thresholds.is_loose(row) } else { thresholds.is_doubtful(row) }
    }

    /// The share of the atoms of `group` that fit badly.
    pub fn loose_share(&self, group: &[usize]) -> f64 {
        group.iter().filter(|&&atom| self.fits_badly(atom)).count() as f64 / group.len() as f64
    }

    /// The share of `group` that is loose and fits no cluster.
    pub fn outlier_share(&self, group: &[usize]) -> f64 {
        let is_outlier = |&&atom: &&usize| {
            self.fits_badly(atom) && self.generation.thresholds.is_outlier(&self.of_atoms[&atom])
        };
        group.iter().filter(is_outlier).count() as f64 / group.len() as f64
    }

    /// Whether over half of `group` is loose: for the base, by two standard errors, unless all are outliers.
    pub fn is_new(&self, group: &[usize]) -> bool {
        let doubt = if self.is_base { (group.len() as f64).sqrt().recip() } else { 0.0 };
        self.loose_share(group) > MAJORITY + doubt || self.outlier_share(group) == 1.0
    }

    /// The share of today's rows that these atoms hold in each cluster.
    fn shares(&self, atoms: impl Iterator<Item = usize>) -> BTreeMap<i32, f64> {
        let rows = self.atoms.rows();
        let mut shares = BTreeMap::new();
        for atom in atoms {
            if let Some(cluster) = self.cluster(atom) {
                *shares.entry(cluster).or_default() += f64::from(self.atoms.sizes[atom]) / rows;
            }
        }
        shares
    }

    /// The share of today's rows that are loose.
    fn loose_row_share(&self) -> f64 {
        1.0 - self
            .shares(self.of_atoms.keys().copied().filter(|&atom| !self.fits_badly(atom)))
            .values()
            .sum::<f64>()
    }

    fn usually_loose(&self) -> f64 {
        self.generation.baseline.loose.unwrap_or(self.generation.baseline.outliers)
    }

    /// By how much the share of loose rows is above the generation's baseline.
    fn excess(&self) -> f64 {
        (self.loose_row_share() - self.usually_loose()).max(0.0)
    }

    /// The least share of new subjects that would explain that.
    pub fn new_share(&self) -> f64 {
        self.excess() / (1.0 - self.usually_loose()).max(f64::EPSILON)
    }

    /// Whether so many rows are loose that `apply` would warn.
    pub fn has_drifted(&self) -> bool {
        let rows = [self.generation.baseline.assigned_rows(), self.of_atoms.len() as f64];
        has_risen(self.usually_loose(), self.loose_row_share(), rows)
    }

    /// The share of the rows that would have to move for the clusters to have their old shares.
    fn moved_share(&self) -> f64 {
        let today = self.shares(self.of_atoms.keys().copied());
        let staying =
            |(cluster, share): &(i32, f64)| today.get(cluster).map_or(0.0, |today| share.min(*today));
        1.0 - self.generation.baseline.clusters.iter().map(staying).sum::<f64>()
    }

    /// The clusters that still have their rows among `familiar`.
    pub fn present(&self, familiar: &[Vec<usize>]) -> BTreeSet<i32> {
        let today = self.shares(familiar.iter().flatten().copied().filter(|&atom| !self.fits_badly(atom)));
        let rows = self.atoms.rows();
        let is_present = |(cluster, share): &&(i32, f64)| {
            today.get(cluster).is_some_and(|&today| today >= GONE_SHARE * share)
                || (self.is_base && share * rows < MIN_EXPECTED_ROWS)
        };
        self.generation.baseline.clusters.iter().filter(is_present).map(|each| each.0).collect()
    }
}
