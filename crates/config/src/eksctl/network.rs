//! The zones and subnets that a node group is kept to.

use std::collections::{BTreeMap, BTreeSet};

use spotlevel_core::model::{SubnetId, ZoneName};

use crate::{error::Problem, region_of_zone, yaml::Field};

/// What the file says of the whole cluster. It may say nothing.
pub struct Network {
    zones: BTreeSet<ZoneName>,
    private: BTreeMap<String, Subnet>,
    public: BTreeMap<String, Subnet>,
}

#[derive(Clone, Default)]
struct Subnet {
    id: Option<SubnetId>,
    zone: Option<ZoneName>,
}

/// An empty part restricts nothing.
pub struct Placement {
    pub zones: BTreeSet<ZoneName>,
    pub zones_line: u32,
    pub subnets: Vec<SubnetId>,
    pub private: bool,
}

impl Network {
    pub fn read(root: &Field<'_>) -> Result<Self, Problem> {
        let vpc = root.get("vpc");
        vpc.pass_over(&["id", "cidr"]);
        root.pass_over(&["localZones"]);
        Ok(Self {
            zones: root.get("availabilityZones").or_default()?,
            private: subnets(&vpc.get("subnets").get("private"))?,
            public: subnets(&vpc.get("subnets").get("public"))?,
        })
    }

    pub fn placement(&self, group: &Field<'_>) -> Result<Placement, Problem> {
        let private = group.get("privateNetworking").or_default()?;
        let usual = if private { &self.private } else { &self.public };
        let named = group.get("subnets").items()?;
        let subnets: Vec<Subnet> = match named.as_slice() {
            [] => usual.values().cloned().collect(),
            named => named.iter().map(|item| self.subnet(item, usual)).collect::<Result<_, _>>()?,
        };

        let listed = group.get("availabilityZones").or(group.get("localZones"));
        let mut zones: BTreeSet<ZoneName> = listed.or_default()?;
        zones.extend(group.get("localZones").or_default::<Vec<ZoneName>>()?);
        let subnet_zones: Option<BTreeSet<_>> = subnets.iter().map(|it| it.zone.clone()).collect();
        let ids: Option<Vec<_>> = subnets.iter().map(|it| it.id.clone()).collect();
        if !named.is_empty() && ids.is_none() && subnet_zones.is_none() {
            return Err(group.get("subnets").error(
                "subnets are not looked up by cidr; under vpc.subnets, give all of these an id, or all an az",
            ));
        }
        if zones.is_empty() {
            zones = subnet_zones.filter(|it| !it.is_empty()).unwrap_or_else(|| self.zones.clone());
        }
        Ok(Placement { zones, zones_line: listed.line, subnets: ids.unwrap_or_default(), private })
    }

    fn subnet(&self, item: &Field<'_>, usual: &BTreeMap<String, Subnet>) -> Result<Subnet, Problem> {
        let name: String = item.required()?;
        let mut all = usual.iter().chain(&self.private).chain(&self.public);
        match all.find(|(key, it)| **key == name || it.id.as_ref().is_some_and(|id| id.as_str() == name)) {
            Some((_, known)) => Ok(known.clone()),
            None if name.starts_with("subnet-") => Ok(Subnet { id: Some(name.into()), zone: None }),
            None => {
                Err(item
                    .error(format!("`{name}` is not under vpc.subnets in this file; add it, or give its ID")))
            }
        }
    }
}

/// A subnet's key is its zone, or a name of the user's choosing.
fn subnets(field: &Field<'_>) -> Result<BTreeMap<String, Subnet>, Problem> {
    let subnet = |(key, field): (String, Field<'_>)| {
        field.pass_over(&["cidr"]);
        let by_key = region_of_zone(&key).map(|_| key.as_str().into());
        let subnet = Subnet { id: field.get("id").optional()?, zone: field.get("az").optional()?.or(by_key) };
        Ok((key, subnet))
    };
    field.entries()?.into_iter().map(subnet).collect()
}
