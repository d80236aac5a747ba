//! Two replicas under seeded faults of every kind, held to what must always be true.
//!
//! `SPOTLEVEL_CHAOS_SEEDS=0..1000` runs more seeds, and `417..418` replays one.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::StreamExt;
use jiff::Timestamp;
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use spotlevel_core::{
    Random,
    model::{ClusterState, InstanceId, Node, Offering, ZoneName},
};
use spotlevel_engine::{
    clock::Clock,
    cloud::{EndCause, InstanceState, Purpose},
    cluster::{Cluster, ClusterError, INTENTS_CONFIG_MAP},
};
use spotlevel_sim::{
    CloudFault, CloudOp, ClusterFault, Fault, Lifecycle, Offerings, Protection, Replica, SimCluster,
    SimInstance, SimRegion, Workload, in_virtual_time,
};

use super::scene::*;
use crate::seeds::seeds;

const CPU_LIMIT: u32 = 96;
/// The pool's disruption budget.
const BUDGET: usize = 2;
const UPSETS: usize = 16;

struct Run {
    scene: Scene,
    random: Random,
    replicas: Vec<Replica>,
    log: Vec<String>,
    workload: Workload,
    /// Each pod needs its own node, so one instance too many can be told exactly.
    exact: bool,
    watch: Arc<Mutex<Watch>>,
    /// The planted bug: intents do not survive a crash.
    forgets_intents: bool,
}

#[derive(Default)]
struct Watch {
    violations: Vec<String>,
    /// Each replica count, and when it was set.
    demand: Vec<(Timestamp, u32)>,
}

impl Watch {
    /// The most that any decision still being carried out can have seen.
    fn recent_demand(&self, now: Timestamp) -> u32 {
        let current_then = self.demand.iter().rposition(|(at, _)| *at + 3 * MINUTE <= now).unwrap_or(0);
        self.demand[current_then..].iter().map(|(_, replicas)| *replicas).max().unwrap_or(0)
    }
}

fn node_of<'a>(state: &'a ClusterState, id: &InstanceId) -> Option<&'a Arc<Node>> {
    state.nodes.values().find(|node| node.instance.as_ref() == Some(id))
}

/// Judges each launch and each end at the moment that it happens.
async fn oversee(
    region: SimRegion,
    cluster: SimCluster,
    clock: Clock,
    watch: Arc<Mutex<Watch>>,
    exact: bool,
) {
    let mut lifecycle = region.lifecycle();
    while let Some(news) = lifecycle.next().await {
        let (mut watch, state, now) = (watch.lock().unwrap(), cluster.state(), clock.now());
        match news {
            Lifecycle::Launched(instance) if instance.purpose() == Some(Purpose::Node) => {
                let live: Vec<_> = region
                    .live_instances()
                    .into_iter()
                    .filter(|it| it.purpose() == Some(Purpose::Node))
                    .collect();
                let vcpus: u32 = live.iter().map(|it| it.instance_type.vcpus).sum();
                let usable = |it: &&SimInstance| {
                    it.warned.is_none() && node_of(&state, &it.listed.id).is_none_or(|node| !node.cordoned)
                };
                let (usable, needed) =
                    (live.iter().filter(usable).count(), watch.recent_demand(now) as usize);
                if vcpus > CPU_LIMIT {
                    watch.violations.push(format!("{now}: {vcpus} vCPUs are over the limit"));
                }
                if exact && usable > needed + BUDGET {
                    watch.violations.push(format!("{now}: doubled: {usable} instances for {needed} pods"));
                }
            }
            Lifecycle::Ended(id) => {
                let ended = region.instance(&id).unwrap();
                let by_us =
                    ended.listed.state == InstanceState::Ended(EndCause::Other) && ended.warned.is_none();
                let working = node_of(&state, &id)
                    .is_some_and(|node| state.pods_on(&node.name).any(|pod| pod.is_movable()));
                if by_us && (working || ended.request.is_none()) {
                    watch.violations.push(format!("{now}: {id} was terminated undrained, or was not ours"));
                }
            }
            _ => {}
        }
    }
}

impl Run {
    async fn scale(&mut self) {
        self.workload.replicas = self.random.random_range(if self.exact { 3..=16 } else { 6..=48 });
        self.watch.lock().unwrap().demand.push((self.scene.world.clock.now(), self.workload.replicas));
        self.scene.world.cluster.deploy(self.workload.clone());
        // The seconds after new demand hold the most calls to crash in.
        if self.random.random_bool(0.6) {
            let delay = Duration::from_millis(self.random.random_range(0..4000));
            self.scene.wait(delay).await;
            self.restart_both().await;
        }
    }

