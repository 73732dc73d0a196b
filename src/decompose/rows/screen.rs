//! Where the search for wrong cells starts: at those far from the row's robust fit to the subspace.
//!
//! That fit withstands a row in which a fifth of the cells are wrong, which setting cells aside one at a time
//! would not. But it knows only the strong directions, so each feature's limit is measured, and is wide where
//! the subspace says little.

use serde::{Deserialize, Serialize};

use crate::decompose::pursuit::RESOLUTION;
use crate::math::stats::{SIGMAS_PER_MAD, median};
use crate::math::vector::sum_pairs;

/// From this many spreads on a residual is gross: beyond the tail of a skewed or bursty feature.
pub const GROSS_SPREADS: f32 = 20.0;

/// From this many on it is absurd, as a reading in another unit is: no neighbour can bear it out,
/// unless it got there gradually.
const ABSURD_SPREADS: f32 = 40.0;

/// A cell has got far gradually if the step from its neighbour is under this share of the way.
pub const MAX_STEP_SHARE: f32 = 0.4;

/// A level is a state of its feature when its cells lie this many deviations from the fit, as a rule.
const STATE_SIGMAS: f32 = 3.0;

/// Corruption is dense from this share of the cells on.
const MIN_DENSE_SHARE: f32 = 0.02;

/// Fewer residuals than this give no spread.
pub const MIN_CELLS: usize = 8;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Screen {
    /// For each feature, the residuals from which a cell is gross, and absurd.
    pub limits: Vec<[f32; 2]>,
    /// Features, each with a value that it often takes and that the others do not explain, such as zero when a
    /// machine is off. Such a cell is never wrong.
    pub states: Vec<(usize, f32)>,
}

/// How far a cell is from the robust fit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Mark {
    /// One of the [`Screen::states`], however far.
    State,
    Near,
    Gross,
    Absurd,
    /// It has no value.
    Gap,
}

impl Mark {
    #[inline(always)]
    pub fn of(residual: f32, [gross, absurd]: [f32; 2]) -> Self {
        let nearer = if residual <= gross { Self::Near } else { Self::Gross };
        let observed = if residual <= absurd { nearer } else { Self::Absurd };
        if residual.is_nan() { Self::Gap } else { observed }
    }
}

/// An observed cell of the sample.
#[derive(Debug, Clone, Copy)]
pub struct ScreenedCell {
    pub value: f64,
    /// Its distance from the fit.
    pub residual: f32,
    /// Whether its row is among the noisier ones, short of the outliers. Idle rows have no noise at all.
    pub is_active: bool,
}

/// What one feature's residuals are like.
#[derive(Debug, Clone)]
pub struct Residuals {
    /// The deviation of their core.
    sigma: f32,
    /// Their root mean square, short of the gross ones.
    spread: f32,
    tail: Tail,
    cells: f32,
    states: Vec<f32>,
}

impl Residuals {
    /// `usual` is the feature's value if it is mostly constant, and `levels` are those that it often takes.
    /// Both values of a flag are states.
    pub fn of(cells: &[ScreenedCell], usual: Option<f64>, levels: &[f64]) -> Self {
        let varying = || cells.iter().filter(|cell| Some(cell.value) != usual);
        let sizes: Vec<f32> = varying().map(|cell| cell.residual).collect();
        let active: Vec<f32> = varying().filter(|cell| cell.is_active).map(|cell| cell.residual).collect();
        let sigma = SIGMAS_PER_MAD * median(if active.len() < MIN_CELLS { sizes.clone() } else { active });
        let sigma = sigma.max(RESOLUTION);
        let is_state = |&&level: &&f64| {
            median(cells.iter().filter(|cell| cell.value == level).map(|cell| cell.residual))
                > STATE_SIGMAS * sigma
        };
        Self {
            spread: clipped_spread(&sizes, sigma),
            tail: Tail::of(&sizes, sigma),
            cells: sizes.len() as f32,
            sigma,
            states: levels
                .iter()
                .filter(|level| levels.len() == 2 || is_state(level))
                .map(|&level| level as f32)
                .collect(),
        }
    }
}

