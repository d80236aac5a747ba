//! Composes the parts: gives each what it needs, and applies the effects that it returns.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::FutureExt;
use jiff::Timestamp;
use rand::SeedableRng;
use spotlevel_config::Config;
use spotlevel_core::{
    Random,
    model::{Catalogue, FailureReason, Market, Performance, Usd, Weights},
};

use super::{
    Activity, CapacityReport, Context, Effect, Effects, LaunchGate, Launcher, Measurements, Observation,
    PaidProbe, ProbeKind, ProbeRecord, ProblemKind, Task,
    benchmark::{self, BenchmarkProbes, types_to_price},
    budget::Budget,
    instances,
    launch::{self, LaunchProbes},
    launcher::LaunchHolds,
    network::{self, Network},
    price::{self, PriceProbes},
    problems::Problems,
    reporting::Reporter,
    schedule::Schedule,
    scope::Scope,
    score::{self, ScoreProbes},
    stored::{self, StoredState},
    sweep::{self, Sweeper},
    targets::Targets,
};
use crate::{
    clock::{Clock, backoff},
    cloud::{Cloud, CloudError},
    jobs::Jobs,
    state::{Document, Loaded, QueryLog, Reservation, Store},
    status::{self, Problem},
};

const FIRST_RETRY: Duration = Duration::from_secs(10);
const UPKEEP_EVERY: Duration = Duration::from_secs(5 * 60);
/// How long starting and stopping wait for a store that does not answer.
const STORE_PATIENCE: Duration = Duration::from_secs(5);
/// With the above, well inside the 30 seconds that Kubernetes gives a pod to stop.
const STOP_PATIENCE: Duration = Duration::from_secs(15);

/// A finished job, by the part that started it.
enum Event {
    State(stored::Reply),
    Price(price::Reply),
    Scores(score::Answers),
    Network(network::Reply),
    Sweep(sweep::Reply),
    Launch(launch::Reply),
    Benchmark(benchmark::Reply),
}

/// Exists only on the leader. Dropping it stops all of its calls.
pub struct Prober {
    random: Random,
    schedule: Schedule,
    jobs: Jobs<Event>,
    problems: Problems,
    last_success: BTreeMap<ProbeKind, Timestamp>,
    is_stopping: bool,

    // The account's.
    stored: StoredState,
    budget: Budget<PaidProbe>,
    score_queries: QueryLog,

    // The region's.
    cx: Context,
    measurements: Measurements,
    prices: PriceProbes,
    scores: ScoreProbes,
    launches: LaunchProbes,
    benchmarks: BenchmarkProbes,
    network: Network,
    holds: LaunchHolds,
    sweeper: Sweeper,
}

impl Prober {
    /// Loads the learned state, the catalogue, the first prices and the first scores.
    /// Fails on what no retry will cure, such as missing credentials or a denied call.
    pub async fn start(
        config: Arc<Config>,
        cloud: Arc<dyn Cloud>,
        store: Store,
        clock: Clock,
        mut random: Random,
    ) -> Result<Self, CloudError> {
        let catalogue = price::first_catalogue(cloud.as_ref(), clock, &mut random, u32::MAX).await?;
        let mut prober = Self::new(config, cloud, store, clock, random, catalogue);
        prober.take_first_look().await;
        let settings = &prober.cx.config.settings;
        let has_other_work = settings.probes.costs_money() || settings.watches_cluster();
        match prober.scores.error() {
            Some(error) if error.reason == FailureReason::Auth && !has_other_work => Err(error.clone()),
            _ => Ok(prober),
        }
    }

