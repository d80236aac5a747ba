//! Time, injected so that one seed gives one run.

use std::{task::Poll, time::Duration};

use jiff::Timestamp;
use rand::RngExt;
use spotlevel_core::{Random, model::duration};
use tokio::time::Instant;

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

    /// The same time, safe from steps of the system clock.
    pub fn monotonic(self) -> Self {
        if self.is_virtual() { self } else { Self::starting_at(self.now(), 1) }
    }

    pub fn is_virtual(&self) -> bool {
        matches!(self, Self::Virtual { .. })
    }

    /// Thinks on another thread, but in virtual time on this one, so that a seed repeats.
    pub async fn compute<T: Send + 'static>(self, think: impl FnOnce() -> T + Send + 'static) -> T {
        if self.is_virtual() {
            return think();
        }
        match tokio::task::spawn_blocking(think).await.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(result) => result,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            Err(Err(_shutting_down)) => std::future::pending().await,
        }
    }

    /// `None` if the deadline comes first. After a stall of the whole process, the deadline wins.
    pub async fn before<T>(self, deadline: Timestamp, work: impl Future<Output = T>) -> Option<T> {
        let passed =
            std::future::poll_fn(|_| if self.now() >= deadline { Poll::Ready(()) } else { Poll::Pending });
        tokio::select! {
            biased;
            () = passed => None,
            () = self.sleep_until(deadline) => None,
            result = work => Some(result),
        }
    }

    pub async fn within<T>(self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        self.before(self.now() + limit, work).await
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
