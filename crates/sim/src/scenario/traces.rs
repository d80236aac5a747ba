//! Recordings of real Spot availability: one JSON file for each zone, in SkyPilot's spot-traces format.

use std::{collections::BTreeMap, path::Path, time::Duration};

use itertools::Itertools;
use serde::Deserialize;
use spotlevel_core::{estimate::Recording, model::RegionName};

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

pub fn read_traces(folder: &Path) -> Result<BTreeMap<RegionName, Vec<Recording>>, String> {
    let located = |path: &Path, problem: String| format!("{}: {problem}\n  {FORM}", path.display());
    let entries =
        std::fs::read_dir(folder).and_then(|entries| entries.map_ok(|entry| entry.path()).try_collect());
    let paths: Vec<_> = entries.map_err(|error| located(folder, error.to_string()))?;
    let mut regions: BTreeMap<RegionName, Vec<Recording>> = BTreeMap::new();
    for path in paths.iter().filter(|path| path.extension().is_some_and(|it| it == "json")).sorted() {
        let recording = read_trace(path).map_err(|problem| located(path, problem))?;
        let region = recording.zone.as_str().trim_end_matches(|c: char| c.is_ascii_lowercase());
        let recordings = regions.entry(region.into()).or_default();
        if recordings.iter().any(|other| other.zone == recording.zone) {
            return Err(located(path, format!("another file also records {}", recording.zone)));
        }
        recordings.push(recording);
    }
    if regions.is_empty() {
        return Err(located(folder, "there is no .json file here".to_owned()));
    }
    Ok(regions)
}

fn read_trace(path: &Path) -> Result<Recording, String> {
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string())?;
    let file: TraceFile =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|it| it.to_string())?;
    if !(1.0..=86_400.0).contains(&file.metadata.gap_seconds) || file.data.is_empty() {
        return Err("`gap_seconds` must be from 1 to 86400, and `data` must not be empty".to_owned());
    }
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    Ok(Recording {
        zone: stem.split_once('_').map_or(&*stem, |(zone, _)| zone).into(),
        tick: Duration::from_secs_f64(file.metadata.gap_seconds),
        available: file.data.iter().map(|count| *count > 0.0).collect(),
    })
}
