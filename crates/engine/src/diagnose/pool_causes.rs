//! The causes that lie in how the pools are written.

use std::collections::BTreeSet;

use itertools::Itertools;
use spotlevel_core::model::{CapacityType, Node, ZoneName};

use super::{
    Cause, Finding,
    finding::listed,
    fixes,
    gaps::Gaps,
    layout::{Group, Launcher, PoolView, names_zones, pool_name},
    merged_pool, ties,
};

/// How many zones to propose to a cluster that has one.
const USUAL_ZONES: usize = 3;

fn why_first(first: &PoolView<'_>, later: &[&PoolView<'_>]) -> String {
    let (name, weight) = (&first.pool.name, first.pool.priority);
    let reason = match later.iter().any(|it| it.pool.priority == weight) {
        true => {
            format!("at the same weight ({weight}) Karpenter takes the name that comes last in the alphabet")
        }
        false => format!("it has the higher weight ({weight}), and a weight is a priority, not a share"),
    };
    let later = listed(later.iter().map(|it| format!("`{}`", it.pool.name)));
    format!("Pool `{name}` is tried before {later}, because {reason}.")
}

/// The vCPUs in the zone that one of these pools may have launched.
fn held_by(group: &Group<'_>, pools: &[&PoolView<'_>], zone: &ZoneName) -> u32 {
    let nodes = group.nodes_in(zone).iter().filter(|node| pools.iter().any(|it| it.may_have_launched(node)));
    nodes.map(|node| node.vcpus()).sum()
}

/// The pools that could take this one's pods, in their order. A label that a whole set of one-zone pools has may be one
/// that its pods select.
fn rivals<'g, 'a>(group: &'g Group<'a>, view: &PoolView<'_>) -> Vec<&'g PoolView<'a>> {
    let set = group.one_zone_set(view);
    let is_shared = |(key, value): &(&String, &String)| {
        !set.is_empty() && set.iter().all(|it| it.pool.labels.get(*key) == Some(*value))
    };
    let shared = view.pool.labels.iter().filter(is_shared).collect_vec();
    let has_labels =
        |it: &PoolView<'_>| shared.iter().all(|(key, value)| it.pool.labels.get(*key) == Some(*value));
    group.pools.iter().filter(|it| it.launcher != Launcher::Fixed && has_labels(it)).collect()
}

fn first_in<'g, 'a>(pools: &[&'g PoolView<'a>], zone: &ZoneName) -> Option<&'g PoolView<'a>> {
    pools.iter().copied().find(|it| it.zones.contains(zone))
}

/// Makes the pool that is tried first reach the `zones` too.
fn order_fix(group: &Group<'_>, first: &PoolView<'_>, zones: &[ZoneName]) -> String {
    let set = group.one_zone_set(first);
    if first.launcher == Launcher::Spotlevel && !set.is_empty() {
        return fixes::same_weight(&set);
    }
    merged_pool::manifest(group, &set, &BTreeSet::new())
        .unwrap_or_else(|| fixes::add_zones(group, first, &zones.iter().cloned().collect()))
}

/// Many pools that each explain a little are together worth their findings.
fn if_they_matter(findings: Vec<Finding>, group: &Group<'_>, gaps: &Gaps) -> Vec<Finding> {
    let explained = findings.iter().map(|it| f64::from(it.explained_vcpus)).sum();
    if group.is_forecast || gaps.matters(explained) { findings } else { Vec::new() }
}

/// The pools that are tried first, and lack zones that later ones have.
pub fn pool_order(group: &Group<'_>, gaps: &mut Gaps) -> Vec<Finding> {
    let findings = group.pools.iter().filter_map(|view| tried_first(group, view, gaps)).collect();
    if_they_matter(findings, group, gaps)
}

fn tried_first(group: &Group<'_>, first: &PoolView<'_>, gaps: &mut Gaps) -> Option<Finding> {
    let (rivals, fullest) = (rivals(group, first), gaps.fullest.clone());
    let zones = match group.is_forecast {
        true if rivals.first()?.pool.name == first.pool.name => group.permitted.iter().cloned().collect(),
        false if first.zones.contains(&fullest) => gaps.zones(),
        _ => return None,
    };
    let waiting =
        |zone: ZoneName| Some((first_in(&rivals, &zone).filter(|later| first.goes_before(later))?, zone));
    let (later, zones): (Vec<_>, Vec<_>) = zones.into_iter().filter_map(waiting).unzip();
    let held = held_by(group, &[first], &fullest);
    let explained: f64 = zones.iter().map(|zone| gaps.take(zone, held.into())).sum();
    let outcome = match group.is_forecast {
        true if !zones.is_empty() => format!("New nodes will go to {}.", listed(&first.zones)),
        false if explained > 0.0 => format!("That has put {} in {fullest}.", group.part(held)),
        _ => return None,
    };
    let message = format!(
        "{} It cannot launch in {}, and a later pool is used only when it cannot launch at all. {outcome}",
        why_first(first, &later),
        listed(&zones),
    );
    Some(Cause::PoolOrder.found(explained, message, order_fix(group, first, &zones)))
}

