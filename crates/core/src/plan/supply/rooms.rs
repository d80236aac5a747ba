//! What a new node of each type has left for pods, indexed so that finding those that hold a pod is quick.

use std::ops::Index;

use itertools::Itertools;
use typed_index_collections::TiVec;

use super::TypeSet;
use crate::plan::{index::TypeIndex, space::Space};

const AMOUNTS: [fn(&Space) -> i64; 5] = [
    |it| it.resources.cpu_millis,
    |it| it.resources.memory_bytes,
    |it| it.resources.pods,
    |it| it.resources.ephemeral_bytes,
    |it| it.volumes,
];

pub struct Rooms {
    spaces: TiVec<TypeIndex, Space>,
    /// A type that its DaemonSets overfill suits not even a pod that asks nothing.
    not_overfilled: TypeSet,
    /// For each of [`AMOUNTS`]: its values from the largest down, each with the types that have at least as much.
    at_least: [Vec<(i64, TypeSet)>; 5],
}

impl Rooms {
    /// `spaces` need be right only for `types`.
    pub fn new(spaces: TiVec<TypeIndex, Space>, types: &TypeSet) -> Self {
        let none = TypeSet::with_capacity(spaces.len());
        let at_least = AMOUNTS.map(|amount| {
            let falling = types.iter().map(|at| (amount(&spaces[at]), at)).sorted_unstable().rev();
            let mut having = none.clone();
            let steps = falling.chunk_by(|(amount, _)| *amount);
            let steps = steps.into_iter().map(|(amount, types)| {
                having.extend(types.map(|(_, at)| at));
                (amount, having.clone())
            });
            steps.collect()
        });
        let mut not_overfilled = types.clone();
        not_overfilled
            .retain(|at| spaces[at].resources.cpu_millis >= 0 && spaces[at].resources.memory_bytes >= 0);
        Self { spaces, not_overfilled, at_least }
    }

    /// Keeps the types with room for `load`.
    pub fn narrow(&self, types: &mut TypeSet, load: &Space) {
        types.intersect_with(&self.not_overfilled);
        for (asked, steps) in AMOUNTS.iter().map(|amount| amount(load)).zip(&self.at_least) {
            match steps[..steps.partition_point(|(amount, _)| *amount >= asked)].last() {
                _ if asked == 0 => {}
                Some((_, having)) => types.intersect_with(having),
                None => types.clear(),
            }
        }
        if !load.resources.extended.is_empty() {
            types.retain(|at| load.fits_in(&self.spaces[at]));
        }
    }
}

impl Index<TypeIndex> for Rooms {
    type Output = Space;

    fn index(&self, at: TypeIndex) -> &Space {
        &self.spaces[at]
    }
}
