//! Composes the parts: gives each what it needs, and applies the effects that it returns.

mod regions;
mod state;
mod waiting;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::FutureExt;
use jiff::{Timestamp, tz::Offset};
use spotlevel_config::Config;
use spotlevel_core::{
    Random,
    estimate::Estimator,
    model::{Arch, Catalogue, FailureReason, Market, Performance, RegionName, TypeName, Usd, Weights},
};

use crate::{
    clock::{Clock, backoff},
    cloud::{Cloud, CloudError, Regions},
    history::History,
    jobs::Jobs,
    probe::{
        Activity, CapacityReport, Effect, Effects, Observation, PaidProbe, ProbeRecord, ProblemKind, Task,
        benchmark::{self, types_to_price},
        budget::Budget,
        forecast::HISTORY_STEP,
        launch, network, price,
        recall::{self, Recalled},
        region::RegionProbe,
        schedule::{HOME, RegionIndex, RegionTask, Schedule},
        score,
        stored::{self, StoredState},
        sweep,
        targets::Targets,
    },
    recording::Row,
    state::{Allowance, Reservation, Store},
    status::Problem,
};

const FIRST_RETRY: Duration = Duration::from_secs(10);
const UPKEEP_EVERY: Duration = HISTORY_STEP;
/// How long starting and stopping wait for a store that does not answer.
const STORE_PATIENCE: Duration = Duration::from_secs(5);

/// A finished job, by the part that started it.
enum Event {
    State(stored::Reply),
    Price(price::Reply),
    Scores(score::Answers),
    Network(network::Reply),
    Sweep(sweep::Reply),
    Launch(launch::Reply),
    Benchmark(benchmark::Reply),
    Recalled(Box<Recalled>),
}

/// Exists only on the leader. Dropping it stops all of its calls.
pub struct Prober {
    clock: Clock,
    random: Random,
    schedule: Schedule,
    jobs: Jobs<(RegionIndex, Event)>,
    is_stopping: bool,

    // The account's.
    stored: StoredState,
    budget: Budget<(RegionIndex, PaidProbe)>,
    allowance: Allowance,

    /// [`HOME`] comes first. The cluster is told of no other.
    regions: Vec<RegionProbe>,
    /// What the state holds of regions that this process does not probe. Another that shares the state may.
    unprobed: BTreeMap<RegionName, Estimator>,
    clouds: Option<Regions>,
    history: Option<History>,
    /// The only one that is scored.
    arch: Option<Arch>,
}

/// What a region's part may use of the account's.
struct Shared<'a> {
    random: &'a mut Random,
    allowance: &'a mut Allowance,
    may_spend: bool,
}

impl Prober {
    /// Loads the learned state, and the home region's catalogue, first prices and first scores.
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
        let (home, settings) = (prober.home(), &prober.config().settings);
        let has_other_work = settings.probes.costs_money()
            || settings.watches_cluster()
            || !prober.config().other_regions(home.cx.region()).is_empty();
        match home.scores.error() {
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
        let mut prober = Self {
            clock,
            random,
            schedule: Schedule::default(),
            jobs: Jobs::default(),
            is_stopping: false,
            stored: StoredState::new(store),
            budget: Budget::new(),
            allowance: Allowance::default(),
            regions: vec![RegionProbe::new(config, true, cloud, clock, catalogue)],
            unprobed: BTreeMap::new(),
            clouds: None,
            history: None,
            arch: None,
        };
        prober.begin_tasks(HOME);
        prober.rescope();
        prober
    }

    /// Takes in what the history recorded before this start. Other regions do so once their catalogue is read.
    pub async fn recall(&mut self, history: History) {
        let read = recall::read(history.clone(), &self.home().cx);
        if let Some(recalled) = self.clock.within(STORE_PATIENCE, read).await {
            self.handle(HOME, Event::Recalled(recalled));
        }
        self.history = Some(history);
    }

