//! Rebalancing alone, for nodes that another provisioner consolidates and replaces.

use itertools::Itertools;

use super::{Levelling, MoveRules, MoveSearch, Moves, RemovalCandidate, ServingNode};
use crate::plan::Snapshot;

/// As [`super::choose`], with no other reason for a move than to level the zones.
pub fn choose_for_balance(
    snapshot: &Snapshot,
    serving: &[ServingNode],
    rules: MoveRules,
    levelling: Levelling,
) -> Moves {
    let candidates = RemovalCandidate::all(snapshot, serving);
    let mut search = MoveSearch::new(snapshot, rules, levelling);
    let group = |it: &RemovalCandidate<'_>| (it.group.clone(), it.instance_type.arch);
    let movable = candidates.iter().filter(|it| it.is_movable_by_choice());
    let ordered = movable.sorted_by(|a, b| group(a).cmp(&group(b)).then_with(|| a.removal_order(b)));
    for members in ordered.collect_vec().chunk_by(|a, b| group(a) == group(b)) {
        search.rebalance(members);
    }
    search.result
}
