//! Spot offerings in the order of their expected cost for a unit of work.

use std::{ops::RangeInclusive, sync::Arc};

use itertools::Itertools;
use spotlevel_core::model::{
    Arch, CapacityType, ImageFamily, InstanceType, Offering, Outlook, Performance, QuotaClass, RegionName,
    UsdPerHour, WorkMix, WorkRate, ZoneName, modelled_price,
};

use crate::probe::RegionOutlook;

/// Smaller nodes spend too much on overhead, and larger ones make a zone's share coarse.
const USUAL_VCPUS: RangeInclusive<u32> = 4..=16;
/// Costs that differ only by rounding are equal.
const COST_STEP: f64 = 1e-6;

/// The types that a user would consider.
#[derive(Clone, Debug)]
pub struct Wanted {
    pub vcpus: RangeInclusive<u32>,
    pub arch: Option<Arch>,
}

impl Wanted {
    /// As in the planner, burstable, bare-metal and accelerated types are not for pods at large.
    /// The special families with a Spot quota of their own are left out too.
    pub fn admits(&self, it: &InstanceType) -> bool {
        it.supports_spot
            && it.is_ordinary()
            && !it.burstable
            && it.name.quota_class() == QuotaClass::Standard
            && ImageFamily::Al2023.boots_on(it)
            && self.vcpus.contains(&it.vcpus)
            && self.arch.is_none_or(|arch| it.arch == arch)
    }
}

#[derive(Clone, Debug)]
pub struct Ranked {
    pub region: RegionName,
    pub zone: ZoneName,
    pub instance_type: Arc<InstanceType>,
    pub price: UsdPerHour,
    pub is_modelled: bool,
    pub work: WorkRate,
    pub outlook: Outlook,
    /// Of the profiles that its outlook rests on.
    pub scores: Vec<u8>,
}

/// Best first. A modelled market is priced by formula, alike in every zone; in any other, an unpriced offering is left out.
pub fn rank(regions: &[RegionOutlook], performance: &Performance, wanted: &Wanted) -> Vec<Ranked> {
    let mut ranked = Vec::new();
    for RegionOutlook { market, weights, scores, profiles, .. } in regions {
        let catalogue = &market.catalogue;
        let zones = catalogue.zones.values().filter(|zone| !zone.local).map(|zone| &zone.name).collect_vec();
        for (it, zone) in catalogue.types.values().filter(|it| wanted.admits(it)).cartesian_product(zones) {
            let price = match market.modelled {
                true => Some(modelled_price(it, CapacityType::Spot)),
                false => market.price(&Offering::spot(zone, &it.name)),
            };
            let Some(price) = price.filter(|_| catalogue.offers(zone, &it.name)) else { continue };
            let here =
                scores.iter().filter(|row| row.zone == *zone && row.arch == it.arch && row.score.is_some());
            let (own, others): (Vec<_>, Vec<_>) = here.partition(|row| {
                profiles.iter().any(|profile| profile.name == row.profile && profile.types.contains(&it.name))
            });
            ranked.push(Ranked {
                region: catalogue.region.clone(),
                zone: zone.clone(),
                instance_type: it.clone(),
                price,
                is_modelled: market.modelled,
                work: performance.of(it, &WorkMix::default()),
                outlook: weights.offering(zone, it),
                scores: if own.is_empty() { others } else { own }
                    .iter()
                    .filter_map(|row| row.score)
                    .collect(),
            });
        }
    }
    ranked.sort_by_cached_key(|it| {
        let InstanceType { name, vcpus, .. } = it.instance_type.as_ref();
        (in_steps(it.cost()), oddness_of_size(*vcpus), *vcpus, name.clone(), it.zone.clone())
    });
    ranked
}

pub(super) fn in_steps(cost: f64) -> u64 {
    (cost / COST_STEP).round() as u64
}

pub(super) fn oddness_of_size(vcpus: u32) -> u32 {
    vcpus.abs_diff(vcpus.clamp(*USUAL_VCPUS.start(), *USUAL_VCPUS.end()))
}

impl Ranked {
    fn price_per_vcpu(&self) -> f64 {
        self.price.0 / f64::from(self.instance_type.vcpus.max(1))
    }

    /// In dollars, for the work that a vCPU of the reference machine does in an hour.
    pub fn cost(&self) -> f64 {
        self.price_per_vcpu() / self.work.per_vcpu * self.outlook.cost_factor()
    }

    pub fn reason(&self) -> String {
        let price = format!(
            "{}${:.4} a vCPU",
            if self.is_modelled { "modelled " } else { "" },
            self.price_per_vcpu()
        );
        let speed = match self.work {
            WorkRate { per_vcpu, measured: true } => format!("speed {per_vcpu:.2}"),
            WorkRate { measured: false, .. } => "speed unmeasured".to_owned(),
        };
        let Outlook { launch_chance, reclaim_rate, at_risk, last_evidence, .. } = self.outlook;
        let basis = match self.scores.iter().minmax().into_option() {
            _ if last_evidence.is_some() => "from its launches".to_owned(),
            Some((least, most)) if least == most => format!("score {least}"),
            Some((least, most)) => format!("scores {least} to {most}"),
            None => "no score".to_owned(),
        };
        let risk = at_risk.map(|risk| format!(", at risk as {risk}")).unwrap_or_default();
        format!(
            "{price}, {speed}, launch chance {:.0}% ({basis}), {reclaim_rate:.3} reclaims an hour{risk}",
            launch_chance * 100.0
        )
    }
}
