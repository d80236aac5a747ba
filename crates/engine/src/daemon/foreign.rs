//! Free evidence from other provisioners' Spot nodes.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use spotlevel_core::model::{
    CapacityType, Change, ClusterState, Evidence, InstanceId, Node, Offering, labels,
};

use crate::{
    cloud::{Cloud, EndCause, InstanceFilter},
    jobs::Jobs,
};

/// A Node that gets its labels later than this says little about launching now.
const FRESH: Duration = Duration::from_secs(5 * 60);
/// A Node is often deleted before EC2 takes its instance, up to the whole two-minute warning before.
const VERDICT_DELAY: Duration = Duration::from_secs(150);

#[derive(Default)]
pub struct ForeignNodes {
    evidence: Vec<Evidence>,
    departed: BTreeMap<InstanceId, Timestamp>,
    lookups: Jobs<Vec<Evidence>>,
}

fn foreign_spot(node: &Node) -> Option<Offering> {
    node.offering()
        .filter(|offering| offering.capacity_type == CapacityType::Spot && node.label(labels::POOL).is_none())
}

impl ForeignNodes {
    pub fn notice(&mut self, change: &Change, cluster: &ClusterState, now: Timestamp) {
        let Change::Node(name, after) = change else { return };
        let before = cluster.nodes.get(name).filter(|node| foreign_spot(node).is_some());
        match (before, after) {
            (None, Some(node)) if now < node.created + FRESH => {
                self.evidence.extend(foreign_spot(node).map(Evidence::ForeignLaunch))
            }
            (Some(node), None) => self.departed.extend(node.instance.clone().map(|id| (id, now))),
            _ => {}
        }
    }

    /// Only EC2 knows whether a node was reclaimed or scaled down.
    pub fn ask_about_departures(&mut self, cloud: &Arc<dyn Cloud>, now: Timestamp) {
        let ripe: BTreeMap<_, _> =
            self.departed.extract_if(.., |_, left| now >= *left + VERDICT_DELAY).collect();
        if ripe.is_empty() {
            return;
        }
        let cloud = cloud.clone();
        self.lookups.start(async move {
            let listing = cloud.instances(&InstanceFilter::Ids(ripe.keys().cloned().collect())).await;
            let instances = listing.inspect_err(|error| {
                tracing::warn!("cannot learn why other provisioners' nodes left: {error}")
            });
            let reclaimed = instances
                .into_iter()
                .flatten()
                .filter(|it| it.state.end_cause() == Some(EndCause::Reclaimed));
            reclaimed.map(|instance| Evidence::Reclaimed(instance.offering)).collect()
        });
    }

    pub fn take_evidence(&mut self) -> Vec<Evidence> {
        std::mem::take(&mut self.evidence)
    }

    /// Safe to cancel.
    pub async fn step(&mut self) {
        let found = self.lookups.next().await;
        self.evidence.extend(found);
    }
}
