//! One copy of each pod spec and label set, however many replicas have it.

use std::{hash::Hash, sync::Arc};

use foldhash::HashSet;
use spotlevel_core::model::{Labels, PodSpec, WorkloadId};

#[derive(Default)]
pub struct Shared {
    pub specs: Interner<PodSpec>,
    pub labels: Interner<Labels>,
    pub workloads: Interner<WorkloadId>,
}

#[derive(Default)]
pub struct Interner<T> {
    values: HashSet<Arc<T>>,
    uses_until_sweep: usize,
}

const FEWEST_USES_BETWEEN_SWEEPS: usize = 256;

impl<T: Eq + Hash> Interner<T> {
    pub fn share(&mut self, value: T) -> Arc<T> {
        self.sweep_when_due();
        if let Some(known) = self.values.get(&value) {
            return known.clone();
        }
        let new = Arc::new(value);
        self.values.insert(new.clone());
        new
    }

    /// Lets go of what no pod holds any more, at a constant cost per use.
    fn sweep_when_due(&mut self) {
        if self.uses_until_sweep == 0 {
            self.values.retain(|value| Arc::strong_count(value) > 1);
            self.values.shrink_to(2 * self.values.len());
            self.uses_until_sweep = self.values.len().max(FEWEST_USES_BETWEEN_SWEEPS);
        }
        self.uses_until_sweep -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_shared_while_held_and_released_afterwards() {
        let mut interner = Interner::default();
        let held = interner.share(0);
        for passing in 1..10_000 {
            interner.share(passing);
        }
        assert!(Arc::ptr_eq(&held, &interner.share(0)));
        assert!(interner.values.len() <= FEWEST_USES_BETWEEN_SWEEPS + 1);
    }
}
