//! The brake commands on their own, with no daemon to obey them.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::{
    kube::{ChartMode, ControlPlane},
    process::{Finished, finish, spotlevel},
};

pub fn run_as(kubeconfig: &Path, arguments: &str) -> Finished {
    finish(spotlevel().env("KUBECONFIG", kubeconfig).args(arguments.split_whitespace()))
}

/// A kubeconfig whose server is a closed port.
pub fn unreachable_kubeconfig(folder: &Path) -> PathBuf {
    kubeconfig_for("http://127.0.0.1:1", folder)
}

pub fn kubeconfig_for(server: &str, folder: &Path) -> PathBuf {
    let config = json!({
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": server}}],
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
    });
    std::fs::write(folder.join("kubeconfig"), config.to_string()).unwrap();
    folder.join("kubeconfig")
}

#[track_caller]
pub fn assert_fails(run: Finished, code: i32, words: &[&str]) {
    assert_eq!((run.code, run.stdout.as_str()), (Some(code), ""), "{}", run.stderr);
    assert_eq!(run.stderr.matches("error:").count(), 1, "{}", run.stderr);
    for word in words {
        assert!(run.stderr.contains(word), "no `{word}` in: {}", run.stderr);
    }
}

#[test]
fn a_brake_that_could_match_nothing_is_refused_before_any_call() {
    for (arguments, fix) in [
        ("exclude-zone eu-south-1", "such as eu-south-1a"),
        ("exclude-zone eus1-az", "such as eus1-az1"),
        ("pause --reason=", "one line"),
        ("exclude-zone eu-south-1a --for soon", "like 30s"),
        ("exclude-zone eu-south-1a --for 0s", "the least is 1s"),
        ("pause everything", "disruption, all"),
        ("pause -n Kube_System", "lower-case"),
        ("retire --yes --pool a,b", "a pool's name"),
        ("retire", "pass --yes"),
    ] {
        assert_fails(run_as(Path::new("/nonexistent"), arguments), 2, &[fix]);
    }
}

#[test]
fn excluding_a_zone_that_its_region_is_not_known_to_have_draws_a_warning() {
    for (zone, doubted) in [("eu-south-1z", true), ("eu-south-1a", false), ("xx-future-1a", false)] {
        let said = run_as(Path::new("/nonexistent"), &format!("exclude-zone {zone}")).stderr;
        assert_eq!(said.contains(&format!("warning: {zone} is not a known zone")), doubted, "{said}");
    }
}

