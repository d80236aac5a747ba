//! Pods that are interchangeable for planning.

use std::{cmp::Ordering, collections::VecDeque, rc::Rc};

use typed_index_collections::TiSlice;

use crate::{
    model::{Pod, PodSpec, Preference, Requirement, Selector, Toleration, labels},
    plan::{
        WaitReason,
        index::{ConstraintsIndex, CounterIndex, DaemonSetIndex, KeyIndex, PodGroupIndex, QueueIndex},
        space::Space,
        topology::{Rule, SoftRule, Test},
        view::NodeView,
    },
};

pub struct PodGroup<'a> {
    pub id: PodGroupIndex,
    pub example: &'a Pod,
    pub needs: Rc<PodNeeds<'a>>,
    /// The counters that each pod adds to.
    pub counters: Rc<[CounterIndex]>,
    pub rules: Vec<Rule>,
    pub soft_rules: Vec<SoftRule>,
    pub host_counters: Vec<CounterIndex>,
    /// The most that each counter may reach on a pod's node, the pod included.
    pub host_ceilings: Vec<(CounterIndex, u32)>,
    /// It must share a host with other pods, which no DaemonSet supplies.
    pub follows: bool,
    pub is_followed: bool,
    /// Some pod's affinity seeks it, and it cannot choose its zone.
    pub decides_zone: bool,
    /// Why no node would help, with the fix.
    pub obstacle: Option<(WaitReason, String)>,
}

/// All that decides which nodes could be launched for a pod.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PodNeeds<'a> {
    pub constraints_id: ConstraintsIndex,
    pub node: Rc<NodeConstraints<'a>>,
    pub space: Space,
    pub host_network: bool,
    /// The wide topology keys of its hard and soft rules.
    pub keys: Vec<KeyIndex>,
    /// DaemonSets that it cannot share a node with.
    pub avoided_daemons: Vec<DaemonSetIndex>,
    pub sought_daemons: Vec<DaemonSetIndex>,
}

/// What a pod asks of a node's labels and taints.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct NodeConstraints<'a> {
    pub selector: &'a Selector,
    pub affinity: &'a [Selector],
    pub preferred: &'a [Preference<Selector>],
    pub tolerations: &'a [Toleration],
    /// For each volume, alternatives.
    pub volumes: Vec<&'a [Selector]>,
}

/// The pods of one group that have no place yet, oldest first.
pub struct Queue<'a> {
    pub group: Rc<PodGroup<'a>>,
    pub pods: VecDeque<&'a Pod>,
}

pub type Queues<'a> = TiSlice<QueueIndex, Queue<'a>>;

impl<'a> PodNeeds<'a> {
    /// For a pod that is only imagined, and has no rules about others.
    pub fn alone(node: NodeConstraints<'a>, space: Space) -> Self {
        let (keys, avoided_daemons, sought_daemons) = Default::default();
        let (constraints_id, node) = (ConstraintsIndex(0), Rc::new(node));
        Self { constraints_id, node, space, host_network: false, keys, avoided_daemons, sought_daemons }
    }

    /// One, unless the pod shares its node's address.
    pub fn addressed_pods(&self) -> i64 {
        (!self.host_network).into()
    }
}

impl<'a> NodeConstraints<'a> {
    pub fn of(spec: &'a PodSpec, volumes: Vec<&'a [Selector]>) -> Self {
        Self {
            selector: &spec.node_selector,
            affinity: &spec.node_affinity,
            preferred: &spec.preferred_nodes,
            tolerations: &spec.tolerations,
            volumes,
        }
    }

    pub fn admits(&self, node: NodeView) -> bool {
        !node.repels(self.tolerations)
            && node.matches(self.selector)
            && node.matches_any(self.affinity)
            && self.volumes.iter().all(|places| node.matches_any(places))
    }

    /// The places of the volumes that any node of the right zone can mount.
    pub fn volume_zones(&self) -> impl Iterator<Item = &'a [Selector]> {
        let is_zonal = |places: &&[Selector]| {
            !places.is_empty() && places.iter().flat_map(|it| &it.0).all(|it| labels::is_zonal(&it.key))
        };
        self.volumes.iter().copied().filter(is_zonal)
    }

    pub fn restricts_zone(&self) -> bool {
        let all =
            [self.selector].into_iter().chain(self.affinity).chain(self.volumes.iter().copied().flatten());
        all.flat_map(|it| &it.0).any(|it| labels::is_zonal(&it.key))
    }

    pub fn requirements(&self) -> impl Iterator<Item = &'a Requirement> {
        let preferred = self.preferred.iter().map(|preference| &preference.term);
        let volumes = self.volumes.iter().copied().flatten();
        [self.selector].into_iter().chain(self.affinity).chain(preferred).chain(volumes).flat_map(|it| &it.0)
    }
}

impl PodGroup<'_> {
    pub fn space(&self) -> &Space {
        &self.needs.space
    }

    pub fn has_wide_rules(&self) -> bool {
        self.rules.iter().any(|rule| rule.key.is_some())
    }

    /// The counter that limits how many of its own pods share a host, with that limit.
    pub fn host_limit(&self) -> Option<(CounterIndex, u32)> {
        let own = self.host_ceilings.iter().filter(|(counter, _)| self.host_counters.contains(counter));
        own.min_by_key(|(_, ceiling)| *ceiling).copied()
    }

    pub fn prefers_own_hosts(&self) -> bool {
        let mut by_host = self.soft_rules.iter().map(|(rule, _)| rule).filter(|rule| rule.key.is_none());
        by_host.any(|rule| matches!(rule.test, Test::AtMost(_)) && self.counters.contains(&rule.counter))
    }

    /// Urgent pods first, then the hard to place, then the large. Names decide nothing.
    pub fn placing_order(&self, other: &Self) -> Ordering {
        let urgency = |group: &Self| (group.example.spec.priority, !group.host_ceilings.is_empty());
        let size = |group: &Self| group.space().vcpus() + group.space().memory_as_vcpus();
        let (mine, theirs) = (self.example, other.example);
        (urgency(other).cmp(&urgency(self)))
            .then_with(|| size(other).total_cmp(&size(self)))
            .then_with(|| mine.spec.cmp(&theirs.spec))
            .then_with(|| self.needs.node.volumes.cmp(&other.needs.node.volumes))
            .then_with(|| (&mine.labels, &mine.key).cmp(&(&theirs.labels, &theirs.key)))
    }
}
