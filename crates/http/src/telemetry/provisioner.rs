//! Metrics from the provisioner: pods that wait, pools, nodes and drains. All are absent while it is off.

use jiff::Timestamp;
use spotlevel_core::{
    model::{Removal, duration},
    plan::WaitReason,
};
use spotlevel_engine::status::{PoolState, ProvisionerReport};

use super::exposition::{Exposition, flag, flag_label};

pub fn export(out: &mut Exposition, report: Option<&ProvisionerReport>, now: Timestamp) {
    pods(out, report, now);
    pools(out, report);
    nodes(out, report);
    removals(out, report, now);
}

fn pods(out: &mut Exposition, report: Option<&ProvisionerReport>, now: Timestamp) {
    let groups = report.map(ProvisionerReport::waiting_by_reason).unwrap_or_default();
    let zeroes = report.iter().flat_map(|_| WaitReason::ALL).map(|reason| ([reason.as_str()], 0.0));
    out.gauge(
        "spotlevel_pending_pods",
        "Pods that wait for a node, by why they wait.",
        ["reason"],
        zeroes.chain(groups.iter().map(|group| ([group.reason.as_str()], group.pods as f64))),
    );
    out.gauge(
        "spotlevel_pending_pod_longest_wait_seconds",
        "How long the oldest of those pods has waited.",
        ["reason"],
        groups
            .iter()
            .map(|group| ([group.reason.as_str()], duration::between(group.since, now).as_secs_f64())),
    );
}

fn pools(out: &mut Exposition, report: Option<&ProvisionerReport>) {
    let pools = || report.iter().flat_map(|report| &report.pools);
    out.gauge(
        "spotlevel_pool_state",
        "1 for the state that the pool is in, and 0 for the others.",
        ["pool", "state"],
        pools().flat_map(|pool| {
            PoolState::ALL
                .iter()
                .map(|&state| ([pool.name.as_str(), state.as_str()], flag(pool.state == state)))
        }),
    );
    out.gauge(
        "spotlevel_pool_vcpus",
        "vCPUs of the pool's nodes.",
        ["pool"],
        pools().map(|pool| ([pool.name.as_str()], pool.vcpus.into())),
    );
}

fn nodes(out: &mut Exposition, report: Option<&ProvisionerReport>) {
    let counts = || {
        report.iter().flat_map(|report| &report.nodes).map(|count| {
            (
                [count.pool.as_str(), count.zone.as_str(), count.arch.as_str(), count.capacity_type.as_str()],
                count,
            )
        })
    };
    out.gauge(
        "spotlevel_nodes",
        "spotlevel's own nodes. In a dry run they are virtual.",
        ["pool", "zone", "arch", "capacity_type", "stage"],
        counts().map(|([pool, zone, arch, capacity], count)| {
            ([pool, zone, arch, capacity, count.stage.as_str()], count.nodes.into())
        }),
    );
    out.gauge(
        "spotlevel_nodes_cost_usd_per_hour",
        "What those nodes cost.",
        ["pool", "zone", "arch", "capacity_type"],
        counts().map(|(labels, count)| (labels, count.cost.0)),
    );
    out.counter(
        "spotlevel_nodes_launched_total",
        "Nodes launched.",
        [],
        report.map(|report| ([], report.nodes_launched)),
    );
    out.summary(
        "spotlevel_node_join_duration_seconds",
        "Time from a launch until its Node is Ready.",
        [],
        report.map(|report| ([], report.join_latency)),
    );
}

fn removals(out: &mut Exposition, report: Option<&ProvisionerReport>, now: Timestamp) {
    out.counter(
        "spotlevel_nodes_removed_total",
        "Nodes that have gone, by why they went.",
        ["reason"],
        report.iter().flat_map(|report| {
            Removal::ALL
                .iter()
                .map(|why| ([why.as_str()], report.nodes_removed.get(why).copied().unwrap_or(0)))
        }),
    );
    out.counter(
        "spotlevel_evictions_total",
        "Pods evicted.",
        [],
        report.map(|report| ([], report.evictions)),
    );

    let drains = || report.iter().flat_map(|report| &report.drains);
    let zeroes = report.iter().flat_map(|_| [false, true]).map(|blocked| ([flag_label(blocked)], 0.0));
    out.gauge(
        "spotlevel_drains",
        "Nodes being drained, by whether something holds the drain up.",
        ["blocked"],
        zeroes.chain(drains().map(|drain| ([flag_label(drain.blocker.is_some())], 1.0))),
    );
    out.value(
        "spotlevel_drain_longest_seconds",
        "How long the oldest drain has run.",
        drains().map(|drain| drain.since).min().map(|since| duration::between(since, now).as_secs_f64()),
    );
    out.value(
        "spotlevel_removals_halted",
        "1 while so many nodes are NotReady that none is removed.",
        report.map(|report| flag(report.removals_halted)),
    );
}
