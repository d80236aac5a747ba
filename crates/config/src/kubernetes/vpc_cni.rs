//! The settings of the Amazon VPC CNI, from its DaemonSet.

use serde_json::Value;
use spotlevel_core::model::{PodAddresses, VpcCni};

pub const DAEMON_SET: &str = "aws-node";

/// `None` for one that runs nowhere, as it is left when another plugin takes over.
pub fn read(daemon_set: &Value) -> Option<VpcCni> {
    let status = &daemon_set["status"];
    let spec = &daemon_set["spec"]["template"]["spec"];
    if status["desiredNumberScheduled"] == 0
        && spec["nodeSelector"].as_object().is_some_and(|it| !it.is_empty())
    {
        return None;
    }
    let is_on = |name: &str| {
        let containers = spec["containers"].as_array().into_iter().flatten();
        let mut variables = containers.filter_map(|it| it["env"].as_array()).flatten();
        // Go's spellings of true.
        let is_true = |text: &str| ["1", "t", "true"].contains(&text.to_lowercase().as_str());
        variables.any(|it| {
            it["name"] == name && (it["value"] == true || it["value"].as_str().is_some_and(is_true))
        })
    };
    let pod_addresses = if is_on("ENABLE_IPv6") || is_on("AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG") {
        PodAddresses::Elsewhere
    } else if is_on("ENABLE_PREFIX_DELEGATION") {
        PodAddresses::Prefixes
    } else {
        PodAddresses::OneEach
    };
    Some(VpcCni { pod_addresses, pod_enis: is_on("ENABLE_POD_ENI") })
}
