//! The prober: scores, prices, and launch and benchmark probes, kept as live weights.
//!
//! [`Prober`] holds what is the account's, and a set of parts for each region. Each part keeps its own state.
//! When a task is due, its part returns effects, such as a job to start.
//! The job's reply goes back to that part, which returns more. Every measurement enters through
//! [`Prober::observe`].

mod benchmark;
mod budget;
mod context;
mod counters;
mod doubt;
mod effect;
mod forecast;
mod gate;
mod instances;
mod launch;
mod launcher;
mod measurements;
mod network;
mod observation;
mod paid;
mod price;
mod prober;
mod problems;
mod recall;
mod region;
mod report;
mod reporting;
mod rows;
mod schedule;
mod scope;
mod score;
mod stored;
mod survey;
mod sweep;
mod targets;
mod verdict;

pub use benchmark::{ScriptFailure, read_console};
pub use context::Activity;
use context::Context;
use effect::{Effect, Effects, InstanceChange};
pub use gate::ProbeGate;
use launcher::Launcher;
use measurements::Measurements;
pub use observation::Observation;
use paid::{LaunchProbe, PaidProbe};
pub use prober::Prober;
use problems::ProblemKind;
pub use report::{
    AtRiskRow, CapacityReport, Forecast, HardwareRow, OfferingRow, ProbeKind, ProbeRecord, ProfileRow,
    ScoreState, WeightRow,
};
use schedule::Task;
pub use score::AskedQuery;
pub use survey::{RegionOutlook, Survey};
pub use verdict::{has_measured, verdict};
