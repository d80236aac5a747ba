//! The daemon on the simulated region and cluster, in virtual time, and those two themselves.

mod cluster;
mod probing;
mod provisioning;
mod region;
#[path = "../../../core/tests/planning/seeds.rs"]
mod seeds;
mod steering;

use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
