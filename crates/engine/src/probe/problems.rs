//! What is wrong just now, one message for each thing that can be.

use std::collections::BTreeMap;

use spotlevel_core::model::Arch;

use super::schedule::Task;
use crate::status::{self, Problem};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ProblemKind {
    /// Its last run failed.
    Task(Task),
    QueryAllowance,
    DamagedState,
    NoSubnet,
    Benchmark(Arch),
    BenchmarkPod,
}

impl ProblemKind {
    fn stops(self) -> status::ProblemKind {
        use status::ProblemKind as Stopped;
        match self {
            Self::Task(Task::State | Task::Upkeep) | Self::DamagedState => Stopped::State,
            Self::Task(Task::Catalogue | Task::SpotPrices | Task::OnDemandPrices) => Stopped::Catalogue,
            Self::Task(Task::Scores) | Self::QueryAllowance => Stopped::Scores,
            Self::Task(Task::Sweep) => Stopped::LeftoverProbes,
            Self::Task(Task::Network | Task::Launch | Task::Benchmark)
            | Self::NoSubnet
            | Self::Benchmark(_)
            | Self::BenchmarkPod => Stopped::PaidProbes,
        }
    }
}

#[derive(Default)]
pub struct Problems(BTreeMap<ProblemKind, String>);

impl Problems {
    /// Logs a problem when it starts, not each time that it is seen. `None` ends it.
    pub fn update(&mut self, kind: ProblemKind, message: Option<String>) {
        let Some(message) = message else { return drop(self.0.remove(&kind)) };
        if !self.0.contains_key(&kind) {
            tracing::warn!("{message}");
        }
        self.0.insert(kind, message);
    }

    pub fn get(&self, kind: ProblemKind) -> Option<&String> {
        self.0.get(&kind)
    }

    pub fn typed(&self) -> impl Iterator<Item = Problem> {
        self.0.iter().map(|(kind, message)| kind.stops().because(message))
    }

    pub fn messages(&self) -> impl Iterator<Item = &String> {
        self.0.values()
    }
}
