//! Pods' rules about nodes and about each other.

use itertools::Itertools;
use spotlevel_core::{model::*, plan::*};

use super::helpers::*;

fn running(count: usize, spec: PodSpec) -> Snapshot {
    let mut snapshot = cluster([pool("any", &[ARM])]);
    snapshot.add(replicas("web", count, spec));
    snapshot
}

fn spreading(key: &str, hard: bool) -> PodSpec {
    PodSpec { spread: vec![spread(key, "web", hard)], ..asking(500, 512) }
}

#[test]
fn a_node_preference_is_met_while_it_can_be_and_then_dropped() {
    let prefer = |strength, term| Preference { strength, term };
    let preferred_nodes =
        vec![prefer(10, selector(labels::ZONE, &[B])), prefer(5, selector(FAMILY, &["r6g"]))];
    let mut snapshot = running(6, PodSpec { preferred_nodes, ..asking(1000, 512) });
    let places = |plan: Plan| {
        plan.nodes.iter().map(|it| format!("{} {}", it.zone, it.types[0].family())).collect_vec()
    };
    assert!(places(checked(&snapshot)).iter().all(|place| place == "us-east-2b r6g"));
    dry_up(&mut snapshot, "any", B);
    let plan = checked(&snapshot);
    assert!(plan.waiting.is_empty() && places(plan).iter().all(|place| place.ends_with("r6g")));
}

#[test]
fn a_pod_that_names_a_node_gets_no_new_one() {
    let snapshot =
        running(1, PodSpec { node_affinity: vec![selector("metadata.name", &["gone"])], ..asking(1, 1) });
    assert_waits(&checked(&snapshot), WaitReason::NoMatchingPool, "metadata.name In [gone]");
}

#[test]
fn spread_by_zone_is_packed_as_tightly_as_no_rule_at_all() {
    let (free, tied) = (running(150, asking(500, 512)), running(150, spreading(labels::ZONE, true)));
    let plan = checked(&tied);
    assert_eq!(new_pods(&plan), [50, 50, 50]);
    assert!(hourly_cost(&tied, &plan) <= 1.1 * hourly_cost(&free, &checked(&free)));
}

#[test]
fn soft_spread_goes_round_a_dry_zone() {
    let mut snapshot = running(6, spreading(labels::ZONE, false));
    assert_eq!(new_pods(&checked(&snapshot)), [2, 2, 2]);
    snapshot.apply(full_node("survivor", C, 4).into());
    dry_up(&mut snapshot, "any", C);
    assert_eq!(new_pods(&checked(&snapshot)), [3, 3, 0]);
}

#[test]
fn hard_spread_waits_for_a_dry_zone_only_while_that_has_nodes() {
    let mut snapshot = running(6, spreading(labels::ZONE, true));
    dry_up(&mut snapshot, "any", C);
    assert_eq!(new_pods(&checked(&snapshot)), [3, 3, 0]);
    snapshot.apply(full_node("survivor", C, 4).into());
    let plan = checked(&snapshot);
    assert_eq!((new_pods(&plan), plan.waiting.len()), ([1, 1, 0], 4));
    assert_waits(&plan, WaitReason::Topology, "only nodes in us-east-2c, but EC2 has no spot capacity");
}

#[test]
fn hard_spread_uses_the_room_in_a_dry_zone() {
    let mut snapshot = running(30, spreading(labels::ZONE, true));
    dry_up(&mut snapshot, "any", C);
    [(A, 0), (B, 0), (C, 16)]
        .iter()
        .for_each(|(zone, vcpus)| snapshot.apply(foreign_node(zone, zone, *vcpus).into()));
    let plan = checked(&snapshot);
    assert_eq!((new_pods(&plan), plan.expected.len()), ([10, 10, 0], 10));
    assert!(plan.nodes.len() <= 4);
}

#[test]
fn spread_works_on_any_label_that_the_pools_define() {
    let pools =
        [pool("spot", &[("share", &["2", "3", "4"])]), pool("steady", &[ON_DEMAND, ("share", &["1"])])];
    for (key, hard, on_demand) in [("share", true, 3), ("share", false, 3), (labels::CAPACITY_TYPE, true, 6)]
    {
        let mut snapshot = cluster(pools.clone());
        snapshot.add(replicas("web", 12, spreading(key, hard)));
        let plan = checked(&snapshot);
        let steady = plan.nodes.iter().filter(|node| node.pool.as_str() == "steady");
        assert_eq!(steady.map(|node| node.pods.len()).sum::<usize>(), on_demand, "{key}");
    }
    let plan = checked(&running(6, spreading(FAMILY, true)));
    assert_eq!(plan.nodes.iter().flat_map(|node| &node.types).map(TypeName::family).unique().count(), 3);
    assert_waits(&checked(&running(1, spreading("rack", true))), WaitReason::Topology, "spread by rack");
}

