//! Launching for pods whose rules span nodes, such as spread by zone.
//!
//! Such pods cannot be packed one node at a time, since a zone takes more only once the others have theirs. So each is
//! first assigned to a zone, then each zone's pods are packed, and then they are placed in the first order.

use std::{iter::repeat_n, rc::Rc};

use foldhash::HashMap;
use itertools::Itertools;
use typed_index_collections::TiVec;

use super::{
    Round,
    batch::{Batch, BatchKey},
    target::Availability,
    zone_choice::{RatedOption, ZoneChoice},
};
use crate::{
    model::labels::{self, Origin},
    plan::{
        demand::{PodGroup, Queue, Queues},
        index::{BatchIndex, ItemIndex, NodeIndex, QueueIndex},
        topology::Location,
    },
};

/// Spread by a label of the type uses this many of its values. With all, it would launch every type there is.
const TYPE_DOMAINS: usize = 3;

/// A node for each packed pod.
type NodesByItem = HashMap<(BatchIndex, ItemIndex), Vec<NodeIndex>>;

enum Destination {
    Node(NodeIndex),
    Batch(BatchIndex, ItemIndex),
}

#[derive(Default)]
struct Assignments<'a> {
    batches: TiVec<BatchIndex, Batch<'a>>,
    positions: HashMap<BatchKey, BatchIndex>,
    /// One for each pod, with its queue.
    order: Vec<(QueueIndex, Destination)>,
}

impl<'a> Round<'a> {
    pub(super) fn launch_constrained(&mut self, queues: &mut Queues<'a>, wanted: &[QueueIndex]) {
        let (checkpoint, mut assignments) = (self.model.checkpoint(), Assignments::default());
        for queue in wanted {
            self.assign_zones(*queue, &queues[*queue], &mut assignments);
        }
        self.model.undo(checkpoint);
        self.model.loads.forget_promises();

        let first = self.model.nodes.next_key();
        let mut nodes_for = self.pack_in_turn(&mut assignments.batches);
        for (queue, destination) in assignments.order {
            let node = match destination {
                Destination::Node(node) => Some(node),
                Destination::Batch(batch, item) => nodes_for.get_mut(&(batch, item)).and_then(Vec::pop),
            };
            if let Some(node) = node.filter(|node| self.model.admits(&queues[queue].group, *node)) {
                self.model.place_next(&mut queues[queue], node);
            }
        }
        self.model.nodes_from(first).for_each(|node| self.trim(node));
    }

    fn assign_zones(&mut self, position: QueueIndex, queue: &Queue<'a>, assignments: &mut Assignments<'a>) {
        let group = &queue.group;
        let options = self.options.suiting(&mut self.model, &group.needs);
        let rated = self.rate(&options);
        let locations = options.iter().map(|option| option.location(&mut self.model)).collect_vec();
        self.assume_domains(&rated, &locations);

        let mut cursor = NodeIndex(0);
        for pod in queue.pods.iter().take(self.most_to_launch_for(queue)) {
            if let Some(node) = self.model.find(group, &mut cursor) {
                self.model.place(group, pod, node);
                assignments.order.push((position, Destination::Node(node)));
                continue;
            }
            let allowed = (rated.iter().zip(&locations))
                .filter(|(_, location)| self.model.topology.broken(&group.rules, location).is_none())
                .map(|(it, location)| RatedOption { misses: self.misses(group, location), ..it.clone() });
            let Ok(mut choices) = self.choose_zones(&allowed.collect_vec()) else { return };
            let choices: Rc<[ZoneChoice]> = [choices.swap_remove(self.neediest(&choices))].into();
            let Some(option) = &choices[0].option else { return };

            let location = option.location(&mut self.model);
            self.model.assume(&location, Some(&group.counters));
            self.model.loads.promise(choices[0].zone, group.space().size());
            let known = assignments.positions.entry(BatchKey::of(group, &choices));
            let batch = *known.or_insert_with(|| assignments.batches.push_and_get_key(Batch::constrained()));
            let item = assignments.batches[batch].push(position, group, &choices, 1);
            assignments.batches[batch].items[item].most_per_node = self.most_per_node(queue, choices[0].zone);
            assignments.order.push((position, Destination::Batch(batch, item)));
        }
    }

    /// Counts the domains that a launch could reach as if they had a node, so that the pods spread into them.
    fn assume_domains(&mut self, rated: &[RatedOption], locations: &[Location]) {
        let snapshot = self.model.snapshot;
        let usable = || rated.iter().zip(locations).filter(|(it, _)| it.availability == Availability::Usable);
        let by_type = usable().map(|(it, _)| &it.option).filter(|option| !option.domains.is_empty());
        let cheapest = by_type.sorted_by(|one, other| one.cost(snapshot).total_cmp(&other.cost(snapshot)));
        let kept = cheapest.map(|option| &option.domains).unique().take(TYPE_DOMAINS).collect_vec();
        let is_kept = |domains: &Vec<_>| domains.is_empty() || kept.contains(&domains);
        for (_, location) in usable().filter(|(it, _)| is_kept(&it.option.domains)) {
            self.model.assume(location, None);
        }
    }

    fn misses(&self, group: &PodGroup, location: &Location) -> (i64, i64) {
        let topology = &self.model.topology;
        let (mut other, mut zonal) = (0, 0);
        for (rule, strength) in &group.soft_rules {
            let Some(key) = rule.key.map(|key| topology.key_name(key)) else { continue };
            let by_zone = labels::origin(key) == Origin::Zone || key.ends_with("/zone");
            let miss = i64::from(topology.excess(rule, location)) * i64::from(*strength);
            *(if by_zone { &mut zonal } else { &mut other }) += miss;
        }
        (other, zonal)
    }

    /// Opens nodes for the batches, the neediest zone's first, so that a limit cuts them all short alike.
    fn pack_in_turn(&mut self, batches: &mut TiVec<BatchIndex, Batch<'a>>) -> NodesByItem {
        let mut nodes_for: HashMap<_, Vec<_>> = HashMap::default();
        // All of a batch's pods have one zone. Its batches go in order, so they are taken from the end.
        let zoned = batches.iter_enumerated().rev().filter_map(|(at, it)| Some((it.first_zone()?, at)));
        let mut by_zone = zoned.into_group_map().into_iter().sorted().collect_vec();
        loop {
            for (_, waiting) in &mut by_zone {
                while waiting.pop_if(|at| batches[*at].lead().is_none()).is_some() {}
            }
            let next =
                by_zone.iter().filter_map(|(zone, it)| Some((self.model.loads.deficit(*zone), *it.last()?)));
            let neediest = next.min_by(|one, other| other.0.total_cmp(&one.0).then(one.1.cmp(&other.1)));
            let Some((_, batch)) = neediest else { break };
            if let Some((node, takes)) = self.open_next(&mut batches[batch]) {
                for (item, pods) in takes {
                    nodes_for.entry((batch, item)).or_default().extend(repeat_n(node, pods as usize));
                }
            }
        }
        // They are taken from the end, and the first nodes should fill first.
        nodes_for.values_mut().for_each(|nodes| nodes.reverse());
        nodes_for
    }
}
