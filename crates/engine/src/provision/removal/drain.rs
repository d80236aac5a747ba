//! The state of one drain, and what it should do next. Deciding changes nothing.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use spotlevel_core::model::{IntentId, Node, ObjectKey, Pod, PodOwner, Pool, Removal, Taint, duration};

use super::mark::{mark_on, marking};
use crate::{cluster::NodePatch, provision::Context};

pub const POLL: Duration = Duration::from_secs(2);
const EVICTION_RETRY: Duration = Duration::from_secs(5);
/// Lets a pod that was bound just before the cordon show up in the watch.
const CORDON_SETTLE: Duration = Duration::from_secs(2);
/// Lets load balancers notice that the node has left.
const SHORTEST_DRAIN: Duration = Duration::from_secs(10);
/// A drain by choice that evicts nothing for this long gives its node back, and its place in the budget.
const PATIENCE: Duration = Duration::from_secs(10 * 60);
/// Past its grace period, a pod is waiting only for a kubelet that is not answering.
const STUCK_POD: Duration = Duration::from_secs(60);
const DETACH_TIMEOUT: Duration = Duration::from_secs(3 * 60);
/// `system-cluster-critical`. Other pods may need these to shut down.
const CRITICAL_PRIORITY: i32 = 2_000_000_000;

pub enum Step {
    Mark(NodePatch),
    Wait,
    Blocked(String),
    Evict(Vec<Arc<Pod>>),
    /// With the time that each has left.
    Delete(Vec<(Arc<Pod>, Duration)>),
    Abandon {
        why: String,
        failed: bool,
    },
    Terminate(&'static str),
}

/// The pods that the last finished plan put on Ready nodes, and when it began.
#[derive(Default)]
pub struct PlacedPods {
    pub pods: BTreeSet<ObjectKey>,
    pub began: Timestamp,
}

impl PlacedPods {
    fn planned_since(&self, moment: Timestamp) -> bool {
        self.began >= moment
    }

    fn has_room_for(&self, pod: &ObjectKey, since: Timestamp) -> bool {
        self.planned_since(since) && self.pods.contains(pod)
    }
}

#[derive(Clone)]
pub struct Drain {
    pub reason: Removal,
    pub since: Timestamp,
    pub blocker: Option<String>,
    pub replacements: Vec<IntentId>,
    /// When it was taken over from an earlier leader.
    pub resumed: Option<Timestamp>,
    cordon_seen: Option<Timestamp>,
    last_progress: Timestamp,
    next_eviction: Option<Timestamp>,
    next_termination: Timestamp,
}

impl Drain {
    pub fn new(reason: Removal, since: Timestamp, replacements: Vec<IntentId>, now: Timestamp) -> Self {
        Self {
            reason,
            since,
            blocker: None,
            replacements,
            resumed: None,
            cordon_seen: None,
            last_progress: now,
            next_eviction: Some(now),
            next_termination: now,
        }
    }

    /// The drain that an earlier leader left on the Node.
    pub fn resume(node: &Node, now: Timestamp) -> Option<Self> {
        mark_on(node)
            .map(|mark| Self { resumed: Some(now), ..Self::new(mark.reason, mark.since, Vec::new(), now) })
    }

    pub fn note_cordon(&mut self, now: Timestamp) {
        self.cordon_seen.get_or_insert(now);
    }

    /// No more are tried until these have been answered.
    pub fn note_evictions_sent(&mut self) {
        self.next_eviction = None;
    }

    pub fn note_evictions_answered(&mut self, accepted: usize, now: Timestamp) {
        self.next_eviction = Some(now + if accepted > 0 { POLL } else { EVICTION_RETRY });
        if accepted > 0 {
            (self.last_progress, self.blocker) = (now, None);
        }
    }

    /// The API server has shown a pod that the watch has yet to.
    pub fn note_pod_left(&mut self, pod: &Pod, now: Timestamp) {
        self.blocker = Some(format!("pod {} is still on it", pod.key));
        (self.next_eviction, self.next_termination) = (Some(now), now + EVICTION_RETRY);
    }

    fn force_at(&self, pool: Option<&Pool>) -> Option<Timestamp> {
        Some(self.since + pool?.disruption.termination_grace_period.filter(|_| !self.reason.is_optional())?)
    }

    /// Whether the instance must not be terminated with this pod on it.
    pub fn waits_for(&self, pod: &Pod, pool: Option<&Pool>, now: Timestamp) -> bool {
        must_leave(pod, self, now) && self.force_at(pool).is_none_or(|deadline| now < deadline)
    }

