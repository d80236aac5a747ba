//! The prober: scores, prices, and launch and benchmark probes, kept as live weights.

mod report;
mod settings;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub use report::*;
pub use settings::*;

use crate::{
    clock::{Clock, Random},
    cloud::{Cloud, CloudError},
    config::Config,
    model::{Arch, Evidence, Market, Offering, Performance, QuotaClass, Weights, ZoneName},
    state::Store,
};

#[derive(Clone, Debug, PartialEq, serde::Deserialize)]
pub struct Profile {}

/// What the cluster is doing, so that probes go where they teach most and keep out of the way.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Activity {
    /// Running Spot nodes, anyone's.
    pub live_spot: BTreeMap<Offering, u32>,
    /// Zones below their share, which the next launch will want.
    pub wanted: BTreeSet<(ZoneName, Arch)>,
    /// Real launches are under way, and need the API rate and the quota.
    pub launching: bool,
    pub spot_quota_hit: BTreeSet<QuotaClass>,
    pub excluded_zones: BTreeSet<ZoneName>,
    pub paused: bool,
}

/// Exists only on the leader. Dropping it stops all of its calls.
pub struct Prober;

impl Prober {
    /// Loads the learned state, the catalogue, the first prices and the first scores.
    /// Fails on what no retry will cure, such as missing credentials or a denied call.
    pub async fn start(
        _config: Arc<Config>,
        _cloud: Arc<dyn Cloud>,
        _store: Store,
        _clock: Clock,
        _random: Random,
    ) -> Result<Self, CloudError> {
        todo!()
    }

    /// Waits for the next timer or finished call, and acts on it. Safe to cancel.
    pub async fn step(&mut self) {
        todo!()
    }

    pub fn reconfigure(&mut self, _config: Arc<Config>) {}

    pub fn observe(&mut self, _evidence: Evidence) {}

    pub fn set_activity(&mut self, _activity: Activity) {}

    pub fn market(&self) -> Arc<Market> {
        todo!()
    }

    /// Cheap while nothing has changed.
    pub fn weights(&mut self) -> Arc<Weights> {
        todo!()
    }

    pub fn performance(&self) -> Arc<Performance> {
        todo!()
    }

    pub fn report(&mut self) -> CapacityReport {
        todo!()
    }

    /// Ends its probes and saves what it has learned.
    pub async fn stop(self) {}
}
