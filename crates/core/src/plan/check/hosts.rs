//! Nodes as kube-scheduler will see them.

use std::sync::Arc;

use crate::{
    model::{
        EFA, Labels, Node, NodeName, Offering, POD_ENI, Placement, Pod, Pool, Resources, Selector, Taint,
        labels,
    },
    plan::{Machine, NodeRef, PlannedNode, Snapshot, Stage},
};

pub const EBS_DRIVER: &str = "ebs.csi.aws.com";

pub struct CheckedNode {
    /// `None` for a new node.
    pub id: Option<NodeRef>,
    pub name: String,
    pub schedulable: bool,
    pub taints: Vec<Taint>,
    /// One for each type that it may turn out to be, the first choice first.
    pub variants: Vec<Variant>,
}

pub struct Variant {
    pub labels: Labels,
    pub allocatable: Resources,
    pub attach_limit: Option<u32>,
    pub pods: Vec<Arc<Pod>>,
}

pub fn matches_one(alternatives: &[Selector], labels: &Labels) -> bool {
    alternatives.is_empty() || alternatives.iter().any(|selector| selector.matches(labels))
}

pub fn existing(snapshot: &Snapshot) -> Vec<CheckedNode> {
    let own = snapshot.machines.iter().filter_map(|machine| of_machine(snapshot, machine));
    let is_own = |node: &Node| snapshot.machines.iter().any(|it| it.node.as_ref() == Some(&node.name));
    let others = snapshot.cluster.nodes.values().filter(|node| !is_own(node));
    own.chain(others.map(|node| of_node(snapshot, NodeRef::Other(node.name.clone()), node))).collect()
}

pub fn planned(snapshot: &Snapshot, node: &PlannedNode, nth: usize) -> CheckedNode {
    let name = format!("new node {nth}");
    let pool = snapshot.pools.iter().find(|pool| pool.name == node.pool);
    let variants = node.types.iter().filter_map(|instance_type| {
        let offering =
            Offering { capacity_type: node.capacity_type, ..Offering::spot(&node.zone, instance_type) };
        expected(snapshot, pool?, &offering, &node.custom_labels, &name, Vec::new())
    });
    let (variants, taints) = (variants.collect(), pool.map(|pool| pool.taints.clone()).unwrap_or_default());
    CheckedNode { id: None, name, schedulable: true, taints, variants }
}

pub fn of_machine(snapshot: &Snapshot, machine: &Machine) -> Option<CheckedNode> {
    let id = NodeRef::Own(machine.id.clone());
    let name = machine.node.as_ref().map_or_else(|| machine.id.to_string(), ToString::to_string);
    let pool = snapshot.pools.iter().find(|pool| pool.name == machine.pool);
    if let (Stage::Starting, Some(pool)) = (machine.stage, pool) {
        let pods = machine.node.as_ref().map(|node| staying_on(snapshot, node)).unwrap_or_default();
        if let Some(variant) =
            expected(snapshot, pool, &machine.offering, &machine.custom_labels, &name, pods)
        {
            let taints = pool.taints.clone();
            return Some(CheckedNode {
                id: Some(id),
                name,
                schedulable: true,
                taints,
                variants: vec![variant],
            });
        }
    }
    let mut host = of_node(snapshot, id, snapshot.cluster.nodes.get(machine.node.as_ref()?)?);
    host.schedulable &= matches!(machine.stage, Stage::Starting | Stage::Serving);
    Some(host)
}

fn of_node(snapshot: &Snapshot, id: NodeRef, node: &Node) -> CheckedNode {
    let drivers = snapshot.cluster.node_drivers.get(&node.name);
    let variant = Variant {
        labels: completed(node.labels.clone(), node.name.as_str()),
        allocatable: node.allocatable.clone(),
        attach_limit: drivers.and_then(|it| *it.attach_limits.get(EBS_DRIVER)?),
        pods: staying_on(snapshot, &node.name),
    };
    CheckedNode {
        id: Some(id),
        name: node.name.to_string(),
        schedulable: node.ready && !node.cordoned && !node.deleting,
        taints: node.taints.clone(),
        variants: vec![variant],
    }
}

