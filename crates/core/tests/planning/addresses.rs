//! Subnets and their free addresses.

use spotlevel_core::{model::*, plan::*};

use super::helpers::*;

fn with_subnets(subnets: &[(&str, &str, u32)], pods: usize) -> Snapshot {
    let mut snapshot = cluster([pool("any", &[ARM, (CPU, &["4"])])]);
    resolve(&mut snapshot, subnets);
    snapshot.apply(daemon_set("agent", asking(0, 0)));
    snapshot.apply(daemon_set("logs", asking(0, 0)));
    snapshot.add(replicas("web", pods, asking(250, 256)));
    snapshot
}

#[test]
fn nothing_launches_in_a_full_subnet_while_others_are_free() {
    let mut snapshot = with_subnets(&[("a", A, 1000), ("b", B, 1000), ("c", C, 3)], 40);
    let plan = checked(&snapshot);
    assert_eq!((zones_used(&plan), plan.waiting.len()), (vec![A, B], 0));
    snapshot.add(replicas(
        "tied",
        1,
        PodSpec { node_selector: selector(labels::ZONE, &[C]), ..asking(100, 100) },
    ));
    assert_waits(&checked(&snapshot), WaitReason::Addresses, C);
}

#[test]
fn launches_in_flight_and_their_pods_use_up_a_subnet() {
    // The first node takes 3 addresses and 15 for its pods, which leaves the second enough for 4 pods.
    let mut snapshot = with_subnets(&[("a", A, 25)], 15);
    let first = checked(&snapshot);
    snapshot.launch(&first);
    snapshot.add(replicas("more", 15, asking(250, 256)));
    let second = checked(&snapshot);
    assert_eq!((first.nodes.len(), new_pods(&second), second.waiting.len()), (1, [4, 0, 0], 11));
    assert_waits(&second, WaitReason::Addresses, A);
}

#[test]
fn a_zone_is_lost_only_when_all_of_its_subnets_are() {
    let mut snapshot = with_subnets(&[("first", A, 4000), ("second", A, 200)], 1);
    assert_eq!(checked(&snapshot).nodes[0].subnet, Some("first".into()));
    snapshot.blocks.subnets.insert("first".into());
    assert_eq!(checked(&snapshot).nodes[0].subnet, Some("second".into()));
    snapshot.blocks.subnets.insert("second".into());
    assert_waits(&checked(&snapshot), WaitReason::Addresses, A);
}

#[test]
fn a_zone_with_no_subnet_is_neither_balanced_nor_a_spread_domain() {
    let mut snapshot = with_subnets(&[("a", A, 1000), ("b", B, 1000)], 0);
    snapshot.add(replicas(
        "web",
        6,
        PodSpec { spread: vec![spread(labels::ZONE, "web", true)], ..asking(100, 100) },
    ));
    assert_eq!(new_pods(&settle(&mut snapshot)), [3, 3, 0]);
    assert_eq!(balances(&snapshot)[0].skew, 0.0);
    snapshot.add(replicas(
        "tied",
        1,
        PodSpec { node_selector: selector(labels::ZONE, &[C]), ..asking(100, 100) },
    ));
    assert_waits(&checked(&snapshot), WaitReason::Addresses, "no subnet in us-east-2c");
}

#[test]
fn pods_take_from_the_nodes_subnet_only_what_the_network_plugin_takes() {
    let placed = |free, change: &dyn Fn(&mut Snapshot)| {
        let mut snapshot = with_subnets(&[("a", A, free)], 60);
        change(&mut snapshot);
        new_pods(&checked(&snapshot))[0]
    };
    let with = |kind| move |snapshot: &mut Snapshot| snapshot.apply(vpc_cni(kind, false));
    assert_eq!(placed(9, &with(PodAddresses::OneEach)), 6);
    assert_eq!(placed(9, &with(PodAddresses::Elsewhere)), 60);
    assert_eq!(placed(2, &with(PodAddresses::Elsewhere)), 30, "each node still takes one");
    assert_eq!(placed(9, &|snapshot| snapshot.ipv6 = true), 60);
    assert_eq!(placed(9, &|snapshot| snapshot.apply(daemon_set("calico-node", asking(0, 0)))), 60);
    assert_eq!([16, 17, 32].map(|free| placed(free, &with(PodAddresses::Prefixes))), [0, 14, 14]);
}

#[test]
fn pods_on_the_hosts_network_take_no_address() {
    let mut snapshot = with_subnets(&[("a", A, 5)], 4);
    snapshot.apply(daemon_set("proxy", PodSpec { host_network: true, ..asking(0, 0) }));
    snapshot.add(replicas("host", 6, PodSpec { host_network: true, ..asking(300, 256) }));
    let plan = checked(&snapshot);
    assert_eq!((plan.nodes.len(), new_pods(&plan)[0], plan.waiting.len()), (1, 8, 2));
    assert!(plan.waiting.iter().all(|it| it.pod.name.as_str().starts_with("web")));
}
