//! A model's nodes: launched through the same region as spotlevel's, and drained through the same cluster.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::future::join_all;
use itertools::Itertools;
use spotlevel_core::{
    launch::{self, NodeLaunch},
    model::{ClusterName, InstanceId, Node, Offering, PodOwner, Tags, labels},
};
use spotlevel_engine::{
    cloud::{Cloud, FleetRequest, Ownership, Purpose, Shutdown},
    cluster::Cluster,
};

use super::{
    Rival,
    offerings::Choice,
    state::{Machine, Phase},
};
use crate::region::deepest;

/// How long Karpenter passes over an offering that failed or was reclaimed.
const EXCLUSION: Duration = Duration::from_secs(180);
/// Karpenter offers EC2 this many of the cheapest types.
const MOST_TYPES: usize = 60;

pub enum Launched {
    Instance(InstanceId),
    /// With the offerings that were refused.
    NoCapacity(Vec<Offering>),
    /// A pool's limit, or an error that says nothing of capacity.
    Nothing,
}

fn share_a_request(one: &Choice, other: &Choice) -> bool {
    let shape = |it: &Choice| (it.instance_type.arch, it.instance_type.vcpus, it.is_spot());
    one.zone() == other.zone() && one.pool.name == other.pool.name && shape(one) == shape(other)
}

impl Rival {
    pub(super) fn exclude(&mut self, offering: Offering) {
        self.unavailable.insert(offering, self.clock.now() + EXCLUSION);
    }

    /// One fleet for each node, all at once. Each node may be any of its choices.
    pub(super) async fn launch(&mut self, nodes: Vec<Vec<Arc<Choice>>>) -> Vec<Launched> {
        let mut usage = self.usage();
        let (mut fleets, mut taken) = (Vec::new(), BTreeMap::new());
        for mut choices in nodes {
            choices.retain(|choice| usage.allows(choice));
            let tried = self.as_ec2_would_try(choices, &mut taken);
            tried.first().inspect(|choice| usage.add(choice));
            self.fleets_sent += 1;
            fleets.push((self.fleets_sent, tried));
        }
        let replies =
            join_all(fleets.iter().map(|(number, tried)| async {
                self.region.launch(&self.request(*number, tried)?).await.ok()
            }))
            .await;
        let outcomes = fleets.into_iter().zip(replies).map(|((_, tried), reply)| {
            let Some(reply) = reply else { return Launched::Nothing };
            let Some((id, name)) = reply.launched.into_iter().next() else {
                return Launched::NoCapacity(tried.iter().map(|choice| choice.offering.clone()).collect());
            };
            let choice = tried.iter().find(|it| it.instance_type.name == name).unwrap_or(&tried[0]);
            let (choice, pods_changed) = (choice.clone(), self.clock.now());
            let machine = Machine {
                choice,
                node: None,
                claim: None,
                phase: Phase::Starting,
                pods_changed,
                underused_since: None,
            };
            self.machines.insert(id.clone(), machine);
            Launched::Instance(id)
        });
        outcomes.collect()
    }

    /// `price-capacity-optimized`: the region's own rule, with the cheapest first. A request to the region is for one
    /// zone and size, so this keeps those of EC2's choice, given what the fleets before have `taken`.
    /// Where no offering has capacity, the fleet fails on them all.
    fn as_ec2_would_try(
        &self,
        mut choices: Vec<Arc<Choice>>,
        taken: &mut BTreeMap<Offering, u32>,
    ) -> Vec<Arc<Choice>> {
        for preferred in [Choice::is_spot, |it: &Choice| it.instance_type.is_ordinary()] {
            if choices.iter().any(|it| preferred(it)) {
                choices.retain(|it| preferred(it));
            }
        }
        choices.sort_by(|one, other| one.price.0.total_cmp(&other.price.0));
        let types =
            choices.iter().map(|it| it.instance_type.name.clone()).unique().take(MOST_TYPES).collect_vec();
        choices.retain(|it| types.contains(&it.instance_type.name));
        choices.sort_by_cached_key(|it| self.price_now_in_millionths(it));
        let room = |it: &Arc<Choice>| {
            self.region.room(&it.offering).saturating_sub(taken.get(&it.offering).copied().unwrap_or(0))
        };
        if let Some(best) = deepest(choices.iter().map(room)).map(|nth| choices[nth].clone()) {
            *taken.entry(best.offering.clone()).or_default() += 1;
            choices.retain(|it| share_a_request(it, &best));
        }
        choices
    }

