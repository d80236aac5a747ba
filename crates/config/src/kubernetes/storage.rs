//! Claims, volumes, storage classes and CSINodes.

use serde::{Deserialize, de::IgnoredAny};
use spotlevel_core::model::{
    Claim, DriverName, EBS_DRIVER, NodeDrivers, ObjectKey, Requirement, Selector, StorageClass, Volume,
    labels,
};

use super::{
    Metadata,
    selectors::{NodeSelector, NodeTerm},
};

/// Kubernetes hands volumes of its former built-in EBS plugin to the CSI driver.
const BUILT_IN_EBS: &str = "kubernetes.io/aws-ebs";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClaimObject {
    pub metadata: Metadata,
    spec: ClaimSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSpec {
    volume_name: String,
    storage_class_name: Option<String>,
}

impl ClaimObject {
    pub fn to_model(&self) -> Claim {
        self.named(self.metadata.key())
    }

    /// The claim made from this one as a template.
    pub fn named(&self, key: ObjectKey) -> Claim {
        let annotated = self.metadata.annotations.get("volume.beta.kubernetes.io/storage-class");
        Claim {
            key,
            volume: (!self.spec.volume_name.is_empty()).then(|| self.spec.volume_name.as_str().into()),
            storage_class: annotated
                .or(self.spec.storage_class_name.as_ref())
                .map(|name| name.as_str().into()),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct VolumeObject {
    metadata: Metadata,
    spec: VolumeSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeSpec {
    csi: Option<CsiSource>,
    aws_elastic_block_store: Option<IgnoredAny>,
    node_affinity: VolumeAffinity,
}

#[derive(Deserialize)]
struct CsiSource {
    driver: DriverName,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct VolumeAffinity {
    required: NodeSelector,
}

impl VolumeObject {
    pub fn into_model(self) -> Volume {
        let Self { metadata, spec } = self;
        let mut node_affinity = spec.node_affinity.required.alternatives();
        // Older volumes give their zones only in a label, joined by two underscores.
        let labelled = metadata.labels.iter().find(|(key, _)| labels::canonical(key) == labels::ZONE);
        if let Some((_, zones)) = labelled.filter(|_| node_affinity.is_empty()) {
            node_affinity.push(Selector(vec![Requirement::one_of(labels::ZONE, zones.split("__"))]));
        }
        let built_in = spec.aws_elastic_block_store.map(|_| EBS_DRIVER.into());
        Volume {
            name: metadata.name.into(),
            driver: spec.csi.map(|csi| csi.driver).or(built_in),
            node_affinity,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StorageClassObject {
    metadata: Metadata,
    provisioner: String,
    volume_binding_mode: String,
    allowed_topologies: Vec<NodeTerm>,
}

impl StorageClassObject {
    pub fn into_model(self) -> StorageClass {
        let marks = [
            "storageclass.kubernetes.io/is-default-class",
            "storageclass.beta.kubernetes.io/is-default-class",
        ];
        StorageClass {
            is_default: marks
                .iter()
                .any(|key| self.metadata.annotations.get(*key).is_some_and(|it| it == "true")),
            name: self.metadata.name.into(),
            driver: if self.provisioner == BUILT_IN_EBS {
                EBS_DRIVER.into()
            } else {
                self.provisioner.into()
            },
            waits_for_pod: self.volume_binding_mode == "WaitForFirstConsumer",
            allowed_topologies: self.allowed_topologies.iter().map(NodeTerm::to_model).collect(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CsiNodeObject {
    metadata: Metadata,
    spec: CsiNodeSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CsiNodeSpec {
    drivers: Vec<CsiDriver>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CsiDriver {
    name: DriverName,
    allocatable: AttachLimit,
}

#[derive(Default, Deserialize)]
struct AttachLimit {
    count: Option<u32>,
}

impl CsiNodeObject {
    pub fn into_model(self) -> NodeDrivers {
        NodeDrivers {
            node: self.metadata.name.into(),
            attach_limits: self.spec.drivers.into_iter().map(|it| (it.name, it.allocatable.count)).collect(),
        }
    }
}