    /// Waits for the next timer or finished call, and acts on it. Safe to cancel.
    pub async fn step(&mut self) {
        let idle = || (self.clock.now() + FIRST_RETRY, Task::Upkeep.at(HOME));
        let (due, task) = self.schedule.next().unwrap_or_else(idle);
        tokio::select! {
            biased;
            (at, event) = self.jobs.next() => self.handle(at, event),
            () = self.clock.sleep_until(due) => self.run(task),
        }
    }

    /// Takes in a measurement of the home region, whether a probe, the provisioner or the cluster made it.
    pub fn observe(&mut self, observation: impl Into<Observation>) {
        self.observe_in(HOME, observation.into());
    }

    fn observe_in(&mut self, at: RegionIndex, observation: Observation) {
        self.call(at, |never| match never {}, |it, _| it.measurements.observe(observation, &it.cx));
    }

    pub fn reconfigure(&mut self, config: Arc<Config>) {
        if config.settings.probes != self.config().settings.probes {
            self.regions[HOME.0].benchmarks.clear_holds();
        }
        for region in &mut self.regions {
            region.cx.config =
                if region.cx.is_home { config.clone() } else { Arc::new(config.for_other_region()) };
        }
        self.rescope();
        let unaffected = [Task::State, Task::Catalogue, Task::OnDemandPrices, Task::Upkeep];
        for at in self.indexes().filter(|at| self.regions[at.0].has_catalogue()) {
            for task in Task::ALL.iter().filter(|task| !unaffected.contains(task)) {
                self.schedule.at(task.at(at), self.clock.now());
            }
        }
    }

    pub fn set_activity(&mut self, activity: Activity) {
        self.regions[1..].iter_mut().for_each(|region| region.set_activity(activity.brakes()));
        let home = &mut self.regions[HOME.0];
        if activity.live_spot != home.cx.activity.live_spot {
            home.measurements.set_live(&activity.live_spot, &home.cx);
            if activity.live_spot.keys().any(|offering| !home.prices.covers(&offering.instance_type)) {
                self.schedule.no_later_than(Task::SpotPrices.at(HOME), self.clock.now() + FIRST_RETRY);
            }
        }
        home.set_activity(activity);
    }

    pub fn problems(&self) -> Vec<Problem> {
        self.regions.iter().flat_map(RegionProbe::typed_problems).collect()
    }

    /// Of the home region, as are the three below. Newest first.
    pub fn recent_probes(&self) -> Vec<ProbeRecord> {
        self.home().launches.recent()
    }

    pub fn market(&self) -> Arc<Market> {
        self.home().cx.market.clone()
    }

    /// Cheap while nothing has changed.
    pub fn weights(&mut self) -> Arc<Weights> {
        let measurements = &mut self.regions[HOME.0].measurements;
        measurements.refresh_forecasts(self.clock.now());
        measurements.forecasts().published()
    }

    pub fn performance(&self) -> Arc<Performance> {
        self.home().measurements.performance().clone()
    }

    pub fn wants_benchmark(&self, instance_type: &TypeName) -> bool {
        benchmark::is_due(instance_type, &self.home().measurements, &self.home().cx)
    }

    /// `None` ends it.
    pub fn set_benchmark_pod_problem(&mut self, message: Option<String>) {
        self.regions[HOME.0].problems.update(ProblemKind::BenchmarkPod, message);
    }

    /// Of every region.
    pub fn report(&mut self) -> CapacityReport {
        let (now, limit) = (self.clock.now(), self.config().settings.probes.launch.daily_budget_usd);
        self.regions.iter_mut().for_each(|region| region.measurements.refresh_forecasts(now));
        let spending = self.budget.spending(limit, now);
        let report_of = |it: &RegionProbe| it.reporter().report(spending, self.stored.was_loaded());
        let mut report = report_of(self.home());
        self.regions[1..].iter().for_each(|other| report.add_region(other.cx.region(), report_of(other)));
        report
    }

