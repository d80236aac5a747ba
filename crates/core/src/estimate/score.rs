//! Placement scores, as the prior that results then correct.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;

use super::run::{fade, minutes};
use crate::model::{Outlook, TypeName};

/// A score is for many instances at once. In the recordings, one instance nearly always launched at a low score.
const CHANCE_AT_LOWEST: f64 = 0.85;
const CHANCE_AT_HIGHEST: f64 = 0.97;
const USUAL_MEMORY_MINUTES: f64 = 120.0;
/// After a longer time with no score, nobody knows when it changed.
const LONGEST_GAP_MINUTES: f64 = 60.0;
/// Scores wobble by this much with no change in capacity.
const SCORE_NOISE: f64 = 1.0;
/// A score this far below its usual level puts its types at risk.
const FALL_FOR_RISK: f64 = 3.0;
/// Reclaims per node-hour for each further point that a score has fallen.
const RATE_PER_POINT_FALLEN: f64 = 0.15;

/// One profile's score in one zone.
#[derive(Clone, Debug, PartialEq)]
pub struct Score {
    pub types: Arc<BTreeSet<TypeName>>,
    value: f64,
    usual: f64,
    pub(super) at: Timestamp,
    pub fresh_until: Timestamp,
    /// When it fell far below its usual level, while it is still there.
    pub(super) fell_at: Option<Timestamp>,
}

impl Score {
    pub fn new(types: Arc<BTreeSet<TypeName>>, value: u8, now: Timestamp, fresh_until: Timestamp) -> Self {
        let value = f64::from(value.clamp(1, 10));
        Self { types, value, usual: value, at: now, fresh_until, fell_at: None }
    }

    /// Carries over what the score has usually been.
    pub fn after(mut self, earlier: &Self) -> Self {
        if self.types == earlier.types && minutes(earlier.fresh_until, self.at) <= LONGEST_GAP_MINUTES {
            let kept = fade(minutes(earlier.at, self.at), USUAL_MEMORY_MINUTES);
            self.usual = kept * earlier.usual + (1.0 - kept) * earlier.value;
            // Rounded, so that a steady score that drops by just this much counts.
            let is_far_below = (self.usual - self.value).round() >= FALL_FOR_RISK;
            self.fell_at = is_far_below.then(|| earlier.fell_at.unwrap_or(self.at));
        }
        self
    }
}

/// What to expect where there are no results.
#[derive(Clone, Copy, Debug)]
pub struct Prior {
    pub chance: f64,
    /// Reclaims per node-hour that falling scores add.
    pub added_reclaim_rate: f64,
}

impl Prior {
    pub fn unscored() -> Self {
        Self { chance: Outlook::default().launch_chance, added_reclaim_rate: 0.0 }
    }

    pub fn from_scores<'a>(scores: impl Iterator<Item = &'a Score>) -> Option<Self> {
        let (mut count, mut value, mut fallen) = (0.0, 0.0, 0.0);
        for score in scores {
            count += 1.0;
            value += score.value;
            fallen += (score.usual - score.value - SCORE_NOISE).max(0.0);
        }
        (count > 0.0).then(|| Self {
            chance: CHANCE_AT_LOWEST + (CHANCE_AT_HIGHEST - CHANCE_AT_LOWEST) * (value / count - 1.0) / 9.0,
            added_reclaim_rate: RATE_PER_POINT_FALLEN * fallen / count,
        })
    }
}
