//! Everything that could be launched for a pod, whatever the capacity just now.

use std::{cell::OnceCell, rc::Rc, sync::Arc};

use foldhash::HashMap;
use itertools::Itertools;
use typed_index_collections::TiVec;

use super::slot::Slot;
use crate::{
    model::{Arch, Labels, TaintEffect},
    plan::{
        Replacement, Snapshot,
        demand::Need,
         KeyIndex, PoolIndex, TargetIndex, TypeIndex},
        space::Space,
        supply::{Menu, Shelf, Stock, TypeSet},
        topology::{Site, Topology},
        view::{NodeView, UNNAMED},
        world::World,
    },
};

/// A bound on the combinations of custom label values that are tried for one pod.
const MOST_LABEL_CHOICES: usize = 64;
/// Architectures and pools are compared on nodes of up to this many vCPUs, or on the first sizes that fit.
const COMPARED_VCPUS: u32 = 16;

/// For each topology key that depends on the type, which of its values some types have.
pub type Pin = Vec<(KeyIndex, usize)>;

/// Types of one slot that suit a pod equally well.
pub struct Choice {
    pub slot: Rc<Slot>,
    pub types: TypeSet,
    pub pin: Pin,
    /// The summed strength of the node preferences that it meets.
    pub preference: i32,
    /// The pool has a `PreferNoSchedule` taint that the pod does not tolerate.
    pub discouraged: bool,
    /// None of the pool's usual types suits the pod.
    pub special: bool,
    space: Space,
    cost: OnceCell<f64>,
    site: OnceCell<Rc<Site>>,
}

pub type Choices = Rc<[Rc<Choice>]>;

#[derive(Default)]
pub struct Shop<'a> {
    slots: TiVec<TargetIndex, Rc<Slot>>,
    by_shelf: HashMap<(*const Shelf, Arch), Option<Rc<Slot>>>,
    choices: HashMap<*const Need<'a>, Choices>,
    bounds: Replacement,
}

impl Choice {
    /// The lowest expected cost for each pod, on a node full of such pods.
    pub fn cost(&self, snapshot: &Snapshot) -> f64 {
        *self.cost.get_or_init(|| {
            let (slot, costs) = (&self.slot, self.slot.costs(snapshot));
            let vcpus = |at: TypeIndex| slot.menu[at].it.vcpus;
            let mut open = self.types.intersection(&slot.unblocked).map(TypeIndex).peekable();
            let most = open.peek().map_or(0, |smallest| COMPARED_VCPUS.max(4 * vcpus(*smallest)));
            let each = |at: TypeIndex| costs[at] / self.space.times_in(&slot.shelf.rooms[at]) as f64;
            open.take_while(|at| vcpus(*at) <= most).map(each).fold(f64::INFINITY, f64::min)
        })
    }

    /// Where a node of these types would stand.
    pub fn site(&self, world: &mut World) -> &Rc<Site> {
        self.site.get_or_init(|| {
            let (slot, example) = (&self.slot, self.types.iter().next().unwrap_or(TypeIndex(0)));
            let blueprint = world.supply.own[slot.pool].blueprint_on(&slot.shelf, example);
            let node = NodeView { name: UNNAMED, labels: &blueprint.labels, taints: &slot.menu.pool.taints };
            Rc::new(world.topology.site(None, node))
        })
    }
}

impl<'a> Shop<'a> {
    pub fn bound_by(&mut self, bounds: &Replacement) {
        self.slots.iter().for_each(|slot| slot.bound_by(bounds));
        self.bounds = bounds.clone();
    }

    pub fn choices(&mut self, world: &mut World, need: &Rc<Need<'a>>) -> Choices {
        if let Some(known) = self.choices.get(&Rc::as_ptr(need)) {
            return known.clone();
        }
        let pools = world.snapshot.pools.iter();
        let tolerated = pools.positions(|pool| !pool.taints.iter().any(|it| it.repels(need.fit.tolerations)));
        let choices: Choices =
            tolerated.flat_map(|pool| self.choices_in(world, PoolIndex(pool), need)).collect();
        self.choices.insert(Rc::as_ptr(need), choices.clone());
        choices
    }

    /// Whatever the pool's taints.
    pub fn choices_in(&mut self, world: &mut World, pool: PoolIndex, need: &Need) -> Vec<Rc<Choice>> {
        let supply = world.supply.clone();
        let menu = &supply.own[pool].menu;
        let (mut found, mut all) = (Vec::new(), menu.none());
        for shelf in shelves(&supply.own[pool], need, &world.topology) {
            let mut holding = matching(menu, &shelf, need);
            shelf.narrow_to_room(&mut holding, &need.space);
            for arch in Arch::ALL.iter().filter(|_| !holding.is_clear()) {
                if let Some(slot) = self.slot(world, pool, &shelf, *arch) {
                    let types = &holding & &slot.types;
                    all.union_with(&types);
                    found.push((slot, types));
                }
            }
        }
        if menu.short_of_values(&all).is_some() {
            return Vec::new();
        }
        let special = all.is_disjoint(&menu.usual);
        let discouraged = menu.pool.taints.iter().any(|taint| {
            taint.effect == TaintEffect::PreferNoSchedule
                && !need.fit.tolerations.iter().any(|it| it.tolerates(taint))
        });
        let mut choices = Vec::new();
        for (slot, mut types) in found {
            if !special {
                types.intersect_with(&menu.usual);
            }
            for (pin, types) in pins(menu, need, &world.topology, types) {
                choices.extend(by_preference(&slot, need, types).map(|(preference, types)| {
                    let (slot, pin, space) = (slot.clone(), pin.clone(), need.space.clone());
                    let (cost, site) = (OnceCell::new(), OnceCell::new());
                    Rc::new(Choice { slot, types, pin, preference, discouraged, special, space, cost, site })
                }));
            }
        }
        choices
    }

