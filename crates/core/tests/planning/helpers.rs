//! What the planner's tests share.

use std::sync::{Arc, LazyLock};

use spotlevel_core::{model::*, plan::*};

pub use super::{fixtures::*, seeds::seeds};

pub const A: &str = ZONES[0];
pub const B: &str = ZONES[1];
pub const C: &str = ZONES[2];
pub const FAMILY: &str = "karpenter.k8s.aws/instance-family";
pub const CPU: &str = "karpenter.k8s.aws/instance-cpu";
pub const EBS: &str = "ebs.csi.aws.com";
pub const ARM: (&str, &[&str]) = (labels::ARCH, &["arm64"]);
pub const ON_DEMAND: (&str, &[&str]) = (labels::CAPACITY_TYPE, &["on-demand"]);
pub const EITHER_CAPACITY: (&str, &[&str]) = (labels::CAPACITY_TYPE, &["spot", "on-demand"]);

/// Some families of each kind, up to 16 vCPUs and bare metal, which is quicker to index than the whole catalogue.
static FEW_TYPES: LazyLock<Arc<Market>> = LazyLock::new(|| {
    let families = ["c6g", "c7g", "c8g", "m6g", "m7g", "r6g", "c5", "c5n", "c6i", "m6i", "r6i", "t3", "g4dn"];
    let market = snapshot([]).market;
    let mut catalogue = (*market.catalogue).clone();
    catalogue.types.retain(|name, it| families.contains(&name.family()) && (it.vcpus <= 16 || it.bare_metal));
    Arc::new(Market { catalogue: Arc::new(catalogue), ..(*market).clone() })
});

pub fn cluster(pools: impl IntoIterator<Item = Pool>) -> Snapshot {
    Snapshot { market: FEW_TYPES.clone(), ..snapshot(pools) }
}

/// The plan, once the independent checker has passed it.
#[track_caller]
pub fn ask_for_fast_cores(snapshot: &mut Snapshot) {
    snapshot.pools.iter_mut().for_each(|pool| Arc::make_mut(pool).wants_fast_cores = true);
}

pub fn checked(snapshot: &Snapshot) -> Plan {
    let plan = plan(snapshot);
    assert_eq!(check(snapshot, &plan), Vec::<String>::new());
    plan
}

/// Plans, launches, and lets the nodes join and take their pods.
#[track_caller]
pub fn settle(snapshot: &mut Snapshot) -> Plan {
    let plan = checked(snapshot);
    snapshot.launch(&plan);
    for (pod, host) in &plan.expected {
        let node = match host {
            NodeRef::Own(id) => id.to_string().into(),
            NodeRef::Other(name) => name.clone(),
        };
        let placement = Placement::Bound(node);
        snapshot.apply(Pod { placement, ..(*snapshot.cluster.pods[pod]).clone() }.into());
    }
    snapshot.join();
    plan
}

pub fn new_vcpus(plan: &Plan) -> [u32; 3] {
    ZONES.map(|zone| plan.nodes.iter().filter(|it| it.zone.as_str() == zone).map(|it| it.vcpus).sum())
}

pub fn zones_used(plan: &Plan) -> Vec<&'static str> {
    ZONES.into_iter().filter(|zone| plan.nodes.iter().any(|it| it.zone.as_str() == *zone)).collect()
}

pub fn new_pods(plan: &Plan) -> [usize; 3] {
    ZONES.map(|zone| plan.nodes.iter().filter(|it| it.zone.as_str() == zone).map(|it| it.pods.len()).sum())
}

/// The fullest zone's vCPUs less the emptiest's, among those with a share.
pub fn gap(balance: &Balance) -> u32 {
    let held = || balance.zones.values().filter(|it| it.share > 0.0).map(|it| it.own_vcpus + it.other_vcpus);
    held().max().unwrap() - held().min().unwrap()
}

/// The reason and message that all the waiting pods share.
#[track_caller]
pub fn sole_wait(plan: &Plan) -> (WaitReason, &str) {
    let first = plan.waiting.first().expect("a pod waits");
    assert!(plan.waiting.iter().all(|it| it.reason == first.reason), "{:#?}", plan.waiting);
    (first.reason, &first.message)
}

#[track_caller]
pub fn assert_waits(plan: &Plan, reason: WaitReason, naming: &str) {
    let (found, message) = sole_wait(plan);
    assert!(found == reason && message.contains(naming), "{found}: {message}");
}

/// Cools down a pool's Spot in a zone, as after its fleets have failed.
pub fn dry_up(snapshot: &mut Snapshot, pool: &str, zone: &str) {
    for arch in Arch::ALL {
        let offering_group = OfferingGroup {
            pool: pool.into(),
            zone: zone.into(),
            arch: *arch,
            capacity_type: CapacityType::Spot,
        };
        snapshot.blocks.offering_groups.insert(offering_group, FailureReason::Capacity);
    }
}

