//! Durations as people write them (`90s`, `1h30m`). Use with `#[serde(with = "duration")]`.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Deserializer, Serializer};

/// Keeps every sum of a timestamp and a configured duration in range.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

pub fn parse(text: &str) -> Result<Duration, String> {
    text.parse::<SignedDuration>()
        .ok()
        .and_then(|signed| Duration::try_from(signed).ok())
        .filter(|duration| *duration <= LONGEST)
        .ok_or_else(|| format!("`{text}` is not a duration; write it like 30s, 5m or 1h30m"))
}

/// Whole seconds, as in `1h 30m`.
pub fn format(duration: Duration) -> String {
    format!("{:#}", SignedDuration::from_secs(duration.min(LONGEST).as_secs() as i64))
}

/// Zero when `earlier` is later, as it can be across machines' clocks.
pub fn between(earlier: Timestamp, later: Timestamp) -> Duration {
    Duration::try_from(later.duration_since(earlier)).unwrap_or_default()
}

/// Refuses less than a second, which would turn a timer into a busy loop.
pub fn at_least_a_second(text: &str) -> Result<Duration, String> {
    match parse(text)? {
        short if short < Duration::from_secs(1) => Err(format!("`{text}` is too short; the least is 1s")),
        duration => Ok(duration),
    }
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    at_least_a_second(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

pub fn serialize<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&format(*duration))
}
