//! What is left of the pools' limits and the subnets' addresses.

use typed_index_collections::TiVec;

use crate::{
    model::{PodAddresses, Pool, Resources, SubnetId, ZoneName},
    plan::{
        MachineId, Snapshot,
        index::{PoolIndex, SubnetIndex},
        supply::Supply,
    },
};

/// What one pool's nodes add up to.
#[derive(Clone, Default)]
pub struct Usage {
    pub nodes: u32,
    pub capacity: Resources,
}

impl Usage {
    pub fn of_pools(snapshot: &Snapshot, supply: &Supply) -> TiVec<PoolIndex, Self> {
        let mut all = TiVec::from(vec![Self::default(); snapshot.pools.len()]);
        for machine in &snapshot.machines {
            let Some(pool) = supply.position(&machine.pool) else { continue };
            let (pool_types, usage) = (&supply.own[pool].pool_types, &mut all[pool]);
            usage.nodes += 1;
            if pool_types.pool.limits.is_empty() {
                continue;
            }
            let name = &machine.offering.instance_type;
            let capacity = match (pool_types.position(name), &machine.id) {
                (Some(at), MachineId::Instance(_)) => pool_types[at].capacity.clone(),
                // EC2 has yet to say which of the fleet's types it picked.
                (Some(at), MachineId::Intended(..)) => {
                    let mut most = Resources::default();
                    let fleet = pool_types.fleet_of(at);
                    fleet.iter().for_each(|at| most.merge(&pool_types[*at].capacity, i64::max));
                    most
                }
                (None, _) => match snapshot.market.catalogue.types.get(name) {
                    Some(it) => pool_types.pool.capacity(it),
                    None => snapshot.node_of(machine).map(|node| node.capacity.clone()).unwrap_or_default(),
                },
            };
            usage.capacity += &capacity;
        }
        all
    }

    pub fn nodes_left(&self, pool: &Pool) -> usize {
        pool.max_nodes.map_or(usize::MAX, |most| most.saturating_sub(self.nodes) as usize)
    }

    pub fn vcpus_left(&self, pool: &Pool) -> f64 {
        pool.limits.get("cpu").map_or(f64::MAX, |most| (most - self.capacity.cpu_millis) as f64 / 1000.0)
    }

    /// The limit that `added` would break, once `freed` has been given back.
    pub fn broken_limit<'p>(&self, pool: &'p Pool, added: &Resources, freed: &Resources) -> Option<&'p str> {
        pool.limits.iter().map(|(name, most)| (name.as_str(), *most)).find_map(|(name, most)| {
            let growth = added.get(name) - freed.get(name);
            (growth > 0 && self.capacity.get(name).saturating_add(growth) > most).then_some(name)
        })
    }
}

/// What one node takes from its subnet. It counts only the pods that are off the host's network.
#[derive(Clone, Copy, Default)]
pub struct AddressUse {
    pub kind: PodAddresses,
    pub daemons: i64,
    /// The pods that it was opened for.
    pub reserved: i64,
    pub placed: i64,
}

impl AddressUse {
    pub fn total(&self) -> i64 {
        1 + self.kind.taken_by(self.daemons + self.placed.max(self.reserved))
    }

    /// What it takes on top to place so many more.
    pub fn growth(&self, pods: i64) -> i64 {
        Self { placed: self.placed + pods, ..*self }.total() - self.total()
    }

    /// For an empty node: the pods that `free` addresses suffice for, or `None` if not even for the node.
    pub fn pods_within(&self, free: i64) -> Option<i64> {
        (self.total() <= free).then(|| self.kind.pods_in(free - 1) - self.daemons)
    }
}

/// Every subnet of every class, once.
pub struct Subnets<'a> {
    free: TiVec<SubnetIndex, (&'a SubnetId, i64)>,
    pod_addresses: TiVec<PoolIndex, PodAddresses>,
}

impl<'a> Subnets<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let pod_addresses = snapshot.pools.iter().map(|pool| snapshot.pod_addresses(pool)).collect();
        let mut subnets = Self { free: TiVec::new(), pod_addresses };
        for subnet in snapshot.classes.values().flat_map(|class| &class.subnets) {
            if subnets.position(&subnet.id).is_none() {
                let blocked = snapshot.blocks.subnets.contains(&subnet.id);
                subnets.free.push((&subnet.id, if blocked { 0 } else { subnet.free_addresses.into() }));
            }
        }
        subnets
    }

    pub fn use_by_empty_node(&self, pool: PoolIndex, daemons: i64) -> AddressUse {
        AddressUse { kind: self.pod_addresses[pool], daemons, ..AddressUse::default() }
    }

    pub fn position(&self, id: &SubnetId) -> Option<SubnetIndex> {
        self.free.position(|(known, _)| *known == id)
    }

    /// `None` where the pool's class is not resolved.
    pub fn in_zone(&self, snapshot: &Snapshot, pool: &Pool, zone: &ZoneName) -> Option<Vec<SubnetIndex>> {
        let subnets = snapshot.class_of(pool)?.subnets.iter().filter(|subnet| subnet.zone == *zone);
        Some(subnets.filter_map(|subnet| self.position(&subnet.id)).collect())
    }

    pub fn roomiest(&self, among: &[SubnetIndex]) -> Option<SubnetIndex> {
        among.iter().copied().min_by_key(|at| (-self.free[*at].1, self.free[*at].0))
    }

    pub fn id(&self, at: SubnetIndex) -> &'a SubnetId {
        self.free[at].0
    }

    /// A node with no known subnet has all that it needs.
    pub fn free(&self, at: Option<SubnetIndex>) -> i64 {
        at.map_or(i64::MAX, |at| self.free[at].1)
    }

    pub fn take(&mut self, at: Option<SubnetIndex>, addresses: i64) {
        if let Some(at) = at {
            self.free[at].1 -= addresses;
        }
    }
}
