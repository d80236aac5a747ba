//! What is unknown is never taken for absent.

use spotlevel_config::kubernetes::Kind;
use spotlevel_core::model::{Brake, Pause, Performance, Placement, Pod, Removal};
use spotlevel_engine::{
    cluster::{ClusterError, Doubt},
    status::ProblemKind,
};
use spotlevel_sim::{CloudFault, CloudOp, ClusterFault, ClusterOp, Fault, Protection, Replica};

use super::scene::*;

/// One node whose only pod has just gone.
async fn with_an_empty_node() -> (Scene, Replica) {
    let mut scene = Scene::new();
    let daemon = scene.start();
    scene.run(&big_pods("web", 1)).await;
    scene.world.cluster.deploy(big_pods("web", 0));
    scene.wait(10 * SECOND).await;
    (scene, daemon)
}

fn bind_a_marked_pod(scene: &Scene) {
    let spec = big_pods("job", 1).with(|spec| spec.do_not_disrupt = true).spec;
    let placement = Placement::Bound(scene.nodes()[0].name.clone());
    scene
        .world
        .cluster
        .add_pod(Pod { key: "default/job".parse().unwrap(), spec, placement, ..Pod::default() }, false);
}

#[tokio::test(start_paused = true)]
async fn no_node_is_touched_while_the_list_of_pods_is_rebuilt() {
    let (scene, daemon) = with_an_empty_node().await;
    scene.world.cluster.stall_watch(Kind::Pod, 5 * MINUTE, Some(Doubt::Listing));
    bind_a_marked_pod(&scene);
    scene.wait(4 * MINUTE).await;
    assert!(
        !scene.is_cordoning()
            && problems(&daemon, ProblemKind::Watch).contains("pods are still being listed")
    );
    scene.wait(10 * MINUTE).await;
    assert_eq!(
        (scene.world.cluster.ready_pods(), scene.launched(), daemon.status().problems.len()),
        (1, 1, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn denied_autoscalers_hold_nothing_up_and_are_a_problem_only_with_benchmark_results() {
    for rates in [vec![], vec![("c6g", 1.0), ("c7g", 1.3)]] {
        let (mut scene, has_results) = (Scene::new(), !rates.is_empty());
        if has_results {
            scene.config.performance = Performance::from_rates(rates);
        }
        let denied = Doubt::Failing(ClusterError::Denied("list horizontalpodautoscalers".to_owned()));
        scene.world.cluster.stall_watch(Kind::Autoscaler, 9 * HOUR, Some(denied));
        let daemon = scene.start();
        scene.run(&big_pods("web", 3)).await;
        scene.world.cluster.deploy(big_pods("web", 1));
        scene.expect("two nodes go", 10 * MINUTE, |it| it.nodes().len() == 1).await;
        let status = daemon.status();
        let kinds: Vec<_> = status.problems_by_kind.keys().copied().collect();
        assert_eq!(kinds, Vec::from_iter(has_results.then_some(ProblemKind::Autoscalers)));
        assert!(status.ready);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_a_silent_watch_hides_is_found_before_the_last_step() {
    let (scene, daemon) = with_an_empty_node().await;
    scene.world.cluster.stall_watch(Kind::Pod, 5 * MINUTE, None);
    bind_a_marked_pod(&scene);
    scene.wait(4 * MINUTE).await;
    assert_eq!(report(&daemon).drains[0].blocker.as_deref(), Some("pod default/job is still on it"));
    scene.wait(10 * MINUTE).await;
    assert!(!scene.is_cordoning());
    assert_eq!((scene.world.cluster.ready_pods(), scene.world.region.call_count(CloudOp::Terminate)), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_terminated_while_the_api_server_will_not_list_its_pods() {
    let (scene, daemon) = with_an_empty_node().await;
    let denied = ClusterFault::Fail(ClusterError::Denied("list pods".to_owned()));
    scene.world.cluster.inject(Fault::on(ClusterOp::ListPods, denied).lasting(5 * MINUTE));
    scene.wait(4 * MINUTE).await;
    assert!(
        scene.instances().len() == 1 && problems(&daemon, ProblemKind::Termination).contains("list pods")
    );
    scene.expect("it goes", 3 * MINUTE, |it| it.nodes().is_empty()).await;
}

#[tokio::test(start_paused = true)]
async fn a_node_that_a_new_leader_cannot_read_is_kept_and_launches_go_on() {
    let mut scene = Scene::new();
    let first = scene.start_unwatched();
    let web = big_pods("web", 1);
    scene.world.cluster.protect(&web, Protection::MinAvailable(1));
    scene.run(&web).await;
    first.crash();
    let node = scene.node_of(&web);
    scene.world.cluster.make_unreadable(&node.name, 2 * HOUR);
    let second = scene.start();
    scene.run(&big_pods("other", 2)).await;
    scene.wait(HOUR).await;
    assert_eq!(scene.world.region.call_count(CloudOp::Terminate), 0);
    assert!(problems(&second, ProblemKind::Watch).contains(node.name.as_str()));
}

#[tokio::test(start_paused = true)]
async fn a_node_stays_until_its_instance_has_finished_shutting_down() {
    for restarts in [false, true] {
        let mut scene = Scene::new();
        scene.world.region.configure(|settings| settings.shutdown_time = 150 * SECOND);
        let mut daemon = scene.start();
        let db = big_pods("db", 1).with(|spec| spec.do_not_disrupt = true);
        scene.run(&db).await;
        let node = scene.node_of(&db);
        let id = node.instance.clone().unwrap();
        scene.world.region.reclaim(&id);
        scene.wait(130 * SECOND).await;
        if restarts {
            daemon = scene.start();
        }
        let has_ended = |it: &Scene| {
            let ended = it.world.region.instance(&id).unwrap().ended.is_some();
            assert!(ended || it.node_of(&db).uid == node.uid, "its pod was given up while it ran");
            ended
        };
        scene.expect("it ends", 3 * MINUTE, has_ended).await;
        scene.expect("its Node goes", MINUTE, |it| it.world.cluster.node(&node.name).is_none()).await;
        assert!(restarts || report(&daemon).nodes_removed == [(Removal::Interrupted, 1)].into());
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_leader_does_not_uncordon_a_node_whose_shutdown_listings_have_yet_to_show() {
    let (mut scene, first) = with_an_empty_node().await;
    scene.world.region.configure(|settings| settings.shutdown_time = 150 * SECOND);
    scene.expect("it shuts down", 2 * MINUTE, |it| it.instances()[0].shutting_down.is_some()).await;
    first.crash();
    scene.world.region.inject(Fault::on(CloudOp::Instances, CloudFault::Stale(MINUTE)));
    scene.brake(Brake::pause(Pause::Disruption).into());
    let second = scene.start();
    let is_gone = |it: &Scene| {
        assert!(it.nodes().iter().all(|node| node.cordoned));
        it.nodes().is_empty()
    };
    scene.expect("its Node goes", 5 * MINUTE, is_gone).await;
    scene.wait(2 * SECOND).await;
    assert_eq!(report(&second).nodes_removed, [(Removal::Empty, 1)].into());
}

#[tokio::test(start_paused = true)]
async fn lost_replies_and_lagging_listings_give_one_instance() {
    // The first Node comes before the intent would be given up. The second is slower, but no answer was heard.
    for (fault, boot) in [(CloudFault::LoseReply, 35 * SECOND), (CloudFault::TimeOut, 110 * SECOND)] {
        let mut scene = Scene::new().with_on_demand();
        scene.world.kubelets.configure(|it| it.registers_after = Some(boot));
        scene.world.region.inject(Fault::on(CloudOp::Launch, fault).times(4));
        scene.world.region.inject(Fault::on(CloudOp::Instances, CloudFault::Stale(200 * SECOND)));
        let _daemon = scene.start_unwatched();
        scene.world.cluster.deploy(big_pods("web", 1));
        scene
            .expect("the pod runs before any listing shows its node", 190 * SECOND, |it| {
                it.world.cluster.ready_pods() == 1
            })
            .await;
        scene.wait(20 * MINUTE).await;
        assert_eq!((scene.launched(), scene.instances().len()), (1, 1), "{fault:?}");
    }
}
