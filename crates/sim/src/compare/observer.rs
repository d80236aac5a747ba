//! Measures a run from the simulator's own truth, alike for every policy.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use itertools::Itertools;
use spotlevel_config::Config;
use spotlevel_core::model::{Arch, CapacityType, GroupName, Offering, PoolName, Removal, ZoneName};
use spotlevel_engine::{cloud::Purpose, status::Status};

use super::Figures;
use crate::{SimInstance, World, scenario::Site};

pub const SAMPLE_EVERY: Duration = Duration::from_secs(30);

/// One moment, for the plots.
#[derive(Clone, Debug)]
pub struct Point {
    pub at: Duration,
    pub zones: BTreeMap<(Arch, ZoneName), ZonePoint>,
    /// The mean since the point before.
    pub pending_pods: f64,
    pub cost_usd: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ZonePoint {
    pub vcpus: u32,
    /// The share of the pools' types that could be launched as Spot.
    pub in_stock: f64,
    pub weight: Option<f64>,
}

#[derive(Default)]
struct Mean {
    sum: f64,
    weight: f64,
}

impl Mean {
    fn add(&mut self, part: u32, whole: u32) {
        self.sum += f64::from(part) / f64::from(whole.max(1));
        self.weight += f64::from(whole > 0);
    }

    fn value(&self) -> f64 {
        self.sum / self.weight.max(1.0)
    }
}

pub struct Observer<'a> {
    config: &'a Config,
    groups: BTreeMap<PoolName, GroupName>,
    /// The zones that are balanced together, each with its Spot offerings.
    lanes: BTreeMap<(GroupName, Arch), BTreeMap<ZoneName, BTreeSet<Offering>>>,
    skew: Mean,
    avoidable_skew: Mean,
    fullest_zone: Mean,
    work_hours: f64,
    /// The time of the last point, and the pending time until then.
    plotted: (Duration, Duration),
}

impl<'a> Observer<'a> {
    pub fn new(config: &'a Config, site: &Site) -> Self {
        let catalogue = &site.market.catalogue;
        let mut lanes: BTreeMap<_, BTreeMap<_, BTreeSet<_>>> = BTreeMap::new();
        for pool in &config.pools {
            let zones =
                pool.zones(catalogue).map(|zone| &zone.name).filter(|zone| site.zones.contains(*zone));
            let spot = pool.capacity_types().contains(&CapacityType::Spot);
            for (it, zone) in pool.types(catalogue).cartesian_product(zones.collect_vec()) {
                if catalogue.offers(zone, &it.name) {
                    let lane =
                        lanes.entry((pool.group(), it.arch)).or_default().entry(zone.clone()).or_default();
                    lane.extend((spot && it.is_ordinary()).then(|| Offering::spot(zone, &it.name)));
                }
            }
        }
        Self {
            config,
            groups: config.pools.iter().map(|pool| (pool.name.clone(), pool.group())).collect(),
            lanes,
            skew: Mean::default(),
            avoidable_skew: Mean::default(),
            fullest_zone: Mean::default(),
            work_hours: 0.0,
            plotted: Default::default(),
        }
    }

    /// Several groups or architectures count in proportion to their vCPUs.
    pub fn sample(&mut self, world: &World) {
        let nodes = nodes(world);
        let (mut all, mut with_spot) = (Gaps::default(), Gaps::default());
        for ((group, arch), zones) in &self.lanes {
            let in_group =
                |node: &&SimInstance| pool_of(node).and_then(|pool| self.groups.get(pool)) == Some(group);
            let vcpus = |zone| vcpus_in(nodes.iter().filter(in_group), *arch, zone);
            all.add(zones.keys().map(vcpus));
            let stocked =
                zones.iter().filter(|(_, offerings)| offerings.iter().any(|it| world.region.room(it) > 0));
            with_spot.add(stocked.map(|(zone, _)| vcpus(zone)));
        }
        self.skew.add(all.gap, all.total);
        self.avoidable_skew.add(with_spot.gap, with_spot.total.max(all.total.min(1)));
        let pods = pods_by_zone(world);
        self.fullest_zone.add(pods.values().copied().max().unwrap_or(0), pods.values().sum());
        for node in &nodes {
            let pool = self.config.pools.iter().find(|pool| Some(&pool.name) == pool_of(node));
            let rate = pool
                .map_or(1.0, |pool| self.config.performance.of(&node.instance_type, &pool.work_mix).per_vcpu);
            self.work_hours +=
                f64::from(node.instance_type.vcpus) * rate * SAMPLE_EVERY.as_secs_f64() / 3600.0;
        }
    }

