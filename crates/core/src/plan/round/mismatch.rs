//! Why no pool could ever launch a node for a pod.

use std::sync::Arc;

use itertools::Itertools;

use super::shop::{matching, selected, shelves};
use crate::{
    model::{Arch, MIB, Requirement, Selector},
    plan::{
        WaitReason,
        demand::Need,
        space::Space,
        supply::{Menu, Shelf, Stock, TypeSet},
        world::World,
    },
};

/// A message names no more pools than this.
const POOLS_NAMED: usize = 3;

/// How far a pool got, in the order of the tests.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Hurdle {
    Selector,
    Taint,
    Volume,
    Daemon,
    Size,
    Subnet,
    Image,
    Variety,
}

/// The pools that come closest say the most.
pub fn explain(world: &World, need: &Need) -> (WaitReason, String) {
    let all = world.supply.own.iter().map(|stock| (first_hurdle(world, stock, need), &stock.menu.pool.name));
    let closest = all.sorted_by_key(|(_, name)| *name).max_set_by_key(|((hurdle, _), _)| *hurdle);
    let Some(((hurdle, _), _)) = closest.first() else {
        return (WaitReason::NoMatchingPool, "no pool is defined; add a NodePool or a node group".to_owned());
    };
    let (reason, fix) = match hurdle {
        Hurdle::Selector => {
            (WaitReason::NoMatchingPool, "widen a pool, or change the pod's selector or affinity")
        }
        Hurdle::Taint => (WaitReason::Taint, "add a toleration to the pod, or a pool without the taint"),
        Hurdle::Volume => (WaitReason::Volume, "let a pool launch where the volume is"),
        Hurdle::Daemon => (WaitReason::Topology, "change the pod's host ports or affinity, or the DaemonSet"),
        Hurdle::Size => (WaitReason::TooLarge, "allow larger types or disks, or lower the pod's requests"),
        Hurdle::Subnet => (WaitReason::Addresses, "give the node class a subnet there"),
        Hurdle::Image => (WaitReason::PoolBlocked, "give the node class an image for them"),
        Hurdle::Variety => (WaitReason::NoMatchingPool, "lower minValues, or allow more types"),
    };
    let named = closest.iter().take(POOLS_NAMED).map(|((_, detail), name)| format!("pool {name} {detail}"));
    let unnamed = closest.len().saturating_sub(POOLS_NAMED);
    let rest = if unnamed > 0 { format!(", and likewise {unnamed} more") } else { String::new() };
    (reason, format!("{}{rest}; {fix}", named.format(", ")))
}

fn first_hurdle(world: &World, stock: &Stock, need: &Need) -> (Hurdle, String) {
    let (menu, shelves) = (&stock.menu, shelves(stock, need, &world.topology));
    let surviving = |types_on: &dyn Fn(&Shelf) -> TypeSet| {
        let found = shelves.iter().map(|shelf| (shelf, types_on(shelf)));
        found.filter(|(_, types)| !types.is_clear()).collect_vec()
    };
    if surviving(&|shelf| selected(menu, shelf, need)).is_empty() {
        return (Hurdle::Selector, unmet_selector(menu, &shelves, need));
    }
    if let Some(taint) = menu.pool.taints.iter().find(|taint| taint.repels(need.fit.tolerations)) {
        return (Hurdle::Taint, format!("has the taint {taint}"));
    }
    let mounting = |shelf: &Shelf| {
        let mut types = selected(menu, shelf, need);
        need.fit.volumes.iter().for_each(|places| shelf.narrow_to_any(menu, &mut types, places));
        types
    };
    if surviving(&mounting).is_empty() {
        let places = need.fit.volumes.iter().map(|places| describe(places)).unique().join(" and ");
        return (
            Hurdle::Volume,
            format!("has no node for both the pod and its volumes, which need {places}"),
        );
    }
    let matches = surviving(&|shelf| matching(menu, shelf, need));
    if matches.is_empty() {
        let all = world.snapshot.cluster.daemon_sets.keys().collect_vec();
        let names = need.shunned_daemons.iter().chain(&need.sought_daemons).map(|at| all[at.0]).join(", ");
        return (
            Hurdle::Daemon,
            format!("has no node that suits the pod's rules about the DaemonSet {names}"),
        );
    }
    let rooms =
        matches.iter().flat_map(|(shelf, types)| types.iter().map(|at| &shelf.rooms[at])).collect_vec();
    let holding = surviving(&|shelf| {
        let mut types = matching(menu, shelf, need);
        shelf.narrow_to_room(&mut types, &need.space);
        types
    });
    if holding.is_empty() {
        return (Hurdle::Size, shortage(&need.space, &rooms));
    }
    unlaunchable(world, menu, holding)
}

fn unlaunchable(world: &World, menu: &Menu, mut holding: Vec<(&Arc<Shelf>, TypeSet)>) -> (Hurdle, String) {
    let (snapshot, zones) = (world.snapshot, holding.iter().map(|(shelf, _)| &shelf.zone).dedup().join(", "));
    holding.retain(|(shelf, _)| world.subnets.in_zone(snapshot, &menu.pool, &shelf.zone) != Some(Vec::new()));
    if holding.is_empty() {
        return (Hurdle::Subnet, format!("has no subnet in {zones}"));
    }
    let mut bootable = menu.none();
    for (arch, (_, types)) in Arch::ALL.iter().cartesian_product(&holding) {
        bootable.union_with(&(types & &menu.bootable(*arch, snapshot.class_of(&menu.pool))));
    }
    match menu.short_of_values(&bootable).filter(|_| !bootable.is_clear()) {
        Some((key, least)) => {
            (Hurdle::Variety, format!("needs {least} values of {key}, and fewer suit the pod"))
        }
        None => (Hurdle::Image, "has no image for the types that suit the pod".to_owned()),
    }
}

fn unmet_selector(menu: &Menu, shelves: &[Arc<Shelf>], need: &Need) -> String {
    let is_met = |requirement: &Requirement| {
        shelves.iter().any(|shelf| {
            let mut types = shelf.types.clone();
            shelf.narrow(menu, &mut types, &Selector(vec![requirement.clone()]));
            !types.is_clear()
        })
    };
    if shelves.iter().all(|shelf| shelf.types.is_clear()) {
        return "matches no instance type in any zone".to_owned();
    }
    let sole_term = need.fit.affinity.iter().filter(|_| need.fit.affinity.len() == 1);
    let mut required = [need.fit.selector].into_iter().chain(sole_term).flat_map(|selector| &selector.0);
    let wanted = required.find(|requirement| !is_met(requirement)).map_or_else(
        || {
            let parts = [describe(std::slice::from_ref(need.fit.selector)), describe(need.fit.affinity)];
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
            let asked = show(asked.resources.get(name));
            return format!(
                "has at most {} of {name} free after DaemonSets, and the pod asks for {asked}",
                show(most)
            );
        }
    }
    if rooms.iter().all(|room| room.volumes < asked.volumes) {
        return format!("has no type that attaches {} volumes", asked.volumes);
    }
    "has no type with room for all of the pod's requests at once".to_owned()
}
