//! A prober on a simulated region, driven as the daemon drives it.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use rand::SeedableRng;
use spotlevel_config::{Config, Resource, parse_inputs};
use spotlevel_core::{
    Random,
    catalogue::embedded_market,
    model::{
        Arch, Evidence, FailureReason, LaunchSource, ObjectKey, Offering, ResourceTerm, ZoneName, ZoneOutlook,
    },
};
use spotlevel_engine::{
    clock::Clock,
    cloud::{CloudError, FleetRequest, paced},
    probe::{Activity, Prober},
    state::Store,
};
use spotlevel_sim::{EPOCH, SimCluster, SimRegion};

pub const A: &str = "eu-south-1a";
pub const B: &str = "eu-south-1b";
pub const C: &str = "eu-south-1c";
pub const ARM_TYPES: [&str; 3] = ["c6g.xlarge", "m6g.xlarge", "r6g.xlarge"];

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub const fn minutes(count: u64) -> Duration {
    seconds(60 * count)
}

pub const fn hours(count: u64) -> Duration {
    minutes(60 * count)
}

pub fn state_key() -> ObjectKey {
    ObjectKey::new("kube-system", "spotlevel-state")
}

/// No config but a place for the state.
pub fn observing() -> Config {
    let mut config = Config::default();
    config.settings.state.config_map = Some(state_key());
    config
}

/// Launch probes in every subnet, with no pools.
pub fn probing() -> Config {
    let mut config = observing();
    config.settings.cluster.name = Some("prod".into());
    config.settings.probes.launch.enabled = true;
    let tags = [("probes".to_owned(), "yes".to_owned())].into();
    config.settings.probes.launch.subnets = vec![Resource(ResourceTerm { tags, ..Default::default() })];
    config
}

pub fn spot_pool(name: &str, types: &[&str]) -> String {
    format!(
        "apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {{name: {name}}}
spec:
  template:
    spec:
      requirements:
        - {{key: karpenter.sh/capacity-type, operator: In, values: [spot]}}
        - {{key: node.kubernetes.io/instance-type, operator: In, values: [{}]}}
",
        types.join(", ")
    )
}

/// Adds a Spot pool for each list of types.
pub fn with_pools(mut config: Config, lists: &[&[&str]]) -> Config {
    let pools = lists.iter().enumerate().map(|(index, types)| spot_pool(&format!("pool-{index}"), types));
    config.pools = parse_inputs("pools", &pools.collect::<Vec<_>>().join("---\n")).unwrap().pools;
    config
}

pub fn spot(zone: &str, instance_type: &str) -> Offering {
    Offering::spot(&zone.into(), &instance_type.into())
}

/// A real launch of one node.
pub fn launch(zone: &str, instance_type: &str, failure: Option<FailureReason>) -> Evidence {
    Evidence::Launch {
        offering: spot(zone, instance_type),
        source: LaunchSource::Provision,
        asked: 1,
        launched: failure.is_none().into(),
        failure,
    }
}

pub fn running(nodes: &[(&str, &str, u32)]) -> Activity {
    let live_spot = nodes.iter().map(|(zone, name, count)| (spot(zone, name), *count)).collect();
    Activity { live_spot, ..Activity::default() }
}

pub struct Rig {
    pub clock: Clock,
    pub region: SimRegion,
    pub cluster: SimCluster,
    running: Option<Prober>,
}

impl Rig {
    pub fn new() -> Self {
        Self::in_region("eu-south-1")
    }

    pub fn in_region(name: &str) -> Self {
        let clock = Clock::starting_at(EPOCH, 1);
        let region = SimRegion::new(embedded_market(&name.into()).unwrap(), clock, 1);
        Self { clock, region, cluster: SimCluster::new(clock, 1), running: None }
    }

    /// Sells only [`ARM_TYPES`], which makes it quick to start on.
    pub fn small() -> Self {
        let rig = Self::new();
        rig.region.edit_market(|market| {
            Arc::make_mut(&mut market.catalogue).types.retain(|name, _| ARM_TYPES.contains(&name.as_str()));
        });
        rig
    }

    pub async fn started(config: &Config) -> Self {
        let mut rig = Self::new();
        rig.start(config).await;
        rig
    }

    pub fn store(&self, config: &Config) -> Store {
        Store::new(&config.settings.state, Some(Arc::new(self.cluster.clone())))
    }

    /// Any prober before it has crashed.
    pub async fn start(&mut self, config: &Config) {
        self.try_start(config, self.store(config)).await.unwrap();
    }

    pub async fn try_start(&mut self, config: &Config, store: Store) -> Result<(), CloudError> {
        self.crash();
        let (cloud, _) = paced(Arc::new(self.region.clone()), self.clock);
        let config = Arc::new(config.clone());
        self.running = Some(Prober::start(config, cloud, store, self.clock, Random::seed_from_u64(1)).await?);
        Ok(())
    }

    pub fn crash(&mut self) {
        self.running = None;
    }

    pub async fn stop(&mut self) {
        self.running.take().unwrap().stop().await;
    }

    pub fn prober(&mut self) -> &mut Prober {
        self.running.as_mut().unwrap()
    }

    pub async fn run_for(&mut self, span: Duration) {
        let mut end = std::pin::pin!(self.clock.sleep(span));
        while let Some(prober) = &mut self.running {
            tokio::select! {
                biased;
                () = &mut end => return,
                () = prober.step() => {}
            }
        }
        end.await;
    }

    /// Runs until a probe's instance exists.
    pub async fn run_until_launched(&mut self) {
        let deadline = self.clock.now() + hours(1);
        while self.region.live_instances().is_empty() {
            assert!(self.clock.now() < deadline, "no probe launched");
            self.run_for(Duration::from_millis(100)).await;
        }
    }

    pub fn zone(&mut self, zone: &str, arch: Arch) -> ZoneOutlook {
        self.prober().weights().zone(&ZoneName::from(zone), arch).clone()
    }

    pub fn arm_weight(&mut self, zone: &str) -> f64 {
        self.zone(zone, Arch::Arm64).weight
    }

    /// The launch calls made from `since` on.
    pub fn fleets_since(&self, since: Timestamp) -> Vec<Arc<FleetRequest>> {
        self.region
            .calls()
            .into_iter()
            .filter(|call| call.at >= since)
            .filter_map(|call| call.fleet)
            .collect()
    }

    pub fn fleets(&self) -> Vec<Arc<FleetRequest>> {
        self.fleets_since(EPOCH)
    }

    pub async fn fleets_during(&mut self, span: Duration) -> Vec<Arc<FleetRequest>> {
        let since = self.clock.now();
        self.run_for(span).await;
        self.fleets_since(since)
    }

    pub fn problems(&mut self) -> String {
        self.prober().report().problems.join("\n")
    }
}
