//! Which architecture and types a node gets.

use std::sync::Arc;

use itertools::Itertools;
use spotlevel_core::{model::*, plan::*};

use super::helpers::*;

const PAIR: (&str, &[&str]) = (labels::INSTANCE_TYPE, &["c6g.xlarge", "c7g.xlarge"]);
const IN_A: (&str, &[&str]) = (labels::ZONE, &[A]);

fn set_price(snapshot: &mut Snapshot, zone: &str, name: &str, price: f64) {
    Arc::make_mut(&mut snapshot.market).spot.get_mut(zone).unwrap().insert(name.into(), UsdPerHour(price));
}

/// Pods that fill one node each, where c6g.xlarge is a tenth cheaper than c7g.xlarge.
fn two_types(pods: usize) -> Snapshot {
    let mut snapshot = cluster([pool("any", &[PAIR, IN_A])]);
    set_price(&mut snapshot, A, "c6g.xlarge", 0.09);
    set_price(&mut snapshot, A, "c7g.xlarge", 0.10);
    snapshot.add(replicas("web", pods, asking(3000, 1024)));
    snapshot
}

fn fleet(snapshot: &Snapshot) -> String {
    checked(snapshot).nodes[0].types.iter().join(" ")
}

#[test]
fn the_cheapest_type_comes_first_unless_another_does_more_work_for_the_dollar() {
    let mut snapshot = two_types(1);
    assert_eq!(fleet(&snapshot), "c6g.xlarge c7g.xlarge");
    snapshot.performance = Arc::new(Performance::from_rates([("c6g", 1.0), ("c7g", 1.25)]));
    assert_eq!(fleet(&snapshot), "c6g.xlarge c7g.xlarge", "requests are fixed");
    ask_for_fast_cores(&mut snapshot);
    assert_eq!(fleet(&snapshot), "c7g.xlarge c6g.xlarge");
    let reason = checked(&snapshot).nodes.remove(0).reason;
    assert!(reason.to_string().contains("1.25 work per vCPU, 50 per dollar"), "{reason}");
}

#[test]
fn the_pods_that_already_run_in_a_pool_decide_what_speed_is_worth_to_it() {
    for (follows_load, first) in [(false, "c6g.xlarge"), (true, "c7g.xlarge")] {
        let mut snapshot = two_types(0);
        snapshot.add(replicas("running", 9, PodSpec { follows_load, ..asking(3000, 1024) }));
        settle(&mut snapshot);
        snapshot.performance = Arc::new(Performance::from_rates([("c6g", 1.0), ("c7g", 1.5)]));
        snapshot.add(replicas("new", 1, asking(3000, 1024)));
        // Dear enough that it does not win only because the zone is crowded with c6g.
        set_price(&mut snapshot, A, "c7g.xlarge", 0.11);
        assert_eq!(checked(&snapshot).nodes[0].types[0].as_str(), first);
    }
}

#[test]
fn requests_are_met_in_real_vcpus_however_fast_they_are() {
    let mut snapshot = two_types(2);
    snapshot.performance = Arc::new(Performance::from_rates([("c6g", 1.0), ("c7g", 4.0)]));
    ask_for_fast_cores(&mut snapshot);
    assert_eq!(new_vcpus(&checked(&snapshot)), [8, 0, 0]);
}

#[test]
fn likely_failures_and_likely_reclaims_go_last_and_only_a_cool_down_forbids() {
    for risky in [
        Outlook { launch_chance: 0.1, ..Outlook::default() },
        Outlook { reclaim_rate: 0.5, ..Outlook::default() },
    ] {
        let mut snapshot = two_types(1);
        outlook(&mut snapshot, A, Arch::Arm64).types.insert("c6g.xlarge".into(), risky);
        assert_eq!(fleet(&snapshot), "c7g.xlarge c6g.xlarge");
        snapshot
            .blocks
            .offerings
            .insert(Offering::spot(&A.into(), &"c6g.xlarge".into()), FailureReason::Capacity);
        assert_eq!(fleet(&snapshot), "c7g.xlarge");
    }
}

