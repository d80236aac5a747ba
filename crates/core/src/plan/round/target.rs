//! A [`ZoneSupply`]'s types of one architecture, as they stand in this round.

use std::{
    cell::{OnceCell, RefCell},
    rc::Rc,
    sync::Arc,
};

use foldhash::HashMap;
use typed_index_collections::TiVec;

use crate::{
    model::{Arch, CapacityType, FailureReason, Pool, Resources, ZoneName},
    plan::{
        OfferingGroup, Replacement, Snapshot,
        cluster::ClusterModel,
        index::{PoolIndex, SubnetIndex, TargetIndex, TypeIndex},
        loads::ZoneIndex,
        space::Space,
        speed::{SpeedValue, SpeedValues},
        supply::{NodeSizes, PoolTypes, Supply, TypeSet, ZoneSupply},
    },
};

/// Architectures and pools are compared on nodes of up to this many vCPUs, or on the first sizes that fit.
const COMPARED_VCPUS: u32 = 16;

pub struct LaunchTarget {
    pub id: TargetIndex,
    pub pool: PoolIndex,
    pub pool_types: Arc<PoolTypes>,
    pub supply: Arc<ZoneSupply>,
    pub arch: Arch,
    pub zone: ZoneIndex,
    /// Spot, in a zone where it has just been failing.
    pub short: bool,
    pub types: TypeSet,
    /// Less those that are blocked.
    pub unblocked: TypeSet,
    /// Less those that a replacement may not use.
    pub in_bounds: RefCell<TypeSet>,
    /// `None` where the pool's class is not resolved.
    pub subnets: Option<Vec<SubnetIndex>>,
    pub speed: SpeedValue,
    costs: Rc<Costs>,
    all_pools: Arc<Supply>,
    /// The last answer about the limits, after the usage and the freed capacity that it holds for.
    within_limits: RefCell<Option<(Resources, Resources, TypeSet)>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Availability {
    Usable,
    /// Out of capacity, quota or addresses, which will pass.
    Blocked,
    /// Ruled out by a limit, an exclusion or a stopped pool.
    Out,
}

/// Of the types of all pools, so that their targets can share them.
type Costs = OnceCell<TiVec<TypeIndex, f64>>;

/// The targets of one round, each made when it is first needed.
#[derive(Default)]
pub struct Targets {
    all: TiVec<TargetIndex, Rc<LaunchTarget>>,
    by_supply: HashMap<(*const ZoneSupply, Arch), Option<Rc<LaunchTarget>>>,
    costs: HashMap<(*const NodeSizes, ZoneName, CapacityType, Arch, u8), Rc<Costs>>,
    speeds: OnceCell<SpeedValues>,
    bounds: Replacement,
}

impl Targets {
    pub fn bound_by(&mut self, bounds: &Replacement) {
        self.all.iter().for_each(|target| target.bound_by(bounds));
        self.bounds = bounds.clone();
    }

    pub fn get(
        &mut self,
        model: &mut ClusterModel,
        pool: PoolIndex,
        supply: &Arc<ZoneSupply>,
        arch: Arch,
    ) -> Option<Rc<LaunchTarget>> {
        let known = self.by_supply.entry((Arc::as_ptr(supply), arch)).or_insert_with(|| {
            let speeds = self.speeds.get_or_init(|| SpeedValues::new(model.snapshot));
            let speed = speeds.of(&supply.pool_types.pool.name);
            let alike = (
                Arc::as_ptr(&supply.pool_types.sizes),
                supply.zone.clone(),
                supply.capacity_type,
                arch,
                speed.steps,
            );
            let costs = self.costs.entry(alike).or_default().clone();
            let target =
                Rc::new(LaunchTarget::new(self.all.next_key(), model, pool, supply, arch, speed, costs)?);
            target.bound_by(&self.bounds);
            self.all.push(target.clone());
            Some(target)
        });
        known.clone()
    }
}

impl LaunchTarget {
    /// `None` where the zone has no subnet, or no type of this architecture has an image.
    fn new(
        id: TargetIndex,
        model: &mut ClusterModel,
        pool: PoolIndex,
        supply: &Arc<ZoneSupply>,
        arch: Arch,
        speed: SpeedValue,
        costs: Rc<Costs>,
    ) -> Option<Self> {
        let (snapshot, pool_types) = (model.snapshot, model.supply.own[pool].pool_types.clone());
        let subnets = model.subnets.in_zone(snapshot, &pool_types.pool, &supply.zone);
        let mut types = pool_types.bootable(arch, snapshot.class_of(&pool_types.pool));
        types.intersect_with(&supply.types);
        if types.is_clear() || subnets.as_ref().is_some_and(Vec::is_empty) {
            return None;
        }
        let mut target = Self {
            id,
            pool,
            zone: model.loads.index_of(&pool_types.group, arch, &supply.zone),
            short: supply.capacity_type == CapacityType::Spot
                && snapshot.weights.group(&supply.zone, arch, &pool_types.group).short,
            unblocked: pool_types.none(),
            in_bounds: RefCell::new(types.clone()),
            speed,
            costs,
            all_pools: model.supply.clone(),
            within_limits: RefCell::default(),
            supply: supply.clone(),
            pool_types,
            arch,
            types,
            subnets,
        };
        target.unblocked = target.find_unblocked(snapshot);
        Some(target)
    }

