//! Metrics about how the cluster is spread over zones and what it costs, and the same for a dry run.

use spotlevel_core::plan::Balance;
use spotlevel_engine::status::Status;

use super::exposition::{Exposition, Series};

const VCPU_LABELS: [&str; 4] = ["group", "arch", "zone", "owner"];
const GROUP_LABELS: [&str; 2] = ["group", "arch"];

pub fn export(out: &mut Exposition, status: &Status) {
    actual(out, status);
    dry_run(out, status);
}

fn actual(out: &mut Exposition, status: &Status) {
    let of_steering = status.steering.as_ref().map(|report| report.balance_mode);
    let mode = status.provisioner.as_ref().map(|report| report.balance_mode).or(of_steering);
    out.gauge(
        "spotlevel_balance_mode",
        "1 for the balance mode in use.",
        ["mode"],
        mode.map(|mode| ([mode.as_str()], 1.0)),
    );
    out.gauge(
        "spotlevel_zone_vcpus",
        "vCPUs of the group's nodes in the zone, booting ones included.",
        VCPU_LABELS,
        status.balance.iter().flat_map(vcpus),
    );
    out.gauge(
        "spotlevel_zone_skew_ratio",
        "(fullest zone - emptiest zone) / total, in vCPUs. 0 is level, and a 90/10 split is 0.8.",
        GROUP_LABELS,
        status.balance.iter().map(|balance| (group_labels(balance), balance.skew)),
    );
    out.gauge(
        "spotlevel_zone_share_ratio",
        "The part of the group's vCPUs that the zone should hold.",
        ["group", "arch", "zone"],
        status.balance.iter().flat_map(|balance| {
            let [group, arch] = group_labels(balance);
            balance.zones.iter().map(move |(zone, load)| ([group, arch, zone.as_str()], load.share))
        }),
    );
    out.gauge(
        "spotlevel_largest_node_vcpus",
        "vCPUs of the group's largest node. Zones that differ by no more are level.",
        GROUP_LABELS,
        status.balance.iter().map(|balance| (group_labels(balance), balance.largest_node_vcpus.into())),
    );
    out.value(
        "spotlevel_cluster_cost_usd_per_hour",
        "The cost of every Node whose price is known, whoever launched it.",
        status.cluster_cost.map(|cost| cost.0),
    );
}

fn dry_run(out: &mut Exposition, status: &Status) {
    let if_steered = status.steering.iter().flat_map(|report| report.balance_if_steered.iter().flatten());
    let balances = || status.dry_run.iter().flat_map(|report| &report.balance).chain(if_steered.clone());
    out.gauge(
        "spotlevel_dry_run_zone_vcpus",
        "In a dry run, the vCPUs that the zone would hold under spotlevel.",
        VCPU_LABELS,
        balances().flat_map(vcpus),
    );
    out.gauge(
        "spotlevel_dry_run_zone_skew_ratio",
        "In a dry run, the skew that the group would have under spotlevel.",
        GROUP_LABELS,
        balances().map(|balance| (group_labels(balance), balance.skew)),
    );
    out.value(
        "spotlevel_dry_run_cluster_cost_usd_per_hour",
        "In a dry run, what the cluster would cost under spotlevel.",
        status.dry_run.as_ref().map(|report| report.cluster_cost.0),
    );
}

fn group_labels(balance: &Balance) -> [&str; 2] {
    [balance.group.as_str(), balance.arch.as_str()]
}

fn vcpus(balance: &Balance) -> impl Iterator<Item = Series<'_, 4>> {
    let [group, arch] = group_labels(balance);
    balance.zones.iter().flat_map(move |(zone, load)| {
        [("spotlevel", load.own_vcpus), ("other", load.other_vcpus)]
            .map(|(owner, vcpus)| ([group, arch, zone.as_str(), owner], vcpus.into()))
    })
}
