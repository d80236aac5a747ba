//! The controllers of Deployments, DaemonSets and PodDisruptionBudgets.

use std::sync::Arc;

use spotlevel_core::model::{
    Change, Node, ObjectKey, Placement, Pod, PodBudget, PodOwner, PodSpec, WorkloadId,
};

use super::{
    Kubernetes, SimCluster, scheduler,
    workload::{Protection, Replicas, Workload},
};

impl Kubernetes {
    fn reconcile(&mut self, key: &ObjectKey) {
        while let Some(Replicas { workload, pods, made }) = self.workloads.get_mut(key)
            && pods.len() < workload.replicas as usize
        {
            let pod = Pod {
                key: ObjectKey::new(key.namespace.clone(), format!("{}-{made}", key.name)),
                labels: workload.labels.clone(),
                spec: workload.spec.clone(),
                workload: Some(Arc::new(WorkloadId { key: key.clone(), kind: "Deployment".to_owned() })),
                ..Pod::default()
            };
            *made += 1;
            pods.insert(pod.key.clone());
            self.owners.insert(pod.key.clone(), key.clone());
            self.add_pod(pod);
        }
        for pod in self.surplus(key) {
            self.terminate_pod(&pod, pod.spec.grace_period);
        }
    }

    /// In a ReplicaSet's order: unbound, then unready, then those with most siblings on their node, then newest.
    fn surplus(&mut self, key: &ObjectKey) -> Vec<Arc<Pod>> {
        let Some(replicas) = self.workloads.get_mut(key) else { return Vec::new() };
        let excess = replicas.pods.len().saturating_sub(replicas.workload.replicas as usize);
        if excess == 0 {
            return Vec::new();
        }
        let mut pods: Vec<_> = replicas.pods.iter().filter_map(|pod| self.state.pods.get(pod)).collect();
        let siblings = itertools::Itertools::counts(pods.iter().map(|pod| pod.node()));
        pods.sort_by_cached_key(|pod| {
            (pod.node().is_some(), pod.ready, std::cmp::Reverse((siblings[&pod.node()], pod.created)))
        });
        pods.truncate(excess);
        for pod in &pods {
            replicas.pods.remove(&pod.key);
            self.owners.remove(&pod.key);
        }
        pods.into_iter().cloned().collect()
    }

    pub(super) fn replace_replica(&mut self, pod: &ObjectKey) {
        if let Some(owner) = self.owners.remove(pod)
            && let Some(replicas) = self.workloads.get_mut(&owner)
        {
            replicas.pods.remove(pod);
            self.reconcile(&owner);
        }
    }

    pub(super) fn run_daemon_sets(&mut self, node: &Node) {
        for daemon_set in self.state.daemon_sets.values().cloned().collect::<Vec<_>>() {
            let name = format!("{}-{}", daemon_set.key.name, node.name);
            let key = ObjectKey::new(daemon_set.key.namespace.clone(), name);
            let welcome =
                scheduler::selects(&daemon_set.spec, node) && scheduler::tolerates(&daemon_set.spec, node);
            if welcome && node.ready && !self.state.pods.contains_key(&key) {
                self.add_pod(Pod {
                    key,
                    labels: daemon_set.labels.clone(),
                    spec: Arc::new(PodSpec { owner: PodOwner::DaemonSet, ..(*daemon_set.spec).clone() }),
                    placement: Placement::Bound(node.name.clone()),
                    ..Pod::default()
                });
            }
        }
    }

    pub(super) fn update_budgets(&mut self) {
        for (key, protection) in self.protections.clone() {
            let Some(budget) = self.state.pod_budgets.get(&key) else { continue };
            let covered = self.state.pods.values().filter(|pod| budget.covers(pod));
            let (mut expected, mut healthy) = (0u32, 0u32);
            for pod in covered {
                expected += u32::from(pod.terminating_until.is_none() || self.recreated.contains(&pod.key));
                healthy += u32::from(pod.ready);
            }
            let needed = match protection {
                Protection::MinAvailable(least) => least,
                Protection::MaxUnavailable(most) => expected.saturating_sub(most),
            };
            let disruptions_allowed = healthy.saturating_sub(needed);
            if disruptions_allowed != budget.disruptions_allowed {
                let budget = PodBudget { disruptions_allowed, ..(**budget).clone() };
                self.commit(Change::PodBudget(key, Some(Arc::new(budget))));
            }
        }
    }

    /// The API server's words, if a budget forbids the eviction.
    pub(super) fn objection(&mut self, pod: &Pod) -> Option<String> {
        self.update_budgets();
        let mut budgets = self.state.pod_budgets.values().filter(|budget| budget.covers(pod));
        // Unready pods are let go, as under `unhealthyPodEvictionPolicy: AlwaysAllow`.
        let blocking = budgets.find(|budget| pod.ready && budget.disruptions_allowed == 0)?;
        Some(format!("The disruption budget {} allows no disruption now", blocking.key.name))
    }
}

impl SimCluster {
    /// Creates or changes a workload. Pods that exist keep their spec.
    pub fn deploy(&self, workload: Workload) {
        self.0.edit(|cluster| {
            let key = workload.key.clone();
            let (pods, made) =
                cluster.workloads.remove(&key).map(|it| (it.pods, it.made)).unwrap_or_default();
            cluster.workloads.insert(key.clone(), Replicas { workload, pods, made });
            cluster.reconcile(&key);
        });
    }

    pub fn scale(&self, workload: &ObjectKey, replicas: u32) {
        self.0.edit(|cluster| {
            cluster.workloads.entry(workload.clone()).and_modify(|it| it.workload.replicas = replicas);
            cluster.reconcile(workload);
        });
    }

    /// Adds a PodDisruptionBudget, named after the workload, whose allowance follows its pods.
    pub fn protect(&self, workload: &Workload, protection: Protection) {
        let (key, selector) = (workload.key.clone(), workload.selector());
        let budget = PodBudget { key, selector, disruptions_allowed: 0, always_evicts_unready: true };
        self.0.edit(|cluster| {
            cluster.protections.insert(budget.key.clone(), protection);
            cluster.commit(Change::PodBudget(budget.key.clone(), Some(Arc::new(budget))));
        });
    }

    /// Its pods end gracefully.
    pub fn undeploy(&self, workload: &ObjectKey) {
        self.scale(workload, 0);
        self.0.look(|cluster| cluster.workloads.remove(workload));
    }
}
