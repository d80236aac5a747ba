//! The labels that a workload's controller gives its pods, for planning without a cluster.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use spotlevel_core::model::{Labels, ObjectKey};

/// The keys whose value tells one revision or run of a workload from another.
pub fn revision_keys(kind: &str) -> &'static [&'static str] {
    match kind {
        "Deployment" => &["pod-template-hash"],
        "Rollout" => &["rollouts-pod-template-hash"],
        "StatefulSet" => &["controller-revision-hash"],
        "Job" | "CronJob" => &["controller-uid", "batch.kubernetes.io/controller-uid"],
        _ => &[],
    }
}

/// Those that all replicas share. The revision is made up, and differs between workloads.
pub fn of_workload(kind: &str, workload: &ObjectKey) -> Labels {
    let revision = format!("{:08x}", FixedState::default().hash_one((kind, workload)));
    let revisions = revision_keys(kind).iter().map(|key| (*key, revision.clone()));
    let names: &[&str] =
        if kind.ends_with("Job") { &["job-name", "batch.kubernetes.io/job-name"] } else { &[] };
    let names = names.iter().map(|key| (*key, workload.name.to_string()));
    revisions.chain(names).map(|(key, value)| (key.to_owned(), value)).collect()
}

pub fn of_replica(kind: &str, is_indexed: bool, pod: &ObjectKey, ordinal: u64) -> Vec<(String, String)> {
    let ordinal = |key: &str| (key.to_owned(), ordinal.to_string());
    match kind {
        "StatefulSet" => vec![
            ("statefulset.kubernetes.io/pod-name".to_owned(), pod.name.to_string()),
            ordinal("apps.kubernetes.io/pod-index"),
        ],
        _ if is_indexed => vec![ordinal("batch.kubernetes.io/job-completion-index")],
        _ => Vec::new(),
    }
}
