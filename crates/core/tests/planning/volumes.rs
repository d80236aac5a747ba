//! Pods with claims.

use spotlevel_core::{model::*, plan::*};

use super::helpers::*;

fn with_claims(snapshot: &mut Snapshot, count: usize, spec: PodSpec) -> Vec<String> {
    let pods =
        replicas("db", count, spec).into_iter().map(|pod| Pod { claims: vec![pod.key.name.clone()], ..pod });
    snapshot.add(pods.collect());
    (0..count).map(|nth| format!("db-{nth}")).collect()
}

#[test]
fn a_bound_volumes_zone_binds_every_affinity_term_however_full_or_weak_the_zone() {
    for key in [labels::ZONE, labels::EBS_ZONE] {
        let mut snapshot = cluster([pool("any", &[ARM])]);
        snapshot.apply(full_node("big", B, 64).into());
        snapshot.apply(foreign_node("roomy", A, 8).into());
        *outlook(&mut snapshot, B, Arch::Arm64) =
            ZoneOutlook { weight: 0.1, short: true, ..ZoneOutlook::default() };
        let node_affinity = vec![selector(labels::ZONE, &[A]), selector(labels::ARCH, &["arm64"])];
        with_claims(&mut snapshot, 1, PodSpec { node_affinity, ..asking(1000, 100) });
        bound_claim(&mut snapshot, "db-0", selector(key, &[B]));
        assert_eq!(new_pods(&checked(&snapshot)), [0, 1, 0]);

        dry_up(&mut snapshot, "any", B);
        let plan = checked(&snapshot);
        assert_eq!(plan.nodes, []);
        assert_waits(&plan, WaitReason::NoCapacity, B);
    }
}

#[test]
fn a_volume_in_a_zone_that_no_pool_reaches_is_named() {
    let mut snapshot = cluster([pool("any", &[(labels::ZONE, &[A])])]);
    with_claims(&mut snapshot, 1, asking(100, 100));
    bound_claim(&mut snapshot, "db-0", selector(labels::EBS_ZONE, &[B]));
    assert_waits(&checked(&snapshot), WaitReason::Volume, B);
}

#[test]
fn unbound_claims_keep_to_their_classes_zones() {
    let mut snapshot = cluster([pool("any", &[ARM, (CPU, &["4"])])]);
    snapshot.apply(storage_class("zonal", &[B, C]));
    with_claims(&mut snapshot, 4, asking(3000, 100))
        .iter()
        .for_each(|it| unbound_claim(&mut snapshot, it, "zonal"));
    assert_eq!(new_pods(&checked(&snapshot)), [0, 2, 2]);
}

#[test]
fn a_missing_claim_class_or_driver_is_named_and_causes_no_launch() {
    let mut snapshot = cluster([pool("any", &[])]);
    snapshot.apply(full_node("system", A, 2).into());
    snapshot.apply(drivers("system", &[]));
    with_claims(&mut snapshot, 1, asking(100, 100));
    assert_waits(&checked(&snapshot), WaitReason::Volume, "default/db-0 does not exist");
    unbound_claim(&mut snapshot, "db-0", "gp3");
    assert_waits(&checked(&snapshot), WaitReason::Volume, "storage class `gp3` does not exist");
    snapshot.apply(storage_class("gp3", &[B]));
    assert_waits(&checked(&snapshot), WaitReason::Volume, "CSI driver ebs.csi.aws.com");
    snapshot.apply(drivers("system", &[(EBS, 25)]));
    assert_eq!(new_pods(&checked(&snapshot)), [0, 1, 0]);
}

#[test]
fn attachment_limits_bound_running_and_new_nodes() {
    let mut snapshot = cluster([pool("any", &[(labels::INSTANCE_TYPE, &["m6g.2xlarge"])])]);
    snapshot.apply(foreign_node("roomy", A, 64).into());
    snapshot.apply(drivers("roomy", &[(EBS, 2)]));
    for claim in with_claims(&mut snapshot, 42, asking(10, 10)) {
        bound_claim(&mut snapshot, &claim, selector(labels::ZONE, &[A]));
    }
    let plan = checked(&snapshot);
    assert_eq!((plan.expected.len(), plan.nodes.len()), (2, 2));
    assert!(plan.nodes.iter().all(|node| node.pods.len() <= 27));
}

#[test]
fn pods_that_an_affinity_joins_go_to_the_zone_of_the_one_with_a_volume() {
    let near = |key, app| PodSpec { affinity: vec![term(key, app)], ..asking(1000, 100) };
    let preferred_affinity = vec![Preference { strength: 100, term: term(labels::ZONE, "db") }];
    let preferring = PodSpec { preferred_affinity, ..asking(1000, 100) };
    // The pod with the volume, and the larger ones without, with their label.
    for (db, (app, other)) in [
        (asking(100, 100), ("web", near(labels::ZONE, "db"))),
        (asking(100, 100), ("web", preferring)),
        (asking(100, 100), ("db", near(labels::ZONE, "db"))),
        (near(labels::ZONE, "db"), ("db", near(labels::ZONE, "db"))),
        (near(labels::ZONE, "web"), ("web", asking(2000, 100))),
        (near(labels::HOSTNAME, "web"), ("web", asking(2000, 100))),
    ] {
        for (at, zone) in ZONES.into_iter().enumerate() {
            let mut snapshot = cluster([pool("any", &[ARM])]);
            with_claims(&mut snapshot, 1, db.clone());
            bound_claim(&mut snapshot, "db-0", selector(labels::EBS_ZONE, &[zone]));
            let key = ObjectKey::new("default", "a-follower");
            snapshot.apply(Pod { key, ..replicas(app, 1, other.clone()).remove(0) }.into());
            assert_eq!(new_pods(&checked(&snapshot))[at], 2, "{zone}: {db:?} and {other:?}");
        }
    }
}

#[test]
fn no_pod_starts_elsewhere_while_the_zone_of_its_fellows_volume_is_dry() {
    let mut snapshot = cluster([pool("any", &[ARM])]);
    let spec = PodSpec { affinity: vec![term(labels::ZONE, "db")], ..asking(1000, 100) };
    snapshot.add(replicas("db", 3, spec.clone()));
    with_claims(&mut snapshot, 1, spec);
    bound_claim(&mut snapshot, "db-0", selector(labels::ZONE, &[B]));
    dry_up(&mut snapshot, "any", B);
    let plan = checked(&snapshot);
    assert_eq!((plan.nodes.len(), plan.waiting.len()), (0, 3));
}
