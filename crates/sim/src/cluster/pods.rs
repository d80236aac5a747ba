//! A pod's life: created, bound, started, terminating, gone.

use std::{sync::Arc, time::Duration};

use spotlevel_core::model::{Change, NodeName, ObjectKey, Placement, Pod, PodOwner, Uid, duration};

use super::{Event, Kubernetes, SimCluster};

/// From binding to Ready.
const POD_START: Duration = Duration::from_secs(5);
/// From deletion to exit, unless the grace period ends first.
const POD_STOP: Duration = Duration::from_secs(5);

impl Kubernetes {
    pub(super) fn add_pod(&mut self, mut pod: Pod) {
        self.forget_pod(&pod.key);
        (pod.uid, pod.created) = (self.new_uid(), self.agenda.now);
        if !pod.ready && pod.spec.owner != PodOwner::DaemonSet {
            self.unstarted.insert(pod.key.clone(), pod.created);
        }
        if !pod.spec.anti_affinity.is_empty() {
            self.exclusive.insert(pod.key.clone());
        }
        match pod.placement.clone() {
            Placement::Bound(node) => self.bind(pod, node),
            Placement::Unschedulable => self.commit(Pod { placement: Placement::New, ..pod }.into()),
            _ => self.commit(pod.into()),
        }
    }

    pub(super) fn bind(&mut self, pod: Pod, node: NodeName) {
        *self.requested.entry(node.clone()).or_default() += &pod.spec.requests;
        self.hand_to_kubelet(&pod);
        self.commit(Pod { placement: Placement::Bound(node), started: Some(self.agenda.now), ..pod }.into());
    }

    /// Sets the timer for whatever the pod does next. Nothing comes of it while its node is NotReady.
    pub(super) fn hand_to_kubelet(&mut self, pod: &Pod) {
        let (key, uid) = (pod.key.clone(), pod.uid.clone());
        match pod.terminating_until {
            Some(end) => {
                let left = duration::between(self.agenda.now, end);
                self.agenda.after(left.min(POD_STOP), Event::PodExits(key, uid));
            }
            None if !pod.ready => self.agenda.after(POD_START, Event::PodStarts(key, uid)),
            None => {}
        }
    }

    pub(super) fn pod(&self, key: &ObjectKey, uid: &Uid) -> Option<Arc<Pod>> {
        self.state.pods.get(key).filter(|pod| pod.uid == *uid).cloned()
    }

    fn has_kubelet(&self, pod: &Pod) -> bool {
        pod.node().and_then(|name| self.state.nodes.get(name)).is_some_and(|node| node.ready)
    }

    pub(super) fn start_pod(&mut self, key: &ObjectKey, uid: &Uid) {
        if let Some(pod) =
            self.pod(key, uid).filter(|it| self.has_kubelet(it) && it.terminating_until.is_none())
        {
            self.end_wait(key);
            self.commit(Pod { ready: true, ..(*pod).clone() }.into());
        }
    }

    pub(super) fn exit_pod(&mut self, key: &ObjectKey, uid: &Uid) {
        if self.pod(key, uid).is_some_and(|pod| self.has_kubelet(&pod)) {
            self.remove_pod(key);
        }
    }

    /// Its workload makes another at once, as a ReplicaSet does.
    pub(super) fn terminate_pod(&mut self, pod: &Pod, grace: Duration) {
        let end = self.agenda.now + grace;
        if pod.node().is_none() || grace.is_zero() {
            self.remove_pod(&pod.key);
        } else if pod.terminating_until.is_none_or(|earlier| end < earlier) {
            let pod = Pod { terminating_until: Some(end), ready: false, ..pod.clone() };
            let key = pod.key.clone();
            self.hand_to_kubelet(&pod);
            self.end_wait(&key);
            self.commit(pod.into());
            self.replace_replica(&key);
        }
    }

    pub(super) fn remove_pod(&mut self, key: &ObjectKey) {
        let Some(pod) = self.forget_pod(key) else { return };
        self.replace_replica(key);
        if self.recreated.contains(key) {
            self.add_pod(Pod {
                placement: Placement::New,
                ready: false,
                terminating_until: None,
                ..(*pod).clone()
            });
        }
    }

    fn forget_pod(&mut self, key: &ObjectKey) -> Option<Arc<Pod>> {
        let pod = self.state.pods.get(key)?.clone();
        if let Some(requested) = pod.node().and_then(|node| self.requested.get_mut(node)) {
            *requested -= &pod.spec.requests;
        }
        self.exclusive.remove(key);
        self.end_wait(key);
        self.commit(Change::Pod(key.clone(), None));
        Some(pod)
    }

    fn end_wait(&mut self, key: &ObjectKey) {
        if let Some(since) = self.unstarted.remove(key) {
            self.tally.pending += duration::between(since, self.agenda.now);
        }
    }
}

impl SimCluster {
    /// Gives it a UID, and schedules it unless it is bound. If `recreated`, it comes back under the same name
    /// whenever it is evicted or lost.
    pub fn add_pod(&self, pod: Pod, recreated: bool) {
        self.0.edit(|cluster| {
            if recreated {
                cluster.recreated.insert(pod.key.clone());
            }
            cluster.add_pod(pod);
        });
    }

    /// At once. Only a workload's pod is replaced.
    pub fn remove_pod(&self, key: &ObjectKey) {
        self.apply(Change::Pod(key.clone(), None));
    }

    /// Other than a DaemonSet's.
    pub fn ready_pods(&self) -> usize {
        self.inspect(|state| state.pods.values().filter(|pod| pod.ready && pod.is_movable()).count())
    }
}
