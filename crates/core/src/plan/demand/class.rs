//! Pods that are interchangeable for planning.

use std::{cmp::Ordering, collections::VecDeque, rc::Rc};

use typed_index_collections::TiSlice;

use crate::{
    model::{Pod, PodSpec, Preference, Requirement, Selector, Toleration},
    plan::{
        WaitReason,
        index::{
            ConstraintsIndex, CounterIndex, DaemonSetIndex,  KeyIndex, PodGroupIndex, QueueIndex,
        },
        space::Space,
        topology::{Rule, Test, Wish},
        view::NodeView,
    },
};

pub struct Class<'a> {
    pub id: PodGroupIndex,
    pub example: &'a Pod,
    pub need: Rc<Need<'a>>,
    /// The counters that each pod adds to.
    pub marks: Rc<[CounterIndex]>,
    pub rules: Vec<Rule>,
    pub wishes: Vec<Wish>,
    pub host_marks: Vec<CounterIndex>,
    /// The most that each counter may reach on a pod's node, the pod included.
    pub host_ceilings: Vec<(CounterIndex, u32)>,
    /// It must share a host with other pods, which no DaemonSet supplies.
    pub follows: bool,
    pub is_followed: bool,
    /// Why no node would help, with the fix.
    pub obstacle: Option<(WaitReason, String)>,
}

/// All that decides which nodes could be launched for a pod.
#[derive(PartialEq, Eq, Hash)]
pub struct Need<'a> {
    pub fit_id: ConstraintsIndex,
    pub fit: Rc<Fit<'a>>,
    pub space: Space,
    /// The wide topology keys of its rules and wishes.
    pub keys: Vec<KeyIndex>,
    /// DaemonSets that it cannot share a node with.
    pub shunned_daemons: Vec<DaemonSetIndex>,
    pub sought_daemons: Vec<DaemonSetIndex>,
}

/// What a pod asks of a node's labels and taints.
#[derive(PartialEq, Eq, Hash)]
pub struct Fit<'a> {
    pub selector: &'a Selector,
    pub affinity: &'a [Selector],
    pub preferred: &'a [Preference<Selector>],
    pub tolerations: &'a [Toleration],
    /// For each volume, alternatives.
    pub volumes: Vec<&'a [Selector]>,
}

/// The pods of one class that have no place yet, oldest first.
pub struct Queue<'a> {
    pub class: Rc<Class<'a>>,
    pub pods: VecDeque<&'a Pod>,
}

pub type Queues<'a> = TiSlice<QueueIndex, Queue<'a>>;

impl<'a> Need<'a> {
    /// For a pod that is only imagined, and has no rules about others.
    pub fn alone(fit: Fit<'a>, space: Space) -> Self {
        let (keys, shunned_daemons, sought_daemons) = Default::default();
        Self { fit_id: ConstraintsIndex(0), fit: Rc::new(fit), space, keys, shunned_daemons, sought_daemons }
    }
}

impl<'a> Fit<'a> {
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

    pub fn requirements(&self) -> impl Iterator<Item = &'a Requirement> {
        let preferred = self.preferred.iter().map(|preference| &preference.term);
        let volumes = self.volumes.iter().copied().flatten();
        [self.selector].into_iter().chain(self.affinity).chain(preferred).chain(volumes).flat_map(|it| &it.0)
    }
}

impl Class<'_> {
    pub fn space(&self) -> &Space {
        &self.need.space
    }

    pub fn has_wide_rules(&self) -> bool {
        self.rules.iter().any(|rule| rule.key.is_some())
    }

    /// The counter that limits how many of its own pods share a host, with that limit.
    pub fn solitude(&self) -> Option<(CounterIndex, u32)> {
        let own = self.host_ceilings.iter().filter(|(counter, _)| self.host_marks.contains(counter));
        own.min_by_key(|(_, ceiling)| *ceiling).copied()
    }

    pub fn prefers_own_hosts(&self) -> bool {
        self.wishes.iter().any(|(rule, _)| {
            rule.key.is_none() && matches!(rule.test, Test::AtMost(_)) && self.marks.contains(&rule.counter)
        })
    }

    /// Urgent pods first, then the hard to place, then the large. Names decide nothing.
    pub fn placing_order(&self, other: &Self) -> Ordering {
        let urgency = |class: &Self| (class.example.spec.priority, !class.host_ceilings.is_empty());
        let size = |class: &Self| class.space().cpu() + class.space().memory();
        let (mine, theirs) = (self.example, other.example);
        (urgency(other).cmp(&urgency(self)))
            .then_with(|| size(other).total_cmp(&size(self)))
            .then_with(|| (&mine.spec, &self.need.fit.volumes).cmp(&(&theirs.spec, &other.need.fit.volumes)))
            .then_with(|| (&mine.labels, &mine.key).cmp(&(&theirs.labels, &theirs.key)))
    }
}
