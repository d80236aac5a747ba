//! The learned state's way to and from its store, and the rule that no money is spent before its charge is saved.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use spotlevel_core::model::{
    CapacityType, FailureReason, Offering, QuotaClass, Revision, TypeName, Usd, UsdPerHour,
};

use super::{Concern, Event, Prober, Task, launch::LaunchProbe};
use crate::state::{Loaded, Reservation, StoreError};

/// Evidence is saved this long after it arrives. Charges are saved at once.
const SAVE_WITHIN: Duration = Duration::from_secs(5 * 60);
/// Where someone waits for a save. A second conflict in a row is shown as a problem.
pub const SAVE_ATTEMPTS: u32 = 2;
/// Probes stand back this long after any launch is throttled, or meets a quota.
const AFTER_THROTTLING: Duration = Duration::from_secs(2 * 60);
const AFTER_QUOTA: Duration = Duration::from_secs(15 * 60);

/// What a saved charge pays for.
pub enum Purchase {
    Launch(LaunchProbe),
    Benchmark(Offering),
}

#[derive(Default)]
pub struct Spending {
    /// The store has been read, and no save has failed since.
    loaded: bool,
    revision: Option<Revision>,
    unsaved: Vec<(Purchase, Reservation)>,
    being_saved: Vec<(Purchase, Reservation)>,
    /// The last cost that did not fit the budget.
    pub unaffordable: Usd,
    held_until: Option<Timestamp>,
    quota_held_until: BTreeMap<QuotaClass, Timestamp>,
    pub stopping: bool,
}

impl Spending {
    /// Those whose charge is not saved yet.
    pub fn waiting(&self) -> impl Iterator<Item = &Purchase> {
        self.unsaved.iter().chain(&self.being_saved).map(|(purchase, _)| purchase)
    }

    pub fn hold(&mut self, until: Timestamp) {
        self.held_until = self.held_until.max(Some(until));
    }

    /// Leaves the API rate and the vCPU quota to real launches, once either runs short.
    pub fn give_way(&mut self, offering: &Offering, failure: FailureReason, now: Timestamp) {
        match failure {
            FailureReason::Throttled => self.hold(now + AFTER_THROTTLING),
            FailureReason::Quota if offering.capacity_type == CapacityType::Spot => {
                self.quota_held_until.insert(offering.instance_type.quota_class(), now + AFTER_QUOTA);
            }
            _ => {}
        }
    }
}

impl Prober {
    /// Whether a paid probe of any kind may start now, budget aside.
    pub(super) fn may_spend_at_all(&self) -> bool {
        let Spending { loaded, held_until, stopping, .. } = self.spending;
        loaded
            && !stopping
            && !self.store.is_read_only()
            && self.sweeper.is_clear
            && !self.activity.paused
            && !self.activity.launching
            && held_until <= Some(self.clock.now())
    }

    pub(super) fn may_spend(&self, instance_type: &TypeName) -> bool {
        let class = instance_type.quota_class();
        self.may_spend_at_all()
            && !self.activity.spot_quota_hit.contains(&class)
            && self.spending.quota_held_until.get(&class).is_none_or(|until| *until <= self.clock.now())
    }

    /// What a probe may cost. With no Spot price known, the on-demand one bounds it.
    pub(super) fn hourly_bound(&self, offering: &Offering) -> UsdPerHour {
        let on_demand = || Offering { capacity_type: CapacityType::OnDemand, ..offering.clone() };
        self.market.price(offering).unwrap_or_else(|| self.market.price_or_estimate(&on_demand()))
    }

    /// Charges the budget, or says that it cannot. The purchase goes ahead only once the charge is saved.
    pub(super) fn reserve(&mut self, cost: Usd, purchase: Purchase) -> bool {
        let (now, budget) = (self.clock.now(), self.config.settings.probes.launch.daily_budget_usd);
        let Some(reservation) = self.learned.spend.reserve(cost, budget, now) else {
            self.spending.unaffordable = cost;
            return false;
        };
        self.spending.unaffordable = Usd(0.0);
        self.spending.unsaved.push((purchase, reservation));
        self.agenda.no_later_than(Task::State, now);
        true
    }

