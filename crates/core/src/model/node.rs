//! A Kubernetes Node, whoever launched it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    Arch, CapacityType, GroupName, InstanceId, Labels, NodeName, Offering, Pool, Resources, Revision, Taint,
    Uid, ZoneName, group_of, labels,
};

/// Holds a deleted Node until its instance has been drained and ended.
pub const FINALIZER: &str = "spotlevel.io/termination";

const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: NodeName,
    pub uid: Uid,
    pub revision: Revision,
    pub created: Timestamp,
    /// From the providerID. The only link to an instance, because names are reused.
    pub instance: Option<InstanceId>,
    pub labels: Labels,
    pub annotations: Labels,
    pub finalizers: BTreeSet<String>,
    pub taints: Vec<Taint>,
    /// The `timeAdded` of the taints that have one. Tolerations with a time limit count from it.
    pub taints_added: BTreeMap<Taint, Timestamp>,
    pub cordoned: bool,
    pub deleting: bool,
    pub ready: bool,
    /// When `ready` last changed.
    pub ready_changed: Timestamp,
    pub capacity: Resources,
    pub allocatable: Resources,
    /// From `status.volumesAttached`.
    pub attached_volumes: u32,
}

impl Node {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub fn zone(&self) -> Option<ZoneName> {
        self.label(labels::ZONE).map(ZoneName::from)
    }

    pub fn arch(&self) -> Option<Arch> {
        self.label(labels::ARCH)?.parse().ok()
    }

    /// The balance group of another provisioner's node: that of its Karpenter pool if it is among these, else by its taints.
    pub fn group(&self, pools: &[Arc<Pool>]) -> GroupName {
        let name = self.label(labels::KARPENTER_POOL);
        let pool = name.and_then(|name| pools.iter().find(|pool| pool.name.as_str() == name));
        pool.map_or_else(|| group_of(&self.taints), |pool| pool.group())
    }

    pub fn is_fargate(&self) -> bool {
        self.label("eks.amazonaws.com/compute-type") == Some("fargate")
    }

    pub fn vcpus(&self) -> u32 {
        u32::try_from(self.capacity.cpu_millis).unwrap_or(0).div_ceil(1000)
    }

    /// A node that no label marks as Spot is taken to be on-demand.
    pub fn capacity_type(&self) -> CapacityType {
        let spot = [
            labels::CAPACITY_TYPE,
            labels::EKS_CAPACITY_TYPE,
            "node-lifecycle",
            "node.kubernetes.io/lifecycle",
        ]
        .iter()
        .any(|key| self.label(key).is_some_and(|value| value.eq_ignore_ascii_case("spot")));
        if spot { CapacityType::Spot } else { CapacityType::OnDemand }
    }

    pub fn offering(&self) -> Option<Offering> {
        Some(Offering {
            zone: self.zone()?,
            instance_type: self.label(labels::INSTANCE_TYPE)?.into(),
            capacity_type: self.capacity_type(),
        })
    }

    pub fn do_not_disrupt(&self) -> bool {
        labels::DO_NOT_DISRUPT_ANNOTATIONS
            .iter()
            .chain([&SCALE_DOWN_DISABLED])
            .any(|key| self.annotations.get(*key).is_some_and(|it| it == "true"))
    }
}
