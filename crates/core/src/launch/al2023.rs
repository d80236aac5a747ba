//! Amazon Linux 2023 user data: the user's own MIME parts, then a NodeConfig for nodeadm.

use base64::{Engine, prelude::BASE64_STANDARD};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::{Registration, registration::Amounts};
use crate::model::{NodeClass, Taint, TaintEffect};

const NODE_CONFIG_TYPE: &str = "application/node.eks.aws";
const LABELS_FLAG: &str = "--node-labels=";

/// nodeadm merges NodeConfigs in order, so ours goes last and decides what the planner relies on.
pub fn user_data(node: &Registration, class: &NodeClass, own: &str) -> Result<String, String> {
    let mut parts = own_parts(own)?;
    parts.push(part(NODE_CONFIG_TYPE, &format!("{:#}", node_config(node, class))));
    Ok(multipart(&parts))
}

pub fn join(pieces: &[String]) -> Result<String, String> {
    let parts: Vec<Vec<String>> = pieces.iter().map(|piece| own_parts(piece)).collect::<Result<_, _>>()?;
    Ok(multipart(&parts.concat()))
}

fn multipart(parts: &[String]) -> String {
    // No part can contain a hash of itself.
    let boundary = hex::encode(&Sha256::digest(parts.concat())[..12]);
    let body = parts.iter().map(|part| format!("--{boundary}\n{part}\n")).join("");
    format!(
        "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"{boundary}\"\n\n{body}--{boundary}--\n"
    )
}

/// JSON is YAML too, and leaves no value open to a second reading.
fn node_config(node: &Registration, class: &NodeClass) -> Value {
    let taints = node.taints.iter().map(|it| json!({"key": it.key, "value": it.value, "effect": it.effect}));
    let mut config: Map<String, Value> = class.kubelet.other.clone().into_iter().collect();
    config.insert("maxPods".to_owned(), node.max_pods.into());
    config.insert("registerWithTaints".to_owned(), taints.collect());
    for (key, amounts) in [
        ("kubeReserved", &node.kube_reserved),
        ("systemReserved", &node.system_reserved),
        ("evictionHard", &node.eviction_hard),
    ] {
        if !amounts.is_empty() {
            config.insert(key.to_owned(), json!(amounts));
        }
    }
    let labels = node.labels.iter().map(|(key, value)| format!("{key}={value}")).join(",");
    let flags = Vec::from_iter((!labels.is_empty()).then(|| format!("{LABELS_FLAG}{labels}")));
    let mut spec = json!({
        "cluster": {
            "name": node.cluster,
            "apiServerEndpoint": node.endpoint,
            "certificateAuthority": node.certificate_authority,
            "cidr": node.service_cidr,
        },
        "kubelet": {"config": config, "flags": flags},
    });
    if class.instance_store_raid0 {
        spec["instance"] = json!({"localStorage": {"strategy": "RAID0"}});
    }
    json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec})
}

pub fn is_mime(text: &str) -> bool {
    let start = text.trim_start().split(':').next().unwrap_or_default();
    start.eq_ignore_ascii_case("MIME-Version") || start.eq_ignore_ascii_case("Content-Type")
}

/// The user's data as MIME parts, each with its headers.
pub fn own_parts(own: &str) -> Result<Vec<String>, String> {
    let own = own.trim_start();
    if own.is_empty() {
        return Ok(Vec::new());
    }
    if is_mime(own) {
        return mime_parts(own);
    }
    let content_type = if own.starts_with("#cloud-config") {
        "text/cloud-config"
    } else if own.starts_with("#cloud-boothook") {
        "text/cloud-boothook"
    } else if own.starts_with("#!") {
        "text/x-shellscript"
    } else if own.contains("node.eks.aws/") {
        NODE_CONFIG_TYPE
    } else {
        return Err("AL2023 would not run this userData; start a script with #!/bin/bash, or give a \
                    NodeConfig, #cloud-config or a MIME document"
            .to_owned());
    };
    Ok(vec![part(content_type, own)])
}

fn mime_parts(own: &str) -> Result<Vec<String>, String> {
    let message = mailparse::parse_mail(own.as_bytes())
        .map_err(|error| format!("userData is not valid MIME ({error}); check its headers"))?;
    let leaves = message.parts().filter(|it| it.subparts.is_empty() && !it.raw_bytes.trim_ascii().is_empty());
    leaves
        .map(|leaf| {
            if leaf.ctype.mimetype.starts_with("multipart/") {
                return Err("userData has no MIME part; start each with `--` and the boundary that its \
                            Content-Type names"
                    .to_owned());
            }
            Ok(String::from_utf8_lossy(leaf.raw_bytes).into_owned())
        })
        .collect()
}

fn part(content_type: &str, body: &str) -> String {
    // cloud-init garbles other characters in a part that is not encoded. nodeadm decodes nothing.
    if body.is_ascii() || content_type == NODE_CONFIG_TYPE {
        return format!("Content-Type: {content_type}\n\n{body}");
    }
    let encoded = body.as_bytes().chunks(57).map(|line| BASE64_STANDARD.encode(line)).join("\n");
    format!("Content-Type: {content_type}; charset=\"utf-8\"\nContent-Transfer-Encoding: base64\n\n{encoded}")
}

pub fn read(user_data: &str) -> Result<Registration, String> {
    #[derive(Deserialize)]
    struct NodeConfig {
        spec: Spec,
    }
    #[derive(Deserialize)]
    struct Spec {
        cluster: Cluster,
        kubelet: Kubelet,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Cluster {
        name: String,
        api_server_endpoint: String,
        certificate_authority: String,
        cidr: String,
    }
    #[derive(Deserialize)]
    struct Kubelet {
        config: Config,
        flags: Vec<String>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Config {
        max_pods: u32,
        register_with_taints: Vec<RawTaint>,
        kube_reserved: Amounts,
        #[serde(default)]
        system_reserved: Amounts,
        #[serde(default)]
        eviction_hard: Amounts,
    }
    #[derive(Deserialize)]
    struct RawTaint {
        key: String,
        value: String,
        effect: TaintEffect,
    }

    let message = mailparse::parse_mail(user_data.as_bytes()).map_err(|error| error.to_string())?;
    let last = message.subparts.iter().rfind(|part| part.ctype.mimetype == NODE_CONFIG_TYPE);
    let body = last.ok_or("the user data has no NodeConfig")?.get_body_raw().map_err(|it| it.to_string())?;
    let NodeConfig { spec: Spec { cluster, kubelet: Kubelet { config, flags } } } =
        serde_json::from_slice(&body).map_err(|error| format!("the NodeConfig is not whole: {error}"))?;
    let labels = flags.iter().filter_map(|flag| flag.strip_prefix(LABELS_FLAG)).flat_map(|it| it.split(','));
    let taints = config.register_with_taints.into_iter();
    Ok(Registration {
        cluster: cluster.name.into(),
        endpoint: cluster.api_server_endpoint,
        certificate_authority: cluster.certificate_authority,
        service_cidr: Some(cluster.cidr),
        labels: labels
            .filter_map(|it| it.split_once('='))
            .map(|(k, v)| (k.to_owned(), v.to_owned()))
            .collect(),
        taints: taints.map(|RawTaint { key, value, effect }| Taint { key, value, effect }).collect(),
        max_pods: config.max_pods,
        kube_reserved: config.kube_reserved,
        system_reserved: config.system_reserved,
        eviction_hard: config.eviction_hard,
    })
}
