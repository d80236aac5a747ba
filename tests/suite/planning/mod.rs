//! The planner, on the sample inputs and against the real kube-scheduler.

mod cases;
mod differential;
#[path = "../../../crates/core/tests/planning/fixtures.rs"]
#[expect(dead_code, reason = "shared with the planner's own tests")]
mod fixtures;
mod golden;
#[path = "../../../crates/core/tests/planning/helpers.rs"]
#[expect(dead_code, reason = "shared with the planner's own tests")]
mod helpers;
#[path = "../../../crates/core/tests/planning/mixes.rs"]
#[expect(dead_code, reason = "shared with the planner's own tests")]
mod mixes;
#[path = "../../../crates/core/tests/planning/seeds.rs"]
mod seeds;
