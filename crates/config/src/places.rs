//! Where and how each pool is written.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;
use spotlevel_core::model::{PoolName, PoolObjectKey};

use super::{
    error::Place,
    karpenter::{self, ClassSubnets},
};

/// Where and how each pool is written, so that a later finding can point there and propose a change.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Places(pub(crate) BTreeMap<PoolName, Written>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Written {
    pub place: Place,
    /// By label key.
    pub requirement_lines: BTreeMap<String, u32>,
    /// `None` for an eksctl node group.
    pub manifest: Option<Arc<Value>>,
    pub subnets: ClassSubnets,
}

impl Places {
    /// The pool's requirement on `label` if it has one, else the pool.
    pub fn of(&self, pool: &PoolName, label: Option<&str>) -> Option<Place> {
        let Written { place, requirement_lines, .. } = self.0.get(pool)?;
        let line = label.and_then(|key| requirement_lines.get(key)).filter(|_| place.line.is_some());
        Some(Place { line: line.copied().or(place.line), ..place.clone() })
    }

    /// The NodePool object. An eksctl node group has none.
    pub fn manifest(&self, pool: &PoolName) -> Option<&Value> {
        self.0.get(pool)?.manifest.as_deref()
    }

    /// The class that a NodePool names.
    pub fn class(&self, pool: &PoolName) -> Option<PoolObjectKey> {
        self.manifest(pool).map(karpenter::class_key)
    }

    /// Whether its CPU limit of 0 keeps Karpenter from launching for it.
    pub fn is_stopped(&self, pool: &PoolName) -> bool {
        self.manifest(pool).is_some_and(karpenter::is_stopped)
    }

    pub fn subnets(&self, pool: &PoolName) -> Option<&ClassSubnets> {
        self.0.get(pool).map(|written| &written.subnets)
    }
}