#[test]
fn no_spot_offering_takes_much_more_than_half_of_a_zone() {
    let plan = checked(&two_types(20));
    let cheapest = plan.nodes.iter().filter(|node| node.types[0].as_str() == "c6g.xlarge").count();
    assert!((10..=11).contains(&cheapest), "{cheapest}");
    assert!(plan.nodes.iter().any(|node| node.reason.instance_type.crowded == Some("c6g.xlarge".into())));
}

#[test]
fn a_fleet_offers_up_to_twenty_types_and_none_much_dearer_than_the_first() {
    let mut snapshot = snapshot([pool("any", &[(labels::ARCH, &["amd64"])])]);
    snapshot.add(replicas("web", 1, asking(3000, 10_000)));
    let node = &checked(&snapshot).nodes[0];
    let price = |name| snapshot.market.price(&Offering::spot(&node.zone, name)).unwrap().0;
    assert!((10..=20).contains(&node.types.len()), "{:?}", node.types);
    assert!(node.types.iter().all(|name| price(name) <= 1.4 * price(&node.types[0])));
}

#[test]
fn min_values_bring_in_dearer_types_or_keep_a_pod_waiting() {
    let mut snapshot = two_types(1);
    set_price(&mut snapshot, A, "c7g.xlarge", 0.5);
    assert_eq!(fleet(&snapshot), "c6g.xlarge");
    Arc::make_mut(&mut snapshot.pools[0]).min_values.insert(FAMILY.into(), 2);
    assert_eq!(fleet(&snapshot), "c6g.xlarge c7g.xlarge");
    snapshot.add(replicas(
        "web",
        1,
        PodSpec { node_selector: selector(FAMILY, &["c6g"]), ..asking(100, 100) },
    ));
    assert_waits(&checked(&snapshot), WaitReason::NoMatchingPool, "minValues");
}

#[test]
fn the_architecture_is_chosen_by_cost_across_zones_not_zone_by_zone() {
    let mut snapshot = cluster([pool("any", &[(labels::INSTANCE_TYPE, &["c6g.xlarge", "c6i.xlarge"])])]);
    for (zone, x86) in [(A, 0.09), (B, 0.13), (C, 0.13)] {
        set_price(&mut snapshot, zone, "c6g.xlarge", 0.10);
        set_price(&mut snapshot, zone, "c6i.xlarge", x86);
    }
    snapshot.add(replicas("web", 6, asking(3000, 1024)));
    let arches = |snapshot: &Snapshot| checked(snapshot).nodes.iter().map(|it| it.arch).dedup().collect_vec();
    assert_eq!((arches(&snapshot), new_vcpus(&checked(&snapshot))), (vec![Arch::Arm64], [8, 8, 8]));
    snapshot.performance = Arc::new(Performance::from_rates([("c6g", 1.0), ("c6i", 1.5)]));
    ask_for_fast_cores(&mut snapshot);
    assert_eq!(arches(&snapshot), [Arch::Amd64]);
}

#[test]
fn neither_price_nor_weight_overrides_an_architecture_selector() {
    let mut snapshot = cluster([pool("any", &[])]);
    ZONES.iter().for_each(|zone| outlook(&mut snapshot, zone, Arch::Amd64).untried.launch_chance = 0.1);
    snapshot.add(replicas(
        "web",
        9,
        PodSpec { node_selector: selector(labels::ARCH, &["amd64"]), ..asking(1000, 100) },
    ));
    let plan = checked(&snapshot);
    assert!(plan.waiting.is_empty() && plan.nodes.iter().all(|node| node.arch == Arch::Amd64));
}