impl Screen {
    /// Corruption that is dense carries a spread away, as a long tail should. It differs in leaving a valley
    /// between itself and the noise, and in doing so in most features at once.
    pub fn new(features: &[Residuals]) -> Self {
        let is_most = |holds: &dyn Fn(&Residuals) -> bool| {
            2 * features.iter().filter(|own| holds(own)).count() > features.len()
        };
        let is_dense = is_most(&|own| own.tail.valley().is_some());
        // The features of a short table show their valley only together.
        let pooled = Tail(std::array::from_fn(|bin| features.iter().map(|own| own.tail.0[bin]).sum()));
        let shared = pooled.valley().filter(|&bin| {
            is_most(&|own| own.tail.0[bin..].iter().sum::<f32>() > MIN_DENSE_SHARE * own.cells)
        });
        let limits = |own: &Residuals| {
            let valley = own.tail.valley().filter(|_| is_dense).or(shared);
            let valley = valley.map_or(f32::INFINITY, |bin| own.sigma * Tail::sigmas(bin));
            [valley.min(GROSS_SPREADS * own.spread), ABSURD_SPREADS * own.spread]
        };
        let states =
            features.iter().enumerate().flat_map(|(j, own)| own.states.iter().map(move |&state| (j, state)));
        Self { limits: features.iter().map(limits).collect(), states: states.collect() }
    }

    /// A first guess at the noise of the `features` that it was made from.
    pub fn noise(&self, features: &[Residuals]) -> Vec<f32> {
        let guess = |(own, [gross, _]): (&Residuals, &[f32; 2])| {
            if *gross < GROSS_SPREADS * own.spread { own.sigma } else { own.spread }
        };
        features.iter().zip(&self.limits).map(guess).collect()
    }

    /// For features of which only the `noise` is known, with a cell gross from `sigmas` on.
    pub fn of_noise(noise: &[f32], sigmas: f32) -> Self {
        Self {
            limits: noise.iter().map(|noise| [sigmas * noise, ABSURD_SPREADS * noise]).collect(),
            states: Vec::new(),
        }
    }
}

/// The root mean square of the `sizes` that are not gross beside it. From `start` it climbs a long tail.
pub fn clipped_spread(sizes: &[f32], start: f32) -> f32 {
    const MAX_STEPS: usize = 12;
    let mut spread = start;
    for _ in 0..MAX_STEPS {
        let within = |size: f32| f32::from(size <= GROSS_SPREADS * spread);
        let count = sum_pairs(sizes, sizes, |size, _| within(size));
        let energy = sum_pairs(sizes, sizes, |size, _| within(size) * size * size);
        let last = std::mem::replace(&mut spread, (energy / count.max(1.0)).sqrt().max(RESOLUTION));
        if spread <= 1.01 * last {
            break;
        }
    }
    spread
}

/// The counts of the residuals beyond their core, by half octaves.
#[derive(Debug, Clone)]
struct Tail([f32; Self::BINS]);

impl Tail {
    const BINS: usize = 48;

    /// Where the counting starts.
    const CORE_SIGMAS: f32 = 2.5;

    fn of(sizes: &[f32], sigma: f32) -> Self {
        let first = Self::CORE_SIGMAS * sigma;
        let mut counts = [0.0; Self::BINS];
        for size in sizes.iter().filter(|&&size| size > first) {
            counts[((2.0 * (size / first).log2()) as usize).min(Self::BINS - 1)] += 1.0;
        }
        Self(counts)
    }

    /// Where a bin starts.
    fn sigmas(bin: usize) -> f32 {
        Self::CORE_SIGMAS * (bin as f32 / 2.0).exp2()
    }

    /// The bin from which the residuals most clearly grow more frequent again, if they do.
    fn valley(&self) -> Option<usize> {
        /// How many deviations of chance the rise must be.
        const MIN_RISE: f32 = 3.0;
        let mut peak = 0.0f32;
        let mut best = (MIN_RISE, None);
        for (bin, &count) in self.0.iter().enumerate().rev() {
            let rise = (peak - count) / (peak + count + 1.0).sqrt();
            if rise >= best.0 {
                best = (rise, Some(bin + 1));
            }
            peak = peak.max(count);
        }
        best.1
    }
}
