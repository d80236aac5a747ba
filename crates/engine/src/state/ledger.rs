//! What probes have cost today.

use jiff::{Timestamp, civil::Date, tz::Offset};
use serde::{Deserialize, Serialize};
use spotlevel_core::model::Usd;

/// Days are UTC.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    day: Date,
    usd: Usd,
    /// The day's record was lost, so all of its budget counts as spent.
    forfeited: bool,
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
            (self.usd, self.forfeited) = (self.unsettled, false);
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

    /// For spending that is known from elsewhere.
    pub fn raise_to(&mut self, spent: Usd, now: Timestamp) {
        self.turn_to(now);
        self.usd.0 = self.usd.0.max(spent.0);
    }

    /// Every charge is saved before it is incurred, so the larger total includes the smaller.
    pub fn merge(&mut self, mut stored: Self, now: Timestamp) {
        stored.turn_to(now);
        self.raise_to(stored.usd, now);
        self.forfeited |= stored.forfeited;
    }

    pub fn is_forfeited(&mut self, now: Timestamp) -> bool {
        self.turn_to(now);
        self.forfeited
    }

    pub fn is_sound(&self) -> bool {
        self.usd.0 >= 0.0
    }
}
