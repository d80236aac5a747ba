//! The `provisioner` section of spotlevel.yaml.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;
use spotlevel_core::{
    model::{Pool, PoolName, ZoneName, duration},
    plan::{BalanceMode, Scope, moves::MoveRules},
};

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ProvisionerSettings {
    pub enabled: bool,
    pub balance: BalanceMode,
    /// Whether running nodes are moved to level the zones.
    pub rebalance: bool,
    /// Whether nodes are moved off a Spot offering that is at risk.
    pub replace_at_risk: bool,
    /// How long a zone must have looked healthy before nodes are moved into it.
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub steady_for: Duration,
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub join_timeout: Duration,
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub not_ready_timeout: Duration,
    /// A follower takes over this long after the leader's last renewal.
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub lease_duration: Duration,
    pub max_launches_per_minute: u32,
    pub count_other_nodes: bool,
    pub exclude_zones: BTreeSet<ZoneName>,
    /// The pools handed over to spotlevel. Empty means all that the files define. One in the cluster must be named.
    pub pools: BTreeSet<PoolName>,
    pub scope: Scope,
}

impl Default for ProvisionerSettings {
    fn default() -> Self {
        Self {
            enabled: false,
            balance: BalanceMode::default(),
            rebalance: true,
            replace_at_risk: false,
            steady_for: Duration::from_secs(15 * 60),
            join_timeout: Duration::from_secs(10 * 60),
            not_ready_timeout: Duration::from_secs(10 * 60),
            lease_duration: Duration::from_secs(15),
            max_launches_per_minute: 200,
            count_other_nodes: true,
            exclude_zones: BTreeSet::new(),
            pools: BTreeSet::new(),
            scope: Scope::default(),
        }
    }
}

impl ProvisionerSettings {
    pub fn move_rules(&self) -> MoveRules {
        MoveRules {
            rebalance: self.rebalance,
            replace_at_risk: self.replace_at_risk,
            steady_for: self.steady_for,
        }
    }

    pub fn handed_over<'a>(&'a self, pools: &'a [Arc<Pool>]) -> impl Iterator<Item = &'a Arc<Pool>> + Clone {
        pools
            .iter()
            .filter(|pool| !pool.observed_only && (self.pools.is_empty() || self.pools.contains(&pool.name)))
    }
}
