//! The learned state's way to and from its store.

use std::time::Duration;

use jiff::Timestamp;
use spotlevel_core::model::Revision;

use super::{Context, Effect, Effects, ProblemKind, Task};
use crate::state::{Document, Loaded, Store, StoreError};

/// Evidence is saved this long after it arrives. Charges are saved at once.
pub const SAVE_WITHIN: Duration = Duration::from_secs(5 * 60);
/// Where someone waits for a save. A second conflict in a row is shown as a problem.
pub const SAVE_ATTEMPTS: u32 = 2;
const PROBLEM: ProblemKind = ProblemKind::Task(Task::State);

pub enum Reply {
    Loaded(Box<Loaded>),
    Saved(Option<Revision>),
    Failed(StoreError),
}

pub struct StoredState {
    store: Store,
    /// The store has been read, and no save has failed since.
    is_loaded: bool,
    /// The store has been read at least once.
    was_loaded: bool,
    /// A load or a save has failed since the last good save.
    has_failed: bool,
    revision: Option<Revision>,
}

impl StoredState {
    pub fn new(store: Store) -> Self {
        Self { store, is_loaded: false, was_loaded: false, has_failed: false, revision: None }
    }

    pub fn is_loaded(&self) -> bool {
        self.is_loaded
    }

    pub fn was_loaded(&self) -> bool {
        self.was_loaded
    }

    pub fn is_read_only(&self) -> bool {
        self.store.is_read_only()
    }

    pub fn load(&self, now: Timestamp) -> Effects<Reply> {
        let store = self.store.clone();
        let load =
            async move { store.load(now).await.map(Box::new).map_or_else(Reply::Failed, Reply::Loaded) };
        vec![Effect::begin(Task::State, load)]
    }

    pub fn save(&self, document: &Document) -> Effects<Reply> {
        let save = self.store.save(document, self.revision.clone());
        vec![Effect::begin(Task::State, async move { save.await.map_or_else(Reply::Failed, Reply::Saved) })]
    }

    pub fn loaded(
        &mut self,
        revision: Option<Revision>,
        damage: Option<String>,
        now: Timestamp,
    ) -> Effects<Reply> {
        (self.is_loaded, self.was_loaded, self.revision) = (true, true, revision);
        // Only a save shows that the store works, so the failures so far still count.
        let mut effects = vec![Effect::Pause(Task::State), Effect::RunBy(Task::State, now)];
        if let Some(damage) = damage {
            let message = format!("{damage}; today's probe budget counts as spent");
            effects.push(Effect::SetProblem(ProblemKind::DamagedState, message));
        }
        effects
    }

    pub fn saved(&mut self, revision: Option<Revision>) -> Effects<Reply> {
        (self.has_failed, self.revision) = (false, revision);
        vec![Effect::ClearProblem(PROBLEM)]
    }

    pub fn failed(&mut self, error: &StoreError, cx: &Context) -> Effects<Reply> {
        self.is_loaded = false;
        let is_first = !std::mem::replace(&mut self.has_failed, true);
        let retry = Effect::Finish { task: Task::State, succeeded: false, interval: SAVE_WITHIN };
        if *error == StoreError::Conflict && is_first {
            return vec![retry, Effect::RunAt(Task::State, cx.now())];
        }
        let result =
            if cx.config.settings.probes.costs_money() { ", so paid probes are stopped" } else { "" };
        let message = format!("cannot keep state in {}{result}: {error}", self.store);
        vec![retry, Effect::SetProblem(PROBLEM, message)]
    }
}
