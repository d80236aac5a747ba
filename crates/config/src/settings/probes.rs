//! The `probes` section of spotlevel.yaml.

use std::{collections::BTreeSet, fmt, path::PathBuf, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use spotlevel_core::model::{ClassName, ImageId, RegionName, ResourceTerm, Usd, duration};

use super::BenchmarkSettings;

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ProbeSettings {
    pub profiles: Vec<PathBuf>,
    /// More regions to probe. No node is ever launched in them.
    pub regions: BTreeSet<RegionName>,
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub score_interval: Duration,
    /// Distinct score queries. Zero turns scores off.
    pub max_score_queries: usize,
    /// The scale at which derived and built-in profiles are scored.
    pub target_vcpus: Option<u32>,
    pub launch: LaunchProbeSettings,
    pub benchmark: BenchmarkSettings,
    /// No key sets this. It is off only in the simulator's blind policy.
    #[serde(skip)]
    pub marks_at_risk: bool,
}

impl Default for ProbeSettings {
    fn default() -> Self {
        Self {
            profiles: Vec::new(),
            regions: BTreeSet::new(),
            score_interval: Duration::from_secs(300),
            max_score_queries: 10,
            target_vcpus: None,
            launch: LaunchProbeSettings::default(),
            benchmark: BenchmarkSettings::default(),
            marks_at_risk: true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct LaunchProbeSettings {
    pub enabled: bool,
    #[serde(with = "duration")]
    #[schemars(with = "String")]
    pub interval: Duration,
    /// Benchmark probes share it, and the network below.
    pub daily_budget_usd: Usd,
    /// For each probe. A depth probe asks for at least two.
    pub instances: u32,
    /// Lends its subnets, security groups and tags. By default, the pools' classes do.
    pub node_class: Option<ClassName>,
    /// Used in place of any node class.
    pub subnets: Vec<Resource>,
    pub security_groups: Vec<Resource>,
    /// One for each architecture, in place of minimal Amazon Linux.
    pub images: Vec<ImageId>,
}

impl Default for LaunchProbeSettings {
    fn default() -> Self {
        Self {
            enabled: false,
            interval: Duration::from_secs(600),
            daily_budget_usd: Usd(5.0),
            instances: 1,
            node_class: None,
            subnets: Vec::new(),
            security_groups: Vec::new(),
            images: Vec::new(),
        }
    }
}

impl ProbeSettings {
    pub fn costs_money(&self) -> bool {
        self.launch.enabled || self.benchmark.enabled
    }
}

/// Written as an ID, or as a selector term like a node class's.
#[derive(Clone, Debug, PartialEq, JsonSchema)]
pub struct Resource(#[schemars(extend("type" = ["object", "string"]))] pub ResourceTerm);

impl<'de> Deserialize<'de> for Resource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct IdOrTerm;

        impl<'de> de::Visitor<'de> for IdOrTerm {
            type Value = ResourceTerm;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an ID, or a mapping with `id`, `name` or `tags`")
            }

            fn visit_str<E: de::Error>(self, id: &str) -> Result<ResourceTerm, E> {
                Ok(ResourceTerm { id: Some(id.to_owned()), ..ResourceTerm::default() })
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<ResourceTerm, A::Error> {
                ResourceTerm::deserialize(de::value::MapAccessDeserializer::new(map))
            }
        }

        match deserializer.deserialize_any(IdOrTerm)? {
            term if term == ResourceTerm::default() => {
                Err(de::Error::custom("an empty term would match everything; give `id`, `name` or `tags`"))
            }
            term => Ok(Self(term)),
        }
    }
}
