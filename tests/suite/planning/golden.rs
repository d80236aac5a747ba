//! Whole plans for the sample inputs, with their reasons. Prices are modelled.

use std::{fmt::Write, sync::Arc};

use itertools::Itertools;
use spotlevel_config as config;
use spotlevel_core::{catalogue::embedded_market, model::*, plan::*};

use super::helpers::*;
use crate::support::process::input;

fn read(region: &str, files: &[&str]) -> Snapshot {
    let inputs = config::read_inputs(&files.iter().map(|name| input(name)).collect_vec()).unwrap();
    Snapshot {
        cluster: Arc::new(inputs.objects.into_iter().collect()),
        pools: inputs.pools,
        market: Arc::new(embedded_market(&region.into()).unwrap()),
        ..Snapshot::default()
    }
}

fn render(plan: &Plan) -> String {
    let mut text = String::new();
    for node in &plan.nodes {
        let PlannedNode { zone, capacity_type, vcpus, reason, .. } = node;
        let (pods, types) = (node.pods.len(), node.types.iter().join(" "));
        writeln!(text, "{zone} {capacity_type}, {vcpus} vCPUs, {pods} pods: {types}\n  {reason}").unwrap();
    }
    for pod in &plan.waiting {
        writeln!(text, "{} waits ({}): {}", pod.pod, pod.reason, pod.message).unwrap();
    }
    text
}

#[test]
fn one_pool_a_zone_and_160_replicas() {
    let snapshot = read("eu-south-1", &["two-zone-pools.yaml", "node-class.yaml", "arm64-160.yaml"]);
    insta::assert_snapshot!(render(&checked(&snapshot)));
}

#[test]
fn equal_pools_give_two_spot_nodes_in_different_zones_whatever_they_are_called() {
    let mut snapshot = read("us-east-2", &["equal-pools.yaml", "node-class.yaml"]);
    insta::assert_snapshot!(render(&checked(&snapshot)));
    for name in ["a", "z"] {
        let spot = snapshot.pools.iter_mut().find(|pool| pool.capacity_types() == [CapacityType::Spot]);
        Arc::make_mut(spot.unwrap()).name = name.into();
        snapshot.pools.reverse();
        let plan = checked(&snapshot);
        assert_eq!((plan.nodes.len(), zones_used(&plan).len()), (2, 2));
        assert!(plan.nodes.iter().all(|node| node.capacity_type == CapacityType::Spot));
    }
}

#[test]
fn equal_pools_use_on_demand_when_spot_is_gone() {
    let mut snapshot = read("us-east-2", &["equal-pools.yaml", "node-class.yaml"]);
    ZONES.iter().for_each(|zone| dry_up(&mut snapshot, "default", zone));
    insta::assert_snapshot!(render(&checked(&snapshot)));
}

#[test]
fn a_node_group_kept_to_one_zone_launches_only_there() {
    let plan = checked(&read("us-west-2", &["single-zone-group.yaml"]));
    assert_eq!(plan.nodes.iter().map(|node| node.zone.as_str()).collect_vec(), ["us-west-2b"]);
    insta::assert_snapshot!(render(&plan));
}

#[test]
fn each_waiting_pod_is_told_the_cause_and_the_fix() {
    let tainted = Pool { taints: vec![Taint::no_schedule("gpu")], ..pool("gpu", &[(FAMILY, &["g4dn"])]) };
    let mut snapshot = cluster([pool("general", &[ARM, (CPU, &["4"])]), tainted]);
    let on = |key, value| PodSpec { node_selector: selector(key, &[value]), ..asking(100, 100) };
    snapshot.add(replicas("windows", 1, on(labels::OS, "windows")));
    snapshot.add(replicas("untolerating", 1, on(FAMILY, "g4dn")));
    snapshot.add(replicas("huge", 1, asking(100, 64 * 1024)));
    snapshot.add(replicas("in-b", 1, on(labels::ZONE, B)));
    snapshot.add(replicas("in-c", 1, on(labels::ZONE, C)));
    snapshot.add(replicas(
        "lonely",
        1,
        PodSpec { affinity: vec![term(labels::ZONE, "absent")], ..asking(1, 1) },
    ));
    dry_up(&mut snapshot, "general", B);
    snapshot.blocks.zones.insert(C.into(), Exclusion::Operator);
    insta::assert_snapshot!(render(&checked(&snapshot)));
}
