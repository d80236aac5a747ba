//! One pool's nodes as they would be in this cluster: with its DaemonSets, and what real nodes have shown.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use itertools::Itertools;
use typed_index_collections::TiVec;

use super::{PoolTypes, SupplyInputs, ZoneSupply, pool_types::node_labels};
use crate::{
    model::{
        Arch, CapacityType, DaemonSet, EFA, InstanceType, Labels, Market, Offering, Overlay, POD_ENI,
        Performance, Pool, ResourceName, Resources, TypeName, UsdPerHour, ZoneName, labels,
    },
    plan::{
        index::{DaemonSetIndex, TypeIndex},
        space::Space,
        view::{NodeView, UNNAMED},
    },
};

/// What Nitro shares between volumes, network interfaces and local disks.
const SHARED_ATTACHMENTS: u32 = 28;

pub type DaemonSets = Arc<TiVec<DaemonSetIndex, Arc<DaemonSet>>>;

pub struct PoolSupply {
    pub pool_types: Arc<PoolTypes>,
    market: Arc<Market>,
    daemon_sets: DaemonSets,
    /// Nearly every type has these. They are left out until a pod asks, since each extra resource slows packing.
    pod_enis: bool,
    performance: Arc<Performance>,
    observed: BTreeMap<TypeName, Resources>,
    /// How far the estimate overstated real nodes' memory, by architecture and nominal MiB.
    shortfalls: BTreeMap<(Arch, u64), i64>,
    /// A label of [`Pool::node_labels`] that these nodes do not get.
    withheld: Option<&'static str>,
    zone_supplies: Mutex<BTreeMap<(ZoneName, CapacityType, Labels), Arc<ZoneSupply>>>,
    expected_nodes: Mutex<BTreeMap<(Offering, Labels), Arc<ExpectedNode>>>,
}

/// A node as it will be once it has started.
pub struct ExpectedNode {
    pub labels: Labels,
    pub allocatable: Space,
    pub daemons: Vec<DaemonSetIndex>,
}

impl PoolSupply {
    pub fn own(pool_types: Arc<PoolTypes>, daemon_sets: &DaemonSets, inputs: &SupplyInputs) -> Self {
        // Karpenter would charge a node with its label to its own pool of that name.
        let clash = inputs.cluster.karpenter_pools.contains_key(&pool_types.pool.name);
        Self::new(pool_types, daemon_sets, inputs, clash.then_some(labels::KARPENTER_POOL))
    }

    pub fn karpenters(pool_types: Arc<PoolTypes>, daemon_sets: &DaemonSets, inputs: &SupplyInputs) -> Self {
        Self::new(pool_types, daemon_sets, inputs, Some(labels::POOL))
    }

    fn new(
        pool_types: Arc<PoolTypes>,
        daemon_sets: &DaemonSets,
        inputs: &SupplyInputs,
        withheld: Option<&'static str>,
    ) -> Self {
        let observed: BTreeMap<_, _> = (inputs.observed_allocatable.iter())
            .filter(|((pool, _), _)| *pool == pool_types.pool.name)
            .map(|((_, name), allocatable)| (name.clone(), allocatable.clone()))
            .collect();
        let mut shortfalls = BTreeMap::new();
        for (name, real) in &observed {
            if let Some(pool_type) = pool_types.position(name).map(|at| &pool_types[at]) {
                let worst: &mut i64 =
                    shortfalls.entry((pool_type.info.arch, pool_type.info.memory_mib)).or_default();
                let huge_pages =
                    real.extended.iter().filter(|(name, _)| name.as_str().starts_with("hugepages-"));
                let declared = huge_pages.filter(|(name, _)| pool_type.capacity.get(name.as_str()) > 0);
                let found = real.memory_bytes + declared.map(|(_, bytes)| bytes).sum::<i64>();
                *worst = (pool_type.allocatable.memory_bytes - found).max(*worst);
            }
        }
        Self {
            pool_types,
            market: inputs.market.clone(),
            daemon_sets: daemon_sets.clone(),
            pod_enis: inputs.cluster.uses_pod_enis(),
            performance: inputs.performance.clone(),
            observed,
            shortfalls,
            withheld,
            zone_supplies: Mutex::default(),
            expected_nodes: Mutex::default(),
        }
    }

    pub fn pool(&self) -> &Arc<Pool> {
        &self.pool_types.pool
    }

    pub fn in_zone(&self, zone: &ZoneName, capacity_type: CapacityType, custom: &Labels) -> Arc<ZoneSupply> {
        let mut zone_supplies = lock(&self.zone_supplies);
        let supply = zone_supplies.entry((zone.clone(), capacity_type, custom.clone()));
        supply.or_insert_with(|| Arc::new(self.new_zone_supply(zone, capacity_type, custom))).clone()
    }

