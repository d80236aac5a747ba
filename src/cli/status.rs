//! `spotlevel status`: the status page, in a terminal.

use itertools::Itertools;
use jiff::Timestamp;
use spotlevel_config::ControlNamespace;
use spotlevel_core::{
    model::{Brake, BrakeKind, duration},
    plan::{Balance, Exclusion},
};
use spotlevel_engine::{
    latency::Latency,
    probe::{CapacityReport, WeightRow},
    status::{Decision, ProvisionerReport, Status, WaitingGroup},
};
use spotlevel_http::{Overview, where_to_ask};

use super::{
    ask::{DaemonAddress, SIMULATED_NOTICE, printable},
    brake_text,
    cluster_options::namespace,
};
use crate::outcome::{Failure, Outcome, Output, table};

const ROWS_SHOWN: usize = 8;
const BAR_WIDTH: f64 = 30.0;
const HISTORY_WIDTH: usize = 24;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  spotlevel status                     The daemon on this machine, or else the one in the current cluster
  spotlevel status --context prod
  spotlevel status --addr 127.0.0.1:8080 -o json")]
pub struct Args {
    /// The daemon's namespace in the cluster [default: wherever it is found]
    #[arg(short, long, value_parser = namespace)]
    namespace: Option<ControlNamespace>,
    #[command(flatten)]
    daemon: DaemonAddress,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Outcome {
    let overview: Overview = args.daemon.get("/api/v1/status", args.namespace.as_ref())?;
    if !overview.status.leader {
        return Err(Failure::Runtime(printable(&where_to_ask(&overview.status))));
    }
    args.output.print(&overview, || printable(&describe(&overview)))
}

fn describe(overview: &Overview) -> String {
    let status = &overview.status;
    let mut parts = vec![heading(overview), balance("Balance", &status.balance)];
    if let Some(dry_run) = &status.dry_run {
        let title = format!("Balance under spotlevel, at {}", dry_run.cluster_cost);
        parts.push(balance(&title, &dry_run.balance));
    }
    if let Some(balances) = status.steering.as_ref().and_then(|it| it.balance_if_steered.as_ref()) {
        parts.push(balance("Balance had the new claims been steered", balances));
    }
    parts.extend([
        weights(&status.capacity),
        at_risk(&status.capacity),
        probes(&status.capacity, status.now),
    ]);
    if let Some(report) = &status.provisioner {
        parts.extend([
            pools(report),
            waiting(report, &overview.waiting_by_reason, status.now),
            drains(report, status.now),
            decisions(&report.decisions, status.now),
        ]);
    }
    if let Some(report) = &status.steering {
        let rows =
            report.reviews.iter().map(|(outcome, claims)| vec![outcome.to_string(), claims.to_string()]);
        parts.extend([
            section("NodeClaims", &["OUTCOME", "CLAIMS"], rows),
            decisions(&report.decisions, status.now),
        ]);
    }
    parts.push(latencies(status));
    parts.iter().filter(|part| !part.is_empty()).join("\n\n")
}

/// Empty if there are no rows.
fn section(title: &str, header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows = rows.collect_vec();
    if rows.is_empty() { String::new() } else { format!("{title}\n{}", table(header, rows)) }
}

fn span(earlier: Timestamp, later: Timestamp) -> String {
    duration::format(duration::between(earlier, later))
}

fn heading(Overview { version, status, .. }: &Overview) -> String {
    let cluster = status.cluster.as_ref().map(|name| format!("cluster {name} in ")).unwrap_or_default();
    let cost = status.cluster_cost.map(|cost| format!(", nodes cost {cost}")).unwrap_or_default();
    let halted = status.provisioner.as_ref().is_some_and(|report| report.removals_halted);
    let facts = [
        status.simulated.then(|| SIMULATED_NOTICE.to_owned()),
        Some(format!("spotlevel {version}, {cluster}{}, mode {}{cost}", status.region, status.mode)),
        status.lease_holder.as_ref().map(|leader| format!("Leader: {leader}")),
        status
            .config_error
            .as_ref()
            .map(|error| format!("Config rejected, the one before it is in use: {error}")),
        halted.then(|| "Removals halted: too many nodes are NotReady".to_owned()),
    ];
    let brakes = status.brakes.iter().map(|it| brake(it, status));
    let exclusions = status.excluded_zones.iter().filter(|excluded| excluded.by != Exclusion::Operator);
    let exclusions = exclusions.map(|excluded| format!("Zone excluded: {} ({})", excluded.zone, excluded.by));
    let problems = status.all_problems().map(|problem| format!("Problem: {problem}"));
    facts.into_iter().flatten().chain(brakes).chain(exclusions).chain(problems).join("\n")
}

fn brake(brake: &Brake, status: &Status) -> String {
    let pool = brake_text::in_pool(brake);
    let what = match &brake.kind {
        BrakeKind::Pause { scope } => format!("Paused: {scope}{pool}"),
        BrakeKind::ExcludeZone { zone } => format!("Zone excluded: {zone} ({}){pool}", Exclusion::Operator),
        BrakeKind::Retire => format!("Retiring: every node{pool}"),
    };
    let undo = if status.brakes_error.is_some() {
        "spotlevel resume --all".to_owned()
    } else {
        brake_text::undo(brake)
    };
    format!("{what}{}; undo it with `{undo}`", brake_text::terms(brake, status.now))
}

fn balance(title: &str, balances: &[Balance]) -> String {
    let rows = balances.iter().flat_map(|balance| {
        let total: u32 = balance.zones.values().map(|load| load.own_vcpus + load.other_vcpus).sum();
        balance.zones.iter().map(move |(zone, load)| {
            let vcpus = load.own_vcpus + load.other_vcpus;
            let part = f64::from(vcpus) / f64::from(total.max(1));
            vec![
                balance.group.to_string(),
                balance.arch.to_string(),
                format!("{:.2}", balance.skew),
                zone.to_string(),
                vcpus.to_string(),
                load.own_vcpus.to_string(),
                format!("{:.0}%", load.share * 100.0),
                format!("{:>3.0}% {}", part * 100.0, "█".repeat((part * BAR_WIDTH).round() as usize)),
            ]
        })
    });
    section(title, &["GROUP", "ARCH", "SKEW", "ZONE", "VCPUS", "OURS", "SHARE", "HOLDS"], rows)
}

fn weights(report: &CapacityReport) -> String {
    let rows = report.weights.iter().sorted_by_key(|row| (row.arch, &row.zone)).map(|row| {
        let profiles =
            report.zones.iter().filter(|profile| profile.zone == row.zone && profile.arch == row.arch);
        let mut scores = profiles.map(|profile| {
            profile.score.map_or_else(|| profile.score_state.to_string(), |score| score.to_string())
        });
        vec![
            row.arch.to_string(),
            row.zone.to_string(),
            match row.known_weight() {
                Some(weight) => format!("{weight:.2}{}", if row.short { " short" } else { "" }),
                None => "unknown".to_owned(),
            },
            sparkline(row),
            scores.join(" "),
            row.reclaims.to_string(),
        ]
    });
    section("Spot weights", &["ARCH", "ZONE", "WEIGHT", "HISTORY", "SCORES", "RECLAIMS"], rows)
}

fn at_risk(report: &CapacityReport) -> String {
    let rows = report.at_risk.iter().filter(|row| row.nodes > 0).map(|row| {
        vec![row.zone.to_string(), row.instance_type.to_string(), row.nodes.to_string(), row.risk.to_string()]
    });
    section("Nodes at risk", &["ZONE", "TYPE", "NODES", "EVIDENCE"], rows)
}

/// Each mark is the lowest weight of its stretch, so that a brief outage still shows.
fn sparkline(row: &WeightRow) -> String {
    const MARKS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let stretches = row.history.chunks(row.history.len().div_ceil(HISTORY_WIDTH).max(1));
    let lowest = stretches.map(|stretch| stretch.iter().map(|&(_, weight)| weight).fold(1.0, f64::min));
    lowest.map(|weight| MARKS[(weight * (MARKS.len() - 1) as f64).round() as usize]).collect()
}

fn probes(report: &CapacityReport, now: Timestamp) -> String {
    let Some(budget) = report.daily_budget else {
        return String::new();
    };
    let exhausted = if report.budget_exhausted { ", which allows no more" } else { "" };
    let spent = report.spent_today.map_or_else(|| "an unknown part".to_owned(), |spent| spent.to_string());
    let bound = if report.spend_estimated { "at most " } else { "" };
    let title = format!("Probes: {bound}{spent} of {budget} spent today{exhausted}");
    let rows = report.recent_probes.iter().take(ROWS_SHOWN).map(|probe| {
        let failure = probe.failure.map(|reason| format!(": {reason}")).unwrap_or_default();
        vec![
            span(probe.at, now),
            probe.offering.zone.to_string(),
            probe.offering.instance_type.to_string(),
            format!("{} of {}{failure}", probe.launched, probe.asked),
            probe.reason.clone(),
        ]
    });
    let recent = section(&title, &["AGO", "ZONE", "TYPE", "LAUNCHED", "WHY"], rows);
    if recent.is_empty() { title } else { recent }
}

fn pools(report: &ProvisionerReport) -> String {
    let rows = report.pools.iter().map(|pool| {
        let detail = pool.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
        vec![
            pool.name.to_string(),
            pool.nodes.to_string(),
            pool.vcpus.to_string(),
            format!("{}{detail}", pool.state),
        ]
    });
    section(&format!("Pools, balanced {}", report.balance_mode), &["POOL", "NODES", "VCPUS", "STATE"], rows)
}

fn waiting(report: &ProvisionerReport, groups: &[WaitingGroup], now: Timestamp) -> String {
    if groups.is_empty() {
        return "No pod is waiting.".to_owned();
    }
    let rows = groups.iter().map(|group| {
        let oldest = report.waiting.iter().find(|pod| pod.reason == group.reason);
        vec![
            group.pods.to_string(),
            group.reason.to_string(),
            span(group.since, now),
            oldest.map(|oldest| format!("{}: {}", oldest.pod, oldest.message)).unwrap_or_default(),
        ]
    });
    section("Waiting pods", &["PODS", "REASON", "LONGEST", "OLDEST"], rows)
}

fn drains(report: &ProvisionerReport, now: Timestamp) -> String {
    let rows = report.drains.iter().map(|drain| {
        let blocker = drain.blocker.clone().unwrap_or_default();
        vec![drain.node.to_string(), drain.reason.to_string(), span(drain.since, now), blocker]
    });
    section("Drains", &["NODE", "REASON", "FOR", "BLOCKED BY"], rows)
}

fn decisions(decisions: &[Decision], now: Timestamp) -> String {
    // Or a dozen reclaimed nodes would push out the launch that replaced them.
    let runs = decisions.chunk_by(|one, next| one.action == next.action && one.reason == next.reason);
    let rows = runs.take(ROWS_SHOWN).map(|run| {
        let Decision { at, action, subject, reason } = &run[0];
        let others = if run.len() > 1 { format!(" and {} more", run.len() - 1) } else { String::new() };
        vec![span(*at, now), action.to_string(), format!("{subject}{others}\n  {reason}")]
    });
    section("Decisions", &["AGO", "ACTION", "WHAT AND WHY"], rows)
}

fn latencies(status: &Status) -> String {
    let of_nodes = status
        .provisioner
        .iter()
        .flat_map(|report| [("node launch", report.launch_latency), ("node join", report.join_latency)]);
    let measured = of_nodes.chain([("probe launch", status.capacity.launch_latency)]);
    let rows = measured.filter(|(_, latency)| latency.count > 0).map(|(step, latency)| {
        let Latency { count, p50_seconds, p90_seconds, p99_seconds, .. } = latency;
        let quantiles = [p50_seconds, p90_seconds, p99_seconds].map(|seconds| format!("{seconds:.1}s"));
        [step.to_owned(), count.to_string()].into_iter().chain(quantiles).collect()
    });
    section("Latency", &["STEP", "COUNT", "P50", "P90", "P99"], rows)
}
