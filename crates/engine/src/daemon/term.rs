//! One term of leadership: the prober and the provisioner, and the events between them.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use jiff::Timestamp;
use rand::SeedableRng;
use spotlevel_config::Config;
use spotlevel_core::{Random, model::Change, plan::Memo};

use super::{Daemon, DaemonError, Ending, Replica, foreign::ForeignNodes, publish::Publisher};
use crate::{
    cluster::ClusterEvent,
    probe::Prober,
    provision::{Account, Context, DryRun, Io, Journal, Provisioner},
    state::Store,
};

const WATCHED_TICK: Duration = Duration::from_secs(1);
/// Only simulations run with nobody listening, and they must be fast.
const UNWATCHED_TICK: Duration = Duration::from_secs(30);

pub struct Term {
    pub prober: Prober,
    pub account: Account,
    pub provisioner: Option<Provisioner>,
    pub dry_run: Option<DryRun>,
    pub memo: Memo,
    pub publisher: Publisher,
    foreign: ForeignNodes,
    next_tick: Timestamp,
    next_dry_round: Timestamp,
}

impl Replica {
    /// Takes the parts of a term one by one, so that the provisioner can be borrowed beside them.
    pub(super) fn context<'a>(
        &'a self,
        prober: &mut Prober,
        account: &'a Account,
        memo: &'a Memo,
    ) -> Context<'a> {
        Context {
            now: self.daemon.clock.now(),
            config: &self.daemon.config,
            cluster: &self.mirror.state,
            synced: self.mirror.synced,
            account,
            market: prober.market(),
            weights: prober.weights(),
            performance: prober.performance(),
            memo,
        }
    }
}

impl Term {
    pub async fn start(replica: &mut Replica) -> Result<Self, DaemonError> {
        replica.mirror.sync().await?;
        let Daemon { config, cloud, cluster, clock, dry_run, journal, .. } = &replica.daemon;
        let provisions = config.settings.provisioner.enabled && !dry_run;
        let journal = || Journal::new(journal.clone());
        let provisioner = match cluster.clone().filter(|_| provisions) {
            Some(cluster) => {
                let io = Io { cloud: cloud.clone(), cluster, clock: *clock };
                Some(Provisioner::start(config, io, Random::from_rng(&mut replica.random), journal()).await?)
            }
            None => None,
        };
        let store = Store::new(&config.settings.state, cluster.clone());
        let store = if *dry_run { store.read_only() } else { store };
        let random = Random::from_rng(&mut replica.random);
        let prober = Prober::start(config.clone(), cloud.clone(), store, *clock, random).await?;
        let mut account = Account::new(config.clone(), cloud.clone(), *clock);
        if provisions || *dry_run {
            account.start().await?;
        }
        Ok(Self {
            prober,
            account,
            provisioner,
            dry_run: dry_run.then(|| DryRun::new(journal())),
            memo: Memo::default(),
            publisher: Publisher::default(),
            foreign: ForeignNodes::default(),
            next_tick: clock.now(),
            next_dry_round: clock.now(),
        })
    }

    pub async fn run(&mut self, replica: &mut Replica) -> Ending {
        // The prober must know of the brakes before its first step.
        self.tick(replica);
        while !self.provisioner.as_ref().is_some_and(Provisioner::is_deposed) {
            if let Err(error) = self.step(replica).await {
                return Ending::Failed(error);
            }
            let own = self.provisioner.iter_mut().flat_map(Provisioner::take_evidence);
            own.chain(self.foreign.evidence.drain(..)).for_each(|evidence| self.prober.observe(evidence));
            // A long run of steps that never wait must not keep the Lease from being renewed.
            if !replica.daemon.clock.is_virtual() {
                tokio::task::yield_now().await;
            }
        }
        Ending::Deposed
    }

    /// Nodes are left as they are, for the next leader to adopt.
    pub async fn stop(self) {
        self.prober.stop().await;
    }

    async fn step(&mut self, replica: &mut Replica) -> Result<(), DaemonError> {
        let clock = replica.daemon.clock;
        let reaction = async {
            match &mut self.provisioner {
                Some(provisioner) => provisioner.next().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            () = clock.sleep_until(self.next_tick) => self.tick(replica),
            // Before the provisioner, so that it never acts on less than has already arrived.
            events = replica.mirror.next() => self.take_events(events, replica)?,
            reaction = reaction => {
                let cx = replica.context(&mut self.prober, &self.account, &self.memo);
                if let Some(provisioner) = &mut self.provisioner {
                    reaction(provisioner, &cx);
                }
            }
            () = self.prober.step() => {}
            () = self.account.step() => {}
            () = self.foreign.step() => {}
            () = self.publisher.step() => {}
            Some(reloaded) = replica.daemon.reloads.next() => {
                if replica.reload(reloaded) {
                    self.reconfigure(&replica.daemon.config, clock.now());
                }
            }
        }
        Ok(())
    }

    fn take_events(&mut self, events: Vec<ClusterEvent>, replica: &mut Replica) -> Result<(), DaemonError> {
        let (now, was_synced) = (replica.daemon.clock.now(), replica.mirror.synced);
        replica.mirror.apply(events, |change, before| {
            self.foreign.notice(change, before, now);
            self.provisioner.iter_mut().for_each(|provisioner| provisioner.notice(change, before, now));
            if matches!(change, Change::Brakes(_)) {
                self.next_tick = now;
                self.provisioner.iter_mut().for_each(Provisioner::report_retirement_again);
            }
        })?;
        if replica.mirror.synced != was_synced {
            self.provisioner.iter_mut().for_each(|provisioner| provisioner.wake(now));
        }
        Ok(())
    }

    fn reconfigure(&mut self, config: &Arc<Config>, now: Timestamp) {
        self.publisher.pool_errors = None;
        self.prober.reconfigure(config.clone());
        if self.provisioner.is_some() || self.dry_run.is_some() {
            self.account.reconfigure(config.clone());
        }
        self.provisioner.iter_mut().for_each(|provisioner| provisioner.wake(now));
    }

    fn tick(&mut self, replica: &Replica) {
        let now = replica.daemon.clock.now();
        self.next_tick = now + if replica.daemon.status.is_closed() { UNWATCHED_TICK } else { WATCHED_TICK };
        self.foreign.ask_about_departures(&replica.daemon.cloud, now);
        if let Some(dry_run) =
            self.dry_run.as_mut().filter(|_| now >= self.next_dry_round && replica.mirror.synced)
        {
            dry_run.follow(&replica.context(&mut self.prober, &self.account, &self.memo));
            self.next_dry_round = replica.daemon.clock.now() + DryRun::INTERVAL;
        }
        self.publish(replica);
    }
}
