//! One pool's nodes as they would be in this cluster: with its DaemonSets, and what real nodes have shown.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, OnceLock},
};

use foldhash::HashMap;
use itertools::Itertools;
use typed_index_collections::TiVec;

use super::{
    PoolTypes, Rooms, SupplyInputs, ZoneSupply,
    common::{Common, RoomsKey, lock},
    pool_types::{UntypedLabels, node_labels},
};
use crate::{
    model::{
        Arch, CapacityType, EFA, InstanceType, Labels, Offering, Overlay, POD_ENI, Pool, Requirement,
        ResourceName, Resources, TypeName, ZoneName,
        labels::{self, Origin},
    },
    plan::{
        index::{DaemonSetIndex, TypeIndex},
        space::Space,
        view::{NodeView, UNNAMED},
    },
};

/// What Nitro shares between volumes, network interfaces and local disks.
const SHARED_ATTACHMENTS: u32 = 28;

pub struct PoolSupply {
    pub pool_types: Arc<PoolTypes>,
    common: Arc<Common>,
    /// Those that every node of the pool has.
    fixed_labels: Labels,
    observed: BTreeMap<TypeName, Resources>,
    /// How far the estimate overstated real nodes' memory, by architecture and nominal MiB.
    shortfalls: BTreeMap<(Arch, u64), i64>,
    /// A label of [`Pool::node_labels`] that these nodes do not get.
    withheld: Option<&'static str>,
    /// Each zone at each capacity type, after the labels that it gives.
    places: OnceLock<Vec<(Arc<Labels>, Offering)>>,
    /// By custom labels, one for each place.
    zone_supplies: Mutex<HashMap<Labels, Arc<[Arc<ZoneSupply>]>>>,
    expected_nodes: Mutex<HashMap<(Offering, Labels), Arc<ExpectedNode>>>,
}

/// A node as it will be once it has started.
pub struct ExpectedNode {
    pub labels: Labels,
    pub allocatable: Space,
    pub daemons: Vec<DaemonSetIndex>,
}

#[derive(Clone)]
pub enum NodeLabels<'a> {
    Actual(&'a Labels),
    Expected(Arc<ExpectedNode>),
}

impl NodeLabels<'_> {
    pub fn get(&self) -> &Labels {
        match self {
            Self::Actual(labels) => labels,
            Self::Expected(expected) => &expected.labels,
        }
    }
}

impl PoolSupply {
    pub fn own(pool_types: Arc<PoolTypes>, common: &Arc<Common>, inputs: &SupplyInputs) -> Self {
        // Karpenter would charge a node with its label to its own pool of that name.
        let clash = inputs.cluster.karpenter_pools.contains_key(&pool_types.pool.name);
        Self::new(pool_types, common, inputs, clash.then_some(labels::KARPENTER_POOL))
    }

    pub fn karpenters(pool_types: Arc<PoolTypes>, common: &Arc<Common>, inputs: &SupplyInputs) -> Self {
        Self::new(pool_types, common, inputs, Some(labels::POOL))
    }

    fn new(
        pool_types: Arc<PoolTypes>,
        common: &Arc<Common>,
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
        let mut supply = Self {
            pool_types,
            common: common.clone(),
            fixed_labels: Labels::new(),
            observed,
            shortfalls,
            withheld,
            places: OnceLock::new(),
            zone_supplies: Mutex::default(),
            expected_nodes: Mutex::default(),
        };
        let nowhere = Offering::spot(&ZoneName::default(), &TypeName::default());
        supply.fixed_labels = supply.labels(&nowhere, &Labels::new());
        supply
    }

    pub fn pool(&self) -> &Arc<Pool> {
        &self.pool_types.pool
    }

    /// Whether it is plain, without looking at any zone or type, that no node of the pool meets the requirement.
    pub fn rules_out(&self, requirement: &Requirement) -> bool {
        let (key, pool_types) = (requirement.key.as_str(), &self.pool_types);
        let node = NodeView { name: UNNAMED, labels: &self.fixed_labels, taints: &[] };
        labels::origin(key) == Origin::Custom
            && !requirement.allows(node.label(key))
            && !labels::is_zonal(key)
            && ![labels::EKS_CAPACITY_TYPE, labels::EFA].contains(&key)
            && pool_types.values_of(key).is_none()
            && !pool_types.custom_keys.contains(&requirement.key)
    }

    /// For each zone, a supply at each capacity type.
    pub fn in_each_zone(&self, custom: &Labels) -> Arc<[Arc<ZoneSupply>]> {
        if let Some(known) = lock(&self.zone_supplies).get(custom) {
            return known.clone();
        }
        let places = self.places.get_or_init(|| {
            let places = self.pool_types.offered.keys().cartesian_product(&self.pool_types.capacity_types);
            let places = places.map(|(zone, kind)| Offering {
                capacity_type: *kind,
                ..Offering::spot(zone, &TypeName::default())
            });
            places.map(|it| (Arc::new(self.labels(&it, &Labels::new())), it)).collect()
        });
        let shared = Arc::new(custom.clone());
        let new = places.iter().map(|(labels, place)| {
            let labels = UntypedLabels { of_place: labels.clone(), custom: shared.clone() };
            Arc::new(self.labelled_supply(&place.zone, place.capacity_type, labels))
        });
        let new = new.collect();
        self.common.note_cached(custom);
        lock(&self.zone_supplies).entry(custom.clone()).or_insert(new).clone()
    }

