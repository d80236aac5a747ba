//! The Cluster seam on kube. No Kubernetes type leaves this module.

use std::sync::Arc;

use crate::{
    cluster::{Cluster, ClusterResult},
    config::ControlNamespace,
    model::Change,
};

/// From `KUBECONFIG` or the service account. Fails unless the API server answers.
pub async fn connect(_namespace: &ControlNamespace) -> ClusterResult<Arc<dyn Cluster>> {
    todo!()
}

/// Reads manifests for offline planning, sharing one spec between pods that are alike.
#[derive(Default)]
pub struct ManifestReader;

impl ManifestReader {
    /// A workload gives its pods, named `NAME-0`, `NAME-1` and so on, as unschedulable.
    /// `None` is a kind that planning has no use for.
    pub fn read(&mut self, _object: serde_json::Value) -> Result<Option<Vec<Change>>, String> {
        todo!()
    }
}
