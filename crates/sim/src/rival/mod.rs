//! Our models of Karpenter and cluster-autoscaler, written from their documented behaviour.
//!
//! This file and `machines` are what the two share. docs/simulation.md lists their assumptions.

mod autoscaler;
mod claims;
mod karpenter;
mod machines;
mod offerings;
mod packing;
mod state;

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::AtomicUsize},
    time::Duration,
};

use futures::StreamExt;
use jiff::Timestamp;
pub use offerings::steerable_pools;
use offerings::{Choice, PoolOfferings};
use packing::{Attempt, Bin, Packed, Packing, might_hold};
use rand::SeedableRng;
use spotlevel_config::WatchScope;
use spotlevel_core::{
    Random,
    model::{Change, InstanceId, Offering, Pod, Pool, PoolName, Resources, ZoneName},
};
use spotlevel_engine::{
    clock::Clock,
    cluster::{Cluster, ClusterEvent},
};
use state::{Machine, Phase};

use super::{Lifecycle, SimCluster, SimRegion, World};

/// Both look over the cluster this often.
const SCAN: Duration = Duration::from_secs(10);
/// Karpenter closes a batch after this long without a new pod.
const BATCH: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    /// With the pools as given.
    Karpenter,
    /// With one pool over all zones, and Spot in another zone before on-demand.
    KarpenterTuned,
    /// With one pool over all zones.
    KarpenterMerged,
    ClusterAutoscaler,
}

impl Model {
    fn attempts(self) -> &'static [Attempt] {
        const SPOT_SPREAD: Attempt = Attempt { spot_only: true, soft_spread: true };
        const SPOT: Attempt = Attempt { spot_only: true, soft_spread: false };
        const SPREAD: Attempt = Attempt { spot_only: false, soft_spread: true };
        const ANY: Attempt = Attempt { spot_only: false, soft_spread: false };
        match self {
            Self::Karpenter | Self::KarpenterMerged => &[SPREAD, ANY],
            Self::KarpenterTuned => &[SPOT_SPREAD, SPOT, SPREAD, ANY],
            Self::ClusterAutoscaler => &[SPOT, ANY],
        }
    }
}

pub struct Rival {
    model: Model,
    clock: Clock,
    region: SimRegion,
    cluster: SimCluster,
    random: Random,
    offerings: PoolOfferings,
    machines: BTreeMap<InstanceId, Machine>,
    fleets_sent: u64,
    /// Nodes drained by choice once their replacement was Ready. It outlives the run.
    pub moves: Arc<AtomicUsize>,
    /// Not to be tried until then.
    unavailable: BTreeMap<Offering, Timestamp>,
    next_round: Timestamp,
    karpenter: state::Consolidation,
    /// Only where it is steered.
    claims: Option<claims::Claims>,
    backoffs: state::Backoffs,
}

impl Rival {
    pub fn new(model: Model, world: &World, pools: &[Arc<Pool>], seed: u64) -> Self {
        let zones: Vec<ZoneName> =
            world.region.configure(|it| it.subnets.values().map(|it| it.zone.clone()).collect());
        let merged = model != Model::Karpenter;
        Self {
            model,
            clock: world.clock,
            region: world.region.clone(),
            cluster: world.cluster.clone(),
            random: Random::seed_from_u64(seed),
            offerings: PoolOfferings::new(
                pools,
                &world.region.market(),
                &zones,
                &world.cluster.state(),
                merged,
            ),
            machines: BTreeMap::new(),
            fleets_sent: 0,
            moves: Arc::default(),
            unavailable: BTreeMap::new(),
            next_round: world.clock.now() + BATCH,
            karpenter: state::Consolidation::default(),
            claims: None,
            backoffs: state::Backoffs::default(),
        }
    }

    /// Runs until it is dropped.
    pub async fn run(mut self) {
        let (mut lifecycle, mut changes) =
            (self.region.lifecycle(), self.cluster.watch(WatchScope::Everything));
        loop {
            tokio::select! {
                biased;
                Some(news) = lifecycle.next() => self.hear(news),
                Some(event) = changes.next() => self.see(event),
                () = self.clock.sleep_until(self.next_round) => self.round().await,
            }
        }
    }

    fn hear(&mut self, news: Lifecycle) {
        match news {
            Lifecycle::Launched(_) => {}
            Lifecycle::Warned(id) => {
                let Some(machine) = self.machines.get_mut(&id) else { return };
                machine.phase = Phase::Draining;
                let offering = machine.choice.offering.clone();
                self.exclude(offering);
                self.update_claims();
                self.hurry();
            }
            Lifecycle::Ended(id) => {
                let Some(machine) = self.machines.remove(&id) else { return };
                machine.node.iter().for_each(|node| self.cluster.remove_node(node));
                machine.claim.into_iter().for_each(|claim| self.delete_claim(claim, false));
            }
        }
    }

