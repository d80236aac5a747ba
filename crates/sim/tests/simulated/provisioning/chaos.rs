//! Two replicas under seeded faults of every kind, held to what must always be true.
//!
//! `SPOTLEVEL_CHAOS_SEEDS=0..1000` runs more seeds, and `417..418` replays one.

use std::{
    collections::BTreeSet,
    ops::Range,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::StreamExt;
use jiff::Timestamp;
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use spotlevel_config::{WatchScope, kubernetes::Kind};
use spotlevel_core::{
    Random,
    model::{
        Brake, Brakes, ClusterState, InstanceId, Node, Offering, Pause, Pod, Pool, Taint, Toleration,
        ZoneName, labels,
    },
};
use spotlevel_engine::{
    clock::Clock,
    cloud::{EndCause, InstanceState, Purpose},
    cluster::{Cluster, ClusterError, Doubt, INTENTS_CONFIG_MAP},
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
const UPSETS: usize = 20;
/// A pool whose nodes never have the room that the planner expects.
const CROWDED: &str = "crowded";
/// A call that passed its gate just in time takes effect within this.
const IN_FLIGHT: Duration = Duration::from_secs(2);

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
    /// Each count of pods that need a node, and when it was set.
    demand: Vec<(Timestamp, u32)>,
    pauses: Vec<Range<Timestamp>>,
    /// When the pool's file lacked the line that keeps its nodes from expiring.
    truncations: Vec<Range<Timestamp>>,
    /// For the pod that never fits, with the term of leadership that made each and the pod's UID.
    unused_launches: Vec<(Timestamp, String)>,
    /// The instances that have had a Node.
    joined: BTreeSet<InstanceId>,
}

impl Watch {
    fn was_paused(&self, moment: Timestamp) -> bool {
        self.pauses.iter().any(|pause| pause.contains(&moment))
    }

    fn note_unused_launch(&mut self, cluster: &SimCluster, now: Timestamp) {
        let intents =
            cluster.document(&format!("kube-system/{INTENTS_CONFIG_MAP}").parse().unwrap()).unwrap();
        let term = serde_json::from_str::<serde_json::Value>(&intents).unwrap()["writer"].to_string();
        let labels = misfit(1).labels;
        let pod = cluster.inspect(|state| {
            state.pods.values().filter(|pod| pod.labels == labels).max_by_key(|pod| pod.created).cloned()
        });
        let term = format!("{term} {:?}", pod.map(|pod| pod.uid.clone()));
        let recent =
            self.unused_launches.iter().filter(|(at, by)| *by == term && now < *at + 10 * MINUTE).count();
        // One more than three, for a launch that nobody heard of in time.
        if recent >= 4 {
            self.violations.push(format!("{now}: {recent} launches before this one did not help their pod"));
        }
        self.unused_launches.push((now, term));
    }

    /// The most that any decision still being carried out can have seen.
    fn recent_demand(&self, now: Timestamp) -> u32 {
        let current_then = self.demand.iter().rposition(|(at, _)| *at + 3 * MINUTE <= now).unwrap_or(0);
        self.demand[current_then..].iter().map(|(_, replicas)| *replicas).max().unwrap_or(0)
    }
}

fn node_of<'a>(state: &'a ClusterState, id: &InstanceId) -> Option<&'a Arc<Node>> {
    state.nodes.values().find(|node| node.instance.as_ref() == Some(id))
}

fn is_crowded(instance: &SimInstance) -> bool {
    instance.listed.ownership.as_ref().is_some_and(|it| it.pool == Some(CROWDED.into()))
}

