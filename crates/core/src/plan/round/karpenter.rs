//! Holding back where a Karpenter in the same cluster would launch for the same pod.

use super::{
    Round,
    shop::{matching, shelves},
};
use crate::{
    model::{PoolName, Resources, labels},
    plan::{demand::Need, index::TypeIndex, supply::Stock, world::Usage},
};

impl Round<'_> {
    /// What each of Karpenter's pools has launched, in the order of its stocks.
    pub(super) fn karpenter_usage(&self) -> Vec<Usage> {
        let usage = |stock: &Stock| {
            let name = Some(stock.menu.pool.name.as_str());
            let mut usage = Usage::default();
            for node in
                self.world.snapshot.other_nodes().filter(|it| it.label(labels::KARPENTER_POOL) == name)
            {
                usage.nodes += 1;
                usage.capacity += &node.capacity;
            }
            usage
        };
        self.world.supply.karpenter.iter().map(usage).collect()
    }

    /// A pool of Karpenter's that suits the pod and has room under its limits.
    pub(super) fn karpenter_pool_for(&self, need: &Need, usage: &[Usage]) -> Option<PoolName> {
        let serves = |(stock, usage): &(&Stock, &Usage)| {
            let (menu, pool) = (&stock.menu, &stock.menu.pool);
            let in_limits =
                |at: TypeIndex| usage.broken_limit(pool, &menu[at].capacity, &Resources::default()).is_none();
            usage.nodes_left(pool) > 0
                && !pool.taints.iter().any(|taint| taint.repels(need.fit.tolerations))
                && shelves(stock, need, &self.world.topology).iter().any(|shelf| {
                    let mut types = matching(menu, shelf, need);
                    shelf.narrow_to_room(&mut types, &need.space);
                    types.iter().any(in_limits)
                })
        };
        self.world
            .supply
            .karpenter
            .iter()
            .zip(usage)
            .find(serves)
            .map(|(stock, _)| stock.menu.pool.name.clone())
    }
}

pub fn advice(pool: &PoolName) -> String {
    format!(
        "Karpenter's NodePool {pool} can serve it too, and both would launch; to hand the pod to spotlevel, \
         set that NodePool's limits.cpu to 0, or narrow it so that the pod does not fit"
    )
}
