//! Deleting the Nodes of instances that have ended.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use spotlevel_core::model::{FINALIZER, InstanceId, Node, Pod};

use super::gate::RemovalGate;
use crate::{
    cloud::{CloudResult, Instance, InstanceFilter, InstanceState},
    cluster::{Cluster, ClusterError, ClusterResult, NodePatch},
    provision::{
        Context, Effects, Event, Nodes,
        nodes::{End, LISTING_LAG},
    },
    status::ProblemKind,
};

const ORPHAN_CHECK_EVERY: Duration = Duration::from_secs(30);
const RELEASE_RETRY: Duration = Duration::from_secs(5);
/// Longer than any listing is stale for.
const REMEMBER_ENDED: Duration = Duration::from_secs(10 * 60);

/// Nodes with our finalizer and no record, as when their instances ended while no daemon was running.
#[derive(Default)]
pub struct OrphanedNodes {
    next_check: Timestamp,
}

impl OrphanedNodes {
    pub fn check(&mut self, nodes: &Nodes, cx: &Context<'_>, fx: &mut Effects) {
        if cx.now < self.next_check {
            return;
        }
        let marked = cx
            .cluster
            .nodes
            .values()
            .filter(|node| nodes.named(&node.name).is_none() && node.finalizers.contains(FINALIZER));
        let orphans: BTreeMap<InstanceId, _> =
            marked.filter_map(|node| Some((node.instance.clone()?, node.clone()))).collect();
        if orphans.is_empty() {
            return;
        }
        self.next_check = cx.now + ORPHAN_CHECK_EVERY;
        let (cloud, filter) = (fx.io.cloud.clone(), InstanceFilter::Ids(orphans.keys().cloned().collect()));
        fx.call(async move { Event::OrphansListed(orphans, cloud.instances(&filter).await) });
    }
}

pub fn release_orphans(
    orphans: BTreeMap<InstanceId, Arc<Node>>,
    listing: CloudResult<Vec<Instance>>,
    gate: &RemovalGate,
    cx: &Context<'_>,
    fx: &mut Effects,
) {
    let Ok(instances) = listing else { return };
    // A Node that has changed since may be Ready again.
    for (id, node) in orphans.into_iter().filter(|(_, node)| cx.cluster.nodes.get(&node.name) == Some(node)) {
        let ended = match instances.iter().find(|instance| instance.id == id) {
            Some(instance) => matches!(instance.state, InstanceState::Ended(_)),
            None => !node.ready && cx.now >= node.created + LISTING_LAG,
        };
        if ended {
            release(&node, gate, cx, fx);
        }
    }
}

pub fn release_ended(nodes: &mut Nodes, gate: &RemovalGate, cx: &Context<'_>, fx: &mut Effects) {
    let mut due = Vec::new();
    nodes.retain(|owned| {
        let node = owned.node(cx);
        let Some(End { at, next_release }) = owned.end_mut() else { return true };
        if let Some(node) = node.filter(|_| cx.now >= *next_release) {
            *next_release = cx.now + RELEASE_RETRY;
            due.push(node);
        }
        node.is_some() || cx.now < *at + REMEMBER_ENDED
    });
    for node in due {
        release(node, gate, cx, fx);
    }
}

/// The only place where a Node is deleted.
fn release(node: &Arc<Node>, gate: &RemovalGate, cx: &Context<'_>, fx: &mut Effects) {
    fx.pass_by(cx.now + RELEASE_RETRY);
    if gate.holds_node_deletion(cx).is_some() {
        return;
    }
    let (cluster, node) = (fx.io.cluster.clone(), node.clone());
    let pods: Vec<_> = cx.cluster.pods_on(&node.name).cloned().collect();
    fx.call(async move { Event::NodeDeleted(delete(cluster.as_ref(), &node, &pods).await) });
}

pub fn take_deleted(result: ClusterResult<()>, cx: &Context<'_>, fx: &mut Effects) {
    if let Err(error @ (ClusterError::Denied(_) | ClusterError::Unavailable(_))) = result {
        fx.problems.raise(ProblemKind::NodeDeletion, format!("removing a Node: {error}"), cx.now);
    }
}

async fn delete(cluster: &dyn Cluster, node: &Node, pods: &[Arc<Pod>]) -> ClusterResult<()> {
    if node.finalizers.contains(FINALIZER) {
        let others = node.finalizers.iter().filter(|it| *it != FINALIZER).cloned().collect();
        // This conflicts if the name has passed to another instance since.
        match cluster.patch_node(node, &NodePatch { finalizers: Some(others), ..NodePatch::default() }).await
        {
            Ok(_) | Err(ClusterError::NotFound) => {}
            Err(error) => return Err(error),
        }
    }
    cluster.delete_node(&node.name, &node.uid).await?;
    // They died with the instance, and Kubernetes would take another minute to replace them.
    // One that a disruption budget protects is left for Kubernetes to collect.
    for pod in pods {
        cluster.evict_dead(pod).await?;
    }
    Ok(())
}
