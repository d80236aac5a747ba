//! The causes that lie in the pods: volumes, rules that pin them, and no rule that spreads them.

use std::{cmp::Reverse, collections::BTreeMap};

use itertools::Itertools;
use spotlevel_core::model::{Node, Pod, PoolName, ZoneName};

use super::{
    Cause, Finding,
    exposure::workload_of,
    finding::{counted, listed},
    fixes,
    gaps::Gaps,
    layout::{Group, Launcher, Layout, is_of_node_group, pool_name},
    pool_causes::single_zone_pool,
    ties::{self, Tie, is_zone_key},
};

/// Pods that are tied to one zone are worth a forecast once they ask for this part of all CPU beyond another zone's.
const FORECAST_PART: f64 = 0.1;
/// The causes' parts are estimates, so a smaller rest of the gap than this is not reported.
const UNEXPLAINED_PART: f64 = 0.25;

/// A pod, with the vCPUs that it stands for.
#[derive(Clone, Copy)]
struct Tied<'a> {
    pod: &'a Pod,
    vcpus: f64,
    tie: Tie<'a>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Volumes,
    Rules,
    /// The pods only ask for a pool, and it is the pool that has one zone.
    Pool(PoolName),
}

fn cpu(pod: &Pod) -> f64 {
    pod.spec.requests.cpu_millis.max(1) as f64 / 1000.0
}

/// Each node's vCPUs are shared among its pods by their requests, since those pods are why it runs.
fn pods_in<'a>(group: &Group<'a>, zone: &ZoneName) -> Vec<(&'a Pod, &'a Node, f64)> {
    let cluster = &group.layout.facts.cluster;
    let mut all = Vec::new();
    for &node in group.nodes_in(zone) {
        let pods = || cluster.pods_on(&node.name).map(AsRef::as_ref).filter(|pod: &&Pod| pod.is_movable());
        let per_cpu = f64::from(node.vcpus()) / pods().map(cpu).sum::<f64>();
        all.extend(pods().map(|pod| (pod, node, cpu(pod) * per_cpu)));
    }
    all
}

/// The pods in `from` that could not run in `to`.
fn tied<'a>(group: &Group<'a>, from: &ZoneName, to: &ZoneName) -> BTreeMap<Holder, Vec<Tied<'a>>> {
    let pools = group.pools.iter().filter(|it| it.zones.contains(to)).map(|it| it.pool).collect_vec();
    let lone = group.pools.iter().filter(|it| group.is_lone(it)).map(|it| &it.pool.name).collect_vec();
    let mut held: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (pod, node, vcpus) in pods_in(group, from) {
        let by_zone = ties::keeping_out(group.layout, pod, node, to, &[]);
        let Some(tie) = by_zone.or_else(|| ties::keeping_out(group.layout, pod, node, to, &pools)) else {
            continue;
        };
        let pool = lone.iter().find(|name| by_zone.is_none() && pool_name(node) == Some(name.as_str()));
        let holder = pool.map_or_else(|| holder_of(tie), |name| Holder::Pool((*name).clone()));
        held.entry(holder).or_default().push(Tied { pod, vcpus, tie });
    }
    held
}

fn holder_of(tie: Tie<'_>) -> Holder {
    if matches!(tie, Tie::Volume(_)) { Holder::Volumes } else { Holder::Rules }
}

