//! A launch: what is asked of EC2, and what it answers.

use std::collections::BTreeMap;

use jiff::Timestamp;
use spotlevel_core::model::{
    CapacityType, ClientToken, Evidence, FailureReason, InstanceId, LaunchSource, LaunchTemplate, Offering,
    PoolName, SubnetId, Tags, TemplateName, TypeName, ZoneName,
    tags::{CLUSTER_TAG, POOL_TAG, is_reserved_tag},
};

use super::{CloudError, Ownership};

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
    pub fn template_name(&self) -> TemplateName {
        self.template.name(&self.template_tags(), self.capacity_type)
    }

    /// The tags that hold for every launch from its template.
    pub fn template_tags(&self) -> Tags {
        let mut tags = self.tags.clone();
        tags.retain(|key, _| !is_reserved_tag(key));
        tags.insert(CLUSTER_TAG.to_owned(), self.template.cluster.to_string());
        tags.extend(self.template.pool.iter().map(|pool| (POOL_TAG.to_owned(), pool.to_string())));
        tags
    }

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
        let missing = self.count.saturating_sub(samples.values().map(|(launched, _)| launched).sum());
        samples
            .into_iter()
            .map(|(name, (launched, failure))| Evidence::Launch {
                offering: self.offering(name),
                source,
                asked: launched + missing,
                launched,
                failure,
            })
            .collect()
    }
}
