//! Joins pools to their node classes, once every file has been read.

use std::{collections::BTreeMap, sync::Arc};

use spotlevel_core::model::{
    Arch, Change, ClassName, ImageFamily, Kubelet, NodeClass, Operator, Pool, PoolName, RegionName,
    Requirement, labels,
};

use super::{
    ConfigError, Inputs, WINDOWS,
    eksctl::{ClusterConfig, NodeGroup},
    error::Place,
    karpenter::NodePool,
    region_of_zone,
};

#[derive(Default)]
pub struct Definitions {
    pub node_pools: Vec<(Place, NodePool)>,
    pub classes: Vec<(Place, NodeClass)>,
    pub clusters: Vec<(Place, ClusterConfig)>,
}

type Classes = BTreeMap<ClassName, Arc<NodeClass>>;

impl Definitions {
    pub fn link(self, inputs: &mut Inputs) -> Result<(), ConfigError> {
        let written = distinct_classes(self.classes)?;
        inputs.classes = written.clone();
        for (place, NodePool { mut pool, class, kubelet, requirement_lines }) in self.node_pools {
            pool.class = class.and_then(|name| written.get(&name)).map(|class| match kubelet {
                None => class.clone(),
                Some(kubelet) => {
                    let kubelet =
                        Kubelet { reserved_interfaces: class.kubelet.reserved_interfaces, ..kubelet };
                    Arc::new(NodeClass { kubelet, ..NodeClass::clone(class) })
                }
            });
            add_pool(inputs, pool, place, requirement_lines)?;
        }
        for (file, ClusterConfig { region, groups }) in self.clusters {
            inputs.region = inputs.region.take().or(region);
            for NodeGroup { mut pool, class, line, requirement_lines } in groups {
                let place = Place { line, ..file.clone() };
                let name: ClassName =
                    format!("eksctl.{:.56}", pool.name).trim_end_matches(['-', '_', '.']).into();
                let class = class.over(base_class(&written, &pool.name), name.clone());
                let class = Arc::new(class.map_err(|message| ConfigError::at(&place, message))?);
                pool.class = Some(class.clone());
                add_pool(inputs, pool, place.clone(), requirement_lines)?;
                if inputs.classes.insert(name.clone(), class).is_some() {
                    return Err(ConfigError::at(
                        place,
                        format!("a node class `{name}` exists already; rename this group"),
                    ));
                }
            }
        }
        inputs.pools.sort_by(|a, b| a.name.cmp(&b.name));
        inputs.region = inputs.region.take().or_else(|| implied_region(inputs));
        Ok(())
    }
}

/// Files often repeat the class that their pools share, which is harmless while the copies agree.
fn distinct_classes(written: Vec<(Place, NodeClass)>) -> Result<Classes, ConfigError> {
    let mut classes: BTreeMap<ClassName, (Place, NodeClass)> = BTreeMap::new();
    for (place, class) in written {
        if let Some((first, _)) = classes.get(&class.name).filter(|(_, other)| *other != class) {
            let message = format!(
                "node class `{}` is defined differently at {first}; rename or remove one",
                class.name
            );
            return Err(ConfigError::at(place, message));
        }
        classes.entry(class.name.clone()).or_insert((place, class));
    }
    Ok(classes.into_iter().map(|(name, (_, class))| (name, Arc::new(class))).collect())
}

/// The class of the group's own name, else `default`, else the only one.
fn base_class<'a>(classes: &'a Classes, group: &PoolName) -> Option<&'a NodeClass> {
    let only = classes.values().next().filter(|_| classes.len() == 1);
    classes.get(group.as_str()).or(classes.get("default")).or(only).map(Arc::as_ref)
}

fn add_pool(
    inputs: &mut Inputs,
    mut pool: Pool,
    place: Place,
    lines: BTreeMap<String, u32>,
) -> Result<(), ConfigError> {
    if let Some(first) = inputs.places.of(&pool.name, None) {
        return Err(ConfigError::at(
            place,
            format!("pool `{}` is defined at {first} too; rename or remove one", pool.name),
        ));
    }
    keep_windows_for_probing(&mut pool);
    inputs.places.0.insert(pool.name.clone(), (place, lines));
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

fn implied_region(inputs: &Inputs) -> Option<RegionName> {
    let of_pools =
        inputs.pools.iter().flat_map(|pool| &pool.requirements).filter_map(|it| match &it.operator {
            Operator::In(regions) if it.key == labels::REGION => {
                regions.first().map(|name| name.as_str().into())
            }
            Operator::In(zones) | Operator::NotIn(zones) if it.key == labels::ZONE => {
                region_of_zone(zones.first()?)
            }
            _ => None,
        });
    let of_nodes = inputs.objects.iter().filter_map(|change| match change {
        Change::Node(_, Some(node)) => region_of_zone(node.label(labels::ZONE)?),
        _ => None,
    });
    of_pools.chain(of_nodes).next()
}
