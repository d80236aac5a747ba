//! Leaving a Spot offering that has run dry, before EC2 takes its nodes back.

use super::{FAILED_TRIES, Search, level::keeps_level, subject::Subject};
use crate::{
    model::{CapacityType, Removal, TypeName},
    plan::Replacement,
};

impl<'a> Search<'a> {
    pub(super) fn replace_at_risk(&mut self, members: &[&Subject<'a>]) {
        let mut failed = 0;
        for subject in members {
            let may_go = failed < FAILED_TRIES
                && self.is_at_risk(subject)
                && self.is_free(subject)
                && self.has_budget(subject, Removal::AtRisk);
            if may_go && !self.try_leaving(subject) {
                failed += 1;
            }
        }
    }

    fn is_at_risk(&self, subject: &Subject<'a>) -> bool {
        subject.machine.offering.capacity_type == CapacityType::Spot
            && self.snapshot.weights.offering(subject.zone(), subject.instance_type).dry
            && subject.pods > 0
            && self.is_settled(subject)
            && self.is_steady(subject.zone(), subject.instance_type.arch)
    }

    fn try_leaving(&mut self, subject: &Subject<'a>) -> bool {
        let replacement = Replacement {
            max_nodes: 1,
            zone: Some(subject.zone().clone()),
            capacity_type: Some(CapacityType::Spot),
            unlike: self.dry_types(subject),
            ..Replacement::default()
        };
        let count_others = self.counts_others();
        let level = |_: &_, before: &_, after: &_| keeps_level(before, after, count_others);
        let Ok(Some(nodes)) = self.attempt(subject, &replacement, level) else { return false };
        let why = format!("EC2 has no more {}, so it may soon be reclaimed", subject.machine.offering);
        self.take(subject, Removal::AtRisk, why, nodes);
        true
    }

    /// Those that a node of this zone and capacity type should not be replaced by.
    pub(super) fn dry_types(&self, subject: &Subject<'a>) -> Vec<TypeName> {
        let is_spot = subject.machine.offering.capacity_type == CapacityType::Spot;
        let outlooks = &self.snapshot.weights.zone(subject.zone(), subject.instance_type.arch).types;
        outlooks.iter().filter(|(_, it)| is_spot && it.dry).map(|(name, _)| name.clone()).collect()
    }
}
