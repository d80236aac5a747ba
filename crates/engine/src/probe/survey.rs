//! One round of probes, in stages that a command can narrate.

use std::{collections::BTreeSet, sync::Arc};

use itertools::Itertools;
use spotlevel_config::{
    Config, Profile,
    profile::{DEFAULT_TARGET_VCPUS, across_families, check_variety, oddness},
};
use spotlevel_core::{
    Random,
    estimate::TYPES_FOR_SHORTAGE,
    model::{Arch, InstanceType, Offering, TypeName, Usd},
};

use super::{
    CapacityReport, Concern, Prober, Task,
    launch::LaunchProbe,
    lifecycle::first_catalogue,
    spend::{Purchase, SAVE_ATTEMPTS},
    targets::Motive,
};
use crate::{
    clock::Clock,
    cloud::{Cloud, CloudError},
    state::Store,
};

pub struct Survey {
    prober: Prober,
    planned: Vec<LaunchProbe>,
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
        let prober = Prober::new(Arc::new(config), cloud, store, clock, random, catalogue);
        Ok(Self { prober, planned: Vec::new() })
    }

    /// Scores these types in place of any profile, as one group for each architecture.
    pub fn focus_on(&mut self, types: &BTreeSet<TypeName>) -> Result<(), String> {
        let catalogue = &self.prober.market.catalogue;
        let sold = || catalogue.types.values().filter(|it| it.supports_spot);
        if let Some(unknown) = types.iter().find(|name| !sold().any(|it| it.name == **name)) {
            let nearest =
                sold().min_by_key(|it| strsim::damerau_levenshtein(it.name.as_str(), unknown.as_str()));
            let hint = nearest.map(|it| format!("; the nearest name is {}", it.name)).unwrap_or_default();
            return Err(format!("{} does not sell {unknown:?} as Spot{hint}", catalogue.region));
        }
        let mut config = Config { profiles: Vec::new(), ..(*self.prober.config).clone() };
        let target_vcpus = config.settings.probes.target_vcpus.unwrap_or(DEFAULT_TARGET_VCPUS);
        for &arch in Arch::ALL {
            let types: BTreeSet<_> =
                types.iter().filter(|it| self.prober.arch_of(it) == Some(arch)).cloned().collect();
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

    pub fn profiles(&self) -> &[Profile] {
        &self.prober.scope.profiles
    }

    /// Asks for scores and prices. Gives the error of the scores, if it left none at all.
    pub async fn look(&mut self) -> Option<CloudError> {
        self.prober.take_first_look().await;
        let scored = self.prober.report().zones.iter().any(|row| row.score.is_some());
        self.prober.scores.error.clone().filter(|_| !scored)
    }

    /// Gives how many probes `launch` would make and the most that they cost, or why it can make none.
    pub async fn plan_launches(&mut self) -> Result<(usize, Usd), String> {
        let prober = &mut self.prober;
        prober.run(Task::Network);
        prober.run(Task::Sweep);
        prober.save_now().await;
        prober.finish(&[Task::Network, Task::Sweep]).await;
        self.planned = prober.survey_probes();
        if self.planned.is_empty() {
            let concerns = [Task::State, Task::Sweep, Task::Network].map(Concern::Task);
            let cause =
                concerns.into_iter().chain([Concern::NoSubnet]).find_map(|it| prober.problems.get(it));
            return Err(cause.map_or("no zone with a subnet offers these types", String::as_str).to_owned());
        }
        Ok((self.planned.len(), Usd(self.planned.iter().map(|probe| probe.cost.0).sum())))
    }

    /// Tells `progress` how many probes are still under way. Gives how many the budget could not pay for.
    pub async fn launch(&mut self, progress: impl Fn(usize)) -> usize {
        let mut unpaid = 0;
        for _ in 0..SAVE_ATTEMPTS {
            unpaid = 0;
            for probe in self.planned.drain(..) {
                unpaid += usize::from(!self.prober.reserve(probe.cost, Purchase::Launch(probe)));
            }
            if self.prober.sync_now().await {
                break;
            }
            // The probes went with their unsaved charges, and are bought anew from what the store says is left.
            if !self.prober.sync_now().await {
                break;
            }
            self.planned = self.prober.survey_probes();
        }
        let is_busy = |prober: &Prober| {
            progress(prober.launches.in_flight());
            prober.launches.in_flight() > 0
        };
        self.prober.work_while(is_busy).await;
        unpaid
    }

    /// The report's hardware rows are those of the profiles' types.
    pub async fn close(mut self) -> CapacityReport {
        let types: BTreeSet<_> = self.profiles().iter().flat_map(|profile| &profile.types).collect();
        let hardware = types.into_iter().filter_map(|name| self.prober.hardware_row(name)).collect();
        let report = CapacityReport { hardware, ..self.prober.report() };
        self.prober.stop().await;
        report
    }
}

impl Prober {
    /// One probe for each zone and profile; or for each type, where the user listed the types.
    fn survey_probes(&self) -> Vec<LaunchProbe> {
        let instances = self.config.settings.probes.launch.instances;
        let mut probes = Vec::new();
        for ((zone, arch), candidates) in &self.scope.candidates {
            let profiles = self.scope.profiles.iter().filter(|profile| profile.arch == *arch);
            for profile in profiles.filter(|_| self.network.reaches(zone, instances)) {
                let names = profile.types.intersection(candidates);
                let names = names.filter(|name| self.can_probe(&Offering::spot(zone, name)));
                let types = names.filter_map(|name| self.market.catalogue.types.get(name)).map(AsRef::as_ref);
                let types = types.sorted_by_key(|it: &&InstanceType| (oddness(it), it.vcpus));
                let lists: Vec<Vec<_>> = if self.config.profiles.is_empty() {
                    vec![across_families(types, TYPES_FOR_SHORTAGE + 1)]
                } else {
                    types.map(|it| vec![it]).collect()
                };
                for list in lists {
                    let names = list.into_iter().map(|it| it.name.clone()).collect();
                    probes.extend(self.launch_probe(zone, *arch, names, Motive::Asked));
                }
            }
        }
        probes
    }
}
