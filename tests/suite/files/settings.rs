//! spotlevel.yaml: its rules, its reloading and its manual page.

use std::{os::unix::fs::symlink, time::Duration};

use futures::StreamExt;
use spotlevel_config::{Settings, load, parse_strict};
use spotlevel_engine::reload::reloads;

use super::{Folder, assert_has, node_pool, text_of};
use crate::support::process::{finish, project_path, spotlevel};

fn with_pools() -> Folder {
    let folder = Folder::new();
    folder.write("pools/pools.yaml", text_of("two-zone-pools.yaml"));
    folder.write("pools/class.yaml", text_of("node-class.yaml"));
    folder
}

#[track_caller]
fn refused(text: &str, parts: &[&str]) {
    let folder = with_pools();
    assert_has(load(&folder.write("c.yaml", text)).unwrap_err().to_string(), parts);
}

fn manual() -> String {
    std::fs::read_to_string(project_path("docs/configuration.md")).unwrap()
}

#[test]
fn an_empty_config_is_the_defaults() {
    let folder = Folder::new();
    for text in ["", "# nothing\n", "probes:\npools:\n"] {
        assert_eq!(load(&folder.write("c.yaml", text)).unwrap().settings, Settings::default());
    }
}

#[test]
fn paths_are_relative_to_the_config_and_a_version_keeps_its_zero() {
    let folder = with_pools();
    let text = "pools: [../pools]\nstate: {file: state.json}\ncluster: {version: 1.30}";
    let config = load(&folder.write("etc/c.yaml", text)).unwrap();
    assert_eq!(config.pools.len(), 2);
    assert_eq!(config.settings.state.file, Some(folder.path("etc/state.json")));
    assert_eq!(config.settings.cluster.version.as_deref(), Some("1.30"));
}

#[test]
fn an_unknown_key_or_value_is_an_error_with_a_suggestion() {
    refused(
        "region: x\nprobes:\n  score_interval: 5m",
        &["c.yaml:3: probes: unknown key", "`scoreInterval`?"],
    );
    refused("provisioner:\n  balance: stric", &["c.yaml:2: provisioner.balance", "`strict`?"]);
    refused("probes:\n  launch:\n    interval: 10", &["c.yaml:3: probes.launch.interval", "30s"]);
    refused("pools: pools/", &["c.yaml:1: pools", "[a, b]"]);
    refused(&text_of("two-zone-pools.yaml"), &["not spotlevel.yaml", "-f"]);
}

#[test]
fn keys_that_depend_on_each_other_are_checked() {
    refused("pools: [pools]\nprovisioner:\n  enabled: true", &["c.yaml:3:", "cluster.name"]);
    refused("pools: [pools]\nprobes: {launch: {enabled: true}}", &["c.yaml:2:", "cluster.name"]);
    refused("state: {file: a, configMap: b/c}", &["keep one"]);
    refused("cluster: {name: a}\nprovisioner: {enabled: true}", &["no pool to provision"]);
    refused(
        "pools: [pools]\nprovisioner: {pools: [standard-az-c]}",
        &["c.yaml:2:", "did you mean `standard-az-"],
    );
    refused("cluster: {serviceCidr: 10.0.0.0}", &["cluster.serviceCidr"]);
    refused(
        "cluster: {name: a}\npools: [pools/pools.yaml]\nprovisioner: {enabled: true}",
        &["pool `standard-az-a`", "pools.yaml:3", "no node class"],
    );
}

#[test]
fn profiles_are_read_from_files_and_may_not_share_a_name() {
    let folder = Folder::new();
    let profile = "{name: mine, arch: arm64, targetVcpus: 32, types: [c6g.large, m6g.large, r6g.large]}";
    folder.write("profiles/a.yaml", profile);
    let config = folder.write("c.yaml", "probes: {profiles: [profiles]}");
    assert_eq!(load(&config).unwrap().profiles[0].target_vcpus, 32);
    folder.write("profiles/b.yaml", profile);
    assert_has(load(&config).unwrap_err().to_string(), &["b.yaml", "named `mine`"]);
}

