//! The forecast, scored against recordings.

use spotlevel::internal::estimate::{Recording, replay};

use super::rig::minutes;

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
