//! `hardware.results`, and what the planner is told.

use serde_json::json;
use spotlevel_bench::{Summary, load_results, mix_warning};
use spotlevel_core::{
    catalogue::embedded_market,
    model::{InstanceType, Performance, WORK_LABEL, WorkMix},
};

use super::summary;
use crate::support::process::outside_data;

fn load(files: &[&str]) -> Result<(Performance, Vec<String>), String> {
    let folder = tempfile::tempdir().unwrap();
    let write = |(index, text): (usize, &&str)| {
        let path = folder.path().join(format!("file-{index}"));
        std::fs::write(&path, text).unwrap();
        path
    };
    load_results(&files.iter().enumerate().map(write).collect::<Vec<_>>())
}

fn loaded(files: &[&str]) -> Performance {
    let (performance, warnings) = load(files).unwrap();
    assert_eq!(warnings, [""; 0]);
    performance
}

fn described(name: &str) -> InstanceType {
    (*embedded_market(&"us-east-1".into()).unwrap().catalogue.types[name]).clone()
}

/// To two places, and whether it was measured.
fn rate(performance: &Performance, name: &str, mix: &str) -> (f64, bool) {
    let mix = if mix.is_empty() { WorkMix::default() } else { WorkMix::parse(mix).unwrap() };
    let rate = performance.of(&described(name), &mix);
    ((rate.per_vcpu * 100.0).round() / 100.0, rate.measured)
}

#[test]
fn a_result_carries_to_every_size_of_its_family_and_no_further() {
    let performance =
        loaded(&[&summary("c7g.xlarge", 2.0).to_string(), &summary("c5.xlarge", 0.5).to_string()]);
    assert_eq!(rate(&performance, "c7g.16xlarge", ""), (2.0, true));
    assert_eq!(rate(&performance, "c5.large", ""), (0.5, true));
    assert_eq!(rate(&performance, "c7gn.xlarge", ""), (1.0, false));
}

#[test]
fn an_unmeasured_family_is_taken_for_the_mean_of_the_measured_and_labelled_so() {
    assert_eq!(rate(&loaded(&[]), "m5.large", ""), (1.0, false));
    let performance = loaded(&[&format!("{}\n{}", summary("c7g.xlarge", 2.0), summary("c7a.xlarge", 8.0))]);
    assert_eq!(rate(&performance, "m5.large", ""), (4.0, false));
    let label = |name| performance.node_labels(&described(name), &WorkMix::default())[WORK_LABEL].clone();
    assert_eq!([label("c7g.large"), label("m5.large")], ["200", "unmeasured"]);
}

#[test]
fn a_pools_mix_decides_which_kernels_count() {
    let mut result = summary("c7g.xlarge", 1.0);
    result["kernels"][0] = summary("c7g.xlarge", 16.0)["kernels"][0].clone();
    let performance = loaded(&[&result.to_string()]);
    let rates = ["", "integer", "json", "Integer=3, memory_latency", "integer=0,float"];
    assert_eq!(rates.map(|mix| rate(&performance, "c7g.large", mix).0), [1.49, 16.0, 1.0, 8.0, 1.0]);
}

#[test]
fn a_malformed_mix_is_refused_and_an_unknown_name_is_warned_of() {
    for bad in ["", "json=-1", "json=NaN", "json=inf", "json=0", "json:2", "=2", "json,json"] {
        assert!(WorkMix::parse(bad).is_err(), "{bad}");
    }
    let performance = loaded(&[&summary("c7g.xlarge", 2.0).to_string()]);
    let warning = |mix| mix_warning(&WorkMix::parse(mix).unwrap(), &performance);
    assert_eq!(warning("json"), None);
    assert!(warning("jsno").unwrap().contains("names jsno, which is ignored; choose from integer"));
    assert_eq!(rate(&performance, "c7g.large", "jsno"), (2.0, true));
}

#[test]
fn a_result_that_cannot_be_compared_is_left_out_with_the_reason() {
    for (key, value, reason) in [
        ("suite", json!("0"), "is of suite \"0\""),
        ("host", json!({"arch": "amd64", "vcpus": 4, "instanceType": "c7g.xlarge"}), "is an arm64 type"),
        ("noisy", json!(true), "was noisy"),
        ("threads", json!(2), "2 threads on 4 vCPUs"),
        ("kernels", json!([{"name": "integer", "allThreads": 1e300}]), "no credible rate for the integer"),
    ] {
        let mut result = summary("c7g.xlarge", 2.0);
        result[key] = value;
        let (performance, warnings) = load(&[&result.to_string()]).unwrap();
        assert_eq!(performance, Performance::default());
        assert!(warnings[0].contains("file-0") && warnings[0].contains(reason), "{warnings:?}");
    }
}

#[test]
fn repeats_in_files_must_agree_within_five_percent() {
    for (second, agree) in [(2.08, true), (2.12, false)] {
        let files = [2.0, second].map(|multiple| summary("c7g.xlarge", multiple).to_string());
        let (performance, warnings) = load(&[&files[0], &files[1]]).unwrap();
        assert_eq!(performance.has_measured(&"c7g.large".into()), agree);
        assert_eq!(warnings.concat().contains("left out as noisy"), !agree);
    }
}

