//! A pod, cut down to what decides where it can run and whether it may be evicted.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use super::{
    Labels, Namespace, NodeName, ObjectKey, ObjectName, Resources, Selector, Toleration, Uid, VpcCni,
    duration,
};

/// Finished pods hold nothing, and are left out of the model.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub key: ObjectKey,
    pub uid: Uid,
    pub created: Timestamp,
    /// Shared between replicas, like the spec, so that 100,000 pods stay small.
    pub labels: Arc<Labels>,
    pub spec: Arc<PodSpec>,
    /// What it is a replica of.
    pub workload: Option<Arc<WorkloadId>>,
    /// PersistentVolumeClaims in the pod's namespace, those of ephemeral volumes included.
    pub claims: Vec<ObjectName>,
    pub placement: Placement,
    pub ready: bool,
    /// When its kubelet took it on.
    pub started: Option<Timestamp>,
    /// Once deleted: when its grace period ends.
    pub terminating_until: Option<Timestamp>,
}

/// A Deployment, a StatefulSet or any other controller of pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkloadId {
    pub key: ObjectKey,
    pub kind: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Placement {
    /// kube-scheduler has not tried it yet.
    New,
    #[default]
    Unschedulable,
    Gated,
    /// Preemption is making room for it there.
    Nominated(NodeName),
    /// Fargate's to place, or not yet tried by a scheduler other than kube-scheduler.
    OtherScheduler,
    Bound(NodeName),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PodOwner {
    /// Something will make another when this one goes.
    #[default]
    Controller,
    DaemonSet,
    /// The mirror of a static pod.
    Node,
    Nobody,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodSpec {
    /// As kube-scheduler totals them, with `pods` at 1.
    pub requests: Resources,
    pub node_selector: Selector,
    /// Alternatives, of which one must match. Empty means no required affinity.
    /// A term on the field `metadata.name` has that as its key.
    pub node_affinity: Vec<Selector>,
    pub preferred_nodes: Vec<Preference<Selector>>,
    pub tolerations: Vec<Toleration>,
    pub affinity: Vec<PodTerm>,
    pub anti_affinity: Vec<PodTerm>,
    pub preferred_affinity: Vec<Preference<PodTerm>>,
    pub preferred_anti_affinity: Vec<Preference<PodTerm>>,
    pub spread: Vec<Spread>,
    pub host_ports: Vec<HostPort>,
    pub host_network: bool,
    /// Asks for devices through dynamic resource allocation, which cannot be planned for.
    pub has_resource_claims: bool,
    pub priority: i32,
    pub owner: PodOwner,
    /// The one that owns it, in the pod's namespace.
    pub daemon_set: Option<ObjectName>,
    /// Marked as needing fewer vCPUs on a faster node.
    pub follows_load: bool,
    pub do_not_disrupt: bool,
    /// `do-not-disrupt` with a duration, which runs from the pod's start.
    pub do_not_disrupt_for: Option<Duration>,
    /// cluster-autoscaler's `safe-to-evict: "false"`.
    pub unsafe_to_evict: bool,
    /// It has a hostPath or an emptyDir on disk that no annotation says may be lost.
    pub has_local_storage: bool,
    pub grace_period: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Preference<T> {
    /// 1 to 100.
    pub strength: i32,
    pub term: T,
}

/// Other pods to be near or away from. `matchLabelKeys` are already folded into the selector.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodTerm {
    pub topology_key: String,
    pub selector: Selector,
    /// The pod's own where it gave neither this nor a namespace selector.
    pub namespaces: Vec<Namespace>,
    pub namespace_selector: Option<Selector>,
}

/// A topology spread constraint. `matchLabelKeys` are already folded into the selector.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Spread {
    pub topology_key: String,
    pub max_skew: u32,
    /// `DoNotSchedule`.
    pub hard: bool,
    pub selector: Selector,
    pub min_domains: Option<u32>,
    pub ignore_node_affinity: bool,
    pub honour_taints: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostPort {
    pub port: u16,
    pub protocol: String,
    /// `None` is every address.
    pub address: Option<String>,
}

impl Pod {
    pub fn node(&self) -> Option<&NodeName> {
        match &self.placement {
            Placement::Bound(node) => Some(node),
            _ => None,
        }
    }

    /// Whether it needs another node when its own goes.
    pub fn is_movable(&self) -> bool {
        self.terminating_until.is_none() && matches!(self.spec.owner, PodOwner::Controller | PodOwner::Nobody)
    }

    pub fn do_not_disrupt(&self, now: Timestamp) -> bool {
        let runs = |span| self.started.is_none_or(|started| duration::between(started, now) < span);
        self.spec.do_not_disrupt || self.spec.do_not_disrupt_for.is_some_and(runs)
    }

    /// Why it is evicted only from a node that is going anyway, or not at all.
    pub fn why_spared(&self, now: Timestamp) -> Option<&'static str> {
        match () {
            () if self.do_not_disrupt(now) => Some("is marked do-not-disrupt"),
            () if self.spec.unsafe_to_evict => Some("is marked safe-to-evict: \"false\""),
            () if self.spec.owner == PodOwner::Nobody => {
                Some("has no controller, so evicting it would lose it")
            }
            () => None,
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.placement == Placement::Unschedulable && self.is_movable()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct DaemonSet {
    pub key: ObjectKey,
    pub labels: Arc<Labels>,
    /// With the tolerations that the DaemonSet controller adds.
    pub spec: Arc<PodSpec>,
    /// Only for `aws-node`.
    pub vpc_cni: Option<VpcCni>,
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, PartialEq)]
pub struct PodBudget {
    pub key: ObjectKey,
    pub selector: Selector,
    pub disruptions_allowed: u32,
    /// `unhealthyPodEvictionPolicy: AlwaysAllow`.
    pub always_evicts_unready: bool,
}

impl PodBudget {
    pub fn covers(&self, pod: &Pod) -> bool {
        self.key.namespace == pod.key.namespace && self.selector.matches(&pod.labels)
    }
}
