//! The Cluster seam on kube. No Kubernetes type leaves this module.

mod api;
mod benchmark_pod;
mod daemon_service;
mod follow;
mod kind;
mod lease;
mod listing;
mod proxy;
mod resource;
mod rights;
mod seam;
mod watch;

use std::sync::Arc;

pub use api::ClusterChoice;
pub use daemon_service::DaemonService;
pub use listing::{Listing, list_once};
pub use resource::Right;
pub use rights::missing_rights;
pub use seam::KubeCluster;
use spotlevel_config::ControlNamespace;
use spotlevel_engine::cluster::{Cluster, ClusterResult};

/// From `KUBECONFIG` or the service account. Fails unless the API server answers.
pub async fn connect(namespace: &ControlNamespace) -> ClusterResult<Arc<dyn Cluster>> {
    Ok(Arc::new(KubeCluster::connect(&ClusterChoice::default(), namespace).await?))
}
