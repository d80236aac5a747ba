//! The kinds of object that make up a cluster's state, and the change that each object is to it.

use std::sync::Arc;

use super::objects::{
    BudgetObject, ClaimObject, CsiNodeObject, Named, NodeObject, PodObject, Shared, StorageClassObject,
    VolumeObject, WorkloadObject, parse,
};
use crate::model::{Change, ObjectKey};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Node,
    Pod,
    DaemonSet,
    PodBudget,
    Claim,
    Volume,
    StorageClass,
    CsiNode,
    Namespace,
}

impl Kind {
    pub fn read(self, key: &ObjectKey, json: &str, shared: &mut Shared) -> Result<Change, String> {
        fn some<T>(value: T) -> Option<Arc<T>> {
            Some(Arc::new(value))
        }
        let key = key.clone();
        Ok(match self {
            Self::Node => parse::<NodeObject>(json)?.into_model().into(),
            Self::Pod => Change::Pod(key, parse::<PodObject>(json)?.to_model(shared)?.map(Arc::new)),
            Self::DaemonSet => {
                Change::DaemonSet(key, some(parse::<WorkloadObject>(json)?.into_daemon_set(shared)?))
            }
            Self::PodBudget => Change::PodBudget(key, some(parse::<BudgetObject>(json)?.to_model())),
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
        })
    }
}
