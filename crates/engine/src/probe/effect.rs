//! What a part of the prober asks for beyond its own state.

use std::{convert::Infallible, time::Duration};

use futures::future::BoxFuture;
use jiff::Timestamp;
use spotlevel_core::model::{FailureReason, InstanceId, Offering, SubnetId, Usd, UsdPerHour};

use super::{Observation, PaidProbe, ProbeKind, ProblemKind, Task, doubt::Doubt};
use crate::{cloud::CloudError, state::Reservation};

/// Applied in order. `Reply` is what the part's jobs give back to it.
pub type Effects<Reply = Infallible> = Vec<Effect<Reply>>;

pub enum Effect<Reply> {
    /// Starts a job. Its task, if it has one, does not run again until it is finished or paused.
    Start(Option<Task>, BoxFuture<'static, Reply>),
    /// The task runs again within `interval`, and sooner after a failure.
    Finish {
        task: Task,
        succeeded: bool,
        interval: Duration,
    },
    Pause(Task),
    RunAt(Task, Timestamp),
    RunBy(Task, Timestamp),
    SetProblem(ProblemKind, String),
    ClearProblem(ProblemKind),
    Succeeded(ProbeKind),
    Observe(Observation),
    SaveSoon,
    CatalogueRead {
        changed: bool,
    },
    SubnetFull(SubnetId),

    /// Charges the budget. The probe goes ahead once the charge is saved.
    Reserve(Usd, PaidProbe),
    /// Goes on with a probe whose charge is saved.
    Launch(PaidProbe, Reservation),
    Settle(Reservation, Usd),
    /// Adds to a charge that was settled in doubt, or with a negative amount refunds it.
    Correct(Usd),
    /// A probe was charged at a bound, since its Spot price is not known.
    SpendEstimated,
    SpentAtLeast(Usd),
    /// For probes that still run: the price of each, and the end of the time that its launch paid for.
    ChargeOvertime(Vec<(UsdPerHour, Timestamp)>),
    HoldLaunches(Timestamp),
    LaunchFailed(Offering, FailureReason),
    Track(InstanceChange),
}

/// What the sweeper must know of a probe's instances.
pub enum InstanceChange {
    Running(InstanceId),
    Ended(InstanceId),
    /// A launch got no answer, so instances may exist.
    InDoubt(Doubt),
    WouldNotEnd,
}

impl<Reply> Effect<Reply> {
    pub fn begin(task: Task, job: impl Future<Output = Reply> + Send + 'static) -> Self {
        Self::Start(Some(task), Box::pin(job))
    }

    pub fn problem(kind: ProblemKind, message: Option<String>) -> Self {
        message.map_or(Self::ClearProblem(kind), |message| Self::SetProblem(kind, message))
    }

    /// Ends a task's run, and shows its failure as a problem.
    pub fn conclude(task: Task, error: Option<&CloudError>, interval: Duration) -> Vec<Self> {
        let problem = error.map(|error| format!("no {task}: {}", error.with_fix()));
        vec![
            Self::Finish { task, succeeded: error.is_none(), interval },
            Self::problem(ProblemKind::Task(task), problem),
        ]
    }
}
