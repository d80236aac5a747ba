//! The workloads that the loss of one zone would take down.

use std::{cmp::Reverse, sync::Arc};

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
fn name_and_kind(pod: &Pod) -> (&ObjectKey, &str) {
    pod.workload.as_ref().map_or((&pod.key, "Pod"), |it| (&it.key, &it.kind))
}

pub fn workload_of(pod: &Pod) -> WorkloadId {
    let (key, kind) = name_and_kind(pod);
    WorkloadId { key: key.clone(), kind: kind.to_owned() }
}

/// Those with over two thirds of their pods in one zone, since three replicas in two zones can do no better than that.
pub fn exposed(layout: &Layout<'_>) -> Vec<Exposure> {
    let cluster = &layout.facts.cluster;
    let counted = cluster.pods.values().map(Arc::as_ref).filter(|pod| {
        // A Job serves nobody while it runs, and is simply run again.
        let is_job = ["Job", "CronJob"].contains(&name_and_kind(pod).1);
        pod.is_movable() && !is_job && (pod.node().is_some() || layout.nodes.is_empty())
    });
    let by_workload = counted.sorted_by_key(|pod| name_and_kind(pod)).collect_vec();
    let zone_of = |pod: &Pod| match pod.node() {
        Some(node) => cluster.nodes.get(node).and_then(|node| node.zone()),
        None => ties::only_zone(layout, pod).map(|(zone, _)| zone.clone()),
    };
    let describe = |pods: &[&Pod]| {
        let (WorkloadId { key, kind }, pods) =
            (workload_of(pods[0]), pods.iter().map(|it| (zone_of(it), *it)).collect_vec());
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
    let workloads = by_workload.chunk_by(|one, other| name_and_kind(one) == name_and_kind(other));
    workloads.filter_map(describe).sorted_by_key(|it| Reverse((it.pods > 1, it.tied, it.pods))).collect()
}
