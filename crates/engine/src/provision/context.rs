//! What the daemon knows at one moment, lent to the provisioner for a pass.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use itertools::Either;
use jiff::Timestamp;
use spotlevel_config::{Config, ProvisionerSettings};
use spotlevel_core::{
    model::{
        Brake, Brakes, ClusterName, ClusterState, Labels, Market, Offering, Operator, Pause, Performance,
        Pool, PoolName, Requirement, ResolvedClass, Weights, ZoneName, labels,
    },
    plan::{Blocks, Exclusion, Machine, Policy, Snapshot, SupplyCache},
};

use super::{Account, Views};

pub struct Context<'a> {
    pub now: Timestamp,
    pub config: &'a Config,
    pub cluster: &'a Arc<ClusterState>,
    /// Which parts of `cluster` can be trusted.
    pub views: &'a Views,
    pub account: &'a Account,
    pub market: Arc<Market>,
    pub weights: Arc<Weights>,
    pub performance: Arc<Performance>,
    pub supply_cache: &'a SupplyCache,
}

/// The zones that nothing is launched into, and who says so.
pub fn exclusions(cx: &Context<'_>) -> BTreeMap<ZoneName, Exclusion> {
    let configured = cx.settings().exclude_zones.iter().map(|zone| (zone, Exclusion::Config));
    let by_hand = cx.brakes().excluded_at(cx.now).map(|zone| (zone, Exclusion::Operator));
    let shifted = cx.account.shifted.iter().filter_map(|id| cx.market.catalogue.zone_by_id(id));
    configured
        .chain(by_hand)
        .chain(shifted.map(|zone| (&zone.name, Exclusion::ZonalShift)))
        .map(|(zone, by)| (zone.clone(), by))
        .collect()
}

impl<'a> Context<'a> {
    pub fn settings(&self) -> &'a ProvisionerSettings {
        &self.config.settings.provisioner
    }

    pub fn cluster_name(&self) -> ClusterName {
        self.config.settings.cluster.name.clone().unwrap_or_default()
    }

    pub fn brakes(&self) -> &'a Brakes {
        &self.cluster.brakes
    }

    pub fn is_frozen(&self) -> bool {
        self.brakes().pause(self.now) == Some(Pause::All)
    }

    pub fn pause_of(&self, pool: &PoolName) -> Option<Pause> {
        self.brakes().pause_of(pool, self.now)
    }

    /// The zones that an operator has excluded for this pool alone.
    pub fn zones_excluded_for(&self, pool: &PoolName) -> BTreeSet<&'a ZoneName> {
        let own = self.brakes().on(self.now).filter(|brake| brake.pool.as_ref() == Some(pool));
        own.filter_map(Brake::zone).collect()
    }

    /// The pool as the planner should take it: one that does not permit the zones excluded for it.
    pub fn as_braked(&self, pool: &Arc<Pool>) -> Arc<Pool> {
        let zones = self.zones_excluded_for(&pool.name);
        if zones.is_empty() {
            return pool.clone();
        }
        let operator = Operator::NotIn(zones.iter().map(ToString::to_string).collect());
        let mut narrowed = Pool::clone(pool);
        narrowed.requirements.push(Requirement { key: labels::ZONE.to_owned(), operator });
        Arc::new(narrowed)
    }

    pub fn is_shifted(&self, zone: &ZoneName) -> bool {
        self.market.catalogue.zones.get(zone).is_some_and(|zone| self.account.shifted.contains(&zone.id))
    }

    /// Those handed over to spotlevel. Steering counts every pool, and has its own list of those that it steers.
    pub fn pools(&self) -> impl Iterator<Item = &'a Arc<Pool>> + use<'a> {
        match self.config.settings.steer.enabled {
            true => Either::Left(self.config.pools.iter()),
            false => Either::Right(self.settings().handed_over(&self.config.pools)),
        }
    }

    pub fn pool(&self, name: &PoolName) -> Option<&'a Arc<Pool>> {
        self.pools().find(|pool| pool.name == *name)
    }

    pub fn resolved(&self, pool: &Pool) -> Option<&'a Arc<ResolvedClass>> {
        self.account.classes.get(&pool.class.as_ref()?.name)
    }

    /// All that a node of this pool carries once it has registered.
    pub fn node_labels(&self, pool: &Pool, offering: &Offering, custom: &Labels) -> Labels {
        let mut all = pool.node_labels(&self.market.catalogue, offering);
        all.extend(custom.clone());
        if let Some(instance_type) = self.market.catalogue.types.get(&offering.instance_type) {
            all.extend(self.performance.node_labels(instance_type, &pool.work_mix));
        }
        if self.cluster.karpenter_pools.contains_key(&pool.name) {
            // Karpenter would charge the node to its own pool's limits.
            all.remove(labels::KARPENTER_POOL);
        }
        all
    }

    pub fn snapshot(&self, machines: Vec<Machine>) -> Snapshot {
        let settings = self.settings();
        Snapshot {
            now: self.now,
            cluster: self.cluster.clone(),
            pools: self.pools().map(|pool| self.as_braked(pool)).collect(),
            market: self.market.clone(),
            weights: self.weights.clone(),
            performance: self.performance.clone(),
            classes: self.account.classes.clone(),
            machines,
            observed_allocatable: BTreeMap::new(),
            ipv6: self.account.info.as_ref().is_some_and(|info| info.service_cidr.contains(':')),
            blocks: Blocks {
                zones: exclusions(self),
                pools: self.account.unlaunchable.clone(),
                ..Blocks::default()
            },
            policy: Policy {
                mode: settings.balance,
                ignore_other_nodes: settings.enabled && !settings.count_other_nodes,
                scope: settings.scope.clone(),
                observed_zones: self.config.settings.cluster.zones.clone(),
            },
            supply_cache: self.supply_cache.clone(),
        }
    }
}
