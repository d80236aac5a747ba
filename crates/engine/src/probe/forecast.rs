//! The weights, worked out again only when they can have changed.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use spotlevel_core::{
    estimate,
    model::{Arch, Weights, ZoneName},
};

use super::{Concern, Prober, Task};

/// With no news, weights only drift.
const DRIFT_STEP: Duration = Duration::from_secs(60);
const UPKEEP_EVERY: Duration = Duration::from_secs(5 * 60);
/// Twelve hours.
const HISTORY_POINTS: usize = 144;

#[derive(Default)]
pub struct Forecasts {
    pub latest: Arc<Weights>,
    /// `latest`, as it was when it last changed materially.
    pub published: Arc<Weights>,
    valid_until: Option<Timestamp>,
    pub history: BTreeMap<(ZoneName, Arch), VecDeque<(Timestamp, f64)>>,
}

impl Prober {
    pub(super) fn evidence_changed(&mut self) {
        self.forecast.valid_until = None;
        self.save_soon();
    }

    pub(super) fn refresh_forecast(&mut self) {
        let (now, forecast, estimator) = (self.clock.now(), &mut self.forecast, &mut self.learned.evidence);
        if Some(now) < forecast.valid_until {
            return;
        }
        estimator.count_survival(now);
        forecast.latest = Arc::new(estimator.weights(now));
        forecast.valid_until = estimator.next_lapse(now).into_iter().chain([now + DRIFT_STEP]).min();
        if estimate::differ_materially(&forecast.published, &forecast.latest) {
            forecast.published = forecast.latest.clone();
        }
    }

    /// Adds to the history, and drops whatever has aged out.
    pub(super) fn upkeep(&mut self) {
        let now = self.clock.now();
        self.agenda.at(Task::Upkeep, now + UPKEEP_EVERY);
        self.learned.evidence.forget_old(now);
        self.counters.forget_idle(&self.activity.live_spot, now);
        if !self.learned.spend.is_forfeited(now) {
            self.problems.clear(Concern::DamagedState);
        }
        self.refresh_forecast();
        let Forecasts { latest, history, .. } = &mut self.forecast;
        history.retain(|place, _| self.scope.candidates.contains_key(place));
        for place @ (zone, arch) in self.scope.candidates.keys() {
            let points = history.entry(place.clone()).or_default();
            if points.len() == HISTORY_POINTS {
                points.pop_front();
            }
            points.push_back((now, latest.zone(zone, *arch).weight));
        }
    }
}
