//! One random mix, set up on a real control plane.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use spotlevel_config::kubernetes::ManifestReader;
use spotlevel_core::{model::*, plan::*};

use super::manifests;
use crate::{
    planning::{
        helpers::*,
        mixes::{Dice, mix},
    },
    support::kube::{ControlPlane, NODES},
};

const PODS: &str = "/api/v1/namespaces/default/pods";
const DAEMON_PODS: &str = "/api/v1/namespaces/kube-system/pods";
const CLAIMS: &str = "/api/v1/namespaces/default/persistentvolumeclaims";
const VOLUMES: &str = "/api/v1/persistentvolumes";
const STORAGE: &str = "/apis/storage.k8s.io/v1";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const MOST_REPLICAS: usize = 5;
/// Only keeps a disagreement from hanging the test.
const PATIENCE: Duration = Duration::from_secs(90);

pub struct Scene<'a> {
    plane: &'a ControlPlane,
    pub name: String,
    pub dice: Dice,
    /// Its pods are as the product's own reader understands their manifests.
    pub snapshot: Snapshot,
    manifests: BTreeMap<ObjectKey, Value>,
}

fn read_pod(mut object: Value) -> Vec<Change> {
    (object["apiVersion"], object["kind"]) = ("v1".into(), "Pod".into());
    ManifestReader::default().read(object).unwrap().unwrap()
}

/// Creates what every mix has in common.
pub fn prepare(plane: &ControlPlane) {
    let common = mix(&mut Dice::new(0), "any", 1).cluster;
    for class in common.storage_classes.values() {
        plane.call("POST", &format!("{STORAGE}/storageclasses"), &manifests::storage_class(class));
    }
    let overhead = json!({"podFixed": manifests::runtime_overhead()});
    let class =
        json!({"metadata": {"name": manifests::RUNTIME_CLASS}, "handler": "runc", "overhead": overhead});
    plane.call("POST", "/apis/node.k8s.io/v1/runtimeclasses", &class);
}

impl<'a> Scene<'a> {
    /// Clears away the last mix, and creates all of this one but its waiting pods.
    pub fn set(plane: &'a ControlPlane, act: &str, seed: u64) -> Self {
        for collection in [NODES, PODS, DAEMON_PODS, CLAIMS] {
            plane.call("DELETE", collection, &json!({"gracePeriodSeconds": 0}));
        }
        let (name, mut dice) = (format!("{act}{seed}"), Dice::new(seed));
        let snapshot = mix(&mut dice, &name, MOST_REPLICAS);
        let given = snapshot.cluster.clone();
        let manifests =
            given.pods.values().map(|pod| (pod.key.clone(), manifests::pod(pod, &mut dice))).collect();
        let mut scene = Self { plane, name, dice, snapshot, manifests };
        for volume in given.volumes.values() {
            plane.call("POST", VOLUMES, &manifests::volume(volume));
        }
        for claim in given.claims.values() {
            plane.call("POST", CLAIMS, &manifests::claim(claim));
        }
        for drivers in given.node_drivers.values() {
            plane.call("POST", &format!("{STORAGE}/csinodes"), &manifests::csi_node(drivers));
        }
        given.nodes.values().for_each(|node| scene.add_node((**node).clone(), true));
        given.pods.values().filter(|pod| pod.node().is_some()).for_each(|pod| scene.create(&pod.key));
        scene.observe_pods();
        for pod in given.unbound_pods() {
            read_pod(scene.manifests[&pod.key].clone()).into_iter().for_each(|it| scene.snapshot.apply(it));
        }
        scene
    }

    #[track_caller]
    pub fn wait_for<T>(&mut self, what: &str, mut look: impl FnMut(&mut Self) -> Option<T>) -> T {
        let (start, mut pause) = (Instant::now(), Duration::from_millis(20));
        loop {
            if let Some(found) = look(self) {
                return found;
            }
            if start.elapsed() > PATIENCE {
                let pods = self.plane.list(PODS);
                let unbound = pods.iter().filter(|pod| pod["spec"]["nodeName"].is_null());
                let told =
                    unbound.map(|pod| (&pod["metadata"]["name"], &pod["status"]["conditions"][0]["message"]));
                panic!(
                    "{}: gave up waiting for {what}; the scheduler says {:#?}",
                    self.name,
                    told.collect::<Vec<_>>()
                );
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(200));
        }
    }

