//! The method's stages on a sample in memory.

use super::cloud;
use super::distinct::MIN_COPIED_GROUPS;
use crate::cut::{PieceCount, cut};
use crate::decompose::LowRank;
use crate::graph::{CsrGraph, renumber};
use crate::math::stats::median;
use crate::math::vector::energy;
use crate::math::{Matrix, Packed, Random};
use crate::neighbors::{Affinity, EdgeWeight, Points, ROUNDING_RADIUS, connect, copy_radius, first_copies};
use crate::runtime::Reservation;
use crate::segment::SegmentOptions;
use crate::segment::prepare::{Geometry, GraphSettings, Preparation, SampleTraits, Units, settings};
use crate::segment::select::{self, Atoms, Cutter, Judge, MAX_TRIAL_CLUSTERS};
use crate::sketch::{Embedding, SketchProbe, Spectrum};
use crate::store::Scratch;
use crate::{Result, Runtime};

/// The count of clusters that the trials assume when none is given.
const ASSUMED_CLUSTERS: usize = 10;

/// The counts of whitened directions that are tried, as multiples of the count of clusters. Faces want many,
/// and digits and spectra few.
const WHITENINGS: [f64; 4] = [0.5, 1.0, 2.0, 4.0];

/// Edges a row, where cuts are only compared.
const COMPARED_NEIGHBORS: usize = 10;

/// A row is close to a subspace that holds this share of its squared length.
const MIN_THIN_SHARE: f32 = 0.95;

/// What all trials share.
pub struct Trials<'a> {
    pub sample: &'a Matrix<f64>,
    pub repair: Option<&'a LowRank>,
    pub options: &'a SegmentOptions,
    pub scratch: &'a Scratch,
    pub runtime: &'a Runtime,
}

/// The sample, embedded one way.
pub struct Trial {
    units: Units,
    pub settings: GraphSettings,
    /// At unit length.
    pub points: Matrix,
    /// Whether most rows lie close to one subspace, which leaves much of the space empty.
    pub is_thin: bool,
}

/// What a trial's clustering found.
pub enum Outcome {
    /// Clearly several true subspaces, that are more than lines.
    Subspaces,
    /// Each row's cluster, and whether the rows lie in one true subspace.
    Clusters { labels: Vec<u32>, in_one_subspace: bool },
}

/// The columns of the probe that sketches a sample of that shape.
pub fn width(rows: usize, features: usize, options: &SegmentOptions, geometry: Geometry) -> usize {
    let wanted = (2 * settings::default_rank(options, geometry)).min(settings::MAX_RANK);
    // Twice as many columns as rows find every direction that those have.
    if features <= wanted { features } else { wanted.min(2 * rows) }
}

impl Trial {
    pub fn finish(&self, cloud: bool) -> (Units, SampleTraits) {
        (self.units.clone(), SampleTraits { cloud, ..self.settings.sample })
    }
}

