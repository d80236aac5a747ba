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
    plan:: TypeIndex},
};

/// What kube-scheduler assumes of a pod that requests nothing. A node with less would soon evict it.
const LEAST_USUAL_MEMORY: i64 = 200 * MIB;

pub struct Menu {
    pub pool: Arc<Pool>,
    pub group: GroupName,
    /// Fewest vCPUs first.
    pub types: TiVec<TypeIndex, Listed>,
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
    columns: BTreeMap<String, Column>,
    positions: BTreeMap<TypeName, TypeIndex>,
}

/// Each value of a label that depends on the type, with the types that have it.
pub type Column = Vec<(Option<String>, TypeSet)>;

pub struct Listed {
    pub it: Arc<InstanceType>,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub work: WorkRate,
    /// Types of one shape hold much the same pods, so packing tries only the cheapest.
    pub shape: usize,
    fleet: usize,
}

impl Menu {
    pub fn new(pool: &Arc<Pool>, catalogue: &Catalogue, performance: &Performance) -> Self {
        let types = list(pool, catalogue, performance);
        let fixed = pool.node_labels(catalogue, &Offering::spot(&ZoneName::default(), &TypeName::default()));
        let columns = columns(&types, &fixed, |it| {
            node_labels(pool, catalogue, performance, &Offering::spot(&ZoneName::default(), &it.name))
        });
        let custom_keys = pool.requirements_on(Origin::Custom).map(|requirement| &requirement.key);
        let custom_keys = custom_keys.filter(|key| !fixed.contains_key(*key) && !columns.contains_key(*key));
        let mut menu = Self {
            pool: pool.clone(),
            group: pool.group(),
            offered: BTreeMap::new(),
            usual: TypeSet::default(),
            custom_keys: custom_keys.sorted().dedup().cloned().collect(),
            largest: Resources::default(),
            fleets: vec![Vec::new(); types.iter().map(|listed| listed.fleet + 1).max().unwrap_or(0)],
            images: Vec::new(),
            positions: types.iter_enumerated().map(|(at, listed)| (listed.it.name.clone(), at)).collect(),
            columns,
            types,
        };
        for (at, listed) in menu.types.iter_enumerated() {
            menu.fleets[listed.fleet].push(at);
            menu.largest.merge(&listed.capacity, i64::max);
        }
        let image = |it: &InstanceType| (it.arch, it.image_variant());
        menu.images = (menu.types.iter().unique_by(|listed| image(&listed.it)))
            .map(|listed| (listed.it.clone(), menu.select(|it| image(it) == image(&listed.it))))
            .collect();
        menu.usual = menu.select(|it| is_usual(pool, it));
        menu.usual.retain(|at| menu.types[at].allocatable.memory_bytes >= LEAST_USUAL_MEMORY);
        for zone in pool.zones(catalogue) {
            let mut offered = menu.select(|it| catalogue.offers(&zone.name, &it.name));
            for allowed in pool.requirements_on(Origin::Custom).filter_map(|it| menu.allowed_by(it)) {
                offered.intersect_with(&allowed);
            }
            menu.offered.insert(zone.name.clone(), offered);
        }
        menu
    }

    pub fn none(&self) -> TypeSet {
        TypeSet::with_capacity(self.types.len())
    }

    pub fn select(&self, wanted: impl Fn(&InstanceType) -> bool) -> TypeSet {
        let mut set = self.none();
        set.extend(self.types.iter().positions(|listed| wanted(&listed.it)).map(TypeIndex));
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
    pub fn column(&self, key: &str) -> Option<&Column> {
        self.columns.get(key)
    }

    /// `None` where the label does not depend on the type.
    pub fn allowed_by(&self, requirement: &Requirement) -> Option<TypeSet> {
        let column = self.column(&requirement.key)?;
        let mut set = self.none();
        for (value, types) in column {
            if requirement.allows(value.as_deref()) {
                set.union_with(types);
            }
        }
        Some(set)
    }

    /// The first of the pool's `minValues` that these types fall short of.
    pub fn short_of_values(&self, types: &TypeSet) -> Option<(&str, usize)> {
        self.pool.min_values.iter().find_map(|(key, least)| {
            let values = self.column(key)?.iter().filter(|(_, having)| !having.is_disjoint(types));
            (values.count() < *least).then_some((key.as_str(), *least))
        })
    }

    /// Whether one more type brings these closer to the pool's `minValues`.
    pub fn adds_value(&self, types: &TypeSet, added: TypeIndex) -> bool {
        self.pool.min_values.iter().any(|(key, least)| {
            self.column(key).is_some_and(|column| {
                let present = || column.iter().filter(|(_, having)| !having.is_disjoint(types));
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

impl Index<TypeIndex> for Menu {
    type Output = Listed;

    fn index(&self, at: TypeIndex) -> &Listed {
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

fn list(pool: &Pool, catalogue: &Catalogue, performance: &Performance) -> TiVec<TypeIndex, Listed> {
    fn number<K: Ord>(known: &mut BTreeMap<K, usize>, key: K) -> usize {
        let next = known.len();
        *known.entry(key).or_insert(next)
    }
    let class = pool.class.clone().unwrap_or_default();
    let (mut shapes, mut fleets) = (BTreeMap::new(), BTreeMap::new());
    let listed = pool.types(catalogue).sorted_by_key(|it| it.vcpus).map(|it| {
        let capacity = class.capacity(it);
        let devices = capacity.extended.clone();
        Listed {
            it: it.clone(),
            allocatable: class.allocatable(it),
            work: performance.of(it, &pool.work_mix),
            shape: number(&mut shapes, (it.vcpus, it.memory_mib, capacity.pods, devices)),
            fleet: number(&mut fleets, (it.arch, it.vcpus, it.image_variant(), capacity.pods)),
            capacity,
        }
    });
    listed.collect()
}

fn columns(
    types: &TiVec<TypeIndex, Listed>,
    fixed: &Labels,
    labels_of: impl Fn(&InstanceType) -> Labels,
) -> BTreeMap<String, Column> {
    let mut found: BTreeMap<String, BTreeMap<Option<String>, TypeSet>> = BTreeMap::new();
    for (at, listed) in types.iter_enumerated() {
        for (key, value) in labels_of(&listed.it) {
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
