//! Saving money: removing nodes that are not needed, and replacing those that cost too much.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use rand::{SeedableRng, seq::SliceRandom};

use super::{
    Search,
    level::{Level, keeps_level},
    subject::Subject,
};
use crate::{
    Random,
    model::{CapacityType, Consolidation, Offering, Removal, UsdPerHour},
    plan::{BalanceMode, PlannedNode, Replacement, round::spare_vcpus},
};

/// How long a surplus node is kept for balance's sake, in the hope that a fuller zone's can go instead.
const BALANCE_HOLD: Duration = Duration::from_secs(5 * 60);
/// A smaller node must cost at most this part of the old one's price.
const SMALLER_PRICE: f64 = 0.8;
/// One of the same size must cost at most this part for each unit of work, which no wobble in prices or weights reaches.
const SAME_SIZE_PRICE: f64 = 0.6;
/// Planning a replacement is slow, so a round tries only so many, and the next takes others.
const REPLACEMENT_TRIES: usize = 20;

impl<'a> Search<'a> {
    /// `members` are one group's nodes of one architecture, emptiest first.
    pub(super) fn remove_surplus(&mut self, members: &[&Subject<'a>]) {
        let mut queues: BTreeMap<_, VecDeque<&Subject<'a>>> = BTreeMap::new();
        for subject in members {
            if (subject.pods == 0 || consolidates_pods(subject))
                && subject.consolidatable_at().is_some_and(|at| self.has_come(at))
            {
                queues.entry(subject.zone()).or_default().push_back(subject);
            }
        }
        let mut unbalancing = Vec::new();
        let mut level = self.level_of(members[0]);
        while let Some(subject) = take_from_fullest(&mut queues, &level) {
            match self.try_removal(subject, true) {
                Tried::Taken => level = self.level_of(subject),
                Tried::Unbalancing => unbalancing.push(subject),
                Tried::No => {}
            }
        }
        // Later removals may have made room for these.
        unbalancing.retain(|subject| self.try_removal(subject, true) == Tried::Unbalancing);
        if let Some(subject) = unbalancing.first() {
            self.remove_despite_balance(subject, members);
        }
    }

    fn try_removal(&mut self, subject: &Subject<'a>, mind_balance: bool) -> Tried {
        let reason = if subject.pods == 0 { Removal::Empty } else { Removal::Underused };
        if !self.is_free(subject) || !self.has_budget(subject, reason) {
            return Tried::No;
        }
        let (count_others, mut tried) = (self.counts_others(), Tried::No);
        let _stuck_pod = self.attempt(subject, &Replacement::default(), |_, before, after| {
            let level = !mind_balance || keeps_level(before, after, count_others);
            tried = if level { Tried::Taken } else { Tried::Unbalancing };
            level
        });
        if tried == Tried::Taken {
            let what = if subject.pods == 0 {
                "it runs no workload".to_owned()
            } else {
                format!("its {} pods fit on other nodes", subject.pods)
            };
            let balance = if mind_balance {
                "balance does not suffer"
            } else {
                "no node of a fuller zone can go instead"
            };
            self.take(subject, reason, format!("{what}, and {balance}"), Vec::new());
        }
        tried
    }

    /// The node is not needed, but its zone is. Fill it from a fuller zone if that can be done, and else stop paying for it.
    fn remove_despite_balance(&mut self, surplus: &Subject<'a>, members: &[&Subject<'a>]) {
        let (level, count_others) = (self.level_of(surplus), self.counts_others());
        let fuller: Vec<_> =
            members.iter().filter(|it| level.fullness(it.zone()) > level.fullness(surplus.zone())).collect();
        // Where pods are consolidated, these nodes get their own turn once they have been quiet.
        for subject in fuller
            .iter()
            .filter(|it| !consolidates_pods(it) && self.rules.rebalance)
            .copied()
            .collect::<Vec<_>>()
        {
            if self.is_free(subject) && self.has_budget(subject, Removal::Rebalance) {
                let level = |_: &_, before: &_, after: &_| keeps_level(before, after, count_others);
                if let Ok(Some(_)) = self.attempt(subject, &Replacement::default(), level) {
                    let why = format!(
                        "its pods fit on other nodes, and {} needs its spare node for balance",
                        surplus.zone()
                    );
                    return self.take(subject, Removal::Rebalance, why, Vec::new());
                }
            }
        }
        let held_long = surplus.consolidatable_at().is_some_and(|at| self.has_come(at + BALANCE_HOLD));
        let calm = members.iter().all(|it| !self.tallies[&it.machine.pool].in_transit);
        if !held_long || !calm {
            return;
        }
        let refill =
            Replacement { max_nodes: 2, zone: Some(surplus.zone().clone()), ..Replacement::default() };
        let would_be_refilled = |search: &mut Self| {
            fuller
                .iter()
                .take(REPLACEMENT_TRIES)
                .any(|subject| search.attempt(subject, &refill, |_, _, _| false).is_ok())
        };
        if surplus.pods == 0 || !self.rules.rebalance || !would_be_refilled(self) {
            self.try_removal(surplus, false);
        }
    }

