//! Room for the next pods, where pods come a few at a time.

use spotlevel_core::{model::*, plan::*};

use super::helpers::*;

/// A node of 4 vCPUs holds three of its pods, and one of 8 holds seven.
fn one_new_pod(vcpus_a_zone: i64, spec: PodSpec) -> Snapshot {
    let mut snapshot = cluster([pool("any", &[(FAMILY, &["c6g"]), (CPU, &["4", "8", "16"])])]);
    for zone in ZONES {
        snapshot.apply(full_node(zone, zone, vcpus_a_zone).into());
    }
    snapshot.add(replicas("web", 1, spec));
    snapshot
}

fn sizes(snapshot: &Snapshot) -> Vec<u32> {
    checked(snapshot).nodes.iter().map(|node| node.vcpus).collect()
}

#[test]
fn one_pod_gets_a_larger_node_only_as_far_as_its_group_can_carry_the_idle_room() {
    for (vcpus_a_zone, expected) in [(8, 4), (64, 8), (4000, 16)] {
        assert_eq!(sizes(&one_new_pod(vcpus_a_zone, asking(1000, 100))), [expected], "{vcpus_a_zone}");
    }
    let reason = checked(&one_new_pod(64, asking(1000, 100))).nodes[0].reason.to_string();
    assert!(reason.contains("once more such pods have filled it"), "{reason}");
}

#[test]
fn a_pod_that_shares_no_host_with_its_like_gets_the_smallest_node() {
    let alone = PodSpec { anti_affinity: vec![term(labels::HOSTNAME, "web")], ..asking(1000, 100) };
    assert_eq!(sizes(&one_new_pod(4000, alone)), [4]);
}

#[test]
fn the_last_of_a_pools_limit_is_not_spent_on_idle_room() {
    let mut snapshot = one_new_pod(4000, asking(1000, 100));
    std::sync::Arc::make_mut(&mut snapshot.pools[0]).limits.insert("cpu".into(), 16_000);
    assert_eq!(sizes(&snapshot), [4]);
}

#[test]
fn only_one_node_of_a_round_is_left_with_room() {
    let mut snapshot =
        one_new_pod(4000, PodSpec { node_selector: selector(labels::ZONE, &[A]), ..asking(1000, 100) });
    snapshot.add(replicas(
        "other",
        1,
        PodSpec { node_selector: selector(labels::ZONE, &[B]), ..asking(1000, 100) },
    ));
    assert_eq!(sizes(&snapshot), [16, 4]);
}