pub fn outlook<'a>(snapshot: &'a mut Snapshot, zone: &str, arch: Arch) -> &'a mut ZoneOutlook {
    Arc::make_mut(&mut snapshot.weights).zones.entry((zone.into(), arch)).or_default()
}

/// Someone else's arm64 node, with 4 GiB for each vCPU.
pub fn foreign_node(name: &str, zone: &str, vcpus: i64) -> Node {
    let capacity =
        Resources { pods: 110, ephemeral_bytes: 20 * GIB, ..asking(1000 * vcpus, 4096 * vcpus).requests };
    let labels =
        [(labels::HOSTNAME, name), (labels::ZONE, zone), (labels::EBS_ZONE, zone), (labels::ARCH, "arm64")];
    Node {
        name: name.into(),
        labels: label_map(&labels),
        ready: true,
        allocatable: capacity.clone(),
        capacity,
        ..Node::default()
    }
}

/// One that counts for balance and spread, but has no room.
pub fn full_node(name: &str, zone: &str, vcpus: i64) -> Node {
    Node { allocatable: Resources::default(), ..foreign_node(name, zone, vcpus) }
}

pub fn placed(pods: Vec<Pod>, placement: Placement) -> Vec<Pod> {
    pods.into_iter().map(|pod| Pod { placement: placement.clone(), ..pod }).collect()
}

pub fn daemon_set(name: &str, spec: PodSpec) -> Change {
    let (key, labels) = (ObjectKey::new("kube-system", name), Arc::new(label_map(&[("daemon", name)])));
    let spec = Arc::new(PodSpec { owner: PodOwner::DaemonSet, ..spec });
    Change::DaemonSet(key.clone(), Some(Arc::new(DaemonSet { key, labels, spec, vpc_cni: None })))
}

pub fn vpc_cni(pod_addresses: PodAddresses, pod_enis: bool) -> Change {
    let key = ObjectKey::new("kube-system", "aws-node");
    let spec = Arc::new(PodSpec { owner: PodOwner::DaemonSet, host_network: true, ..asking(0, 0) });
    let (labels, vpc_cni) =
        (Arc::new(label_map(&[("daemon", "aws-node")])), Some(VpcCni { pod_addresses, pod_enis }));
    Change::DaemonSet(key.clone(), Some(Arc::new(DaemonSet { key, labels, spec, vpc_cni })))
}

/// Resolves the class `default` to an image for each architecture and these subnets: name, zone, free addresses.
pub fn resolve(snapshot: &mut Snapshot, subnets: &[(&str, &str, u32)]) {
    let image = |arch: &Arch| Image::new(format!("ami-{arch}").into(), *arch, None);
    let subnet = |&(id, zone, free_addresses): &(&str, &str, u32)| Subnet {
        id: id.into(),
        zone: zone.into(),
        free_addresses,
    };
    let (subnets, images) = (subnets.iter().map(subnet).collect(), Arch::ALL.iter().map(image).collect());
    snapshot
        .classes
        .insert("default".into(), Arc::new(ResolvedClass { subnets, images, ..ResolvedClass::default() }));
}

/// A claim with an EBS volume of the same name, which needs a node that matches `place`.
pub fn bound_claim(snapshot: &mut Snapshot, name: &str, place: Selector) {
    let volume = Volume { name: name.into(), driver: Some(EBS.into()), node_affinity: vec![place] };
    let claim =
        Claim { key: ObjectKey::new("default", name), volume: Some(name.into()), storage_class: None };
    snapshot.apply(Change::Volume(name.into(), Some(Arc::new(volume))));
    snapshot.apply(Change::Claim(claim.key.clone(), Some(Arc::new(claim))));
}

pub fn unbound_claim(snapshot: &mut Snapshot, name: &str, class: &str) {
    let claim =
        Claim { key: ObjectKey::new("default", name), volume: None, storage_class: Some(class.into()) };
    snapshot.apply(Change::Claim(claim.key.clone(), Some(Arc::new(claim))));
}

pub fn storage_class(name: &str, zones: &[&str]) -> Change {
    let allowed_topologies = vec![selector(labels::EBS_ZONE, zones)];
    let class = StorageClass {
        name: name.into(),
        driver: EBS.into(),
        is_default: false,
        waits_for_pod: true,
        allowed_topologies,
    };
    Change::StorageClass(name.into(), Some(Arc::new(class)))
}

/// A node's storage drivers, each with how many volumes it attaches.
pub fn drivers(node: &str, limits: &[(&str, u32)]) -> Change {
    let attach_limits = limits.iter().map(|(driver, limit)| ((*driver).into(), Some(*limit))).collect();
    Change::NodeDrivers(node.into(), Some(Arc::new(NodeDrivers { node: node.into(), attach_limits })))
}
