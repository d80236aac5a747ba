//! Planning beside another provisioner.

use std::sync::Arc;

use spotlevel_core::{model::*, plan::*};

use super::helpers::*;

fn lopsided(pools: impl IntoIterator<Item = Pool>) -> Snapshot {
    let mut snapshot = cluster(pools);
    (0..10)
        .for_each(|nth| snapshot.apply(full_node(&format!("n{nth}"), if nth < 9 { A } else { B }, 8).into()));
    snapshot
}

#[test]
fn someone_elses_nodes_split_ninety_ten_show_a_skew_of_eight_tenths_without_pools() {
    let mut snapshot = lopsided([]);
    let balance = &balances(&snapshot)[0];
    assert_eq!((balance.skew, balance.zones[A].other_vcpus, balance.largest_node_vcpus), (0.8, 72, 8));
    snapshot.policy.observed_zones = ZONES.map(Into::into).into();
    assert_eq!(balances(&snapshot)[0].skew, 0.9);
}

#[test]
fn new_nodes_go_to_the_zone_that_others_left_short_unless_told_to_ignore_them() {
    let mut snapshot = lopsided([pool("any", &[ARM, (labels::ZONE, &[A, B])])]);
    snapshot.add(replicas("web", 30, asking(1000, 1024)));
    assert_eq!(zones_used(&checked(&snapshot)), [B]);
    snapshot.policy.ignore_other_nodes = true;
    assert_eq!(zones_used(&checked(&snapshot)), [A, B]);
}

#[test]
fn a_pod_that_fits_someone_elses_ready_node_causes_no_launch() {
    let mut snapshot = cluster([pool("any", &[])]);
    snapshot.apply(Node { cordoned: true, ..foreign_node("cordoned", A, 8) }.into());
    snapshot.apply(foreign_node("roomy", B, 2).into());
    snapshot.add(replicas("web", 3, asking(1000, 1024)));
    let plan = checked(&snapshot);
    assert_eq!(plan.expected.values().collect::<Vec<_>>(), [&NodeRef::Other("roomy".into()); 2]);
    assert_eq!(plan.nodes.len(), 1);
}

#[test]
fn only_pods_in_scope_cause_a_launch() {
    let mut snapshot = cluster([pool("any", &[(CPU, &["2"])])]);
    snapshot.policy.scope.labels = label_map(&[("app", "ours")]);
    snapshot.add([replicas("ours", 1, asking(1500, 100)), replicas("theirs", 2, asking(1500, 100))].concat());
    let plan = checked(&snapshot);
    assert_eq!((plan.nodes.len(), plan.waiting.len()), (1, 2));
    assert_waits(&plan, WaitReason::OutOfScope, "provisioner.scope");
}

fn beside_karpenter(theirs: Pool) -> Snapshot {
    let mut snapshot = cluster([pool("general", &[])]);
    snapshot.apply(Change::KarpenterPool(theirs.name.clone(), Some(Arc::new(theirs))));
    snapshot.add(replicas("web", 2, asking(1000, 1024)));
    snapshot
}

#[test]
fn a_pod_that_karpenter_can_serve_is_left_to_it_with_advice() {
    let plan = checked(&beside_karpenter(pool("old", &[])));
    assert_eq!(plan.nodes, []);
    assert_waits(&plan, WaitReason::Karpenter, "NodePool old");
    assert_waits(&plan, WaitReason::Karpenter, "limits.cpu to 0");
}

#[test]
fn a_karpenter_pool_that_is_zeroed_used_up_or_unsuitable_holds_nothing_back() {
    let limited = |cpu| Pool { limits: [("cpu".into(), cpu)].into(), ..pool("old", &[]) };
    let tainted = Pool { taints: vec![Taint::no_schedule("gpu")], ..pool("old", &[]) };
    let mut used_up = beside_karpenter(limited(8000));
    assert_eq!(checked(&used_up).nodes, []);
    let mut node = full_node("theirs", A, 8);
    node.labels.insert(labels::KARPENTER_POOL.into(), "old".into());
    used_up.apply(node.into());
    for snapshot in [beside_karpenter(limited(0)), beside_karpenter(tainted), used_up] {
        let plan = checked(&snapshot);
        assert!(plan.waiting.is_empty() && !plan.nodes.is_empty());
    }
}

#[test]
fn karpenters_pool_label_is_not_promised_while_karpenter_has_a_pool_of_that_name() {
    let mut snapshot = beside_karpenter(Pool { limits: [("cpu".into(), 0)].into(), ..pool("general", &[]) });
    let node_selector = selector(labels::KARPENTER_POOL, &["general"]);
    snapshot.add(replicas("web", 2, PodSpec { node_selector, ..asking(1000, 1024) }));
    assert_waits(&checked(&snapshot), WaitReason::NoMatchingPool, labels::KARPENTER_POOL);
    snapshot.apply(Change::KarpenterPool("general".into(), None));
    assert_eq!(checked(&snapshot).waiting, []);
}
