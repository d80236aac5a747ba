//! Watches that expire, fail or hold what cannot be read, against a scripted API server.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::{Duration, Instant},
};

use axum::{
    Router,
    extract::{Query, State},
    http::StatusCode,
    routing::get,
};
use futures::StreamExt;
use serde_json::{Value, json};
use spotlevel_config::{ControlNamespace, WatchScope, kubernetes::Kind};
use spotlevel_core::model::Change;
use spotlevel_engine::cluster::{Cluster, ClusterError, ClusterEvent, Doubt};
use spotlevel_k8s::{ClusterChoice, KubeCluster};

use super::commands::kubeconfig_for;

type Parameters = Query<BTreeMap<String, String>>;
/// Answers a watch of the Nodes from this revision.
type Script = fn(u32) -> (StatusCode, String);

/// The nth list is at revision n and holds only `node-n`.
async fn nodes(
    State((lists, script)): State<(Arc<AtomicU32>, Script)>,
    Query(query): Parameters,
) -> (StatusCode, String) {
    if let Some(revision) = query.get("resourceVersion") {
        return script(revision.parse().unwrap());
    }
    let nth = lists.fetch_add(1, Ordering::Relaxed) + 1;
    let node = json!({"metadata": {"name": format!("node-{nth}")}});
    (StatusCode::OK, json!({"metadata": {"resourceVersion": nth.to_string()}, "items": [node]}).to_string())
}

async fn nothing(Query(query): Parameters) -> &'static str {
    if query.contains_key("watch") { "" } else { r#"{"metadata": {"resourceVersion": "1"}}"# }
}

fn failure(code: u16) -> Value {
    json!({"kind": "Status", "status": "Failure", "message": "scripted", "code": code})
}

fn event(kind: &str, object: &Value) -> (StatusCode, String) {
    (StatusCode::OK, format!("{}\n", json!({"type": kind, "object": object})))
}

/// The first things that the watch says about Nodes.
async fn hear(count: usize, script: Script) -> String {
    let _already_installed = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let folder = tempfile::tempdir().unwrap();
    let kubeconfig = kubeconfig_for(&format!("http://{}", listener.local_addr().unwrap()), folder.path());
    let app = Router::new()
        .route("/api/v1/nodes", get(nodes))
        .fallback(nothing)
        .with_state((Arc::default(), script));
    tokio::spawn(async { axum::serve(listener, app).await });

    let choice = ClusterChoice { kubeconfig: Some(kubeconfig), context: None };
    let cluster = KubeCluster::connect(&choice, &ControlNamespace::default()).await.unwrap();
    let heard = cluster.watch(WatchScope::Nodes).filter_map(async |event| {
        Some(match event {
            ClusterEvent::Changed(Change::Node(name, Some(_))) => format!("+{name}"),
            ClusterEvent::Changed(Change::Node(name, None)) => format!("-{name}"),
            ClusterEvent::Current(Kind::Node) => "current".to_owned(),
            ClusterEvent::Unknown(_, Doubt::Listing) => "listing".to_owned(),
            ClusterEvent::Unknown(_, Doubt::Failing(ClusterError::Denied(_))) => "denied".to_owned(),
            ClusterEvent::Unknown(_, Doubt::Failing(error)) => format!("({error})"),
            ClusterEvent::Unknown(_, Doubt::Unreadable(cause)) => format!("?{}", cause.split(':').next()?),
            _ => return None,
        })
    });
    tokio::time::timeout(Duration::from_secs(60), heard.take(count).collect::<Vec<_>>())
        .await
        .unwrap()
        .join(" ")
}

#[tokio::test]
async fn a_kind_is_unknown_from_its_watchs_expiry_until_the_new_list_is_whole() {
    // A server says so in one of two ways.
    let script: Script = |revision| match revision {
        1 => event("ERROR", &failure(410)),
        2 => (StatusCode::GONE, failure(410).to_string()),
        _ => (StatusCode::OK, String::new()),
    };
    assert_eq!(hear(8, script).await, "+node-1 current listing +node-2 -node-1 +node-3 -node-2 current");
}

#[tokio::test]
async fn a_denial_is_reported_and_outlived() {
    let script: Script = |revision| match revision {
        1 => (StatusCode::FORBIDDEN, failure(403).to_string()),
        _ => (StatusCode::OK, String::new()),
    };
    assert_eq!(hear(5, script).await, "+node-1 denied +node-2 -node-1 current");
}

#[tokio::test]
async fn a_watch_that_keeps_failing_says_so_and_lists_less_and_less_often() {
    let began = Instant::now();
    let heard = hear(16, |_| event("ERROR", &failure(500))).await;
    assert!(
        heard.starts_with("+node-1 current (`watch nodes` broke off with 500: scripted) +node-2"),
        "{heard}"
    );
    // A slow machine can only add to the four waits, which are at least 0.25 s and then double.
    assert!(heard.ends_with("+node-5") && began.elapsed() >= Duration::from_millis(3750), "{heard}");
}

#[tokio::test]
async fn an_object_that_cannot_be_read_is_unknown_and_not_gone() {
    let script: Script = |revision| {
        let metadata = json!({"name": "node-1", "resourceVersion": (revision + 1).to_string()});
        let taints =
            if revision == 1 { json!([{"key": "a", "effect": "FromALaterKubernetes"}]) } else { json!([]) };
        event("MODIFIED", &json!({"metadata": metadata, "spec": {"taints": taints}}))
    };
    assert_eq!(hear(5, script).await, "+node-1 current ?node-1 +node-1 current");
}
