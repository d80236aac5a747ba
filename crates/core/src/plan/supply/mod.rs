//! What the pools can launch. It changes seldom, so it is kept between rounds.

mod menu;
mod shelf;
mod stock;

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

pub use menu::Menu;
pub use shelf::Shelf;
pub use stock::{Blueprint, Stock};

use super::Snapshot;
use crate::model::{DaemonSet, Market, Performance, Pool, PoolName, Resources, TypeName};

/// Some of a [`Menu`]'s types, by position.
pub type TypeSet = fixedbitset::FixedBitSet;

pub fn retain(types: &mut TypeSet, keep: impl Fn(usize) -> bool) {
    let mut kept = TypeSet::with_capacity(types.len());
    types.ones().filter(|at| keep(*at)).for_each(|at| kept.insert(at));
    *types = kept;
}

/// Work saved from earlier rounds. Clones share it, and it notices for itself when it is out of date.
#[derive(Clone, Default)]
pub struct Memo(Arc<Mutex<Option<Arc<Supply>>>>);

impl fmt::Debug for Memo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Memo")
    }
}

impl Memo {
    pub(super) fn supply(&self, snapshot: &Snapshot) -> Arc<Supply> {
        let mut kept = lock(&self.0);
        match kept.as_ref() {
            Some(supply) if supply.describes(snapshot) => supply.clone(),
            earlier => {
                let supply = Arc::new(Supply::new(snapshot, earlier.map(Arc::as_ref)));
                kept.insert(supply).clone()
            }
        }
    }
}

pub struct Supply {
    /// In the order of [`Snapshot::pools`].
    pub own: Vec<Stock>,
    pub karpenter: Vec<Stock>,
    market: Arc<Market>,
    performance: Arc<Performance>,
    daemon_sets: Vec<Arc<DaemonSet>>,
    observed: BTreeMap<(PoolName, TypeName), Resources>,
}

impl Supply {
    fn new(snapshot: &Snapshot, earlier: Option<&Self>) -> Self {
        let earlier = earlier.filter(|earlier| {
            same(&earlier.market.catalogue, &snapshot.market.catalogue)
                && same(&earlier.performance, &snapshot.performance)
        });
        let menu = |pool: &Arc<Pool>| {
            let mut stocks = earlier.iter().flat_map(|earlier| earlier.own.iter().chain(&earlier.karpenter));
            stocks.find(|stock| same(&stock.menu.pool, pool)).map_or_else(
                || Arc::new(Menu::new(pool, &snapshot.market.catalogue, &snapshot.performance)),
                |stock| stock.menu.clone(),
            )
        };
        let karpenter_pools = snapshot.cluster.karpenter_pools.values();
        Self {
            own: snapshot.pools.iter().map(|pool| Stock::own(menu(pool), snapshot)).collect(),
            karpenter: karpenter_pools.map(|pool| Stock::karpenters(menu(pool), snapshot)).collect(),
            market: snapshot.market.clone(),
            performance: snapshot.performance.clone(),
            daemon_sets: snapshot.cluster.daemon_sets.values().cloned().collect(),
            observed: snapshot.observed_allocatable.clone(),
        }
    }

    fn describes(&self, snapshot: &Snapshot) -> bool {
        let cluster = &snapshot.cluster;
        same(&self.market, &snapshot.market)
            && same(&self.performance, &snapshot.performance)
            && all_same(self.own.iter().map(|stock| &stock.menu.pool), snapshot.pools.iter())
            && all_same(self.karpenter.iter().map(|stock| &stock.menu.pool), cluster.karpenter_pools.values())
            && all_same(self.daemon_sets.iter(), cluster.daemon_sets.values())
            && self.observed == snapshot.observed_allocatable
    }

    pub fn position(&self, pool: &PoolName) -> Option<usize> {
        self.own.iter().position(|stock| stock.menu.pool.name == *pool)
    }
}

fn same<T: PartialEq>(one: &Arc<T>, other: &Arc<T>) -> bool {
    Arc::ptr_eq(one, other) || one == other
}

fn all_same<'a, T: PartialEq + 'a>(
    these: impl ExactSizeIterator<Item = &'a Arc<T>>,
    those: impl ExactSizeIterator<Item = &'a Arc<T>>,
) -> bool {
    these.len() == those.len() && these.zip(those).all(|(one, other)| same(one, other))
}

/// A cache holds only finished entries, so a panic elsewhere cannot have spoiled it.
fn lock<T>(cache: &Mutex<T>) -> MutexGuard<'_, T> {
    cache.lock().unwrap_or_else(PoisonError::into_inner)
}
