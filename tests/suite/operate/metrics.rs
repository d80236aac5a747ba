//! What a status becomes in Prometheus and CloudWatch.

use std::{collections::BTreeSet, sync::Arc};

use itertools::Itertools;
use spotlevel_engine::{daemon::cloudwatch_data, status::Status};
use spotlevel_http::telemetry::{metric_families, metrics_text};

use super::fixture::{busy, busy_with_names, metric_names, project_text};

fn samples(status: &Status) -> Vec<String> {
    metrics_text(status).lines().filter(|line| !line.starts_with('#')).map(str::to_owned).collect()
}

#[test]
fn the_metrics_that_scripts_rely_on_keep_their_names_and_labels() {
    let samples = samples(&busy());
    let offering = r#"zone="eu-south-1a",arch="arm64",instance_type="m7g.xlarge""#;
    for expected in [
        r#"spotlevel_placement_score{zone="eu-south-1a",zone_id="eus1-az3",arch="arm64",profile="general"} 3"#,
        &format!(r#"spotlevel_launch_attempts_total{{{offering},capacity_type="spot",source="probe"}} 5"#),
        &format!(
            r#"spotlevel_launch_failures_total{{{offering},capacity_type="spot",source="probe",reason="capacity"}} 3"#
        ),
        &format!(
            r#"spotlevel_launch_failures_total{{{offering},capacity_type="spot",source="provision",reason="capacity"}} 0"#
        ),
        &format!("spotlevel_launch_success_ratio{{{offering}}} 0.2"),
        &format!("spotlevel_launch_evidence_age_seconds{{{offering}}} 120"),
        &format!(r#"spotlevel_at_risk_nodes{{{offering},evidence="depth"}} 3"#),
        &format!(r#"spotlevel_at_risk_evidence_age_seconds{{{offering},evidence="depth"}} 120"#),
        r#"spotlevel_group_weight{zone="eu-south-1a",zone_id="eus1-az3",arch="arm64",group="default"} 0.2"#,
        r#"spotlevel_zone_weight{zone="eu-south-1b",zone_id="eus1-az1",arch="arm64"} 0.9"#,
        r#"spotlevel_zone_vcpus{group="default",arch="arm64",zone="eu-south-1b",owner="other"} 60"#,
        r#"spotlevel_zone_vcpus{group="default",arch="arm64",zone="eu-south-1b",owner="spotlevel"} 30"#,
        r#"spotlevel_zone_skew_ratio{group="default",arch="arm64"} 0.8"#,
        r#"spotlevel_dry_run_zone_skew_ratio{group="default",arch="arm64"} 0.04"#,
        r#"spotlevel_pending_pods{reason="too-large"} 2"#,
        r#"spotlevel_pending_pods{reason="quota"} 0"#,
        r#"spotlevel_pending_pod_longest_wait_seconds{reason="too-large"} 1200"#,
        r#"spotlevel_nodes_cost_usd_per_hour{pool="general",zone="eu-south-1b",arch="arm64",capacity_type="spot"} 0.625"#,
        r#"spotlevel_probe_last_success_age_seconds{probe="score"} 300"#,
        r#"spotlevel_node_join_duration_seconds{quantile="0.9"} 52"#,
        r#"spotlevel_paused{scope="disruption"} 1"#,
        "spotlevel_config_rejected 1",
        r#"spotlevel_zone_weight_source{zone="eu-south-1a",zone_id="eus1-az3",arch="arm64",source="launches"} 1"#,
        r#"spotlevel_zone_weight_age_seconds{zone="eu-south-1a",zone_id="eus1-az3",arch="arm64"} 120"#,
        r#"spotlevel_zone_weight_uncertainty_ratio{zone="eu-south-1a",zone_id="eus1-az3",arch="arm64"} 0.12"#,
        r#"spotlevel_zone_short_seconds{zone="eu-south-1a",zone_id="eus1-az3",arch="arm64"} 720"#,
        r#"spotlevel_zone_short_since_timestamp_seconds{zone="eu-south-1a",zone_id="eus1-az3",arch="arm64"} 1772365680"#,
    ] {
        assert!(samples.iter().any(|sample| sample == expected), "no {expected} in {samples:#?}");
    }
}

#[test]
fn what_is_unknown_has_no_series() {
    let mut status = busy();
    Arc::make_mut(&mut status.capacity).weights[1].grounds = Default::default();
    Arc::make_mut(&mut status.capacity).weights[0].grounds.uncertainty = f64::NAN;
    status.provisioner = None;
    assert_eq!(cloudwatch_data(&status).iter().filter(|datum| datum.name == "ZoneWeight").count(), 1);
    let text = metrics_text(&status);
    for absent in [
        r#"spotlevel_placement_score{zone="eu-south-1b""#,
        r#"spotlevel_zone_weight{zone="eu-south-1b""#,
        r#"spotlevel_profile_weight{zone="eu-south-1b""#,
        "spotlevel_zone_weight_uncertainty_ratio",
        r#"source="probe",quantile"#,
        "spotlevel_pending_pods",
    ] {
        assert!(!text.contains(absent), "{absent} is in:\n{text}");
    }
}

#[test]
fn no_label_names_a_pod_or_a_node() {
    let text = metrics_text(&busy());
    assert!(!text.contains("web-") && !text.contains("ip-10"), "{text}");
}

#[test]
fn a_follower_exports_only_that_it_is_one_and_its_problems() {
    let follower = Status { leader: false, ..busy() };
    assert_eq!(
        samples(&follower),
        ["spotlevel_leader 0", "spotlevel_problems_by_kind{kind=\"catalogue\"} 1"]
    );
    assert_eq!(cloudwatch_data(&follower), []);
}

#[test]
fn every_simulated_metric_says_so() {
    let text = metrics_text(&Status { simulated: true, ..busy() });
    assert!(text.contains("\nspotlevel_simulated 1\n"));
    assert!(text.lines().filter(|line| line.starts_with("# HELP")).all(|line| line.contains("SIMULATED")));
    assert!(!metrics_text(&busy()).contains("SIMULATED"));
}

#[test]
fn a_name_cannot_break_out_of_its_label() {
    let hostile = samples(&busy_with_names("\"} 1\nforged{a=\"\\"));
    assert_eq!(hostile.len(), samples(&busy()).len());
    assert!(hostile.iter().all(|sample| sample.starts_with("spotlevel_")));
}

#[test]
fn the_manual_lists_every_metric_with_its_labels_and_no_other() {
    let manual = project_text("docs/metrics.md");
    let families = metric_families(&busy());
    for family in &families {
        let name = family.name();
        let series =
            family.get_metric().first().unwrap_or_else(|| panic!("give {name} data in busy-status.json"));
        let labels = series.get_label().iter().map(|label| format!("`{}`", label.name())).join(", ");
        let row = format!("| `{name}` | {labels} |").replace("  ", " ");
        assert!(manual.contains(&row), "docs/metrics.md needs the row: {row}");
    }
    let exported: BTreeSet<_> = families.iter().map(|family| family.name()).collect();
    assert_eq!(metric_names(&manual).collect::<BTreeSet<_>>(), exported);
}

#[test]
fn dashboards_alerts_and_the_runbook_name_only_metrics_that_exist() {
    let families = metric_families(&busy());
    let dashboards = super::dashboards::FILES;
    for file in dashboards.into_iter().chain([super::alerts::RULES, "docs/runbook.md"]) {
        for name in metric_names(&project_text(file)) {
            assert!(families.iter().any(|family| family.name() == name), "{file} names {name}");
        }
    }
}

#[test]
fn cloudwatch_gets_weights_with_their_grounds_skews_shortages_and_known_scores() {
    let data = cloudwatch_data(&busy());
    let lines = data.iter().map(|datum| {
        let dimensions = datum.dimensions.iter().map(|(name, value)| format!("{name}={value}")).join(" ");
        format!("{} {dimensions} {}", datum.name, datum.value)
    });
    assert_eq!(
        lines.collect_vec(),
        [
            "ZoneWeight Cluster=prod Zone=eu-south-1a Arch=arm64 0.25",
            "ZoneWeight Cluster=prod Zone=eu-south-1b Arch=arm64 0.9",
            "ZoneSkew Cluster=prod Group=default Arch=arm64 0.8",
            "ZoneShortSeconds Cluster=prod Zone=eu-south-1a Arch=arm64 720",
            "ZoneShortSeconds Cluster=prod Zone=eu-south-1b Arch=arm64 0",
            "PlacementScore Cluster=prod Zone=eu-south-1a Arch=arm64 Profile=general 3",
            "ZoneWeightAgeSeconds Cluster=prod Zone=eu-south-1a Arch=arm64 120",
            "ZoneWeightAgeSeconds Cluster=prod Zone=eu-south-1b Arch=arm64 0",
            "ZoneWeightUncertainty Cluster=prod Zone=eu-south-1a Arch=arm64 0.12",
            "ZoneWeightUncertainty Cluster=prod Zone=eu-south-1b Arch=arm64 0.2",
            "ZoneWeightSource Cluster=prod Zone=eu-south-1a Arch=arm64 Source=launches 1",
            "ZoneWeightSource Cluster=prod Zone=eu-south-1b Arch=arm64 Source=nodes 1",
        ]
    );
}

#[test]
fn cloudwatch_gets_nothing_that_it_would_refuse_and_never_more_than_a_hundred_values() {
    let mut status = busy_with_names(&"é\n".repeat(600));
    Arc::make_mut(&mut status.capacity).weights[0].weight = f64::NAN;
    status.balance = vec![status.balance[0].clone(); 500];
    status.balance[0].group = " ".into();
    let data = cloudwatch_data(&status);
    assert_eq!(data.len(), 100);
    assert!(data.iter().all(|datum| datum.value.is_finite()));
    for (_, value) in data.iter().flat_map(|datum| &datum.dimensions) {
        assert!((1..=1024).contains(&value.trim().len()), "{value}");
        assert!(value.bytes().all(|byte| (b' '..=b'~').contains(&byte)), "{value}");
    }
}

#[test]
fn the_runbook_explains_every_kind_of_problem() {
    let runbook = super::fixture::project_text("docs/runbook.md");
    for kind in spotlevel_engine::status::ProblemKind::ALL {
        assert!(runbook.contains(&format!("\n| `{kind}` |")), "docs/runbook.md lacks the kind {kind}");
    }
}
