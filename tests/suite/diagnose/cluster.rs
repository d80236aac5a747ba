//! Against a real control plane with Karpenter's own CRDs.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::{Value, json};
use spotlevel_core::model::labels;
use spotlevel_engine::diagnose::Cause;

use super::{
    cases::{cases, in_zone, per_zone_pools, web},
    scene::{A, B, C, Scene, assert_says, causes, class, pool, with},
};
use crate::{
    cluster::{
        commands::run_as,
        rig::{Daemon, REGION, Rig, quick_failover, throughout},
    },
    support::{
        kube::{ChartMode, ControlPlane, NODES},
        process::{eventually, finish, input, isolated, outside_data, spotlevel, tool},
        wire::Wire,
    },
};

const POOLS: &str = "/apis/karpenter.sh/v1/nodepools";
const CLASSES: &str = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses";
const PODS: &str = "/api/v1/namespaces/default/pods";

fn install_karpenter(plane: &ControlPlane) {
    plane.kubectl(&format!("create -f {}", outside_data("data/karpenter-crds").display()));
    plane.kubectl("wait --for=condition=Established --timeout=180s crd --all");
}

/// Its names, without its schema.
fn install_crd(plane: &ControlPlane, group: &str, version: &str, kind: &str, plural: &str) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": group,
        "scope": "Cluster",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
    });
    let crd = json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": spec});
    plane.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &crd);
    plane.kubectl("wait --for=condition=Established --timeout=180s crd --all");
}

/// In place of the last scene's pools, nodes and pods.
fn stage(plane: &ControlPlane, scene: &Scene) {
    for path in [PODS, NODES, POOLS, CLASSES] {
        plane.call("DELETE", &format!("{path}?gracePeriodSeconds=0"), &Value::Null);
    }
    for object in &scene.0 {
        let path = match object["kind"].as_str().unwrap() {
            "NodePool" => POOLS,
            "EC2NodeClass" => CLASSES,
            "Node" => NODES,
            "Pod" => PODS,
            "PersistentVolume" => "/api/v1/persistentvolumes",
            _ => "/api/v1/namespaces/default/persistentvolumeclaims",
        };
        plane.call("POST", path, object);
        if path == CLASSES {
            plane.call("PATCH", &format!("{CLASSES}/default/status"), &json!({"status": object["status"]}));
        }
    }
}

/// Lets the account of kube-system list and watch these resources, in any API group.
fn grant(plane: &ControlPlane, account: &str, resources: &[&str]) {
    let (name, api) = (format!("{account}-{}", resources[0]), "/apis/rbac.authorization.k8s.io/v1");
    let rule = json!({"apiGroups": ["*"], "resources": resources, "verbs": ["list", "watch"]});
    plane.call("POST", &format!("{api}/clusterroles"), &json!({"metadata": {"name": name}, "rules": [rule]}));
    let binding = json!({
        "metadata": {"name": name},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "namespace": "kube-system", "name": account}],
    });
    plane.call("POST", &format!("{api}/clusterrolebindings"), &binding);
}

fn reader(plane: &ControlPlane) -> PathBuf {
    plane.call(
        "POST",
        "/api/v1/namespaces/kube-system/serviceaccounts",
        &json!({"metadata": {"name": "reader"}}),
    );
    plane.kubeconfig_of("reader")
}

/// Runs a fix as a user would paste it.
fn paste(plane: &ControlPlane, fix: &Value) {
    let (fix, tools) = (fix.as_str().unwrap(), tool("kubectl").parent().unwrap().to_owned());
    std::fs::write(plane.file("fix"), fix).unwrap();
    let mut shell = isolated("/bin/sh");
    shell.env("PATH", tools).env("KUBECONFIG", plane.admin_kubeconfig()).env("HOME", plane.file(""));
    let script = if fix.contains("\nkind: NodePool") { "kubectl apply -f fix" } else { ". ./fix" };
    finish(shell.current_dir(plane.file("")).args(["-ec", script])).success();
}

fn diagnosed(kubeconfig: &Path) -> Value {
    run_as(kubeconfig, "diagnose -o json").json()
}

