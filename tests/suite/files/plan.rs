use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Folder, assert_has, column, node_pool, text_of};
use crate::support::{process::finish, wire::Wire};

fn plan(content: &str, args: &[&str]) -> Value {
    finish(Folder::new().command_on("plan", content).args(["-o", "json"]).args(args)).json()
}

fn scale_up() -> String {
    ["two-zone-pools.yaml", "node-class.yaml", "arm64-160.yaml"].map(text_of).join("---\n")
}

fn vcpus_in(plan: &Value, zone: &str) -> u64 {
    let nodes = plan["nodes"].as_array().unwrap().iter();
    nodes.filter(|node| node["zone"] == zone).map(|node| node["vcpus"].as_u64().unwrap()).sum()
}

#[test]
fn equal_pools_give_two_spot_nodes_in_different_zones_whatever_they_are_called() {
    let text = text_of("equal-pools.yaml");
    for (spot, on_demand) in [("default", "on-demand"), ("zzz", "aaa"), ("on-demand", "default")] {
        let named = text
            .replace("\n  name: default", "\n  name: SPOT")
            .replace("\n  name: on-demand", &format!("\n  name: {on_demand}"));
        let nodes = &plan(&named.replace("SPOT", spot), &["--region", "eu-south-1"])["nodes"];
        assert_eq!(column(nodes, "capacityType"), ["spot", "spot"]);
        assert_eq!(column(nodes, "pool"), [spot, spot]);
        assert_ne!(nodes[0]["zone"], nodes[1]["zone"]);
        assert_has(column(nodes, "reason")[0].to_lowercase(), &["spot", nodes[0]["zone"].as_str().unwrap()]);
    }
}

#[test]
fn equal_pools_use_on_demand_when_spot_is_gone() {
    let nodes = &plan(&text_of("equal-pools.yaml"), &["--region", "eu-south-1", "--spot-outage"])["nodes"];
    assert_eq!(column(nodes, "capacityType"), ["on-demand", "on-demand"]);
    assert_ne!(nodes[0]["zone"], nodes[1]["zone"]);
}

#[test]
fn a_single_zone_group_plans_only_its_zone() {
    let report = plan(&text_of("single-zone-group.yaml"), &[]);
    assert_eq!(column(&report["nodes"], "zone"), ["us-west-2b"]);
    assert_eq!(report["nodes"][0]["pods"], json!(["default/db"]));

    let elsewhere =
        plan(&text_of("single-zone-group.yaml").replace("values: [us-west-2b]", "values: [us-west-2a]"), &[]);
    assert_eq!(column(&elsewhere["nodes"], "zone"), ["us-west-2b"], "only the group's minimum");
    assert_eq!(column(&elsewhere["unschedulable"], "reason"), ["volume"]);
}

#[test]
fn a_scale_up_names_every_replica_once_and_fills_the_zones_level() {
    let report = plan(&scale_up(), &[]);
    let nodes = report["nodes"].as_array().unwrap();
    let pods: Vec<_> = nodes
        .iter()
        .flat_map(|node| node["pods"].as_array().unwrap())
        .map(|it| it.as_str().unwrap().to_owned())
        .collect();
    assert_eq!(pods.len(), 160);
    assert_eq!(BTreeSet::from_iter(pods), (0..160).map(|nth| format!("default/web-{nth}")).collect());
    assert!(nodes.iter().all(|node| node["arch"] == "arm64" && node["instanceType"].is_string()));
    assert!(vcpus_in(&report, "eu-south-1a").abs_diff(vcpus_in(&report, "eu-south-1b")) <= 8);
    assert_eq!((&report["unschedulable"], &report["pricesModelled"]), (&json!([]), &json!(true)));
}

