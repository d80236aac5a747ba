//! The Helm chart, rendered and installed.

use std::{collections::BTreeSet, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use itertools::Itertools;
use serde_json::{Value, json};
use spotlevel_config as config;
use spotlevel_engine::cloud::{Cloud, FleetRequest, Shutdown};
use tempfile::TempDir;

use super::{
    alerts,
    fixture::{assert_has_all, items, parse_yaml, project_yaml},
};
use crate::support::{
    kube::{ChartMode, ControlPlane},
    process::{
        Finished, Running, eventually, finish, free_address, http_get, isolated, project_path, spotlevel,
        tool,
    },
    wire::Wire,
};

pub const NAMESPACE: &str = "capacity";
const POOLS: &str =
    "--set-file=pools.spot=tests/inputs/two-zone-pools.yaml,pools.class=tests/inputs/node-class.yaml";
pub const CLUSTER: &str = "--set=config.region=eu-south-1,config.cluster.name=prod";
const OBSERVE: &[&str] = &[];
const NO_CLUSTER: &[&str] = &["--set=config.cluster.observe=false"];
const DRY_RUN: &[&str] = &[POOLS, CLUSTER, "--set=dryRun=true"];
const PROVISION: &[&str] = &[POOLS, CLUSTER, "--set=config.provisioner.enabled=true"];

pub fn helm(action: &str, values: &[&str]) -> Command {
    helm_release(action, "spotlevel", values)
}

pub fn helm_release(action: &str, release: &str, values: &[&str]) -> Command {
    let mut helm = isolated(tool("helm"));
    helm.current_dir(project_path("")).args([action, release, "deploy/helm", "--namespace", NAMESPACE]);
    helm.arg("--set=image.repository=registry.invalid/spotlevel").args(values);
    helm
}

pub fn render(values: &[&str]) -> Vec<Value> {
    let text = finish(&mut helm("template", values)).success().stdout;
    let documents = text.split("---\n# Source: ").skip(1);
    documents.map(|document| parse_yaml(&format!("# {document}"))).collect()
}

pub fn object<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("the chart has no {kind} {name}"))
}

/// The files as a pod finds them.
pub fn mounted_config(values: &[&str]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in object(&render(values), "Secret", "spotlevel")["data"].as_object().unwrap() {
        std::fs::write(folder.path().join(name), BASE64_STANDARD.decode(text.as_str().unwrap()).unwrap())
            .unwrap();
    }
    folder
}

#[test]
fn the_chart_has_the_programs_version() {
    assert_eq!(project_yaml("deploy/helm/Chart.yaml")["appVersion"], env!("CARGO_PKG_VERSION"));
}

#[test]
#[ignore = "needs Helm"]
fn the_rendered_config_loads_in_every_mode_and_by_default_only_observes() {
    for values in [OBSERVE, NO_CLUSTER, DRY_RUN, PROVISION] {
        let folder = mounted_config(values);
        let config = config::load(&folder.path().join("spotlevel.yaml")).unwrap();
        let settings = &config.settings;
        assert_eq!(settings.cluster.namespace.0.as_str(), NAMESPACE);
        assert_eq!(settings.provisioner.enabled, values == PROVISION);
        assert!(settings.state.config_map.is_some());
        assert_eq!(config.pools.len(), if values.contains(&POOLS) { 2 } else { 0 });
        assert!(!settings.probes.launch.enabled && !settings.cloudwatch.enabled);
    }
}

#[test]
#[ignore = "needs Helm"]
fn wrong_values_are_refused_with_their_fix() {
    for (value, words) in [
        ("--set=replica=3", "replica"),
        ("--set=image.repository=", "set image.repository"),
        ("--set-string=config.provisioner.enabled=no", "boolean"),
        ("--set=config.provisioner.enabled=true", "--set-file pools.NAME=FILE"),
        ("--set=config.listen=127.0.0.1:80", "the chart sets config.listen"),
        ("--set=config.cluster.namespace=other", "--namespace"),
        (r"--set=pools.a=x,pools.a\.yaml=y", "rename one"),
    ] {
        let refused = finish(&mut helm("template", &[value]));
        assert_eq!(refused.code, Some(1), "{value}");
        assert_has_all(&refused.stderr, &[words]);
    }
}

