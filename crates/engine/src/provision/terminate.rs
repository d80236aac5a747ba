//! Ending instances, and letting their Nodes go once EC2 has confirmed it.

use std::{sync::Arc, time::Duration};

use spotlevel_core::model::{FINALIZER, InstanceId, Node, Pod, Removal};

use super::{Context, Provisioner, owned::Phase};
use crate::{
    clock::backoff,
    cloud::Shutdown,
    cluster::{Cluster, ClusterError, ClusterResult, NodePatch},
    status::Action,
};

const BATCH: usize = 200;
/// An instance that is still live this long after an accepted call gets another.
const CONFIRMATION: Duration = Duration::from_secs(60);
const RELEASE_RETRY: Duration = Duration::from_secs(5);
/// Longer than any listing is stale for.
const REMEMBER_ENDED: Duration = Duration::from_secs(10 * 60);

impl Provisioner {
    pub(super) fn terminate(&mut self, id: &InstanceId, reason: Removal, why: String, cx: &Context<'_>) {
        let Some(owned) = self.owned.get(id).filter(|owned| !owned.is_going()) else { return };
        self.journal.record(cx.now, Action::Terminate, owned.describe(), format!("{reason}: {why}"));
        self.set_phase(id, Phase::Terminating { reason, next_call: cx.now, failures: 0 }, cx);
    }

    /// EC2 says that the instance has ended.
    pub(super) fn confirm_end(&mut self, id: &InstanceId, cx: &Context<'_>) {
        let Some(owned) = self.owned.get(id) else { return };
        let reason = match &owned.phase {
            Phase::Ended { .. } => return,
            Phase::Terminating { .. } if owned.reclaim_reported => Removal::Interrupted,
            Phase::Terminating { reason, .. } => *reason,
            _ => {
                let reason = if owned.reclaim_reported { Removal::Interrupted } else { Removal::Vanished };
                self.journal.record(
                    cx.now,
                    Action::Terminate,
                    owned.describe(),
                    format!("{reason}: EC2 has ended it"),
                );
                reason
            }
        };
        *self.journal.removals.entry(reason).or_default() += 1;
        self.set_phase(id, Phase::Ended { at: cx.now, next_release: cx.now }, cx);
    }

    pub(super) fn terminate_instances(&mut self, cx: &Context<'_>) {
        if cx.is_frozen() {
            return;
        }
        let (mut together, mut alone) = (Vec::new(), Vec::new());
        for owned in self.owned.values_mut() {
            let Phase::Terminating { next_call, failures, .. } = &mut owned.phase else { continue };
            if cx.now >= *next_call {
                *next_call = cx.now + CONFIRMATION;
                // One bad ID fails its whole batch.
                if *failures == 0 { &mut together } else { &mut alone }.push(owned.id.clone());
            }
            self.next_pass = self.next_pass.min(*next_call);
        }
        for batch in together.chunks(BATCH).chain(alone.chunks(1)).map(<[_]>::to_vec) {
            let cloud = self.io.cloud.clone();
            let work = async move { (cloud.terminate(&batch, Shutdown::Graceful).await, batch) };
            self.call(work, |this, cx, (result, batch)| {
                this.pass_by(cx.now + Duration::from_secs(1));
                let Err(error) = result else { return this.sweep.hurry() };
                if !error.is_unknown_instance() {
                    this.problems.raise("terminating", error.with_fix(), cx.now);
                }
                for id in batch {
                    if let Some(Phase::Terminating { next_call, failures, .. }) =
                        this.owned.get_mut(&id).map(|it| &mut it.phase)
                    {
                        *failures += 1;
                        *next_call = cx.now
                            + backoff(Duration::from_secs(2), CONFIRMATION, *failures, &mut this.random);
                    }
                }
            });
        }
    }

    pub(super) fn release_nodes(&mut self, cx: &Context<'_>) {
        let mut due = Vec::new();
        self.owned.retain(|_, owned| {
            let node = owned.node(cx);
            let Phase::Ended { at, next_release } = &mut owned.phase else { return true };
            if let Some(node) = node.filter(|_| cx.now >= *next_release) {
                *next_release = cx.now + RELEASE_RETRY;
                due.push(node);
            }
            node.is_some() || cx.now < *at + REMEMBER_ENDED
        });
        for node in due {
            self.release(node, cx);
        }
    }

    /// Removes the Node of an instance that has ended.
    pub(super) fn release(&mut self, node: &Arc<Node>, cx: &Context<'_>) {
        self.pass_by(cx.now + RELEASE_RETRY);
        let (cluster, node) = (self.io.cluster.clone(), node.clone());
        let pods: Vec<_> = cx.cluster.pods_on(&node.name).cloned().collect();
        self.call(async move { release(cluster.as_ref(), &node, &pods).await }, |this, cx, result| {
            if let Err(error @ (ClusterError::Denied(_) | ClusterError::Unavailable(_))) = result {
                this.problems.raise("removing a Node", error.to_string(), cx.now);
            }
        });
    }
}

async fn release(cluster: &dyn Cluster, node: &Node, pods: &[Arc<Pod>]) -> ClusterResult<()> {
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
    for pod in pods {
        cluster.delete_pod(pod, Duration::ZERO).await?;
    }
    Ok(())
}
