//! The daemon's own code on the simulated region and cluster, in virtual time.

mod account;
mod adoption;
mod balance;
mod booting;
mod brakes;
mod changed_minds;
mod chaos;
mod draining;
mod identity;
mod joining;
mod launch_errors;
mod leaks;
mod marks;
mod progress;
mod reclaims;
mod reporting;
mod resources;
pub mod scene;
mod stopped_parts;
mod stored_formats;
mod unknown;
