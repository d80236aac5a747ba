//! The types that one pool permits, indexed so that a selector becomes a few operations on sets.

use std::{collections::BTreeMap, ops::Index, sync::Arc};

use itertools::Itertools;
use typed_index_collections::TiVec;

use super::TypeSet;
use crate::{
    model::{
        Arch, Catalogue, GroupName, InstanceType, Labels, MIB, Offering, Operator, Performance, Pool,
        Requirement, ResolvedClass, Resources, TypeName, WorkRate, ZoneName,
        labels::{self, Origin},
    },
    plan::index::TypeIndex,
};

/// What kube-scheduler assumes of a pod that requests nothing. A node with less would soon evict it.
const LEAST_USUAL_MEMORY: i64 = 200 * MIB;

pub struct PoolTypes {
    pub pool: Arc<Pool>,
    pub group: GroupName,
    /// Fewest vCPUs first.
    pub types: TiVec<TypeIndex, PoolType>,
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
    /// The sets of types that need the same image.
    images: Vec<(Arc<InstanceType>, TypeSet)>,
    type_labels: BTreeMap<String, LabelValues>,
    positions: BTreeMap<TypeName, TypeIndex>,
}

/// Each value of a label that depends on the type, with the types that have it.
pub type LabelValues = Vec<(Option<String>, TypeSet)>;

pub struct PoolType {
    pub info: Arc<InstanceType>,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub work: WorkRate,
    /// Types of one shape hold much the same pods, so packing tries only the cheapest.
    pub shape: usize,
    fleet: usize,
}

impl PoolTypes {
    pub fn new(pool: &Arc<Pool>, catalogue: &Catalogue, performance: &Performance) -> Self {
        let types: TiVec<TypeIndex, _> = TiVec::from(permitted_types(pool, catalogue, performance));
        let fixed = pool.node_labels(catalogue, &Offering::spot(&ZoneName::default(), &TypeName::default()));
        let type_labels = type_labels(&types, &fixed, |it| {
            node_labels(pool, catalogue, performance, &Offering::spot(&ZoneName::default(), &it.name))
        });
        let keys = pool.requirements_on(Origin::Custom).map(|requirement| &requirement.key);
        let custom_keys = keys.filter(|key| !fixed.contains_key(*key) && !type_labels.contains_key(*key));
        let mut pool_types = Self {
            pool: pool.clone(),
            group: pool.group(),
            offered: BTreeMap::new(),
            usual: TypeSet::default(),
            custom_keys: custom_keys.sorted().dedup().cloned().collect(),
            largest: Resources::default(),
            fleets: vec![Vec::new(); types.iter().map(|pool_type| pool_type.fleet + 1).max().unwrap_or(0)],
            images: Vec::new(),
            positions: types.iter_enumerated().map(|(at, it)| (it.info.name.clone(), at)).collect(),
            type_labels,
            types,
        };
        for (at, pool_type) in pool_types.types.iter_enumerated() {
            pool_types.fleets[pool_type.fleet].push(at);
            pool_types.largest.merge(&pool_type.capacity, i64::max);
        }
        let image = |it: &InstanceType| (it.arch, it.image_variant());
        pool_types.images = (pool_types.types.iter().map(|it| &it.info).unique_by(|it| image(it)))
            .map(|first| (first.clone(), pool_types.select(|it| image(it) == image(first))))
            .collect();
        pool_types.usual = pool_types.select(|it| is_usual(pool, it));
        pool_types.usual.retain(|at| pool_types.types[at].allocatable.memory_bytes >= LEAST_USUAL_MEMORY);
        for zone in pool.zones(catalogue) {
            let mut offered = pool_types.select(|it| catalogue.offers(&zone.name, &it.name));
            for allowed in pool.requirements_on(Origin::Custom).filter_map(|it| pool_types.allowed_by(it)) {
                offered.intersect_with(&allowed);
            }
            pool_types.offered.insert(zone.name.clone(), offered);
        }
        pool_types
    }

    pub fn none(&self) -> TypeSet {
        TypeSet::with_capacity(self.types.len())
    }

