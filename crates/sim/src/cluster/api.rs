//! The Cluster seam: latency, faults, and each call's meaning.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::stream::BoxStream;
use spotlevel_config::WatchScope;
use spotlevel_core::model::{
    Change, Labels, Node, NodeClaim, NodeName, ObjectKey, ObjectName, Pod, Revision, Stored, Uid,
};
use spotlevel_engine::cluster::{
    BenchmarkOutcome, BenchmarkPod, Cluster, ClusterError, ClusterEvent, ClusterResult, Eviction, KubeEvent,
    Lease, NodePatch,
};
use tokio::sync::mpsc;

use super::{
    Kubernetes, SimCluster,
    calls::{ClusterFault, ClusterOp, Write},
};

/// What a ConfigMap can hold.
const LONGEST_DOCUMENT: usize = 1 << 20;

fn merge(labels: &mut Labels, patch: &BTreeMap<String, Option<String>>) {
    for (key, value) in patch {
        match value {
            Some(value) => labels.insert(key.clone(), value.clone()),
            None => labels.remove(key),
        };
    }
}

fn swap<T>(
    store: &mut BTreeMap<ObjectKey, Stored<T>>,
    key: &ObjectKey,
    expected: Option<&Revision>,
    new: Stored<T>,
) -> ClusterResult<Revision> {
    if store.get(key).map(|stored| &stored.revision) != expected {
        return Err(ClusterError::Conflict);
    }
    let revision = new.revision.clone();
    store.insert(key.clone(), new);
    Ok(revision)
}

impl Kubernetes {
    pub(super) fn log(&mut self, operation: ClusterOp, subject: impl ToString) {
        self.writes.push(Write { at: self.agenda.now, operation, subject: subject.to_string() });
    }

    fn patch(&mut self, seen: &Node, patch: &NodePatch) -> ClusterResult<Node> {
        let current = self.state.nodes.get(&seen.name).ok_or(ClusterError::NotFound)?;
        let replaces_a_list = patch.taints.is_some() || patch.finalizers.is_some();
        if current.uid != seen.uid || (replaces_a_list && current.revision != seen.revision) {
            return Err(ClusterError::Conflict);
        }
        self.log(ClusterOp::PatchNode, &seen.name);
        let patched = self.edit_node(&seen.name, |node| {
            merge(&mut node.labels, &patch.labels);
            merge(&mut node.annotations, &patch.annotations);
            patch.taints.iter().for_each(|taints| node.taints.clone_from(taints));
            patch.finalizers.iter().for_each(|finalizers| node.finalizers.clone_from(finalizers));
            node.cordoned = patch.cordoned.unwrap_or(node.cordoned);
        });
        patched.ok_or(ClusterError::NotFound)
    }

    fn evict(&mut self, seen: &Pod) -> Eviction {
        if let Some(pod) = self.pod(&seen.key, &seen.uid).filter(|pod| pod.terminating_until.is_none()) {
            if let Some(objection) = self.objection(&pod) {
                return Eviction::Refused(objection);
            }
            self.tally.evicted += u64::from(pod.is_movable());
            self.log(ClusterOp::Evict, &pod.key);
            self.terminate_pod(&pod, pod.spec.grace_period);
        }
        Eviction::Accepted
    }
}

impl SimCluster {
    async fn call<T>(
        &self,
        operation: ClusterOp,
        effect: impl FnOnce(&mut Kubernetes) -> ClusterResult<T>,
    ) -> ClusterResult<T> {
        let (latency, fault) = self.0.look(|cluster| {
            let fault = cluster.faults.strike(operation, |_| true, cluster.agenda.now, &mut cluster.random);
            (cluster.timing.latency, fault)
        });
        let delay = if let Some(ClusterFault::Delay(delay)) = fault { delay } else { Duration::ZERO };
        self.0.clock.sleep(latency / 2 + delay).await;
        let outcome = match fault {
            Some(ClusterFault::Fail(error)) => Err(error),
            Some(ClusterFault::LoseReply) => self
                .0
                .edit(effect)
                .and(Err(ClusterError::Unavailable("the simulated reply was lost".to_owned()))),
            Some(ClusterFault::Delay(_)) | None => self.0.edit(effect),
        };
        self.0.clock.sleep(latency / 2).await;
        outcome
    }
}

