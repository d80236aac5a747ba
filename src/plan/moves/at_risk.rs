//! Leaving a Spot offering that has run dry, before EC2 takes its nodes back.

use super::{Search, subject::Subject};
use crate::{model::CapacityType, plan::Replacement, status::Removal};

/// Bounds the time spent on nodes whose pods have nowhere better to go.
const TRIES: usize = 20;

impl<'a> Search<'a> {
    pub(super) fn replace_at_risk(&mut self, members: &[&Subject<'a>]) {
        if !self.rules.replace_at_risk {
            return;
        }
        let weights = &self.snapshot.weights;
        let at_risk = members.iter().filter(|it| {
            it.machine.offering.capacity_type == CapacityType::Spot
                && weights.offering(it.zone(), it.instance_type).dry
        });
        let movable: Vec<_> = at_risk.filter(|it| it.pods > 0 && self.is_settled(it)).take(TRIES).collect();
        for subject in movable {
            if !self.is_free(subject) || !self.has_budget(subject, Removal::AtRisk) {
                continue;
            }
            // The sizes of a family share their hosts, so they run dry together.
            let outlooks = &weights.zone(subject.zone(), subject.instance_type.arch).types;
            let replacement = Replacement {
                max_nodes: 1,
                zone: Some(subject.zone().clone()),
                capacity_type: Some(CapacityType::Spot),
                unlike: outlooks.iter().filter(|(_, it)| it.dry).map(|(name, _)| name.clone()).collect(),
                ..Replacement::default()
            };
            if let Some(node) = self.try_replacement(subject, &replacement, |_| true) {
                let why =
                    format!("EC2 has no more {}, so it may soon be reclaimed", subject.machine.offering);
                self.take(subject, Removal::AtRisk, why, vec![node]);
            }
        }
    }
}
