//! The brakes, as a probe's launch call sees them at the moment that it is sent.

use std::collections::BTreeSet;

use spotlevel_core::model::ZoneName;
use tokio::sync::watch;

/// Shared with the jobs in flight, since a call can wait long for its turn.
#[derive(Clone, Default)]
pub struct ProbeGate(watch::Sender<(bool, BTreeSet<ZoneName>)>);

impl ProbeGate {
    pub fn set(&self, paused: bool, excluded_zones: BTreeSet<ZoneName>) {
        self.0.send_replace((paused, excluded_zones));
    }

    pub fn admits(&self, zone: &ZoneName) -> bool {
        let (paused, excluded_zones) = &*self.0.borrow();
        !paused && !excluded_zones.contains(zone)
    }
}
