//! Finding a place for each pod: on the room that there is, and then on new nodes.

use std::rc::Rc;

use foldhash::HashMap;
use itertools::Itertools;

use super::{
    Round,
    batch::{Batch, Likeness, is_special},
    pack::Draft,
    route::Stop,
};
use crate::{
    model::PodSpec,
    plan::{
        PoolCause,
        demand::{Class, Fit, Need, Queue, Queues},
        index::{CounterIndex, ItemIndex, NodeIndex, PoolIndex, QueueIndex},
        levels::Cell,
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
            // Pods that must share a host come first, while their nodes can still grow.
            self.launch_wave(queues, |class| class.is_followed);
            self.grow(queues, |class| class.follows);
            self.launch_wave(queues, |_| true);
            if pods_left(queues) == before {
                return;
            }
            self.world.seat_all(&mut queues.raw);
            if self.launches_left() == 0 {
                self.grow(queues, |_| true);
            }
        }
    }

    fn grow(&mut self, queues: &mut Queues<'a>, wanted: impl Fn(&Class) -> bool) {
        for queue in queues.iter_mut().filter(|queue| queue.class.obstacle.is_none() && wanted(&queue.class))
        {
            self.grow_for(queue);
        }
    }

    fn launch_wave(&mut self, queues: &mut Queues<'a>, wanted: impl Fn(&Class) -> bool) {
        let ready = queues.iter().positions(|queue| wanted(&queue.class) && self.most_to_launch_for(queue) > 0); let ready = ready.map(QueueIndex).collect_vec();
        if ready.is_empty() || self.launches_left() == 0 {
            return;
        }
        let mut coming: HashMap<CounterIndex, usize> = HashMap::default();
        for queue in queues.iter() {
            queue.class.marks.iter().for_each(|mark| *coming.entry(*mark).or_default() += queue.pods.len());
        }
        // A wish about other pods ties a pod down only if there are any.
        let matters = |counter| self.world.topology.total(counter) > 0 || coming.get(&counter) > Some(&1);
        let (tied, free): (Vec<_>, Vec<_>) = ready.into_iter().partition(|queue| {
            let class = &queues[*queue].class;
            class.has_wide_rules()
                || class.wishes.iter().any(|(it, _)| it.key.is_some() && matters(it.counter))
        });
        self.launch_tied(queues, &tied);
        self.launch_free(queues, &free);
    }

    /// How many of a queue's pods could be the first on a new node.
    pub(super) fn most_to_launch_for(&self, queue: &Queue) -> usize {
        let class = &queue.class;
        let may_start = || {
            class.rules.iter().all(|rule| rule.test != Test::Near { may_start: false })
                && self.world.topology.is_first(&class.rules)
        };
        match **class {
            Class { obstacle: Some(_), .. } => 0,
            Class { follows: true, .. } => queue.pods.len().min(may_start().into()),
            _ => queue.pods.len(),
        }
    }

    /// A wish for separate hosts gets a node in each zone, not a node for each pod.
    pub(super) fn most_per_node(&self, queue: &Queue, cell: Cell) -> i64 {
        let hosts = self.world.levels.zones_sharing(cell).max(2);
        if queue.class.prefers_own_hosts() { queue.pods.len().div_ceil(hosts) as i64 } else { i64::MAX }
    }

    /// Pods with the least choice go first, so that the others can fill their nodes and level their zones.
    fn launch_free(&mut self, queues: &mut Queues<'a>, wanted: &[QueueIndex]) {
        let mut routes: HashMap<*const Need, Option<Rc<[Stop]>>> = HashMap::default();
        let mut positions: HashMap<Likeness, usize> = HashMap::default();
        let mut parties: Vec<Vec<(QueueIndex, Rc<[Stop]>)>> = Vec::new();
        for queue in wanted {
            let class = &queues[*queue].class;
            let route = routes.entry(Rc::as_ptr(&class.need)).or_insert_with(|| {
                let choices = self.shop.choices(&mut self.world, &class.need);
                self.route(&self.candidates(&choices)).ok().map(Rc::from)
            });
            let Some(route) = route else { continue };
            let party = *positions.entry(Likeness::of(class, route)).or_insert(parties.len());
            parties.resize_with(parties.len().max(party + 1), Vec::new);
            parties[party].push((*queue, route.clone()));
        }
        parties.sort_by_cached_key(|party| {
            let (class, route) = (&queues[party[0].0].class, &party[0].1);
            let breadth = self.shop.choices(&mut self.world, &class.need).len();
            (std::cmp::Reverse(class.example.spec.priority), !is_special(class, route), route.len(), breadth)
        });
        for party in parties {
            let mut batch = Batch::default();
            for (position, route) in party {
                let queue = &mut queues[position];
                self.world.seat_queue(queue, self.first_new);
                let pods = self.most_to_launch_for(queue);
                if pods > 0 {
                    let item = batch.push(position, &queue.class, &route, pods as i64);
                    batch.items[item].most_per_node = self.most_per_node(queue, route[0].cell);
                }
            }
            self.pack_and_seat(&mut batch, queues);
        }
    }

    fn pack_and_seat(&mut self, batch: &mut Batch<'a>, queues: &mut Queues<'a>) {
        while batch.seed().is_some() {
            let Some((node, takes)) = self.open_next(batch) else { continue };
            for (item, pods) in takes {
                let queue = &mut queues[batch.items[item].queue];
                for _ in 0..pods {
                    if self.world.admits(&queue.class, node) {
                        self.world.seat_next(queue, node);
                    }
                }
            }
            self.trim(node);
        }
    }

    /// Opens a node in the neediest zone, and takes the pods that it is meant for out of the batch.
    /// Where that fails, the seed is set aside: the next pass finds it another route if there is one.
    pub(super) fn open_next(&mut self, batch: &mut Batch<'a>) -> Option<(NodeIndex, Vec<(ItemIndex, i64)>)> {
        let seed = batch.seed()?;
        let Some(draft) = self.draft(batch, seed, self.neediest(&batch.items[seed].route)) else {
            batch.set_aside(seed);
            return None;
        };
        let choices = self.shop.choices(&mut self.world, &batch.items[seed].class.need);
        let why = self.why(&draft.choice, &choices, batch.tied);
        draft.takes.iter().for_each(|(item, pods)| batch.take(*item, *pods));
        Some((self.open(&draft, why), draft.takes))
    }

    /// Adds the cheapest nodes that bring a pool up by `missing`.
    pub(super) fn top_up(&mut self, pool: PoolIndex, missing: usize) {
        let (spec, mut space) = (PodSpec::default(), Space::default());
        space.resources.pods = 1;
        let choices =
            self.shop.choices_in(&mut self.world, pool, &Need::alone(Fit::of(&spec, Vec::new()), space));
        for _ in 0..missing {
            let Ok(route) = self.route(&self.candidates(&choices)) else { return };
            let Some(choice) = &route[self.neediest(&route)].choice else { return };
            let (types, cost_of) = (self.buyable(choice), self.cost_in(&choice.slot));
            let cheapest = types.iter().min_by(|one, other| cost_of(*one).total_cmp(&cost_of(*other)));
            let Some(at) = cheapest else { return };
            let mut why = self.why(choice, &choices, false);
            why.0.because = PoolCause::MinimumSize;
            self.open(&Draft { choice: choice.clone(), at, roomy: false, takes: Vec::new() }, why);
        }
    }
}
