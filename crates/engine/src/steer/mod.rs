//! Steering a running Karpenter.
//!
//! The webhook asks [`Admissions`] about each new NodeClaim, on a thread of its own. The leader's [`Steerer`] keeps
//! that supplied with a current view, learns from claims that fail, and marks claims for replacement.

mod admissions;
mod failures;
mod marks;
mod rebalancer;
mod steerer;

pub use admissions::{Admissions, sees_enough};
pub use steerer::{Event, Steerer};
