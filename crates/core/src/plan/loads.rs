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
    ZoneLoads::new(snapshot, &snapshot.supply()).balances()
}

pub struct ZoneLoads<'a> {
    snapshot: &'a Snapshot,
    arch_groups: TiVec<ArchGroupIndex, ArchGroup>,
}

/// One architecture within one group.
struct ArchGroup {
    group: GroupName,
    arch: Arch,
    zones: TiVec<GroupZoneIndex, ZoneState>,
    /// How many nodes there are of each size in vCPUs.
    sizes: BTreeMap<u32, u32>,
}

#[derive(Default)]
struct ZoneState {
    name: ZoneName,
    load: ZoneLoad,
    permitted: bool,
    weight: f64,
    /// The vCPUs of pods that have been sent to the zone and have no node yet.
    promised: f64,
    /// Nodes and vCPUs, of spotlevel's own.
    spot_types: BTreeMap<TypeName, (u32, u32)>,
}

/// One zone of one group and architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ZoneIndex {
    pub arch_group: ArchGroupIndex,
    zone: GroupZoneIndex,
}

/// What one node adds.
#[derive(Clone)]
pub struct NodeLoad {
    pub zone: ZoneIndex,
    pub vcpus: u32,
    pub own: bool,
    pub spot_type: Option<TypeName>,
}

impl ZoneState {
    fn vcpus(&self) -> u32 {
        self.load.own_vcpus + self.load.other_vcpus
    }
}

impl<'a> ZoneLoads<'a> {
    pub fn new(snapshot: &'a Snapshot, supply: &Supply) -> Self {
        let mut loads = Self { snapshot, arch_groups: TiVec::new() };
        for ((group, arch), zones) in permitted_zones(snapshot, supply) {
            loads.add_group(group, arch, zones);
        }
        for machine in &snapshot.machines {
            if let Some(load) = loads.load_of(machine, supply) {
                loads.count(&load, 1);
            }
        }
        for node in
            snapshot.other_nodes().filter(|node| !node.deleting && !snapshot.policy.ignore_other_nodes)
        {
            if let (Some(arch), Some(zone)) = (node.arch(), node.zone()) {
                let at = loads.index_of(&node.group(&snapshot.pools), arch, &zone);
                loads.count(&NodeLoad { zone: at, vcpus: node.vcpus(), own: false, spot_type: None }, 1);
            }
        }
        loads
    }

    /// `None` for a machine that does not count.
    pub fn load_of(&mut self, machine: &Machine, supply: &Supply) -> Option<NodeLoad> {
        if !machine.stays() {
            return None;
        }
        let (snapshot, offering) = (self.snapshot, &machine.offering);
        let (arch, vcpus) = match snapshot.market.catalogue.types.get(&offering.instance_type) {
            Some(it) => (it.arch, it.vcpus),
            None => snapshot.node_of(machine).and_then(|node| Some((node.arch()?, node.vcpus())))?,
        };
        let group = match supply.position(&machine.pool) {
            Some(pool) => supply.own[pool].pool_types.group.clone(),
            None => group_of(snapshot.node_of(machine).map_or(&[], |node| &node.taints)),
        };
        let spot_type =
            (offering.capacity_type == CapacityType::Spot).then(|| offering.instance_type.clone());
        Some(NodeLoad { zone: self.index_of(&group, arch, &offering.zone), vcpus, own: true, spot_type })
    }

    pub fn index_of(&mut self, group: &GroupName, arch: Arch, zone: &ZoneName) -> ZoneIndex {
        let known = self.arch_groups.position(|it| it.arch == arch && it.group == *group);
        let arch_group =
            known.unwrap_or_else(|| self.add_group(group.clone(), arch, observed_zones(self.snapshot)));
        let zones = &mut self.arch_groups[arch_group].zones;
        let zone = zones.position(|known| known.name == *zone).unwrap_or_else(|| {
            zones.push_and_get_key(ZoneState { name: zone.clone(), ..ZoneState::default() })
        });
        ZoneIndex { arch_group, zone }
    }

    fn add_group(&mut self, group: GroupName, arch: Arch, permitted: BTreeSet<ZoneName>) -> ArchGroupIndex {
        let snapshot = self.snapshot;
        let zone = |name| {
            let weight = snapshot.weights.group(&name, arch, &group).weight;
            ZoneState { name, permitted: true, weight, ..ZoneState::default() }
        };
        let mut zones = permitted.into_iter().map(zone).collect_vec();
        let open =
            zones.iter_mut().filter(|zone| !snapshot.blocks.zones.contains_key(&zone.name)).collect_vec();
        let weighted = snapshot.policy.mode == BalanceMode::Weighted;
        let weights = open.iter().map(|zone| if weighted { zone.weight } else { 1.0 }).collect_vec();
        for (zone, share) in open.into_iter().zip(shares(&weights)) {
            zone.load.share = share;
        }
        let (zones, sizes) = (zones.into(), BTreeMap::new());
        self.arch_groups.push_and_get_key(ArchGroup { group, arch, zones, sizes })
    }

