//! Adopting spotlevel in steps: observing, a dry run, one pool at a time, and mistakes on the way.

use serde_json::{Value, json};
use spotlevel_core::model::labels;

use super::{
    fixtures::{NODE_POOLS, ZONE_A, ZONE_B, foreign_node, node_pool},
    karpenter::{NODE_CLAIMS, install_crds},
    rig::{REGION, Rig, all_run, is_own, provisioning, throughout, timed, vcpus_by_zone},
};
use crate::support::{
    kube::{ChartMode, NODES},
    process::{eventually, project_path},
};

#[track_caller]
fn assert_only_reads(rig: &Rig) {
    let calls = rig.plane.calls_by("spotlevel");
    assert!(calls.iter().any(|call| call.verb == "watch") && !rig.wire.requests().is_empty());
    let writes: Vec<_> = calls.iter().filter(|call| call.is_write()).collect();
    assert!(writes.is_empty(), "{writes:?}");
    assert_eq!(rig.wire.changes(), Vec::<String>::new());
    rig.assert_the_chart_grants_enough();
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_lopsided_cluster_is_observed_then_dry_run_then_levelled() {
    let rig = Rig::start(ChartMode::Observe);
    for number in 0..10 {
        rig.plane
            .add_node(&foreign_node(&format!("other-{number}"), if number == 0 { ZONE_A } else { ZONE_B }));
    }
    rig.configure(&json!({"region": REGION, "cluster": {"observe": true}}), "");
    let observer = rig.daemon("");
    observer.until_metric("spotlevel_zone_skew_ratio", &["arm64"], 0.8);
    assert_eq!(observer.metric("spotlevel_zone_vcpus", &[ZONE_B, "other"]), Some(36.0));
    drop(observer);
    assert_only_reads(&rig);

    a_dry_run_follows_pods_that_others_serve_and_changes_nothing(&rig);

    rig.plane.install_chart_rights(ChartMode::Provision);
    rig.configure(&provisioning(), &node_pool("web").to_string());
    let _daemon = rig.daemon("");
    rig.deploy(45);
    rig.until_running(45);
    assert_eq!(vcpus_by_zone(&rig.launched()), [20, 0]);
    let calls = rig.plane.calls_by("spotlevel");
    assert!(!calls.iter().any(|call| call.is_write() && call.path.contains("/nodes/other-")));
}

fn a_dry_run_follows_pods_that_others_serve_and_changes_nothing(rig: &Rig) {
    rig.plane.install_chart_rights(ChartMode::DryRun);
    rig.configure(&provisioning(), &node_pool("web").to_string());
    let mut daemon = rig.daemon("--dry-run");
    rig.deploy(30);
    rig.until_running(30);
    daemon.until_metric("spotlevel_dry_run_zone_vcpus", &["arm64"], 40.0);
    assert_eq!(daemon.metric("spotlevel_dry_run_zone_skew_ratio", &["arm64"]), Some(0.0));
    assert_eq!(daemon.metric("spotlevel_zone_skew_ratio", &["arm64"]), Some(0.8));
    for cost in ["spotlevel_cluster_cost_usd_per_hour", "spotlevel_dry_run_cluster_cost_usd_per_hour"] {
        assert!(daemon.metric(cost, &[]) > Some(0.0), "{cost}");
    }

    rig.deploy(0);
    daemon.until_metric("spotlevel_dry_run_cluster_cost_usd_per_hour", &[], 0.0);
    assert!(daemon.process.sigterm().success());
    assert_only_reads(rig);
}

/// A stand-in for Karpenter. It launches for every waiting pod within the pool's limit, and drains a node whose claim has gone.
struct Karpenter<'a> {
    rig: &'a Rig,
    launched: usize,
}

