//! The steps that wait for their calls: the first look, a survey's launches, and stopping.

use std::{collections::BTreeSet, time::Duration};

use rand::SeedableRng;
use spotlevel_core::Random;

use super::{Prober, STORE_PATIENCE};
use crate::probe::{
    Task, instances,
    schedule::{HOME, RegionIndex},
    sweep,
};

/// With the wait for the store, well inside the 30 seconds that Kubernetes gives a pod to stop.
const STOP_PATIENCE: Duration = Duration::from_secs(15);

impl Prober {
    /// Ends its probes and saves what it has learned.
    pub async fn stop(mut self) {
        self.is_stopping = true;
        self.clock.within(STOP_PATIENCE, self.end_probes()).await;
        for region in self.regions.iter().filter(|it| it.has_left_nothing()) {
            self.budget.ledger().unswept.remove(region.cx.region());
        }
        self.clock.within(STORE_PATIENCE, self.save_now()).await;
    }

    /// Handles finished jobs, and starts no task.
    async fn work_while(&mut self, is_busy: impl Fn(&Self) -> bool) {
        while is_busy(self) {
            let (at, event) = self.jobs.next().await;
            self.handle(at, event);
        }
    }

    /// Waits for these in every region.
    pub(super) async fn finish(&mut self, tasks: &[Task]) {
        let runs_in = |it: &Self, at| tasks.iter().any(|task| it.schedule.is_running(task.at(at)));
        self.work_while(|it| it.indexes().any(|at| runs_in(it, at))).await;
    }

    pub(in crate::probe) async fn take_first_look(&mut self) {
        // The state goes first, since it says which score queries AWS knows.
        self.run(Task::State.at(HOME));
        self.clock.within(STORE_PATIENCE, self.finish(&[Task::State])).await;
        for at in self.indexes() {
            self.run(Task::SpotPrices.at(at));
            self.run(Task::Scores.at(at));
        }
        self.finish(&[Task::SpotPrices, Task::Scores]).await;
    }

    /// Does once what must come before a launch probe at home.
    pub(in crate::probe) async fn prepare_launches(&mut self) {
        self.run(Task::Network.at(HOME));
        self.run(Task::Sweep.at(HOME));
        self.save_now().await;
        self.finish(&[Task::Network, Task::Sweep]).await;
    }

    /// Tells `progress` how many launch probes are still under way at home, until none is.
    pub(in crate::probe) async fn finish_launches(&mut self, progress: impl Fn(usize)) {
        let is_busy = |prober: &Self| {
            progress(prober.home().launches.in_progress().len());
            prober.home().is_launching()
        };
        self.work_while(is_busy).await;
    }

    async fn end_probes(&mut self) {
        // Only benchmarks are outstanding, and those run at home.
        self.finish_launches(|_| ()).await;
        self.finish(&[Task::Benchmark]).await;
        let outstanding = self.regions[HOME.0].sweeper.take_outstanding();
        let (cloud, random) = (self.home().cx.cloud.clone(), Random::from_rng(&mut self.random));
        if let Err(error) = instances::end(cloud, self.clock, random, outstanding).await {
            tracing::warn!("a probe is left to power itself off: {error}");
        }
        // Each region is swept as soon as it is quiet, so that one that hangs holds up no other.
        let is_in_doubt = |it: &Self, at: RegionIndex| it.regions[at.0].sweeper.is_in_doubt();
        let is_busy = |it: &Self, at: RegionIndex| {
            it.regions[at.0].is_launching()
                || (is_in_doubt(it, at) && it.schedule.is_running(Task::Sweep.at(at)))
        };
        let mut swept = BTreeSet::new();
        loop {
            for at in self.indexes() {
                if is_in_doubt(self, at) && !is_busy(self, at) && swept.insert(at) {
                    self.sweep(at, self.clock.now() + sweep::LAUNCH_PROBE_LIFE);
                }
            }
            if !self.indexes().any(|at| is_busy(self, at)) {
                return;
            }
            let (at, event) = self.jobs.next().await;
            self.handle(at, event);
        }
    }
}