#[test]
fn the_configs_results_outrank_learned_ones_and_a_table_takes_none() {
    let learned = ["c7g.xlarge", "c5.xlarge"].map(|name| {
        serde_json::from_value::<Summary>(summary(name, 3.0)).unwrap().measurement(&name.into()).unwrap()
    });
    let merged = loaded(&[&summary("c7g.xlarge", 2.0).to_string()]).with_learned(learned.clone());
    assert_eq!([rate(&merged, "c7g.large", ""), rate(&merged, "c5.large", "")], [(2.0, true), (3.0, true)]);
    let table = loaded(&["type,score\nc7g.xlarge,100"]);
    assert_eq!(table.with_learned(learned), table);
}

#[test]
fn a_table_is_never_mixed_with_another_scale() {
    let table = "type,score\nc7g.xlarge,100";
    for other in [&summary("c5.xlarge", 1.0).to_string(), table] {
        assert!(load(&[table, other]).unwrap_err().contains("another scale"));
    }
}

#[test]
fn a_tables_scores_are_divided_by_vcpus_however_it_was_saved() {
    for table in [
        "type,score\nc7g.xlarge,402\nc5.2xlarge,201\n",
        "\u{feff}Our benchmark\r\n\r\nInstance Type;Price;Score\r\n C7G.xlarge ;0,1;100,5\r\n;;\r\nc5.2xlarge;0,3;50,25",
        "score\tvcpus\tinstance_type\n4e6\t1\tc7g.any\n1e6\t1\tc5.any\n",
    ] {
        let performance = loaded(&[table]);
        assert_eq!([rate(&performance, "c7g.large", "").0, rate(&performance, "c5.large", "").0], [2.0, 0.5]);
    }
}

#[test]
fn the_size_nearest_to_four_vcpus_speaks_for_a_family() {
    let performance = loaded(&["type,score\nc7g.16xlarge,640\nc7g.xlarge,400\nc5.xlarge,0\nc5.large,200"]);
    assert_eq!(rate(&performance, "c7g.16xlarge", ""), (1.0, true));
}

#[test]
fn a_benchmark_that_only_fast_families_ran_does_not_count_against_them() {
    let performance =
        loaded(&["type,api_score,batch_score\nc7a.xlarge,8,9000\nc7g.xlarge,8,1000\nc5.xlarge,2,"]);
    assert_eq!(["c7a.large", "c5.large"].map(|name| rate(&performance, name, "api").0), [1.0, 0.25]);
    assert_eq!(
        ["c7a.large", "c5.large"].map(|name| rate(&performance, name, "batch")),
        [(3.0, true), (1.0, false)]
    );
}

#[test]
fn a_bad_file_is_refused_with_its_line_and_the_fix() {
    for (text, expected) in [
        ("", "no header"),
        ("type,latency\nc5.large,3", "no header"),
        ("type,score", "no row gives a score"),
        ("type,score,Score\nc5.large,1,2", "two columns"),
        ("type,score\nc5.large,3\nc7g,4", "line 3: `c7g` is not an instance type"),
        ("type,score\nc5.large,\"1,234\"", "line 2: `1,234` may be thousands"),
        ("type;score\nc5.large;1.234", "line 2: `1.234` may be thousands"),
        ("type,score\nc5.large,1,234", "line 2: more cells"),
        ("type,score\nc5.large,-3", "line 2: `-3`"),
        ("type,score\nc5.large,inf", "line 2: `inf`"),
        ("type,a_score,b_score\nc5.large,1,\nc7g.large,,1", "one scale"),
        ("{\"suite\":", "line 1"),
        (&summary("", 1.0).to_string(), "--instance-type"),
    ] {
        let error = load(&[text]).unwrap_err();
        assert!(error.contains("file-0: ") && error.contains(expected) && error.contains("fix: "), "{error}");
    }
}

#[test]
fn a_misspelt_type_is_warned_of() {
    let (_, warnings) = load(&["type,score\nc5.large,3\nc7g.lrage,4"]).unwrap();
    assert!(warnings[0].contains("c7g.lrage"), "{warnings:?}");
}

#[test]
#[ignore = "needs outside data"]
fn the_spare_cores_table_loads_as_published_and_its_benchmarks_disagree() {
    let results = vec![outside_data("data/sparecores-benchmarks.csv")];
    let (performance, warnings) = load_results(&results).unwrap();
    assert_eq!(warnings, [""; 0]);
    assert_eq!(performance.benchmarks().collect::<Vec<_>>(), ["geekbench", "passmark", "stressng"]);
    let ratio = |mix| rate(&performance, "c7g.xlarge", mix).0 / rate(&performance, "c7i.xlarge", mix).0;
    assert!((ratio("geekbench") - 1.19).abs() < 0.02 && (ratio("passmark") - 0.43).abs() < 0.02);
}
