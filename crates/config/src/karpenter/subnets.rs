//! The subnets of an EC2NodeClass, or of EKS Auto Mode's NodeClass, which writes them alike.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;
use spotlevel_core::model::{ResourceTerm, ZoneId, ZoneName};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClassSubnets {
    pub terms: Vec<ResourceTerm>,
    /// Where the class's controller found subnets, by its status. `None` until it has reported some.
    pub zones: Option<BTreeSet<ZoneName>>,
    pub zone_ids: BTreeMap<ZoneName, ZoneId>,
}

impl ClassSubnets {
    pub fn of(class: &Value) -> Self {
        let reported = class["status"]["subnets"].as_array().into_iter().flatten();
        let zones: Option<BTreeSet<_>> =
            reported.clone().map(|it| it["zone"].as_str().map(ZoneName::from)).collect();
        Self {
            terms: Vec::deserialize(&class["spec"]["subnetSelectorTerms"]).unwrap_or_default(),
            zones: zones.filter(|zones| !zones.is_empty()),
            zone_ids: reported
                .filter_map(|it| Some((it["zone"].as_str()?.into(), it["zoneID"].as_str()?.into())))
                .collect(),
        }
    }
}
