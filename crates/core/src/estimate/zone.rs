//! What is known of one architecture in one zone, and the forecast that follows from it.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    delivery::{Delivery, Records, TYPES_FOR_SHORTAGE, UNCONFIRMED_MINUTES, backed_hold},
    offering::OfferingRecord,
    run::{DecayingSum, Run, Samples, minutes, uncertainty, worth},
    score::{Prior, Score},
};
use crate::model::{
    Grounds, Outlook, ProfileName, Risk, RiskCause, SubsetOutlook, TypeName, TypeSubset, WeightSource,
    ZoneOutlook,
};

/// What is left of a type's failure once the zone-wide shortage that explains it is over.
const HOLD_AFTER_RECOVERY: f64 = 0.3;
/// A running node shows that its pool has not run dry, but not that it has room: it is worth a result this old.
const LIVE_NODE_LAG: Duration = Duration::from_secs(10 * 60);
/// A node "lasts" if it survives this long.
const LASTING_HOURS: f64 = 0.5;
/// How many hours of a zone's own record weigh as much as what its launch chance suggests.
const PRIOR_HOURS: f64 = 12.0;
/// Reclaims per node-hour in a zone that always delivers, and what a zone that never does adds to that.
const CALM_RATE: f64 = 0.005;
const SCARCITY_RATE: f64 = 0.1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ZoneRecord {
    #[serde(flatten)]
    pub(super) whole: Delivery,
    pub(super) types: Records,
    /// After a restart, these begin from the whole zone's stored record.
    #[serde(skip)]
    pub(super) subsets: BTreeMap<TypeSubset, Delivery>,
    #[serde(skip)]
    pub(super) scores: BTreeMap<ProfileName, Score>,
}

impl ZoneRecord {
    pub(super) fn offering(&mut self, name: &TypeName) -> &mut OfferingRecord {
        self.types.entry(name.clone()).or_default()
    }

    pub(super) fn deliveries(&self) -> impl Iterator<Item = &Delivery> {
        self.subsets.values().chain([&self.whole])
    }

    fn for_each_covering(&mut self, name: &TypeName, change: impl Fn(&mut Delivery, &Records)) {
        let all = self.subsets.values_mut().chain([&mut self.whole]);
        all.filter(|it| it.coverage.has(name)).for_each(|it| change(it, &self.types));
    }

    pub(super) fn succeeded(&mut self, name: &TypeName, now: Timestamp) {
        self.offering(name).record(true, now);
        self.for_each_covering(name, |it, _| it.succeeded(now));
    }

    pub(super) fn failed(&mut self, name: &TypeName, now: Timestamp) {
        self.offering(name).record(false, now);
        self.for_each_covering(name, |it, records| it.failed(records, TYPES_FOR_SHORTAGE, now));
    }

    pub(super) fn reclaimed(&mut self, name: &TypeName, now: Timestamp) {
        let offering = self.offering(name);
        offering.losses.add(1.0 / f64::from(offering.live_nodes.max(1)), now);
        offering.record(false, now);
        self.for_each_covering(name, |it, records| it.reclaimed(records, now));
    }

    /// Counts the time since `from` for every offering with a running node.
    pub(super) fn survived(&mut self, from: Timestamp, now: Timestamp) {
        let shown = now - LIVE_NODE_LAG;
        for (name, offering) in self.types.iter_mut().filter(|(_, it)| it.live_nodes > 0) {
            offering.hours.add(minutes(from, now) / 60.0, now);
            Run::extend(&mut offering.run, shown);
            let all = self.subsets.values_mut().chain([&mut self.whole]);
            all.filter(|it| !offering.is_down() && it.coverage.has(name)).for_each(|it| it.extend(shown));
        }
    }

    fn fresh_scores(&self, now: Timestamp) -> impl Iterator<Item = &Score> {
        self.scores.values().filter(move |score| now < score.fresh_until)
    }

    /// From the scores of the profiles that hold any such type.
    fn prior(&self, counts: impl Fn(&TypeName) -> bool, now: Timestamp) -> Prior {
        let scores = self.fresh_scores(now).filter(|score| score.types.iter().any(&counts));
        Prior::from_scores(scores).unwrap_or_else(Prior::unscored)
    }

