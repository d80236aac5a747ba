//! Bottlerocket user data: the user's own TOML, with the settings that join the cluster laid over it.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use serde::Deserialize;
use serde_json::{Map, json};
use toml::{Table, Value};

use super::{Registration, registration::Amounts};
use crate::model::{Labels, NodeClass, Taint};

/// Bottlerocket's names for KubeletConfiguration fields. It does not boot with a setting that it does not know.
const KUBELET_SETTINGS: [(&str, &str); 7] = [
    ("clusterDNS", "cluster-dns-ip"),
    ("cpuCFSQuota", "cpu-cfs-quota-enforced"),
    ("evictionMaxPodGracePeriod", "eviction-max-pod-grace-period"),
    ("evictionSoft", "eviction-soft"),
    ("evictionSoftGracePeriod", "eviction-soft-grace-period"),
    ("imageGCHighThresholdPercent", "image-gc-high-threshold-percent"),
    ("imageGCLowThresholdPercent", "image-gc-low-threshold-percent"),
];

pub fn user_data(node: &Registration, class: &NodeClass, own: &str) -> Result<String, String> {
    let mut document = Table::new();
    if let Some(address) = node.service_cidr.as_deref().and_then(cluster_dns) {
        overlay(&mut document, table(json!({"settings": {"kubernetes": {"cluster-dns-ip": address}}}))?);
    }
    overlay(&mut document, own_settings(own)?);
    overlay(&mut document, table(json!({"settings": {"kubernetes": kubernetes(node, class)?}}))?);
    if class.instance_store_raid0 {
        let storage = json!({"mode": "always", "essential": true, "commands": [
            ["apiclient", "ephemeral-storage", "init"],
            ["apiclient", "ephemeral-storage", "bind", "--dirs", "/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods"],
        ]});
        overlay(
            &mut document,
            table(json!({"settings": {"bootstrap-commands": {"000-local-disks": storage}}}))?,
        );
    }
    toml::to_string(&document).map_err(|error| error.to_string())
}

pub fn join(pieces: &[String]) -> Result<String, String> {
    let mut document = Table::new();
    for piece in pieces {
        overlay(&mut document, own_settings(piece)?);
    }
    toml::to_string(&document).map_err(|error| error.to_string())
}

pub fn own_settings(own: &str) -> Result<Table, String> {
    own.parse().map_err(|error: toml::de::Error| {
        format!("userData is not TOML, which is all that Bottlerocket reads: {}", error.message())
    })
}

pub fn setting_name(kubelet_field: &str) -> Result<&'static str, String> {
    let known = KUBELET_SETTINGS.iter().find(|(field, _)| *field == kubelet_field);
    known.map(|(_, setting)| *setting).ok_or_else(|| {
        format!("kubelet setting {kubelet_field} is not passed to Bottlerocket; set it in userData instead")
    })
}

fn kubernetes(node: &Registration, class: &NodeClass) -> Result<Map<String, serde_json::Value>, String> {
    let mut taints: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for taint in &node.taints {
        taints.entry(&taint.key).or_default().push(format!("{}:{}", taint.value, taint.effect));
    }
    let mut settings = Map::new();
    for (field, value) in &class.kubelet.other {
        settings.insert(setting_name(field)?.to_owned(), value.clone());
    }
    let ours = [
        ("cluster-name", json!(node.cluster)),
        ("api-server", json!(node.endpoint)),
        ("cluster-certificate", json!(node.certificate_authority)),
        ("max-pods", json!(node.max_pods)),
        ("node-labels", json!(node.labels)),
        ("node-taints", json!(taints)),
        ("kube-reserved", json!(node.kube_reserved)),
        ("system-reserved", json!(node.system_reserved)),
        ("eviction-hard", json!(node.eviction_hard)),
    ];
    let given = ours.into_iter().filter(|(_, value)| !value.as_object().is_some_and(Map::is_empty));
    settings.extend(given.map(|(key, value)| (key.to_owned(), value)));
    Ok(settings)
}

fn table(value: serde_json::Value) -> Result<Table, String> {
    Table::deserialize(value).map_err(|error| format!("a kubelet setting has no TOML form: {error}"))
}

fn overlay(base: &mut Table, top: Table) {
    for (key, value) in top {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(below)), Value::Table(above)) => overlay(below, above),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

/// EKS gives CoreDNS the tenth address of the service range.
fn cluster_dns(service_cidr: &str) -> Option<IpAddr> {
    Some(match service_cidr.split_once('/')?.0.parse().ok()? {
        IpAddr::V4(base) => Ipv4Addr::from_bits(base.to_bits().checked_add(10)?).into(),
        IpAddr::V6(base) => Ipv6Addr::from_bits(base.to_bits().checked_add(10)?).into(),
    })
}

pub fn read(user_data: &str) -> Result<Registration, String> {
    #[derive(Deserialize)]
    struct Document {
        settings: Settings,
    }
    #[derive(Deserialize)]
    struct Settings {
        kubernetes: Kubernetes,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Kubernetes {
        cluster_name: String,
        api_server: String,
        cluster_certificate: String,
        max_pods: u32,
        node_taints: BTreeMap<String, Vec<String>>,
        kube_reserved: Amounts,
        #[serde(default)]
        node_labels: Labels,
        #[serde(default)]
        system_reserved: Amounts,
        #[serde(default)]
        eviction_hard: Amounts,
    }

    let Document { settings: Settings { kubernetes } } = toml::from_str(user_data)
        .map_err(|error| format!("the user data joins no cluster: {}", error.message()))?;
    let mut taints = Vec::new();
    for (key, entries) in &kubernetes.node_taints {
        for entry in entries {
            let (value, effect) =
                entry.split_once(':').ok_or_else(|| format!("taint {key} has no effect"))?;
            taints.push(Taint { key: key.clone(), value: value.to_owned(), effect: effect.parse()? });
        }
    }
    Ok(Registration {
        cluster: kubernetes.cluster_name.into(),
        endpoint: kubernetes.api_server,
        certificate_authority: kubernetes.cluster_certificate,
        service_cidr: None,
        labels: kubernetes.node_labels,
        taints,
        max_pods: kubernetes.max_pods,
        kube_reserved: kubernetes.kube_reserved,
        system_reserved: kubernetes.system_reserved,
        eviction_hard: kubernetes.eviction_hard,
    })
}
