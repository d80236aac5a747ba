//! The node groups that are known only by their Nodes' labels.

use std::collections::BTreeMap;

use itertools::Itertools;
use spotlevel_core::model::ZoneName;

use super::{
    Cause, Finding,
    finding::listed,
    fixes,
    gaps::Gaps,
    layout::{Group, is_of_node_group, pool_name},
};

fn vcpus_by_name<'a>(group: &Group<'a>, zone: &ZoneName) -> BTreeMap<&'a str, u32> {
    let mut vcpus = BTreeMap::new();
    for &node in group.nodes_in(zone) {
        if is_of_node_group(node) && group.layout.pool_of(node).is_none() {
            *vcpus.entry(pool_name(node).unwrap_or_default()).or_default() += node.vcpus();
        }
    }
    vcpus
}

/// The largest node group of the fullest zone, as far as no other makes up for it in the zones that it lacks.
pub fn lacking_zones(group: &Group<'_>, gaps: &mut Gaps) -> Option<Finding> {
    let fullest = gaps.fullest.clone();
    let (name, held) = vcpus_by_name(group, &fullest).into_iter().max_by_key(|(_, vcpus)| *vcpus)?;
    let runs_in = |zone: &ZoneName| vcpus_by_name(group, zone).contains_key(name);
    let total = |zone: &ZoneName| vcpus_by_name(group, zone).values().sum::<u32>();
    let surplus = |zone: &ZoneName| total(&fullest).saturating_sub(total(zone)).min(held);
    // A single node has to be somewhere, and says nothing of the group's subnets.
    let count = group.nodes_in(&fullest).iter().filter(|node| pool_name(node) == Some(name)).count();
    let zones = gaps.zones().into_iter().filter(|zone| count > 1 && !runs_in(zone) && surplus(zone) > 0);
    let zones = zones.collect_vec();
    let explained = zones.iter().map(|zone| gaps.take(zone, surplus(zone).into())).sum();
    let cause = match group.nodes.keys().filter(|zone| runs_in(zone)).count() {
        1 => Cause::SingleZonePool,
        _ => Cause::ZoneLeftOut,
    };
    let message = format!(
        "Node group `{name}` holds {} in {fullest}, and has no node in {}. A node group spreads its nodes over \
         its subnets, so it probably has none there.",
        group.part(held),
        listed(&zones),
    );
    gaps.matters(explained).then(|| cause.found(explained, message, fixes::new_node_group(name, &zones)))
}
