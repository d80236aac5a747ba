//! The parts of spotlevel that only compute: the model, the estimator, the planner and user data. No I/O.

pub mod catalogue;
pub mod estimate;
pub mod launch;
pub mod model;
mod named_enum;
pub mod plan;

/// A generator whose stream is the same in every release of `rand`.
pub type Random = rand::rngs::ChaCha8Rng;
