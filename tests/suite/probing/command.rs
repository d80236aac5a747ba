//! `spotlevel probe`, through the real SDK.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use spotlevel_core::model::Arch;
use spotlevel_sim::Offerings;

use super::rig::{A, B, C};
use crate::support::{
    kube::ControlPlane,
    process::{Running, finish, input},
    wire::{When, Wire},
};

fn probe(wire: &Wire) -> Command {
    let mut command = wire.spotlevel();
    command.args(["probe", "--region", "eu-south-1"]);
    command
}

fn launch_config(folder: &tempfile::TempDir, budget: f64) -> PathBuf {
    let path = folder.path().join("spotlevel.yaml");
    let launch = format!("{{dailyBudgetUsd: {budget}, subnets: [subnet-{A}, subnet-{B}]}}");
    let text =
        format!("{{cluster: {{name: prod}}, state: {{file: state.json}}, probes: {{launch: {launch}}}}}");
    std::fs::write(&path, text).unwrap();
    path
}

#[test]
fn with_no_config_it_prints_a_table_and_a_verdict_and_changes_nothing() {
    let wire = Wire::in_region("eu-south-1");
    let level = finish(&mut probe(&wire)).success();
    assert!(level.stdout.ends_with("No clear difference: capacity does not explain an imbalance.\n"));
    assert_eq!(level.stderr, "");
    wire.region.set_depth(&Offerings::spot_in(A).arch(Arch::Arm64), Some(0));
    let text = finish(&mut probe(&wire)).success().stdout;
    assert_eq!(
        text.lines().filter(|line| line.contains("eus1-az") && line.contains("/h")).count(),
        18,
        "{text}"
    );
    assert!(
        text.ends_with("\nARM64 Spot is scarcer in eu-south-1a (1) than in eu-south-1c (9).\n"),
        "{text}"
    );
    assert_eq!((wire.changes(), wire.region.score_queries().len()), (vec![], 6));
}

#[test]
fn it_scores_the_zones_and_types_of_the_users_pools_with_null_for_an_unknown_score() {
    let wire = Wire::in_region("eu-south-1");
    let id = wire.region.catalogue_now().zones[B].id.clone();
    wire.region.configure(|it| it.fixed_scores.insert(id.clone(), None));
    let found = finish(probe(&wire).args(["-o", "json", "-f"]).arg(input("two-zone-pools.yaml"))).json();
    let rows = found["zones"].as_array().unwrap();
    assert!(rows.len() >= 4 && rows.iter().all(|row| row["zone"] != C && row["weight"].is_f64()));
    assert!(rows.iter().all(|row| row["score"].is_null() == (row["zoneId"] == id.as_str())));
    assert_eq!(found["offerings"], serde_json::json!([]));
    assert!(found["verdict"][0].as_str().unwrap().starts_with("No verdict"));
}

#[test]
fn it_scores_the_users_types_at_their_scale_and_says_what_that_uses_up() {
    let wire = Wire::in_region("eu-south-1");
    let types = ["--types", "m6g.xlarge,c6g.xlarge,r6g.xlarge", "--target-vcpus", "320"];
    assert!(finish(probe(&wire).args(types)).success().stderr.contains("daily allowance"));
    let [query] = wire.region.score_queries().try_into().unwrap();
    assert_eq!((query.types.len(), query.target_vcpus), (3, 320));
}

#[test]
fn bad_arguments_exit_2_and_use_up_no_query() {
    let wire = Wire::in_region("eu-south-1");
    let cases: [(&[&str], &str); 4] = [
        (&["--types", "m6g.xlarge"], "only 1 of the 3"),
        (&["--types", "m6g.xlrge,c6g.xlarge,r6g.xlarge"], "the nearest name is m6g.xlarge"),
        (&["--target-vcpus", "0"], "--target-vcpus"),
        (&["--launch"], "--config"),
    ];
    for (args, expected) in cases {
        let run = finish(probe(&wire).args(args));
        assert!(run.code == Some(2) && run.stderr.contains(expected), "{args:?}: {}", run.stderr);
    }
    assert_eq!(wire.region.score_queries(), []);
}

#[test]
fn a_denied_call_gives_one_message_with_the_fix() {
    let wire = Wire::in_region("eu-south-1");
    wire.deny("ec2:GetSpotPlacementScores");
    let run = finish(&mut probe(&wire));
    assert_eq!((run.code, run.stdout.as_str(), run.stderr.matches("error:").count()), (Some(1), "", 1));
    assert!(
        run.stderr.contains("ec2:GetSpotPlacementScores") && run.stderr.contains("fix:"),
        "{}",
        run.stderr
    );
}

