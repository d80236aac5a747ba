//! Every way out for a node, and what may block it.

use spotlevel_core::model::{
    Allowance, Budget, BudgetReason, Offering, Placement, Pod, PodOwner, PodSpec, Removal, Window, ZoneName,
    labels,
};
use spotlevel_engine::{cloud::NoticeKind, status::Action};
use spotlevel_sim::{Protection, Workload};

use super::scene::*;

/// One node that expires after an hour, with a pod that its budget never lets go and one that is free to.
async fn with_a_blocked_node(scene: &Scene) -> Workload {
    let single = Workload::new("single", 1);
    scene.world.cluster.protect(&single, Protection::MinAvailable(1));
    scene.world.cluster.deploy(single.clone());
    scene.run(&Workload::new("free", 1)).await;
    assert_eq!(scene.launched(), 1);
    single
}

#[tokio::test(start_paused = true)]
async fn a_budget_that_never_allows_eviction_costs_one_replacement_and_holds_up_nothing() {
    let mut scene = Scene::new();
    scene.pool().disruption.expire_after = Some(40 * MINUTE);
    let daemon = scene.start();
    let single = with_a_blocked_node(&scene).await;
    let old = scene.node_of(&single);
    scene.wait(43 * MINUTE).await;
    let named = || {
        report(&daemon)
            .drains
            .iter()
            .any(|it| it.blocker.as_ref().is_some_and(|it| it.contains("PodDisruptionBudget default/single")))
    };
    assert!(named() && scene.world.cluster.tally().evicted == 1 && scene.launched() == 2);

    scene.run(&big_pods("others", 4)).await;
    let launched = scene.launched();
    scene.wait(30 * MINUTE).await;
    let node = scene.node_of(&single);
    assert!(named() && node.uid == old.uid && !node.cordoned);
    assert!(node.label(labels::EXCLUDE_FROM_LOAD_BALANCERS).is_none());
    assert_eq!((scene.launched(), scene.world.cluster.tally().deleted), (launched, 0));
}

#[tokio::test(start_paused = true)]
async fn force_comes_only_at_the_end_of_the_termination_grace_period() {
    let mut scene = Scene::new();
    scene.pool().disruption.expire_after = Some(2 * HOUR);
    scene.pool().disruption.termination_grace_period = Some(HOUR);
    let _daemon = scene.start_unwatched();
    let single = with_a_blocked_node(&scene).await;
    let old = scene.node_of(&single);
    scene.wait(2 * HOUR + 55 * MINUTE).await;
    assert!(scene.node_of(&single).uid == old.uid && scene.node_of(&single).cordoned);
    scene.wait(10 * MINUTE).await;
    assert!(scene.world.cluster.node(&old.name).is_none());
    assert_eq!(
        (scene.world.cluster.tally().deleted, scene.world.cluster.ready_pods(), scene.launched()),
        (1, 2, 2)
    );
}

#[tokio::test(start_paused = true)]
async fn a_spot_warning_starts_the_replacement_and_the_drain_at_once() {
    let mut scene = Scene::new();
    let _daemon = scene.start_unwatched();
    scene.run(&big_pods("web", 3)).await;
    let node = scene.nodes()[0].clone();
    scene.world.region.reclaim(node.instance.as_ref().unwrap());
    scene
        .expect("both start", 3 * SECOND, |it| it.launched() == 4 && it.world.cluster.tally().evicted == 1)
        .await;
    let draining = scene.world.cluster.node(&node.name).unwrap();
    assert!(draining.cordoned && draining.label(labels::EXCLUDE_FROM_LOAD_BALANCERS).is_some());
    scene.wait(10 * MINUTE).await;
    assert_eq!((scene.launched(), scene.zone_vcpus(), scene.world.cluster.tally().lost), (4, [4, 4, 4], 0));
}

