//! Scores the estimator's forecasts against recordings of real capacity.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::Serialize;

use super::Estimator;
use crate::model::{Arch, Evidence, FailureReason, LaunchSource, Offering, TypeName, ZoneName};

const PROBE_EVERY: Duration = Duration::from_secs(600);

/// Whether one type could be launched in one zone, tick by tick.
#[derive(Clone, Debug, PartialEq)]
pub struct Recording {
    pub zone: ZoneName,
    pub tick: Duration,
    pub available: Vec<bool>,
}

impl Recording {
    fn at(&self, elapsed: Duration) -> Option<bool> {
        let index = elapsed.as_millis().checked_div(self.tick.as_millis())?;
        self.available.get(usize::try_from(index).ok()?).copied()
    }
}

/// Mean squared errors, so lower is better.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ForecastScore {
    pub brier: f64,
    /// Of forecasting that each result will repeat the one before.
    pub last_result_brier: f64,
}

/// Probes each region's zones every ten minutes. A round is forecast before any of its results is seen.
/// `None` if no recording is long enough for two probes.
pub fn replay(regions: &[Vec<Recording>]) -> Option<ForecastScore> {
    let (arch, name) = (Arch::Amd64, TypeName::from("recorded"));
    let (mut forecasts, mut error, mut last_result_error) = (0.0, 0.0, 0.0);
    for recordings in regions {
        let mut estimator = Estimator::default();
        for recording in recordings {
            estimator.watch(&recording.zone, arch, &[name.clone()].into(), &BTreeMap::new());
        }
        let rounds = (0..).map(|round| PROBE_EVERY * round);
        for elapsed in rounds.take_while(|elapsed| recordings.iter().any(|it| it.at(*elapsed).is_some())) {
            let now = Timestamp::UNIX_EPOCH + elapsed;
            let weights = estimator.weights(now);
            for recording in recordings {
                let Some(up) = recording.at(elapsed) else { continue };
                if let Some(before) = elapsed.checked_sub(PROBE_EVERY).and_then(|then| recording.at(then)) {
                    let zone = weights.zone(&recording.zone, arch);
                    let chance = zone.types.get(&name).unwrap_or(&zone.untried).launch_chance;
                    forecasts += 1.0;
                    error += (chance - f64::from(up)).powi(2);
                    last_result_error += f64::from(before != up);
                }
                let result = Evidence::Launch {
                    offering: Offering::spot(&recording.zone, &name),
                    source: LaunchSource::Probe,
                    asked: 1,
                    launched: up.into(),
                    failure: (!up).then_some(FailureReason::Capacity),
                };
                estimator.observe(&result, arch, now);
            }
        }
    }
    (forecasts > 0.0)
        .then(|| ForecastScore { brier: error / forecasts, last_result_brier: last_result_error / forecasts })
}