impl Trials<'_> {
    fn count(&self) -> usize {
        self.options.clusters.unwrap_or(ASSUMED_CLUSTERS).clamp(2, MAX_TRIAL_CLUSTERS)
    }

    /// Sets aside what sketching the sample takes, to fill its gaps or for its spectrum.
    pub fn reserve_sketch(&self) -> Result<Reservation> {
        let features = self.sample.cols() + 1;
        let width = width(self.sample.rows(), features, self.options, Geometry::Directions);
        self.runtime.reserve(SketchProbe::making_bytes(features, width), "a sketch of the pilot's sample")
    }

    /// `None` if every row is blank.
    pub fn embed(&self, units: Units) -> Result<Option<Trial>> {
        let mut random = Random::new(self.options.seed, "trial");
        let geometry = units.geometry;
        let sketching = self.reserve_sketch()?;
        let (_, prepared) = Preparation::fit(self.sample, units.clone(), self.repair.cloned(), &mut random)?;
        let width = width(prepared.rows(), prepared.cols(), self.options, geometry);
        let spectrum = Spectrum::of_matrix(&prepared, width, &mut random)?;
        if spectrum.values.is_empty() {
            return Ok(None);
        }
        let coordinates = Packed::transposed(&spectrum.vectors).product(&prepared);
        drop((prepared, sketching));

        let mut traits =
            SampleTraits { geometry, whitened: usize::MAX, copy_radius: ROUNDING_RADIUS, cloud: false };
        let plain = GraphSettings::new(&spectrum, SampleTraits { whitened: 1, ..traits }, self.options);
        let rank = plain.embedding.rank();
        if plain.whitened.is_some_and(|whitened| whitened < rank) {
            traits.whitened = self.best_whitening(&spectrum, rank, &coordinates)?;
        }
        let mut settings = GraphSettings::new(&spectrum, traits, self.options);
        let points = settings.embedding.embed(&coordinates).unit_rows();
        let leaves_enough = |&radius: &f32| first_copies(&points, radius, |_| ()).len() >= MIN_COPIED_GROUPS;
        settings.sample.copy_radius = copy_radius(&points).filter(leaves_enough).unwrap_or(ROUNDING_RADIUS);
        let held = median(coordinates.iter_rows().map(|row| energy(&row[..rank])));
        let is_thin = settings.low_rank && held >= MIN_THIN_SHARE;
        Ok(Some(Trial { units, settings, points, is_thin }))
    }

    /// The count of whitened directions at which the sample has the lowest cut.
    fn best_whitening(&self, spectrum: &Spectrum, rank: usize, coordinates: &Matrix) -> Result<usize> {
        let mut counts =
            WHITENINGS.map(|share| ((share * self.count() as f64) as usize).clamp(1, rank)).to_vec();
        counts.dedup();
        let mut best = (f64::INFINITY, rank);
        for whitened in counts {
            let points = Embedding::whitened(spectrum, rank, whitened).embed(coordinates);
            let leakage = self.leakage(&points, self.count())?;
            if leakage < best.0 {
                best = (leakage, whitened);
            }
        }
        Ok(best.1)
    }

    /// The leakage of a cut of `points`. Edges weigh the same, since weighted cuts always favour more whitening.
    pub fn leakage(&self, points: &Matrix, pieces: usize) -> Result<f64> {
        let scratch = self.scratch.nested()?;
        let stage = self.runtime.uncounted_stage("trial");
        let affinity = Affinity { neighbors: COMPARED_NEIGHBORS, weight: EdgeWeight::Equal };
        let (_, graph) = self.join(points, ROUNDING_RADIUS, affinity, &scratch)?;
        Ok(cut(&graph, PieceCount::Exactly(pieces), self.options.seed, &scratch, &stage)?.leakage)
    }

    fn join(
        &self,
        points: &Matrix,
        copy_radius: f32,
        affinity: Affinity,
        scratch: &Scratch,
    ) -> Result<(Points, CsrGraph)> {
        let points = Points::of_matrix(points, copy_radius, scratch, &self.runtime.uncounted_stage("trial"))?;
        let graph =
            connect(&points, affinity, self.options.seed, scratch, self.runtime)?.graph.open(scratch)?;
        Ok((points, graph))
    }

    fn with_cutter<R>(&self, trial: &Trial, work: impl FnOnce(&Cutter) -> Result<R>) -> Result<R> {
        let scratch = self.scratch.nested()?;
        let stage = self.runtime.uncounted_stage("trial");
        let settings = &trial.settings;
        let (points, graph) =
            self.join(&trial.points, settings.sample.copy_radius, settings.affinity, &scratch)?;
        work(&Cutter::new(&graph, &points, settings, self.options, &scratch, &stage)?)
    }

    pub fn cluster(&self, trial: &Trial) -> Result<Outcome> {
        self.with_cutter(trial, |cutter| {
            let count = self.count().min(cutter.points.distinct);
            let (pieces, subspaces) = select::search(cutter, self.options.clusters.map(|_| count))?;
            // A tight blob is a line too.
            let subspaces =
                subspaces.filter(|found| found.components.iter().any(|each| each.dimension() > 1));
            let in_one_subspace = subspaces.as_ref().is_some_and(|found| found.components.len() == 1);
            if !in_one_subspace
                && subspaces.is_some_and(|found| found.clarity >= select::MIN_ESTIMATE_CLARITY)
            {
                return Ok(Outcome::Subspaces);
            }
            let atoms = Atoms::of(cutter)?;
            let labels =
                select::best_partition(cutter, &atoms, &Judge::new(cutter, &atoms, count)?, pieces, count)?;
            let mut labels = cutter.hierarchy.project(&labels);
            cutter.points.label_duplicates(&mut labels, cutter.scratch)?;
            Ok(Outcome::Clusters { labels, in_one_subspace })
        })
    }

    /// Whether the rows fall clearly into some count of clusters.
    pub fn is_clear(&self, trial: &Trial) -> Result<bool> {
        self.with_cutter(trial, |cutter| {
            let counts = select::counts(&Atoms::of(cutter)?, self.runtime)?;
            Ok(counts.first().is_some_and(|best| best.clarity >= select::MIN_ESTIMATE_CLARITY))
        })
    }

    /// The score of each of `clusterings` of the rows, among the points of `trial`.
    pub fn scores<'a>(
        &self,
        trial: &Trial,
        clusterings: impl Iterator<Item = &'a [u32]>,
    ) -> Result<Vec<f64>> {
        self.with_cutter(trial, |cutter| {
            let atoms = Atoms::of(cutter)?;
            let judge = Judge::new(cutter, &atoms, self.count())?;
            let score = |of_rows: &[u32]| {
                let mut labels = vec![0; atoms.len()];
                for (row, &label) in (0..).zip(of_rows) {
                    if let Some(of_atom) = labels.get_mut(cutter.hierarchy.ancestor(row) as usize) {
                        *of_atom = label;
                    }
                }
                let count = renumber(&mut labels);
                judge.score(&labels, count)
            };
            clusterings.map(score).collect()
        })
    }

    pub fn is_cloud(&self, trial: &Trial) -> Result<bool> {
        let distinct = first_copies(&trial.points, trial.settings.sample.copy_radius, |_| ());
        let filled = distinct.into_iter().filter(|&row| energy(trial.points.row(row)) > 0.0);
        cloud::is_cloud(&trial.points.select_rows(filled), self)
    }
}
