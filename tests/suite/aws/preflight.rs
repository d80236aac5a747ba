//! `check --live` tries each permission that the config needs, and changes nothing.

use std::{collections::BTreeSet, path::Path, time::Duration};

use spotlevel_aws::preflight;
use spotlevel_engine::cloud::{Cloud, Finding, Verdict};

use super::{
    OBSERVE, PROBE, PROVISION, REGION, config, config_file, fleet,
    policy::{enforce, granted},
};
use crate::support::{
    process::{finish, input},
    wire::{Wire, list, text},
};

async fn findings(wire: &Wire, sections: &[&str]) -> Vec<Finding> {
    let changes = wire.changes();
    let findings = preflight(&wire.cloud(), &config(sections), false).await.unwrap();
    assert_eq!(wire.changes(), changes);
    findings
}

fn judged(findings: &[Finding], verdict: Verdict) -> Vec<&str> {
    findings.iter().filter(|it| it.verdict == verdict).map(|it| it.permission.as_str()).collect()
}

/// With an instance and a template of the cluster's own, so that ending them can be tried.
async fn wire_in_use() -> Wire {
    let wire = Wire::in_region(REGION);
    wire.region.configure(|settings| settings.visible_after = Duration::ZERO);
    wire.cloud().launch(&fleet("a")).await.unwrap();
    wire
}

#[tokio::test]
async fn each_modes_policy_passes_its_preflight_and_the_mode_below_does_not() {
    for (mode, below, sections) in
        [("probe", "observe", &[OBSERVE, PROBE][..]), ("provision", "probe", &[OBSERVE, PROBE, PROVISION])]
    {
        let (enough, too_little) = (Wire::in_region(REGION), Wire::in_region(REGION));
        enforce(&enough, mode);
        enforce(&too_little, below);
        let passed = findings(&enough, sections).await;
        assert!(passed.iter().all(|it| it.verdict <= Verdict::Unproven), "{passed:#?}");
        assert_ne!(judged(&findings(&too_little, sections).await, Verdict::Missing), [""; 0]);
    }
}

#[tokio::test]
async fn the_preflight_tries_all_that_the_policies_grant() {
    let mut config = config(&[OBSERVE, PROBE, PROVISION]);
    config.settings.probes.launch.images = vec!["ami-arm64-1".into()];
    let wire = Wire::in_region(REGION);
    let cloud = wire.cloud();
    let mut tried = preflight(&cloud, &config, false).await.unwrap();
    config.settings.interruption_queue = None;
    tried.extend(preflight(&cloud, &config, false).await.unwrap());
    let tried: BTreeSet<_> = tried.into_iter().map(|it| it.permission).collect();
    assert_eq!(tried, granted("provision").into_iter().collect());
}

#[tokio::test]
async fn any_one_denied_action_is_listed_as_missing() {
    let untried_here = ["ec2:CreateTags", "ec2:DescribeImages", "iam:PassRole"];
    let actions: BTreeSet<_> =
        granted("provision").into_iter().filter(|it| !untried_here.contains(&it.as_str())).collect();
    for action in actions {
        let wire = wire_in_use().await;
        let denied = action.clone();
        wire.deny_if(move |request| request.action == denied);
        let with_no_queue = action == "ec2:DescribeSpotInstanceRequests";
        let provision = if with_no_queue { "provisioner: {enabled: true}" } else { PROVISION };
        let findings = findings(&wire, &[OBSERVE, PROBE, provision]).await;
        assert_eq!(judged(&findings, Verdict::Missing), [action]);
    }
}

#[tokio::test]
async fn a_role_that_may_not_be_passed_is_told_apart_from_a_launch_that_is_denied() {
    let wire = Wire::in_region(REGION);
    wire.deny_if(|request| {
        request.action == "ec2:RunInstances" && request.params["IamInstanceProfile"].is_object()
    });
    assert_eq!(judged(&findings(&wire, &[PROVISION]).await, Verdict::Missing), ["iam:PassRole"]);
}

#[tokio::test]
async fn ending_is_unproven_under_a_tag_scoped_policy_until_something_was_launched() {
    let wire = Wire::in_region(REGION);
    wire.region.configure(|settings| settings.visible_after = Duration::ZERO);
    enforce(&wire, "provision");
    assert_eq!(
        judged(&findings(&wire, &[PROBE]).await, Verdict::Unproven),
        ["ec2:CreateFleet", "ec2:DeleteLaunchTemplate", "ec2:GetConsoleOutput", "ec2:TerminateInstances"]
    );
    wire.cloud().launch(&fleet("a")).await.unwrap();
    assert_eq!(judged(&findings(&wire, &[PROBE]).await, Verdict::Unproven), [""; 0]);
}

#[tokio::test]
async fn observing_asks_for_no_right_to_launch_and_spends_no_score_query() {
    let wire = Wire::in_region(REGION);
    enforce(&wire, "observe");
    let findings = findings(&wire, &[]).await;
    assert_eq!(judged(&findings, Verdict::Allowed).len(), findings.len());
    assert!(judged(&findings, Verdict::Allowed).contains(&"ec2:GetSpotPlacementScores"));
    assert_eq!(wire.region.score_queries(), []);
}

