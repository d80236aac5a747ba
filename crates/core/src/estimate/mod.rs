//! From evidence to weights. No I/O, and no clock but the moments that it is given.
//!
//! Each offering, and each zone as a whole, is a run of successes or of failures. The forecast is the last result
//! for as long as such a run tends to hold, and then the usual share of successes, for which scores are the prior.

mod offering;
mod replay;
mod run;
mod score;
mod zone;

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
pub use replay::{ForecastScore, Recording, replay};
pub use score::Score;
use serde::{Deserialize, Serialize};
use zone::ZoneRecord;
pub use zone::{SHORT_FOR, TYPES_FOR_SHORTAGE};

use crate::model::{
    Arch, CapacityType, Evidence, FailureReason, Offering, Outlook, ProfileName, Weights, ZoneName,
    ZoneOutlook,
};

/// Zones of one region fail together. This scales their mean recent change into the log-odds of a launch elsewhere.
const OTHER_ZONES_WEIGHT: f64 = 1.4;
/// By then nothing of a record is left but its size.
const FORGET_AFTER: Duration = Duration::from_secs(3 * 24 * 3600);
/// Keeps the state document well inside a ConfigMap's 1 MiB.
const MOST_OFFERINGS: usize = 1200;
/// Records from further ahead than machines' clocks differ would never fade.
const CLOCK_SLACK: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Estimator {
    zones: BTreeMap<Arch, BTreeMap<ZoneName, ZoneRecord>>,
    #[serde(skip)]
    live_since: Option<Timestamp>,
}

/// How much is known of a zone, for choosing where to probe.
#[derive(Clone, Copy, Debug, Default)]
pub struct Knowledge {
    pub last_result: Option<Timestamp>,
    /// Something has failed, and nothing has succeeded since.
    pub in_doubt: bool,
}

impl Estimator {
    fn zone(&mut self, zone: &ZoneName, arch: Arch) -> &mut ZoneRecord {
        self.zones.entry(arch).or_default().entry(zone.clone()).or_default()
    }

    fn records(&self) -> impl Iterator<Item = &ZoneRecord> {
        self.zones.values().flat_map(BTreeMap::values)
    }

    fn records_mut(&mut self) -> impl Iterator<Item = &mut ZoneRecord> {
        self.zones.values_mut().flat_map(BTreeMap::values_mut)
    }

    /// Gives a zone a weight even before any evidence. `choices` is how many types may be launched there.
    pub fn watch(&mut self, zone: &ZoneName, arch: Arch, choices: usize) {
        self.zone(zone, arch).choices = Some(choices);
    }

    pub fn set_score(&mut self, zone: &ZoneName, arch: Arch, profile: &ProfileName, score: Score) {
        let scores = &mut self.zone(zone, arch).scores;
        let score = match scores.get(profile) {
            Some(earlier) => score.after(earlier),
            None => score,
        };
        scores.insert(profile.clone(), score);
    }

    /// Whether it said anything about Spot capacity. `arch` is that of the offering's type.
    pub fn observe(&mut self, evidence: &Evidence, arch: Arch, now: Timestamp) -> bool {
        let Offering { zone, instance_type: name, capacity_type } = evidence.offering();
        if *capacity_type != CapacityType::Spot {
            return false;
        }
        let zone = self.zone(zone, arch);
        match *evidence {
            Evidence::Launch { launched, failure: Some(FailureReason::Capacity), .. } => {
                if launched > 0 {
                    zone.offering(name).warnings.add(1.0, now);
                    zone.succeeded(name, now);
                }
                zone.failed(name, TYPES_FOR_SHORTAGE, now);
            }
            Evidence::Launch { launched: 0, .. } => return false,
            Evidence::Launch { .. } | Evidence::ForeignLaunch(_) => zone.succeeded(name, now),
            Evidence::RebalanceAdvised(_) => zone.offering(name).warnings.add(0.5, now),
            Evidence::Reclaimed(_) => zone.reclaimed(name, now),
        }
        true
    }

