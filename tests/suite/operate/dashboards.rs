//! The Grafana dashboards as files. `scrape` runs their queries.

use itertools::Itertools;
use serde_json::Value;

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