    pub fn pool(&self) -> &Pool {
        &self.pool_types.pool
    }

    pub fn vcpus(&self, at: TypeIndex) -> u32 {
        self.pool_types[at].info.vcpus
    }

    pub fn is_spot(&self) -> bool {
        self.supply.capacity_type == CapacityType::Spot
    }

    pub fn is_at_risk(&self, at: TypeIndex, snapshot: &Snapshot) -> bool {
        self.is_spot()
            && snapshot.weights.offering(&self.supply.zone, &self.pool_types[at].info).at_risk.is_some()
    }

    /// Its zone is excluded, or its pool is stopped.
    pub fn is_closed(&self, snapshot: &Snapshot) -> bool {
        let blocks = &snapshot.blocks;
        blocks.zones.contains_key(&self.supply.zone) || blocks.pools.contains_key(&self.pool().name)
    }

    pub fn offering_group_failure(&self, snapshot: &Snapshot) -> Option<FailureReason> {
        let (pool, zone) = (self.pool().name.clone(), self.supply.zone.clone());
        let offering_group =
            OfferingGroup { pool, zone, arch: self.arch, capacity_type: self.supply.capacity_type };
        snapshot.blocks.offering_groups.get(&offering_group).copied()
    }

    fn find_unblocked(&self, snapshot: &Snapshot) -> TypeSet {
        if self.is_closed(snapshot) || self.offering_group_failure(snapshot).is_some() {
            return self.pool_types.none();
        }
        let (blocks, supply, mut types) = (&snapshot.blocks, &self.supply, self.types.clone());
        let blocked = blocks.offerings.keys();
        let here = blocked.filter(|it| it.zone == supply.zone && it.capacity_type == supply.capacity_type);
        here.filter_map(|it| self.pool_types.position(&it.instance_type)).for_each(|at| types.remove(at.0));
        if !blocks.quotas.is_empty() {
            let quota = |at: TypeIndex| (self.pool_types[at].info.name.quota_class(), supply.capacity_type);
            types.retain(|at| !blocks.quotas.contains(&quota(at)));
        }
        types
    }

    fn bound_by(&self, bounds: &Replacement) {
        let mut types = self.types.clone();
        if bounds.zone.as_ref().is_some_and(|zone| *zone != self.supply.zone)
            || bounds.capacity_type.is_some_and(|kind| kind != self.supply.capacity_type)
        {
            types.clear();
        }
        if bounds.max_price.is_some() || bounds.max_vcpus.is_some() || !bounds.avoided.is_empty() {
            types.retain(|at| bounds.allows(&self.pool_types[at].info, self.supply.prices[at]));
        }
        self.in_bounds.replace(types);
    }

    /// Whether one of these types could be launched for a pod that needs so many addresses.
    pub fn availability(&self, model: &ClusterModel, types: &TypeSet, addressed_pods: i64) -> Availability {
        let mut types = types & &*self.in_bounds.borrow();
        self.narrow_to_limits(model, &mut types, &Resources::default());
        let is_full = model.usage[self.pool].nodes_left(self.pool()) == 0;
        if types.is_clear() || is_full || self.is_closed(model.snapshot) {
            Availability::Out
        } else if types.is_disjoint(&self.unblocked) || self.lacks_addresses(model, addressed_pods) {
            Availability::Blocked
        } else {
            Availability::Usable
        }
    }

