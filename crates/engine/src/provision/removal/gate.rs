//! The one check that every step of a removal passes, from choosing the node to deleting its Node.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use spotlevel_config::kubernetes::Kind;
use spotlevel_core::model::{Consolidation, Disruption, InstanceId, Pause, Pool, Removal};

use super::drift;
use crate::provision::{Context, Nodes, OwnedInstance, Phase, nodes::LISTING_LAG};

pub enum Objection {
    /// The step may be right, but that cannot be known just now.
    Wait(String),
    /// What the removal was started for is gone.
    CallOff(String),
}

#[derive(Clone, Copy, PartialEq)]
pub enum RemovalStep {
    /// Cordoning or evicting, which can be undone or which the API server checks.
    Drain,
    Terminate,
}

/// Made afresh for each pass and each answer, so that nothing is done on an earlier moment's facts.
pub struct RemovalGate {
    /// Why this leader may do nothing.
    halt: Option<String>,
    may_disrupt: bool,
    over_budget: BTreeSet<InstanceId>,
}

impl RemovalGate {
    pub fn new(halt: Option<String>, may_disrupt: bool, nodes: &Nodes, cx: &Context<'_>) -> Self {
        Self { halt, may_disrupt, over_budget: over_budget(nodes, cx) }
    }

    /// Why the Node of an ended instance must stay for now.
    pub fn holds_node_deletion(&self, cx: &Context<'_>) -> Option<String> {
        self.holds_everything(cx).or_else(|| cx.views.behind(&[Kind::Node]))
    }

    pub fn objection(
        &self,
        step: RemovalStep,
        owned: &OwnedInstance,
        reason: Removal,
        cx: &Context<'_>,
    ) -> Option<Objection> {
        let committed = matches!(owned.phase(), Phase::Terminating(it) if it.committed);
        if let Some(why) = self.lapse(owned, reason, cx).filter(|_| !committed) {
            return Some(match may_be_dying(owned, cx) {
                true => {
                    Objection::Wait(format!("{why}, but an earlier leader may already have terminated it"))
                }
                false => Objection::CallOff(why.to_owned()),
            });
        }
        // Pods on a node that is going anyway are better off evicted by an old view than left there.
        let reads_cluster = step == RemovalStep::Terminate || reason.urgency() == 0;
        let unconfirmed = || "EC2 has not yet listed its instance".to_owned();
        self.holds_everything(cx)
            .or_else(|| {
                (cx.pause_of(&owned.pool) == Some(Pause::All)).then(|| "its pool is paused".to_owned())
            })
            .or_else(|| cx.views.incomplete(&[Kind::Node, Kind::Pod]).filter(|_| reads_cluster))
            .or_else(|| (reads_cluster && !owned.confirmed).then(unconfirmed))
            .map(Objection::Wait)
    }

    fn holds_everything(&self, cx: &Context<'_>) -> Option<String> {
        (self.halt.clone())
            .or_else(|| cx.views.incomplete(&[Kind::Brakes]))
            .or_else(|| cx.is_frozen().then(|| "everything is paused".to_owned()))
    }

    /// Why the reason, the policy or the budget no longer holds.
    fn lapse(&self, owned: &OwnedInstance, reason: Removal, cx: &Context<'_>) -> Option<&'static str> {
        let (node, pool) = (owned.node(cx), cx.pool(&owned.pool));
        let is_budgeted = reason.budget_reason().is_some();
        let by_choice = is_budgeted || reason == Removal::NotReady;
        let has_drifted =
            || node.zip(pool).is_some_and(|(node, pool)| drift::drift(owned, node, pool, cx).is_some());
        Some(match reason {
            _ if by_choice && !self.may_disrupt => "disruption is paused or halted",
            _ if by_choice && cx.pause_of(&owned.pool).is_some() => "its pool is paused",
            _ if by_choice && cx.is_shifted(&owned.offering.zone) => "its zone is under a zonal shift",
            _ if is_budgeted && node.is_some_and(|node| node.do_not_disrupt()) => {
                "it now has a do-not-disrupt mark"
            }
            _ if self.over_budget.contains(&owned.id) => "its pool's disruption budget no longer allows it",
            Removal::NotReady if node.is_some_and(|node| node.ready) => "it is Ready again",
            Removal::Deleted if node.is_some_and(|node| !node.deleting) => "its Node is back",
            Removal::Vanished if !owned.stopped => "it has been started again",
            Removal::Retired if !cx.brakes().retires(&owned.pool) => "the retirement was lifted",
            Removal::Expired if pool.and_then(|pool| drift::expiry(owned, pool, cx)).is_none() => {
                "it is no longer past its pool's expireAfter"
            }
            Removal::Drifted if !has_drifted() => "it no longer differs from its pool",
            // The planner weighed all of the pool, and chooses the move again if it still pays.
            _ if reason.is_optional()
                && owned.moved_under.as_ref().is_some_and(|then| Some(then) != pool) =>
            {
                "its pool has changed"
            }
            _ if reason.is_optional() && !pool.is_some_and(|pool| permits(pool, reason, cx)) => {
                "the config no longer allows such a move"
            }
            _ => return None,
        })
    }
}

/// A node that an earlier leader emptied must not be given pods again while a listing could be hiding its shutdown.
fn may_be_dying(owned: &OwnedInstance, cx: &Context<'_>) -> bool {
    let just_resumed =
        owned.drain().and_then(|drain| drain.resumed).is_some_and(|at| cx.now < at + LISTING_LAG);
    just_resumed && !owned.node.iter().flat_map(|node| cx.cluster.pods_on(node)).any(|pod| pod.is_movable())
}

fn permits(pool: &Pool, reason: Removal, cx: &Context<'_>) -> bool {
    let Disruption { consolidate_after, consolidation, .. } = &pool.disruption;
    match reason {
        Removal::Empty => consolidate_after.is_some(),
        Removal::Underused | Removal::Cheaper => {
            consolidate_after.is_some() && *consolidation == Consolidation::WhenEmptyOrUnderutilized
        }
        Removal::Rebalance => cx.settings().move_rules().rebalance,
        Removal::AtRisk => cx.settings().move_rules().replace_at_risk,
        _ => true,
    }
}

/// The latest removals, where a budget has shrunk or its window has opened since they began.
fn over_budget(nodes: &Nodes, cx: &Context<'_>) -> BTreeSet<InstanceId> {
    let mut leaving: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for owned in nodes.iter().filter(|owned| owned.node.is_some()) {
        if let Some((budget, since)) =
            owned.removal().and_then(|(reason, since)| Some((reason.budget_reason()?, since)))
        {
            leaving.entry((&owned.pool, budget)).or_default().push((since, &owned.id));
        }
    }
    let (default, mut over) = (Disruption::default(), BTreeSet::new());
    for ((pool, budget), removals) in leaving {
        let joined = nodes
            .iter()
            .filter(|it| it.pool == *pool && it.node.is_some() && !matches!(it.phase(), Phase::Starting));
        let disruption = cx.pool(pool).map_or(&default, |pool| &pool.disruption);
        let allowed = disruption.allowed(budget, joined.count() as u32, cx.now);
        over.extend(removals.into_iter().sorted().skip(allowed as usize).map(|(_, id)| id.clone()));
    }
    over
}