    pub(super) fn new(
        config: Arc<Config>,
        cloud: Arc<dyn Cloud>,
        store: Store,
        clock: Clock,
        random: Random,
        catalogue: Catalogue,
    ) -> Self {
        let market = Arc::new(Market {
            catalogue: Arc::new(catalogue),
            modelled: clock.is_virtual(),
            ..Market::default()
        });
        let mut prober = Self {
            random,
            schedule: Schedule::default(),
            jobs: Jobs::default(),
            problems: Problems::default(),
            last_success: BTreeMap::new(),
            is_stopping: false,
            stored: StoredState::new(store),
            budget: Budget::new(),
            score_queries: QueryLog::default(),
            cx: Context {
                config,
                cloud,
                clock,
                activity: Activity::default(),
                gate: LaunchGate::default(),
                scope: Scope::default(),
                market,
            },
            measurements: Measurements::default(),
            prices: PriceProbes::default(),
            scores: ScoreProbes::default(),
            launches: LaunchProbes::default(),
            benchmarks: BenchmarkProbes::default(),
            network: Network::default(),
            holds: LaunchHolds::default(),
            sweeper: Sweeper::default(),
        };
        for task in Task::ALL {
            prober.schedule.at(*task, clock.now());
        }
        prober.schedule.at(Task::Catalogue, clock.now() + price::CATALOGUE_EVERY);
        prober.rescope();
        prober
    }

    /// Waits for the next timer or finished call, and acts on it. Safe to cancel.
    pub async fn step(&mut self) {
        let (due, task) = self.schedule.next().unwrap_or((self.cx.now() + FIRST_RETRY, Task::Upkeep));
        tokio::select! {
            biased;
            event = self.jobs.next() => self.handle(event),
            () = self.cx.clock.sleep_until(due) => self.run(task),
        }
    }

    /// Takes in a measurement, whether a probe, the provisioner or the cluster made it.
    pub fn observe(&mut self, observation: impl Into<Observation>) {
        self.call(|never| match never {}, |it| it.measurements.observe(observation.into(), &it.cx));
    }

    pub fn reconfigure(&mut self, config: Arc<Config>) {
        if config.settings.probes != self.cx.config.settings.probes {
            self.benchmarks.clear_holds();
        }
        self.cx.config = config;
        self.rescope();
        let now = self.cx.now();
        let unaffected = [Task::State, Task::Catalogue, Task::OnDemandPrices, Task::Upkeep];
        for task in Task::ALL.iter().filter(|task| !unaffected.contains(task)) {
            self.schedule.at(*task, now);
        }
    }

    pub fn set_activity(&mut self, activity: Activity) {
        if activity.live_spot != self.cx.activity.live_spot {
            self.measurements.set_live(&activity.live_spot, &self.cx);
            if activity.live_spot.keys().any(|offering| !self.prices.covers(&offering.instance_type)) {
                self.schedule.no_later_than(Task::SpotPrices, self.cx.now() + FIRST_RETRY);
            }
        }
        self.cx.gate.set(activity.paused, activity.excluded_zones.clone());
        self.cx.activity = activity;
    }

    pub fn problems(&self) -> Vec<Problem> {
        let of_profiles = self.cx.scope.problems.iter().map(|it| status::ProblemKind::Scores.because(it));
        of_profiles.chain(self.problems.typed()).collect()
    }

    /// Newest first.
    pub fn recent_probes(&self) -> Vec<ProbeRecord> {
        self.launches.recent()
    }

    pub fn market(&self) -> Arc<Market> {
        self.cx.market.clone()
    }

    /// Cheap while nothing has changed.
    pub fn weights(&mut self) -> Arc<Weights> {
        self.measurements.refresh_forecasts(self.cx.now());
        self.measurements.forecasts().published()
    }

    pub fn performance(&self) -> Arc<Performance> {
        self.measurements.performance().clone()
    }

    pub fn report(&mut self) -> CapacityReport {
        let (now, limit) = (self.cx.now(), self.cx.config.settings.probes.launch.daily_budget_usd);
        self.measurements.refresh_forecasts(now);
        let (spent, is_exhausted) = self.budget.spent(limit, now);
        self.reporter().report(self.stored.was_loaded().then_some(spent), is_exhausted)
    }

    /// Ends its probes and saves what it has learned.
    pub async fn stop(mut self) {
        self.is_stopping = true;
        self.cx.clock.within(STOP_PATIENCE, self.end_probes()).await;
        self.cx.clock.within(STORE_PATIENCE, self.save_now()).await;
    }

