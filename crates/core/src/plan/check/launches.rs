//! Whether each new node may be launched at all.

use itertools::Itertools;

use super::hosts::{self, CheckedNode};
use crate::{
    model::{
        CapacityType, InstanceType, ObjectKey, Offering, PodAddresses, PodOwner, Pool, PoolName,
        ResolvedClass, Resources, SubnetId,
        labels::{self, Origin},
    },
    plan::{NodeRef, OfferingGroup, Plan, PlannedNode, Snapshot, Stage},
};

pub fn check(snapshot: &Snapshot, plan: &Plan) -> Vec<String> {
    let mut faults = Vec::new();
    for (nth, node) in plan.nodes.iter().enumerate() {
        let found = match snapshot.pools.iter().find(|pool| pool.name == node.pool) {
            Some(pool) => check_node(snapshot, pool, node),
            None => vec!["its pool does not exist".to_owned()],
        };
        faults.extend(found.into_iter().map(|fault| format!("new node {nth}: {fault}")));
    }
    for pool in &snapshot.pools {
        faults.extend(
            check_pool(snapshot, plan, pool).into_iter().map(|it| format!("pool {}: {it}", pool.name)),
        );
    }
    let subnets = plan.nodes.iter().filter_map(|node| node.subnet.as_ref()).sorted().dedup();
    faults.extend(
        subnets.filter(|it| !has_addresses(snapshot, plan, it)).map(|it| format!("{it} is overfull")),
    );
    faults
}

fn failed(tests: &[(bool, &str)]) -> Vec<String> {
    tests.iter().filter(|(holds, _)| !holds).map(|(_, fault)| (*fault).to_owned()).collect()
}

fn resolved<'a>(snapshot: &'a Snapshot, pool: &Pool) -> Option<&'a ResolvedClass> {
    snapshot.classes.get(&pool.class.as_ref()?.name).map(AsRef::as_ref)
}

fn check_node(snapshot: &Snapshot, pool: &Pool, node: &PlannedNode) -> Vec<String> {
    let (catalogue, blocks) = (&snapshot.market.catalogue, &snapshot.blocks);
    let types: Option<Vec<_>> = node.types.iter().map(|name| catalogue.types.get(name)).collect();
    let Some(types) = types.filter(|types| !types.is_empty()) else {
        return vec!["it has no types, or unknown ones".to_owned()];
    };
    let (class, resolved) = (pool.class.clone().unwrap_or_default(), resolved(snapshot, pool));
    let offering_group = OfferingGroup {
        pool: pool.name.clone(),
        zone: node.zone.clone(),
        arch: node.arch,
        capacity_type: node.capacity_type,
    };
    let in_zone = |class: &ResolvedClass| {
        class
            .subnets
            .iter()
            .any(|subnet| subnet.zone == node.zone && Some(&subnet.id) == node.subnet.as_ref())
    };
    let mut faults = failed(&[
        (pool.zones(catalogue).any(|zone| zone.name == node.zone), "its pool does not permit the zone"),
        (pool.capacity_types().contains(&node.capacity_type), "its pool does not permit the capacity type"),
        (!blocks.pools.contains_key(&pool.name), "its pool is blocked"),
        (!blocks.zones.contains_key(&node.zone), "its zone is excluded"),
        (!blocks.offering_groups.contains_key(&offering_group), "its lane is cooling down"),
        (resolved.is_none_or(in_zone), "it has no subnet of its class in the zone"),
        (node.subnet.as_ref().is_none_or(|it| !blocks.subnets.contains(it)), "its subnet is blocked"),
        (node.types.iter().all_unique(), "it names a type twice"),
        (types.iter().map(|it| class.max_pods(it)).all_equal(), "its types differ in their pod limit"),
        (types.iter().map(|it| class.kube_reserved(it)).all_equal(), "its types differ in what they reserve"),
        (
            !node.custom_labels.contains_key(labels::EFA)
                || types.iter().map(|it| it.efa_interfaces).all_equal(),
            "its types differ in their fabric adapters",
        ),
        (types.iter().all(|it| class.family.boots_on(it)), "a type cannot boot its image"),
        (
            types.iter().map(|it| resolved.map(|class| class.image_for(it))).all_equal(),
            "its types differ in image",
        ),
    ]);
    for it in types {
        faults
            .extend(check_type(snapshot, pool, node, it).iter().map(|fault| format!("{} {fault}", it.name)));
    }
    faults
}

