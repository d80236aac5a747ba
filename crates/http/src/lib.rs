//! The read-only HTTP routes.

mod access;
mod api;
pub mod client;
mod follower;
mod history;
mod live;
mod node;
mod page;
mod server;
pub mod telemetry;
mod thread;
pub mod webhook;

use std::sync::Arc;

pub use access::{Access, PROXIED_AUTHORIZATION, TokenFile, bearer};
pub use api::{ApiError, Explanation, LiveWeights, Overview};
use axum::{
    Json, Router,
    extract::{Path, State},
    http::{HeaderValue, StatusCode, header},
    middleware,
    response::{IntoResponse, Response},
    routing::get,
};
pub use follower::where_to_ask;
use live::Live;
pub use node::NodeExplanation;
pub use server::MOST_CONNECTIONS;
use spotlevel_core::model::ObjectKey;
use spotlevel_engine::status::Status;
pub use thread::Server;
use tokio::{net::TcpListener, sync::watch};

/// Serves on the caller's runtime until dropped.
pub async fn serve(listener: TcpListener, status: watch::Receiver<Arc<Status>>, access: Access) {
    let live = Live(status);
    let forward = middleware::from_fn_with_state((live.clone(), access.clone()), follower::forward);
    let routes = Router::new()
        .route("/api/v1/status", get(overview))
        .route("/api/v1/explain/{namespace}/{pod}", get(explain))
        .route("/api/v1/nodes/{name}", get(node::explain))
        .route_layer(forward.clone())
        .route("/", get(page::show))
        // Covers the routes above, and runs before a follower lends a request its own token.
        .route_layer(middleware::from_fn_with_state(access, access::guard))
        .route("/api/v1/history", get(history::show).route_layer(forward.clone()))
        .route("/api/v1/weights", get(weights).route_layer(forward))
        .route("/metrics", get(metrics))
        .route("/-/healthy", get(healthy))
        .route("/-/ready", get(ready))
        .fallback((
            StatusCode::NOT_FOUND,
            "Not found. Try /, /metrics, /api/v1/status, /api/v1/weights or /api/v1/history.\n",
        ))
        .layer(middleware::map_response(with_common_headers))
        .with_state(live);
    server::accept(listener, routes).await;
}

async fn with_common_headers(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

async fn overview(State(live): State<Live>) -> Json<Overview> {
    Json(Overview::of(&live.now()))
}

async fn weights(State(live): State<Live>) -> Response {
    let status = live.now();
    if !status.leader {
        return follower::refusal(&status);
    }
    Json(LiveWeights::of(&status)).into_response()
}

async fn explain(State(live): State<Live>, Path((namespace, pod)): Path<(String, String)>) -> Response {
    let status = live.now();
    if !status.leader {
        return follower::refusal(&status);
    }
    Json(Explanation::of(&status, ObjectKey::new(namespace, pod))).into_response()
}

async fn metrics(State(live): State<Live>) -> impl IntoResponse {
    let content_type = format!("{}; charset=utf-8", prometheus::TEXT_FORMAT);
    ([(header::CONTENT_TYPE, content_type)], telemetry::metrics_text(&live.now()))
}

/// Trouble with AWS or the cluster does not count, because a restart would not mend it.
async fn healthy(State(live): State<Live>) -> (StatusCode, &'static str) {
    match live.0.has_changed() {
        Ok(_) => (StatusCode::OK, "healthy\n"),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "the daemon has stopped\n"),
    }
}

async fn ready(State(live): State<Live>) -> (StatusCode, &'static str) {
    if live.now().ready {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
    }
}
