//! A simulated Deployment.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use spotlevel_core::model::{GIB, Labels, ObjectKey, PodSpec, Requirement, Resources, Selector};

/// Replicas that are made again when they go, as a Deployment's are.
#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub key: ObjectKey,
    pub labels: Arc<Labels>,
    pub spec: Arc<PodSpec>,
    pub replicas: u32,
}

impl Workload {
    /// In the default namespace, labelled `app=NAME`, each replica asking for one vCPU and 1 GiB.
    pub fn new(name: &str, replicas: u32) -> Self {
        let requests = Resources { cpu_millis: 1000, memory_bytes: GIB, pods: 1, ..Resources::default() };
        Self {
            key: ObjectKey::new("default", name),
            labels: Arc::new([("app".to_owned(), name.to_owned())].into()),
            spec: Arc::new(PodSpec { requests, grace_period: Duration::from_secs(30), ..PodSpec::default() }),
            replicas,
        }
    }

    pub fn with(mut self, edit: impl FnOnce(&mut PodSpec)) -> Self {
        edit(Arc::make_mut(&mut self.spec));
        self
    }

    /// Adds to its node selector.
    pub fn selecting(self, key: &str, value: &str) -> Self {
        self.with(|spec| spec.node_selector.0.push(Requirement::one_of(key, [value])))
    }

    pub fn selector(&self) -> Selector {
        Selector::exactly(&self.labels)
    }
}

/// What a PodDisruptionBudget promises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    MinAvailable(u32),
    MaxUnavailable(u32),
}

pub struct Replicas {
    pub(super) workload: Workload,
    /// Those that are not terminating.
    pub(super) pods: BTreeSet<ObjectKey>,
    pub(super) made: u64,
}
