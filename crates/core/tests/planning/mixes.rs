//! Random clusters that mix every kind of constraint.

use std::sync::Arc;

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
use spotlevel_core::{model::*, plan::*};

use super::helpers::*;

pub const AGENT_PORT: u16 = 9100;
pub const STORAGE_CLASS: &str = "zonal";
const DEDICATED: &str = "dedicated";

pub struct Dice(ChaCha8Rng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn one_in(&mut self, odds: u32) -> bool {
        self.0.random_ratio(1, odds)
    }

    pub fn up_to(&mut self, most: usize) -> usize {
        self.0.random_range(1..=most)
    }

    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options.choose(&mut self.0).unwrap().clone()
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        rand::seq::SliceRandom::shuffle(items, &mut self.0);
    }

    /// At least one.
    pub fn some<'a>(&mut self, options: &[&'a str]) -> Vec<&'a str> {
        let count = self.up_to(options.len());
        options.sample(&mut self.0, count).copied().collect()
    }

    pub fn size(&mut self) -> PodSpec {
        asking(self.pick(&[0, 100, 250, 500, 900, 1500, 3000]), self.pick(&[0, 128, 512, 1024, 3000, 6000]))
    }
}

/// Pools, the same two DaemonSets, perhaps nodes of someone else's, and workloads. Objects' names start with `stem`.
pub fn mix(dice: &mut Dice, stem: &str, most_replicas: usize) -> Snapshot {
    let mut snapshot = cluster((0..dice.up_to(3)).map(|nth| random_pool(dice, nth)).collect::<Vec<_>>());
    let tolerations = vec![Toleration::default()];
    let agent = PodSpec { host_ports: vec![port(AGENT_PORT, None)], tolerations, ..asking(150, 200) };
    snapshot.apply(daemon_set("agent", agent));
    snapshot.apply(daemon_set(
        "cache",
        PodSpec { node_selector: selector(CPU, &["4", "16"]), ..asking(500, 1024) },
    ));
    snapshot.apply(storage_class(STORAGE_CLASS, &[A, B]));
    let apps: Vec<_> = (0..1 + dice.up_to(4)).map(|nth| format!("{stem}-app{nth}")).collect();
    for nth in 1..dice.up_to(3) {
        let node = foreign_node(&format!("{stem}-other{nth}"), dice.pick(&ZONES), 2);
        let resident = replicas(&dice.pick(&apps), 1, asking(dice.pick(&[500, 1500]), 512)).remove(0);
        let key = ObjectKey::new("default", format!("{stem}-resident{nth}"));
        snapshot.apply(Pod { key, placement: Placement::Bound(node.name.clone()), ..resident }.into());
        snapshot.apply(drivers(node.name.as_str(), &[(EBS, 1)]));
        snapshot.apply(node.into());
    }
    for app in &apps {
        let spec = random_spec(dice, app, &apps);
        let mut pods = replicas(app, dice.up_to(most_replicas), spec);
        let stateful = dice.one_in(6);
        for pod in pods.iter_mut().filter(|_| stateful) {
            pod.claims.push(pod.key.name.clone());
            if dice.one_in(3) {
                unbound_claim(&mut snapshot, pod.key.name.as_str(), STORAGE_CLASS);
            } else {
                let place = selector(dice.pick(&[labels::ZONE, labels::EBS_ZONE]), &[dice.pick(&ZONES)]);
                bound_claim(&mut snapshot, pod.key.name.as_str(), place);
            }
        }
        snapshot.add(pods);
    }
    snapshot
}

fn port(port: u16, address: Option<&str>) -> HostPort {
    HostPort { port, protocol: "TCP".into(), address: address.map(Into::into) }
}

fn random_pool(dice: &mut Dice, nth: usize) -> Pool {
    let families = [dice.some(&["c6g", "m6g", "m7g", "r6g"]), dice.some(&["c6i", "m6i", "g4dn"])].concat();
    let (sizes, kinds) = (dice.some(&["2", "4", "8", "16"]), dice.some(&["spot", "on-demand"]));
    let mut pool =
        pool(&format!("pool{nth}"), &[(FAMILY, &families), (CPU, &sizes), (labels::CAPACITY_TYPE, &kinds)]);
    if dice.one_in(3) {
        pool.requirements.push(Requirement::one_of(labels::ZONE, dice.some(&ZONES)));
    }
    if !dice.one_in(3) {
        pool.requirements.push(Requirement::one_of("rack", dice.some(&["1", "2", "3"])));
    }
    pool.labels.insert("team".into(), dice.pick(&["red", "blue"]).into());
    pool.priority = dice.pick(&[0, 0, 10]);
    if dice.one_in(4) {
        let effect = dice.pick(TaintEffect::ALL);
        pool.taints.push(Taint { key: DEDICATED.into(), value: "yes".into(), effect });
    }
    pool
}

