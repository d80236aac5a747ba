//! The daemon: one task that owns all state, the same in production and in simulation.

mod activity;
mod actuator;
mod cloudwatch;
mod election;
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
    election::Election,
    replica::Replica,
    term::{Ending, Term},
};
use crate::status::Status;

/// After SIGTERM: how long probes get to end, and then the Lease to be handed on. Kubernetes allows 30 s in all.
const STOP_PATIENCE: Duration = Duration::from_secs(22);
const RESIGN_PATIENCE: Duration = Duration::from_secs(3);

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
                won = follow(&mut replica, election.as_mut()) => won?,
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
async fn follow(replica: &mut Replica, election: Option<&mut Election>) -> Result<(), DaemonError> {
    let Some(election) = election else { return Ok(()) };
    let (holder, mut holders) = watch::channel(None);
    let mut campaign = pin!(election.campaign(holder));
    loop {
        replica.publish(Status {
            ready: true,
            lease_holder: holders.borrow().clone(),
            ..replica.bare_status()
        });
        loop {
            tokio::select! {
                biased;
                won = &mut campaign => return Ok(won?),
                Ok(()) = holders.changed() => break,
                Some(reload) = replica.daemon.reloads.next() => {
                    replica.reload(reload);
                    break;
                }
                events = replica.mirror.next() => replica.mirror.apply(events, |_, _| {})?,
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
        ending = term.run(replica) => return ending,
    }
    replica.daemon.clock.within(STOP_PATIENCE, term.stop()).await;
    Ending::Shutdown
}