#[test]
#[ignore = "needs Helm"]
fn the_chart_can_carry_the_alerts_and_dashboards() {
    let objects = render(&[
        "--set=serviceMonitor.enabled=true,serviceMonitor.labels.release=watcher,dashboards.enabled=true",
        "--set=prometheusRule.enabled=true,prometheusRule.runbookUrl=https://wiki.invalid/runbook",
    ]);
    let monitor = object(&objects, "ServiceMonitor", "spotlevel");
    let service = object(&objects, "Service", "spotlevel");
    assert_eq!(monitor["metadata"]["labels"]["release"], "watcher");
    assert_eq!(monitor["spec"]["endpoints"][0]["port"], service["spec"]["ports"][0]["name"]);

    let rules = &object(&objects, "PrometheusRule", "spotlevel")["spec"]["groups"][0]["rules"];
    let expected =
        json!(alerts::rules()).to_string().replace("docs/runbook.md", "https://wiki.invalid/runbook");
    assert_eq!(*rules, expected.parse::<Value>().unwrap());

    let files = object(&objects, "ConfigMap", "spotlevel-dashboards")["data"].as_object().unwrap();
    let shipped: Vec<Value> = files.values().map(|text| text.as_str().unwrap().parse().unwrap()).collect();
    assert!(super::dashboards::dashboards().iter().all(|dashboard| shipped.contains(dashboard)));
}

#[test]
#[ignore = "needs Helm"]
fn no_config_map_holds_the_pools_and_the_daemon_always_has_a_token() {
    for (values, secret) in [(PROVISION, "spotlevel-token"), (&["--set=tokenSecret=mine"], "mine")] {
        let objects = render(values);
        assert!(objects.iter().all(|object| object["kind"] != "ConfigMap"));
        let pod = &object(&objects, "Deployment", "spotlevel")["spec"]["template"]["spec"];
        let named = |list: &Value, name: &str| items(list).find(|it| it["name"] == name).unwrap().clone();
        let container = &pod["containers"][0];
        let folder = named(&container["volumeMounts"], "token")["mountPath"].as_str().unwrap().to_owned();
        assert_eq!(named(&container["env"], "SPOTLEVEL_TOKEN_FILE")["value"], format!("{folder}/token"));
        assert_eq!(named(&pod["volumes"], "token")["secret"]["secretName"], secret);
        assert_eq!(objects.iter().any(|it| it["metadata"]["name"] == "spotlevel-token"), secret != "mine");
    }
}

/// There is no kubelet, so this runs the hook's command as its pod would, and reports how it ended.
fn uninstall(plane: &ControlPlane, run_hook: impl FnOnce(Vec<&str>) -> Finished) -> (Finished, Finished) {
    let mut helm = isolated(tool("helm"));
    helm.env("KUBECONFIG", plane.admin_kubeconfig()).args(["uninstall", "spotlevel", "-n", "kube-system"]);
    let helm = std::thread::spawn(move || finish(&mut helm));
    let pods = "/api/v1/namespaces/kube-system/pods";
    let pod = eventually("the hook's pod", || {
        let of_hook = plane.list(&format!("{pods}?labelSelector=job-name"));
        of_hook.into_iter().find(|pod| pod["status"]["phase"] == "Pending")
    });
    assert_eq!(pod["spec"]["serviceAccountName"], "spotlevel");
    let arguments = items(&pod["spec"]["containers"][0]["args"]).map(|it| it.as_str().unwrap());
    let hook = run_hook(arguments.map(|it| it.trim_start_matches("/etc/spotlevel/")).collect());
    let status = json!({"status": {"phase": if hook.code == Some(0) { "Succeeded" } else { "Failed" }}});
    plane.call("PATCH", &format!("{pods}/{}/status", pod["metadata"]["name"].as_str().unwrap()), &status);
    (hook, helm.join().unwrap())
}

