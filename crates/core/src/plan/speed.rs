//! How much a faster vCPU is worth to each pool. Requests are in vCPUs, so it saves money only where pods then ask for fewer.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use itertools::Itertools;

use super::{Snapshot, space::Space};
use crate::model::{
    ObjectKey, Pod, PodSpec, Pool, PoolName, Selector,
    labels::{self, Origin},
};

/// Shares are rounded to this many steps, so that pools that are much alike can share their costs.
const STEPS: u8 = 20;

/// What speed is worth to one pool.
#[derive(Clone, Copy, Debug, Default)]
pub struct SpeedValue {
    /// The part of its pods' requests that follows their load, on nodes of the typical speed.
    pub steps: u8,
    typical: f64,
}

impl SpeedValue {
    pub fn share(self) -> f64 {
        f64::from(self.steps) / f64::from(STEPS)
    }

    /// How many of the pool's requested vCPUs one vCPU with this work rate stands for.
    pub fn of(self, work_per_vcpu: f64) -> f64 {
        if self.steps == 0 {
            1.0
        } else {
            1.0 / (1.0 - self.share() + self.share() * self.typical / work_per_vcpu)
        }
    }
}

/// By pool, since kube-scheduler mixes a pool's pods on its nodes.
#[derive(Default)]
pub struct SpeedValues(BTreeMap<PoolName, SpeedValue>);

/// In vCPUs of the typical speed.
#[derive(Clone, Copy, Default)]
struct Requests {
    fixed: f64,
    following: f64,
}

impl Requests {
    /// `speed` is that of the pod's node, against the typical one.
    fn add(&mut self, pod: &Pod, autoscaled: &BTreeSet<&ObjectKey>, speed: f64) {
        let size = Space { resources: pod.spec.requests.clone(), volumes: 0 }.size();
        match pod.spec.follows_load || pod.workload.as_ref().is_some_and(|it| autoscaled.contains(&it.key)) {
            true => self.following += size * speed,
            false => self.fixed += size,
        }
    }
}

impl SpeedValues {
    pub fn new(snapshot: &Snapshot) -> Self {
        let (cluster, performance) = (&snapshot.cluster, &snapshot.performance);
        if performance.benchmarks().next().is_none() {
            return Self::default();
        }
        let autoscaled: BTreeSet<_> = cluster.autoscaled.values().map(Arc::as_ref).collect();
        let mut pools: BTreeMap<&str, (&Pool, f64, Requests)> = (snapshot.pools.iter())
            .map(|pool| {
                (
                    pool.name.as_str(),
                    (pool.as_ref(), performance.typical(&pool.work_mix), Requests::default()),
                )
            })
            .collect();
        for node in cluster.nodes.values() {
            let name = node.label(labels::POOL).or_else(|| node.label(labels::KARPENTER_POOL));
            let Some((pool, typical, requests)) = name.and_then(|name| pools.get_mut(name)) else { continue };
            let known =
                node.label(labels::INSTANCE_TYPE).and_then(|it| snapshot.market.catalogue.types.get(it));
            let speed = known.map_or(1.0, |it| performance.of(it, &pool.work_mix).per_vcpu / *typical);
            for pod in cluster.pods_on(&node.name).filter(|pod| pod.is_movable()) {
                requests.add(pod, &autoscaled, speed);
            }
        }
        let waiting = cluster.unbound_pods().filter(|pod| pod.is_waiting()).collect_vec();
        for replicas in waiting.chunk_by(|one, other| Arc::ptr_eq(&one.spec, &other.spec)) {
            for (_, _, requests) in
                pools.values_mut().filter(|(pool, ..)| is_meant_for(&replicas[0].spec, pool))
            {
                replicas.iter().for_each(|pod| requests.add(pod, &autoscaled, 1.0));
            }
        }
        let value = |(pool, typical, Requests { fixed, following }): (&Pool, f64, Requests)| {
            let share = if following > 0.0 { following / (following + fixed) } else { 0.0 };
            let steps = if pool.wants_fast_cores { STEPS } else { (share * f64::from(STEPS)).round() as u8 };
            (pool.name.clone(), SpeedValue { steps, typical })
        };
        Self(pools.into_values().map(value).collect())
    }

    pub fn of(&self, pool: &PoolName) -> SpeedValue {
        self.0.get(pool).copied().unwrap_or_default()
    }
}

/// By the taints and labels with which users keep pods to a pool. Types and zones are not looked at.
fn is_meant_for(spec: &PodSpec, pool: &Pool) -> bool {
    let label = |key: &str| match key {
        labels::POOL | labels::KARPENTER_POOL => Some(pool.name.as_str()),
        _ => pool.labels.get(key).map(String::as_str),
    };
    let is_left_open = |key: &str| {
        labels::origin(&labels::canonical(key)) != Origin::Custom
            || labels::is_zonal(key)
            || pool.requirements.iter().any(|it| it.key == key)
    };
    let suits =
        |selector: &Selector| selector.0.iter().all(|it| it.allows(label(&it.key)) || is_left_open(&it.key));
    !pool.taints.iter().any(|taint| taint.repels(&spec.tolerations))
        && suits(&spec.node_selector)
        && (spec.node_affinity.is_empty() || spec.node_affinity.iter().any(suits))
}