    async fn restart_both(&mut self) {
        self.replicas.iter().for_each(Replica::crash);
        if self.forgets_intents {
            let (cluster, key) = (
                &self.scene.world.cluster,
                self.scene.config.settings.cluster.namespace.key(INTENTS_CONFIG_MAP),
            );
            if let Ok(Some(stored)) = cluster.read_document(&key).await {
                let _may_fail = cluster.write_document(&key, "{}", Some(&stored.revision)).await;
            }
        }
        (0..self.replicas.len()).for_each(|nth| self.replace(nth));
    }

    fn replace(&mut self, nth: usize) {
        let mut old = std::mem::replace(&mut self.replicas[nth], self.scene.start_unwatched());
        self.log.extend(old.journal().iter().map(|decision| format!("{decision:?}")));
    }

    async fn upset(&mut self) {
        let (region, cluster) = (self.scene.world.region.clone(), self.scene.world.cluster.clone());
        let span = SECOND * self.random.random_range(20..240);
        let zone = Offerings::spot_in(*ZONES.choose(&mut self.random).unwrap());
        let down = ClusterFault::Fail(ClusterError::Unavailable("down".to_owned()));
        match self.random.random_range(0..14) {
            0..=3 => self.scale().await,
            4 => {
                let nth = self.random.random_range(0..2);
                if self.random.random_bool(0.5) {
                    self.replicas[nth].stop().await.unwrap();
                }
                self.replace(nth);
            }
            5 => region.inject(Fault::on_every_call(CloudFault::LoseReply).with_chance(0.5).lasting(span)),
            6 => region.inject(
                Fault::on_every_call(CloudFault::Fail("RequestLimitExceeded")).with_chance(0.8).lasting(span),
            ),
            7 => region.inject(Fault::on(CloudOp::Instances, CloudFault::Stale(20 * SECOND)).lasting(span)),
            8 => {
                let doomed = self.scene.instances().into_iter().filter(|_| self.random.random_bool(0.4));
                doomed.for_each(|instance| region.reclaim(&instance.listed.id));
            }
            9 => region.outage(&zone),
            10 => region.restore(&zone),
            11 => {
                cluster.inject(Fault::on_every_call(ClusterFault::LoseReply).with_chance(0.3).lasting(span))
            }
            12 => cluster.inject(Fault::on_every_call(down).with_chance(0.7).lasting(span / 3)),
            _ => cluster.stall_watches(span / 3, false),
        }
    }

    async fn pass(&mut self, span: Duration) {
        for _ in 0..span.as_secs().div_ceil(5) {
            self.scene.wait(5 * SECOND).await;
            let by_choice = |node: &&Arc<Node>| {
                let mark = node.annotations.get("spotlevel/drain");
                mark.is_some_and(|mark| !mark.contains("interrupted") && !mark.contains("deleted"))
                    && node.ready
            };
            let draining = self.scene.nodes().iter().filter(by_choice).count();
            if draining > BUDGET {
                self.watch
                    .lock()
                    .unwrap()
                    .violations
                    .push(format!("{}: {draining} nodes drain at once", self.scene.world.clock.now()));
            }
        }
    }

    /// What is still wrong, once faults have stopped.
    fn unsettled(&self) -> Option<String> {
        let (instances, zones, state) =
            (self.scene.instances(), self.scene.zone_vcpus(), self.scene.world.cluster.state());
        let largest = instances.iter().map(|it| it.instance_type.vcpus).max().unwrap_or(0);
        let serving = |it: &SimInstance| {
            node_of(&state, &it.listed.id)
                .is_some_and(|node| node.ready && !node.cordoned && state.pods_on(&node.name).count() > 0)
        };
        let probes = self
            .scene
            .world
            .region
            .live_instances()
            .into_iter()
            .filter(|it| it.purpose() == Some(Purpose::Probe));
        let oldest_probe = probes.map(|it| it.listed.launched).min();
        match () {
            () if self.scene.world.cluster.ready_pods() != self.workload.replicas as usize => {
                Some("pods are not running".to_owned())
            }
            () if !instances.iter().all(serving) => Some("an instance is leaked or idle".to_owned()),
            () if oldest_probe.is_some_and(|at| at + 5 * MINUTE < self.scene.world.clock.now()) => {
                Some("a probe is leaked".to_owned())
            }
            () if state.nodes.len() != instances.len() => Some("a Node is left over".to_owned()),
            () if zones.iter().max().unwrap() - zones.iter().min().unwrap() > largest => {
                Some(format!("the zones stand at {zones:?}"))
            }
            () => None,
        }
    }
}

