//! Metrics, dashboards, the status page and the deployment files.

mod access;
mod alerts;
mod chart;
mod chart_values;
mod commands;
mod dashboards;
mod finding;
mod fixture;
mod logs;
mod metrics;
mod page;
mod release;
mod routes;
mod scrape;
