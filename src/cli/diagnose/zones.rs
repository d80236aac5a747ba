//! Fits the built-in catalogue to the cluster's own account, where a zone's name may mean another site.

use std::{collections::BTreeMap, sync::Arc};

use spotlevel_config::Config;
use spotlevel_core::model::{ClusterState, Market, Zone, ZoneId, ZoneName, labels};

/// Each zone that a Node or a subnet is in gets the types of the site that its ID names. An unknown site gets them all.
pub fn as_in_cluster(mut market: Market, config: &Config, cluster: &ClusterState) -> Market {
    let subnets = config.pools.iter().filter_map(|pool| config.places.subnets(&pool.name));
    let of_subnets = subnets
        .flat_map(|it| it.zones.iter().flatten().map(|zone| (zone.clone(), it.zone_ids.get(zone).cloned())));
    let of_nodes = cluster
        .nodes
        .values()
        .filter_map(|node| Some((node.zone()?, node.label(labels::ZONE_ID).map(ZoneId::from))));
    let is_in_region =
        |(zone, _): &(ZoneName, _)| zone.as_str().starts_with(market.catalogue.region.as_str());
    let mut seen: BTreeMap<ZoneName, Option<ZoneId>> = BTreeMap::new();
    for (name, id) in of_subnets.filter(is_in_region).chain(of_nodes) {
        let known = seen.entry(name).or_default();
        *known = known.take().or(id);
    }
    let built_in = market.catalogue.clone();
    let catalogue = Arc::make_mut(&mut market.catalogue);
    for (name, id) in seen {
        let site = id.as_ref().map_or_else(|| built_in.zones.get(&name), |id| built_in.zone_by_id(id));
        let types = site.and_then(|site| built_in.offered.get(&site.name)).cloned();
        catalogue
            .offered
            .insert(name.clone(), types.unwrap_or_else(|| built_in.types.keys().cloned().collect()));
        let id = id.or(site.map(|site| site.id.clone())).unwrap_or_default();
        let local = name.as_str().starts_with(&format!("{}-", built_in.region));
        catalogue.zones.insert(name.clone(), Zone { name, id, local });
    }
    market
}
