//! The types that one pool permits, indexed so that a selector becomes a few operations on sets.

use std::{collections::BTreeMap, ops::Index, sync::Arc};

use itertools::Itertools;

use super::{LabelValues, NodeSizes, PoolType, TypeSet, TypeTable};
use crate::{
    model::{
        Arch, CapacityType, Catalogue, GroupName, InstanceType, Labels, MIB, Offering, Operator, Performance,
        Pool, Requirement, ResolvedClass, Resources, Selector, TypeName, WORK_LABEL, ZoneName,
        labels::{self, Origin},
    },
    plan::{
        index::TypeIndex,
        view::{NodeView, UNNAMED},
    },
};

/// What kube-scheduler assumes of a pod that requests nothing. A node with less would soon evict it.
const LEAST_USUAL_MEMORY: i64 = 200 * MIB;

/// A new node's labels that do not depend on its type. Each part is shared, since there can be many of the other.
pub struct UntypedLabels {
    pub of_place: Arc<Labels>,
    pub custom: Arc<Labels>,
}

impl UntypedLabels {
    pub fn get(&self, key: &str) -> Option<&str> {
        let node = NodeView { name: UNNAMED, labels: &self.of_place, taints: &[] };
        node.label(key).or_else(|| self.custom.get(key).map(String::as_str))
    }
}

pub struct PoolTypes {
    pub pool: Arc<Pool>,
    pub group: GroupName,
    pub table: Arc<TypeTable>,
    pub sizes: Arc<NodeSizes>,
    pub permitted: TypeSet,
    pub capacity_types: Vec<CapacityType>,
    /// Only the zones that the pool permits.
    pub offered: BTreeMap<ZoneName, TypeSet>,
    /// The ordinary types, and the others where the pool names them.
    pub usual: TypeSet,
    /// The keys whose value each launch chooses.
    pub custom_keys: Vec<String>,
    /// The most of each resource that any type has.
    pub largest: Resources,
    /// The sets of types that one fleet can hold.
    fleets: Vec<Vec<TypeIndex>>,
    type_labels: BTreeMap<String, Arc<LabelValues>>,
}

impl PoolTypes {
    pub fn new(
        pool: &Arc<Pool>,
        catalogue: &Catalogue,
        table: &Arc<TypeTable>,
        sizes: Arc<NodeSizes>,
    ) -> Self {
        let permitted = permitted_types(pool, table);
        let fixed = pool.node_labels(catalogue, &Offering::spot(&ZoneName::default(), &TypeName::default()));
        let type_labels = type_labels(pool, table, &sizes, &permitted, &fixed);
        let keys = pool.requirements_on(Origin::Custom).map(|requirement| &requirement.key);
        let custom_keys = keys.filter(|key| !fixed.contains_key(*key) && !type_labels.contains_key(*key));
        let mut pool_types = Self {
            pool: pool.clone(),
            group: pool.group(),
            table: table.clone(),
            capacity_types: pool.capacity_types(),
            offered: BTreeMap::new(),
            usual: permitted.clone(),
            custom_keys: custom_keys.sorted().dedup().cloned().collect(),
            largest: Resources::default(),
            fleets: vec![Vec::new(); sizes.types.iter().map(|it| it.fleet + 1).max().unwrap_or(0)],
            type_labels,
            permitted,
            sizes,
        };
        let types = &pool_types.sizes.types;
        for at in pool_types.permitted.iter() {
            pool_types.fleets[types[at].fleet].push(at);
            pool_types.largest.merge(&types[at].capacity, i64::max);
        }
        pool_types.usual.retain(|at| {
            is_usual(pool, &types[at].info) && types[at].allocatable.memory_bytes >= LEAST_USUAL_MEMORY
        });
        for zone in pool.zones(catalogue) {
            let mut offered =
                table.offered.get(&zone.name).map_or(table.none(), |it| it & &pool_types.permitted);
            for requirement in pool.requirements_on(Origin::Custom) {
                pool_types.values_of(&requirement.key).inspect(|it| it.narrow(&mut offered, requirement));
            }
            pool_types.offered.insert(zone.name.clone(), offered);
        }
        pool_types
    }

    pub fn none(&self) -> TypeSet {
        self.table.none()
    }

