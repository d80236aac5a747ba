//! Which zone gets the next node. The planner and steering share this one order.

use std::cmp::Ordering;

#[derive(Clone, Copy)]
pub struct ZoneNeed {
    /// How many vCPUs the zone is below its share.
    pub deficit: f64,
    /// Nothing can be launched there just now.
    pub waits: bool,
    pub weight: f64,
}

impl ZoneNeed {
    /// The zone furthest below its share comes first, then the higher weight. Callers break a tie by cost.
    pub fn order(self, other: Self) -> Ordering {
        (other.deficit.total_cmp(&self.deficit))
            .then(self.waits.cmp(&other.waits))
            .then(other.weight.total_cmp(&self.weight))
    }
}
