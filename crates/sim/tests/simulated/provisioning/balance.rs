//! Zones stay level on the way up, on the way down, and after an outage.

use spotlevel_core::{
    model::{CapacityType, Consolidation, Placement, Pod, labels},
    plan::{BalanceMode, WaitReason},
};
use spotlevel_engine::status::Action;
use spotlevel_sim::{Offerings, Workload};

use super::scene::*;

#[tokio::test(start_paused = true)]
async fn pods_that_arrive_one_at_a_time_keep_the_zones_within_one_node() {
    let mut scene = Scene::new();
    let _daemon = scene.start_unwatched();
    for replicas in 1..=9 {
        scene.run(&big_pods("web", replicas)).await;
        let zones = scene.zone_vcpus();
        assert!(zones.iter().max().unwrap() - zones.iter().min().unwrap() <= 4, "{zones:?}");
    }
    assert_eq!(scene.launched(), 9);
}

#[tokio::test(start_paused = true)]
async fn scale_down_ends_level_without_a_launch_when_the_emptiest_nodes_share_a_zone() {
    for policy in Consolidation::ALL {
        let mut scene = Scene::new();
        scene.pool().disruption.consolidation = *policy;
        let _daemon = scene.start_unwatched();
        let web = big_pods("web", 1);
        let pod = |nth| Pod {
            key: format!("default/web-{nth}").parse().unwrap(),
            spec: web.spec.clone(),
            placement: Placement::New,
            ..Pod::default()
        };
        (0..12).for_each(|nth| scene.world.cluster.add_pod(pod(nth), true));
        scene.wait(3 * MINUTE).await;
        assert_eq!(scene.zone_vcpus(), [16, 16, 16]);

        let state = scene.world.cluster.state();
        let in_a = state
            .pods
            .values()
            .filter(|pod| state.nodes[pod.node().unwrap()].label(labels::ZONE) == Some(ZONES[0]));
        in_a.take(3).for_each(|pod| scene.world.cluster.remove_pod(&pod.key));
        scene.wait(30 * MINUTE).await;
        assert_eq!((scene.zone_vcpus(), scene.launched()), ([12, 12, 12], 12), "{policy}");
        assert_eq!(scene.world.cluster.ready_pods(), 9);
    }
}

#[tokio::test(start_paused = true)]
async fn empty_nodes_go_even_when_pods_tied_to_another_zone_make_that_uneven() {
    let mut scene = Scene::new();
    let _daemon = scene.start_unwatched();
    scene.run(&big_pods("tied", 4).selecting(labels::ZONE, ZONES[0])).await;
    scene.run(&big_pods("web", 8)).await;
    scene.world.cluster.deploy(big_pods("web", 0));
    scene.expect("only the tied pods' nodes are left", HOUR, |it| it.zone_vcpus() == [16, 0, 0]).await;
    assert_eq!(scene.launched(), 12);
}

/// Nine nodes, none of them in the first zone, which has just recovered.
async fn after_an_outage(scene: &Scene, workload: &Workload) {
    scene.world.region.set_depth(&Offerings::spot_in(ZONES[0]), Some(0));
    scene.run(workload).await;
    assert_eq!(scene.zone_vcpus()[0], 0);
    scene.world.region.restore(&Offerings::spot_in(ZONES[0]));
}

#[tokio::test(start_paused = true)]
async fn a_recovered_zone_refills_with_probes_off_and_scores_constant_and_pinned_pods_stay() {
    let mut scene = Scene::new();
    let ids: Vec<_> =
        scene.world.region.catalogue_now().zones.values().map(|zone| (zone.id.clone(), Some(5))).collect();
    scene.world.region.configure(|settings| settings.fixed_scores.extend(ids));
    let mut daemon = scene.start_unwatched();
    after_an_outage(&scene, &big_pods("web", 8)).await;
    let job = big_pods("job", 1).with(|spec| spec.do_not_disrupt = true).selecting(labels::ZONE, ZONES[1]);
    scene.run(&job).await;
    let (pinned, pending_before) = (scene.node_of(&job), scene.world.cluster.tally().pending);

    scene.wait(8 * MINUTE).await;
    assert_eq!(scene.zone_vcpus()[0], 0, "nothing moves before the zone has been steady");
    let within_budget = |it: &Scene| {
        assert!(it.nodes().iter().filter(|node| node.cordoned).count() <= 2);
        it.zone_vcpus() == [12, 12, 12]
    };
    scene.expect("the zones are level", HOUR, within_budget).await;
    scene.wait(3 * HOUR).await;

    let tally = scene.world.cluster.tally();
    assert_eq!((tally.evicted, tally.lost, tally.deleted), (3, 0, 0));
    assert!(tally.pending - pending_before < 3 * 10 * SECOND, "each evicted pod had a Ready node waiting");
    assert_eq!(
        (scene.node_of(&job).uid.clone(), decisions(&mut daemon, Action::Replace).len()),
        (pinned.uid.clone(), 3)
    );
}

