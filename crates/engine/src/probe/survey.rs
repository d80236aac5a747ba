//! One round of probes, in stages that a command can narrate.

use std::{collections::BTreeSet, sync::Arc};

use spotlevel_config::{
    Config, Profile,
    profile::{DEFAULT_TARGET_VCPUS, check_variety},
};
use spotlevel_core::{
    Random,
    model::{Arch, Catalogue, InstanceType, Market, Performance, TypeName, Usd, Weights},
};

use super::{
    AskedQuery, CapacityReport, LaunchProbe, PaidProbe, ProbeGate, Prober, ProblemKind, ProfileRow, Task,
    price::first_catalogue, schedule::HOME, stored::SAVE_ATTEMPTS,
};
use crate::{
    clock::Clock,
    cloud::{Cloud, CloudError},
    state::{Allowance, Store},
};

pub struct Survey {
    prober: Prober,
    planned: Vec<LaunchProbe>,
}

/// What a survey found in one region.
#[derive(Default)]
pub struct RegionOutlook {
    pub market: Arc<Market>,
    pub weights: Weights,
    pub scores: Vec<ProfileRow>,
    pub profiles: Vec<Profile>,
    /// Each names its region.
    pub problems: Vec<String>,
}

impl Survey {
    /// Reads the catalogue. Someone is waiting, so nothing is tried twice.
    pub async fn open(
        config: Config,
        cloud: Arc<dyn Cloud>,
        store: Store,
        clock: Clock,
        mut random: Random,
    ) -> Result<Self, CloudError> {
        let catalogue = first_catalogue(cloud.as_ref(), clock, &mut random, 1).await?;
        Ok(Self::new(config, cloud, catalogue, store, clock, random))
    }

    pub fn new(
        config: Config,
        cloud: Arc<dyn Cloud>,
        catalogue: Catalogue,
        store: Store,
        clock: Clock,
        random: Random,
    ) -> Self {
        Self {
            prober: Prober::new(Arc::new(config), cloud, store, clock, random, catalogue),
            planned: Vec::new(),
        }
    }

    /// Looks at one of the config's `probes.regions` too. No probe is launched there.
    pub fn add_region(&mut self, cloud: Arc<dyn Cloud>, catalogue: Catalogue) {
        self.prober.add_region(cloud, catalogue);
    }

    /// Prices every such type in the regions so far, and scores no other architecture than `arch`.
    pub fn consider(&mut self, arch: Option<Arch>, is_wanted: impl Fn(&InstanceType) -> bool) {
        self.prober.keep_to(arch);
        for region in self.prober.regions() {
            let types = region.cx.market.catalogue.types.values().filter(|it| is_wanted(it));
            region.prices.extra = types.map(|it| it.name.clone()).collect();
        }
    }

    /// For the caller to add the queries of earlier runs before `look`, and to keep this one's after it.
    pub fn allowance(&mut self) -> &mut Allowance {
        self.prober.allowance()
    }

    /// The queries that AWS answered in the home region.
    pub fn answered(&self) -> &[AskedQuery] {
        self.prober.home().scores.answered()
    }

    /// The scores of the home region's zones that the pools leave out.
    pub fn left_out(&self) -> Vec<ProfileRow> {
        let home = self.prober.home();
        home.reporter().profile_rows(home.cx.scope.left_out.iter(), home.cx.now())
    }

    pub fn performance(&self) -> Arc<Performance> {
        self.prober.performance()
    }

    pub fn outlooks(&mut self) -> Vec<RegionOutlook> {
        let outlooks = self.prober.regions().iter_mut().map(|it| {
            it.measurements.refresh_forecasts(it.cx.now());
            let label = if it.cx.is_home { format!("{}: ", it.cx.region()) } else { String::new() };
            RegionOutlook {
                market: it.cx.market.clone(),
                weights: it.measurements.forecasts().latest().clone(),
                scores: it.reporter().profile_rows(it.cx.scope.candidates.keys(), it.cx.now()),
                profiles: it.cx.scope.profiles.clone(),
                problems: it.typed_problems().map(|problem| format!("{label}{}", problem.message)).collect(),
            }
        });
        outlooks.collect()
    }