    /// `sign` is 1 for a node that comes and -1 for one that goes.
    pub fn count(&mut self, load: &NodeLoad, sign: i32) {
        let shift = |total: &mut u32, by: u32| *total = total.saturating_add_signed(sign * by as i32);
        let arch_group = &mut self.arch_groups[load.zone.arch_group];
        shift(arch_group.sizes.entry(load.vcpus).or_default(), 1);
        let zone = &mut arch_group.zones[load.zone.zone];
        shift(if load.own { &mut zone.load.own_vcpus } else { &mut zone.load.other_vcpus }, load.vcpus);
        if let Some(name) = &load.spot_type {
            let (nodes, vcpus) = zone.spot_types.entry(name.clone()).or_default();
            shift(nodes, 1);
            shift(vcpus, load.vcpus);
        }
    }

    pub fn promise(&mut self, at: ZoneIndex, vcpus: f64) {
        self.arch_groups[at.arch_group].zones[at.zone].promised += vcpus;
    }

    pub fn forget_promises(&mut self) {
        self.arch_groups.iter_mut().flat_map(|it| &mut it.zones).for_each(|zone| zone.promised = 0.0);
    }

    fn zone(&self, at: ZoneIndex) -> &ZoneState {
        &self.arch_groups[at.arch_group].zones[at.zone]
    }

    pub fn zone_name(&self, at: ZoneIndex) -> &ZoneName {
        &self.zone(at).name
    }

    pub fn vcpus(&self, at: ZoneIndex) -> u32 {
        self.zone(at).vcpus()
    }

    pub fn weight(&self, at: ZoneIndex) -> f64 {
        self.zone(at).weight
    }

    pub fn share(&self, at: ZoneIndex) -> f64 {
        self.zone(at).load.share
    }

    fn sharing(&self, at: ZoneIndex) -> impl Iterator<Item = &ZoneState> {
        self.arch_groups[at.arch_group].zones.iter().filter(|zone| zone.load.share > 0.0)
    }

    /// The vCPUs of the zones that have a share.
    pub fn total(&self, at: ZoneIndex) -> u32 {
        self.sharing(at).map(ZoneState::vcpus).sum()
    }

    pub fn zones_sharing(&self, at: ZoneIndex) -> usize {
        self.sharing(at).count()
    }

    /// How many vCPUs the zone is below its share.
    pub fn deficit(&self, at: ZoneIndex) -> f64 {
        let held = |zone: &ZoneState| f64::from(zone.vcpus()) + zone.promised;
        self.share(at) * self.sharing(at).map(held).sum::<f64>() - held(self.zone(at))
    }

    /// A zone that is further below its share than this one.
    pub fn needier(&self, at: ZoneIndex) -> Option<ZoneIndex> {
        let others = self.arch_groups[at.arch_group].zones.keys().map(|zone| ZoneIndex { zone, ..at });
        let others = others.filter(|other| self.share(*other) > 0.0);
        let neediest = others.max_by(|one, other| self.deficit(*one).total_cmp(&self.deficit(*other)));
        neediest.filter(|other| self.deficit(*other) > self.deficit(at))
    }

    /// The Spot type whose reclaim would take too much of the zone at once.
    pub fn crowded_type(&self, at: ZoneIndex) -> Option<&TypeName> {
        let (zone, (part, least_nodes)) = (self.zone(at), CROWDED);
        let most = part * f64::from(zone.vcpus());
        let crowds = |(nodes, vcpus): (u32, u32)| nodes >= least_nodes && f64::from(vcpus) > most;
        zone.spot_types.iter().find(|(_, held)| crowds(**held)).map(|(name, _)| name)
    }

    pub fn balances(&self) -> Vec<Balance> {
        let balances = self.arch_groups.iter().map(|arch_group| {
            let permitted = || arch_group.zones.iter().filter(|zone| zone.permitted).map(ZoneState::vcpus);
            let (least, most) = permitted().minmax().into_option().unwrap_or_default();
            let shown = arch_group.zones.iter().filter(|zone| zone.permitted || zone.vcpus() > 0);
            let largest = arch_group.sizes.iter().rfind(|(_, nodes)| **nodes > 0);
            Balance {
                group: arch_group.group.clone(),
                arch: arch_group.arch,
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
    for (pool_types, arch) in supply.own.iter().map(|it| &it.pool_types).cartesian_product(Arch::ALL) {
        let class = snapshot.class_of(&pool_types.pool);
        let bootable = pool_types.bootable(*arch, class);
        for (zone, offered) in &pool_types.offered {
            let has_subnet =
                class.is_none_or(|class| class.subnets.iter().any(|subnet| subnet.zone == *zone));
            if has_subnet && !offered.is_disjoint(&bootable) {
                permitted.entry((pool_types.group.clone(), *arch)).or_default().insert(zone.clone());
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
