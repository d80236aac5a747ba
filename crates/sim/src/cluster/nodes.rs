//! Nodes, and what Kubernetes' controllers do when one fails or goes.

use std::{sync::Arc, time::Duration};

use spotlevel_core::model::{Change, Node, NodeName, Pod, PodOwner, Taint};

use super::{Event, Kubernetes, SimCluster};

const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";
const CORDONED_TAINT: &str = "node.kubernetes.io/unschedulable";
/// How long pods tolerate a NotReady node.
const NOT_READY_TOLERATION: Duration = Duration::from_secs(300);

impl Kubernetes {
    pub(super) fn add_node(&mut self, mut node: Node) -> Node {
        self.remove_node(&node.name.clone());
        node.uid = self.new_uid();
        (node.created, node.ready_changed) = (self.agenda.now, self.agenda.now);
        self.store_node(node)
    }

    /// `None` if there is no such node.
    pub(super) fn edit_node(&mut self, name: &NodeName, edit: impl FnOnce(&mut Node)) -> Option<Node> {
        let before = self.state.nodes.get(name)?.clone();
        let mut node = (*before).clone();
        edit(&mut node);
        if node == *before {
            return Some(node);
        }
        if node.deleting && node.finalizers.is_empty() {
            self.remove_node(name);
            return Some(node);
        }
        if node.ready == before.ready {
            return Some(self.store_node(node));
        }
        node.ready_changed = self.agenda.now;
        let node = self.store_node(node);
        for pod in self.pods_on(name) {
            if node.ready {
                self.hand_to_kubelet(&pod);
            } else if pod.ready {
                self.commit(Pod { ready: false, ..(*pod).clone() }.into());
            }
        }
        if !node.ready {
            self.agenda.after(NOT_READY_TOLERATION, Event::TolerationEnds(name.clone()));
        }
        Some(node)
    }

    fn store_node(&mut self, mut node: Node) -> Node {
        for (key, present) in [(NOT_READY_TAINT, !node.ready), (CORDONED_TAINT, node.cordoned)] {
            node.taints.retain(|taint| taint.key != key);
            node.taints.extend(present.then(|| Taint::no_schedule(key)));
        }
        node.revision = self.new_revision();
        self.commit(node.clone().into());
        self.run_daemon_sets(&node);
        node
    }

    pub(super) fn remove_node(&mut self, name: &NodeName) {
        if self.state.nodes.contains_key(name) {
            self.commit(Change::Node(name.clone(), None));
            self.lose_pods(name);
            self.requested.remove(name);
        }
    }

    fn lose_pods(&mut self, node: &NodeName) {
        for pod in self.pods_on(node) {
            self.tally.lost += u64::from(pod.is_movable());
            self.remove_pod(&pod.key);
        }
    }

    pub(super) fn end_toleration(&mut self, name: &NodeName) {
        let due = |node: &Arc<Node>| node.ready_changed + NOT_READY_TOLERATION <= self.agenda.now;
        if self.state.nodes.get(name).is_some_and(|node| !node.ready && due(node)) {
            for pod in self.pods_on(name).iter().filter(|pod| pod.spec.owner != PodOwner::DaemonSet) {
                self.terminate_pod(pod, pod.spec.grace_period);
            }
        }
    }

    fn pods_on(&self, node: &NodeName) -> Vec<Arc<Pod>> {
        self.state.pods_on(node).cloned().collect()
    }
}

impl SimCluster {
    /// Gives it a UID, a revision and its times, and replaces any Node of that name.
    pub fn add_node(&self, node: Node) -> Node {
        self.0.edit(|cluster| cluster.add_node(node))
    }

    /// Clear `ready` for a node that fails, or set `deleting` for `kubectl delete node`.
    pub fn edit_node(&self, name: &NodeName, edit: impl FnOnce(&mut Node)) -> Option<Node> {
        self.0.edit(|cluster| cluster.edit_node(name, edit))
    }

    /// At once, whatever its finalizers. Its pods go with it.
    pub fn remove_node(&self, name: &NodeName) {
        self.0.edit(|cluster| cluster.remove_node(name));
    }

    /// Its machine is known to be gone: it turns NotReady, and its pods are replaced.
    pub fn kill_node(&self, name: &NodeName) {
        self.0.edit(|cluster| {
            cluster.edit_node(name, |node| node.ready = false);
            cluster.lose_pods(name);
        });
    }

    pub fn node(&self, name: &NodeName) -> Option<Arc<Node>> {
        self.inspect(|state| state.nodes.get(name).cloned())
    }

    pub fn nodes(&self) -> Vec<Arc<Node>> {
        self.inspect(|state| state.nodes.values().cloned().collect())
    }
}
