//! Karpenter's NodeOverlay, as far as it says what nodes offer.

use std::collections::BTreeMap;

use super::{ResourceName, Resources, Selector};

/// Resources that a device plugin or the user data gives the nodes that match.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overlay {
    /// Keys are [`super::labels::canonical`].
    pub nodes: Selector,
    pub capacity: BTreeMap<ResourceName, i64>,
}

impl Overlay {
    /// Replaces any earlier amounts. Huge pages come out of the memory that pods can ask for.
    pub fn apply_to(&self, allocatable: &mut Resources) {
        for (name, amount) in &self.capacity {
            let before = allocatable.extended.insert(name.clone(), *amount).unwrap_or(0);
            if name.as_str().starts_with("hugepages-") {
                allocatable.memory_bytes = allocatable.memory_bytes.saturating_sub(amount - before);
            }
        }
    }
}
