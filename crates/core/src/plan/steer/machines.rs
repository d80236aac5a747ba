//! Karpenter's launched claims as the planner's machines, so that both count alike.

use std::sync::Arc;

use foldhash::HashMap;

use crate::{
    model::{ClusterState, Labels, Node, NodeClaim},
    plan::{Machine, MachineId, Stage},
};

/// Karpenter puts this on a node before it launches the replacement.
const DISRUPTED_TAINT: &str = "karpenter.sh/disrupted";

/// By the claim's name, since not every provider has EC2's instance IDs.
pub fn machine_id(claim: &NodeClaim) -> MachineId {
    MachineId::Instance(claim.name.as_str().into())
}

pub fn machines(cluster: &ClusterState, claims: &[Arc<NodeClaim>]) -> Vec<Machine> {
    // A Node exists for a moment before its claim names it, and must not count twice.
    let by_instance: HashMap<_, _> =
        cluster.nodes.values().filter_map(|node| Some((node.instance.as_ref()?, node))).collect();
    let machine = |claim: &Arc<NodeClaim>| {
        let named = claim.node.as_ref().and_then(|name| cluster.nodes.get(name));
        let node = named.or_else(|| by_instance.get(claim.instance.as_ref()?).copied());
        Some(Machine {
            id: machine_id(claim),
            pool: claim.pool.clone(),
            offering: claim.launched.clone()?,
            subnet: None,
            node: node.map(|node| node.name.clone()),
            custom_labels: Labels::new(),
            stage: stage(claim, node.map(Arc::as_ref)),
            planned_for: Vec::new(),
        })
    };
    claims.iter().filter_map(machine).collect()
}

fn stage(claim: &NodeClaim, node: Option<&Node>) -> Stage {
    match node {
        _ if claim.deleting => Stage::Draining,
        Some(node) if node.deleting => Stage::Draining,
        _ if claim.disrupting => Stage::Replacing,
        Some(node) if node.taints.iter().any(|taint| taint.key == DISRUPTED_TAINT) => Stage::Replacing,
        Some(node) if claim.initialized || node.ready => Stage::Serving,
        _ => Stage::Starting,
    }
}
