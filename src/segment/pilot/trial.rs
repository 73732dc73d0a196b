//! The method's stages on a sample in memory.

use std::borrow::Cow;

use super::cloud;
use super::distinct::MIN_COPIED_GROUPS;
use crate::cut::{self, PieceCount, cut};
use crate::decompose::LowRank;
use crate::graph::{CsrGraph, renumber};
use crate::math::stats::median;
use crate::math::vector::{argmax, energy};
use crate::math::{Matrix, Packed, Random};
use crate::neighbors::{
    self, Affinity, EdgeWeight, Points, ROUNDING_RADIUS, connect, copy_radius, first_copies,
};
use crate::runtime::Tasks;
use crate::segment::prepare::{Geometry, GraphSettings, Preparation, SampleTraits, Units, settings};
use crate::segment::select::{self, Atoms, Cutter, Judge, MAX_TRIAL_CLUSTERS};
use crate::segment::{Method, SegmentOptions};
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

/// The sample along its singular vectors.
struct Projection {
    units: Units,
    spectrum: Spectrum,
    coordinates: Matrix,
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

/// The true subspaces that a trial's rows lie in, if they are more than lines.
#[derive(PartialEq)]
pub enum Subspaces {
    Absent,
    One,
    /// Clearly so.
    Several,
}

/// The columns of the probe that sketches a sample of that shape.
pub fn width(rows: usize, features: usize, options: &SegmentOptions, geometry: Geometry) -> usize {
    let wanted = (2 * settings::default_rank(options, geometry)).min(settings::MAX_RANK);
    // Twice as many columns as rows find every direction that those have.
    if features <= wanted { features } else { wanted.min(2 * rows) }
}

/// The most that a worker holds while it sketches a sample of that shape. The pilot has room for one prepared copy of
/// that, and two workers share the cost of a second.
pub fn sketch_bytes(rows: usize, features: usize, options: &SegmentOptions) -> usize {
    let width = width(rows, features, options, Geometry::Directions);
    SketchProbe::making_bytes(features, width) + size_of::<f32>() * rows * features
}

/// The most that a worker holds while it embeds that many `rows` and cuts them, only to compare the cut.
pub fn leakage_bytes(rows: usize, rank: usize) -> usize {
    let cutting = cut::bytes(rows, 2 * COMPARED_NEIGHBORS * rows, MAX_TRIAL_CLUSTERS);
    size_of::<f32>() * rows * rank + cutting.max(neighbors::bytes(rows, rank, COMPARED_NEIGHBORS))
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

    /// What a worker holds while it sketches the sample, to fill its gaps or for its spectrum.
    pub fn sketch_bytes(&self) -> usize {
        sketch_bytes(self.sample.rows(), self.sample.cols() + 1, self.options)
    }

    /// The sample as `directions`, and in each way of positions that the method has. A way in which every row is blank is left out.
    pub fn embed(&self, directions: &Units) -> Result<(Option<Trial>, Vec<Trial>)> {
        let embed = |units: &Units| self.project(units)?.map(|projected| self.trial(projected)).transpose();
        let positions = || match self.options.method {
            Method::Auto => Units::of_positions(self.sample),
            Method::Lrss => Vec::new(),
        };
        let (directions, positions) = self.runtime.join(
            self.sketch_bytes(),
            || self.project(directions),
            || positions().iter().filter_map(|units| embed(units).transpose()).collect(),
        )?;
        // Only directions are whitened, which takes workers of its own.
        Ok((directions.map(|projected| self.trial(projected)).transpose()?, positions))
    }

    fn project(&self, units: &Units) -> Result<Option<Projection>> {
        let mut random = Random::new(self.options.seed, "trial");
        let (_, prepared) = Preparation::fit(self.sample, units.clone(), self.repair.cloned(), &mut random)?;
        let width = width(prepared.rows(), prepared.cols(), self.options, units.geometry);
        let spectrum = Spectrum::of_matrix(&prepared, width, &mut random)?;
        if spectrum.values.is_empty() {
            return Ok(None);
        }
        let coordinates = Packed::transposed(&spectrum.vectors).product(&prepared);
        Ok(Some(Projection { units: units.clone(), spectrum, coordinates }))
    }

    fn trial(&self, Projection { units, spectrum, coordinates }: Projection) -> Result<Trial> {
        let geometry = units.geometry;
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
        Ok(Trial { units, settings, points, is_thin })
    }

    /// The count of whitened directions at which the sample has the lowest cut.
    fn best_whitening(&self, spectrum: &Spectrum, rank: usize, coordinates: &Matrix) -> Result<usize> {
        let mut counts =
            WHITENINGS.map(|share| ((share * self.count() as f64) as usize).clamp(1, rank)).to_vec();
        counts.dedup();
        let points =
            |place: usize| Cow::Owned(Embedding::whitened(spectrum, rank, counts[place]).embed(coordinates));
        let leakages = self.leakages(counts.len(), rank, points, self.count())?;
        Ok(counts[argmax(leakages.into_iter().map(|leakage| -leakage))])
    }

    /// The leakage of a cut into `pieces`, for each of `count` sets of `points` of that `rank`. Edges weigh the same,
    /// since weighted cuts always favour more whitening.
    pub fn leakages<'p>(
        &self,
        count: usize,
        rank: usize,
        points: impl Fn(usize) -> Cow<'p, Matrix> + Sync,
        pieces: usize,
    ) -> Result<Vec<f64>> {
        let serial = Trials { runtime: &self.runtime.single_threaded(), ..*self };
        let affinity = Affinity { neighbors: COMPARED_NEIGHBORS, weight: EdgeWeight::Equal };
        self.runtime.collect(
            Tasks { count, worker_bytes: leakage_bytes(self.sample.rows(), rank) },
            |place| {
                let scratch = self.scratch.nested()?;
                let stage = serial.runtime.uncounted_stage("trial");
                let (_, graph) = serial.connect(&points(place), ROUNDING_RADIUS, affinity, &scratch)?;
                Ok(cut(&graph, PieceCount::Exactly(pieces), self.options.seed, &scratch, &stage)?.leakage)
            },
        )
    }

