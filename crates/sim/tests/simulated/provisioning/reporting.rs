//! What the daemon tells Kubernetes and CloudWatch.

use spotlevel_core::{
    model::{NodeName, labels},
    plan::WaitReason,
};
use spotlevel_engine::{cluster::Subject, status::Action};
use spotlevel_sim::{CloudFault, CloudOp, Fault};

use super::scene::*;

#[tokio::test(start_paused = true)]
async fn a_pod_left_waiting_gets_one_event_with_the_reason_that_the_status_gives() {
    let mut scene = Scene::new();
    let daemon = scene.start();
    scene.world.cluster.deploy(big_pods("web", 1).selecting(labels::ARCH, "amd64"));
    scene.wait(5 * MINUTE).await;
    let (waiting, events) = (report(&daemon).waiting, scene.world.cluster.published_events());
    assert_eq!((waiting[0].reason, events.len(), scene.launched()), (WaitReason::NoMatchingPool, 1, 0));
    assert!(matches!(&events[0].about, Subject::Pod(pod, _) if *pod == waiting[0].pod));
    assert!(events[0].warning && events[0].message.contains(&waiting[0].message));
}

#[tokio::test(start_paused = true)]
async fn each_of_many_nodes_holds_why_it_was_launched_and_has_an_event_for_each_step() {
    let mut scene = Scene::new();
    let mut daemon = scene.start();
    scene.run(&big_pods("web", 40)).await;
    let (nodes, launches) = (scene.nodes(), decisions(&mut daemon, Action::Launch));
    let events_of = |name: &NodeName| {
        let events = scene.world.cluster.published_events().into_iter();
        events
            .filter(|event| matches!(&event.about, Subject::Node(about, _) if about == name))
            .collect::<Vec<_>>()
    };
    assert_eq!(nodes.len(), 40);
    for node in &nodes {
        let (reason, events) = (&node.annotations[labels::LAUNCH_REASON_ANNOTATION], events_of(&node.name));
        assert!(reason.contains(node.label(labels::ZONE).unwrap()), "{reason}");
        assert!(launches.iter().any(|launch| launch.reason == *reason));
        assert!(matches!(&events[..], [event] if event.reason == "Launched" && event.message == *reason));
    }

    scene.world.cluster.deploy(big_pods("web", 39));
    scene.expect("a node goes", 15 * MINUTE, |it| it.nodes().len() == 39).await;
    let gone = nodes.iter().find(|node| scene.nodes().iter().all(|left| left.name != node.name)).unwrap();
    let steps: Vec<_> = events_of(&gone.name).iter().map(|event| event.reason).collect();
    assert_eq!(steps, ["Launched", "Draining", "Terminating"]);
}

#[tokio::test(start_paused = true)]
async fn the_reason_for_a_launch_outlives_the_leader_that_made_it() {
    let mut scene = Scene::new();
    let mut first = scene.start();
    scene.world.cluster.deploy(big_pods("web", 1));
    scene.expect("a launch", MINUTE, |it| it.launched() == 1).await;
    let launch = decisions(&mut first, Action::Launch).remove(0);
    first.crash();
    assert!(scene.nodes().is_empty());
    let _second = scene.start();
    scene.run(&big_pods("web", 1)).await;
    assert_eq!(scene.nodes()[0].annotations[labels::LAUNCH_REASON_ANNOTATION], launch.reason);
}

#[tokio::test(start_paused = true)]
async fn a_failing_cloudwatch_is_shown_and_stops_nothing_else() {
    let mut scene = Scene::new();
    scene.config.settings.cloudwatch.enabled = true;
    scene.world.region.inject(Fault::on(CloudOp::PutMetrics, CloudFault::Fail("AccessDenied")).times(1));
    let daemon = scene.start();
    scene.run(&big_pods("web", 3)).await;
    assert!(daemon.status().problems.iter().any(|problem| problem.starts_with("CloudWatch")));

    scene.wait(5 * MINUTE).await;
    let stored = scene.world.region.stored_metrics();
    assert!(!stored.is_empty() && stored.iter().all(|(_, datum)| datum.value.is_finite()));
    assert_eq!(daemon.status().problems, [""; 0]);
}
