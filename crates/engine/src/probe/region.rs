//! The parts that each probed region has to itself.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use spotlevel_config::Config;
use spotlevel_core::{
    Random,
    model::{Catalogue, Market, Usd},
};

use super::{
    Activity, Context, Effects, Launcher, Measurements, ProbeGate, ProbeKind,
    benchmark::BenchmarkProbes,
    launch::{self, Attempt, LaunchProbes},
    launcher::LaunchHolds,
    network::Network,
    price::PriceProbes,
    problems::Problems,
    reporting::Reporter,
    scope::{Narrowing, Scope},
    score::ScoreProbes,
    sweep::Sweeper,
    targets::Targets,
};
use crate::{
    clock::Clock,
    cloud::Cloud,
    status::{self, Problem},
};

pub struct RegionProbe {
    pub cx: Context,
    pub measurements: Measurements,
    pub prices: PriceProbes,
    pub scores: ScoreProbes,
    pub launches: LaunchProbes,
    pub benchmarks: BenchmarkProbes,
    pub network: Network,
    pub holds: LaunchHolds,
    pub sweeper: Sweeper,
    pub problems: Problems,
    pub last_success: BTreeMap<ProbeKind, Timestamp>,
    /// What the probes that its first sweep listed have cost, and when that was.
    pub listed_spending: Option<(Timestamp, Usd)>,
}

impl RegionProbe {
    pub fn new(
        config: Arc<Config>,
        is_home: bool,
        cloud: Arc<dyn Cloud>,
        clock: Clock,
        catalogue: Catalogue,
    ) -> Self {
        let market =
            Market { catalogue: Arc::new(catalogue), modelled: clock.is_virtual(), ..Market::default() };
        Self {
            cx: Context {
                config,
                is_home,
                cloud,
                clock,
                activity: Activity::default(),
                gate: ProbeGate::default(),
                scope: Scope::default(),
                market: Arc::new(market),
            },
            measurements: Measurements::default(),
            prices: PriceProbes::default(),
            scores: ScoreProbes::default(),
            launches: LaunchProbes::default(),
            benchmarks: BenchmarkProbes::default(),
            network: Network::default(),
            holds: LaunchHolds::default(),
            sweeper: Sweeper::default(),
            problems: Problems::default(),
            last_success: BTreeMap::new(),
            listed_spending: None,
        }
    }

    pub fn has_catalogue(&self) -> bool {
        self.cx.is_home || !self.cx.market.catalogue.zones.is_empty()
    }

    /// Another region's messages say which it is.
    pub fn labelled(&self, message: String) -> String {
        if self.cx.is_home { message } else { format!("{}: {message}", self.cx.region()) }
    }

    pub fn rescope(&mut self, narrowing: Narrowing) {
        if !self.has_catalogue() {
            return;
        }
        let mut scope = Scope::new(&self.cx.config, &self.cx.market.catalogue, narrowing);
        scope.problems = scope.problems.into_iter().map(|it| self.labelled(it)).collect();
        for problem in scope.problems.iter().filter(|it| !self.cx.scope.problems.contains(it)) {
            tracing::warn!("{problem}");
        }
        self.cx.scope = scope;
        self.measurements.configure(&self.cx);
    }

    pub fn set_activity(&mut self, activity: Activity) {
        self.cx.gate.set(activity.paused, activity.excluded_zones.clone());
        self.cx.activity = activity;
    }

    pub fn typed_problems(&self) -> impl Iterator<Item = Problem> {
        let of_profiles = self.cx.scope.problems.iter().map(|it| status::ProblemKind::Scores.because(it));
        of_profiles.chain(self.problems.typed())
    }

    /// `may_spend` says that charges can be saved, and that the prober is not stopping.
    pub fn launcher(&self, may_spend: bool) -> Launcher<'_> {
        let Self { cx, network, holds, sweeper, .. } = self;
        Launcher { cx, network, holds, is_ready: may_spend && sweeper.is_clear() }
    }

    /// The launcher, beside the parts that launch with it.
    pub fn launching(&mut self, may_spend: bool) -> (Launcher<'_>, &mut LaunchProbes, &mut BenchmarkProbes) {
        let Self { cx, network, holds, sweeper, launches, benchmarks, .. } = self;
        (Launcher { cx, network, holds, is_ready: may_spend && sweeper.is_clear() }, launches, benchmarks)
    }

    pub fn launched(
        &mut self,
        attempt: Attempt,
        may_spend: bool,
        random: &mut Random,
    ) -> Effects<launch::Reply> {
        let (launcher, launches, _) = self.launching(may_spend);
        launches.launched(attempt, &launcher, random)
    }

    /// For a region other than the cluster's.
    pub fn may_launch_again(&self) -> bool {
        let probes = &self.cx.config.settings.probes;
        probes.launch.enabled && probes.regions.contains(self.cx.region())
    }

    pub fn has_left_nothing(&self) -> bool {
        self.sweeper.has_left_nothing() && !self.is_launching()
    }

    pub fn is_launching(&self) -> bool {
        !self.launches.in_progress().is_empty()
    }

    pub fn targets(&self, may_spend: bool) -> Targets<'_> {
        let Self { cx, launches, measurements, .. } = self;
        Targets { cx, launcher: self.launcher(may_spend), launches, measurements }
    }

    pub fn reporter(&self) -> Reporter<'_> {
        let Self { cx, measurements, scores, launches, sweeper, last_success, problems, .. } = self;
        Reporter { cx, measurements, scores, launches, sweeper, last_success, problems }
    }
}
