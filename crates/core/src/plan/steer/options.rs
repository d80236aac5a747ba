//! Where a claim could launch, and as what.

use std::{cell::OnceCell, sync::Arc};

use itertools::Itertools;

use super::ExpectedLoad;
use crate::{
    model::{
        Arch, CapacityType, GroupName, InstanceType, Labels, NodeClaim, Pause, Pool, UsdPerHour, Zone,
        ZoneName,
        labels::{self, Origin},
    },
    plan::{
        OfferingGroup, Snapshot,
        index::TypeIndex,
        supply::{PoolSupply, PoolTypes, TypeSet, ZoneSupply},
    },
};

/// What one NodePool can launch.
pub struct PoolOptions {
    pub is_selected: bool,
    pub is_paused: bool,
    /// By the brakes or the config, each with its labels.
    excluded: Vec<(ZoneName, Labels)>,
    types: Arc<PoolTypes>,
    /// For each capacity type in each zone that the pool permits and that is not excluded, with the zone's labels.
    supplies: Vec<(Labels, Arc<ZoneSupply>)>,
    /// What EC2 last gave to a claim that left the architecture open.
    usual_arch: Option<Arch>,
}

/// What one claim can launch.
pub struct ClaimOptions<'a> {
    pub pool: &'a PoolOptions,
    /// The architecture that it is expected to get.
    pub arch: Arch,
    /// Those that it allows.
    pub capacity_types: Vec<CapacityType>,
    /// Never empty.
    pub all: Vec<ZoneOption<'a>>,
}

/// One zone at one capacity type.
pub struct ZoneOption<'a> {
    pub supply: &'a ZoneSupply,
    /// Never empty.
    pub types: TypeSet,
    /// For each of [`Arch::ALL`].
    cheapest: [OnceCell<Option<(TypeIndex, UsdPerHour)>>; Arch::ALL.len()],
}

impl PoolOptions {
    pub fn new(
        snapshot: &Snapshot,
        supply: &PoolSupply,
        claims: &[Arc<NodeClaim>],
        is_selected: bool,
    ) -> Self {
        let (pool, catalogue) = (supply.pool(), &snapshot.market.catalogue);
        let brakes = &snapshot.cluster.brakes;
        let is_excluded = |zone: &&Zone| {
            snapshot.blocks.zones.contains_key(&zone.name)
                || brakes.excluded_for(&pool.name, snapshot.now).contains(&zone.name)
        };
        let excluded = catalogue.zones.values().filter(is_excluded);
        let known = supply.in_each_zone(&Labels::new());
        let zones = pool.zones(catalogue).filter(|zone| !is_excluded(zone));
        let supplies = zones.cartesian_product(CapacityType::ALL).filter_map(|(zone, kind)| {
            let found = known.iter().find(|it| it.zone == zone.name && it.capacity_type == *kind).cloned();
            // The planner takes a pool that names no capacity type for on-demand, but its claims may allow Spot.
            let unnamed = pool.requirements_on(Origin::CapacityType).next().is_none();
            let made =
                || unnamed.then(|| Arc::new(supply.new_zone_supply(&zone.name, *kind, &Labels::new())));
            Some((labels::of_zone(&catalogue.region, zone), found.or_else(made)?))
        });
        let left_open = claims.iter().filter(|claim| {
            claim.pool == pool.name && Arch::ALL.iter().all(|arch| claim.allows(labels::ARCH, arch.as_str()))
        });
        let latest = left_open.filter(|claim| claim.launched.is_some()).max_by_key(|claim| claim.created);
        let launched = latest.and_then(|claim| catalogue.types.get(&claim.launched.as_ref()?.instance_type));
        Self {
            is_selected,
            is_paused: brakes.pause_of(&pool.name, snapshot.now) == Some(Pause::All),
            excluded: excluded
                .map(|zone| (zone.name.clone(), labels::of_zone(&catalogue.region, zone)))
                .collect(),
            types: supply.pool_types.clone(),
            supplies: supplies.collect(),
            usual_arch: launched.map(|it| it.arch),
        }
    }

    pub fn pool(&self) -> &Pool {
        &self.types.pool
    }

    pub fn group(&self) -> &GroupName {
        &self.types.group
    }

    pub fn zones(&self) -> impl Iterator<Item = &ZoneName> {
        self.supplies.iter().map(|(_, supply)| &supply.zone).dedup()
    }

    pub fn offering_group(&self, zone: &ZoneName, arch: Arch, capacity_type: CapacityType) -> OfferingGroup {
        OfferingGroup { pool: self.pool().name.clone(), zone: zone.clone(), arch, capacity_type }
    }

    pub fn excluded_zones_of(&self, claim: &NodeClaim) -> Vec<&ZoneName> {
        self.excluded.iter().filter(|(_, labels)| allows_zone(claim, labels)).map(|(zone, _)| zone).collect()
    }

