//! The running count of vCPUs in each zone, and what each zone should hold.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use typed_index_collections::TiVec;

use super::{
    Balance, BalanceMode, Machine, Snapshot, ZoneLoad,
    index::{ArchGroupIndex, GroupZoneIndex},
    supply::Supply,
};
use crate::model::{Arch, CapacityType, GroupName, TypeName, ZoneName, group_of};

/// In `weighted` mode no zone is starved, so that it stays in use and its recovery shows.
const LEAST_SHARE: f64 = 0.1;
/// One Spot offering is crowded once it holds over this part of a zone, in at least this many nodes.
const CROWDED: (f64, u32) = (0.5, 3);

/// Works without pools too, for a cluster that is only observed.
pub fn balances(snapshot: &Snapshot) -> Vec<Balance> {
    Levels::new(snapshot, &snapshot.supply()).balances()
}

pub struct Levels<'a> {
    snapshot: &'a Snapshot,
    levels: TiVec<ArchGroupIndex, Level>,
}

/// One architecture within one group.
struct Level {
    group: GroupName,
    arch: Arch,
    zones: TiVec<GroupZoneIndex, ZoneLevel>,
    /// How many nodes there are of each size in vCPUs.
    sizes: BTreeMap<u32, u32>,
}

#[derive(Default)]
struct ZoneLevel {
    name: ZoneName,
    load: ZoneLoad,
    permitted: bool,
    weight: f64,
    /// The vCPUs of pods that have been sent to the zone and have no node yet.
    promised: f64,
    /// Nodes and vCPUs, of spotlevel's own.
    spot_types: BTreeMap<TypeName, (u32, u32)>,
}

/// One zone of one level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cell {
    pub level: ArchGroupIndex,
    zone: GroupZoneIndex,
}

/// What one node adds.
#[derive(Clone)]
pub struct Holding {
    pub cell: Cell,
    pub vcpus: u32,
    pub own: bool,
    pub spot_type: Option<TypeName>,
}

impl ZoneLevel {
    fn vcpus(&self) -> u32 {
        self.load.own_vcpus + self.load.other_vcpus
    }
}

impl<'a> Levels<'a> {
    pub fn new(snapshot: &'a Snapshot, supply: &Supply) -> Self {
        let mut levels = Self { snapshot, levels: TiVec::new() };
        for ((group, arch), zones) in permitted_zones(snapshot, supply) {
            levels.add_level(group, arch, zones);
        }
        for machine in &snapshot.machines {
            if let Some(holding) = levels.holding_of(machine, supply) {
                levels.count(&holding, 1);
            }
        }
        for node in snapshot.other_nodes().filter(|node| !node.deleting) {
            if let (false, Some(arch), Some(zone)) =
                (snapshot.policy.ignore_other_nodes, node.arch(), node.zone())
            {
                let cell = levels.cell(&group_of(&node.taints), arch, &zone);
                levels.count(&Holding { cell, vcpus: node.vcpus(), own: false, spot_type: None }, 1);
            }
        }
        levels
    }

    /// `None` for a machine that does not count.
    pub fn holding_of(&mut self, machine: &Machine, supply: &Supply) -> Option<Holding> {
        if !machine.stays() {
            return None;
        }
        let (snapshot, offering) = (self.snapshot, &machine.offering);
        let (arch, vcpus) = match snapshot.market.catalogue.types.get(&offering.instance_type) {
            Some(it) => (it.arch, it.vcpus),
            None => snapshot.node_of(machine).and_then(|node| Some((node.arch()?, node.vcpus())))?,
        };
        let group = match supply.position(&machine.pool) {
            Some(pool) => supply.own[pool].menu.group.clone(),
            None => group_of(snapshot.node_of(machine).map_or(&[], |node| &node.taints)),
        };
        let spot_type =
            (offering.capacity_type == CapacityType::Spot).then(|| offering.instance_type.clone());
        Some(Holding { cell: self.cell(&group, arch, &offering.zone), vcpus, own: true, spot_type })
    }

