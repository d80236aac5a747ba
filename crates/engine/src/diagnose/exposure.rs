//! The workloads that the loss of one zone would take down.

use std::{cmp::Reverse, collections::BTreeMap};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use spotlevel_core::model::{ObjectKey, Pod, WorkloadId, ZoneName};

use super::{layout::Layout, ties};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Exposure {
    pub workload: ObjectKey,
    pub kind: String,
    pub zone: ZoneName,
    /// The part of its pods that is in the zone.
    pub share: f64,
    pub pods: usize,
    /// A volume or a rule keeps a pod of it from starting again in another zone.
    pub tied: bool,
}

/// A pod with no controller stands for itself.
pub fn workload_of(pod: &Pod) -> WorkloadId {
    pod.workload
        .as_deref()
        .cloned()
        .unwrap_or_else(|| WorkloadId { key: pod.key.clone(), kind: "Pod".to_owned() })
}

/// Those with over two thirds of their pods in one zone, since three replicas in two zones can do no better than that.
pub fn exposed(layout: &Layout<'_>) -> Vec<Exposure> {
    let cluster = &layout.facts.cluster;
    let mut workloads: BTreeMap<WorkloadId, Vec<(Option<ZoneName>, &Pod)>> = BTreeMap::new();
    for pod in cluster.pods.values().filter(|pod| pod.is_movable()) {
        let zone = match pod.node() {
            Some(node) => cluster.nodes.get(node).and_then(|node| node.zone()),
            None if layout.nodes.is_empty() => ties::only_zone(layout, pod).map(|(zone, _)| zone.clone()),
            None => continue,
        };
        workloads.entry(workload_of(pod)).or_default().push((zone, pod));
    }
    let describe = |(WorkloadId { key, kind }, pods): (WorkloadId, Vec<(Option<ZoneName>, &Pod)>)| {
        let counts = pods.iter().filter_map(|(zone, _)| zone.as_ref()).counts();
        let (zone, count) = counts.into_iter().find(|(_, count)| count * 3 > pods.len() * 2)?;
        let is_hard = |pod: &Pod| {
            ties::only_zone(layout, pod)
                .is_some_and(|(only, tie)| only == zone && !matches!(tie, ties::Tie::Preference(_)))
        };
        Some(Exposure {
            workload: key,
            kind,
            zone: zone.clone(),
            share: count as f64 / pods.len() as f64,
            pods: pods.len(),
            tied: pods.iter().any(|(_, pod)| is_hard(pod)),
        })
    };
    // A Job serves nobody while it runs, and is simply run again.
    let serving = workloads.into_iter().filter(|(it, _)| !["Job", "CronJob"].contains(&it.kind.as_str()));
    serving.filter_map(describe).sorted_by_key(|it| Reverse((it.pods > 1, it.tied, it.pods))).collect()
}