#[test]
fn check_live_lists_all_that_is_missing_at_once() {
    let (wire, (_folder, config)) = (Wire::in_region(REGION), config_file(&[PROBE]));
    let check = || finish(wire.spotlevel().args(["check", "--live", "-o", "json", "-c"]).arg(&config));
    wire.deny("pricing:GetProducts");
    let tolerated = check();
    assert!(tolerated.stderr.contains("warning: missing: pricing:GetProducts"), "{}", tolerated.stderr);
    assert_eq!(tolerated.json()["permissions"][0]["verdict"], "allowed");

    wire.deny("ec2:CreateLaunchTemplate");
    wire.deny("ec2:DescribeInstanceTypes");
    let refused = check();
    assert_eq!(refused.code, Some(1));
    for expected in ["missing: ec2:CreateLaunchTemplate", "missing: ec2:DescribeInstanceTypes", "fix: grant"]
    {
        assert!(refused.stderr.contains(expected), "{}", refused.stderr);
    }
    assert_eq!(wire.changes(), [""; 0]);
}

#[test]
fn check_live_passes_under_the_policy_of_each_step() {
    let in_cluster = ["every right, for Kubernetes"];
    for (mode, sections, flags, failures) in [
        ("observe", &[OBSERVE][..], &[][..], &[][..]),
        ("dry-run", &[OBSERVE], &[], &[]),
        ("probe", &[OBSERVE, PROBE], &[], &[]),
        ("provision", &[OBSERVE, PROBE], &[], &[]),
        // These two also need a cluster, and there is none here.
        ("dry-run", &[], &["--dry-run"], &in_cluster),
        ("provision", &[OBSERVE, PROBE, PROVISION], &[], &in_cluster),
    ] {
        let (wire, (_folder, config)) = (Wire::in_region(REGION), config_file(sections));
        enforce(&wire, mode);
        let checked =
            finish(wire.spotlevel().args(["check", "--live", "-o", "json", "-c"]).arg(config).args(flags));
        let report: serde_json::Value = serde_json::from_str(&checked.stdout).expect(&checked.stderr);
        let failed: Vec<_> = (list(&report["permissions"]).iter())
            .filter(|it| it["verdict"] != "allowed" && it["verdict"] != "unproven")
            .map(|it| format!("{}, for {}", text(&it["permission"]), text(&it["neededFor"])))
            .collect();
        assert_eq!(failed, failures, "{mode}");
        assert_eq!(list(&report["pools"]).len(), 2, "{mode}: {}", checked.stderr);
        assert_eq!(checked.code, Some(failures.len() as i32), "{mode}: {}", checked.stderr);
        assert_eq!(
            checked.stderr.contains("was not looked up"),
            ["observe", "probe"].contains(&mode),
            "{mode}"
        );
    }
}

#[test]
fn check_live_asks_for_no_right_on_a_pool_that_is_not_handed_over() {
    let wire = Wire::in_region(REGION);
    enforce(&wire, "provision");
    let (folder, config) = config_file(&["provisioner: {enabled: true, pools: [standard-az-a]}"]);
    let read = |path: &Path| std::fs::read_to_string(path).unwrap();
    let theirs = ["two-zone-pools.yaml", "node-class.yaml"].map(|name| read(&input(name))).join("---\n");
    let theirs =
        theirs.replace("standard-az", "kept-az").replace("default", "kept").replace("prod-node", "kept-node");
    std::fs::write(folder.path().join("kept.yaml"), theirs).unwrap();
    std::fs::write(&config, read(&config).replacen("pools: [", "pools: [kept.yaml, ", 1)).unwrap();

    let checked = finish(wire.spotlevel().args(["check", "--live", "-c"]).arg(config));
    assert!(checked.stdout.contains("kept-az-a"), "{}", checked.stderr);
    assert!(!checked.stderr.contains("missing: "), "{}", checked.stderr);
}

#[test]
fn check_live_reports_a_cluster_that_it_cannot_reach() {
    let (wire, (_folder, config)) = (Wire::in_region(REGION), config_file(&[PROVISION]));
    let finished = finish(wire.spotlevel().args(["check", "--live", "-c"]).arg(config));
    assert_eq!(finished.code, Some(1));
    assert!(finished.stderr.contains("failed: every right, for Kubernetes"), "{}", finished.stderr);
}

#[test]
fn check_live_for_a_dry_run_asks_for_that_modes_policy_whatever_the_config_enables() {
    for sections in [&[][..], &[OBSERVE, PROBE, PROVISION]] {
        let (_folder, config) = config_file(sections);
        let complaints = |mode| {
            let wire = Wire::in_region(REGION);
            enforce(&wire, mode);
            finish(wire.spotlevel().args(["check", "--live", "--dry-run", "-c"]).arg(&config)).stderr
        };
        let (enough, too_little) = (complaints("dry-run"), complaints("observe"));
        assert!(!enough.contains("missing: ") && enough.contains("every right, for Kubernetes"), "{enough}");
        assert!(too_little.contains("missing: ec2:DescribeSubnets"), "{too_little}");
    }
}
