//! A thing that either delivers or does not, and how long it has been so.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Even a result of a moment ago does not make the next one certain.
const LEAST_DOUBT: f64 = 0.01;
/// Results closer together than this say much the same, so they share one sample in the long-run share.
const MINUTES_PER_SAMPLE: f64 = 10.0;
const SHARE_MEMORY_MINUTES: f64 = 8.0 * 60.0;
const EXTENSION_WEIGHT: f64 = 0.25;
/// How many samples the prior is worth.
const PRIOR_SAMPLES: f64 = 30.0;

/// Runs have heavy tails: the longer one has lasted, the longer it is likely to go on.
struct Tail {
    /// Added to a run's age, so that a new one has some staying power.
    head_start_minutes: f64,
    exponent: f64,
}

// Fitted to recordings of real capacity; docs/probing.md says which.
const UP: Tail = Tail { head_start_minutes: 8.0, exponent: 2.2 };
const DOWN: Tail = Tail { head_start_minutes: 16.0, exponent: 1.4 };

/// Zero when `earlier` is later, as it is after the clock steps back.
pub fn minutes(earlier: Timestamp, later: Timestamp) -> f64 {
    (later.as_second() - earlier.as_second()).max(0) as f64 / 60.0
}

/// What is left of something `age` old that fades by a factor of e in `memory`.
pub fn fade(age: f64, memory: f64) -> f64 {
    (-age / memory).exp()
}

/// How many samples a forecast is worth, from how far its last result holds and the samples behind its usual share.
pub fn worth(hold: f64, samples: f64) -> f64 {
    1.0 + 8.0 * hold + samples.sqrt()
}

/// The standard deviation of a chance.
pub fn uncertainty(chance: f64, worth: f64) -> f64 {
    (chance * (1.0 - chance) / (worth + 1.0)).sqrt()
}

/// Whether a stored amount is one that counting could have produced.
pub fn is_amount(value: f64) -> bool {
    (0.0..1e9).contains(&value)
}

/// Successes out of results, with old ones faded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Samples {
    pub up: f64,
    pub all: f64,
}

impl Samples {
    pub fn share(self, prior: f64) -> f64 {
        (self.up + PRIOR_SAMPLES * prior) / (self.all + PRIOR_SAMPLES)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub up: bool,
    pub since: Timestamp,
    /// When it was last seen to be so.
    pub seen: Timestamp,
    /// As of `seen`.
    #[serde(rename = "votes")]
    samples: Samples,
}

impl Run {
    pub fn record(run: &mut Option<Self>, up: bool, now: Timestamp) {
        Self::record_weighted(run, up, 1.0, now);
    }

    /// Carries on a run of successes, on weaker grounds than a result.
    pub fn extend(run: &mut Option<Self>, to: Timestamp) {
        if run.is_none_or(|run| run.up && run.seen < to) {
            Self::record_weighted(run, true, EXTENSION_WEIGHT, to);
        }
    }

    fn record_weighted(run: &mut Option<Self>, up: bool, weight: f64, now: Timestamp) {
        let (since, mut samples, sample) = match *run {
            None => (now, Samples::default(), 1.0),
            Some(last) => (
                if last.up == up { last.since } else { now },
                last.samples(now),
                (minutes(last.seen, now) / MINUTES_PER_SAMPLE).min(1.0),
            ),
        };
        samples.all += weight * sample;
        samples.up += if up { weight * sample } else { 0.0 };
        *run = Some(Self { up, since, seen: now, samples });
    }

    pub fn samples(&self, now: Timestamp) -> Samples {
        let left = fade(minutes(self.seen, now), SHARE_MEMORY_MINUTES);
        Samples { up: self.samples.up * left, all: self.samples.all * left }
    }

    /// How far the last result still stands, from 1 when it is new down to 0.
    pub fn hold(&self, now: Timestamp) -> f64 {
        let tail = if self.up { UP } else { DOWN };
        let (age, unseen) = (minutes(self.since, self.seen), minutes(self.seen, now));
        (1.0 + unseen / (age + tail.head_start_minutes)).powf(-tail.exponent)
    }

    /// The last result as far as it holds, and the usual share for the rest.
    pub fn chance(&self, hold: f64, usual: f64) -> f64 {
        (hold * f64::from(self.up) + (1.0 - hold) * usual).clamp(LEAST_DOUBT, 1.0 - LEAST_DOUBT)
    }

    pub fn is_sound(&self) -> bool {
        is_amount(self.samples.up) && is_amount(self.samples.all) && self.samples.up <= self.samples.all
    }
}

/// A sum whose parts fade, each from the moment it was added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DecayingSum<const MEMORY_MINUTES: u32> {
    amount: f64,
    at: Timestamp,
}

impl<const MEMORY_MINUTES: u32> DecayingSum<MEMORY_MINUTES> {
    pub fn add(&mut self, amount: f64, now: Timestamp) {
        *self = Self { amount: self.get(now) + amount, at: now };
    }

    pub fn get(&self, now: Timestamp) -> f64 {
        if self.is_zero() { 0.0 } else { self.amount * fade(minutes(self.at, now), MEMORY_MINUTES.into()) }
    }

    pub fn last_added(&self) -> Option<Timestamp> {
        (!self.is_zero()).then_some(self.at)
    }

    pub fn is_zero(&self) -> bool {
        self.amount == 0.0
    }

    pub fn is_sound(&self) -> bool {
        is_amount(self.amount)
    }
}
