//! Where launch probes are spent, and what they look like.

use std::sync::Arc;

use spotlevel_core::model::{Arch, CapacityType, Evidence, FailureReason, LaunchSource};
use spotlevel_engine::{cloud::Purpose, probe::Activity};
use spotlevel_sim::{CloudOp, EPOCH, Offerings, provisioning_config};

use super::rig::*;

#[tokio::test(start_paused = true)]
async fn a_probe_borrows_a_pools_network_but_cannot_join_the_cluster() {
    let files = [
        include_str!("../../../../../tests/inputs/two-zone-pools.yaml"),
        include_str!("../../../../../tests/inputs/node-class.yaml"),
    ];
    let mut config = provisioning_config(&files.join("\n---\n")).unwrap();
    config.settings.probes.launch.enabled = true;
    let mut rig = Rig::started(&config).await;
    let fleets = rig.fleets_during(minutes(1)).await;
    let mut zones: Vec<_> = fleets.iter().map(|it| it.zone.as_str()).collect();
    zones.sort_unstable();
    assert_eq!(zones, [A, A, B, B], "one for each architecture in the pools' zones");
    let catalogue = rig.region.catalogue_now();
    for fleet in fleets {
        let instance_type = &catalogue.types[&fleet.types[0]];
        assert!(config.pools[0].permits_type(instance_type) && instance_type.is_ordinary());
        assert!(fleet.template.image.as_str().contains(instance_type.arch.as_str()));
        assert_eq!((fleet.capacity_type, fleet.ownership.purpose), (CapacityType::Spot, Purpose::Probe));
        assert_eq!((&fleet.template.instance_profile, fleet.template.public_ip), (&None, Some(false)));
        assert!(
            fleet.template.user_data.contains("poweroff") && !fleet.template.user_data.contains("NodeConfig")
        );
        assert!(fleet.ownership.deadline.is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn no_probe_repeats_what_a_real_launch_has_just_shown_and_one_where_nodes_run_is_for_depth() {
    let mut rig = Rig::started(&with_pools(probing(), &[&ARM_TYPES])).await;
    rig.prober().set_activity(running(&[(A, "c6g.xlarge", 3)]));
    for _ in 0..36 {
        rig.prober().observe(launch(B, "m6g.xlarge", None));
        rig.run_for(minutes(5)).await;
    }
    let fleets = rig.fleets();
    let count = |zone| fleets.iter().filter(|it| it.zone.as_str() == zone).count();
    assert_eq!((count(A), count(B), count(C)), (10, 0, 18), "with nodes, with launches, and with neither");
    assert!(fleets.iter().all(|it| (it.offering(&it.types[0]) == spot(A, "c6g.xlarge")) == (it.count == 2)));
    assert!(
        ARM_TYPES.iter().all(|name| fleets.iter().any(|it| it.types[0].as_str() == *name)),
        "types rotate"
    );
}

#[tokio::test(start_paused = true)]
async fn an_unused_architecture_is_probed_rarely_until_it_is_wanted() {
    let mut rig = Rig::started(&with_pools(probing(), &[&["m6g.xlarge", "m5.xlarge"]])).await;
    let mut activity = running(&[(A, "m6g.xlarge", 1), (B, "m6g.xlarge", 1), (C, "m6g.xlarge", 1)]);
    activity.wanted.insert((A.into(), Arch::Amd64));
    rig.prober().set_activity(activity);
    let mut fleets = rig.fleets_during(hours(3) - minutes(1)).await;
    fleets.retain(|it| it.types[0].as_str() == "m5.xlarge");
    let count = |zone| fleets.iter().filter(|it| it.zone.as_str() == zone).count();
    assert!(count(A) >= 3 * count(B) && count(B) > 0, "{} {}", count(A), count(B));
}

#[tokio::test(start_paused = true)]
async fn one_reclaim_brings_a_probe_at_once_which_finds_the_whole_zone_dry() {
    let mut rig = Rig::started(&probing()).await;
    rig.prober().set_activity(running(&[(A, "m6g.xlarge", 3)]));
    rig.run_for(minutes(3)).await;
    rig.region.set_depth(&Offerings::spot_in(A), Some(0));
    rig.prober().observe(Evidence::Reclaimed(spot(A, "m6g.xlarge")));
    rig.run_for(seconds(6)).await;
    assert!(rig.zone(A, Arch::Arm64).short);
}

#[tokio::test(start_paused = true)]
async fn probes_of_several_instances_show_that_a_pool_with_running_nodes_is_shallow() {
    let mut config = with_pools(probing(), &[&["m6g.xlarge"]]);
    config.settings.probes.launch.instances = 4;
    let mut rig = Rig::started(&config).await;
    rig.region.set_depth(&Offerings::spot_in(A), Some(2));
    rig.prober().set_activity(running(&[(A, "m6g.xlarge", 1), (B, "m6g.xlarge", 1)]));
    rig.run_for(minutes(1)).await;
    let report = rig.prober().report();
    let probe = report.recent_probes.iter().find(|it| it.offering.zone.as_str() == A).unwrap();
    assert_eq!((probe.asked, probe.launched, probe.failure), (4, 2, Some(FailureReason::Capacity)));
    let risk = |rig: &mut Rig, zone| rig.zone(zone, Arch::Arm64).types["m6g.xlarge"].reclaim_rate;
    assert!(risk(&mut rig, A) > 10.0 * risk(&mut rig, B));
    assert!(rig.region.live_instances().is_empty());
}

#[tokio::test(start_paused = true)]
async fn probes_wait_for_real_launches_and_the_brakes_and_keep_out_of_excluded_zones() {
    let mut rig = Rig::started(&probing()).await;
    for activity in
        [Activity { launching: true, ..Default::default() }, Activity { paused: true, ..Default::default() }]
    {
        rig.prober().set_activity(activity);
        assert_eq!(rig.fleets_during(minutes(30)).await, []);
    }
    rig.prober().set_activity(Activity { excluded_zones: [A.into()].into(), ..Default::default() });
    let fleets = rig.fleets_during(seconds(30)).await;
    assert!(fleets.len() == 4 && fleets.iter().all(|it| it.zone.as_str() != A));
}

#[tokio::test(start_paused = true)]
async fn a_reload_turns_probes_on_and_off() {
    let mut rig = Rig::started(&observing()).await;
    assert_eq!(rig.fleets_during(minutes(30)).await, []);
    rig.prober().reconfigure(Arc::new(probing()));
    assert_eq!(rig.fleets_during(minutes(1)).await.len(), 6);
    rig.prober().reconfigure(Arc::new(observing()));
    assert_eq!(rig.fleets_during(minutes(30)).await, []);
    assert_eq!(rig.prober().report().daily_budget, None);
}

#[tokio::test(start_paused = true)]
async fn a_read_only_store_stops_every_changing_call_whatever_the_config() {
    let mut rig = Rig::started(&probing()).await;
    rig.region.configure(|it| it.probe_lifetime = hours(100));
    rig.run_until_launched().await;
    rig.crash();
    let (since, writes) = (rig.clock.now() + seconds(1), rig.cluster.writes().len());
    rig.try_start(&probing(), rig.store(&probing()).read_only()).await.unwrap();
    rig.run_for(hours(30)).await;
    rig.stop().await;
    let changes = [CloudOp::Launch, CloudOp::Terminate, CloudOp::DeleteTemplate];
    assert!(!rig.region.calls().iter().any(|call| call.at > since && changes.contains(&call.operation)));
    assert!(!rig.region.live_instances().is_empty());
    assert_eq!(rig.cluster.writes().len(), writes);
}

#[tokio::test(start_paused = true)]
async fn series_are_capped_with_the_overflow_counted_and_vanish_when_idle() {
    let mut config = observing();
    config.settings.metrics.max_offerings = 10;
    let mut rig = Rig::started(&config).await;
    assert_eq!(rig.prober().report().offerings, [], "only what was launched has series");
    let catalogue = rig.region.catalogue_now();
    for name in catalogue.types.keys().rev().take(25) {
        rig.prober().observe(launch(A, name.as_str(), Some(FailureReason::Quota)));
        rig.run_for(seconds(1)).await;
    }
    let report = rig.prober().report();
    assert_eq!((report.offerings.len(), report.offerings_omitted), (10, 15));
    let first = report.offerings.last().unwrap();
    assert_eq!(Some(&first.offering.instance_type), catalogue.types.keys().last(), "the first comers stay");
    assert_eq!(first.failures[&LaunchSource::Provision][&FailureReason::Quota], 1);
    rig.run_for(hours(25)).await;
    let report = rig.prober().report();
    assert_eq!((report.offerings.len(), report.offerings_omitted, report.hardware.len()), (0, 0, 0));
    assert!(report.weights.iter().all(|row| row.history[0].0 > EPOCH + hours(12)), "history is bounded");
}
