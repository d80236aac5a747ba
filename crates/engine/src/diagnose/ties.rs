//! What keeps a pod out of a zone, or out of a pool.

use std::fmt;

use itertools::Itertools;
use spotlevel_core::model::{
    ClusterState, Node, ObjectKey, Operator, Pod, Pool, Requirement, Selector, Volume, ZoneName,
    labels::{self, Origin},
};

use super::layout::Layout;

#[derive(Clone, Copy)]
pub enum Tie<'a> {
    Volume(&'a Volume),
    NodeSelector(&'a Requirement),
    NodeAffinity(&'a [Selector]),
    /// Karpenter takes a pod's strongest preference for a requirement, as long as it can meet it.
    Preference(&'a Selector),
    PodAffinity,
}

/// A node that a pod might run on. It is as `like` in all that its zone and its pool do not decide.
#[derive(Clone, Copy)]
struct Host<'a> {
    layout: &'a Layout<'a>,
    zone: &'a ZoneName,
    like: Option<&'a Node>,
    is_new: bool,
    /// The pool of `like`, and this node's own, where they differ.
    pools: Option<(&'a Pool, &'a Pool)>,
}

/// `None` for a claim, or a bound claim's volume, that is not known.
pub fn volumes_of<'a>(pod: &'a Pod, cluster: &'a ClusterState) -> impl Iterator<Item = Option<&'a Volume>> {
    pod.claims.iter().filter_map(|name| {
        match cluster.claims.get(&ObjectKey::new(pod.key.namespace.clone(), name.clone())) {
            Some(claim) => Some(cluster.volumes.get(claim.volume.as_ref()?).map(AsRef::as_ref)),
            None => Some(None),
        }
    })
}

/// Volumes come first, since a change to the pod does not free it from them.
fn rules_of<'a>(pod: &'a Pod, cluster: &'a ClusterState) -> impl Iterator<Item = Tie<'a>> {
    let spec = &pod.spec;
    let strongest = spec.preferred_nodes.iter().max_by_key(|it| it.strength);
    itertools::chain!(
        volumes_of(pod, cluster).flatten().map(Tie::Volume),
        spec.node_selector.0.iter().map(Tie::NodeSelector),
        [Tie::NodeAffinity(&spec.node_affinity)],
        strongest.map(|it| Tie::Preference(&it.term)),
    )
}

/// Why a pod on `node` could not run on a like node that one of `pools` launched in `zone`.
pub fn keeping_out<'a>(
    layout: &Layout<'a>,
    pod: &'a Pod,
    node: &Node,
    zone: &ZoneName,
    pools: &[&Pool],
) -> Option<Tie<'a>> {
    let (own_zone, own_pool) = (node.zone()?, layout.pool_of(node));
    let here = Host { layout, zone: &own_zone, like: Some(node), is_new: false, pools: None };
    let there = Host { zone, is_new: true, ..here };
    let can_move = |rule: Tie<'_>| match own_pool.filter(|_| !pools.is_empty()) {
        Some(own) => pools.iter().any(|pool| {
            Host { pools: Some((own, *pool)).filter(|_| own.name != pool.name), ..there }.meets(rule)
        }),
        None => there.meets(rule),
    };
    let follows_others =
        own_zone != *zone && pod.spec.affinity.iter().any(|it| is_zone_key(&it.topology_key));
    let mut rules = rules_of(pod, &layout.facts.cluster);
    rules.find(|rule| !can_move(*rule) && here.meets(*rule)).or(follows_others.then_some(Tie::PodAffinity))
}

/// The one zone of the region that a pod with no node yet can run in, if there is just one.
pub fn only_zone<'a>(layout: &Layout<'a>, pod: &'a Pod) -> Option<(&'a ZoneName, Tie<'a>)> {
    rules_of(pod, &layout.facts.cluster).find_map(|rule| {
        let allows =
            |zone: &&ZoneName| Host { layout, zone, like: None, is_new: true, pools: None }.meets(rule);
        Some((layout.catalogue.zones.keys().filter(allows).exactly_one().ok()?, rule))
    })
}

pub fn is_zone_key(key: &str) -> bool {
    key == labels::ZONE_ID || key.ends_with("/zone")
}

impl Host<'_> {
    fn meets(&self, rule: Tie<'_>) -> bool {
        let matches = |selector: &Selector| selector.0.iter().all(|it| self.allows(it));
        let matches_any = |all: &[Selector]| all.is_empty() || all.iter().any(matches);
        match rule {
            Tie::Volume(volume) => matches_any(&volume.node_affinity),
            Tie::NodeSelector(requirement) => self.allows(requirement),
            Tie::NodeAffinity(alternatives) => matches_any(alternatives),
            Tie::Preference(selector) => matches(selector),
            Tie::PodAffinity => true,
        }
    }

    fn allows(&self, requirement: &Requirement) -> bool {
        let (key, is) = (requirement.key.as_str(), |value: &str| requirement.allows(Some(value)));
        if is_zone_key(key) {
            return if key == labels::ZONE_ID {
                self.layout
                    .catalogue
                    .zones
                    .get(self.zone)
                    .map(|it| it.id.as_str())
                    .filter(|id| !id.is_empty())
                    .is_none_or(is)
            } else {
                is(self.zone.as_str())
            };
        }
        let Some(node) = self.like else { return true };
        if [labels::HOSTNAME, "metadata.name"].contains(&key) {
            return is(if self.is_new { "" } else { node.label(key).unwrap_or(node.name.as_str()) });
        }
        let Some((from, to)) = self.pools else { return requirement.allows(node.label(key)) };
        let sets =
            |pool: &Pool| pool.labels.contains_key(key) || pool.requirements.iter().any(|it| it.key == key);
        match key {
            labels::KARPENTER_POOL | labels::POOL => is(to.name.as_str()),
            labels::CAPACITY_TYPE => to.capacity_types().iter().any(|it| is(it.as_str())),
            _ if labels::origin(key) != Origin::Custom || !sets(from) && !sets(to) => {
                requirement.allows(node.label(key))
            }
            _ => match to.requirements.iter().find(|it| it.key == key).map(|it| &it.operator) {
                Some(Operator::In(values)) => values.iter().any(|value| is(value)),
                Some(Operator::DoesNotExist) | None => {
                    requirement.allows(to.labels.get(key).map(String::as_str))
                }
                Some(_) => true,
            },
        }
    }
}

impl fmt::Display for Tie<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |selector: &Selector| selector.0.iter().join(" and ");
        match self {
            Self::Volume(volume) => write!(f, "the volume `{}`", volume.name),
            Self::NodeSelector(requirement) => write!(f, "the nodeSelector `{requirement}`"),
            Self::NodeAffinity(all) => write!(f, "the node affinity `{}`", all.iter().map(show).join(" or ")),
            Self::Preference(selector) => write!(f, "the preferred node affinity `{}`", show(selector)),
            Self::PodAffinity => f.write_str("an affinity to other pods' zone"),
        }
    }
}
