//! Whether a zone delivers any of some types: all of an architecture's, a profile's or a balance group's.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    offering::OfferingRecord,
    run::{DecayingSum, Run, fade, minutes, worth},
    score::Prior,
};
use crate::model::{QuotaClass, TypeName};

/// A zone stays short for this long after its last failure.
pub const SHORT_FOR: Duration = Duration::from_secs(5 * 60);
/// One type running out is everyday. This many, with no success between, is the zone.
pub const TYPES_FOR_SHORTAGE: usize = 3;
/// The sizes of one family often run out together, which says little of the other families.
const FAMILIES_FOR_SHORTAGE: usize = 2;
/// Fewer types are enough when reclaims take half of the zone's nodes and spare none of its types.
const TYPES_FOR_MASS_RECLAIM: usize = 2;
/// A failure this close to a success came from the same fleet, which did deliver.
const SAME_FLEET: Duration = Duration::from_millis(500);
const HOLD_OF_LIVE_NODES: f64 = 0.5;
/// A change in a zone bears on the other zones for this long, and for less if nobody looks again.
const RECENT_CHANGE_MINUTES: f64 = 120.0;
pub const UNCONFIRMED_MINUTES: f64 = 60.0;

pub type Records = BTreeMap<TypeName, OfferingRecord>;

/// The types whose results count. Accelerated and other special types come from hardware of their own, so they
/// count only where there is no standard type.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Coverage {
    is_special: bool,
    /// `None` is any.
    only: Option<BTreeSet<TypeName>>,
    /// How many types and families may be launched, where that is known.
    choices: Option<(usize, usize)>,
}

fn is_special(name: &TypeName) -> bool {
    name.quota_class() != QuotaClass::Standard
}

impl Coverage {
    pub fn exactly(types: &BTreeSet<TypeName>) -> Self {
        let only_special = types.iter().all(is_special);
        let types: BTreeSet<_> =
            types.iter().filter(|name| is_special(name) == only_special).cloned().collect();
        let choices = Some((types.len(), types.iter().map(TypeName::family).unique().count()));
        Self { is_special: only_special, only: Some(types), choices }
    }

    /// Others' launches of further types count too.
    pub fn at_least(types: &BTreeSet<TypeName>) -> Self {
        Self { only: None, ..Self::exactly(types) }
    }

    pub fn has(&self, name: &TypeName) -> bool {
        self.only.as_ref().map_or_else(|| is_special(name) == self.is_special, |only| only.contains(name))
    }

