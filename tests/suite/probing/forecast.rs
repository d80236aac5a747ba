//! The forecast, scored against recordings.

use spotlevel_core::estimate::{Recording, replay};
use spotlevel_sim::scenario::{read_traces, recordings};

use super::rig::minutes;
use crate::support::process::outside_data;

fn recording(available: impl Iterator<Item = bool>) -> Vec<Vec<Recording>> {
    vec![vec![Recording { zone: "a".into(), tick: minutes(10), available: available.collect() }]]
}

#[test]
fn a_replay_scores_each_result_before_it_is_seen() {
    let score = replay(&recording((0..101).map(|tick| tick % 2 == 0))).unwrap();
    assert!(score.last_result_brier == 1.0 && score.brier > 0.25, "{score:?}");
    let score = replay(&recording((0..101).map(|_| true))).unwrap();
    assert!(score.last_result_brier == 0.0 && score.brier < 0.01, "{score:?}");
    assert_eq!(replay(&recording([true].into_iter())), None);
}

#[test]
#[ignore = "needs the recordings under SPOTLEVEL_TEST_DATA"]
fn on_real_recordings_the_forecast_beats_repeating_the_last_result_by_fifteen_percent() {
    for set in ["cpu-3-zones", "gpu-9-zones"] {
        let regions = read_traces(&outside_data("data/traces").join(set)).unwrap();
        let score = replay(&recordings(regions.values().flatten())).unwrap();
        let ratio = score.brier / score.last_result_brier;
        println!("{set}: {score:?}, ratio {ratio:.3}");
        assert!(ratio <= 0.85, "{set}: {ratio}");
    }
}
