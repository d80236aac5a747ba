//! The intent and the fleet request for a planned node.

use spotlevel_core::{
    launch::{NodeLaunch, node_template},
    model::{IntentId, Uid, labels},
    plan::PlannedNode,
};

use super::intent_store::Intent;
use crate::{
    cloud::{FleetRequest, Ownership, Purpose},
    provision::{Context, Fingerprint},
};

/// `None` if the config changed while the node was being planned.
pub fn prepare(
    id: &IntentId,
    node: &PlannedNode,
    count: u32,
    cluster_uid: Uid,
    cx: &Context<'_>,
) -> Option<Result<(Intent, FleetRequest), String>> {
    let pool = cx.pool(&node.pool)?;
    let (class, resolved, info) = (pool.class.as_ref()?, cx.resolved(pool)?, cx.account.info.as_ref()?);
    let instance_type = cx.market.catalogue.types.get(node.types.first()?)?;
    let mut shared = pool.labels.clone();
    shared.extend(node.custom_labels.clone());
    shared.insert(labels::POOL.to_owned(), pool.name.to_string());
    let cluster = &cx.cluster_name();
    let template = match node_template(&NodeLaunch {
        cluster,
        info,
        pool,
        class,
        resolved,
        instance_type,
        labels: &shared,
    }) {
        Ok(template) => template,
        Err(cause) => return Some(Err(cause)),
    };
    let request = FleetRequest {
        token: id.as_str().into(),
        template,
        zone: node.zone.clone(),
        subnet: node.subnet.clone()?,
        capacity_type: node.capacity_type,
        types: node.types.clone(),
        count,
        ownership: Ownership {
            cluster: cluster.clone(),
            cluster_uid: Some(cluster_uid),
            purpose: Purpose::Node,
            pool: Some(pool.name.clone()),
            intent: Some(id.clone()),
            deadline: None,
        },
        tags: class.tags.clone(),
    };
    let intent = Intent {
        pool: pool.name.clone(),
        offering: request.offering(&instance_type.name),
        subnet: request.subnet.clone(),
        count,
        custom_labels: node.custom_labels.clone(),
        fingerprint: Fingerprint::of(pool, resolved),
        created: cx.now,
        reason: None,
    };
    Some(Ok((intent, request)))
}
