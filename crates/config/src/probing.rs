//! What the `probes` section means together with the pool files.

use itertools::Itertools;
use spotlevel_core::model::{ImageId, ImageTerm, NodeClass, ResourceTerm};

use crate::{Config, Resource, check_region_name, profile::check_target, regions::MOST_OTHER_REGIONS};

const MOST_INSTANCES: u32 = 20;

/// Only the network and the tags of a node's class: with no role and no cluster details, a probe cannot join.
pub fn probe_classes(config: &Config) -> Vec<NodeClass> {
    let launch = &config.settings.probes.launch;
    let terms = |resources: &[Resource]| resources.iter().map(|it| it.0.clone()).collect_vec();
    let by_id = |id: &ImageId| ImageTerm::Search {
        term: ResourceTerm { id: Some(id.to_string()), ..ResourceTerm::default() },
        owner: None,
    };
    let own = NodeClass {
        name: "probes".into(),
        images: if launch.images.is_empty() {
            vec![ImageTerm::Minimal]
        } else {
            launch.images.iter().map(by_id).collect()
        },
        subnets: terms(&launch.subnets),
        security_groups: terms(&launch.security_groups),
        ..NodeClass::default()
    };
    if !own.subnets.is_empty() {
        return vec![own];
    }
    let of_pools = config.pools.iter().filter_map(|pool| pool.class.as_ref());
    let classes = of_pools.chain(config.classes.values()).unique_by(|class| &class.name);
    classes
        .filter(|class| {
            !class.subnets.is_empty() && launch.node_class.as_ref().is_none_or(|it| *it == class.name)
        })
        .map(|class| NodeClass {
            name: class.name.clone(),
            subnets: class.subnets.clone(),
            security_groups: if own.security_groups.is_empty() {
                &class.security_groups
            } else {
                &own.security_groups
            }
            .clone(),
            tags: class.tags.clone(),
            ..own.clone()
        })
        .collect()
}

/// The rules that span several keys. An error gives the cause and the fix.
pub fn check_probes(config: &Config) -> Result<(), String> {
    let settings = &config.settings;
    let (probes, launch) = (&settings.probes, &settings.probes.launch);
    if !(0.0..f64::INFINITY).contains(&launch.daily_budget_usd.0) {
        return Err("probes.launch.dailyBudgetUsd must be a number of dollars, 0 or more".to_owned());
    }
    if !(1..=MOST_INSTANCES).contains(&launch.instances) {
        return Err(format!("probes.launch.instances must be from 1 to {MOST_INSTANCES}"));
    }
    probes.target_vcpus.map(check_target).transpose().map_err(|cause| format!("probes.{cause}"))?;
    probes
        .regions
        .iter()
        .try_for_each(check_region_name)
        .map_err(|cause| format!("probes.regions is wrong: {cause}"))?;
    if probes.regions.len() > MOST_OTHER_REGIONS {
        return Err(format!("probes.regions lists too many regions; the most is {MOST_OTHER_REGIONS}"));
    }
    // The cluster's classes are not known yet. The prober reports it if none of them gives a subnet.
    let has_all_classes = !settings.reads_cluster_pools();
    if let Some(name) =
        launch.node_class.as_ref().filter(|name| has_all_classes && !config.classes.contains_key(*name))
    {
        return Err(format!(
            "probes.launch.nodeClass is `{name}`, but no file under `pools` defines that class"
        ));
    }
    if (probes.benchmark.enabled || probes.benchmark.pod.enabled) && config.performance.is_imported() {
        return Err(
            "probes.benchmark measures on another scale than the table under hardware.results; keep one of \
                    the two"
                .to_owned(),
        );
    }
    if !probes.costs_money() {
        return Ok(());
    }
    if probes.benchmark.enabled && probes.benchmark.binaries.is_empty() {
        return Err(
            "benchmark probes need probes.benchmark.binaries; give a url and a sha256 for arm64, amd64 \
                    or both"
                .to_owned(),
        );
    }
    if settings.cluster.name.is_none() {
        return Err(
            "probes that launch instances need cluster.name, which tags them as spotlevel's".to_owned()
        );
    }
    if has_all_classes && probe_classes(config).is_empty() {
        return Err(
            "probes that launch instances need subnets; set probes.launch.subnets, or add a node class \
                    to the files under `pools`"
                .to_owned(),
        );
    }
    if settings.state.file.is_none() && settings.state.config_map.is_none() {
        return Err(
            "probes that launch instances need `state`, or each restart would spend the daily budget again; \
                    set state.file or state.configMap"
                .to_owned(),
        );
    }
    Ok(())
}