    /// `odds` multiplies the odds of every launch, for what the other zones are doing in a subset or as wholes.
    pub(super) fn outlook(&self, odds: impl Fn(Option<&TypeSubset>) -> f64, now: Timestamp) -> ZoneOutlook {
        let (whole, zone_odds) = (&self.whole, odds(None));
        let summary = |delivery: &Delivery, odds: f64| {
            let counts = |name: &TypeName| delivery.coverage.has(name);
            let (prior, totals) = (self.prior(counts, now), Totals::of(&self.types, counts, now));
            let reclaim_rate = totals.reclaim_rate(prior) + prior.added_reclaim_rate;
            let outlook = SubsetOutlook {
                weight: with_odds(delivery.chance(prior, now), odds) * (-reclaim_rate * LASTING_HOURS).exp(),
                short: delivery.short_until().is_some_and(|until| now < until),
                last_trouble: delivery.last_trouble(),
            };
            (outlook, prior, totals)
        };
        let (SubsetOutlook { weight, short, last_trouble }, prior, totals) = summary(whole, zone_odds);
        // No type delivers in a zone that does not.
        let most = if whole.is_down() { whole.chance(prior, now) } else { 1.0 };
        let in_zone = Surroundings { totals, most, odds: zone_odds };
        let totals = Totals::of(&self.types, |name| !whole.coverage.has(name), now);
        let apart = Surroundings { totals, most: 1.0, odds: 1.0 };

        let blank = OfferingRecord::default();
        let mut types = BTreeMap::new();
        for name in self.types.keys().chain(self.fresh_scores(now).flat_map(|score| score.types.iter())) {
            types.entry(name.clone()).or_insert_with(|| {
                let record = self.types.get(name).unwrap_or(&blank);
                let scores = || self.fresh_scores(now).filter(|score| score.types.contains(name));
                let is_covered = whole.coverage.has(name);
                let (surroundings, usual) =
                    if is_covered { (&in_zone, prior) } else { (&apart, Prior::unscored()) };
                let explained =
                    is_covered && record.last_failure.is_some_and(|at| whole.has_recovered_since(at));
                // A launch since then has shown more than the score can.
                let fell =
                    scores().filter_map(|it| it.fell_at).find(|at| record.results.last_added() < Some(*at));
                let by_score = fell.map(|seen| Risk { cause: RiskCause::Score, seen });
                Outlook {
                    at_risk: record.risk(now).filter(|_| !explained).or(by_score),
                    ..surroundings.forecast(
                        record,
                        Prior::from_scores(scores()).unwrap_or(usual),
                        explained,
                        now,
                    )
                }
            });
        }
        let subsets = self.subsets.iter().map(|(name, it)| (name.clone(), summary(it, odds(Some(name))).0));
        let untried = in_zone.forecast(&blank, prior, false, now);
        ZoneOutlook {
            weight,
            short,
            short_since: whole.short_since(now),
            grounds: self.grounds(weight, now),
            last_trouble,
            subsets: subsets.collect(),
            types,
            untried,
        }
    }

    fn grounds(&self, weight: f64, now: Timestamp) -> Grounds {
        let covered =
            || self.types.iter().filter(|(name, _)| self.whole.coverage.has(name)).map(|(_, it)| it);
        let result = covered().filter_map(|it| it.results.last_added()).max();
        let scores =
            self.fresh_scores(now).filter(|it| it.types.iter().any(|name| self.whole.coverage.has(name)));
        let sources = [
            (WeightSource::Launches, result.filter(|at| minutes(*at, now) < UNCONFIRMED_MINUTES)),
            (WeightSource::Scores, scores.map(|it| it.at).max()),
            (WeightSource::Nodes, covered().any(|it| it.live_nodes > 0).then_some(now)),
        ];
        let anything = || result.max(self.scores.values().map(|it| it.at).max());
        let (source, last_evidence) = sources
            .into_iter()
            .find(|(_, at)| at.is_some())
            .unwrap_or_else(|| (WeightSource::Unknown, anything()));
        Grounds { source, last_evidence, uncertainty: uncertainty(weight, self.whole.worth(now)) }
    }

    /// The last launch result or reclaim, of any type.
    pub(super) fn last_result(&self) -> Option<Timestamp> {
        self.types.values().filter_map(|it| it.results.last_added()).max()
    }

    pub(super) fn latest_moment(&self) -> Option<Timestamp> {
        let of_types = self.types.values().flat_map(|it| [it.last_touched(), it.last_failure]);
        of_types.max().flatten().max(self.whole.latest_moment()).max(self.last_result())
    }

    pub(super) fn is_sound(&self) -> bool {
        self.whole.is_sound() && self.types.values().all(OfferingRecord::is_sound)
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
        let has_no_result = self.last_result().is_none();
        self.whole.fill_from(&stored.whole, has_no_result);
        for subset in self.subsets.values_mut().filter(|it| it.coverage.is_like(&self.whole.coverage)) {
            subset.fill_from(&stored.whole, has_no_result);
        }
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

/// What bears on an offering besides its own record and its scores.
struct Surroundings {
    totals: Totals,
    /// A cap on its launch chance.
    most: f64,
    odds: f64,
}

impl Surroundings {
    /// `explained` says that its last failure was part of a shortage that is over.
    fn forecast(&self, record: &OfferingRecord, prior: Prior, explained: bool, now: Timestamp) -> Outlook {
        let own = record.run.map(|run| run.samples(now)).unwrap_or_default();
        let usual = own.share(self.totals.samples_without(own).share(prior.chance));
        let hold = record.run.map_or(0.0, |run| backed_hold(&run, record.results.last_added(), now));
        let hold = if explained && record.is_down() { hold * HOLD_AFTER_RECOVERY } else { hold };
        let chance = record.run.map_or(usual, |run| run.chance(hold, usual));
        let launch_chance = with_odds(chance.min(self.most), self.odds);
        Outlook {
            launch_chance,
            uncertainty: uncertainty(launch_chance, worth(hold, own.all)),
            reclaim_rate: record.reclaim_rate(self.totals.reclaim_rate(prior), now)
                + prior.added_reclaim_rate,
            at_risk: None,
            evidence: record.results.get(now),
            last_evidence: record.results.last_added(),
        }
    }
}

/// The records of several types together, which is how they inform each other.
#[derive(Default)]
struct Totals {
    samples: Samples,
    hours: f64,
    losses: f64,
}

impl Totals {
    fn of(records: &Records, counts: impl Fn(&TypeName) -> bool, now: Timestamp) -> Self {
        let mut totals = Self::default();
        for (_, record) in records.iter().filter(|(name, _)| counts(name)) {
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

fn with_odds(chance: f64, odds: f64) -> f64 {
    chance * odds / (chance * odds + 1.0 - chance)
}
