//! The values of one label that depends on the instance type.

use std::{collections::BTreeMap, ops::Deref};

use typed_index_collections::TiVec;

use super::TypeSet;
use crate::{
    model::{Operator, Requirement},
    plan::index::TypeIndex,
};

/// Each value in order, with the types that have it. `None` stands for the types that lack the label.
#[derive(PartialEq)]
pub struct LabelValues {
    values: Vec<(Option<String>, TypeSet)>,
    positions: TiVec<TypeIndex, Option<u32>>,
}

impl LabelValues {
    /// `values` may leave out types that will never be asked about.
    pub fn new<'v>(types: usize, values: impl Iterator<Item = (TypeIndex, Option<&'v str>)>) -> Self {
        let mut having: BTreeMap<Option<&str>, TypeSet> = BTreeMap::new();
        for (at, value) in values {
            having.entry(value).or_insert_with(|| TypeSet::with_capacity(types)).insert(at);
        }
        let mut positions = TiVec::from(vec![None; types]);
        for (position, types) in (0..).zip(having.values()) {
            types.iter().for_each(|at| positions[at] = Some(position));
        }
        let values = having.into_iter().map(|(value, types)| (value.map(str::to_owned), types));
        Self { values: values.collect(), positions }
    }

    pub fn of(&self, at: TypeIndex) -> Option<&str> {
        self.values[self.positions[at]? as usize].0.as_deref()
    }

    pub fn position_of(&self, at: TypeIndex) -> Option<u32> {
        self.positions[at]
    }

    fn having(&self, value: &str) -> Option<&TypeSet> {
        let position = self.values.binary_search_by(|(it, _)| it.as_deref().cmp(&Some(value))).ok()?;
        Some(&self.values[position].1)
    }

    /// Keeps the types whose value meets the requirement.
    pub fn narrow(&self, types: &mut TypeSet, requirement: &Requirement) {
        let mut allowed = TypeSet::with_capacity(self.positions.len());
        match &requirement.operator {
            Operator::NotIn(named) => {
                return named
                    .iter()
                    .filter_map(|it| self.having(it))
                    .for_each(|it| types.difference_with(it));
            }
            Operator::In(named) => {
                named.iter().filter_map(|it| self.having(it)).for_each(|it| allowed.union_with(it));
            }
            _ => {
                let meeting = self.values.iter().filter(|(value, _)| requirement.allows(value.as_deref()));
                meeting.for_each(|(_, it)| allowed.union_with(it));
            }
        }
        types.intersect_with(&allowed);
    }
}

impl Deref for LabelValues {
    type Target = [(Option<String>, TypeSet)];

    fn deref(&self) -> &Self::Target {
        &self.values
    }
}
