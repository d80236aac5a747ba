//! Raw calls as the cluster's admin. They share no code with spotlevel's own.

use std::path::Path;

use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Map, Value, json};
use spotlevel_core::model::{Node, Resources};

pub const NODES: &str = "/api/v1/nodes";

#[derive(Clone)]
pub struct Admin(kube::Client);

impl Admin {
    pub async fn connect(kubeconfig: &Path) -> Self {
        let _already_installed = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let file = Kubeconfig::read_from(kubeconfig).unwrap();
        let config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.unwrap();
        Self(config.try_into().unwrap())
    }

    /// A PATCH is a merge patch. A null body is none.
    pub async fn call(&self, method: &str, path: &str, body: &Value) -> Result<Value, String> {
        let format = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let bytes = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = hyper::Request::builder().method(method).uri(path).header("content-type", format);
        let answer = self.0.request_text(request.body(bytes).unwrap()).await;
        Ok(serde_json::from_str(&answer.map_err(|error| format!("{method} {path}: {error}"))?).unwrap())
    }
}

/// The object that a kubelet would register for this node, Ready from now.
pub fn node_object(node: &Node) -> Value {
    let taints: Vec<_> = (node.taints.iter())
        .map(|taint| json!({"key": taint.key, "value": taint.value, "effect": taint.effect}))
        .collect();
    let zone = node.zone().unwrap_or_default();
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": node.name, "labels": node.labels, "annotations": node.annotations},
        "spec": {
            "providerID": node.instance.as_ref().map(|id| format!("aws:///{zone}/{id}")),
            "taints": taints,
            "unschedulable": node.cordoned,
        },
        "status": {
            "capacity": quantities(&node.capacity),
            "allocatable": quantities(&node.allocatable),
            "conditions": [ready_condition()],
        },
    })
}

pub fn ready_condition() -> Value {
    json!({"type": "Ready", "status": "True", "lastTransitionTime": format!("{:.0}", jiff::Timestamp::now())})
}

fn quantities(resources: &Resources) -> Map<String, Value> {
    let whole = ["memory", "ephemeral-storage", "pods"]
        .into_iter()
        .chain(resources.extended.keys().map(|it| it.as_str()));
    whole
        .map(|name| (name.to_owned(), resources.get(name).to_string().into()))
        .chain([("cpu".to_owned(), format!("{}m", resources.cpu_millis).into())])
        .collect()
}
