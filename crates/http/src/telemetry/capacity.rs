//! Metrics from the prober: scores, weights, launch results, prices and hardware.

use jiff::Timestamp;
use spotlevel_core::model::{FailureReason, LaunchSource, WeightSource, duration};
use spotlevel_engine::probe::{CapacityReport, OfferingRow, ProfileRow, WeightRow};

use super::exposition::{Exposition, flag, flag_label};

pub fn export(out: &mut Exposition, report: &CapacityReport, now: Timestamp) {
    profiles(out, report);
    weights(out, report);
    grounds(out, report, now);
    offerings(out, report);
    forecasts(out, report, now);
    risks(out, report, now);
    probes(out, report, now);
    hardware(out, report);
}

fn profiles(out: &mut Exposition, report: &CapacityReport) {
    let labels = ["zone", "zone_id", "arch", "profile"];
    let rows = || {
        report.zones.iter().map(|row| {
            ([row.zone.as_str(), row.zone_id.as_str(), row.arch.as_str(), row.profile.as_str()], row)
        })
    };
    out.gauge(
        "spotlevel_placement_score",
        "AWS's Spot placement score, from 1 to 10. Absent while unknown or stale.",
        labels,
        rows().filter_map(|(labels, row)| Some((labels, row.score?.into()))),
    );
    out.gauge(
        "spotlevel_profile_weight",
        "The zone's weight for the types of one profile. Absent while unknown.",
        labels,
        rows().filter(|(_, row)| is_known(report, row)).map(|(labels, row)| (labels, row.weight)),
    );
    out.gauge(
        "spotlevel_placement_score_state",
        "1 for the state that the score is in.",
        ["zone", "zone_id", "arch", "profile", "state"],
        rows().map(|([zone, id, arch, profile], row)| {
            ([zone, id, arch, profile, row.score_state.as_str()], 1.0)
        }),
    );
    out.gauge(
        "spotlevel_vcpu_price_usd_per_hour",
        "The Spot price of one vCPU of the profile's cheapest type.",
        labels,
        rows().filter_map(|(labels, row)| Some((labels, row.price_per_vcpu?.0))),
    );
}

/// Another profile's score says nothing of this one's types.
fn is_known(report: &CapacityReport, profile: &ProfileRow) -> bool {
    let zone = report.weights.iter().find(|row| row.zone == profile.zone && row.arch == profile.arch);
    profile.score.is_some()
        || zone.is_some_and(|row| matches!(row.grounds.source, WeightSource::Launches | WeightSource::Nodes))
}

fn zone_rows(report: &CapacityReport) -> impl Iterator<Item = ([&str; 3], &WeightRow)> {
    report.weights.iter().map(|row| ([row.zone.as_str(), row.zone_id.as_str(), row.arch.as_str()], row))
}

fn grounds(out: &mut Exposition, report: &CapacityReport, now: Timestamp) {
    let labels = ["zone", "zone_id", "arch"];
    let (rows, age) = (|| zone_rows(report), |moment| duration::between(moment, now).as_secs_f64());
    out.gauge(
        "spotlevel_zone_weight_source",
        "1 for the strongest evidence behind the zone's weight.",
        ["zone", "zone_id", "arch", "source"],
        rows().map(|([zone, id, arch], row)| ([zone, id, arch, row.grounds.source.as_str()], 1.0)),
    );
    out.gauge(
        "spotlevel_zone_weight_age_seconds",
        "The age of that evidence.",
        labels,
        rows().filter_map(|(labels, row)| Some((labels, age(row.grounds.last_evidence?)))),
    );
    out.gauge(
        "spotlevel_zone_weight_uncertainty_ratio",
        "The standard deviation of the zone's weight.",
        labels,
        rows()
            .filter(|(_, row)| row.grounds.is_known())
            .map(|(labels, row)| (labels, row.grounds.uncertainty)),
    );
    out.gauge(
        "spotlevel_zone_short_since_timestamp_seconds",
        "When the zone's shortage was first seen, in Unix time. Absent while there is none.",
        labels,
        rows().filter_map(|(labels, row)| Some((labels, row.short_since?.as_second() as f64))),
    );
    out.gauge(
        "spotlevel_zone_short_seconds",
        "How long that shortage has lasted, by the daemon's own clock. 0 while there is none.",
        labels,
        rows().map(|(labels, row)| (labels, row.short_since.map_or(0.0, age))),
    );
}

