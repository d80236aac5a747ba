//! What the daemon shows of itself. The routes, the metrics and the status page are all made from this.

mod problem;
mod steering;

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use jiff::Timestamp;
pub use problem::{Problem, ProblemKind};
use serde::{Deserialize, Serialize};
use spotlevel_core::{
    model::{
        Arch, Brake, CapacityType, ClusterName, Node, ObjectKey, Pause, PoolName, RegionName, Removal,
        ReplicaName, UsdPerHour, ZoneName,
    },
    named_enum,
    plan::{Balance, BalanceMode, Exclusion, Stage, WaitReason},
};
pub use steering::{SteeredCount, SteeringReport};

use crate::{
    cloud::CallCount, diagnose::Diagnosis, history::History, latency::Latency, probe::CapacityReport,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// By the daemon's clock, which runs fast in the demo.
    pub now: Timestamp,
    pub region: RegionName,
    pub cluster: Option<ClusterName>,
    /// Nothing here comes from AWS or a real cluster.
    pub simulated: bool,
    pub mode: Mode,
    /// A follower shows only that it is one.
    pub leader: bool,
    /// Who holds the Lease, where there is one. A follower passes API requests on if the name ends in `@ADDRESS`.
    pub lease_holder: Option<ReplicaName>,
    pub ready: bool,
    /// Why the last reload was refused, while the config before it is still in use.
    pub config_error: Option<String>,
    pub capacity: Arc<CapacityReport>,
    /// Too large to copy, so its route reads it where it is kept.
    #[serde(skip)]
    pub history: Option<History>,
    pub balance: Vec<Balance>,
    /// Why the zones are uneven. `None` while Nodes are not watched.
    pub diagnosis: Option<Arc<Diagnosis>>,
    /// Of every Node whose price is known, anyone's.
    pub cluster_cost: Option<UsdPerHour>,
    /// The pause of the whole cluster.
    pub paused: Option<Pause>,
    /// Every brake that is on, with its pool, its end and its reason.
    #[serde(default)]
    pub brakes: Vec<Brake>,
    /// Why the brakes cannot be read, while that is what has paused everything.
    pub brakes_error: Option<String>,
    pub excluded_zones: Vec<ExcludedZone>,
    /// In a dry run, this describes the virtual nodes.
    pub provisioner: Option<ProvisionerReport>,
    pub dry_run: Option<DryRunReport>,
    pub steering: Option<SteeringReport>,
    /// Every Node, anyone's, for `explain`.
    #[serde(skip)]
    pub nodes: Arc<[Arc<Node>]>,
    pub aws_calls: Vec<CallCount>,
    /// What is wrong just now, each with its fix.
    pub problems: Vec<String>,
    /// The daemon's and the prober's, by the work that they stop.
    #[serde(default)]
    pub problems_by_kind: BTreeMap<ProblemKind, Vec<String>>,
}

impl Status {
    /// The prober's messages are already in `capacity`.
    pub fn with_problems(self, own: Vec<Problem>, of_prober: Vec<Problem>) -> Self {
        Self {
            problems: own.iter().map(|problem| problem.message.clone()).collect(),
            problems_by_kind: problem::by_kind(own.into_iter().chain(of_prober)),
            ..self
        }
    }

    /// The daemon's and the prober's.
    pub fn all_problems(&self) -> impl Iterator<Item = &String> {
        self.problems.iter().chain(&self.capacity.problems).unique()
    }
}

named_enum! {
    #[derive(Default)]
    pub enum Mode {
        #[default]
        Observe = "observe",
        Probe = "probe",
        DryRun = "dry-run",
        Steer = "steer",
        Provision = "provision",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExcludedZone {
    pub zone: ZoneName,
    pub by: Exclusion,
    pub until: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProvisionerReport {
    pub balance_mode: BalanceMode,
    pub pools: Vec<PoolReport>,
    pub nodes: Vec<NodeCount>,
    /// Every pod that is waiting, for `explain`.
    pub waiting: Arc<Vec<WaitingReport>>,
    pub drains: Vec<DrainReport>,
    /// Newest first, bounded.
    pub decisions: Vec<Decision>,
    pub nodes_launched: u64,
    pub nodes_removed: BTreeMap<Removal, u64>,
    pub evictions: u64,
    /// So many nodes are NotReady that none is removed.
    pub removals_halted: bool,
    /// From the fleet call to its reply.
    pub launch_latency: Latency,
    /// From launch to Ready.
    pub join_latency: Latency,
}

impl ProvisionerReport {
    pub fn waiting_by_reason(&self) -> Vec<WaitingGroup> {
        let mut groups = BTreeMap::new();
        for &WaitingReport { reason, since, .. } in self.waiting.iter() {
            let group = groups.entry(reason).or_insert(WaitingGroup { reason, pods: 0, since });
            group.pods += 1;
            group.since = group.since.min(since);
        }
        groups.into_values().collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WaitingGroup {
    pub reason: WaitReason,
    pub pods: u64,
    /// Of the pod that has waited longest.
    pub since: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolReport {
    pub name: PoolName,
    pub state: PoolState,
    pub detail: Option<String>,
    pub nodes: u32,
    pub vcpus: u32,
}

named_enum! {
    pub enum PoolState {
        Active = "active",
        /// Its class cannot be launched as it stands.
        Unlaunchable = "unlaunchable",
        BackingOff = "backing-off",
        Retiring = "retiring",
        /// It has nodes, which are kept, but is no longer in the files.
        Missing = "missing",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeCount {
    pub pool: PoolName,
    pub zone: ZoneName,
    pub arch: Arch,
    pub capacity_type: CapacityType,
    pub stage: Stage,
    pub nodes: u32,
    pub cost: UsdPerHour,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WaitingReport {
    pub pod: ObjectKey,
    pub since: Timestamp,
    pub reason: WaitReason,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DrainReport {
    pub node: spotlevel_core::model::NodeName,
    pub reason: Removal,
    pub since: Timestamp,
    pub blocker: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    pub at: Timestamp,
    pub action: Action,
    /// What it was done to.
    pub subject: String,
    pub reason: String,
}

named_enum! {
    pub enum Action {
        Launch = "launch",
        LaunchFailed = "launch-failed",
        Replace = "replace",
        Drain = "drain",
        Abandon = "abandon",
        Terminate = "terminate",
        BackOff = "back-off",
        Steer = "steer",
        WouldSteer = "would-steer",
        Mark = "mark",
        WouldMark = "would-mark",
        Unmark = "unmark",
    }
}

/// The cluster as it would be under spotlevel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DryRunReport {
    pub balance: Vec<Balance>,
    pub cluster_cost: UsdPerHour,
}