#[test]
#[ignore = "needs a Kubernetes control plane and Karpenter's CRDs"]
fn each_cause_is_found_in_a_real_cluster_by_reading_alone() {
    let plane = ControlPlane::start();
    let (admin, reader) = (plane.admin_kubeconfig(), reader(&plane));
    let denied = run_as(&reader, "diagnose");
    assert!(denied.code == Some(1) && denied.stderr.contains("denied `list nodes`"), "{}", denied.stderr);
    assert_says(&diagnosed(&admin)["unchecked"], &["The cluster has no NodePool"]);
    let without = run_as(&admin, "check --cluster");
    assert!(
        without.code == Some(2) && without.stderr.contains("the cluster has no NodePool"),
        "{}",
        without.stderr
    );
    v1beta1_and_auto_mode_pools_are_read(&plane);

    install_karpenter(&plane);
    stage(&plane, &per_zone_pools().nodes("spot-a", A, 1).nodes("spot-b", B, 9));
    grant(&plane, "reader", &["nodes", "nodepools", "ec2nodeclasses", "nodeoverlays", "nodeclasses"]);
    let partial = eventually("the rights", || {
        Some(run_as(&reader, "diagnose -o json")).filter(|it| it.code == Some(0))
    })
    .json();
    assert_eq!(causes(&partial), ["pool-order"]);
    assert_says(&partial["unchecked"], &["pods could not be listed", "denied `list persistentvolumes`"]);
    let denied = run_as(&reader, "plan --cluster");
    assert!(denied.code == Some(1) && denied.stderr.contains("denied `list pods`"), "{}", denied.stderr);
    a_plan_uses_the_clusters_pools_and_nodes(&plane);
    a_probe_scores_the_zones_of_the_clusters_pools(&reader);
    a_live_overlay_adds_its_resource(&plane);

    grant(&plane, "reader", &["pods", "persistentvolumes", "persistentvolumeclaims"]);
    for case in cases() {
        stage(&plane, &case.scene);
        let (mut command, wire) = case.command();
        case.assert_is(&finish(command.env("KUBECONFIG", &reader)).json(), &wire);
    }
    assert!(plane.calls_by("reader").iter().all(|call| !call.is_write()));

    for scene in [per_zone_pools(), Scene::of([pool("web", &[B]), class(&[A, B, C])])] {
        stage(&plane, &scene);
        paste(&plane, &diagnosed(&admin)["findings"][0]["fix"]);
        assert_eq!(diagnosed(&admin)["findings"], json!([]));
    }
    the_fixes_for_a_workload_patch_it(&plane);
    let from_file =
        run_as(&admin, &format!("diagnose -o json -f {}", input("two-zone-pools.yaml").display())).json();
    paste(&plane, &from_file["findings"][0]["fix"]);
}

fn the_fixes_for_a_workload_patch_it(plane: &ControlPlane) {
    let path = "/apis/apps/v1/namespaces/default/deployments";
    let spec = with(in_zone(B), |it| it["containers"] = json!([{"name": "c", "image": "example.invalid/c"}]));
    let template = json!({"metadata": {"labels": {"app": "api"}}, "spec": spec});
    let spec = json!({"replicas": 0, "selector": {"matchLabels": {"app": "api"}}, "template": template});
    plane.call("POST", path, &json!({"metadata": {"name": "api"}, "spec": spec}));
    for fields in [in_zone(B), json!({})] {
        stage(plane, &web([0, 0, 0]).running("api", "web", B, 3, &fields));
        paste(plane, &diagnosed(&plane.admin_kubeconfig())["findings"][0]["fix"]);
    }
    let patched = &plane.get(&format!("{path}/api"))["spec"]["template"]["spec"];
    assert_eq!(patched["nodeSelector"], Value::Null);
    assert_eq!(
        patched["topologySpreadConstraints"][0]["labelSelector"],
        json!({"matchLabels": {"app": "api"}})
    );
}

fn v1beta1_and_auto_mode_pools_are_read(plane: &ControlPlane) {
    install_crd(plane, "karpenter.sh", "v1beta1", "NodePool", "nodepools");
    install_crd(plane, "eks.amazonaws.com", "v1", "NodeClass", "nodeclasses");
    let old = with(pool("auto", &[]), |it| {
        it["apiVersion"] = "karpenter.sh/v1beta1".into();
        it["spec"]["template"]["spec"]["nodeClassRef"] =
            json!({"group": "eks.amazonaws.com", "kind": "NodeClass", "name": "default"});
    });
    plane.call("POST", "/apis/karpenter.sh/v1beta1/nodepools", &old);
    let auto_class = with(class(&[A, C]), |it| {
        (it["apiVersion"], it["kind"]) = ("eks.amazonaws.com/v1".into(), "NodeClass".into())
    });
    plane.call("POST", "/apis/eks.amazonaws.com/v1/nodeclasses", &auto_class);
    let checked = run_as(&plane.admin_kubeconfig(), "check --cluster -o json").json();
    assert_eq!((&checked["region"], &checked["pools"][0]["zones"]), (&json!(REGION), &json!([A, C])));
    plane.kubectl("delete crd nodepools.karpenter.sh");
}

fn a_probe_scores_the_zones_of_the_clusters_pools(kubeconfig: &Path) {
    let wire = Wire::in_region(REGION);
    let probed =
        finish(wire.spotlevel().args(["probe", "--cluster", "-o", "json"]).env("KUBECONFIG", kubeconfig))
            .json();
    let rows = probed["zones"].as_array().unwrap().iter().map(|row| json!([row["zone"], row["arch"]]));
    assert_eq!(rows.unique().collect::<Value>(), json!([[A, "arm64"], [B, "arm64"]]));
}

