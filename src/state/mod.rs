//! Learned state, in one versioned document.

use std::sync::Arc;

use crate::{cluster::Cluster, config::StateSettings};

/// A file, a ConfigMap, or memory.
#[derive(Clone)]
pub struct Store;

impl Store {
    pub fn new(_settings: &StateSettings, _cluster: Option<Arc<dyn Cluster>>) -> Self {
        Self
    }

    /// Loads as usual, but keeps changes in memory.
    pub fn read_only(self) -> Self {
        self
    }
}