    fn slot(
        &mut self,
        world: &mut World,
        pool: PoolIndex,
        shelf: &Arc<Shelf>,
        arch: Arch,
    ) -> Option<Rc<Slot>> {
        let known = self.by_shelf.entry((Arc::as_ptr(shelf), arch)).or_insert_with(|| {
            let slot = Rc::new(Slot::new(self.slots.next_key(), world, pool, shelf, arch)?);
            slot.bound_by(&self.bounds);
            self.slots.push(slot.clone());
            Some(slot)
        });
        known.clone()
    }
}

/// A pool's shelves. A custom label takes its default value unless the pod cares about it.
pub fn shelves(stock: &Stock, need: &Need, topology: &Topology) -> Vec<Arc<Shelf>> {
    let menu = &stock.menu;
    let mut customs = vec![Labels::new()];
    for key in &menu.custom_keys {
        let asked = || need.fit.requirements().filter(|requirement| requirement.key == *key);
        let cares = asked().next().is_some() || need.keys.iter().any(|it| topology.key_name(*it) == key);
        let mut values = menu.custom_values(key, asked());
        values.truncate(if cares { MOST_LABEL_CHOICES } else { 1 });
        // The values that the pod could take come first, so that the bound cuts off the others.
        values.sort_by_key(|value| !asked().all(|it| it.allows(value.as_deref())));
        let extended = values.iter().cartesian_product(&customs).map(|(value, custom)| {
            custom.clone().into_iter().chain(value.clone().map(|value| (key.clone(), value))).collect()
        });
        customs = extended.take(MOST_LABEL_CHOICES).collect();
    }
    itertools::iproduct!(menu.offered.keys(), menu.pool.capacity_types(), &customs)
        .map(|(zone, capacity_type, custom)| stock.shelf(zone, capacity_type, custom))
        .collect()
}

/// The shelf's types whose labels suit the pod's own selectors.
pub fn selected(menu: &Menu, shelf: &Shelf, need: &Need) -> TypeSet {
    let mut types = shelf.types.clone();
    shelf.narrow(menu, &mut types, need.fit.selector);
    shelf.narrow_to_any(menu, &mut types, need.fit.affinity);
    types
}

/// Those that suit its volumes and its rules about DaemonSets too, whatever their size.
pub fn matching(menu: &Menu, shelf: &Shelf, need: &Need) -> TypeSet {
    let mut types = selected(menu, shelf, need);
    need.fit.volumes.iter().for_each(|places| shelf.narrow_to_any(menu, &mut types, places));
    need.shunned_daemons.iter().for_each(|at| types.difference_with(&shelf.daemons[*at]));
    need.sought_daemons.iter().for_each(|at| types.intersect_with(&shelf.daemons[*at]));
    types
}

/// Splits the types so that each part is one domain for every key of the pod's rules.
fn pins(menu: &Menu, need: &Need, topology: &Topology, types: TypeSet) -> Vec<(Pin, TypeSet)> {
    let mut parts = vec![(Vec::new(), types)];
    for key in &need.keys {
        let Some(column) = menu.column(topology.key_name(*key)) else { continue };
        parts = (parts.iter().cartesian_product(column.iter().enumerate()))
            .filter(|((_, types), (_, (_, having)))| !types.is_disjoint(having))
            .map(|((pin, types), (value, (_, having)))| {
                ([&pin[..], &[(*key, value)]].concat(), types & having)
            })
            .collect();
    }
    parts.retain(|(_, types)| !types.is_clear());
    parts
}

/// The types that best meet the pod's node preferences, then all of them to fall back on.
fn by_preference(slot: &Slot, need: &Need, types: TypeSet) -> impl Iterator<Item = (i32, TypeSet)> + use<> {
    let (mut best, mut best_strength, mut sure_strength) = (types.clone(), 0, 0);
    for preference in need.fit.preferred.iter().sorted_by_key(|preference| -preference.strength) {
        let mut meeting = types.clone();
        slot.shelf.narrow(&slot.menu, &mut meeting, &preference.term);
        if meeting == types {
            sure_strength += preference.strength;
        }
        if !meeting.is_disjoint(&best) {
            best.intersect_with(&meeting);
            best_strength += preference.strength;
        }
    }
    let fallback = (best != types).then_some((sure_strength, types));
    [(best_strength, best)].into_iter().chain(fallback)
}
