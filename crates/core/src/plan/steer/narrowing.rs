//! What steering does to a claim, or why it does nothing.

use std::collections::BTreeSet;

use crate::{
    model::{NodeClaim, Requirement, labels},
    named_enum,
};

named_enum! {
    /// With any but the first, the claim passes unchanged.
    pub enum Outcome {
        Steered = "steered",
        /// Its pool or its pods leave no choice.
        OneZone = "one-zone",
        /// Its pool is not in `steer.pools`.
        NotSelected = "not-selected",
        /// It is for a capacity reservation, which is in one zone and already paid for.
        Reserved = "reserved",
        /// No zone is known to deliver, so EC2's own fallback serves it best.
        NoCapacity = "no-capacity",
        /// Any narrowing would leave fewer values than it asks for.
        MinValues = "min-values",
        /// It allows only excluded zones. To refuse it would leave its pods waiting.
        Excluded = "excluded",
        Paused = "paused",
        /// What is known of the cluster may be out of date.
        Stale = "stale",
        /// The claim cannot be read, or its pool, zones or types are not known.
        Unknown = "unknown",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Narrowing {
    /// For each label, the values that are left. They are always among those that the claim allowed.
    pub values: Vec<(&'static str, BTreeSet<String>)>,
    pub reason: String,
}

impl Narrowing {
    pub fn values_of(&self, key: &str) -> impl Iterator<Item = &str> {
        let values = self.values.iter().find(|(own, _)| *own == key).map(|(_, values)| values);
        values.into_iter().flatten().map(String::as_str)
    }

    pub fn apply_to(&self, claim: &mut NodeClaim) {
        for (key, values) in &self.values {
            claim.requirements.retain(|requirement| requirement.key != *key);
            claim.requirements.push(Requirement::one_of(key, values));
        }
        claim.annotations.insert(labels::LAUNCH_REASON_ANNOTATION.to_owned(), self.reason.clone());
    }
}