#[tokio::test(start_paused = true)]
async fn a_change_to_any_file_gives_one_reload_and_a_bad_one_gives_its_error() {
    let folder = with_pools();
    let mut changes = reloads(folder.write("c.yaml", "pools: [pools]"));
    let mut next = async || tokio::time::timeout(Duration::from_secs(5), changes.next()).await.ok().flatten();
    assert!(next().await.is_none());
    let added = folder.write("pools/new.yaml", node_pool("", ""));
    assert_eq!(next().await.unwrap().unwrap().pools.len(), 3);
    folder.write("pools/new.yaml", node_pool("", "weight: high"));
    assert_has(next().await.unwrap().unwrap_err().to_string(), &["new.yaml:9"]);
    assert!(next().await.is_none());
    folder.write("pools/new.yaml", node_pool("", "disruption: {budget: [{nodes: 0}]}"));
    assert_has(next().await.unwrap().unwrap_err().to_string(), &["did you mean `budgets`?"]);
    folder.write("pools/new.yaml", "");
    assert_has(next().await.unwrap().unwrap_err().to_string(), &["new.yaml: this file is empty"]);
    std::fs::remove_file(added).unwrap();
    assert_eq!(next().await.unwrap().unwrap().pools.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_mounted_config_map_is_reloaded_when_its_link_is_swapped() {
    let folder = Folder::new();
    for (version, weight) in [("..v1", 1), ("..v2", 2)] {
        folder.write(&format!("{version}/c.yaml"), "pools: [.]");
        folder.write(&format!("{version}/pool.yaml"), node_pool("", &format!("weight: {weight}")));
    }
    for (target, link) in [
        ("..v1", "..data"),
        ("..v2", "..next"),
        ("..data/c.yaml", "c.yaml"),
        ("..data/pool.yaml", "pool.yaml"),
    ] {
        symlink(target, folder.path(link)).unwrap();
    }
    let mut changes = reloads(folder.path("c.yaml"));
    let first = load(&folder.path("c.yaml")).unwrap();
    assert_eq!((first.pools[0].priority, first.warnings.len()), (1, 0));
    std::fs::rename(folder.path("..next"), folder.path("..data")).unwrap();
    let reloaded = tokio::time::timeout(Duration::from_secs(5), changes.next()).await.unwrap().unwrap();
    assert_eq!(reloaded.unwrap().pools[0].priority, 2);
}

#[test]
fn the_daemon_reads_a_config_from_standard_input() {
    let folder = Folder::new();
    let stdin = std::fs::File::open(folder.write("c.yaml", "regoin: us-east-2")).unwrap();
    let run = finish(spotlevel().args(["run", "--listen", "127.0.0.1:0", "-c", "-"]).stdin(stdin));
    assert_eq!(run.code, Some(2), "{}", run.stderr);
    assert_has(run.stderr, &["stdin:1:", "`region`?"]);
}

#[test]
fn the_manuals_examples_load() {
    let manual = manual();
    let examples: Vec<_> =
        manual.split("```yaml\n").skip(1).map(|it| it.split("```").next().unwrap()).collect();
    assert!(examples.len() >= 2);
    for example in examples {
        load(&with_pools().write("spotlevel.yaml", example)).unwrap();
    }
}

/// The error for an unknown key lists the known ones, which gives them all.
fn keys_under(path: &[&str]) -> Vec<String> {
    let text = path.iter().rev().fold("{zzzz: 0}".to_owned(), |inner, key| format!("{{{key}: {inner}}}"));
    let error = parse_strict::<Settings>("in", &text).err().map(|it| it.to_string()).unwrap_or_default();
    match error.split_once("unknown key `zzzz`; use one of: ") {
        Some((_, known)) => known.split(", ").flat_map(|key| keys_under(&[path, &[key]].concat())).collect(),
        None => vec![path.join(".")],
    }
}

#[test]
fn the_manual_describes_every_key() {
    let (manual, keys) = (manual(), keys_under(&[]));
    assert!(keys.len() > 30);
    let missing: Vec<_> = keys.iter().filter(|key| !manual.contains(&format!("`{key}`"))).collect();
    assert!(missing.is_empty(), "add these to docs/configuration.md: {missing:?}");
}
