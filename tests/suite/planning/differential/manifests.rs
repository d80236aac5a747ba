//! A random mix's objects, written as a user would write them.

use serde_json::{Map, Value, json};
use spotlevel_core::model::*;

use crate::planning::mixes::Dice;

pub const RUNTIME_CLASS: &str = "heavy";

pub fn runtime_overhead() -> Value {
    json!({"cpu": "200m", "memory": "100Mi"})
}

fn expressions(selector: &Selector) -> Value {
    let expression = |it: &Requirement| {
        let (operator, values) = match &it.operator {
            Operator::In(values) => ("In", json!(values)),
            Operator::NotIn(values) => ("NotIn", json!(values)),
            Operator::Exists => ("Exists", json!([])),
            Operator::DoesNotExist => ("DoesNotExist", json!([])),
            Operator::Gt(bound) => ("Gt", json!([bound.to_string()])),
            Operator::Lt(bound) => ("Lt", json!([bound.to_string()])),
        };
        json!({"key": it.key, "operator": operator, "values": values})
    };
    json!({"matchExpressions": each(&selector.0, expression)})
}

fn each<T>(items: &[T], write: impl Fn(&T) -> Value) -> Value {
    items.iter().map(write).collect()
}

fn node_terms(terms: &[Selector]) -> Value {
    if terms.is_empty() { Value::Null } else { json!({"nodeSelectorTerms": each(terms, expressions)}) }
}

fn pod_term(term: &PodTerm) -> Value {
    json!({"topologyKey": term.topology_key, "labelSelector": expressions(&term.selector)})
}

fn amounts(cpu_millis: i64, memory_bytes: i64) -> Value {
    json!({"cpu": format!("{cpu_millis}m"), "memory": memory_bytes.to_string()})
}

fn container(name: &str, resources: Value) -> Value {
    json!({"name": name, "image": "example.invalid/app", "resources": resources})
}

/// The containers, with the requests stated in one of the ways that Kubernetes allows.
fn containers(requests: &Resources, style: usize) -> Value {
    let (cpu, memory) = (requests.cpu_millis, requests.memory_bytes);
    let (whole, half) = (amounts(cpu, memory), json!({"requests": amounts(cpu / 2, memory / 2)}));
    let mut sidecar = container("sidecar", half.clone());
    sidecar["restartPolicy"] = "Always".into();
    let mut spec = match style {
        1 => json!({"containers": [container("app", json!({"limits": whole}))]}),
        2 => {
            json!({"containers": [container("app", half)], "initContainers": [container("init", json!({"requests": whole}))]})
        }
        3 => json!({"containers": [container("app", half)], "initContainers": [sidecar]}),
        4 => json!({"containers": [container("app", half)], "resources": {"requests": whole}}),
        5 => {
            json!({"containers": [container("app", half)], "runtimeClassName": RUNTIME_CLASS, "overhead": runtime_overhead()})
        }
        _ => json!({"containers": [container("app", json!({"requests": whole}))]}),
    };
    let others = ["ephemeral-storage"].into_iter().chain(requests.extended.keys().map(|it| it.as_str()));
    for name in others.filter(|name| requests.get(name) > 0) {
        spec["containers"][0]["resources"]["limits"][name] = requests.get(name).to_string().into();
    }
    spec
}

