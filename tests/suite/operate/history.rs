//! The history: its files, its route, and replaying what the route serves.

use std::{fs, path::Path, time::Duration};

use itertools::Itertools;
use jiff::{Timestamp, tz::Offset};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use spotlevel_config::{Config, HistorySettings};
use spotlevel_core::{Random, model::Arch};
use spotlevel_engine::{
    clock::Clock,
    history::{History, Recorder, Selection},
    recording::{self, Row, Signal},
    status::Status,
};
use spotlevel_http::client::{self, Asker};
use spotlevel_sim::{EPOCH, Offerings, in_virtual_time, scenario::read_series};

use super::{
    fixture::{assert_has_all, busy, follower_of, serve},
    scene::*,
};
use crate::support::{
    process::{Running, eventually, finish, free_address, http_get, input, spotlevel},
    wire::Wire,
};

const HEADER: &str = "time,zone,type,signal,asked,value\n";
const DAY: Duration = Duration::from_hours(24);

fn kept_in(folder: &Path) -> History {
    History::new(&HistorySettings { dir: Some(folder.to_owned()), ..HistorySettings::default() })
}

/// With the frozen sample of format 1, which every later release must read.
pub fn busy_with_history() -> Status {
    Status { history: Some(kept_in(&input("history"))), ..busy() }
}

fn row(time: Timestamp, zone: &str, subject: &str, signal: Signal, asked: u32, value: u32) -> Row {
    Row { time, zone: zone.to_owned(), subject: subject.to_owned(), signal, asked, value }
}

fn score(time: Timestamp, value: u32) -> Row {
    row(time, "a", "general", Signal::Score, 64, value)
}

fn csv(history: &History, now: Timestamp) -> String {
    String::from_utf8(history.csv(&Selection::default(), now).unwrap()).unwrap()
}

fn record(history: &History, now: Timestamp, rows: Vec<Row>) {
    in_virtual_time(async { Recorder::new(history.clone(), Clock::starting_at(now, 1)).finish(rows).await });
}

fn problems_of(recorder: &Recorder) -> String {
    recorder.problems().map(|it| format!("{}: {}", it.kind, it.message)).join("\n")
}

#[test]
fn the_frozen_sample_of_format_1_is_served_whole_and_written_again_to_the_byte() {
    let sample = fs::read_to_string(input("history/2026-03-01.v1.csv")).unwrap();
    let rows = recording::parse(&sample).unwrap();
    let served = serve(busy_with_history());
    let text = http_get(served.address, "/api/v1/history?format=csv").unwrap();
    assert_eq!((recording::parse(&text).unwrap(), rows.len()), (rows.clone(), 10));

    let folder = tempfile::tempdir().unwrap();
    record(&kept_in(folder.path()), busy().now, rows);
    let written = fs::read_to_string(folder.path().join("2026-03-01.v1.csv")).unwrap();
    assert_eq!(written.lines().sorted().collect_vec(), sample.lines().sorted().collect_vec());
}