    /// `None` for a type that the pool does not permit.
    pub fn position(&self, name: &TypeName) -> Option<TypeIndex> {
        self.table.position(name).filter(|at| self.permitted.contains(*at))
    }

    /// The types that may share a fleet with this one, itself included.
    pub fn fleet_of(&self, at: TypeIndex) -> &[TypeIndex] {
        &self.fleets[self[at].fleet]
    }

    /// The types of one architecture that the class has an image for.
    pub fn bootable(&self, arch: Arch, class: Option<&ResolvedClass>) -> TypeSet {
        let mut set = self.none();
        for (example, types) in &self.table.images {
            if example.arch == arch && class.is_none_or(|class| class.image_for(example).is_some()) {
                set.union_with(types);
            }
        }
        set.intersect_with(&self.permitted);
        set
    }

    /// `None` where the label does not depend on the type.
    pub fn values_of(&self, key: &str) -> Option<&LabelValues> {
        self.type_labels.get(key).map(Arc::as_ref)
    }

    /// Keeps the types whose nodes would match, given their labels that do not depend on the type.
    pub fn narrow(&self, types: &mut TypeSet, selector: &Selector, untyped: &UntypedLabels) {
        for requirement in &selector.0 {
            match self.values_of(&requirement.key) {
                Some(values) => values.narrow(types, requirement),
                None if requirement.allows(untyped.get(&requirement.key)) => {}
                None => return types.clear(),
            }
        }
    }

    /// No alternatives at all restrict nothing.
    pub fn narrow_to_any(&self, types: &mut TypeSet, alternatives: &[Selector], untyped: &UntypedLabels) {
        let Some((last, others)) = alternatives.split_last() else { return };
        let matching = |selector| {
            let mut matching = types.clone();
            self.narrow(&mut matching, selector, untyped);
            matching
        };
        let others = others.iter().map(matching).collect_vec();
        self.narrow(types, last, untyped);
        others.iter().for_each(|it| types.union_with(it));
    }

    /// The keys of the labels in which two types differ.
    pub fn keys_between(&self, one: TypeIndex, other: TypeIndex) -> impl Iterator<Item = &str> {
        let differing = self.type_labels.iter().filter(move |(_, values)| values.of(one) != values.of(other));
        differing.map(|(key, _)| key.as_str())
    }

    /// The first of the pool's `minValues` that these types fall short of.
    pub fn short_of_values(&self, types: &TypeSet) -> Option<(&str, usize)> {
        self.pool.min_values.iter().find_map(|(key, least)| {
            let values = self.values_of(key)?.iter().filter(|(_, having)| !having.is_disjoint(types));
            (values.count() < *least).then_some((key.as_str(), *least))
        })
    }

    /// Drops the types whose fleet could not offer the pool's `minValues`.
    pub fn narrow_to_min_values(&self, types: &mut TypeSet) {
        let asked =
            self.pool.min_values.iter().filter_map(|(key, least)| Some((self.values_of(key)?, *least)));
        let asked = asked.collect_vec();
        let mut found = Vec::new();
        for members in self.fleets.iter().take_while(|_| !asked.is_empty()) {
            let is_short = |(values, least): &(&LabelValues, usize)| {
                found.clear();
                for at in members.iter().filter(|at| types.contains(**at)) {
                    let value = values.position_of(*at);
                    found.extend((found.len() < *least && !found.contains(&value)).then_some(value));
                }
                found.len() < *least
            };
            if asked.iter().any(is_short) {
                members.iter().for_each(|at| types.remove(at.0));
            }
        }
    }

    /// Whether one more type brings these closer to the pool's `minValues`.
    pub fn adds_value(&self, types: &TypeSet, added: TypeIndex) -> bool {
        self.pool.min_values.iter().any(|(key, least)| {
            self.values_of(key).is_some_and(|values| {
                let present = || values.iter().filter(|(_, having)| !having.is_disjoint(types));
                present().count() < *least && !present().any(|(_, having)| having.contains(added))
            })
        })
    }

    /// The values that a custom key may take, the default first. `None` leaves the label off.
    pub fn custom_values<'a>(
        &'a self,
        key: &str,
        asked: impl Iterator<Item = &'a Requirement>,
    ) -> Vec<Option<String>> {
        let own = || self.pool.requirements.iter().filter(|requirement| requirement.key == key);
        let candidates = own().flat_map(examples).chain(asked.flat_map(examples));
        candidates.unique().filter(|value| own().all(|it| it.allows(value.as_deref()))).collect()
    }
}

