//! The prober.

mod brakes;
mod budget;
mod errors;
mod grounds;
mod leaks;
mod pacing;
mod regions;
mod rig;
mod risk;
mod scores;
mod settings;
mod sharing;
mod starting;
mod state;
mod targets;
mod weights;
