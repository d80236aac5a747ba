//! What a launch template is made from.

use crate::model::{ClusterInfo, ClusterName, InstanceType, Labels, NodeClass, Pool, ResolvedClass};

pub struct NodeLaunch<'a> {
    pub cluster: &'a ClusterName,
    pub info: &'a ClusterInfo,
    pub pool: &'a Pool,
    pub class: &'a NodeClass,
    pub resolved: &'a ResolvedClass,
    /// Any type of the fleet, since they share the image, vCPUs and pod limit.
    pub instance_type: &'a InstanceType,
    /// Those that hold for every node of this template. Any that a kubelet may not set is left out.
    pub labels: &'a Labels,
}
