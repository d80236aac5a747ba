//! What is wrong just now, one message for each thing that can be.

use std::collections::BTreeMap;

use spotlevel_core::model::Arch;

use super::agenda::Task;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Concern {
    /// Its last run failed.
    Task(Task),
    QueryAllowance,
    DamagedState,
    NoSubnet,
    Benchmark(Arch),
}

#[derive(Default)]
pub struct Problems(BTreeMap<Concern, String>);

impl Problems {
    /// Logs a problem when it starts, not each time that it is seen.
    pub fn set(&mut self, concern: Concern, message: String) {
        if !self.0.contains_key(&concern) {
            tracing::warn!("{message}");
        }
        self.0.insert(concern, message);
    }

    pub fn clear(&mut self, concern: Concern) {
        self.0.remove(&concern);
    }

    pub fn update(&mut self, concern: Concern, message: Option<String>) {
        match message {
            Some(message) => self.set(concern, message),
            None => self.clear(concern),
        }
    }

    pub fn get(&self, concern: Concern) -> Option<&String> {
        self.0.get(&concern)
    }

    pub fn messages(&self) -> impl Iterator<Item = &String> {
        self.0.values()
    }
}