    fn see(&mut self, event: ClusterEvent) {
        self.karpenter.forget_last_look();
        match event {
            ClusterEvent::Changed(Change::Node(_, Some(node))) => self.follow_node(&node),
            ClusterEvent::Changed(Change::Pod(_, Some(pod))) if pod.is_waiting() => self.hurry(),
            ClusterEvent::Changed(Change::Pod(_, Some(pod))) if pod.node().is_some() => {
                let host = self.machines.values_mut().find(|machine| machine.node.as_ref() == pod.node());
                host.into_iter().for_each(|machine| machine.pods_changed = self.clock.now());
            }
            _ => {}
        }
    }

    /// cluster-autoscaler waits for its next scan.
    fn hurry(&mut self) {
        if self.model != Model::ClusterAutoscaler {
            self.next_round = self.next_round.min(self.clock.now() + BATCH);
        }
    }

    async fn round(&mut self) {
        let now = self.clock.now();
        self.next_round = now + SCAN;
        self.unavailable.retain(|_, until| now < *until);
        self.drain().await;
        let pods = self.homeless_pods();
        if self.model == Model::ClusterAutoscaler {
            self.scale_up(pods).await;
            self.scale_down();
        } else {
            self.provision(pods).await;
            self.consolidate().await;
            self.update_claims();
        }
    }

    /// Those that wait, and those on nodes that are being drained.
    fn homeless_pods(&self) -> Vec<Arc<Pod>> {
        self.cluster.inspect(|state| {
            let draining = self.machines.values().filter(|machine| machine.phase == Phase::Draining);
            let displaced = draining.flat_map(|machine| &machine.node).flat_map(|node| state.pods_on(node));
            state.unbound_pods().chain(displaced).filter(|pod| pod.is_movable()).cloned().collect()
        })
    }

    /// The machines that can take pods, with those that are Ready first.
    fn bins(&self) -> Vec<(InstanceId, Bin)> {
        self.cluster.inspect(|state| {
            let in_phase =
                |phase: Phase| self.machines.iter().filter(move |(_, machine)| machine.phase == phase);
            let bins = in_phase(Phase::Serving).chain(in_phase(Phase::Starting)).map(|(id, machine)| {
                let mut bin = Bin { choices: vec![machine.choice.clone()], ..Bin::default() };
                let pods = machine.node.iter().flat_map(|node| state.pods_on(node));
                pods.filter(|pod| pod.is_movable()).for_each(|pod| bin.add(pod.clone()));
                (id.clone(), bin)
            });
            bins.collect()
        })
    }

    fn pack(
        &mut self,
        nodes: Vec<Bin>,
        pods: Vec<Arc<Pod>>,
        most_claims: usize,
        allowed: impl Fn(&Choice) -> bool,
    ) -> Packed {
        let usage = self.usage();
        let usable =
            |it: &Choice| allowed(it) && !self.unavailable.contains_key(&it.offering) && usage.allows(it);
        Packing { offerings: &self.offerings, attempts: self.model.attempts(), usable: &usable, most_claims }
            .pack(nodes, pods, &mut self.random)
    }

    /// The packing of these machines' pods on the others and on new nodes, if every pod finds a place.
    fn pack_without(
        &mut self,
        bins: &[(InstanceId, Bin)],
        leaving: &[InstanceId],
        most_claims: usize,
    ) -> Option<Packed> {
        let (gone, kept): (Vec<_>, Vec<_>) = bins.iter().partition(|(id, _)| leaving.contains(id));
        let pods: Vec<_> = gone.iter().flat_map(|(_, bin)| &bin.pods).cloned().collect();
        if most_claims == 0 && !might_hold(kept.iter().map(|(_, bin)| bin), &pods) {
            return None;
        }
        let nodes = kept.iter().map(|(_, bin)| bin.clone()).collect();
        Some(self.pack(nodes, pods, most_claims, |_| true))
            .filter(|packed| packed.unplaced == 0 && !packed.gave_up)
    }

    fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        self.machines.values().for_each(|machine| usage.add(&machine.choice));
        usage
    }
}

/// The capacity that each pool holds.
#[derive(Default)]
struct Usage(BTreeMap<PoolName, Resources>);

impl Usage {
    fn add(&mut self, choice: &Choice) {
        *self.0.entry(choice.pool.name.clone()).or_default() += &choice.capacity;
    }

    fn allows(&self, choice: &Choice) -> bool {
        choice.pool.limits.iter().all(|(resource, limit)| {
            let used = self.0.get(&choice.pool.name).map_or(0, |used| used.get(resource.as_str()));
            used + choice.capacity.get(resource.as_str()) <= *limit
        })
    }
}
