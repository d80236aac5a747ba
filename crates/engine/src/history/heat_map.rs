//! The history boiled down to a few hundred cells for each zone, which is all that a page can draw.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;
use spotlevel_core::model::Arch;

use super::{History, ReadError, SLOT_SECONDS, Selection, repeats::ROWS_IN_A_SLOT, slot_of};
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

/// The rows of one zone, signal and type or profile.
struct Series {
    lane: usize,
    /// Of its latest row.
    slot: i64,
    level: f64,
}

struct LaneTally {
    signal: Signal,
    zone: String,
    arch: Option<Arch>,
    /// The level of each slot with rows, in order.
    slots: Vec<(i64, f64)>,
}

#[derive(Default)]
struct Tally {
    positions: HashMap<(Signal, String, String), usize>,
    series: Vec<Series>,
    lanes: Vec<LaneTally>,
}

impl Tally {
    fn add_slot(
        &mut self,
        slot: i64,
        rows: impl Iterator<Item = Row>,
        arch_of: impl Fn(Signal, &str) -> Option<Arch>,
    ) {
        let Self { positions, series, lanes } = self;
        let mut levels: BTreeMap<usize, Vec<f64>> = BTreeMap::new();
        for Row { zone, subject, signal, asked, value, .. } in rows {
            let level = f64::from(value) / if signal == Signal::Score { 1.0 } else { f64::from(asked) };
            let at = *positions.entry((signal, zone, subject)).or_insert_with_key(|(_, zone, subject)| {
                let arch = arch_of(signal, subject);
                let known =
                    lanes.iter().position(|it| (it.signal, &it.zone, it.arch) == (signal, zone, arch));
                let lane = known.unwrap_or_else(|| {
                    lanes.push(LaneTally { signal, zone: zone.clone(), arch, slots: Vec::new() });
                    lanes.len() - 1
                });
                series.push(Series { lane, slot, level });
                series.len() - 1
            });
            (series[at].slot, series[at].level) = (slot, level);
            levels.entry(series[at].lane).or_default().push(level);
        }
        // A crowded slot's repeats were not written, and its changes alone would look far worse than it was.
        let is_crowded = |lane: &LaneTally| {
            let alike = levels
                .iter()
                .filter(|(at, _)| lanes[**at].signal == lane.signal && lanes[**at].zone == lane.zone);
            lane.signal != Signal::Held && alike.map(|(_, rows)| rows.len()).sum::<usize>() >= ROWS_IN_A_SLOT
        };
        let crowded = lanes.iter().map(is_crowded).collect_vec();
        let this_hour = slot - slot.rem_euclid(3600 / SLOT_SECONDS)..slot;
        for standing in series.iter().filter(|it| crowded[it.lane] && this_hour.contains(&it.slot)) {
            levels.entry(standing.lane).or_default().push(standing.level);
        }
        for (at, levels) in levels {
            // Rows of `held` count down, node by node.
            let level = if lanes[at].signal == Signal::Held { least(&levels) } else { mean(&levels) };
            lanes[at].slots.push((slot, level));
        }
    }
}

impl History {
    /// With no `last`, it begins at the first row.
    pub fn heat_map(
        &self,
        selection: &Selection,
        now: Timestamp,
        arch_of: impl Fn(Signal, &str) -> Option<Arch>,
    ) -> Result<HeatMap, ReadError> {
        let (mut tally, mut rows) = (Tally::default(), 0);
        let damaged_lines = self.read(selection, now, |day| {
            rows += day.len() as u64;
            for (slot, rows) in &day.into_iter().chunk_by(|row| slot_of(row.time)) {
                tally.add_slot(slot, rows, &arch_of);
            }
            Ok(())
        })?;
        let last = slot_of(now);
        let asked = selection.last.map(|_| slot_of(self.start(selection, now)));
        let measured = tally.lanes.iter().filter_map(|lane| lane.slots.first()).map(|(slot, _)| *slot);
        let first = measured.fold(asked.unwrap_or(last + 1 - FEWEST_CELLS), i64::min);
        let step = STEPS.into_iter().find(|step| (last - first) / step < MOST_CELLS);
        let step = step.unwrap_or((last - first) / MOST_CELLS + 1);
        let first = first - first.rem_euclid(step);
        let lanes = tally.lanes.into_iter().sorted_by_key(|it| (it.signal, it.zone.clone(), it.arch));
        let lanes = lanes.map(|LaneTally { signal, zone, arch, slots }| {
            let by_cell =
                slots.into_iter().map(|(slot, level)| ((slot - first) / step, level)).into_group_map();
            let cells = (0..=(last - first) / step).map(|nth| by_cell.get(&nth).map(|levels| cell(levels)));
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

fn cell(levels: &[f64]) -> Cell {
    let rounded = |level: f64| (level * 100.0).round() / 100.0;
    Cell { mean: rounded(mean(levels)), lowest: rounded(least(levels)) }
}

fn mean(levels: &[f64]) -> f64 {
    levels.iter().sum::<f64>() / levels.len() as f64
}

fn least(levels: &[f64]) -> f64 {
    levels.iter().copied().fold(f64::INFINITY, f64::min)
}
