//! Rows of the history as measurements again, so that a restart forgets nothing that was recorded.

use std::{iter, sync::Arc};

use itertools::Itertools;
use spotlevel_core::{
    estimate::{Estimator, Score},
    model::{Catalogue, Evidence, FailureReason, LaunchSource, Offering, ZoneName},
};

use super::{
    Context,
    forecast::{Forecasts, HISTORY_POINTS, HISTORY_STEP},
    score::fresh_for,
};
use crate::{
    history::History,
    recording::{Row, Signal},
};

/// One region's last hours.
pub struct Recalled {
    /// Its launch results and reclaims, oldest first.
    pub results: Vec<Row>,
    /// What its rows alone teach.
    pub estimator: Estimator,
    pub forecasts: Forecasts,
}

/// Works off the daemon's task.
pub fn read(history: History, cx: &Context) -> impl Future<Output = Box<Recalled>> + use<> {
    let (scope, catalogue, now) = (cx.scope.clone(), cx.market.catalogue.clone(), cx.now());
    let (clock, fresh_for) = (cx.clock, fresh_for(cx.config.settings.probes.score_interval));
    clock.compute(move || {
        let mut rows = history.rows(HISTORY_STEP * HISTORY_POINTS as u32, now).unwrap_or_else(|error| {
            tracing::warn!("{error}");
            Vec::new()
        });
        rows.retain(|row| catalogue.zones.contains_key(&ZoneName::from(row.zone.as_str())));
        let (mut estimator, mut forecasts) = (Estimator::default(), Forecasts::default());
        scope.watch(&mut estimator);
        let profiles = scope.profiles.iter().map(|it| (it, Arc::new(it.types.clone()))).collect_vec();
        let step_of = |row: &Row| row.time.as_second().div_euclid(HISTORY_STEP.as_secs() as i64);
        for step in rows.chunk_by(|one, other| step_of(one) == step_of(other)) {
            for row in step {
                let scored = profiles.iter().find(|(it, _)| {
                    (row.signal, row.subject.as_str(), row.asked)
                        == (Signal::Score, it.name.as_str(), it.target_vcpus)
                });
                if let Some((profile, types)) = scored {
                    let score = Score::new(types.clone(), row.value as u8, row.time, row.time + fresh_for);
                    estimator.set_score(&row.zone.as_str().into(), profile.arch, &profile.name, score);
                }
                observe(row, &mut estimator, &catalogue);
            }
            let end = step[step.len() - 1].time;
            forecasts.invalidate();
            forecasts.refresh(&mut estimator, end);
            forecasts.add_to_history(&scope, end);
        }
        rows.retain(|row| row.signal != Signal::Score);
        Box::new(Recalled { results: rows, estimator, forecasts })
    })
}

/// Takes in a launch result or a reclaim. The estimator must not know of running nodes yet.
pub fn observe(row: &Row, estimator: &mut Estimator, catalogue: &Catalogue) {
    let Some(instance_type) = catalogue.types.get(row.subject.as_str()) else { return };
    let (offering, arch) =
        (Offering::spot(&row.zone.as_str().into(), &instance_type.name), instance_type.arch);
    let &Row { time, asked, value: launched, .. } = row;
    match row.signal {
        Signal::Launched => {
            let (source, failure) =
                (LaunchSource::Probe, (launched < asked).then_some(FailureReason::Capacity));
            estimator.observe(&Evidence::Launch { offering, source, asked, launched, failure }, arch, time);
        }
        // One node lost of many weighs less than an only one.
        Signal::Held => {
            estimator.set_live(iter::once((&offering, arch, asked)), time);
            estimator.observe(&Evidence::Reclaimed(offering), arch, time);
            estimator.set_live(iter::empty(), time);
        }
        _ => {}
    }
}