    pub fn point(&mut self, world: &World, at: Duration, status: &Status) -> Point {
        let (nodes, bill, pending) = (nodes(world), world.region.bill(), world.cluster.tally().pending);
        let mut zones = BTreeMap::new();
        for ((_, arch), lanes) in &self.lanes {
            for (zone, offerings) in lanes {
                let stocked = offerings.iter().filter(|it| world.region.room(it) > 0).count();
                let row = status.capacity.weights.iter().find(|row| row.zone == *zone && row.arch == *arch);
                zones.entry((*arch, zone.clone())).or_insert(ZonePoint {
                    vcpus: vcpus_in(nodes.iter(), *arch, zone),
                    in_stock: stocked as f64 / offerings.len().max(1) as f64,
                    weight: row.map(|row| row.weight),
                });
            }
        }
        let (then, pending_then) = std::mem::replace(&mut self.plotted, (at, pending));
        let pending_pods = (pending - pending_then).div_duration_f64((at - then).max(SAMPLE_EVERY));
        Point { at, zones, pending_pods, cost_usd: bill.nodes.0 + bill.probes.0 }
    }

    /// `moves` are the reasons for which the policy moved nodes.
    pub fn figures(&self, world: &World, moves: &[Removal]) -> Figures {
        let (bill, pods) = (world.region.bill(), world.cluster.tally());
        let cost_usd = bill.nodes.0 + bill.probes.0;
        let of_asked = |nodes: u64| nodes as f64 / bill.nodes_asked.max(1) as f64;
        Figures {
            mean_skew: self.skew.value(),
            avoidable_skew: self.avoidable_skew.value(),
            fullest_zone_share: self.fullest_zone.value(),
            pending_pod_seconds: pods.pending.as_secs_f64(),
            cost_usd,
            probe_cost_usd: bill.probes.0,
            interruptions: bill.interruptions as f64,
            planned_moves: moves.len() as f64,
            at_risk_moves: moves.iter().filter(|it| **it == Removal::AtRisk).count() as f64,
            first_choice_success: of_asked(bill.nodes_launched),
            first_type_share: of_asked(bill.nodes_of_first_type),
            evictions: (pods.evicted + pods.deleted) as f64,
            failed_launches: bill.failed_launches as f64,
            failed_probes: bill.failed_probes as f64,
            work_per_usd: if cost_usd > 0.0 { self.work_hours / cost_usd } else { 0.0 },
        }
    }
}

/// Fullest zone less emptiest, and all zones together, in vCPUs.
#[derive(Default)]
struct Gaps {
    gap: u32,
    total: u32,
}

impl Gaps {
    fn add(&mut self, zones: impl Iterator<Item = u32>) {
        let extremes = zones.inspect(|vcpus| self.total += vcpus).minmax().into_option();
        self.gap += extremes.map_or(0, |(emptiest, fullest)| fullest - emptiest);
    }
}

fn nodes(world: &World) -> Vec<SimInstance> {
    world.region.live_instances().into_iter().filter(|it| it.purpose() == Some(Purpose::Node)).collect()
}

fn pool_of(node: &SimInstance) -> Option<&PoolName> {
    node.listed.ownership.as_ref()?.pool.as_ref()
}

fn vcpus_in<'a>(nodes: impl Iterator<Item = &'a SimInstance>, arch: Arch, zone: &ZoneName) -> u32 {
    let here = nodes.filter(|node| node.instance_type.arch == arch && node.listed.offering.zone == *zone);
    here.map(|node| node.instance_type.vcpus).sum()
}

fn pods_by_zone(world: &World) -> BTreeMap<Option<ZoneName>, u32> {
    world.cluster.inspect(|state| {
        let mut pods = BTreeMap::new();
        for node in state.nodes.values() {
            *pods.entry(node.zone()).or_default() +=
                state.pods_on(&node.name).filter(|pod| pod.is_movable()).count() as u32;
        }
        pods
    })
}