#[test]
fn launching_says_what_it_may_cost_finds_what_scores_miss_and_leaves_nothing() {
    let (wire, folder) = (Wire::in_region("eu-south-1"), tempfile::tempdir().unwrap());
    let ids = wire.region.catalogue_now().zones.values().map(|zone| (zone.id.clone(), Some(9))).collect();
    wire.region.configure(|it| it.fixed_scores = ids);
    wire.region.set_depth(&Offerings::spot_in(A).arch(Arch::Arm64), Some(0));
    let run = finish(probe(&wire).args(["--launch", "-c"]).arg(launch_config(&folder, 1.0))).success();
    assert!(run.stderr.contains("12 launch probes may cost up to $0.0"), "{}", run.stderr);
    assert!(run.stdout.contains("refused: capacity") && run.stdout.contains("launched"));
    assert!(
        run.stdout.ends_with("found no capacity in eu-south-1a, but did in eu-south-1b.\n"),
        "{}",
        run.stdout
    );
    assert_eq!((wire.region.known_instances().len(), wire.region.live_instances().len()), (9, 0));
    let state: serde_json::Value =
        serde_json::from_slice(&std::fs::read(folder.path().join("state.json")).unwrap()).unwrap();
    assert!((state["spend"]["usd"].as_f64().unwrap() - wire.region.bill().probes.0).abs() < 1e-5);
}

#[test]
fn launching_with_no_budget_left_fails_and_launches_nothing() {
    let (wire, folder) = (Wire::in_region("eu-south-1"), tempfile::tempdir().unwrap());
    let run = finish(probe(&wire).args(["--launch", "-c"]).arg(launch_config(&folder, 0.0)));
    assert!(run.code == Some(1) && run.stderr.contains("dailyBudgetUsd"), "{}", run.stderr);
    assert_eq!(wire.changes(), Vec::<String>::new());
}

#[test]
fn interrupting_a_launch_ends_its_instances() {
    let (wire, folder) = (Wire::in_region("eu-south-1"), tempfile::tempdir().unwrap());
    wire.region.configure(|it| it.probe_lifetime = super::rig::hours(1));
    let hold = wire.hold("ec2:CreateFleet", When::AfterEffect);
    let types = ["--types", "m6g.xlarge,c6g.xlarge,r6g.xlarge", "--launch", "-c"];
    let mut running = Running::start(probe(&wire).args(types).arg(launch_config(&folder, 1.0)));
    hold.wait();
    hold.release();
    assert_eq!(running.sigterm().code(), Some(1));
    assert!(!wire.region.known_instances().is_empty() && wire.region.live_instances().is_empty());
}

fn edit(config: &Path, from: &str, to: &str) {
    std::fs::write(config, std::fs::read_to_string(config).unwrap().replace(from, to)).unwrap();
}

#[test]
fn launching_is_refused_with_no_state_or_with_a_cluster_whose_brakes_cannot_be_read() {
    let (wire, folder) = (Wire::in_region("eu-south-1"), tempfile::tempdir().unwrap());
    for (from, to, code, words) in [
        ("state: {file: state.json},", "", 2, "set state.file"),
        ("name: prod", "name: prod, observe: true", 1, "brakes cannot be read"),
    ] {
        let config = launch_config(&folder, 1.0);
        edit(&config, from, to);
        let run = finish(probe(&wire).args(["--launch", "-c"]).arg(config));
        assert!(run.code == Some(code) && run.stderr.contains(words), "{}", run.stderr);
    }
    assert_eq!(wire.changes(), Vec::<String>::new());
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn launching_obeys_the_pause_and_the_excluded_zones() {
    let (plane, wire, folder) =
        (ControlPlane::start(), Wire::in_region("eu-south-1"), tempfile::tempdir().unwrap());
    let config = launch_config(&folder, 1.0);
    edit(&config, "name: prod", "name: prod, observe: true");
    let pull = |brake: &str| {
        finish(wire.spotlevel().env("KUBECONFIG", plane.admin_kubeconfig()).args(brake.split(' '))).success();
    };
    let launch = || {
        finish(probe(&wire).env("KUBECONFIG", plane.admin_kubeconfig()).args(["--launch", "-c"]).arg(&config))
    };
    pull("pause all");
    let refused = launch();
    assert!(refused.code == Some(1) && refused.stderr.contains("spotlevel resume"), "{}", refused.stderr);
    assert_eq!(wire.changes(), Vec::<String>::new());

    pull("resume");
    pull(&format!("exclude-zone {A}"));
    launch().success();
    let launched = wire.region.known_instances();
    assert!(!launched.is_empty() && launched.iter().all(|it| it.listed.offering.zone.as_str() == B));
}
