//! `--spot-outage` and `--zone-outage`: the nodes that are lost, and the launches that would fail.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use itertools::{Itertools, iproduct};
use serde::Serialize;
use spotlevel_core::{
    model::{
        Arch, CapacityType, Catalogue, Change, ClusterState, FailureReason, NodeName, ObjectKey, Placement,
        Pod, PodOwner, Pool, ZoneName,
    },
    plan::OfferingGroup,
};

use crate::outcome::Failure;

#[derive(Debug, clap::Args)]
#[group(id = "outage")]
pub struct Args {
    /// Plan as if these zones had lost their Spot nodes and could launch no more; with no zone given, all zones
    #[arg(long, value_name = "ZONE", num_args = 0.., value_delimiter = ',')]
    spot_outage: Option<Vec<String>>,
    /// Plan as if these zones had lost all their nodes, on-demand ones too, and could launch nothing
    #[arg(long, value_name = "ZONE", num_args = 1.., value_delimiter = ',')]
    zone_outage: Vec<String>,
}

/// The capacity that is gone.
pub struct Outage(BTreeSet<(ZoneName, CapacityType)>);

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Loss {
    pub lost_nodes: Vec<NodeName>,
    /// Those of the lost nodes that need another.
    pub displaced_pods: Vec<ObjectKey>,
}

impl Args {
    pub fn in_region(&self, catalogue: &Catalogue) -> Result<Outage, Failure> {
        let known = |flag: &str, names: &[String]| -> Result<Vec<ZoneName>, Failure> {
            match names.iter().find(|name| !catalogue.zones.contains_key(name.as_str())) {
                Some(unknown) => Err(Failure::BadInput(format!(
                    "{flag}: there is no zone `{unknown}`; use some of {}",
                    catalogue.zones.keys().join(", ")
                ))),
                None => Ok(names.iter().map(|name| name.as_str().into()).collect()),
            }
        };
        let without_spot = match self.spot_outage.as_deref() {
            Some([]) => catalogue.zones.keys().cloned().collect(),
            named => known("--spot-outage", named.unwrap_or_default())?,
        };
        let down = iproduct!(known("--zone-outage", &self.zone_outage)?, CapacityType::ALL.iter().copied());
        Ok(Outage(without_spot.into_iter().map(|zone| (zone, CapacityType::Spot)).chain(down).collect()))
    }
}

impl Outage {
    /// Removes the lost nodes, anyone's, and leaves their pods waiting.
    pub fn strike(&self, cluster: &mut ClusterState, warnings: &mut Vec<String>) -> Loss {
        let lost = cluster
            .nodes
            .values()
            .filter(|node| node.zone().is_some_and(|zone| self.0.contains(&(zone, node.capacity_type()))));
        let lost_nodes = lost.map(|node| node.name.clone()).collect_vec();
        let pods = lost_nodes.iter().flat_map(|node| cluster.pods_on(node)).cloned().collect_vec();
        let (displaced, ended): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| pod.is_movable());
        let unowned = displaced.iter().filter(|pod| pod.spec.owner == PodOwner::Nobody).collect_vec();
        warnings.extend(unowned.first().map(|first| {
            format!(
                "pods of the lost nodes that have no controller are placed here, but nothing would create them again: \
                 {}, such as {}",
                unowned.len(),
                first.key
            )
        }));
        for pod in &displaced {
            let node = pod.node().and_then(|node| cluster.nodes.get(node));
            let is_fargates = node.is_some_and(|node| node.is_fargate());
            let placement = if is_fargates { Placement::OtherScheduler } else { Placement::Unschedulable };
            cluster.apply(Pod { placement, ready: false, ..Pod::clone(pod) }.into());
        }
        ended.iter().for_each(|pod| cluster.apply(Change::Pod(pod.key.clone(), None)));
        lost_nodes.iter().for_each(|node| cluster.apply(Change::Node(node.clone(), None)));
        Loss { lost_nodes, displaced_pods: displaced.iter().map(|pod| pod.key.clone()).collect() }
    }

    /// As the daemon would see the outage: the zone keeps its share, and its fleets come back empty.
    pub fn failing_offerings(&self, pools: &[Arc<Pool>]) -> BTreeMap<OfferingGroup, FailureReason> {
        let groups =
            iproduct!(pools, &self.0, Arch::ALL).map(|(pool, (zone, capacity_type), arch)| OfferingGroup {
                pool: pool.name.clone(),
                zone: zone.clone(),
                arch: *arch,
                capacity_type: *capacity_type,
            });
        groups.map(|group| (group, FailureReason::Capacity)).collect()
    }
}
