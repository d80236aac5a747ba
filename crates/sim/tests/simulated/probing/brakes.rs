//! No probe is sent against the brakes, however long it has waited for its turn.

use std::time::Duration;

use spotlevel_engine::probe::Activity;
use spotlevel_sim::{CloudFault, CloudOp, Fault};

use super::rig::*;

/// Just after the first of six probes was sent, while the pacing holds most of the others back.
async fn in_mid_round(fault: Option<CloudFault>) -> Rig {
    let mut rig = Rig::started(&probing()).await;
    // So that each call is logged at the moment that it is sent.
    rig.region.configure(|it| it.launch_latency = Duration::ZERO);
    if let Some(fault) = fault {
        rig.region.inject(Fault::on(CloudOp::Launch, fault));
    }
    while rig.fleets().is_empty() {
        rig.run_for(Duration::from_millis(10)).await;
    }
    rig
}

#[tokio::test(start_paused = true)]
async fn a_pause_holds_back_probes_that_wait_for_their_turn_and_refunds_them() {
    let mut rig = in_mid_round(None).await;
    rig.prober().set_activity(Activity { paused: true, ..Activity::default() });
    assert_eq!(rig.fleets_during(minutes(5)).await, []);
    assert!(rig.fleets().len() < 6);
    assert!((rig.prober().report().spent_today.unwrap().0 - rig.region.bill().probes.0).abs() < 1e-9);
}

#[tokio::test(start_paused = true)]
async fn a_pause_holds_back_a_resend() {
    let mut rig = in_mid_round(Some(CloudFault::Fail("InternalError"))).await;
    rig.prober().set_activity(Activity { paused: true, ..Activity::default() });
    assert_eq!(rig.fleets_during(minutes(5)).await, []);
}

#[tokio::test(start_paused = true)]
async fn an_exclusion_holds_back_the_waiting_probes_and_the_next_types_of_its_zone_alone() {
    let mut rig = in_mid_round(Some(CloudFault::Refuse("InsufficientInstanceCapacity"))).await;
    rig.prober()
        .set_activity(Activity { excluded_zones: [A.into(), C.into()].into(), ..Activity::default() });
    let fleets = rig.fleets_during(minutes(5)).await;
    assert!(!fleets.is_empty() && fleets.iter().all(|it| it.zone.as_str() == B));
}
