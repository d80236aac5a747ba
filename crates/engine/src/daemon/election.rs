//! Choosing one leader through a Lease. No replica's clock is ever compared with another's.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use spotlevel_config::Settings;
use spotlevel_core::model::{ObjectKey, ReplicaName, Revision};
use tokio::sync::watch;

use crate::{
    clock::Clock,
    cluster::{Cluster, ClusterError, ClusterResult, LEASE, Lease},
};

/// What a follower knows of the Lease.
#[derive(Clone, Default, PartialEq)]
pub struct Candidacy {
    pub holder: Option<ReplicaName>,
    /// Why the last attempt to read or take it failed.
    pub error: Option<ClusterError>,
}

pub struct Election {
    cluster: Arc<dyn Cluster>,
    key: ObjectKey,
    replica: ReplicaName,
    duration: Duration,
    provisions: bool,
    clock: Clock,
    revision: Option<Revision>,
    /// When the last renewal that succeeded was sent.
    renewed: Timestamp,
}

/// Renews the Lease, and returns when leading is no longer safe. Where there is no election, it never returns.
pub async fn hold(election: Option<&mut Election>) {
    let Some(election) = election else { return std::future::pending().await };
    let clock = election.clock;
    // A follower waits the whole duration, so the last third is the margin between two leaders.
    while clock.before(election.renewed + election.duration * 2 / 3, election.renew()).await == Some(true) {}
}

impl Election {
    pub fn new(cluster: Arc<dyn Cluster>, settings: &Settings, replica: ReplicaName, clock: Clock) -> Self {
        Self {
            cluster,
            key: settings.cluster.namespace.key(LEASE),
            replica,
            duration: settings.provisioner.lease_duration,
            provisions: settings.provisioner.enabled,
            clock,
            revision: None,
            renewed: clock.now(),
        }
    }

    /// Returns once this replica holds the Lease. A denial can pass like any other fault, so none ends it.
    pub async fn campaign(&mut self, known: watch::Sender<Candidacy>) {
        let mut unchanged = (None, self.clock.now());
        loop {
            let error = match self.try_to_take(&known, &mut unchanged).await {
                Ok(true) => return,
                Err(error @ (ClusterError::Denied(_) | ClusterError::Unavailable(_))) => Some(error),
                _ => None,
            };
            if known.borrow().error != error {
                error.iter().for_each(|error| tracing::warn!("cannot read or take the Lease: {error}"));
                known.send_modify(|known| known.error = error);
            }
            self.clock.sleep(self.duration / 7).await;
        }
    }

    async fn try_to_take(
        &mut self,
        known: &watch::Sender<Candidacy>,
        unchanged: &mut (Option<Revision>, Timestamp),
    ) -> ClusterResult<bool> {
        let stored = self.cluster.read_lease(&self.key).await?;
        self.revision = stored.as_ref().map(|stored| stored.revision.clone());
        // A deleted Lease is a change too: its holder may not know yet.
        let vanished = stored.is_none() && known.borrow().holder.is_some();
        if unchanged.0 != self.revision {
            *unchanged = (self.revision.clone(), self.clock.now());
        }
        let wait = match stored.map(|stored| stored.value) {
            Some(Lease { holder: Some(other), duration, .. }) if other != self.replica => {
                known.send_if_modified(|known| known.holder.replace(other.clone()).as_ref() != Some(&other));
                duration
            }
            _ if vanished => self.duration,
            _ => Duration::ZERO,
        };
        if self.clock.now() < unchanged.1 + wait {
            return Ok(false);
        }
        self.write(Some(self.replica.clone())).await?;
        tracing::info!("{} is the leader", self.replica);
        Ok(true)
    }

    /// Tries until it succeeds, or finds another holder.
    async fn renew(&mut self) -> bool {
        self.clock.sleep_until(self.renewed + self.duration / 4).await;
        loop {
            // One call that hangs must not use up the whole margin.
            let (clock, patience) = (self.clock, self.duration / 5);
            match clock.within(patience, self.write(Some(self.replica.clone()))).await {
                Some(Ok(())) => return true,
                // A renewal of our own whose reply was lost conflicts too.
                Some(Err(ClusterError::Conflict | ClusterError::NotFound)) => {
                    match self.cluster.read_lease(&self.key).await {
                        Ok(Some(stored)) if stored.value.holder.as_ref() != Some(&self.replica) => {
                            return false;
                        }
                        Ok(stored) => self.revision = stored.map(|stored| stored.revision),
                        Err(_) => {}
                    }
                }
                Some(Err(error)) => tracing::warn!("cannot renew the Lease: {error}"),
                None => tracing::warn!("cannot renew the Lease: no answer"),
            }
            self.clock.sleep(self.duration / 50).await;
        }
    }

    /// Lets a follower take over at once.
    pub async fn resign(mut self) {
        if let Err(error) = self.write(None).await {
            tracing::warn!("cannot hand the Lease on, so it will have to run out: {error}");
        }
    }

    async fn write(&mut self, holder: Option<ReplicaName>) -> ClusterResult<()> {
        let lease =
            Lease { holder, duration: self.duration, renewed: self.clock.now(), provisions: self.provisions };
        self.revision = Some(self.cluster.write_lease(&self.key, &lease, self.revision.as_ref()).await?);
        self.renewed = lease.renewed;
        Ok(())
    }
}
