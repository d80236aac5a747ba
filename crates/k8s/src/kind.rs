//! How each watched kind is asked for.

use spotlevel_config::{ControlNamespace, kubernetes::Kind};
use spotlevel_engine::cluster::BRAKES_CONFIG_MAP;

use super::resource::{self, Right, Verb};

pub fn right(kind: Kind, verb: Verb, namespace: &ControlNamespace) -> Right {
    match kind {
        Kind::Node => resource::NODES.to(verb),
        Kind::Pod => resource::PODS.to(verb),
        Kind::DaemonSet => resource::DAEMON_SETS.to(verb),
        Kind::PodBudget => resource::POD_BUDGETS.to(verb),
        Kind::Autoscaler => resource::AUTOSCALERS.to(verb),
        Kind::Claim => resource::CLAIMS.to(verb),
        Kind::Volume => resource::VOLUMES.to(verb),
        Kind::StorageClass => resource::STORAGE_CLASSES.to(verb),
        Kind::CsiNode => resource::CSI_NODES.to(verb),
        Kind::Namespace => resource::NAMESPACES.to(verb),
        Kind::KarpenterPool => resource::NODE_POOLS.to(verb),
        Kind::NodeClass => resource::NODE_CLASSES.to(verb),
        Kind::AutoModeClass => resource::AUTO_MODE_CLASSES.to(verb),
        Kind::NodeOverlay => resource::NODE_OVERLAYS.to(verb),
        Kind::NodeClaim => resource::NODE_CLAIMS.to(verb),
        // The Events of an object that has no namespace are kept in this one.
        Kind::CapacityError => resource::EVENTS.to(verb).within(&"default".into()),
        Kind::Brakes => resource::CONFIG_MAPS.to(verb).on(&namespace.key(BRAKES_CONFIG_MAP)),
    }
}

/// Leaves out what the model has no place for. RBAC reads a selector of one name as that name.
pub fn field_selector(kind: Kind) -> Option<String> {
    match kind {
        Kind::Pod => Some("status.phase!=Succeeded,status.phase!=Failed".to_owned()),
        Kind::CapacityError => Some("reason=InsufficientCapacityError".to_owned()),
        Kind::Brakes => Some(format!("metadata.name={BRAKES_CONFIG_MAP}")),
        _ => None,
    }
}
