//! One term of leadership: the prober and the actuator, and the events between them.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use jiff::Timestamp;
use rand::SeedableRng;
use spotlevel_config::{Config, kubernetes::Kind};
use spotlevel_core::{
    Random,
    plan::{self, SupplyCache},
};

use super::{
    activity::activity,
    actuator::Actuator,
    benchmark_pod::BenchmarkPods,
    foreign::ForeignNodes,
    publish::Publisher,
    replica::{Daemon, DaemonError, Replica},
};
use crate::{
    cluster::ClusterEvent,
    probe::Prober,
    provision::{Account, Context, Io, Journal},
    state::Store,
};

const WATCHED_TICK: Duration = Duration::from_secs(1);
/// Only simulations run with nobody listening, and they must be fast.
const UNWATCHED_TICK: Duration = Duration::from_secs(30);

pub struct Term {
    prober: Prober,
    account: Account,
    actuator: Actuator,
    publisher: Publisher,
    foreign: ForeignNodes,
    benchmark_pods: BenchmarkPods,
    supply_cache: SupplyCache,
    next_tick: Timestamp,
}

impl Term {
    pub async fn start(replica: &mut Replica) -> Result<Self, DaemonError> {
        replica.mirror.await_first_lists(replica.daemon.clock).await;
        replica.follow_pools();
        let Daemon { config, cloud, cluster, clock, dry_run, admissions, journal, .. } = &replica.daemon;
        let io = cluster.clone().map(|cluster| Io { cloud: cloud.clone(), cluster, clock: *clock });
        let journal = Journal::new(journal.clone());
        let actuator = Actuator::new(config, *dry_run, io, admissions, &mut replica.random, journal);
        let store = Store::new(&config.settings.state, cluster.clone());
        let store = if *dry_run { store.read_only() } else { store };
        let random = Random::from_rng(&mut replica.random);
        let mut prober = Prober::start(config.clone(), cloud.clone(), store, *clock, random).await?;
        prober.recall(replica.history.clone()).await;
        if let Some(regions) = &replica.daemon.other_regions {
            prober.open_regions(regions.clone())?;
        }
        let mut account = Account::new(config.clone(), cloud.clone(), *clock);
        if actuator.needs_account() {
            account.start().await?;
        }
        Ok(Self {
            prober,
            account,
            actuator,
            supply_cache: SupplyCache::default(),
            publisher: Publisher::new(replica),
            foreign: ForeignNodes::default(),
            benchmark_pods: BenchmarkPods::new(cluster.clone().filter(|_| !dry_run)),
            next_tick: clock.now(),
        })
    }

    /// Returns when the term can no longer trust what it knows.
    pub async fn run(&mut self, replica: &mut Replica) {
        // The prober must know of the brakes before its first step.
        self.tick(replica);
        while !self.actuator.is_deposed() {
            self.step(replica).await;
            for evidence in self.actuator.take_evidence().into_iter().chain(self.foreign.take_evidence()) {
                self.prober.observe(evidence);
            }
            // A long run of steps that never wait must not keep the Lease from being renewed.
            if !replica.daemon.clock.is_virtual() {
                tokio::task::yield_now().await;
            }
        }
    }

    /// Nodes are left as they are, for the next leader to adopt.
    pub async fn stop(mut self) {
        let rows = self.prober.take_rows();
        tokio::join!(self.actuator.stop(), self.prober.stop(), self.publisher.stop(rows));
    }

    async fn step(&mut self, replica: &mut Replica) {
        let clock = replica.daemon.clock;
        tokio::select! {
            biased;
            () = clock.sleep_until(self.next_tick) => self.tick(replica),
            // Before the actuator, so that it never acts on less than has already arrived.
            events = replica.mirror.next() => self.take_events(events, replica),
            event = self.actuator.next() => {
                self.actuator.handle(event, &context(replica, &mut self.prober, &self.account, &self.supply_cache));
            }
            () = self.prober.step() => {}
            () = self.account.step() => {}
            () = self.foreign.step() => {}
            reply = self.benchmark_pods.next() => self.benchmark_pods.handle(reply, &mut self.prober, clock.now()),
            () = self.publisher.step() => {}
            Some(reloaded) = replica.daemon.reloads.next() => {
                if replica.reload(reloaded) {
                    self.reconfigure(&replica.daemon.config, clock.now());
                    self.wake(replica);
                }
            }
        }
    }

    fn take_events(&mut self, events: Vec<ClusterEvent>, replica: &mut Replica) {
        let now = replica.daemon.clock.now();
        let stirred = replica.mirror.apply(events, now, |change, before| {
            self.foreign.notice(change, before, now);
            self.actuator.notice(change, before, now);
        });
        let has_new_pools = replica.follow_pools();
        if has_new_pools {
            self.reconfigure(&replica.daemon.config, now);
        }
        if stirred || has_new_pools {
            self.wake(replica);
            self.tick(replica);
        }
    }

    fn wake(&mut self, replica: &Replica) {
        self.actuator.wake(&context(replica, &mut self.prober, &self.account, &self.supply_cache));
    }

    fn reconfigure(&mut self, config: &Arc<Config>, now: Timestamp) {
        self.publisher.review_config_again();
        self.prober.reconfigure(config.clone());
        if self.actuator.needs_account() {
            self.account.reconfigure(config.clone());
        }
        self.actuator.note_new_config(now);
    }

    fn tick(&mut self, replica: &Replica) {
        let now = replica.daemon.clock.now();
        self.next_tick = now + if replica.daemon.status.is_closed() { UNWATCHED_TICK } else { WATCHED_TICK };
        self.foreign.ask_about_departures(&replica.daemon.cloud, now);
        let cx = context(replica, &mut self.prober, &self.account, &self.supply_cache);
        self.actuator.tick(replica.daemon.clock, &self.prober.recent_probes(), &cx);
        self.benchmark_pods.tick(&mut self.prober, &cx);
        let snapshot = cx.snapshot(self.actuator.machines());
        let watching = cx.config.settings.watches_cluster() || replica.daemon.dry_run;
        let balance = watching.then(|| plan::balances(&snapshot));
        // The prober learns of the brakes here, so a change to them brings a tick at once.
        self.prober.set_activity(activity(
            &snapshot,
            balance.as_deref().unwrap_or_default(),
            &self.actuator,
            cx.views.behind(&[Kind::Brakes]).is_none(),
        ));
        self.publisher.publish(replica, &mut self.prober, &self.actuator, &snapshot, balance, &cx);
    }
}

/// Takes the parts of a term one by one, so that the actuator can be borrowed beside them.
fn context<'a>(
    replica: &'a Replica,
    prober: &mut Prober,
    account: &'a Account,
    supply_cache: &'a SupplyCache,
) -> Context<'a> {
    Context {
        now: replica.daemon.clock.now(),
        config: &replica.daemon.config,
        cluster: &replica.mirror.state,
        views: &replica.mirror.views,
        account,
        market: prober.market(),
        weights: prober.weights(),
        performance: prober.performance(),
        supply_cache,
    }
}
