//! In a large round, the few pools that the order of choice could pick for a pod.
//!
//! The options of all pools are ranked once for pods that are alike and of about one size. Each such pod then takes
//! the first pools of the ranking that hold it. Only the comparison of costs is rough; what fits is exact.

use std::{cmp::Reverse, rc::Rc};

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::{
    matching::is_discouraged,
    options::{LaunchOption, in_pool},
    target::{Availability, Targets},
};
use crate::plan::{
    cluster::ClusterModel,
    demand::{NodeConstraints, PodNeeds},
    index::{ArchGroupIndex, ConstraintsIndex, PoolIndex},
};

/// Bounds the memory. Pods come in order of size, so a ranking that is let go is seldom wanted again soon.
const MOST_RANKED_OPTIONS: usize = 150_000;

#[derive(Default)]
pub struct Shortlists<'a> {
    /// By the smallest of alike needs, and by the pools that they may use, each with whether it is discouraged.
    rankings: HashMap<(PodNeeds<'a>, Vec<(PoolIndex, bool)>), Ranking>,
    ranked_options: usize,
}

/// Each list has the options of one zone, architecture, capacity type and set of domains, the best first.
struct Ranking {
    across_groups: Vec<Vec<Rc<LaunchOption>>>,
    by_group: HashMap<ArchGroupIndex, Vec<Vec<Rc<LaunchOption>>>>,
    options: usize,
}

impl<'a> Shortlists<'a> {
    /// Also gives about how many options all of `pools` have.
    pub fn of(
        &mut self,
        pools: &[PoolIndex],
        model: &mut ClusterModel,
        targets: &mut Targets,
        needs: &PodNeeds<'a>,
    ) -> (Vec<PoolIndex>, usize) {
        if self.ranked_options > MOST_RANKED_OPTIONS {
            *self = Self::default();
        }
        let discouraged = pools.iter().map(|at| (*at, is_discouraged(model.snapshot.pool(*at), needs)));
        let ranking = self.rankings.entry((smallest_like(needs), discouraged.collect())).or_insert_with_key(
            |(like, _)| {
                let like = PodNeeds { node: needs.node.clone(), ..like.clone() };
                let options = pools.iter().flat_map(|pool| in_pool(targets, model, *pool, &like)).collect();
                let ranking = Ranking::new(options, model, needs);
                self.ranked_options += ranking.options;
                ranking
            },
        );
        let mut kept = Vec::new();
        ranking.across_groups.iter().for_each(|list| keep_first(list, model, needs, &mut kept));
        // A group is chosen as a whole, so it needs its own best pool in each zone.
        let groups = kept.iter().map(|it| it.target.zone.arch_group).unique().collect_vec();
        let lists = groups.iter().filter_map(|group| ranking.by_group.get(group)).flatten();
        lists.for_each(|list| keep_first(list, model, needs, &mut kept));
        (kept.iter().map(|it| it.target.pool).sorted().dedup().collect(), ranking.options)
    }
}

/// The same needs with each amount rounded down to a power of two, and without what only chooses among pools.
fn smallest_like<'a>(needs: &PodNeeds<'a>) -> PodNeeds<'a> {
    let node = Rc::new(NodeConstraints { tolerations: &[], ..NodeConstraints::clone(&needs.node) });
    let mut like = PodNeeds { node, constraints_id: ConstraintsIndex(0), ..needs.clone() };
    let asked = &mut like.space.resources;
    for amount in [&mut asked.cpu_millis, &mut asked.memory_bytes, &mut asked.ephemeral_bytes] {
        *amount = amount.checked_ilog2().map_or(0, |power| 1 << power);
    }
    like
}

fn rank(it: &LaunchOption) -> impl Ord + use<> {
    (Reverse(it.preference), it.discouraged, Reverse(it.target.pool().priority), it.special, it.target.short)
}

impl Ranking {
    fn new(mut options: Vec<Rc<LaunchOption>>, model: &mut ClusterModel, needs: &PodNeeds) -> Self {
        let snapshot = model.snapshot;
        let pools = options.iter().map(|it| it.target.pool).dedup();
        let ties: HashMap<_, _> =
            pools.sorted_by_key(|at| snapshot.pool(*at).tie_breaker()).zip(0..).collect();
        // A cost is never negative, so its bits are in its order.
        options.sort_by_cached_key(|it| (rank(it), it.cost(snapshot).to_bits(), ties[&it.target.pool]));

        let mut lists: HashMap<_, Vec<_>> = HashMap::default();
        for option in &options {
            let (target, labels) = (&option.target, option.location(model).labels);
            let domains = needs.keys.iter().map(|key| model.topology.domains.domain(labels, *key));
            let place =
                (&target.supply.zone, target.arch, target.supply.capacity_type, domains.collect_vec());
            lists.entry(place).or_default().push(option.clone());
        }
        let across_groups = lists.into_values().collect_vec();
        let mut by_group: HashMap<_, Vec<_>> = HashMap::default();
        for list in &across_groups {
            let groups = list.iter().cloned().into_group_map_by(|it| it.target.zone.arch_group);
            if groups.len() > 1 {
                groups.into_iter().for_each(|(group, own)| by_group.entry(group).or_default().push(own));
            }
        }
        Self { across_groups, by_group, options: options.len() }
    }
}

/// Keeps the best two pools that could launch for the pod, and of those before them one for each kind of hindrance.
/// The runner-up and the hindered are for the reason that is given.
fn keep_first<'r>(
    list: &'r [Rc<LaunchOption>],
    model: &ClusterModel,
    needs: &PodNeeds,
    kept: &mut Vec<&'r LaunchOption>,
) {
    let (mut best, mut hindrances) = (None, HashSet::default());
    for option in list {
        let (target, mut types) = (&option.target, option.types.clone());
        target.supply.narrow_to_room(&mut types, &needs.space);
        if types.is_clear() {
            // A pod that outgrows all the usual types is offered the others.
            types.union_with(&target.types);
            target.supply.narrow_to_room(&mut types, &needs.space);
            kept.extend(
                (!types.is_clear() && types.is_disjoint(&target.pool_types.usual)).then_some(&**option),
            );
            continue;
        }
        target.pool_types.narrow_to_min_values(&mut types);
        match target.availability(model, &types, option.addressed_pods) {
            _ if types.is_clear() => {}
            Availability::Usable => {
                kept.push(option);
                if *best.get_or_insert(target.pool) != target.pool {
                    return;
                }
            }
            hindrance => kept.extend(hindrances.insert(hindrance).then_some(&**option)),
        }
    }
}
