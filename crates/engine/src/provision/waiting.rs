//! Why each pod is waiting, for `explain`, the metrics and Kubernetes Events.

use std::{collections::BTreeMap, sync::Arc};

use spotlevel_core::{
    model::ObjectKey,
    plan::{MachineId, NodeRef, Plan, WaitReason},
};

use super::{Context, Effects, Nodes};
use crate::{cluster::Subject, status::WaitingReport};

#[derive(Default)]
pub struct Waiting {
    reports: Arc<Vec<WaitingReport>>,
    announced: BTreeMap<ObjectKey, WaitReason>,
}

impl Waiting {
    pub fn reports(&self) -> Arc<Vec<WaitingReport>> {
        self.reports.clone()
    }

    pub fn clear(&mut self) {
        if !self.reports.is_empty() {
            self.reports = Arc::default();
            self.announced.clear();
        }
    }

    /// The first `launched` of the plan's nodes are on their way.
    pub fn explain(
        &mut self,
        plan: &Plan,
        launched: usize,
        nodes: &Nodes,
        cx: &Context<'_>,
        fx: &mut Effects,
    ) {
        let stuck = plan.waiting.iter().map(|it| (&it.pod, it.reason, it.message.clone()));
        let planned = plan.nodes.iter().enumerate().flat_map(|(nth, node)| {
            let (reason, message) = match () {
                () if nth < launched => {
                    (WaitReason::NodeStarting, format!("a node is being launched for it: {}", node.reason))
                }
                () if cx.is_frozen() => {
                    (WaitReason::Paused, "spotlevel is paused; run `spotlevel resume`".to_owned())
                }
                () => (
                    WaitReason::LaunchCeiling,
                    "provisioner.maxLaunchesPerMinute holds its node back".to_owned(),
                ),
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
        let reports = stuck.chain(planned).chain(expected).filter_map(|(key, reason, message)| {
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

fn name_of(host: &NodeRef, nodes: &Nodes) -> String {
    match host {
        NodeRef::Other(node) => node.to_string(),
        NodeRef::Own(MachineId::Instance(id)) => {
            nodes.get(id).map_or_else(|| id.to_string(), |it| it.describe())
        }
        NodeRef::Own(MachineId::Intended(..)) => "a node that EC2 has been asked for".to_owned(),
    }
}
