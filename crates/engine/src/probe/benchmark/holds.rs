//! What failed of late, and is not tried again yet.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use spotlevel_core::{
    Random,
    model::{Arch, InstanceType, Offering},
};

use crate::clock::backoff;

const OFFERING_HOLD: Duration = Duration::from_hours(1);
const FIRST_FAULT_HOLD: Duration = Duration::from_mins(30);
const LONGEST_HOLD: Duration = Duration::from_hours(24);

#[derive(Default)]
pub struct Holds {
    offerings: BTreeMap<Offering, Timestamp>,
    families: BTreeMap<String, Timestamp>,
    /// With the faults in a row.
    architectures: BTreeMap<Arch, (u32, Timestamp)>,
}

impl Holds {
    pub fn allow_offering(&self, offering: &Offering, now: Timestamp) -> bool {
        self.offerings.get(offering).is_none_or(|until| *until <= now)
    }

    pub fn allow_type(&self, it: &InstanceType, now: Timestamp) -> bool {
        self.families.get(it.name.family()).is_none_or(|until| *until <= now)
            && self.architectures.get(&it.arch).is_none_or(|(_, until)| *until <= now)
    }

    /// Another zone or size may do.
    pub fn unavailable(&mut self, offering: &Offering, now: Timestamp) {
        self.offerings.insert(offering.clone(), now + OFFERING_HOLD);
    }

    /// The fault may lie with the binary or with the family, so the next try is later, and on another family.
    pub fn faulted(&mut self, offering: &Offering, arch: Arch, now: Timestamp, random: &mut Random) {
        self.families.insert(offering.instance_type.family().to_owned(), now + LONGEST_HOLD);
        let (faults, until) = self.architectures.entry(arch).or_default();
        *faults += 1;
        *until = now + backoff(FIRST_FAULT_HOLD, LONGEST_HOLD, *faults, random);
    }

    pub fn worked(&mut self, arch: Arch) {
        self.architectures.remove(&arch);
    }
}
