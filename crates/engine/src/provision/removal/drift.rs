//! Whether a node still is what its pool would launch today, and young enough.

use spotlevel_core::model::{
    Node, Pool, duration,
    labels::{self, Origin},
};

use crate::provision::{Context, OwnedInstance, fingerprint::FINGERPRINT_ANNOTATION};

/// What has changed, in words. Nothing has while the pool cannot launch, since a lookup that found nothing is no change.
pub fn drift(owned: &OwnedInstance, node: &Node, pool: &Pool, cx: &Context<'_>) -> Option<String> {
    let resolved = cx.resolved(pool).filter(|_| !cx.account.unlaunchable.contains_key(&pool.name))?;
    let launched_from = node.annotations.get(FINGERPRINT_ANNOTATION)?;
    if let Some(part) = cx.account.fingerprints.get(&pool.name)?.first_difference(launched_from) {
        return Some(format!("the pool's {part} changed"));
    }
    // A label that only a later spotlevel sets is absent, which is no fault of the node's.
    let judged = |key: &str| {
        node.labels.contains_key(key)
            || labels::origin(key) == Origin::Custom && key != labels::KARPENTER_POOL
    };
    let broken = pool.requirements.iter().find(|it| judged(&it.key) && !it.matches(&node.labels));
    if let Some(requirement) = broken {
        return Some(format!("the pool now requires {requirement}"));
    }
    if owned.subnet.as_ref().is_some_and(|own| resolved.subnets.iter().all(|subnet| subnet.id != *own)) {
        return Some("the class no longer selects its subnet".to_owned());
    }
    let image = resolved.image_for(cx.market.catalogue.types.get(&owned.offering.instance_type)?)?;
    (image.id != owned.image).then(|| format!("the class's image is now {}", image.id))
}

pub fn expiry(owned: &OwnedInstance, pool: &Pool, cx: &Context<'_>) -> Option<String> {
    let life = pool.disruption.expire_after.filter(|life| cx.now >= owned.launched + *life)?;
    Some(format!("older than {}", duration::format(life)))
}