    /// Scores these types in place of any profile, as one group for each architecture.
    pub fn focus_on(&mut self, types: &BTreeSet<TypeName>) -> Result<(), String> {
        let catalogue = &self.prober.home().cx.market.catalogue;
        let sold = || catalogue.types.values().filter(|it| it.supports_spot);
        if let Some(unknown) = types.iter().find(|name| !sold().any(|it| it.name == **name)) {
            let nearest =
                sold().min_by_key(|it| strsim::damerau_levenshtein(it.name.as_str(), unknown.as_str()));
            let hint = nearest.map(|it| format!("; the nearest name is {}", it.name)).unwrap_or_default();
            return Err(format!("{} does not sell {unknown:?} as Spot{hint}", catalogue.region));
        }
        let mut config = Config { profiles: Vec::new(), ..(*self.prober.home().cx.config).clone() };
        let target_vcpus = config.settings.probes.target_vcpus.unwrap_or(DEFAULT_TARGET_VCPUS);
        for &arch in Arch::ALL {
            let types: BTreeSet<_> =
                types.iter().filter(|it| self.prober.home().cx.arch_of(it) == Some(arch)).cloned().collect();
            if !types.is_empty() {
                check_variety(&types).map_err(|cause| format!("for {arch}, that is {cause}"))?;
                config.profiles.push(Profile {
                    name: format!("{arch}-custom").into(),
                    arch,
                    target_vcpus,
                    types,
                });
            }
        }
        self.prober.reconfigure(Arc::new(config));
        Ok(())
    }

    /// For the caller to keep up with the brakes while probes launch.
    pub fn gate(&self) -> ProbeGate {
        self.prober.home().cx.gate.clone()
    }

    fn profiles(&self) -> &[Profile] {
        &self.prober.home().cx.scope.profiles
    }

    /// Asks for scores and prices. Gives the error of the scores, if it left none at all.
    pub async fn look(&mut self) -> Option<CloudError> {
        self.prober.take_first_look().await;
        let scored = self.prober.report().zones.iter().any(|row| row.score.is_some());
        self.prober.home().scores.error().cloned().filter(|_| !scored)
    }

    /// Gives how many probes `launch` would make and the most that they cost, or why it can make none.
    pub async fn plan_launches(&mut self) -> Result<(usize, Usd), String> {
        let prober = &mut self.prober;
        prober.prepare_launches().await;
        self.planned = prober.targets(HOME).survey();
        if self.planned.is_empty() {
            let kinds = [Task::State, Task::Sweep, Task::Network].map(ProblemKind::Task);
            let cause = kinds
                .into_iter()
                .chain([ProblemKind::NoSubnet])
                .find_map(|it| prober.home().problems.get(it));
            return Err(cause
                .map_or("every zone that offers these types is excluded or has no subnet", String::as_str)
                .to_owned());
        }
        Ok((self.planned.len(), Usd(self.planned.iter().map(|probe| probe.cost.0).sum())))
    }

    /// Tells `progress` how many probes are still under way. Gives how many the budget could not pay for.
    pub async fn launch(&mut self, progress: impl Fn(usize)) -> usize {
        let mut unpaid = 0;
        for _ in 0..SAVE_ATTEMPTS {
            unpaid = 0;
            for probe in self.planned.drain(..) {
                unpaid += usize::from(!self.prober.reserve(HOME, probe.cost, PaidProbe::Launch(probe)));
            }
            if self.prober.sync_now().await {
                break;
            }
            // The probes went with their unsaved charges, and are bought anew from what the store says is left.
            if !self.prober.sync_now().await {
                break;
            }
            self.planned = self.prober.targets(HOME).survey();
        }
        self.prober.finish_launches(progress).await;
        unpaid
    }

    /// The report's hardware rows are those of the profiles' types.
    pub async fn close(mut self) -> CapacityReport {
        let types: BTreeSet<_> = self.profiles().iter().flat_map(|profile| &profile.types).collect();
        let hardware =
            types.into_iter().filter_map(|name| self.prober.home().reporter().hardware_row(name)).collect();
        let mut report = CapacityReport { hardware, ..self.prober.report() };
        // The others are known from the stored state, and this survey did not try them.
        report.offerings.retain(|row| !row.attempts.is_empty());
        self.prober.stop().await;
        report
    }
}
