//! Loading and saving what has been learned.

use std::collections::BTreeMap;

use spotlevel_core::{estimate::Estimator, model::RegionName};

use super::{Event, Prober};
use crate::{
    probe::{Effects, Task, schedule::HOME, stored},
    state::{BenchmarkLog, Document, Loaded, RegionState},
};

impl Prober {
    pub(super) fn save_soon(&mut self) {
        self.schedule.no_later_than(Task::State.at(HOME), self.clock.now() + stored::SAVE_WITHIN);
    }

    /// Saves, or first loads if what the store holds is not known.
    pub(super) fn sync_state(&mut self) {
        if !self.stored.is_loaded() {
            return self.apply(HOME, self.stored.load(self.clock.now()), Event::State);
        }
        let mut other_regions: BTreeMap<RegionName, RegionState> = BTreeMap::new();
        let probed = self.regions.iter().map(|it| (it.cx.region(), it.measurements.estimator()));
        for (region, evidence) in probed.chain(&self.unprobed) {
            other_regions.entry(region.clone()).or_default().evidence = evidence.clone();
        }
        for (region, log) in self.allowance.logs() {
            other_regions.entry(region.clone()).or_default().score_queries = log.clone();
        }
        let region = self.home().cx.region().clone();
        let RegionState { score_queries, evidence } = other_regions.remove(&region).unwrap_or_default();
        let (spend, benchmarks) = (self.budget.begin_save(), self.home().measurements.benchmarks().clone());
        let document =
            Document { spend, region: Some(region), score_queries, evidence, benchmarks, other_regions };
        self.apply(HOME, self.stored.save(&document), Event::State);
    }

    /// Adds what the store holds to what this process has learned.
    pub(super) fn merge(&mut self, document: Document) {
        let Document { spend, region, score_queries, evidence, benchmarks, other_regions } = document;
        let now = self.clock.now();
        self.budget.ledger().merge(spend, now);
        let home = &mut self.regions[HOME.0];
        home.measurements.merge(Estimator::default(), benchmarks, &home.cx);
        let first =
            (region.unwrap_or_else(|| home.cx.region().clone()), RegionState { score_queries, evidence });
        for (name, RegionState { score_queries, evidence }) in other_regions.into_iter().chain([first]) {
            self.allowance.log(&name).merge(score_queries);
            match self.regions.iter_mut().find(|it| *it.cx.region() == name) {
                Some(it) => it.measurements.merge(evidence, BenchmarkLog::default(), &it.cx),
                None => drop(self.unprobed.insert(name, evidence)),
            }
        }
        self.sweep_former_regions();
    }

    pub(super) fn handle_state(&mut self, reply: stored::Reply) -> Effects<stored::Reply> {
        let now = self.clock.now();
        match reply {
            stored::Reply::Loaded(loaded) => {
                let Loaded { document, revision, damage } = *loaded;
                self.merge(document);
                self.stored.loaded(revision, damage, now)
            }
            stored::Reply::Saved(revision) => {
                self.schedule.finish(Task::State.at(HOME), true);
                let effects = self.stored.saved(revision);
                for ((at, probe), charge) in self.budget.saved() {
                    self.launch(at, probe, charge);
                }
                effects
            }
            stored::Reply::Failed(error) => {
                self.budget.cancel_waiting(now);
                self.schedule.take(Task::State.at(HOME));
                self.stored.failed(&error, &self.regions[HOME.0].cx)
            }
        }
    }

    /// Saves or loads once, and says whether that worked.
    pub(in crate::probe) async fn sync_now(&mut self) -> bool {
        self.finish(&[Task::State]).await;
        self.sync_state();
        self.finish(&[Task::State]).await;
        self.stored.is_loaded()
    }

    /// Takes in what another process wrote meanwhile, if that is what it takes to save.
    pub(super) async fn save_now(&mut self) {
        self.finish(&[Task::State]).await;
        for _ in 0..stored::SAVE_ATTEMPTS {
            let is_loaded = self.stored.is_loaded() || self.sync_now().await;
            if !is_loaded || self.sync_now().await {
                return;
            }
        }
    }
}
