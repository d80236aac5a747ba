//! Lists one kind of object, then follows it for ever.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    time::Duration,
};

use futures::{StreamExt, future::OptionFuture};
use kube::api::{ListParams, WatchParams};
use rand::SeedableRng;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use spotlevel_config::{
    ControlNamespace,
    kubernetes::{Kind, Shared},
};
use spotlevel_core::{
    Random,
    model::{Namespace, ObjectKey, ObjectName, Revision},
};
use spotlevel_engine::{
    cause::excerpt,
    clock::backoff,
    cluster::{ClusterError, ClusterEvent, Doubt},
};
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
const LONGEST_RETRY: Duration = Duration::from_secs(20);
/// A watch that opens and then fails would otherwise cause a full list every time, so only this long counts as recovery.
const STEADY: Duration = Duration::from_secs(90);
/// How often to look for a CRD while it is not installed. Both provisioners would launch until NodePools are seen.
const CRD_INTERVAL: Duration = Duration::from_secs(15);
const NODE_POOL_CRD_INTERVAL: Duration = Duration::from_secs(3);
/// The first that is served is read.
const CRD_VERSIONS: [&str; 3] = ["v1", "v1beta1", "v1alpha1"];

pub struct Follower {
    api: Api,
    kind: Kind,
    namespace: ControlNamespace,
    reports: mpsc::Sender<ClusterEvent>,
    known: BTreeSet<ObjectKey>,
    shared: Shared,
    /// The objects that cannot be read and have no careful stand-in, with the cause.
    unreadable: BTreeMap<ObjectKey, String>,
    /// What was last reported. `None` is current.
    doubt: Option<Doubt>,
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

/// What an `ERROR` event holds.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Failure {
    code: u16,
    message: String,
}

#[derive(Deserialize)]
pub struct Identified {
    pub metadata: Identity,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Identity {
    namespace: Namespace,
    name: ObjectName,
    resource_version: Revision,
    /// Of a page that is not the last.
    #[serde(rename = "continue")]
    next_page: String,
}

impl Identity {
    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(self.namespace.clone(), self.name.clone())
    }
}

impl Follower {
    pub fn new(
        api: Api,
        kind: Kind,
        namespace: ControlNamespace,
        reports: mpsc::Sender<ClusterEvent>,
    ) -> Self {
        Self {
            api,
            kind,
            namespace,
            reports,
            known: BTreeSet::new(),
            shared: Shared::default(),
            unreadable: BTreeMap::new(),
            doubt: Some(Doubt::Listing),
        }
    }

    pub async fn run(mut self) {
        let mut random = Random::seed_from_u64(rand::random());
        let mut failures = 0;
        loop {
            let began = Instant::now();
            let doubt = match self.list_and_watch().await {
                // The server no longer holds the changes since the last one seen.
                Err(Fault { code: Some(410), .. }) => Doubt::Listing,
                Err(Fault { code: Some(404), .. }) if self.kind.is_custom() => {
                    self.keep_only(BTreeSet::new()).await;
                    self.set_doubt(None).await;
                    let is_urgent = self.kind == Kind::KarpenterPool;
                    sleep(if is_urgent { NODE_POOL_CRD_INTERVAL } else { CRD_INTERVAL }).await;
                    continue;
                }
                Err(fault) => Doubt::Failing(fault.error),
            };
            failures = if began.elapsed() < STEADY { failures + 1 } else { 1 };
            self.set_doubt(Some(doubt)).await;
            sleep(backoff(FIRST_RETRY, LONGEST_RETRY, failures, &mut random)).await;
        }
    }

    /// Ends by reporting the kind as current or as unknown.
    pub async fn list_once(mut self) {
        let listed = async {
            let resource = self.served_resource().await?;
            self.list(&Right { resource, ..kind::right(self.kind, Verb::List, &self.namespace) }).await
        };
        let doubt = match listed.await {
            Ok(_) => self.unreadable.values().next().cloned().map(Doubt::Unreadable),
            Err(Fault { code: Some(404), .. }) if self.kind.is_custom() => None,
            Err(fault) => Some(Doubt::Failing(fault.error)),
        };
        self.set_doubt(doubt).await;
    }

    /// Returns when only a new list can say what there is.
    async fn list_and_watch(&mut self) -> Result<Infallible, Fault> {
        let resource = self.served_resource().await?;
        let call = |verb| Right { resource, ..kind::right(self.kind, verb, &self.namespace) };
        let (list, watch) = (call(Verb::List), call(Verb::Watch));
        let mut revision = self.list(&list).await?;
        loop {
            let opened = Instant::now();
            revision = self.watch(&watch, revision).await?;
            sleep_until(opened + SHORTEST_WATCH).await;
        }
    }

