//! Counts of launches and interruptions, for the metrics.

use std::{collections::BTreeMap, time::Duration};

use itertools::Itertools;
use jiff::Timestamp;
use spotlevel_core::model::{Arch, Evidence, FailureReason, LaunchSource, Offering, ZoneName};

/// An offering's series vanish after this long with no launch and no node.
const IDLE_FOR: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub struct Counters {
    offerings: BTreeMap<Offering, LaunchCounts>,
    zones: BTreeMap<(ZoneName, Arch), Interruptions>,
}

#[derive(Default)]
pub struct LaunchCounts {
    first: Timestamp,
    last: Timestamp,
    pub attempts: BTreeMap<LaunchSource, u64>,
    pub failures: BTreeMap<LaunchSource, BTreeMap<FailureReason, u64>>,
}

#[derive(Clone, Copy, Default)]
pub struct Interruptions {
    pub reclaims: u64,
    pub advisories: u64,
}

impl Counters {
    pub fn count(&mut self, evidence: &Evidence, arch: Arch, now: Timestamp) {
        let place = (evidence.offering().zone.clone(), arch);
        match evidence {
            Evidence::Launch { offering, source, failure, .. } => {
                let new = || LaunchCounts { first: now, ..LaunchCounts::default() };
                let counts = self.offerings.entry(offering.clone()).or_insert_with(new);
                counts.last = now;
                *counts.attempts.entry(*source).or_default() += 1;
                if let Some(reason) = failure {
                    *counts.failures.entry(*source).or_default().entry(*reason).or_default() += 1;
                }
            }
            Evidence::Reclaimed(_) => self.zones.entry(place).or_default().reclaims += 1,
            Evidence::RebalanceAdvised(_) => self.zones.entry(place).or_default().advisories += 1,
            Evidence::ForeignLaunch(_) | Evidence::ForeignShortage(_) => {}
        }
    }

    /// Gives series, with no counts, to the offerings that an earlier process measured of late.
    pub fn recall(&mut self, measured: impl Iterator<Item = (Offering, Timestamp)>, now: Timestamp) {
        for (offering, last) in measured.filter(|(_, last)| *last > now - IDLE_FOR) {
            self.offerings.entry(offering).or_insert(LaunchCounts {
                first: last,
                last,
                ..LaunchCounts::default()
            });
        }
    }

    pub fn was_provisioned(&self, offering: &Offering) -> bool {
        self.offerings
            .get(offering)
            .is_some_and(|counts| counts.attempts.contains_key(&LaunchSource::Provision))
    }

    pub fn interruptions(&self, place: &(ZoneName, Arch)) -> Interruptions {
        self.zones.get(place).copied().unwrap_or_default()
    }

    /// The longest known, so that series under the cap do not come and go; and how many that leaves out.
    pub fn oldest(&self, most: usize) -> (Vec<(&Offering, &LaunchCounts)>, usize) {
        let mut kept = self.offerings.iter().collect_vec();
        if kept.len() > most {
            kept.sort_by_key(|(_, counts)| counts.first);
            kept.truncate(most);
            kept.sort_by_key(|(offering, _)| *offering);
        }
        (kept, self.offerings.len().saturating_sub(most))
    }

    pub fn forget_idle(&mut self, live: &BTreeMap<Offering, u32>, now: Timestamp) {
        let cutoff = now - IDLE_FOR;
        self.offerings.retain(|offering, counts| counts.last > cutoff || live.contains_key(offering));
    }
}