    /// Keeps the types that the pool's limits have room for, once `freed` has been given back.
    pub fn narrow_to_limits(&self, model: &ClusterModel, types: &mut TypeSet, freed: &Resources) {
        let (pool, all, usage) = (self.pool(), &self.pool_types, &model.usage[self.pool]);
        if usage.broken_limit(pool, &all.largest, freed).is_none() {
            return;
        }
        let mut known = self.within_limits.borrow_mut();
        known.take_if(|(used, given_back, _)| *used != usage.capacity || given_back != freed);
        let (.., within) = known.get_or_insert_with(|| {
            let mut within = self.types.clone();
            within.retain(|at| usage.broken_limit(pool, &all[at].capacity, freed).is_none());
            (usage.capacity.clone(), freed.clone(), within)
        });
        types.intersect_with(within);
    }

    pub fn roomiest_subnet(&self, model: &ClusterModel) -> Option<SubnetIndex> {
        model.subnets.roomiest(self.subnets.as_ref()?)
    }

    /// How many pods a new node could find addresses for. `None` where there are too few for an empty one.
    pub fn addresses_for_pods(&self, model: &ClusterModel) -> Option<i64> {
        let empty = model.subnets.use_by_empty_node(self.pool, self.supply.addressed_daemons);
        empty.pods_within(model.subnets.free(self.roomiest_subnet(model)))
    }

    pub fn lacks_addresses(&self, model: &ClusterModel, addressed_pods: i64) -> bool {
        self.addresses_for_pods(model).is_none_or(|pods| pods < addressed_pods)
    }

    /// Keeps the types that may be asked of EC2 now, limits aside.
    pub fn narrow_to_open(&self, types: &mut TypeSet) {
        types.intersect_with(&self.unblocked);
        types.intersect_with(&self.in_bounds.borrow());
    }

    /// The lowest expected cost for each pod, on a node of an unblocked type that is full of such pods.
    pub fn cost_for_each(&self, pod: &Space, types: &TypeSet, snapshot: &Snapshot) -> f64 {
        let (costs, rooms) = (self.costs(snapshot), &self.supply.rooms);
        let mut open = types.intersection(&self.unblocked).map(TypeIndex).peekable();
        let most = open.peek().map_or(0, |smallest| COMPARED_VCPUS.max(4 * self.vcpus(*smallest)));
        let end = self.pool_types.table.types.partition_point(|it| it.vcpus <= most);
        let (cpu, memory) = (pod.resources.cpu_millis as f64, pod.resources.memory_bytes as f64);
        open.take_while(|at| *at < end).fold(f64::INFINITY, |least, at| {
            // Most types lose even if they could hold parts of pods, which takes no division to see.
            let (cost, room) = (costs[at], &rooms[at].resources);
            let loses = cost * cpu > least * room.cpu_millis as f64
                || cost * memory > least * room.memory_bytes as f64;
            if loses { least } else { least.min(cost / pod.times_in(&rooms[at]) as f64) }
        })
    }

    /// A type's price, less what its speed saves this pool.
    pub fn price_of_work(&self, at: TypeIndex) -> f64 {
        self.supply.prices[at].0 / self.speed.of(self.pool_types[at].work.per_vcpu)
    }

    /// The expected cost of each type for an hour.
    pub fn costs(&self, snapshot: &Snapshot) -> &TiVec<TypeIndex, f64> {
        self.costs.get_or_init(|| {
            let outlook = snapshot.weights.zone(&self.supply.zone, self.arch);
            let plain = |at: TypeIndex| self.price_of_work(at);
            let usual_risk = if self.is_spot() { outlook.untried.cost_factor() } else { 1.0 };
            let mut costs = TiVec::from(vec![f64::INFINITY; self.supply.prices.len()]);
            self.all_pools.permitted().iter().for_each(|at| costs[at] = plain(at) * usual_risk);
            for (name, outlook) in outlook.types.iter().filter(|_| self.is_spot()) {
                if let Some(at) = self.pool_types.table.position(name) {
                    costs[at] = plain(at) * outlook.cost_factor();
                }
            }
            costs
        })
    }
}
