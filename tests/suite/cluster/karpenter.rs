//! A stand-in for Karpenter on its real CRDs. It shares no code with spotlevel's reading of a NodeClaim.
//!
//! Like Karpenter, it creates a batch's claims at once, lists every zone again after a failure, falls back on
//! on-demand where a claim allows it, and replaces a claim whose hash differs from its pool's.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use serde_json::{Value, json};
use spotlevel_core::model::{Node, labels};

use super::fixtures::{NODE_POOLS, PODS, foreign_node};
use crate::support::{
    kube::{ControlPlane, NODES},
    process::outside_data,
};

pub const NODE_CLAIMS: &str = "/apis/karpenter.sh/v1/nodeclaims";
pub const ZONES: [&str; 3] = ["eu-south-1a", "eu-south-1b", "eu-south-1c"];
const TYPES: [&str; 3] = ["c6g.2xlarge", "m6g.2xlarge", "r6g.2xlarge"];
const HASH_KEY: &str = "karpenter.sh/nodepool-hash";
const HASH: &str = "6821555240594823858";

pub fn install_crds(plane: &ControlPlane) {
    plane.kubectl(&format!("create -f {}", outside_data("data/karpenter-crds").display()));
    plane.kubectl("wait --for=condition=Established --timeout=180s crd --all");
}

pub struct Karpenter<'a> {
    plane: &'a ControlPlane,
    pool_uid: Value,
    pub without_spot: BTreeSet<&'static str>,
    pub failures: usize,
}

impl<'a> Karpenter<'a> {
    /// Installs the CRDs, and a pool that names no zone.
    pub fn install(plane: &'a ControlPlane) -> Self {
        install_crds(plane);
        plane.apply(&super::rig::read_input("node-class.yaml"));
        let pool = json!({
            "apiVersion": "karpenter.sh/v1",
            "kind": "NodePool",
            "metadata": {"name": "general", "annotations": {HASH_KEY: HASH}},
            "spec": {"template": {"spec": {"requirements": requirements(), "nodeClassRef": class_reference()}}},
        });
        let pool_uid = plane.call("POST", NODE_POOLS, &pool)["metadata"]["uid"].take();
        let karpenter = Self { plane, pool_uid, without_spot: BTreeSet::new(), failures: 0 };
        karpenter.report_subnets(ZONES.into_iter());
        karpenter
    }

    pub fn report_subnets(&self, zones: impl Iterator<Item = &'static str>) {
        let subnets: Vec<_> =
            zones.map(|zone| json!({"id": format!("subnet-{zone}"), "zone": zone})).collect();
        let class = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses/default/status";
        self.plane.call("PATCH", class, &json!({"status": {"subnets": subnets}}));
    }

    /// For seven pods of one vCPU.
    pub fn new_claim(&self) -> Value {
        let owner = json!({
            "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "name": "general", "uid": self.pool_uid,
            "blockOwnerDeletion": true,
        });
        json!({
            "apiVersion": "karpenter.sh/v1",
            "kind": "NodeClaim",
            "metadata": {
                "generateName": "general-",
                "labels": {labels::KARPENTER_POOL: "general", labels::KARPENTER_CLASS: "default"},
                "annotations": {HASH_KEY: HASH, "karpenter.sh/nodepool-hash-version": "v3"},
                "ownerReferences": [owner],
            },
            "spec": {
                "nodeClassRef": class_reference(),
                "requirements": requirements(),
                "resources": {"requests": {"cpu": "7", "memory": "7Gi", "pods": "7"}},
            },
        })
    }

    /// One batch. Gives the claims as they were stored.
    pub fn provision(&mut self, nodes: usize) -> Vec<Value> {
        let claim = self.new_claim();
        let creations = join_all((0..nodes).map(|_| self.plane.admin.call("POST", NODE_CLAIMS, &claim)));
        let created: Vec<_> = self.plane.block_on(creations).into_iter().map(Result::unwrap).collect();
        created.iter().for_each(|claim| self.launch(claim));
        created
    }

