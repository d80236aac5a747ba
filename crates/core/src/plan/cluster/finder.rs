//! What lets a search for room skip most nodes.

use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use super::ModelNode;
use crate::{
    model::{
        Operator, PodSpec, Selector,
        labels::{self, Origin},
    },
    plan::{index::NodeIndex, space::Space},
};

/// How many neighbouring nodes are skipped at once.
pub const BLOCK: usize = 32;

#[derive(Default)]
pub struct NodeFinder<'a> {
    /// For each block, pairs of CPU and memory. Each of its nodes has no more free than one of the pairs.
    bounds: Vec<Vec<(i64, i64)>>,
    /// For each key and value that some pod selects, the blocks that may have such a node.
    labelled: HashMap<&'a str, HashMap<&'a str, FixedBitSet>>,
    /// For each set of node constraints, the existing nodes that have been tried against it, and those that passed.
    pub verdicts: Vec<(FixedBitSet, FixedBitSet)>,
}

/// A label of the user's own that a node must have. Those set tenants and teams apart, so few nodes have each.
fn selected_label<'s>(selector: &'s Selector, affinity: &'s [Selector]) -> Option<(&'s str, &'s str)> {
    let sole_term = affinity.iter().filter(|_| affinity.len() == 1);
    [selector].into_iter().chain(sole_term).flat_map(|it| &it.0).find_map(|it| match &it.operator {
        Operator::In(values) if values.len() == 1 && is_listed(&it.key) => {
            Some((it.key.as_str(), values.first()?.as_str()))
        }
        _ => None,
    })
}

/// Some keys are answered from a node's name or from another label.
fn is_listed(key: &str) -> bool {
    labels::origin(key) == Origin::Custom
        && !["metadata.name", labels::HOSTNAME, labels::EBS_ZONE].contains(&key)
}

impl<'a> NodeFinder<'a> {
    /// Call this for every pod that may be placed, before any node is added.
    pub fn expect(&mut self, spec: &'a PodSpec) {
        if let Some((key, value)) = selected_label(&spec.node_selector, &spec.node_affinity) {
            self.labelled.entry(key).or_default().entry(value).or_default();
        }
    }

    /// For a node that is new or has changed.
    pub fn add(&mut self, at: NodeIndex, node: &ModelNode) {
        self.raise(at, &node.free);
        let is_selected = !self.labelled.is_empty();
        for (key, value) in node.labels.get().iter().take_while(|_| is_selected) {
            if let Some(blocks) =
                self.labelled.get_mut(key.as_str()).and_then(|it| it.get_mut(value.as_str()))
            {
                blocks.grow_and_insert(at.0 / BLOCK);
            }
        }
    }

    /// For a node that has gained room.
    pub fn raise(&mut self, at: NodeIndex, free: &Space) {
        self.bounds.resize(self.bounds.len().max(at.0 / BLOCK + 1), Vec::new());
        let bounds = &mut self.bounds[at.0 / BLOCK];
        let (cpu, memory) = (free.resources.cpu_millis.max(0), free.resources.memory_bytes.max(0));
        if !bounds.iter().any(|it| cpu <= it.0 && memory <= it.1) {
            bounds.retain(|it| it.0 > cpu || it.1 > memory);
            bounds.push((cpu, memory));
        }
    }

    /// Makes a block's bounds exact again. `nodes` are its own.
    pub fn tighten(&mut self, block: usize, nodes: &[ModelNode]) {
        self.bounds[block].clear();
        for node in nodes.iter().filter(|node| node.takes_pods && node.free.resources.pods > 0) {
            self.raise(NodeIndex(block * BLOCK), &node.free);
        }
    }

    /// The first block from `first` on that may have a node for a pod.
    pub fn next_block(
        &self,
        first: usize,
        asked: &Space,
        selector: &Selector,
        affinity: &[Selector],
    ) -> Option<usize> {
        let (cpu, memory) = (asked.resources.cpu_millis, asked.resources.memory_bytes);
        let has_room = |block: &usize| self.bounds[*block].iter().any(|it| cpu <= it.0 && memory <= it.1);
        let label = selected_label(selector, affinity);
        match label.and_then(|(key, value)| self.labelled.get(key)?.get(value)) {
            Some(blocks) => blocks.ones().skip_while(|block| *block < first).find(has_room),
            None => (first..self.bounds.len()).find(has_room),
        }
    }
}