fn weights(out: &mut Exposition, report: &CapacityReport) {
    let labels = ["zone", "zone_id", "arch"];
    let rows = || zone_rows(report);
    out.gauge(
        "spotlevel_zone_weight",
        "The chance, from 0 to 1, that the zone delivers a Spot node that lasts. Absent while unknown.",
        labels,
        rows().filter_map(|(labels, row)| Some((labels, row.known_weight()?))),
    );
    out.gauge(
        "spotlevel_group_weight",
        "The zone's weight for the types of one balance group. Absent while unknown.",
        ["zone", "zone_id", "arch", "group"],
        rows().filter(|(_, row)| row.grounds.is_known()).flat_map(|([zone, id, arch], row)| {
            row.groups.iter().map(move |(group, weight)| ([zone, id, arch, group.as_str()], *weight))
        }),
    );
    out.gauge(
        "spotlevel_zone_short",
        "1 while recent failures say that a Spot launch in the zone would fail too.",
        labels,
        rows().map(|(labels, row)| (labels, flag(row.short))),
    );
    out.counter(
        "spotlevel_interruptions_total",
        "Spot nodes that EC2 took back.",
        labels,
        rows().map(|(labels, row)| (labels, row.reclaims)),
    );
    out.counter(
        "spotlevel_rebalance_recommendations_total",
        "Notices from EC2 that a Spot node is at raised risk.",
        labels,
        rows().map(|(labels, row)| (labels, row.rebalance_advisories)),
    );
}

fn offerings(out: &mut Exposition, report: &CapacityReport) {
    let rows = || {
        report.offerings.iter().map(|row| {
            let [zone, arch, name] = type_in_zone(row);
            ([zone, arch, name, row.offering.capacity_type.as_str()], row)
        })
    };
    out.counter(
        "spotlevel_launch_attempts_total",
        "Launch results, one for each offering that a fleet's reply named.",
        ["zone", "arch", "instance_type", "capacity_type", "source"],
        rows().flat_map(|([zone, arch, name, capacity], row)| {
            row.attempts
                .iter()
                .map(move |(source, &count)| ([zone, arch, name, capacity, source.as_str()], count))
        }),
    );
    out.counter(
        "spotlevel_launch_failures_total",
        "Launch attempts that failed. Only the reason `capacity` says anything about Spot.",
        ["zone", "arch", "instance_type", "capacity_type", "source", "reason"],
        rows().flat_map(|([zone, arch, name, capacity], row)| {
            failures(row).map(move |(source, reason, count)| {
                ([zone, arch, name, capacity, source.as_str(), reason.as_str()], count)
            })
        }),
    );
    out.gauge(
        "spotlevel_instance_price_usd_per_hour",
        "The price of one instance.",
        ["zone", "arch", "instance_type", "capacity_type"],
        rows().filter_map(|(labels, row)| Some((labels, row.price?.0))),
    );
    out.value(
        "spotlevel_offerings_omitted",
        "Offerings that have no series because of metrics.maxOfferings.",
        report.offerings_omitted as f64,
    );
}

/// Capacity failures start at zero, because `increase()` cannot see the step that creates a series.
fn failures(row: &OfferingRow) -> impl Iterator<Item = (LaunchSource, FailureReason, u64)> {
    let zeroes = row.attempts.keys().map(|&source| (source, FailureReason::Capacity, 0));
    zeroes.chain(
        row.failures.iter().flat_map(|(&source, reasons)| {
            reasons.iter().map(move |(&reason, &count)| (source, reason, count))
        }),
    )
}

fn type_in_zone(row: &OfferingRow) -> [&str; 3] {
    [row.offering.zone.as_str(), row.arch.as_str(), row.offering.instance_type.as_str()]
}