    pub fn next_step(&self, node: &Node, pool: Option<&Pool>, placed: &PlacedPods, cx: &Context<'_>) -> Step {
        let force_at = self.force_at(pool);
        let pods: Vec<&Arc<Pod>> =
            cx.cluster.pods_on(&node.name).filter(|pod| must_leave(pod, self, cx.now)).collect();
        if let Some(step) = self.call_off(&pods, pool, force_at.is_some(), cx.now) {
            return step;
        }
        if let Some(patch) = marking(self.reason, self.since, node) {
            return Step::Mark(patch);
        }
        let hurried = self.reason == Removal::Interrupted;
        let cordoned_for = |wait| hurried || self.cordon_seen.is_some_and(|seen| cx.now >= seen + wait);
        if force_at.is_some_and(|deadline| cx.now >= deadline) {
            return Step::Terminate("its terminationGracePeriod is over");
        }
        if pods.is_empty() {
            let staying: usize = cx.cluster.pods_on(&node.name).map(|pod| pod.claims.len()).sum();
            let attached =
                node.attached_volumes as usize > staying && cx.now < self.last_progress + DETACH_TIMEOUT;
            return match () {
                () if attached && node.ready => Step::Blocked("its volumes are still detaching".to_owned()),
                () if cordoned_for(SHORTEST_DRAIN) && cx.now >= self.next_termination => {
                    Step::Terminate("it is drained")
                }
                () => Step::Wait,
            };
        }
        if !cordoned_for(CORDON_SETTLE) || self.next_eviction.is_none_or(|next| cx.now < next) {
            return Step::Wait;
        }
        let running: Vec<&Arc<Pod>> =
            pods.iter().copied().filter(|pod| pod.terminating_until.is_none()).collect();
        let overdue = running.iter().filter_map(|pod| {
            let left = duration::between(cx.now, force_at?);
            (left <= pod.spec.grace_period + POLL).then(|| ((*pod).clone(), left))
        });
        let overdue: Vec<_> = overdue.collect();
        if !overdue.is_empty() {
            return Step::Delete(overdue);
        }
        self.evictions(placed, &pods, &running, cx.now)
    }

    /// Only what spotlevel chose to start can be called off. The gate judges all but the pods.
    fn call_off(
        &self,
        pods: &[&Arc<Pod>],
        pool: Option<&Pool>,
        forced: bool,
        now: Timestamp,
    ) -> Option<Step> {
        let abandon = |why: &str, failed| Some(Step::Abandon { why: why.to_owned(), failed });
        let stalled =
            now >= self.last_progress + PATIENCE && pods.iter().all(|pod| pod.terminating_until.is_none());
        let spared = pods.iter().filter(|pod| pod.is_movable()).find_map(|pod| {
            let why = pod.why_spared(now).or_else(|| pool?.disruption.spares(pod))?;
            Some(format!("pod {} {why}", pod.key))
        });
        match (self.reason, spared) {
            (reason, _) if reason.budget_reason().is_none() => None,
            (Removal::Empty, _) if pods.iter().any(|pod| pod.is_movable()) => {
                abandon("a pod has arrived", false)
            }
            (reason, Some(why)) if reason.is_optional() => abandon(&why, false),
            _ if stalled && !forced && !pods.is_empty() => {
                abandon(self.blocker.as_deref().unwrap_or("its pods could not be evicted"), true)
            }
            _ => None,
        }
    }

    /// A pod that would lose something by moving is given up only with a node that is going anyway.
    fn why_kept(&self, pod: &Pod, now: Timestamp) -> Option<&'static str> {
        let going_anyway = self.reason.urgency() > 0 || self.reason == Removal::NotReady;
        pod.why_spared(now).filter(|_| !going_anyway || pod.do_not_disrupt(now))
    }

    fn evictions(
        &self,
        placed: &PlacedPods,
        pods: &[&Arc<Pod>],
        running: &[&Arc<Pod>],
        now: Timestamp,
    ) -> Step {
        let evictable = |pod: &Pod| self.why_kept(pod, now).is_none();
        let ordinary_left = pods.iter().any(|pod| pod.spec.priority < CRITICAL_PRIORITY && evictable(pod));
        let in_turn = |pod: &Pod| {
            pod.spec.priority < CRITICAL_PRIORITY || !ordinary_left || self.reason == Removal::Interrupted
        };
        let has_room = |pod: &Pod| !self.reason.waits_for_room() || placed.has_room_for(&pod.key, self.since);
        let ready: Vec<_> = running
            .iter()
            .filter(|pod| evictable(pod) && in_turn(pod) && has_room(pod))
            .map(|pod| (*pod).clone())
            .collect();
        if !ready.is_empty() {
            return Step::Evict(ready);
        }
        if let Some((pod, why)) = running.iter().find_map(|pod| Some((pod, self.why_kept(pod, now)?))) {
            return Step::Blocked(format!("pod {} {why}", pod.key));
        }
        match running.iter().find(|pod| !has_room(pod)) {
            Some(pod) if placed.planned_since(self.since) => {
                Step::Blocked(format!("no Ready node has room for pod {} yet", pod.key))
            }
            _ => Step::Wait,
        }
    }
}

fn must_leave(pod: &Pod, drain: &Drain, now: Timestamp) -> bool {
    // Evicting a pod that tolerates the cordon would only bring it back.
    let returned = pod.created > drain.since
        && !Taint::no_schedule("node.kubernetes.io/unschedulable").repels(&pod.spec.tolerations);
    // A dead kubelet's pods are not running, whatever their budgets think.
    let dead = drain.reason == Removal::NotReady && !pod.ready && now >= drain.since + STUCK_POD;
    let written_off =
        dead && !pod.do_not_disrupt(now) || pod.terminating_until.is_some_and(|end| now >= end + STUCK_POD);
    matches!(pod.spec.owner, PodOwner::Controller | PodOwner::Nobody) && !returned && !written_off
}
