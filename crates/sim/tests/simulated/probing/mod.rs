//! The prober.

mod budget;
mod errors;
mod leaks;
mod pacing;
mod rig;
mod scores;
mod settings;
mod sharing;
mod state;
mod targets;
mod weights;