fn staying_on(snapshot: &Snapshot, node: &NodeName) -> Vec<Arc<Pod>> {
    let bound = snapshot.cluster.pods_on(node).filter(|pod| !needs_a_place(snapshot, pod));
    let nominated =
        snapshot.cluster.unbound_pods().filter(|it| it.placement == Placement::Nominated(node.clone()));
    bound.chain(nominated).cloned().collect()
}

/// Adds what the kubelet and the EBS driver put on every node, and the name as a field to select on.
fn completed(mut all: Labels, name: &str) -> Labels {
    all.entry(labels::HOSTNAME.to_owned()).or_insert_with(|| name.to_owned());
    all.insert("metadata.name".to_owned(), name.to_owned());
    if let Some(zone) = all.get(labels::ZONE).cloned() {
        all.entry(labels::EBS_ZONE.to_owned()).or_insert(zone);
    }
    all
}

/// A node of a pool once it has started, with a pod of each DaemonSet that selects it.
fn expected(
    snapshot: &Snapshot,
    pool: &Pool,
    offering: &Offering,
    custom: &Labels,
    name: &str,
    mut pods: Vec<Arc<Pod>>,
) -> Option<Variant> {
    let catalogue = &snapshot.market.catalogue;
    let it = catalogue.types.get(&offering.instance_type)?;
    let mut all = pool.node_labels(catalogue, offering);
    all.extend(custom.clone());
    all.extend(snapshot.performance.node_labels(it, &pool.work_mix));
    if snapshot.cluster.karpenter_pools.contains_key(&pool.name) {
        all.remove(labels::KARPENTER_POOL);
    }
    let labels = completed(all, name);
    for daemon_set in snapshot.cluster.daemon_sets_as_admitted() {
        let (spec, own) = (&daemon_set.spec, Selector::exactly(&daemon_set.labels));
        let is_its = |pod: &Arc<Pod>| {
            pod.node().is_some() && pod.key.namespace == daemon_set.key.namespace && own.matches(&pod.labels)
        };
        if spec.node_selector.matches(&labels)
            && matches_one(&spec.node_affinity, &labels)
            && !pool.taints.iter().any(|taint| taint.repels(&spec.tolerations))
            && !pods.iter().any(is_its)
        {
            let (key, labels) = (daemon_set.key.clone(), daemon_set.labels.clone());
            pods.push(Arc::new(Pod { key, labels, spec: spec.clone(), ..Pod::default() }));
        }
    }
    let mut allocatable = pool.class.clone().unwrap_or_default().allocatable(it);
    if snapshot.cluster.vpc_cni().is_none_or(|cni| cni.pod_enis) {
        allocatable.set(POD_ENI, it.pod_enis().into());
    }
    for overlay in pool.overlays.iter().filter(|overlay| overlay.nodes.matches(&labels)) {
        overlay.apply_to(&mut allocatable);
    }
    if let Some(real) = snapshot.observed_allocatable.get(&(pool.name.clone(), it.name.clone())) {
        let devices = Resources { extended: allocatable.extended, ..Resources::default() };
        allocatable = real.clone();
        allocatable.merge(&devices, i64::max);
    }
    if labels.contains_key(labels::EFA) {
        allocatable.set(EFA, it.efa_interfaces.into());
    } else if !pool.overlays.iter().any(|overlay| overlay.capacity.contains_key(EFA)) {
        allocatable.set(EFA, 0);
    }
    Some(Variant { labels, allocatable, attach_limit: it.ebs_attachments, pods })
}

pub fn stage_under(snapshot: &Snapshot, pod: &Pod) -> Option<Stage> {
    let node = pod.node()?;
    snapshot.machines.iter().find(|machine| machine.node.as_ref() == Some(node)).map(|machine| machine.stage)
}

pub fn needs_a_place(snapshot: &Snapshot, pod: &Pod) -> bool {
    pod.is_movable()
        && (matches!(pod.placement, Placement::New | Placement::Unschedulable)
            || matches!(stage_under(snapshot, pod), Some(Stage::Replacing | Stage::Draining)))
}
