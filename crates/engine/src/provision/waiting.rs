//! Why each pod is waiting, for `explain`, the metrics and Kubernetes Events.

use std::{collections::BTreeMap, sync::Arc};

use spotlevel_core::{
    model::ObjectKey,
    plan::{Host, MachineId, Plan, WaitReason},
};

use super::{Context, Provisioner};
use crate::{
    cluster::{KubeEvent, Subject},
    status::WaitingReport,
};

/// Events are a courtesy, and must not crowd out the calls that matter.
const EVENTS_IN_FLIGHT: usize = 25;

#[derive(Default)]
pub struct Waiting {
    pub reports: Arc<Vec<WaitingReport>>,
    announced: BTreeMap<ObjectKey, WaitReason>,
    events_in_flight: usize,
}

impl Waiting {
    pub fn clear(&mut self) {
        if !self.reports.is_empty() {
            self.reports = Arc::default();
            self.announced.clear();
        }
    }
}

impl Provisioner {
    /// The first `launched` of the plan's nodes are on their way.
    pub(super) fn explain_waiting(&mut self, plan: &Plan, launched: usize, cx: &Context<'_>) {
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
        let expected = plan.expected.iter().map(|(pod, host)| match self.is_serving(host) {
            true => (
                pod,
                WaitReason::Scheduler,
                format!("{} has room for it, so it is up to kube-scheduler", self.name_of(host)),
            ),
            false => (
                pod,
                WaitReason::NodeStarting,
                format!("it should fit {}, which is starting", self.name_of(host)),
            ),
        });
        let reports = stuck.chain(planned).chain(expected).filter_map(|(key, reason, message)| {
            let pod = cx.cluster.pods.get(key).filter(|pod| pod.is_waiting())?;
            Some(WaitingReport { pod: key.clone(), since: pod.created, reason, message })
        });
        let reports: Arc<Vec<_>> = Arc::new(reports.collect());
        self.waiting.reports = reports.clone();

        let mut before = std::mem::take(&mut self.waiting.announced);
        for report in reports.iter() {
            let told = before.remove(&report.pod) == Some(report.reason);
            let worth_telling = !matches!(report.reason, WaitReason::Scheduler | WaitReason::OutOfScope);
            let (warning, reason) = match report.reason {
                WaitReason::NodeStarting => (false, "NodeStarting"),
                _ => (true, "NoNodeLaunched"),
            };
            let mut tell = || {
                let about = Subject::Pod(report.pod.clone(), cx.cluster.pods[&report.pod].uid.clone());
                self.announce(about, warning, reason, format!("{}: {}", report.reason, report.message))
            };
            if told || worth_telling && tell() {
                self.waiting.announced.insert(report.pod.clone(), report.reason);
            }
        }
    }

    /// False if too many are already on their way.
    pub(super) fn announce(
        &mut self,
        about: Subject,
        warning: bool,
        reason: &'static str,
        message: String,
    ) -> bool {
        if self.waiting.events_in_flight >= EVENTS_IN_FLIGHT {
            return false;
        }
        self.waiting.events_in_flight += 1;
        let (cluster, event) = (self.io.cluster.clone(), KubeEvent { about, warning, reason, message });
        self.call(async move { cluster.publish(&event).await }, |this, _, published| {
            this.waiting.events_in_flight -= 1;
            if let Err(error) = published {
                tracing::debug!("cannot publish an Event: {error}");
            }
        });
        true
    }

    fn name_of(&self, host: &Host) -> String {
        match host {
            Host::Other(node) => node.to_string(),
            Host::Own(MachineId::Instance(id)) => {
                self.owned.get(id).map_or_else(|| id.to_string(), |it| it.describe())
            }
            Host::Own(MachineId::Intended(..)) => "a node that EC2 has been asked for".to_owned(),
        }
    }
}