    pub fn cell(&mut self, group: &GroupName, arch: Arch, zone: &ZoneName) -> Cell {
        let known = self.levels.position(|level| level.arch == arch && level.group == *group);
        let level =
            known.unwrap_or_else(|| self.add_level(group.clone(), arch, observed_zones(self.snapshot)));
        let zones = &mut self.levels[level].zones;
        let zone = zones
            .position(|known| known.name == *zone)
            .unwrap_or_else(|| zones.push_and_get_key(ZoneLevel { name: zone.clone(), ..ZoneLevel::default() }));
        Cell { level, zone }
    }

    fn add_level(&mut self, group: GroupName, arch: Arch, permitted: BTreeSet<ZoneName>) -> ArchGroupIndex {
        let snapshot = self.snapshot;
        let zone = |name| {
            let weight = snapshot.weights.zone(&name, arch).weight;
            ZoneLevel { name, permitted: true, weight, ..ZoneLevel::default() }
        };
        let mut zones = permitted.into_iter().map(zone).collect_vec();
        let open =
            zones.iter_mut().filter(|zone| !snapshot.blocks.zones.contains_key(&zone.name)).collect_vec();
        let weighted = snapshot.policy.mode == BalanceMode::Weighted;
        let weights = open.iter().map(|zone| if weighted { zone.weight } else { 1.0 }).collect_vec();
        for (zone, share) in open.into_iter().zip(shares(&weights)) {
            zone.load.share = share;
        }
        self.levels.push_and_get_key(Level { group, arch, zones: zones.into(), sizes: BTreeMap::new() })
    }

    /// `sign` is 1 for a node that comes and -1 for one that goes.
    pub fn count(&mut self, holding: &Holding, sign: i32) {
        let shift = |total: &mut u32, by: u32| *total = total.saturating_add_signed(sign * by as i32);
        let level = &mut self.levels[holding.cell.level];
        shift(level.sizes.entry(holding.vcpus).or_default(), 1);
        let zone = &mut level.zones[holding.cell.zone];
        shift(if holding.own { &mut zone.load.own_vcpus } else { &mut zone.load.other_vcpus }, holding.vcpus);
        if let Some(name) = &holding.spot_type {
            let (nodes, vcpus) = zone.spot_types.entry(name.clone()).or_default();
            shift(nodes, 1);
            shift(vcpus, holding.vcpus);
        }
    }

    pub fn promise(&mut self, cell: Cell, vcpus: f64) {
        self.levels[cell.level].zones[cell.zone].promised += vcpus;
    }

    pub fn forget_promises(&mut self) {
        self.levels.iter_mut().flat_map(|level| level.zones.iter_mut()).for_each(|zone| zone.promised = 0.0);
    }

    fn zone(&self, cell: Cell) -> &ZoneLevel {
        &self.levels[cell.level].zones[cell.zone]
    }

    pub fn zone_name(&self, cell: Cell) -> &ZoneName {
        &self.zone(cell).name
    }

    pub fn vcpus(&self, cell: Cell) -> u32 {
        self.zone(cell).vcpus()
    }

    pub fn weight(&self, cell: Cell) -> f64 {
        self.zone(cell).weight
    }

    pub fn share(&self, cell: Cell) -> f64 {
        self.zone(cell).load.share
    }

    fn sharing(&self, cell: Cell) -> impl Iterator<Item = &ZoneLevel> {
        self.levels[cell.level].zones.iter().filter(|zone| zone.load.share > 0.0)
    }

    /// The vCPUs of the zones that have a share.
    pub fn total(&self, cell: Cell) -> u32 {
        self.sharing(cell).map(ZoneLevel::vcpus).sum()
    }

    pub fn zones_sharing(&self, cell: Cell) -> usize {
        self.sharing(cell).count()
    }

    /// How many vCPUs the zone is below its share.
    pub fn deficit(&self, cell: Cell) -> f64 {
        let held = |zone: &ZoneLevel| f64::from(zone.vcpus()) + zone.promised;
        self.share(cell) * self.sharing(cell).map(held).sum::<f64>() - held(self.zone(cell))
    }

    /// A zone that is further below its share than this one.
    pub fn needier(&self, cell: Cell) -> Option<Cell> {
        let others = self.levels[cell.level].zones.keys().map(|zone| Cell { zone, ..cell });
        let others = others.filter(|other| self.share(*other) > 0.0);
        let neediest = others.max_by(|one, other| self.deficit(*one).total_cmp(&self.deficit(*other)));
        neediest.filter(|other| self.deficit(*other) > self.deficit(cell))
    }

