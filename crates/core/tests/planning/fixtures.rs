//! Snapshots built in code, for the planner's tests and benchmarks.

use std::{collections::BTreeMap, sync::Arc};

use spotlevel_core::{catalogue::embedded_market, model::*, plan::*};

pub const ZONES: [&str; 3] = ["us-east-2a", "us-east-2b", "us-east-2c"];

pub fn label_map(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

pub fn selector(key: &str, values: &[&str]) -> Selector {
    Selector(vec![Requirement::one_of(key, values)])
}

/// A Spot pool with a node class called `default`. Later requirements replace earlier ones on the same key.
pub fn pool(name: &str, requirements: &[(&str, &[&str])]) -> Pool {
    let mut all: BTreeMap<&str, &[&str]> = [(labels::CAPACITY_TYPE, &["spot"][..])].into();
    all.extend(requirements.iter().copied());
    Pool {
        name: name.into(),
        requirements: all.into_iter().map(|(key, values)| Requirement::one_of(key, values)).collect(),
        class: Some(Arc::new(NodeClass { name: "default".into(), ..NodeClass::default() })),
        ..Pool::default()
    }
}

/// Three zones of us-east-2, with the real catalogue and modelled prices.
pub fn snapshot(pools: impl IntoIterator<Item = Pool>) -> Snapshot {
    Snapshot {
        pools: pools.into_iter().map(Arc::new).collect(),
        market: Arc::new(embedded_market(&"us-east-2".into()).unwrap()),
        ..Snapshot::default()
    }
}

pub fn asking(cpu_millis: i64, memory_mib: i64) -> PodSpec {
    let requests = Resources { cpu_millis, memory_bytes: memory_mib * MIB, pods: 1, ..Resources::default() };
    PodSpec { requests, ..PodSpec::default() }
}

/// Pods called `APP-0` and so on, labelled `app: APP`.
pub fn replicas(app: &str, count: usize, spec: PodSpec) -> Vec<Pod> {
    let (labels, spec) = (Arc::new(label_map(&[("app", app)])), Arc::new(spec));
    let pod = |nth| Pod {
        key: ObjectKey::new("default", format!("{app}-{nth}")),
        labels: labels.clone(),
        spec: spec.clone(),
        ..Pod::default()
    };
    (0..count).map(pod).collect()
}

pub fn term(key: &str, app: &str) -> PodTerm {
    PodTerm {
        topology_key: key.into(),
        selector: selector("app", &[app]),
        namespaces: vec!["default".into()],
        namespace_selector: None,
    }
}

pub fn spread(key: &str, app: &str, hard: bool) -> Spread {
    Spread {
        topology_key: key.into(),
        max_skew: 1,
        hard,
        selector: selector("app", &[app]),
        ..Spread::default()
    }
}

pub trait Editing {
    fn apply(&mut self, change: Change);
    fn add(&mut self, pods: Vec<Pod>);
    /// Records a plan's nodes as starting machines, each with its first type.
    fn launch(&mut self, plan: &Plan);
    /// Gives each starting machine its Node, and binds the pods that it was planned for.
    fn join(&mut self);
}

impl Editing for Snapshot {
    fn apply(&mut self, change: Change) {
        Arc::make_mut(&mut self.cluster).apply(change);
    }

    fn add(&mut self, pods: Vec<Pod>) {
        pods.into_iter().for_each(|pod| self.apply(pod.into()));
    }

    fn launch(&mut self, plan: &Plan) {
        for node in &plan.nodes {
            self.machines.push(Machine {
                id: MachineId::Instance(format!("i-{:05}", self.machines.len()).into()),
                pool: node.pool.clone(),
                offering: first_offering(node),
                subnet: node.subnet.clone(),
                node: None,
                custom_labels: node.custom_labels.clone(),
                stage: Stage::Starting,
                planned_for: node.pods.clone(),
            });
        }
    }

    fn join(&mut self) {
        for at in 0..self.machines.len() {
            if self.machines[at].stage != Stage::Starting {
                continue;
            }
            let node = node_of(self, &self.machines[at]);
            let machine = &mut self.machines[at];
            (machine.stage, machine.node) = (Stage::Serving, Some(node.name.clone()));
            for key in std::mem::take(&mut machine.planned_for) {
                let placement = Placement::Bound(node.name.clone());
                self.apply(Pod { placement, ..(*self.cluster.pods[&key]).clone() }.into());
            }
            self.apply(node.into());
        }
    }
}

pub fn first_offering(node: &PlannedNode) -> Offering {
    Offering {
        zone: node.zone.clone(),
        instance_type: node.types[0].clone(),
        capacity_type: node.capacity_type,
    }
}

/// The Node that a machine becomes, named after it.
pub fn node_of(snapshot: &Snapshot, machine: &Machine) -> Node {
    let (catalogue, name) = (&snapshot.market.catalogue, machine.id.to_string());
    let pool = snapshot.pools.iter().find(|pool| pool.name == machine.pool).unwrap();
    let (class, it) =
        (pool.class.clone().unwrap_or_default(), &catalogue.types[&machine.offering.instance_type]);
    let mut all = pool.node_labels(catalogue, &machine.offering);
    all.extend(machine.custom_labels.clone());
    all.extend(label_map(&[(labels::HOSTNAME, &name), (labels::EBS_ZONE, machine.offering.zone.as_str())]));
    Node {
        name: name.into(),
        labels: all,
        taints: pool.taints.clone(),
        ready: true,
        capacity: class.capacity(it),
        allocatable: class.allocatable(it),
        ..Node::default()
    }
}

pub fn hourly_cost(snapshot: &Snapshot, plan: &Plan) -> f64 {
    plan.nodes.iter().map(|node| snapshot.market.price_or_estimate(&first_offering(node)).0).sum()
}
