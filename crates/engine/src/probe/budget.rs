//! The daily budget, and the rule that no money is spent before its charge is saved.

use jiff::Timestamp;
use spotlevel_core::model::Usd;

use crate::state::{Ledger, Reservation};

/// What today has cost.
#[derive(Clone, Copy)]
pub struct Spending {
    pub spent: Usd,
    /// The bill is this or less.
    pub is_estimate: bool,
    /// Too little is left for the next probe.
    pub is_exhausted: bool,
}

/// It knows nothing of regions or of kinds of probe: `Probe` is whatever a charge pays for.
pub struct Budget<Probe> {
    ledger: Ledger,
    unsaved: Vec<(Probe, Reservation)>,
    being_saved: Vec<(Probe, Reservation)>,
    /// The last cost that did not fit.
    unaffordable: Usd,
}

impl<Probe> Budget<Probe> {
    pub fn new() -> Self {
        Self { ledger: Ledger::default(), unsaved: vec![], being_saved: vec![], unaffordable: Usd(0.0) }
    }

    /// Charges the budget, or says that it cannot.
    pub fn reserve(&mut self, cost: Usd, probe: Probe, limit: Usd, now: Timestamp) -> bool {
        let Some(reservation) = self.ledger.reserve(cost, limit, now) else {
            self.unaffordable = cost;
            return false;
        };
        self.unaffordable = Usd(0.0);
        self.unsaved.push((probe, reservation));
        true
    }

    /// Those whose charge is not saved yet.
    pub fn waiting(&self) -> impl Iterator<Item = &Probe> {
        self.unsaved.iter().chain(&self.being_saved).map(|(probe, _)| probe)
    }

    /// Gives what to save.
    pub fn begin_save(&mut self) -> Ledger {
        self.being_saved = std::mem::take(&mut self.unsaved);
        self.ledger.clone()
    }

    /// Gives the probes that may now go ahead.
    pub fn saved(&mut self) -> Vec<(Probe, Reservation)> {
        std::mem::take(&mut self.being_saved)
    }

    pub fn cancel_waiting(&mut self, now: Timestamp) {
        for (_, reservation) in self.unsaved.drain(..).chain(self.being_saved.drain(..)) {
            self.ledger.settle(reservation, Usd(0.0), now);
        }
    }

    pub fn ledger(&mut self) -> &mut Ledger {
        &mut self.ledger
    }

    pub fn spending(&mut self, limit: Usd, now: Timestamp) -> Spending {
        let spent = self.ledger.spent(limit, now);
        let is_exhausted = spent >= limit || spent.0 + self.unaffordable.0 > limit.0;
        Spending { spent, is_estimate: self.ledger.is_estimate(), is_exhausted }
    }
}
