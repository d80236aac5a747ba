//! The daemon's own code on the simulated region and cluster, in virtual time.

mod account;
mod adoption;
mod balance;
mod booting;
mod chaos;
mod draining;
mod joining;
mod launch_errors;
mod leaks;
mod reclaims;
mod reporting;
mod resources;
mod scene;
