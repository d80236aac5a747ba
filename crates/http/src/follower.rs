//! A follower knows nothing, so it passes API requests to the leader. A Service may then pick either replica.

use std::net::SocketAddr;

use axum::{
    Json,
    extract::{Request, State},
    http::{StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use spotlevel_core::model::ReplicaName;
use spotlevel_engine::status::Status;

use super::{
    Access, ApiError, Live,
    client::{self, Asker, FORWARDED},
};

/// A replica that can be reached ends its name with `@ADDRESS`.
fn address_of(replica: &ReplicaName) -> Option<SocketAddr> {
    replica.as_str().rsplit_once('@')?.1.parse().ok()
}

pub async fn forward(State((live, access)): State<(Live, Access)>, request: Request, next: Next) -> Response {
    let status = live.now();
    let may_forward = !status.leader && !request.headers().contains_key(FORWARDED);
    if let Some(address) = status.lease_holder.as_ref().filter(|_| may_forward).and_then(address_of)
        && let Some(target) = request.uri().path_and_query()
        && let Ok(uri) = format!("http://{address}{target}").parse()
    {
        match client::fetch(uri, Asker::Follower, access.bearer().await).await {
            Ok(reply) => {
                let content_type = reply.content_type.map(|value| [(header::CONTENT_TYPE, value)]);
                return (reply.code, content_type, reply.body).into_response();
            }
            Err(error) => tracing::debug!(%address, %error, "the leader did not answer"),
        }
    }
    next.run(request).await
}

/// For a route that only the leader can answer, where the leader could not be asked.
pub fn refusal(status: &Status) -> Response {
    (StatusCode::SERVICE_UNAVAILABLE, Json(ApiError { error: where_to_ask(status) })).into_response()
}

pub fn where_to_ask(status: &Status) -> String {
    match &status.lease_holder {
        Some(leader) => format!("this replica is a follower and cannot reach the leader; ask {leader}"),
        None => "this replica is not the leader, and knows of none yet; try again shortly".to_owned(),
    }
}
