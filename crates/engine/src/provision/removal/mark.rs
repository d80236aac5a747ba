//! What a drain puts on its Node, and takes off again if it is abandoned.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spotlevel_core::model::{Node, Removal, labels};

use crate::cluster::NodePatch;

const DRAIN_ANNOTATION: &str = "spotlevel/drain";

/// Kept on the Node, for the next leader.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mark {
    pub reason: Removal,
    pub since: Timestamp,
    /// What was there before is left there if the drain is abandoned.
    was_cordoned: bool,
    was_excluded: bool,
}

pub fn mark_on(node: &Node) -> Option<Mark> {
    serde_json::from_str(node.annotations.get(DRAIN_ANNOTATION)?).ok()
}

pub fn marking(reason: Removal, since: Timestamp, node: &Node) -> Option<NodePatch> {
    let before = mark_on(node);
    if node.cordoned && before.as_ref().is_some_and(|mark| mark.reason == reason) {
        return None;
    }
    let excluded = node.labels.contains_key(labels::EXCLUDE_FROM_LOAD_BALANCERS);
    let (was_cordoned, was_excluded) =
        before.map_or((node.cordoned, excluded), |it| (it.was_cordoned, it.was_excluded));
    let mark = Mark { reason, since, was_cordoned, was_excluded };
    let mut patch = NodePatch { cordoned: Some(true), ..NodePatch::default() };
    patch.annotations.insert(DRAIN_ANNOTATION.to_owned(), serde_json::to_string(&mark).ok());
    patch.labels.extend(
        (!excluded).then(|| (labels::EXCLUDE_FROM_LOAD_BALANCERS.to_owned(), Some("spotlevel".to_owned()))),
    );
    Some(patch)
}

/// Undoes [`marking`] on a node that serves again.
pub fn restoration(node: &Node) -> Option<NodePatch> {
    node.annotations.get(DRAIN_ANNOTATION)?;
    let (was_cordoned, was_excluded) =
        mark_on(node).map_or((false, false), |it| (it.was_cordoned, it.was_excluded));
    let mut patch = NodePatch { cordoned: Some(was_cordoned), ..NodePatch::default() };
    patch.annotations.insert(DRAIN_ANNOTATION.to_owned(), None);
    patch.labels.extend((!was_excluded).then(|| (labels::EXCLUDE_FROM_LOAD_BALANCERS.to_owned(), None)));
    Some(patch)
}
