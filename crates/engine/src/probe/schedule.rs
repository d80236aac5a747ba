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

/// A position among the prober's regions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RegionIndex(pub usize);

/// The region of the cluster and of the state.
pub const HOME: RegionIndex = RegionIndex(0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RegionTask {
    pub task: Task,
    pub region: RegionIndex,
}

impl Task {
    /// There is one state, whichever region asks for it to be saved.
    pub fn at(self, region: RegionIndex) -> RegionTask {
        RegionTask { task: self, region: if self == Self::State { HOME } else { region } }
    }
}

#[derive(Default)]
pub struct Schedule {
    due: BTreeMap<RegionTask, Timestamp>,
    /// A task never runs twice at once: one that falls due meanwhile waits.
    running: BTreeSet<RegionTask>,
    failures: BTreeMap<RegionTask, u32>,
}

impl Schedule {
    pub fn at(&mut self, task: RegionTask, moment: Timestamp) {
        self.due.insert(task, moment);
    }

    pub fn no_later_than(&mut self, task: RegionTask, moment: Timestamp) {
        self.due.entry(task).and_modify(|due| *due = moment.min(*due)).or_insert(moment);
    }

    pub fn next(&self) -> Option<(Timestamp, RegionTask)> {
        self.due.iter().filter(|(task, _)| !self.is_running(**task)).map(|(task, due)| (*due, *task)).min()
    }

    pub fn take(&mut self, task: RegionTask) {
        self.due.remove(&task);
    }

    pub fn begin(&mut self, task: RegionTask) {
        self.running.insert(task);
    }

    pub fn is_running(&self, task: RegionTask) -> bool {
        self.running.contains(&task)
    }

    /// Ends a run that has shown neither success nor failure.
    pub fn pause(&mut self, task: RegionTask) {
        self.running.remove(&task);
    }

    /// Gives how many times in a row the task has now failed.
    pub fn finish(&mut self, task: RegionTask, succeeded: bool) -> u32 {
        self.running.remove(&task);
        let failures = self.failures.entry(task).or_default();
        *failures = if succeeded { 0 } else { failures.saturating_add(1) };
        *failures
    }
}
