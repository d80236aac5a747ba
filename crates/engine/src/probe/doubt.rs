//! Launches that got no answer. Each is charged in full, and corrected when a listing shows what it launched.

use std::time::Duration;

use jiff::{Timestamp, tz::Offset};
use spotlevel_core::model::{Offering, Usd};

use crate::cloud::Instance;

/// By then a launch shows in listings.
pub const LISTING_LAG: Duration = Duration::from_secs(30);
/// EC2 lists an ended instance for about an hour, so a later listing proves nothing.
const LISTED_FOR: Duration = Duration::from_mins(45);
/// The deadline's tag drops the part of a second.
const DEADLINE_SLACK: Duration = Duration::from_secs(2);

pub struct Doubt {
    offering: Offering,
    deadline: Timestamp,
    /// What one instance is charged.
    each: Usd,
    charged: Usd,
    since: Timestamp,
    is_checked: bool,
}

impl Doubt {
    /// Its instances, if there are any, carry `deadline` in their tags.
    pub fn new(offering: Offering, deadline: Timestamp, each: Usd, charged: Usd, now: Timestamp) -> Self {
        Self { offering, deadline, each, charged, since: now, is_checked: false }
    }

    fn launched(&self, probe: &Instance) -> bool {
        let deadline = probe.ownership.as_ref().and_then(|it| it.deadline);
        probe.offering == self.offering
            && deadline.is_some_and(|it| it.duration_since(self.deadline).unsigned_abs() < DEADLINE_SLACK)
    }
}

#[derive(Default)]
pub struct Doubts(Vec<Doubt>);

impl Doubts {
    pub fn add(&mut self, doubt: Doubt) {
        self.0.push(doubt);
    }

    /// When a listing could next settle one.
    pub fn next_check(&self) -> Option<Timestamp> {
        self.0.iter().filter(|it| !it.is_checked).map(|it| it.since + LISTING_LAG).min()
    }

    /// What to add to today's spending, given a listing that was asked for at `listed`. A doubt outlives its
    /// refund, so that an instance which shows late is charged again.
    pub fn correction(&mut self, probes: &[Instance], listed: Timestamp, now: Timestamp) -> Usd {
        let day = |moment| Offset::UTC.to_datetime(moment).date();
        self.0.retain(|it| now < it.since + LISTED_FOR && day(it.since) == day(now));
        let mut correction = 0.0;
        for doubt in self.0.iter_mut().filter(|it| listed >= it.since + LISTING_LAG) {
            let cost = doubt.each.0 * probes.iter().filter(|it| doubt.launched(it)).count() as f64;
            let cost = if doubt.is_checked { cost.max(doubt.charged.0) } else { cost };
            correction += cost - doubt.charged.0;
            (doubt.charged, doubt.is_checked) = (Usd(cost), true);
        }
        Usd(correction)
    }
}