#[test]
fn the_route_gives_a_lane_for_each_signal_zone_and_architecture_with_gaps_where_nothing_was_measured() {
    let served = serve(busy_with_history());
    let ask = |query: &str| -> Value {
        http_get(served.address, &format!("/api/v1/history?{query}")).unwrap().parse().unwrap()
    };
    let map = ask("last=2h");
    assert_eq!([&map["from"], &map["stepSeconds"]], [&json!("2026-03-01T10:00:00Z"), &json!(600)]);
    let lanes = map["lanes"].as_array().unwrap().iter().map(|lane| {
        let cells = lane["cells"].as_array().unwrap().iter();
        let mut cells = cells.map(|cell| cell["mean"].as_f64().map_or("_".to_owned(), |it| it.to_string()));
        format!("{} {} {} {}", lane["signal"], lane["zone"], lane["arch"], cells.join(" ")).replace('"', "")
    });
    assert_eq!(
        lanes.sorted().collect_vec(),
        [
            "held eu-south-1a arm64 _ _ _ _ _ _ _ 0.75 _ _ _ _ _",
            "launched eu-south-1a amd64 1 _ _ _ _ _ _ _ _ _ _ _ _",
            "launched eu-south-1a arm64 1 _ _ _ _ _ _ 0.25 _ _ _ _ _",
            "score eu-south-1a arm64 9 _ _ _ _ _ 9 3 _ _ _ _ _",
            "score eu-south-1b arm64 10 _ _ _ _ _ _ _ _ _ _ _ _",
            "score eu-south-1b null 5 _ _ _ _ _ _ _ _ _ _ _ _",
        ]
    );
    let month = ask("last=720h&zone=eu-south-1a&signal=score&type=general");
    assert_eq!([&month["rows"], &month["stepSeconds"]], [3, 4 * 3600]);
    assert_eq!(month["lanes"][0]["cells"][179], json!({"mean": 7.0, "lowest": 3.0}));
}

#[test]
fn a_follower_passes_the_csv_on_and_a_bad_query_is_told_its_fault() {
    let leader = serve(busy_with_history());
    let follower = serve(follower_of(Some(&format!("spotlevel-a@{}", leader.address))));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let ask = |query: &str| {
        let uri = format!("http://{}/api/v1/history?{query}", follower.address).parse().unwrap();
        let reply = runtime.block_on(client::fetch(uri, Asker::User, None)).unwrap();
        format!("{} {:?} {}", reply.code, reply.content_type, String::from_utf8_lossy(&reply.body))
    };
    assert_has_all(&ask("format=csv"), &["200", "text/csv", HEADER]);
    assert_has_all(&ask("format=xml"), &["400", "application/json", "`json` or `csv`"]);
    assert_has_all(&ask("last=week"), &["400", "not a duration"]);
    assert_has_all(&ask("zones=a"), &["400", "unknown field `zones`"]);
}

#[test]
fn a_torn_last_line_is_never_read_and_is_cut_off_by_the_next_write() {
    let folder = tempfile::tempdir().unwrap();
    let (history, file) = (kept_in(folder.path()), folder.path().join("2026-01-05.v1.csv"));
    let (first, last) =
        ("2026-01-05T00:00:00Z,a,general,score,64,10\n", "2026-01-05T01:00:00Z,a,general,score,64,7\n");
    let whole = format!("{HEADER}{first}");
    for cut in 0..whole.len() {
        fs::write(&file, &whole[..cut]).unwrap();
        assert_eq!(csv(&history, EPOCH + HOUR), HEADER, "cut at {cut}");
        record(&history, EPOCH + HOUR, vec![score(EPOCH + HOUR, 7)]);
        assert_eq!(fs::read_to_string(&file).unwrap(), format!("{HEADER}{last}"), "cut at {cut}");
    }
    fs::write(
        &file,
        [whole.as_bytes(), b"\0\0\xff\n2026-01-05T00:10:00Z,a,general,score,64,11\n", last.as_bytes()]
            .concat(),
    )
    .unwrap();
    assert_eq!(csv(&history, EPOCH + HOUR), format!("{whole}{last}"));
    assert_eq!(history.heat_map(&Selection::default(), EPOCH + HOUR, |_, _| None).unwrap().damaged_lines, 2);
}

#[test]
fn two_results_in_one_second_and_two_daemons_in_one_folder_still_give_a_file_that_replays() {
    let folder = tempfile::tempdir().unwrap();
    let history = kept_in(folder.path());
    record(&history, EPOCH, vec![score(EPOCH, 9), score(EPOCH, 9), score(EPOCH, 2)]);
    record(&history, EPOCH, vec![score(EPOCH, 8)]);
    assert_eq!(
        recording::parse(&csv(&history, EPOCH + HOUR)).unwrap(),
        [score(EPOCH, 9), score(EPOCH + SECOND, 2)]
    );
}

