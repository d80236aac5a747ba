//! `spotlevel probe`, run again and again.

use std::{fs, path::Path, process::Command};

use super::rig::{A, B, C};
use crate::support::{
    process::{finish, input},
    wire::Wire,
};

fn probe(wire: &Wire, home: &Path, target_vcpus: u32) -> Command {
    let mut command = wire.spotlevel();
    command.env("HOME", home).args([
        "probe",
        "--region",
        "eu-south-1",
        "--target-vcpus",
        &target_vcpus.to_string(),
    ]);
    command
}

/// AWS would take any number, so that only the command's own count limits them.
fn lenient() -> Wire {
    let wire = Wire::in_region("eu-south-1");
    wire.region.configure(|it| it.score_query_limit = 100);
    wire
}

pub fn set_scores(wire: &Wire, scores: [u8; 3]) {
    let zones = &wire.region.catalogue_now().zones;
    let scores = [A, B, C].into_iter().zip(scores).map(|(zone, score)| (zones[zone].id.clone(), Some(score)));
    wire.region.configure(|it| it.fixed_scores = scores.collect());
}

#[test]
fn runs_at_once_and_later_runs_share_one_allowance_for_each_account() {
    let (wire, home) = (lenient(), tempfile::tempdir().unwrap());
    let run = |target| finish(&mut probe(&wire, home.path(), target));
    let [first, second] = std::thread::scope(|scope| {
        [8, 16].map(|it| scope.spawn(move || run(it))).map(|it| it.join().unwrap())
    });
    assert_eq!((first.code, second.code, wire.region.score_queries().len()), (Some(0), Some(0), 10));

    let again = run(8).success().stderr;
    assert!(
        again.contains("10 of the daily allowance") && again.contains("so free") && !again.contains("(new)"),
        "{again}"
    );
    let refused = run(32);
    assert_eq!((refused.code, refused.stdout.as_str(), wire.region.score_queries().len()), (Some(1), "", 10));
    assert!(
        refused.stderr.contains("nothing was measured") && refused.stderr.contains("used up"),
        "{}",
        refused.stderr
    );

    wire.set_account(111122223333);
    run(32).success();
    assert!(home.path().join(".local/state/spotlevel/score-queries/111122223333.json").exists());
}

#[test]
fn a_memory_that_cannot_be_used_is_a_warning_and_no_home_is_made() {
    let (wire, folder) = (lenient(), tempfile::tempdir().unwrap());
    let (missing, state) = (folder.path().join("missing"), folder.path().join("state"));
    assert!(finish(&mut probe(&wire, &missing, 8)).success().stderr.contains("set XDG_STATE_HOME"));
    assert!(!missing.exists());

    let warnings = || finish(probe(&wire, &missing, 8).env("XDG_STATE_HOME", &state)).success().stderr;
    fs::write(&state, "a file, where a folder should be").unwrap();
    assert!(warnings().contains("warning: score queries are not remembered in"));
    fs::remove_file(&state).unwrap();

    let file = state.join("spotlevel/score-queries/000000000000.json");
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(&file, r#"{"version":2}"#).unwrap();
    assert!(warnings().contains("from a newer spotlevel"));
    assert_eq!(fs::read_to_string(&file).unwrap(), r#"{"version":2}"#);
    fs::write(&file, r#"{"version":1,"regi"#).unwrap();
    assert!(warnings().contains("was damaged"));

    // The first format, which must always be read.
    let first = r#"{"version":1,"regions":{"eu-west-1":{"used":[{"profile":"p","query":{"types":["m6g.large"],
        "targetVcpus":64},"lastUsed":"NOW"}],"refused":null,"rejectedTypes":[]}}}"#;
    fs::write(&file, first.replace("NOW", &jiff::Timestamp::now().to_string())).unwrap();
    assert!(warnings().contains("7 of the daily allowance"));
}

#[test]
fn without_sts_the_queries_are_remembered_by_access_key() {
    let (wire, home) = (lenient(), tempfile::tempdir().unwrap());
    wire.deny("sts:GetCallerIdentity");
    for target in [8, 16] {
        finish(&mut probe(&wire, home.path(), target)).success();
    }
    assert_eq!(wire.region.score_queries().len(), 10);
}

#[test]
fn it_exits_1_when_aws_takes_no_query_or_scores_no_zone() {
    let wire = lenient();
    let failure = || {
        let run = finish(wire.spotlevel().args(["probe", "--region", "eu-south-1"]));
        assert_eq!((run.code, run.stdout.as_str()), (Some(1), ""));
        run.stderr
    };
    wire.region.configure(|it| it.score_query_limit = 0);
    assert!(failure().contains("takes no new score queries"));
    let unscored = wire.region.catalogue_now().zones.values().map(|zone| (zone.id.clone(), None)).collect();
    wire.region.configure(|it| (it.score_query_limit, it.fixed_scores) = (10, unscored));
    assert!(failure().contains("scored none of its zones"));
}

#[test]
fn the_verdict_names_a_better_zone_that_the_pools_leave_out() {
    let wire = lenient();
    let found = |scores| {
        set_scores(&wire, scores);
        let pools = input("cases/live-probe-hides-best-zone.yaml");
        finish(wire.spotlevel().args(["probe", "-o", "json", "-f"]).arg(pools)).json()
    };
    let hidden = found([3, 1, 9]);
    assert_eq!(
        (&hidden["leftOutZones"][0]["zone"], &hidden["leftOutZones"][0]["score"]),
        (&C.into(), &9.into())
    );
    let verdict = hidden["verdict"].to_string();
    assert!(verdict.contains("eu-south-1c, which the pools leave out, scores 9"), "{verdict}");
    assert!(!verdict.contains("every zone"), "{verdict}");
    assert!(!found([8, 8, 9])["verdict"].to_string().contains(C));
}
