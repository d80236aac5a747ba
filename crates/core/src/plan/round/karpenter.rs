//! Holding back where a Karpenter in the same cluster would launch for the same pod.

use std::sync::Arc;

use super::{
    Round,
    matching::{fitting, may_suit, zone_supplies},
};
use crate::{
    model::{PoolName, Resources, labels},
    plan::{cluster::Usage, demand::PodNeeds, index::TypeIndex, supply::PoolSupply},
};

impl Round<'_> {
    /// What each of Karpenter's pools has launched, in the order of their supplies.
    pub(super) fn karpenter_usage(&self) -> Vec<Usage> {
        let usage = |pool_supply: &PoolSupply| {
            let name = Some(pool_supply.pool().name.as_str());
            let mut usage = Usage::default();
            let others = self.model.snapshot.other_nodes();
            for node in others.filter(|it| it.label(labels::KARPENTER_POOL) == name) {
                usage.nodes += 1;
                usage.capacity += &node.capacity;
            }
            usage
        };
        self.model.supply.karpenter.iter().map(usage).collect()
    }

    /// A pool of Karpenter's that suits the pod and has room under its limits.
    pub(super) fn karpenter_pool_for(&self, needs: &PodNeeds, usage: &[Usage]) -> Option<PoolName> {
        let serves = |(pool_supply, usage): &(&PoolSupply, &Usage)| {
            let (pool_types, pool) = (&pool_supply.pool_types, pool_supply.pool());
            let in_limits = |at: TypeIndex| {
                usage.broken_limit(pool, &pool_types[at].capacity, &Resources::default()).is_none()
            };
            let has_type = |supply: &Arc<_>| fitting(supply, needs).iter().any(in_limits);
            usage.nodes_left(pool) > 0
                && may_suit(pool_supply, needs)
                && zone_supplies(pool_supply, needs, &self.model.topology).iter().any(has_type)
        };
        self.model.supply.karpenter.iter().zip(usage).find(serves).map(|(it, _)| it.pool().name.clone())
    }
}

pub fn advice(pool: &PoolName) -> String {
    format!(
        "Karpenter's NodePool {pool} can serve it too, and both would launch; to hand the pod to spotlevel, \
         set that NodePool's limits.cpu to 0, or narrow it so that the pod does not fit"
    )
}
