//! From a pool and a type to a launch template whose node joins the cluster.

use crate::{
    cloud::LaunchTemplate,
    model::{ClusterInfo, ClusterName, InstanceType, Labels, NodeClass, Pool, ResolvedClass},
};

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

/// The node registers with the pool's taints and startup taints, and with `spotlevel/unregistered`.
/// The error names the cause and the fix.
pub fn node_template(_launch: &NodeLaunch<'_>) -> Result<LaunchTemplate, String> {
    todo!()
}

/// Why nodes of this pool can never be launched, with the fix.
pub fn refusal(_pool: &Pool) -> Option<String> {
    todo!()
}
