//! The brakes, as `spotlevel probe --launch` obeys them.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use spotlevel_config::{Settings, kubernetes::parse_brakes};
use spotlevel_core::model::{Brakes, ObjectKey, Pause, ZoneName};
use spotlevel_engine::{
    cluster::{BRAKES_CONFIG_MAP, Cluster},
    probe::ProbeGate,
};
use spotlevel_k8s as k8s;

use crate::outcome::Failure;

/// Polled, since an operator has no right to watch. Launch calls are half a second apart.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const READ_PATIENCE: Duration = Duration::from_secs(5);

pub struct ProbeBrakes {
    /// `None` where a daemon with these settings would have none either.
    cluster: Option<Arc<dyn Cluster>>,
    key: ObjectKey,
    excluded_by_config: BTreeSet<ZoneName>,
}

impl ProbeBrakes {
    pub async fn connect(settings: &Settings) -> Result<Self, Failure> {
        let namespace = &settings.cluster.namespace;
        let cluster = match settings.needs_cluster() {
            true => Some(k8s::connect(namespace).await.map_err(unreadable)?),
            false => None,
        };
        let excluded_by_config = settings.provisioner.exclude_zones.iter().cloned().collect();
        Ok(Self { cluster, key: namespace.key(BRAKES_CONFIG_MAP), excluded_by_config })
    }

    pub fn cluster(&self) -> Option<Arc<dyn Cluster>> {
        self.cluster.clone()
    }

    /// Gives the excluded zones. Shuts the gate and fails if no probe may launch.
    pub async fn apply_to(&self, gate: &ProbeGate) -> Result<BTreeSet<ZoneName>, Failure> {
        let excluded = self.excluded_zones().await;
        gate.set(excluded.is_err(), excluded.as_ref().cloned().unwrap_or_default());
        excluded
    }

    /// Returns only once no probe may launch.
    pub async fn follow(&self, gate: &ProbeGate) -> Failure {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            if let Err(failure) = self.apply_to(gate).await {
                return failure;
            }
        }
    }

    async fn excluded_zones(&self) -> Result<BTreeSet<ZoneName>, Failure> {
        let brakes = self.read().await?;
        let refuse = |state, undo| {
            Err(Failure::Runtime(format!("{state}, so no probe is launched\n  fix: run `{undo}`")))
        };
        if brakes.pause(Timestamp::now()) == Some(Pause::All) {
            return refuse("everything is paused", "spotlevel resume");
        }
        if brakes.retires_all() {
            return refuse("every pool is retiring", "spotlevel resume --retirement");
        }
        Ok(brakes.excluded_at(Timestamp::now()).chain(&self.excluded_by_config).cloned().collect())
    }

    async fn read(&self) -> Result<Brakes, Failure> {
        let Some(cluster) = &self.cluster else { return Ok(Brakes::default()) };
        let answer = tokio::time::timeout(READ_PATIENCE, cluster.read_document(&self.key)).await;
        let stored = answer.map_err(|_| unreadable("Kubernetes does not answer"))?.map_err(unreadable)?;
        stored.map_or_else(|| Ok(Brakes::default()), |stored| parse_brakes(&stored.value).map_err(unreadable))
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Failure {
    Failure::Runtime(format!("the cluster's brakes cannot be read, so no probe is launched: {cause}"))
}
