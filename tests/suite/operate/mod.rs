//! Metrics, dashboards, the status page and the deployment files.

mod access;
mod alert_stories;
mod alerts;
mod chart;
mod chart_features;
mod chart_values;
mod commands;
mod dashboards;
mod diagnosis;
mod finding;
mod fixture;
mod history;
mod logs;
mod metrics;
mod page;
mod release;
mod routes;
#[path = "../../../crates/sim/tests/simulated/provisioning/scene.rs"]
#[expect(dead_code, reason = "shared with the simulated tests")]
mod scene;
mod scrape;