    /// `None` where nothing that is known suits it.
    pub fn for_claim(&self, claim: &NodeClaim) -> Option<ClaimOptions<'_>> {
        let capacity_types: Vec<_> = match claim.requirements_on(labels::CAPACITY_TYPE).next() {
            Some(_) => {
                let all = CapacityType::ALL.iter().copied();
                all.filter(|it| claim.allows(labels::CAPACITY_TYPE, it.as_str())).collect()
            }
            None => self.pool().capacity_types(),
        };
        let types = self.types_of(claim);
        let allowed = self.supplies.iter().filter(|(zone_labels, supply)| {
            capacity_types.contains(&supply.capacity_type) && allows_zone(claim, zone_labels)
        });
        let options = allowed.map(|(_, supply)| ZoneOption {
            supply,
            types: &supply.types & &types,
            cheapest: Default::default(),
        });
        let all = options.filter(|it| !it.types.is_clear()).collect_vec();

        let has_spot = all.iter().any(|it| it.capacity_type() == CapacityType::Spot);
        let first = || all.iter().filter(|it| (it.capacity_type() == CapacityType::Spot) == has_spot);
        let cheapest = |arch: Arch| {
            first().filter_map(|it| it.cheapest(arch)).map(|(_, price)| price.0).reduce(f64::min)
        };
        let by_price = Arch::ALL.iter().filter_map(|arch| Some((*arch, cheapest(*arch)?)));
        let (arch, _) = by_price.min_by(|(one, price), (other, other_price)| {
            let is_unusual = |arch: &Arch| Some(*arch) != self.usual_arch;
            is_unusual(one).cmp(&is_unusual(other)).then(price.total_cmp(other_price))
        })?;
        Some(ClaimOptions { pool: self, arch, capacity_types, all })
    }

    fn types_of(&self, claim: &NodeClaim) -> TypeSet {
        let mut types = self.types.permitted.clone();
        for requirement in claim.requirements.iter().filter(|it| labels::origin(&it.key) == Origin::Type) {
            self.types.values_of(&requirement.key).inspect(|values| values.narrow(&mut types, requirement));
        }
        types.retain(|at| {
            let (asked, capacity) = (&claim.requests, &self.types[at].capacity);
            asked.cpu_millis <= capacity.cpu_millis && asked.memory_bytes <= capacity.memory_bytes
        });
        types
    }
}

/// By its name and by its ID alike.
fn allows_zone(claim: &NodeClaim, zone_labels: &Labels) -> bool {
    zone_labels.iter().all(|(key, value)| claim.allows(key, value))
}

impl ClaimOptions<'_> {
    pub fn zones(&self) -> impl Iterator<Item = &ZoneName> {
        self.all.iter().map(|option| option.zone()).dedup()
    }

    /// Karpenter asks for Spot whenever the claim allows any.
    pub fn first_capacity_type(&self) -> CapacityType {
        let has_spot = self.all.iter().any(|it| it.capacity_type() == CapacityType::Spot);
        if has_spot { CapacityType::Spot } else { CapacityType::OnDemand }
    }

    pub fn load_in(&self, option: &ZoneOption<'_>) -> Option<ExpectedLoad> {
        let (at, _) = option.cheapest(self.arch)?;
        let vcpus = option.supply.pool_types[at].info.vcpus;
        Some(ExpectedLoad {
            group: self.pool.group().clone(),
            arch: self.arch,
            zone: option.zone().clone(),
            vcpus,
        })
    }

    /// `None` unless only one zone is left.
    pub fn certain_load(&self) -> Option<ExpectedLoad> {
        let first = self.all.iter().find(|it| it.capacity_type() == self.first_capacity_type())?;
        self.load_in(first).filter(|_| self.zones().count() == 1)
    }
}

impl ZoneOption<'_> {
    pub fn zone(&self) -> &ZoneName {
        &self.supply.zone
    }

    pub fn capacity_type(&self) -> CapacityType {
        self.supply.capacity_type
    }

    pub fn cheapest(&self, arch: Arch) -> Option<(TypeIndex, UsdPerHour)> {
        *self.cheapest[arch as usize].get_or_init(|| self.cheapest_of(&self.types, arch))
    }

    /// Karpenter takes metal and accelerated types only where nothing else suits.
    pub fn cheapest_of(&self, types: &TypeSet, arch: Arch) -> Option<(TypeIndex, UsdPerHour)> {
        let (all, prices) = (&self.supply.pool_types, &self.supply.prices);
        let of_arch = types.iter().filter(|at| all[*at].info.arch == arch);
        let ranked = of_arch.map(|at| (!all[at].info.is_ordinary(), prices[at], at));
        let cheapest = ranked.min_by(|one, other| one.0.cmp(&other.0).then(one.1.0.total_cmp(&other.1.0)));
        cheapest.map(|(_, price, at)| (at, price))
    }

    pub fn by_price(&self) -> impl Iterator<Item = &InstanceType> {
        let prices = &self.supply.prices;
        let sorted = self.types.iter().sorted_by(|one, other| prices[*one].0.total_cmp(&prices[*other].0));
        sorted.map(|at| self.supply.pool_types[at].info.as_ref())
    }

    /// AWS checks the claim's `minValues` again at launch, against the types that the zone offers.
    pub fn meets_min_values(&self, types: &TypeSet, claim: &NodeClaim) -> bool {
        let mut on_types = claim.min_values.iter().filter(|(key, _)| labels::origin(key) == Origin::Type);
        on_types.all(|(key, least)| {
            let values = self.supply.pool_types.values_of(key).into_iter().flat_map(|it| it.iter());
            values.filter(|(value, having)| value.is_some() && !having.is_disjoint(types)).count() >= *least
        })
    }
}