#[tokio::test(start_paused = true)]
#[ignore = "needs Linux"]
async fn a_full_disk_is_a_problem_and_the_rows_are_written_once_there_is_room() {
    let folder = tempfile::tempdir().unwrap();
    let (history, file) = (kept_in(folder.path()), folder.path().join("2026-01-05.v1.csv"));
    std::os::unix::fs::symlink("/dev/full", &file).unwrap();
    let clock = Clock::starting_at(EPOCH, 1);
    let mut recorder = Recorder::new(history.clone(), clock);
    recorder.record(vec![score(EPOCH, 9)]);
    recorder.step().await;
    assert_has_all(
        &problems_of(&recorder),
        &["history: ", "No space left", "2026-01-05.v1.csv", "wait in memory"],
    );

    fs::remove_file(&file).unwrap();
    clock.sleep(MINUTE).await;
    recorder.record(vec![score(EPOCH + MINUTE, 4)]);
    recorder.step().await;
    assert_eq!(problems_of(&recorder), "");
    assert_eq!(
        recording::parse(&csv(&history, clock.now())).unwrap(),
        [score(EPOCH, 9), score(EPOCH + MINUTE, 4)]
    );
}

#[tokio::test(start_paused = true)]
async fn only_days_older_than_keep_are_deleted_and_a_newer_format_is_left_alone_and_reported() {
    let folder = tempfile::tempdir().unwrap();
    let history = History::new(&HistorySettings { dir: Some(folder.path().to_owned()), keep: 36 * HOUR });
    let clock = Clock::starting_at(EPOCH, 1);
    let mut recorder = Recorder::new(history.clone(), clock);
    for name in ["2020-01-01.v2.csv", "2020-01-01.csv"] {
        fs::write(folder.path().join(name), "not ours").unwrap();
    }
    for _ in 0..4 * 24 {
        clock.sleep(HOUR).await;
        recorder.record(vec![score(clock.now(), 9)]);
        recorder.step().await;
    }
    let names = fs::read_dir(&folder).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    assert_eq!(
        names.sorted().join(" "),
        "2020-01-01.csv 2020-01-01.v2.csv 2026-01-07.v1.csv 2026-01-08.v1.csv 2026-01-09.v1.csv"
    );
    assert_eq!(recording::parse(&csv(&history, clock.now())).unwrap()[0].time, clock.now() - 36 * HOUR);
    assert_has_all(&problems_of(&recorder), &["a newer spotlevel wrote 2020-01-01.v2.csv"]);
}

/// 300 offerings probed every ten minutes, and 18 scores every five minutes.
/// `fails` is given the number of each probe's round. Gives the bytes of the files.
async fn record_300_offerings(folder: &Path, days: u32, fails: fn(usize, &mut Random) -> bool) -> u64 {
    let today = Offset::UTC.to_datetime(Timestamp::now()).date();
    let clock = Clock::starting_at(Offset::UTC.to_timestamp(today.into()).unwrap() - DAY * days, 1);
    let (mut recorder, mut random) = (Recorder::new(kept_in(folder), clock), Random::seed_from_u64(1));
    let market = spotlevel_core::catalogue::embedded_market(&"eu-south-1".into()).unwrap();
    let types = market.catalogue.types.keys().take(100).collect_vec();
    for (round, half) in (0..144 * days as usize).cartesian_product(0..2) {
        let mut rows = Vec::new();
        for zone in ZONES {
            for name in &types[50 * half..][..50] {
                let value = if fails(round, &mut random) { 0 } else { 2 };
                rows.push(row(clock.now(), zone, name.as_str(), Signal::Launched, 2, value));
            }
            for (arch, kind) in
                ["arm64", "amd64"].into_iter().cartesian_product(["compute", "general", "memory"])
            {
                rows.push(row(
                    clock.now(),
                    zone,
                    &format!("{arch}-{kind}"),
                    Signal::Score,
                    64,
                    random.random_range(8..=9),
                ));
            }
        }
        recorder.record(rows);
        clock.within(SECOND, recorder.step()).await.expect("there were rows to write");
        clock.sleep(5 * MINUTE).await;
    }
    bytes_in(folder)
}

