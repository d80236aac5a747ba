//! The Lease that picks the leader.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use spotlevel_config::kubernetes::Metadata;
use spotlevel_core::model::{ReplicaName, Stored};
use spotlevel_engine::cluster::Lease;

const PROVISIONS: &str = "spotlevel/provisions";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LeaseObject {
    metadata: Metadata,
    spec: LeaseSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LeaseSpec {
    holder_identity: Option<ReplicaName>,
    lease_duration_seconds: u64,
    renew_time: Timestamp,
}

impl LeaseObject {
    pub fn holding(lease: &Lease) -> Value {
        let metadata = json!({"annotations": {PROVISIONS: lease.provisions.to_string()}});
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": {
            "holderIdentity": lease.holder,
            // Rounded up, so that a follower never takes over early.
            "leaseDurationSeconds": lease.duration.as_millis().div_ceil(1000).clamp(1, i32::MAX as u128) as u32,
            // Kubernetes wants exactly six decimals.
            "renewTime": format!("{:.6}", lease.renewed),
        }})
    }

    pub fn into_stored(self) -> Stored<Lease> {
        let lease = Lease {
            holder: self.spec.holder_identity.filter(|name| !name.as_str().is_empty()),
            duration: Duration::from_secs(self.spec.lease_duration_seconds),
            renewed: self.spec.renew_time,
            provisions: self.metadata.annotations.get(PROVISIONS).is_some_and(|value| value == "true"),
        };
        Stored { value: lease, revision: self.metadata.resource_version }
    }
}
