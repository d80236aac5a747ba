//! From evidence to weights. No I/O, and no clock but the moments that it is given.
//!
//! Each offering, and each zone as a whole, is a run of successes or of failures. The forecast is the last result
//! for as long as such a run tends to hold, and then the usual share of successes, for which scores are the prior.

mod delivery;
mod offering;
mod replay;
mod run;
mod score;
mod zone;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use delivery::{Coverage, Delivery};
pub use delivery::{SHORT_FOR, TYPES_FOR_SHORTAGE};
use jiff::Timestamp;
pub use replay::{ForecastScore, Recording, replay};
pub use score::Score;
use serde::{Deserialize, Serialize};
use zone::ZoneRecord;

use crate::model::{
    Arch, CapacityType, Evidence, FailureReason, Offering, Outlook, ProfileName, SubsetOutlook, TypeName,
    TypeSubset, Weights, ZoneName, ZoneOutlook,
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

    /// Gives a zone and these subsets of its types a weight, even before any evidence. `types` may be launched there.
    pub fn watch(
        &mut self,
        zone: &ZoneName,
        arch: Arch,
        types: &BTreeSet<TypeName>,
        subsets: &BTreeMap<TypeSubset, BTreeSet<TypeName>>,
    ) {
        let zone = self.zone(zone, arch);
        zone.whole.coverage = Coverage::at_least(types);
        zone.subsets.retain(|subset, _| subsets.contains_key(subset));
        for (subset, types) in subsets {
            zone.subsets.entry(subset.clone()).or_default().coverage = Coverage::exactly(types);
        }
    }

    pub fn set_score(&mut self, zone: &ZoneName, arch: Arch, profile: &ProfileName, score: Score) {
        let scores = &mut self.zone(zone, arch).scores;
        let score = match scores.get(profile) {
            Some(earlier) => score.after(earlier),
            None => score,
        };
        scores.insert(profile.clone(), score);
    }

    /// Takes the scores that `earlier` had as those before its own, so that a fall still shows as one.
    pub fn follow_scores(&mut self, earlier: Self) {
        for (arch, zones) in earlier.zones {
            for (name, record) in zones {
                for (profile, mut before) in record.scores {
                    let scores = &mut self.zone(&name, arch).scores;
                    let score = match scores.remove(&profile) {
                        Some(own) => {
                            before.types = own.types.clone();
                            own.after(&before)
                        }
                        None => before,
                    };
                    scores.insert(profile, score);
                }
            }
        }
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
                zone.failed(name, now);
            }
            Evidence::Launch { launched: 0, .. } => return false,
            Evidence::Launch { .. } | Evidence::ForeignLaunch(_) => zone.succeeded(name, now),
            Evidence::ForeignShortage(_) => zone.failed(name, now),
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
            for (name, zone) in zones {
                let odds = |subset: Option<&TypeSubset>| {
                    let others = zones.iter().filter(|(other, _)| *other != name);
                    let others = others.filter_map(|(_, it)| {
                        subset.map_or(Some(&it.whole), |subset| it.subsets.get(subset))
                    });
                    let (sum, count) = others
                        .fold((0.0, 0.0), |(sum, count), it| (sum + it.recent_change(now), count + 1.0));
                    (OTHER_ZONES_WEIGHT * sum / f64::max(count, 1.0)).exp()
                };
                weights.zones.insert((name.clone(), *arch), zone.outlook(odds, now));
            }
        }
        weights
    }

    /// The next moment at which a zone stops being short, or a score goes stale, with no new evidence.
    pub fn next_lapse(&self, now: Timestamp) -> Option<Timestamp> {
        self.records()
            .flat_map(ZoneRecord::deliveries)
            .filter_map(Delivery::short_until)
            .chain(self.records().flat_map(|zone| zone.scores.values()).map(|score| score.fresh_until))
            .filter(|until| *until > now)
            .min()
    }

    pub fn knowledge(&self, zone: &ZoneName, arch: Arch) -> Knowledge {
        let record = self.zones.get(&arch).and_then(|zones| zones.get(zone));
        record.map_or_else(Knowledge::default, |record| Knowledge {
            last_result: record.last_result(),
            in_doubt: record.whole.is_in_doubt(&record.types),
        })
    }

    /// Each offering that has a launch result or a reclaim, with the time of its latest.
    pub fn measured(&self) -> impl Iterator<Item = (Offering, Timestamp)> {
        self.zones.values().flatten().flat_map(|(zone, record)| {
            let types = record.types.iter();
            types.filter_map(move |(name, it)| Some((Offering::spot(zone, name), it.results.last_added()?)))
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
                zone.whole.coverage.is_watched() || !zone.types.is_empty()
            });
        }
    }

    /// Adds stored history beneath what this one has learned.
    pub fn merge(&mut self, stored: Self, now: Timestamp) {
        for (arch, zones) in stored.zones {
            for (name, record) in
                zones.into_iter().filter(|(_, it)| it.latest_moment() <= Some(now + CLOCK_SLACK))
            {
                self.zone(&name, arch).fill_from(record, now);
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
        old.at_risk.map(|it| it.cause) != new.at_risk.map(|it| it.cause)
            || (old.launch_chance - new.launch_chance).abs() > CHANCE
            || (old.reclaim_rate - new.reclaim_rate).abs() > 0.01 + 0.1 * old.reclaim_rate
    };
    let subsets_differ = |old: &SubsetOutlook, new: &SubsetOutlook| {
        (old.short, old.last_trouble) != (new.short, new.last_trouble)
            || (old.weight - new.weight).abs() > CHANCE
    };
    let zones_differ = |old: &ZoneOutlook, new: &ZoneOutlook| {
        (old.short, old.last_trouble) != (new.short, new.last_trouble)
            || (old.weight - new.weight).abs() > CHANCE
            || new.subsets.iter().any(|(subset, new)| subsets_differ(&old.of(subset), new))
            || outlooks_differ(&old.untried, &new.untried)
            || !old.types.keys().eq(new.types.keys())
            || old.types.values().zip(new.types.values()).any(|(old, new)| outlooks_differ(old, new))
    };
    !old.zones.keys().eq(new.zones.keys())
        || old.zones.values().zip(new.zones.values()).any(|(old, new)| zones_differ(old, new))
}
