//! A simulated region. The daemon sees it only as a [`spotlevel_engine::cloud::Cloud`]; the methods here set and read its hidden truth.

mod api;
mod calls;
mod fleet;
mod instance;
mod instances;
mod offerings;
mod queue;
mod records;
mod scores;
mod supply;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

pub use calls::{CloudCall, CloudFault, CloudOp};
pub use fleet::deepest;
pub use instance::{Bill, Lifecycle, SimInstance};
use jiff::Timestamp;
pub use offerings::Offerings;
use rand::SeedableRng;
use spotlevel_core::{
    Random,
    model::{
        CapacityType, Catalogue, ClientToken, ClusterInfo, ClusterName, InstanceId, Market, NodeClass,
        Offering, QuotaClass, ResolvedClass, SubnetId, TemplateName, TypeName, UsdPerHour, ZoneId, ZoneName,
    },
};
use spotlevel_engine::{
    clock::Clock,
    cloud::{Datum, EndCause, ScoreQuery, StoredTemplate},
};

use super::{
    fault::{Fault, Faults},
    timeline::{Agenda, Recent, Timed, Timeline},
};

/// What a benchmark or any other instance has printed by some moment.
pub type Console = Arc<dyn Fn(&SimInstance, Timestamp) -> String + Send + Sync>;

/// How the region behaves, apart from its capacity. Change it with [`SimRegion::configure`].
#[derive(Clone)]
pub struct RegionSettings {
    /// Of every call but a launch. A call takes effect half way through.
    pub latency: Duration,
    pub launch_latency: Duration,
    /// How long a new instance is unknown to listings and to terminate.
    pub visible_after: Duration,
    /// How long an instance is `shutting-down` after a graceful terminate or a reclaim. Its pods run on meanwhile.
    pub shutdown_time: Duration,
    /// Every instance launched from now on ends at once, with this `StateReason`.
    pub boot_failure: Option<String>,
    /// When a probe's own script powers it off.
    pub probe_lifetime: Duration,
    pub benchmark_lifetime: Duration,
    /// Distinct score queries in 24 hours.
    pub score_query_limit: usize,
    /// Fail any score query that names them.
    pub unscorable_types: BTreeSet<TypeName>,
    /// Replace the scores derived from the truth. `None` leaves the zone out of the reply.
    pub fixed_scores: BTreeMap<ZoneId, Option<u8>>,
    /// How old the truth behind a score is.
    pub score_lag: Duration,
    /// The most points by which a score is off.
    pub score_noise: u8,
    /// In vCPUs.
    pub quotas: BTreeMap<(QuotaClass, CapacityType), u32>,
    /// One for each zone at first.
    pub subnets: BTreeMap<SubnetId, SimSubnet>,
    pub shifted_zones: BTreeSet<ZoneId>,
    pub cluster_info: ClusterInfo,
    /// Part of every image's ID, so that raising it is a new release.
    pub image_release: u32,
    pub console: Console,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SimSubnet {
    pub zone: ZoneName,
    /// Each instance takes one.
    pub addresses: u32,
    /// A free count to report in place of the true one.
    pub reported_free: Option<u32>,
}

impl RegionSettings {
    fn new(market: &Market) -> Self {
        let subnet = |zone: &ZoneName| {
            let subnet = SimSubnet { zone: zone.clone(), addresses: 1 << 16, reported_free: None };
            (format!("subnet-{zone}").into(), subnet)
        };
        Self {
            latency: Duration::from_millis(100),
            launch_latency: Duration::from_secs(2),
            visible_after: Duration::from_secs(1),
            shutdown_time: Duration::ZERO,
            boot_failure: None,
            probe_lifetime: Duration::from_secs(60),
            benchmark_lifetime: Duration::from_secs(600),
            score_query_limit: 10,
            unscorable_types: BTreeSet::new(),
            fixed_scores: BTreeMap::new(),
            score_lag: Duration::ZERO,
            score_noise: 0,
            quotas: BTreeMap::new(),
            subnets: market.catalogue.zones.keys().map(subnet).collect(),
            shifted_zones: BTreeSet::new(),
            cluster_info: ClusterInfo {
                endpoint: "https://simulated.invalid".to_owned(),
                certificate_authority: "c2ltdWxhdGVk".to_owned(),
                service_cidr: "10.100.0.0/16".to_owned(),
                version: "1.34".to_owned(),
                zonal_shift_arn: Some("arn:aws:eks:simulated:000000000000:cluster/simulated".to_owned()),
            },
            image_release: 1,
            console: Arc::new(|_, _| String::new()),
        }
    }
}

/// A handle: clones share one region. It starts with ample capacity everywhere.
#[derive(Clone)]
pub struct SimRegion(Arc<Timeline<Region>>);

struct Region {
    agenda: Agenda<Event>,
    seed: u64,
    random: Random,
    settings: RegionSettings,
    market: Market,
    supply: offerings::Supply,
    instances: instance::Instances,
    tokens: BTreeMap<ClientToken, records::Fleet>,
    templates: BTreeMap<TemplateName, (ClusterName, StoredTemplate)>,
    /// When each was first asked.
    score_queries: BTreeMap<ScoreQuery, Timestamp>,
    true_scores: records::TrueScores,
    queue: records::Queue,
    faults: Faults<CloudOp, CloudFault>,
    calls: Recent<CloudCall>,
    call_counts: BTreeMap<CloudOp, u64>,
    metrics: Recent<(String, Datum)>,
}

enum Event {
    ShutDown(InstanceId, EndCause),
    End(InstanceId, EndCause),
    ForgetInstance(InstanceId),
    ForgetToken(ClientToken),
    /// Wakes a long poll.
    MessageVisible,
}

impl Timed for Region {
    type Event = Event;

