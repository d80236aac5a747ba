//! The kinds of object that make up a cluster's state, and the change that each object is to it.

use std::sync::{Arc, LazyLock};

use itertools::Itertools;
use serde_json::{Value, json};
use spotlevel_core::model::{
    Brake, Brakes, Change, ObjectKey, Pause, Placement, Pod, PodSpec, Pool, PoolObjectKey, PoolObjectKind,
};

use super::{
    BudgetObject, ClaimObject, ConfigMapObject, CsiNodeObject, Named, NodeClaimObject, NodeObject, PodObject,
    Shared, StorageClassObject, VolumeObject, WorkloadObject, autoscaler::AutoscalerObject,
    node_claim::EventObject, parse, vpc_cni,
};
use crate::{WatchScope, karpenter_pool};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Node,
    Pod,
    DaemonSet,
    PodBudget,
    Autoscaler,
    Claim,
    Volume,
    StorageClass,
    CsiNode,
    Namespace,
    KarpenterPool,
    NodeClass,
    AutoModeClass,
    NodeOverlay,
    NodeClaim,
    CapacityError,
    Brakes,
}

impl Kind {
    /// What the cluster's pools are made from.
    pub const OF_POOLS: &[Self] =
        &[Self::KarpenterPool, Self::NodeClass, Self::AutoModeClass, Self::NodeOverlay];
    const OF_CLAIMS: &[Self] = &[Self::NodeClaim, Self::CapacityError];

