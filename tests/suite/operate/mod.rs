//! Metrics, dashboards, the status page and the deployment files.

mod access;
mod alerts;
mod chart;
mod commands;
mod dashboards;
mod fixture;
mod logs;
mod metrics;
mod page;
mod release;
mod routes;
mod scrape;
