//! The Prometheus alert rules. `scrape` runs them against the demo.

use serde_json::Value;

use super::fixture::{items, project_text, project_yaml};
use crate::support::process::{finish, isolated, project_path, tool};

pub const RULES: &str = "dashboards/alerts.yaml";
const CASES: &str = "tests/suite/operate/alert-cases.yaml";

pub fn rules() -> Vec<Value> {
    items(&project_yaml(RULES)["groups"]).flat_map(|group| items(&group["rules"])).cloned().collect()
}

#[test]
fn every_alert_links_to_its_own_runbook_entry() {
    let runbook = project_text("docs/runbook.md");
    for rule in rules() {
        let name = rule["alert"].as_str().unwrap();
        assert_eq!(rule["annotations"]["runbook_url"], format!("docs/runbook.md#{}", name.to_lowercase()));
        assert!(runbook.contains(&format!("\n### {name}\n")), "docs/runbook.md has no entry for {name}");
    }
}

#[test]
#[ignore = "needs promtool"]
fn every_alert_fires_when_it_should_and_stays_quiet_otherwise() {
    finish(isolated(tool("promtool")).args(["test", "rules"]).arg(project_path(CASES))).success();

    let cases = project_yaml(CASES);
    for rule in rules() {
        let checks = items(&cases["tests"]).flat_map(|case| items(&case["alert_rule_test"]));
        let fires: Vec<bool> = checks
            .filter(|check| check["alertname"] == rule["alert"])
            .map(|check| items(&check["exp_alerts"]).next().is_some())
            .collect();
        assert!(
            fires.contains(&true) && fires.contains(&false),
            "{} needs both kinds of case",
            rule["alert"]
        );
    }
}