    /// What has been measured since the last call, for the history.
    pub fn take_rows(&mut self) -> Vec<Row> {
        self.regions.iter_mut().flat_map(|region| region.measurements.take_rows()).collect()
    }

    fn indexes(&self) -> impl Iterator<Item = RegionIndex> + use<> {
        (0..self.regions.len()).map(RegionIndex)
    }

    /// For a region whose catalogue has just been read for the first time.
    fn begin_tasks(&mut self, at: RegionIndex) {
        let now = self.clock.now();
        // Only nodes are ever bought on demand.
        for task in Task::ALL.iter().filter(|task| at == HOME || **task != Task::OnDemandPrices) {
            self.schedule.at(task.at(at), now);
        }
        self.schedule.at(Task::Catalogue.at(at), now + price::CATALOGUE_EVERY);
    }

    fn run(&mut self, due: RegionTask) {
        self.schedule.take(due);
        let (at, now) = (due.region, self.clock.now());
        match due.task {
            Task::State => self.sync_state(),
            Task::Catalogue => self.call(at, Event::Price, |it, _| price::ask_catalogue(&it.cx)),
            Task::OnDemandPrices => self.call(at, Event::Price, |it, _| price::ask_on_demand(&it.cx)),
            Task::SpotPrices => {
                self.call(at, Event::Price, |it, _| it.prices.ask_spot(types_to_price(&it.cx), &it.cx))
            }
            Task::Scores => {
                self.call(at, Event::Scores, |it, shared| it.scores.ask(shared.allowance, &it.cx))
            }
            Task::Network => self.call(at, Event::Network, |it, _| it.network.resolve(&it.cx)),
            Task::Sweep => self.sweep(at, now),
            Task::Launch => {
                self.call(at, Event::Launch, |it, shared| {
                    launch::schedule_round(&it.launcher(shared.may_spend))
                });
                let due = self.targets(at).due(self.waiting_in(at));
                if !due.is_empty() {
                    self.regions[at.0].measurements.refresh_forecasts(now);
                }
                for probe in self.targets(at).choose(due) {
                    self.reserve(at, probe.cost, PaidProbe::Launch(probe));
                }
            }
            Task::Benchmark => {
                let is_waiting = self.waiting_in(at).any(|probe| matches!(probe, PaidProbe::Benchmark(_)));
                self.call(at, Event::Benchmark, |it, shared| {
                    it.benchmarks.round(is_waiting, &it.launcher(shared.may_spend), &it.measurements)
                });
            }
            Task::Upkeep => {
                self.schedule.at(due, now + UPKEEP_EVERY);
                let region = &mut self.regions[at.0];
                region.measurements.upkeep(&region.cx);
                if !self.budget.ledger().is_forfeited(now) {
                    region.problems.update(ProblemKind::DamagedState, None);
                }
                self.unprobed.retain(|_, evidence| {
                    evidence.forget_old(now);
                    !evidence.weights(now).zones.is_empty()
                });
            }
        }
    }

