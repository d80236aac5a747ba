//! Pods, and the templates that workloads make them from.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};
use spotlevel_core::model::{
    Claim, HostPort, Namespace, ObjectKey, ObjectName, Placement, Pod, PodOwner, PodSpec, Selector,
    WorkloadId, duration, labels,
};

use super::{
    ClaimObject, Metadata, Shared,
    affinity::{Affinity, SpreadConstraint, TolerationObject},
    metadata::Condition,
    requests::{self, Amounts, Container, ContainerStatus, Granted, Requirements},
};

const DEFAULT_SCHEDULER: &str = "default-scheduler";
const FARGATE_SCHEDULER: &str = "fargate-scheduler";
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const EXPENDABLE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
const DEFAULT_GRACE_SECONDS: i64 = 30;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PodObject {
    pub metadata: Metadata,
    spec: Spec,
    status: Status,
}

/// A template is a pod with no name and no status.
pub type PodTemplate = PodObject;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Requirements,
    overhead: Amounts,
    node_name: String,
    node_selector: labels::Labels,
    affinity: Affinity,
    tolerations: Vec<TolerationObject>,
    topology_spread_constraints: Vec<SpreadConstraint>,
    host_network: bool,
    resource_claims: Vec<IgnoredAny>,
    scheduling_gates: Vec<IgnoredAny>,
    scheduler_name: String,
    priority: i32,
    termination_grace_period_seconds: Option<i64>,
    volumes: Vec<PodVolume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodVolume {
    name: String,
    persistent_volume_claim: Option<ClaimReference>,
    ephemeral: Option<Ephemeral>,
    host_path: Option<IgnoredAny>,
    empty_dir: Option<EmptyDir>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct EmptyDir {
    medium: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimReference {
    claim_name: ObjectName,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ephemeral {
    volume_claim_template: ClaimObject,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    start_time: Option<Timestamp>,
    conditions: Vec<Condition>,
    nominated_node_name: String,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

impl PodObject {
    /// `None` is a pod that has finished.
    pub fn to_model(&self, shared: &mut Shared) -> Result<Option<Pod>, String> {
        if matches!(self.status.phase.as_str(), "Succeeded" | "Failed") {
            return Ok(None);
        }
        let (key, placement) = (self.metadata.key(), self.placement());
        let mut spec = self.to_spec(&key.namespace, self.owner())?;
        if spec.owner == PodOwner::DaemonSet && matches!(placement, Placement::Bound(_)) {
            // It names the one node that the pod is on, and would give each such pod a spec of its own.
            spec.node_affinity.clear();
        }
        Ok(Some(Pod {
            uid: self.metadata.uid.clone(),
            created: self.metadata.creation_timestamp.unwrap_or_default(),
            labels: shared.labels.share(self.metadata.labels.clone()),
            spec: shared.specs.share(spec),
            workload: self
                .metadata
                .workload()
                .map(|(kind, key)| shared.workloads.share(WorkloadId { key, kind })),
            claims: self.named_claims().chain(self.ephemeral_claims(&key).map(|it| it.key.name)).collect(),
            placement,
            ready: Condition::find(&self.status.conditions, "Ready").is_some_and(Condition::holds),
            started: self.status.start_time,
            terminating_until: self.metadata.deletion_timestamp,
            key,
        }))
    }

    pub fn to_spec(&self, namespace: &Namespace, owner: PodOwner) -> Result<PodSpec, String> {
        let (spec, own_labels) = (&self.spec, &self.metadata.labels);
        if spec.containers.is_empty() {
            return Err("the pod spec has no containers; check the indentation under `spec`".to_owned());
        }
        let Affinity { node_affinity, pod_affinity, pod_anti_affinity } = &spec.affinity;
        let peak = requests::peak(&spec.init_containers, &spec.containers, &self.granted());
        let grace = spec.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS);
        Ok(PodSpec {
            requests: requests::total(peak, &spec.resources, &spec.overhead),
            node_selector: Selector::exactly(&spec.node_selector),
            node_affinity: node_affinity.required.alternatives(),
            preferred_nodes: node_affinity.preferred(),
            tolerations: spec.tolerations.iter().map(TolerationObject::to_model).collect::<Result<_, _>>()?,
            affinity: pod_affinity.required(namespace, own_labels),
            anti_affinity: pod_anti_affinity.required(namespace, own_labels),
            preferred_affinity: pod_affinity.preferred(namespace, own_labels),
            preferred_anti_affinity: pod_anti_affinity.preferred(namespace, own_labels),
            spread: spec.topology_spread_constraints.iter().map(|it| it.to_model(own_labels)).collect(),
            host_ports: self.host_ports(),
            host_network: spec.host_network,
            has_resource_claims: !spec.resource_claims.is_empty(),
            priority: spec.priority,
            owner,
            daemon_set: (self.metadata.controller())
                .filter(|owner| owner.kind == "DaemonSet")
                .map(|owner| owner.name.as_str().into()),
            do_not_disrupt: labels::DO_NOT_DISRUPT_ANNOTATIONS
                .iter()
                .any(|key| self.metadata.annotations.get(*key).is_some_and(|value| value == "true")),
            do_not_disrupt_for: labels::DO_NOT_DISRUPT_ANNOTATIONS
                .iter()
                .filter_map(|key| duration::parse(self.annotation(key)?).ok())
                .filter(|span| !span.is_zero())
                .max(),
            follows_load: self.annotation(labels::FOLLOWS_LOAD_ANNOTATION) == Some("true"),
            unsafe_to_evict: self.annotation(SAFE_TO_EVICT) == Some("false"),
            has_local_storage: self.has_local_storage(),
            // Bounded, so that adding it to a timestamp cannot overflow.
            grace_period: Duration::from_secs(grace.clamp(0, i32::MAX.into()).unsigned_abs()),
        })
    }

    pub fn placement(&self) -> Placement {
        let scheduled = Condition::find(&self.status.conditions, "PodScheduled");
        if !self.spec.node_name.is_empty() {
            Placement::Bound(self.spec.node_name.as_str().into())
        } else if !self.spec.scheduling_gates.is_empty() {
            Placement::Gated
        } else if self.spec.scheduler_name == FARGATE_SCHEDULER {
            Placement::OtherScheduler
        } else if !self.status.nominated_node_name.is_empty() {
            Placement::Nominated(self.status.nominated_node_name.as_str().into())
        } else if scheduled.is_some_and(|it| it.reason == "Unschedulable") {
            Placement::Unschedulable
        } else if ["", DEFAULT_SCHEDULER].contains(&self.spec.scheduler_name.as_str()) {
            Placement::New
        } else {
            Placement::OtherScheduler
        }
    }

    /// For a pod that no scheduler will come to try.
    pub fn placement_once_tried(&self) -> Placement {
        match self.placement() {
            Placement::OtherScheduler if self.spec.scheduler_name == FARGATE_SCHEDULER => {
                Placement::OtherScheduler
            }
            Placement::New | Placement::OtherScheduler => Placement::Unschedulable,
            placement => placement,
        }
    }

    pub fn named_claims(&self) -> impl Iterator<Item = ObjectName> {
        self.spec
            .volumes
            .iter()
            .filter_map(|it| Some(it.persistent_volume_claim.as_ref()?.claim_name.clone()))
    }

    /// The claims that Kubernetes makes for the ephemeral volumes of the pod named `pod`.
    pub fn ephemeral_claims(&self, pod: &ObjectKey) -> impl Iterator<Item = Claim> {
        self.spec.volumes.iter().filter_map(|volume| {
            let template = &volume.ephemeral.as_ref()?.volume_claim_template;
            Some(
                template
                    .named(ObjectKey::new(pod.namespace.clone(), format!("{}-{}", pod.name, volume.name))),
            )
        })
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).map(String::as_str)
    }

    /// As cluster-autoscaler judges it.
    fn has_local_storage(&self) -> bool {
        let expendable = self.annotation(EXPENDABLE_VOLUMES).unwrap_or_default();
        let is_kept = |volume: &PodVolume| {
            let on_disk = volume.empty_dir.as_ref().is_some_and(|it| it.medium != "Memory");
            (on_disk || volume.host_path.is_some()) && !expendable.split(',').any(|name| name == volume.name)
        };
        self.annotation(SAFE_TO_EVICT) != Some("true") && self.spec.volumes.iter().any(is_kept)
    }

    fn owner(&self) -> PodOwner {
        match self.metadata.controller().map(|owner| owner.kind.as_str()) {
            _ if self.metadata.annotations.contains_key("kubernetes.io/config.mirror") => PodOwner::Node,
            Some("Node") => PodOwner::Node,
            Some("DaemonSet") => PodOwner::DaemonSet,
            Some(_) => PodOwner::Controller,
            None => PodOwner::Nobody,
        }
    }

    fn granted(&self) -> Granted<'_> {
        let resize = Condition::find(&self.status.conditions, "PodResizePending");
        Granted {
            containers: self
                .status
                .container_statuses
                .iter()
                .chain(&self.status.init_container_statuses)
                .collect(),
            resize_is_infeasible: resize.is_some_and(|it| it.reason == "Infeasible"),
        }
    }

    /// On the host's network, every container port is a host port.
    fn host_ports(&self) -> Vec<HostPort> {
        let sidecars = self.spec.init_containers.iter().filter(|init| init.is_sidecar());
        let ports = sidecars.chain(&self.spec.containers).flat_map(|container| &container.ports);
        ports
            .map(|port| HostPort {
                port: if self.spec.host_network { port.container_port } else { port.host_port },
                protocol: port.protocol.clone().unwrap_or_else(|| "TCP".to_owned()),
                address: (!["", "0.0.0.0"].contains(&port.host_ip.as_str())).then(|| port.host_ip.clone()),
            })
            .filter(|host| host.port != 0)
            .collect()
    }
}
