//! What the daemon tells Kubernetes and CloudWatch.

use spotlevel_core::{model::labels, plan::WaitReason};
use spotlevel_engine::cluster::Subject;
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