    fn handle(&mut self, at: RegionIndex, event: Event) {
        match event {
            Event::State(reply) => {
                let effects = self.handle_state(reply);
                self.apply(HOME, effects, Event::State);
            }
            Event::Price(reply) => {
                let had_catalogue = self.regions[at.0].has_catalogue();
                self.call(at, Event::Price, |it, _| it.prices.handle(reply, &mut it.cx.market));
                if !had_catalogue && self.regions[at.0].has_catalogue() {
                    self.begin_tasks(at);
                    if let Some(history) = self.history.clone() {
                        let read = recall::read(history, &self.regions[at.0].cx);
                        self.jobs.start(read.map(move |recalled| (at, Event::Recalled(recalled))));
                    }
                }
            }
            Event::Recalled(recalled) => {
                let region = &mut self.regions[at.0];
                region.measurements.recall(*recalled, &region.cx);
            }
            Event::Scores(reply) => {
                self.call(at, Event::Scores, |it, shared| it.scores.handle(reply, shared.allowance, &it.cx))
            }
            Event::Network(reply) => self.call(at, Event::Network, |it, _| it.network.handle(reply, &it.cx)),
            Event::Sweep(reply) => {
                let is_unlisted = reply.is_err();
                self.call(at, Event::Sweep, |it, _| it.sweeper.handle(reply, &it.cx));
                self.end_sweeps_if_done(at, is_unlisted);
            }
            Event::Launch(launch::Reply::Launched(attempt)) => {
                attempt.evidence().into_iter().for_each(|evidence| self.observe_in(at, evidence.into()));
                self.call(at, Event::Launch, |it, shared| {
                    it.launched(*attempt, shared.may_spend, shared.random)
                });
            }
            Event::Launch(launch::Reply::Withheld(place, reservation)) => {
                self.call(at, Event::Launch, |it, _| it.launches.withheld(&place, reservation))
            }
            Event::Launch(launch::Reply::Ended(place, outcome)) => {
                self.call(at, Event::Launch, |it, _| it.launches.ended(&place, outcome, it.cx.now()))
            }
            Event::Benchmark(reply) => self
                .call(at, Event::Benchmark, |it, shared| it.benchmarks.handle(reply, &it.cx, shared.random)),
        }
    }

