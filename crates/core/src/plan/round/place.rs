//! Finding a place for each pod: on the room that there is, and then on new nodes.

use std::{cmp::Reverse, rc::Rc};

use foldhash::HashMap;
use itertools::Itertools;

use super::{
    Round,
    batch::{Batch, BatchKey, is_special},
    options::in_pool,
    pack::NodeProposal,
    zone_choice::ZoneChoice,
};
use crate::{
    model::PodSpec,
    plan::{
        PoolCause, PoolReason,
        demand::{NodeConstraints, PodGroup, PodNeeds, Queue, Queues},
        index::{CounterIndex, ItemIndex, NodeIndex, PoolIndex, QueueIndex},
        loads::ZoneIndex,
        space::Space,
        topology::Test,
    },
};

fn pods_left(queues: &Queues) -> usize {
    queues.iter().map(|queue| queue.pods.len()).sum()
}

impl<'a> Round<'a> {
    /// Launches for the pods that fit no node. Those left in the queues must wait.
    pub(crate) fn launch_for(&mut self, queues: &mut Queues<'a>) {
        while let before @ 1.. = pods_left(queues) {
            // A pod can follow another into its zone only once that one has a place.
            self.launch_where(queues, |group| group.decides_zone);
            // Pods that must share a host come first, while their nodes can still grow.
            self.launch_where(queues, |group| group.is_followed);
            self.grow(queues, |group| group.follows);
            self.launch_where(queues, |_| true);
            if pods_left(queues) == before {
                return;
            }
            self.model.place_all(&mut queues.raw);
            if self.launches_left() == 0 {
                self.grow(queues, |_| true);
            }
        }
    }

    fn grow(&mut self, queues: &mut Queues<'a>, wanted: impl Fn(&PodGroup) -> bool) {
        for queue in queues.iter_mut().filter(|queue| queue.group.obstacle.is_none() && wanted(&queue.group))
        {
            self.grow_for(queue);
        }
    }

    fn launch_where(&mut self, queues: &mut Queues<'a>, wanted: impl Fn(&PodGroup) -> bool) {
        let ready =
            queues.iter().positions(|queue| wanted(&queue.group) && self.most_to_launch_for(queue) > 0);
        let ready = ready.map(QueueIndex).collect_vec();
        if ready.is_empty() || self.launches_left() == 0 {
            return;
        }
        self.options.note_changed_limits();
        let mut coming: HashMap<CounterIndex, usize> = HashMap::default();
        for queue in queues.iter() {
            queue.group.counters.iter().for_each(|id| *coming.entry(*id).or_default() += queue.pods.len());
        }
        // A soft rule about other pods constrains a pod only if there are any.
        let matters = |counter| self.model.topology.total(counter) > 0 || coming.get(&counter) > Some(&1);
        let (constrained, unconstrained): (Vec<_>, Vec<_>) = ready.into_iter().partition(|queue| {
            let group = &queues[*queue].group;
            group.has_wide_rules()
                || group.soft_rules.iter().any(|(it, _)| it.key.is_some() && matters(it.counter))
        });
        self.launch_constrained(queues, &constrained);
        self.launch_unconstrained(queues, &unconstrained);
    }

    /// How many of a queue's pods could be the first on a new node.
    pub(super) fn most_to_launch_for(&self, queue: &Queue) -> usize {
        let group = &queue.group;
        let may_start = || {
            group.rules.iter().all(|rule| rule.test != Test::Near { may_start: false })
                && self.model.topology.is_first(&group.rules)
        };
        match **group {
            PodGroup { obstacle: Some(_), .. } => 0,
            PodGroup { follows: true, .. } => queue.pods.len().min(may_start().into()),
            _ => queue.pods.len(),
        }
    }

    /// A preference for separate hosts gets a node in each zone, not a node for each pod.
    pub(super) fn most_per_node(&self, queue: &Queue, zone: ZoneIndex) -> i64 {
        let hosts = self.model.loads.zones_sharing(zone).max(2);
        if queue.group.prefers_own_hosts() { queue.pods.len().div_ceil(hosts) as i64 } else { i64::MAX }
    }

