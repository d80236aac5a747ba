//! Launches, recorded before they are made, so that a crash neither loses nor repeats one.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use rand::RngExt;
use serde::{Deserialize, Serialize};
use spotlevel_config::ControlNamespace;
use spotlevel_core::{
    Random,
    model::{InstanceId, IntentId, Labels, ObjectKey, Offering, PoolName, Revision, SubnetId},
    plan::{Machine, MachineId, Stage},
};

use crate::{
    clock::backoff,
    cloud::FleetRequest,
    cluster::{Cluster, ClusterError, ClusterResult, INTENTS_CONFIG_MAP},
    provision::{Context, Effects, Event, Fingerprint, Io, OwnedInstance},
    status::ProblemKind,
};

const FORMAT_VERSION: u32 = 1;
/// How long after an earlier leader's intent its instances may still be missing from listings.
const INHERITED_LIFE: Duration = Duration::from_secs(150);
/// How long after a send whose outcome is unknown its instances may take to be listed.
const LISTING_LAG: Duration = Duration::from_secs(30);
const WRITE_RETRY: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Intent {
    pub pool: PoolName,
    /// The first choice of type.
    pub offering: Offering,
    pub subnet: SubnetId,
    pub count: u32,
    pub custom_labels: Labels,
    pub fingerprint: Fingerprint,
    pub created: Timestamp,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Document {
    version: u32,
    /// New for each term of leadership, so that taking over always changes the revision.
    writer: String,
    intents: BTreeMap<IntentId, Intent>,
}

struct Open {
    intent: Intent,
    found: BTreeSet<InstanceId>,
    progress: Progress,
    /// The pods that each node was planned for, in the order in which instances are found.
    pods: Vec<Vec<ObjectKey>>,
}

pub struct Launch {
    pub request: Box<FleetRequest>,
    pub reason: String,
}

enum Progress {
    Unrecorded(Launch),
    Recorded(Launch),
    Sent,
    /// The outcome is unknown. A listing begun after this moment settles it.
    Uncertain(Timestamp),
    /// Kept until its nodes have registered, since only it knows their labels.
    Settled,
}

impl Open {
    fn unaccounted(&self) -> u32 {
        self.intent.count.saturating_sub(self.found.len() as u32)
    }

    fn settle(&mut self) {
        self.intent.count = self.found.len() as u32;
        self.progress = Progress::Settled;
    }
}

pub struct Intents {
    open: BTreeMap<IntentId, Open>,
    deposed: bool,
    key: ObjectKey,
    writer: String,
    revision: Revision,
    stored: BTreeMap<IntentId, Intent>,
    /// What is being written.
    writing: Option<BTreeMap<IntentId, Intent>>,
    next_write: Timestamp,
}

impl Intents {
    pub async fn take_over(
        namespace: &ControlNamespace,
        io: &Io,
        random: &mut Random,
    ) -> ClusterResult<Self> {
        let key = namespace.key(INTENTS_CONFIG_MAP);
        let writer = format!("{:016x}", random.random::<u64>());
        let mut failures = 0;
        let (stored, revision) = loop {
            match claim(io.cluster.as_ref(), &key, &writer).await {
                Ok(claimed) => break claimed,
                Err(denied @ ClusterError::Denied(_)) => return Err(denied),
                Err(error) => tracing::warn!("cannot take over {key} yet: {error}"),
            }
            failures += 1;
            io.clock.sleep(backoff(Duration::from_secs(1), Duration::from_secs(15), failures, random)).await;
        };
        // The earlier leader may have sent an intent at any time up to now.
        let progress = || Progress::Uncertain(io.clock.now() + INHERITED_LIFE);
        let inherit = |intent: &Intent| Open {
            intent: intent.clone(),
            found: BTreeSet::new(),
            progress: progress(),
            pods: Vec::new(),
        };
        let open = stored.iter().map(|(id, intent)| (id.clone(), inherit(intent))).collect();
        Ok(Self {
            open,
            deposed: false,
            key,
            writer,
            revision,
            stored,
            writing: None,
            next_write: io.clock.now(),
        })
    }

    /// A node for each that was asked for and has no instance yet.
    pub fn machines(&self) -> impl Iterator<Item = Machine> {
        self.open.iter().flat_map(|(id, open)| {
            (0..open.unaccounted()).map(|nth| Machine {
                id: MachineId::Intended(id.clone(), nth),
                pool: open.intent.pool.clone(),
                offering: open.intent.offering.clone(),
                subnet: Some(open.intent.subnet.clone()),
                node: None,
                custom_labels: open.intent.custom_labels.clone(),
                stage: Stage::Starting,
                planned_for: open.pods.get(open.found.len() + nth as usize).cloned().unwrap_or_default(),
            })
        })
    }

    pub fn are_uncertain(&self) -> bool {
        self.open.values().any(|open| matches!(open.progress, Progress::Uncertain(_)))
    }

    pub fn settle_by_listing(&mut self, began: Timestamp) {
        for open in self.open.values_mut() {
            if matches!(open.progress, Progress::Uncertain(until) if began >= until || open.unaccounted() == 0)
            {
                open.settle();
            }
        }
    }

    /// Another leader has taken them over.
    pub fn are_taken_over(&self) -> bool {
        self.deposed
    }

    pub fn contains(&self, id: &IntentId) -> bool {
        self.open.contains_key(id)
    }

    /// How many of its nodes have no instance yet.
    pub fn unaccounted(&self, id: &IntentId) -> u32 {
        self.open.get(id).map_or(0, Open::unaccounted)
    }

    pub fn unrecorded_nodes(&self) -> u32 {
        let unrecorded = self.open.values().filter(|open| matches!(open.progress, Progress::Unrecorded(_)));
        unrecorded.map(Open::unaccounted).sum()
    }

    pub fn awaits(&self, id: &IntentId, instance: &InstanceId) -> bool {
        self.open.get(id).is_some_and(|open| !open.found.contains(instance))
    }

    pub fn add(&mut self, id: IntentId, intent: Intent, launch: Launch, pods: Vec<Vec<ObjectKey>>) {
        let progress = Progress::Unrecorded(launch);
        self.open.insert(id, Open { intent, found: BTreeSet::new(), progress, pods });
    }

    /// Counts a new instance towards its intent, and gives it what only the intent knows.
    pub fn account_for(&mut self, owned: &mut OwnedInstance) {
        if let Some(open) = owned.intent.as_ref().and_then(|intent| self.open.get_mut(intent)) {
            owned.planned_for = open.pods.get_mut(open.found.len()).map(std::mem::take).unwrap_or_default();
            open.found.insert(owned.id.clone());
            owned.custom_labels = open.intent.custom_labels.clone();
            owned.fingerprint = Some(open.intent.fingerprint.clone());
        }
    }

    /// Drops the unsent ones that may no longer be launched, and the settled ones that no instance still needs.
    pub fn prune(
        &mut self,
        may_launch: impl Fn(&Intent) -> bool,
        needs_intent: impl Fn(&InstanceId) -> bool,
    ) {
        self.open.retain(|_, open| match open.progress {
            Progress::Unrecorded(_) | Progress::Recorded(_) => may_launch(&open.intent),
            Progress::Sent | Progress::Uncertain(_) => true,
            Progress::Settled => open.found.iter().any(&needs_intent),
        });
    }

    /// Those that are safely stored, which from now on count as sent.
    pub fn take_recorded(&mut self) -> Vec<(IntentId, Intent, Launch)> {
        let mut recorded = Vec::new();
        for (id, open) in &mut self.open {
            match std::mem::replace(&mut open.progress, Progress::Sent) {
                Progress::Recorded(launch) => recorded.push((id.clone(), open.intent.clone(), launch)),
                other => open.progress = other,
            }
        }
        recorded
    }

    /// Gives how many instances the intent launched, if the reply settles that.
    pub fn settle_by_reply(&mut self, id: &IntentId, uncertain: bool, now: Timestamp) -> Option<u32> {
        let open = self.open.get_mut(id)?;
        if uncertain && open.unaccounted() > 0 {
            open.progress = Progress::Uncertain(now + LISTING_LAG);
            return None;
        }
        open.settle();
        Some(open.intent.count)
    }

    /// Starts a write if what is stored is out of date.
    pub fn record(&mut self, cx: &Context<'_>, fx: &mut Effects) {
        let current = self.open.iter().map(|(id, open)| (id, &open.intent));
        if self.writing.is_some()
            || self.deposed
            || current.eq(&self.stored)
            || !fx.is_due(self.next_write, cx)
        {
            return;
        }
        let intents = self.open.iter().map(|(id, open)| (id.clone(), open.intent.clone())).collect();
        let document = Document { version: FORMAT_VERSION, writer: self.writer.clone(), intents };
        self.writing = Some(document.intents.clone());
        let (cluster, key, revision) = (fx.io.cluster.clone(), self.key.clone(), self.revision.clone());
        fx.call(
            async move { Event::IntentsWritten(replace(cluster.as_ref(), &key, &document, revision).await) },
        );
    }

    pub fn take_written(
        &mut self,
        result: ClusterResult<Option<Revision>>,
        cx: &Context<'_>,
        fx: &mut Effects,
    ) {
        let written = self.writing.take().unwrap_or_default();
        match result {
            Ok(Some(revision)) => {
                for (_, open) in self.open.iter_mut().filter(|(id, _)| written.contains_key(*id)) {
                    open.progress = match std::mem::replace(&mut open.progress, Progress::Sent) {
                        Progress::Unrecorded(request) => Progress::Recorded(request),
                        other => other,
                    };
                }
                (self.revision, self.stored) = (revision, written);
            }
            Ok(None) => self.deposed = true,
            Err(error) => {
                // The demand will be planned afresh, rather than launched late.
                self.open.retain(|_, open| !matches!(open.progress, Progress::Unrecorded(_)));
                self.next_write = cx.now + WRITE_RETRY;
                fx.problems.raise(
                    ProblemKind::Intents,
                    format!("recording launches: nothing can launch: {error}"),
                    cx.now,
                );
            }
        }
    }
}

fn parse(text: &str) -> Option<Document> {
    serde_json::from_str(text).ok()
}

async fn write(
    cluster: &dyn Cluster,
    key: &ObjectKey,
    document: &Document,
    at: Option<&Revision>,
) -> ClusterResult<Revision> {
    let text = serde_json::to_string(document).expect("plain data always serialises");
    cluster.write_document(key, &text, at).await
}

async fn claim(
    cluster: &dyn Cluster,
    key: &ObjectKey,
    writer: &str,
) -> ClusterResult<(BTreeMap<IntentId, Intent>, Revision)> {
    let stored = cluster.read_document(key).await?;
    let found = stored.as_ref().map(|stored| parse(&stored.value));
    if matches!(found, Some(None)) {
        tracing::warn!(
            "{key} cannot be read and will be replaced; instances are still adopted by their tags"
        );
    }
    let intents = found.flatten().unwrap_or_default().intents;
    let document = Document { version: FORMAT_VERSION, writer: writer.to_owned(), intents };
    let revision = write(cluster, key, &document, stored.as_ref().map(|stored| &stored.revision)).await?;
    Ok((document.intents, revision))
}

/// `None` if another leader has taken over.
async fn replace(
    cluster: &dyn Cluster,
    key: &ObjectKey,
    document: &Document,
    at: Revision,
) -> ClusterResult<Option<Revision>> {
    match write(cluster, key, document, Some(&at)).await {
        Err(ClusterError::Conflict | ClusterError::NotFound) => {}
        other => return other.map(Some),
    }
    // A write of our own whose reply was lost conflicts too.
    let stored = cluster.read_document(key).await?;
    if stored
        .as_ref()
        .and_then(|stored| parse(&stored.value))
        .is_some_and(|found| found.writer != document.writer)
    {
        return Ok(None);
    }
    write(cluster, key, document, stored.as_ref().map(|stored| &stored.revision)).await.map(Some)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A leader of a later release inherits this during an upgrade.
    #[test]
    fn the_first_format_is_read_and_written_back_whole() {
        let stored = serde_json::json!({"version": 1, "writer": "00ff", "intents": {"0a1b": {
            "pool": "general",
            "offering": {"zone": "eu-south-1a", "instanceType": "c7g.xlarge", "capacityType": "spot"},
            "subnet": "subnet-1",
            "count": 2,
            "customLabels": {"team": "web"},
            "fingerprint": {"labels": "44136fa3"},
            "created": "2026-01-02T03:04:05Z",
        }}});
        assert_eq!(serde_json::to_value(parse(&stored.to_string()).unwrap()).unwrap(), stored);
    }
}
