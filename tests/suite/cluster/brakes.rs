//! The brakes, obeyed by a daemon whose leader keeps dying.

use serde_json::json;
use spotlevel_core::model::Pause;

use super::{
    commands::{assert_fails, run_as},
    fixtures::{ZONE_A, ZONE_B, foreign_node, node_pool, protect_web},
    rig::{REGION, Replicas, Rig, provisioning, quick_failover, throughout, timed, vcpus_by_zone},
};
use crate::support::{
    kube::{ChartMode, NODES},
    process::eventually,
};

fn six_pods_on_two_nodes() -> (Rig, Replicas) {
    let rig = Rig::start(ChartMode::Provision);
    rig.configure(&quick_failover(), &node_pool("web").to_string());
    let replicas = Replicas::start(&rig);
    rig.deploy(6);
    rig.until_running(6);
    (rig, replicas)
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn pauses_and_excluded_zones_hold_across_the_death_of_the_leader() {
    let (rig, mut replicas) = six_pods_on_two_nodes();
    let operator = rig.plane.add_operator();
    let pull = |arguments: &str| assert_eq!(run_as(&operator, arguments).success().stderr, "");

    pull("pause all");
    replicas.leader.until_metric("spotlevel_paused", &["all"], 1.0);
    pull(&format!("exclude-zone {ZONE_A} --for 2h"));
    replicas.leader.until_metric("spotlevel_zone_excluded", &[ZONE_A], 1.0);
    rig.deploy(12);
    replicas.kill_leader(&rig);
    replicas.leader.until_metric("spotlevel_pending_pods", &["paused"], 6.0);
    let status = replicas.leader.status();
    assert_eq!((status.paused, status.excluded_zones[0].zone.as_str()), (Some(Pause::All), ZONE_A));
    assert_eq!(rig.launched().len(), 2);

    pull("pause disruption");
    replicas.leader.until_metric("spotlevel_paused", &["disruption"], 1.0);
    rig.until_running(12);
    assert_eq!(vcpus_by_zone(&rig.launched()), [4, 12]);

    rig.deploy(0);
    replicas.kill_leader(&rig);
    let interrupted = rig.live().remove(0).listed.id;
    rig.wire.region.reclaim(&interrupted);
    replicas.leader.until_metric("spotlevel_nodes_removed_total", &["interrupted"], 1.0);
    throughout(15, "empty nodes stay while disruption is paused", || {
        let others = rig.own_nodes().into_iter().filter(|node| node.instance.as_ref() != Some(&interrupted));
        others.filter(|node| !node.cordoned && node.taints.is_empty()).count() == 3
    });

    pull("resume");
    replicas.leader.until_metric("spotlevel_paused", &[], 0.0);
    timed("an empty node to go", || rig.live().len() < 3);
    rig.assert_the_chart_grants_enough();
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn retiring_outlasts_the_leader_keeps_to_the_budget_and_leaves_nothing() {
    let (rig, mut replicas) = six_pods_on_two_nodes();
    let operator = rig.plane.add_operator();
    protect_web(&rig.plane, 5);
    rig.kubelets.take_fewest_ready();
    assert!(!rig.wire.templates().is_empty());

    let retire = std::thread::spawn(move || run_as(&operator, "retire --yes --timeout 5m"));
    // With nowhere for its pods to go, the retirement must stall on the budget.
    eventually("the budget to be reported as the blocker", || {
        let report =
            rig.plane.kubectl("-n kube-system get configmap spotlevel-retirement --ignore-not-found -o json");
        report.contains("web-budget").then_some(())
    });
    replicas.kill_leader(&rig);
    throughout(3, "nothing is launched or ended", || (rig.launched().len(), rig.live().len()) == (2, 2));
    for (name, zone) in [("other-a", ZONE_A), ("other-b", ZONE_B)] {
        rig.plane.add_node(&foreign_node(name, zone));
    }

    let retired = retire.join().unwrap().success();
    assert!(retired.stderr.contains("web-budget") && retired.stdout.starts_with("Retired every pool"));
    assert!(rig.wire.region.live_instances().is_empty());
    assert_eq!(rig.wire.templates(), Vec::<String>::new());
    let nodes = rig.plane.list(NODES);
    assert_eq!(
        nodes.iter().map(|node| &node["metadata"]["name"]).collect::<Vec<_>>(),
        ["other-a", "other-b"]
    );
    assert!(nodes.iter().all(|node| node["metadata"]["finalizers"].is_null()));
    rig.until_running(6);
    assert_eq!((rig.kubelets.take_fewest_ready(), rig.launched().len()), (5, 2));
    rig.assert_the_chart_grants_enough();
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_daemon_without_the_provisioner_is_paused_but_not_asked_to_retire() {
    let rig = Rig::start(ChartMode::Observe);
    let mut config = provisioning();
    config["provisioner"]["enabled"] = false.into();
    rig.configure(&config, &node_pool("web").to_string());
    let (daemon, operator) = (rig.daemon(""), rig.plane.add_operator());
    eventually("the daemon to lead", || daemon.status().leader.then_some(()));

    assert_fails(run_as(&operator, "retire --yes"), 1, &["runs the provisioner", "provisioner.enabled"]);
    assert_eq!(run_as(&operator, "pause all -o json").json()["retireAll"], json!(false));
    daemon.until_metric("spotlevel_paused", &["all"], 1.0);
    rig.assert_the_chart_grants_enough();
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn an_operator_who_cannot_list_nodes_is_fooled_by_neither_a_typo_nor_an_earlier_report() {
    let rig = Rig::start(ChartMode::Provision);
    rig.configure(&provisioning(), &node_pool("web").to_string());
    let (mut daemon, operator) = (rig.daemon(""), rig.plane.add_operator());
    eventually("the daemon to lead", || daemon.status().leader.then_some(()));

    assert_fails(
        run_as(&operator, "retire --yes --pool nope --timeout 3m"),
        2,
        &["no pool nope", "one of web"],
    );
    assert_eq!(run_as(&operator, "resume -o json").json()["retiringPools"], json!([]));
    for _ in 0..2 {
        let retired = run_as(&operator, "retire --yes --pool web --timeout 3m").success();
        assert!(retired.stdout.starts_with("Retired pool web"), "{}", retired.stdout);
    }

    assert!(daemon.process.sigterm().success());
    assert_fails(run_as(&operator, "retire --yes --pool web --timeout 3s"), 1, &["not finished"]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn unreadable_brakes_are_a_problem_until_they_are_released() {
    let rig = Rig::start(ChartMode::Observe);
    rig.configure(&json!({"region": REGION, "cluster": {"observe": true}}), "");
    rig.plane.kubectl("-n kube-system create configmap spotlevel-brakes --from-literal document=stop!");
    let daemon = rig.daemon("");
    let is_listed = || daemon.status().problems.iter().any(|problem| problem.contains("resume --all"));
    timed("the damage to be listed", is_listed);
    rig.as_admin("resume --all").success();
    timed("the problem to go", || !is_listed());
    assert_eq!((daemon.status().paused, daemon.status().brakes_error), (None, None));
}
