//! No probe outlives its purpose, and nothing else is touched.

use std::{sync::Arc, time::Duration};

use spotlevel_core::model::Usd;
use spotlevel_engine::cloud::{Cloud, FleetRequest, InstanceState, Ownership, Purpose};
use spotlevel_sim::{CloudFault, CloudOp, Fault};

use super::rig::*;

/// Probes that would run for ever, so that only the daemon can end them.
fn without_power_off() -> Rig {
    let rig = Rig::new();
    rig.region.configure(|it| it.probe_lifetime = hours(1000));
    rig
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_step_of_a_probe_leaves_no_instance_and_keeps_to_the_budget() {
    let mut config = with_pools(probing(), &[&["m6g.xlarge"]]);
    let mut crashes_with_instances = 0;
    // Calls take 100 ms or more, and take effect half way, so this stops at every stage of each.
    for crash_after in (0..8000).step_by(50).map(Duration::from_millis) {
        let mut rig = Rig::small();
        rig.region.configure(|it| it.probe_lifetime = hours(1000));
        let minute_of = |zone| rig.region.market().price(&spot(zone, "m6g.xlarge")).unwrap().0 / 60.0;
        let budget = 1.5 * [A, B, C].map(minute_of).iter().sum::<f64>();
        config.settings.probes.launch.daily_budget_usd = Usd(budget);
        rig.start(&config).await;
        rig.run_for(crash_after).await;
        crashes_with_instances += usize::from(!rig.region.live_instances().is_empty());
        rig.start(&config).await;
        rig.run_for(seconds(45)).await;
        assert!(rig.region.live_instances().is_empty(), "crashed after {crash_after:?}");
        rig.run_for(minutes(25)).await;
        assert!(rig.region.bill().probes.0 <= budget, "crashed after {crash_after:?}");
        assert!(rig.prober().report().budget_exhausted);
    }
    assert!((20..150).contains(&crashes_with_instances), "{crashes_with_instances}");
}

#[tokio::test(start_paused = true)]
async fn a_probe_powers_itself_off_when_no_daemon_comes_back() {
    let mut rig = Rig::started(&probing()).await;
    rig.run_until_launched().await;
    rig.crash();
    rig.run_for(minutes(2)).await;
    assert!(rig.region.live_instances().is_empty());
    assert_eq!(rig.region.call_count(CloudOp::Terminate), 0);
}

#[tokio::test(start_paused = true)]
async fn terminating_is_retried_until_ec2_knows_the_instance() {
    let mut rig = without_power_off();
    rig.region.configure(|it| it.visible_after = seconds(45));
    rig.start(&probing()).await;
    rig.run_for(seconds(40)).await;
    assert_eq!(rig.region.live_instances().len(), 6);
    rig.run_for(seconds(45)).await;
    assert!(rig.region.live_instances().is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_sweep_ends_what_a_lost_reply_or_an_ignored_terminate_left() {
    let faults = [
        Fault::on(CloudOp::Launch, CloudFault::LoseReply),
        Fault::on(CloudOp::Terminate, CloudFault::Ignore),
    ];
    for fault in faults {
        let mut rig = without_power_off();
        rig.start(&probing()).await;
        rig.region.inject(fault.clone().lasting(seconds(25)));
        rig.run_for(seconds(25)).await;
        assert_eq!(rig.region.live_instances().len(), 6, "{fault:?}");
        rig.run_for(seconds(25)).await;
        assert!(rig.region.live_instances().is_empty(), "{fault:?}");
        assert!(
            rig.prober().report().spent_today.unwrap().0 >= rig.region.bill().probes.0 - 1e-9,
            "{fault:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn no_more_probes_launch_while_they_cannot_be_listed_or_ended() {
    for (denied, most) in [(CloudOp::Instances, 0), (CloudOp::Terminate, 6)] {
        let mut rig = without_power_off();
        rig.region.inject(Fault::on(denied, CloudFault::Fail("UnauthorizedOperation")).lasting(hours(2)));
        rig.start(&probing()).await;
        assert_eq!(rig.fleets_during(hours(2) - minutes(1)).await.len(), most);
        assert!(rig.problems().contains(denied.action()));
        assert!(!rig.fleets_during(minutes(7)).await.is_empty());
        rig.stop().await;
        assert!(rig.region.live_instances().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn probes_that_cannot_be_ended_are_counted_and_charged_once_across_restarts() {
    let mut rig = without_power_off();
    rig.region
        .inject(Fault::on(CloudOp::Terminate, CloudFault::Fail("UnauthorizedOperation")).lasting(hours(3)));
    for _ in 0..3 {
        rig.start(&probing()).await;
        rig.run_for(minutes(50)).await;
        let (report, bill) = (rig.prober().report(), rig.region.bill().probes.0);
        assert_eq!(report.overdue_probes, Some(6));
        let share = report.spent_today.unwrap().0 / bill;
        assert!((0.97..1.01).contains(&share), "{share} of {bill}");
    }
    rig.run_for(minutes(35)).await;
    let report = rig.prober().report();
    assert_eq!(report.overdue_probes, Some(0));
    assert!(report.spent_today.unwrap().0 >= rig.region.bill().probes.0 - 1e-6);
}

#[tokio::test(start_paused = true)]
async fn stopping_ends_the_probes_in_flight_even_those_with_no_reply() {
    for lose_replies in [false, true] {
        let mut rig = without_power_off();
        if lose_replies {
            rig.region.inject(Fault::on(CloudOp::Launch, CloudFault::LoseReply));
        }
        rig.start(&probing()).await;
        rig.run_until_launched().await;
        let asked = rig.clock.now();
        rig.stop().await;
        assert!(rig.region.live_instances().is_empty(), "{lose_replies}");
        assert!(rig.clock.now() < asked + seconds(25));
    }
}

#[tokio::test(start_paused = true)]
async fn the_sweep_takes_stopped_probes_but_no_node_no_other_clusters_probe_and_none_before_its_deadline() {
    let mut rig = without_power_off();
    rig.region.configure(|it| it.benchmark_lifetime = hours(1000));
    rig.start(&probing()).await;
    rig.run_until_launched().await;
    rig.stop().await;
    let model = Arc::unwrap_or_clone(rig.fleets().remove(0));
    let plant = async |cluster: &str, purpose, life| {
        let deadline = Some(rig.clock.now() + life);
        let ownership = Ownership { cluster: cluster.into(), purpose, deadline, ..model.ownership.clone() };
        let request =
            FleetRequest { token: format!("{cluster}-{purpose}").into(), ownership, ..model.clone() };
        rig.region.launch(&request).await.unwrap().launched.remove(0).0
    };
    let stopped = plant("prod", Purpose::Probe, seconds(1)).await;
    let benchmark = plant("prod", Purpose::Benchmark, minutes(8)).await;
    let spared = [
        plant("prod", Purpose::Node, seconds(1)).await,
        plant("staging", Purpose::Probe, seconds(1)).await,
        rig.region.add_foreign_instance(&spot(A, "m6g.xlarge")).unwrap(),
    ];
    rig.region.stop_instance(&stopped);

    // Probes are off by now, but a provisioner still cleans up after them.
    let mut config = probing();
    (config.settings.probes.launch.enabled, config.settings.provisioner.enabled) = (false, true);
    rig.start(&config).await;
    let has_ended =
        |rig: &Rig, id| matches!(rig.region.instance(id).unwrap().listed.state, InstanceState::Ended(_));
    rig.run_for(minutes(7)).await;
    assert!(has_ended(&rig, &stopped) && !has_ended(&rig, &benchmark));
    rig.run_for(minutes(2)).await;
    assert!(has_ended(&rig, &benchmark));
    rig.run_for(hours(7)).await;
    assert!(spared.iter().all(|id| !has_ended(&rig, id)));
}
