//! `/api/v1/nodes/NAME`: why a node is there, and whether it is leaving.

use axum::{
    Json,
    extract::{Path, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spotlevel_core::model::{Brake, Node, NodeName, Offering, PoolName, labels};
use spotlevel_engine::status::{DrainReport, Status};

use crate::{ApiError, Live, follower};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeExplanation {
    pub now: Timestamp,
    pub simulated: bool,
    pub node: NodeName,
    pub created: Timestamp,
    /// spotlevel's provisioner launched it.
    pub own: bool,
    /// spotlevel's or Karpenter's.
    pub pool: Option<PoolName>,
    pub offering: Option<Offering>,
    pub launch_reason: Option<String>,
    pub do_not_disrupt: bool,
    /// Set while it is on its way out, or should be and is held.
    pub removal: Option<DrainReport>,
    /// The pauses and retirements that cover its pool.
    pub brakes: Vec<Brake>,
}

impl NodeExplanation {
    fn of(status: &Status, node: &Node) -> Self {
        let pool = node.label(labels::POOL).or(node.label(labels::KARPENTER_POOL)).map(PoolName::from);
        let covers =
            |brake: &&Brake| brake.zone().is_none() && pool.as_ref().is_some_and(|it| brake.covers(it));
        let mut drains = status.provisioner.iter().flat_map(|report| &report.drains);
        Self {
            now: status.now,
            simulated: status.simulated,
            node: node.name.clone(),
            created: node.created,
            own: node.labels.contains_key(labels::POOL),
            offering: node.offering(),
            launch_reason: node.annotations.get(labels::LAUNCH_REASON_ANNOTATION).cloned(),
            do_not_disrupt: node.do_not_disrupt(),
            removal: drains.find(|drain| drain.node == node.name).cloned(),
            brakes: status.brakes.iter().filter(covers).cloned().collect(),
            pool,
        }
    }
}

pub async fn explain(State(live): State<Live>, Path(name): Path<NodeName>) -> Response {
    let status = live.now();
    if !status.leader {
        return follower::refusal(&status);
    }
    if let Some(node) = status.nodes.iter().find(|node| node.name == name) {
        return Json(NodeExplanation::of(&status, node)).into_response();
    }
    let error = match status.nodes.is_empty() {
        true => "the daemon sees no Node at all\n  fix: set cluster.observe, and see `spotlevel status` for problems".to_owned(),
        false => format!("the daemon sees no Node named {name}\n  fix: take the name from `kubectl get nodes`; if it has gone, `kubectl events -n default --for node/{name}` says why"),
    };
    (StatusCode::NOT_FOUND, Json(ApiError { error })).into_response()
}
