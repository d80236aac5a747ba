//! Some of the region's instance types.

use std::ops::{BitAnd, Deref, DerefMut};

use fixedbitset::FixedBitSet;

use crate::plan::index::TypeIndex;

/// The operations on whole sets are those of the bit set.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct TypeSet(FixedBitSet);

impl TypeSet {
    pub fn with_capacity(types: usize) -> Self {
        Self(FixedBitSet::with_capacity(types))
    }

    pub fn contains(&self, at: TypeIndex) -> bool {
        self.0.contains(at.0)
    }

    pub fn insert(&mut self, at: TypeIndex) {
        self.0.insert(at.0);
    }

    pub fn extend(&mut self, types: impl Iterator<Item = TypeIndex>) {
        self.0.extend(types.map(|at| at.0));
    }

    /// Fewest vCPUs first.
    pub fn iter(&self) -> impl Iterator<Item = TypeIndex> {
        self.0.ones().map(TypeIndex)
    }

    pub fn retain(&mut self, keep: impl Fn(TypeIndex) -> bool) {
        let mut kept = Self::with_capacity(self.0.len());
        self.iter().filter(|at| keep(*at)).for_each(|at| kept.insert(at));
        *self = kept;
    }
}

impl Deref for TypeSet {
    type Target = FixedBitSet;

    fn deref(&self) -> &FixedBitSet {
        &self.0
    }
}

impl DerefMut for TypeSet {
    fn deref_mut(&mut self) -> &mut FixedBitSet {
        &mut self.0
    }
}

impl BitAnd for &TypeSet {
    type Output = TypeSet;

    fn bitand(self, other: Self) -> TypeSet {
        TypeSet(&self.0 & &other.0)
    }
}