    fn run(&mut self, task: Task) {
        self.schedule.take(task);
        match task {
            Task::State => self.sync_state(),
            Task::Catalogue => self.call(Event::Price, |it| price::ask_catalogue(&it.cx)),
            Task::OnDemandPrices => self.call(Event::Price, |it| price::ask_on_demand(&it.cx)),
            Task::SpotPrices => {
                self.call(Event::Price, |it| it.prices.ask_spot(types_to_price(&it.cx), &it.cx))
            }
            Task::Scores => self.call(Event::Scores, |it| it.scores.ask(&mut it.score_queries, &it.cx)),
            Task::Network => self.call(Event::Network, |it| it.network.resolve(&it.cx)),
            Task::Sweep => self.sweep(self.cx.now()),
            Task::Launch => {
                self.call(Event::Launch, |it| launch::schedule_round(&it.launcher()));
                let due = self.targets().due(self.budget.waiting());
                if !due.is_empty() {
                    self.measurements.refresh_forecasts(self.cx.now());
                }
                for probe in self.targets().choose(due) {
                    self.reserve(probe.cost, PaidProbe::Launch(probe));
                }
            }
            Task::Benchmark => self.call(Event::Benchmark, |it| {
                let is_waiting = it.budget.waiting().any(|probe| matches!(probe, PaidProbe::Benchmark(_)));
                it.benchmarks.round(is_waiting, &it.launcher(), &it.measurements)
            }),
            Task::Upkeep => {
                self.schedule.at(Task::Upkeep, self.cx.now() + UPKEEP_EVERY);
                self.measurements.upkeep(&self.cx);
                if !self.budget.ledger().is_forfeited(self.cx.now()) {
                    self.problems.update(ProblemKind::DamagedState, None);
                }
            }
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::State(reply) => self.call(Event::State, |it| it.handle_state(reply)),
            Event::Price(reply) => self.call(Event::Price, |it| it.prices.handle(reply, &mut it.cx.market)),
            Event::Scores(reply) => {
                self.call(Event::Scores, |it| it.scores.handle(reply, &mut it.score_queries, &it.cx))
            }
            Event::Network(reply) => self.call(Event::Network, |it| it.network.handle(reply, &it.cx)),
            Event::Sweep(reply) => self.call(Event::Sweep, |it| it.sweeper.handle(reply, &it.cx)),
            Event::Launch(launch::Reply::Launched(attempt)) => self.call(Event::Launch, |it| {
                attempt.evidence().into_iter().for_each(|evidence| it.observe(evidence));
                let (cx, network, holds, is_ready) = (&it.cx, &it.network, &it.holds, it.is_ready());
                it.launches.launched(*attempt, &Launcher { cx, network, holds, is_ready }, &mut it.random)
            }),
            Event::Launch(launch::Reply::Withheld(place, reservation)) => {
                self.call(Event::Launch, |it| it.launches.withheld(&place, reservation))
            }
            Event::Launch(launch::Reply::Ended(place, outcome)) => {
                self.call(Event::Launch, |it| it.launches.ended(&place, outcome, it.cx.now()))
            }
            Event::Benchmark(reply) => {
                self.call(Event::Benchmark, |it| it.benchmarks.handle(reply, &it.cx, &mut it.random))
            }
        }
    }

