//! Marking a claim as drifted, and taking the mark back. All of a mark is on its claim, so any leader can undo it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use spotlevel_core::model::{NodeClaim, POOL_HASH_ANNOTATION, labels};

/// Stands in for the pool's hash.
const OTHER_HASH: &str = "0";
const ORIGINAL_HASH: &str = "spotlevel/original-nodepool-hash";
const MARKED_AT: &str = "spotlevel/rebalance-since";
const MARKED_BECAUSE: &str = "spotlevel/rebalance-reason";

/// An annotation set to `None` is removed.
pub type Annotations = BTreeMap<String, Option<String>>;

/// When the claim was marked, if it is. A time that cannot be read is long ago.
pub fn marked_at(claim: &NodeClaim) -> Option<Timestamp> {
    claim.annotation(ORIGINAL_HASH)?;
    Some(claim.annotation(MARKED_AT).and_then(|text| text.parse().ok()).unwrap_or_default())
}

/// Whether a mark would have Karpenter replace the claim, and only with all of its usual care.
pub fn can_be_marked(claim: &NodeClaim) -> bool {
    let is_spared =
        labels::DO_NOT_DISRUPT_ANNOTATIONS.iter().any(|key| claim.annotation(key) == Some("true"));
    claim.initialized
        && !(claim.has_termination_grace_period || claim.drifted || claim.is_leaving() || is_spared)
        && claim.annotation(POOL_HASH_ANNOTATION).is_some_and(|hash| hash != OTHER_HASH)
}

pub fn mark(claim: &NodeClaim, reason: &str, now: Timestamp) -> Annotations {
    let values = [
        (POOL_HASH_ANNOTATION, OTHER_HASH.to_owned()),
        (ORIGINAL_HASH, claim.annotation(POOL_HASH_ANNOTATION).unwrap_or_default().to_owned()),
        (MARKED_AT, format!("{now:.0}")),
        (MARKED_BECAUSE, reason.to_owned()),
    ];
    values.map(|(key, value)| (key.to_owned(), Some(value))).into()
}

/// The claim as it will be once the patch has been written.
pub fn patched(claim: &NodeClaim, patch: &Annotations) -> NodeClaim {
    let mut claim = claim.clone();
    claim.annotations.retain(|key, _| !patch.contains_key(key));
    claim.annotations.extend(patch.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))));
    claim
}

pub fn unmark(claim: &NodeClaim) -> Annotations {
    let mut patch =
        Annotations::from([ORIGINAL_HASH, MARKED_AT, MARKED_BECAUSE].map(|key| (key.to_owned(), None)));
    // An upgrade of Karpenter writes every claim's hash anew, and the old one would then mean drift.
    if claim.annotation(POOL_HASH_ANNOTATION) == Some(OTHER_HASH) {
        patch.insert(POOL_HASH_ANNOTATION.to_owned(), claim.annotation(ORIGINAL_HASH).map(str::to_owned));
    }
    patch
}
