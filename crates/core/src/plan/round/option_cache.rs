//! The options of each set of needs, worked out once in a round.

use std::rc::Rc;

use foldhash::HashMap;
use itertools::Itertools;

use super::{
    matching::may_suit,
    options::{LaunchOptions, in_pool},
    shortlist::Shortlists,
    target::Targets,
};
use crate::plan::{Replacement, cluster::ClusterModel, demand::PodNeeds, index::PoolIndex};

/// A round lists the options of every pool until it has made this many, and takes shortlists from then on.
const OPTIONS_BEFORE_SHORTLISTS: usize = 20_000;
/// A shortlist would hardly be shorter than this.
const FEW_POOLS: usize = 4;

#[derive(Default)]
pub struct OptionCache<'a> {
    pub targets: Targets,
    shortlists: Shortlists<'a>,
    by_needs: HashMap<*const PodNeeds<'a>, KnownOptions>,
    made: usize,
    /// Counts the changes after which other pools could come first.
    changes: usize,
}

struct KnownOptions {
    options: LaunchOptions,
    /// How many there are in all pools.
    breadth: usize,
    /// The pools, and the count of changes at which they were chosen.
    shortlist: Option<(Vec<PoolIndex>, usize)>,
}

impl<'a> OptionCache<'a> {
    pub fn bound_by(&mut self, bounds: &Replacement) {
        self.targets.bound_by(bounds);
        self.note_changed_limits();
    }

    /// Launches have used up some of the pools' limits and addresses.
    pub fn note_changed_limits(&mut self) {
        self.changes += 1;
    }

    pub fn suiting(&mut self, model: &mut ClusterModel, needs: &Rc<PodNeeds<'a>>) -> LaunchOptions {
        self.known(model, needs).options.clone()
    }

    /// How much choice a pod has.
    pub fn breadth(&mut self, model: &mut ClusterModel, needs: &Rc<PodNeeds<'a>>) -> usize {
        self.known(model, needs).breadth
    }

    fn known(&mut self, model: &mut ClusterModel, needs: &Rc<PodNeeds<'a>>) -> &KnownOptions {
        let key = Rc::as_ptr(needs);
        let is_current = |it: &KnownOptions| it.shortlist.as_ref().is_none_or(|(_, at)| *at == self.changes);
        if !self.by_needs.get(&key).is_some_and(is_current) {
            let outdated = self.by_needs.remove(&key);
            let new = self.work_out(model, needs, outdated);
            self.by_needs.insert(key, new);
        }
        &self.by_needs[&key]
    }

    fn work_out(
        &mut self,
        model: &mut ClusterModel,
        needs: &PodNeeds<'a>,
        outdated: Option<KnownOptions>,
    ) -> KnownOptions {
        let pools = model.supply.own.iter().positions(|it| may_suit(it, needs)).map(PoolIndex).collect_vec();
        if pools.len() <= FEW_POOLS || self.made < OPTIONS_BEFORE_SHORTLISTS {
            let options = self.in_pools(model, &pools, needs);
            return KnownOptions { breadth: options.len(), options, shortlist: None };
        }
        let (pools, breadth) = self.shortlists.of(&pools, model, &mut self.targets, needs);
        let same = outdated.filter(|it| it.shortlist.as_ref().is_some_and(|(before, _)| *before == pools));
        let options = same.map_or_else(|| self.in_pools(model, &pools, needs), |it| it.options);
        KnownOptions { options, breadth, shortlist: Some((pools, self.changes)) }
    }

    fn in_pools(&mut self, model: &mut ClusterModel, pools: &[PoolIndex], needs: &PodNeeds) -> LaunchOptions {
        let options: LaunchOptions =
            pools.iter().flat_map(|it| in_pool(&mut self.targets, model, *it, needs)).collect();
        self.made += options.len();
        options
    }
}
