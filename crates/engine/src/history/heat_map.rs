//! The history boiled down to a few hundred cells for each zone, which is all that a page can draw.

use std::collections::BTreeMap;

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;
use spotlevel_core::model::Arch;

use super::{History, ReadError, SLOT_SECONDS, Selection, slot_of};
use crate::recording::{Row, Signal};

/// In slots: ten minutes, an hour, four hours, a day and a week.
const STEPS: [i64; 5] = [1, 6, 24, 144, 1008];
const MOST_CELLS: i64 = 200;
/// A history that has only just begun is drawn on an hour.
const FEWEST_CELLS: i64 = 6;

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HeatMap {
    /// Where the first cell begins.
    pub from: Timestamp,
    pub step_seconds: i64,
    pub rows: u64,
    pub damaged_lines: u64,
    pub lanes: Vec<Lane>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Lane {
    pub signal: Signal,
    pub zone: String,
    /// `None` for a type or a profile that is not known any more.
    pub arch: Option<Arch>,
    /// `None` where nothing was measured.
    pub cells: Vec<Option<Cell>>,
}

/// A score, or the part of the instances that were asked for. Each slot with rows counts once, since a shortage
/// is probed more often than a calm.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Cell {
    pub mean: f64,
    /// The mean of its worst slot.
    pub lowest: f64,
}

/// Each slot with rows, in order: its number, the sum of its rows and their count.
type Slots = Vec<(i64, f64, f64)>;

impl History {
    /// With no `last`, it begins at the first row.
    pub fn heat_map(
        &self,
        selection: &Selection,
        now: Timestamp,
        arch_of: impl Fn(Signal, &str) -> Option<Arch>,
    ) -> Result<HeatMap, ReadError> {
        let (mut lanes, mut rows) = (BTreeMap::<_, Slots>::new(), 0);
        let mut architectures = BTreeMap::new();
        let damaged_lines = self.read(selection, now, |day| {
            rows += day.len() as u64;
            for Row { time, zone, subject, signal, asked, value } in day {
                let known = architectures.entry((signal, subject));
                let arch = *known.or_insert_with_key(|(signal, subject)| arch_of(*signal, subject));
                let level = f64::from(value) / if signal == Signal::Score { 1.0 } else { f64::from(asked) };
                let slots = lanes.entry((signal, zone, arch)).or_default();
                match slots.last_mut() {
                    // These rows count down, node by node.
                    Some((slot, least, _)) if *slot == slot_of(time) && signal == Signal::Held => {
                        *least = least.min(level)
                    }
                    Some((slot, sum, count)) if *slot == slot_of(time) => {
                        (*sum, *count) = (*sum + level, *count + 1.0)
                    }
                    _ => slots.push((slot_of(time), level, 1.0)),
                }
            }
            Ok(())
        })?;
        let last = slot_of(now);
        let asked = selection.last.map(|_| slot_of(self.start(selection, now)));
        let measured = lanes.values().filter_map(|slots| slots.first()).map(|(slot, ..)| *slot);
        let first = measured.fold(asked.unwrap_or(last + 1 - FEWEST_CELLS), i64::min);
        let step = STEPS.into_iter().find(|step| (last - first) / step < MOST_CELLS);
        let step = step.unwrap_or((last - first) / MOST_CELLS + 1);
        let first = first - first.rem_euclid(step);
        let lanes = lanes.into_iter().map(|((signal, zone, arch), slots)| {
            let means = slots.iter().map(|(slot, sum, count)| ((slot - first) / step, sum / count));
            let by_cell = means.into_group_map();
            let cells = (0..=(last - first) / step).map(|nth| by_cell.get(&nth).map(|means| cell(means)));
            Lane { signal, zone, arch, cells: cells.collect() }
        });
        Ok(HeatMap {
            from: Timestamp::from_second(first * SLOT_SECONDS).unwrap_or(now),
            step_seconds: step * SLOT_SECONDS,
            rows,
            damaged_lines,
            lanes: lanes.collect(),
        })
    }
}

fn cell(means: &[f64]) -> Cell {
    let rounded = |level: f64| (level * 100.0).round() / 100.0;
    Cell {
        mean: rounded(means.iter().sum::<f64>() / means.len() as f64),
        lowest: rounded(means.iter().copied().fold(f64::INFINITY, f64::min)),
    }
}