    fn connect(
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
            self.connect(&trial.points, settings.sample.copy_radius, settings.affinity, &scratch)?;
        work(&Cutter::new(&graph, &points, settings, self.options, &scratch, &stage)?)
    }

    pub fn subspaces(&self, trial: &Trial) -> Result<Subspaces> {
        self.with_cutter(trial, |cutter| {
            let count = self.count().min(cutter.points.distinct);
            let (_, found) = select::search(cutter, self.options.clusters.map(|_| count))?;
            // A tight blob is a line too.
            Ok(match found.filter(|found| found.components.iter().any(|each| each.dimension() > 1)) {
                Some(found) if found.components.len() == 1 => Subspaces::One,
                Some(found) if found.clarity >= select::MIN_ESTIMATE_CLARITY => Subspaces::Several,
                _ => Subspaces::Absent,
            })
        })
    }

    /// Each row's cluster.
    pub fn cluster(&self, trial: &Trial) -> Result<Vec<u32>> {
        self.with_cutter(trial, |cutter| {
            let count = self.count().min(cutter.points.distinct);
            let atoms = Atoms::of(cutter)?;
            let labels =
                select::best_partition(cutter, &atoms, &Judge::new(cutter, &atoms, count)?, None, count)?;
            let mut labels = cutter.hierarchy.project(&labels);
            cutter.points.label_duplicates(&mut labels, cutter.scratch)?;
            Ok(labels)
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
            let of_atoms = |of_rows: &[u32]| {
                let mut labels = vec![0; atoms.len()];
                for (row, &label) in (0..).zip(of_rows) {
                    if let Some(of_atom) = labels.get_mut(cutter.hierarchy.ancestor(row) as usize) {
                        *of_atom = label;
                    }
                }
                renumber(&mut labels);
                labels
            };
            judge.scores(&Vec::from_iter(clusterings.map(of_atoms)))
        })
    }

    pub fn is_cloud(&self, trial: &Trial) -> Result<bool> {
        let distinct = first_copies(&trial.points, trial.settings.sample.copy_radius, |_| ());
        let filled = distinct.into_iter().filter(|&row| energy(trial.points.row(row)) > 0.0);
        cloud::is_cloud(&trial.points.select_rows(filled), self)
    }
}
