//! The row model as it is kept.

use serde::{Deserialize, Serialize};

use super::copies::ColumnCopy;
use super::field::{Field, Process};
use super::gaussian::Gaussian;
use super::noise::LocalNoise;
use super::regimes::Regimes;
use super::screen::Screen;
use super::stretch::{Judge, Order};
use crate::Result;
use crate::decompose::low_rank::LowRank;
use crate::decompose::pursuit::OUTLIER_SIGMAS;

/// A sound row's score is within this many of its deviations, all but one time in two thousand.
pub const ANOMALY_SIGMAS: f32 = 3.3;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RowModel {
    pub screen: Screen,
    pub copies: Vec<ColumnCopy>,
    /// Of a row by itself.
    pub alone: Gaussian,
    pub local_noise: LocalNoise,
    /// If rows predict each other.
    pub in_order: Option<InOrder>,
    /// If they fill better than one Gaussian does.
    pub regimes: Option<Regimes>,
    /// The score that sound rows stay under.
    pub score_limit: f32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct InOrder {
    pub process: Process,
    pub local_noise: LocalNoise,
    /// For each feature, whether a cell's neighbours tell more of it than its row alone does.
    pub follows: Vec<bool>,
}

impl RowModel {
    /// What a subspace implies with no rows to learn from: its noise, and coefficients of one spread.
    pub fn around(low_rank: &LowRank) -> Result<Self> {
        /// Twice a typical score, since nothing is known of their tail.
        const SCORE_LIMIT: f32 = 2.0;
        Ok(Self {
            screen: Screen::of_noise(&low_rank.noise, OUTLIER_SIGMAS),
            copies: Vec::new(),
            alone: Gaussian::around(&low_rank.basis, &low_rank.noise)?,
            local_noise: LocalNoise::gaussian(low_rank.features()),
            in_order: None,
            regimes: None,
            score_limit: SCORE_LIMIT,
        })
    }

    pub fn judge(&self, order: Order) -> (Judge<'_>, &LocalNoise) {
        let in_order = self.in_order.as_ref().filter(|_| order == Order::Kept);
        let judge = Judge {
            field: Field::new(&self.alone, in_order.map(|in_order| &in_order.process)),
            copies: &self.copies,
            follows: in_order.map_or(&[], |in_order| &in_order.follows),
        };
        (judge, in_order.map_or(&self.local_noise, |in_order| &in_order.local_noise))
    }

    /// The score that sound rows with that many `observed` cells stay under. Few cells reach further.
    pub fn score_limit(&self, observed: usize) -> f32 {
        self.score_limit.max(1.0 + ANOMALY_SIGMAS / (2.0 * observed as f32).sqrt())
    }
}