    /// The Spot type whose reclaim would take too much of the zone at once.
    pub fn crowded_type(&self, cell: Cell) -> Option<&TypeName> {
        let (zone, (part, least_nodes)) = (self.zone(cell), CROWDED);
        let most = part * f64::from(zone.vcpus());
        let mut types = zone.spot_types.iter();
        types
            .find(|(_, (nodes, vcpus))| *nodes >= least_nodes && f64::from(*vcpus) > most)
            .map(|(name, _)| name)
    }

    pub fn balances(&self) -> Vec<Balance> {
        let balances = self.levels.iter().map(|level| {
            let permitted = || level.zones.iter().filter(|zone| zone.permitted).map(ZoneLevel::vcpus);
            let (least, most) = permitted().minmax().into_option().unwrap_or_default();
            let shown = level.zones.iter().filter(|zone| zone.permitted || zone.vcpus() > 0);
            let largest = level.sizes.iter().rfind(|(_, nodes)| **nodes > 0);
            Balance {
                group: level.group.clone(),
                arch: level.arch,
                zones: shown.map(|zone| (zone.name.clone(), zone.load.clone())).collect(),
                skew: f64::from(most - least) / f64::from(permitted().sum::<u32>().max(1)),
                largest_node_vcpus: largest.map_or(0, |(vcpus, _)| *vcpus),
            }
        });
        balances.sorted_by(|one, other| (&one.group, one.arch).cmp(&(&other.group, other.arch))).collect()
    }
}

/// The zones where each group's pools have a subnet and a type, whatever the capacity just now.
fn permitted_zones(snapshot: &Snapshot, supply: &Supply) -> BTreeMap<(GroupName, Arch), BTreeSet<ZoneName>> {
    let mut permitted: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (stock, arch) in supply.own.iter().cartesian_product(Arch::ALL) {
        let class = snapshot.class_of(&stock.menu.pool);
        let bootable = stock.menu.bootable(*arch, class);
        for (zone, offered) in &stock.menu.offered {
            let has_subnet =
                class.is_none_or(|class| class.subnets.iter().any(|subnet| subnet.zone == *zone));
            if has_subnet && !offered.is_disjoint(&bootable) {
                permitted.entry((stock.menu.group.clone(), *arch)).or_default().insert(zone.clone());
            }
        }
    }
    permitted
}

fn observed_zones(snapshot: &Snapshot) -> BTreeSet<ZoneName> {
    if !snapshot.policy.observed_zones.is_empty() {
        return snapshot.policy.observed_zones.clone();
    }
    let launched = snapshot.machines.iter().map(|machine| machine.offering.zone.clone());
    snapshot.cluster.nodes.values().filter_map(|node| node.zone()).chain(launched).collect()
}

/// In proportion to the weights, with none below the least share.
fn shares(weights: &[f64]) -> Vec<f64> {
    let least = LEAST_SHARE.min(1.0 / weights.len() as f64);
    let weights = weights.iter().map(|weight| weight.max(f64::EPSILON)).collect_vec();
    let (mut left, mut weight_left) = (1.0, weights.iter().sum::<f64>());
    for weight in weights.iter().sorted_by(|one, other| one.total_cmp(other)).dropping_back(1) {
        if left * weight / weight_left < least {
            left -= least;
            weight_left -= weight;
        }
    }
    weights.iter().map(|weight| (left * weight / weight_left).max(least)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_follow_the_weights_but_never_fall_below_a_tenth() {
        for (weights, expected) in [
            (vec![0.9, 0.3], vec![0.75, 0.25]),
            (vec![0.0, 0.6, 0.3], vec![0.1, 0.6, 0.3]),
            (vec![0.01, 0.105, 0.885], vec![0.1, 0.1, 0.8]),
            (vec![0.0, 0.0], vec![0.5, 0.5]),
        ] {
            let found = shares(&weights);
            assert!(found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-9), "{weights:?}: {found:?}");
        }
    }
}
