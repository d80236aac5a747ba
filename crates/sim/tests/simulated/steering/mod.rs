//! The daemon steering claims that these tests create as Karpenter would.

mod choice;
mod failures;
mod rebalancing;

use std::{collections::BTreeSet, sync::Arc};

use spotlevel_config::Config;
use spotlevel_core::model::{
    Brakes, CapacityError, CapacityType, Change, Node, NodeClaim, ObjectKey, Offering, Operator,
    POOL_HASH_ANNOTATION, Pool, Requirement, Resources, labels,
};
use spotlevel_engine::status::SteeringReport;
use spotlevel_sim::{Replica, World, in_virtual_time};

use crate::SECOND;

const A: &str = "us-east-2a";
const B: &str = "us-east-2b";
const C: &str = "us-east-2c";
const TYPES: [&str; 4] = ["c6g.2xlarge", "c7g.2xlarge", "m6g.2xlarge", "m7g.2xlarge"];
const HASH: &str = "4711";

fn config() -> Config {
    let requirements = vec![
        Requirement::one_of(labels::INSTANCE_TYPE, TYPES),
        Requirement::one_of(labels::CAPACITY_TYPE, ["spot", "on-demand"]),
    ];
    let pool = Pool { name: "general".into(), requirements, ..Pool::default() };
    let mut config = Config { pools: vec![Arc::new(pool)], ..Config::default() };
    config.settings.steer.enabled = true;
    config
}

/// With no entry for the zone, as where nothing restricts it.
fn claim() -> NodeClaim {
    NodeClaim {
        pool: "general".into(),
        requirements: config().pools[0].requirements.clone(),
        requests: Resources { cpu_millis: 7000, ..Resources::default() },
        annotations: [(POOL_HASH_ANNOTATION.to_owned(), HASH.to_owned())].into(),
        ..NodeClaim::default()
    }
}

fn claim_with(key: &str, values: &[&str]) -> NodeClaim {
    let mut claim = claim();
    claim.requirements.retain(|it| it.key != key);
    claim.requirements.push(Requirement::one_of(key, values));
    claim
}

/// Empty where the claim has no list for the key.
fn values<'a>(claim: &'a NodeClaim, key: &'a str) -> Vec<&'a str> {
    let lists = claim.requirements_on(key).filter_map(|it| match &it.operator {
        Operator::In(values) => Some(values),
        _ => None,
    });
    lists.flatten().map(String::as_str).collect()
}

struct Rig {
    world: World,
    daemon: Replica,
    created: u32,
}

fn play(config: Config, dry_run: bool, story: impl AsyncFnOnce(&mut Rig)) {
    in_virtual_time(async {
        let mut world = World::in_region("us-east-2", 1).unwrap();
        let daemon = world.start_with(&config, |daemon| daemon.dry_run = dry_run);
        assert!(world.run_until(60 * SECOND, |_| daemon.status().ready).await);
        story(&mut Rig { world, daemon, created: 0 }).await;
    });
}

impl Rig {
    /// The claim as the API server would store it.
    fn admit(&self, mut claim: NodeClaim) -> NodeClaim {
        if let Some(narrowing) = self.daemon.admissions.review(&claim, false) {
            narrowing.apply_to(&mut claim);
        }
        claim
    }

    /// Where the next claim would go. It counts for nothing.
    fn next_zones(&self, claim: &NodeClaim) -> Vec<String> {
        let narrowing = self.daemon.admissions.review(claim, true);
        narrowing.iter().flat_map(|it| it.values_of(labels::ZONE)).map(str::to_owned).collect()
    }

    fn store(&mut self, mut claim: NodeClaim) -> NodeClaim {
        if claim.name.as_str().is_empty() {
            self.created += 1;
            (claim.name, claim.created) =
                (format!("general-{}", self.created).into(), self.world.clock.now());
        }
        self.world.cluster.apply(Change::NodeClaim(claim.name.clone(), Some(Arc::new(claim.clone()))));
        claim
    }

    fn create(&mut self, claim: NodeClaim) -> NodeClaim {
        let admitted = self.admit(claim);
        self.store(admitted)
    }

    /// Gives a stored claim a Ready Node of eight vCPUs.
    fn launch(&mut self, claim: NodeClaim, zone: &str) -> NodeClaim {
        let offering =
            Offering { zone: zone.into(), instance_type: TYPES[2].into(), capacity_type: CapacityType::Spot };
        let (pool, catalogue) = (&config().pools[0], self.world.region.catalogue_now());
        let capacity = pool.capacity(&catalogue.types[TYPES[2]]);
        let node = self.world.cluster.add_node(Node {
            name: claim.name.as_str().into(),
            labels: pool.node_labels(&catalogue, &offering),
            allocatable: capacity.clone(),
            capacity,
            ready: true,
            ..Node::default()
        });
        self.store(NodeClaim { launched: Some(offering), node: Some(node.name), initialized: true, ..claim })
    }

    /// As if from before steering began.
    async fn add_nodes(&mut self, zones: &[&str], like: NodeClaim) {
        for zone in zones {
            let claim = self.store(like.clone());
            self.launch(claim, zone);
        }
        self.settle().await;
    }

    async fn fail(&self, claim: &NodeClaim, code: &str) {
        self.world.cluster.apply(Change::NodeClaim(claim.name.clone(), None));
        let error =
            CapacityError { claim: claim.name.clone(), message: format!("with fleet error(s), {code}: no") };
        let key = ObjectKey::new("default", claim.name.clone());
        self.world.cluster.apply(Change::CapacityError(key, Some(Arc::new(error))));
        self.world.run_for(SECOND / 10).await;
    }

    async fn set_brakes(&self, brakes: impl Into<Brakes>) {
        self.world.cluster.apply(Change::Brakes(brakes.into()));
        self.settle().await;
    }

    async fn shift_away_from(&self, zones: &[&str]) {
        let catalogue = self.world.region.catalogue_now();
        let ids = zones.iter().map(|zone| catalogue.zones[*zone].id.clone());
        self.world.region.configure(|settings| settings.shifted_zones = ids.collect());
        self.world.run_for(45 * SECOND).await;
    }

    async fn settle(&self) {
        self.world.run_for(2 * SECOND).await;
    }

    fn report(&self) -> SteeringReport {
        self.daemon.status().steering.clone().unwrap()
    }

    /// The claims whose hash is not their pool's.
    fn drifted(&self) -> Vec<NodeClaim> {
        let claims = self.world.cluster.state().node_claims.into_values();
        claims
            .filter(|it| it.annotation(POOL_HASH_ANNOTATION) != Some(HASH))
            .map(Arc::unwrap_or_clone)
            .collect()
    }
}

fn zones_of(claims: &[NodeClaim]) -> BTreeSet<&str> {
    claims.iter().flat_map(|claim| values(claim, labels::ZONE)).collect()
}
