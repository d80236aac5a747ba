use std::fs;

use spotlevel_sim::scenario::{self, BUILT_IN, Scenario};

use super::{figure, simulate};
use crate::support::process::{finish, spotlevel};

fn problem(text: &str) -> String {
    Scenario::parse("mine.yaml", text).and_then(|scenario| scenario.sites(None)).unwrap_err()
}

#[test]
fn the_built_in_scenarios_load_without_warnings_and_are_in_the_help() {
    let help = finish(spotlevel().args(["simulate", "--help"])).success().stdout;
    for (name, text) in BUILT_IN {
        assert_eq!(Scenario::parse(name, text).unwrap().config.warnings, [""; 0]);
        assert!(help.contains(&format!("  {name} ")), "{name}");
    }
}

#[test]
fn a_printed_scenario_can_be_changed_and_played() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mine.yaml");
    let printed = finish(spotlevel().args(["simulate", "two-zones", "--print"])).success().stdout;
    let cost_and_wait = |extra: &str| {
        fs::write(&path, format!("{extra}\n{printed}")).unwrap();
        let result = simulate(&path, "--duration 8m --policy karpenter");
        (figure(&result, "karpenter", "costUsd"), figure(&result, "karpenter", "pendingPodSeconds"))
    };
    let (cost, wait) = cost_and_wait("");
    assert!(cost_and_wait("prices: [{zone: eu-south-1b, factor: 2}]").0 > 1.7 * cost);
    assert!(cost_and_wait("load: [{workload: default/web, steps: [{at: 0s, replicas: 16}]}]").0 < 0.2 * cost);
    assert!(cost_and_wait("faults: [{kind: throttling, for: 5m}]").1 > wait + 160.0 * 280.0);
}

#[test]
fn a_senseless_scenario_is_refused_with_its_cause() {
    let good = scenario::source("zone-outage").unwrap();
    for (from, to, cause) in [
        ("shortages:", "shortage:", "shortages"),
        ("us-east-2b", "us-east-2z", "there is no zone `us-east-2z`"),
        ("region: us-east-2", "region: moon-1", "no region `moon-1`"),
        ("duration: 8h", "duration: 9000h", "over a year"),
        ("for: 2h", "for: soon", "not a duration"),
        ("for: 2h", "instanceType: m99.huge", "sells no `m99.huge`"),
        ("replicas: 160", "replicas: 0", "there is no pod"),
        ("shortages:", "files: [pools.yaml]\nshortages:", "one of `files` and `manifests`"),
        ("shortages:", "load: [{workload: default/shop}]\nshortages:", "there are default/web"),
        ("shortages:", "load: [{workload: default/web}]\nshortages:", "give one of `steps`"),
        ("shortages:", "prices: [{zone: us-east-2a, factor: -1}]\nshortages:", "`factor` goes from"),
        ("shortages:", "replay: {typeOffsets: true, sharedOutages: 2}\nshortages:", "from 0 to 1"),
    ] {
        let problem = problem(&good.replace(from, to));
        assert!(problem.contains(cause) && problem.starts_with("mine.yaml"), "{to}: {problem}");
    }
}

#[test]
fn a_missing_scenario_or_recording_is_bad_input() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("us-east-1a.json"), r#"{"data": [1]}"#).unwrap();
    let traces = folder.path().to_str().unwrap();
    for (arguments, cause) in [
        (&["two-zone"][..], "one of: two-zones"),
        (&["replay"], "--traces"),
        (&["replay", "--traces", traces], "us-east-1a.json: missing field `metadata`"),
        (&["two-zones", "--traces", traces], "no `replay` section"),
    ] {
        let refused = finish(spotlevel().arg("simulate").args(arguments));
        assert_eq!(refused.code, Some(2));
        assert!(refused.stderr.contains(cause), "{}", refused.stderr);
    }
}