    fn price_now_in_millionths(&self, choice: &Choice) -> u64 {
        (self.region.price(&choice.offering).0 * 1e6) as u64
    }

    fn request(&self, number: u64, choices: &[Arc<Choice>]) -> Option<FleetRequest> {
        let choice = choices.first()?;
        let listed = choices.iter().filter(|it| share_a_request(it, choice));
        let (pool, cluster) = (&choice.pool, ClusterName::from("simulated"));
        let class = pool.class.as_ref()?;
        let resolved = self.region.resolved(class);
        let template = launch::node_template(&NodeLaunch {
            cluster: &cluster,
            info: &self.region.configure(|settings| settings.cluster_info.clone()),
            pool,
            class,
            resolved: &resolved,
            instance_type: &choice.instance_type,
            labels: &pool.labels,
        });
        let pool = Some(pool.name.clone());
        Some(FleetRequest {
            token: format!("model-{number}").into(),
            template: template.ok()?,
            zone: choice.zone().clone(),
            subnet: resolved.subnets.iter().find(|subnet| subnet.zone == *choice.zone())?.id.clone(),
            capacity_type: choice.offering.capacity_type,
            types: listed.map(|it| it.instance_type.name.clone()).collect(),
            count: 1,
            ownership: Ownership {
                cluster,
                cluster_uid: None,
                purpose: Purpose::Node,
                pool,
                intent: None,
                deadline: None,
            },
            tags: Tags::new(),
        })
    }

    pub(super) fn follow_node(&mut self, node: &Node) {
        let Some(machine) = node.instance.as_ref().and_then(|id| self.machines.get_mut(id)) else { return };
        if machine.node.replace(node.name.clone()).is_none() {
            self.cluster.edit_node(&node.name, |node| {
                node.labels.extend(machine.choice.labels.clone());
                node.taints.retain(|taint| taint.key != labels::UNREGISTERED_TAINT);
            });
        }
        let starting = node.taints.iter().any(|taint| machine.choice.pool.startup_taints.contains(taint));
        if machine.phase == Phase::Starting && node.ready && !starting {
            (machine.phase, machine.pods_changed) = (Phase::Serving, self.clock.now());
        }
    }

    pub(super) fn start_draining(&mut self, ids: &[InstanceId]) {
        for id in ids {
            self.machines.entry(id.clone()).and_modify(|machine| machine.phase = Phase::Draining);
        }
        self.hurry();
    }

    /// Cordons and evicts, and ends each instance once its pods have gone.
    pub(super) async fn drain(&mut self) {
        let (mut to_evict, mut drained) = (Vec::new(), Vec::new());
        for (id, machine) in self.machines.iter().filter(|(_, machine)| machine.phase == Phase::Draining) {
            let pods = machine.node.as_ref().map_or_else(Vec::new, |node| {
                self.cluster.edit_node(node, |node| node.cordoned = true);
                let evictable = |owner| owner != PodOwner::DaemonSet;
                self.cluster
                    .inspect(|it| it.pods_on(node).filter(|pod| evictable(pod.spec.owner)).cloned().collect())
            });
            if pods.is_empty() {
                drained.push(id.clone());
            } else {
                self.next_round = self.next_round.min(self.clock.now() + self.drain_poll());
            }
            to_evict.extend(pods.into_iter().filter(|pod| pod.is_movable()));
        }
        // Whatever is refused or fails is tried again in the next round.
        join_all(to_evict.iter().map(|pod| self.cluster.evict(pod))).await;
        join_all(drained.chunks(1).map(|id| self.region.terminate(id, Shutdown::Graceful))).await;
    }

    fn drain_poll(&self) -> Duration {
        if self.model == super::Model::ClusterAutoscaler { super::SCAN } else { Duration::from_secs(3) }
    }
}
