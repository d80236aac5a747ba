//! The Grafana dashboards as files. `scrape` runs their queries.

use itertools::Itertools;
use serde_json::{Value, json};

use super::fixture::{assert_has_all, items, project_text};
use crate::support::process::{Finished, finish, isolated, tool};

pub const FILES: [&str; 3] = ["dashboards/capacity.json", "dashboards/balance.json", "dashboards/cost.json"];

pub fn dashboards() -> [Value; 3] {
    FILES.map(|file| serde_json::from_str(&project_text(file)).unwrap())
}

pub fn panels(dashboard: &Value) -> impl Iterator<Item = &Value> {
    items(&dashboard["panels"]).filter(|panel| panel["type"] != "row")
}

#[test]
fn every_panel_has_a_unit_and_a_description_and_follows_the_variables() {
    for dashboard in dashboards() {
        assert!(items(&dashboard["panels"]).map(|panel| panel["id"].as_u64().unwrap()).all_unique());
        assert!(panels(&dashboard).any(|panel| panel.to_string().contains("SIMULATED")));
        for panel in panels(&dashboard) {
            let title = &panel["title"];
            assert!(panel["description"].as_str().is_some_and(|text| text.ends_with('.')), "{title}");
            assert!(panel["fieldConfig"]["defaults"]["unit"].is_string(), "{title}");
            assert_eq!(panel["datasource"]["uid"], "${datasource}", "{title}");
            for query in items(&panel["targets"]).map(|target| target["expr"].as_str().unwrap()) {
                let filtered = query.matches(r#"{cluster=~"$cluster", job="$job""#).count();
                assert_eq!(filtered, query.matches("spotlevel_").count(), "{query}");
            }
        }
    }
}

/// The first query of the panel, with All chosen.
fn query_of(title: &str) -> String {
    let all = dashboards();
    let panel = all.iter().flat_map(panels).find(|panel| panel["title"] == title).unwrap();
    let query = panel["targets"][0]["expr"].as_str().unwrap().replace("$job", "");
    ["$cluster", "$arch", "$zone"].iter().fold(query, |query, variable| query.replace(variable, ".*"))
}

#[test]
#[ignore = "needs promtool"]
fn costs_add_up_across_clusters_and_a_counter_that_appears_above_zero_keeps_its_first_increase() {
    let input = [
        (r#"spotlevel_cluster_cost_usd_per_hour{cluster="a"}"#, "1x40"),
        (r#"spotlevel_cluster_cost_usd_per_hour{cluster="b"}"#, "3x40"),
        (r#"spotlevel_zone_vcpus{cluster="a"}"#, "24x40"),
        (r#"spotlevel_zone_vcpus{cluster="b"}"#, "40x40"),
        (r#"spotlevel_launch_attempts_total{capacity_type="spot",instance_type="old"}"#, "100x40"),
        (r#"spotlevel_launch_attempts_total{capacity_type="spot",instance_type="new"}"#, "_x35 5x5"),
        (
            r#"spotlevel_launch_failures_total{capacity_type="spot",instance_type="new",reason="capacity"}"#,
            "_x35 4x5",
        ),
    ];
    let expected = [
        ("Cluster, per hour", 4.0),
        ("Cluster, per month", 2920.0),
        ("Per vCPU-hour", 0.0625),
        ("Cluster cost per hour", 4.0),
        ("Launch attempts", 0.5),
        ("Spot launches that found no capacity", 0.8),
    ];
    let test = json!({
        "interval": "1m",
        "input_series": input.map(|(series, values)| json!({"series": series, "values": values})),
        "promql_expr_test": expected.map(|(title, value)| {
            json!({"expr": query_of(title), "eval_time": "40m", "exp_samples": [{"labels": "{}", "value": value}]})
        }),
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({"tests": [test]}).to_string()).unwrap();
    finish(isolated(tool("promtool")).args(["test", "rules"]).arg(file.path())).success();
}

fn type_check(dashboards: &[String]) -> Finished {
    let folder = tempfile::tempdir().unwrap();
    let modules = tool("tsc").parent().unwrap().join("../node/node_modules");
    std::os::unix::fs::symlink(modules, folder.path().join("node_modules")).unwrap();
    let values = dashboards.iter().join(",\n");
    let source =
        format!("{}\nexport const all: Dashboard[] = [{values}];", include_str!("dashboard-types.ts"));
    std::fs::write(folder.path().join("check.ts"), source).unwrap();
    let options = ["--strict", "--noEmit", "--skipLibCheck", "--module", "preserve", "--target", "es2022"];
    finish(isolated(tool("tsc")).current_dir(&folder).args(options).arg("check.ts"))
}

#[test]
#[ignore = "needs tsc and @grafana/schema"]
fn the_dashboards_have_grafanas_types_and_a_misspelt_one_does_not() {
    let texts = FILES.map(project_text);
    type_check(&texts).success();

    let slips = [("\"graphMode\"", "\"grafMode\""), ("\"stepAfter\"", "\"stepLater\"")];
    let refused = type_check(&slips.map(|(right, wrong)| texts[0].replacen(right, wrong, 1)));
    assert_has_all(&refused.stdout, &["grafMode", "stepLater"]);
}
