//! Everything that a planning round may look at.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    SupplyCache,
    index::PoolIndex,
    supply::{Supply, SupplyInputs},
};
use crate::{
    model::{
        Arch, CapacityType, ClassName, ClusterState, FailureReason, InstanceId, IntentId, Labels, Market,
        Namespace, Node, NodeName, ObjectKey, Offering, Performance, Pod, PodAddresses, Pool, PoolName,
        QuotaClass, ResolvedClass, Resources, Selector, SubnetId, TypeName, Weights, ZoneName,
    },
    named_enum,
};

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub now: Timestamp,
    pub cluster: Arc<ClusterState>,
    pub pools: Vec<Arc<Pool>>,
    pub market: Arc<Market>,
    pub weights: Arc<Weights>,
    pub performance: Arc<Performance>,
    /// A class that is absent is taken to have an image for every type and a roomy subnet in every zone.
    pub classes: BTreeMap<ClassName, Arc<ResolvedClass>>,
    /// spotlevel's own. A Node that none of them names is someone else's.
    pub machines: Vec<Machine>,
    /// What real nodes reported, which beats the estimate.
    pub observed_allocatable: BTreeMap<(PoolName, TypeName), Resources>,
    /// The cluster's service range is IPv6, and so are its pods' addresses.
    pub ipv6: bool,
    pub blocks: Blocks,
    pub policy: Policy,
    /// Keep one between rounds. It changes their speed, never their result.
    pub supply_cache: SupplyCache,
}

impl Snapshot {
    pub(super) fn supply(&self) -> Arc<Supply> {
        let Self { cluster, pools, market, performance, observed_allocatable, .. } = self;
        self.supply_cache.supply(&SupplyInputs { cluster, pools, market, performance, observed_allocatable })
    }

    pub(super) fn pool(&self, at: PoolIndex) -> &Pool {
        &self.pools[at.0]
    }

    pub(super) fn class_of(&self, pool: &Pool) -> Option<&ResolvedClass> {
        self.classes.get(&pool.class.as_ref()?.name).map(AsRef::as_ref)
    }

    pub(super) fn pod_addresses(&self, pool: &Pool) -> PodAddresses {
        if self.ipv6 { PodAddresses::Elsewhere } else { self.cluster.pod_addresses(pool.class.as_deref()) }
    }

    pub(super) fn node_of(&self, machine: &Machine) -> Option<&Node> {
        self.cluster.nodes.get(machine.node.as_ref()?).map(AsRef::as_ref)
    }

    pub(super) fn movable_pods<'a>(&'a self, machine: &'a Machine) -> impl Iterator<Item = &'a Pod> {
        let pods = machine.node.iter().flat_map(|node| self.cluster.pods_on(node));
        pods.map(Arc::as_ref).filter(|pod| pod.is_movable())
    }

    /// The Nodes that are not spotlevel's.
    pub(super) fn other_nodes(&self) -> impl Iterator<Item = &Node> {
        let own: foldhash::HashSet<_> = self.machines.iter().filter_map(|it| it.node.as_ref()).collect();
        self.cluster.nodes.values().map(AsRef::as_ref).filter(move |node| !own.contains(&node.name))
    }
}

/// One of spotlevel's nodes, from the intent to launch it until its instance has ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    pub id: MachineId,
    /// The pool may have left the config since.
    pub pool: PoolName,
    /// Before launch, the first choice of type.
    pub offering: Offering,
    pub subnet: Option<SubnetId>,
    pub node: Option<NodeName>,
    /// The values chosen for the pool's custom requirements.
    pub custom_labels: Labels,
    pub stage: Stage,
    /// The pods that it was launched for, which are tried on it first. Packed afresh, they might not all fit.
    pub planned_for: Vec<ObjectKey>,
}

impl Machine {
    pub(super) fn stays(&self) -> bool {
        matches!(self.stage, Stage::Starting | Stage::Serving)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MachineId {
    Instance(InstanceId),
    /// The nth node of a launch whose instances are not known yet.
    Intended(IntentId, u32),
}

impl fmt::Display for MachineId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Instance(id) => id.fmt(f),
            Self::Intended(intent, nth) => write!(f, "{intent}/{nth}"),
        }
    }
}

named_enum! {
    /// Every stage counts toward its pool's limits. Only the first two count toward balance and take pods.
    pub enum Stage {
        /// Taken to be what it will become: Ready, with its final labels, only its pool's lasting taints,
        /// and its DaemonSets and devices.
        Starting = "starting",
        /// Taken as its Node is.
        Serving = "serving",
        /// Its pods hold room on other nodes, but cause no launch.
        Replacing = "replacing",
        /// Its pods need a node as waiting pods do.
        Draining = "draining",
    }
}

/// What must not be tried just now.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Blocks {
    /// Cooling down after a failure.
    pub offerings: BTreeMap<Offering, FailureReason>,
    /// Cooling down after whole fleets failed, so that a dry zone is not tried type by type.
    pub offering_groups: BTreeMap<OfferingGroup, FailureReason>,
    pub subnets: BTreeSet<SubnetId>,
    pub quotas: BTreeSet<(QuotaClass, CapacityType)>,
    /// With the cause, in words.
    pub pools: BTreeMap<PoolName, String>,
    /// These zones have no share either.
    pub zones: BTreeMap<ZoneName, Exclusion>,
    /// These take room where there is some, but cause no launch.
    pub pods: BTreeSet<ObjectKey>,
}

/// All of one pool's types of one architecture, in one zone, at one capacity type.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OfferingGroup {
    pub pool: PoolName,
    pub zone: ZoneName,
    pub arch: Arch,
    pub capacity_type: CapacityType,
}

named_enum! {
    pub enum Exclusion {
        Config = "config",
        Operator = "operator",
        ZonalShift = "zonal-shift",
    }
}

named_enum! {
    #[derive(Default, schemars::JsonSchema)]
    pub enum BalanceMode {
        #[default]
        BestEffort = "best-effort",
        Strict = "strict",
        Weighted = "weighted",
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub mode: BalanceMode,
    /// Leaves other provisioners' nodes out of the balance.
    pub ignore_other_nodes: bool,
    pub scope: Scope,
    /// The zones to level where no pool says. Empty means those that have a Node.
    pub observed_zones: BTreeSet<ZoneName>,
}

/// The waiting pods that spotlevel launches for. Empty parts restrict nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Scope {
    pub namespaces: BTreeSet<Namespace>,
    pub labels: Labels,
}

impl Scope {
    pub fn covers(&self, pod: &Pod) -> bool {
        (self.namespaces.is_empty() || self.namespaces.contains(&pod.key.namespace))
            && Selector::exactly(&self.labels).matches(&pod.labels)
    }
}
