//! What a weight rests on, since when a zone is short, and what shows after a restart.

use spotlevel_config::{Config, HistorySettings};
use spotlevel_core::model::{Arch, FailureReason, WeightSource};
use spotlevel_engine::{
    history::{History, Recorder},
    probe::WeightRow,
};
use spotlevel_sim::{CloudFault, CloudOp, EPOCH, Fault, Offerings};

use super::rig::*;

fn zone_a(rig: &mut Rig) -> WeightRow {
    let mut rows = rig.prober().report().weights.into_iter();
    rows.find(|row| row.zone.as_str() == A && row.arch == Arch::Arm64).unwrap()
}

#[tokio::test(start_paused = true)]
async fn when_scores_stop_a_fallen_weight_becomes_unknown_and_never_seems_to_recover() {
    let mut rig = Rig::started(&observing()).await;
    rig.run_for(hours(1)).await;
    rig.region.outage(&Offerings::spot_in(A));
    rig.run_for(minutes(11)).await;
    let fallen = zone_a(&mut rig);
    assert!(fallen.grounds.source == WeightSource::Scores && fallen.weight < 0.6, "{fallen:?}");
    assert!(fallen.grounds.last_evidence > Some(rig.clock.now() - minutes(5)));

    rig.region.inject(Fault::on(CloudOp::Scores, CloudFault::Fail("Unavailable")));
    for _ in 0..30 {
        rig.run_for(minutes(1)).await;
        assert!(zone_a(&mut rig).known_weight().is_none_or(|weight| weight < 0.6));
    }
    let row = zone_a(&mut rig);
    assert!(row.known_weight().is_none() && row.history.last().unwrap().1 < 0.6, "{row:?}");

    rig.prober().set_activity(running(&[(A, ARM_TYPES[0], 2)]));
    rig.run_for(minutes(2)).await;
    let by_nodes = zone_a(&mut rig).grounds;
    rig.prober().observe(launch(A, ARM_TYPES[0], None));
    let by_launch = zone_a(&mut rig).grounds;
    assert_eq!([by_nodes.source, by_launch.source], [WeightSource::Nodes, WeightSource::Launches]);
    assert!(0.0 < by_launch.uncertainty && by_launch.uncertainty < fallen.grounds.uncertainty / 2.0);
}

#[tokio::test(start_paused = true)]
async fn a_shortages_start_and_the_offerings_forecasts_show_at_once_after_a_restart() {
    let mut rig = Rig::started(&probing()).await;
    rig.run_for(minutes(5)).await;
    assert_eq!(zone_a(&mut rig).short_since, None);
    rig.region.outage(&Offerings::spot_in(A));
    rig.run_for(hours(2)).await;
    let (since, offerings) = (zone_a(&mut rig).short_since, rig.prober().report().offerings.len());
    assert!((EPOCH + minutes(5)..EPOCH + minutes(15)).contains(&since.unwrap()), "{since:?}");
    rig.stop().await;
    rig.start(&probing()).await;
    assert_eq!((zone_a(&mut rig).short_since, rig.prober().report().offerings.len()), (since, offerings));
    rig.region.restore(&Offerings::spot_in(A));
    rig.run_for(minutes(3)).await;
    assert_eq!(zone_a(&mut rig).short_since, None);
}

#[tokio::test(start_paused = true)]
async fn failures_that_are_hours_apart_are_not_one_long_shortage() {
    let mut rig = Rig::started(&observing()).await;
    let mut began = Vec::new();
    for pause in [minutes(20), hours(5), seconds(0)] {
        ARM_TYPES
            .iter()
            .for_each(|name| rig.prober().observe(launch(A, name, Some(FailureReason::Capacity))));
        began.push(rig.clock.now().duration_since(zone_a(&mut rig).short_since.unwrap()).as_mins());
        rig.run_for(pause).await;
        // Between attempts, only a shortage that a second one confirmed goes on, and not for hours.
        assert_eq!(zone_a(&mut rig).short_since.is_some(), pause.is_zero());
    }
    assert_eq!(began, [0, 20, 0]);
}

/// Records what was measured, crashes, and starts again after `pause`.
async fn restart_from_history(rig: &mut Rig, config: &Config, pause: std::time::Duration) {
    let history = History::new(&HistorySettings::default());
    Recorder::new(history.clone(), rig.clock).finish(rig.prober().take_rows()).await;
    rig.crash();
    rig.run_for(pause).await;
    rig.start(config).await;
    rig.prober().recall(history).await;
}

#[tokio::test(start_paused = true)]
async fn a_fallen_weight_and_its_past_outlast_a_restart_but_an_old_score_is_no_fall() {
    for (pause, is_fallen) in [(minutes(1), true), (hours(5), false)] {
        let mut rig = Rig::started(&Config::default()).await;
        rig.run_for(hours(1)).await;
        rig.region.outage(&Offerings::spot_in(A));
        rig.run_for(minutes(11)).await;
        let before = zone_a(&mut rig);
        restart_from_history(&mut rig, &Config::default(), pause).await;
        let after = zone_a(&mut rig);
        assert_eq!((after.weight - before.weight).abs() < 0.05, is_fallen, "{before:?} {after:?}");
        let past: Vec<_> = after.history.iter().map(|(_, weight)| *weight).collect();
        assert!(past.len() >= 7 && past[0] > 0.9 && past[past.len() - 1] < 0.6, "{past:?}");
    }
}

/// With a state, the crash comes before the failures are saved.
#[tokio::test(start_paused = true)]
async fn recorded_failures_count_once_after_a_crash_with_or_without_a_state() {
    for config in [Config::default(), observing()] {
        let mut rig = Rig::started(&config).await;
        ARM_TYPES.iter().for_each(|name| rig.prober().observe(launch(A, name, None)));
        rig.run_for(minutes(20)).await;
        for name in ARM_TYPES {
            rig.prober().observe(launch(A, name, Some(FailureReason::Capacity)));
        }
        let evidence = |rig: &mut Rig| -> f64 {
            rig.prober().report().offerings.iter().map(|it| it.forecast.as_ref().unwrap().evidence).sum()
        };
        let (before, evidence_before) = (zone_a(&mut rig), evidence(&mut rig));
        restart_from_history(&mut rig, &config, seconds(0)).await;
        let after = zone_a(&mut rig);
        assert!(after.short && after.grounds.source == WeightSource::Launches, "{after:?}");
        assert!((after.weight - before.weight).abs() < 0.05, "{before:?} {after:?}");
        assert!((evidence(&mut rig) - evidence_before).abs() < 0.1);
    }
}