fn random_selector(dice: &mut Dice) -> Selector {
    let (key, operator) = match dice.up_to(9) {
        1 => return selector(labels::ZONE, &dice.some(&ZONES)),
        2 => return selector(labels::ARCH, &[dice.pick(&["arm64", "amd64"])]),
        3 => return selector("rack", &dice.some(&["1", "2", "3"])),
        4 => return selector("team", &[dice.pick(&["red", "blue"])]),
        5 => return selector(labels::CAPACITY_TYPE, &[dice.pick(&["spot", "on-demand"])]),
        6 => (FAMILY, Operator::NotIn(["c6g".into(), "c6i".into()].into())),
        7 => (CPU, dice.pick(&[Operator::Gt(4), Operator::Lt(8)])),
        8 => ("rack", dice.pick(&[Operator::Exists, Operator::DoesNotExist])),
        _ => (labels::ZONE, Operator::NotIn([dice.pick(&ZONES).into()].into())),
    };
    Selector(vec![Requirement { key: key.into(), operator }])
}

fn random_spec(dice: &mut Dice, app: &str, apps: &[String]) -> PodSpec {
    let mut spec = dice.size();
    let target = |dice: &mut Dice| if dice.one_in(3) { dice.pick(apps) } else { app.to_owned() };
    let near_or_far = [labels::HOSTNAME, labels::ZONE];
    match dice.up_to(24) {
        1 => spec.requests.cpu_millis = dice.pick(&[7000, 15_500, 40_000]),
        2 | 3 => spec.requests.ephemeral_bytes = dice.pick(&[4, 9, 30]) * GIB,
        4 | 5 => spec.requests.set("nvidia.com/gpu", 1),
        6 => spec.host_ports.push(port(AGENT_PORT, None)),
        7..=9 => spec.host_ports.push(port(8080, dice.pick(&[None, Some("127.0.0.1"), Some("127.0.0.2")]))),
        _ => {}
    }
    if dice.one_in(6) {
        spec.node_selector = selector(labels::ARCH, &[dice.pick(&["arm64", "amd64"])]);
    }
    if dice.one_in(4) {
        spec.node_affinity = (0..dice.up_to(2)).map(|_| random_selector(dice)).collect();
    }
    if dice.one_in(5) {
        spec.preferred_nodes.push(Preference { strength: 50, term: random_selector(dice) });
    }
    if dice.one_in(2) {
        spec.tolerations.push(Toleration { key: Some(DEDICATED.into()), ..Toleration::default() });
    }
    if dice.one_in(7) {
        spec.affinity.push(term(dice.pick(&near_or_far), &target(dice)));
    }
    if dice.one_in(5) {
        spec.anti_affinity.push(term(dice.pick(&near_or_far), &target(dice)));
    }
    if dice.one_in(8) {
        let term = term(dice.pick(&near_or_far), &target(dice));
        spec.preferred_anti_affinity.push(Preference { strength: 100, term });
    }
    let mut keys = [labels::ZONE, labels::ZONE, labels::HOSTNAME, labels::CAPACITY_TYPE, "rack", FAMILY];
    dice.shuffle(&mut keys);
    for key in &keys[..dice.pick(&[0, 0, 0, 1, 1, 2])] {
        let hard = !dice.one_in(4);
        let rule = Spread {
            max_skew: dice.pick(&[1, 1, 2]),
            min_domains: (hard && dice.one_in(6)).then_some(3),
            ignore_node_affinity: dice.one_in(6),
            honour_taints: dice.one_in(4),
            ..spread(key, &target(dice), hard)
        };
        if spec.spread.iter().all(|other| other.topology_key != *key) {
            spec.spread.push(rule);
        }
    }
    spec
}

/// Adds what can get in a launch's way: limits, few addresses, cool-downs, short zones, and any balance mode.
pub fn add_troubles(dice: &mut Dice, snapshot: &mut Snapshot) {
    snapshot.policy.mode = dice.pick(BalanceMode::ALL);
    for pool in snapshot.pools.iter_mut().map(Arc::make_mut) {
        match dice.up_to(8) {
            1 => drop(pool.limits.insert("cpu".into(), 1000 * dice.up_to(40) as i64)),
            2 => drop(pool.limits.insert("memory".into(), GIB * dice.up_to(120) as i64)),
            3 => pool.max_nodes = Some(dice.up_to(5) as u32),
            4 => pool.min_nodes = dice.up_to(4) as u32,
            5 => drop(pool.min_values.insert(FAMILY.into(), 2)),
            _ => {}
        }
    }
    if dice.one_in(3) {
        let subnets = [("a1", A), ("a2", A), ("b", B), ("c", C)];
        resolve(snapshot, &subnets.map(|(id, zone)| (id, zone, dice.pick(&[2, 12, 30, 1000]))));
    }
    for zone in ZONES {
        match dice.up_to(10) {
            1 => dry_up(snapshot, "pool0", zone),
            2 => outlook(snapshot, zone, dice.pick(Arch::ALL)).short = true,
            3 => drop(snapshot.blocks.zones.insert(zone.into(), Exclusion::Operator)),
            4 => outlook(snapshot, zone, Arch::Arm64).weight = 0.2,
            5 => {
                let offering = Offering::spot(&zone.into(), &"c6g.xlarge".into());
                snapshot.blocks.offerings.insert(offering, FailureReason::Capacity);
            }
            _ => {}
        }
    }
    if dice.one_in(10) {
        snapshot.blocks.quotas.insert((QuotaClass::Standard, CapacityType::Spot));
    }
}
