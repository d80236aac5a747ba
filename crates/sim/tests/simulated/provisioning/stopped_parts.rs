//! One broken part stops only what needs it, and is named.

use serde_json::json;
use spotlevel_config::kubernetes::Kind;
use spotlevel_core::{
    model::{Change, Claim, Placement, Pod},
    plan::WaitReason,
};
use spotlevel_engine::{
    cluster::{Cluster, ClusterError, Doubt, INTENTS_CONFIG_MAP},
    status::ProblemKind,
};
use spotlevel_sim::{CloudFault, CloudOp, ClusterFault, ClusterOp, Fault};

use super::scene::*;

fn denial() -> ClusterError {
    ClusterError::Denied("forbidden".to_owned())
}

#[tokio::test(start_paused = true)]
async fn a_new_leader_that_cannot_list_instances_launches_within_the_limits_and_ends_none() {
    let mut scene = Scene::new();
    (scene.pool().min_nodes, scene.pool().max_nodes) = (2, Some(4));
    let first = scene.start_unwatched();
    scene.run(&big_pods("web", 3)).await;
    first.crash();
    scene.world.region.inject(Fault::on(CloudOp::Instances, CloudFault::Fail("Unavailable")));
    let second = scene.start();
    scene.world.cluster.deploy(big_pods("web", 6));
    scene.wait(5 * MINUTE).await;
    assert_eq!((scene.launched(), scene.world.cluster.ready_pods()), (4, 4));
    assert!(problems(&second, ProblemKind::InstanceListing).contains("ec2:DescribeInstances"));

    scene.world.region.clear_faults();
    scene.world.cluster.deploy(big_pods("web", 0));
    scene.expect("the listing confirms them", 15 * MINUTE, |it| it.instances().len() == 2).await;
    assert_eq!((scene.launched(), problems(&second, ProblemKind::InstanceListing)), (4, String::new()));
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_cannot_be_listed_holds_only_what_reads_it() {
    let mut scene = Scene::new();
    for kind in [Kind::Volume, Kind::PodBudget, Kind::Namespace] {
        scene.world.cluster.stall_watch(kind, HOUR, Some(Doubt::Failing(denial())));
    }
    let daemon = scene.start();
    scene.run(&big_pods("web", 2)).await;
    scene.world.cluster.deploy(big_pods("web", 0));
    scene.expect("empty nodes go", 10 * MINUTE, |it| it.nodes().is_empty()).await;

    let claim = Claim { key: "default/data".parse().unwrap(), ..Claim::default() };
    scene.world.cluster.apply(Change::Claim(claim.key.clone(), Some(claim.into())));
    let (key, spec) = ("default/db".parse().unwrap(), big_pods("db", 1).spec);
    let db = Pod { key, spec, claims: vec!["data".into()], placement: Placement::New, ..Pod::default() };
    scene.world.cluster.add_pod(db, false);
    scene.wait(MINUTE).await;
    let waiting = &report(&daemon).waiting[0];
    assert!(waiting.reason == WaitReason::Halted && waiting.message.starts_with("PersistentVolumes cannot"));
    assert!(
        problems(&daemon, ProblemKind::Watch)
            .starts_with("PodDisruptionBudgets, PersistentVolumes, Namespaces")
    );
}

#[tokio::test(start_paused = true)]
async fn a_spot_warning_is_drained_while_another_kind_cannot_be_watched() {
    let mut scene = Scene::new();
    let _daemon = scene.start_unwatched();
    scene.run(&big_pods("web", 1)).await;
    scene.world.cluster.stall_watch(Kind::DaemonSet, HOUR, Some(Doubt::Failing(denial())));
    scene.world.region.reclaim(&scene.instances()[0].listed.id);
    scene.expect("its pod is evicted", 10 * SECOND, |it| it.world.cluster.tally().evicted == 1).await;
}

#[tokio::test(start_paused = true)]
async fn denials_are_named_and_outlived() {
    let cases = [
        (ClusterOp::WriteLease, ProblemKind::Lease),
        (ClusterOp::ReadDocument, ProblemKind::Intents),
        (ClusterOp::Identity, ProblemKind::WrongCluster),
    ];
    for (operation, kind) in cases {
        let mut scene = Scene::new();
        scene.world.cluster.inject(Fault::on(operation, ClusterFault::Fail(denial())).lasting(2 * MINUTE));
        let daemon = scene.start();
        scene.world.cluster.deploy(big_pods("web", 1));
        scene.wait(MINUTE).await;
        assert!(problems(&daemon, kind).contains("forbidden") && scene.launched() == 0, "{kind}");
        scene.run(&big_pods("web", 1)).await;
        assert_eq!(daemon.status().problems, [""; 0]);
    }
}

async fn store_intents(scene: &Scene, document: &serde_json::Value) {
    let key = scene.config.settings.cluster.namespace.key(INTENTS_CONFIG_MAP);
    scene.world.cluster.write_document(&key, &document.to_string(), None).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_full_config_map_of_intents_takes_what_fits_and_says_what_waits() {
    let mut scene = Scene::new();
    let filler = json!({
        "pool": "gone",
        "offering": {"zone": ZONES[0], "instanceType": "c7g.medium", "capacityType": "spot"},
        "subnet": "subnet-1",
        "count": 1,
        "customLabels": {"filler": "x".repeat(999_000)},
        "fingerprint": {},
        "created": "2026-01-05T00:00:00Z",
    });
    store_intents(&scene, &json!({"version": 1, "intents": {"0a": filler}})).await;
    let daemon = scene.start();
    scene.world.cluster.deploy(big_pods("web", 3));
    scene.wait(20 * SECOND).await;
    let full = report(&daemon).waiting.iter().filter(|it| it.message.contains("is full")).count();
    assert_eq!((scene.launched(), full), (1, 2));
    assert!(problems(&daemon, ProblemKind::Intents).contains("is full"));
    scene.run(&big_pods("web", 3)).await;
}

#[tokio::test(start_paused = true)]
async fn intents_in_a_newer_format_are_left_alone_and_nothing_is_done() {
    let mut scene = Scene::new();
    let newer = json!({"version": 2, "intents": ["another shape"]});
    store_intents(&scene, &newer).await;
    let daemon = scene.start();
    scene.world.cluster.deploy(big_pods("web", 1));
    scene.wait(10 * MINUTE).await;
    let key = scene.config.settings.cluster.namespace.key(INTENTS_CONFIG_MAP);
    assert_eq!((scene.launched(), scene.world.cluster.document(&key)), (0, Some(newer.to_string())));
    assert!(problems(&daemon, ProblemKind::Intents).contains("a newer spotlevel wrote it in format 2"));
    assert!(report(&daemon).waiting[0].message.contains("a newer spotlevel"));
}

#[tokio::test(start_paused = true)]
async fn with_no_queue_a_spot_warning_is_read_from_the_requests_and_drained() {
    let mut scene = Scene::new();
    scene.config.settings.interruption_queue = None;
    let daemon = scene.start();
    scene.run(&big_pods("web", 2)).await;
    scene.world.region.reclaim(&scene.instances()[0].listed.id);
    scene.expect("the drain and the launch start", 15 * SECOND, |it| it.launched() == 3).await;
    scene.wait(5 * MINUTE).await;
    assert_eq!((scene.world.cluster.tally().evicted, scene.world.cluster.tally().lost), (1, 0));

    scene.world.region.inject(Fault::on(CloudOp::SpotWarnings, CloudFault::Fail("UnauthorizedOperation")));
    scene.wait(MINUTE).await;
    assert!(problems(&daemon, ProblemKind::Interruptions).contains("ec2:DescribeSpotInstanceRequests"));
}

#[tokio::test(start_paused = true)]
async fn nodes_left_to_a_dry_run_are_a_problem() {
    let mut scene = Scene::new();
    let mut live = scene.start();
    scene.run(&big_pods("web", 2)).await;
    assert_eq!(problems(&live, ProblemKind::UnmanagedNodes), "");
    live.stop().await.unwrap();
    let dry = scene.world.start_with(&scene.config, |daemon| daemon.dry_run = true);
    scene.wait(MINUTE).await;
    assert!(problems(&dry, ProblemKind::UnmanagedNodes).contains("launched 2 of the nodes"));
}