fn total(pods: &[Tied<'_>]) -> f64 {
    pods.iter().map(|it| it.vcpus).sum()
}

/// Pods that are tied to the fullest zone count only as far as no like pods are tied to the short one.
pub fn tied_pods(group: &Group<'_>, gaps: &mut Gaps) -> Vec<Finding> {
    let fullest = gaps.fullest.clone();
    let mut found: BTreeMap<Holder, (f64, Vec<Tied<'_>>)> = BTreeMap::new();
    for zone in gaps.open_by(0.0) {
        let opposite = tied(group, &zone, &fullest);
        for (holder, pods) in tied(group, &fullest, &zone) {
            let surplus = total(&pods) - opposite.get(&holder).map_or(0.0, |it| total(it));
            let (explained, all) = found.entry(holder).or_default();
            *explained += gaps.take(&zone, surplus);
            all.extend(pods);
        }
    }
    let describe = |(holder, (explained, pods)): (Holder, (f64, Vec<Tied<'_>>))| {
        let pods = pods.into_iter().unique_by(|it| it.pod.key.clone()).collect_vec();
        if let Holder::Pool(name) = &holder {
            return Some(single_zone_pool(
                group,
                group.pools.iter().find(|it| it.pool.name == *name)?,
                explained,
            ));
        }
        let outcome = format!("They account for about {}.", group.part(total(&pods).round() as u32));
        Some(finding(&holder, &fullest, &pods, explained, &outcome))
    };
    found.into_iter().filter(|(_, (explained, _))| gaps.matters(*explained)).filter_map(describe).collect()
}

/// For workloads that are given with no node at all.
pub fn forecast(layout: &Layout<'_>) -> Vec<Finding> {
    let pods =
        || layout.facts.cluster.unbound_pods().filter(|pod| layout.nodes.is_empty() && pod.is_movable());
    let mut held: BTreeMap<Holder, BTreeMap<&ZoneName, Vec<Tied<'_>>>> = BTreeMap::new();
    for pod in pods() {
        if let Some((zone, tie)) = ties::only_zone(layout, pod) {
            held.entry(holder_of(tie)).or_default().entry(zone).or_default().push(Tied {
                pod,
                vcpus: cpu(pod),
                tie,
            });
        }
    }
    let least = FORECAST_PART * pods().map(|pod| cpu(pod)).sum::<f64>();
    let describe = |(holder, zones): (&Holder, &BTreeMap<&ZoneName, Vec<Tied<'_>>>)| {
        let ranked = zones.iter().sorted_by(|a, b| total(b.1).total_cmp(&total(a.1))).collect_vec();
        let (zone, pods) = *ranked.first()?;
        let next = ranked.get(1).map_or(0.0, |(_, pods)| total(pods));
        (total(pods) - next > least)
            .then(|| finding(holder, zone, pods, 0.0, "Their nodes will be there, whatever the pools allow."))
    };
    held.iter().filter_map(describe).collect()
}

fn finding(holder: &Holder, zone: &ZoneName, pods: &[Tied<'_>], explained: f64, outcome: &str) -> Finding {
    let workloads = largest_workloads(pods.iter().map(|it| (it.pod, it.vcpus, it.tie)));
    let named = listed(workloads.iter().map(|(pod, tie)| format!("`{}` by {tie}", workload_of(pod).key)));
    let count = counted(pods.len(), "pod");
    match holder {
        Holder::Volumes => Cause::ZonalVolumes.found(
            explained,
            format!("Volumes keep {count} in {zone}: {named}. {outcome}"),
            fixes::move_volumes(workloads.iter().map(|(pod, _)| *pod)),
        ),
        _ => Cause::PinnedPods.found(
            explained,
            format!("Their own rules keep {count} in {zone}: {named}. {outcome}"),
            fixes::unpin(&workloads),
        ),
    }
}

/// One pod for each workload, the workload with the most vCPUs first.
fn largest_workloads<'a, T>(pods: impl Iterator<Item = (&'a Pod, f64, T)>) -> Vec<(&'a Pod, T)> {
    let mut workloads = BTreeMap::new();
    for (pod, vcpus, detail) in pods {
        workloads.entry(workload_of(pod)).or_insert((0.0, pod, detail)).0 += vcpus;
    }
    let ranked = workloads.into_values().sorted_by_key(|(vcpus, ..)| Reverse((vcpus * 1000.0) as u64));
    ranked.map(|(_, pod, detail)| (pod, detail)).collect()
}

/// The pods in the zone that could run anywhere, have no rule that spreads them, and had a node launched for them.
fn unspread<'a>(group: &Group<'a>, zone: &ZoneName, other: &ZoneName) -> Vec<(&'a Pod, f64, ())> {
    let is_spread = |pod: &Pod| {
        let apart =
            pod.spec.anti_affinity.iter().chain(pod.spec.preferred_anti_affinity.iter().map(|it| &it.term));
        apart
            .map(|it| &it.topology_key)
            .chain(pod.spec.spread.iter().map(|it| &it.topology_key))
            .any(|key| is_zone_key(key))
    };
    let pods = pods_in(group, zone).into_iter();
    pods.filter(|(pod, node, _)| {
        !is_of_node_group(node)
            && !is_spread(pod)
            && ties::keeping_out(group.layout, pod, node, other, &[]).is_none()
    })
    .map(|(pod, _, vcpus)| (pod, vcpus, ()))
    .collect()
}

/// The fix for a zone that is behind only because nothing prefers it.
pub fn spread_fix(group: &Group<'_>, fullest: &ZoneName, other: &ZoneName) -> String {
    fixes::spread(
        group,
        largest_workloads(unspread(group, fullest, other).into_iter()).into_iter().map(|(pod, ())| pod),
    )
}

pub fn no_zone_spread(group: &Group<'_>, gaps: &mut Gaps) -> Option<Finding> {
    let (zones, fullest) = (gaps.open_by(group.largest_node().into()), gaps.fullest.clone());
    let spans = |zone: &ZoneName| {
        let mut pools = group.pools.iter().filter(|it| it.launcher == Launcher::Karpenter);
        pools.any(|it| it.zones.contains(zone) && it.zones.contains(&fullest))
    };
    let zones = zones.into_iter().filter(|zone| !group.is_forecast && spans(zone)).collect_vec();
    let pods = unspread(group, &fullest, zones.first()?);
    let vcpus: f64 = pods.iter().map(|(_, vcpus, ())| vcpus).sum();
    let explained = zones.iter().map(|zone| gaps.take(zone, vcpus)).sum();
    let message = format!(
        "Karpenter does not level zones: where a pod has no spread rule, EC2 picks the zone by price and capacity. \
         In {fullest}, {} with no such rule account for about {}, and could as well run in {}.",
        counted(pods.len(), "pod"),
        group.part(vcpus.round() as u32),
        listed(&zones),
    );
    gaps.matters(explained)
        .then(|| Cause::NoZoneSpread.found(explained, message, spread_fix(group, &fullest, &zones[0])))
}

/// What the `findings` leave of the gap. It explains nothing, so it comes last.
pub fn unexplained(group: &Group<'_>, gaps: &Gaps, findings: &[Finding]) -> Option<Finding> {
    let left = gaps.widest - findings.iter().map(|it| f64::from(it.explained_vcpus)).sum::<f64>();
    let outlook = match group.is_levelled() {
        true => {
            " spotlevel provisions these pools, so the cause has probably passed. With provisioner.rebalance, it \
                 moves nodes back once a zone is steady."
        }
        false => "",
    };
    let message = format!(
        "Of the gap between {}, which has {}, and {}, nothing that could be checked explains {left:.0} vCPUs.{outlook}",
        gaps.fullest,
        group.part(group.vcpus_in(&gaps.fullest)),
        listed(gaps.zones()),
    );
    let is_much = left > f64::from(group.largest_node()).max(UNEXPLAINED_PART * gaps.widest);
    is_much.then(|| Cause::Unexplained.found(0.0, message, fixes::look_further(group)))
}
