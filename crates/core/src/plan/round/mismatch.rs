//! Why no pool could ever launch a node for a pod.

use std::sync::Arc;

use itertools::Itertools;

use super::matching::{fitting, matching, selected, zone_supplies};
use crate::{
    model::{Arch, MIB, POD_ENI, Requirement, Selector, TYPE_RESOURCES},
    plan::{
        WaitReason,
        cluster::ClusterModel,
        demand::PodNeeds,
        space::Space,
        supply::{PoolSupply, PoolTypes, TypeSet, ZoneSupply},
    },
};

/// A message names no more pools than this.
const POOLS_NAMED: usize = 3;

/// How far a pool got, in the order of the tests.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mismatch {
    Selector,
    Taint,
    Volume,
    Daemon,
    Resource(Source),
    Size,
    Subnet,
    Image,
    Variety,
}

/// What would give a node an extended resource.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Overlay,
    VpcCni,
    Type,
}

/// The pools that come closest say the most.
pub fn explain(model: &ClusterModel, needs: &PodNeeds) -> (WaitReason, String) {
    let all = model.supply.own.iter().map(|it| (first_mismatch(model, it, needs, false).0, it));
    let closest = all.sorted_by_key(|(_, it)| &it.pool().name).max_set_by_key(|(mismatch, _)| *mismatch);
    let Some((mismatch, _)) = closest.first() else {
        return (WaitReason::NoMatchingPool, "no pool is defined; add a NodePool or a node group".to_owned());
    };
    let (reason, fix) = match mismatch {
        Mismatch::Selector => {
            (WaitReason::NoMatchingPool, "widen a pool, or change the pod's selector or affinity")
        }
        Mismatch::Taint => (WaitReason::Taint, "add a toleration to the pod, or a pool without the taint"),
        Mismatch::Volume => (WaitReason::Volume, "let a pool launch where the volume is"),
        Mismatch::Daemon => {
            (WaitReason::Topology, "change the pod's host ports or affinity, or the DaemonSet")
        }
        Mismatch::Resource(Source::Overlay) => (
            WaitReason::MissingResource,
            "if a device plugin or the user data gives it to the nodes, declare it in a NodeOverlay among the pool files",
        ),
        Mismatch::Resource(Source::VpcCni) => {
            (WaitReason::MissingResource, "set ENABLE_POD_ENI=true on the DaemonSet aws-node")
        }
        Mismatch::Resource(Source::Type) => {
            (WaitReason::MissingResource, "allow instance types that have it")
        }
        Mismatch::Size => (WaitReason::TooLarge, "allow larger types or disks, or lower the pod's requests"),
        Mismatch::Subnet => (WaitReason::Addresses, "give the node class a subnet there"),
        Mismatch::Image => (WaitReason::PoolBlocked, "give the node class an image for them"),
        Mismatch::Variety => (WaitReason::NoMatchingPool, "lower minValues, or allow more types"),
    };
    let named = closest.iter().take(POOLS_NAMED);
    let named =
        named.map(|(_, it)| format!("pool {} {}", it.pool().name, first_mismatch(model, it, needs, true).1));
    let unnamed = closest.len().saturating_sub(POOLS_NAMED);
    let rest = if unnamed > 0 { format!(", and likewise {unnamed} more") } else { String::new() };
    (reason, format!("{}{rest}; {fix}", named.format(", ")))
}

/// The words that take long to find are left out unless the pool `is_named` in the message.
fn first_mismatch(
    model: &ClusterModel,
    pool_supply: &PoolSupply,
    needs: &PodNeeds,
    is_named: bool,
) -> (Mismatch, String) {
    let (pool_types, zones) = (&pool_supply.pool_types, zone_supplies(pool_supply, needs, &model.topology));
    let surviving = |types_on: &dyn Fn(&ZoneSupply) -> TypeSet| {
        let found = zones.iter().map(|supply| (supply, types_on(supply)));
        found.filter(|(_, types)| !types.is_clear()).collect_vec()
    };
    if surviving(&|supply| selected(supply, needs)).is_empty() {
        return (Mismatch::Selector, if is_named { unmet_selector(&zones, needs) } else { String::new() });
    }
    if let Some(taint) = pool_types.pool.taints.iter().find(|taint| taint.repels(needs.node.tolerations)) {
        return (Mismatch::Taint, format!("has the taint {taint}"));
    }
    let mounting = |supply: &ZoneSupply| {
        let mut types = selected(supply, needs);
        needs.node.volumes.iter().for_each(|places| supply.narrow_to_any(&mut types, places));
        types
    };
    if surviving(&mounting).is_empty() {
        let places = needs.node.volumes.iter().map(|places| describe(places)).unique().join(" and ");
        let detail = format!("has no node for both the pod and its volumes, which need {places}");
        return (Mismatch::Volume, detail);
    }
    let matches = surviving(&|supply| matching(supply, needs));
    if matches.is_empty() {
        let all = model.snapshot.cluster.daemon_sets.keys().collect_vec();
        let names = needs.avoided_daemons.iter().chain(&needs.sought_daemons).map(|at| all[at.0]).join(", ");
        let detail = format!("has no node that suits the pod's rules about the DaemonSet {names}");
        return (Mismatch::Daemon, detail);
    }
    let rooms = || matches.iter().flat_map(|(supply, types)| types.iter().map(|at| &supply.rooms[at]));
    let holding = surviving(&|supply| fitting(supply, needs));
    if holding.is_empty() {
        let mut extended = needs.space.resources.extended.keys().map(|name| name.as_str());
        return match extended.find(|name| rooms().all(|room| room.resources.get(name) <= 0)) {
            Some(name) => {
                (Mismatch::Resource(source_of(model, name)), format!("has no node that offers {name}"))
            }
            None if is_named => (Mismatch::Size, shortage(&needs.space, &rooms().collect_vec())),
            None => (Mismatch::Size, String::new()),
        };
    }
    unlaunchable(model, pool_types, holding)
}

