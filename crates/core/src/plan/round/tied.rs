//! Launching for pods whose rules span nodes, such as spread by zone.
//!
//! Such pods cannot be packed one node at a time, since a zone takes more only once the others have theirs. So each is
//! first sent to a zone in theory, then each zone's pods are packed, and then they are seated in the first order.

use std::rc::Rc;

use foldhash::HashMap;
use itertools::Itertools;
use typed_index_collections::TiVec;

use super::{
    Round,
    batch::{Batch, Likeness},
    route::{Candidate, Standing, Stop},
};
use crate::{
    model::labels::{self, Origin},
    plan::{
        demand::{Class, Queue, Queues},
        index::{BatchIndex, ItemIndex, NodeIndex, QueueIndex},
        topology::Site,
    },
};

/// Spread by a label of the type uses this many of its values. With all, it would buy every type on sale.
const TYPE_DOMAINS: usize = 3;

enum Destination {
    Node(NodeIndex),
    Batch(BatchIndex, ItemIndex),
}

#[derive(Default)]
struct Dispatch<'a> {
    batches: TiVec<BatchIndex, Batch<'a>>,
    positions: HashMap<Likeness, BatchIndex>,
    /// One for each pod, with its queue.
    order: Vec<(QueueIndex, Destination)>,
}

impl<'a> Round<'a> {
    pub(super) fn launch_tied(&mut self, queues: &mut Queues<'a>, wanted: &[QueueIndex]) {
        let (mark, mut dispatch) = (self.world.mark(), Dispatch::default());
        for queue in wanted {
            self.dispatch(*queue, &queues[*queue], &mut dispatch);
        }
        self.world.undo(mark);
        self.world.levels.forget_promises();

        let first = self.world.berths.next_key();
        let mut seats = self.pack_in_turn(&mut dispatch.batches);
        for (queue, destination) in dispatch.order {
            let node = match destination {
                Destination::Node(node) => Some(node),
                Destination::Batch(batch, item) => seats.get_mut(&(batch, item)).and_then(Vec::pop),
            };
            if let Some(node) = node.filter(|node| self.world.admits(&queues[queue].class, *node)) {
                self.world.seat_next(&mut queues[queue], node);
            }
        }
        self.world.nodes_from(first).for_each(|node| self.trim(node));
    }

    fn dispatch(&mut self, position: QueueIndex, queue: &Queue<'a>, dispatch: &mut Dispatch<'a>) {
        let class = &queue.class;
        let choices = self.shop.choices(&mut self.world, &class.need);
        let candidates = self.candidates(&choices);
        let sites = choices.iter().map(|choice| choice.site(&mut self.world).clone()).collect_vec();
        self.suppose_domains(&candidates, &sites);

        let mut cursor = NodeIndex(0);
        for pod in queue.pods.iter().take(self.most_to_launch_for(queue)) {
            if let Some(node) = self.world.find(class, &mut cursor) {
                self.world.seat(class, pod, node);
                dispatch.order.push((position, Destination::Node(node)));
                continue;
            }
            let allowed = candidates.iter().zip(&sites);
            let allowed =
                allowed.filter(|(_, site)| self.world.topology.broken(&class.rules, site).is_none());
            let allowed =
                allowed.map(|(it, site)| Candidate { misses: self.misses(class, site), ..it.clone() });
            let Ok(mut route) = self.route(&allowed.collect_vec()) else { return };
            let route: Rc<[Stop]> = [route.swap_remove(self.neediest(&route))].into();
            let Some(choice) = &route[0].choice else { return };

            let site = choice.site(&mut self.world);
            self.world.suppose(site, Some(&class.marks));
            self.world.levels.promise(route[0].cell, class.space().bulk());
            let batch = *dispatch
                .positions
                .entry(Likeness::of(class, &route))
                .or_insert_with(|| dispatch.batches.push_and_get_key(Batch::tied()));
            let item = dispatch.batches[batch].push(position, class, &route, 1);
            dispatch.batches[batch].items[item].most_per_node = self.most_per_node(queue, route[0].cell);
            dispatch.order.push((position, Destination::Batch(batch, item)));
        }
    }

    /// Counts the domains that a launch could reach as if they had a node, so that the pods spread into them.
    fn suppose_domains(&mut self, candidates: &[Candidate], sites: &[Rc<Site>]) {
        let snapshot = self.world.snapshot;
        let usable = || candidates.iter().zip(sites).filter(|(it, _)| it.standing == Standing::Usable);
        let pinned = usable().map(|(it, _)| &it.choice).filter(|choice| !choice.pin.is_empty());
        let cheapest = pinned.sorted_by(|one, other| one.cost(snapshot).total_cmp(&other.cost(snapshot)));
        let pins = cheapest.map(|choice| &choice.pin).unique().take(TYPE_DOMAINS).collect_vec();
        for (_, site) in usable().filter(|(it, _)| it.choice.pin.is_empty() || pins.contains(&&it.choice.pin))
        {
            self.world.suppose(site, None);
        }
    }

    fn misses(&self, class: &Class, site: &Site) -> (i64, i64) {
        let topology = &self.world.topology;
        let (mut other, mut zonal) = (0, 0);
        for (rule, strength) in &class.wishes {
            let Some(key) = rule.key.map(|key| topology.key_name(key)) else { continue };
            let by_zone = labels::origin(key) == Origin::Zone || key.ends_with("/zone");
            let miss = i64::from(topology.excess(rule, site)) * i64::from(*strength);
            *(if by_zone { &mut zonal } else { &mut other }) += miss;
        }
        (other, zonal)
    }

    /// Opens nodes for the batches, the neediest zone's first, so that a limit cuts them all short alike.
    /// Returns a node for each packed pod of each batch and item.
    fn pack_in_turn(
        &mut self,
        batches: &mut TiVec<BatchIndex, Batch<'a>>,
    ) -> HashMap<(BatchIndex, ItemIndex), Vec<NodeIndex>> {
        let mut seats: HashMap<_, Vec<_>> = HashMap::default();
        loop {
            let deficit = |batch: &Batch| batch.first_cell().map(|cell| self.world.levels.deficit(cell));
            let deficits = batches.iter_enumerated().filter_map(|(at, batch)| Some((at, deficit(batch)?)));
            let Some((batch, _)) = deficits.min_by(|one, other| other.1.total_cmp(&one.1)) else { break };
            if let Some((node, takes)) = self.open_next(&mut batches[batch]) {
                for (item, pods) in takes {
                    seats.entry((batch, item)).or_default().extend(std::iter::repeat_n(node, pods as usize));
                }
            }
        }
        // They are taken from the end, and the first nodes should fill first.
        seats.values_mut().for_each(|nodes| nodes.reverse());
        seats
    }
}
