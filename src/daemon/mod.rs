//! The daemon: one task that owns all state, the same in production and in simulation.

use std::sync::Arc;

use futures::stream::BoxStream;
use tokio::sync::{mpsc, watch};

use crate::{
    clock::Clock,
    cloud::{Cloud, CloudError},
    cluster::{Cluster, ClusterError},
    config::{Config, ConfigError},
    model::ReplicaName,
    status::{Decision, Status},
};

pub struct Daemon {
    pub config: Arc<Config>,
    pub reloads: BoxStream<'static, Result<Config, ConfigError>>,
    pub cloud: Arc<dyn Cloud>,
    /// Needed where [`crate::config::Settings::needs_cluster`] says so.
    pub cluster: Option<Arc<dyn Cluster>>,
    /// A virtual clock marks the run as simulated, and keeps planning on the daemon's own task.
    pub clock: Clock,
    pub seed: u64,
    pub replica: ReplicaName,
    pub dry_run: bool,
    /// Not kept up while nobody listens.
    pub status: watch::Sender<Arc<Status>>,
    /// Gets every decision, in order.
    pub journal: Option<mpsc::UnboundedSender<Decision>>,
}

#[derive(Debug, thiserror::Error)]
pub enum DaemonError {
    #[error(transparent)]
    Cloud(#[from] CloudError),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
}

impl Daemon {
    /// Runs until `shutdown`. Dropping the future is a crash.
    pub async fn run(self, _shutdown: impl Future<Output = ()> + Send) -> Result<(), DaemonError> {
        todo!()
    }
}