fn pod_spec(spec: &PodSpec, style: usize) -> Value {
    let only_value = |it: &Requirement| match &it.operator {
        Operator::In(values) if values.len() == 1 => Some((it.key.clone(), json!(values.first()))),
        _ => None,
    };
    let simple: Option<Map<_, _>> = spec.node_selector.0.iter().map(only_value).collect();
    let required =
        if simple.is_some() { spec.node_affinity.clone() } else { vec![spec.node_selector.clone()] };
    let mut object = containers(&spec.requests, style);
    object["containers"][0]["ports"] = each(
        &spec.host_ports,
        |it| json!({"containerPort": it.port, "hostPort": it.port, "hostIP": it.address}),
    );
    object["nodeSelector"] = json!(simple);
    object["terminationGracePeriodSeconds"] = 0.into();
    object["tolerations"] = each(&spec.tolerations, |it| json!({"key": it.key, "operator": "Exists"}));
    object["affinity"] = json!({
        "nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": node_terms(&required),
            "preferredDuringSchedulingIgnoredDuringExecution":
                each(&spec.preferred_nodes, |it| json!({"weight": it.strength, "preference": expressions(&it.term)})),
        },
        "podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": each(&spec.affinity, pod_term)},
        "podAntiAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": each(&spec.anti_affinity, pod_term),
            "preferredDuringSchedulingIgnoredDuringExecution":
                each(&spec.preferred_anti_affinity, |it| json!({"weight": it.strength, "podAffinityTerm": pod_term(&it.term)})),
        },
    });
    object["topologySpreadConstraints"] = each(&spec.spread, |it| {
        json!({
            "topologyKey": it.topology_key,
            "maxSkew": it.max_skew,
            "minDomains": it.min_domains,
            "whenUnsatisfiable": if it.hard { "DoNotSchedule" } else { "ScheduleAnyway" },
            "labelSelector": expressions(&it.selector),
            "nodeAffinityPolicy": if it.ignore_node_affinity { "Ignore" } else { "Honor" },
            "nodeTaintsPolicy": if it.honour_taints { "Honor" } else { "Ignore" },
        })
    });
    object
}

pub fn pod(pod: &Pod, dice: &mut Dice) -> Value {
    let mut spec = pod_spec(&pod.spec, dice.up_to(8));
    spec["volumes"] =
        each(&pod.claims, |it| json!({"name": "data", "persistentVolumeClaim": {"claimName": it}}));
    // Set only for the pods that someone else's nodes already run.
    spec["nodeName"] = json!(pod.node());
    let metadata = json!({"name": pod.key.name, "namespace": pod.key.namespace, "labels": pod.labels});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

/// It sets only limits.
pub fn daemon_pod(set: &DaemonSet, node: &NodeName) -> Value {
    let mut spec = pod_spec(&set.spec, 1);
    spec["nodeName"] = json!(node);
    json!({"metadata": {"name": format!("{}-{node}", set.key.name), "labels": set.labels}, "spec": spec})
}

pub fn storage_class(class: &StorageClass) -> Value {
    let topology = |it: &Selector| {
        let expression = expressions(it)["matchExpressions"][0].take();
        json!({"matchLabelExpressions": [{"key": expression["key"], "values": expression["values"]}]})
    };
    json!({
        "metadata": {"name": class.name},
        "provisioner": class.driver,
        "volumeBindingMode": "WaitForFirstConsumer",
        "allowedTopologies": each(&class.allowed_topologies, topology),
    })
}

pub fn claim(claim: &Claim) -> Value {
    let bound = claim.volume.as_ref().map(|_| json!({"pv.kubernetes.io/bind-completed": "yes"}));
    json!({
        "metadata": {"name": claim.key.name, "annotations": bound},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "1Gi"}},
            "storageClassName": claim.storage_class.clone().unwrap_or_default(),
            "volumeName": claim.volume,
        },
    })
}

pub fn volume(volume: &Volume) -> Value {
    json!({
        "metadata": {"name": volume.name},
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "csi": {"driver": volume.driver, "volumeHandle": volume.name},
            "nodeAffinity": {"required": node_terms(&volume.node_affinity)},
        },
    })
}

/// A volume made for a claim, as the API server returned that.
pub fn volume_for(claim: &Value, made: &Volume) -> Value {
    let (mut object, metadata) = (volume(made), &claim["metadata"]);
    object["spec"]["storageClassName"] = claim["spec"]["storageClassName"].clone();
    object["spec"]["claimRef"] =
        json!({"namespace": "default", "name": metadata["name"], "uid": metadata["uid"]});
    object
}

pub fn csi_node(drivers: &NodeDrivers) -> Value {
    let driver =
        |(name, limit)| json!({"name": name, "nodeID": drivers.node, "allocatable": {"count": limit}});
    let listed: Vec<_> = drivers.attach_limits.iter().map(driver).collect();
    json!({"metadata": {"name": drivers.node}, "spec": {"drivers": listed}})
}
