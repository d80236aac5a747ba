//! Saving money: removing nodes that are not needed, and replacing those that cost too much.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use rand::{SeedableRng, seq::SliceRandom};

use super::{
    MoveSearch,
    candidate::RemovalCandidate,
    imbalance::{Imbalance, keeps_level},
};
use crate::{
    Random,
    model::{CapacityType, Consolidation, Offering, Removal, UsdPerHour},
    plan::{BalanceMode, PlannedNode, Replacement, round::spare_vcpus},
};

/// How long a surplus node is kept for balance's sake, in the hope that a fuller zone's can go instead.
const BALANCE_HOLD: Duration = Duration::from_secs(5 * 60);
/// A node with this load is as good as full.
const FULL: f64 = 0.85;
/// A smaller node must cost at most this part of the old one's price.
const SMALLER_PRICE: f64 = 0.8;
/// One of the same size must cost at most this part for each unit of work, which no wobble in prices or weights reaches.
const SAME_SIZE_PRICE: f64 = 0.6;
/// Planning a replacement is slow, so a round tries only so many, and the next takes others.
const REPLACEMENT_TRIES: usize = 20;

impl<'a> MoveSearch<'a> {
    /// `members` are one group's nodes of one architecture, in the order of removal.
    pub(super) fn remove_surplus(&mut self, members: &[&RemovalCandidate<'a>]) {
        let mut queues: BTreeMap<_, VecDeque<&RemovalCandidate<'a>>> = BTreeMap::new();
        // While a group still needs new nodes, the next pods would want the room that a full node's pods take up.
        let last_launch = members.iter().map(|it| it.serving.launched).max();
        let is_growing = last_launch.is_some_and(|at| !self.has_come(at + self.rules.steady_for));
        for candidate in members.iter().filter(|it| !is_growing || it.load < FULL || it.risk.is_some()) {
            if (candidate.pods == 0 || consolidates_pods(candidate))
                && candidate.consolidatable_at().is_some_and(|at| self.has_come(at))
            {
                queues.entry(candidate.zone()).or_default().push_back(candidate);
            }
        }
        let mut unbalancing = Vec::new();
        let mut imbalance = self.imbalance_of(members[0]);
        while let Some(candidate) = take_from_fullest(&mut queues, &imbalance) {
            match self.try_removal(candidate, true) {
                Tried::Taken => imbalance = self.imbalance_of(candidate),
                Tried::Unbalancing => unbalancing.push(candidate),
                Tried::No => {}
            }
        }
        // Later removals may have made room for these.
        unbalancing.retain(|candidate| self.try_removal(candidate, true) == Tried::Unbalancing);
        if let Some(candidate) = unbalancing.first() {
            self.remove_despite_balance(candidate, members);
        }
    }

    fn try_removal(&mut self, candidate: &RemovalCandidate<'a>, mind_balance: bool) -> Tried {
        let reason = if candidate.pods == 0 { Removal::Empty } else { Removal::Underused };
        if !self.is_free(candidate) || !self.has_budget(candidate, reason) {
            return Tried::No;
        }
        let mut tried = Tried::No;
        let _stuck_pod = self.attempt(candidate, &Replacement::default(), |_, before, after| {
            let stays_level = !mind_balance || keeps_level(before, after);
            tried = if stays_level { Tried::Taken } else { Tried::Unbalancing };
            stays_level
        });
        if tried == Tried::Taken {
            let what = if candidate.pods == 0 {
                "it runs no workload".to_owned()
            } else {
                format!("its {} pods fit on other nodes", candidate.pods)
            };
            let balance = if mind_balance {
                "balance does not suffer"
            } else {
                "no node of a fuller zone can go instead"
            };
            self.take(candidate, reason, format!("{what}, and {balance}"), Vec::new());
        }
        tried
    }

    /// The node is not needed, but its zone is. Fill it from a fuller zone if that can be done, and else stop paying for it.
    fn remove_despite_balance(&mut self, surplus: &RemovalCandidate<'a>, members: &[&RemovalCandidate<'a>]) {
        let (imbalance, zone) = (self.imbalance_of(surplus), surplus.zone());
        let least = imbalance.fullness(zone);
        let fuller: Vec<_> = members.iter().filter(|it| imbalance.fullness(it.zone()) > least).collect();
        // Where pods are consolidated, these nodes get their own turn once they have been quiet.
        let rebalance = self.rules.rebalance;
        for candidate in fuller.iter().filter(|it| !consolidates_pods(it) && rebalance) {
            if self.is_free(candidate) && self.has_budget(candidate, Removal::Rebalance) {
                let level = |_: &_, before: &_, after: &_| keeps_level(before, after);
                if let Ok(Some(_)) = self.attempt(candidate, &Replacement::default(), level) {
                    let why =
                        format!("its pods fit on other nodes, and {zone} needs its spare node for balance");
                    return self.take(candidate, Removal::Rebalance, why, Vec::new());
                }
            }
        }
        let held_long = surplus.consolidatable_at().is_some_and(|at| self.has_come(at + BALANCE_HOLD));
        let calm = members.iter().all(|it| !self.pool_counts[&it.machine.pool].in_transit);
        if !held_long || !calm {
            return;
        }
        let refill = Replacement { max_nodes: 2, zone: Some(zone.clone()), ..Replacement::default() };
        let would_be_refilled = |search: &mut Self| {
            let mut tried = fuller.iter().take(REPLACEMENT_TRIES);
            tried.any(|candidate| search.attempt(candidate, &refill, |_, _, _| false).is_ok())
        };
        if surplus.pods == 0 || !self.rules.rebalance || !would_be_refilled(self) {
            self.try_removal(surplus, false);
        }
    }

