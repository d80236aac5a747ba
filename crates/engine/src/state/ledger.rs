//! What probes have cost today.

use std::collections::BTreeMap;

use jiff::{Timestamp, civil::Date, tz::Offset};
use serde::{Deserialize, Serialize};
use spotlevel_core::model::{RegionName, Usd, UsdPerHour, duration};

/// Days are UTC.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    day: Date,
    usd: Usd,
    /// The day's record was lost, so all of its budget counts as spent.
    forfeited: bool,
    /// Part of `usd` was charged at a bound, for want of a Spot price.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    estimated: bool,
    /// Probes that outlived their paid time are charged for up to here, so that no restart charges twice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    overtime_until: Option<Timestamp>,
    /// The same for each other region, whose sweeps come at other times.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    other_overtime_until: BTreeMap<RegionName, Timestamp>,
    /// The other regions in which a probe may have been left, and when one was last charged for there.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unswept: BTreeMap<RegionName, Timestamp>,
    /// The part of `usd` that may not have been launched yet, and so is carried over midnight.
    #[serde(skip)]
    unsettled: Usd,
}

/// A charge that stands until it is settled, so a crash can only overcount.
#[derive(Debug)]
#[must_use]
pub struct Reservation(Usd);

impl Reservation {
    pub fn amount(&self) -> Usd {
        self.0
    }
}

impl Ledger {
    pub fn forfeited(now: Timestamp) -> Self {
        Self { day: Offset::UTC.to_datetime(now).date(), forfeited: true, ..Self::default() }
    }

    /// A day that lies ahead counts as today, so a clock that steps back frees no money.
    fn turn_to(&mut self, now: Timestamp) {
        let today = Offset::UTC.to_datetime(now).date();
        if self.day < today {
            (self.usd, self.forfeited, self.estimated) = (self.unsettled, false, false);
        }
        self.day = today;
    }

    pub fn spent(&mut self, budget: Usd, now: Timestamp) -> Usd {
        self.turn_to(now);
        if self.forfeited { Usd(self.usd.0.max(budget.0)) } else { self.usd }
    }

    /// `None` if it would go over the budget.
    pub fn reserve(&mut self, cost: Usd, budget: Usd, now: Timestamp) -> Option<Reservation> {
        (self.spent(budget, now).0 + cost.0 <= budget.0).then(|| {
            self.usd.0 += cost.0;
            self.unsettled.0 += cost.0;
            Reservation(cost)
        })
    }

    pub fn settle(&mut self, reservation: Reservation, actual: Usd, now: Timestamp) {
        self.turn_to(now);
        self.unsettled.0 = (self.unsettled.0 - reservation.0.0).max(0.0);
        self.usd.0 = (self.usd.0 - reservation.0.0 + actual.0).max(0.0);
    }

    /// For one of today's charges that was settled before its true cost was known.
    pub fn correct(&mut self, amount: Usd, now: Timestamp) {
        self.turn_to(now);
        self.usd.0 = (self.usd.0 + amount.0).max(0.0);
    }

    pub fn mark_estimated(&mut self, now: Timestamp) {
        self.turn_to(now);
        self.estimated = true;
    }

    pub fn is_estimate(&self) -> bool {
        self.estimated || self.forfeited
    }

    /// Takes each running probe's price and the end of its paid time. This is owed already, so no budget limits it.
    pub fn charge_overtime(
        &mut self,
        other_region: Option<&RegionName>,
        running: &[(UsdPerHour, Timestamp)],
        now: Timestamp,
    ) {
        self.turn_to(now);
        let midnight = Offset::UTC.to_timestamp(self.day.into()).unwrap_or(now);
        let until = match other_region {
            Some(region) => self.other_overtime_until.entry(region.clone()).or_insert(midnight),
            None => self.overtime_until.get_or_insert(midnight),
        };
        let charged = midnight.max(*until);
        *until = charged.max(now);
        for (price, paid_until) in running {
            self.usd.0 += price.0 * duration::between(charged.max(*paid_until), now).as_secs_f64() / 3600.0;
        }
    }

    /// For spending that is known from elsewhere.
    pub fn raise_to(&mut self, spent: Usd, now: Timestamp) {
        self.turn_to(now);
        self.usd.0 = self.usd.0.max(spent.0);
    }

    /// Every charge is saved before it is incurred, so the larger total includes the smaller.
    pub fn merge(&mut self, mut stored: Self, now: Timestamp) {
        stored.turn_to(now);
        self.raise_to(stored.usd, now);
        self.overtime_until = self.overtime_until.max(stored.overtime_until);
        keep_later(&mut self.other_overtime_until, stored.other_overtime_until);
        keep_later(&mut self.unswept, stored.unswept);
        self.forfeited |= stored.forfeited;
        self.estimated |= stored.estimated;
    }

    pub fn is_forfeited(&mut self, now: Timestamp) -> bool {
        self.turn_to(now);
        self.forfeited
    }

    pub fn is_sound(&self) -> bool {
        self.usd.0 >= 0.0
    }
}

fn keep_later(own: &mut BTreeMap<RegionName, Timestamp>, stored: BTreeMap<RegionName, Timestamp>) {
    for (region, moment) in stored {
        own.entry(region).and_modify(|own| *own = moment.max(*own)).or_insert(moment);
    }
}
