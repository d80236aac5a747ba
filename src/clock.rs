//! Time and randomness, injected so that one seed gives one run.

use std::time::Duration;

use jiff::Timestamp;
use rand::RngExt;
use tokio::time::Instant;

use crate::model::duration;

/// A generator whose stream is the same in every release of `rand`.
pub type Random = rand::rngs::ChaCha8Rng;

#[derive(Clone, Copy, Debug)]
pub enum Clock {
    System,
    /// Follows tokio's clock, paused or not, at `speed` times its rate.
    Virtual {
        origin: Timestamp,
        started: Instant,
        speed: u32,
    },
}

impl Clock {
    pub fn starting_at(origin: Timestamp, speed: u32) -> Self {
        Self::Virtual { origin, started: Instant::now(), speed }
    }

    pub fn now(&self) -> Timestamp {
        match self {
            Self::System => Timestamp::now(),
            Self::Virtual { origin, started, speed } => *origin + started.elapsed() * *speed,
        }
    }

    pub fn sleep(&self, duration: Duration) -> tokio::time::Sleep {
        tokio::time::sleep(match self {
            Self::System => duration,
            Self::Virtual { speed, .. } => duration / *speed,
        })
    }

    pub fn sleep_until(&self, moment: Timestamp) -> tokio::time::Sleep {
        self.sleep(duration::between(self.now(), moment))
    }
}

/// The wait before retry number `failures`: doubling from `first` up to `longest`, less up to half at random.
pub fn backoff(first: Duration, longest: Duration, failures: u32, random: &mut Random) -> Duration {
    let full = first.saturating_mul(1 << failures.saturating_sub(1).min(20)).min(longest);
    full.mul_f64(random.random_range(0.5..=1.0))
}
