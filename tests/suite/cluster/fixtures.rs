//! Objects that several of these tests put into a cluster.

use serde_json::{Value, json};
use spotlevel_core::model::{GIB, Node, Resources, labels};

use crate::support::{kube::ControlPlane, process::eventually};

pub const ZONE_A: &str = "eu-south-1a";
pub const ZONE_B: &str = "eu-south-1b";
pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const NODE_POOLS: &str = "/apis/karpenter.sh/v1/nodepools";

/// An ARM64 Spot node of four vCPUs that spotlevel did not launch.
pub fn foreign_node(name: &str, zone: &str) -> Node {
    let capacity = Resources { cpu_millis: 4000, memory_bytes: 16 * GIB, pods: 58, ..Resources::default() };
    let labels = [
        (labels::HOSTNAME, name),
        (labels::ZONE, zone),
        (labels::OS, "linux"),
        (labels::ARCH, "arm64"),
        (labels::INSTANCE_TYPE, "m6g.xlarge"),
        (labels::CAPACITY_TYPE, "spot"),
    ];
    Node {
        name: name.into(),
        labels: labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into(),
        allocatable: Resources { cpu_millis: 3920, ..capacity.clone() },
        capacity,
        ..Node::default()
    }
}

pub fn pod(name: &str, node: Option<&str>) -> Value {
    json!({
        "metadata": {"name": name, "labels": {"app": "web"}},
        "spec": {"nodeName": node, "containers": [{"name": "web", "image": "example.invalid/web"}]},
    })
}

pub fn protect_web(plane: &ControlPlane, min_available: usize) {
    let budget = json!({
        "metadata": {"name": "web-budget"},
        "spec": {"minAvailable": min_available, "selector": {"matchLabels": {"app": "web"}}},
    });
    let path = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
    plane.call("POST", path, &budget);
    eventually("the budget's status", || {
        (plane.get(&format!("{path}/web-budget"))["status"]["observedGeneration"] == 1).then_some(())
    });
}

/// The CRD's names, without its schema.
pub fn install_node_pool_crd(plane: &ControlPlane) {
    plane.apply(
        "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nodepools.karpenter.sh}
spec:
  group: karpenter.sh
  scope: Cluster
  names: {kind: NodePool, plural: nodepools}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
",
    );
    plane.kubectl("wait --for=condition=Established --timeout=180s crd/nodepools.karpenter.sh");
}

/// ARM64 Spot nodes of four vCPUs in two zones.
pub fn node_pool(name: &str) -> Value {
    json!({
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": name},
        "spec": {
            "template": {"spec": {
                "requirements": [
                    {"key": labels::ARCH, "operator": "In", "values": ["arm64"]},
                    {"key": labels::CAPACITY_TYPE, "operator": "In", "values": ["spot"]},
                    {"key": "karpenter.k8s.aws/instance-cpu", "operator": "In", "values": ["4"]},
                    {"key": labels::ZONE, "operator": "In", "values": [ZONE_A, ZONE_B]},
                ],
                "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
            }},
            "disruption": {"consolidateAfter": "2s", "budgets": [{"nodes": "50%"}]},
        },
    })
}
