//! Moving nodes into a zone that fell short, once it has been steady.

use itertools::Itertools;

use super::{
    FAILED_TRIES, Gap, MoveSearch,
    candidate::RemovalCandidate,
    imbalance::{Imbalance, keeps_level},
};
use crate::{
    model::{CapacityType, Removal, ZoneName},
    plan::{BalanceMode, Replacement},
};

/// Weighted shares move with every score, so a gap must reach this part of the total before it is chased.
const WEIGHTED_DEAD_BAND: f64 = 0.1;
/// A gap that shrinks to this part of itself in `steady_for` is left alone for as long again.
const CLOSING_BY_ITSELF: f64 = 0.75;

impl<'a> MoveSearch<'a> {
    /// `members` are one group's nodes of one architecture, in the order of removal.
    pub(super) fn rebalance(&mut self, members: &[&RemovalCandidate<'a>]) {
        let key = (members[0].group.clone(), members[0].instance_type.arch);
        let mut imbalance = self.imbalance_of(members[0]);
        let weighted = self.snapshot.policy.mode == BalanceMode::Weighted;
        let tolerated = weighted
            && !self.result.levelling.contains_key(&key)
            && imbalance.is_within(imbalance.total * WEIGHTED_DEAD_BAND);
        if !self.rules.rebalance || imbalance.is_level() || tolerated {
            self.result.levelling.remove(&key);
            return;
        }
        let gap = self.watch(self.result.levelling.get(&key).copied(), imbalance.gap());
        self.result.levelling.insert(key, gap);
        if !matches!(gap, Gap::Closing) {
            return;
        }
        let mut left = members.to_vec();
        left.retain(|it| self.is_settled(it) && imbalance.excess.contains_key(it.zone()));
        let mut failed = 0;
        while !imbalance.is_level() && failed < FAILED_TRIES {
            let fullest = left.iter().position_min_by(|a, b| {
                imbalance.fullness(b.zone()).total_cmp(&imbalance.fullness(a.zone()))
            });
            let Some(candidate) = fullest.map(|nth| left.remove(nth)) else { return };
            if !self.is_free(candidate) || !self.has_budget(candidate, Removal::Rebalance) {
                continue;
            }
            let short = self.short_zones(candidate, &imbalance);
            if short.iter().any(|zone| self.try_move(candidate, zone, &imbalance)) {
                imbalance = self.imbalance_of(candidate);
            } else {
                failed += 1;
            }
        }
    }

    /// New demand and scale-down level zones with no eviction, so they get their chance first.
    fn watch(&mut self, known: Option<Gap>, now_wide: f64) -> Gap {
        match known {
            Some(Gap::Closing) => Gap::Closing,
            Some(gap @ Gap::Watched { since, .. }) if !self.has_come(since + self.rules.steady_for) => gap,
            Some(Gap::Watched { vcpus, .. }) if now_wide > CLOSING_BY_ITSELF * vcpus => Gap::Closing,
            _ => Gap::Watched { since: self.snapshot.now, vcpus: now_wide },
        }
    }

    /// The steady zones that lie more than one node below this node's, emptiest first.
    fn short_zones(&self, candidate: &RemovalCandidate<'a>, imbalance: &Imbalance) -> Vec<ZoneName> {
        let on_demand = candidate.machine.offering.capacity_type == CapacityType::OnDemand;
        let here = imbalance.fullness(candidate.zone());
        (imbalance.excess.keys())
            .filter(|zone| here - imbalance.fullness(zone) > imbalance.one_node + 1e-3)
            .filter(|zone| on_demand || self.is_steady(zone, candidate.instance_type.arch, &candidate.group))
            .sorted_by(|a, b| imbalance.fullness(a).total_cmp(&imbalance.fullness(b)))
            .cloned()
            .collect()
    }

    fn try_move(&mut self, candidate: &RemovalCandidate<'a>, zone: &ZoneName, imbalance: &Imbalance) -> bool {
        let arch = candidate.instance_type.arch;
        // Balance is no reason to give up Spot, nor to stake pods on Spot that has just failed.
        let capacity_type = match candidate.machine.offering.capacity_type {
            CapacityType::OnDemand if self.is_steady(zone, arch, &candidate.group) => None,
            same => Some(same),
        };
        let replacement = Replacement {
            max_nodes: 2,
            zone: Some(zone.clone()),
            capacity_type,
            max_vcpus: Some(imbalance.one_node as u32),
            ..Replacement::default()
        };
        let nodes = self.attempt(candidate, &replacement, |_, before, after| {
            let others = after.iter().filter(|it| (&it.group, it.arch) != (&candidate.group, arch));
            Imbalance::find(after, &candidate.group, arch).is_closer_than(imbalance)
                && keeps_level(before, &others.cloned().collect_vec())
        });
        let Ok(Some(nodes)) = nodes else { return false };
        let gap = imbalance.fullness(candidate.zone()) - imbalance.fullness(zone);
        let why = format!("{zone} is {gap:.0} {arch} vCPUs behind {}, and has been steady", candidate.zone());
        self.take(candidate, Removal::Rebalance, why, nodes);
        true
    }
}
