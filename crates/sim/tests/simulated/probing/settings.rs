//! Profile files and the `probes` section.

use spotlevel_config::{self as config, Profile, parse_strict};

fn load(settings: &str) -> Result<config::Config, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("spotlevel.yaml");
    std::fs::write(&path, settings).unwrap();
    config::load(&path).map_err(|error| error.to_string())
}

#[test]
fn a_profile_that_aws_would_score_wrongly_is_refused_with_the_cause() {
    let three = "[m6g.large, m7g.large, c7g.large]";
    let cases = [
        ("name: a, arch: arm64, types: [m6g.large, m7g.large]".to_owned(), "only 2 of the 3"),
        ("name: a, arch: arm64, types: [m6g.large, m6gd.large, m7g.large]".to_owned(), "only 2 of the 3"),
        ("name: a, arch: arm64, types: [m6g, m7g, c7g]".to_owned(), "write one like m7g.xlarge"),
        (format!("name: a, arch: arm64, targetVcpus: 0, types: {three}"), "targetVcpus must be from 1"),
        (format!("name: 'a\"}}', arch: arm64, types: {three}"), "cannot name a profile"),
        (format!("name: a, arch: sparc, types: {three}"), "arm64"),
        (format!("name: a, arch: arm64, targetVcpu: 8, types: {three}"), "targetVcpus"),
    ];
    for (fields, expected) in cases {
        let error =
            parse_strict::<Profile>("profile.yaml", &format!("{{{fields}}}")).unwrap_err().to_string();
        assert!(error.contains("profile.yaml") && error.contains(expected), "{fields}: {error}");
    }
}

#[test]
fn paid_probes_that_could_not_work_are_refused_with_the_fix() {
    let cases = [
        ("probes: {launch: {enabled: true, subnets: [subnet-1]}}", "cluster.name"),
        ("{cluster: {name: a}, probes: {launch: {enabled: true}}}", "probes.launch.subnets"),
        ("{cluster: {name: a}, probes: {launch: {enabled: true, subnets: [subnet-1]}}}", "set state.file"),
        ("probes: {launch: {dailyBudgetUsd: -1}}", "dailyBudgetUsd"),
        ("probes: {launch: {instances: 0}}", "from 1 to 20"),
        ("probes: {launch: {nodeClass: missing}}", "`missing`"),
        ("probes: {launch: {subnets: [{}]}}", "would match everything"),
        ("probes: {targetVcpus: 0}", "probes.targetVcpus"),
    ];
    for (settings, expected) in cases {
        let error = load(settings).unwrap_err();
        assert!(error.contains(expected), "{settings}: {error}");
    }
}

#[test]
fn benchmark_probes_whose_results_would_go_unused_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let table = folder.path().join("table.csv");
    std::fs::write(&table, "type,score\nc7g.xlarge,100").unwrap();
    let binaries = format!("{{arm64: {{url: 'https://releases.invalid/a', sha256: {}}}}}", "a".repeat(64));
    let error = load(&format!(
        "cluster: {{name: a}}
state: {{file: s.json}}
hardware: {{results: [{table:?}]}}
probes: {{launch: {{subnets: [subnet-1]}}, benchmark: {{enabled: true, binaries: {binaries}}}}}"
    ));
    assert!(error.unwrap_err().contains("keep one"));
}

#[test]
fn subnets_are_ids_or_selectors() {
    let config = load(
        "{cluster: {name: a}, state: {file: s.json}, probes: {launch: {enabled: true, subnets: [subnet-1, {tags: {use: probes}}]}}}",
    );
    let config = config.unwrap();
    let subnets = &config.settings.probes.launch.subnets;
    assert_eq!((subnets[0].0.id.as_deref(), subnets[1].0.tags["use"].as_str()), (Some("subnet-1"), "probes"));
}
