//! Noisy results rank no purchase, and replace no clean one.

use std::time::Duration;

use spotlevel_bench::Summary;
use spotlevel_engine::state::BenchmarkLog;
use spotlevel_sim::EPOCH;

use super::summary;

const MONTH: Duration = Duration::from_hours(720);

/// One run a day, each a multiple of the reference and whether it called itself noisy.
fn log_of(runs: &[(f64, bool)]) -> BenchmarkLog {
    let mut log = BenchmarkLog::default();
    for (day, &(multiple, noisy)) in (0..).zip(runs) {
        let result = Summary { noisy, ..serde_json::from_value(summary("c6i.xlarge", multiple)).unwrap() };
        log.record("c6i.xlarge".into(), result, EPOCH + Duration::from_hours(24 * day));
        log = serde_json::from_str(&serde_json::to_string(&log).unwrap()).unwrap();
    }
    log
}

fn in_use(log: &BenchmarkLog) -> Option<f64> {
    log.measurements().next().map(|it| (it.per_vcpu["json"] * 100.0).round() / 100.0)
}

#[test]
fn only_a_clean_run_that_agrees_or_is_confirmed_is_used() {
    let (clean, noisy) = (|multiple| (multiple, false), |multiple| (multiple, true));
    for (runs, expected) in [
        (vec![noisy(1.0)], None),
        (vec![noisy(1.0), clean(2.0)], Some(2.0)),
        (vec![clean(2.0), noisy(1.0), noisy(1.0)], Some(2.0)),
        (vec![clean(2.0), clean(2.09)], Some(2.09)),
        (vec![clean(2.0), clean(2.11)], Some(2.0)),
        (vec![clean(2.0), clean(1.5), clean(1.0)], Some(2.0)),
        (vec![clean(2.0), clean(1.5), clean(1.52)], Some(1.52)),
    ] {
        assert_eq!(in_use(&log_of(&runs)), expected, "{runs:?}");
    }
}

#[test]
fn a_noisy_run_is_tried_again_after_a_day_and_loses_a_merge() {
    let is_fresh =
        |runs: &[_], hours| log_of(runs).is_fresh("c6i", MONTH, EPOCH + Duration::from_hours(hours));
    assert_eq!([23, 25].map(|hours| is_fresh(&[(1.0, true)], hours)), [true, false]);
    assert_eq!([47, 49].map(|hours| is_fresh(&[(1.0, false), (2.0, false)], hours)), [true, false]);

    let (clean, later) = (log_of(&[(2.0, false)]), log_of(&[(1.0, true), (1.0, true)]));
    for (mut own, stored) in [(clean.clone(), later.clone()), (later, clean)] {
        own.merge(stored);
        assert_eq!(in_use(&own), Some(2.0));
    }
}