fn forecasts(out: &mut Exposition, report: &CapacityReport, now: Timestamp) {
    let labels = ["zone", "arch", "instance_type"];
    let rows = || report.offerings.iter().filter_map(|row| Some((type_in_zone(row), row.forecast.as_ref()?)));
    out.gauge(
        "spotlevel_launch_success_ratio",
        "The estimated chance that the next Spot launch succeeds.",
        labels,
        rows().map(|(labels, forecast)| (labels, forecast.launch_chance)),
    );
    out.gauge(
        "spotlevel_launch_success_uncertainty_ratio",
        "The standard deviation of that estimate.",
        labels,
        rows().map(|(labels, forecast)| (labels, forecast.uncertainty)),
    );
    out.gauge(
        "spotlevel_launch_evidence_samples",
        "How many results stand behind that estimate, after older ones have faded.",
        labels,
        rows().map(|(labels, forecast)| (labels, forecast.evidence)),
    );
    out.gauge(
        "spotlevel_launch_evidence_age_seconds",
        "The age of the newest result behind that estimate.",
        labels,
        rows().filter_map(|(labels, forecast)| {
            Some((labels, duration::between(forecast.last_evidence?, now).as_secs_f64()))
        }),
    );
    out.gauge(
        "spotlevel_reclaims_per_node_hour",
        "The estimated rate at which EC2 takes such Spot nodes back.",
        labels,
        rows().map(|(labels, forecast)| (labels, forecast.reclaims_per_node_hour)),
    );
}

fn risks(out: &mut Exposition, report: &CapacityReport, now: Timestamp) {
    let labels = ["zone", "arch", "instance_type", "evidence"];
    let rows = || {
        report.at_risk.iter().map(|row| {
            ([row.zone.as_str(), row.arch.as_str(), row.instance_type.as_str(), row.risk.cause.as_str()], row)
        })
    };
    out.gauge(
        "spotlevel_at_risk_nodes",
        "Ready nodes on each Spot offering that is at risk, which may be 0.",
        labels,
        rows().map(|(labels, row)| (labels, row.nodes.into())),
    );
    out.gauge(
        "spotlevel_at_risk_evidence_age_seconds",
        "The age of the evidence that put the offering at risk.",
        labels,
        rows().map(|(labels, row)| (labels, duration::between(row.risk.seen, now).as_secs_f64())),
    );
}

fn probes(out: &mut Exposition, report: &CapacityReport, now: Timestamp) {
    let successes = || report.last_success.iter().map(|(kind, &at)| ([kind.as_str()], at));
    out.gauge(
        "spotlevel_probe_last_success_timestamp_seconds",
        "When a probe of this kind last got an answer, in Unix time.",
        ["probe"],
        successes().map(|(labels, at)| (labels, at.as_second() as f64)),
    );
    out.gauge(
        "spotlevel_probe_last_success_age_seconds",
        "How long ago a probe of this kind last got an answer, by the daemon's own clock.",
        ["probe"],
        successes().map(|(labels, at)| (labels, duration::between(at, now).as_secs_f64())),
    );
    out.value(
        "spotlevel_probe_spend_usd",
        "What probes have cost so far today. Absent until the state has been read.",
        report.spent_today.map(|spent| spent.0),
    );
    out.value(
        "spotlevel_probe_spend_estimated",
        "1 while today's spend is an upper bound, because a price is not known or a launch got no answer.",
        report.spent_today.map(|_| flag(report.spend_estimated)),
    );
    out.value(
        "spotlevel_probes_overdue",
        "Probe instances that are past their deadline and have not ended. Absent until probes have been listed.",
        report.overdue_probes.map(|count| count as f64),
    );
    out.value(
        "spotlevel_probe_budget_usd",
        "The daily budget for probes. Absent while nothing that costs money is enabled.",
        report.daily_budget.map(|budget| budget.0),
    );
    out.value(
        "spotlevel_probe_budget_exhausted",
        "1 while today's budget allows no more probes.",
        flag(report.budget_exhausted),
    );
}

fn hardware(out: &mut Exposition, report: &CapacityReport) {
    let labels = ["instance_type", "arch", "measured"];
    let rows = || {
        report
            .hardware
            .iter()
            .map(|row| ([row.instance_type.as_str(), row.arch.as_str(), flag_label(row.measured)], row))
    };
    out.gauge(
        "spotlevel_work_per_vcpu",
        "The benchmark score of one vCPU, where the reference machine scores 1.",
        labels,
        rows().map(|(labels, row)| (labels, row.work_per_vcpu)),
    );
    out.gauge(
        "spotlevel_work_per_usd",
        "Reference vCPU-hours that a dollar buys, at the type's cheapest Spot price.",
        labels,
        rows().filter_map(|(labels, row)| Some((labels, row.work_per_usd?))),
    );
}
