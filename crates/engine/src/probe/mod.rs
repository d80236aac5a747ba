//! The prober: scores, prices, and launch and benchmark probes, kept as live weights.
//!
//! It is one state machine. The [`Agenda`] says which [`Task`] is due, a task starts a job, and the job's answer
//! comes back as an [`Event`]. Each probe has its own file, with both halves of that.

mod agenda;
mod benchmark;
mod counters;
mod forecast;
mod instances;
mod launch;
mod lifecycle;
mod network;
mod price;
mod problems;
mod report;
mod reporting;
mod scope;
mod score;
mod spend;
mod survey;
mod sweep;
mod targets;
mod verdict;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use agenda::{Agenda, Task};
pub use benchmark::{ScriptFailure, read_console};
use jiff::Timestamp;
use problems::{Concern, Problems};
pub use report::{
    CapacityReport, Forecast, HardwareRow, OfferingRow, ProbeKind, ProbeRecord, ProfileRow, ScoreState,
    WeightRow,
};
use scope::Scope;
use spotlevel_config::Config;
use spotlevel_core::{
    Random,
    model::{
        Arch, Catalogue, Evidence, Market, Offering, OnDemandPrices, Performance, QuotaClass, ResolvedClass,
        Revision, SpotPrices, Tags, TypeName, Weights, ZoneName,
    },
};
pub use survey::Survey;
pub use verdict::verdict;

use crate::{
    clock::{Clock, backoff},
    cloud::{Cloud, CloudResult, Instance},
    jobs::Jobs,
    state::{Document, Loaded, Store, StoreError},
};

const FIRST_RETRY: Duration = Duration::from_secs(10);

/// What the cluster is doing, so that probes go where they teach most and keep out of the way.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Activity {
    /// Running Spot nodes, anyone's.
    pub live_spot: BTreeMap<Offering, u32>,
    /// Zones below their share, which the next launch will want.
    pub wanted: BTreeSet<(ZoneName, Arch)>,
    /// Real launches are under way, and need the API rate and the quota.
    pub launching: bool,
    pub spot_quota_hit: BTreeSet<QuotaClass>,
    pub excluded_zones: BTreeSet<ZoneName>,
    pub paused: bool,
}

/// A finished job.
enum Event {
    Loaded(Result<Box<Loaded>, StoreError>),
    Saved(Result<Option<Revision>, StoreError>),
    Catalogue(CloudResult<Catalogue>),
    SpotPrices(CloudResult<SpotPrices>),
    OnDemandPrices(CloudResult<OnDemandPrices>),
    Scores(score::Answers),
    Network(Vec<CloudResult<(ResolvedClass, Tags)>>),
    Swept(CloudResult<Vec<Instance>>),
    Launched(Box<launch::Attempt>),
    Ended((ZoneName, Arch), CloudResult<()>),
    Benchmark(Box<benchmark::Progress>),
}

/// Exists only on the leader. Dropping it stops all of its calls.
pub struct Prober {
    config: Arc<Config>,
    cloud: Arc<dyn Cloud>,
    store: Store,
    clock: Clock,
    random: Random,
    agenda: Agenda,
    jobs: Jobs<Event>,

    activity: Activity,
    scope: Scope,
    market: Arc<Market>,
    /// The types that Spot prices were last asked for.
    priced: BTreeSet<TypeName>,
    performance: Arc<Performance>,
    /// All that outlasts a restart.
    learned: Document,
    forecast: forecast::Forecasts,

    scores: score::Scores,
    network: network::Network,
    spending: spend::Spending,
    launches: launch::Launches,
    benchmarks: benchmark::Benchmarks,
    sweeper: sweep::Sweeper,

    counters: counters::Counters,
    last_success: BTreeMap<ProbeKind, Timestamp>,
    problems: Problems,
}

impl Prober {
    fn new(
        config: Arc<Config>,
        cloud: Arc<dyn Cloud>,
        store: Store,
        clock: Clock,
        random: Random,
        catalogue: Catalogue,
    ) -> Self {
        let modelled = clock.is_virtual();
        let mut prober = Self {
            config,
            cloud,
            store,
            clock,
            random,
            agenda: Agenda::default(),
            jobs: Jobs::default(),
            activity: Activity::default(),
            scope: Scope::default(),
            market: Arc::new(Market { catalogue: Arc::new(catalogue), modelled, ..Market::default() }),
            priced: BTreeSet::new(),
            performance: Arc::default(),
            learned: Document::default(),
            forecast: forecast::Forecasts::default(),
            scores: score::Scores::default(),
            network: network::Network::default(),
            spending: spend::Spending::default(),
            launches: launch::Launches::default(),
            benchmarks: benchmark::Benchmarks::default(),
            sweeper: sweep::Sweeper::default(),
            counters: counters::Counters::default(),
            last_success: BTreeMap::new(),
            problems: Problems::default(),
        };
        for task in Task::ALL {
            prober.agenda.at(*task, clock.now());
        }
        prober.agenda.at(Task::Catalogue, clock.now() + price::CATALOGUE_EVERY);
        prober.rescope();
        prober.refresh_performance();
        prober
    }

    /// Waits for the next timer or finished call, and acts on it. Safe to cancel.
    pub async fn step(&mut self) {
        let (due, task) = self.agenda.next().unwrap_or((self.clock.now() + FIRST_RETRY, Task::Upkeep));
        tokio::select! {
            biased;
            event = self.jobs.next() => self.handle(event),
            () = self.clock.sleep_until(due) => self.run(task),
        }
    }

