//! A shelf's types of one architecture, as they stand in this round.

use std::{
    cell::{OnceCell, RefCell},
    sync::Arc,
};

use typed_index_collections::TiVec;

use crate::{
    model::{Arch, CapacityType, FailureReason, Outlook},
    plan::{
        Lane, Replacement, Snapshot,
         PoolIndex, SubnetIndex, TargetIndex, TypeIndex},
        levels::Cell,
        supply::{Menu, Shelf, TypeSet},
        world::World,
    },
};

/// A failed try costs only a moment, since the fleet goes on to its next type. Each that is expected adds this part.
const COST_OF_FAILURE: f64 = 0.1;
/// A reclaim costs as much as this many hours of the node: two nodes at once, restarts and lost work.
/// In replays, higher values raised the bill and hardly lowered interruptions.
const HOURS_LOST_TO_RECLAIM: f64 = 0.5;
const LEAST_LAUNCH_CHANCE: f64 = 0.02;

pub struct Slot {
    pub id: TargetIndex,
    pub pool: PoolIndex,
    pub menu: Arc<Menu>,
    pub shelf: Arc<Shelf>,
    pub arch: Arch,
    pub cell: Cell,
    /// Spot, in a zone where it has just been failing.
    pub short: bool,
    pub types: TypeSet,
    /// Less those that are blocked.
    pub unblocked: TypeSet,
    /// Less those that a replacement may not use.
    pub in_bounds: RefCell<TypeSet>,
    /// `None` where the pool's class is not resolved.
    pub subnets: Option<Vec<SubnetIndex>>,
    costs: OnceCell<TiVec<TypeIndex, f64>>,
}

impl Slot {
    /// `None` where the zone has no subnet, or no type of this architecture has an image.
    pub fn new(
        id: TargetIndex,
        world: &mut World,
        pool: PoolIndex,
        shelf: &Arc<Shelf>,
        arch: Arch,
    ) -> Option<Self> {
        let (snapshot, menu) = (world.snapshot, world.supply.own[pool].menu.clone());
        let subnets = world.subnets.in_zone(snapshot, &menu.pool, &shelf.zone);
        let mut types = menu.bootable(arch, snapshot.class_of(&menu.pool));
        types.intersect_with(&shelf.types);
        if types.is_clear() || subnets.as_ref().is_some_and(Vec::is_empty) {
            return None;
        }
        let mut slot = Self {
            id,
            pool,
            cell: world.levels.cell(&menu.group, arch, &shelf.zone),
            short: shelf.capacity_type == CapacityType::Spot
                && snapshot.weights.zone(&shelf.zone, arch).short,
            unblocked: menu.none(),
            in_bounds: RefCell::new(types.clone()),
            costs: OnceCell::new(),
            shelf: shelf.clone(),
            menu,
            arch,
            types,
            subnets,
        };
        slot.unblocked = slot.find_unblocked(snapshot);
        Some(slot)
    }

    pub fn is_spot(&self) -> bool {
        self.shelf.capacity_type == CapacityType::Spot
    }

    /// Its zone is excluded, or its pool is stopped.
    pub fn is_closed(&self, snapshot: &Snapshot) -> bool {
        let blocks = &snapshot.blocks;
        blocks.zones.contains_key(&self.shelf.zone) || blocks.pools.contains_key(&self.menu.pool.name)
    }

    pub fn lane_failure(&self, snapshot: &Snapshot) -> Option<FailureReason> {
        let (pool, zone) = (self.menu.pool.name.clone(), self.shelf.zone.clone());
        let lane = Lane { pool, zone, arch: self.arch, capacity_type: self.shelf.capacity_type };
        snapshot.blocks.lanes.get(&lane).copied()
    }

    fn find_unblocked(&self, snapshot: &Snapshot) -> TypeSet {
        if self.is_closed(snapshot) || self.lane_failure(snapshot).is_some() {
            return self.menu.none();
        }
        let (blocks, shelf, mut types) = (&snapshot.blocks, &self.shelf, self.types.clone());
        let here = blocks
            .offerings
            .keys()
            .filter(|it| it.zone == shelf.zone && it.capacity_type == shelf.capacity_type);
        here.filter_map(|it| self.menu.position(&it.instance_type)).for_each(|at| types.remove(at.0));
        if !blocks.quotas.is_empty() {
            let quota = |at: TypeIndex| (self.menu[at].it.name.quota_class(), shelf.capacity_type);
            types.retain(|at| !blocks.quotas.contains(&quota(at)));
        }
        types
    }

    pub fn bound_by(&self, bounds: &Replacement) {
        let mut types = self.types.clone();
        if bounds.zone.as_ref().is_some_and(|zone| *zone != self.shelf.zone)
            || bounds.capacity_type.is_some_and(|kind| kind != self.shelf.capacity_type)
        {
            types.clear();
        }
        if bounds.max_price.is_some() || bounds.max_vcpus.is_some() || !bounds.unlike.is_empty() {
            types.retain(|at| {
                let it = &self.menu[at].it;
                bounds.max_price.is_none_or(|most| self.shelf.prices[at] <= most)
                    && bounds.max_vcpus.is_none_or(|most| it.vcpus <= most)
                    && bounds.unlike.iter().all(|other| other.family() != it.name.family())
            });
        }
        self.in_bounds.replace(types);
    }

    /// Keeps the types that may be asked of EC2 now, limits aside.
    pub fn narrow_to_open(&self, types: &mut TypeSet) {
        types.intersect_with(&self.unblocked);
        types.intersect_with(&self.in_bounds.borrow());
    }

    /// The expected cost of each type for an hour, at the speed of the reference machine.
    pub fn costs(&self, snapshot: &Snapshot) -> &TiVec<TypeIndex, f64> {
        self.costs.get_or_init(|| {
            let outlook = snapshot.weights.zone(&self.shelf.zone, self.arch);
            let plain = |at: TypeIndex| self.shelf.prices[at].0 / self.menu[at].work.per_vcpu;
            let usual_risk = if self.is_spot() { risk(&outlook.untried) } else { 1.0 };
            let mut costs = TiVec::from(vec![f64::INFINITY; self.menu.types.len()]);
            self.types.iter().for_each(|at| costs[at] = plain(at) * usual_risk);
            for (name, outlook) in outlook.types.iter().filter(|_| self.is_spot()) {
                if let Some(at) = self.menu.position(name).filter(|at| self.types.contains(*at)) {
                    costs[at] = plain(at) * risk(outlook);
                }
            }
            costs
        })
    }
}

/// What failed launches and reclaims multiply a Spot price by.
fn risk(outlook: &Outlook) -> f64 {
    let chance = outlook.launch_chance.clamp(LEAST_LAUNCH_CHANCE, 1.0);
    (1.0 + COST_OF_FAILURE * (1.0 - chance) / chance) * (1.0 + HOURS_LOST_TO_RECLAIM * outlook.reclaim_rate)
}
