//! Asking the API server afresh before a termination, since a watch can be behind without saying so.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use spotlevel_core::model::{InstanceId, NodeName, Pod, Uid};

use crate::{
    clock::Clock,
    cluster::{Cluster, ClusterError, ClusterResult},
};

/// Bounds the age of the API server's answers when they are acted on.
const CHECK_LIMIT: Duration = Duration::from_secs(10);

/// What the API server says just before a batch is terminated.
pub struct LastCheck {
    pub identity: ClusterResult<Uid>,
    pub instances: Vec<CheckedInstance>,
}

pub struct CheckedInstance {
    pub id: InstanceId,
    pub node: Option<NodeName>,
    pub pods: ClusterResult<Vec<Arc<Pod>>>,
}

pub async fn last_check(
    cluster: &dyn Cluster,
    clock: Clock,
    due: Vec<(InstanceId, Option<NodeName>)>,
) -> LastCheck {
    let silent = || ClusterError::Unavailable(format!("no answer in {}s", CHECK_LIMIT.as_secs()));
    let check = |(id, node): (InstanceId, Option<NodeName>)| async move {
        let pods = match &node {
            Some(node) => clock.within(CHECK_LIMIT, cluster.pods_on(node)).await,
            None => Some(Ok(Vec::new())),
        };
        CheckedInstance { id, node, pods: pods.unwrap_or_else(|| Err(silent())) }
    };
    let identity = clock.within(CHECK_LIMIT, cluster.identity());
    let (identity, instances) = futures::join!(identity, join_all(due.into_iter().map(check)));
    LastCheck { identity: identity.unwrap_or_else(|| Err(silent())), instances }
}
