//! What a pod asks of a node, as the API server defaults it and kube-scheduler totals it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use spotlevel_core::model::{Resources, parse_quantity};

/// Unlike [`Resources`], this tells an amount of zero from one that is not given.
#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, Value>")]
pub struct Amounts(BTreeMap<String, i64>);

impl TryFrom<BTreeMap<String, Value>> for Amounts {
    type Error = String;

    fn try_from(quantities: BTreeMap<String, Value>) -> Result<Self, String> {
        let amounts = quantities.into_iter().map(|(name, quantity)| {
            let amount = match quantity {
                Value::String(text) => parse_quantity(&name, &text),
                unquoted => parse_quantity(&name, &unquoted.to_string()),
            }?;
            Ok((name, amount))
        });
        amounts.collect::<Result<_, _>>().map(Self)
    }
}

impl Amounts {
    pub fn to_model(&self) -> Resources {
        let mut resources = Resources::default();
        for (name, amount) in self.0.iter().filter(|(_, amount)| **amount != 0) {
            resources.set(name, *amount);
        }
        resources
    }

    fn merge(&mut self, other: &Self, combine: fn(i64, i64) -> i64) {
        for (name, amount) in &other.0 {
            let own = self.0.entry(name.clone()).or_default();
            *own = combine(*own, *amount);
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Requirements {
    requests: Amounts,
    limits: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    name: String,
    resources: Requirements,
    restart_policy: String,
    pub ports: Vec<Port>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    pub container_port: u16,
    pub host_port: u16,
    #[serde(rename = "hostIP")]
    pub host_ip: String,
    pub protocol: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    name: String,
    resources: Option<Requirements>,
    allocated_resources: Amounts,
}

/// What the kubelet has granted, which differs from the spec during a resize in place.
#[derive(Default)]
pub struct Granted<'a> {
    pub containers: Vec<&'a ContainerStatus>,
    pub resize_is_infeasible: bool,
}

impl Container {
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }

    /// A limit stands in for a missing request.
    fn asks(&self) -> Amounts {
        let mut asked = self.resources.limits.clone();
        asked.merge(&self.resources.requests, |_, request| request);
        asked
    }

    fn holds(&self, granted: &Granted<'_>) -> Amounts {
        let status = granted.containers.iter().find(|status| status.name == self.name);
        let Some(ContainerStatus { resources: Some(actual), allocated_resources, .. }) = status else {
            return self.asks();
        };
        let mut held = if granted.resize_is_infeasible { Amounts::default() } else { self.asks() };
        held.merge(&actual.requests, i64::max);
        held.merge(allocated_resources, i64::max);
        held
    }
}

/// The most that the containers hold at once. Each init container runs beside the sidecars listed before it.
pub fn peak(init_containers: &[Container], containers: &[Container], granted: &Granted<'_>) -> Amounts {
    let (mut peak, mut running) = (Amounts::default(), Amounts::default());
    for init in init_containers {
        if init.is_sidecar() {
            running.merge(&init.holds(granted), i64::saturating_add);
        } else {
            let mut meanwhile = init.asks();
            meanwhile.merge(&running, i64::saturating_add);
            peak.merge(&meanwhile, i64::max);
        }
    }
    for container in containers {
        running.merge(&container.holds(granted), i64::saturating_add);
    }
    peak.merge(&running, i64::max);
    peak
}

/// A pod-level request replaces the containers' total. A pod-level limit stands in where neither is given,
/// and always for huge pages, which cannot be overcommitted.
pub fn total(mut amounts: Amounts, pod_level: &Requirements, overhead: &Amounts) -> Resources {
    for (name, limit) in &pod_level.limits.0 {
        if name.starts_with("hugepages-") || !amounts.0.contains_key(name) {
            amounts.0.insert(name.clone(), *limit);
        }
    }
    amounts.merge(&pod_level.requests, |_, request| request);
    amounts.merge(overhead, i64::saturating_add);
    Resources { pods: 1, ..amounts.to_model() }
}
