//! The weights, worked out again only when they can have changed.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use spotlevel_core::{
    estimate::{self, Estimator},
    model::{Arch, Weights, ZoneName},
};

use super::scope::Scope;

/// With no news, weights only drift.
const DRIFT_STEP: Duration = Duration::from_secs(60);
pub const HISTORY_STEP: Duration = Duration::from_mins(5);
/// Twelve hours.
pub const HISTORY_POINTS: usize = 144;

#[derive(Default)]
pub struct Forecasts {
    pub ignores_risk: bool,
    latest: Arc<Weights>,
    published: Arc<Weights>,
    valid_until: Option<Timestamp>,
    history: BTreeMap<(ZoneName, Arch), VecDeque<(Timestamp, f64)>>,
}

impl Forecasts {
    pub fn latest(&self) -> &Weights {
        &self.latest
    }

    /// The latest weights, as they were when they last changed materially.
    pub fn published(&self) -> Arc<Weights> {
        self.published.clone()
    }

    pub fn history(&self, place: &(ZoneName, Arch)) -> Vec<(Timestamp, f64)> {
        self.history.get(place).map(|it| it.clone().into()).unwrap_or_default()
    }

    pub fn invalidate(&mut self) {
        self.valid_until = None;
    }

    pub fn refresh(&mut self, estimator: &mut Estimator, now: Timestamp) {
        if Some(now) < self.valid_until {
            return;
        }
        estimator.count_survival(now);
        let mut weights = estimator.weights(now);
        if self.ignores_risk {
            weights
                .zones
                .values_mut()
                .flat_map(|zone| zone.types.values_mut())
                .for_each(|it| it.at_risk = None);
        }
        self.latest = Arc::new(weights);
        self.valid_until = estimator.next_lapse(now).into_iter().chain([now + DRIFT_STEP]).min();
        if estimate::differ_materially(&self.published, &self.latest) {
            self.published = self.latest.clone();
        }
    }

    /// Puts the history of `earlier` before its own.
    pub fn follow(&mut self, earlier: Self) {
        for (place, mut points) in earlier.history {
            points.extend(self.history.remove(&place).unwrap_or_default());
            points.drain(..points.len().saturating_sub(HISTORY_POINTS));
            self.history.insert(place, points);
        }
        self.invalidate();
    }

    pub fn add_to_history(&mut self, scope: &Scope, now: Timestamp) {
        self.history.retain(|place, _| scope.candidates.contains_key(place));
        for place @ (zone, arch) in scope.candidates.keys() {
            let outlook = self.latest.zone(zone, *arch);
            if !outlook.grounds.is_known() {
                continue;
            }
            let points = self.history.entry(place.clone()).or_default();
            if points.len() == HISTORY_POINTS {
                points.pop_front();
            }
            points.push_back((now, outlook.weight));
        }
    }
}