/// The pod of the crowded pool.
fn misfit(replicas: u32) -> Workload {
    let workload = Workload::new("misfit", replicas).selecting(labels::POOL, CROWDED);
    workload.with(|spec| {
        spec.requests.cpu_millis = 3600;
        spec.tolerations.push(Toleration { key: Some(CROWDED.to_owned()), ..Toleration::default() });
    })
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
            Lifecycle::Launched(instance) if watch.was_paused(now) => {
                watch.violations.push(format!("{now}: {} was launched in a pause", instance.listed.id));
            }
            Lifecycle::Launched(instance) if is_crowded(&instance) => watch.note_unused_launch(&cluster, now),
            Lifecycle::Warned(id) if region.instance(&id).is_some_and(|it| is_crowded(&it)) => {
                watch.unused_launches.pop();
            }
            Lifecycle::Launched(instance) if instance.purpose() == Some(Purpose::Node) => {
                let live: Vec<_> = region
                    .live_instances()
                    .into_iter()
                    .filter(|it| {
                        it.purpose() == Some(Purpose::Node) && it.shutting_down.is_none() && !is_crowded(it)
                    })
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
                let asked = ended.shutting_down.unwrap_or(now);
                let mark = node_of(&state, &id).and_then(|node| node.annotations.get("spotlevel/drain"));
                let wrongly_expired = mark.is_some_and(|mark| mark.contains("expired"))
                    && !watch.truncations.iter().any(|span| span.contains(&asked));
                if by_us
                    && ended.purpose() == Some(Purpose::Node)
                    && (wrongly_expired || watch.was_paused(asked))
                {
                    watch.violations.push(format!(
                        "{now}: {id} was terminated in a pause, or for a reason that had gone"
                    ));
                }
            }
            _ => {}
        }
    }
}

impl Run {
    async fn scale(&mut self) {
        self.workload.replicas = self.random.random_range(if self.exact { 3..=16 } else { 6..=48 });
        // A pod that is still stopping holds its node, and nothing says for how long.
        let is_stopping = |pod: &&Arc<Pod>| pod.terminating_until.is_some();
        let stopping =
            self.scene.world.cluster.inspect(|state| state.pods.values().filter(is_stopping).count());
        let (now, replicas) = (self.scene.world.clock.now(), self.workload.replicas);
        self.log.push(format!("{now}: scaled to {replicas}, with {stopping} pods stopping"));
        self.watch.lock().unwrap().demand.push((now, replicas + stopping as u32));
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
        match self.random.random_range(0..26) {
            0..=3 | 25 => self.scale().await,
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
            13 => cluster.stall_watches(span / 3, false),
            14 | 15 => self.hide_one_kind(span).await,
            16 => {
                if let Some(node) = self.scene.nodes().choose(&mut self.random) {
                    cluster.make_unreadable(&node.name, 5 * span);
                }
                self.restart_both().await;
            }
            17 => {
                region.inject(Fault::on(CloudOp::Instances, CloudFault::Stale(100 * SECOND)).lasting(span));
                region.inject(Fault::on(CloudOp::Launch, CloudFault::TimeOut).lasting(span));
                self.scale().await;
            }
            18 => {
                region.inject(Fault::on(CloudOp::Instances, CloudFault::Fail("Unavailable")).lasting(span));
                self.scale().await;
            }
            19 => {
                let denied = ClusterFault::Fail(ClusterError::Denied("forbidden".to_owned()));
                cluster.inject(Fault::on_every_call(denied).lasting(span / 3));
            }
            20 => {
                let operation = *[CloudOp::Launch, CloudOp::Terminate].choose(&mut self.random).unwrap();
                region.inject(Fault::on(operation, CloudFault::Fail("UnauthorizedOperation")).lasting(span));
            }
            21 => self.truncate_the_pool(span).await,
            22 => self.pause(span).await,
            23 => cluster.deploy(misfit(1)),
            _ => self.run_in_the_wrong_cluster(span).await,
        }
    }

    /// Pods change while the watch is behind.
    async fn hide_one_kind(&mut self, span: Duration) {
        let any = *Kind::in_scope(WatchScope::Everything).choose(&mut self.random).unwrap();
        let (kind, span, doubt) = match self.random.random_range(0..3) {
            0 => (Kind::Pod, span, Some(Doubt::Listing)),
            // A real watch is given up after a minute of silence.
            1 => (Kind::Pod, span.min(MINUTE), None),
            _ => (any, span, Some(Doubt::Failing(ClusterError::Denied("forbidden".to_owned())))),
        };
        self.scale().await;
        let idle = SECOND * self.random.random_range(0..50);
        self.pass(idle).await;
        self.scene.world.cluster.stall_watch(kind, span, doubt);
        self.scale().await;
    }

    async fn truncate_the_pool(&mut self, span: Duration) {
        let (mut truncated, now) = (self.scene.config.clone(), self.scene.world.clock.now());
        Arc::make_mut(&mut truncated.pools[0]).disruption.expire_after = Some(2 * MINUTE);
        self.watch.lock().unwrap().truncations.push(now..now + span + IN_FLIGHT);
        for (config, span) in [(truncated, span), (self.scene.config.clone(), Duration::ZERO)] {
            assert!(self.replicas.iter().all(|replica| replica.reload(Ok(config.clone()))));
            self.scene.wait(span).await;
        }
    }

