//! A cluster as a list of objects, which goes into a file or into a real control plane.

use std::process::Command;

use serde_json::{Value, json};
use spotlevel_core::model::labels;

use crate::support::process::{Finished, finish};

pub const A: &str = "eu-south-1a";
pub const B: &str = "eu-south-1b";
pub const C: &str = "eu-south-1c";

#[derive(Clone, Default)]
pub struct Scene(pub Vec<Value>);

/// Of ARM64 Spot nodes. With no zone it has no zone requirement.
pub fn pool(name: &str, zones: &[&str]) -> Value {
    let mut requirements = vec![
        json!({"key": labels::CAPACITY_TYPE, "operator": "In", "values": ["spot"]}),
        json!({"key": labels::ARCH, "operator": "In", "values": ["arm64"]}),
        json!({"key": "karpenter.k8s.aws/instance-cpu", "operator": "In", "values": ["4"]}),
    ];
    requirements
        .extend((!zones.is_empty()).then(|| json!({"key": labels::ZONE, "operator": "In", "values": zones})));
    json!({
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": name},
        "spec": {"template": {"spec": {
            "requirements": requirements,
            "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
        }}},
    })
}

pub fn with(mut object: Value, change: impl FnOnce(&mut Value)) -> Value {
    change(&mut object);
    object
}

/// The class `default`, with the subnets that Karpenter has found.
pub fn class(zones: &[&str]) -> Value {
    let subnets: Vec<_> =
        zones.iter().map(|zone| json!({"id": format!("subnet-{zone}"), "zone": zone})).collect();
    let terms = json!([{"tags": {"karpenter.sh/discovery": "prod"}}]);
    json!({
        "apiVersion": "karpenter.k8s.aws/v1",
        "kind": "EC2NodeClass",
        "metadata": {"name": "default"},
        "spec": {
            "role": "prod-node",
            "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "subnetSelectorTerms": terms,
            "securityGroupSelectorTerms": terms,
        },
        "status": {"subnets": subnets},
    })
}

impl Scene {
    pub fn of(objects: impl IntoIterator<Item = Value>) -> Self {
        Self(objects.into_iter().collect())
    }

    /// Empty nodes of four vCPUs, with their pool's labels.
    pub fn nodes(mut self, pool: &str, zone: &str, count: usize) -> Self {
        let written = self.0.iter().find(|it| it["kind"] == "NodePool" && it["metadata"]["name"] == pool);
        let template = written.map_or(Value::Null, |it| it["spec"]["template"].clone());
        for _ in 0..count {
            let name = format!("node-{}", self.0.len());
            let mut all = template["metadata"]["labels"].clone();
            let capacity_type = template["spec"]["requirements"][0]["values"][0].as_str().unwrap_or("spot");
            for (key, value) in [
                (labels::HOSTNAME, name.as_str()),
                (labels::ZONE, zone),
                (labels::ARCH, "arm64"),
                (labels::INSTANCE_TYPE, "m6g.xlarge"),
                (labels::CAPACITY_TYPE, capacity_type),
                (labels::KARPENTER_POOL, pool),
            ] {
                all[key] = value.into();
            }
            self.0.push(json!({
                "apiVersion": "v1",
                "kind": "Node",
                "metadata": {"name": name, "labels": all},
                "spec": {"taints": template["spec"]["taints"]},
                "status": {"capacity": {"cpu": "4", "memory": "16Gi", "pods": "58"}},
            }));
        }
        self
    }

    /// Nodes that each run one pod of the Deployment, whose spec has these `fields` too.
    pub fn running(mut self, workload: &str, pool: &str, zone: &str, count: usize, fields: &Value) -> Self {
        for _ in 0..count {
            self = self.nodes(pool, zone, 1);
            let mut spec = fields.clone();
            spec["nodeName"] = self.0.last().unwrap()["metadata"]["name"].clone();
            spec["containers"] =
                json!([{"name": "c", "image": "example.invalid/c", "resources": {"requests": {"cpu": "3"}}}]);
            // The garbage collector leaves alone a pod whose owner is of a group that it does not know.
            let owner = json!({
                "apiVersion": "example.com/v1", "kind": "ReplicaSet", "name": format!("{workload}-1"), "uid": "1", "controller": true,
            });
            let metadata = json!({
                "name": format!("{workload}-{}", self.0.len()),
                "namespace": "default",
                "labels": {"app": workload, "pod-template-hash": "1"},
                "ownerReferences": [owner],
            });
            self.0.push(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
        }
        self
    }

    /// Nodes of a managed node group, each with a pod that could run anywhere.
    pub fn node_group(self, name: &str, zones: &[&str]) -> Self {
        let mut scene = zones.iter().fold(self, |scene, zone| scene.running(name, name, zone, 1, &json!({})));
        for all in scene.0.iter_mut().filter_map(|it| it["metadata"].get_mut("labels")?.as_object_mut()) {
            if all.get(labels::KARPENTER_POOL).is_some_and(|pool| pool == name) {
                all.remove(labels::KARPENTER_POOL);
                all.insert("eks.amazonaws.com/nodegroup".to_owned(), name.into());
            }
        }
        scene
    }

    pub fn tainted(mut self) -> Self {
        for node in self.0.iter_mut().filter(|it| it["kind"] == "Node") {
            node["spec"]["taints"] = json!([{"key": "CriticalAddonsOnly", "effect": "NoSchedule"}]);
        }
        self
    }

    pub fn beside(self, other: Self) -> Self {
        let renamed = other.0.iter().map(|it| it.to_string().replace("\"node-", "\"other-").parse().unwrap());
        Self(self.0.into_iter().chain(renamed).collect())
    }

    /// Nodes that each run one pod of `db`, with a volume in the zone.
    pub fn databases(mut self, pool: &str, zone: &str, count: usize) -> Self {
        for _ in 0..count {
            let name = format!("data-{}", self.0.len());
            let (size, modes) = (json!({"storage": "1Gi"}), ["ReadWriteOnce"]);
            let term =
                json!({"matchExpressions": [{"key": labels::EBS_ZONE, "operator": "In", "values": [zone]}]});
            let volume = json!({
                "capacity": size,
                "accessModes": modes,
                "csi": {"driver": "ebs.csi.aws.com", "volumeHandle": name},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
            });
            self.0.push(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": volume}));
            self.0.push(json!({
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "metadata": {"name": name, "namespace": "default"},
                "spec": {"accessModes": modes, "volumeName": name, "resources": {"requests": size}},
            }));
            let mounts = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]});
            self = self.running("db", pool, zone, 1, &mounts);
        }
        self
    }

    /// Runs the command with the scene as a file, in the form that `kubectl get -o json` gives.
    pub fn given_to(&self, command: &mut Command) -> Finished {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": self.0}).to_string())
            .unwrap();
        finish(command.arg("-f").arg(file.path()))
    }
}

pub fn causes(diagnosis: &Value) -> Vec<&str> {
    diagnosis["findings"].as_array().unwrap().iter().map(|it| it["cause"].as_str().unwrap()).collect()
}

#[track_caller]
pub fn assert_says(text: &Value, parts: &[&str]) {
    let text = text.as_str().map_or_else(|| text.to_string(), str::to_owned);
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}