    /// Calls a region's part and applies its effects. `event` addresses the replies of its jobs to it.
    fn call<R: 'static>(
        &mut self,
        at: RegionIndex,
        event: fn(R) -> Event,
        part: impl FnOnce(&mut RegionProbe, Shared) -> Effects<R>,
    ) {
        let may_spend = self.may_spend();
        let shared = Shared { random: &mut self.random, allowance: &mut self.allowance, may_spend };
        let effects = part(&mut self.regions[at.0], shared);
        self.apply(at, effects, event);
    }

    fn apply<R: 'static>(&mut self, at: RegionIndex, effects: Effects<R>, event: fn(R) -> Event) {
        let now = self.clock.now();
        for effect in effects {
            let region = &mut self.regions[at.0];
            match effect {
                Effect::Start(task, job) => {
                    task.into_iter().for_each(|task| self.schedule.begin(task.at(at)));
                    self.jobs.start(job.map(move |reply| (at, event(reply))));
                }
                Effect::Finish { task, succeeded, interval } => {
                    let wait = match self.schedule.finish(task.at(at), succeeded) {
                        0 => interval,
                        failures => backoff(FIRST_RETRY, interval, failures, &mut self.random),
                    };
                    self.schedule.no_later_than(task.at(at), now + wait);
                }
                Effect::Pause(task) => self.schedule.pause(task.at(at)),
                Effect::RunAt(task, moment) => self.schedule.at(task.at(at), moment),
                Effect::RunBy(task, moment) => self.schedule.no_later_than(task.at(at), moment),
                Effect::SetProblem(kind, message) => {
                    let message = region.labelled(message);
                    region.problems.update(kind, Some(message));
                }
                Effect::ClearProblem(kind) => region.problems.update(kind, None),
                Effect::Succeeded(kind) => _ = region.last_success.insert(kind, now),
                Effect::Observe(observation) => self.observe_in(at, observation),
                Effect::SaveSoon => self.save_soon(),
                Effect::CatalogueRead { changed } => {
                    region.launches.forget_unsupported();
                    if changed {
                        self.rescope();
                    }
                }
                Effect::SubnetFull(subnet) => {
                    self.call(at, Event::Network, |it, _| it.network.mark_full(&subnet, &it.cx))
                }
                Effect::Reserve(cost, probe) => _ = self.reserve(at, cost, probe),
                Effect::Launch(probe, reservation) => self.launch(at, probe, reservation),
                Effect::Settle(reservation, actual) => {
                    self.budget.ledger().settle(reservation, actual, now);
                    self.save_soon();
                }
                Effect::Correct(amount) => {
                    self.budget.ledger().correct(amount, now);
                    self.save_soon();
                }
                Effect::SpendEstimated => self.budget.ledger().mark_estimated(now),
                Effect::SpentAtLeast(spent) => {
                    region.listed_spending = Some((now, spent));
                    let day = |moment| Offset::UTC.to_datetime(moment).date();
                    let listed = self.regions.iter().filter_map(|it| it.listed_spending);
                    let of_today =
                        listed.filter(|(seen, _)| day(*seen) == day(now)).map(|(_, spent)| spent.0);
                    self.budget.ledger().raise_to(Usd(of_today.sum()), now);
                }
                // Until the state is read, it is not known how much of this was charged before.
                Effect::ChargeOvertime(running) if self.stored.was_loaded() => {
                    self.budget.ledger().charge_overtime(
                        (at != HOME).then(|| region.cx.region()),
                        &running,
                        now,
                    );
                    self.save_soon();
                }
                Effect::ChargeOvertime(_) => {}
                Effect::HoldLaunches(until) => region.holds.hold(until),
                Effect::LaunchFailed(offering, reason) => region.holds.launch_failed(&offering, reason, now),
                Effect::Track(change) => region.sweeper.track(change),
            }
        }
    }

    fn may_spend(&self) -> bool {
        self.stored.is_loaded() && !self.stored.is_read_only() && !self.is_stopping
    }

    /// The probes whose charge is not saved yet.
    fn waiting_in(&self, at: RegionIndex) -> impl Iterator<Item = &PaidProbe> {
        self.budget.waiting().filter(move |(region, _)| *region == at).map(|(_, probe)| probe)
    }

    /// Charges the budget, or says that it cannot. The probe is launched only once the charge is saved.
    pub(super) fn reserve(&mut self, at: RegionIndex, cost: Usd, probe: PaidProbe) -> bool {
        let (now, limit) = (self.clock.now(), self.config().settings.probes.launch.daily_budget_usd);
        let is_reserved = self.budget.reserve(cost, (at, probe), limit, now);
        if is_reserved {
            let other = (at != HOME).then(|| (self.regions[at.0].cx.region().clone(), now));
            self.budget.ledger().unswept.extend(other);
            self.schedule.no_later_than(Task::State.at(HOME), now);
        }
        is_reserved
    }

    fn launch(&mut self, at: RegionIndex, probe: PaidProbe, reservation: Reservation) {
        match probe {
            PaidProbe::Launch(probe) => self.call(at, Event::Launch, |it, shared| {
                let (launcher, launches, _) = it.launching(shared.may_spend);
                launches.launch(probe, reservation, &launcher, shared.random)
            }),
            PaidProbe::Benchmark(offering) => self.call(at, Event::Benchmark, |it, shared| {
                let (launcher, _, benchmarks) = it.launching(shared.may_spend);
                benchmarks.launch(offering, reservation, &launcher, shared.random)
            }),
        }
    }

    fn sweep(&mut self, at: RegionIndex, by: Timestamp) {
        let region = &self.regions[at.0];
        let is_unswept = self.budget.ledger().unswept.contains_key(region.cx.region());
        let settings = &self.config().settings;
        let is_wanted = (settings.probes.costs_money() || settings.provisioner.enabled)
            && !self.stored.is_read_only()
            && (at == HOME || region.may_launch_again() || is_unswept);
        self.call(at, Event::Sweep, |it, _| it.sweeper.sweep(by, is_wanted, &it.cx));
    }

    fn config(&self) -> &Config {
        &self.home().cx.config
    }

    pub(super) fn home(&self) -> &RegionProbe {
        &self.regions[HOME.0]
    }

    pub(super) fn regions(&mut self) -> &mut [RegionProbe] {
        &mut self.regions
    }

    pub(super) fn allowance(&mut self) -> &mut Allowance {
        &mut self.allowance
    }

    pub(super) fn keep_to(&mut self, arch: Option<Arch>) {
        self.arch = arch;
        self.rescope();
    }

    pub(super) fn targets(&self, at: RegionIndex) -> Targets<'_> {
        self.regions[at.0].targets(self.may_spend())
    }
}
