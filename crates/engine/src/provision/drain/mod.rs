//! The one way out for a node with pods: cordon, evict, wait for volumes, terminate.

mod mark;
mod step;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use spotlevel_core::model::{InstanceId, IntentId, ObjectKey, Pod, Removal};

use self::{mark::restoration, step::Step};
use super::{Context, Provisioner, depart::replacement_intents, owned::Phase};
use crate::{
    cluster::{ClusterResult, Eviction, Subject},
    status::Action,
};

const POLL: Duration = Duration::from_secs(2);
const EVICTION_RETRY: Duration = Duration::from_secs(5);
pub struct Drain {
    pub reason: Removal,
    pub since: Timestamp,
    pub blocker: Option<String>,
    pub replacements: Vec<IntentId>,
    cordon_seen: Option<Timestamp>,
    last_progress: Timestamp,
    next_eviction: Option<Timestamp>,
}

impl Drain {
    fn new(reason: Removal, since: Timestamp, now: Timestamp) -> Self {
        Self {
            reason,
            since,
            blocker: None,
            replacements: Vec::new(),
            cordon_seen: None,
            last_progress: now,
            next_eviction: Some(now),
        }
    }
}

impl Provisioner {
    /// A drain under way only ever takes a more pressing reason.
    pub(super) fn drain(&mut self, id: &InstanceId, reason: Removal, why: String, cx: &Context<'_>) {
        let Some(owned) = self.owned.get(id).filter(|owned| !owned.is_going()) else { return };
        if matches!(&owned.phase, Phase::Draining(drain) if drain.reason.urgency() >= reason.urgency()) {
            return;
        }
        let drain =
            Drain { replacements: replacement_intents(owned).to_vec(), ..Drain::new(reason, cx.now, cx.now) };
        let why = format!("{reason}: {why}");
        self.journal.record(cx.now, Action::Drain, owned.describe(), why.clone());
        if let Some(node) = owned.node(cx) {
            self.announce(Subject::Node(node.name.clone(), node.uid.clone()), false, "Draining", why);
        }
        self.set_phase(id, Phase::Draining(drain), cx);
    }

    pub(super) fn follow_drains(&mut self, cx: &Context<'_>) {
        for id in self.ids_where(|owned| matches!(owned.phase, Phase::Draining(_))) {
            self.pass_by(cx.now + POLL);
            self.follow_drain(&id, cx);
        }
        let serving = self.owned.values().filter(|owned| matches!(owned.phase, Phase::Serving));
        let marked = serving.filter_map(|owned| Some((owned.id.clone(), owned.node(cx)?)));
        let restorations: Vec<_> =
            marked.filter_map(|(id, node)| Some((id, node, restoration(node)?))).collect();
        for (id, node, patch) in restorations {
            self.patch(&id, node, patch, cx);
        }
    }

    fn follow_drain(&mut self, id: &InstanceId, cx: &Context<'_>) {
        let owned = &self.owned[id];
        let Phase::Draining(drain) = &owned.phase else { return };
        let reason = drain.reason;
        let Some(node) = owned.node(cx) else {
            if !cx.is_frozen() {
                self.terminate(id, reason, "it has no Node to drain".to_owned(), cx);
            }
            return;
        };
        let step = self.next_step(id, drain, node, cx);
        let Some(drain) = self.drain_mut(id) else { return };
        if node.cordoned {
            drain.cordon_seen.get_or_insert(cx.now);
        }
        match step {
            Step::Wait => {}
            Step::Mark(patch) => self.patch(id, node, patch, cx),
            Step::Blocked(blocker) => self.note_blocker(id, blocker, cx),
            Step::Evict(pods) => self.remove_pods(id, pods.into_iter().map(|pod| (pod, None)).collect()),
            Step::Delete(pods) => {
                self.remove_pods(id, pods.into_iter().map(|(pod, left)| (pod, Some(left))).collect())
            }
            Step::Abandon { why, failed } => self.abandon(id, why, failed, cx),
            Step::Terminate(why) => self.terminate(id, reason, why.to_owned(), cx),
        }
    }

    /// Evicts each pod, or deletes it where a grace period is given.
    fn remove_pods(&mut self, id: &InstanceId, pods: Vec<(Arc<Pod>, Option<Duration>)>) {
        let Some(drain) = self.drain_mut(id) else { return };
        drain.next_eviction = None;
        let (cluster, id) = (self.io.cluster.clone(), id.clone());
        let work = async move {
            let mut results: Vec<(ObjectKey, ClusterResult<Eviction>)> = Vec::new();
            for (pod, grace) in pods {
                let result = match grace {
                    Some(grace) => cluster.delete_pod(&pod, grace).await.map(|()| Eviction::Accepted),
                    None => cluster.evict(&pod).await,
                };
                results.push((pod.key.clone(), result));
            }
            results
        };
        self.call(work, move |this, cx, results| {
            let accepted = results.iter().filter(|(_, result)| *result == Ok(Eviction::Accepted)).count();
            this.journal.evictions += accepted as u64;
            let Some(drain) = this.drain_mut(&id) else { return };
            drain.next_eviction = Some(cx.now + if accepted > 0 { POLL } else { EVICTION_RETRY });
            if accepted > 0 {
                (drain.last_progress, drain.blocker) = (cx.now, None);
            }
            let blocker = results.into_iter().find_map(|(pod, result)| match result {
                Ok(Eviction::Accepted) => None,
                Ok(Eviction::Refused(words)) => Some(refusal(&pod, &words, cx)),
                Err(error) => Some(format!("pod {pod} cannot be evicted: {error}")),
            });
            if let Some(blocker) = blocker.filter(|_| accepted == 0) {
                this.note_blocker(&id, blocker, cx);
            }
        });
    }

    fn note_blocker(&mut self, id: &InstanceId, blocker: String, cx: &Context<'_>) {
        let Some(drain) = self.drain_mut(id) else { return };
        if drain.blocker.replace(blocker.clone()).as_ref() != Some(&blocker)
            && let Some(node) = self.owned.get(id).and_then(|owned| owned.node(cx))
        {
            self.announce(Subject::Node(node.name.clone(), node.uid.clone()), true, "DrainBlocked", blocker);
        }
    }

    fn drain_mut(&mut self, id: &InstanceId) -> Option<&mut Drain> {
        match &mut self.owned.get_mut(id)?.phase {
            Phase::Draining(drain) => Some(drain),
            _ => None,
        }
    }
}

fn refusal(key: &ObjectKey, words: &str, cx: &Context<'_>) -> String {
    let budget = cx
        .cluster
        .pods
        .get(key)
        .and_then(|pod| cx.cluster.pod_budgets.values().find(|budget| budget.covers(pod)));
    match budget {
        Some(budget) => format!("PodDisruptionBudget {} allows no eviction of pod {key}", budget.key),
        None => format!("pod {key} cannot be evicted: {words}"),
    }
}