#[tokio::test(start_paused = true)]
async fn with_rebalancing_off_only_new_demand_repays_the_short_zone() {
    let mut scene = Scene::new();
    scene.config.settings.provisioner.rebalance = false;
    let _daemon = scene.start_unwatched();
    after_an_outage(&scene, &big_pods("web", 8)).await;
    scene.wait(2 * HOUR).await;
    assert_eq!(scene.zone_vcpus(), [0, 16, 16]);
    scene.run(&big_pods("web", 12)).await;
    assert_eq!((scene.zone_vcpus(), scene.world.cluster.tally().evicted), ([16, 16, 16], 0));
}

#[tokio::test(start_paused = true)]
async fn no_node_is_moved_while_new_demand_is_closing_the_gap() {
    let mut scene = Scene::new();
    let _daemon = scene.start_unwatched();
    after_an_outage(&scene, &big_pods("web", 8)).await;
    for replicas in 9..=12 {
        scene.wait(10 * MINUTE).await;
        scene.run(&big_pods("web", replicas)).await;
    }
    assert_eq!((scene.zone_vcpus(), scene.world.cluster.tally().evicted), ([16, 16, 16], 0));
}

#[tokio::test(start_paused = true)]
async fn no_pod_is_evicted_for_a_cheaper_node_that_never_launches() {
    let mut scene = Scene::new().with_sizes(&["2", "16"]);
    let small: Vec<_> =
        scene.world.region.catalogue_now().types.values().filter(|it| it.vcpus == 2).cloned().collect();
    let set_small = |scene: &Scene, depth| {
        small
            .iter()
            .for_each(|it| scene.world.region.set_depth(&Offerings::spot().of_type(it.name.clone()), depth))
    };
    set_small(&scene, Some(0));
    let _daemon = scene.start_unwatched();
    scene.run(&Workload::new("large", 1).with(|spec| spec.requests.cpu_millis = 10_000)).await;
    scene.run(&Workload::new("web", 1)).await;
    scene.world.cluster.deploy(Workload::new("large", 0));
    scene.wait(12 * HOUR).await;
    assert_eq!((scene.launched(), scene.world.cluster.tally().evicted), (1, 0));
    assert!(
        (1..20).contains(&scene.world.region.bill().failed_launches),
        "it tried, and less and less often"
    );

    set_small(&scene, None);
    scene.expect("the small node replaces it", 5 * HOUR, |it| it.zone_vcpus().iter().sum::<u32>() == 2).await;
}

#[tokio::test(start_paused = true)]
async fn room_that_a_launch_left_for_the_next_pods_is_not_taken_back() {
    let mut scene = Scene::new().with_sizes(&["4", "8"]);
    let _daemon = scene.start_unwatched();
    scene.run(&Workload::new("base", 21).with(|spec| spec.requests.cpu_millis = 7500)).await;
    scene.run(&Workload::new("web", 1).with(|spec| spec.requests.cpu_millis = 1000)).await;
    scene.wait(HOUR).await;
    assert_eq!((scene.launched(), scene.zone_vcpus().iter().sum::<u32>()), (22, 22 * 8));
}

#[tokio::test(start_paused = true)]
async fn a_full_node_is_emptied_into_scattered_room_only_once_launches_have_stopped() {
    let mut scene = Scene::new().require(labels::ZONE, &ZONES[..1]);
    let _daemon = scene.start_unwatched();
    scene.run(&Workload::new("web", 4).with(|spec| spec.requests.cpu_millis = 900)).await;
    scene.run(&Workload::new("large", 4).with(|spec| spec.requests.cpu_millis = 2500)).await;
    scene.wait(10 * MINUTE).await;
    assert_eq!((scene.instances().len(), scene.world.cluster.tally().evicted), (5, 0));
    scene.expect("the full node goes", 10 * MINUTE, |it| it.instances().len() == 4).await;
}

#[tokio::test(start_paused = true)]
async fn no_full_node_is_made_smaller_to_use_up_room_on_another() {
    let mut scene = Scene::new().with_sizes(&["8"]);
    let daemon = scene.start_unwatched();
    let web = |replicas| Workload::new("web", replicas).with(|spec| spec.requests.cpu_millis = 1000);
    scene.run(&web(21 * 7)).await;
    let scene = scene.with_sizes(&["4", "8"]);
    daemon.reload(Ok(scene.config.clone()));
    scene.run(&web(21 * 7 + 1)).await;
    scene.wait(HOUR).await;
    assert_eq!((scene.zone_vcpus().iter().sum::<u32>(), scene.world.cluster.tally().evicted), (22 * 8, 0));
}