    /// Calls a part and applies its effects. `event` addresses the replies of its jobs to it.
    fn call<R: 'static>(&mut self, event: fn(R) -> Event, part: impl FnOnce(&mut Self) -> Effects<R>) {
        let effects = part(self);
        self.apply(effects, event);
    }

    fn apply<R: 'static>(&mut self, effects: Effects<R>, event: fn(R) -> Event) {
        let now = self.cx.now();
        for effect in effects {
            match effect {
                Effect::Start(task, job) => {
                    task.into_iter().for_each(|task| self.schedule.begin(task));
                    self.jobs.start(job.map(event));
                }
                Effect::Finish { task, succeeded, interval } => {
                    let wait = match self.schedule.finish(task, succeeded) {
                        0 => interval,
                        failures => backoff(FIRST_RETRY, interval, failures, &mut self.random),
                    };
                    self.schedule.no_later_than(task, now + wait);
                }
                Effect::Pause(task) => self.schedule.pause(task),
                Effect::RunAt(task, moment) => self.schedule.at(task, moment),
                Effect::RunBy(task, moment) => self.schedule.no_later_than(task, moment),
                Effect::SetProblem(kind, message) => self.problems.update(kind, Some(message)),
                Effect::ClearProblem(kind) => self.problems.update(kind, None),
                Effect::Succeeded(kind) => _ = self.last_success.insert(kind, now),
                Effect::Observe(observation) => self.observe(observation),
                Effect::SaveSoon => self.save_soon(),
                Effect::CatalogueRead { changed } => {
                    self.launches.forget_unsupported();
                    if changed {
                        self.rescope();
                    }
                }
                Effect::SubnetFull(subnet) => {
                    self.call(Event::Network, |it| it.network.mark_full(&subnet, &it.cx))
                }
                Effect::Reserve(cost, probe) => _ = self.reserve(cost, probe),
                Effect::Launch(probe, reservation) => self.launch(probe, reservation),
                Effect::Settle(reservation, actual) => {
                    self.budget.ledger().settle(reservation, actual, now);
                    self.save_soon();
                }
                Effect::SpentAtLeast(spent) => self.budget.ledger().raise_to(spent, now),
                // Until the state is read, it is not known how much of this was charged before.
                Effect::ChargeOvertime(running) if self.stored.was_loaded() => {
                    self.budget.ledger().charge_overtime(&running, now);
                    self.save_soon();
                }
                Effect::ChargeOvertime(_) => {}
                Effect::HoldLaunches(until) => self.holds.hold(until),
                Effect::LaunchFailed(offering, reason) => self.holds.launch_failed(&offering, reason, now),
                Effect::Track(change) => self.sweeper.track(change),
            }
        }
    }

    fn rescope(&mut self) {
        self.cx.scope = Scope::new(&self.cx.config, &self.cx.market.catalogue);
        for problem in &self.cx.scope.problems {
            tracing::warn!("{problem}");
        }
        self.measurements.configure(&self.cx);
        self.save_soon();
    }

    fn is_ready(&self) -> bool {
        self.stored.is_loaded() && !self.stored.is_read_only() && self.sweeper.is_clear() && !self.is_stopping
    }

    fn launcher(&self) -> Launcher<'_> {
        Launcher { cx: &self.cx, network: &self.network, holds: &self.holds, is_ready: self.is_ready() }
    }

    /// Charges the budget, or says that it cannot. The probe is launched only once the charge is saved.
    pub(super) fn reserve(&mut self, cost: Usd, probe: PaidProbe) -> bool {
        let (now, limit) = (self.cx.now(), self.cx.config.settings.probes.launch.daily_budget_usd);
        let is_reserved = self.budget.reserve(cost, probe, limit, now);
        if is_reserved {
            self.schedule.no_later_than(Task::State, now);
        }
        is_reserved
    }

    fn launch(&mut self, probe: PaidProbe, reservation: Reservation) {
        let (cx, network, holds, is_ready) = (&self.cx, &self.network, &self.holds, self.is_ready());
        let launcher = Launcher { cx, network, holds, is_ready };
        match probe {
            PaidProbe::Launch(probe) => {
                let effects = self.launches.launch(probe, reservation, &launcher, &mut self.random);
                self.apply(effects, Event::Launch);
            }
            PaidProbe::Benchmark(offering) => {
                let effects = self.benchmarks.launch(offering, reservation, &launcher, &mut self.random);
                self.apply(effects, Event::Benchmark);
            }
        }
    }

    fn sweep(&mut self, by: Timestamp) {
        self.call(Event::Sweep, |it| it.sweeper.sweep(by, it.stored.is_read_only(), &it.cx));
    }

    fn save_soon(&mut self) {
        self.schedule.no_later_than(Task::State, self.cx.now() + stored::SAVE_WITHIN);
    }

    /// Saves, or first loads if what the store holds is not known.
    fn sync_state(&mut self) {
        if !self.stored.is_loaded() {
            return self.apply(self.stored.load(self.cx.now()), Event::State);
        }
        let document = Document {
            spend: self.budget.begin_save(),
            score_queries: self.score_queries.clone(),
            evidence: self.measurements.estimator().clone(),
            benchmarks: self.measurements.benchmarks().clone(),
        };
        self.apply(self.stored.save(&document), Event::State);
    }

    fn handle_state(&mut self, reply: stored::Reply) -> Effects<stored::Reply> {
        let now = self.cx.now();
        match reply {
            stored::Reply::Loaded(loaded) => {
                let Loaded { document, revision, damage } = *loaded;
                let Document { spend, score_queries, evidence, benchmarks } = document;
                self.budget.ledger().merge(spend, now);
                self.score_queries.merge(score_queries);
                self.measurements.merge(evidence, benchmarks, &self.cx);
                self.stored.loaded(revision, damage, now)
            }
            stored::Reply::Saved(revision) => {
                self.schedule.finish(Task::State, true);
                let paid =
                    self.budget.saved().into_iter().map(|(probe, charge)| Effect::Launch(probe, charge));
                self.stored.saved(revision).into_iter().chain(paid).collect()
            }
            stored::Reply::Failed(error) => {
                self.budget.cancel_waiting(now);
                self.schedule.take(Task::State);
                self.stored.failed(&error, &self.cx)
            }
        }
    }

    /// Handles finished jobs, and starts no task.
    async fn work_while(&mut self, is_busy: impl Fn(&Self) -> bool) {
        while is_busy(self) {
            let event = self.jobs.next().await;
            self.handle(event);
        }
    }

    async fn finish(&mut self, tasks: &[Task]) {
        self.work_while(|prober| tasks.iter().any(|task| prober.schedule.is_running(*task))).await;
    }

    /// Saves or loads once, and says whether that worked.
    pub(super) async fn sync_now(&mut self) -> bool {
        self.finish(&[Task::State]).await;
        self.sync_state();
        self.finish(&[Task::State]).await;
        self.stored.is_loaded()
    }

    /// Takes in what another process wrote meanwhile, if that is what it takes to save.
    async fn save_now(&mut self) {
        self.finish(&[Task::State]).await;
        for _ in 0..stored::SAVE_ATTEMPTS {
            let is_loaded = self.stored.is_loaded() || self.sync_now().await;
            if !is_loaded || self.sync_now().await {
                return;
            }
        }
    }

    pub(super) async fn take_first_look(&mut self) {
        // The state goes first, since it says which score queries AWS knows.
        self.run(Task::State);
        self.cx.clock.within(STORE_PATIENCE, self.finish(&[Task::State])).await;
        self.run(Task::SpotPrices);
        self.run(Task::Scores);
        self.finish(&[Task::SpotPrices, Task::Scores]).await;
    }

    /// Does once what must come before a launch probe.
    pub(super) async fn prepare_launches(&mut self) {
        self.run(Task::Network);
        self.run(Task::Sweep);
        self.save_now().await;
        self.finish(&[Task::Network, Task::Sweep]).await;
    }

    /// Tells `progress` how many launch probes are still under way, until none is.
    pub(super) async fn finish_launches(&mut self, progress: impl Fn(usize)) {
        let is_busy = |prober: &Self| {
            progress(prober.launches.in_progress().len());
            !prober.launches.in_progress().is_empty()
        };
        self.work_while(is_busy).await;
    }

    async fn end_probes(&mut self) {
        self.finish_launches(|_| ()).await;
        self.finish(&[Task::Benchmark]).await;
        let outstanding = self.sweeper.take_outstanding();
        let random = Random::from_rng(&mut self.random);
        if let Err(error) = instances::end(self.cx.cloud.clone(), self.cx.clock, random, outstanding).await {
            tracing::warn!("a probe is left to power itself off: {error}");
        }
        if self.sweeper.is_in_doubt() {
            self.finish(&[Task::Sweep]).await;
            self.sweep(self.cx.now() + sweep::LAUNCH_PROBE_LIFE);
            self.finish(&[Task::Sweep]).await;
        }
    }

    pub(super) fn context(&self) -> &Context {
        &self.cx
    }

    pub(super) fn score_error(&self) -> Option<&CloudError> {
        self.scores.error()
    }

    pub(super) fn problem(&self, kind: ProblemKind) -> Option<&String> {
        self.problems.get(kind)
    }

    pub(super) fn targets(&self) -> Targets<'_> {
        let Self { cx, launches, measurements, .. } = self;
        Targets { cx, launcher: self.launcher(), launches, measurements }
    }

    pub(super) fn reporter(&self) -> Reporter<'_> {
        let Self { cx, measurements, scores, launches, sweeper, last_success, problems, .. } = self;
        Reporter { cx, measurements, scores, launches, sweeper, last_success, problems }
    }
}
