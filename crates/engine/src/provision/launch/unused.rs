//! Backing off from a pod that the nodes launched for it do not take, whatever the cause.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use spotlevel_core::{
    model::{InstanceId, ObjectKey, Pod, Uid},
    plan::WaitReason,
};

use super::gate::Hold;
use crate::{
    cloud::EndCause,
    provision::{Context, Nodes, OwnedInstance, Phase},
    status::{Problem, ProblemKind},
};

const FREE_LAUNCHES: usize = 3;
const FIRST_WAIT: Duration = Duration::from_secs(10 * 60);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// The launches made for each pod that still has no lasting place.
#[derive(Default)]
pub struct UnusedLaunches(BTreeMap<ObjectKey, Launches>);

struct Launches {
    pod: Uid,
    instances: Vec<(InstanceId, Timestamp)>,
}

impl Launches {
    /// The latest instance, and when the next may be launched.
    fn wait(&self, now: Timestamp) -> Option<(&InstanceId, Timestamp)> {
        let further = self.instances.len().checked_sub(FREE_LAUNCHES)?;
        let (latest, at) = self.instances.last()?;
        let until = *at + FIRST_WAIT.saturating_mul(1 << further.min(8)).min(LONGEST_WAIT);
        (now < until).then_some((latest, until))
    }
}

impl UnusedLaunches {
    pub fn note(&mut self, owned: &OwnedInstance, cx: &Context<'_>) {
        for pod in owned.planned_for.iter().filter_map(|key| cx.cluster.pods.get(key)) {
            let new = || Launches { pod: pod.uid.clone(), instances: Vec::new() };
            self.0.entry(pod.key.clone()).or_insert_with(new).instances.push((owned.id.clone(), cx.now));
        }
    }

    /// Forgets the pods that have a place, and the instances that EC2 took away before they could give one.
    pub fn review(&mut self, nodes: &Nodes, cx: &Context<'_>) {
        let needs_place = |pod: &Pod| {
            pod.node().is_none_or(|name| nodes.named(name).is_some_and(|it| it.removal().is_some()))
        };
        let was_taken =
            |owned: &OwnedInstance| owned.reclaim_reported || owned.end_cause == Some(EndCause::NoCapacity);
        self.0.retain(|key, launches| {
            launches.instances.retain(|(id, _)| !nodes.get(id).is_some_and(was_taken));
            cx.cluster.pods.get(key).is_some_and(|pod| pod.uid == launches.pod && needs_place(pod))
        });
    }

    pub fn holds(&self, nodes: &Nodes, now: Timestamp) -> impl Iterator<Item = (&ObjectKey, Hold)> {
        self.0.iter().filter_map(move |(key, launches)| {
            let (latest, until) = launches.wait(now)?;
            if nodes.get(latest).is_some_and(|it| matches!(it.phase(), Phase::Starting)) {
                return Some((key, (WaitReason::NodeStarting, "a node that was launched for it is starting".to_owned())));
            }
            let message = format!(
                "{} nodes were launched for it and none took it, so the next waits until {until:.0}; the last was \
                 {latest}, and `kubectl describe pod` has kube-scheduler's reason",
                launches.instances.len()
            );
            Some((key, (WaitReason::BackOff, message)))
        })
    }

    pub fn problem(&self, nodes: &Nodes, now: Timestamp) -> Option<Problem> {
        let mut held = self.holds(nodes, now).filter(|(_, (reason, _))| *reason == WaitReason::BackOff);
        let (first, (_, why)) = held.next()?;
        let count = held.count() + 1;
        Some(
            ProblemKind::UnusedLaunches
                .because(format!("launches are held back for {count} of the pods, such as {first}: {why}")),
        )
    }
}