    fn run(&mut self, task: Task) {
        self.agenda.take(task);
        match task {
            Task::State => self.sync_state(),
            Task::Catalogue => self.ask_catalogue(),
            Task::SpotPrices => self.ask_spot_prices(),
            Task::OnDemandPrices => self.ask_on_demand_prices(),
            Task::Scores => self.ask_scores(),
            Task::Network => self.ask_network(),
            Task::Sweep => self.sweep(self.clock.now()),
            Task::Launch => self.launch_round(),
            Task::Benchmark => self.benchmark_round(),
            Task::Upkeep => self.upkeep(),
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Loaded(outcome) => self.got_state(outcome),
            Event::Saved(outcome) => self.saved_state(outcome),
            Event::Catalogue(answer) => self.got_catalogue(answer),
            Event::SpotPrices(answer) => self.got_spot_prices(answer),
            Event::OnDemandPrices(answer) => self.got_on_demand_prices(answer),
            Event::Scores(answers) => self.got_scores(answers),
            Event::Network(answers) => self.got_network(answers),
            Event::Swept(outcome) => self.swept(outcome),
            Event::Launched(attempt) => self.launched(*attempt),
            Event::Ended(place, outcome) => self.ended(&place, outcome),
            Event::Benchmark(progress) => self.benchmark_progressed(*progress),
        }
    }

    pub fn reconfigure(&mut self, config: Arc<Config>) {
        if config.settings.probes != self.config.settings.probes {
            self.benchmarks.holds = benchmark::Holds::default();
        }
        self.config = config;
        self.rescope();
        self.refresh_performance();
        let now = self.clock.now();
        let unaffected = [Task::State, Task::Catalogue, Task::OnDemandPrices, Task::Upkeep];
        for task in Task::ALL.iter().filter(|task| !unaffected.contains(task)) {
            self.agenda.at(*task, now);
        }
    }

    pub fn observe(&mut self, evidence: Evidence) {
        let Some(arch) = self.arch_of(&evidence.offering().instance_type) else { return };
        let now = self.clock.now();
        self.counters.count(&evidence, arch, now);
        if let Evidence::Launch { offering, failure: Some(failure), .. } = &evidence {
            self.spending.give_way(offering, *failure, now);
        }
        if self.learned.evidence.observe(&evidence, arch, now) {
            self.evidence_changed();
        }
        // One reclaim may be the first of a whole zone's, which is worth knowing before its replacement launches.
        if matches!(evidence, Evidence::Reclaimed(_)) {
            self.agenda.no_later_than(Task::Launch, now);
        }
    }

    pub fn set_activity(&mut self, activity: Activity) {
        let now = self.clock.now();
        if activity.live_spot != self.activity.live_spot {
            let types = &self.market.catalogue.types;
            let live = activity.live_spot.iter();
            let live = live.filter_map(|(it, nodes)| Some((it, types.get(&it.instance_type)?.arch, *nodes)));
            self.learned.evidence.set_live(live, now);
            if activity.live_spot.keys().any(|offering| !self.priced.contains(&offering.instance_type)) {
                self.agenda.no_later_than(Task::SpotPrices, now + FIRST_RETRY);
            }
        }
        self.activity = activity;
    }

    pub fn market(&self) -> Arc<Market> {
        self.market.clone()
    }

    /// Cheap while nothing has changed.
    pub fn weights(&mut self) -> Arc<Weights> {
        self.refresh_forecast();
        self.forecast.published.clone()
    }

    pub fn performance(&self) -> Arc<Performance> {
        self.performance.clone()
    }

    fn rescope(&mut self) {
        self.scope = Scope::new(&self.config, &self.market.catalogue);
        for ((zone, arch), types) in &self.scope.candidates {
            self.learned.evidence.watch(zone, *arch, types.len());
        }
        for problem in &self.scope.problems {
            tracing::warn!("{problem}");
        }
        self.evidence_changed();
    }

    fn refresh_performance(&mut self) {
        let performance = self.config.performance.with_learned(self.learned.benchmarks.measurements());
        if *self.performance != performance {
            self.performance = Arc::new(performance);
        }
    }

    fn arch_of(&self, instance_type: &TypeName) -> Option<Arch> {
        self.market.catalogue.types.get(instance_type).map(|it| it.arch)
    }

    fn succeeded(&mut self, kind: ProbeKind) {
        self.last_success.insert(kind, self.clock.now());
    }

    fn begin(&mut self, task: Task, job: impl Future<Output = Event> + Send + 'static) {
        self.agenda.begin(task);
        self.jobs.start(job);
    }

    /// Ends a task's run, and shows its failure as a problem.
    fn conclude<T>(&mut self, task: Task, outcome: CloudResult<T>, interval: Duration) -> Option<T> {
        self.reschedule(task, outcome.is_ok(), interval);
        let problem = outcome.as_ref().err().map(|error| format!("no {task}: {}", error.with_fix()));
        self.problems.update(Concern::Task(task), problem);
        outcome.ok()
    }

    /// Gives how many times in a row the task has failed.
    fn reschedule(&mut self, task: Task, succeeded: bool, interval: Duration) -> u32 {
        let failures = self.agenda.finish(task, succeeded);
        let wait =
            if succeeded { interval } else { backoff(FIRST_RETRY, interval, failures, &mut self.random) };
        self.agenda.no_later_than(task, self.clock.now() + wait);
        failures
    }

    /// Handles finished jobs, and starts no task.
    async fn work_while(&mut self, is_busy: impl Fn(&Self) -> bool) {
        while is_busy(self) {
            let event = self.jobs.next().await;
            self.handle(event);
        }
    }

    async fn finish(&mut self, tasks: &[Task]) {
        self.work_while(|prober| tasks.iter().any(|task| prober.agenda.is_running(*task))).await;
    }
}
