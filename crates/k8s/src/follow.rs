//! Lists one kind of object, then follows it for ever.

use std::{collections::BTreeSet, time::Duration};

use futures::StreamExt;
use kube::api::{ListParams, WatchParams};
use rand::SeedableRng;
use serde::Deserialize;
use serde_json::value::RawValue;
use spotlevel_config::{
    ControlNamespace,
    kubernetes::{Kind, Shared},
};
use spotlevel_core::{
    Random,
    model::{Change, Namespace, ObjectKey, ObjectName, Revision},
};
use spotlevel_engine::{clock::backoff, cluster::ClusterError};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{
    api::{Api, Fault},
    kind,
    resource::{Resource, Right, Verb},
};

const PAGE_SIZE: u32 = 500;
/// The server ends each watch after this many seconds, so a longer silence is a dead connection.
const WATCH_SECONDS: u32 = 45;
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
/// Keeps a watch that ends at once from becoming a busy loop.
const SHORTEST_WATCH: Duration = Duration::from_millis(250);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
/// How often to look for Karpenter's CRD while it is not installed.
const CRD_INTERVAL: Duration = Duration::from_secs(3);

pub enum Report {
    Changed(Change),
    BrakesUnreadable(String),
    /// All that there is has been reported, and changes will follow.
    Current(Kind),
    Failing(Kind, ClusterError),
}

pub struct Follower {
    api: Api,
    kind: Kind,
    namespace: ControlNamespace,
    reports: mpsc::Sender<Report>,
    known: BTreeSet<ObjectKey>,
    shared: Shared,
    failures: u32,
}

#[derive(Deserialize)]
pub struct Page {
    metadata: Identity,
    #[serde(default)]
    pub items: Vec<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct Identified {
    metadata: Identity,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity {
    namespace: Namespace,
    name: ObjectName,
    resource_version: Revision,
    /// Of a page that is not the last.
    #[serde(rename = "continue")]
    next_page: String,
}

impl Identity {
    fn key(&self) -> ObjectKey {
        ObjectKey::new(self.namespace.clone(), self.name.clone())
    }
}

impl Follower {
    pub fn new(api: Api, kind: Kind, namespace: ControlNamespace, reports: mpsc::Sender<Report>) -> Self {
        Self { api, kind, namespace, reports, known: BTreeSet::new(), shared: Shared::default(), failures: 0 }
    }

    pub async fn run(mut self) {
        let mut random = Random::seed_from_u64(rand::random());
        loop {
            let pause = match self.list_and_watch().await {
                // The server no longer holds the changes since the last one seen.
                Ok(()) | Err(Fault { code: Some(410), .. }) => FIRST_RETRY,
                Err(Fault { code: Some(404), .. }) if self.kind == Kind::KarpenterPool => {
                    self.keep_only(BTreeSet::new()).await;
                    self.report(Report::Current(self.kind)).await;
                    CRD_INTERVAL
                }
                Err(fault) => {
                    self.failures += 1;
                    self.report(Report::Failing(self.kind, fault.error)).await;
                    backoff(FIRST_RETRY, LONGEST_RETRY, self.failures, &mut random)
                }
            };
            sleep(pause).await;
        }
    }

    /// Returns when only a new list can say what there is.
    async fn list_and_watch(&mut self) -> Result<(), Fault> {
        let resource = self.served_resource().await?;
        let call = |verb| Right { resource, ..kind::right(self.kind, verb, &self.namespace) };
        let (list, watch) = (call(Verb::List), call(Verb::Watch));
        let mut revision = self.list(&list).await?;
        loop {
            let opened = Instant::now();
            match self.watch(&watch, revision).await? {
                Some(reached) => revision = reached,
                None => return Ok(()),
            }
            sleep_until(opened + SHORTEST_WATCH).await;
        }
    }

    /// Discovery comes first for the CRD, because without the right to list it, its absence would read as a denial.
    async fn served_resource(&self) -> Result<Resource, Fault> {
        let resource = kind::right(self.kind, Verb::List, &self.namespace).resource;
        if self.kind != Kind::KarpenterPool {
            return Ok(resource);
        }
        let group: serde_json::Value =
            self.api.parse(&self.api.discover(&format!("/apis/{}", resource.group)).await?)?;
        let is_current = group["preferredVersion"]["version"] == resource.version;
        Ok(if is_current { resource } else { Resource { version: "v1beta1", ..resource } })
    }

    async fn list(&mut self, call: &Right) -> Result<Revision, Fault> {
        let mut listed = BTreeSet::new();
        let mut options =
            ListParams { field_selector: kind::field_selector(self.kind), ..ListParams::default() }
                .limit(PAGE_SIZE);
        loop {
            let page: Page = self.api.parse(&self.api.list(call, &options).await?)?;
            for item in &page.items {
                let key = self.api.parse::<Identified>(item.get())?.metadata.key();
                listed.insert(key.clone());
                self.put(key, item).await;
            }
            if page.metadata.next_page.is_empty() {
                self.keep_only(listed).await;
                return Ok(page.metadata.resource_version);
            }
            options.continue_token = Some(page.metadata.next_page);
        }
    }

    /// Gives the revision to resume from, or `None` if the server says that there is none.
    async fn watch(&mut self, call: &Right, mut revision: Revision) -> Result<Option<Revision>, Fault> {
        let options =
            WatchParams { field_selector: kind::field_selector(self.kind), ..WatchParams::default() };
        let mut lines = self.api.watch(call, &options.timeout(WATCH_SECONDS), &revision).await?;
        self.failures = 0;
        self.report(Report::Current(self.kind)).await;
        loop {
            let next = timeout(LONGEST_SILENCE, lines.next()).await;
            // A connection that closes, even halfway through an event, has lost nothing.
            let Some(Ok(line)) = next.map_err(|_| self.api.silent_for(LONGEST_SILENCE))? else {
                return Ok(Some(revision));
            };
            let event = match serde_json::from_str::<Event<'_>>(&line) {
                Err(error) if error.is_eof() => return Ok(Some(revision)),
                Ok(event) if event.kind != "ERROR" => event,
                _ => return Ok(None),
            };
            let identity = self.api.parse::<Identified>(event.object.get())?.metadata;
            match event.kind {
                "BOOKMARK" => {}
                "DELETED" => self.remove(identity.key()).await,
                _ => self.put(identity.key(), event.object).await,
            }
            revision = identity.resource_version;
        }
    }

    async fn put(&mut self, key: ObjectKey, object: &RawValue) {
        let read = self.kind.read(&key, object.get(), &mut self.shared);
        let damage = read.as_ref().err().filter(|_| self.kind == Kind::Brakes).cloned();
        let change = read.unwrap_or_else(|cause| {
            tracing::warn!(kind = ?self.kind, object = %key.name, namespace = %key.namespace, "cannot read: {cause}");
            self.kind.unreadable(&key, object.get())
        });
        self.known.insert(key);
        self.report(Report::Changed(change)).await;
        if let Some(cause) = damage {
            self.report(Report::BrakesUnreadable(cause)).await;
        }
    }

    async fn remove(&mut self, key: ObjectKey) {
        self.known.remove(&key);
        self.report(Report::Changed(self.kind.gone(key))).await;
    }

    async fn keep_only(&mut self, present: BTreeSet<ObjectKey>) {
        for vanished in &self.known - &present {
            self.remove(vanished).await;
        }
    }

    async fn report(&self, report: Report) {
        // When the receiver goes, so does this task.
        let _unheard = self.reports.send(report).await;
    }
}
