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

/// A full node with one pod of a ReplicaSet and one of a DaemonSet.
fn running_node(name: &str, zone: &str, capacity_type: &str) -> String {
    let room = json!({"cpu": "2", "memory": "8Gi", "pods": "29"});
    let labels = json!({
        "kubernetes.io/arch": "arm64", "topology.kubernetes.io/zone": zone, "karpenter.sh/capacity-type": capacity_type,
    });
    let node = json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    });
    let pod = |prefix: &str, owner: &str, cpu: &str| {
        let owners = json!([{"kind": owner, "name": prefix, "controller": true}]);
        json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("{prefix}-{name}"), "ownerReferences": owners},
            "spec": {"nodeName": name, "containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]},
        })
    };
    format!(
        "---\n{node}\n---\n{}\n---\n{}\n",
        pod("web", "ReplicaSet", "1500m"),
        pod("agent", "DaemonSet", "10m")
    )
}

#[test]
fn an_outage_takes_the_zones_nodes_and_their_pods_are_placed_again() {
    let requirements = "{key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}, \
        {key: topology.kubernetes.io/zone, operator: In, values: [eu-south-1a, eu-south-1b]}";
    let nodes =
        [("a1", "eu-south-1a", "spot"), ("a2", "eu-south-1a", "on-demand"), ("b1", "eu-south-1b", "spot")];
    let files = node_pool(requirements, "")
        + &nodes.map(|(name, zone, kind)| running_node(name, zone, kind)).concat();
    for (flags, lost, zone, capacity_type) in [
        ("--spot-outage eu-south-1a", &["a1"][..], "eu-south-1b", "spot"),
        ("--zone-outage eu-south-1a", &["a1", "a2"], "eu-south-1b", "spot"),
        ("--zone-outage eu-south-1b --spot-outage", &["a1", "b1"], "eu-south-1a", "on-demand"),
    ] {
        let report = plan(&files, &flags.split(' ').collect::<Vec<_>>());
        let displaced: BTreeSet<_> = lost.iter().map(|node| format!("default/web-{node}")).collect();
        assert_eq!(
            (&report["lostNodes"], &report["displacedPods"]),
            (&json!(lost), &json!(displaced)),
            "{flags}"
        );
        let new = report["nodes"].as_array().unwrap();
        let placed =
            new.iter().flat_map(|node| node["pods"].as_array().unwrap()).map(|it| it.as_str().unwrap());
        assert_eq!(placed.map(str::to_owned).collect::<BTreeSet<_>>(), displaced, "{flags}");
        assert!(
            new.iter().all(|node| node["zone"] == zone && node["capacityType"] == capacity_type),
            "{report}"
        );
    }
    assert_eq!(plan(&files, &[])["nodes"], json!([]));
    let nowhere = plan(&files, &["--zone-outage", "eu-south-1a,eu-south-1b"]);
    assert_eq!((column(&nowhere["unschedulable"], "pod").len(), &nowhere["nodes"]), (3, &json!([])));

    let refused = finish(Folder::new().command_on("plan", &files).args(["--zone-outage", "eu-south-1z"]));
    assert_eq!(refused.code, Some(2));
    assert_has(refused.stderr, &["--zone-outage", "eu-south-1a"]);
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
