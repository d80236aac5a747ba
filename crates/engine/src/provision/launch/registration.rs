//! What spotlevel keeps on each of its Nodes: labels, taints, its finalizer and the mark that it has joined.

use std::sync::Arc;

use spotlevel_core::model::{FINALIZER, ImageFamily, Node, Pool, labels};

use crate::{
    cluster::NodePatch,
    provision::{
        Context, Effects, Nodes, OwnedInstance, Phase,
        fingerprint::FINGERPRINT_ANNOTATION,
        nodes::{JOINED_ANNOTATION, PATCH_RETRY, has_joined, is_registered},
    },
};

/// Thousands at once would make the API server, and every launch, wait behind them.
const PATCHES_IN_FLIGHT: usize = 100;

pub fn patch_nodes(nodes: &mut Nodes, cx: &Context<'_>, fx: &mut Effects) {
    let patches: Vec<_> = nodes
        .iter()
        .filter(|owned| !owned.is_going())
        .filter_map(|owned| {
            let node = owned.node(cx).filter(|node| !node.deleting && !owned.awaits_patch(node, cx.now))?;
            Some((owned.id.clone(), node, missing(owned, node, cx)?))
        })
        .take(PATCHES_IN_FLIGHT.saturating_sub(nodes.patches_in_flight()))
        .collect();
    // A patch that failed is tried again once its wait is over.
    if nodes.iter().any(|it| it.node(cx).is_some_and(|node| it.awaits_patch(node, cx.now))) {
        fx.pass_by(cx.now + PATCH_RETRY);
    }
    for (id, node, patch) in patches {
        nodes.patch(&id, node, patch, cx, fx);
    }
}

/// Events are limited, so one that does not go out now is tried in a later pass.
pub fn announce_launches(nodes: &mut Nodes, cx: &Context<'_>, fx: &mut Effects) {
    for owned in nodes.iter_mut() {
        let Some(reason) = &owned.launch_reason else { continue };
        let node = owned.node(cx).filter(|node| is_registered(node));
        if node.is_some() && fx.announce_on(node, false, "Launched", reason.to_string()) {
            owned.launch_reason = None;
        }
    }
}

/// What the Node lacks, if anything.
fn missing(owned: &OwnedInstance, node: &Node, cx: &Context<'_>) -> Option<NodePatch> {
    let pool = cx.pool(&owned.pool);
    if !is_registered(node) {
        return Some(registration(owned, node, pool.map(Arc::as_ref), cx));
    }
    let mut patch = NodePatch::default();
    if matches!(owned.phase(), Phase::Serving) && !has_joined(node) {
        patch.annotations.insert(JOINED_ANNOTATION.to_owned(), Some(format!("{:.0}", cx.now)));
    }
    // Karpenter's pool of this name can come and go during a handover.
    let labelled = !cx.cluster.karpenter_pools.contains_key(&owned.pool);
    if labelled != node.labels.contains_key(labels::KARPENTER_POOL) {
        patch.labels.insert(labels::KARPENTER_POOL.to_owned(), labelled.then(|| owned.pool.to_string()));
    }
    (patch != NodePatch::default()).then_some(patch)
}

fn registration(owned: &OwnedInstance, node: &Node, pool: Option<&Pool>, cx: &Context<'_>) -> NodePatch {
    let mut patch = NodePatch {
        taints: Some(node.taints.iter().filter(|taint| !taint.awaits_registration()).cloned().collect()),
        finalizers: Some(node.finalizers.iter().cloned().chain([FINALIZER.to_owned()]).collect()),
        ..NodePatch::default()
    };
    // A Node that only lost its finalizer keeps the rest as it is.
    let Some(pool) = pool.filter(|_| !has_joined(node)) else { return patch };
    let present = |(key, value): (String, String)| (key, Some(value));
    patch.labels =
        cx.node_labels(pool, &owned.offering, &owned.custom_labels).into_iter().map(present).collect();
    patch.annotations = pool.annotations.clone().into_iter().map(present).collect();
    let reason = owned.launch_reason.as_ref();
    patch
        .annotations
        .extend(reason.map(|it| (labels::LAUNCH_REASON_ANNOTATION.to_owned(), Some(it.to_string()))));
    let fingerprint = owned.fingerprint.as_ref().or(cx.account.fingerprints.get(&pool.name));
    patch.annotations.extend(fingerprint.map(|it| (FINGERPRINT_ANNOTATION.to_owned(), Some(it.to_string()))));
    // Custom user data does not register the pool's taints. Startup taints go on once, since agents remove them.
    let is_custom = pool.class.as_ref().is_some_and(|class| class.family == ImageFamily::Custom);
    let is_first = !node.annotations.contains_key(FINGERPRINT_ANNOTATION);
    let startup = pool.startup_taints.iter().filter(|_| is_custom && is_first);
    if let Some(taints) = &mut patch.taints {
        for taint in pool.taints.iter().chain(startup) {
            if !taints.iter().any(|has| (&has.key, has.effect) == (&taint.key, taint.effect)) {
                taints.push(taint.clone());
            }
        }
    }
    patch
}
