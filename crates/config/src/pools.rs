//! Joins pools to their node classes, once every file has been read.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use spotlevel_core::{
    catalogue::embedded_regions,
    model::{
        Arch, Change, ClassName, ImageFamily, Kubelet, NodeClass, Operator, Pool, PoolName, PoolObjectKey,
        RefusedField, RegionName, Requirement, labels,
    },
};

use super::{
    ConfigError, Inputs, WINDOWS,
    eksctl::{ClusterConfig, NodeGroup},
    error::Place,
    karpenter::{self, ClassSubnets, NodeOverlay, NodePool, WrittenClass},
    limits::{MOST_KEPT_NODES, MOST_POOLS},
    places::Written,
    region_of_zone, user_data,
};
use crate::unhonoured::UNREAD_USER_DATA;

#[derive(Default)]
pub struct Definitions {
    pub node_pools: Vec<(Place, NodePool)>,
    pub classes: Vec<(Place, WrittenClass)>,
    pub clusters: Vec<(Place, ClusterConfig)>,
    /// By name. As with `kubectl apply`, a later one replaces an earlier one.
    pub overlays: BTreeMap<String, NodeOverlay>,
    /// Of each class, EKS Auto Mode's too.
    pub subnets: BTreeMap<PoolObjectKey, ClassSubnets>,
}

type Classes = BTreeMap<ClassName, WrittenClass>;

impl Definitions {
    pub fn link(self, inputs: &mut Inputs) -> Result<(), ConfigError> {
        let written = distinct_classes(self.classes)?;
        inputs.classes =
            written.iter().map(|(name, it)| (name.clone(), Arc::new(it.class.clone()))).collect();
        for (place, NodePool { mut pool, class, kubelet, requirement_lines, manifest }) in self.node_pools {
            let base = class.and_then(|name| written.get(&name));
            pool.refused_fields.extend(base.iter().flat_map(|it| it.refused_fields.clone()));
            pool.class = base.map(|it| &inputs.classes[&it.class.name]).map(|class| match kubelet {
                None => class.clone(),
                Some(kubelet) => {
                    let kubelet =
                        Kubelet { reserved_interfaces: class.kubelet.reserved_interfaces, ..kubelet };
                    Arc::new(NodeClass { kubelet, ..NodeClass::clone(class) })
                }
            });
            if let Some(limit) = pool.own_cpu_limit.filter(|_| karpenter::is_stopped(&manifest)) {
                pool.limits.insert("cpu".into(), limit);
            }
            let subnets = self.subnets.get(&karpenter::class_key(&manifest)).cloned().unwrap_or_default();
            add_pool(inputs, pool, Written { place, requirement_lines, manifest: Some(manifest), subnets })?;
        }
        for (file, ClusterConfig { region, groups }) in self.clusters {
            inputs.region = inputs.region.take().or(region);
            for NodeGroup { mut pool, class, line, requirement_lines } in groups {
                let place = Place { line: Some(line), ..file.clone() };
                let name: ClassName =
                    format!("eksctl.{:.56}", pool.name).trim_end_matches(['-', '_', '.']).into();
                let base = base_class(&written, &pool.name);
                pool.refused_fields.extend(base.iter().flat_map(|it| it.refused_fields.clone()));
                let surprises = base.into_iter().flat_map(|base| class.surprises(base));
                inputs.warnings.extend(surprises.map(|it| format!("{place}: group `{}` {it}", pool.name)));
                let class = class.over(base, name.clone());
                let class = Arc::new(class.map_err(|message| ConfigError::at(&place, message))?);
                pool.class = Some(class.clone());
                let subnets = ClassSubnets { terms: class.subnets.clone(), ..ClassSubnets::default() };
                add_pool(
                    inputs,
                    pool,
                    Written { place: place.clone(), requirement_lines, manifest: None, subnets },
                )?;
                if inputs.classes.insert(name.clone(), class).is_some() {
                    return Err(ConfigError::at(
                        place,
                        format!("a node class `{name}` exists already; rename this group"),
                    ));
                }
            }
        }
        let overlays = self.overlays.values().sorted_by_key(|it| it.weight).collect_vec();
        for pool in inputs.pools.iter_mut().map(Arc::make_mut) {
            pool.overlays = overlays.iter().filter_map(|it| it.for_pool(pool)).collect();
        }
        inputs.pools.sort_by(|a, b| a.name.cmp(&b.name));
        inputs.region = inputs.region.take().or_else(|| implied_region(inputs));
        Ok(())
    }
}