#[test]
#[ignore = "needs Helm and a Kubernetes control plane"]
fn uninstalling_fails_while_a_node_or_an_instance_is_ours_and_a_second_provisioner_is_refused() {
    let (plane, wire) = (ControlPlane::start(), Wire::in_region("eu-south-1"));
    let values = [PROVISION, &["--namespace=kube-system"]].concat();
    let as_admin = |helm: &mut Command| finish(helm.env("KUBECONFIG", plane.admin_kubeconfig()));
    let token = || plane.get("/api/v1/namespaces/kube-system/secrets/spotlevel-token")["data"].take();
    as_admin(&mut helm("install", &values)).success();
    let first_token = token();
    let second = as_admin(&mut helm_release("install", "second", &values));
    assert_has_all(&second.stderr, &["the release spotlevel already provisions"]);

    let (folder, kubeconfig) = (mounted_config(&values), plane.kubeconfig_of("spotlevel"));
    let run_hook = |arguments: Vec<&str>| {
        finish(wire.spotlevel().current_dir(&folder).env("KUBECONFIG", &kubeconfig).args(arguments))
    };
    let is_refused = |words: &str| {
        let (hook, helm) = uninstall(&plane, run_hook);
        assert_has_all(&hook.stderr, &[words, "spotlevel retire --namespace kube-system"]);
        assert_has_all(&helm.stderr, &["retire-nodes-first"]);
        assert_eq!((hook.code, helm.code), (Some(1), Some(1)));
        plane.kubectl("-n kube-system get deployment spotlevel");
    };
    plane.apply(&ready_node("ours", "a", "spotlevel/pool").to_string());
    is_refused("Nodes (1) or instances (0)");

    // As the manual says to go on after a refusal.
    let mut rollback = isolated(tool("helm"));
    as_admin(rollback.args(["rollback", "spotlevel", "1", "-n", "kube-system"])).success();
    as_admin(&mut helm("upgrade", &values)).success();
    assert_eq!(token(), first_token);

    plane.kubectl("delete node ours");
    let instance = plane
        .block_on(wire.region.launch(&FleetRequest { count: 1, ..crate::aws::fleet("one") }))
        .unwrap()
        .launched
        .remove(0)
        .0;
    eventually("the instance to be listed", || {
        run_hook(vec!["retire", "--check", "-c", "spotlevel.yaml"]).stderr.contains("(1)").then_some(())
    });
    is_refused(instance.as_str());

    plane.block_on(wire.region.terminate(&[instance], Shutdown::Immediate)).unwrap();
    uninstall(&plane, run_hook).1.success();
    assert_eq!(plane.kubectl("-n kube-system get deployment spotlevel --ignore-not-found"), "");
}

#[test]
#[ignore = "needs Helm and a Kubernetes control plane"]
fn pods_may_be_deleted_only_for_a_termination_grace_period_and_a_live_check_agrees() {
    let plane = ControlPlane::start();
    let plain = [PROVISION, &["--namespace=kube-system"]].concat();
    let forceful = [&plain[..], &["--set-file=pools.spot=tests/inputs/every-karpenter-field.yaml"]].concat();
    let grants_delete = |values| {
        let rules = object(&render(values), "ClusterRole", "spotlevel")["rules"].clone();
        items(&rules).any(|rule| rule["resources"] == json!(["pods"]) && rule["verbs"] == json!(["delete"]))
    };
    assert_eq!((grants_delete(&plain), grants_delete(&forceful)), (false, true));

    let (kubeconfig, wire) =
        (plane.install_chart_rights(ChartMode::Provision), Wire::in_region("eu-south-1"));
    let folder = mounted_config(&plain);
    let lacks_delete = || {
        let mut check = wire.spotlevel();
        check.current_dir(&folder).env("KUBECONFIG", &kubeconfig).args([
            "check",
            "--live",
            "-c",
            "spotlevel.yaml",
        ]);
        finish(&mut check).stderr.contains("delete pods")
    };
    assert!(!lacks_delete());
    let pools = folder.path().join("pools.spot.yaml");
    let text = std::fs::read_to_string(&pools).unwrap();
    let period = "      terminationGracePeriod: 1h\n      requirements:";
    std::fs::write(pools, text.replace("      requirements:", period)).unwrap();
    assert!(lacks_delete());
}

