//! The main job: 160 ARM64 pods, one Spot pool for each zone, and no spread rule.

use spotlevel_core::model::{Arch, labels};
use spotlevel_engine::cloud::Purpose;
use spotlevel_sim::{Offerings, SimInstance};

use super::{
    fixtures::{PODS, ZONE_A, ZONE_B, protect_web},
    rig::{Daemon, Rig, all_run, is_level, provisioning, read_input, throughout, timed, vcpus_by_zone},
};
use crate::support::{
    kube::{ChartMode, NODES},
    process::eventually,
};

fn two_zone_pools() -> String {
    read_input("two-zone-pools.yaml")
}

/// At most 1.35 times the vCPUs that the pods request.
fn is_thrifty(instances: &[SimInstance], pods: u32) -> bool {
    100 * vcpus_by_zone(instances).iter().sum::<u32>() <= 135 * pods
}

/// Scales up from nothing, and checks the outcome against the API server and the region.
fn provision_160(rig: &Rig, pools: &str) -> Daemon {
    rig.configure(&provisioning(), pools);
    let daemon = rig.daemon("");
    rig.deploy(160);
    timed("160 pods to run", || rig.kubelets.inspect(|cluster| all_run(cluster, 160)));

    let (pods, nodes) = (rig.plane.list(PODS), rig.plane.list(NODES));
    assert_eq!(pods.iter().filter(|pod| pod["spec"]["nodeName"].is_string()).count(), 160);
    assert!(nodes.iter().all(|node| node["metadata"]["labels"][labels::ARCH] == "arm64"));
    throughout(5, "no pod is provisioned for twice", || is_thrifty(&rig.launched(), 160));
    let launched = rig.launched();
    println!("{} nodes, with {:?} vCPUs by zone", launched.len(), vcpus_by_zone(&launched));
    assert!(launched.iter().all(|instance| instance.instance_type.arch == Arch::Arm64));
    assert!(is_level(&launched), "{:?}", vcpus_by_zone(&launched));
    rig.assert_the_chart_grants_enough();
    daemon
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn the_zones_fill_evenly_and_stay_level_down_to_half_the_pods_within_a_budget() {
    let rig = Rig::start(ChartMode::Provision);
    let mut daemon = provision_160(&rig, &two_zone_pools());

    protect_web(&rig.plane, 76);
    rig.kubelets.take_fewest_ready();
    rig.deploy(80);
    // The pools' budgets let only a tenth of the nodes go at a time.
    while !is_thrifty(&rig.live(), 80) {
        let before = rig.live().len();
        eventually("another spare node to go", || (rig.live().len() < before).then_some(()));
    }
    rig.until("the last drains to end", |cluster| {
        all_run(cluster, 80) && cluster.nodes.values().all(|node| !node.cordoned && node.taints.is_empty())
    });
    let (live, fewest) = (rig.live(), rig.kubelets.take_fewest_ready());
    println!(
        "{:?} vCPUs by zone are left, and never fewer than {fewest} pods were Ready",
        vcpus_by_zone(&live)
    );
    assert!(is_level(&live), "{:?}", vcpus_by_zone(&live));
    assert!(fewest >= 76, "only {fewest} pods were Ready");

    let calls = rig.plane.calls_by("spotlevel");
    assert!(calls.iter().any(|call| call.path.contains("/eviction") && call.code == 201));
    assert!(!calls.iter().any(|call| call.verb == "delete" && call.path.contains("/pods/")));
    assert!(daemon.process.sigterm().success());
    rig.assert_the_chart_grants_enough();
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn swapping_the_pools_names_changes_nothing() {
    let swapped = two_zone_pools().replace("az-a", "az-?").replace("az-b", "az-a").replace("az-?", "az-b");
    provision_160(&Rig::start(ChartMode::Provision), &swapped);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn swapping_the_pools_order_changes_nothing() {
    let pools = two_zone_pools();
    let (first, second) = pools.split_once("---\n").unwrap();
    provision_160(&Rig::start(ChartMode::Provision), &format!("{second}---\n{first}"));
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_cheaper_zone_gets_no_more_than_its_share() {
    let rig = Rig::start(ChartMode::Provision);
    rig.wire.region.scale_spot_prices(&ZONE_B.into(), 0.85);
    provision_160(&rig, &two_zone_pools());
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_zone_without_arm64_loses_only_that_weight_and_stops_costing_launches() {
    let rig = Rig::start(ChartMode::Provision);
    let mut config = provisioning();
    config["probes"] =
        serde_json::json!({"scoreInterval": "5s", "launch": {"enabled": true, "interval": "5s"}});
    rig.configure(&config, &two_zone_pools());
    let daemon = rig.daemon("");
    let weight = |zone, arch| daemon.metric("spotlevel_zone_weight", &[zone, arch]).unwrap_or(0.0);
    timed("healthy weights", || weight(ZONE_A, "arm64") > 0.7 && weight(ZONE_A, "amd64") > 0.7);
    let amd64_before = weight(ZONE_A, "amd64");

    rig.wire.region.set_depth(&Offerings::spot_in(ZONE_A).arch(Arch::Arm64), Some(0));
    timed("failed probes to lower the weight", || {
        let failed =
            daemon.metric("spotlevel_launch_failures_total", &[ZONE_A, "arm64", "probe", "capacity"]);
        failed > Some(0.0) && weight(ZONE_A, "arm64") < 0.3
    });
    let weights =
        [(ZONE_A, "arm64"), (ZONE_A, "amd64"), (ZONE_B, "arm64")].map(|(zone, arch)| weight(zone, arch));
    println!("arm64 and amd64 there, and arm64 elsewhere: {weights:.2?}; amd64 was {amd64_before:.2}");
    assert!(weights[1] > amd64_before - 0.05 && weights[2] > 0.7, "{weights:?}");

    let wasted = || {
        let fleets = rig.wire.region.calls().into_iter().filter_map(|call| call.fleet);
        fleets.filter(|it| it.ownership.purpose == Purpose::Node && it.zone.as_str() == ZONE_A).count()
    };
    rig.deploy(120);
    rig.until_running(120);
    let at_first = wasted();
    rig.deploy(160);
    rig.until_running(160);
    println!("fleets sent to the dry zone: {at_first} in the first scale-up, {} in all", wasted());
    assert!(at_first <= 3, "{at_first}");
    assert_eq!(wasted(), at_first);
    assert_eq!(vcpus_by_zone(&rig.launched())[0], 0);
}