fn check_type(snapshot: &Snapshot, pool: &Pool, node: &PlannedNode, it: &InstanceType) -> Vec<String> {
    let (catalogue, blocks) = (&snapshot.market.catalogue, &snapshot.blocks);
    let offering = Offering { capacity_type: node.capacity_type, ..Offering::spot(&node.zone, &it.name) };
    let mut labels = pool.node_labels(catalogue, &offering);
    let overrides = node.custom_labels.keys().any(|key| labels.contains_key(key));
    labels.extend(node.custom_labels.clone());
    labels.extend(snapshot.performance.node_labels(it, &pool.work_mix));
    failed(&[
        (pool.requirements_on(Origin::Type).all(|it| it.matches(&labels)), "is not permitted by the pool"),
        (pool.requirements_on(Origin::Custom).all(|it| it.matches(&labels)), "misses a custom requirement"),
        (!overrides, "has a custom label in place of a fixed one"),
        (catalogue.offers(&node.zone, &it.name), "is not offered in the zone"),
        (it.supports_spot || node.capacity_type != CapacityType::Spot, "is not sold as Spot"),
        ((it.arch, it.vcpus) == (node.arch, node.vcpus), "differs in architecture or vCPUs"),
        (resolved(snapshot, pool).is_none_or(|class| class.image_for(it).is_some()), "has no image"),
        (!blocks.offerings.contains_key(&offering), "is cooling down"),
        (!blocks.quotas.contains(&(it.name.quota_class(), node.capacity_type)), "is over quota"),
    ])
}

/// Limits must hold whichever of its types each fleet picks.
fn check_pool(snapshot: &Snapshot, plan: &Plan, pool: &Pool) -> Vec<String> {
    let new = plan.nodes.iter().filter(|node| node.pool == pool.name).collect_vec();
    if new.is_empty() {
        return Vec::new();
    }
    let machines = snapshot.machines.iter().filter(|machine| machine.pool == pool.name).collect_vec();
    let staying = machines.iter().filter(|it| matches!(it.stage, Stage::Starting | Stage::Serving)).count();
    let mut faults = failed(&[
        (pool.max_nodes.is_none_or(|most| machines.len() + new.len() <= most as usize), "too many nodes"),
        (
            new.iter().all(|node| !node.pods.is_empty()) || staying + new.len() <= pool.min_nodes as usize,
            "an empty node beyond its minimum",
        ),
    ]);
    let capacity = |name| {
        snapshot.market.catalogue.types.get(name).map_or_else(Resources::default, |it| pool.capacity(it))
    };
    for (resource, limit) in &pool.limits {
        let amount = |name| capacity(name).get(resource.as_str());
        let held: i64 = machines.iter().map(|machine| amount(&machine.offering.instance_type)).sum();
        let added: i64 = new.iter().filter_map(|node| node.types.iter().map(amount).max()).sum();
        if added > 0 && held + added > *limit {
            faults.push(format!("its limit on {resource} could be exceeded"));
        }
    }
    faults
}

/// Each node that is starting or new takes an address, beside what its pods take.
fn has_addresses(snapshot: &Snapshot, plan: &Plan, subnet: &SubnetId) -> bool {
    let taken = |pool: &PoolName, host: Option<CheckedNode>, coming: Vec<&ObjectKey>| {
        let Some(pool) = snapshot.pools.iter().find(|it| it.name == *pool) else { return 1 };
        let there = host.iter().flat_map(|host| host.variants.first()).flat_map(|it| &it.pods);
        let daemons = there.filter(|pod| pod.spec.owner == PodOwner::DaemonSet && pod.node().is_none());
        let all = daemons.chain(coming.into_iter().filter_map(|key| snapshot.cluster.pods.get(key)));
        let pods = all.filter(|pod| !pod.spec.host_network).count();
        1 + match snapshot.pod_addresses(pool) {
            PodAddresses::OneEach => pods,
            PodAddresses::Prefixes => pods.next_multiple_of(16),
            PodAddresses::Elsewhere => 0,
        }
    };
    let here = |id: &Option<SubnetId>| id.as_ref() == Some(subnet);
    let starting = snapshot.machines.iter().filter(|it| it.stage == Stage::Starting && here(&it.subnet));
    let starting = starting.map(|machine| {
        let awaiting = plan.expected.iter().filter(|(_, host)| **host == NodeRef::Own(machine.id.clone()));
        taken(&machine.pool, hosts::of_machine(snapshot, machine), awaiting.map(|(pod, _)| pod).collect())
    });
    let new = plan.nodes.iter().filter(|node| here(&node.subnet));
    let new = new
        .map(|node| taken(&node.pool, Some(hosts::planned(snapshot, node, 0)), node.pods.iter().collect()));
    let needed: usize = starting.chain(new).sum();
    let mut known = snapshot.classes.values().flat_map(|class| &class.subnets).filter(|it| it.id == *subnet);
    known.any(|subnet| needed <= subnet.free_addresses as usize)
}
