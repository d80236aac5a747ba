//! A daemon whose kubeconfig points at another cluster than the one that its instances joined.

use std::{sync::Arc, time::Duration};

use spotlevel_core::model::{Brake, Brakes, Change};
use spotlevel_engine::{cloud::Cloud, status::ProblemKind};
use spotlevel_sim::{CloudOp, Replica};

use super::scene::*;

/// Two nodes with a pod each, and no daemon.
async fn with_tagged_nodes() -> Scene {
    let mut scene = Scene::new();
    let mut daemon = scene.start_unwatched();
    scene.run(&big_pods("web", 2)).await;
    daemon.stop().await.unwrap();
    scene
}

/// The same, launched as by a release that set no tag for the cluster's identity.
async fn with_untagged_nodes() -> Scene {
    let mut request = with_tagged_nodes().await.instances()[0].request.as_deref().unwrap().clone();
    assert!(request.ownership.cluster_uid.take().is_some());
    request.count = 2;
    let mut scene = Scene::new();
    scene.world.region.launch(&request).await.unwrap();
    scene.wait(MINUTE).await;
    let mut daemon = scene.start_unwatched();
    scene.run(&big_pods("web", 2)).await;
    daemon.stop().await.unwrap();
    assert_eq!(scene.launched(), 2);
    scene
}

fn assert_refuses(daemon: &Replica, scene: &Scene, evidence: &str) {
    let problem = problems(daemon, ProblemKind::WrongCluster);
    assert!(problem.contains(evidence), "{problem}");
    assert_eq!((scene.launched(), scene.world.region.call_count(CloudOp::Terminate)), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn in_the_wrong_cluster_nothing_is_launched_ended_or_retired() {
    for (tagged, evidence) in [(true, "has the UID cluster-1,"), (false, "has no Node in this cluster")] {
        let mut scene = if tagged { with_tagged_nodes().await } else { with_untagged_nodes().await };
        let other = scene.other_cluster();
        other.deploy(big_pods("theirs", 5));
        let lost =
            scene.world.start_with(&scene.config, |daemon| daemon.cluster = Some(Arc::new(other.clone())));
        scene.wait(30 * MINUTE).await;
        assert!(report(&lost).waiting[0].message.contains("wrong cluster"));
        other.apply(Change::Brakes(Brakes::from(Brake::retire(None))));
        scene.wait(10 * MINUTE).await;
        assert_refuses(&lost, &scene, evidence);
        assert_eq!(scene.world.region.stored_templates().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn untagged_nodes_and_those_of_a_restored_cluster_stay_ours() {
    for tagged in [true, false] {
        let mut scene = if tagged { with_tagged_nodes().await } else { with_untagged_nodes().await };
        scene.world.cluster.set_identity("restored".into());
        let _daemon = scene.start_unwatched();
        scene.run(&big_pods("web", 3)).await;
        scene.world.cluster.deploy(big_pods("web", 0));
        scene.expect("all are removed", 15 * MINUTE, |it| it.instances().is_empty()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_proxy_that_is_pointed_elsewhere_in_mid_term_ends_nothing() {
    // The old cluster's Nodes vanish at once, or only after a new term has seen them.
    for lag in [Duration::ZERO, 2 * MINUTE] {
        let mut scene = with_tagged_nodes().await;
        scene.pool().disruption.consolidate_after = None;
        let daemon = scene.start();
        scene.run(&big_pods("web", 1)).await;
        scene.world.cluster.set_identity("another".into());
        scene.wait(lag).await;
        // One lost Node is no mass failure.
        let busy = scene.node_of(&big_pods("web", 1));
        scene.world.cluster.remove_node(&scene.nodes().iter().find(|it| it.name != busy.name).unwrap().name);
        scene.wait(30 * MINUTE).await;
        assert_refuses(&daemon, &scene, "this one's is another");
    }
}
