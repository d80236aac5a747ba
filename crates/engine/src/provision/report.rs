//! What the provisioner shows of itself.

use std::collections::BTreeMap;

use spotlevel_core::{
    model::{PoolName, UsdPerHour},
    plan::{Machine, moves::BlockedRemoval},
};

use super::{Context, Nodes, Phase};
use crate::status::{DrainReport, NodeCount, PoolReport, PoolState, ProvisionerReport};

/// Nodes on their way out, and those that should be but are held.
pub fn drain_reports(nodes: &Nodes, held: &[BlockedRemoval]) -> Vec<DrainReport> {
    let leaving = nodes.iter().filter_map(|owned| {
        let (reason, since, blocker) = match owned.phase() {
            Phase::Replacing(replacing) => (replacing.reason, replacing.since, None),
            Phase::Draining(drain) => (drain.reason, drain.since, drain.blocker.clone()),
            _ => return None,
        };
        Some(DrainReport { node: owned.node.clone()?, reason, since, blocker })
    });
    let held = held.iter().filter_map(|held| {
        let owned = nodes.named(&held.node).filter(|it| matches!(it.phase(), Phase::Serving))?;
        Some(DrainReport {
            node: held.node.clone(),
            reason: held.reason,
            since: owned.quiet_since,
            blocker: Some(held.blocker.clone()),
        })
    });
    leaving.chain(held).collect()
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
