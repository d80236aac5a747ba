//! What a planning round decides, each with its reason as data.

use std::collections::BTreeMap;

use super::{MachineId, NodeReason};
use crate::{
    model::{Arch, CapacityType, Labels, NodeName, ObjectKey, PoolName, SubnetId, TypeName, ZoneName},
    named_enum,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// The new ones only.
    pub nodes: Vec<PlannedNode>,
    /// Pods expected to fit a node that is running or starting. Only a prediction.
    pub expected: BTreeMap<ObjectKey, NodeRef>,
    /// The unschedulable pods that have no place.
    pub waiting: Vec<WaitingPod>,
    /// Every pod that has a place, in an order in which kube-scheduler would accept each there.
    pub order: Vec<ObjectKey>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeRef {
    Own(MachineId),
    Other(NodeName),
}

#[derive(Clone, Debug, PartialEq)]
pub struct PlannedNode {
    pub pool: PoolName,
    pub zone: ZoneName,
    /// `None` when the snapshot did not resolve the class.
    pub subnet: Option<SubnetId>,
    pub arch: Arch,
    pub capacity_type: CapacityType,
    pub vcpus: u32,
    /// Best first, and never empty. EC2 may pick any, so each fits the pods, and all share
    /// the architecture, vCPUs, image, and pod limit.
    pub types: Vec<TypeName>,
    /// The values chosen for the pool's custom requirements.
    pub custom_labels: Labels,
    pub pods: Vec<ObjectKey>,
    pub reason: NodeReason,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WaitingPod {
    pub pod: ObjectKey,
    pub reason: WaitReason,
    /// The cause and the fix, for a person.
    pub message: String,
}

named_enum! {
    /// The `reason` label of `spotlevel_pending_pods`.
    pub enum WaitReason {
        /// A node is on its way.
        NodeStarting = "node-starting",
        /// A running node has room, so it is up to kube-scheduler.
        Scheduler = "scheduler",
        Paused = "paused",
        /// A problem that the status lists stops its launch.
        Halted = "halted",
        /// The nodes that were launched for it did not take it.
        BackOff = "back-off",
        LaunchCeiling = "launch-ceiling",
        OutOfScope = "out-of-scope",
        /// A live Karpenter NodePool can serve it too.
        Karpenter = "karpenter",
        NoMatchingPool = "no-matching-pool",
        Taint = "taint",
        /// No node that suits it would have any of an extended resource that it asks for.
        MissingResource = "missing-resource",
        TooLarge = "too-large",
        Topology = "topology",
        Volume = "volume",
        Unsupported = "unsupported",
        PoolLimit = "pool-limit",
        PoolBlocked = "pool-blocked",
        NoCapacity = "no-capacity",
        StrictBalance = "strict-balance",
        Quota = "quota",
        Addresses = "addresses",
        ZoneExcluded = "zone-excluded",
    }
}