    /// The node comes with its DaemonSets' pods, as it does once spotlevel lifts its taint.
    pub fn add_node(&mut self, node: Node, cordoned: bool) {
        for set in self.snapshot.cluster.daemon_sets.values() {
            let repels = node.taints.iter().any(|taint| taint.repels(&set.spec.tolerations));
            if set.spec.node_selector.matches(&node.labels) && !repels {
                self.plane.call("POST", DAEMON_PODS, &manifests::daemon_pod(set, &node.name));
            }
        }
        self.plane.add_node(&Node { cordoned, ..node.clone() });
        self.snapshot.apply(node.into());
    }

    pub fn cordon(&self, node: &NodeName, cordoned: bool) {
        self.plane.call("PATCH", &format!("{NODES}/{node}"), &json!({"spec": {"unschedulable": cordoned}}));
    }

    pub fn create(&self, pod: &ObjectKey) {
        self.plane.call("POST", PODS, &self.manifests[pod]);
    }

    pub fn delete(&self, pod: &ObjectKey) {
        self.plane.call("DELETE", &format!("{PODS}/{}", pod.name), &json!({"gracePeriodSeconds": 0}));
    }

    pub fn recreate(&self, pod: &ObjectKey) {
        self.delete(pod);
        self.create(pod);
    }

    pub fn get(&self, pod: &ObjectKey) -> Value {
        self.plane.get(&format!("{PODS}/{}", pod.name))
    }

    /// Whether the scheduler's last refusal of the pod took in every node. `None` where it has not refused it.
    pub fn refusal_is_current(&self, pod: &Value) -> Option<bool> {
        let answer = pod["status"]["conditions"][0]["message"].as_str()?;
        Some(answer.starts_with(&format!("0/{} nodes are available", self.snapshot.cluster.nodes.len())))
    }

    /// Brings the snapshot's pods up to date.
    pub fn observe_pods(&mut self) {
        for change in self.plane.list("/api/v1/pods").into_iter().flat_map(read_pod) {
            self.snapshot.apply(change);
        }
    }

    /// Stands in for the EBS driver: makes a volume for each claim whose node the scheduler has chosen.
    /// With `only`, any other choice is sent back.
    pub fn provision_volumes(&mut self, only: Option<&NodeName>) {
        let cluster = self.snapshot.cluster.clone();
        for claim in cluster.claims.values().filter(|claim| claim.volume.is_none()) {
            let path = format!("{CLAIMS}/{}", claim.key.name);
            let object = self.plane.get(&path);
            let Some(node) = object["metadata"]["annotations"][SELECTED_NODE].as_str() else { continue };
            if only.is_some_and(|only| only.as_str() != node) {
                self.plane.call("PATCH", &path, &json!({"metadata": {"annotations": {SELECTED_NODE: null}}}));
                continue;
            }
            let node_affinity =
                vec![selector(labels::EBS_ZONE, &[&cluster.nodes[node].labels[labels::ZONE]])];
            let name = claim.key.name.clone();
            let volume = Volume { name: name.clone(), driver: Some(EBS.into()), node_affinity };
            self.plane.call("POST", VOLUMES, &manifests::volume_for(&object, &volume));
            let bound = Claim { volume: Some(name.clone()), ..(**claim).clone() };
            self.snapshot.apply(Change::Volume(name, Some(Arc::new(volume))));
            self.snapshot.apply(Change::Claim(claim.key.clone(), Some(Arc::new(bound))));
        }
    }

    /// Records a machine, and gives the Node that it becomes.
    pub fn launch(&mut self, pool: &PoolName, offering: Offering, custom_labels: Labels) -> Node {
        let name = format!("{}-node{}", self.name, self.snapshot.machines.len());
        let machine = Machine {
            id: MachineId::Instance(name.as_str().into()),
            pool: pool.clone(),
            offering,
            subnet: None,
            node: Some(name.into()),
            custom_labels,
            stage: Stage::Serving,
            planned_for: Vec::new(),
        };
        let node = node_of(&self.snapshot, &machine);
        self.snapshot.machines.push(machine);
        node
    }

    /// As EC2 may, it picks any of the node's types.
    pub fn launch_planned(&mut self, node: &PlannedNode) -> NodeName {
        let offering = Offering { instance_type: self.dice.pick(&node.types), ..first_offering(node) };
        let node = self.launch(&node.pool, offering, node.custom_labels.clone());
        self.add_node(node.clone(), false);
        node.name
    }
}
