//! What lets a search for room skip most nodes.

use fixedbitset::FixedBitSet;

use crate::plan::{index::NodeIndex, space::Space};

/// How many neighbouring nodes share one upper bound.
pub const BLOCK: usize = 32;

#[derive(Default)]
pub struct NodeFinder {
    /// For each block, at least the most CPU and the most memory that any of its nodes has free.
    pub bounds: Vec<(i64, i64)>,
    /// For each set of node constraints, the existing nodes that have been tried against it, and those that passed.
    pub verdicts: Vec<(FixedBitSet, FixedBitSet)>,
}

impl NodeFinder {
    pub fn raise(&mut self, at: NodeIndex, free: &Space) {
        self.bounds.resize(self.bounds.len().max(at.0 / BLOCK + 1), (0, 0));
        let (cpu, memory) = &mut self.bounds[at.0 / BLOCK];
        *cpu = free.resources.cpu_millis.max(*cpu);
        *memory = free.resources.memory_bytes.max(*memory);
    }
}
