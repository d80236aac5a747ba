//! One pool's offerings in one zone, at one capacity type, with one choice of custom labels.

use super::{Menu, Stock, TypeSet, retain};
use crate::{
    model::{CapacityType, Labels, Offering, Selector, TypeName, UsdPerHour, ZoneName},
    plan::{
        space::Space,
        view::{NodeView, UNNAMED},
    },
};

pub struct Shelf {
    pub zone: ZoneName,
    pub capacity_type: CapacityType,
    pub custom: Labels,
    pub types: TypeSet,
    /// By position in the menu, like the rooms.
    pub prices: Vec<UsdPerHour>,
    /// What is left for pods once the DaemonSets have theirs.
    pub rooms: Vec<Space>,
    /// The types that each of the cluster's DaemonSets runs on.
    pub daemons: Vec<TypeSet>,
    /// Those that do not depend on the type.
    labels: Labels,
}

impl Shelf {
    pub(super) fn new(stock: &Stock, zone: &ZoneName, capacity_type: CapacityType, custom: &Labels) -> Self {
        let menu = &stock.menu;
        let untyped = Offering { zone: zone.clone(), instance_type: TypeName::default(), capacity_type };
        let mut types = menu.select(|it| it.supports_spot || capacity_type == CapacityType::OnDemand);
        types.intersect_with(menu.offered.get(zone).unwrap_or(&menu.none()));
        let mut shelf = Self {
            zone: zone.clone(),
            capacity_type,
            custom: custom.clone(),
            types,
            prices: vec![UsdPerHour::default(); menu.types.len()],
            rooms: vec![Space::default(); menu.types.len()],
            daemons: Vec::new(),
            labels: stock.labels(&untyped, custom),
        };
        for at in shelf.types.ones() {
            let listed = &menu.types[at];
            shelf.prices[at] = stock.market.price_or_estimate(&shelf.offering(&listed.it.name));
            shelf.rooms[at] = stock.allocatable(&listed.it, listed.allocatable.clone());
        }
        for spec in stock.daemon_sets.iter().map(|daemon_set| &daemon_set.spec) {
            let mut runs_on = shelf.types.clone();
            shelf.narrow(menu, &mut runs_on, &spec.node_selector);
            shelf.narrow_to_any(menu, &mut runs_on, &spec.node_affinity);
            if menu.pool.taints.iter().any(|taint| taint.repels(&spec.tolerations)) {
                runs_on.clear();
            }
            runs_on.ones().for_each(|at| shelf.rooms[at].resources -= &spec.requests);
            shelf.daemons.push(runs_on);
        }
        shelf
    }

    pub fn offering(&self, name: &TypeName) -> Offering {
        Offering { zone: self.zone.clone(), instance_type: name.clone(), capacity_type: self.capacity_type }
    }

    /// Keeps the types whose nodes would match.
    pub fn narrow(&self, menu: &Menu, types: &mut TypeSet, selector: &Selector) {
        let node = NodeView { name: UNNAMED, labels: &self.labels, taints: &[] };
        for requirement in &selector.0 {
            match menu.allowed_by(requirement) {
                Some(allowed) => types.intersect_with(&allowed),
                None if requirement.allows(node.label(&requirement.key)) => {}
                None => return types.clear(),
            }
        }
    }

    /// No alternatives at all restrict nothing.
    pub fn narrow_to_any(&self, menu: &Menu, types: &mut TypeSet, alternatives: &[Selector]) {
        if alternatives.is_empty() {
            return;
        }
        let before = std::mem::replace(types, menu.none());
        for selector in alternatives {
            let mut matching = before.clone();
            self.narrow(menu, &mut matching, selector);
            types.union_with(&matching);
        }
    }

    /// Keeps the types with room for `load`. One that its DaemonSets overfill suits not even a pod that asks nothing.
    pub fn narrow_to_room(&self, types: &mut TypeSet, load: &Space) {
        retain(types, |at| {
            let room = &self.rooms[at];
            load.fits_in(room) && room.resources.cpu_millis >= 0 && room.resources.memory_bytes >= 0
        });
    }

    /// The addresses that a node takes before any pod is placed on it.
    pub fn own_addresses(&self) -> i64 {
        1 + self.daemons.iter().filter(|runs_on| !runs_on.is_clear()).count() as i64
    }
}