#[tokio::test(start_paused = true)]
async fn a_day_of_constant_load_and_wobbling_scores_replaces_nothing() {
    for mode in [BalanceMode::BestEffort, BalanceMode::Weighted] {
        let mut scene = Scene::new().with_sizes(&["4", "8"]);
        scene.config.settings.provisioner.balance = mode;
        let ids: Vec<_> =
            scene.world.region.catalogue_now().zones.values().map(|zone| zone.id.clone()).collect();
        let wobble = |scene: &Scene, turn: usize| {
            let scores = ids
                .iter()
                .enumerate()
                .map(|(nth, id)| (id.clone(), Some(7 + (turn * (nth + 1) / 2 % 2) as u8)));
            scene.world.region.configure(|settings| settings.fixed_scores.extend(scores));
        };
        wobble(&scene, 0);
        let _daemon = scene.start_unwatched();
        scene.run(&Workload::new("web", 60)).await;
        let launched = scene.launched();
        for turn in 0..24 * 6 {
            wobble(&scene, turn);
            scene.wait(10 * MINUTE).await;
        }
        assert_eq!((scene.launched(), scene.world.cluster.tally().evicted), (launched, 0), "{mode}");
    }
}

#[tokio::test(start_paused = true)]
async fn weighted_zones_follow_their_weights_as_they_move() {
    let mut scene = Scene::new().require(labels::ZONE, &ZONES[..2]);
    scene.config.settings.provisioner.balance = BalanceMode::Weighted;
    let catalogue = scene.world.region.catalogue_now();
    let daemon = scene.start();
    for (scores, leader) in [([10, 1], 0), ([1, 10], 1)] {
        let fixed =
            ZONES.iter().zip(scores).map(|(zone, score)| (catalogue.zones[*zone].id.clone(), Some(score)));
        scene.world.region.configure(|settings| settings.fixed_scores.extend(fixed));
        scene.run(&big_pods("web", 24)).await;
        scene.wait(45 * MINUTE).await;
        let (vcpus, status) = (scene.zone_vcpus(), daemon.status());
        let share =
            status.balance.iter().find(|it| it.largest_node_vcpus > 0).unwrap().zones[ZONES[leader]].share;
        assert!(vcpus[leader] > vcpus[1 - leader], "{vcpus:?} for a share of {share}");
        assert!((f64::from(vcpus[leader]) - share * 96.0).abs() <= 5.0, "{vcpus:?} for a share of {share}");
    }
}

#[tokio::test(start_paused = true)]
async fn strict_mode_never_spills_and_says_why_pods_wait() {
    let mut scene = Scene::new();
    scene.config.settings.provisioner.balance = BalanceMode::Strict;
    scene.world.region.set_depth(&Offerings::spot_in(ZONES[0]), Some(0));
    let daemon = scene.start();
    scene.world.cluster.deploy(big_pods("web", 9));
    scene.wait(30 * MINUTE).await;
    assert!(matches!(scene.zone_vcpus(), [0, ..=12, ..=12]), "{:?}", scene.zone_vcpus());
    let waiting = report(&daemon).waiting;
    assert!(
        !waiting.is_empty()
            && waiting
                .iter()
                .all(|it| matches!(it.reason, WaitReason::StrictBalance | WaitReason::NodeStarting)),
        "{waiting:?}"
    );

    scene.world.region.restore(&Offerings::spot_in(ZONES[0]));
    scene.expect("the zones fill", 20 * MINUTE, |it| it.zone_vcpus() == [12, 12, 12]).await;
}

#[tokio::test(start_paused = true)]
async fn strict_mode_holds_a_short_zone_with_on_demand_and_returns_to_spot() {
    let mut scene = Scene::new().with_on_demand();
    scene.config.settings.provisioner.balance = BalanceMode::Strict;
    scene.world.region.set_depth(&Offerings::spot_in(ZONES[0]), Some(0));
    let _daemon = scene.start_unwatched();
    scene.run(&big_pods("web", 9)).await;
    assert_eq!((scene.zone_vcpus(), scene.count(CapacityType::OnDemand)), ([12, 12, 12], 3));

    scene.world.region.restore(&Offerings::spot_in(ZONES[0]));
    scene.expect("all is Spot again", HOUR, |it| it.count(CapacityType::OnDemand) == 0).await;
    assert_eq!(scene.zone_vcpus(), [12, 12, 12]);
}

#[tokio::test(start_paused = true)]
async fn a_shifted_zone_gets_no_launch_and_no_moved_node_until_the_shift_ends() {
    let mut scene = Scene::new();
    let shifted = scene.world.region.catalogue_now().zones[ZONES[2]].id.clone();
    scene.world.region.configure(|settings| settings.shifted_zones.insert(shifted));
    let _daemon = scene.start_unwatched();
    scene.run(&big_pods("web", 6)).await;
    scene.wait(HOUR).await;
    assert_eq!((scene.zone_vcpus(), scene.launched()), ([12, 12, 0], 6));

    scene.world.region.configure(|settings| settings.shifted_zones.clear());
    scene.expect("the zones are level", HOUR, |it| it.zone_vcpus() == [8, 8, 8]).await;
}
