//! Volumes, as far as they tie a pod to a zone or a node.

use std::collections::BTreeMap;

use super::{DriverName, NodeName, ObjectKey, ObjectName, Selector};

pub const EBS_DRIVER: &str = "ebs.csi.aws.com";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    pub key: ObjectKey,
    pub volume: Option<ObjectName>,
    pub storage_class: Option<ObjectName>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Volume {
    pub name: ObjectName,
    pub driver: Option<DriverName>,
    /// Alternatives. Empty means any node.
    pub node_affinity: Vec<Selector>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StorageClass {
    pub name: ObjectName,
    pub driver: DriverName,
    pub is_default: bool,
    /// `WaitForFirstConsumer`.
    pub waits_for_pod: bool,
    /// Alternatives. Empty means any node.
    pub allowed_topologies: Vec<Selector>,
}

/// A CSINode: the drivers running on a node, and how many volumes each can attach.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeDrivers {
    pub node: NodeName,
    pub attach_limits: BTreeMap<DriverName, Option<u32>>,
}
