//! Steering: the zone that the planner would choose, applied to a claim that Karpenter has planned.

mod choice;
mod machines;
mod narrowing;
mod options;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use itertools::Itertools;
pub use machines::{machine_id, machines};
pub use narrowing::{Narrowing, Outcome};

use self::options::PoolOptions;
use super::{Balance, BalanceMode, OfferingGroup, Snapshot, balances, moves::Imbalance};
use crate::model::{
    Arch, CapacityType, Catalogue, GroupName, NodeClaim, Offering, PoolName, Weights, ZoneName,
};

/// A failed fleet names no type, so this many of its cheapest stand for it.
const TYPES_OF_A_FAILURE: usize = 10;

/// All that a decision reads. It holds no pod and no node, so a decision costs the same in a cluster of any size.
pub struct Steering {
    pub balances: Vec<Balance>,
    /// Cooling down after a claim failed there.
    pub cooling: BTreeSet<OfferingGroup>,
    pools: BTreeMap<PoolName, PoolOptions>,
    catalogue: Arc<Catalogue>,
    weights: Arc<Weights>,
    mode: BalanceMode,
}

/// What a claim will add to a zone once it has launched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExpectedLoad {
    pub group: GroupName,
    pub arch: Arch,
    pub zone: ZoneName,
    pub vcpus: u32,
}

pub struct Verdict {
    pub outcome: Outcome,
    pub narrowing: Option<Narrowing>,
    /// `None` where EC2 is left to choose the zone.
    pub load: Option<ExpectedLoad>,
}

impl From<Outcome> for Verdict {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, narrowing: None, load: None }
    }
}

impl Steering {
    /// The snapshot's pools are Karpenter's, and its machines are the [`machines`] of `claims`.
    /// An empty `selected` steers every pool.
    pub fn new(snapshot: &Snapshot, claims: &[Arc<NodeClaim>], selected: &BTreeSet<PoolName>) -> Self {
        let supply = snapshot.supply();
        let pools = supply.own.iter().map(|pool_supply| {
            let name = &pool_supply.pool().name;
            let is_selected = selected.is_empty() || selected.contains(name);
            (name.clone(), PoolOptions::new(snapshot, pool_supply, claims, is_selected))
        });
        let mut steering = Self {
            balances: balances(snapshot),
            cooling: BTreeSet::new(),
            pools: pools.collect(),
            catalogue: snapshot.market.catalogue.clone(),
            weights: snapshot.weights.clone(),
            mode: snapshot.policy.mode,
        };
        // The planner takes every machine for spotlevel's own.
        for load in steering.balances.iter_mut().flat_map(|balance| balance.zones.values_mut()) {
            load.other_vcpus += std::mem::take(&mut load.own_vcpus);
        }
        for claim in claims.iter().filter(|claim| claim.launched.is_none() && !claim.deleting) {
            let options = steering.pools.get(&claim.pool).and_then(|pool| pool.for_claim(claim));
            if let Some(load) = options.and_then(|options| options.certain_load()) {
                steering.count(&load);
            }
        }
        steering
    }

    pub fn count(&mut self, load: &ExpectedLoad) {
        let mut balances = self.balances.iter_mut();
        if let Some(balance) = balances.find(|it| it.group == load.group && it.arch == load.arch) {
            balance.zones.entry(load.zone.clone()).or_default().other_vcpus += load.vcpus;
            balance.largest_node_vcpus = balance.largest_node_vcpus.max(load.vcpus);
        }
    }

    /// The selected pools whose claims can have a choice of zones.
    pub fn steerable_pools(&self) -> impl Iterator<Item = &PoolName> {
        self.pools
            .iter()
            .filter(|(_, pool)| pool.is_selected && pool.zones().count() > 1)
            .map(|(name, _)| name)
    }

    pub fn is_level(&self) -> bool {
        self.balances.iter().all(|it| Imbalance::find(&self.balances, &it.group, it.arch).is_level())
    }

    /// Whether a zone that can deliver lies more than one node below this launched claim's.
    pub fn has_better_zone_for(&self, claim: &NodeClaim) -> bool {
        let (Some(pool), Some(offering)) = (self.pools.get(&claim.pool), &claim.launched) else {
            return false;
        };
        let Some(arch) = self.catalogue.types.get(&offering.instance_type).map(|it| it.arch) else {
            return false;
        };
        let imbalance = Imbalance::find(&self.balances, pool.group(), arch);
        let here = imbalance.fullness(&offering.zone);
        let delivers = |zone: &ZoneName| {
            let capacity_type = offering.capacity_type;
            self.pools
                .values()
                .filter(|it| it.group() == pool.group())
                .all(|it| self.delivers(it, zone, arch, capacity_type))
        };
        let mut zones = imbalance.excess.keys();
        zones.any(|zone| here - imbalance.fullness(zone) > imbalance.one_node + 1e-3 && delivers(zone))
    }

    /// What a claim that could not launch had asked EC2 for, each group with its cheapest offerings.
    pub fn tried_by(&self, claim: &NodeClaim) -> Vec<(OfferingGroup, Vec<Offering>)> {
        let Some(options) = self.pools.get(&claim.pool).and_then(|pool| pool.for_claim(claim)) else {
            return Vec::new();
        };
        let tried = options.all.iter().filter(|it| it.capacity_type() == options.first_capacity_type());
        let groups = tried.cartesian_product(Arch::ALL).filter_map(|(option, arch)| {
            let types = option.by_price().filter(|it| it.arch == *arch).take(TYPES_OF_A_FAILURE);
            let offerings = types.map(|it| option.supply.offering(&it.name)).collect_vec();
            let group = options.pool.offering_group(option.zone(), *arch, option.capacity_type());
            (!offerings.is_empty()).then_some((group, offerings))
        });
        groups.collect()
    }

    /// Whether nothing speaks against a launch there: no cool-down, and for Spot no shortage.
    fn delivers(&self, pool: &PoolOptions, zone: &ZoneName, arch: Arch, capacity_type: CapacityType) -> bool {
        let is_short =
            capacity_type == CapacityType::Spot && self.weights.group(zone, arch, pool.group()).short;
        !is_short && !self.cooling.contains(&pool.offering_group(zone, arch, capacity_type))
    }
}