#[tokio::test(start_paused = true)]
async fn repeated_malformed_and_foreign_messages_do_no_harm() {
    let mut scene = Scene::new();
    let daemon = scene.start();
    scene.run(&big_pods("web", 3)).await;
    let region = &scene.world.region;
    let foreign = region
        .add_foreign_instance(&Offering::spot(&ZoneName::from(ZONES[0]), &"m6g.xlarge".into()))
        .unwrap();
    let own: Vec<_> = scene.instances().into_iter().map(|it| it.listed.id).collect();
    ["", "{", "[]", r#"{"detail-type": 3}"#].into_iter().for_each(|body| region.send_message(body));
    region.send_notice(&foreign, NoticeKind::SpotWarning);
    region.send_notice(&own[1], NoticeKind::Stopping);
    region.send_notice(&own[2], NoticeKind::RebalanceAdvice);
    for _ in 0..3 {
        region.send_notice(&own[0], NoticeKind::SpotWarning);
        scene.wait(MINUTE).await;
    }
    let status = daemon.status();
    let counted = status
        .capacity
        .weights
        .iter()
        .fold((0, 0), |sum, row| (sum.0 + row.reclaims, sum.1 + row.rebalance_advisories));
    assert_eq!((scene.launched(), counted, region.queued_messages()), (4, (1, 1), 0));
    assert!(region.instance(&foreign).unwrap().ended.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_scheduled_retirement_drains_once_the_replacement_is_ready() {
    let mut scene = Scene::new();
    let daemon = scene.start();
    scene.run(&big_pods("web", 1)).await;
    let pending = scene.world.cluster.tally().pending;
    scene.world.region.send_notice(&scene.instances()[0].listed.id, NoticeKind::Retirement);
    scene.wait(5 * MINUTE).await;
    assert_eq!(report(&daemon).nodes_removed, [(Removal::Maintenance, 1)].into());
    assert!(scene.world.cluster.tally().pending - pending < 10 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_deleted_node_is_drained_waits_for_its_volumes_and_is_terminated() {
    let mut scene = Scene::new();
    let _daemon = scene.start_unwatched();
    scene.run(&big_pods("web", 1)).await;
    let name = scene.nodes()[0].name.clone();
    let node = scene
        .world
        .cluster
        .edit_node(&name, |node| (node.deleting, node.attached_volumes) = (true, 1))
        .unwrap();
    scene.wait(2 * MINUTE).await;
    assert!(scene.world.region.instance(&node.instance.unwrap()).unwrap().ended.is_none());
    scene.world.cluster.edit_node(&name, |node| node.attached_volumes = 0);
    scene.expect("it goes", 20 * SECOND, |it| it.world.cluster.node(&name).is_none()).await;
    assert_eq!((scene.instances().len(), scene.world.cluster.tally().evicted), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_new_image_or_a_changed_pool_replaces_every_node_within_the_budgets() {
    let mut scene = Scene::new();
    let mut daemon = scene.start_unwatched();
    let web = big_pods("web", 6);
    scene.world.cluster.protect(&web, Protection::MaxUnavailable(1));
    scene.run(&web).await;
    for (launched, cause) in [(12, "image"), (18, "labels")] {
        match cause {
            "image" => scene.world.region.configure(|settings| settings.image_release += 1),
            _ => {
                scene.pool().labels.insert("team".to_owned(), "shop".to_owned());
                daemon.reload(Ok(scene.config.clone()));
            }
        }
        let rolled = |it: &Scene| {
            assert!(it.world.cluster.ready_pods() >= 5 && it.instances().len() <= 8);
            it.launched() == launched && it.instances().len() == 6
        };
        scene.expect("all are replaced", HOUR, rolled).await;
        scene.wait(HOUR).await;
        assert_eq!((scene.launched(), scene.zone_vcpus()), (launched, [8, 8, 8]));
        assert!(decisions(&mut daemon, Action::Replace).last().unwrap().reason.contains(cause));
    }
}

#[tokio::test(start_paused = true)]
async fn a_scheduled_budget_holds_only_its_reasons_and_only_in_its_window() {
    let mut scene = Scene::new();
    // Simulated time starts at midnight.
    let window = Some(Window { schedule: "0 0 * * *".parse().unwrap(), duration: 2 * HOUR });
    scene.pool().disruption.budgets.push(Budget {
        nodes: Allowance::Nodes(0),
        reasons: [BudgetReason::Drifted].into(),
        window,
    });
    let _daemon = scene.start_unwatched();
    scene.run(&big_pods("web", 6)).await;
    scene.world.region.configure(|settings| settings.image_release += 1);
    scene.world.cluster.deploy(big_pods("web", 3));
    scene.wait(110 * MINUTE).await;
    assert_eq!((scene.instances().len(), scene.launched()), (3, 6));
    scene.expect("the drift goes ahead", 30 * MINUTE, |it| it.launched() == 9).await;
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_nothing_would_recreate_is_never_evicted_by_choice() {
    let mut scene = Scene::new();
    scene.pool().disruption.expire_after = Some(10 * MINUTE);
    let daemon = scene.start();
    let spec = PodSpec { owner: PodOwner::Nobody, ..PodSpec::clone(&big_pods("bare", 1).spec) };
    let bare = Pod {
        key: "default/bare".parse().unwrap(),
        spec: spec.into(),
        placement: Placement::New,
        ..Pod::default()
    };
    scene.world.cluster.add_pod(bare, false);
    scene.wait(HOUR).await;
    assert_eq!((scene.launched(), scene.world.cluster.ready_pods()), (1, 1));
    assert!(report(&daemon).drains[0].blocker.as_ref().unwrap().contains("default/bare has no controller"));
}

#[tokio::test(start_paused = true)]
async fn the_next_leader_finishes_a_drain() {
    let mut scene = Scene::new();
    let first = scene.start_unwatched();
    scene.run(&big_pods("web", 1)).await;
    scene.world.region.send_notice(&scene.instances()[0].listed.id, NoticeKind::Retirement);
    scene.expect("it is cordoned", MINUTE, |it| it.nodes()[0].cordoned).await;
    first.crash();
    let second = scene.start();
    scene.wait(10 * MINUTE).await;
    assert_eq!((report(&second).nodes_removed, scene.launched()), ([(Removal::Maintenance, 1)].into(), 2));
}

#[tokio::test(start_paused = true)]
async fn a_pool_keeps_its_minimum_of_nodes() {
    let mut scene = Scene::new();
    scene.pool().min_nodes = 3;
    let _daemon = scene.start_unwatched();
    scene.run(&big_pods("web", 5)).await;
    scene.world.cluster.deploy(big_pods("web", 0));
    scene.wait(HOUR).await;
    assert_eq!((scene.zone_vcpus(), scene.launched()), ([4, 4, 4], 5));
}
