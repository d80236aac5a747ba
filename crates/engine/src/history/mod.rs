//! The daemon's own recording of what it measured: one CSV file for each day, in the format of [`crate::recording`].

mod days;
mod heat_map;
mod recorder;
mod repeats;

use std::{io, path::Path, sync::Arc, time::Duration};

use days::Days;
pub use heat_map::{Cell, HeatMap, Lane};
use itertools::Itertools;
use jiff::{Timestamp, civil::Date, tz::Offset};
pub use recorder::Recorder;
use spotlevel_config::HistorySettings;

use crate::recording::{self, Row, Signal};

/// Part of each file's name. A change to the columns or their meaning needs a new one.
pub const FORMAT_VERSION: u32 = 1;
/// The finest step of a heat map, within which a repeated value adds nothing.
const SLOT_SECONDS: i64 = 600;
/// After a day's end, by when nobody adds to its file.
const COMPRESSED_AFTER: Duration = Duration::from_hours(24);
const KEPT_IN_MEMORY: Duration = Duration::from_hours(24);

/// A handle, shared by the daemon that writes and the route that reads. Its methods block.
#[derive(Clone, Debug)]
pub struct History {
    days: Arc<Days>,
    keep: Duration,
}

impl PartialEq for History {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.days, &other.days)
    }
}

/// Which rows to read. `None` is any.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub last: Option<Duration>,
    pub zone: Option<String>,
    pub subject: Option<String>,
    pub signal: Option<Signal>,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read the history: {0}")]
    Io(#[from] io::Error),
    #[error(
        "that is over the {} MiB that `simulate replay` reads; ask for less with last, zone, type or signal",
        recording::MOST_BYTES >> 20
    )]
    TooLarge,
}

impl History {
    pub fn new(settings: &HistorySettings) -> Self {
        let (days, keep) = match &settings.dir {
            Some(folder) => (Days::Folder(folder.clone()), settings.keep),
            None => (Days::Memory(Default::default()), settings.keep.min(KEPT_IN_MEMORY)),
        };
        Self { days: Arc::new(days), keep }
    }

    pub fn folder(&self) -> Option<&Path> {
        match &*self.days {
            Days::Folder(folder) => Some(folder),
            Days::Memory(_) => None,
        }
    }

    pub fn keep(&self) -> Duration {
        self.keep
    }

    /// A file that `simulate replay` reads.
    pub fn csv(&self, selection: &Selection, now: Timestamp) -> Result<Vec<u8>, ReadError> {
        let mut text = days::header();
        self.read(selection, now, |rows| {
            text.extend(days::encode(&rows)?);
            if text.len() as u64 > recording::MOST_BYTES { Err(ReadError::TooLarge) } else { Ok(()) }
        })?;
        Ok(text)
    }

    /// Oldest first.
    pub fn rows(&self, last: Duration, now: Timestamp) -> Result<Vec<Row>, ReadError> {
        let mut all = Vec::new();
        self.read(&Selection { last: Some(last), ..Selection::default() }, now, |rows| {
            all.extend(rows);
            Ok(())
        })?;
        Ok(all)
    }

    /// Hands over one day's rows at a time, in order, so that a month is never in memory at once.
    /// Gives the number of lines that could not be read.
    fn read(
        &self,
        selection: &Selection,
        now: Timestamp,
        mut take: impl FnMut(Vec<Row>) -> Result<(), ReadError>,
    ) -> Result<u64, ReadError> {
        let from = self.start(selection, now);
        let is_selected = |row: &Row| {
            (from..=now).contains(&row.time)
                && selection.zone.as_ref().is_none_or(|zone| *zone == row.zone)
                && selection.subject.as_ref().is_none_or(|subject| *subject == row.subject)
                && selection.signal.is_none_or(|signal| signal == row.signal)
        };
        let mut damaged = 0;
        for day in self.days.list()?.readable.into_iter().filter(|day| *day >= day_of(from)) {
            let (mut rows, skipped) = days::decode(&self.days.read(day)?);
            damaged += skipped;
            rows.retain(is_selected);
            // Two daemons can share a folder, and a replay refuses two values for one moment.
            rows.sort_by(|one, other| identity(one).cmp(&identity(other)));
            rows.dedup_by(|one, other| identity(one) == identity(other));
            take(rows)?;
        }
        Ok(damaged)
    }

    fn start(&self, selection: &Selection, now: Timestamp) -> Timestamp {
        now - selection.last.map_or(self.keep, |last| last.min(self.keep))
    }

    /// Removes from `rows` those that were written.
    fn append(&self, rows: &mut Vec<Row>) -> io::Result<()> {
        while let Some(day) = rows.first().map(|row| day_of(row.time)) {
            let count = rows.iter().take_while(|row| day_of(row.time) == day).count();
            self.days.append(day, &days::encode(&rows[..count])?)?;
            rows.drain(..count);
        }
        Ok(())
    }

    /// Deletes the days that are wholly older than `keep`, and compresses large ones. The error also tells of files in another format.
    fn tidy(&self, now: Timestamp) -> Result<(), String> {
        let listing = self.days.list().map_err(|error| format!("cannot list the history: {error}"))?;
        for day in listing.readable {
            if day < day_of(now - self.keep) {
                self.days.remove(day).map_err(|error| format!("cannot delete old history: {error}"))?;
            } else if day < day_of(now - COMPRESSED_AFTER) {
                self.days.compress(day).map_err(|error| format!("cannot compress old history: {error}"))?;
            }
        }
        if listing.newer.is_empty() {
            return Ok(());
        }
        Err(format!(
            "a newer spotlevel wrote {} in history.dir, so they are neither shown nor deleted; fix: upgrade, or move them",
            listing.newer.iter().take(3).join(", ")
        ))
    }
}

fn identity(row: &Row) -> (Timestamp, &str, &str, Signal) {
    (row.time, &row.zone, &row.subject, row.signal)
}

fn day_of(moment: Timestamp) -> Date {
    Offset::UTC.to_datetime(moment).date()
}

fn slot_of(moment: Timestamp) -> i64 {
    moment.as_second().div_euclid(SLOT_SECONDS)
}