fn a_live_overlay_adds_its_resource(plane: &ControlPlane) {
    let container = json!({"name": "c", "resources": {"limits": {"example.com/fuse": 1}}});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "fuse"}, "spec": {"containers": [container]}});
    let planned = || {
        let mut command = spotlevel();
        command.args(["plan", "--cluster", "-o", "json"]).env("KUBECONFIG", plane.admin_kubeconfig());
        Scene::of([pod.clone()]).given_to(&mut command).json()
    };
    assert_eq!(planned()["unschedulable"][0]["pod"], "default/fuse");
    let overlay = json!({
        "apiVersion": "karpenter.sh/v1alpha1",
        "kind": "NodeOverlay",
        "metadata": {"name": "fuse"},
        "spec": {"requirements": [], "capacity": {"example.com/fuse": "1"}},
    });
    plane.call("POST", "/apis/karpenter.sh/v1alpha1/nodeoverlays", &overlay);
    assert_eq!(planned()["nodes"][0]["pods"], json!(["default/fuse"]));
}

/// Ten nodes of four vCPUs hold 40 of the 160 pods.
fn a_plan_uses_the_clusters_pools_and_nodes(plane: &ControlPlane) {
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    for node in plane.list(NODES) {
        plane.call(
            "PATCH",
            &format!("{NODES}/{}/status", node["metadata"]["name"].as_str().unwrap()),
            &ready,
        );
    }
    let arguments = format!("plan --cluster -o json -f {}", input("arm64-160.yaml").display());
    let plan = run_as(&plane.admin_kubeconfig(), &arguments).json();
    let pods = plan["nodes"].as_array().unwrap().iter().map(|node| node["pods"].as_array().unwrap().len());
    assert_eq!((pods.sum::<usize>(), &plan["unschedulable"]), (120, &json!([])));
}

#[test]
#[ignore = "needs a Kubernetes control plane and Karpenter's CRDs"]
fn the_daemon_follows_the_clusters_pools_and_launches_only_for_one_that_is_taken_over() {
    let rig = Rig::start(ChartMode::Provision);
    install_karpenter(&rig.plane);
    stage(&rig.plane, &Scene::of([pool("web", &[A]), class(&[A, B])]));
    let mut config = quick_failover();
    (config["pools"], config["cluster"]["pools"], config["provisioner"]["pools"]) =
        (json!([]), true.into(), json!(["web"]));
    rig.configure(&config, "");
    let checked = finish(&mut rig.command("check --live"));
    assert!(
        checked.code == Some(1) && checked.stderr.contains("watch ec2nodeclasses.karpenter.k8s.aws"),
        "{}",
        checked.stderr
    );
    grant(&rig.plane, "spotlevel", &["ec2nodeclasses", "nodeoverlays", "nodeclasses"]);

    let (mut leader, follower) = (rig.daemon(""), rig.daemon(""));
    let edit = |change: Value| drop(rig.plane.call("PATCH", &format!("{POOLS}/web"), &change));
    let until_problem = |daemon: &Daemon, words: &str| {
        eventually(words, || daemon.status().problems.iter().any(|it| it.contains(words)).then_some(()));
    };
    let until_pool_has = |daemon: &Daemon, zones: &[&str], cause: Option<Cause>| {
        eventually("the pool's zones", || {
            let status = daemon.status();
            let probed = status.capacity.weights.iter().map(|row| row.zone.as_str());
            let found = status.diagnosis.as_ref()?.findings.first().map(|it| it.cause);
            (probed.eq(zones.iter().copied()) && found == cause).then_some(())
        });
    };
    until_pool_has(&leader, &[A], Some(Cause::SingleZonePool));
    edit(json!({"spec": pool("web", &[])["spec"]}));
    until_pool_has(&leader, &[A, B], None);
    edit(
        json!({"metadata": {"annotations": {labels::CPU_LIMIT_ANNOTATION: "plenty"}}, "spec": pool("web", &[B])["spec"]}),
    );
    let keeps_the_last_good = |daemon: &Daemon| {
        until_problem(daemon, "nodepool/web cannot be read, so its last good version stays in use");
        until_pool_has(daemon, &[A, B], None);
    };
    keeps_the_last_good(&leader);
    leader.process.sigkill();
    eventually("the follower to lead", || follower.status().leader.then_some(()));
    keeps_the_last_good(&follower);

    edit(json!({"metadata": {"annotations": {labels::CPU_LIMIT_ANNOTATION: "8"}}}));
    until_problem(&follower, "Karpenter still launches for it");
    rig.deploy(12);
    rig.daemon("--dry-run").until_metric("spotlevel_dry_run_zone_vcpus", &[B], 16.0);
    throughout(2, "nothing is launched", || rig.launched().is_empty());
    edit(json!({"spec": {"limits": {"cpu": 0}}}));
    rig.until("six pods to run", |cluster| cluster.pods.values().filter(|pod| pod.ready).count() == 6);
    let zones: Vec<_> = rig.launched().iter().map(|it| it.listed.offering.zone.to_string()).collect();
    assert_eq!(zones, [B, B]);
}
