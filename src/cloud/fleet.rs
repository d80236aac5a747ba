//! A launch: what is asked of EC2, and what it answers.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{CloudError, Ownership};
use crate::model::{
    CapacityType, ClientToken, ClusterName, Disk, Evidence, FailureReason, ImageId, InstanceId, LaunchSource,
    MetadataOptions, Offering, PoolName, SecurityGroupId, SubnetId, Tags, TemplateName, TypeName, ZoneName,
};

/// Instances always end when they power off, and their disks go with them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct LaunchTemplate {
    pub cluster: ClusterName,
    pub pool: Option<PoolName>,
    pub image: ImageId,
    pub security_groups: Vec<SecurityGroupId>,
    pub instance_profile: Option<String>,
    /// Plain text.
    pub user_data: String,
    pub disks: Vec<Disk>,
    pub metadata: MetadataOptions,
    pub public_ip: Option<bool>,
    pub detailed_monitoring: bool,
}

impl LaunchTemplate {
    /// Made from the content, so that no retry or restart can create a second copy.
    pub fn name(&self) -> TemplateName {
        let content = serde_json::to_vec(self).expect("plain data always serialises");
        format!("spotlevel-{}", hex::encode(&Sha256::digest(content)[..16])).into()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredTemplate {
    pub name: TemplateName,
    pub pool: Option<PoolName>,
    pub created: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FleetRequest {
    pub token: ClientToken,
    pub template: LaunchTemplate,
    pub zone: ZoneName,
    pub subnet: SubnetId,
    pub capacity_type: CapacityType,
    /// Best first. EC2 picks among them.
    pub types: Vec<TypeName>,
    pub count: u32,
    pub ownership: Ownership,
    /// The user's own. They cannot override those of `ownership`.
    pub tags: Tags,
}

/// Both lists can be filled at once. A type in neither was not tried.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FleetReply {
    pub launched: Vec<(InstanceId, TypeName)>,
    pub refused: Vec<Refusal>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// `None` where EC2 did not say.
    pub instance_type: Option<TypeName>,
    pub error: CloudError,
}

impl FleetRequest {
    pub fn offering(&self, instance_type: &TypeName) -> Offering {
        Offering {
            zone: self.zone.clone(),
            instance_type: instance_type.clone(),
            capacity_type: self.capacity_type,
        }
    }

    /// One sample for each offering that the outcome names. An error that names none counts against the first choice.
    pub fn evidence(&self, outcome: &Result<FleetReply, CloudError>, source: LaunchSource) -> Vec<Evidence> {
        let mut samples: BTreeMap<&TypeName, (u32, Option<FailureReason>)> = BTreeMap::new();
        let failures: Vec<(Option<&TypeName>, FailureReason)> = match outcome {
            Ok(reply) => {
                reply.refused.iter().map(|it| (it.instance_type.as_ref(), it.error.reason)).collect()
            }
            Err(error) => vec![(None, error.reason)],
        };
        for (_, instance_type) in outcome.iter().flat_map(|reply| &reply.launched) {
            samples.entry(instance_type).or_default().0 += 1;
        }
        for (named, reason) in failures {
            if let Some(instance_type) = named.or(self.types.first()) {
                samples.entry(instance_type).or_default().1.get_or_insert(reason);
            }
        }
        samples
            .into_iter()
            .map(|(name, (launched, failure))| Evidence::Launch {
                offering: self.offering(name),
                source,
                launched,
                failure,
            })
            .collect()
    }
}
