//! State that changes by itself as time passes, with no task of its own.
//!
//! Whatever has fallen due happens when someone next looks, and whoever waits for news sleeps until the next
//! due moment. So an idle week costs nothing.

use std::{
    collections::{BTreeMap, VecDeque},
    convert::Infallible,
    pin::pin,
    sync::{Arc, Mutex, PoisonError},
};

use futures::{StreamExt, stream::BoxStream};
use jiff::Timestamp;
use spotlevel_engine::clock::Clock;
use tokio::sync::{Notify, mpsc};

/// Events to come, by time and then in the order in which they were added.
pub struct Agenda<Event> {
    /// While an event is handled, the moment at which it fell due.
    pub now: Timestamp,
    events: BTreeMap<(Timestamp, u64), Event>,
    added: u64,
}

impl<Event> Agenda<Event> {
    pub fn new(now: Timestamp) -> Self {
        Self { now, events: BTreeMap::new(), added: 0 }
    }

    pub fn after(&mut self, delay: std::time::Duration, event: Event) {
        self.added += 1;
        self.events.insert((self.now + delay, self.added), event);
    }

    fn next_due(&self) -> Option<Timestamp> {
        self.events.first_key_value().map(|((due, _), _)| *due)
    }

    fn pop_due(&mut self, now: Timestamp) -> Option<Event> {
        let due = self.events.first_entry().filter(|first| first.key().0 <= now);
        self.now = due.as_ref().map_or(now, |first| first.key().0);
        due.map(|first| first.remove())
    }
}

pub trait Timed: Send + 'static {
    type Event;

    fn agenda(&mut self) -> &mut Agenda<Self::Event>;

    fn handle(&mut self, event: Self::Event);
}

pub struct Timeline<State> {
    pub clock: Clock,
    state: Mutex<State>,
    edited: Notify,
}

impl<State: Timed> Timeline<State> {
    pub fn new(clock: Clock, state: State) -> Arc<Self> {
        Arc::new(Self { clock, state: Mutex::new(state), edited: Notify::new() })
    }

    /// For anything that adds no event and that no waiter cares about.
    pub fn look<T>(&self, look: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let now = self.clock.now();
        while let Some(event) = state.agenda().pop_due(now) {
            state.handle(event);
        }
        look(&mut state)
    }

    pub fn edit<T>(&self, edit: impl FnOnce(&mut State) -> T) -> T {
        let result = self.look(edit);
        self.edited.notify_waiters();
        result
    }

    pub async fn wait_for<T>(&self, mut found: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let edited = pin!(self.edited.notified());
            match self.look(|state| (found(state), state.agenda().next_due())) {
                (Some(found), _) => return found,
                (None, None) => edited.await,
                (None, Some(due)) => tokio::select! {
                    biased;
                    () = edited => {}
                    () = self.clock.sleep_until(due) => {}
                },
            }
        }
    }

    /// What the state sends to `news`. Polling the stream keeps time moving.
    pub fn follow<T: Send + 'static>(
        self: &Arc<Self>,
        news: mpsc::UnboundedReceiver<T>,
    ) -> BoxStream<'static, T> {
        futures::stream::unfold((self.clone(), news), |(timeline, mut news)| async move {
            let item = tokio::select! {
                biased;
                item = news.recv() => item?,
                never = timeline.wait_for(|_| None::<Infallible>) => match never {},
            };
            Some((item, (timeline, news)))
        })
        .boxed()
    }
}

/// The newest entries of a log, so that a long run stays small.
pub struct Recent<T>(VecDeque<T>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T: Clone> Recent<T> {
    const KEPT: usize = 10_000;

    pub fn push(&mut self, entry: T) {
        if self.0.len() == Self::KEPT {
            self.0.pop_front();
        }
        self.0.push_back(entry);
    }

    /// Oldest first.
    pub fn to_vec(&self) -> Vec<T> {
        self.0.iter().cloned().collect()
    }
}
