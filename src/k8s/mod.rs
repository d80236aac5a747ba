//! The Cluster seam on kube. No Kubernetes type leaves this module.

mod kind;
mod manifest;
mod objects;

use std::sync::Arc;

pub use manifest::ManifestReader;

use crate::{
    cluster::{Cluster, ClusterResult},
    config::ControlNamespace,
};

/// From `KUBECONFIG` or the service account. Fails unless the API server answers.
pub async fn connect(_namespace: &ControlNamespace) -> ClusterResult<Arc<dyn Cluster>> {
    todo!()
}