    /// Discovery comes first for a CRD, because without the right to list it, its absence would read as a denial.
    async fn served_resource(&self) -> Result<Resource, Fault> {
        let resource = kind::right(self.kind, Verb::List, &self.namespace).resource;
        if !self.kind.is_custom() {
            return Ok(resource);
        }
        let has = |list: &Value, field: &str, wanted: &str| {
            list.as_array().into_iter().flatten().any(|item| item[field] == wanted)
        };
        let path = format!("/apis/{}", resource.group);
        let group: Value = self.api.parse(&self.api.discover(&path).await?)?;
        for version in CRD_VERSIONS.into_iter().filter(|it| has(&group["versions"], "version", it)) {
            let served: Value = self.api.parse(&self.api.discover(&format!("{path}/{version}")).await?)?;
            if has(&served["resources"], "name", resource.plural) {
                return Ok(Resource { version, ..resource });
            }
        }
        Err(Fault { code: Some(404), message: String::new(), error: ClusterError::NotFound })
    }

    async fn list(&mut self, call: &Right) -> Result<Revision, Fault> {
        let (api, mut listed) = (self.api.clone(), BTreeSet::new());
        let mut options =
            ListParams { field_selector: kind::field_selector(self.kind), ..ListParams::default() }
                .limit(PAGE_SIZE);
        let mut text = api.list(call, &options).await?;
        loop {
            let Page { metadata, items } = api.parse(&text)?;
            options.continue_token = Some(metadata.next_page).filter(|token| !token.is_empty());
            // The server makes the next page while this one is read.
            let next = OptionFuture::from(options.continue_token.is_some().then(|| api.list(call, &options)));
            let read = async {
                for item in &items {
                    let key = api.parse::<Identified>(item.get())?.metadata.key();
                    listed.insert(key.clone());
                    self.put(key, item).await;
                }
                Ok::<(), Fault>(())
            };
            let (next, read) = futures::join!(next, read);
            read?;
            let Some(next) = next else {
                self.keep_only(listed).await;
                return Ok(metadata.resource_version);
            };
            text = next?;
        }
    }

    /// Gives the revision to resume from.
    async fn watch(&mut self, call: &Right, mut revision: Revision) -> Result<Revision, Fault> {
        let options =
            WatchParams { field_selector: kind::field_selector(self.kind), ..WatchParams::default() };
        let mut lines = self.api.watch(call, &options.timeout(WATCH_SECONDS), &revision).await?;
        loop {
            let unreadable = self.unreadable.values().next().cloned();
            self.set_doubt(unreadable.map(Doubt::Unreadable)).await;
            let next = timeout(LONGEST_SILENCE, lines.next()).await;
            // A connection that closes, even halfway through an event, has lost nothing.
            let Some(Ok(line)) = next.map_err(|_| self.api.silent_for(LONGEST_SILENCE))? else {
                return Ok(revision);
            };
            let event = match serde_json::from_str::<Event<'_>>(&line) {
                Err(error) if error.is_eof() => return Ok(revision),
                Err(error) => {
                    return Err(failed_watch(call, 0, &format!("a line that cannot be read: {error}")));
                }
                Ok(event) if event.kind != "ERROR" => event,
                Ok(event) => {
                    let Failure { code, message } = self.api.parse(event.object.get())?;
                    return Err(failed_watch(call, code, &format!("{code}: {message}")));
                }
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
        self.unreadable.remove(&key);
        self.known.insert(key.clone());
        if let Some(change) = self.kind.definition(&key, Some(object.get())) {
            self.report(ClusterEvent::Changed(change)).await;
        }
        let cause = match self.kind.read(&key, object.get(), &mut self.shared) {
            Ok(change) => return self.report(ClusterEvent::Changed(change)).await,
            Err(cause) => excerpt(&cause),
        };
        let name = key.to_string().trim_start_matches('/').to_owned();
        let Some(stand_in) = self.kind.unreadable(&key, object.get()) else {
            return drop(self.unreadable.insert(key, format!("{name}: {cause}")));
        };
        tracing::warn!("cannot read {name}, one of {}: {cause}", self.kind.plural());
        self.report(ClusterEvent::Changed(stand_in)).await;
        if self.kind == Kind::Brakes {
            self.report(ClusterEvent::BrakesUnreadable(cause)).await;
        }
    }

    async fn remove(&mut self, key: ObjectKey) {
        self.known.remove(&key);
        self.unreadable.remove(&key);
        if let Some(change) = self.kind.definition(&key, None) {
            self.report(ClusterEvent::Changed(change)).await;
        }
        self.report(ClusterEvent::Changed(self.kind.gone(key))).await;
    }

    /// Reports only what is news.
    async fn set_doubt(&mut self, doubt: Option<Doubt>) {
        if self.doubt != doubt {
            self.doubt.clone_from(&doubt);
            let kind = self.kind;
            self.report(doubt.map_or(ClusterEvent::Current(kind), |it| ClusterEvent::Unknown(kind, it)))
                .await;
        }
    }

    async fn keep_only(&mut self, present: BTreeSet<ObjectKey>) {
        for vanished in &self.known - &present {
            self.remove(vanished).await;
        }
    }

    async fn report(&self, event: ClusterEvent) {
        // When the receiver goes, so does this task.
        let _unheard = self.reports.send(event).await;
    }
}

fn failed_watch(call: &Right, code: u16, cause: &str) -> Fault {
    let message = format!("`{call}` broke off with {}", excerpt(cause));
    Fault { code: Some(code), error: ClusterError::Unavailable(message.clone()), message }
}
