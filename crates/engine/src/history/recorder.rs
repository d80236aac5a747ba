//! Writing the history, away from the daemon's own task.

use std::time::Duration;

use jiff::Timestamp;

use super::{History, repeats::Repeats};
use crate::{
    clock::Clock,
    jobs::Jobs,
    recording::Row,
    status::{Problem, ProblemKind},
};

/// Rows wait in memory while the disk is full or slow. Beyond this many, new ones are lost.
const MOST_WAITING: usize = 50_000;
const RETRY_AFTER: Duration = Duration::from_secs(10);
const TIDY_EVERY: Duration = Duration::from_mins(10);
/// A write that takes longer is reported, since a disk that hangs gives no error.
const SLOW_WRITE: Duration = Duration::from_mins(1);

struct Written {
    left: Vec<Row>,
    error: Option<String>,
    /// `None` if the folder was not tidied this time.
    tidied: Option<Result<(), String>>,
}

pub struct Recorder {
    history: History,
    clock: Clock,
    repeats: Repeats,
    waiting: Vec<Row>,
    /// Since the last good write.
    lost: u64,
    writes: Jobs<Written>,
    write_began: Timestamp,
    next_tidy: Timestamp,
    write_error: Option<String>,
    tidy_error: Option<String>,
}

impl Recorder {
    pub fn new(history: History, clock: Clock) -> Self {
        Self {
            history,
            clock,
            repeats: Repeats::default(),
            waiting: Vec::new(),
            lost: 0,
            writes: Jobs::default(),
            write_began: Timestamp::UNIX_EPOCH,
            next_tidy: Timestamp::UNIX_EPOCH,
            write_error: None,
            tidy_error: None,
        }
    }

    /// Call it at every tick, with no rows too. It only starts a write, and never waits for one.
    pub fn record(&mut self, rows: Vec<Row>) {
        self.waiting.extend(rows.into_iter().filter_map(|row| self.repeats.admit(row)));
        self.lost += self.waiting.len().saturating_sub(MOST_WAITING) as u64;
        self.waiting.truncate(MOST_WAITING);
        let now = self.clock.now();
        let is_resting = self.write_error.is_some() && now < self.write_began + RETRY_AFTER;
        if self.writes.is_empty() && !is_resting && (!self.waiting.is_empty() || now >= self.next_tidy) {
            self.start_write(now);
        }
    }

    /// Safe to cancel.
    pub async fn step(&mut self) {
        let Written { left, error, tidied } = self.writes.next().await;
        self.waiting.splice(..0, left);
        if error.is_none() && self.lost > 0 {
            tracing::warn!(
                "the history lacks {} rows that could not be written",
                std::mem::take(&mut self.lost)
            );
        }
        note(&mut self.write_error, error);
        if let Some(tidied) = tidied {
            note(&mut self.tidy_error, tidied.err());
        }
    }

    /// Writes these last rows, and all that wait.
    pub async fn finish(mut self, rows: Vec<Row>) {
        self.record(rows);
        if !self.writes.is_empty() {
            self.step().await;
        }
        if !self.waiting.is_empty() {
            self.start_write(self.clock.now());
            self.step().await;
        }
    }

    pub fn problems(&self) -> impl Iterator<Item = Problem> {
        let hangs = !self.writes.is_empty() && self.clock.now() > self.write_began + SLOW_WRITE;
        let cause = if hangs { Some("the disk does not answer") } else { self.write_error.as_deref() };
        let fate = if self.lost > 0 { "new rows are lost" } else { "new rows wait in memory" };
        let of_writing = cause.map(|cause| {
            format!(
                "cannot write the history, so {fate}: {cause}; fix: make history.dir writable, free space there, \
                 or shorten history.keep"
            )
        });
        of_writing.into_iter().chain(self.tidy_error.clone()).map(|it| ProblemKind::History.because(it))
    }

    fn start_write(&mut self, now: Timestamp) {
        let (history, mut left) = (self.history.clone(), std::mem::take(&mut self.waiting));
        let tidies = now >= self.next_tidy;
        if tidies {
            self.next_tidy = now + TIDY_EVERY;
        }
        self.write_began = now;
        self.writes.start(self.clock.compute(move || {
            // First, since it may free the space that the rows need.
            let tidied = tidies.then(|| history.tidy(now));
            let error = history.append(&mut left).err().map(|error| error.to_string());
            Written { left, error, tidied }
        }));
    }
}

/// Logs an error when it starts, not each time that it is seen.
fn note(known: &mut Option<String>, error: Option<String>) {
    if let Some(error) = error.as_ref().filter(|_| known.is_none()) {
        tracing::warn!("history: {error}");
    }
    *known = error;
}
