//! The daemon's copy of the cluster.

use std::sync::Arc;

use futures::{StreamExt, stream::BoxStream};
use spotlevel_config::Settings;
use spotlevel_core::model::{Change, ClusterState};

use crate::cluster::{Cluster, ClusterError, ClusterEvent, ClusterResult};

/// Bounds the time for which a burst of changes keeps the daemon from its other work.
const EVENTS_AT_ONCE: usize = 1024;

pub struct Mirror {
    /// Copied on write only while a planning round still reads it.
    pub state: Arc<ClusterState>,
    /// Whole and current.
    pub synced: bool,
    pub fault: Option<ClusterError>,
    pub brakes_error: Option<String>,
    ever_synced: bool,
    events: BoxStream<'static, Vec<ClusterEvent>>,
}

impl Mirror {
    pub fn new(cluster: Option<&dyn Cluster>, settings: &Settings, dry_run: bool) -> Self {
        let watch = cluster.map(|cluster| cluster.watch(settings.watch_scope(dry_run)));
        Self {
            state: Arc::default(),
            synced: watch.is_none(),
            fault: None,
            brakes_error: None,
            ever_synced: watch.is_none(),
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

    /// `notice` sees each change, and the state before it. Fails if the first listing is denied.
    pub fn apply(
        &mut self,
        events: Vec<ClusterEvent>,
        mut notice: impl FnMut(&Change, &ClusterState),
    ) -> ClusterResult<()> {
        for event in events {
            match event {
                ClusterEvent::Changed(change) => {
                    notice(&change, &self.state);
                    if matches!(change, Change::Brakes(_)) {
                        self.brakes_error = None;
                    }
                    Arc::make_mut(&mut self.state).apply(change);
                }
                ClusterEvent::BrakesUnreadable(cause) => self.brakes_error = Some(cause),
                ClusterEvent::Synced => (self.synced, self.ever_synced, self.fault) = (true, true, None),
                ClusterEvent::Stale(denied @ ClusterError::Denied(_)) if !self.ever_synced => {
                    return Err(denied);
                }
                ClusterEvent::Stale(error) => {
                    if self.fault.is_none() {
                        tracing::warn!("nothing is launched or removed until the watch recovers: {error}");
                    }
                    (self.synced, self.fault) = (false, Some(error));
                }
            }
        }
        Ok(())
    }

    pub async fn sync(&mut self) -> ClusterResult<()> {
        while !self.ever_synced {
            let events = self.next().await;
            self.apply(events, |_, _| {})?;
        }
        Ok(())
    }
}