/// Files often repeat the class that their pools share, which is harmless while the copies agree.
fn distinct_classes(written: Vec<(Place, WrittenClass)>) -> Result<Classes, ConfigError> {
    let mut classes: BTreeMap<ClassName, (Place, WrittenClass)> = BTreeMap::new();
    for (place, class) in written {
        let name = class.class.name.clone();
        if let Some((first, _)) = classes.get(&name).filter(|(_, other)| *other != class) {
            let message =
                format!("node class `{name}` is defined differently at {first}; rename or remove one");
            return Err(ConfigError::at(place, message));
        }
        classes.entry(name).or_insert((place, class));
    }
    Ok(classes.into_iter().map(|(name, (_, class))| (name, class)).collect())
}

/// The class of the group's own name, else `default`, else the only one.
fn base_class<'a>(classes: &'a Classes, group: &PoolName) -> Option<&'a WrittenClass> {
    let only = classes.values().next().filter(|_| classes.len() == 1);
    classes.get(group.as_str()).or(classes.get("default")).or(only)
}

fn add_pool(inputs: &mut Inputs, mut pool: Pool, written: Written) -> Result<(), ConfigError> {
    let place = &written.place;
    if let Some(first) = inputs.places.of(&pool.name, None) {
        return Err(ConfigError::at(
            place,
            format!("pool `{}` is defined at {first} too; rename or remove one", pool.name),
        ));
    }
    if inputs.pools.len() == MOST_POOLS {
        return Err(ConfigError::at(place, format!("there are too many pools; the most is {MOST_POOLS}")));
    }
    if inputs.pools.iter().map(|it| it.min_nodes).sum::<u32>() + pool.min_nodes > MOST_KEPT_NODES {
        let message =
            format!("the pools' least sizes add up to too many nodes; the most is {MOST_KEPT_NODES}");
        return Err(ConfigError::at(place, message));
    }
    keep_windows_for_probing(&mut pool);
    if let Some(class) = &mut pool.class {
        let (found, unread) = user_data::kubelet_settings(class);
        if found.is_some() {
            Arc::make_mut(class).user_data_kubelet = found;
        }
        for setting in unread.into_iter().filter(|setting| !user_data::is_stated(&class.kubelet, setting)) {
            let (path, note) = (format!("{setting} in the user data"), UNREAD_USER_DATA.note.to_owned());
            inputs.warnings.push(format!("{place}: pool `{}`: {path} cannot be read: {note}", pool.name));
            pool.refused_fields.push(RefusedField { path, note });
        }
    }
    inputs.places.0.insert(pool.name.clone(), written);
    inputs.pools.push(Arc::new(pool));
    Ok(())
}

/// Every type is listed as Linux. A Windows pool keeps the types that it would use, and is marked unlaunchable.
fn keep_windows_for_probing(pool: &mut Pool) {
    let windows_only =
        |it: &Requirement| it.key == labels::OS && it.allows(Some("windows")) && !it.allows(Some("linux"));
    if !pool.requirements.iter().any(windows_only) {
        return;
    }
    pool.requirements.retain(|it| !windows_only(it));
    pool.requirements.push(Requirement::one_of(labels::ARCH, [Arch::Amd64]));
    let class = pool
        .class
        .get_or_insert_with(|| Arc::new(NodeClass { name: "windows".into(), ..NodeClass::default() }));
    Arc::make_mut(class).family = ImageFamily::Unsupported(WINDOWS.to_owned());
}

pub fn region_of_nodes(objects: &[Change]) -> Option<RegionName> {
    objects.iter().find_map(|change| match change {
        Change::Node(_, Some(node)) => region_of_zone(node.label(labels::ZONE)?),
        _ => None,
    })
}

/// The region that is named most often, so that one mistyped zone does not decide it.
fn implied_region(inputs: &Inputs) -> Option<RegionName> {
    let of_pools =
        inputs.pools.iter().flat_map(|pool| &pool.requirements).flat_map(|it| match &it.operator {
            Operator::In(regions) if it.key == labels::REGION => {
                regions.iter().map(|name| name.as_str().into()).collect()
            }
            Operator::In(zones) | Operator::NotIn(zones) if it.key == labels::ZONE => {
                zones.iter().filter_map(|zone| region_of_zone(zone)).collect()
            }
            _ => Vec::new(),
        });
    let subnet_zones = inputs.places.0.values().filter_map(|it| it.subnets.zones.as_ref()?.first());
    let of_subnets = subnet_zones.filter_map(|zone| region_of_zone(zone.as_str())).take(1);
    let named = of_pools.chain(region_of_nodes(&inputs.objects)).chain(of_subnets).collect_vec();
    let counts = named.iter().counts();
    let is_known = |region: &RegionName| embedded_regions().any(|it| it == region);
    named.iter().rev().max_by_key(|region| (counts[region], is_known(region))).cloned()
}
