//! The planner, on snapshots built in code, on the sample inputs, and against the real kube-scheduler.

mod addresses;
mod adoption;
mod balance;
mod checker;
mod constraints;
mod differential;
mod fixtures;
mod golden;
mod headroom;
mod helpers;
mod mixes;
mod pools;
mod properties;
mod sizing;
mod trials;
mod types;
mod volumes;
mod workloads;
