//! Karpenter's request for one node, and its report that such a request failed.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{
    InstanceId, Labels, NodeName, ObjectName, Offering, PoolName, Requirement, Resources, Revision, Uid,
    labels,
};

/// Karpenter takes a claim for drifted while this differs from its pool's.
pub const POOL_HASH_ANNOTATION: &str = "karpenter.sh/nodepool-hash";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeClaim {
    /// Empty during admission, like the UID.
    pub name: ObjectName,
    pub uid: Uid,
    pub revision: Revision,
    pub created: Timestamp,
    pub pool: PoolName,
    pub annotations: Labels,
    /// Keys are [`labels::canonical`]. The long list of types is dropped once the claim has launched.
    pub requirements: Vec<Requirement>,
    /// How many distinct values of a label the launch must offer.
    pub min_values: BTreeMap<String, usize>,
    /// Of its pods together.
    pub requests: Resources,
    /// With one, Karpenter replaces it whatever PodDisruptionBudgets and `do-not-disrupt` say.
    pub has_termination_grace_period: bool,
    pub launched: Option<Offering>,
    /// Its launch has failed for another cause than capacity, and Karpenter is trying again.
    pub launch_is_failing: bool,
    pub instance: Option<InstanceId>,
    pub node: Option<NodeName>,
    pub initialized: bool,
    pub drifted: bool,
    /// Karpenter has begun to replace or remove it.
    pub disrupting: bool,
    pub deleting: bool,
}

impl NodeClaim {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    pub fn requirements_on<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Requirement> + Clone {
        self.requirements.iter().filter(move |requirement| requirement.key == key)
    }

    /// Whether its requirements let the label have this value.
    pub fn allows(&self, key: &str, value: &str) -> bool {
        self.requirements_on(key).all(|requirement| requirement.allows(Some(value)))
    }

    /// Why spotlevel narrowed it, if it did.
    pub fn steering_reason(&self) -> Option<&str> {
        self.annotation(labels::LAUNCH_REASON_ANNOTATION)
    }

    pub fn is_leaving(&self) -> bool {
        self.disrupting || self.deleting
    }
}

/// An Event with the reason `InsufficientCapacityError`. It names no zone and no type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CapacityError {
    pub claim: ObjectName,
    pub message: String,
}
