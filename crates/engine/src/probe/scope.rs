//! Which zones, types and profiles the prober watches, given the config and what the region sells.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use spotlevel_config::{
    Config, Profile,
    profile::{self, DEFAULT_TARGET_VCPUS},
};
use spotlevel_core::{
    estimate::Estimator,
    model::{Arch, CapacityType, Catalogue, InstanceType, TypeName, TypeSubset, ZoneName, labels},
};

/// One for each architecture.
const FEWEST_PROFILES: usize = 2;

/// What narrows a region's profiles, unless they are the user's own.
#[derive(Clone, Copy, Default)]
pub struct Narrowing {
    /// The region's part of the day's score queries, where several share them.
    pub share: Option<usize>,
    pub arch: Option<Arch>,
}

#[derive(Clone, Default)]
pub struct Scope {
    /// As in [`Narrowing`].
    pub share: Option<usize>,
    /// Of types that the region offers.
    pub profiles: Vec<Profile>,
    /// The profiles came from the pools, so any query over the pools' types would do as well.
    pub derived: bool,
    /// The Spot types that may be launched.
    pub candidates: BTreeMap<(ZoneName, Arch), BTreeSet<TypeName>>,
    /// The zones that sell a profile's types, and that the pools do not use for its architecture.
    pub left_out: BTreeSet<(ZoneName, Arch)>,
    /// Those of each profile and balance group.
    pub subsets: BTreeMap<(ZoneName, Arch), BTreeMap<TypeSubset, BTreeSet<TypeName>>>,
    /// Those and every other type whose price matters.
    pub types: BTreeSet<TypeName>,
    pub problems: Vec<String>,
}

impl Scope {
    /// Gives each of its zones a weight.
    pub fn watch(&self, estimator: &mut Estimator) {
        for (place @ (zone, arch), types) in &self.candidates {
            estimator.watch(zone, *arch, types, &self.subsets[place]);
        }
    }

    pub fn new(config: &Config, catalogue: &Catalogue, narrowing: Narrowing) -> Self {
        let mut scope = Self { share: narrowing.share, ..Self::default() };
        let offered = catalogue.types.values().map(AsRef::as_ref).filter(|it| it.supports_spot).collect_vec();
        let allowed = scope.add_pools(config, catalogue, &offered);
        scope.choose_profiles(config, &allowed, &offered);
        if config.profiles.is_empty() {
            scope.profiles.retain(|it| narrowing.arch.is_none_or(|arch| it.arch == arch));
            scope.profiles.truncate(narrowing.share.map_or(usize::MAX, |share| share.max(FEWEST_PROFILES)));
        }

        let pool_zones: BTreeSet<_> = scope.candidates.keys().map(|(zone, _)| zone.clone()).collect();
        let named = if pool_zones.is_empty() { &config.settings.cluster.zones } else { &pool_zones };
        let zones = catalogue.zones.values();
        let zones =
            zones.filter(|zone| if named.is_empty() { !zone.local } else { named.contains(&zone.name) });
        for (zone, profile) in zones.cartesian_product(&scope.profiles).filter(|_| !scope.derived) {
            let types = profile.types.iter().filter(|name| catalogue.offers(&zone.name, name));
            scope.candidates.entry((zone.name.clone(), profile.arch)).or_default().extend(types.cloned());
        }
        for place @ (zone, arch) in scope.candidates.keys() {
            let subsets = scope.subsets.entry(place.clone()).or_default();
            for profile in scope.profiles.iter().filter(|profile| profile.arch == *arch) {
                let types = profile.types.iter().filter(|name| catalogue.offers(zone, name));
                subsets.insert(TypeSubset::Profile(profile.name.clone()), types.cloned().collect());
            }
        }
        let ordinary = catalogue.zones.values().filter(|zone| !zone.local && !pool_zones.is_empty());
        for (zone, profile) in ordinary.cartesian_product(&scope.profiles) {
            let place = (zone.name.clone(), profile.arch);
            if !scope.candidates.contains_key(&place)
                && profile.types.iter().any(|it| catalogue.offers(&zone.name, it))
            {
                scope.left_out.insert(place);
            }
        }
        scope.types.extend(scope.profiles.iter().flat_map(|profile| profile.types.iter().cloned()));
        scope
    }

    /// Gives the types that some Spot pool may launch.
    fn add_pools<'a>(
        &mut self,
        config: &Config,
        catalogue: &Catalogue,
        offered: &[&'a InstanceType],
    ) -> Vec<&'a InstanceType> {
        let pools = config.pools.iter().filter(|pool| pool.capacity_types().contains(&CapacityType::Spot));
        let labelled =
            std::cell::LazyCell::new(|| offered.iter().map(|it| (*it, labels::of_type(it))).collect_vec());
        let mut allowed = BTreeMap::new();
        for pool in pools {
            let group = TypeSubset::Group(pool.group());
            let requirements = pool.requirements_on(labels::Origin::Type).collect_vec();
            let permitted =
                labelled.iter().filter(|(_, labels)| requirements.iter().all(|it| it.matches(labels)));
            let mut types = permitted.map(|(it, _)| *it).collect_vec();
            types.retain(|it| pool.type_patterns.iter().all(|pattern| pattern.permits(&it.name)));
            self.types.extend(types.iter().map(|it| it.name.clone()));
            // A pool that merely fails to rule out GPUs and bare metal does not run on them.
            if types.iter().any(|it| it.is_ordinary()) {
                types.retain(|it| it.is_ordinary());
            }
            for (zone, it) in pool.zones(catalogue).collect_vec().into_iter().cartesian_product(types) {
                if catalogue.offers(&zone.name, &it.name) {
                    self.candidates.entry((zone.name.clone(), it.arch)).or_default().insert(it.name.clone());
                    let subsets = self.subsets.entry((zone.name.clone(), it.arch)).or_default();
                    subsets.entry(group.clone()).or_default().insert(it.name.clone());
                    allowed.insert(it.name.clone(), it);
                }
            }
        }
        allowed.into_values().collect()
    }

    fn choose_profiles(&mut self, config: &Config, allowed: &[&InstanceType], offered: &[&InstanceType]) {
        let target = config.settings.probes.target_vcpus;
        let own = !config.profiles.is_empty();
        self.derived = !own && !allowed.is_empty();
        let profiles = if own {
            config.profiles.clone()
        } else if self.derived {
            profile::derive(allowed, target.unwrap_or(DEFAULT_TARGET_VCPUS))
        } else {
            let at_scale =
                |it: &Profile| Profile { target_vcpus: target.unwrap_or(it.target_vcpus), ..it.clone() };
            profile::built_in().iter().map(at_scale).collect()
        };
        for mut profile in profiles {
            let sold = |name: &TypeName| offered.iter().any(|it| it.name == *name && it.arch == profile.arch);
            let (kept, missing): (BTreeSet<_>, BTreeSet<_>) = profile.types.iter().cloned().partition(sold);
            profile.types = kept;
            if own && !missing.is_empty() {
                self.problems.push(format!(
                    "profile {} lists {}, which this region does not sell as {} Spot; correct or remove them",
                    profile.name,
                    missing.iter().join(", "),
                    profile.arch,
                ));
            }
            if !own {
                profile.widen(offered);
            }
            if own || !profile.types.is_empty() {
                self.profiles.push(profile);
            }
        }
    }
}