impl Index<TypeIndex> for PoolTypes {
    type Output = PoolType;

    fn index(&self, at: TypeIndex) -> &PoolType {
        &self.sizes.types[at]
    }
}

/// The labels that a pool gives a node of this offering, custom ones aside.
pub fn node_labels(
    pool: &Pool,
    catalogue: &Catalogue,
    performance: &Performance,
    offering: &Offering,
) -> Labels {
    let mut all = pool.node_labels(catalogue, offering);
    if let Some(it) = catalogue.types.get(&offering.instance_type) {
        all.extend(performance.node_labels(it, &pool.work_mix));
    }
    all
}

/// Values that satisfy a requirement.
fn examples(requirement: &Requirement) -> Vec<Option<String>> {
    match &requirement.operator {
        Operator::In(values) => values.iter().cloned().map(Some).collect(),
        Operator::NotIn(_) => vec![None, Some("other".to_owned())],
        Operator::Exists => vec![Some("true".to_owned())],
        Operator::DoesNotExist => vec![None],
        Operator::Gt(bound) => vec![Some(bound.saturating_add(1).to_string())],
        Operator::Lt(bound) => vec![Some(bound.saturating_sub(1).to_string())],
    }
}

/// The same as [`Pool::types`].
fn permitted_types(pool: &Pool, table: &TypeTable) -> TypeSet {
    let mut types = table.all();
    for requirement in pool.requirements_on(Origin::Type) {
        match table.labels.get(&requirement.key) {
            Some(values) => values.narrow(&mut types, requirement),
            None if requirement.allows(None) => {}
            None => types.clear(),
        }
    }
    types.retain(|at| {
        let it = &table.types[at];
        pool.can_boot(it) && pool.type_patterns.iter().all(|pattern| pattern.permits(&it.name))
    });
    types
}

/// The part of [`node_labels`] that depends on the type, in every spelling. `fixed` is the other part.
fn type_labels(
    pool: &Pool,
    table: &TypeTable,
    sizes: &NodeSizes,
    permitted: &TypeSet,
    fixed: &Labels,
) -> BTreeMap<String, Arc<LabelValues>> {
    let canonical = || table.labels.iter().map(|(key, values)| (key.clone(), values));
    let auto_mode = canonical().filter(|_| pool.auto_mode_labels);
    let auto_mode = auto_mode.filter_map(|(key, values)| Some((labels::auto_mode_spelling(&key)?, values)));
    let legacy = labels::LEGACY_KEYS.iter();
    let legacy = legacy.filter_map(|(old, current)| Some(((*old).to_owned(), table.labels.get(*current)?)));
    let all =
        itertools::chain!(canonical(), auto_mode, legacy, [(WORK_LABEL.to_owned(), &sizes.work_labels)]);
    let present = all.filter(|(_, values)| permitted.iter().any(|at| values.of(at).is_some()));
    let own = present.map(|(key, values)| {
        let otherwise = fixed.get(&key).map(String::as_str);
        // `minValues` counts values often, which is quicker among the pool's own.
        if otherwise.is_none() && !pool.min_values.contains_key(&key) {
            return (key, values.clone());
        }
        let own = permitted.iter().map(|at| (at, values.of(at).or(otherwise)));
        (key, Arc::new(LabelValues::new(table.types.len(), own)))
    });
    own.collect()
}

/// Burstable types look cheap until their credits run out. Metal and accelerated ones are scarce and slow to boot.
fn is_usual(pool: &Pool, it: &InstanceType) -> bool {
    let names = |suffixes: &[&str]| {
        pool.requirements_on(Origin::Type).any(|requirement| {
            matches!(requirement.operator, Operator::In(_))
                && (requirement.key == labels::INSTANCE_TYPE
                    || suffixes.iter().any(|suffix| requirement.key.ends_with(suffix)))
        })
    };
    let special = it.burstable || it.gpu.is_some() || it.accelerator.is_some();
    (!it.bare_metal || names(&["-size"])) && (!special || names(&["-category", "-family"]))
}
