//! `spotlevel diagnose`, and the pools that are read from a cluster.

mod cases;
mod cluster;
mod files;
mod live_pools;
mod scene;
