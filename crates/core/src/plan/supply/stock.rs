//! One pool's nodes as they would be in this cluster: with its DaemonSets, and what real nodes have shown.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use itertools::Itertools;
use typed_index_collections::TiVec;

use super::{Menu, Shelf, SupplyInputs, menu::node_labels};
use crate::{
    model::{
        Arch, CapacityType, DaemonSet, InstanceType, Labels, Market, Offering, Performance, Resources,
        TypeName, UsdPerHour, ZoneName, labels,
    },
    plan::{
        index::{DaemonSetIndex, TypeIndex},
        space::Space,
        view::{NodeView, UNNAMED},
    },
};

/// What Nitro shares between volumes, network interfaces and local disks.
const SHARED_ATTACHMENTS: u32 = 28;

pub struct Stock {
    pub menu: Arc<Menu>,
    market: Arc<Market>,
    daemon_sets: TiVec<DaemonSetIndex, Arc<DaemonSet>>,
    performance: Arc<Performance>,
    observed: BTreeMap<TypeName, Resources>,
    /// How far the estimate overstated real nodes' memory, by architecture and nominal MiB.
    shortfalls: BTreeMap<(Arch, u64), i64>,
    /// A label of [`crate::model::Pool::node_labels`] that these nodes do not get.
    withheld: Option<&'static str>,
    shelves: Mutex<BTreeMap<(ZoneName, CapacityType, Labels), Arc<Shelf>>>,
    blueprints: Mutex<BTreeMap<(Offering, Labels), Arc<Blueprint>>>,
}

/// A node as it will be once it has started.
pub struct Blueprint {
    pub labels: Labels,
    pub allocatable: Space,
    pub daemons: Vec<DaemonSetIndex>,
}

impl Stock {
    pub fn own(menu: Arc<Menu>, inputs: &SupplyInputs) -> Self {
        // Karpenter would charge a node with its label to its own pool of that name.
        let clash = inputs.cluster.karpenter_pools.contains_key(&menu.pool.name);
        Self::new(menu, inputs, clash.then_some(labels::KARPENTER_POOL))
    }

    pub fn karpenters(menu: Arc<Menu>, inputs: &SupplyInputs) -> Self {
        Self::new(menu, inputs, Some(labels::POOL))
    }

    fn new(menu: Arc<Menu>, inputs: &SupplyInputs, withheld: Option<&'static str>) -> Self {
        let observed: BTreeMap<_, _> = (inputs.observed_allocatable.iter())
            .filter(|((pool, _), _)| *pool == menu.pool.name)
            .map(|((_, name), allocatable)| (name.clone(), allocatable.clone()))
            .collect();
        let mut shortfalls = BTreeMap::new();
        for (name, real) in &observed {
            if let Some(listed) = menu.position(name).map(|at| &menu[at]) {
                let worst: &mut i64 = shortfalls.entry((listed.it.arch, listed.it.memory_mib)).or_default();
                *worst = (listed.allocatable.memory_bytes - real.memory_bytes).max(*worst);
            }
        }
        Self {
            menu,
            market: inputs.market.clone(),
            daemon_sets: inputs.cluster.daemon_sets.values().cloned().collect(),
            performance: inputs.performance.clone(),
            observed,
            shortfalls,
            withheld,
            shelves: Mutex::default(),
            blueprints: Mutex::default(),
        }
    }

    pub fn shelf(&self, zone: &ZoneName, capacity_type: CapacityType, custom: &Labels) -> Arc<Shelf> {
        let mut shelves = lock(&self.shelves);
        let shelf = shelves.entry((zone.clone(), capacity_type, custom.clone()));
        shelf.or_insert_with(|| Arc::new(self.new_shelf(zone, capacity_type, custom))).clone()
    }

    fn new_shelf(&self, zone: &ZoneName, capacity_type: CapacityType, custom: &Labels) -> Shelf {
        let menu = &self.menu;
        let untyped = Offering { zone: zone.clone(), instance_type: TypeName::default(), capacity_type };
        let mut types = menu.select(|it| it.supports_spot || capacity_type == CapacityType::OnDemand);
        types.intersect_with(menu.offered.get(zone).unwrap_or(&menu.none()));
        let mut shelf = Shelf {
            zone: zone.clone(),
            capacity_type,
            custom: custom.clone(),
            types,
            prices: vec![UsdPerHour::default(); menu.types.len()].into(),
            rooms: vec![Space::default(); menu.types.len()].into(),
            daemons: TiVec::new(),
            labels: self.labels(&untyped, custom),
        };
        for at in shelf.types.iter() {
            let listed = &menu[at];
            shelf.prices[at] = self.market.price_or_estimate(&shelf.offering(&listed.it.name));
            shelf.rooms[at] = self.allocatable(&listed.it, listed.allocatable.clone());
        }
        for spec in self.daemon_sets.iter().map(|daemon_set| &daemon_set.spec) {
            let mut runs_on = shelf.types.clone();
            shelf.narrow(menu, &mut runs_on, &spec.node_selector);
            shelf.narrow_to_any(menu, &mut runs_on, &spec.node_affinity);
            if menu.pool.taints.iter().any(|taint| taint.repels(&spec.tolerations)) {
                runs_on.clear();
            }
            runs_on.iter().for_each(|at| shelf.rooms[at].resources -= &spec.requests);
            shelf.daemons.push(runs_on);
        }
        shelf
    }

    /// `None` for a type that is not in the catalogue.
    pub fn blueprint(&self, offering: &Offering, custom: &Labels) -> Option<Arc<Blueprint>> {
        let it = self.market.catalogue.types.get(&offering.instance_type)?;
        Some(self.blueprint_of(it, offering, custom))
    }

    pub fn blueprint_on(&self, shelf: &Shelf, at: TypeIndex) -> Arc<Blueprint> {
        let it = &self.menu[at].it;
        self.blueprint_of(it, &shelf.offering(&it.name), &shelf.custom)
    }

    fn blueprint_of(&self, it: &InstanceType, offering: &Offering, custom: &Labels) -> Arc<Blueprint> {
        let draw = || {
            let pool = &self.menu.pool;
            let labels = self.labels(offering, custom);
            let node = NodeView { name: UNNAMED, labels: &labels, taints: &pool.taints };
            let daemons = self.daemon_sets.iter().positions(|it| node.runs_daemon(&it.spec)).map(DaemonSetIndex).collect();
            let estimate = pool.class.clone().unwrap_or_default().allocatable(it);
            Arc::new(Blueprint { labels, allocatable: self.allocatable(it, estimate), daemons })
        };
        lock(&self.blueprints).entry((offering.clone(), custom.clone())).or_insert_with(draw).clone()
    }

    fn labels(&self, offering: &Offering, custom: &Labels) -> Labels {
        let mut all = custom.clone();
        all.extend(node_labels(&self.menu.pool, &self.market.catalogue, &self.performance, offering));
        all.retain(|key, _| Some(key.as_str()) != self.withheld);
        all
    }

    fn allocatable(&self, it: &InstanceType, mut estimate: Resources) -> Space {
        let resources = match self.observed.get(&it.name) {
            Some(real) => {
                // A node can report before its device plugins have started.
                estimate.extended.retain(|name, _| real.get(name.as_str()) == 0);
                let mut real = real.clone();
                real.extended.extend(estimate.extended);
                real
            }
            None => {
                // Else each type of the same size would waste a launch to teach the same lesson.
                estimate.memory_bytes -= self.shortfalls.get(&(it.arch, it.memory_mib)).unwrap_or(&0);
                estimate
            }
        };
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
