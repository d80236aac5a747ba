//! Objects that make pods, and the budgets that protect them.

use std::ops::Range;

use serde::Deserialize;
use spotlevel_core::model::{DaemonSet, PodBudget, PodOwner, TaintEffect, Toleration};

use super::{ClaimObject, Metadata, PodTemplate, Shared, metadata::Condition, selectors::LabelSelector};

/// A Deployment, StatefulSet, DaemonSet, Job, CronJob or the like.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WorkloadObject {
    pub metadata: Metadata,
    pub spec: WorkloadSpec,
    pub status: JobStatus,
}

/// Other workloads have none of what is read here.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct JobStatus {
    succeeded: u32,
    conditions: Vec<Condition>,
}

impl JobStatus {
    fn has_ended(&self) -> bool {
        let endings = ["Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"];
        endings.iter().any(|kind| Condition::find(&self.conditions, kind).is_some_and(Condition::holds))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadSpec {
    pub template: PodTemplate,
    pub volume_claim_templates: Vec<ClaimObject>,
    replicas: Option<u32>,
    ordinals: Ordinals,
    parallelism: Option<u32>,
    completions: Option<u32>,
    completion_mode: String,
    suspend: bool,
    job_template: Option<Box<WorkloadObject>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: u32,
}

impl WorkloadSpec {
    /// A CronJob stands for one of its runs.
    pub fn one_run(self) -> Self {
        match self.job_template {
            Some(job) => Self { suspend: self.suspend, ..job.spec },
            None => self,
        }
    }

    /// What a Job has yet to do. One with no count of completions starts no pod after its first success.
    pub fn remaining(self, status: &JobStatus) -> Self {
        let completions = match self.completions {
            _ if status.has_ended() => Some(0),
            Some(wanted) => Some(wanted.saturating_sub(status.succeeded)),
            None => (status.succeeded > 0).then_some(0),
        };
        Self { completions, ..self }
    }

    pub fn is_indexed(&self) -> bool {
        self.completion_mode == "Indexed"
    }

    /// The numbers of the pods that run at once.
    pub fn ordinals(&self) -> Range<u64> {
        let at_once =
            self.replicas.or(self.parallelism).unwrap_or(1).min(self.completions.unwrap_or(u32::MAX));
        let first = u64::from(self.ordinals.start);
        first..first + if self.suspend { 0 } else { at_once.into() }
    }
}

/// The taints that the DaemonSet controller makes every one of its pods tolerate.
const DAEMON_TOLERATIONS: [(&str, TaintEffect); 6] = [
    ("node.kubernetes.io/not-ready", TaintEffect::NoExecute),
    ("node.kubernetes.io/unreachable", TaintEffect::NoExecute),
    ("node.kubernetes.io/disk-pressure", TaintEffect::NoSchedule),
    ("node.kubernetes.io/memory-pressure", TaintEffect::NoSchedule),
    ("node.kubernetes.io/pid-pressure", TaintEffect::NoSchedule),
    ("node.kubernetes.io/unschedulable", TaintEffect::NoSchedule),
];
const HOST_NETWORK_TOLERATION: (&str, TaintEffect) =
    ("node.kubernetes.io/network-unavailable", TaintEffect::NoSchedule);

impl WorkloadObject {
    pub fn into_daemon_set(self, shared: &mut Shared) -> Result<DaemonSet, String> {
        let key = self.metadata.key();
        let mut spec = self.spec.template.to_spec(&key.namespace, PodOwner::DaemonSet)?;
        let added =
            DAEMON_TOLERATIONS.into_iter().chain(spec.host_network.then_some(HOST_NETWORK_TOLERATION));
        spec.tolerations.extend(added.map(|(key, effect)| Toleration {
            key: Some(key.to_owned()),
            value: None,
            effect: Some(effect),
        }));
        let labels = shared.labels.share(self.spec.template.metadata.labels);
        Ok(DaemonSet { key, labels, spec: shared.specs.share(spec), vpc_cni: None })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct BudgetObject {
    metadata: Metadata,
    spec: BudgetSpec,
    status: BudgetStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BudgetSpec {
    selector: Option<LabelSelector>,
    unhealthy_pod_eviction_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BudgetStatus {
    observed_generation: i64,
    disruptions_allowed: u32,
}

impl BudgetObject {
    pub fn to_model(&self) -> PodBudget {
        // The API server refuses evictions until the status has caught up with the spec.
        let is_current = self.status.observed_generation >= self.metadata.generation;
        PodBudget {
            key: self.metadata.key(),
            selector: LabelSelector::or_nothing(self.spec.selector.as_ref()),
            disruptions_allowed: if is_current { self.status.disruptions_allowed } else { 0 },
            always_evicts_unready: self.spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
        }
    }
}