    fn agenda(&mut self) -> &mut Agenda<Event> {
        &mut self.agenda
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::ShutDown(id, cause) => self.shut_down(&id, cause),
            Event::End(id, cause) => self.end(&id, cause),
            Event::ForgetInstance(id) => drop(self.instances.ended.remove(&id)),
            Event::ForgetToken(token) => drop(self.tokens.remove(&token)),
            Event::MessageVisible => {}
        }
    }
}

impl SimRegion {
    pub fn new(market: Market, clock: Clock, seed: u64) -> Self {
        let region = Region {
            agenda: Agenda::new(clock.now()),
            seed,
            random: Random::seed_from_u64(seed),
            settings: RegionSettings::new(&market),
            market,
            supply: offerings::Supply::default(),
            instances: instance::Instances::default(),
            tokens: BTreeMap::new(),
            templates: BTreeMap::new(),
            score_queries: BTreeMap::new(),
            true_scores: BTreeMap::new(),
            queue: records::Queue::default(),
            faults: Faults::default(),
            calls: Recent::default(),
            call_counts: BTreeMap::new(),
            metrics: Recent::default(),
        };
        Self(Timeline::new(clock, region))
    }

    pub fn configure<T>(&self, change: impl FnOnce(&mut RegionSettings) -> T) -> T {
        self.0.look(|region| change(&mut region.settings))
    }

    pub fn market(&self) -> Market {
        self.0.look(|region| region.market.clone())
    }

    pub fn catalogue_now(&self) -> Arc<Catalogue> {
        self.0.look(|region| region.market.catalogue.clone())
    }

    pub fn price(&self, offering: &Offering) -> UsdPerHour {
        self.0.look(|region| region.market.price_or_estimate(offering))
    }

    /// What a class's selectors find, without the call.
    pub fn resolved(&self, class: &NodeClass) -> ResolvedClass {
        self.0.look(|region| region.resolve(class))
    }

    /// Changes prices, or the catalogue: zone IDs, Local Zones, what is offered where.
    pub fn edit_market(&self, change: impl FnOnce(&mut Market)) {
        self.0.look(|region| {
            change(&mut region.market);
            region.reprice();
        });
    }

    pub fn scale_spot_prices(&self, zone: &ZoneName, factor: f64) {
        self.edit_market(|market| {
            let prices = market.spot.get_mut(zone).into_iter().flat_map(|prices| prices.values_mut());
            prices.for_each(|price| price.0 *= factor);
        });
    }

    pub fn inject(&self, fault: Fault<CloudOp, CloudFault>) {
        self.0.look(|region| region.faults.add(fault, region.agenda.now));
    }

    pub fn clear_faults(&self) {
        self.0.look(|region| region.faults = Faults::default());
    }

    /// The latest calls, oldest first. Polls of the queue are only counted.
    pub fn calls(&self) -> Vec<CloudCall> {
        self.0.look(|region| region.calls.to_vec())
    }

    pub fn call_count(&self, operation: CloudOp) -> u64 {
        self.0.look(|region| region.call_counts.get(&operation).copied().unwrap_or(0))
    }

    pub fn stored_templates(&self) -> Vec<StoredTemplate> {
        self.0.look(|region| region.templates.values().map(|(_, template)| template.clone()).collect())
    }

    /// The latest CloudWatch data, each with its namespace.
    pub fn stored_metrics(&self) -> Vec<(String, Datum)> {
        self.0.look(|region| region.metrics.to_vec())
    }
}
