//! What knowing each family's speed does to the simulated bill.

use std::path::Path;

use super::{figure, simulate};
use crate::support::process::outside_data;

/// The bill with the benchmarks, over that without them.
fn bill_ratio(scenario: &str, duration: &str, table: &Path) -> f64 {
    let options =
        format!("--duration {duration} --policy spotlevel,spotlevel-unaware --hardware {}", table.display());
    let comparison = simulate(scenario, &options);
    figure(&comparison, "spotlevel", "costUsd") / figure(&comparison, "spotlevel-unaware", "costUsd")
}

#[test]
#[ignore = "needs outside data"]
fn benchmarks_leave_the_bill_of_fixed_requests_alone_and_lower_that_of_a_load() {
    let table = outside_data("data/sparecores-benchmarks.csv");
    let (fixed, following) =
        (bill_ratio("many-small", "40m", &table), bill_ratio("follows-load", "90m", &table));
    assert!(fixed <= 1.02 && following <= 0.85, "{fixed} {following}");
}