#[test]
fn existing_nodes_take_pods_and_count_toward_balance_and_limits() {
    let node = "apiVersion: v1
kind: Node
metadata:
  name: n1
  labels: {spotlevel/pool: standard-az-a, kubernetes.io/arch: arm64, topology.kubernetes.io/zone: eu-south-1a,
           node.kubernetes.io/instance-type: m6g.2xlarge, karpenter.sh/capacity-type: spot}
status:
  capacity: {cpu: 8, memory: 32Gi, pods: 58}
  allocatable: {cpu: 7910m, memory: 30Gi, pods: 58}
  conditions: [{type: Ready, status: 'True'}]
";
    let files = format!("{}---\n{node}", scale_up().replace("replicas: 160", "replicas: 10"));
    let report = plan(&files, &[]);
    assert_eq!(report["podsOnExistingNodes"], 7);
    assert_eq!(column(&report["nodes"], "zone"), ["eu-south-1b"]);

    let capped = plan(&files.replace("{cpu: 1000}", "{cpu: 8}").replace("replicas: 10", "replicas: 30"), &[]);
    assert_eq!((vcpus_in(&capped, "eu-south-1a"), vcpus_in(&capped, "eu-south-1b")), (0, 8));
    assert_eq!(column(&capped["unschedulable"], "reason")[0], "pool-limit");
}

#[test]
fn an_empty_file_and_a_plan_with_no_pod_each_draw_a_warning() {
    let folder = Folder::new();
    for nothing in ["", "# none\n---\n", "{apiVersion: v1, kind: List, items: []}"] {
        folder.write("web.yaml", nothing);
        let run = finish(folder.command_on("plan", text_of("two-zone-pools.yaml")).arg("web.yaml")).success();
        assert_has(run.stderr, &["web.yaml: holds no object", "no pod to plan for"]);
    }
}

#[test]
fn the_table_says_why_pods_wait_and_that_prices_are_modelled() {
    let files = scale_up().replace("cpu: \"1\"", "cpu: \"64\"");
    let run = finish(&mut Folder::new().command_on("plan", files)).success();
    assert_has(run.stdout, &["too-large", "and 159 more", "Prices are modelled"]);
}

#[test]
fn no_linux_pod_is_planned_on_a_windows_pool() {
    let pool = node_pool("{key: kubernetes.io/os, operator: In, values: [windows]}", "");
    let report = plan(&format!("{pool}---\n{}", text_of("arm64-160.yaml").replace("arm64", "amd64")), &[]);
    assert_eq!(report["nodes"], json!([]));
}

#[test]
fn a_live_plan_uses_the_accounts_prices_and_changes_nothing() {
    let wire = Wire::in_region("eu-south-1");
    wire.region.edit_market(|market| {
        market.spot.values_mut().flat_map(|it| it.values_mut()).for_each(|it| it.0 = 0.125)
    });
    let folder = Folder::new();
    let report = finish(
        wire.spotlevel()
            .args(["plan", "--live", "-o", "json", "-f"])
            .arg(folder.write("in.yaml", scale_up())),
    )
    .json();
    assert_eq!(
        (&report["pricesModelled"], &report["nodes"][0]["usdPerHour"]),
        (&json!(false), &json!(0.125))
    );
    assert_eq!(report["unschedulable"], json!([]));
    assert!(!wire.requests_for("ec2:GetSpotPlacementScores").is_empty());
    assert!(wire.changes().is_empty());
}

#[test]
fn a_custom_classs_last_disk_holds_the_pods() {
    let case = text_of("cases/custom-last-disk.yaml");
    let small = "  - {deviceName: /dev/xvda, ebs: {volumeSize: 30Gi}}\n";
    let small_first = case.replace("blockDeviceMappings:\n", &format!("blockDeviceMappings:\n{small}"));
    let small_last = case.replace("volumeType: gp3}\n", &format!("volumeType: gp3}}\n{small}"));
    let nodes = |text: String| column(&plan(&text, &["--region", "us-west-2"])["nodes"], "pool").len();
    assert_eq!([case, small_first, small_last].map(nodes), [1, 1, 0]);
}
