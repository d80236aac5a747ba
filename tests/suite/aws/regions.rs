//! `probes.regions` through the built binary, under the IAM policies.

use std::time::Duration;

use spotlevel_engine::cloud::{Cloud, FleetRequest, Purpose, Shutdown};

use super::{OTHER_REGION, REGION, config_file, fleet, policy::enforce};
use crate::support::{
    kube::ControlPlane,
    process::{Running, eventually, finish, free_address, http_get},
    wire::{Wire, list},
};

const PROBING: &str = "state: {file: state.json}
probes: {regions: [eu-west-1], launch: {enabled: true, subnets: [subnet-eu-south-1a, subnet-eu-west-1b]}}";

#[test]
fn the_daemon_probes_another_region_within_the_policy_and_gives_placers_only_its_own_zones() {
    let (wire, address) = (Wire::in_region(REGION), free_address());
    let other = wire.add_region(OTHER_REGION);
    other.region.configure(|settings| settings.visible_after = Duration::ZERO);
    let refusals = [enforce(&wire, "probe"), enforce(&other, "probe")];
    let (_folder, config) = config_file(&[PROBING, &format!("listen: '{address}'")]);
    let mut daemon = Running::start(wire.spotlevel().args(["run", "-c"]).arg(config));
    eventually("the other region's scores and launches", || {
        let metrics = http_get(address, "/metrics")?;
        let has = |name| metrics.lines().any(|line| line.starts_with(name) && line.contains("eu-west-1b"));
        (has("spotlevel_placement_score{") && has("spotlevel_launch_attempts_total{")).then_some(())
    });
    let weights = http_get(address, "/api/v1/weights").unwrap();
    assert!(weights.contains("eu-south-1a") && !weights.contains(OTHER_REGION), "{weights}");
    assert!(daemon.sigterm().success());
    assert!(other.region.live_instances().is_empty());
    assert_eq!(refusals.iter().flat_map(|it| it.take()).collect::<Vec<_>>(), [""; 0]);
}

#[tokio::test]
async fn no_policy_launches_or_ends_a_node_in_another_region() {
    let wire = Wire::in_region(OTHER_REGION);
    wire.region.configure(|settings| settings.visible_after = Duration::ZERO);
    let node = |token| FleetRequest {
        zone: "eu-west-1a".into(),
        subnet: "subnet-eu-west-1a".into(),
        ..fleet(token)
    };
    let namesake = wire.region.launch(&node("theirs")).await.unwrap().launched.remove(0).0;
    enforce(&wire, "provision");
    assert!(wire.cloud().terminate(&[namesake], Shutdown::Graceful).await.unwrap_err().is_denied());
    assert!(wire.cloud().launch(&node("ours")).await.unwrap_err().is_denied());
}

#[test]
fn the_preflight_names_the_region_that_lacks_a_permission() {
    let wire = Wire::in_region(REGION);
    let other = wire.add_region(OTHER_REGION);
    let (_folder, config) = config_file(&[PROBING]);
    let check = || finish(wire.spotlevel().args(["check", "--live", "-o", "json", "-c"]).arg(&config));
    let report = check().json();
    let is_there =
        |it: &serde_json::Value| it["region"] == OTHER_REGION && it["permission"] == "ec2:CreateFleet";
    assert!(list(&report["permissions"]).iter().any(is_there), "{report}");

    other.deny("ec2:GetSpotPlacementScores");
    let run = check();
    assert_eq!(run.code, Some(1));
    assert!(run.stderr.contains("missing: ec2:GetSpotPlacementScores in eu-west-1"), "{}", run.stderr);
    assert_eq!((wire.changes(), other.changes()), (vec![], vec![]));
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn retire_check_finds_an_overdue_probe_in_a_region_that_is_or_was_probed() {
    let (plane, wire) = (ControlPlane::start(), Wire::in_region(REGION));
    let other = wire.add_region(OTHER_REGION);
    other
        .region
        .configure(|it| (it.visible_after, it.probe_lifetime) = (Duration::ZERO, Duration::from_hours(1)));
    let launch = |token, purpose, deadline| {
        let mut request = FleetRequest {
            zone: "eu-west-1a".into(),
            subnet: "subnet-eu-west-1a".into(),
            count: 1,
            ..fleet(token)
        };
        (request.ownership.purpose, request.ownership.deadline) = (purpose, deadline);
        plane.block_on(other.region.launch(&request)).unwrap().launched.remove(0).0
    };
    let check = |config: &std::path::Path| {
        let mut command = wire.spotlevel();
        finish(
            command.env("KUBECONFIG", plane.admin_kubeconfig()).args(["retire", "--check", "-c"]).arg(config),
        )
    };
    let ((_folder, listed), (folder, former)) =
        (config_file(&[PROBING]), config_file(&["state: {file: state.json}"]));
    launch("a namesake's node", Purpose::Node, None);
    check(&listed).success();

    let now = jiff::Timestamp::now();
    let probe = launch("probe", Purpose::Probe, Some(now - Duration::from_mins(1)));
    check(&former).success();
    let spend = serde_json::json!({"day": "2026-01-05", "usd": 0, "forfeited": false, "unswept": {OTHER_REGION: now}});
    std::fs::write(folder.path().join("state.json"), format!(r#"{{"version": 1, "spend": {spend}}}"#))
        .unwrap();
    for config in [&listed, &former] {
        let run = check(config);
        assert!(run.code == Some(1) && run.stderr.contains(&format!("(1) {probe};")), "{}", run.stderr);
    }
    other.deny("ec2:DescribeInstances");
    let run = check(&listed);
    assert!(run.code == Some(1) && run.stderr.contains("ec2:DescribeInstances"), "{}", run.stderr);
}

#[test]
fn a_name_that_is_no_region_is_refused() {
    for (name, words) in [("eu-west-1a", "its region is eu-west-1"), ("Ireland", "write one like")] {
        let (_folder, config) = config_file(&[&format!("probes: {{regions: [{name}]}}")]);
        let error = spotlevel_config::load(&config).unwrap_err().to_string();
        assert!(error.contains("probes.regions") && error.contains(words), "{error}");
    }
}
