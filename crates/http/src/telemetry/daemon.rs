//! Metrics about the daemon itself: its mode, its brakes and its calls to AWS.

use spotlevel_core::model::{ClusterName, LaunchSource, Pause};
use spotlevel_engine::status::Status;

use super::exposition::{Exposition, flag};

pub fn export(out: &mut Exposition, status: &Status) {
    identity(out, status);
    brakes(out, status);
    aws_calls(out, status);
}

fn identity(out: &mut Exposition, status: &Status) {
    // `cluster` is left free, because many Prometheus set-ups add a label of that name.
    let cluster_name = status.cluster.as_ref().map_or("", ClusterName::as_str);
    out.gauge(
        "spotlevel_info",
        "Always 1. The labels describe the daemon.",
        ["version", "region", "cluster_name", "mode"],
        [([env!("CARGO_PKG_VERSION"), status.region.as_str(), cluster_name, status.mode.as_str()], 1.0)],
    );
    out.value(
        "spotlevel_simulated",
        "1 if every figure comes from a simulation, and none from AWS or a real cluster.",
        flag(status.simulated),
    );
    out.value(
        "spotlevel_config_rejected",
        "1 if the last reload was refused, so that the config before it is still in use.",
        flag(status.config_error.is_some()),
    );
    out.value(
        "spotlevel_problems",
        "How many problems the status page lists.",
        status.all_problems().count() as f64,
    );
}

pub fn problems(out: &mut Exposition, status: &Status) {
    out.gauge(
        "spotlevel_problems_by_kind",
        "How many problems stop each kind of work.",
        ["kind"],
        status.problems_by_kind.iter().map(|(kind, messages)| ([kind.as_str()], messages.len() as f64)),
    );
}

fn brakes(out: &mut Exposition, status: &Status) {
    out.gauge(
        "spotlevel_paused",
        "1 while an operator has paused this scope, for the cluster or for a pool.",
        ["scope"],
        Pause::ALL.iter().map(|&scope| {
            ([scope.as_str()], flag(status.brakes.iter().any(|it| it.paused() == Some(scope))))
        }),
    );
    out.gauge(
        "spotlevel_zone_excluded",
        "1 for each zone that takes no new nodes.",
        ["zone", "by"],
        status.excluded_zones.iter().map(|excluded| ([excluded.zone.as_str(), excluded.by.as_str()], 1.0)),
    );
}

fn aws_calls(out: &mut Exposition, status: &Status) {
    let counts = || status.aws_calls.iter().map(|count| ([count.operation.as_str()], count));
    out.counter(
        "spotlevel_aws_calls_total",
        "Operations asked of AWS. One can take several requests.",
        ["operation"],
        counts().map(|(labels, count)| (labels, count.calls)),
    );
    out.counter(
        "spotlevel_aws_errors_total",
        "Operations that failed. Asking again about an instance that EC2 does not list yet is no failure.",
        ["operation"],
        counts().map(|(labels, count)| (labels, count.errors)),
    );
    out.counter(
        "spotlevel_aws_throttles_total",
        "Operations that AWS throttled.",
        ["operation"],
        counts().map(|(labels, count)| (labels, count.throttles)),
    );
    let of_probes = (LaunchSource::Probe, status.capacity.launch_latency);
    let of_nodes = status.provisioner.as_ref().map(|report| (LaunchSource::Provision, report.launch_latency));
    out.summary(
        "spotlevel_launch_duration_seconds",
        "Time from a fleet call to its reply.",
        ["source"],
        of_nodes.into_iter().chain([of_probes]).map(|(source, latency)| ([source.as_str()], latency)),
    );
}