    /// The Spot nodes that run from now on.
    pub fn set_live<'a>(&mut self, live: impl Iterator<Item = (&'a Offering, Arch, u32)>, now: Timestamp) {
        self.count_survival(now);
        for record in self.records_mut().flat_map(|zone| zone.types.values_mut()) {
            record.live_nodes = 0;
        }
        for (offering, arch, nodes) in live {
            self.zone(&offering.zone, arch).offering(&offering.instance_type).live_nodes = nodes;
        }
    }

    /// Credits the running nodes with the time up to `now`.
    pub fn count_survival(&mut self, now: Timestamp) {
        if let Some(from) = self.live_since.replace(now) {
            self.records_mut().for_each(|zone| zone.survived(from, now));
        }
    }

    pub fn weights(&self, now: Timestamp) -> Weights {
        let mut weights = Weights::default();
        for (arch, zones) in &self.zones {
            let all_changes: f64 = zones.values().map(|zone| zone.recent_change(now)).sum();
            let neighbours = (zones.len() as f64 - 1.0).max(1.0);
            for (name, zone) in zones {
                let odds = (OTHER_ZONES_WEIGHT * (all_changes - zone.recent_change(now)) / neighbours).exp();
                weights.zones.insert((name.clone(), *arch), zone.outlook(odds, now));
            }
        }
        weights
    }

    /// The next moment at which a zone stops being short with no new evidence.
    pub fn next_lapse(&self, now: Timestamp) -> Option<Timestamp> {
        self.records().filter_map(ZoneRecord::short_until).filter(|until| *until > now).min()
    }

    pub fn knowledge(&self, zone: &ZoneName, arch: Arch) -> Knowledge {
        let record = self.zones.get(&arch).and_then(|zones| zones.get(zone));
        record.map_or_else(Knowledge::default, |record| Knowledge {
            last_result: record.last_result(),
            in_doubt: record.is_in_doubt(),
        })
    }

    /// Whether the offering's last result was a failure or a reclaim.
    pub fn is_down(&self, offering: &Offering, arch: Arch) -> bool {
        let zone = self.zones.get(&arch).and_then(|zones| zones.get(&offering.zone));
        zone.and_then(|zone| zone.types.get(&offering.instance_type)).is_some_and(|it| it.is_down())
    }

    /// Drops what has faded away, and the oldest records beyond the cap.
    pub fn forget_old(&mut self, now: Timestamp) {
        let mut touched: Vec<_> =
            self.records().flat_map(|zone| zone.types.values()).map(|it| it.last_touched()).collect();
        touched.sort_unstable_by(|a, b| b.cmp(a));
        let cutoff = touched.get(MOST_OFFERINGS).copied().flatten().max(Some(now - FORGET_AFTER));
        for zones in self.zones.values_mut() {
            zones.retain(|_, zone| {
                zone.types.retain(|_, record| record.live_nodes > 0 || record.last_touched() > cutoff);
                zone.scores.retain(|_, score| now < score.fresh_until);
                zone.choices.is_some() || !zone.types.is_empty()
            });
        }
    }

    /// Takes the stored record of each zone that this one has no results for, and fills the gaps of the others.
    pub fn merge(&mut self, stored: Self, now: Timestamp) {
        for (arch, zones) in stored.zones {
            for (name, mut record) in zones {
                let own = self.zone(&name, arch);
                if record.latest_moment() > Some(now + CLOCK_SLACK) {
                    continue;
                }
                if own.last_result().is_some() {
                    own.fill_from(record, now);
                } else {
                    for (name, live) in own.types.iter().filter(|(_, it)| it.live_nodes > 0) {
                        record.offering(name).live_nodes = live.live_nodes;
                    }
                    record.scores = std::mem::take(&mut own.scores);
                    record.choices = own.choices;
                    *own = record;
                }
            }
        }
    }

    pub fn is_sound(&self) -> bool {
        self.records().all(ZoneRecord::is_sound)
    }
}

/// Whether a planner could decide differently on `new` than on `old`.
pub fn differ_materially(old: &Weights, new: &Weights) -> bool {
    const CHANCE: f64 = 0.02;
    let outlooks_differ = |old: &Outlook, new: &Outlook| {
        old.dry != new.dry
            || (old.launch_chance - new.launch_chance).abs() > CHANCE
            || (old.reclaim_rate - new.reclaim_rate).abs() > 0.01 + 0.1 * old.reclaim_rate
    };
    let zones_differ = |old: &ZoneOutlook, new: &ZoneOutlook| {
        (old.short, old.last_trouble) != (new.short, new.last_trouble)
            || (old.weight - new.weight).abs() > CHANCE
            || outlooks_differ(&old.untried, &new.untried)
            || !old.types.keys().eq(new.types.keys())
            || old.types.values().zip(new.types.values()).any(|(old, new)| outlooks_differ(old, new))
    };
    !old.zones.keys().eq(new.zones.keys())
        || old.zones.values().zip(new.zones.values()).any(|(old, new)| zones_differ(old, new))
}