#[test]
fn only_architectures_that_the_class_has_an_image_for_are_launched() {
    let mut snapshot = cluster([pool("any", &[])]);
    resolve(&mut snapshot, &[("a", A, 1000)]);
    Arc::make_mut(snapshot.classes.get_mut("default").unwrap()).images.retain(|it| it.arch == Arch::Amd64);
    snapshot.add(replicas("web", 1, asking(1000, 100)));
    snapshot.add(replicas(
        "arm",
        1,
        PodSpec { node_selector: selector(labels::ARCH, &["arm64"]), ..asking(100, 100) },
    ));
    let plan = checked(&snapshot);
    assert_eq!(plan.nodes[0].arch, Arch::Amd64);
    assert_waits(&plan, WaitReason::PoolBlocked, "no image");
}

#[test]
fn only_types_that_the_zone_offers_are_launched() {
    let mut snapshot = two_types(1);
    let catalogue = Arc::make_mut(&mut Arc::make_mut(&mut snapshot.market).catalogue);
    catalogue.offered.get_mut(A).unwrap().remove("c6g.xlarge");
    assert_eq!(fleet(&snapshot), "c7g.xlarge");
}

#[test]
fn burstable_metal_and_gpu_types_are_used_only_when_needed_or_named() {
    let bargains = ["t3.xlarge", "g4dn.xlarge", "c6i.metal"];
    let planned = |requirements: &[(&str, &[&str])], spec: PodSpec| {
        let mut snapshot =
            cluster([pool("any", &[requirements, &[IN_A, (labels::ARCH, &["amd64"])]].concat())]);
        bargains.iter().for_each(|name| set_price(&mut snapshot, A, name, 0.001));
        snapshot.add(replicas("web", 1, spec));
        checked(&snapshot).nodes.remove(0)
    };
    let plain = planned(&[], asking(3000, 100));
    assert!(plain.types.iter().all(|name| !bargains.contains(&name.as_str())), "{:?}", plain.types);
    assert_eq!(planned(&[(FAMILY, &["t3", "c6i"])], asking(3000, 100)).types[0].as_str(), "t3.xlarge");
    let huge = planned(&[], asking(100_000, 100));
    assert!(huge.types[0].as_str() == "c6i.metal" && huge.reason.instance_type.special);
    let mut trainer = asking(1000, 100);
    trainer.requests.set("nvidia.com/gpu", 1);
    assert_eq!(planned(&[], trainer).types[0].as_str(), "g4dn.xlarge");
}

#[test]
fn a_pod_that_requests_nothing_gets_a_node_with_some_memory_if_there_is_one() {
    for (allowed, expected) in [(&["t3.nano", "t3.micro"][..], "t3.micro"), (&["t3.nano"], "t3.nano")] {
        let mut snapshot = cluster([pool("any", &[(labels::INSTANCE_TYPE, allowed)])]);
        snapshot.add(replicas("web", 1, asking(0, 0)));
        assert_eq!(fleet(&snapshot), expected);
    }
}

#[test]
fn plain_pods_fill_a_gpu_nodes_spare_room_but_do_not_enlarge_it() {
    let mut snapshot = cluster([pool("any", &[(labels::ARCH, &["amd64"])])]);
    let mut trainer = asking(1000, 1024);
    trainer.requests.set("nvidia.com/gpu", 1);
    snapshot.add([replicas("trainer", 1, trainer), replicas("web", 60, asking(1000, 1024))].concat());
    let plan = checked(&snapshot);
    let with_gpu = plan.nodes.iter().filter(|node| node.types[0].family() == "g4dn");
    assert_eq!(with_gpu.map(|node| (node.vcpus, node.pods.len())).collect_vec(), [(4, 3)]);
}

#[test]
fn a_spot_quota_sends_pods_to_on_demand_or_is_named() {
    let mut snapshot = two_types(1);
    snapshot.blocks.quotas.insert((QuotaClass::Standard, CapacityType::Spot));
    assert_waits(&checked(&snapshot), WaitReason::Quota, "spot vCPU quota");
    snapshot.pools = vec![Arc::new(pool("any", &[PAIR, EITHER_CAPACITY]))];
    assert_eq!(checked(&snapshot).nodes[0].capacity_type, CapacityType::OnDemand);
}
