//! A node as a thing to move: how full it is, what it costs, and what blocks its removal.

use std::{cmp::Ordering, collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use crate::{
    model::{
        CapacityType, GroupName, InstanceType, Namespace, Node, Pod, PodBudget, Pool, Removal, Resources,
        Risk, UsdPerHour, ZoneName, group_of,
    },
    plan::{Exclusion, Machine, MachineId, Snapshot},
};

/// The scheduler and the workloads' controllers need this long to react, whatever a pool says.
const LEAST_QUIET: Duration = Duration::from_secs(15);

/// A serving node, with what a snapshot does not show of it.
#[derive(Clone, Debug)]
pub struct ServingNode {
    pub machine: MachineId,
    pub launched: Timestamp,
    /// When its pods last changed.
    pub quiet_since: Timestamp,
    /// Why it must go, whatever its load.
    pub due: Option<(Removal, String)>,
    /// An earlier move of it was abandoned.
    pub tried_before: bool,
    /// Not to be touched just now.
    pub resting: bool,
}

pub struct RemovalCandidate<'a> {
    pub serving: &'a ServingNode,
    pub machine: &'a Machine,
    pub node: &'a Node,
    /// `None` once it has left the config.
    pub pool: Option<&'a Pool>,
    pub instance_type: &'a InstanceType,
    pub group: GroupName,
    pub price: UsdPerHour,
    pub risk: Option<Risk>,
    /// The pods that would have to move.
    pub pods: usize,
    pub requested: Resources,
    /// The larger of the parts of its CPU and its memory that those pods request.
    pub load: f64,
    pub blocker: Option<RemovalBlocker>,
}

pub enum RemovalBlocker {
    /// It may allow evictions again soon, and does not cover every pod.
    Budget(String),
    Lasting(String),
    /// It holds only optional removals.
    LocalStorage,
}

type BudgetsByNamespace<'a> = BTreeMap<&'a Namespace, Vec<&'a PodBudget>>;

impl<'a> RemovalCandidate<'a> {
    pub fn all(snapshot: &'a Snapshot, serving: &'a [ServingNode]) -> Vec<Self> {
        let machines: BTreeMap<_, _> =
            snapshot.machines.iter().map(|machine| (&machine.id, machine)).collect();
        let mut budgets = BudgetsByNamespace::new();
        for budget in snapshot.cluster.pod_budgets.values() {
            budgets.entry(&budget.key.namespace).or_default().push(budget);
        }
        serving
            .iter()
            .filter_map(|it| Self::new(snapshot, it, machines.get(&it.machine)?, &budgets))
            .collect()
    }

    fn new(
        snapshot: &'a Snapshot,
        serving: &'a ServingNode,
        machine: &'a Machine,
        budgets: &BudgetsByNamespace<'_>,
    ) -> Option<Self> {
        let node = snapshot.cluster.nodes.get(machine.node.as_ref()?).filter(|node| node.ready)?;
        let pool = snapshot.pools.iter().find(|pool| pool.name == machine.pool).map(AsRef::as_ref);
        let pods: Vec<&Pod> =
            snapshot.cluster.pods_on(&node.name).filter(|pod| pod.is_movable()).map(AsRef::as_ref).collect();
        let mut requested = Resources::default();
        pods.iter().for_each(|pod| requested += &pod.spec.requests);
        let part = |name| requested.get(name) as f64 / node.allocatable.get(name).max(1) as f64;
        let shifted = snapshot.blocks.zones.get(&machine.offering.zone) == Some(&Exclusion::ZonalShift);
        let blocker = match () {
            () if node.do_not_disrupt() => {
                Some(RemovalBlocker::Lasting("the node is marked do-not-disrupt".to_owned()))
            }
            () if shifted => Some(RemovalBlocker::Lasting("its zone is under a zonal shift".to_owned())),
            () => pods
                .iter()
                .find_map(|pod| lasting_blocker(pod, snapshot.now))
                .or_else(|| pods.iter().find_map(|pod| budget_blocker(pod, budgets)))
                .or_else(|| {
                    pods.iter()
                        .find_map(|pod| pool?.disruption.spares(pod))
                        .map(|_| RemovalBlocker::LocalStorage)
                }),
        };
        let instance_type = snapshot.market.catalogue.types.get(&machine.offering.instance_type)?;
        let is_spot = machine.offering.capacity_type == CapacityType::Spot;
        Some(Self {
            serving,
            machine,
            node,
            pool,
            instance_type,
            group: pool.map_or_else(|| group_of(&node.taints), Pool::group),
            price: snapshot.market.price_or_estimate(&machine.offering),
            risk: snapshot
                .weights
                .offering(&machine.offering.zone, instance_type)
                .at_risk
                .filter(|_| is_spot),
            pods: pods.len(),
            load: part("cpu").max(part("memory")),
            requested,
            blocker,
        })
    }

    pub fn zone(&self) -> &'a ZoneName {
        &self.machine.offering.zone
    }

    /// Nodes at risk come first, then the emptiest, then the dearest.
    pub fn removal_order(&self, other: &Self) -> Ordering {
        let by_risk = other.risk.is_some().cmp(&self.risk.is_some());
        by_risk.then(self.load.total_cmp(&other.load)).then(other.price.0.total_cmp(&self.price.0))
    }

    pub fn is_half_empty(&self) -> bool {
        self.load < 0.5
    }

    /// A pool that has left the config keeps its nodes.
    pub fn is_movable_by_choice(&self) -> bool {
        let retiring = matches!(self.serving.due, Some((Removal::Retired, _)));
        self.pool.is_some() && self.blocker.is_none() && !self.serving.resting && !retiring
    }

    /// When its pool lets it be consolidated, if ever.
    pub fn consolidatable_at(&self) -> Option<Timestamp> {
        Some(self.serving.quiet_since + self.pool?.disruption.consolidate_after?.max(LEAST_QUIET))
    }
}

fn lasting_blocker(pod: &Pod, now: Timestamp) -> Option<RemovalBlocker> {
    Some(RemovalBlocker::Lasting(format!("pod {} {}", pod.key, pod.why_spared(now)?)))
}

fn budget_blocker(pod: &Pod, budgets: &BudgetsByNamespace<'_>) -> Option<RemovalBlocker> {
    let mut covering = budgets.get(&pod.key.namespace)?.iter().filter(|budget| budget.covers(pod));
    let budget = covering.next()?;
    if let Some(second) = covering.next() {
        let both = format!("{} and {}", budget.key, second.key);
        return Some(RemovalBlocker::Lasting(format!(
            "pod {} is under PodDisruptionBudgets {both}, so it cannot be evicted",
            pod.key
        )));
    }
    let blocks = budget.disruptions_allowed == 0 && (pod.ready || !budget.always_evicts_unready);
    blocks.then(|| {
        RemovalBlocker::Budget(format!(
            "PodDisruptionBudget {} allows no eviction of pod {}",
            budget.key, pod.key
        ))
    })
}
