//! No instance is leaked, doubled or mistaken for another.

use std::time::Duration;

use spotlevel_core::model::{Offering, Removal, ZoneName};
use spotlevel_engine::{cloud::EndCause, cluster::ClusterError};
use spotlevel_sim::{CloudFault, CloudOp, ClusterFault, ClusterOp, Fault};

use super::scene::*;

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_step_of_a_launch_leaves_one_instance() {
    for crash_after in
        (0..4000).step_by(100).map(Duration::from_millis).chain([20 * SECOND, 36 * SECOND, 40 * SECOND])
    {
        let mut scene = Scene::new();
        scene.world.cluster.configure(|timing| timing.latency = Duration::from_millis(250));
        scene.world.region.configure(|settings| settings.visible_after = 30 * SECOND);
        let foreign = scene
            .world
            .region
            .add_foreign_instance(&Offering::spot(&ZoneName::from(ZONES[0]), &"m6g.xlarge".into()));
        let first = scene.start_unwatched();
        scene.wait(30 * SECOND).await;
        scene.world.cluster.deploy(big_pods("web", 1));
        scene.wait(crash_after).await;
        first.crash();
        let _second = scene.start_unwatched();
        scene.run(&big_pods("web", 1)).await;
        assert_eq!(scene.launched(), 1, "crashed after {crash_after:?}");
        assert!(scene.world.region.instance(&foreign.unwrap()).unwrap().ended.is_none());
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_launches_while_its_intent_cannot_be_recorded() {
    let mut scene = Scene::new();
    let _daemon = scene.start_unwatched();
    scene.wait(MINUTE).await;
    let down = ClusterFault::Fail(ClusterError::Unavailable("down".to_owned()));
    scene.world.cluster.inject(Fault::on(ClusterOp::WriteDocument, down).lasting(5 * MINUTE));
    scene.world.cluster.deploy(big_pods("web", 3));
    scene.wait(4 * MINUTE).await;
    assert_eq!(scene.launched(), 0);
    scene.expect("the launch follows", 3 * MINUTE, |it| it.launched() == 3).await;
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_cannot_renew_stops_before_the_other_starts() {
    let mut scene = Scene::new();
    let replicas = [scene.start(), scene.start()];
    scene.run(&big_pods("web", 3)).await;
    let leaders = || replicas.iter().filter(|it| it.status().leader).count();
    for _ in 0..5 {
        scene
            .world
            .cluster
            .inject(Fault::on(ClusterOp::WriteLease, ClusterFault::Delay(MINUTE)).lasting(14 * SECOND));
        let mut seen = std::collections::BTreeSet::new();
        for _ in 0..600 {
            scene.wait(SECOND / 10).await;
            seen.insert(leaders());
        }
        assert_eq!((seen, leaders()), ([0, 1].into(), 1));
    }
    assert_eq!(scene.launched(), 3);
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_takes_a_dead_ones_node_name_stays_tracked() {
    let mut scene = Scene::new();
    scene.world.kubelets.configure(|boot| (boot.reuses_names, boot.deleted_when_missed) = (true, false));
    let mut daemon = scene.start();
    let web = big_pods("web", 1);
    scene.run(&web).await;
    let first = scene.node_of(&web);
    // Its Node stays for as long as it cannot be patched.
    let down = ClusterFault::Fail(ClusterError::Unavailable("down".to_owned()));
    scene.world.cluster.inject(Fault::on(ClusterOp::PatchNode, down).lasting(3 * MINUTE));
    scene.world.region.end_instance(first.instance.as_ref().unwrap(), EndCause::Other);
    scene.wait(HOUR).await;

    let second = scene.node_of(&web);
    assert_eq!(second.name, first.name);
    assert_eq!(
        scene.instances().iter().map(|it| Some(it.listed.id.clone())).collect::<Vec<_>>(),
        std::slice::from_ref(&second.instance)
    );
    assert_eq!((scene.launched(), report(&daemon).pools[0].nodes), (2, 1), "{:#?}", daemon.journal());
}

#[tokio::test(start_paused = true)]
async fn without_a_queue_a_reclaimed_instance_is_noticed_removed_and_replaced() {
    let mut scene = Scene::new();
    scene.config.settings.interruption_queue = None;
    scene.pool().max_nodes = Some(3);
    scene.world.kubelets.configure(|boot| boot.deleted_when_missed = false);
    let daemon = scene.start();
    scene.run(&big_pods("web", 3)).await;
    let lost = scene.nodes()[0].clone();
    scene.world.region.end_instance(lost.instance.as_ref().unwrap(), EndCause::Reclaimed);
    let replaced = |it: &Scene| {
        it.world.cluster.node(&lost.name).is_none()
            && it.launched() == 4
            && it.world.cluster.ready_pods() == 3
    };
    scene.expect("it is replaced within the pool's limit", 3 * MINUTE, replaced).await;
    assert_eq!(report(&daemon).nodes_removed, [(Removal::Interrupted, 1)].into());
}

#[tokio::test(start_paused = true)]
async fn a_node_whose_instance_ended_hours_before_a_restart_is_removed() {
    let mut scene = Scene::new();
    let first = scene.start_unwatched();
    scene.run(&big_pods("web", 1)).await;
    first.crash();
    let orphan = scene.nodes()[0].clone();
    scene.world.region.end_instance(orphan.instance.as_ref().unwrap(), EndCause::Reclaimed);
    scene.wait(3 * HOUR).await;
    assert!(scene.world.cluster.node(&orphan.name).is_some());
    let _second = scene.start_unwatched();
    scene.expect("the orphan goes", 2 * MINUTE, |it| it.world.cluster.node(&orphan.name).is_none()).await;
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_outlives_a_terminate_call_gets_another() {
    let mut scene = Scene::new();
    scene.world.region.inject(Fault::on(CloudOp::Terminate, CloudFault::Ignore).times(2));
    let _daemon = scene.start_unwatched();
    scene.run(&big_pods("web", 1)).await;
    scene.world.cluster.deploy(big_pods("web", 0));
    let ended = |it: &Scene| {
        assert!(it.nodes().len() >= it.instances().len(), "the Node stays until EC2 confirms the end");
        it.nodes().is_empty()
    };
    scene.expect("it ends", 10 * MINUTE, ended).await;
    assert_eq!(scene.world.region.call_count(CloudOp::Terminate), 3);
}

#[tokio::test(start_paused = true)]
async fn instances_missing_from_listings_are_not_taken_for_dead() {
    for fault in [CloudFault::Stale(20 * MINUTE), CloudFault::Fail("Unavailable")] {
        let mut scene = Scene::new();
        let _daemon = scene.start_unwatched();
        scene.wait(MINUTE).await;
        scene.world.region.inject(Fault::on(CloudOp::Instances, fault));
        scene.run(&big_pods("web", 3)).await;
        scene.wait(HOUR).await;
        assert_eq!((scene.launched(), scene.nodes().len(), scene.world.cluster.ready_pods()), (3, 3, 3));
    }
}
