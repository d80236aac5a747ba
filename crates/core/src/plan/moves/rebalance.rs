//! Moving nodes into a zone that fell short, once it has been steady.

use itertools::Itertools;

use super::{
    FAILED_TRIES, Search,
    level::{Level, keeps_level},
    subject::Subject,
};
use crate::{
    model::{CapacityType, Removal, ZoneName},
    plan::{BalanceMode, Replacement},
};

/// Weighted shares move with every score, so a gap must reach this part of the total before it is chased.
const WEIGHTED_DEAD_BAND: f64 = 0.1;

impl<'a> Search<'a> {
    /// `members` are one group's nodes of one architecture, emptiest first.
    pub(super) fn rebalance(&mut self, members: &[&Subject<'a>]) {
        let key = (members[0].group.clone(), members[0].instance_type.arch);
        let mut level = self.level_of(members[0]);
        let weighted = self.snapshot.policy.mode == BalanceMode::Weighted;
        let tolerated = weighted
            && !self.result.levelling.contains(&key)
            && level.is_within(level.total * WEIGHTED_DEAD_BAND);
        if !self.rules.rebalance || level.is_level() || tolerated {
            self.result.levelling.remove(&key);
            return;
        }
        self.result.levelling.insert(key);
        let mut left: Vec<&Subject<'a>> = members
            .iter()
            .copied()
            .filter(|it| self.is_settled(it))
            .filter(|it| level.excess.contains_key(it.zone()))
            .collect();
        let mut failed = 0;
        while !level.is_level() && failed < FAILED_TRIES {
            let fullest = left
                .iter()
                .position_min_by(|a, b| level.fullness(b.zone()).total_cmp(&level.fullness(a.zone())));
            let Some(subject) = fullest.map(|nth| left.remove(nth)) else { return };
            if !self.is_free(subject) || !self.has_budget(subject, Removal::Rebalance) {
                continue;
            }
            if self.short_zones(subject, &level).iter().any(|zone| self.try_move(subject, zone, &level)) {
                level = self.level_of(subject);
            } else {
                failed += 1;
            }
        }
    }

    /// The steady zones that lie more than one node below this node's, emptiest first.
    fn short_zones(&self, subject: &Subject<'a>, level: &Level) -> Vec<ZoneName> {
        let on_demand = subject.machine.offering.capacity_type == CapacityType::OnDemand;
        let short = level
            .excess
            .keys()
            .filter(|zone| level.fullness(subject.zone()) - level.fullness(zone) > level.one_node + 1e-3);
        short
            .filter(|zone| on_demand || self.is_steady(zone, subject.instance_type.arch))
            .sorted_by(|a, b| level.fullness(a).total_cmp(&level.fullness(b)))
            .cloned()
            .collect()
    }

    fn try_move(&mut self, subject: &Subject<'a>, zone: &ZoneName, level: &Level) -> bool {
        let (arch, count_others) = (subject.instance_type.arch, self.counts_others());
        // Balance is no reason to give up Spot, nor to stake pods on Spot that has just failed.
        let capacity_type = match subject.machine.offering.capacity_type {
            CapacityType::OnDemand if self.is_steady(zone, arch) => None,
            same => Some(same),
        };
        let replacement = Replacement {
            max_nodes: 2,
            zone: Some(zone.clone()),
            capacity_type,
            max_vcpus: Some(level.one_node as u32),
            ..Replacement::default()
        };
        let nodes = self.attempt(subject, &replacement, |_, before, after| {
            let others = after
                .iter()
                .filter(|it| (&it.group, it.arch) != (&subject.group, arch))
                .cloned()
                .collect_vec();
            Level::find(after, &subject.group, arch, count_others).is_closer_than(level)
                && keeps_level(before, &others, count_others)
        });
        let Ok(Some(nodes)) = nodes else { return false };
        let gap = level.fullness(subject.zone()) - level.fullness(zone);
        let why = format!("{zone} is {gap:.0} {arch} vCPUs behind {}, and has been steady", subject.zone());
        self.take(subject, Removal::Rebalance, why, nodes);
        true
    }
}
