//! Metrics, dashboards, the status page and the deployment files.