fn bytes_in(folder: &Path) -> u64 {
    fs::read_dir(folder).unwrap().map(|it| it.unwrap().metadata().unwrap().len()).sum()
}

#[tokio::test(start_paused = true)]
async fn a_day_in_which_every_probe_differs_is_compressed_and_still_served_whole() {
    let folder = tempfile::tempdir().unwrap();
    let plain = record_300_offerings(folder.path(), 1, |round, _| round.is_multiple_of(2)).await;
    let (history, later) = (kept_in(folder.path()), Timestamp::now() + DAY);
    let tidy =
        async |now| Recorder::new(history.clone(), Clock::starting_at(now, 1)).finish(Vec::new()).await;
    let before = csv(&history, later);
    tidy(later).await;
    let compressed = bytes_in(folder.path());
    println!("{plain} bytes, and {compressed} compressed");
    assert!(30 * plain > 50_000_000 && 2 * plain + 29 * compressed < 50_000_000, "{plain} {compressed}");
    assert!(csv(&history, later) == before);

    let file = fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
    fs::File::options().write(true).open(file).unwrap().set_len(compressed / 20).unwrap();
    let map = history.heat_map(&Selection::default(), later, |_, _| None).unwrap();
    assert!(map.rows > 0 && map.damaged_lines == 1);
    tidy(later + 31 * DAY).await;
    assert_eq!(bytes_in(folder.path()), 0);
}

/// One probe in twenty fails. With `SPOTLEVEL_HISTORY_DIR`, it leaves a whole month there to time the route on.
#[tokio::test(start_paused = true)]
async fn three_hundred_offerings_take_under_fifty_megabytes_a_month_and_draw_at_their_true_level() {
    let (scratch, asked) = (tempfile::tempdir().unwrap(), std::env::var_os("SPOTLEVEL_HISTORY_DIR"));
    let (folder, days) = asked.as_ref().map_or((scratch.path(), 1), |folder| (Path::new(folder), 30));
    let bytes = record_300_offerings(folder, days, |_, random| random.random_bool(0.05)).await;
    println!("{bytes} bytes in {days} days");
    assert!((10_000_000..50_000_000).contains(&(bytes * u64::from(30 / days))), "{bytes}");

    // The files hold every failure and only some of the successes, which must not show.
    let selection = Selection { signal: Some(Signal::Launched), ..Selection::default() };
    let by_length = |_, name: &str| Some(Arch::ALL[name.len() % 2]);
    let map = kept_in(folder).heat_map(&selection, Timestamp::now(), by_length).unwrap();
    assert_eq!(map.lanes.len(), 6);
    for lane in map.lanes {
        let means = lane.cells.iter().flatten().map(|cell| cell.mean).collect_vec();
        let mean = means.iter().sum::<f64>() / means.len() as f64;
        assert!((0.93..0.97).contains(&mean), "{mean} in {}", lane.zone);
    }
}

/// Four hours of a daemon, the second with no Spot in the first zone, as the route serves them.
fn served_after_an_outage(scene: impl FnOnce() -> Scene, file: &Path) -> Vec<Row> {
    let status = in_virtual_time(async {
        let mut scene = scene();
        let mut daemon = scene.start();
        let first = daemon.take_status().unwrap();
        scene.world.cluster.deploy(big_pods("web", 6));
        scene.wait(MINUTE).await;
        let early = Status::clone(&first.borrow());
        drop(first);
        scene.wait(HOUR - MINUTE).await;
        scene.world.region.outage(&Offerings::spot_in(ZONES[0]));
        scene.wait(HOUR).await;
        scene.world.region.restore(&Offerings::spot_in(ZONES[0]));
        scene.wait(2 * HOUR).await;
        daemon.stop().await.unwrap();
        Status { now: scene.world.clock.now(), ..early }
    });
    fs::write(file, http_get(serve(status).address, "/api/v1/history?format=csv").unwrap()).unwrap();
    recording::read(file).unwrap()
}