impl Karpenter<'_> {
    fn step(&mut self) {
        let plane = &self.rig.plane;
        let (nodes, claims) = (plane.list(NODES), plane.list(NODE_CLAIMS));
        let own = nodes.iter().filter(|it| it["spec"]["providerID"].is_null());
        let (kept, unclaimed): (Vec<_>, Vec<_>) = own
            .map(|node| node["metadata"]["name"].as_str().unwrap())
            .partition(|name| claims.iter().any(|claim| claim["metadata"]["name"] == *name));
        for name in unclaimed {
            plane.kubectl(&format!("drain {name}"));
            plane.call("DELETE", &format!("{NODES}/{name}"), &Value::Null);
        }
        let Some(pool) = plane.list(NODE_POOLS).pop().filter(|it| it["spec"]["limits"]["cpu"] != 0) else {
            return;
        };
        let cluster = self.rig.kubelets.inspect(Clone::clone);
        let room: usize = kept.into_iter().map(|name| 3 - cluster.pods_on(&name.into()).count()).sum();
        if cluster.unbound_pods().filter(|pod| pod.is_waiting()).count() > room {
            self.launched += 1;
            let name = format!("karpenter-{}", self.launched);
            let owner = json!({
                "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "name": "web", "uid": pool["metadata"]["uid"],
                "blockOwnerDeletion": true,
            });
            let claim = json!({
                "apiVersion": "karpenter.sh/v1",
                "kind": "NodeClaim",
                "metadata": {"name": name, "labels": {labels::KARPENTER_POOL: "web"}, "ownerReferences": [owner]},
                "spec": pool["spec"]["template"]["spec"],
            });
            plane.call("POST", NODE_CLAIMS, &claim);
            let mut node = foreign_node(&name, ZONE_B);
            node.labels.insert(labels::KARPENTER_POOL.to_owned(), "web".to_owned());
            plane.add_node(&node);
        }
    }

    /// Step 3 of the manual, for one node.
    fn remove_one_node(&mut self) {
        let listed = as_in_the_manual(self.rig, "get nodeclaims -l karpenter.sh/nodepool=batch", "");
        let name = listed.split_whitespace().find(|word| word.starts_with("karpenter-")).unwrap();
        as_in_the_manual(self.rig, "delete nodeclaim NAME", name);
        self.step();
        self.rig.until_running(6);
        assert_eq!(as_in_the_manual(self.rig, "get pods -A --field-selector status.phase=Pending", ""), "");
    }

    #[track_caller]
    fn until_six_pods_run_on(&mut self, spotlevel: bool) {
        eventually("the pods to run on one provisioner's nodes", || {
            self.step();
            let settled = self.rig.kubelets.inspect(|cluster| {
                all_run(cluster, 6) && cluster.nodes.values().all(|node| is_own(node) == spotlevel)
            });
            settled.then_some(())
        });
    }
}

/// The garbage collector takes up to 30 seconds to learn of a new CRD, and cannot orphan what it does not know.
fn until_claims_are_garbage_collected(rig: &Rig) {
    let mut claim = rig.plane.list(NODE_CLAIMS).remove(0);
    let owner = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "name": "gone", "uid": "gone"});
    claim["metadata"] = json!({"name": "ownerless", "ownerReferences": [owner]});
    rig.plane.call("POST", NODE_CLAIMS, &claim);
    timed("a claim with no owner to go", || {
        rig.plane.list(NODE_CLAIMS).iter().all(|it| it["metadata"]["name"] != "ownerless")
    });
}

/// Runs a command of docs/adopting.md, whose pool is called `batch`.
fn as_in_the_manual(rig: &Rig, arguments: &str, name: &str) -> String {
    let manual = std::fs::read_to_string(project_path("docs/adopting.md")).unwrap();
    assert!(manual.contains(&format!("kubectl {arguments}")), "{arguments}");
    rig.plane.kubectl(&arguments.replace("batch", "web").replace("NAME", name))
}

