//! Scheduling jitter: how late a thread wakes from a short sleep.

use std::{
    thread,
    time::{Duration, Instant},
};

use hdrhistogram::Histogram;
use serde::Serialize;

use super::Plan;

pub const NAME: &str = "jitter";

const SLEEP: Duration = Duration::from_micros(200);
const LATEST_NANOS: u64 = 60_000_000_000;

/// In microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Jitter {
    pub single_thread: Percentiles,
    pub all_threads: Percentiles,
}

pub fn measure(plan: Plan) -> Result<Jitter, String> {
    let length = plan.sample * plan.repeats as u32;
    let on = |threads| lateness(threads, length).map_err(|error| format!("cannot measure jitter: {error}"));
    Ok(Jitter { single_thread: on(1)?, all_threads: on(plan.threads.get())? })
}

fn lateness(threads: usize, length: Duration) -> Result<Percentiles, Box<dyn std::error::Error>> {
    let mut all = Histogram::<u64>::new_with_max(LATEST_NANOS, 3)?;
    let end = Instant::now() + length;
    let start = |_| {
        let mut own = all.clone();
        thread::Builder::new().spawn(move || {
            while Instant::now() < end {
                let asleep = Instant::now();
                thread::sleep(SLEEP);
                own.saturating_record(asleep.elapsed().saturating_sub(SLEEP).as_nanos() as u64);
            }
            own
        })
    };
    for sleeper in (0..threads).map(start).collect::<Result<Vec<_>, _>>()? {
        all.add(sleeper.join().map_err(|_| "a thread stopped")?)?;
    }
    let micros = |quantile| all.value_at_quantile(quantile) as f64 / 1e3;
    Ok(Percentiles { p50: micros(0.5), p99: micros(0.99), p999: micros(0.999), max: micros(1.0) })
}
