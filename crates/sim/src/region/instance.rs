//! Simulated instances, and their bill.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use spotlevel_core::model::{InstanceId, InstanceType, Offering, Usd, UsdPerHour, duration};
use spotlevel_engine::cloud::{EndCause, FleetRequest, Instance, InstanceState, Purpose};
use tokio::sync::mpsc;

use super::Offerings;

pub const HOUR: Duration = Duration::from_secs(3600);

pub const LEAST_BILLED: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct SimInstance {
    /// As a listing shows it.
    pub listed: Instance,
    pub instance_type: Arc<InstanceType>,
    /// `None` for a foreign instance.
    pub request: Option<Arc<FleetRequest>>,
    /// When its Spot warning was given.
    pub warned: Option<Timestamp>,
    /// When it began to shut down, if that took any time.
    pub shutting_down: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    pub(super) price: UsdPerHour,
    /// Its cost up to the last change of price.
    pub(super) accrued: (Timestamp, Usd),
}

impl SimInstance {
    pub fn purpose(&self) -> Option<Purpose> {
        self.listed.ownership.as_ref().map(|ownership| ownership.purpose)
    }

    pub fn is_in(&self, set: &Offerings) -> bool {
        set.contains(&self.listed.offering, self.instance_type.arch)
    }

    /// As a listing showed it at an earlier moment.
    pub(super) fn listed_at(&self, moment: Timestamp) -> Instance {
        let is_later = |change: Option<Timestamp>| change.is_some_and(|at| moment < at);
        let listed = self.listed.clone();
        match listed.state {
            _ if is_later(self.shutting_down.or(self.ended)) => {
                Instance { state: InstanceState::Live, state_reason: None, ..listed }
            }
            InstanceState::Ended(cause) if is_later(self.ended) => {
                Instance { state: InstanceState::ShuttingDown(cause), ..listed }
            }
            _ => listed,
        }
    }

    pub(super) fn cost_until(&self, moment: Timestamp) -> Usd {
        let (since, before) = self.accrued;
        Usd(before.0 + self.price.0 * duration::between(since, moment).div_duration_f64(HOUR))
    }

    pub(super) fn cost(&self, now: Timestamp) -> Usd {
        let (launched, now) = (self.listed.launched, self.shutting_down.unwrap_or(now));
        // EC2 waives the bill for an instance that it takes back within its first hour.
        let waived = self.listed.state.end_cause() == Some(EndCause::Reclaimed) && now < launched + HOUR;
        if waived { Usd(0.0) } else { self.cost_until(now.max(launched + LEAST_BILLED)) }
    }
}

#[derive(Clone, Debug)]
pub enum Lifecycle {
    Launched(Arc<SimInstance>),
    Warned(InstanceId),
    /// Or stopped.
    Ended(InstanceId),
}

/// Totals since the region began. Foreign instances are left out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bill {
    pub nodes: Usd,
    /// Launch and benchmark probes.
    pub probes: Usd,
    pub nodes_asked: u64,
    pub nodes_launched: u64,
    /// Nodes of the type that their fleet listed first.
    pub nodes_of_first_type: u64,
    /// Nodes that were given a Spot warning.
    pub interruptions: u64,
    /// Fleets for nodes that launched fewer than they asked for.
    pub failed_launches: u64,
    pub failed_probes: u64,
}

impl Bill {
    pub(super) fn charge(&mut self, instance: &SimInstance, now: Timestamp) {
        match instance.purpose() {
            Some(Purpose::Node) => self.nodes.0 += instance.cost(now).0,
            Some(Purpose::Probe | Purpose::Benchmark) => self.probes.0 += instance.cost(now).0,
            None => {}
        }
    }
}

#[derive(Default)]
pub struct Instances {
    pub live: BTreeMap<InstanceId, SimInstance>,
    /// Stopped, or ended within the hour.
    pub ended: BTreeMap<InstanceId, SimInstance>,
    pub live_counts: BTreeMap<Offering, u32>,
    /// Without the cost of the live ones.
    pub bill: Bill,
    pub(super) launched: u64,
    pub(super) followers: Vec<mpsc::UnboundedSender<Lifecycle>>,
}

impl Instances {
    pub fn get(&self, id: &InstanceId) -> Option<&SimInstance> {
        self.live.get(id).or_else(|| self.ended.get(id))
    }

    pub fn all(&self) -> impl Iterator<Item = &SimInstance> {
        self.live.values().chain(self.ended.values())
    }

    pub(super) fn announce(&mut self, news: &Lifecycle) {
        self.followers.retain(|follower| follower.send(news.clone()).is_ok());
    }
}