fn replay(file: &Path) -> crate::support::process::Finished {
    let options = "simulate replay --seeds 1 --duration 3h --policy spotlevel-blind -o json --traces";
    finish(spotlevel().args(options.split(' ')).arg(file))
}

#[test]
fn the_csv_that_the_route_serves_replays_with_its_outage_and_no_longer_one() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let probing = || {
        let mut scene = Scene::new();
        scene.config.settings.state.config_map = Some("kube-system/state".parse().unwrap());
        scene.config.settings.probes.launch.enabled = true;
        scene
    };
    let rows = served_after_an_outage(probing, file.path());
    let signals = rows.iter().map(|it| it.signal).unique().sorted().collect_vec();
    assert_eq!(signals, [Signal::Launched, Signal::Held, Signal::Score]);
    let short = rows.iter().filter(|it| it.signal != Signal::Score && it.value < it.asked).collect_vec();
    let outage = EPOCH + HOUR..EPOCH + 2 * HOUR + MINUTE;
    assert!(
        short.len() > 10 && short.iter().all(|it| it.zone == ZONES[0] && outage.contains(&it.time)),
        "{short:?}"
    );

    for series in read_series(file.path()).unwrap() {
        let (last_change, last_depth) = *series.depths.last().unwrap();
        assert!(series.depths[0].1 == u32::MAX && last_depth == u32::MAX, "{series:?}");
        assert!(series.length > 3 * HOUR && last_change < 200 * MINUTE, "{series:?}");
    }
    assert!(replay(file.path()).json()["policies"][0]["costUsd"].as_f64().unwrap() > 0.0);
}

#[test]
fn a_history_of_the_default_settings_holds_only_scores_and_its_replay_says_what_to_turn_on() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let rows = served_after_an_outage(|| Scene { config: Config::default(), ..Scene::new() }, file.path());
    assert!(rows.iter().all(|it| it.signal == Signal::Score) && rows.iter().any(|it| it.value == 1));
    let refused = replay(file.path());
    assert_eq!(refused.code, Some(2));
    assert_has_all(&refused.stderr, &["scores give no depth to replay", "probes.launch.enabled"]);
}

#[test]
fn the_binary_shows_what_it_recorded_before_a_kill_with_aws_away_and_goes_on_when_it_cannot_write() {
    let (wire, folder) = (Wire::in_region("eu-south-1"), tempfile::tempdir().unwrap());
    let config = folder.path().join("spotlevel.yaml");
    let start = |mut command: std::process::Command, dir: &str| {
        let address = free_address();
        fs::write(&config, format!("{{region: eu-south-1, listen: '{address}', history: {{dir: {dir}}}}}"))
            .unwrap();
        (Running::start(command.args(["run", "-c"]).arg(&config)), address)
    };
    let rows = |address| http_get(address, "/api/v1/history?format=csv").filter(|text| text != HEADER);
    let (mut daemon, address) = start(wire.spotlevel(), "history");
    let before = eventually("the first rows", || rows(address));
    daemon.sigkill();
    let (daemon, address) = start(spotlevel(), "history");
    assert_eq!(eventually("the same rows", || rows(address)), before);
    drop(daemon);

    let (_daemon, address) = start(wire.spotlevel(), "spotlevel.yaml/history");
    eventually("a problem beside fresh scores", || {
        let metrics = http_get(address, "/metrics")?;
        (metrics.contains(r#"kind="history"}"#) && metrics.contains("spotlevel_placement_score{"))
            .then_some(())
    });
}
