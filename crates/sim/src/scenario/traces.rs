//! Recordings of real Spot capacity: a CSV file, or a JSON file for each zone in SkyPilot's spot-traces format.

use std::{collections::BTreeMap, path::Path, time::Duration};

use itertools::Itertools;
use jiff::Timestamp;
use serde::Deserialize;
use spotlevel_core::model::{RegionName, TypeName, duration};
use spotlevel_engine::recording::{self, Row, Signal};

use super::series::{AMPLE, Series, changes};

/// How long the last row of a series stands.
const LAST_ROW: Duration = Duration::from_secs(600);
/// How long a row of the daemon's history stands. It repeats a value in each hour in which it measures it.
const UNCONFIRMED: Duration = Duration::from_mins(70);
const LONGEST_DAYS: u64 = 366;
const FORM: &str = r#"fix: give each zone a file such as us-east-1a.json, holding {"metadata": {"gap_seconds": 60}, "data": [1, 1, 0]}"#;

#[derive(Deserialize)]
struct TraceFile {
    metadata: Metadata,
    /// The instances that could be had at each tick.
    data: Vec<f64>,
}

#[derive(Deserialize)]
struct Metadata {
    gap_seconds: f64,
}

/// A series for each zone and type with `launched` or `held` rows.
pub fn read_series(file: &Path) -> Result<Vec<Series>, String> {
    let mut rows = recording::read(file)?;
    // Only the daemon's own history has scores.
    let is_history = rows.iter().any(|row| row.signal == Signal::Score);
    rows.retain(|row| matches!(row.signal, Signal::Launched | Signal::Held));
    let refusal = |problem: &str| Err(format!("{}: {problem}", file.display()));
    let (Some(first), Some(last)) = (rows.first(), rows.last()) else {
        return refusal(
            "no row has the signal `launched` or `held`, and scores give no depth to replay\n  \
             fix: record launches too, with probes.launch.enabled, cluster.observe or the provisioner",
        );
    };
    if duration::between(first.time, last.time).as_secs() > LONGEST_DAYS * 24 * 3600 {
        let (from, to) = (first.time, last.time);
        return refusal(&format!("it runs from {from} to {to}\n  fix: keep at most {LONGEST_DAYS} days"));
    }
    let mut by_offering: BTreeMap<_, Vec<&Row>> = BTreeMap::new();
    rows.iter()
        .for_each(|row| by_offering.entry((&row.zone, &row.subject, row.signal)).or_default().push(row));
    let read = |rows: &Vec<&Row>| {
        if is_history { series_of_history(rows, first.time, last.time) } else { series(rows, last.time) }
    };
    Ok(by_offering.values().map(read).collect())
}

fn depth(row: &Row) -> u32 {
    if row.value == row.asked { AMPLE } else { row.value }
}

/// The daemon tries most types only in a shortage, and then no more. Looped by themselves, their few rows would
/// be a shortage without end, so each series spans the whole file and is ample wherever nothing says otherwise.
fn series_of_history(rows: &[&Row], start: Timestamp, end: Timestamp) -> Series {
    let since_start = |moment| duration::between(start, moment);
    let next_times = rows.iter().skip(1).map(|row| row.time).chain([end + LAST_ROW]);
    let depths = rows.iter().zip(next_times).flat_map(|(row, next)| {
        let lapse = (row.time + UNCONFIRMED < next).then(|| (since_start(row.time + UNCONFIRMED), AMPLE));
        [(since_start(row.time), depth(row))].into_iter().chain(lapse)
    });
    Series {
        zone: rows[0].zone.as_str().into(),
        instance_type: rows[0].subject.as_str().into(),
        start,
        depths: changes([(Duration::ZERO, AMPLE)].into_iter().chain(depths)),
        length: since_start(end) + LAST_ROW,
    }
}

fn series(rows: &[&Row], end_of_file: Timestamp) -> Series {
    let (first, last) = (rows[0], rows[rows.len() - 1]);
    // A series that repeats values was sampled, and ends with its samples. One that lists only changes goes on.
    let sampled = rows.iter().tuple_windows().any(|(one, next)| one.value == next.value);
    let since_start = |moment| duration::between(first.time, moment);
    Series {
        zone: first.zone.as_str().into(),
        instance_type: first.subject.as_str().into(),
        start: first.time,
        depths: changes(rows.iter().map(|row| (since_start(row.time), depth(row)))),
        length: since_start(if sampled { last.time } else { end_of_file }) + LAST_ROW,
    }
}

pub fn read_traces(folder: &Path) -> Result<BTreeMap<RegionName, Vec<Series>>, String> {
    let located = |path: &Path, problem: String| format!("{}: {problem}\n  {FORM}", path.display());
    let entries =
        std::fs::read_dir(folder).and_then(|entries| entries.map_ok(|entry| entry.path()).try_collect());
    let paths: Vec<_> = entries.map_err(|error| located(folder, error.to_string()))?;
    let mut regions: BTreeMap<RegionName, Vec<Series>> = BTreeMap::new();
    for path in paths.iter().filter(|path| path.extension().is_some_and(|it| it == "json")).sorted() {
        let recording = read_trace(path).map_err(|problem| located(path, problem))?;
        let recordings = regions.entry(recording.region().into()).or_default();
        if recordings.iter().any(|other| other.zone == recording.zone) {
            return Err(located(path, format!("another file also records {}", recording.zone)));
        }
        recordings.push(recording);
    }
    if regions.is_empty() {
        return Err(located(
            folder,
            "there is no .json file here; for a CSV recording, name the file itself".to_owned(),
        ));
    }
    Ok(regions)
}

fn read_trace(path: &Path) -> Result<Series, String> {
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string())?;
    let file: TraceFile =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|it| it.to_string())?;
    if !(1.0..=86_400.0).contains(&file.metadata.gap_seconds) || file.data.is_empty() {
        return Err("`gap_seconds` must be from 1 to 86400, and `data` must not be empty".to_owned());
    }
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let (tick, asked) =
        (Duration::from_secs_f64(file.metadata.gap_seconds), file.data.iter().copied().fold(1.0, f64::max));
    let depth = |count: &f64| if *count >= asked { AMPLE } else { count.ceil() as u32 };
    Ok(Series {
        zone: stem.split_once('_').map_or(&*stem, |(zone, _)| zone).into(),
        instance_type: TypeName::default(),
        start: Timestamp::UNIX_EPOCH,
        depths: changes((0..).map(|nth| tick * nth).zip(file.data.iter().map(depth))),
        length: tick.saturating_mul(file.data.len() as u32),
    })
}