#[async_trait]
impl Cluster for SimCluster {
    fn watch(&self, scope: WatchScope) -> BoxStream<'static, ClusterEvent> {
        let (watcher, events) = mpsc::unbounded_channel();
        self.0.look(|cluster| cluster.add_watcher(scope, watcher));
        self.0.follow(events)
    }

    async fn identity(&self) -> ClusterResult<Uid> {
        self.call(ClusterOp::Identity, |cluster| Ok(cluster.identity.clone())).await
    }

    async fn pods_on(&self, node: &NodeName) -> ClusterResult<Vec<Arc<Pod>>> {
        self.call(ClusterOp::ListPods, |cluster| Ok(cluster.state.pods_on(node).cloned().collect())).await
    }

    async fn patch_node(&self, node: &Node, patch: &NodePatch) -> ClusterResult<Node> {
        self.call(ClusterOp::PatchNode, |cluster| cluster.patch(node, patch)).await
    }

    async fn annotate_node_claim(
        &self,
        name: &ObjectName,
        seen: Option<&NodeClaim>,
        annotations: &BTreeMap<String, Option<String>>,
    ) -> ClusterResult<()> {
        self.call(ClusterOp::AnnotateNodeClaim, |cluster| {
            let current = cluster.state.node_claims.get(name).ok_or(ClusterError::NotFound)?;
            if seen.is_some_and(|seen| **current != *seen) {
                return Err(ClusterError::Conflict);
            }
            let mut claim = NodeClaim::clone(current);
            merge(&mut claim.annotations, annotations);
            cluster.log(ClusterOp::AnnotateNodeClaim, &claim.name);
            cluster.commit(Change::NodeClaim(claim.name.clone(), Some(Arc::new(claim))));
            Ok(())
        })
        .await
    }

    async fn delete_node(&self, name: &NodeName, uid: &Uid) -> ClusterResult<()> {
        self.call(ClusterOp::DeleteNode, |cluster| {
            if cluster.state.nodes.get(name).is_some_and(|node| node.uid == *uid) {
                cluster.log(ClusterOp::DeleteNode, name);
                cluster.edit_node(name, |node| node.deleting = true);
            }
            Ok(())
        })
        .await
    }

    async fn evict(&self, pod: &Pod) -> ClusterResult<Eviction> {
        self.call(ClusterOp::Evict, |cluster| Ok(cluster.evict(pod))).await
    }

    /// Here a Node's pods go with it, so there is seldom one left.
    async fn evict_dead(&self, pod: &Pod) -> ClusterResult<Eviction> {
        self.call(ClusterOp::Evict, |cluster| {
            if let Some(pod) = cluster.pod(&pod.key, &pod.uid) {
                cluster.terminate_pod(&pod, Duration::ZERO);
            }
            Ok(Eviction::Accepted)
        })
        .await
    }

    async fn delete_pod(&self, pod: &Pod, grace: Duration) -> ClusterResult<()> {
        self.call(ClusterOp::DeletePod, |cluster| {
            if let Some(pod) = cluster.pod(&pod.key, &pod.uid) {
                cluster.tally.deleted += u64::from(pod.is_movable());
                cluster.log(ClusterOp::DeletePod, &pod.key);
                cluster.terminate_pod(&pod, grace);
            }
            Ok(())
        })
        .await
    }

    async fn start_benchmark(&self, pod: &BenchmarkPod) -> ClusterResult<()> {
        self.call(ClusterOp::StartBenchmark, |cluster| cluster.start_benchmark(pod)).await
    }

    async fn read_benchmark(&self, pod: &ObjectKey) -> ClusterResult<Option<(Uid, BenchmarkOutcome)>> {
        self.call(ClusterOp::ReadBenchmark, |cluster| Ok(cluster.read_benchmark(pod))).await
    }

    async fn publish(&self, event: &KubeEvent) -> ClusterResult<()> {
        self.call(ClusterOp::Publish, |cluster| {
            cluster.events.push(event.clone());
            Ok(())
        })
        .await
    }

    async fn read_document(&self, key: &ObjectKey) -> ClusterResult<Option<Stored<String>>> {
        self.call(ClusterOp::ReadDocument, |cluster| Ok(cluster.documents.get(key).cloned())).await
    }

    async fn write_document(
        &self,
        key: &ObjectKey,
        text: &str,
        expected: Option<&Revision>,
    ) -> ClusterResult<Revision> {
        self.call(ClusterOp::WriteDocument, |cluster| {
            if text.len() > LONGEST_DOCUMENT {
                return Err(ClusterError::Unavailable(format!("the ConfigMap {key} is too long")));
            }
            let new = Stored { value: text.to_owned(), revision: cluster.new_revision() };
            swap(&mut cluster.documents, key, expected, new)
                .inspect(|_| cluster.log(ClusterOp::WriteDocument, key))
        })
        .await
    }

    async fn read_lease(&self, key: &ObjectKey) -> ClusterResult<Option<Stored<Lease>>> {
        self.call(ClusterOp::ReadLease, |cluster| Ok(cluster.leases.get(key).cloned())).await
    }

    async fn write_lease(
        &self,
        key: &ObjectKey,
        lease: &Lease,
        expected: Option<&Revision>,
    ) -> ClusterResult<Revision> {
        self.call(ClusterOp::WriteLease, |cluster| {
            let new = Stored { value: lease.clone(), revision: cluster.new_revision() };
            swap(&mut cluster.leases, key, expected, new)
        })
        .await
    }
}