pub fn ready_node(name: &str, zone: &str, extra_label: &str) -> Value {
    let labels = json!({
        "kubernetes.io/os": "linux", "kubernetes.io/hostname": name, "topology.kubernetes.io/zone": zone,
        extra_label: "spot",
    });
    let room = json!({"cpu": "4", "memory": "16Gi", "pods": "50"});
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

#[test]
#[ignore = "needs Helm and a Kubernetes control plane"]
fn a_real_cluster_takes_the_chart_spreads_its_pods_and_grants_each_mode_only_its_rights() {
    let plane = ControlPlane::start();
    let kubectl = |arguments: &str| {
        let mut kubectl = isolated(tool("kubectl"));
        finish(
            kubectl
                .env("KUBECONFIG", plane.admin_kubeconfig())
                .args(["-n", NAMESPACE])
                .args(arguments.split(' ')),
        )
    };
    let install = |values: &[&str]| {
        finish(helm("upgrade", values).arg("--install").env("KUBECONFIG", plane.admin_kubeconfig()))
            .success();
    };
    kubectl(&format!("create namespace {NAMESPACE}")).success();
    kubectl(&format!("label namespace {NAMESPACE} pod-security.kubernetes.io/enforce=restricted")).success();
    let nodes =
        [("a1", "a", "group"), ("a2", "a", "group"), ("b1", "b", "group"), ("ours", "c", "spotlevel/pool")];
    plane.apply(&nodes.map(|(name, zone, label)| ready_node(name, zone, label)).iter().join("\n"));

    install(OBSERVE);
    let zones = eventually("both pods to be scheduled", || {
        let pods = kubectl("get pods -o json").json();
        let hosts = items(&pods["items"]).filter_map(|pod| pod["spec"]["nodeName"].as_str()).collect_vec();
        (hosts.len() == 2).then(|| hosts.iter().map(|host| host[..1].to_owned()).collect::<BTreeSet<_>>())
    });
    assert_eq!(zones.iter().join(" "), "a b");

    let asked = [
        "watch configmaps/spotlevel-brakes",
        "watch nodes",
        "watch pods -A",
        "patch leases/spotlevel",
        "patch configmaps/spotlevel-state",
        "patch configmaps/spotlevel-intents",
        "delete nodes",
        "patch configmaps/spotlevel-brakes",
        "get secrets",
    ];
    for (values, granted) in [
        (NO_CLUSTER, "yes no no yes yes no no no no"),
        (OBSERVE, "yes yes no yes yes no no no no"),
        (DRY_RUN, "yes yes yes no no no no no no"),
        (PROVISION, "yes yes yes yes yes yes yes no no"),
    ] {
        install(values);
        let answer =
            |right| kubectl(&format!("auth can-i --as system:serviceaccount:{NAMESPACE}:spotlevel {right}"));
        eventually(&format!("the rights of {values:?}"), || {
            (asked.iter().map(|right| answer(right).stdout.trim().to_owned()).join(" ") == granted)
                .then_some(())
        });
    }
    assert_eq!(
        kubectl("get configmap spotlevel-brakes").code,
        Some(1),
        "an upgrade would release the brakes"
    );
}

#[test]
#[ignore = "needs Helm and a Kubernetes control plane"]
fn of_two_replicas_as_the_chart_runs_them_one_exports_scores_and_both_show_its_status() {
    let (plane, wire) = (ControlPlane::start(), Wire::in_region("eu-south-1"));
    let kubeconfig = plane.install_chart_rights(ChartMode::Observe);
    let folder = mounted_config(&[CLUSTER, "--namespace=kube-system"]);
    std::fs::write(folder.path().join("token"), "secret").unwrap();
    let addresses = [free_address(), free_address()];
    let _replicas = addresses.map(|address| {
        let mut replica = wire.spotlevel();
        replica.env("SPOTLEVEL_TOKEN_FILE", folder.path().join("token"));
        replica.current_dir(&folder).env("KUBECONFIG", &kubeconfig).env("SPOTLEVEL_ADVERTISE", "127.0.0.1");
        Running::start(replica.args(["run", "--config", "spotlevel.yaml", "--listen", &address.to_string()]))
    });

    for address in addresses {
        eventually("the replica to be ready", || http_get(address, "/-/ready"));
        eventually("the leader's weights", || {
            let status = finish(spotlevel().args(["status", "--addr", &address.to_string()]));
            status.stdout.contains("Spot weights").then_some(())
        });
    }
    eventually("scores from one replica alone", || {
        let metrics = addresses.iter().filter_map(|&address| http_get(address, "/metrics")).collect_vec();
        let count = |text| metrics.iter().filter(|metrics| metrics.contains(text)).count();
        (count("\nspotlevel_placement_score{") == 1 && count("\nspotlevel_leader 0") == 1).then_some(())
    });
    assert!(wire.changes().is_empty(), "{:?}", wire.changes());
}