    pub(super) fn replace_dear(&mut self, members: &[&Subject<'a>]) {
        let now = self.snapshot.now;
        let mut eligible: Vec<_> = members.iter().filter(|it| it.pods > 0 && self.is_settled(it)).collect();
        if eligible.len() > REPLACEMENT_TRIES {
            eligible.shuffle(&mut Random::seed_from_u64(now.as_second().unsigned_abs()));
        }
        // What a launch left for the next pods is not taken back, while it is little.
        let half_empty = members.iter().filter(|it| it.is_half_empty() && self.is_free(it));
        let idle: f64 = half_empty.map(|it| f64::from(it.instance_type.vcpus) * (1.0 - it.load)).sum();
        let is_headroom = idle <= spare_vcpus(self.level_of(members[0]).total);
        let mut tries = 0;
        for subject in eligible {
            if tries == REPLACEMENT_TRIES
                || !self.is_free(subject)
                || !self.has_budget(subject, Removal::Cheaper)
            {
                continue;
            }
            tries += 1;
            let on_demand = subject.machine.offering.capacity_type == CapacityType::OnDemand;
            let quiet = subject.consolidatable_at().is_some_and(|at| now >= at);
            if !(on_demand && self.return_to_spot(subject))
                && quiet
                && consolidates_pods(subject)
                && !(is_headroom && subject.is_half_empty())
            {
                self.replace_with_cheaper(subject);
            }
        }
    }

    fn return_to_spot(&mut self, subject: &Subject<'a>) -> bool {
        let strict = self.snapshot.policy.mode == BalanceMode::Strict;
        let replacement = Replacement {
            max_nodes: 1,
            zone: strict.then(|| subject.zone().clone()),
            capacity_type: Some(CapacityType::Spot),
            max_price: Some(subject.price),
            ..Replacement::default()
        };
        let Some(node) = self.try_replacement(subject, &replacement, |_| true) else { return false };
        let why = format!("Spot has been steady in {}", node.zone);
        self.take(subject, Removal::BackToSpot, why, vec![node]);
        true
    }

    fn replace_with_cheaper(&mut self, subject: &Subject<'a>) {
        let Some(pool) = subject.pool else { return };
        let (market, performance) = (&self.snapshot.market, &self.snapshot.performance);
        let work_price = |price: UsdPerHour, it| price.0 / performance.of(it, &pool.work_mix).per_vcpu;
        let price_of = |node: &PlannedNode, name: &_| {
            market.price_or_estimate(&Offering {
                zone: node.zone.clone(),
                instance_type: Clone::clone(name),
                capacity_type: node.capacity_type,
            })
        };
        let own = work_price(subject.price, subject.instance_type);
        // EC2 may pick any of the types, so each must be worth the move.
        let saves = |node: &PlannedNode| {
            let most = own * if node.vcpus < subject.instance_type.vcpus { 1.0 } else { SAME_SIZE_PRICE };
            node.types.iter().all(|name| {
                market
                    .catalogue
                    .types
                    .get(name)
                    .is_some_and(|it| work_price(price_of(node, name), it) <= most)
            })
        };
        // Else a full node would be emptied just to use up a little room elsewhere, which the next pods would want.
        let holds_all = |node: &PlannedNode| {
            let first = market.catalogue.types.get(&node.types[0]).zip(pool.class.as_ref());
            first.is_none_or(|(it, class)| subject.requested.fits_in(&class.allocatable(it)))
        };
        let vcpus = subject.instance_type.vcpus;
        let mut replacement = Replacement {
            max_nodes: 1,
            zone: Some(subject.zone().clone()),
            capacity_type: Some(subject.machine.offering.capacity_type),
            unlike: self.dry_types(subject),
            ..Replacement::default()
        };
        for (part, max_vcpus) in [(SMALLER_PRICE, vcpus - 1), (SAME_SIZE_PRICE, vcpus)] {
            replacement.max_price = Some(UsdPerHour(subject.price.0 * part));
            replacement.max_vcpus = Some(max_vcpus);
            if let Some(node) = self.try_replacement(subject, &replacement, |it| saves(it) && holds_all(it)) {
                let why = format!(
                    "its pods fit {} at {}, against {}",
                    node.types[0],
                    price_of(&node, &node.types[0]),
                    subject.price
                );
                return self.take(subject, Removal::Cheaper, why, vec![node]);
            }
        }
    }

    fn try_replacement(
        &mut self,
        subject: &Subject<'a>,
        replacement: &Replacement,
        worthwhile: impl Fn(&PlannedNode) -> bool,
    ) -> Option<PlannedNode> {
        let count_others = self.counts_others();
        let unsteady: Vec<_> =
            self.snapshot.weights.zones.keys().filter(|(zone, arch)| !self.is_steady(zone, *arch)).collect();
        let safe = |node: &PlannedNode| {
            node.capacity_type == CapacityType::OnDemand
                || !unsteady.contains(&&(node.zone.clone(), node.arch))
        };
        let nodes = self.attempt(subject, replacement, |nodes, before, after| {
            matches!(nodes, [node] if safe(node) && worthwhile(node))
                && keeps_level(before, after, count_others)
        });
        nodes.ok().flatten()?.pop()
    }

    pub(super) fn counts_others(&self) -> bool {
        !self.snapshot.policy.ignore_other_nodes
    }

    pub(super) fn level_of(&self, subject: &Subject<'a>) -> Level {
        Level::find(self.trial.balances(), &subject.group, subject.instance_type.arch, self.counts_others())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Tried {
    Taken,
    /// Only balance stands in the way.
    Unbalancing,
    No,
}

fn consolidates_pods(subject: &Subject<'_>) -> bool {
    subject.pool.is_some_and(|pool| pool.disruption.consolidation == Consolidation::WhenEmptyOrUnderutilized)
}

/// Between equally full zones, the emptier node goes.
fn take_from_fullest<'s, 'a, Zone: Ord>(
    queues: &mut BTreeMap<Zone, VecDeque<&'s Subject<'a>>>,
    level: &Level,
) -> Option<&'s Subject<'a>> {
    let rank =
        |queue: &VecDeque<&Subject<'_>>| queue.front().map(|head| (level.fullness(head.zone()), -head.load));
    let ranked = queues.values_mut().filter_map(|queue| Some((rank(queue)?, queue)));
    ranked.max_by(|(a, _), (b, _)| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)))?.1.pop_front()
}
