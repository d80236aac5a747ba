//! The daemon, written against the two seams `cloud` and `cluster`, and the same in production and in simulation.

pub mod cause;
pub mod clock;
pub mod cloud;
pub mod cluster;
pub mod daemon;
pub mod diagnose;
pub mod history;
pub mod jobs;
pub mod latency;
pub mod probe;
pub mod provision;
pub mod recommend;
pub mod recording;
pub mod reload;
pub mod state;
pub mod status;
pub mod steer;
