//! What the facts leave open.

use itertools::Itertools;
use spotlevel_core::model::CapacityType;

use super::{
    finding::{counted, listed},
    layout::{Group, Layout, pool_name},
    market_causes::score,
    ties::volumes_of,
};

pub fn of(layout: &Layout<'_>, groups: &[Group<'_>]) -> Vec<String> {
    let (facts, cluster) = (layout.facts, &layout.facts.cluster);
    let views = || groups.iter().flat_map(|group| &group.pools);
    let quoted = |names: Vec<&str>| listed(names.into_iter().sorted().map(|name| format!("`{name}`")));
    let unplaced = layout.nodes.iter().filter(|node| node.zone().is_none() || node.arch().is_none()).count();
    let of_unknown_pools = layout.nodes.iter().filter(|node| layout.pool_of(node).is_none());
    let unknown_pools = quoted(of_unknown_pools.filter_map(|node| pool_name(node)).collect());
    let no_subnets =
        quoted(views().filter(|it| it.subnets.is_none()).map(|it| it.pool.name.as_str()).collect());
    let no_addresses = views().any(|it| !facts.subnets.contains_key(&it.pool.name));
    let no_volume =
        cluster.pods.values().filter(|pod| volumes_of(pod, cluster).any(|it| it.is_none())).count();
    let no_node = cluster
        .pods
        .values()
        .filter(|pod| pod.node().is_some_and(|it| !cluster.nodes.contains_key(it)))
        .count();
    let buys_spot = |group: &&Group<'_>| {
        let mut offerings = group.nodes.values().flatten().filter_map(|node| node.offering());
        offerings.any(|it| it.capacity_type == CapacityType::Spot)
            || group.pools.iter().any(|it| it.allows_spot())
    };
    let spot_groups = || groups.iter().filter(buys_spot);
    let unscored =
        spot_groups().flat_map(|group| group.permitted.iter().filter(|zone| score(group, zone).is_none()));
    let unscored = listed(unscored.sorted());
    let no_prices = spot_groups().next().is_some() && (facts.market.modelled || facts.market.spot.is_empty());
    let unknown_zones =
        listed(facts.config.pools.iter().flat_map(|pool| layout.unknown_zones(pool)).sorted());
    let notes = [
        (
            layout.nodes.is_empty(),
            "No node was seen, so the findings say what will happen, not what has.".to_owned(),
        ),
        (
            facts.config.pools.is_empty(),
            "No pool was seen, so nothing is known of pools' order and zones.".to_owned(),
        ),
        (
            cluster.pods.is_empty()
                || !layout.nodes.is_empty() && cluster.pods.values().all(|it| it.node().is_none()),
            "No pod was seen on a node, so nothing is known of volumes, pinned pods and exposed workloads."
                .to_owned(),
        ),
        (
            !unknown_zones.is_empty(),
            format!("Pools name {unknown_zones}, which {} is not known to have.", layout.catalogue.region),
        ),
        (unplaced > 0, format!("Nodes with no zone or architecture label are left out: {unplaced}.")),
        (
            !unknown_pools.is_empty(),
            format!("Nodes are counted, but their pool or node group was not seen, for {unknown_pools}."),
        ),
        (no_volume > 0, format!("The volumes of {} were not seen.", counted(no_volume, "pod"))),
        (no_node > 0, format!("The nodes of {} were not seen.", counted(no_node, "pod"))),
        (!no_subnets.is_empty(), format!("It is not known which zones have a subnet for {no_subnets}.")),
        (no_addresses, "The subnets' free addresses are not known.".to_owned()),
        (!unscored.is_empty(), format!("Spot capacity is not known in {unscored}.")),
        (no_prices, "Real Spot prices are not known.".to_owned()),
    ];
    let idle = facts.review.errors.iter().map(|error| format!("A pool is left out. {error}."));
    notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note).chain(idle).collect()
}
