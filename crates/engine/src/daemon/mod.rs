//! The daemon: one task that owns all state, the same in production and in simulation.

mod activity;
mod actuator;
mod benchmark_pod;
mod cloudwatch;
mod election;
mod findings;
mod foreign;
mod mirror;
mod publish;
mod replica;
mod term;

use std::{
    pin::{Pin, pin},
    time::Duration,
};

pub use cloudwatch::cloudwatch_data;
use futures::StreamExt;
pub use replica::{Daemon, DaemonError};
use tokio::sync::watch;

use self::{
    election::{Candidacy, Election},
    replica::Replica,
    term::Term,
};
use crate::{
    cluster::ClusterError,
    status::{ProblemKind, Status},
    steer,
};

/// After SIGTERM: how long probes get to end, and then the Lease to be handed on. Kubernetes allows 30 s in all.
const STOP_PATIENCE: Duration = Duration::from_secs(22);
const RESIGN_PATIENCE: Duration = Duration::from_secs(3);
const READINESS_POLL: Duration = Duration::from_secs(1);

enum Ending {
    Deposed,
    Shutdown,
    Failed(DaemonError),
}

impl Daemon {
    /// Runs until `shutdown`. Dropping the future is a crash.
    pub async fn run(self, shutdown: impl Future<Output = ()> + Send) -> Result<(), DaemonError> {
        let mut replica = Replica::new(self);
        let mut election = replica.election();
        let mut shutdown = pin!(shutdown);
        loop {
            tokio::select! {
                biased;
                () = &mut shutdown => return Ok(()),
                () = follow(&mut replica, election.as_mut()) => {}
            }
            let ending = tokio::select! {
                biased;
                () = election::hold(election.as_mut()) => Ending::Deposed,
                ending = lead(&mut replica, shutdown.as_mut()) => ending,
            };
            let result = match ending {
                Ending::Deposed => {
                    tracing::warn!("no longer the leader; all calls are stopped");
                    continue;
                }
                Ending::Shutdown => Ok(()),
                Ending::Failed(error) => Err(error),
            };
            if let Some(election) = election {
                replica.daemon.clock.within(RESIGN_PATIENCE, election.resign()).await;
            }
            return result;
        }
    }
}

/// Keeps the mirror and the config current until the replica leads.
async fn follow(replica: &mut Replica, election: Option<&mut Election>) {
    let Some(election) = election else { return };
    let (known, mut candidacy) = watch::channel(Candidacy::default());
    let mut campaign = pin!(election.campaign(known));
    let (clock, steers) = (replica.daemon.clock, replica.daemon.config.settings.steer.enabled);
    loop {
        let Candidacy { holder, error } = candidacy.borrow().clone();
        let admissions = &replica.daemon.admissions;
        let problems = (error.iter())
            .map(|it| ProblemKind::Lease.because(format!("cannot read or take the Lease: {it}")))
            .chain(admissions.certificate_error().map(|it| ProblemKind::Steering.because(it)));
        let is_steered = steer::sees_enough(&replica.mirror.views) && admissions.leader_steers();
        let ready = !matches!(error, Some(ClusterError::Denied(_))) && (is_steered || !steers);
        let look_again = clock.now() + READINESS_POLL;
        let status = Status { ready, lease_holder: holder, ..replica.bare_status() };
        replica.publish(status.with_problems(problems.collect(), Vec::new()));
        loop {
            tokio::select! {
                biased;
                () = &mut campaign => return,
                Ok(()) = candidacy.changed() => break,
                () = clock.sleep_until(look_again), if steers => break,
                Some(reload) = replica.daemon.reloads.next() => {
                    replica.reload(reload);
                    break;
                }
                events = replica.mirror.next() => {
                    replica.mirror.apply(events, replica.daemon.clock.now(), |_, _| {});
                    replica.follow_pools();
                }
            }
        }
    }
}

async fn lead(replica: &mut Replica, mut shutdown: Pin<&mut (impl Future<Output = ()> + Send)>) -> Ending {
    replica.publish(Status { leader: true, ..replica.bare_status() });
    let waiting = replica.publish_failing_calls();
    let mut term = tokio::select! {
        biased;
        () = &mut shutdown => return Ending::Shutdown,
        started = Term::start(replica) => match started {
            Ok(term) => term,
            Err(error) => return Ending::Failed(error),
        },
        never = waiting => match never {},
    };
    tokio::select! {
        biased;
        () = shutdown => {}
        () = term.run(replica) => return Ending::Deposed,
    }
    replica.daemon.clock.within(STOP_PATIENCE, term.stop()).await;
    Ending::Shutdown
}
