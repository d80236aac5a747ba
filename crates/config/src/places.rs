//! Where each pool is written.

use std::collections::BTreeMap;

use spotlevel_core::model::PoolName;

use super::error::Place;

/// Where each pool is written, so that a later finding can point there.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Places(pub(crate) BTreeMap<PoolName, (Place, BTreeMap<String, u32>)>);

impl Places {
    /// The pool's requirement on `label` if it has one, else the pool.
    pub fn of(&self, pool: &PoolName, label: Option<&str>) -> Option<Place> {
        let (place, lines) = self.0.get(pool)?;
        Some(Place {
            line: label.and_then(|key| lines.get(key)).copied().unwrap_or(place.line),
            ..place.clone()
        })
    }
}
