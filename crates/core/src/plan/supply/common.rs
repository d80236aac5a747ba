//! What the supplies of all pools share.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
};

use foldhash::HashMap;
use typed_index_collections::TiVec;

use super::{
    Rooms, SupplyInputs, TypeSet, TypeTable,
    zone_supply::{DaemonTypes, Prices},
};
use crate::{
    model::{
        CapacityType, DaemonSet, Labels, Market, Offering, Performance, PoolName, ResourceName, UsdPerHour,
        ZoneName,
    },
    plan::index::DaemonSetIndex,
};

/// Pods can ask for any value of a custom label, so what is cached by those is dropped once there is this much.
const MOST_CACHED_BY_LABELS: usize = 2048;

pub struct Common {
    pub market: Arc<Market>,
    pub performance: Arc<Performance>,
    pub table: Arc<TypeTable>,
    /// The types that some pool permits. Prices, rooms and costs are worked out for these alone.
    pub permitted: TypeSet,
    /// As their real pods are.
    pub daemon_sets: Arc<TiVec<DaemonSetIndex, Arc<DaemonSet>>>,
    /// Nearly every type has these. They are left out until a pod asks, since each extra resource slows packing.
    pub pod_enis: bool,
    prices: Mutex<BTreeMap<(ZoneName, CapacityType), Arc<Prices>>>,
    rooms: Mutex<HashMap<RoomsKey, Arc<Rooms>>>,
    cached_by_labels: AtomicUsize,
}

/// All that decides the room on a new node.
#[derive(PartialEq, Eq, Hash)]
pub struct RoomsKey {
    /// The address of the pool's sizes, which the supply keeps alive.
    pub sizes: usize,
    /// The pool, if its real nodes have corrected the estimate.
    pub observed_in: Option<PoolName>,
    /// What each overlay declares, and for which types.
    pub overlays: Vec<(BTreeMap<ResourceName, i64>, TypeSet)>,
    pub daemons: Arc<DaemonTypes>,
    pub efa: bool,
}

impl Common {
    pub fn new(inputs: &SupplyInputs, table: Arc<TypeTable>, permitted: TypeSet) -> Self {
        Self {
            table,
            permitted,
            market: inputs.market.clone(),
            performance: inputs.performance.clone(),
            daemon_sets: Arc::new(inputs.cluster.daemon_sets_as_admitted().collect()),
            pod_enis: inputs.cluster.uses_pod_enis(),
            prices: Mutex::default(),
            rooms: Mutex::default(),
            cached_by_labels: AtomicUsize::new(0),
        }
    }

    pub fn prices(&self, zone: &ZoneName, capacity_type: CapacityType) -> Arc<Prices> {
        let look_up = || {
            let mut prices = Prices::from(vec![UsdPerHour::default(); self.table.types.len()]);
            for at in self.permitted.iter() {
                let offering = Offering { capacity_type, ..Offering::spot(zone, &self.table.types[at].name) };
                prices[at] = self.market.price_or_estimate(&offering);
            }
            Arc::new(prices)
        };
        lock(&self.prices).entry((zone.clone(), capacity_type)).or_insert_with(look_up).clone()
    }

    pub fn rooms(
        &self,
        key: RoomsKey,
        build: impl FnOnce(&RoomsKey) -> Rooms,
    ) -> (Arc<DaemonTypes>, Arc<Rooms>) {
        let mut known = lock(&self.rooms);
        let entry = known.entry(key);
        (entry.key().daemons.clone(), entry.or_insert_with_key(|key| Arc::new(build(key))).clone())
    }

    pub fn note_cached(&self, custom: &Labels) {
        self.cached_by_labels.fetch_add(usize::from(!custom.is_empty()), Ordering::Relaxed);
    }

    pub fn has_cached_too_much(&self) -> bool {
        self.cached_by_labels.load(Ordering::Relaxed) > MOST_CACHED_BY_LABELS
    }
}

/// A cache holds only finished entries, so a panic elsewhere cannot have spoiled it.
pub fn lock<T>(cache: &Mutex<T>) -> MutexGuard<'_, T> {
    cache.lock().unwrap_or_else(PoisonError::into_inner)
}
