//! Nodes that are slow to join, never join, or stop working.

use std::sync::Arc;

use spotlevel_core::model::{GIB, Taint, labels};
use spotlevel_engine::status::{Action, PoolState};
use spotlevel_sim::{SimCluster, Workload};

use super::scene::*;

#[tokio::test(start_paused = true)]
async fn a_node_gets_its_types_labels_before_it_takes_pods() {
    let mut scene = Scene::new();
    let _daemon = scene.start_unwatched();
    let web = big_pods("web", 1)
        .selecting("karpenter.k8s.aws/instance-category", "r")
        .selecting(labels::KARPENTER_POOL, "main");
    scene.run(&web).await;
    assert_eq!((scene.node_of(&web).taints.clone(), scene.launched()), (vec![], 1));
}

#[tokio::test(start_paused = true)]
async fn nodes_that_never_become_ready_are_ended_and_their_pool_backs_off() {
    let mut scene = Scene::new();
    scene.world.kubelets.configure(|boot| boot.ready_after = None);
    let mut daemon = scene.start();
    scene.wait(MINUTE).await;
    let before = weights(&daemon);
    scene.world.cluster.deploy(big_pods("web", 10));
    let mut backed_off = false;
    for _ in 0..1800 {
        scene.wait(2 * SECOND).await;
        assert!(scene.instances().len() <= 10);
        backed_off |= report(&daemon).pools[0].state == PoolState::BackingOff;
    }
    assert!(backed_off && scene.launched() <= 30, "{} launched", scene.launched());
    assert!(decisions(&mut daemon, Action::BackOff)[0].reason.contains("not Ready"));
    assert_no_weight_fell(&before, &daemon);

    scene.world.kubelets.configure(|boot| boot.ready_after = Some(10 * SECOND));
    scene.expect("the pool recovers", HOUR, |it| it.world.cluster.ready_pods() == 10).await;
}

#[tokio::test(start_paused = true)]
async fn an_undeclared_startup_taint_causes_no_second_launch_and_is_named_if_it_stays() {
    let mut scene = Scene::new();
    scene.world.kubelets.configure(|boot| {
        boot.undeclared_taints = vec![Taint::no_schedule("example.com/agent")];
        (boot.lifted_taints, boot.lifted_after) = (["example.com/agent".to_owned()].into(), MINUTE);
    });
    let mut daemon = scene.start_unwatched();
    scene.run(&big_pods("web", 1)).await;
    assert_eq!(scene.launched(), 1);

    scene.world.kubelets.configure(|boot| boot.lifted_taints.clear());
    scene.world.cluster.deploy(big_pods("web", 2));
    scene.wait(11 * MINUTE).await;
    assert!(decisions(&mut daemon, Action::Terminate)[0].reason.contains("example.com/agent"));
}

#[tokio::test(start_paused = true)]
async fn a_type_with_less_memory_than_estimated_wastes_one_launch_at_most() {
    let mut scene = Scene::new().require(labels::INSTANCE_TYPE, &["c6g.xlarge", "r6g.xlarge"]);
    scene.world.kubelets.configure(|boot| boot.memory_shortfall_bytes = GIB);
    let _daemon = scene.start_unwatched();
    scene.run(&Workload::new("web", 1).with(|spec| spec.requests.memory_bytes = 6 * GIB)).await;
    scene.wait(2 * HOUR).await;
    assert_eq!((scene.launched(), scene.instances().len()), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn a_node_that_stays_not_ready_is_replaced() {
    let mut scene = Scene::new();
    let _daemon = scene.start_unwatched();
    scene.run(&big_pods("web", 6)).await;
    let broken = scene.world.cluster.edit_node(&scene.nodes()[0].name, |node| node.ready = false).unwrap();
    scene.expect("it is gone", 15 * MINUTE, |it| it.world.cluster.node(&broken.name).is_none()).await;
    assert_eq!((scene.instances().len(), scene.world.cluster.ready_pods()), (6, 6));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_removed_while_much_of_the_cluster_is_not_ready() {
    let mut scene = Scene::new();
    let daemon = scene.start();
    scene.run(&big_pods("web", 6)).await;
    for node in &scene.nodes()[..4] {
        scene.world.cluster.edit_node(&node.name, |node| node.ready = false);
    }
    scene.wait(HOUR).await;
    assert!(report(&daemon).removals_halted);
    assert_eq!(scene.instances().len() as u64, scene.launched());
}

#[tokio::test(start_paused = true)]
async fn a_daemon_pointed_at_the_wrong_cluster_terminates_nothing() {
    let mut scene = Scene::new();
    let mut first = scene.start_unwatched();
    scene.run(&big_pods("web", 6)).await;
    first.stop().await.unwrap();
    let other = Arc::new(SimCluster::new(scene.world.clock, 2));
    let lost = scene.world.start_with(&scene.config, |daemon| daemon.cluster = Some(other));
    scene.wait(HOUR).await;
    assert!(report(&lost).removals_halted && scene.instances().len() == 6);
}

#[tokio::test(start_paused = true)]
async fn an_orphan_with_neither_node_nor_intent_goes_after_the_grace_period() {
    let mut scene = Scene::new();
    let mut first = scene.start_unwatched();
    scene.run(&big_pods("web", 3)).await;
    first.stop().await.unwrap();
    let orphan = scene.nodes()[0].clone();
    scene.world.cluster.remove_node(&orphan.name);
    let _second = scene.start_unwatched();
    let ended =
        |it: &Scene| it.world.region.instance(orphan.instance.as_ref().unwrap()).unwrap().ended.is_some();
    scene.wait(9 * MINUTE).await;
    assert!(!ended(&scene));
    scene.expect("it is replaced", 5 * MINUTE, |it| ended(it) && it.world.cluster.ready_pods() == 3).await;
}

#[tokio::test(start_paused = true)]
async fn after_a_node_fails_to_join_the_next_is_tried_in_another_zone() {
    let mut scene = Scene::new();
    scene.world.kubelets.configure(|boot| boot.registers_after = None);
    let _daemon = scene.start_unwatched();
    scene.world.cluster.deploy(big_pods("web", 1));
    scene.wait(MINUTE).await;
    let broken = scene.zone_vcpus();
    scene.expect("a second is launched", 11 * MINUTE, |it| it.launched() == 2).await;
    assert_ne!(scene.zone_vcpus(), broken);
}
