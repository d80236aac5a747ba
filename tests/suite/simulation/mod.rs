//! The commands that are built on the simulator.

mod comparison;
mod demo;
mod recordings;
mod scenario_files;
mod speed;

use serde_json::Value;

use crate::support::process::{finish, spotlevel};

/// The JSON of `spotlevel simulate` on one seed. `options` are split at spaces.
fn simulate(scenario: impl AsRef<std::ffi::OsStr>, options: &str) -> Value {
    let mut command = spotlevel();
    command
        .arg("simulate")
        .arg(scenario)
        .args(["--seeds", "1", "-o", "json"])
        .args(options.split_whitespace());
    finish(&mut command).json()
}

fn figure(comparison: &Value, policy: &str, name: &str) -> f64 {
    let policies = comparison["policies"].as_array().unwrap();
    policies.iter().find(|it| it["name"] == policy).unwrap()[name].as_f64().unwrap()
}
