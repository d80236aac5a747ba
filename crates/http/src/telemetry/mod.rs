//! The daemon's status as Prometheus metrics.
//!
//! Metrics are built from [`Status`] at each scrape, so a series vanishes with what it describes.

mod balance;
mod capacity;
mod daemon;
mod exposition;
mod provisioner;
mod steering;

use exposition::{Exposition, flag};
use prometheus::{TextEncoder, proto::MetricFamily};
use spotlevel_engine::status::Status;

/// For a leader, every metric that there is, also those with no series just now.
pub fn metric_families(status: &Status) -> Vec<MetricFamily> {
    let mut out = Exposition::new(status.simulated);
    out.value(
        "spotlevel_leader",
        "1 on the replica that does the work. The others export only this and their own problems.",
        flag(status.leader),
    );
    daemon::problems(&mut out, status);
    if status.leader {
        daemon::export(&mut out, status);
        capacity::export(&mut out, &status.capacity, status.now);
        balance::export(&mut out, status);
        steering::export(&mut out, status.steering.as_ref());
        provisioner::export(&mut out, status.provisioner.as_ref(), status.now);
    }
    out.into_families()
}

/// Prometheus's text format.
pub fn metrics_text(status: &Status) -> String {
    let mut families = metric_families(status);
    families.retain(|family| !family.get_metric().is_empty());
    TextEncoder::new().encode_to_string(&families).expect("every family has a name and a series")
}