#[test]
fn too_few_domains_hold_a_spread_at_its_skew() {
    let rule = Spread { min_domains: Some(4), ..spread(labels::ZONE, "web", true) };
    let plan = checked(&running(5, PodSpec { spread: vec![rule], ..asking(100, 100) }));
    assert_eq!((new_pods(&plan), sole_wait(&plan).0), ([1, 1, 1], WaitReason::Topology));
}

#[test]
fn host_anti_affinity_host_spread_and_host_ports_each_take_a_node_a_pod() {
    let port = HostPort { port: 80, protocol: "TCP".into(), address: None };
    for spec in [
        PodSpec { anti_affinity: vec![term(labels::HOSTNAME, "web")], ..asking(100, 100) },
        spreading(labels::HOSTNAME, true),
        PodSpec { host_ports: vec![port], ..asking(100, 100) },
    ] {
        let plan = checked(&running(6, spec));
        assert_eq!((plan.nodes.len(), new_pods(&plan)), (6, [2, 2, 2]));
    }
}

#[test]
fn a_preference_for_separate_hosts_gets_a_node_a_zone_and_no_more() {
    let preferred_anti_affinity = vec![Preference { strength: 100, term: term(labels::HOSTNAME, "web") }];
    let plan = checked(&running(12, PodSpec { preferred_anti_affinity, ..asking(100, 100) }));
    assert_eq!((plan.nodes.len(), new_pods(&plan)), (3, [4, 4, 4]));
}

#[test]
fn a_port_that_a_daemon_set_holds_is_named() {
    let host_ports = vec![HostPort { port: 9100, protocol: "TCP".into(), address: None }];
    let mut snapshot = running(1, PodSpec { host_ports: host_ports.clone(), ..asking(100, 100) });
    snapshot.apply(daemon_set("exporter", PodSpec { host_ports, ..asking(0, 0) }));
    assert_waits(&checked(&snapshot), WaitReason::Topology, "kube-system/exporter");
}

#[test]
fn zonal_anti_affinity_leaves_the_fourth_pod_waiting_and_binds_pods_that_do_not_state_it() {
    let plan =
        checked(&running(4, PodSpec { anti_affinity: vec![term(labels::ZONE, "web")], ..asking(100, 100) }));
    assert_eq!(new_pods(&plan), [1, 1, 1]);
    assert_waits(&plan, WaitReason::Topology, "anti-affinity by topology.kubernetes.io/zone");

    let mut snapshot = running(30, asking(1000, 100));
    let hermit = PodSpec { anti_affinity: vec![term(labels::ZONE, "web")], ..asking(0, 0) };
    snapshot.apply(full_node("n", A, 1).into());
    snapshot.add(placed(replicas("hermit", 1, hermit), Placement::Bound("n".into())));
    assert_eq!(zones_used(&checked(&snapshot)), [B, C]);
}

#[test]
fn affine_pods_follow_pods_that_are_planned_in_the_same_round() {
    for key in [labels::HOSTNAME, labels::ZONE] {
        let mut snapshot = running(5, PodSpec { affinity: vec![term(key, "cache")], ..asking(1500, 100) });
        assert_eq!(sole_wait(&checked(&snapshot)).0, WaitReason::Topology);
        snapshot
            .add([replicas("cache", 1, asking(500, 100)), replicas("other", 40, asking(1000, 100))].concat());
        assert_eq!(checked(&snapshot).waiting, [], "{key}");
    }
}

#[test]
fn pods_that_seek_their_own_kind_end_up_together() {
    let together =
        |key| checked(&running(10, PodSpec { affinity: vec![term(key, "web")], ..asking(1000, 100) }));
    assert_eq!(together(labels::HOSTNAME).nodes.iter().map(|node| node.pods.len()).collect_vec(), [10]);
    assert_eq!(new_pods(&together(labels::ZONE)).into_iter().max(), Some(10));
}
