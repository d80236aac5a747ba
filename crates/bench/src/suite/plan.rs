//! Which suite runs, and for how long.

use std::{num::NonZeroUsize, time::Duration};

/// Scores compare only within one version. Raise it when a kernel, its reference, or the speed of a library
/// that it uses changes. Unoptimised code is a suite of its own.
pub const VERSION: &str = if cfg!(debug_assertions) { "1-debug" } else { "1" };

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub threads: NonZeroUsize,
    /// Samples on one thread, and again on all.
    pub repeats: usize,
    pub sample: Duration,
    pub warm_up: Duration,
}

impl Plan {
    pub fn new(threads: NonZeroUsize, quick: bool) -> Self {
        let (repeats, sample_ms, warm_up_ms) = if quick { (7, 35, 70) } else { (15, 110, 330) };
        let (sample, warm_up) = (Duration::from_millis(sample_ms), Duration::from_millis(warm_up_ms));
        Self { threads, repeats, sample, warm_up }
    }
}
