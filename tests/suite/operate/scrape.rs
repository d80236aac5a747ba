//! A real Prometheus, scraping the demo.

use std::{fs::File, net::SocketAddr};

use serde_json::{Value, json};
use spotlevel_http::telemetry::metrics_text;
use tempfile::TempDir;

use super::{
    alerts,
    dashboards::{dashboards, panels},
    fixture::{assert_has_all, busy, busy_with_names, items},
    page,
};
use crate::support::process::{
    Running, eventually, finish, free_address, http_get, isolated, project_path, spotlevel, tool,
};

const JOB: &str = "spotlevel";

struct Prometheus {
    address: SocketAddr,
    started: i64,
    _process: Running,
    _folder: TempDir,
}

impl Prometheus {
    fn scraping(target: SocketAddr) -> Self {
        let (folder, address) = (tempfile::tempdir().unwrap(), free_address());
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [project_path(alerts::RULES)],
            "scrape_configs": [{"job_name": JOB, "static_configs": [{"targets": [target]}]}],
        });
        std::fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
        let _process = Running::start(isolated(tool("prometheus")).current_dir(&folder).args([
            "--config.file=config.json",
            "--storage.tsdb.path=data",
            &format!("--web.listen-address={address}"),
        ]));
        eventually("Prometheus", || http_get(address, "/-/ready"));
        Self { address, started: jiff::Timestamp::now().as_second(), _process, _folder: folder }
    }

    fn api(&self, route: &str, parameters: &[(&str, &str)]) -> Value {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
        let body = http_get(self.address, &format!("/api/v1/{route}?{query}"));
        let body = body.unwrap_or_else(|| panic!("Prometheus refused {route} {parameters:?}"));
        serde_json::from_str::<Value>(&body).unwrap()["data"].take()
    }

    /// Whether the query gave a number at any time so far.
    fn has_data(&self, query: &str) -> bool {
        let (start, end) = (self.started.to_string(), jiff::Timestamp::now().as_second().to_string());
        let parameters = [("query", query), ("start", &start), ("end", &end), ("step", "1")];
        let data = self.api("query_range", &parameters);
        let mut samples = items(&data["result"]).flat_map(|series| items(&series["values"]));
        samples.any(|sample| sample[1].as_str().unwrap().parse::<f64>().unwrap().is_finite())
    }

    /// Fills in a dashboard's variables as Grafana would, with All chosen wherever it is offered.
    fn interpolate(&self, dashboard: &Value, query: &str) -> String {
        let mut query = query.replace("$__rate_interval", "1m").replace("$__range", "3h");
        for variable in items(&dashboard["templating"]["list"]) {
            let value = variable["allValue"].as_str().unwrap_or(JOB);
            query = query.replace(&format!("${}", variable["name"].as_str().unwrap()), value);
        }
        assert!(!query.contains('$'), "{query} uses a variable that its dashboard lacks");
        query
    }
}

fn assert_lints_clean(metrics: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, metrics).unwrap();
    let checked =
        finish(isolated(tool("promtool")).args(["check", "metrics"]).stdin(File::open(&file).unwrap()));
    assert_eq!(checked.success().stderr, "");
}

#[test]
#[ignore = "needs promtool"]
fn promtool_finds_no_fault_in_any_metric_even_with_hostile_names() {
    assert_lints_clean(&metrics_text(&busy()));
    assert_lints_clean(&metrics_text(&busy_with_names("\"} 1\n# é\\")));
}

#[test]
#[ignore = "needs Prometheus and Chromium"]
fn the_demo_feeds_every_panel_variable_and_alert_and_the_page() {
    let address = free_address();
    let prometheus = Prometheus::scraping(address);
    let _demo = Running::start(spotlevel().args(["demo", "--listen", &address.to_string()]));

    for dashboard in dashboards() {
        for target in panels(&dashboard).flat_map(|panel| items(&panel["targets"])) {
            let query = prometheus.interpolate(&dashboard, target["expr"].as_str().unwrap());
            // The demo is no dry run. Such a query must run, but is never a panel's first.
            let of_a_dry_run = query.contains("spotlevel_dry_run_") && target["refId"] != "A";
            // It provisions, so it steers nothing.
            let may_be_empty = of_a_dry_run || query.contains("spotlevel_steer_");
            eventually(&query, || (prometheus.has_data(&query) || may_be_empty).then_some(()));
        }
        // `cluster` is a label that only some set-ups add.
        let from_metrics = |variable: &&Value| variable["type"] == "query" && variable["name"] != "cluster";
        for variable in items(&dashboard["templating"]["list"]).filter(from_metrics) {
            let query = prometheus.interpolate(&dashboard, variable["query"].as_str().unwrap());
            let arguments = query.strip_prefix("label_values(").unwrap().trim_end_matches(')');
            let (series, label) = arguments.rsplit_once(", ").unwrap();
            let values = prometheus.api(&format!("label/{label}/values"), &[("match[]", series)]);
            assert_ne!(values, json!([]), "{query}");
        }
    }

    let groups = prometheus.api("rules", &[]);
    let health: Vec<_> = items(&groups["groups"][0]["rules"]).map(|rule| &rule["health"]).collect();
    assert_eq!(health, vec!["ok"; alerts::rules().len()], "{groups}");
    assert!(prometheus.has_data("spotlevel_simulated == 1"));
    assert_lints_clean(&http_get(address, "/metrics").unwrap());
    assert_has_all(
        &page::rendered(address),
        &["SIMULATED", "class=\"own\"", "<polyline", "class=\"strip\"", "What and why"],
    );
}