    pub fn in_scope(scope: WatchScope) -> &'static [Self] {
        fn with(scope: WatchScope, more: &[Kind]) -> Vec<Kind> {
            Kind::in_scope(scope).iter().chain(more).copied().unique().collect()
        }
        match scope {
            WatchScope::Brakes => &[Self::Brakes],
            WatchScope::Nodes => &[Self::Node, Self::Brakes],
            WatchScope::Pools => &[
                Self::Node,
                Self::KarpenterPool,
                Self::NodeClass,
                Self::AutoModeClass,
                Self::NodeOverlay,
                Self::Brakes,
            ],
            WatchScope::EverythingWithPools => {
                static KINDS: LazyLock<Vec<Kind>> =
                    LazyLock::new(|| with(WatchScope::Everything, Kind::OF_POOLS));
                &KINDS
            }
            WatchScope::Steering => {
                static KINDS: LazyLock<Vec<Kind>> =
                    LazyLock::new(|| with(WatchScope::Pools, Kind::OF_CLAIMS));
                &KINDS
            }
            WatchScope::SteeringWithPods => {
                // Autoscalers bear only on the choice of types, which is Karpenter's.
                static KINDS: LazyLock<Vec<Kind>> = LazyLock::new(|| {
                    let all = with(WatchScope::EverythingWithPools, Kind::OF_CLAIMS);
                    all.into_iter().filter(|kind| *kind != Kind::Autoscaler).collect()
                });
                &KINDS
            }
            WatchScope::Everything => &[
                Self::Node,
                Self::Pod,
                Self::DaemonSet,
                Self::PodBudget,
                Self::Autoscaler,
                Self::Claim,
                Self::Volume,
                Self::StorageClass,
                Self::CsiNode,
                Self::Namespace,
                Self::KarpenterPool,
                Self::Brakes,
            ],
        }
    }

    pub fn of(change: &Change) -> Self {
        match change {
            Change::Node(..) => Self::Node,
            Change::Pod(..) => Self::Pod,
            Change::DaemonSet(..) => Self::DaemonSet,
            Change::PodBudget(..) => Self::PodBudget,
            Change::Autoscaler(..) => Self::Autoscaler,
            Change::Claim(..) => Self::Claim,
            Change::Volume(..) => Self::Volume,
            Change::StorageClass(..) => Self::StorageClass,
            Change::NodeDrivers(..) => Self::CsiNode,
            Change::Namespace(..) => Self::Namespace,
            Change::KarpenterPool(..) => Self::KarpenterPool,
            Change::PoolObject(key, _) => match key.kind {
                PoolObjectKind::NodePool => Self::KarpenterPool,
                PoolObjectKind::Ec2NodeClass => Self::NodeClass,
                PoolObjectKind::AutoModeClass => Self::AutoModeClass,
                PoolObjectKind::NodeOverlay => Self::NodeOverlay,
            },
            Change::NodeClaim(..) => Self::NodeClaim,
            Change::CapacityError(..) => Self::CapacityError,
            Change::Brakes(_) => Self::Brakes,
        }
    }

    /// Whether it takes a CRD, without which a cluster simply has none.
    pub fn is_custom(self) -> bool {
        Self::OF_POOLS.contains(&self) || self == Self::NodeClaim
    }

    /// A NodePool is two changes: what Karpenter may launch, which [`Self::read`] gives, and this, the pool's definition.
    pub fn definition(self, key: &ObjectKey, json: Option<&str>) -> Option<Change> {
        (self == Self::KarpenterPool).then(|| {
            let object = json.and_then(|json| parse::<Value>(json).ok());
            let object = object.filter(|it| it["metadata"]["deletionTimestamp"].is_null());
            pool_object(PoolObjectKind::NodePool, key, object)
        })
    }

    pub fn plural(self) -> &'static str {
        match self {
            Self::Node => "Nodes",
            Self::Pod => "pods",
            Self::DaemonSet => "DaemonSets",
            Self::PodBudget => "PodDisruptionBudgets",
            Self::Autoscaler => "HorizontalPodAutoscalers",
            Self::Claim => "PersistentVolumeClaims",
            Self::Volume => "PersistentVolumes",
            Self::StorageClass => "StorageClasses",
            Self::CsiNode => "CSINodes",
            Self::Namespace => "Namespaces",
            Self::KarpenterPool => "Karpenter's NodePools",
            Self::NodeClass => "EC2NodeClasses",
            Self::AutoModeClass => "EKS Auto Mode's NodeClasses",
            Self::NodeOverlay => "NodeOverlays",
            Self::NodeClaim => "NodeClaims",
            Self::CapacityError => "Karpenter's capacity errors",
            Self::Brakes => "the brakes",
        }
    }

    pub fn read(self, key: &ObjectKey, json: &str, shared: &mut Shared) -> Result<Change, String> {
        fn some<T>(value: T) -> Option<Arc<T>> {
            Some(Arc::new(value))
        }
        let key = key.clone();
        Ok(match self {
            Self::Node => parse::<NodeObject>(json)?.into_model().into(),
            Self::Pod => Change::Pod(key, parse::<PodObject>(json)?.to_model(shared)?.map(Arc::new)),
            Self::DaemonSet => {
                let mut daemon_set = parse::<WorkloadObject>(json)?.into_daemon_set(shared)?;
                if key.name.as_str() == vpc_cni::DAEMON_SET {
                    daemon_set.vpc_cni = vpc_cni::read(&parse(json)?);
                }
                Change::DaemonSet(key, some(daemon_set))
            }
            Self::PodBudget => Change::PodBudget(key, some(parse::<BudgetObject>(json)?.to_model())),
            Self::Autoscaler => Change::Autoscaler(
                key,
                parse::<AutoscalerObject>(json)?.workload_that_follows_cpu().map(Arc::new),
            ),
            Self::Claim => Change::Claim(key, some(parse::<ClaimObject>(json)?.to_model())),
            Self::Volume => Change::Volume(key.name, some(parse::<VolumeObject>(json)?.into_model())),
            Self::StorageClass => {
                Change::StorageClass(key.name, some(parse::<StorageClassObject>(json)?.into_model()))
            }
            Self::CsiNode => Change::NodeDrivers(
                key.name.as_str().into(),
                some(parse::<CsiNodeObject>(json)?.into_model()),
            ),
            Self::Namespace => Change::Namespace(
                key.name.as_str().into(),
                some(parse::<Named>(json)?.metadata.into_namespace_labels()),
            ),
            Self::KarpenterPool => {
                let object: Value = parse(json)?;
                if !object["metadata"]["deletionTimestamp"].is_null() {
                    return Ok(self.gone(key));
                }
                let pool = karpenter_pool(&object).map_err(|error| error.to_string())?;
                Change::KarpenterPool(key.name.as_str().into(), some(pool))
            }
            Self::NodeClass => pool_object(PoolObjectKind::Ec2NodeClass, &key, Some(parse(json)?)),
            Self::AutoModeClass => pool_object(PoolObjectKind::AutoModeClass, &key, Some(parse(json)?)),
            Self::NodeOverlay => pool_object(PoolObjectKind::NodeOverlay, &key, Some(parse(json)?)),
            Self::NodeClaim => {
                Change::NodeClaim(key.name, some(parse::<NodeClaimObject>(json)?.into_model()?))
            }
            Self::CapacityError => Change::CapacityError(key, some(parse::<EventObject>(json)?.into_model())),
            Self::Brakes => {
                Change::Brakes(parse_brakes(&parse::<ConfigMapObject>(json)?.into_stored().value)?)
            }
        })
    }

    /// The careful reading of an object that cannot be understood, for the kinds that have one.
    pub fn unreadable(self, key: &ObjectKey, json: &str) -> Option<Change> {
        Some(match self {
            // It causes no launch, and its node is not taken for empty.
            Self::Pod => {
                let object: Value = parse(json).unwrap_or_default();
                let node = object["spec"]["nodeName"].as_str();
                Change::from(Pod {
                    key: key.clone(),
                    uid: object["metadata"]["uid"].as_str().unwrap_or_default().into(),
                    spec: Arc::new(PodSpec { do_not_disrupt: true, ..PodSpec::default() }),
                    placement: node.map_or(Placement::OtherScheduler, |node| Placement::Bound(node.into())),
                    ..Pod::default()
                })
            }
            // Karpenter may still launch for it, so it counts as a pool with no constraints.
            Self::KarpenterPool => {
                let pool = Pool { name: key.name.as_str().into(), ..Pool::default() };
                Change::KarpenterPool(pool.name.clone(), Some(Arc::new(pool)))
            }
            // No speed is bought for its workload.
            Self::Autoscaler => Change::Autoscaler(key.clone(), None),
            // Someone meant to stop something.
            Self::Brakes => Change::Brakes(Brake::pause(Pause::All).into()),
            _ => return None,
        })
    }

    pub fn gone(self, key: ObjectKey) -> Change {
        match self {
            Self::Node => Change::Node(key.name.as_str().into(), None),
            Self::Pod => Change::Pod(key, None),
            Self::DaemonSet => Change::DaemonSet(key, None),
            Self::PodBudget => Change::PodBudget(key, None),
            Self::Autoscaler => Change::Autoscaler(key, None),
            Self::Claim => Change::Claim(key, None),
            Self::Volume => Change::Volume(key.name, None),
            Self::StorageClass => Change::StorageClass(key.name, None),
            Self::CsiNode => Change::NodeDrivers(key.name.as_str().into(), None),
            Self::Namespace => Change::Namespace(key.name.as_str().into(), None),
            Self::KarpenterPool => Change::KarpenterPool(key.name.as_str().into(), None),
            Self::NodeClass => pool_object(PoolObjectKind::Ec2NodeClass, &key, None),
            Self::AutoModeClass => pool_object(PoolObjectKind::AutoModeClass, &key, None),
            Self::NodeOverlay => pool_object(PoolObjectKind::NodeOverlay, &key, None),
            Self::NodeClaim => Change::NodeClaim(key.name, None),
            Self::CapacityError => Change::CapacityError(key, None),
            Self::Brakes => Change::Brakes(Brakes::default()),
        }
    }
}

/// Keeps only what defines a pool, since the rest changes with every node.
fn pool_object(kind: PoolObjectKind, key: &ObjectKey, object: Option<Value>) -> Change {
    let essentials = |it: Value| {
        Arc::new(json!({
            "apiVersion": it["apiVersion"],
            "kind": kind,
            "metadata": {"name": key.name, "annotations": it["metadata"]["annotations"]},
            "spec": it["spec"],
            "status": {"subnets": it["status"]["subnets"]},
        }))
    };
    Change::PoolObject(PoolObjectKey { kind, name: key.name.clone() }, object.map(essentials))
}

/// An empty document is no brakes.
pub fn parse_brakes(document: &str) -> Result<Brakes, String> {
    if document.trim().is_empty() { Ok(Brakes::default()) } else { parse(document) }
}