    fn purchased(&mut self, purchase: Purchase, reservation: Reservation) {
        match purchase {
            Purchase::Launch(probe) => self.try_next_type(probe, reservation),
            Purchase::Benchmark(offering) => self.launch_benchmark(offering, reservation),
        }
    }

    pub(super) fn settle(&mut self, reservation: Reservation, actual: Usd) {
        self.learned.spend.settle(reservation, actual, self.clock.now());
        self.save_soon();
    }

    pub(super) fn save_soon(&mut self) {
        self.agenda.no_later_than(Task::State, self.clock.now() + SAVE_WITHIN);
    }

    /// Saves, or first loads if what the store holds is not known.
    pub(super) fn sync_state(&mut self) {
        if self.spending.loaded {
            self.spending.being_saved = std::mem::take(&mut self.spending.unsaved);
            let save = self.store.save(&self.learned, self.spending.revision.clone());
            self.begin(Task::State, async move { Event::Saved(save.await) });
        } else {
            let (store, now) = (self.store.clone(), self.clock.now());
            self.begin(Task::State, async move { Event::Loaded(store.load(now).await.map(Box::new)) });
        }
    }

    pub(super) fn got_state(&mut self, outcome: Result<Box<Loaded>, StoreError>) {
        let Loaded { document, revision, damage } = match outcome {
            Ok(loaded) => *loaded,
            Err(error) => return self.lost_store(&error),
        };
        let now = self.clock.now();
        self.learned.merge(document, now);
        self.refresh_performance();
        (self.spending.loaded, self.spending.revision) = (true, revision);
        if let Some(damage) = damage {
            self.problems
                .set(Concern::DamagedState, format!("{damage}; today's probe budget counts as spent"));
        }
        // Only a save shows that the store works, so the failures so far still count.
        self.agenda.pause(Task::State);
        self.agenda.no_later_than(Task::State, now);
        self.evidence_changed();
    }

    pub(super) fn saved_state(&mut self, outcome: Result<Option<Revision>, StoreError>) {
        match outcome {
            Ok(revision) => {
                self.spending.revision = revision;
                self.agenda.finish(Task::State, true);
                self.problems.clear(Concern::Task(Task::State));
                for (purchase, reservation) in std::mem::take(&mut self.spending.being_saved) {
                    self.purchased(purchase, reservation);
                }
            }
            Err(error) => self.lost_store(&error),
        }
    }

    fn lost_store(&mut self, error: &StoreError) {
        self.spending.loaded = false;
        let Spending { unsaved, being_saved, .. } = &mut self.spending;
        for (_, reservation) in unsaved.drain(..).chain(being_saved.drain(..)) {
            self.learned.spend.settle(reservation, Usd(0.0), self.clock.now());
        }
        self.agenda.take(Task::State);
        let failures = self.reschedule(Task::State, false, SAVE_WITHIN);
        if *error == StoreError::Conflict && failures == 1 {
            self.agenda.at(Task::State, self.clock.now());
            return;
        }
        let effect =
            if self.config.settings.probes.costs_money() { ", so paid probes are stopped" } else { "" };
        let message = format!("cannot keep state in {}{effect}: {error}", self.store);
        self.problems.set(Concern::Task(Task::State), message);
    }

    /// Saves or loads once, and says whether that worked.
    pub(super) async fn sync_now(&mut self) -> bool {
        self.finish(&[Task::State]).await;
        self.sync_state();
        self.finish(&[Task::State]).await;
        self.spending.loaded
    }

    /// Takes in what another process wrote meanwhile, if that is what it takes to save.
    pub(super) async fn save_now(&mut self) {
        self.finish(&[Task::State]).await;
        for _ in 0..SAVE_ATTEMPTS {
            let is_loaded = self.spending.loaded || self.sync_now().await;
            if !is_loaded || self.sync_now().await {
                return;
            }
        }
    }
}
