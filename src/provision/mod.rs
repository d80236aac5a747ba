//! Carrying out plans: one file for each phase of a node's life.

mod settings;

pub use settings::*;
