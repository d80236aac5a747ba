//! What the provisioner shows of itself.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use spotlevel_core::{
    model::{PoolName, QuotaClass, UsdPerHour},
    plan::Machine,
};

use super::{Context, Provisioner, owned::Phase};
use crate::status::{DrainReport, NodeCount, PoolReport, PoolState, ProvisionerReport};

/// A fault that has not come back for this long is taken to be over.
const PROBLEM_LIFE: Duration = Duration::from_secs(5 * 60);

/// The latest fault of each activity.
#[derive(Default)]
pub struct Problems(BTreeMap<&'static str, (String, Timestamp)>);

impl Problems {
    /// Logs a fault once, however often it repeats.
    pub fn raise(&mut self, activity: &'static str, message: String, now: Timestamp) {
        let before = self.0.insert(activity, (message.clone(), now));
        if before.is_none_or(|(said, at)| said != message || now >= at + PROBLEM_LIFE) {
            tracing::warn!("{activity}: {message}");
        }
    }
}

impl Provisioner {
    pub fn problems(&self, now: Timestamp) -> impl Iterator<Item = String> {
        let current = self.problems.0.iter().filter(move |(_, (_, at))| now < *at + PROBLEM_LIFE);
        let halted = "so many nodes are NotReady or have no Node that none is being removed; check the network and \
            the control plane, and that cluster.name is this cluster's alone";
        current
            .map(|(activity, (message, _))| format!("{activity}: {message}"))
            .chain(self.removals_halted.then(|| halted.to_owned()))
    }

    pub fn is_launching(&self, now: Timestamp) -> bool {
        now < self.launches.held_until || self.intents.machines().next().is_some()
    }

    pub fn spot_quotas_hit(&self, now: Timestamp) -> BTreeSet<QuotaClass> {
        self.cooldowns.spot_quotas_hit(now)
    }

    pub fn report(&self, machines: &[Machine], cx: &Context<'_>) -> ProvisionerReport {
        let mut report = describe(machines, cx);
        for pool in report.pools.iter_mut().filter(|pool| pool.state == PoolState::Active) {
            if let Some(cause) = self.cooldowns.backoff_of(&pool.name, cx.now) {
                (pool.state, pool.detail) = (PoolState::BackingOff, Some(cause.clone()));
            }
        }
        ProvisionerReport {
            waiting: self.waiting.reports.clone(),
            drains: self.drain_reports(),
            decisions: self.journal.recent(),
            nodes_launched: self.launches.total,
            nodes_removed: self.journal.removals.clone(),
            evictions: self.journal.evictions,
            removals_halted: self.removals_halted,
            launch_latency: self.launches.latency.summary(),
            join_latency: self.joins.latency.summary(),
            ..report
        }
    }

    /// Nodes on their way out, and those that should be but are held.
    pub(super) fn drain_reports(&self) -> Vec<DrainReport> {
        let leaving = self.owned.values().filter_map(|owned| {
            let (reason, since, blocker) = match &owned.phase {
                Phase::Replacing(replacing) => (replacing.reason, replacing.since, None),
                Phase::Draining(drain) => (drain.reason, drain.since, drain.blocker.clone()),
                _ => return None,
            };
            Some(DrainReport { node: owned.node.clone()?, reason, since, blocker })
        });
        let held = self.rounds.held.iter().filter_map(|held| {
            let owned = self
                .owned
                .get(self.by_node.get(&held.node)?)
                .filter(|it| matches!(it.phase, Phase::Serving))?;
            Some(DrainReport {
                node: held.node.clone(),
                reason: held.reason,
                since: owned.quiet_since,
                blocker: Some(held.blocker.clone()),
            })
        });
        leaving.chain(held).collect()
    }
}

/// The pools and their nodes.
pub fn describe(machines: &[Machine], cx: &Context<'_>) -> ProvisionerReport {
    let mut pools: BTreeMap<&PoolName, (u32, u32)> = cx.pools().map(|pool| (&pool.name, (0, 0))).collect();
    let mut counts: BTreeMap<_, (u32, f64)> = BTreeMap::new();
    for machine in machines {
        let Some(instance_type) = cx.market.catalogue.types.get(&machine.offering.instance_type) else {
            continue;
        };
        let (nodes, vcpus) = pools.entry(&machine.pool).or_default();
        (*nodes, *vcpus) = (*nodes + 1, *vcpus + instance_type.vcpus);
        let key = (
            &machine.pool,
            &machine.offering.zone,
            instance_type.arch,
            machine.offering.capacity_type,
            machine.stage,
        );
        let (nodes, cost) = counts.entry(key).or_default();
        (*nodes, *cost) = (*nodes + 1, *cost + cx.market.price(&machine.offering).unwrap_or_default().0);
    }
    let pool_report = |(name, (nodes, vcpus)): (&PoolName, _)| {
        let (state, detail) = match cx.account.unlaunchable.get(name) {
            _ if cx.brakes().retires(name) => (PoolState::Retiring, None),
            _ if cx.pool(name).is_none() => (
                PoolState::Missing,
                Some(format!("its nodes are kept; restore it, or run `spotlevel retire --pool {name}`")),
            ),
            Some(cause) => (PoolState::Unlaunchable, Some(cause.clone())),
            None => (PoolState::Active, None),
        };
        PoolReport { name: name.clone(), state, detail, nodes, vcpus }
    };
    let nodes =
        counts.into_iter().map(|((pool, zone, arch, capacity_type, stage), (nodes, cost))| NodeCount {
            pool: pool.clone(),
            zone: zone.clone(),
            arch,
            capacity_type,
            stage,
            nodes,
            cost: UsdPerHour(cost),
        });
    ProvisionerReport {
        balance_mode: cx.settings().balance,
        pools: pools.into_iter().map(pool_report).collect(),
        nodes: nodes.collect(),
        ..ProvisionerReport::default()
    }
}