    pub(super) fn replace_costly(&mut self, members: &[&RemovalCandidate<'a>]) {
        let now = self.snapshot.now;
        let mut eligible: Vec<_> = members.iter().filter(|it| it.pods > 0 && self.is_settled(it)).collect();
        if eligible.len() > REPLACEMENT_TRIES {
            eligible.shuffle(&mut Random::seed_from_u64(now.as_second().unsigned_abs()));
        }
        // What a launch left for the next pods is not taken back, while it is little.
        let half_empty = members.iter().filter(|it| it.is_half_empty() && self.is_free(it));
        let idle: f64 = half_empty.map(|it| f64::from(it.instance_type.vcpus) * (1.0 - it.load)).sum();
        let is_headroom = idle <= spare_vcpus(self.imbalance_of(members[0]).total);
        let mut tries = 0;
        for candidate in eligible {
            if tries == REPLACEMENT_TRIES
                || !self.is_free(candidate)
                || !self.has_budget(candidate, Removal::Cheaper)
            {
                continue;
            }
            tries += 1;
            let on_demand = candidate.machine.offering.capacity_type == CapacityType::OnDemand;
            let quiet = candidate.consolidatable_at().is_some_and(|at| now >= at);
            if !(on_demand && self.return_to_spot(candidate))
                && quiet
                && consolidates_pods(candidate)
                && !(is_headroom && candidate.is_half_empty())
            {
                self.replace_with_cheaper(candidate);
            }
        }
    }

    fn return_to_spot(&mut self, candidate: &RemovalCandidate<'a>) -> bool {
        let strict = self.snapshot.policy.mode == BalanceMode::Strict;
        let replacement = Replacement {
            max_nodes: 1,
            zone: strict.then(|| candidate.zone().clone()),
            capacity_type: Some(CapacityType::Spot),
            max_price: Some(candidate.price),
            ..Replacement::default()
        };
        let Some(node) = self.try_replacement(candidate, &replacement, |_| true) else { return false };
        let why = format!("Spot has been steady in {}", node.zone);
        self.take(candidate, Removal::BackToSpot, why, vec![node]);
        true
    }

    fn replace_with_cheaper(&mut self, candidate: &RemovalCandidate<'a>) {
        let Some(pool) = candidate.pool else { return };
        let (market, performance) = (&self.snapshot.market, &self.snapshot.performance);
        let speed = self.speeds.of(&pool.name);
        let work_price =
            |price: UsdPerHour, it| price.0 / speed.of(performance.of(it, &pool.work_mix).per_vcpu);
        let price_of = |node: &PlannedNode, name: &_| {
            market.price_or_estimate(&Offering {
                zone: node.zone.clone(),
                instance_type: Clone::clone(name),
                capacity_type: node.capacity_type,
            })
        };
        let own = work_price(candidate.price, candidate.instance_type);
        // EC2 may pick any of the types, so each must be worth the move.
        let saves = |node: &PlannedNode| {
            let most = own * if node.vcpus < candidate.instance_type.vcpus { 1.0 } else { SAME_SIZE_PRICE };
            node.types.iter().all(|name| {
                let known = market.catalogue.types.get(name);
                known.is_some_and(|it| work_price(price_of(node, name), it) <= most)
            })
        };
        // Else a full node would be emptied just to use up a little room elsewhere, which the next pods would want.
        let holds_all = |node: &PlannedNode| {
            let first = market.catalogue.types.get(&node.types[0]).zip(pool.class.as_ref());
            first.is_none_or(|(it, class)| candidate.requested.fits_in(&class.allocatable(it)))
        };
        let vcpus = candidate.instance_type.vcpus;
        let mut replacement = Replacement {
            max_nodes: 1,
            zone: Some(candidate.zone().clone()),
            capacity_type: Some(candidate.machine.offering.capacity_type),
            avoided: self.doubtful_types(candidate),
            ..Replacement::default()
        };
        for (part, max_vcpus) in [(SMALLER_PRICE, vcpus - 1), (SAME_SIZE_PRICE, vcpus)] {
            replacement.max_price = Some(UsdPerHour(candidate.price.0 * part));
            replacement.max_vcpus = Some(max_vcpus);
            if pool.class.is_some()
                && !self.simulation.may_hold(&pool.name, &candidate.requested, &replacement)
            {
                continue;
            }
            if let Some(node) = self.try_replacement(candidate, &replacement, |it| saves(it) && holds_all(it))
            {
                let (name, price) = (&node.types[0], price_of(&node, &node.types[0]));
                let why = format!("its pods fit {name} at {price}, against {}", candidate.price);
                return self.take(candidate, Removal::Cheaper, why, vec![node]);
            }
        }
    }

    fn try_replacement(
        &mut self,
        candidate: &RemovalCandidate<'a>,
        replacement: &Replacement,
        worthwhile: impl Fn(&PlannedNode) -> bool,
    ) -> Option<PlannedNode> {
        let unsteady: Vec<_> = self
            .snapshot
            .weights
            .zones
            .keys()
            .filter(|(zone, arch)| !self.is_steady(zone, *arch, &candidate.group))
            .collect();
        let safe = |node: &PlannedNode| {
            node.capacity_type == CapacityType::OnDemand
                || !unsteady.contains(&&(node.zone.clone(), node.arch))
        };
        let nodes = self.attempt(candidate, replacement, |nodes, before, after| {
            matches!(nodes, [node] if safe(node) && worthwhile(node)) && keeps_level(before, after)
        });
        nodes.ok().flatten()?.pop()
    }

    pub(super) fn imbalance_of(&self, candidate: &RemovalCandidate<'a>) -> Imbalance {
        Imbalance::find(self.simulation.balances(), &candidate.group, candidate.instance_type.arch)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Tried {
    Taken,
    /// Only balance stands in the way.
    Unbalancing,
    No,
}

fn consolidates_pods(candidate: &RemovalCandidate<'_>) -> bool {
    candidate.pool.map(|pool| pool.disruption.consolidation) == Some(Consolidation::WhenEmptyOrUnderutilized)
}

/// Between equally full zones, the order of removal decides.
fn take_from_fullest<'s, 'a, Zone: Ord>(
    queues: &mut BTreeMap<Zone, VecDeque<&'s RemovalCandidate<'a>>>,
    imbalance: &Imbalance,
) -> Option<&'s RemovalCandidate<'a>> {
    let heads = queues.values_mut().filter_map(|queue| Some((*queue.front()?, queue)));
    let first = heads.min_by(|(a, _), (b, _)| {
        imbalance.fullness(b.zone()).total_cmp(&imbalance.fullness(a.zone())).then_with(|| a.removal_order(b))
    });
    first?.1.pop_front()
}