#[test]
fn a_missing_or_unreachable_cluster_is_one_message_with_its_fix() {
    let folder = tempfile::tempdir().unwrap();
    let unreachable = unreachable_kubeconfig(folder.path());
    assert_fails(run_as(Path::new("/nonexistent"), "pause"), 1, &["/nonexistent", "fix: set KUBECONFIG"]);
    assert_fails(run_as(&unreachable, "pause"), 1, &["http://127.0.0.1:1", "refused", "fix:"]);
    assert_fails(run_as(&unreachable, "pause --context other"), 1, &["other", "fix:"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn the_brake_commands_work_under_an_operators_own_rights() {
    let plane = ControlPlane::start();
    let daemon = plane.install_chart_rights(ChartMode::Observe);
    let operator = plane.add_operator();
    let brakes = |arguments: &str| run_as(&operator, &format!("{arguments} -o json")).json();

    let first = run_as(&operator, "pause").success();
    assert!(first.stdout.starts_with("Disruption is paused"), "{}", first.stdout);
    assert!(first.stderr.contains("no daemon holds the Lease in namespace kube-system"), "{}", first.stderr);
    assert_eq!(brakes("pause all")["paused"], "all");
    assert_eq!(brakes("pause")["paused"], "all", "a bare pause never loosens the brake");
    assert_fails(
        run_as(&daemon, "resume"),
        1,
        &["`patch configmaps/spotlevel-brakes in namespace kube-system`"],
    );
    assert_fails(
        run_as(&plane.admin_kubeconfig(), "pause -n nowhere"),
        1,
        &["there is no namespace nowhere"],
    );

    std::thread::scope(|scope| {
        for letter in 'a'..='f' {
            scope.spawn(move || brakes(&format!("exclude-zone us-east-1{letter} --for 2h")));
        }
    });
    let after = brakes("resume --zone us-east-1f");
    assert_eq!(after["excludedZones"].as_object().unwrap().len(), 5, "no operator's change is lost: {after}");
    assert_eq!(after["paused"], "all");

    let retire = "retire --yes --pool web --timeout 5s";
    assert_fails(run_as(&operator, retire), 1, &["runs the provisioner", "pass -n"]);
    let released =
        json!({"metadata": {"name": "spotlevel", "annotations": {"spotlevel/provisions": "true"}}});
    plane.call("POST", "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases", &released);
    assert_fails(run_as(&operator, retire), 1, &["everything is paused", "not finished"]);
    let resumed = brakes("resume");
    assert_eq!((&resumed["paused"], &resumed["retiringPools"]), (&json!(null), &json!(["web"])));
    assert_fails(run_as(&operator, retire), 1, &["no daemon holds the Lease"]);
    assert_eq!(brakes("resume --retirement")["retiringPools"], json!([]));

    assert_fails(
        run_as(&operator, "retire --yes --timeout 3m"),
        1,
        &["no daemon runs", "nothing was retired"],
    );
    assert_eq!(brakes("resume")["retireAll"], false, "the next daemon to start would drain every node");

    let typo = run_as(&plane.admin_kubeconfig(), "exclude-zone eu-south-1z");
    assert_fails(typo, 2, &["nothing was excluded", "which has eu-south-1a"]);

    let path = "/api/v1/namespaces/kube-system/configmaps/spotlevel-brakes";
    plane.call("PATCH", path, &json!({"data": {"document": "{\"paused\": \"maybe\"}"}}));
    assert_fails(run_as(&operator, "pause"), 1, &["cannot be read", "resume --all"]);
    assert_eq!(run_as(&operator, "resume --all").success().stdout, "No brake is on.\n");
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_brake_takes_an_end_a_reason_a_pool_and_a_zones_id() {
    let plane = ControlPlane::start();
    let labels =
        json!({"topology.kubernetes.io/zone": "eu-south-1c", "topology.k8s.aws/zone-id": "eus1-az1"});
    plane.call("POST", "/api/v1/nodes", &json!({"metadata": {"name": "n1", "labels": labels}}));
    let run = |arguments: &str| run_as(&plane.admin_kubeconfig(), arguments);
    let left_after = |arguments: &str| {
        let printed = run(arguments).success().stdout;
        printed
            .lines()
            .filter_map(|line| Some(line.split_once("(undo: spotlevel ")?.1.replace(')', "")))
            .collect::<Vec<_>>()
    };

    let paused = run("pause all --pool batch --for 1h --reason month-end").success();
    assert!(
        paused.stdout.contains("paused in pool batch for another") && paused.stdout.contains("month-end")
    );
    assert!(paused.stderr.contains("no Node belongs to pool batch"), "{}", paused.stderr);
    let printed = run("exclude-zone eus1-az1 --pool batch -o json").json();
    assert_eq!((&printed["paused"], &printed["brakes"][1]["zone"]), (&json!(null), &json!("eu-south-1c")));
    let stored = plane.get("/api/v1/namespaces/kube-system/configmaps/spotlevel-brakes");
    let stored: serde_json::Value = stored["data"]["document"].as_str().unwrap().parse().unwrap();
    assert_eq!((&stored["paused"], &stored["excludedZones"]), (&json!("all"), &json!({"eu-south-1c": null})));
    assert_fails(run("exclude-zone eus1-az2"), 1, &["nothing was changed", "describe-availability-zones"]);

    run("pause").success();
    run("pause all --for 1h").success();
    let [zone, pool] = ["resume --zone eu-south-1c", "resume --pool batch"];
    let both = &format!("{zone} --pool batch");
    assert_eq!(left_after("exclude-zone eu-south-1c"), ["resume", "resume", pool, zone, both]);
    assert_eq!(left_after("resume"), [pool, zone, both]);
    assert_eq!(left_after(both), [pool, zone]);
    assert_eq!(left_after(both), [pool, zone], "a pool's command must not release the cluster's exclusion");
    assert_eq!(left_after("resume --zone eus1-az1"), [pool]);
    assert_eq!(left_after(pool), [""; 0]);
}
