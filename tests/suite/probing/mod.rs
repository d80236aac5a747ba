//! The prober: on a simulated region in virtual time, and as the built binary over the wire.

mod budget;
mod command;
mod errors;
mod forecast;
mod leaks;
mod memory;
mod pacing;
mod rig;
mod scores;
mod settings;
mod sharing;
mod state;
mod targets;
mod weights;
