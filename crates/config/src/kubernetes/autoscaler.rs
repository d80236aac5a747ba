//! HorizontalPodAutoscalers, of `autoscaling/v1` and `v2`.

use serde::Deserialize;
use spotlevel_core::model::{ObjectKey, ObjectName};

use super::Metadata;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AutoscalerObject {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    scale_target_ref: Reference,
    min_replicas: Option<u32>,
    max_replicas: u32,
    /// With none, it scales on CPU.
    metrics: Vec<Metric>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metric {
    resource: Option<Reference>,
    container_resource: Option<Reference>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    name: ObjectName,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    desired_replicas: u32,
}

impl AutoscalerObject {
    /// Its workload, if faster vCPUs would make that smaller: CPU alone decides, and it is above its minimum.
    pub fn workload_that_follows_cpu(self) -> Option<ObjectKey> {
        let Self { metadata, spec, status } = self;
        let is_cpu = |it: &Metric| {
            it.resource.iter().chain(&it.container_resource).any(|it| it.name.as_str() == "cpu")
        };
        // A manifest has no status yet.
        let replicas = if status.desired_replicas > 0 { status.desired_replicas } else { spec.max_replicas };
        (spec.metrics.iter().all(is_cpu) && replicas > spec.min_replicas.unwrap_or(1))
            .then(|| ObjectKey::new(metadata.key().namespace, spec.scale_target_ref.name))
    }
}
