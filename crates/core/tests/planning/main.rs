//! The planner, on snapshots built in code.

mod addresses;
mod adoption;
mod balance;
mod checker;
mod constraints;
mod fixtures;
mod headroom;
mod helpers;
mod many_pools;
mod mixes;
mod pools;
mod properties;
mod resources;
mod seeds;
mod sizing;
mod spot_price;
mod trials;
mod types;
mod volumes;
mod workloads;
