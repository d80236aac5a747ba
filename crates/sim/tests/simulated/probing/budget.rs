//! The daily budget is hard.

use spotlevel_config::Config;
use spotlevel_core::model::Usd;
use spotlevel_engine::cluster::ClusterError;
use spotlevel_sim::{CloudFault, CloudOp, ClusterFault, ClusterOp, Fault, Offerings, World};

use super::rig::*;

fn with_budget(usd: f64) -> Config {
    let mut config = probing();
    config.settings.probes.launch.daily_budget_usd = Usd(usd);
    config
}

#[tokio::test(start_paused = true)]
async fn spending_matches_the_bill_stops_at_the_budget_and_resumes_at_midnight() {
    let mut rig = Rig::started(&with_budget(0.05)).await;
    rig.run_for(hours(24) - minutes(1)).await;
    let (report, bill) = (rig.prober().report(), rig.region.bill().probes.0);
    assert!(
        (0.045..=0.05).contains(&bill) && (report.spent_today.unwrap().0 - bill).abs() < 1e-9,
        "{bill} {report:?}"
    );
    assert!(report.budget_exhausted);
    assert_eq!(rig.fleets_during(minutes(4)).await.len(), 6);
    assert!(!rig.prober().report().budget_exhausted);
}

#[tokio::test(start_paused = true)]
async fn failed_probes_cost_nothing() {
    let mut rig = Rig::started(&with_budget(0.05)).await;
    rig.region.set_depth(&Offerings::spot(), Some(0));
    assert!(rig.fleets_during(hours(1) - seconds(30)).await.len() > 300);
    assert!(rig.prober().report().spent_today.unwrap().0 < 1e-9);
}

#[tokio::test(start_paused = true)]
async fn a_crash_loop_keeps_to_the_budget_even_with_no_state_for_as_long_as_ec2_lists_its_probes() {
    let mut forgetful = with_budget(0.03);
    forgetful.settings.state.config_map = None;
    for (config, pause) in [(with_budget(0.03), minutes(20)), (forgetful, seconds(10))] {
        let mut rig = Rig::new();
        for _ in 0..40 {
            rig.start(&config).await;
            rig.run_for(seconds(3)).await;
            rig.crash();
            rig.run_for(pause).await;
        }
        assert!((0.01..=0.03).contains(&rig.region.bill().probes.0), "{:?}", rig.region.bill());
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_launches_while_the_charge_cannot_be_saved() {
    let unavailable = ClusterFault::Fail(ClusterError::Unavailable("no route".to_owned()));
    let faults = [
        Fault::on(ClusterOp::ReadDocument, unavailable.clone()),
        Fault::on(ClusterOp::WriteDocument, unavailable),
        Fault::on(ClusterOp::WriteDocument, ClusterFault::LoseReply),
    ];
    for fault in faults {
        let mut rig = Rig::new();
        rig.cluster.inject(fault.clone().lasting(hours(1)));
        rig.start(&probing()).await;
        assert_eq!(rig.fleets_during(minutes(59)).await, [], "{fault:?}");
        assert!(rig.problems().contains("paid probes are stopped"), "{fault:?}");
        assert!(rig.prober().report().zones.iter().all(|row| row.score.is_some()), "scores go on");
        assert!(!rig.fleets_during(minutes(10)).await.is_empty(), "{fault:?}");
        assert_eq!(rig.problems(), "");
    }
}

#[tokio::test(start_paused = true)]
async fn spending_is_unknown_until_the_state_has_been_read() {
    let mut rig = Rig::new();
    let unavailable = ClusterFault::Fail(ClusterError::Unavailable("no route".to_owned()));
    rig.cluster.inject(Fault::on(ClusterOp::ReadDocument, unavailable).lasting(minutes(5)));
    rig.start(&probing()).await;
    rig.run_for(minutes(4)).await;
    assert_eq!(rig.prober().report().spent_today, None);
    rig.run_for(minutes(10)).await;
    assert!(rig.prober().report().spent_today.is_some());
}

#[tokio::test(start_paused = true)]
async fn two_probers_that_share_a_store_share_its_budget() {
    let config = with_budget(0.05);
    let mut first = Rig::started(&config).await;
    let mut second = Rig::new();
    (second.region, second.cluster, second.clock) =
        (first.region.clone(), first.cluster.clone(), first.clock);
    second.start(&config).await;
    tokio::join!(first.run_for(hours(12)), second.run_for(hours(12)));
    assert!((0.03..=0.05).contains(&first.region.bill().probes.0), "{:?}", first.region.bill());
}

#[tokio::test(start_paused = true)]
async fn a_launch_with_no_answer_is_an_estimate_until_a_listing_refunds_or_confirms_it() {
    // The last shows in listings only after its refund.
    let cases =
        [(CloudFault::Fail("Unavailable"), 0), (CloudFault::LoseReply, 0), (CloudFault::LoseReply, 100)];
    for (fault, hidden_for) in cases {
        let mut rig = Rig::new();
        rig.region.configure(|it| it.visible_after = seconds(hidden_for));
        rig.region.inject(Fault::on(CloudOp::Launch, fault).lasting(hours(1)));
        rig.start(&probing()).await;
        rig.run_for(seconds(25)).await;
        let report = rig.prober().report();
        assert!(report.spend_estimated && report.spent_today > Some(Usd(0.0)), "{fault:?}");
        rig.run_for(hours(2)).await;
        let (report, bill) = (rig.prober().report(), rig.region.bill().probes.0);
        let share = report.spent_today.unwrap().0 / bill;
        assert!((0.99..1.05).contains(&share) && !report.spend_estimated, "{fault:?}: {share} of {bill}");
    }
}

#[tokio::test(start_paused = true)]
async fn spending_with_no_spot_prices_is_an_estimate_for_the_rest_of_the_day_and_across_a_restart() {
    let mut rig = Rig::new();
    rig.region
        .inject(Fault::on(CloudOp::SpotPrices, CloudFault::Fail("UnauthorizedOperation")).lasting(hours(1)));
    rig.start(&probing()).await;
    rig.run_for(hours(2)).await;
    rig.stop().await;
    rig.start(&probing()).await;
    let report = rig.prober().report();
    assert!(report.spend_estimated && report.spent_today.unwrap().0 > rig.region.bill().probes.0);
    rig.run_for(hours(23)).await;
    assert!(!rig.prober().report().spend_estimated);
}

#[tokio::test(start_paused = true)]
async fn ending_a_probe_that_ec2_does_not_list_yet_counts_no_error() {
    let mut world = World::in_region("eu-south-1", 1).unwrap();
    world.region.configure(|it| it.visible_after = seconds(5));
    let daemon = world.start(&probing());
    world.run_for(minutes(2)).await;
    let status = daemon.status();
    let count = status.aws_calls.iter().find(|it| it.operation == "terminate").unwrap();
    assert!(count.calls > 12 && count.errors == 0, "{count:?}");
}
