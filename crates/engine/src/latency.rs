//! Percentiles of how long something takes.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Latency {
    pub count: u64,
    pub sum_seconds: f64,
    pub p50_seconds: f64,
    pub p90_seconds: f64,
    pub p99_seconds: f64,
}

/// Durations to two significant figures, in constant memory.
#[derive(Clone, Debug)]
pub struct LatencyRecorder {
    millis: Histogram<u32>,
    summary: Latency,
}

impl Default for LatencyRecorder {
    fn default() -> Self {
        let millis = Histogram::new_with_max(3_600_000, 2).expect("the bounds are valid");
        Self { millis, summary: Latency::default() }
    }
}

impl LatencyRecorder {
    pub fn record(&mut self, took: Duration) {
        self.millis.saturating_record(took.as_millis() as u64);
        let seconds_at = |quantile| self.millis.value_at_quantile(quantile) as f64 / 1000.0;
        self.summary = Latency {
            count: self.summary.count + 1,
            sum_seconds: self.summary.sum_seconds + took.as_secs_f64(),
            p50_seconds: seconds_at(0.5),
            p90_seconds: seconds_at(0.9),
            p99_seconds: seconds_at(0.99),
        };
    }

    pub fn summary(&self) -> Latency {
        self.summary
    }
}