/// The pools that lack a short zone, though they are not tried first.
pub fn narrow_pools(group: &Group<'_>, gaps: &mut Gaps) -> Vec<Finding> {
    let findings = group.pools.iter().filter_map(|view| narrow_pool(group, view, gaps)).collect();
    if_they_matter(findings, group, gaps)
}

fn narrow_pool(group: &Group<'_>, view: &PoolView<'_>, gaps: &mut Gaps) -> Option<Finding> {
    let (rivals, fullest, is_lone) = (rivals(group, view), gaps.fullest.clone(), group.is_lone(view));
    if group.is_forecast {
        // One that is tried first has a finding already.
        let is_first = rivals.first().is_some_and(|it| it.pool.name == view.pool.name)
            && rivals.iter().any(|other| view.goes_before(other) && !other.zones.is_subset(&view.zones));
        return (is_lone && !is_first).then(|| single_zone_pool(group, view, 0.0));
    }
    let is_passed_over =
        |zone: &ZoneName| first_in(&rivals, zone).is_some_and(|first| first.goes_before(view));
    let mut zones = gaps.zones();
    zones.retain(|zone| {
        view.zones.contains(&fullest) && !view.zones.contains(zone) && (is_lone || is_passed_over(zone))
    });
    let held = held_by(group, &[view], &fullest);
    let explained =
        Some(zones.iter().map(|zone| gaps.take(zone, held.into())).sum::<f64>()).filter(|it| *it > 0.0)?;
    if is_lone {
        return Some(single_zone_pool(group, view, explained));
    }
    let first = first_in(&rivals, zones.first()?)?;
    let fix = match first.zones.contains(&fullest) {
        true => fixes::replace_nodes(view),
        false => order_fix(group, first, std::slice::from_ref(&fullest)),
    };
    let message = format!(
        "Zones are not levelled across pools. Pool `{}` holds {} in {fullest}, and cannot launch in {}. Pool `{}` can \
         and is tried first, so either those nodes are older than that order, or its limits or a lack of capacity stopped it.",
        view.pool.name,
        group.part(held),
        listed(&zones),
        first.pool.name,
    );
    Some(Cause::PoolOrder.found(explained, message, fix))
}

/// A Spot pool and an on-demand pool between which only their names decide.
pub fn spot_tie(group: &Group<'_>) -> Option<Finding> {
    let pools = || group.pools.iter().filter(|it| it.launcher == Launcher::Karpenter);
    let spot = pools().find(|it| it.allows_spot())?;
    let on_demand = pools().find(|it| it.reach.capacity_types == [CapacityType::OnDemand])?;
    if spot.pool.priority != on_demand.pool.priority || spot.zones.is_disjoint(&on_demand.zones) {
        return None;
    }
    let nodes_of = |view: &PoolView<'_>| {
        let nodes = group.nodes.values().flatten().copied();
        nodes.filter(|node| pool_name(node) == Some(view.pool.name.as_str())).collect_vec()
    };
    let vcpus = |nodes: Vec<&Node>| nodes.iter().map(|node| node.vcpus()).sum::<u32>();
    let could_be_spot = |node: &&Node| {
        let (layout, zone) = (group.layout, node.zone().unwrap_or_default());
        let mut pods = layout.facts.cluster.pods_on(&node.name).filter(|pod| pod.is_movable());
        pods.all(|pod| ties::keeping_out(layout, pod, node, &zone, &[spot.pool]).is_none())
    };
    let needless = vcpus(nodes_of(on_demand).into_iter().filter(could_be_spot).collect());
    let message = match (on_demand.goes_before(spot), group.is_forecast) {
        (true, true) => format!(
            "{} Pods that fit both will get on-demand nodes, not Spot.",
            why_first(on_demand, &[spot])
        ),
        (true, false) if needless > vcpus(nodes_of(spot)) => {
            format!(
                "{} That has made {} on-demand, not Spot.",
                why_first(on_demand, &[spot]),
                group.part(needless)
            )
        }
        _ => return None,
    };
    Some(Cause::PoolOrder.found(0.0, message, fixes::put_first(spot.pool, on_demand.pool)))
}

/// A group whose pools have one zone between them.
pub fn single_zone_group(group: &Group<'_>) -> Option<Finding> {
    let zone = group.permitted.iter().exactly_one().ok()?;
    let lone = group.pools.iter().filter(|it| group.is_lone(it)).collect_vec();
    let view = lone.iter().min_by_key(|it| std::cmp::Reverse(held_by(group, &[**it], zone)))?;
    let others = group.layout.used_zones.iter().filter(|other| *other != zone);
    let gap = group.vcpus_in(zone).saturating_sub(others.map(|it| group.vcpus_in(it)).min().unwrap_or(0));
    Some(single_zone_pool(group, view, gap.min(held_by(group, &lone, zone)).into()))
}

