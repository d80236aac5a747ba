//! All that has been measured, and what follows from it.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use spotlevel_core::{
    estimate::{Estimator, Score},
    model::{Evidence, LaunchSource, Offering, Performance},
};

use super::{
    Context, Effect, Effects, Observation, Task,
    counters::Counters,
    forecast::Forecasts,
    recall::{self, Recalled},
    rows::Rows,
};
use crate::{recording::Row, state::BenchmarkLog};

#[derive(Default)]
pub struct Measurements {
    estimator: Estimator,
    forecasts: Forecasts,
    counters: Counters,
    rows: Rows,
    benchmarks: BenchmarkLog,
    performance: Arc<Performance>,
}

impl Measurements {
    /// The one way in for a measurement. Whatever counts, keeps or learns from them attaches here.
    pub fn observe(&mut self, observation: Observation, cx: &Context) -> Effects {
        let (now, mut effects) = (cx.now(), Effects::new());
        let weights_changed = match observation {
            Observation::Offering(evidence) => {
                let Some(arch) = cx.arch_of(&evidence.offering().instance_type) else { return effects };
                self.counters.count(&evidence, arch, now);
                let live = cx.activity.live_spot.get(evidence.offering()).copied().unwrap_or(0);
                self.rows.add_evidence(&evidence, live, now);
                if matches!(evidence, Evidence::Launch { source: LaunchSource::Probe, launched: 1.., .. })
                    && cx.market.price(evidence.offering()).is_none()
                {
                    effects.push(Effect::SpendEstimated);
                }
                match &evidence {
                    Evidence::Launch { offering, failure: Some(failure), .. } => {
                        effects.push(Effect::LaunchFailed(offering.clone(), *failure));
                    }
                    // It may be the first of a whole zone's, which is worth knowing before its replacement launches.
                    Evidence::Reclaimed(_) => effects.push(Effect::RunBy(Task::Launch, now)),
                    _ => {}
                }
                self.estimator.observe(&evidence, arch, now)
            }
            Observation::Scores { profile, types, zones, fresh_until } => {
                if let Some(profile) = cx.scope.profiles.iter().find(|it| it.name == profile) {
                    for (id, value) in &zones {
                        let Some(zone) = cx.market.catalogue.zone_by_id(id) else { continue };
                        self.rows.add_score(&zone.name, profile, *value, now);
                        let score = Score::new(types.clone(), *value, now, fresh_until);
                        self.estimator.set_score(&zone.name, profile.arch, &profile.name, score);
                    }
                }
                true
            }
            Observation::Benchmark(instance_type, result) => {
                self.benchmarks.record(instance_type, *result, now);
                self.refresh_performance(cx);
                effects.push(Effect::RunBy(Task::State, now));
                false
            }
        };
        if weights_changed {
            self.forecasts.invalidate();
            effects.push(Effect::SaveSoon);
        }
        effects
    }

    pub fn take_rows(&mut self) -> Vec<Row> {
        self.rows.take()
    }

    /// Follows a change of the config or the scope.
    pub fn configure(&mut self, cx: &Context) {
        cx.scope.watch(&mut self.estimator);
        self.forecasts.ignores_risk = !cx.config.settings.probes.marks_at_risk;
        self.forecasts.invalidate();
        self.refresh_performance(cx);
    }

    pub fn set_live(&mut self, live: &BTreeMap<Offering, u32>, cx: &Context) {
        let live = live.iter().filter_map(|(it, nodes)| Some((it, cx.arch_of(&it.instance_type)?, *nodes)));
        self.estimator.set_live(live, cx.now());
    }

    /// Adds what the store holds to what this process has learned.
    pub fn merge(&mut self, estimator: Estimator, benchmarks: BenchmarkLog, cx: &Context) {
        self.estimator.merge(estimator, cx.now());
        self.counters.recall(self.estimator.measured(), cx.now());
        self.benchmarks.merge(benchmarks);
        self.forecasts.invalidate();
        self.refresh_performance(cx);
    }

    /// Adds what the history holds. Of its results, only those count that are newer than all that is known.
    pub fn recall(&mut self, recalled: Recalled, cx: &Context) {
        let Recalled { results, estimator, forecasts } = recalled;
        let known = self.estimator.measured().map(|(_, at)| at).max();
        for row in results.iter().filter(|row| Some(row.time) > known) {
            recall::observe(row, &mut self.estimator, &cx.market.catalogue);
        }
        self.estimator.follow_scores(estimator);
        self.counters.recall(self.estimator.measured(), cx.now());
        self.forecasts.follow(forecasts);
    }

    /// Drops whatever has aged out, and adds to the weights' history.
    pub fn upkeep(&mut self, cx: &Context) {
        let now = cx.now();
        self.estimator.forget_old(now);
        self.counters.forget_idle(&cx.activity.live_spot, now);
        self.refresh_forecasts(now);
        self.forecasts.add_to_history(&cx.scope, now);
    }

    pub fn refresh_forecasts(&mut self, now: Timestamp) {
        self.forecasts.refresh(&mut self.estimator, now);
    }

    fn refresh_performance(&mut self, cx: &Context) {
        let performance = cx.config.performance.with_learned(self.benchmarks.measurements());
        if *self.performance != performance {
            self.performance = Arc::new(performance);
        }
    }

    pub fn estimator(&self) -> &Estimator {
        &self.estimator
    }

    pub fn forecasts(&self) -> &Forecasts {
        &self.forecasts
    }

    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    pub fn benchmarks(&self) -> &BenchmarkLog {
        &self.benchmarks
    }

    pub fn performance(&self) -> &Arc<Performance> {
        &self.performance
    }
}
