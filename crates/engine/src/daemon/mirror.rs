//! The daemon's copy of the cluster.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use jiff::Timestamp;
use spotlevel_config::{Settings, kubernetes::Kind};
use spotlevel_core::model::{Change, ClusterState};

use crate::{
    clock::Clock,
    cluster::{Cluster, ClusterError, ClusterEvent, Doubt},
    provision::Views,
};

/// Bounds the time for which a burst of changes keeps the daemon from its other work.
const EVENTS_AT_ONCE: usize = 1024;
const FIRST_LISTS: Duration = Duration::from_secs(15);
/// Without these the daemon can show and do nothing.
const ESSENTIAL: [Kind; 3] = [Kind::Node, Kind::Pod, Kind::Brakes];

pub struct Mirror {
    /// Copied on write only while a planning round still reads it.
    pub state: Arc<ClusterState>,
    pub views: Views,
    pub brakes_error: Option<String>,
    /// Autoscalers only say where speed pays. They are kept out of `views`, so that nothing can wait for them.
    pub autoscalers_error: Option<ClusterError>,
    was_whole: bool,
    awaits_pools: bool,
    events: BoxStream<'static, Vec<ClusterEvent>>,
}

impl Mirror {
    pub fn new(cluster: Option<&dyn Cluster>, settings: &Settings, dry_run: bool, now: Timestamp) -> Self {
        let scope = settings.watch_scope(dry_run);
        let watch = cluster.map(|cluster| cluster.watch(scope));
        let mut views = Views::default();
        for kind in Kind::in_scope(scope).iter().filter(|kind| watch.is_some() && **kind != Kind::Autoscaler)
        {
            views.set(*kind, Some(Doubt::Listing), now);
        }
        Self {
            state: Arc::default(),
            views,
            brakes_error: None,
            autoscalers_error: None,
            was_whole: watch.is_none(),
            awaits_pools: watch.is_some() && settings.reads_cluster_pools(),
            events: futures::stream::iter(watch)
                .flatten()
                .ready_chunks(EVENTS_AT_ONCE)
                .chain(futures::stream::pending())
                .boxed(),
        }
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Vec<ClusterEvent> {
        self.events.next().await.unwrap_or_default()
    }

    /// `notice` sees each change, and the state before it. Says whether the brakes or the state of a watch changed.
    pub fn apply(
        &mut self,
        events: Vec<ClusterEvent>,
        now: Timestamp,
        mut notice: impl FnMut(&Change, &ClusterState),
    ) -> bool {
        let (mut stirred, before) = (false, self.views.problems(now));
        for event in events {
            match event {
                ClusterEvent::Changed(change) => {
                    notice(&change, &self.state);
                    if matches!(change, Change::Brakes(_)) {
                        (self.brakes_error, stirred) = (None, true);
                    }
                    Arc::make_mut(&mut self.state).apply(change);
                }
                ClusterEvent::BrakesUnreadable(cause) => self.brakes_error = Some(cause),
                ClusterEvent::Current(Kind::Autoscaler) => self.autoscalers_error = None,
                ClusterEvent::Unknown(Kind::Autoscaler, Doubt::Failing(error)) => {
                    self.autoscalers_error = Some(error);
                    Arc::make_mut(&mut self.state).autoscaled.clear();
                }
                ClusterEvent::Unknown(Kind::Autoscaler, _) => {}
                ClusterEvent::Current(kind) => stirred |= self.views.set(kind, None, now),
                ClusterEvent::Unknown(kind, doubt) => stirred |= self.views.set(kind, Some(doubt), now),
            }
        }
        for problem in self.views.problems(now).iter().filter(|problem| !before.contains(problem)) {
            tracing::warn!("{}", problem.message);
        }
        self.was_whole |= self.views.behind(&ESSENTIAL).is_none();
        self.awaits_pools &= Kind::OF_POOLS.iter().any(|kind| self.views.is_listing(*kind));
        stirred
    }

    /// Whether the first lists of the pools' objects have yet to come or to fail. A pool might then lack its class.
    pub fn awaits_pools(&self) -> bool {
        self.awaits_pools
    }

    /// Whether it has ever had what it cannot do without, which a daemon that lacks its rights never has.
    pub fn is_ready(&self) -> bool {
        self.was_whole
    }

    /// Waits for the first lists to come or to fail, but not for so long that a slow one would go unreported.
    pub async fn await_first_lists(&mut self, clock: Clock) {
        let deadline = clock.now() + FIRST_LISTS;
        // Without the pools, the prober would spend the day's score queries on the built-in profiles.
        while self.awaits_pools
            || !self.was_whole && ESSENTIAL.iter().any(|kind| self.views.is_listing(*kind))
        {
            let Some(events) = clock.before(deadline, self.next()).await else { return };
            self.apply(events, clock.now(), |_, _| {});
        }
    }
}
