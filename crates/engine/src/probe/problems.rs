//! What is wrong just now, one message for each thing that can be.

use std::collections::BTreeMap;

use spotlevel_core::model::Arch;

use super::{Prober, schedule::Task};
use crate::status::{self, Problem};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ProblemKind {
    /// Its last run failed.
    Task(Task),
    QueryAllowance,
    DamagedState,
    NoSubnet,
    Benchmark(Arch),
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
            | Self::Benchmark(_) => Stopped::PaidProbes,
        }
    }
}

impl Prober {
    pub fn problems(&self) -> Vec<Problem> {
        let reporter = self.reporter();
        let of_profiles = reporter.cx.scope.problems.iter().map(|it| status::ProblemKind::Scores.because(it));
        of_profiles.chain(reporter.problems.0.iter().map(|(kind, it)| kind.stops().because(it))).collect()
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

    pub fn messages(&self) -> impl Iterator<Item = &String> {
        self.0.values()
    }
}
