//! The seam to Kubernetes. `k8s` implements it on a real API server, and `sim` on a simulated cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use futures::stream::BoxStream;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spotlevel_config::{WatchScope, kubernetes::Kind};
use spotlevel_core::model::{
    Change, Node, NodeClaim, NodeName, ObjectKey, ObjectName, Pod, PoolName, ReplicaName, Retirement,
    Revision, Stored, Taint, Uid,
};

pub type ClusterResult<T> = Result<T, ClusterError>;

/// ConfigMaps and the Lease, in the namespace that `cluster.namespace` names.
pub const BRAKES_CONFIG_MAP: &str = "spotlevel-brakes";
pub const INTENTS_CONFIG_MAP: &str = "spotlevel-intents";
pub const RETIREMENT_CONFIG_MAP: &str = "spotlevel-retirement";
pub const LEASE: &str = "spotlevel";

#[async_trait]
pub trait Cluster: Send + Sync {
    /// Lists, then follows changes for ever, resuming after any drop. What vanished during a drop is reported as gone.
    /// No kind is known until it has been reported as current.
    fn watch(&self, scope: WatchScope) -> BoxStream<'static, ClusterEvent>;

    /// The UID of the namespace kube-system, which is the same by whatever address the cluster is reached.
    async fn identity(&self) -> ClusterResult<Uid>;

    /// The pods on a node by the API server's own word, which no watch can be behind.
    async fn pods_on(&self, node: &NodeName) -> ClusterResult<Vec<Arc<Pod>>>;

    /// Gives the Node as patched. A patch that sets taints or finalizers conflicts if the Node has changed since `node`;
    /// any other only if it is no longer the same object.
    async fn patch_node(&self, node: &Node, patch: &NodePatch) -> ClusterResult<Node>;

    /// Conflicts if the claim has changed since `seen`, where that is given. An annotation set to `None` is removed.
    async fn annotate_node_claim(
        &self,
        name: &ObjectName,
        seen: Option<&NodeClaim>,
        annotations: &BTreeMap<String, Option<String>>,
    ) -> ClusterResult<()>;

    /// Succeeds if that object is already gone, as do `evict` and `delete_pod`.
    async fn delete_node(&self, name: &NodeName, uid: &Uid) -> ClusterResult<()>;

    async fn evict(&self, pod: &Pod) -> ClusterResult<Eviction>;

    /// An eviction with no grace period, for a pod whose instance has ended.
    async fn evict_dead(&self, pod: &Pod) -> ClusterResult<Eviction>;

    /// Passes over disruption budgets. Its right is granted only where a pool has a `terminationGracePeriod`.
    async fn delete_pod(&self, pod: &Pod, grace: Duration) -> ClusterResult<()>;

    /// Conflicts if the last one is still there.
    async fn start_benchmark(&self, pod: &BenchmarkPod) -> ClusterResult<()>;

    /// The watch cannot tell this, since it leaves out pods that have finished.
    async fn read_benchmark(&self, pod: &ObjectKey) -> ClusterResult<Option<(Uid, BenchmarkOutcome)>>;

    async fn publish(&self, event: &KubeEvent) -> ClusterResult<()>;

    /// The text kept in a ConfigMap.
    async fn read_document(&self, key: &ObjectKey) -> ClusterResult<Option<Stored<String>>>;

    /// Conflicts unless the ConfigMap is at `expected`, where `None` means absent.
    async fn write_document(
        &self,
        key: &ObjectKey,
        text: &str,
        expected: Option<&Revision>,
    ) -> ClusterResult<Revision>;

    async fn read_lease(&self, key: &ObjectKey) -> ClusterResult<Option<Stored<Lease>>>;

    /// Conflicts like `write_document`.
    async fn write_lease(
        &self,
        key: &ObjectKey,
        lease: &Lease,
        expected: Option<&Revision>,
    ) -> ClusterResult<Revision>;
}

#[derive(Clone, Debug)]
pub enum ClusterEvent {
    Changed(Change),
    /// Why the brakes just reported are a full pause in place of what their ConfigMap holds.
    BrakesUnreadable(String),
    /// Every object of the kind has been reported, and changes will follow.
    Current(Kind),
    /// Until the kind is current again, an object that is not known may still exist.
    Unknown(Kind, Doubt),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The list is being built, or built again.
    Listing,
    Failing(ClusterError),
    /// The others are current, but the object that the text names cannot be read.
    Unreadable(String),
}

impl Doubt {
    /// Says what is missing of the kind, but not what then waits.
    pub fn describe_once(&self, kind: Kind) -> String {
        match self {
            Self::Listing => format!("{} have not been listed yet", kind.plural()),
            Self::Failing(error) => format!("{} could not be listed: {error}", kind.plural()),
            Self::Unreadable(cause) => format!("one of the {} could not be read: {cause}", kind.plural()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClusterError {
    #[error("the object changed meanwhile")]
    Conflict,
    #[error("the object no longer exists")]
    NotFound,
    /// The text names the right that is missing, and the fix.
    #[error("{0}")]
    Denied(String),
    /// No answer, or a fault: a write may have taken effect.
    #[error("{0}")]
    Unavailable(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    pub holder: Option<ReplicaName>,
    pub duration: Duration,
    pub renewed: Timestamp,
    /// Whether its holder, or the last one, runs the provisioner.
    pub provisions: bool,
}

/// The document in [`RETIREMENT_CONFIG_MAP`]. Each write of the brakes is answered with a new one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RetirementReport {
    #[serde(flatten)]
    pub left: Retirement,
    /// Those in the files, and those that have had a node during the retirement.
    pub known_pools: BTreeSet<PoolName>,
}

/// A label or annotation set to `None` is removed. A field left at `None` is unchanged.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodePatch {
    pub labels: BTreeMap<String, Option<String>>,
    pub annotations: BTreeMap<String, Option<String>>,
    pub taints: Option<Vec<Taint>>,
    pub finalizers: Option<BTreeSet<String>>,
    pub cordoned: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Eviction {
    Accepted,
    /// With the API server's words, which name the budget.
    Refused(String),
}

/// Enough to pull the image and run the suite. The kubelet ends the pod after this, whatever becomes of the daemon.
pub const BENCHMARK_POD_LIFE: Duration = Duration::from_mins(2);

/// A pod that runs the benchmark suite on one node. It asks for nothing, and belongs to the Node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BenchmarkPod {
    pub key: ObjectKey,
    pub image: String,
    pub node: NodeName,
    pub node_uid: Uid,
}

/// An ended pod comes with its termination message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BenchmarkOutcome {
    Running,
    Succeeded(String),
    Failed(String),
}

/// Shown by `kubectl describe`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KubeEvent {
    pub about: Subject,
    pub warning: bool,
    /// In UpperCamelCase.
    pub reason: &'static str,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Pod(ObjectKey, Uid),
    Node(NodeName, Uid),
}