/// Gives the violations and the event log.
fn run(seed: u64, forgets_intents: bool) -> (Vec<String>, Vec<String>) {
    in_virtual_time(async {
        let (exact, mut random) = (seed.is_multiple_of(2), Random::seed_from_u64(seed));
        let mut scene = Scene::seeded(seed).with_sizes(if exact { &["4"] } else { &["4", "8"] });
        if random.random_bool(0.5) {
            scene = scene.with_on_demand();
        }
        scene.pool().limits.insert("cpu".into(), i64::from(CPU_LIMIT) * 1000);
        scene.config.settings.probes.launch.enabled = random.random_bool(0.3);
        scene.config.settings.state.config_map = Some("kube-system/state".parse().unwrap());
        let world = &scene.world;
        world.cluster.configure(|timing| timing.latency = Duration::from_millis(200));
        world.region.configure(|it| {
            (it.visible_after, it.probe_lifetime) = (SECOND * random.random_range(0..25), 24 * HOUR)
        });
        let watch = Arc::<Mutex<Watch>>::default();
        tokio::spawn(oversee(world.region.clone(), world.cluster.clone(), world.clock, watch.clone(), exact));
        let foreign = Offering {
            capacity_type: "on-demand".parse().unwrap(),
            ..Offering::spot(&ZoneName::from(ZONES[0]), &"m6g.xlarge".into())
        };
        world.region.add_foreign_instance(&foreign).unwrap();
        let workload = if exact { big_pods("web", 0) } else { Workload::new("web", 0) };
        world.cluster.protect(&workload, Protection::MaxUnavailable(2));

        let replicas = vec![scene.start_unwatched(), scene.start_unwatched()];
        let mut run =
            Run { scene, random, replicas, log: Vec::new(), workload, exact, watch, forgets_intents };
        run.pass(30 * SECOND).await;
        run.scale().await;
        for _ in 0..UPSETS {
            let calm = SECOND * run.random.random_range(0..200);
            run.pass(calm).await;
            run.upset().await;
        }
        run.scene.world.region.clear_faults();
        run.scene.world.cluster.clear_faults();
        run.scene.world.region.restore(&Offerings::spot());
        for _ in 0..36 {
            run.pass(5 * MINUTE).await;
            if run.unsettled().is_none() {
                break;
            }
        }
        let mut violations = std::mem::take(&mut run.watch.lock().unwrap().violations);
        violations.extend(run.unsettled());
        (0..2).for_each(|nth| run.replace(nth));
        run.log.extend(run.scene.world.cluster.writes().iter().map(|write| format!("{write:?}")));
        run.log.extend(run.scene.world.region.calls().iter().map(|call| format!("{call:?}")));
        (violations, run.log)
    })
}

#[test]
fn nothing_is_leaked_doubled_or_exceeded_and_the_zones_end_level() {
    let seeds = seeds("SPOTLEVEL_CHAOS_SEEDS", 16);
    assert!(!seeds.is_empty());
    let is_replay = seeds.end - seeds.start == 1;
    let failures: Vec<_> = seeds
        .filter_map(|seed| {
            let (violations, log) = run(seed, false);
            if is_replay {
                log.iter().for_each(|line| println!("{line}"));
            }
            violations.first().map(|violation| format!("seed {seed}: {violation}"))
        })
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn one_seed_run_twice_gives_the_same_event_log() {
    for seed in [2, 3] {
        let (first, second) = (run(seed, false).1, run(seed, false).1);
        assert!(first.len() > 100);
        assert_eq!(first.iter().zip(&second).find(|(a, b)| a != b), None);
        assert_eq!(first.len(), second.len());
    }
}

#[test]
fn the_simulation_catches_a_daemon_that_forgets_its_intents_in_a_crash() {
    let doubles = |seed| run(seed, true).0.iter().any(|violation| violation.contains("doubled"));
    assert!((0..200).step_by(2).any(doubles));
}
