//! How far from level a group is. Consolidation and rebalancing share this one measure, so they cannot undo each other.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{
    model::{Arch, GroupName, ZoneName},
    plan::Balance,
};

/// Absorbs the rounding of shares such as a third.
const SLACK: f64 = 1e-6;

/// Over the zones that have a share.
#[derive(Clone, Default)]
pub struct Imbalance {
    /// vCPUs above the zone's share, or below it where negative.
    pub excess: BTreeMap<ZoneName, f64>,
    pub total: f64,
    pub one_node: f64,
}

impl Imbalance {
    fn new(balance: &Balance) -> Self {
        let shared = balance.zones.iter().filter(|(_, load)| load.share > 0.0);
        let vcpus =
            shared.map(|(zone, load)| (zone, load.share, f64::from(load.own_vcpus + load.other_vcpus)));
        let total: f64 = vcpus.clone().map(|(.., vcpus)| vcpus).sum();
        let excess = vcpus.map(|(zone, share, vcpus)| (zone.clone(), vcpus - share * total)).collect();
        Self { excess, total, one_node: balance.largest_node_vcpus.into() }
    }

    pub fn find(balances: &[Balance], group: &GroupName, arch: Arch) -> Self {
        let found = balances.iter().find(|balance| balance.group == *group && balance.arch == arch);
        found.map(Self::new).unwrap_or_default()
    }

    pub fn gap(&self) -> f64 {
        self.excess.values().copied().minmax().into_option().map_or(0.0, |(least, most)| most - least)
    }

    pub fn is_within(&self, vcpus: f64) -> bool {
        self.gap() <= vcpus + SLACK
    }

    pub fn is_level(&self) -> bool {
        self.is_within(self.one_node)
    }

    /// A zone with no share counts as the fullest of all.
    pub fn fullness(&self, zone: &ZoneName) -> f64 {
        self.excess.get(zone).map_or(f64::INFINITY, |excess| (excess / SLACK).round() * SLACK)
    }

    /// Unlike the gap, this falls with every useful move, also where two zones tie for fullest.
    pub fn is_closer_than(&self, before: &Self) -> bool {
        let scatter = |imbalance: &Self| imbalance.excess.values().map(|excess| excess * excess).sum::<f64>();
        scatter(self) < scatter(before) - SLACK
    }
}

/// No group that was level stops being so, and no other gets worse.
pub fn keeps_level(before: &[Balance], after: &[Balance]) -> bool {
    after.iter().all(|balance| {
        let (was, is) = (Imbalance::find(before, &balance.group, balance.arch), Imbalance::new(balance));
        is.is_level() || !was.is_level() && is.is_within(was.gap())
    })
}
