//! The causes that only AWS can show: full subnets, scarce Spot capacity and prices.

use std::collections::BTreeMap;

use itertools::Itertools;
use spotlevel_core::model::{CapacityType, Offering, Subnet, TypeName, ZoneName};

use super::{
    Cause, Finding,
    finding::listed,
    fixes,
    gaps::Gaps,
    layout::{Group, Launcher, PoolView},
    pod_causes::spread_fix,
};

/// One network interface of a node of 4 vCPUs takes 15 addresses.
const NO_ROOM_FOR_A_NODE: u32 = 16;
/// All the interfaces of such a node take 60. With fewer, launches and pods fail now and then.
const LITTLE_ROOM: u32 = 64;
/// Scores wobble by a point or two with no change in capacity.
const CLEAR_SCORE_GAP: f64 = 3.0;
/// By how much a zone must be dearer to count.
const CLEAR_PRICE_GAP: f64 = 0.05;

/// A full subnet is a finding even while the zones are level, since they cannot stay so.
pub fn subnet_addresses(group: &Group<'_>, gaps: &mut Gaps) -> Vec<Finding> {
    let mut findings = Vec::new();
    for zone in &group.permitted {
        let subnets = group.pools.iter().filter(|it| it.zones.contains(zone)).flat_map(|view| {
            let all = group.layout.facts.subnets.get(&view.pool.name).into_iter().flatten();
            all.filter(|it| it.zone == *zone).map(move |subnet| (view, subnet))
        });
        let roomiest: Option<(&PoolView<'_>, &Subnet)> = subnets.max_by_key(|(_, it)| it.free_addresses);
        let least = if gaps.has(zone) { LITTLE_ROOM } else { NO_ROOM_FOR_A_NODE };
        if let Some((view, subnet)) = roomiest.filter(|(_, it)| it.free_addresses < least) {
            let message = format!(
                "The roomiest subnet of pool `{}` in {zone}, {}, has {} free addresses. A node and its pods take \
                 dozens, so new nodes fail there and go to other zones.",
                view.pool.name, subnet.id, subnet.free_addresses
            );
            findings.push(Cause::SubnetAddresses.found(
                gaps.take_all([zone]),
                message,
                fixes::add_subnet(group, view, zone),
            ));
        }
    }
    findings
}

/// The Spot types in the zone, with their nodes' count.
fn spot_types(group: &Group<'_>, zone: &ZoneName) -> BTreeMap<TypeName, usize> {
    let offerings = group.nodes_in(zone).iter().filter_map(|node| node.offering());
    offerings
        .filter(|it| it.capacity_type == CapacityType::Spot)
        .map(|it| it.instance_type)
        .counts()
        .into_iter()
        .collect()
}

fn buys_spot(group: &Group<'_>, gaps: &Gaps) -> bool {
    match group.is_forecast {
        true => group.pools.iter().any(PoolView::allows_spot),
        false => !spot_types(group, &gaps.fullest).is_empty(),
    }
}

/// The mean over the architecture's profiles.
pub fn score(group: &Group<'_>, zone: &ZoneName) -> Option<f64> {
    let rows =
        group.layout.facts.capacity.zones.iter().filter(|row| row.arch == group.arch && row.zone == *zone);
    let scores = rows.filter_map(|row| row.score).map(f64::from).collect_vec();
    (!scores.is_empty()).then(|| scores.iter().sum::<f64>() / scores.len() as f64)
}

pub fn scarce_capacity(group: &Group<'_>, gaps: &mut Gaps) -> Option<Finding> {
    let by_score = |a: &&ZoneName, b: &&ZoneName| {
        score(group, a).unwrap_or(0.0).total_cmp(&score(group, b).unwrap_or(0.0))
    };
    let best =
        if group.is_forecast { group.permitted.iter().max_by(by_score)? } else { &gaps.fullest }.clone();
    let fails = |zone: &ZoneName| {
        group
            .layout
            .facts
            .capacity
            .weights
            .iter()
            .any(|row| row.arch == group.arch && row.zone == *zone && row.short)
    };
    let evidence = |zone: &ZoneName| match score(group, zone).zip(score(group, &best)) {
        Some((low, high)) if high - low >= CLEAR_SCORE_GAP => {
            Some(format!("AWS scores {zone} at {low:.0} out of 10, against {high:.0} for {best}"))
        }
        _ => (fails(zone) && !fails(&best)).then(|| format!("recent launches in {zone} found no capacity")),
    };
    let zones =
        group.permitted.iter().filter(|zone| buys_spot(group, gaps) && (group.is_forecast || gaps.has(zone)));
    let (zones, evidence): (Vec<_>, Vec<_>) = zones.filter_map(|zone| Some((zone, evidence(zone)?))).unzip();
    let message = format!(
        "{} Spot capacity is scarce in {}: {}. Launches that fail there go to other zones.",
        group.arch.as_str().to_uppercase(),
        listed(&zones),
        evidence.join(", and ")
    );
    (!zones.is_empty())
        .then(|| Cause::ScarceCapacity.found(gaps.take_all(zones), message, fixes::more_types(group)))
}

/// What the types cost in `zone`, over what they cost in `base`. Only those with a price in both count.
fn price_ratio(
    group: &Group<'_>,
    types: &BTreeMap<TypeName, usize>,
    zone: &ZoneName,
    base: &ZoneName,
) -> Option<f64> {
    let market = &group.layout.facts.market;
    let ratios = types.iter().filter_map(|(name, count)| {
        let [there, here] = [zone, base].map(|zone| market.price(&Offering::spot(zone, name)));
        Some((there?.0 / here.filter(|it| it.0 > 0.0)?.0, *count as f64))
    });
    let (sum, count) =
        ratios.fold((0.0, 0.0), |(sum, all), (ratio, count)| (sum + ratio * count, all + count));
    (count > 0.0 && !market.modelled).then(|| sum / count)
}

/// Within one pool of Karpenter's, EC2 chooses the zone, and leans to the cheapest.
pub fn price(group: &Group<'_>, gaps: &mut Gaps) -> Option<Finding> {
    let mut pools = group.pools.iter().filter(|it| it.launcher == Launcher::Karpenter && it.allows_spot());
    let view =
        pools.find(|it| it.zones.len() > 1 && (group.is_forecast || it.zones.contains(&gaps.fullest)))?;
    let (types, base, zones) = if group.is_forecast {
        let catalogue = group.layout.catalogue;
        let types = view
            .reach
            .instance_types
            .iter()
            .filter(|name| catalogue.types.get(*name).is_some_and(|it| it.arch == group.arch));
        let types: BTreeMap<_, _> = types.map(|name| (name.clone(), 1)).collect();
        let any = view.zones.first()?;
        let priced =
            view.zones.iter().filter_map(|zone| Some((price_ratio(group, &types, zone, any)?, zone)));
        let cheapest = priced.min_by(|a, b| a.0.total_cmp(&b.0))?.1.clone();
        (types, cheapest, view.zones.iter().cloned().collect())
    } else {
        (spot_types(group, &gaps.fullest), gaps.fullest.clone(), gaps.open_by(0.0))
    };
    let dearer = zones.iter().filter(|zone| view.zones.contains(*zone)).filter_map(|zone| {
        Some((zone, price_ratio(group, &types, zone, &base).filter(|ratio| *ratio > 1.0 + CLEAR_PRICE_GAP)?))
    });
    let dearer = dearer.collect_vec();
    let other = dearer.first()?.0;
    let explained = gaps.take_all(dearer.iter().map(|(zone, _)| *zone));
    let message = format!(
        "Pool `{}` lets EC2 choose the zone, and EC2 leans to the cheapest. Its {} Spot types cost {} than in {base}.",
        view.pool.name,
        group.arch,
        listed(dearer.iter().map(|(zone, ratio)| format!("{:.0}% more in {zone}", (ratio - 1.0) * 100.0))),
    );
    (group.is_forecast || gaps.matters(explained))
        .then(|| Cause::Price.found(explained, message, spread_fix(group, &base, other)))
}