pub fn single_zone_pool(group: &Group<'_>, view: &PoolView<'_>, explained: f64) -> Finding {
    let layout = group.layout;
    let mut others = &(&(&layout.used_zones | &group.left_out()) | &group.permitted) - &view.zones;
    if others.is_empty() {
        let zones = layout.catalogue.zones.values().filter(|it| !it.local && !view.zones.contains(&it.name));
        let best = zones.map(|it| &it.name).sorted_by_key(|zone| !view.offered.contains(*zone));
        others.extend(best.take(USUAL_ZONES - 1).cloned());
    }
    let zone = view.zones.first().cloned().unwrap_or_default();
    let outcome = match held_by(group, &[view], &zone) {
        0 => "Every node that it launches will be there.".to_owned(),
        held => format!("It holds {}.", group.part(held)),
    };
    let message = format!(
        "Pool `{}` can launch only in {zone}: {}. {outcome}",
        view.pool.name,
        why_not_in(group, view, &others)
    );
    Cause::SingleZonePool.found(explained, message, fixes::add_zones(group, view, &others))
}

/// The skew covers only the permitted zones, so this explains how far a zone is behind even the emptiest of those.
pub fn zones_left_out(group: &Group<'_>, gaps: &Gaps) -> Option<Finding> {
    let is_named =
        |zone: &ZoneName| group.pools.iter().any(|it| names_zones(it.pool) && it.required.contains(zone));
    // A zone that merely has a subnet may be left out on purpose, so it never outranks the cause of a skew.
    let is_wanted = |zone: &ZoneName| is_named(zone) || group.layout.used_zones.contains(zone);
    let behind = |zone: &ZoneName, vcpus: u32| vcpus.saturating_sub(group.vcpus_in(zone));
    let (least, most) = group.permitted.iter().map(|zone| group.vcpus_in(zone)).minmax().into_option()?;
    let mut zones = group.left_out();
    let are_chosen = group.is_levelled() || !group.layout.facts.config.settings.cluster.zones.is_empty();
    zones.retain(|zone| is_wanted(zone) || !are_chosen);
    let has_subnet =
        |zone: &ZoneName| group.pools.iter().flat_map(|it| &it.subnets).any(|it| it.contains(zone));
    let will_be_empty = |zone: &ZoneName| group.layout.nodes.is_empty() && has_subnet(zone);
    zones.retain(|zone| is_named(zone) || will_be_empty(zone) || group.is_beyond_chance(behind(zone, most)));
    let counted = zones.iter().filter(|zone| is_wanted(zone) || gaps.zones().is_empty());
    let explained = counted.map(|zone| behind(zone, least)).max().unwrap_or(0);
    let view =
        group.pools.iter().min_by_key(|it| it.required.is_disjoint(&zones)).filter(|_| !zones.is_empty())?;
    let evidence = match () {
        () if zones.iter().any(is_named) => "though a pool asks for that",
        () if zones.iter().any(is_wanted) => "which the rest of the cluster uses",
        () => "though a node class has a subnet there",
    };
    let message = format!(
        "No pool of group `{}` can launch {} nodes in {}, {evidence}. Pool `{}` cannot because {}.",
        group.name,
        group.arch,
        listed(&zones),
        view.pool.name,
        why_not_in(group, view, &zones),
    );
    let can_serve =
        zones.is_subset(&view.offered) && view.subnets.as_ref().is_none_or(|it| zones.is_subset(it));
    let set =
        if can_serve && view.launcher == Launcher::Karpenter { group.one_zone_set(view) } else { Vec::new() };
    let fix =
        merged_pool::manifest(group, &set, &zones).unwrap_or_else(|| fixes::add_zones(group, view, &zones));
    Some(Cause::ZoneLeftOut.found(explained.into(), message, fix))
}

fn why_not_in(group: &Group<'_>, view: &PoolView<'_>, zones: &BTreeSet<ZoneName>) -> String {
    let source = if group.layout.facts.market.modelled { "the built-in catalogue" } else { "EC2" };
    let reasons = [
        ("its requirements leave out".to_owned(), Some(&view.required)),
        ("its node class has no subnet in".to_owned(), view.subnets.as_ref()),
        (format!("{source} lists none of its {} types in", group.arch), Some(&view.offered)),
    ];
    let describe = |(reason, has): (String, Option<&BTreeSet<ZoneName>>)| {
        let lacking = zones - has?;
        (!lacking.is_empty()).then(|| format!("{reason} {}", listed(lacking)))
    };
    reasons.into_iter().filter_map(describe).join(", and ")
}
