//! What is known of one architecture in one zone, and the forecast that follows from it.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    offering::OfferingRecord,
    run::{DecayingSum, Run, Samples, fade, minutes},
    score::{Prior, Score},
};
use crate::model::{Outlook, ProfileName, TypeName, ZoneOutlook};

/// A zone stays short for this long after its last failure.
pub const SHORT_FOR: Duration = Duration::from_secs(5 * 60);
/// One type running out is everyday. This many, with no success between, is the zone.
pub const TYPES_FOR_SHORTAGE: usize = 3;
/// Fewer are enough when reclaims take half of the zone's nodes and spare none of its types.
const TYPES_FOR_MASS_RECLAIM: usize = 2;
/// A failure this close to a success came from the same fleet, which did deliver.
const SAME_FLEET: Duration = Duration::from_millis(500);
/// What is left of a type's failure once the zone-wide shortage that explains it is over.
const HOLD_AFTER_RECOVERY: f64 = 0.3;
/// A running node shows that its pool has not run dry, but not that it has room: it is worth a result this old.
const LIVE_NODE_LAG: Duration = Duration::from_secs(10 * 60);
const HOLD_OF_LIVE_NODES: f64 = 0.5;
/// A node "lasts" if it survives this long.
const LASTING_HOURS: f64 = 0.5;
/// How many hours of a zone's own record weigh as much as what its launch chance suggests.
const PRIOR_HOURS: f64 = 12.0;
/// Reclaims per node-hour in a zone that always delivers, and what a zone that never does adds to that.
const CALM_RATE: f64 = 0.005;
const SCARCITY_RATE: f64 = 0.1;
/// A change in a zone bears on the other zones for this long, and for less if nobody looks again.
const RECENT_CHANGE_MINUTES: f64 = 120.0;
const UNCONFIRMED_MINUTES: f64 = 60.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ZoneRecord {
    /// Whether any type at all delivers.
    run: Option<Run>,
    last_success: Option<Timestamp>,
    last_shortage: Option<Timestamp>,
    last_heavy_loss: Option<Timestamp>,
    pub(super) types: BTreeMap<TypeName, OfferingRecord>,
    #[serde(skip)]
    before_shortage: Option<BeforeShortage>,
    #[serde(skip)]
    recent_reclaims: DecayingSum<5>,
    #[serde(skip)]
    pub(super) scores: BTreeMap<ProfileName, Score>,
    /// How many types may be launched here, where that is known.
    #[serde(skip)]
    pub(super) choices: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
struct BeforeShortage {
    at: Timestamp,
    run: Option<Run>,
    last_shortage: Option<Timestamp>,
}

impl ZoneRecord {
    pub(super) fn offering(&mut self, name: &TypeName) -> &mut OfferingRecord {
        self.types.entry(name.clone()).or_default()
    }

    pub(super) fn succeeded(&mut self, name: &TypeName, now: Timestamp) {
        self.offering(name).record(true, now);
        // The types that this very fleet passed over were no shortage after all.
        if let Some(before) = self.before_shortage.take().filter(|before| now < before.at + SAME_FLEET) {
            (self.run, self.last_shortage) = (before.run, before.last_shortage);
        }
        Run::record(&mut self.run, true, now);
        self.last_success = Some(now);
    }

    /// Tells whether an offering has failed just now, with no success in the zone since.
    fn fails_at(&self, now: Timestamp) -> impl Fn(&OfferingRecord) -> bool + use<> {
        let after_success = self.last_success.and_then(|success| success.checked_add(SAME_FLEET).ok());
        let from = after_success.unwrap_or(Timestamp::MIN).max(now - SHORT_FOR);
        move |offering| offering.last_failure.is_some_and(|at| at >= from)
    }

    pub(super) fn failed(&mut self, name: &TypeName, types_for_shortage: usize, now: Timestamp) {
        self.offering(name).record(false, now);
        let fails = self.fails_at(now);
        let failing = self.types.values().filter(|it| fails(it)).count();
        let enough = self.choices.unwrap_or(usize::MAX).clamp(1, types_for_shortage);
        let was_down = self.run.is_some_and(|run| !run.up);
        if failing >= enough && !was_down {
            self.before_shortage =
                Some(BeforeShortage { at: now, run: self.run, last_shortage: self.last_shortage });
        }
        if failing >= enough || was_down {
            Run::record(&mut self.run, false, now);
            self.last_shortage = Some(now);
        }
    }

    pub(super) fn reclaimed(&mut self, name: &TypeName, now: Timestamp) {
        let offering = self.offering(name);
        offering.losses.add(1.0 / f64::from(offering.live_nodes.max(1)), now);
        self.recent_reclaims.add(1.0, now);
        let live: u32 = self.types.values().map(|it| it.live_nodes).sum();
        let is_heavy = self.recent_reclaims.get(now).round() >= (f64::from(live) / 2.0).max(2.0);
        if is_heavy {
            self.last_heavy_loss = Some(now);
        }
        let fails = self.fails_at(now);
        let all_hit = self.types.iter().all(|(other, it)| other == name || it.live_nodes == 0 || fails(it));
        self.failed(name, if is_heavy && all_hit { TYPES_FOR_MASS_RECLAIM } else { TYPES_FOR_SHORTAGE }, now);
    }

    /// Counts the time since `from` for every offering with a running node.
    pub(super) fn survived(&mut self, from: Timestamp, now: Timestamp) {
        let shown = now - LIVE_NODE_LAG;
        for offering in self.types.values_mut().filter(|it| it.live_nodes > 0) {
            offering.hours.add(minutes(from, now) / 60.0, now);
            Run::extend(&mut offering.run, shown);
            if !offering.is_down() {
                Run::extend(&mut self.run, shown);
            }
        }
    }

    pub(super) fn short_until(&self) -> Option<Timestamp> {
        self.run.filter(|run| !run.up).and_then(|run| run.seen.checked_add(SHORT_FOR).ok())
    }

    /// From -1 for a zone that has just gone short against the odds, to 1 for one that has just come back.
    pub(super) fn recent_change(&self, now: Timestamp) -> f64 {
        self.run.map_or(0.0, |run| {
            let surprise = f64::from(run.up) - run.samples(now).share(Prior::unscored().chance);
            surprise
                * fade(minutes(run.since, now), RECENT_CHANGE_MINUTES)
                * fade(minutes(run.seen, now), UNCONFIRMED_MINUTES)
        })
    }

    /// `odds` multiplies the odds of every launch, for what the other zones are doing.
    pub(super) fn outlook(&self, odds: f64, now: Timestamp) -> ZoneOutlook {
        let fresh = || self.scores.values().filter(|score| now < score.fresh_until);
        let prior = Prior::from_scores(fresh()).unwrap_or_else(Prior::unscored);
        let delivers = self.run.map_or(prior.chance, |run| {
            run.chance(backed_hold(&run, self.last_success, now), run.samples(now).share(prior.chance))
        });
        let totals = ZoneTotals::of(self, now);
        let forecast = |record: &OfferingRecord, prior: Prior| {
            let own = record.run.map(|run| run.samples(now)).unwrap_or_default();
            let usual = own.share(totals.samples_without(own).share(prior.chance));
            let hold = record.run.map_or(0.0, |run| self.hold_of(&run, record, now));
            let chance = record.run.map_or(usual, |run| run.chance(hold, usual));
            // No type delivers in a zone that does not.
            let chance = if self.short_until().is_some() { chance.min(delivers) } else { chance };
            let launch_chance = with_odds(chance, odds);
            let evidence = record.results.get(now);
            let samples = 1.0 + 8.0 * hold + own.all.sqrt();
            Outlook {
                launch_chance,
                uncertainty: (launch_chance * (1.0 - launch_chance) / (samples + 1.0)).sqrt(),
                reclaim_rate: record.reclaim_rate(totals.reclaim_rate(prior), now) + prior.added_reclaim_rate,
                dry: record.is_dry(now),
                evidence,
                last_evidence: record.results.last_added(),
            }
        };
        let blank = OfferingRecord::default();
        let mut types = BTreeMap::new();
        for name in self.types.keys().chain(fresh().flat_map(|score| score.types.iter())) {
            types.entry(name.clone()).or_insert_with(|| {
                let own_prior = Prior::from_scores(fresh().filter(|score| score.types.contains(name)));
                forecast(self.types.get(name).unwrap_or(&blank), own_prior.unwrap_or(prior))
            });
        }
        let untried = forecast(&blank, prior);
        ZoneOutlook {
            weight: with_odds(delivers, odds) * (-untried.reclaim_rate * LASTING_HOURS).exp(),
            short: self.short_until().is_some_and(|until| now < until),
            last_trouble: self.last_shortage.max(self.last_heavy_loss),
            types,
            untried,
        }
    }

    fn hold_of(&self, run: &Run, record: &OfferingRecord, now: Timestamp) -> f64 {
        let recovered = self.run.is_some_and(|zone| zone.up && zone.since > run.seen);
        let explained = !run.up && recovered && self.last_shortage.is_some();
        backed_hold(run, record.results.last_added(), now) * if explained { HOLD_AFTER_RECOVERY } else { 1.0 }
    }

    /// The last launch result or reclaim, of any type.
    pub(super) fn last_result(&self) -> Option<Timestamp> {
        self.types.values().filter_map(|it| it.results.last_added()).max()
    }

    /// Something has failed, and nothing has succeeded since.
    pub(super) fn is_in_doubt(&self) -> bool {
        let last_failure = self.types.values().filter_map(|it| it.last_failure).max();
        last_failure > self.last_success.and_then(|success| success.checked_add(SAME_FLEET).ok())
    }

    pub(super) fn latest_moment(&self) -> Option<Timestamp> {
        let of_types = self.types.values().flat_map(|it| [it.last_touched(), it.last_failure]);
        let own = [self.run.map(|run| run.seen), self.last_success, self.last_shortage, self.last_heavy_loss];
        of_types.chain(own).max().flatten().max(self.last_result())
    }

    pub(super) fn is_sound(&self) -> bool {
        self.run.is_none_or(|run| run.is_sound()) && self.types.values().all(OfferingRecord::is_sound)
    }

    /// Adds stored history beneath this record's own results.
    /// `stored` may be an earlier copy of this very record, so of two sums the larger is kept, not their total.
    pub(super) fn fill_from(&mut self, stored: Self, now: Timestamp) {
        fn keep_larger<const MEMORY: u32>(
            own: &mut DecayingSum<MEMORY>,
            stored: DecayingSum<MEMORY>,
            now: Timestamp,
        ) {
            if stored.get(now) > own.get(now) {
                *own = stored;
            }
        }
        self.run = self.run.or(stored.run);
        self.last_success = self.last_success.max(stored.last_success);
        self.last_shortage = self.last_shortage.max(stored.last_shortage);
        self.last_heavy_loss = self.last_heavy_loss.max(stored.last_heavy_loss);
        for (name, stored) in stored.types {
            let own = self.types.entry(name).or_default();
            if own.run.is_none() || (own.results.is_zero() && !stored.results.is_zero()) {
                (own.run, own.results) = (stored.run, stored.results);
            }
            own.last_failure = own.last_failure.max(stored.last_failure);
            keep_larger(&mut own.hours, stored.hours, now);
            keep_larger(&mut own.losses, stored.losses, now);
            keep_larger(&mut own.warnings, stored.warnings, now);
        }
    }
}

/// The records of all of a zone's types together, which is how they inform each other.
#[derive(Default)]
struct ZoneTotals {
    samples: Samples,
    hours: f64,
    losses: f64,
}

impl ZoneTotals {
    fn of(zone: &ZoneRecord, now: Timestamp) -> Self {
        let mut totals = Self::default();
        for record in zone.types.values() {
            let samples = record.run.map(|run| run.samples(now)).unwrap_or_default();
            totals.samples.up += samples.up;
            totals.samples.all += samples.all;
            totals.hours += record.hours.get(now);
            totals.losses += record.losses.get(now);
        }
        totals
    }

    fn samples_without(&self, own: Samples) -> Samples {
        Samples { up: self.samples.up - own.up, all: self.samples.all - own.all }
    }

    fn reclaim_rate(&self, prior: Prior) -> f64 {
        let expected = CALM_RATE + SCARCITY_RATE * (1.0 - self.samples.share(prior.chance));
        (self.losses + PRIOR_HOURS * expected) / (self.hours + PRIOR_HOURS)
    }
}

/// Running nodes alone hold a forecast up only part of the way, which leaves the scores their say.
fn backed_hold(run: &Run, last_result: Option<Timestamp>, now: Timestamp) -> f64 {
    let backing = last_result.map_or(0.0, |result| fade(minutes(result, run.seen), UNCONFIRMED_MINUTES));
    run.hold(now) * if run.up { HOLD_OF_LIVE_NODES + (1.0 - HOLD_OF_LIVE_NODES) * backing } else { 1.0 }
}

fn with_odds(chance: f64, odds: f64) -> f64 {
    chance * odds / (chance * odds + 1.0 - chance)
}
