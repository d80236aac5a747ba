//! What a config means in the regions of `probes.regions`.

use std::{collections::BTreeMap, sync::Arc};

use spotlevel_core::model::{
    RegionName,
    labels::{self, Origin},
};

use crate::{Config, region_of_zone};

/// Keeps the learned state inside a ConfigMap's 1 MiB.
pub const MOST_OTHER_REGIONS: usize = 10;

/// Goes by the name's form alone, so that a region that AWS opens later passes too.
pub fn check_region_name(name: &RegionName) -> Result<(), String> {
    let is_plain = name.as_str().chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    let ends_in_number = name.as_str().rsplit('-').next().is_some_and(|it| it.parse::<u8>().is_ok());
    if is_plain && ends_in_number && name.as_str().split('-').count() >= 3 {
        return Ok(());
    }
    Err(match region_of_zone(name.as_str()) {
        Some(region) => format!("{name:?} is a zone; its region is {region}"),
        None => format!("{name:?} is not a region's name; write one like eu-south-1"),
    })
}

impl Config {
    /// Those of `probes.regions`, which may list the cluster's own as well.
    pub fn other_regions(&self, home: &RegionName) -> Vec<RegionName> {
        self.settings.probes.regions.iter().filter(|region| *region != home).cloned().collect()
    }

    /// The pools' types, in every zone. The cluster, its node classes and its benchmarks stay at home.
    pub fn for_other_region(&self) -> Self {
        let mut config = Self { classes: BTreeMap::new(), ..self.clone() };
        for pool in config.pools.iter_mut().map(Arc::make_mut) {
            pool.requirements.retain(|it| labels::origin(&it.key) != Origin::Zone);
            pool.class = None;
        }
        let settings = &mut config.settings;
        settings.cluster.zones.clear();
        settings.cluster.observe = false;
        settings.provisioner.enabled = false;
        settings.cloudwatch.enabled = false;
        settings.probes.benchmark.enabled = false;
        config
    }
}