    pub fn is_watched(&self) -> bool {
        self.choices.is_some()
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.is_special == other.is_special
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Delivery {
    run: Option<Run>,
    last_success: Option<Timestamp>,
    last_shortage: Option<Timestamp>,
    last_heavy_loss: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shortage_began: Option<Timestamp>,
    #[serde(skip)]
    pub coverage: Coverage,
    #[serde(skip)]
    before_shortage: Option<BeforeShortage>,
    #[serde(skip)]
    recent_reclaims: DecayingSum<5>,
}

#[derive(Clone, Debug, PartialEq)]
struct BeforeShortage {
    at: Timestamp,
    run: Option<Run>,
    last_shortage: Option<Timestamp>,
}

impl Delivery {
    fn covered<'a>(&self, records: &'a Records) -> impl Iterator<Item = (&'a TypeName, &'a OfferingRecord)> {
        records.iter().filter(|(name, _)| self.coverage.has(name))
    }

    pub fn succeeded(&mut self, now: Timestamp) {
        // The types that this very fleet passed over were no shortage after all.
        if let Some(before) = self.before_shortage.take().filter(|before| now < before.at + SAME_FLEET) {
            (self.run, self.last_shortage) = (before.run, before.last_shortage);
        }
        Run::record(&mut self.run, true, now);
        self.last_success = Some(now);
    }

    /// Tells whether an offering has failed just now, with no success since.
    fn fails_at(&self, now: Timestamp) -> impl Fn(&OfferingRecord) -> bool + use<> {
        let after_success = self.last_success.and_then(|success| success.checked_add(SAME_FLEET).ok());
        let from = after_success.unwrap_or(Timestamp::MIN).max(now - SHORT_FOR);
        move |offering| offering.last_failure.is_some_and(|at| at >= from)
    }

    /// `records` already hold the failure.
    pub fn failed(&mut self, records: &Records, types_for_shortage: usize, now: Timestamp) {
        let fails = self.fails_at(now);
        let failing = self.covered(records).filter(|(_, it)| fails(it)).map(|(name, _)| name).collect_vec();
        let (types, families) = self.coverage.choices.unwrap_or((usize::MAX, usize::MAX));
        let is_enough = failing.len() >= types.clamp(1, types_for_shortage)
            && failing.iter().map(|name| name.family()).unique().count()
                >= families.min(FAMILIES_FOR_SHORTAGE);
        if is_enough && !self.is_down() {
            self.before_shortage =
                Some(BeforeShortage { at: now, run: self.run, last_shortage: self.last_shortage });
        }
        if is_enough || self.is_down() {
            // After a long silence, nobody knows that it is still the same shortage.
            let goes_on = self.run.is_some_and(|run| !run.up && minutes(run.seen, now) < UNCONFIRMED_MINUTES);
            self.shortage_began = if goes_on { self.shortage_began() } else { Some(now) };
            Run::record(&mut self.run, false, now);
            self.last_shortage = Some(now);
        }
    }

    /// `records` already hold the reclaim.
    pub fn reclaimed(&mut self, records: &Records, now: Timestamp) {
        self.recent_reclaims.add(1.0, now);
        let live: u32 = self.covered(records).map(|(_, it)| it.live_nodes).sum();
        let is_heavy = self.recent_reclaims.get(now).round() >= (f64::from(live) / 2.0).max(2.0);
        if is_heavy {
            self.last_heavy_loss = Some(now);
        }
        let fails = self.fails_at(now);
        let all_hit = self.covered(records).all(|(_, it)| it.live_nodes == 0 || fails(it));
        self.failed(
            records,
            if is_heavy && all_hit { TYPES_FOR_MASS_RECLAIM } else { TYPES_FOR_SHORTAGE },
            now,
        );
    }

    /// A node has kept running.
    pub fn extend(&mut self, to: Timestamp) {
        Run::extend(&mut self.run, to);
    }

    pub fn is_down(&self) -> bool {
        self.run.is_some_and(|run| !run.up)
    }

    pub fn short_until(&self) -> Option<Timestamp> {
        self.run.filter(|run| !run.up).and_then(|run| run.seen.checked_add(SHORT_FOR).ok())
    }

    /// Of the latest shortage. State from before this was stored has only the run's start.
    fn shortage_began(&self) -> Option<Timestamp> {
        self.shortage_began.max(self.run.filter(|run| !run.up).map(|run| run.since))
    }

    /// A shortage that a second attempt has confirmed goes on between attempts, which can be far apart.
    pub fn short_since(&self, now: Timestamp) -> Option<Timestamp> {
        let (run, began) = (self.run.filter(|run| !run.up)?, self.shortage_began()?);
        let is_confirmed = run.seen.duration_since(began).unsigned_abs() >= SHORT_FOR;
        let goes_on = is_confirmed && minutes(run.seen, now) < UNCONFIRMED_MINUTES;
        (goes_on || Some(now) < self.short_until()).then_some(began)
    }

    /// How many samples the zone's forecast is worth.
    pub fn worth(&self, now: Timestamp) -> f64 {
        self.run.map_or(worth(0.0, 0.0), |run| {
            worth(backed_hold(&run, self.last_success, now), run.samples(now).all)
        })
    }

    pub fn last_trouble(&self) -> Option<Timestamp> {
        self.last_shortage.max(self.last_heavy_loss)
    }

    /// Whether a shortage has ended since then, which explains a type's failure better than the type does.
    pub fn has_recovered_since(&self, moment: Timestamp) -> bool {
        !self.is_down() && self.last_shortage >= Some(moment)
    }

    /// That a launch of any of the types would succeed.
    pub fn chance(&self, prior: Prior, now: Timestamp) -> f64 {
        self.run.map_or(prior.chance, |run| {
            run.chance(backed_hold(&run, self.last_success, now), run.samples(now).share(prior.chance))
        })
    }

    /// From -1 for a zone that has just gone short against the odds, to 1 for one that has just come back.
    pub fn recent_change(&self, now: Timestamp) -> f64 {
        self.run.map_or(0.0, |run| {
            let surprise = f64::from(run.up) - run.samples(now).share(Prior::unscored().chance);
            surprise
                * fade(minutes(run.since, now), RECENT_CHANGE_MINUTES)
                * fade(minutes(run.seen, now), UNCONFIRMED_MINUTES)
        })
    }

    /// Something has failed, and nothing has succeeded since.
    pub fn is_in_doubt(&self, records: &Records) -> bool {
        let last_failure = self.covered(records).filter_map(|(_, it)| it.last_failure).max();
        last_failure > self.last_success.and_then(|success| success.checked_add(SAME_FLEET).ok())
    }

    pub fn latest_moment(&self) -> Option<Timestamp> {
        self.run.map(|run| run.seen).max(self.last_success).max(self.last_trouble())
    }

    pub fn is_sound(&self) -> bool {
        self.run.is_none_or(|run| run.is_sound())
    }

    /// Adds stored history beneath its own results, or with `replaces_run` above what running nodes have shown.
    pub fn fill_from(&mut self, stored: &Self, replaces_run: bool) {
        self.run = if replaces_run { stored.run } else { self.run.or(stored.run) };
        self.last_success = self.last_success.max(stored.last_success);
        self.last_shortage = self.last_shortage.max(stored.last_shortage);
        self.last_heavy_loss = self.last_heavy_loss.max(stored.last_heavy_loss);
        self.shortage_began = self.shortage_began.max(stored.shortage_began);
    }
}

/// Running nodes alone hold a forecast up only part of the way, which leaves the scores their say.
pub fn backed_hold(run: &Run, last_result: Option<Timestamp>, now: Timestamp) -> f64 {
    let backing = last_result.map_or(0.0, |result| fade(minutes(result, run.seen), UNCONFIRMED_MINUTES));
    run.hold(now) * if run.up { HOLD_OF_LIVE_NODES + (1.0 - HOLD_OF_LIVE_NODES) * backing } else { 1.0 }
}
