//! A watch whose revision has expired, against a scripted API server, since a real one takes minutes to forget.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use axum::{
    Router,
    extract::{Query, State},
    http::StatusCode,
    routing::get,
};
use futures::StreamExt;
use serde_json::json;
use spotlevel_config::{ControlNamespace, WatchScope};
use spotlevel_core::model::Change;
use spotlevel_engine::cluster::{Cluster, ClusterEvent};
use spotlevel_k8s::{ClusterChoice, KubeCluster};

use super::commands::kubeconfig_for;

type Parameters = Query<BTreeMap<String, String>>;

/// The nth list is at revision n and holds only `node-n`. The first two expire, each in one of the server's two ways.
async fn nodes(State(lists): State<Arc<AtomicU32>>, Query(query): Parameters) -> (StatusCode, String) {
    let expired = json!({"kind": "Status", "status": "Failure", "reason": "Expired", "message": "too old", "code": 410});
    match query.get("resourceVersion").map(String::as_str) {
        None => {
            let nth = lists.fetch_add(1, Ordering::Relaxed) + 1;
            let node = json!({"metadata": {"name": format!("node-{nth}")}});
            let list = json!({"metadata": {"resourceVersion": nth.to_string()}, "items": [node]});
            (StatusCode::OK, list.to_string())
        }
        Some("1") => (StatusCode::OK, format!("{}\n", json!({"type": "ERROR", "object": expired}))),
        Some("2") => (StatusCode::GONE, expired.to_string()),
        Some(_) => (StatusCode::OK, String::new()),
    }
}

async fn nothing(Query(query): Parameters) -> &'static str {
    if query.contains_key("watch") { "" } else { r#"{"metadata": {"resourceVersion": "1"}}"# }
}

#[tokio::test]
async fn an_expired_watch_lists_again_and_reports_what_vanished_without_an_outage() {
    let _already_installed = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let folder = tempfile::tempdir().unwrap();
    let kubeconfig = kubeconfig_for(&format!("http://{}", listener.local_addr().unwrap()), folder.path());
    let app = Router::new().route("/api/v1/nodes", get(nodes)).fallback(nothing).with_state(Arc::default());
    tokio::spawn(async { axum::serve(listener, app).await });

    let choice = ClusterChoice { kubeconfig: Some(kubeconfig), context: None };
    let cluster = KubeCluster::connect(&choice, &ControlNamespace::default()).await.unwrap();
    let changes = cluster.watch(WatchScope::Nodes).filter_map(async |event| match event {
        ClusterEvent::Changed(Change::Node(name, Some(_))) => Some(format!("+{name}")),
        ClusterEvent::Changed(Change::Node(name, None)) => Some(format!("-{name}")),
        ClusterEvent::Stale(error) => Some(error.to_string()),
        _ => None,
    });
    let first = tokio::time::timeout(Duration::from_secs(180), changes.take(5).collect::<Vec<_>>()).await;
    assert_eq!(first.unwrap(), ["+node-1", "+node-2", "-node-1", "+node-3", "-node-2"]);
}