    pub fn select(&self, wanted: impl Fn(&InstanceType) -> bool) -> TypeSet {
        let mut set = self.none();
        set.extend(self.types.iter().positions(|pool_type| wanted(&pool_type.info)).map(TypeIndex));
        set
    }

    pub fn position(&self, name: &TypeName) -> Option<TypeIndex> {
        self.positions.get(name).copied()
    }

    /// The types that may share a fleet with this one, itself included.
    pub fn fleet_of(&self, at: TypeIndex) -> &[TypeIndex] {
        &self.fleets[self.types[at].fleet]
    }

    /// The types of one architecture that the class has an image for.
    pub fn bootable(&self, arch: Arch, class: Option<&ResolvedClass>) -> TypeSet {
        let mut set = self.none();
        for (example, types) in &self.images {
            if example.arch == arch && class.is_none_or(|class| class.image_for(example).is_some()) {
                set.union_with(types);
            }
        }
        set
    }

    /// `None` where the label does not depend on the type.
    pub fn values_of(&self, key: &str) -> Option<&LabelValues> {
        self.type_labels.get(key)
    }

    /// `None` where the label does not depend on the type.
    pub fn allowed_by(&self, requirement: &Requirement) -> Option<TypeSet> {
        let values = self.values_of(&requirement.key)?;
        let mut set = self.none();
        for (value, types) in values {
            if requirement.allows(value.as_deref()) {
                set.union_with(types);
            }
        }
        Some(set)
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
        for members in self.fleets.iter().filter(|_| !self.pool.min_values.is_empty()) {
            let mut fleet = self.none();
            fleet.extend(members.iter().copied().filter(|at| types.contains(*at)));
            if !fleet.is_clear() && self.short_of_values(&fleet).is_some() {
                types.difference_with(&fleet);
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
        &self.types[at]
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

fn permitted_types(pool: &Pool, catalogue: &Catalogue, performance: &Performance) -> Vec<PoolType> {
    fn number<K: Ord>(known: &mut BTreeMap<K, usize>, key: K) -> usize {
        let next = known.len();
        *known.entry(key).or_insert(next)
    }
    let class = pool.class.clone().unwrap_or_default();
    let (mut shapes, mut fleets) = (BTreeMap::new(), BTreeMap::new());
    let all = pool.types(catalogue).sorted_by_key(|it| it.vcpus).map(|it| {
        let (capacity, reserved) = (pool.capacity(it), class.kube_reserved(it).memory_bytes);
        let devices = capacity.extended.clone();
        PoolType {
            info: it.clone(),
            allocatable: class.allocatable(it),
            work: performance.of(it, &pool.work_mix),
            shape: number(&mut shapes, (it.vcpus, it.memory_mib, capacity.pods, devices)),
            fleet: number(&mut fleets, (it.arch, it.vcpus, it.image_variant(), capacity.pods, reserved)),
            capacity,
        }
    });
    all.collect()
}

fn type_labels(
    types: &TiVec<TypeIndex, PoolType>,
    fixed: &Labels,
    labels_of: impl Fn(&InstanceType) -> Labels,
) -> BTreeMap<String, LabelValues> {
    let mut found: BTreeMap<String, BTreeMap<Option<String>, TypeSet>> = BTreeMap::new();
    for (at, pool_type) in types.iter_enumerated() {
        for (key, value) in labels_of(&pool_type.info) {
            if fixed.get(&key) != Some(&value) {
                let having = found.entry(key).or_default().entry(Some(value));
                having.or_insert_with(|| TypeSet::with_capacity(types.len())).insert(at);
            }
        }
    }
    for (key, values) in &mut found {
        let mut rest = TypeSet::with_capacity(types.len());
        rest.insert_range(..);
        values.values().for_each(|having| rest.difference_with(having));
        if !rest.is_clear() {
            values.insert(fixed.get(key).cloned(), rest);
        }
    }
    found.into_iter().map(|(key, values)| (key, values.into_iter().collect())).collect()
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