#[test]
#[ignore = "needs a Kubernetes control plane and Karpenter's CRDs"]
fn a_pool_moves_from_karpenter_and_back_with_no_pod_provisioned_for_twice() {
    let rig = Rig::start(ChartMode::Provision);
    let mut karpenter = Karpenter { rig: &rig, launched: 0 };
    install_crds(&rig.plane);
    rig.plane.call("POST", NODE_POOLS, &node_pool("web"));
    rig.configure(&provisioning(), &node_pool("web").to_string());
    let daemon = rig.daemon("");

    rig.deploy(6);
    daemon.until_metric("spotlevel_pending_pods", &["karpenter"], 6.0);
    let pod = rig.kubelets.inspect(|cluster| cluster.pods.keys().next().unwrap().clone());
    let explained = rig.as_admin(&format!("explain {pod} --addr {}", daemon.address)).success().stdout;
    assert!(explained.contains("Karpenter") && explained.contains("NodePool"), "{explained}");
    karpenter.until_six_pods_run_on(false);
    assert_eq!((karpenter.launched, rig.launched().len()), (2, 0));

    rig.plane.call("PATCH", &format!("{NODE_POOLS}/web"), &json!({"spec": {"limits": {"cpu": 0}}}));
    karpenter.remove_one_node();
    assert_eq!((karpenter.launched, rig.launched().len()), (2, 1));
    assert!(rig.own_nodes().iter().all(|it| it.label(labels::KARPENTER_POOL).is_none()));
    until_claims_are_garbage_collected(&rig);
    as_in_the_manual(&rig, "delete nodepool batch --cascade=orphan", "");
    assert_eq!(rig.plane.list(NODE_CLAIMS).len(), 1);
    karpenter.remove_one_node();
    karpenter.until_six_pods_run_on(true);
    assert_eq!((karpenter.launched, rig.launched().len()), (2, 2));
    let charged_to_web =
        || rig.own_nodes().iter().filter(|it| it.label(labels::KARPENTER_POOL) == Some("web")).count();
    timed("spotlevel's nodes to carry the pool's label", || charged_to_web() == 2);

    rig.plane.call("POST", NODE_POOLS, &node_pool("web"));
    timed("spotlevel's nodes to leave Karpenter's limits", || charged_to_web() == 0);
    std::thread::scope(|scope| {
        let retire = scope.spawn(|| rig.as_admin("retire --pool web --yes --timeout 3m"));
        karpenter.until_six_pods_run_on(false);
        retire.join().unwrap().success();
    });
    assert_eq!((karpenter.launched, rig.launched().len(), rig.live().len()), (4, 2, 0));
    rig.assert_the_chart_grants_enough();
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_rollback_a_broken_reload_and_a_renamed_pool_move_nothing() {
    let rig = Rig::start(ChartMode::Provision);
    let from_the_future = json!({"version": 999, "learned": "in a form unknown today"}).to_string();
    let state = json!({"metadata": {"name": "spotlevel-state"}, "data": {"document": from_the_future}});
    rig.plane.call("POST", "/api/v1/namespaces/kube-system/configmaps", &state);
    rig.configure(&provisioning(), &node_pool("web").to_string());
    let mut daemon = rig.daemon("");
    rig.deploy(6);
    rig.until_running(6);

    rig.configure(&provisioning(), "kind: [NodePool");
    daemon.until_metric("spotlevel_config_rejected", &[], 1.0);
    rig.configure(&provisioning(), &node_pool("renamed").to_string());
    daemon.until_metric("spotlevel_pool_state", &["web", "missing"], 1.0);
    assert_eq!(daemon.metric("spotlevel_config_rejected", &[]), Some(0.0));

    assert!(daemon.process.sigterm().success());
    let daemon = rig.daemon("");
    daemon.until_metric("spotlevel_pool_state", &["web", "missing"], 1.0);
    rig.deploy(0);
    throughout(20, "the nodes of the missing pool stay, even empty", || {
        rig.launched().len() == 2
            && rig.own_nodes().iter().filter(|it| !it.cordoned && it.taints.is_empty()).count() == 2
    });
    rig.assert_the_chart_grants_enough();
}
