//! When each of the prober's recurring tasks is next due.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use spotlevel_core::named_enum;

named_enum! {
    /// Tasks due at the same moment run in this order.
    pub enum Task {
        State = "state",
        Catalogue = "catalogue",
        SpotPrices = "Spot prices",
        OnDemandPrices = "on-demand prices",
        Scores = "placement scores",
        Network = "probe subnets",
        Sweep = "sweep of leftover probes",
        Launch = "launch probes",
        Benchmark = "benchmark probes",
        Upkeep = "upkeep",
    }
}

#[derive(Default)]
pub struct Schedule {
    due: BTreeMap<Task, Timestamp>,
    /// A task never runs twice at once: one that falls due meanwhile waits.
    running: BTreeSet<Task>,
    failures: BTreeMap<Task, u32>,
}

impl Schedule {
    pub fn at(&mut self, task: Task, moment: Timestamp) {
        self.due.insert(task, moment);
    }

    pub fn no_later_than(&mut self, task: Task, moment: Timestamp) {
        self.due.entry(task).and_modify(|due| *due = moment.min(*due)).or_insert(moment);
    }

    pub fn next(&self) -> Option<(Timestamp, Task)> {
        self.due.iter().filter(|(task, _)| !self.is_running(**task)).map(|(task, due)| (*due, *task)).min()
    }

    pub fn take(&mut self, task: Task) {
        self.due.remove(&task);
    }

    pub fn begin(&mut self, task: Task) {
        self.running.insert(task);
    }

    pub fn is_running(&self, task: Task) -> bool {
        self.running.contains(&task)
    }

    /// Ends a run that has shown neither success nor failure.
    pub fn pause(&mut self, task: Task) {
        self.running.remove(&task);
    }

    /// Gives how many times in a row the task has now failed.
    pub fn finish(&mut self, task: Task, succeeded: bool) -> u32 {
        self.running.remove(&task);
        let failures = self.failures.entry(task).or_default();
        *failures = if succeeded { 0 } else { failures.saturating_add(1) };
        *failures
    }
}
