//! The prober as the built binary over the wire, on recordings, and in its use of memory.

mod command;
mod daily;
mod examples;
mod forecast;
mod killing;
mod memory;
mod recommend;
#[path = "../../../crates/sim/tests/simulated/probing/rig.rs"]
#[expect(dead_code, reason = "shared with the simulated tests")]
mod rig;
