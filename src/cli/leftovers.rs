//! `spotlevel retire --check`: whether anything would be stranded if the daemon went now.

use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;
use spotlevel_config::{Config, Settings};
use spotlevel_core::model::{InstanceId, RegionName, labels};
use spotlevel_engine::{
    cloud::{InstanceFilter, InstanceState, Purpose},
    cluster::ClusterError,
    state::Store,
};

use super::brakes::Lever;
use crate::{
    aws,
    outcome::{self, Failure},
};

const INSTANCES_NAMED: usize = 10;

#[derive(Serialize)]
pub struct Leftovers {
    nodes: usize,
    instances: Vec<InstanceId>,
}

impl Leftovers {
    /// Fails if anything is left, or if that cannot be known.
    pub async fn require_none(lever: &Lever, config: &Config) -> Result<Self, Failure> {
        let left =
            Self { nodes: nodes(lever, &config.settings).await?, instances: instances(lever, config).await? };
        if left.nodes == 0 && left.instances.is_empty() {
            return Ok(left);
        }
        let named = left.instances.iter().take(INSTANCES_NAMED).map(|id| format!(" {id}")).join("");
        Err(Failure::Runtime(format!(
            "spotlevel still owns Nodes ({}) or instances ({}){named}; without it they stay, and are billed\n  \
             fix: with the provisioner on, run `spotlevel retire --namespace {}`, and then uninstall",
            left.nodes,
            left.instances.len(),
            lever.namespace.0
        )))
    }
}

async fn nodes(lever: &Lever, settings: &Settings) -> Result<usize, Failure> {
    match lever.cluster.count_nodes(labels::POOL).await {
        // Such a daemon is given no right to Nodes. Its instances still tell.
        Err(ClusterError::Denied(_)) if !settings.watches_cluster() => Ok(0),
        counted => Ok(counted?),
    }
}

/// A probe within its deadline is left out, since the daemon ends it as it stops.
async fn instances(lever: &Lever, config: &Config) -> Result<Vec<InstanceId>, Failure> {
    let Some(cluster) = &config.settings.cluster.name else { return Ok(Vec::new()) };
    let session = aws::session(config.region(None).as_ref()).await?;
    let (home, now) = (session.region(), Some(Timestamp::now()));
    let mut left = Vec::new();
    // Only launch probes ever run in the other regions.
    let others = config.other_regions(home).into_iter().filter(|_| config.settings.probes.launch.enabled);
    for region in [home.clone()].into_iter().chain(others).chain(unswept(lever, config).await).unique() {
        let listed = session.cloud(&region)?.instances(&InstanceFilter::OwnedBy(cluster.clone())).await?;
        let stranded = listed.into_iter().filter(|instance| {
            matches!(instance.state, InstanceState::Live | InstanceState::Stopped)
                && instance.ownership.as_ref().is_some_and(|it| {
                    // A node in another region belongs to another cluster of the same name.
                    it.cluster == *cluster
                        && if it.purpose == Purpose::Node { region == *home } else { it.deadline < now }
                })
        });
        left.extend(stranded.map(|instance| instance.id));
    }
    Ok(left)
}

/// The regions in which an earlier config may have left a probe.
async fn unswept(lever: &Lever, config: &Config) -> Vec<RegionName> {
    let store = Store::new(&config.settings.state, Some(Arc::new(lever.cluster.clone()))).read_only();
    match store.load(Timestamp::now()).await {
        Ok(loaded) => loaded.document.spend.unswept.into_keys().collect(),
        Err(error) => {
            outcome::warn(&[format!(
                "regions that have left probes.regions are not checked: {store}: {error}"
            )]);
            Vec::new()
        }
    }
}
