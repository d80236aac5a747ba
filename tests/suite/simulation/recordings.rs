//! Replays of CSV recordings.

use std::{collections::BTreeSet, fs, path::PathBuf, time::Duration};

use spotlevel_sim::scenario::{self, Scenario, Step, read_series};

use super::{figure, simulate};
use crate::support::process::{finish, spotlevel};

/// Each series has a row every ten minutes, of 50 instances asked.
fn recording(folder: &tempfile::TempDir, series: &[&[u32]]) -> PathBuf {
    let mut text = "time,zone,type,signal,asked,value\n".to_owned();
    for (zone, depths) in series.iter().enumerate() {
        for (nth, depth) in depths.iter().enumerate() {
            let time = format!("2024-09-13T{:02}:{}0:00Z", nth / 6, nth % 6);
            text += &format!("{time},use1-az{zone},c7a.large,launched,50,{depth}\n");
        }
    }
    let path = folder.path().join("recording.csv");
    fs::write(&path, text).unwrap();
    path
}

#[test]
fn a_series_starts_again_when_it_ends_and_only_one_of_changes_lasts_as_long_as_its_file() {
    let folder = tempfile::tempdir().unwrap();
    let series = read_series(&recording(&folder, &[&[7, 7, 50], &[3, 0], &[1; 6]])).unwrap();
    let minutes = |count: u64| Duration::from_secs(60 * count);
    assert_eq!(series.iter().map(|it| it.length).collect::<Vec<_>>(), [30, 60, 60].map(minutes));
    let expected = [(0, 7), (5, u32::MAX), (15, 7), (35, u32::MAX)].map(|(at, depth)| (minutes(at), depth));
    assert_eq!(series[0].played(0.5, minutes(40)), expected);
}

#[test]
fn each_offering_of_three_zones_draws_its_own_series_by_seed() {
    let folder = tempfile::tempdir().unwrap();
    let replay = Scenario::parse("replay", &scenario::source("replay").unwrap()).unwrap();
    let sites = replay.sites(Some(&recording(&folder, &[&[3, 3], &[8, 8]]))).unwrap();
    let depths = |seed| -> Vec<_> {
        let steps = replay.script(&sites[0], seed).into_iter();
        steps
            .filter_map(
                |(_, step)| if let Step::Depth(set, depth) = step { set.zone.zip(depth) } else { None },
            )
            .collect()
    };
    assert_eq!(BTreeSet::from_iter(depths(1)).len(), 6, "both depths occur in each zone");
    assert!(depths(1) == depths(1) && depths(1) != depths(2));
}

#[test]
fn where_depth_falls_before_an_outage_spotlevel_moves_nodes_that_its_blind_copy_loses() {
    let folder = tempfile::tempdir().unwrap();
    let path = recording(&folder, &[&[50, 50, 50, 50, 6, 5, 4, 3, 2, 1, 0, 0]]);
    let policies = "spotlevel,spotlevel-free,spotlevel-blind";
    let result = simulate("replay", &format!("--traces {} --policy {policies}", path.display()));
    let of = |name| ["spotlevel", "spotlevel-free", "spotlevel-blind"].map(|it| figure(&result, it, name));
    let ([probing, free, blind], moves, probes) =
        (of("interruptions"), of("atRiskMoves"), of("probeCostUsd"));
    assert!(probing < free && free < blind, "{probing} {free} {blind}");
    assert!(moves[0] > 0.0 && moves[1] > 0.0 && moves[2] == 0.0, "{moves:?}");
    assert!(probes[0] > 0.0 && probes[1..] == [0.0; 2], "{probes:?}");
    assert_eq!(result["ratios"][0]["interruptions"]["ratio"], probing / blind);
}

#[test]
fn a_recording_with_nothing_to_replay_or_of_over_a_year_is_bad_input() {
    let folder = tempfile::tempdir().unwrap();
    let path = recording(&folder, &[&[3, 4]]);
    let good = fs::read_to_string(&path).unwrap();
    for (from, to, cause) in [
        ("launched", "scored-up-to", "no row has the signal `launched` or `held`"),
        ("2024-09-13T00:10", "2042-09-13T00:10", "keep at most 366 days"),
        (",50,4", ",50,four", "recording.csv: line 3: value `four`"),
    ] {
        fs::write(&path, good.replace(from, to)).unwrap();
        let refused = finish(spotlevel().args(["simulate", "replay", "--traces"]).arg(&path));
        assert!(refused.code == Some(2) && refused.stderr.contains(cause), "{}", refused.stderr);
    }
}
