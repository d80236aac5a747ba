//! Interruptions, deleted Nodes and crashes.

use serde_json::json;
use spotlevel_core::model::{FINALIZER, Node};

use super::{
    commands::{assert_fails, unreachable_kubeconfig},
    fixtures::{node_pool, protect_web},
    rig::{Daemon, REGION, Replicas, Rig, provisioning, quick_failover, read_input, throughout, timed},
};
use crate::support::{
    kube::ChartMode,
    process::{Running, eventually, finish, free_address, http_get, input},
    wire::{When, Wire},
};

fn until_drained_and_ended(rig: &Rig, node: &Node) {
    rig.until("the Node to go", |cluster| !cluster.nodes.contains_key(&node.name));
    assert!(rig.live().iter().all(|instance| Some(&instance.listed.id) != node.instance.as_ref()));
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_node_that_is_interrupted_or_deleted_is_replaced_and_drained_within_the_budget() {
    let rig = Rig::start(ChartMode::Provision);
    rig.configure(&provisioning(), &node_pool("web").to_string());
    let daemon = rig.daemon("");
    rig.deploy(12);
    rig.until_running(12);
    protect_web(&rig.plane, 10);
    rig.kubelets.take_fewest_ready();
    let nodes = rig.own_nodes();
    assert_eq!(nodes.len(), 4);

    rig.wire.region.reclaim(nodes[0].instance.as_ref().unwrap());
    timed("the launch of a replacement after a Spot warning", || rig.launched().len() == 5);
    until_drained_and_ended(&rig, &nodes[0]);
    rig.until_running(12);
    daemon.until_metric("spotlevel_nodes_removed_total", &["interrupted"], 1.0);

    assert!(nodes[1].finalizers.contains(FINALIZER));
    rig.plane.kubectl(&format!("delete node {} --timeout=180s", nodes[1].name));
    until_drained_and_ended(&rig, &nodes[1]);
    rig.until_running(12);

    assert_eq!((rig.launched().len(), rig.live().len()), (6, 4));
    assert!(rig.kubelets.take_fewest_ready() >= 10);
    rig.assert_the_chart_grants_enough();
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_leader_killed_in_mid_launch_leaves_no_surplus_instance() {
    let rig = Rig::start(ChartMode::Provision);
    rig.configure(&quick_failover(), &node_pool("web").to_string());
    let mut replicas = Replicas::start(&rig);

    // Three pods fill a node. First the reply is lost; then the call lands only after the takeover.
    for (nodes, when) in [(1, When::AfterEffect), (2, When::BeforeEffect)] {
        let launch = rig.wire.hold("ec2:CreateFleet", when);
        rig.deploy(3 * nodes);
        launch.wait();
        replicas.kill_leader(&rig);
        throughout(5, "the new leader counts the launch in doubt", || rig.launched().len() == 1);
        launch.release();
        rig.until_running(3 * nodes);
        throughout(3, "each pod is provisioned for once", || rig.launched().len() == nodes);
    }
    assert_eq!(rig.wire.requests_for("ec2:CreateFleet").iter().filter(|it| it.changes).count(), 2);
    rig.assert_the_chart_grants_enough();
}

#[test]
fn an_unreachable_cluster_is_one_message_and_nothing_is_launched() {
    let (wire, folder) = (Wire::in_region(REGION), tempfile::tempdir().unwrap());
    let mut config = provisioning();
    config["pools"] = json!([input("two-zone-pools.yaml"), input("node-class.yaml")]);
    std::fs::write(folder.path().join("spotlevel.yaml"), config.to_string()).unwrap();
    let mut run = wire.spotlevel();
    run.env("KUBECONFIG", unreachable_kubeconfig(folder.path())).current_dir(folder.path());
    let failed = finish(run.args(["run", "-c", "spotlevel.yaml", "--listen", "127.0.0.1:0"]));
    assert_fails(failed, 1, &["cannot reach the Kubernetes API at http://127.0.0.1:1", "refused", "fix:"]);
    assert_eq!(wire.changes(), Vec::<String>::new());
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn missing_rights_are_named_and_nothing_is_launched() {
    let rig = Rig::start(ChartMode::Observe);
    rig.configure(&provisioning(), &read_input("two-zone-pools.yaml"));
    rig.deploy(3);
    let address = free_address();
    let daemon =
        Daemon { process: Running::start(&mut rig.command(&format!("run --listen {address}"))), address };
    eventually("the denial", || {
        let status = http_get(address, "/api/v1/status")?;
        status.contains("Kubernetes denied `list pods`").then_some(())
    });
    assert!(!daemon.status().ready && daemon.metric("spotlevel_problems_by_kind", &["watch"]).is_some());
    drop(daemon);

    let lacking = finish(&mut rig.command("check --live"));
    assert_eq!(lacking.code, Some(1));
    let report = lacking.stdout + &lacking.stderr;
    for right in
        ["patch nodes", "create pods/eviction", "patch configmaps/spotlevel-intents in namespace kube-system"]
    {
        assert!(report.contains(right), "{report}");
    }
    assert!(!report.contains("list nodes"), "{report}");
    assert!(report.contains("warning: missing: list horizontalpodautoscalers"), "{report}");
    rig.plane.install_chart_rights(ChartMode::Provision);
    finish(&mut rig.command("check --live")).success();
    assert_eq!(rig.wire.changes(), Vec::<String>::new());
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn check_live_for_a_dry_run_asks_for_that_modes_rights() {
    let rig = Rig::start(ChartMode::Observe);
    rig.configure(&provisioning(), &read_input("two-zone-pools.yaml"));
    let check = || finish(&mut rig.command("check --live --dry-run"));
    let lacking = check().stderr;
    assert!(lacking.contains("missing: list pods") && !lacking.contains("patch nodes"), "{lacking}");
    rig.plane.install_chart_rights(ChartMode::DryRun);
    check().success();
}
