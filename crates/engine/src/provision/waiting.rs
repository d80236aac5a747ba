//! Why each pod is waiting, for `explain`, the metrics and Kubernetes Events.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use spotlevel_core::{
    model::{IntentId, ObjectKey},
    plan::{MachineId, NodeRef, Plan, WaitReason},
};

use super::{Context, Effects, Launcher, Nodes, launch::gate::Hold, rounds::held_pods, views::SLOW_LIST};
use crate::{cluster::Subject, status::WaitingReport};

#[derive(Default)]
pub struct Waiting {
    reports: Arc<Vec<WaitingReport>>,
    announced: BTreeMap<ObjectKey, WaitReason>,
    halted_since: Option<Timestamp>,
}

impl Waiting {
    pub fn reports(&self) -> Arc<Vec<WaitingReport>> {
        self.reports.clone()
    }

    pub fn clear(&mut self) {
        self.halted_since = None;
        if !self.reports.is_empty() {
            self.reports = Arc::default();
            self.announced.clear();
        }
    }

    /// For when no plan can be made. A short halt is routine, and leaves the last reasons in place.
    pub fn explain_halt(&mut self, why: &str, cx: &Context<'_>, fx: &mut Effects) {
        if fx.is_due(*self.halted_since.get_or_insert(cx.now) + SLOW_LIST, cx) {
            let pods = cx.cluster.unbound_pods().filter(|pod| cx.settings().scope.covers(pod));
            self.publish(pods.map(|pod| (&pod.key, WaitReason::Halted, why.to_owned())), cx, fx);
        }
    }

    /// `launches` has the outcome for each of the plan's nodes.
    pub fn explain(
        &mut self,
        plan: &Plan,
        launches: &[Result<IntentId, Hold>],
        launcher: &Launcher,
        nodes: &Nodes,
        cx: &Context<'_>,
        fx: &mut Effects,
    ) {
        self.halted_since = None;
        let braked = excluded_for_pools(cx);
        let stuck = plan.waiting.iter().map(|it| (&it.pod, it.reason, format!("{}{braked}", it.message)));
        let planned = plan.nodes.iter().zip(launches).flat_map(|(node, launch)| {
            let (reason, message) = match (launch, launcher.intents().error()) {
                (Err(hold), _) => hold.clone(),
                (Ok(_), Some(error)) => (WaitReason::Halted, error.clone()),
                (Ok(_), None) => {
                    (WaitReason::NodeStarting, format!("a node is being launched for it: {}", node.reason))
                }
            };
            node.pods.iter().map(move |pod| (pod, reason, message.clone()))
        });
        let expected = plan.expected.iter().map(|(pod, host)| match nodes.is_serving(host) {
            true => (
                pod,
                WaitReason::Scheduler,
                format!("{} has room for it, so it is up to kube-scheduler", name_of(host, nodes)),
            ),
            false => (
                pod,
                WaitReason::NodeStarting,
                format!("it should fit {}, which is starting", name_of(host, nodes)),
            ),
        });
        let held = held_pods(nodes, launcher, cx);
        let others = stuck.chain(planned).chain(expected).filter(|(pod, ..)| !held.contains_key(*pod));
        self.publish(
            held.iter().map(|(pod, (reason, why))| (pod, *reason, why.clone())).chain(others),
            cx,
            fx,
        );
    }

    fn publish<'a>(
        &mut self,
        reasons: impl Iterator<Item = (&'a ObjectKey, WaitReason, String)>,
        cx: &Context<'_>,
        fx: &mut Effects,
    ) {
        let reports = reasons.filter_map(|(key, reason, message)| {
            let pod = cx.cluster.pods.get(key).filter(|pod| pod.is_waiting())?;
            Some(WaitingReport { pod: key.clone(), since: pod.created, reason, message })
        });
        let reports: Arc<Vec<_>> = Arc::new(reports.collect());
        self.reports = reports.clone();

        let mut before = std::mem::take(&mut self.announced);
        for report in reports.iter() {
            let told = before.remove(&report.pod) == Some(report.reason);
            let worth_telling = !matches!(report.reason, WaitReason::Scheduler | WaitReason::OutOfScope);
            let (warning, reason) = match report.reason {
                WaitReason::NodeStarting => (false, "NodeStarting"),
                _ => (true, "NoNodeLaunched"),
            };
            let mut tell = || {
                let about = Subject::Pod(report.pod.clone(), cx.cluster.pods[&report.pod].uid.clone());
                fx.announce(about, warning, reason, format!("{}: {}", report.reason, report.message))
            };
            if told || worth_telling && tell() {
                self.announced.insert(report.pod.clone(), report.reason);
            }
        }
    }
}

/// The planner takes such a zone to be one that the pool does not permit, which its file would not explain.
fn excluded_for_pools(cx: &Context<'_>) -> String {
    let notes = cx.brakes().on(cx.now).filter_map(|brake| {
        Some(format!(" (`exclude-zone` keeps pool {} out of {})", brake.pool.as_ref()?, brake.zone()?))
    });
    notes.collect()
}

fn name_of(host: &NodeRef, nodes: &Nodes) -> String {
    match host {
        NodeRef::Other(node) => node.to_string(),
        NodeRef::Own(MachineId::Instance(id)) => {
            nodes.get(id).map_or_else(|| id.to_string(), |it| it.describe())
        }
        NodeRef::Own(MachineId::Intended(..)) => "a node that EC2 has been asked for".to_owned(),
    }
}