    fn new_zone_supply(&self, zone: &ZoneName, capacity_type: CapacityType, custom: &Labels) -> ZoneSupply {
        let pool_types = &self.pool_types;
        let untyped = Offering { zone: zone.clone(), instance_type: TypeName::default(), capacity_type };
        let mut types = pool_types.select(|it| it.supports_spot || capacity_type == CapacityType::OnDemand);
        types.intersect_with(pool_types.offered.get(zone).unwrap_or(&pool_types.none()));
        let mut supply = ZoneSupply {
            pool_types: pool_types.clone(),
            zone: zone.clone(),
            capacity_type,
            custom: custom.clone(),
            types,
            prices: vec![UsdPerHour::default(); pool_types.types.len()].into(),
            rooms: vec![Space::default(); pool_types.types.len()].into(),
            daemons: TiVec::new(),
            addressed_daemons: 0,
            labels: self.labels(&untyped, custom),
        };
        let covered_by = |overlay: &Overlay| {
            let mut types = supply.types.clone();
            supply.narrow(&mut types, &overlay.nodes);
            types
        };
        let overlays = pool_types.pool.overlays.iter().map(|it| (it, covered_by(it))).collect_vec();
        for at in supply.types.iter() {
            let pool_type = &pool_types[at];
            supply.prices[at] = self.market.price_or_estimate(&supply.offering(&pool_type.info.name));
            let overlays = overlays.iter().filter(|(_, types)| types.contains(at)).map(|(it, _)| *it);
            supply.rooms[at] =
                self.allocatable(&pool_type.info, pool_type.allocatable.clone(), overlays, custom);
        }
        for spec in self.daemon_sets.iter().map(|daemon_set| &daemon_set.spec) {
            let mut runs_on = supply.types.clone();
            supply.narrow(&mut runs_on, &spec.node_selector);
            supply.narrow_to_any(&mut runs_on, &spec.node_affinity);
            if pool_types.pool.taints.iter().any(|taint| taint.repels(&spec.tolerations)) {
                runs_on.clear();
            }
            runs_on.iter().for_each(|at| supply.rooms[at].resources -= &spec.requests);
            supply.addressed_daemons += i64::from(!spec.host_network && !runs_on.is_clear());
            supply.daemons.push(runs_on);
        }
        supply
    }

    /// `None` for a type that is not in the catalogue.
    pub fn expected_node(&self, offering: &Offering, custom: &Labels) -> Option<Arc<ExpectedNode>> {
        let it = self.market.catalogue.types.get(&offering.instance_type)?;
        Some(self.expected_of(it, offering, custom))
    }

    pub fn expected_in(&self, supply: &ZoneSupply, at: TypeIndex) -> Arc<ExpectedNode> {
        let it = &self.pool_types[at].info;
        self.expected_of(it, &supply.offering(&it.name), &supply.custom)
    }

    fn expected_of(&self, it: &InstanceType, offering: &Offering, custom: &Labels) -> Arc<ExpectedNode> {
        let build = || {
            let pool = self.pool();
            let labels = self.labels(offering, custom);
            let node = NodeView { name: UNNAMED, labels: &labels, taints: &pool.taints };
            let daemons = self.daemon_sets.iter().positions(|it| node.runs_daemon(&it.spec));
            let daemons = daemons.map(DaemonSetIndex).collect();
            let estimate = pool.class.clone().unwrap_or_default().allocatable(it);
            let overlays = pool.overlays.iter().filter(|it| node.matches(&it.nodes));
            let allocatable = self.allocatable(it, estimate, overlays, custom);
            Arc::new(ExpectedNode { labels, allocatable, daemons })
        };
        lock(&self.expected_nodes).entry((offering.clone(), custom.clone())).or_insert_with(build).clone()
    }

    fn labels(&self, offering: &Offering, custom: &Labels) -> Labels {
        let mut all = custom.clone();
        all.extend(node_labels(self.pool(), &self.market.catalogue, &self.performance, offering));
        all.retain(|key, _| Some(key.as_str()) != self.withheld);
        all
    }

    fn allocatable<'o>(
        &self,
        it: &InstanceType,
        mut estimate: Resources,
        overlays: impl Iterator<Item = &'o Overlay>,
        custom: &Labels,
    ) -> Space {
        if self.pod_enis {
            estimate.set(POD_ENI, it.pod_enis().into());
        }
        overlays.for_each(|overlay| overlay.apply_to(&mut estimate));
        let mut resources = match self.observed.get(&it.name) {
            Some(real) => {
                let mut real = real.clone();
                // The node that reported may have been covered by other overlays, or launched with adapters.
                let varies = |name: &ResourceName| {
                    name.as_str() == EFA
                        || self.pool().overlays.iter().any(|it| it.capacity.contains_key(name))
                };
                real.extended.retain(|name, _| estimate.extended.contains_key(name) || !varies(name));
                // A node can report before its device plugins have started.
                estimate.extended.retain(|name, _| real.get(name.as_str()) == 0);
                real.extended.extend(estimate.extended);
                real
            }
            None => {
                // Else each type of the same size would waste a launch to teach the same lesson.
                estimate.memory_bytes -= self.shortfalls.get(&(it.arch, it.memory_mib)).unwrap_or(&0);
                estimate
            }
        };
        if custom.contains_key(labels::EFA) {
            resources.set(EFA, it.efa_interfaces.into());
        }
        Space { resources, volumes: data_volumes(it).into() }
    }
}

/// The root volume takes one attachment. Where they are shared, every interface is assumed to be in use.
fn data_volumes(it: &InstanceType) -> u32 {
    let shared = SHARED_ATTACHMENTS.saturating_sub(it.interfaces + u32::from(it.local_nvme_gb.is_some()));
    let total = it.ebs_attachments.filter(|count| *count > SHARED_ATTACHMENTS);
    total.unwrap_or_else(|| it.ebs_attachments.map_or(shared, |count| count.min(shared))).saturating_sub(1)
}

/// A cache holds only finished entries, so a panic elsewhere cannot have spoiled it.
pub fn lock<T>(cache: &Mutex<T>) -> MutexGuard<'_, T> {
    cache.lock().unwrap_or_else(PoisonError::into_inner)
}