    /// Pods with the least choice go first, so that the others can fill their nodes and level their zones.
    fn launch_unconstrained(&mut self, queues: &mut Queues<'a>, wanted: &[QueueIndex]) {
        let mut known: HashMap<*const PodNeeds, Option<Rc<[ZoneChoice]>>> = HashMap::default();
        let mut positions: HashMap<BatchKey, usize> = HashMap::default();
        let mut batches: Vec<Vec<(QueueIndex, Rc<[ZoneChoice]>)>> = Vec::new();
        for queue in wanted {
            let group = &queues[*queue].group;
            let choices = known.entry(Rc::as_ptr(&group.needs)).or_insert_with(|| {
                let options = self.options.suiting(&mut self.model, &group.needs);
                self.choose_zones(&self.rate(&options)).ok().map(Rc::from)
            });
            let Some(choices) = choices else { continue };
            let at = *positions.entry(BatchKey::of(group, choices)).or_insert(batches.len());
            batches.resize_with(batches.len().max(at + 1), Vec::new);
            batches[at].push((*queue, choices.clone()));
        }
        batches.sort_by_cached_key(|members| {
            let (group, choices) = (&queues[members[0].0].group, &members[0].1);
            let breadth = self.options.breadth(&mut self.model, &group.needs);
            (Reverse(group.example.spec.priority), !is_special(group, choices), choices.len(), breadth)
        });
        for members in batches {
            let mut batch = Batch::default();
            for (position, choices) in members {
                let queue = &mut queues[position];
                self.model.place_queue(queue, self.first_new);
                let pods = self.most_to_launch_for(queue);
                if pods > 0 {
                    let item = batch.push(position, &queue.group, &choices, pods as i64);
                    batch.items[item].most_per_node = self.most_per_node(queue, choices[0].zone);
                }
            }
            self.pack_and_place(&mut batch, queues);
        }
    }

    fn pack_and_place(&mut self, batch: &mut Batch<'a>, queues: &mut Queues<'a>) {
        while batch.lead().is_some() {
            let Some((node, takes)) = self.open_next(batch) else { continue };
            for (item, pods) in takes {
                let queue = &mut queues[batch.items[item].queue];
                for _ in 0..pods {
                    if self.model.admits(&queue.group, node) {
                        self.model.place_next(queue, node);
                    }
                }
            }
            self.trim(node);
        }
    }

    /// Opens a node in the neediest zone, and takes the pods that it is meant for out of the batch.
    /// Where that fails, the lead item is set aside: the next pass finds it other options if there are any.
    pub(super) fn open_next(&mut self, batch: &mut Batch<'a>) -> Option<(NodeIndex, Vec<(ItemIndex, i64)>)> {
        let lead = batch.lead()?;
        let Some((proposal, spot_costs_more)) = self.propose_within_on_demand_price(batch, lead) else {
            batch.set_aside(lead);
            return None;
        };
        let options = self.options.suiting(&mut self.model, &batch.items[lead].group.needs);
        let pool = self.why_pool(&proposal.option, &options, batch.constrained);
        let pool = PoolReason {
            spot_costs_more,
            spot_unavailable: pool.spot_unavailable && !spot_costs_more,
            ..pool
        };
        let why = (pool, self.why_zone(&proposal.option, &options, batch.constrained));
        proposal.takes.iter().for_each(|(item, pods)| batch.take(*item, *pods));
        Some((self.open(&proposal, why), proposal.takes))
    }

    /// Adds the cheapest nodes that bring a pool up by `missing`.
    pub(super) fn top_up(&mut self, pool: PoolIndex, missing: usize) {
        let (spec, mut space) = (PodSpec::default(), Space::default());
        space.resources.pods = 1;
        let needs = PodNeeds::alone(NodeConstraints::of(&spec, Vec::new()), space);
        let options = in_pool(&mut self.options.targets, &mut self.model, pool, &needs);
        for _ in 0..missing {
            let Ok(choices) = self.choose_zones(&self.rate(&options)) else { return };
            let Some(option) = &choices[self.neediest(&choices)].option else { return };
            let (types, cost_of) = (self.launchable(option), self.cost_in(&option.target));
            let cheapest = types.iter().min_by(|one, other| cost_of(*one).total_cmp(&cost_of(*other)));
            let Some(at) = cheapest else { return };
            let pool =
                PoolReason { because: PoolCause::MinimumSize, ..self.why_pool(option, &options, false) };
            let why = (pool, self.why_zone(option, &options, false));
            self.open(
                &NodeProposal {
                    option: option.clone(),
                    at,
                    roomy: false,
                    ceiling: None,
                    takes: Vec::new(),
                    addressed_pods: 0,
                },
                why,
            );
        }
    }
}
