//! Which measurements are worth a row, so that the files stay small however often the daemon measures.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use super::slot_of;
use crate::recording::{Row, Signal};

/// Up to this many rows of one zone and signal in a slot, a repeat is kept as proof that measuring went on.
pub const ROWS_IN_A_SLOT: usize = 12;
const SECOND: Duration = Duration::from_secs(1);

/// Knows only the present hour, so every hour and every day's file stands alone.
#[derive(Default)]
pub struct Repeats {
    hour: i64,
    latest: BTreeMap<(String, String, Signal), (Timestamp, u32, u32)>,
    rows: BTreeMap<(String, Signal, i64), usize>,
}

impl Repeats {
    /// `None` for a repeat that adds nothing.
    pub fn admit(&mut self, mut row: Row) -> Option<Row> {
        let hour = row.time.as_second().div_euclid(3600);
        if hour != self.hour {
            *self = Self { hour, ..Self::default() };
        }
        let series = (row.zone.clone(), row.subject.clone(), row.signal);
        let rows = self.rows.entry((row.zone.clone(), row.signal, slot_of(row.time))).or_default();
        if let Some(&(time, asked, value)) = self.latest.get(&series) {
            let is_repeat = (asked, value) == (row.asked, row.value);
            if is_repeat && (slot_of(time) >= slot_of(row.time) || *rows >= ROWS_IN_A_SLOT) {
                return None;
            }
            // A series has one value for each second.
            row.time = row.time.max(time + SECOND);
        }
        *rows += 1;
        self.latest.insert(series, (row.time, row.asked, row.value));
        Some(row)
    }
}
