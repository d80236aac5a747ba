//! The region's instance types, numbered and indexed once for all the pools.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use itertools::Itertools;
use typed_index_collections::TiVec;

use super::{LabelValues, TypeSet};
use crate::{
    model::{Catalogue, InstanceType, TypeName, ZoneName, labels},
    plan::index::TypeIndex,
};

#[derive(Default)]
pub struct TypeTable {
    /// Fewest vCPUs first.
    pub types: TiVec<TypeIndex, Arc<InstanceType>>,
    /// By canonical key.
    pub labels: BTreeMap<String, Arc<LabelValues>>,
    pub offered: BTreeMap<ZoneName, TypeSet>,
    pub sold_as_spot: TypeSet,
    /// The sets of types that need the same image, each with one of its types.
    pub images: Vec<(Arc<InstanceType>, TypeSet)>,
    positions: HashMap<TypeName, TypeIndex>,
}

impl TypeTable {
    pub fn new(catalogue: &Catalogue) -> Self {
        let types: TiVec<_, _> = catalogue.types.values().cloned().sorted_by_key(|it| it.vcpus).collect();
        let positions = types.iter_enumerated().map(|(at, it)| (it.name.clone(), at)).collect();
        let mut table = Self { types, positions, ..Self::default() };
        let all_labels: TiVec<TypeIndex, _> = table.types.iter().map(|it| labels::of_type(it)).collect();
        for key in all_labels.iter().flat_map(BTreeMap::keys).unique() {
            let values = all_labels.iter_enumerated().map(|(at, it)| (at, it.get(key).map(String::as_str)));
            table.labels.insert(key.clone(), Arc::new(LabelValues::new(all_labels.len(), values)));
        }
        for (zone, names) in &catalogue.offered {
            let mut offered = table.none();
            offered.extend(names.iter().filter_map(|name| table.position(name)));
            table.offered.insert(zone.clone(), offered);
        }
        table.sold_as_spot = table.select(|it| it.supports_spot);
        let image = |it: &InstanceType| (it.arch, it.image_variant());
        table.images = (table.types.iter().unique_by(|it| image(it)))
            .map(|first| (first.clone(), table.select(|it| image(it) == image(first))))
            .collect();
        table
    }

    pub fn none(&self) -> TypeSet {
        TypeSet::with_capacity(self.types.len())
    }

    pub fn all(&self) -> TypeSet {
        let mut set = self.none();
        set.insert_range(..);
        set
    }

    fn select(&self, wanted: impl Fn(&InstanceType) -> bool) -> TypeSet {
        let mut set = self.all();
        set.retain(|at| wanted(&self.types[at]));
        set
    }

    pub fn position(&self, name: &TypeName) -> Option<TypeIndex> {
        self.positions.get(name).copied()
    }
}