fn source_of(model: &ClusterModel, resource: &str) -> Source {
    match resource {
        POD_ENI if !model.snapshot.cluster.uses_pod_enis() => Source::VpcCni,
        _ if TYPE_RESOURCES.contains(&resource) => Source::Type,
        _ => Source::Overlay,
    }
}

fn unlaunchable(
    model: &ClusterModel,
    pool_types: &PoolTypes,
    mut holding: Vec<(&Arc<ZoneSupply>, TypeSet)>,
) -> (Mismatch, String) {
    let (snapshot, zones) = (model.snapshot, holding.iter().map(|(it, _)| &it.zone).dedup().join(", "));
    holding.retain(|(it, _)| model.subnets.in_zone(snapshot, &pool_types.pool, &it.zone) != Some(Vec::new()));
    if holding.is_empty() {
        return (Mismatch::Subnet, format!("has no subnet in {zones}"));
    }
    let mut bootable = pool_types.none();
    for (arch, (_, types)) in Arch::ALL.iter().cartesian_product(&holding) {
        bootable.union_with(&(types & &pool_types.bootable(*arch, snapshot.class_of(&pool_types.pool))));
    }
    let asked = pool_types.pool.min_values.iter().filter(|(key, _)| pool_types.values_of(key).is_some());
    let asked = asked.map(|(key, least)| format!("{least} values of {key}")).join(" and ");
    if bootable.is_clear() || asked.is_empty() {
        return (Mismatch::Image, "has no image for the types that suit the pod".to_owned());
    }
    let cause = "a launch offers types of one zone, architecture and size, and too few of those suit the pod";
    (Mismatch::Variety, format!("needs {asked}, but {cause}"))
}

fn unmet_selector(zones: &[Arc<ZoneSupply>], needs: &PodNeeds) -> String {
    let is_met = |requirement: &Requirement| {
        zones.iter().any(|supply| {
            let mut types = supply.types.clone();
            supply.narrow(&mut types, &Selector(vec![requirement.clone()]));
            !types.is_clear()
        })
    };
    if zones.iter().all(|supply| supply.types.is_clear()) {
        return "matches no instance type in any zone".to_owned();
    }
    let sole_term = needs.node.affinity.iter().filter(|_| needs.node.affinity.len() == 1);
    let mut required = [needs.node.selector].into_iter().chain(sole_term).flat_map(|selector| &selector.0);
    let wanted = required.find(|requirement| !is_met(requirement)).map_or_else(
        || {
            let parts = [describe(std::slice::from_ref(needs.node.selector)), describe(needs.node.affinity)];
            parts.iter().filter(|part| !part.is_empty()).join(" and ")
        },
        ToString::to_string,
    );
    format!("has no node with {wanted}")
}

fn describe(alternatives: &[Selector]) -> String {
    alternatives.iter().map(|selector| selector.0.iter().join(" and ")).join(", or ")
}

/// The resource that no type has enough of.
fn shortage(asked: &Space, rooms: &[&Space]) -> String {
    let standard = ["cpu", "memory", "ephemeral-storage", "pods"].into_iter();
    for name in standard.chain(asked.resources.extended.keys().map(|name| name.as_str())) {
        let most = rooms.iter().map(|room| room.resources.get(name)).max().unwrap_or(0).max(0);
        let show = |amount: i64| match name {
            "cpu" => format!("{amount}m"),
            "memory" | "ephemeral-storage" => format!("{}Mi", amount / MIB),
            _ => amount.to_string(),
        };
        if asked.resources.get(name) > most {
            let (most, asked) = (show(most), show(asked.resources.get(name)));
            return format!(
                "has at most {most} of {name} free after DaemonSets, and the pod asks for {asked}"
            );
        }
    }
    if rooms.iter().all(|room| room.volumes < asked.volumes) {
        return format!("has no type that attaches {} volumes", asked.volumes);
    }
    "has no type with room for all of the pod's requests at once".to_owned()
}
