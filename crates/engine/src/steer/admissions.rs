//! What the webhook and the daemon share: the current view, and the claims that have just been admitted.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use itertools::Itertools;
use jiff::Timestamp;
use spotlevel_config::kubernetes::Kind;
use spotlevel_core::{
    model::{NodeClaim, PoolName, Requirement, Resources, ZoneName, labels},
    plan::steer::{ExpectedLoad, Narrowing, Outcome, Steering, Verdict},
};

use crate::{
    clock::Clock,
    provision::Views,
    status::{Action, Decision},
};

/// A view that the daemon has not renewed for this long is not used.
const VIEW_LASTS: Duration = Duration::from_secs(15);
/// An admitted claim that has not appeared by then was refused by a later step, and stops counting.
const APPEARS_WITHIN: Duration = Duration::from_secs(30);
/// Bounds the memory that a flood of reviews can take. Beyond it, claims pass unchanged.
const MOST_ADMITTED: usize = 10_000;

/// A handle: clones share one state. Until a leader's term supplies a view, every claim passes unchanged.
#[derive(Clone, Default)]
pub struct Admissions(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    view: Option<View>,
    /// Oldest first. Each leaves in the same step in which a view that holds its claim arrives.
    admitted: VecDeque<Admitted>,
    counts: Counts,
    decisions: Vec<Decision>,
    leader_steers: bool,
    certificate_error: Option<String>,
}

pub(super) struct View {
    pub steering: Steering,
    /// Whether every watch that it rests on is current.
    pub is_current: bool,
    pub dry_run: bool,
    pub clock: Clock,
    pub made: Timestamp,
}

#[derive(Clone, Default)]
pub(super) struct Counts {
    pub reviews: BTreeMap<Outcome, u64>,
    pub steered: BTreeMap<(PoolName, ZoneName), u64>,
}

struct Admitted {
    at: Timestamp,
    likeness: Likeness,
    load: Option<ExpectedLoad>,
    /// Only in a dry run.
    withheld: Option<Narrowing>,
}

/// A claim has no name during admission, and one that passes unchanged can be given no ID. Claims that agree in
/// these are interchangeable for counting.
#[derive(PartialEq)]
struct Likeness {
    pool: PoolName,
    requests: Resources,
    zones: Zones,
}

#[derive(PartialEq)]
enum Zones {
    SteeredBecause(String),
    AsAsked(Vec<Requirement>),
}

impl Likeness {
    fn of(claim: &NodeClaim, steering_reason: Option<&str>) -> Self {
        let zones = match steering_reason {
            Some(reason) => Zones::SteeredBecause(reason.to_owned()),
            None => Zones::AsAsked(claim.requirements_on(labels::ZONE).cloned().collect()),
        };
        Self { pool: claim.pool.clone(), requests: claim.requests.clone(), zones }
    }
}

/// Whether everything that a decision reads is current. Blind to failures, steering would repeat them.
pub fn sees_enough(views: &Views) -> bool {
    let own = [Kind::Node, Kind::NodeClaim, Kind::CapacityError, Kind::Brakes];
    views.behind(own.iter().chain(Kind::OF_POOLS)).is_none()
}

impl View {
    fn is_usable(&self) -> bool {
        self.is_current && self.clock.now() < self.made + VIEW_LASTS
    }
}

impl Admissions {
    /// What to do to a claim that is about to be created. A `trial` is the API server's own dry run, and counts for nothing.
    pub fn review(&self, claim: &NodeClaim, trial: bool) -> Option<Narrowing> {
        let mut state = self.lock();
        let State { view: Some(view), admitted, counts, decisions, .. } = &mut *state else { return None };
        let has_room = admitted.len() < MOST_ADMITTED;
        let Verdict { outcome, narrowing, load } =
            if view.is_usable() && has_room { view.steering.decide(claim) } else { Outcome::Stale.into() };
        let applied = narrowing.clone().filter(|_| !view.dry_run);
        if trial {
            return applied;
        }
        let at = view.clock.now();
        *counts.reviews.entry(outcome).or_default() += 1;
        load.iter().for_each(|load| view.steering.count(load));
        if let Some(narrowing) = &narrowing {
            for zone in narrowing.values_of(labels::ZONE) {
                *counts.steered.entry((claim.pool.clone(), zone.into())).or_default() += 1;
            }
            let subject = format!(
                "a claim of pool {} to {}",
                claim.pool,
                narrowing.values_of(labels::ZONE).join(" or ")
            );
            let action = if view.dry_run { Action::WouldSteer } else { Action::Steer };
            decisions.push(Decision { at, action, subject, reason: narrowing.reason.clone() });
        }
        if has_room {
            let reason = applied.as_ref().map(|it| it.reason.as_str()).or(claim.steering_reason());
            let withheld = narrowing.filter(|_| view.dry_run);
            admitted.push_back(Admitted { at, likeness: Likeness::of(claim, reason), load, withheld });
        }
        applied
    }

    /// For a review whose claim cannot be read.
    pub fn note_unreadable(&self) {
        *self.lock().counts.reviews.entry(Outcome::Unknown).or_default() += 1;
    }

    /// Whether this replica decides on claims itself just now.
    pub fn is_steering(&self) -> bool {
        self.lock().view.as_ref().is_some_and(View::is_usable)
    }

    /// What a follower last heard from the leader's webhook.
    pub fn set_leader_steers(&self, steers: bool) {
        self.lock().leader_steers = steers;
    }

    pub fn leader_steers(&self) -> bool {
        self.lock().leader_steers
    }

    pub fn set_certificate_error(&self, error: Option<String>) {
        self.lock().certificate_error = error;
    }

    pub fn certificate_error(&self) -> Option<String> {
        self.lock().certificate_error.clone()
    }

    /// Replaces the view. `arrived` are the claims that it holds and the one before did not.
    /// Gives those of them that were never reviewed here.
    pub(super) fn publish(&self, mut view: View, mut arrived: Vec<Arc<NodeClaim>>) -> Vec<Arc<NodeClaim>> {
        let mut state = self.lock();
        let admitted = &mut state.admitted;
        arrived.retain(|claim| {
            let likeness = Likeness::of(claim, claim.steering_reason());
            admitted
                .iter()
                .position(|it| it.likeness == likeness)
                .and_then(|at| admitted.remove(at))
                .is_none()
        });
        admitted.retain(|it| view.made < it.at + APPEARS_WITHIN);
        admitted.iter().flat_map(|it| &it.load).for_each(|load| view.steering.count(load));
        state.view = Some(view);
        arrived
    }

    /// What a dry run would have done to each of these claims.
    pub(super) fn narrowings_of(&self, arrived: &[Arc<NodeClaim>]) -> Vec<Option<Narrowing>> {
        let state = self.lock();
        let mut left = state.admitted.iter().collect_vec();
        let narrowing = |claim: &Arc<NodeClaim>| {
            let likeness = Likeness::of(claim, claim.steering_reason());
            let at = left.iter().position(|it| it.likeness == likeness)?;
            left.remove(at).withheld.clone()
        };
        arrived.iter().map(narrowing).collect()
    }

    pub(super) fn close(&self) {
        let mut state = self.lock();
        (state.view, state.admitted) = (None, VecDeque::new());
    }

    pub(super) fn take_decisions(&self) -> Vec<Decision> {
        std::mem::take(&mut self.lock().decisions)
    }

    pub(super) fn counts(&self) -> Counts {
        self.lock().counts.clone()
    }

    /// A panic in one review must not stop the rest. At worst a count is off until the next view.
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