    /// Uncached, and so also for a capacity type that the pool does not name.
    pub fn new_zone_supply(
        &self,
        zone: &ZoneName,
        capacity_type: CapacityType,
        custom: &Labels,
    ) -> ZoneSupply {
        let place = Offering { capacity_type, ..Offering::spot(zone, &TypeName::default()) };
        let of_place = Arc::new(self.labels(&place, &Labels::new()));
        self.labelled_supply(
            zone,
            capacity_type,
            UntypedLabels { of_place, custom: Arc::new(custom.clone()) },
        )
    }

    fn labelled_supply(
        &self,
        zone: &ZoneName,
        capacity_type: CapacityType,
        labels: UntypedLabels,
    ) -> ZoneSupply {
        let (pool_types, table) = (&self.pool_types, &self.pool_types.table);
        let custom = &labels.custom;
        let mut types = pool_types.offered[zone].clone();
        if capacity_type == CapacityType::Spot {
            types.intersect_with(&table.sold_as_spot);
        }
        let overlays = self.pool().overlays.iter().map(|overlay| {
            let mut covered = self.common.permitted.clone();
            pool_types.narrow(&mut covered, &overlay.nodes, &labels);
            (overlay.capacity.clone(), covered)
        });
        let specs = || self.common.daemon_sets.iter().map(|daemon_set| &daemon_set.spec);
        let daemons = specs().map(|spec| {
            let is_repelled = self.pool().taints.iter().any(|taint| taint.repels(&spec.tolerations));
            let mut runs_on = if is_repelled { table.none() } else { self.common.permitted.clone() };
            pool_types.narrow(&mut runs_on, &spec.node_selector, &labels);
            pool_types.narrow_to_any(&mut runs_on, &spec.node_affinity, &labels);
            runs_on
        });
        let key = RoomsKey {
            sizes: Arc::as_ptr(&pool_types.sizes).addr(),
            observed_in: (!self.observed.is_empty()).then(|| self.pool().name.clone()),
            overlays: overlays.collect(),
            daemons: Arc::new(daemons.collect()),
            efa: custom.contains_key(labels::EFA),
        };
        let (daemons, rooms) = self.common.rooms(key, |key| self.new_rooms(key, custom));
        let addressed =
            specs().zip(daemons.iter()).filter(|(it, on)| !it.host_network && !on.is_disjoint(&types));
        ZoneSupply {
            pool_types: pool_types.clone(),
            zone: zone.clone(),
            capacity_type,
            custom: custom.clone(),
            prices: self.common.prices(zone, capacity_type),
            addressed_daemons: addressed.count() as i64,
            types,
            rooms,
            daemons,
            labels,
        }
    }

    fn new_rooms(&self, key: &RoomsKey, custom: &Labels) -> Rooms {
        let mut spaces = TiVec::from(vec![Space::default(); self.common.table.types.len()]);
        for at in self.common.permitted.iter() {
            let overlays = self.pool().overlays.iter().zip(&key.overlays);
            let overlays = overlays.filter(|(_, (_, covered))| covered.contains(at)).map(|(it, _)| it);
            let it = &self.pool_types[at];
            spaces[at] = self.allocatable(&it.info, it.allocatable.clone(), overlays, custom);
        }
        for (daemon_set, runs_on) in self.common.daemon_sets.iter().zip(key.daemons.iter()) {
            runs_on.iter().for_each(|at| spaces[at].resources -= &daemon_set.spec.requests);
        }
        Rooms::new(spaces, &self.common.permitted)
    }

    /// `None` for a type that is not in the catalogue.
    pub fn expected_node(&self, offering: &Offering, custom: &Labels) -> Option<Arc<ExpectedNode>> {
        let it = self.common.market.catalogue.types.get(&offering.instance_type)?;
        Some(self.expected_of(it, offering, custom))
    }

    pub fn expected_in(&self, supply: &ZoneSupply, at: TypeIndex) -> Arc<ExpectedNode> {
        let it = &self.pool_types[at].info;
        self.expected_of(it, &supply.offering(&it.name), &supply.custom)
    }

    fn expected_of(&self, it: &InstanceType, offering: &Offering, custom: &Labels) -> Arc<ExpectedNode> {
        let build = || {
            self.common.note_cached(custom);
            let pool = self.pool();
            let labels = self.labels(offering, custom);
            let node = NodeView { name: UNNAMED, labels: &labels, taints: &pool.taints };
            let daemons = self.common.daemon_sets.iter().positions(|it| node.runs_daemon(&it.spec));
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
        all.extend(node_labels(
            self.pool(),
            &self.common.market.catalogue,
            &self.common.performance,
            offering,
        ));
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
        if self.common.pod_enis {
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
