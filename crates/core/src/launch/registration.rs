//! What user data tells a kubelet, whichever image family it is written for.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{check_label_key, check_label_value, kubelet_may_set};
use crate::model::{
    ClusterInfo, ClusterName, InstanceType, Labels, MIB, NodeClass, Pool, ResolvedClass, ResourceName, Taint,
    labels,
};

/// EKS's thresholds. A kubelet that is given one threshold drops its defaults for the others.
const USUAL_EVICTION: [(&str, &str); 3] =
    [("memory.available", "100Mi"), ("nodefs.available", "10%"), ("nodefs.inodesFree", "5%")];

/// Resource name to Kubernetes quantity, or eviction signal to threshold.
pub(super) type Amounts = BTreeMap<String, String>;

pub struct NodeLaunch<'a> {
    pub cluster: &'a ClusterName,
    pub info: &'a ClusterInfo,
    pub pool: &'a Pool,
    pub class: &'a NodeClass,
    pub resolved: &'a ResolvedClass,
    /// Any type of the fleet, since they share the image, vCPUs, pod limit and reservations.
    pub instance_type: &'a InstanceType,
    /// Those that hold for every node of this template. Any that a kubelet may not set is left out.
    pub labels: &'a Labels,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Registration {
    pub cluster: ClusterName,
    pub endpoint: String,
    /// Base64.
    pub certificate_authority: String,
    /// Bottlerocket is not told this.
    pub service_cidr: Option<String>,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub max_pods: u32,
    /// Quantities as Kubernetes writes them.
    pub kube_reserved: BTreeMap<String, String>,
    pub system_reserved: BTreeMap<String, String>,
    /// Empty leaves the image's own thresholds.
    pub eviction_hard: BTreeMap<String, String>,
}

impl Registration {
    pub(super) fn of(launch: &NodeLaunch<'_>) -> Result<Self, String> {
        let NodeLaunch { info, class, instance_type, .. } = launch;
        for (key, value) in [
            ("endpoint", &info.endpoint),
            ("certificateAuthority", &info.certificate_authority),
            ("serviceCidr", &info.service_cidr),
        ] {
            if value.is_empty() {
                return Err(format!("a node cannot join without the cluster's {key}; set cluster.{key}"));
            }
        }
        let reserved = class.kube_reserved(instance_type);
        let reserved_names = ["cpu", "memory", "ephemeral-storage"]
            .into_iter()
            .chain(reserved.extended.keys().map(ResourceName::as_str));
        let kubelet = class.effective_kubelet();
        let mut eviction_hard = kubelet.eviction_hard.clone();
        if !eviction_hard.is_empty() {
            for (signal, threshold) in USUAL_EVICTION {
                eviction_hard.entry(signal.to_owned()).or_insert_with(|| threshold.to_owned());
            }
        }
        Ok(Self {
            cluster: launch.cluster.clone(),
            endpoint: info.endpoint.clone(),
            // A YAML block scalar ends in a newline, which is not base64.
            certificate_authority: info.certificate_authority.trim().to_owned(),
            service_cidr: Some(info.service_cidr.clone()),
            labels: settable(launch.labels),
            taints: taints(launch)?,
            max_pods: class.max_pods(instance_type),
            kube_reserved: reserved_names.map(|name| quantity(name, reserved.get(name))).collect(),
            system_reserved: kubelet
                .system_reserved
                .iter()
                .map(|(name, amount)| quantity(name.as_str(), *amount))
                .collect(),
            eviction_hard,
        })
    }
}

/// Valid labels hold no space, comma or quote, so none can break out of the kubelet's command line.
fn settable(all: &Labels) -> Labels {
    let mut labels = all.clone();
    labels.retain(|key, value| {
        kubelet_may_set(key) && check_label_key(key).is_ok() && check_label_value(value).is_ok()
    });
    labels
}

/// The API server refuses a Node with two taints of one key and effect.
fn taints(launch: &NodeLaunch<'_>) -> Result<Vec<Taint>, String> {
    let unregistered = Taint::no_schedule(labels::UNREGISTERED_TAINT);
    let all = launch.pool.taints.iter().chain(&launch.pool.startup_taints).chain([&unregistered]);
    all.unique_by(|taint| (&taint.key, taint.effect))
        .sorted()
        .map(|taint| check_label_key(&taint.key).and(check_label_value(&taint.value)).map(|()| taint.clone()))
        .collect()
}

fn quantity(resource: &str, amount: i64) -> (String, String) {
    let text = match resource {
        "cpu" => format!("{amount}m"),
        "memory" | "ephemeral-storage" if amount % MIB == 0 => format!("{}Mi", amount / MIB),
        _ => amount.to_string(),
    };
    (resource.to_owned(), text)
}
