//! Which types and zones to buy: a ranking of offerings, and a pool made from it.

mod manifest;
mod pool;
mod ranking;

pub use manifest::{eksctl, node_pool};
pub use pool::PoolChoice;
pub use ranking::{Ranked, Wanted, rank};
