//! A model of the HorizontalPodAutoscaler: a workload that follows its load has fewer replicas on faster nodes.

use std::collections::BTreeMap;

use spotlevel_core::model::{ObjectKey, Performance, WorkMix, labels};

use super::Step;
use crate::World;

/// As in Kubernetes, a smaller error changes nothing.
const TOLERANCE: f64 = 0.1;

/// The load of each such workload, and its replicas. A scenario gives the load, as replicas of the typical speed.
#[derive(Default)]
pub struct Autoscaler(BTreeMap<ObjectKey, (u32, u32)>);

impl Autoscaler {
    /// Takes the steps that set such a workload's load, and gives back those that still have to be applied.
    pub fn intercept(&mut self, step: Step, world: &World) -> Option<Step> {
        match &step {
            Step::Deploy(workload) => {
                let is_target =
                    world.cluster.inspect(|it| it.autoscaled.values().any(|key| **key == workload.key));
                if is_target || workload.spec.follows_load {
                    self.0.insert(workload.key.clone(), (workload.replicas, workload.replicas));
                }
            }
            Step::Scale(key, replicas) => {
                if let Some((load, _)) = self.0.get_mut(key) {
                    *load = *replicas;
                    return None;
                }
            }
            Step::Undeploy(key) => drop(self.0.remove(key)),
            _ => {}
        }
        Some(step)
    }

    /// `truth` is the speed that each family really has.
    pub fn adjust(&mut self, world: &World, truth: &Performance) {
        for (key, (load, replicas)) in &mut self.0 {
            let needed = f64::from(*load) / mean_speed(key, world, truth);
            if (needed - f64::from(*replicas)).abs() > TOLERANCE * f64::from(*replicas) {
                *replicas = needed.ceil() as u32;
                world.cluster.scale(key, *replicas);
            }
        }
    }
}

/// Of the nodes of its ready pods, against the typical speed.
fn mean_speed(workload: &ObjectKey, world: &World, truth: &Performance) -> f64 {
    let (catalogue, mix) = (world.region.catalogue_now(), WorkMix::default());
    let speeds: Vec<f64> = world.cluster.inspect(|state| {
        let on_nodes = state.nodes.values().filter_map(|node| {
            let speed = truth.of(catalogue.types.get(node.label(labels::INSTANCE_TYPE)?)?, &mix).per_vcpu;
            let pods = state.pods_on(&node.name).filter(|pod| pod.ready);
            Some(
                pods.filter(|pod| pod.workload.as_ref().is_some_and(|it| it.key == *workload))
                    .map(move |_| speed),
            )
        });
        on_nodes.flatten().collect()
    });
    if speeds.is_empty() {
        1.0
    } else {
        speeds.iter().sum::<f64>() / speeds.len() as f64 / truth.typical(&mix)
    }
}