    /// Just as fleets are on their way.
    async fn pause(&mut self, span: Duration) {
        self.scale().await;
        let delay = Duration::from_millis(self.random.random_range(0..4000));
        self.scene.wait(delay).await;
        let now = self.scene.world.clock.now();
        self.watch.lock().unwrap().pauses.push(now + IN_FLIGHT..now + span);
        self.scene.brake(Brake::pause(Pause::All).into());
        self.scene.wait(span).await;
        self.scene.brake(Brakes::default());
    }

    async fn run_in_the_wrong_cluster(&mut self, span: Duration) {
        let (mut config, other) = (self.scene.config.clone(), Arc::new(self.scene.other_cluster()));
        (config.settings.provisioner.join_timeout, config.settings.probes.launch.enabled) =
            (10 * SECOND, false);
        let mut lost = self.scene.world.start_with(&config, |daemon| daemon.cluster = Some(other));
        lost.take_status();
        self.pass(span).await;
    }

    /// What must hold at any moment.
    fn look(&self) {
        let (mut watch, now) = (self.watch.lock().unwrap(), self.scene.world.clock.now());
        let present: BTreeSet<_> =
            self.scene.nodes().iter().filter_map(|node| node.instance.clone()).collect();
        let bereft =
            |it: &SimInstance| watch.joined.contains(&it.listed.id) && !present.contains(&it.listed.id);
        if let Some(instance) = self.scene.instances().into_iter().find(bereft) {
            watch.violations.push(format!("{now}: {} lost its Node while it ran", instance.listed.id));
        }
        watch.joined.extend(present);
        if !self.replicas.iter().all(Replica::is_running) {
            watch.violations.push(format!("{now}: a daemon has ended"));
        }
    }

    async fn pass(&mut self, span: Duration) {
        for _ in 0..span.as_secs().div_ceil(5) {
            self.scene.wait(5 * SECOND).await;
            self.scene.crowd(CROWDED, 500);
            self.look();
            let by_choice = |node: &&Arc<Node>| {
                let mark = node.annotations.get("spotlevel/drain");
                mark.is_some_and(|mark| !mark.contains("interrupted") && !mark.contains("deleted"))
                    && node.ready
                    && node.label(labels::POOL) != Some(CROWDED)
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
        let scene = Scene::seeded(seed);
        let taints = vec![Taint::no_schedule(CROWDED)];
        let crowded = Pool { name: CROWDED.into(), taints, ..Pool::clone(&scene.config.pools[0]) };
        let mut scene = scene.with_sizes(if exact { &["4"] } else { &["4", "8"] });
        if random.random_bool(0.5) {
            scene = scene.with_on_demand();
        }
        scene.pool().limits.insert("cpu".into(), i64::from(CPU_LIMIT) * 1000);
        scene.config.pools.push(crowded.into());
        if random.random_bool(0.2) {
            scene.config.settings.interruption_queue = None;
        }
        scene.config.settings.probes.launch.enabled = random.random_bool(0.3);
        scene.config.settings.state.config_map = Some("kube-system/state".parse().unwrap());
        let world = &scene.world;
        world.cluster.configure(|timing| timing.latency = Duration::from_millis(200));
        world.region.configure(|it| {
            (it.visible_after, it.probe_lifetime) = (SECOND * random.random_range(0..25), 24 * HOUR);
            it.shutdown_time = 50 * SECOND * random.random_range(0..4);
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
        run.scene.world.cluster.deploy(misfit(0));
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
    let first_violation = |seed| {
        let (violations, log) = run(seed, false);
        if is_replay {
            log.iter().for_each(|line| println!("{line}"));
        }
        violations.first().map(|violation| format!("seed {seed}: {violation}"))
    };
    let (first, middle, end) = (seeds.start, seeds.start.midpoint(seeds.end), seeds.end);
    let failures: Vec<_> = std::thread::scope(|scope| {
        let halves = [first..middle, middle..end];
        let threads = halves.map(|half| scope.spawn(|| half.filter_map(first_violation).collect::<Vec<_>>()));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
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
