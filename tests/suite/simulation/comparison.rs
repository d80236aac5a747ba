use std::{fs, path::Path};

use serde_json::json;
use spotlevel_sim::scenario;

use super::{figure, simulate};
use crate::support::process::{finish, input, spotlevel};

#[test]
fn the_karpenter_model_puts_nine_tenths_in_one_zone_where_spotlevel_is_level() {
    let result = simulate(
        "two-zones",
        "--duration 10m --policy spotlevel,spotlevel-blind,karpenter,karpenter-hard-spread",
    );
    let share = figure(&result, "karpenter", "fullestZoneShare");
    assert!((0.87..=0.93).contains(&share), "{share}");
    assert!(figure(&result, "spotlevel", "meanSkew") < 0.05);
    assert!(figure(&result, "spotlevel", "probeCostUsd") > 0.0);
    assert_eq!(figure(&result, "spotlevel-blind", "probeCostUsd"), 0.0);
    for policy in result["policies"].as_array().unwrap() {
        assert!(policy["pendingPodSeconds"].as_f64().unwrap() < 160.0 * 90.0, "{policy}");
        assert_eq!(policy["model"], !policy["name"].as_str().unwrap().starts_with("spotlevel"));
    }
}

#[test]
fn the_karpenter_model_always_takes_the_on_demand_one_of_two_equal_pools() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("equal.yaml");
    // Every Spot node is reclaimed, so no interruption means that there was none.
    let scenario = json!({
        "region": "us-east-2",
        "duration": "20m",
        "files": [input("equal-pools.yaml"), input("node-class.yaml")],
        "shortages": [{"at": "10m"}],
    });
    fs::write(&path, scenario.to_string()).unwrap();
    let result = simulate(&path, "--policy karpenter,spotlevel");
    assert_eq!(figure(&result, "karpenter", "interruptions"), 0.0);
    assert!(figure(&result, "karpenter", "pendingPodSeconds") < 2.0 * 90.0);
    assert_eq!(figure(&result, "spotlevel", "interruptions"), 2.0);
}

#[test]
fn only_spotlevel_refills_a_zone_after_its_outage() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("brief.yaml");
    let brief = scenario::source("zone-outage").unwrap().replace("at: 1h, for: 2h", "at: 2m, for: 4m");
    fs::write(&path, format!("provisioner: {{steadyFor: 2m}}\n{brief}")).unwrap();
    let result = simulate(&path, "--duration 45m --policy spotlevel,karpenter-tuned,cluster-autoscaler");
    for model in ["karpenter-tuned", "cluster-autoscaler"] {
        assert!(figure(&result, model, "interruptions") > 0.0);
        assert!(
            figure(&result, "spotlevel", "avoidableSkew") < 0.6 * figure(&result, model, "avoidableSkew")
        );
    }
}

#[test]
fn the_steered_karpenter_model_is_level_and_with_rebalancing_refills_a_zone() {
    let policies = "--policy karpenter,karpenter-steered,karpenter-steered-no-rebalance";
    let result = simulate("two-zones", &format!("--duration 10m {policies}"));
    let ratio = |name| figure(&result, "karpenter-steered", name) / figure(&result, "karpenter", name);
    assert!(
        ratio("meanSkew") < 0.1 && ratio("costUsd") < 1.05 && ratio("pendingPodSeconds") < 1.1,
        "{result}"
    );

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("brief.yaml");
    let brief = scenario::source("zone-outage").unwrap().replace("at: 1h, for: 2h", "at: 2m, for: 4m");
    fs::write(&path, format!("provisioner: {{steadyFor: 2m}}\n{brief}")).unwrap();
    let result = simulate(&path, &format!("--duration 90m {policies}"));
    let skew = |policy| figure(&result, policy, "avoidableSkew");
    assert!(skew("karpenter-steered") < 0.5 * skew("karpenter-steered-no-rebalance"), "{result}");
    assert!(skew("karpenter-steered-no-rebalance") < 0.7 * skew("karpenter"), "{result}");
    assert_eq!(figure(&result, "karpenter-steered-no-rebalance", "plannedMoves"), 0.0);
}

#[test]
fn a_seed_repeats_exactly_and_another_differs() {
    let play = |seed: u32| {
        simulate("many-small", &format!("--duration 4m --seed {seed} --policy spotlevel,karpenter-tuned"))
    };
    let first = play(7);
    assert_eq!(first, play(7));
    assert_ne!(first["policies"], play(8)["policies"]);
}

fn record(folder: &Path, zone: &str, up: impl Fn(u32) -> bool) {
    let data: Vec<_> = (0..12).map(|minute| u8::from(up(minute))).collect();
    let trace = json!({"metadata": {"gap_seconds": 60}, "data": data});
    fs::write(folder.join(format!("{zone}_test.json")), trace.to_string()).unwrap();
}

#[test]
fn a_replay_plays_each_region_and_its_report_stands_alone() {
    let folder = tempfile::tempdir().unwrap();
    record(folder.path(), "us-east-2a", |_| true);
    record(folder.path(), "us-east-2b", |minute| minute != 10);
    record(folder.path(), "us-west-2a", |_| true);
    record(folder.path(), "us-west-2b", |_| false);
    let (traces, report) = (folder.path().display(), folder.path().join("report.html"));
    let options = format!("--traces {traces} --policy spotlevel,karpenter-tuned");
    let result = simulate("replay-together", &format!("{options} --report {}", report.display()));
    assert_eq!(result, simulate("replay-together", &options), "plotting changes nothing");

    let [flaky, dry] = &result["regions"].as_array().unwrap()[..] else { panic!("{result}") };
    assert!(figure(flaky, "spotlevel", "interruptions") > 0.0);
    assert_eq!((figure(dry, "spotlevel", "meanSkew"), figure(dry, "spotlevel", "avoidableSkew")), (1.0, 0.0));
    assert_eq!(result["forecast"]["lastResultBrier"], 0.25);

    let page = fs::read_to_string(report).unwrap();
    assert!(page.contains("karpenter-tuned (model)") && page.contains("arm64 weight of each zone"));
    assert!(!["http", "<script", "NaN"].iter().any(|text| page.contains(text)));
}

#[test]
fn the_table_says_what_is_simulated_and_what_is_a_model() {
    let options = ["simulate", "two-zones", "--duration", "5m", "--policy", "karpenter"];
    let table = finish(spotlevel().args(options)).success().stdout;
    assert!(
        table.contains("karpenter (model)") && table.contains("Simulated, with modelled prices"),
        "{table}"
    );
}