    /// EC2's part: the last zone that has Spot, since it is always the cheapest, and else on-demand.
    fn launch(&mut self, claim: &Value) {
        let allows = |key, value| values(claim, key).is_none_or(|values| values.contains(&value));
        let zones = || ZONES.into_iter().rev().filter(|zone| allows(labels::ZONE, zone));
        let spot = zones().find(|zone| !self.without_spot.contains(zone)).map(|zone| (zone, "spot"));
        let on_demand = zones().next().filter(|_| allows(labels::CAPACITY_TYPE, "on-demand"));
        let Some((zone, capacity_type)) = spot.or(on_demand.map(|zone| (zone, "on-demand"))) else {
            return self.fail(claim);
        };
        let mut node: Node = foreign_node(name(claim), zone);
        (node.capacity.cpu_millis, node.allocatable.cpu_millis) = (8000, 7910);
        node.instance = Some(format!("i-{}", &claim["metadata"]["uid"].as_str().unwrap()[..8]).into());
        for (key, value) in [
            (labels::INSTANCE_TYPE, values(claim, labels::INSTANCE_TYPE).unwrap()[0]),
            (labels::CAPACITY_TYPE, capacity_type),
            (labels::KARPENTER_POOL, "general"),
        ] {
            node.labels.insert(key.to_owned(), value.to_owned());
        }
        let path = format!("{NODE_CLAIMS}/{}", name(claim));
        let mut launched = node.labels.clone();
        launched.remove(labels::HOSTNAME);
        self.plane.call("PATCH", &path, &json!({"metadata": {"labels": launched}}));
        let status = json!({
            "providerID": node.instance.as_ref().map(|id| format!("aws:///{zone}/{id}")),
            "nodeName": node.name,
            "conditions": conditions(&["Launched", "Registered", "Initialized", "Ready"]),
        });
        self.plane.call("PATCH", &format!("{path}/status"), &json!({"status": status}));
        self.plane.add_node(&node);
    }

    fn fail(&mut self, claim: &Value) {
        self.failures += 1;
        let event = json!({
            "metadata": {"generateName": name(claim)},
            "involvedObject": {
                "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "name": name(claim), "uid": claim["metadata"]["uid"],
            },
            "type": "Warning",
            "reason": "InsufficientCapacityError",
            "message": format!("NodeClaim {} event: with fleet error(s), InsufficientInstanceCapacity: ", name(claim)),
        });
        self.plane.call("POST", "/api/v1/namespaces/default/events", &event);
        self.plane.call("DELETE", &format!("{NODE_CLAIMS}/{}", name(claim)), &Value::Null);
    }

    pub fn drifted(&self) -> Vec<Value> {
        let mut claims = self.plane.list(NODE_CLAIMS);
        claims.retain(|claim| claim["metadata"]["annotations"][HASH_KEY] != HASH);
        claims
    }

    /// The replacement is created through the webhook, and is ready before the old claim goes.
    pub fn replace(&mut self, claim: &Value) {
        let path = format!("{NODE_CLAIMS}/{}", name(claim));
        let conditions =
            conditions(&["Launched", "Registered", "Initialized", "Drifted", "DisruptionReason"]);
        self.plane.call("PATCH", &format!("{path}/status"), &json!({"status": {"conditions": conditions}}));
        self.provision(1);
        self.plane.call("DELETE", &format!("{NODES}/{}", name(claim)), &Value::Null);
        let its_pods = format!("{PODS}?fieldSelector=spec.nodeName={}&gracePeriodSeconds=0", name(claim));
        self.plane.call("DELETE", &its_pods, &Value::Null);
        self.plane.call("DELETE", &path, &Value::Null);
    }

    /// How many launched claims have each value of the label.
    pub fn count_by(&self, key: &str) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for claim in self.plane.list(NODE_CLAIMS) {
            *counts.entry(claim["metadata"]["labels"][key].as_str().unwrap().to_owned()).or_default() += 1;
        }
        counts
    }

    pub fn nodes_by_zone(&self) -> [usize; 3] {
        let counts = self.count_by(labels::ZONE);
        ZONES.map(|zone| counts.get(zone).copied().unwrap_or(0))
    }
}

fn requirements() -> Value {
    json!([
        {"key": labels::INSTANCE_TYPE, "operator": "In", "values": TYPES, "minValues": 2},
        {"key": labels::CAPACITY_TYPE, "operator": "In", "values": ["on-demand", "spot"]},
        {"key": labels::ARCH, "operator": "In", "values": ["arm64"]},
    ])
}

fn class_reference() -> Value {
    json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"})
}

fn conditions(kinds: &[&str]) -> Value {
    let now = format!("{:.0}", jiff::Timestamp::now());
    let holding = |kind| json!({"type": kind, "status": "True", "reason": kind, "message": "", "lastTransitionTime": now});
    kinds.iter().map(holding).collect()
}

fn name(claim: &Value) -> &str {
    claim["metadata"]["name"].as_str().unwrap()
}

/// `None` where the claim has no entry for the key.
pub fn values<'a>(claim: &'a Value, key: &str) -> Option<Vec<&'a str>> {
    let entry = claim["spec"]["requirements"].as_array()?.iter().find(|entry| entry["key"] == key)?;
    assert_eq!(entry["operator"], "In");
    Some(entry["values"].as_array()?.iter().filter_map(Value::as_str).collect())
}
