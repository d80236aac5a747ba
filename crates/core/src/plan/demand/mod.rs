//! What pods ask for, worked out once for each group of alike pods.

mod pod_group;
mod storage;
mod volume_zones;

use std::{collections::BTreeMap, rc::Rc, sync::Arc};

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
pub use pod_group::{NodeConstraints, PodGroup, PodNeeds, Queue, Queues};
use storage::Mounts;
pub use storage::Storage;
use typed_index_collections::TiVec;

use super::{
    WaitReason,
    index::{ConstraintsIndex, CounterIndex, DaemonSetIndex, PodGroupIndex},
    space::Space,
    topology::{CounterRegistry, Rule, Test, Topology},
};
use crate::model::{ClusterState, Labels, Namespace, Pod, PodSpec};

/// Replicas share their spec and labels, so the addresses tell most pods' group without reading either.
type Template<'a> = (*const PodSpec, *const Labels, &'a Namespace, bool);

pub struct Demand<'a> {
    pub registry: CounterRegistry<'a>,
    pub storage: Storage<'a>,
    /// The counters that each DaemonSet's pods add to.
    pub daemon_counters: TiVec<DaemonSetIndex, Vec<CounterIndex>>,
    counters: HashMap<Template<'a>, Rc<[CounterIndex]>>,
    by_template: HashMap<Template<'a>, Rc<PodGroup<'a>>>,
    groups: HashMap<PodGroupKey<'a>, Rc<PodGroup<'a>>>,
    constraints: HashMap<Rc<NodeConstraints<'a>>, ConstraintsIndex>,
    needs: HashSet<Rc<PodNeeds<'a>>>,
}

#[derive(PartialEq, Eq, Hash)]
struct PodGroupKey<'a> {
    spec: &'a PodSpec,
    namespace: &'a Namespace,
    counters: Rc<[CounterIndex]>,
    mounts: Mounts<'a>,
}

fn template(pod: &Pod) -> Template<'_> {
    (Arc::as_ptr(&pod.spec), Arc::as_ptr(&pod.labels), &pod.key.namespace, pod.terminating_until.is_some())
}

fn has_rules(spec: &PodSpec) -> bool {
    !(spec.affinity.is_empty()
        && spec.anti_affinity.is_empty()
        && spec.spread.is_empty()
        && spec.host_ports.is_empty()
        && spec.preferred_affinity.is_empty()
        && spec.preferred_anti_affinity.is_empty())
}

impl<'a> Demand<'a> {
    /// `to_place` holds all the pods that will be asked about.
    pub fn new(
        cluster: &'a ClusterState,
        topology: &mut Topology<'a>,
        to_place: impl Iterator<Item = &'a Pod>,
    ) -> Self {
        let mut registry = CounterRegistry::new(cluster);
        let mut seen = HashSet::default();
        for pod in to_place.filter(|pod| has_rules(&pod.spec)) {
            if seen.insert((Arc::as_ptr(&pod.spec), &pod.key.namespace)) {
                registry.declare(topology, &pod.key.namespace, &pod.labels, &pod.spec);
            }
        }
        let pods = cluster.pods.values().map(|pod| (&pod.spec, &pod.key.namespace));
        let daemons = cluster.daemon_sets.values().map(|it| (&it.spec, &it.key.namespace));
        for (spec, namespace) in pods.chain(daemons) {
            if !spec.anti_affinity.is_empty() && seen.insert((Arc::as_ptr(spec), namespace)) {
                registry.declare_anti_affinity(topology, spec);
            }
        }
        let daemon_counters = (cluster.daemon_sets.values())
            .map(|it| registry.counters_of(topology, &it.key.namespace, &it.labels, &it.spec, false))
            .collect();
        Self {
            registry,
            storage: Storage::new(cluster),
            daemon_counters,
            counters: HashMap::default(),
            by_template: HashMap::default(),
            groups: HashMap::default(),
            constraints: HashMap::default(),
            needs: HashSet::default(),
        }
    }

    pub fn counters_of(&mut self, topology: &Topology, pod: &'a Pod) -> &Rc<[CounterIndex]> {
        self.counters.entry(template(pod)).or_insert_with(|| {
            let terminating = pod.terminating_until.is_some();
            let namespace = &pod.key.namespace;
            self.registry.counters_of(topology, namespace, &pod.labels, &pod.spec, terminating).into()
        })
    }

    /// The pods by group, in the order in which they are placed.
    pub fn queues(
        &mut self,
        topology: &mut Topology<'a>,
        pods: impl IntoIterator<Item = &'a Pod>,
    ) -> Vec<Queue<'a>> {
        let mut queues = BTreeMap::new();
        for pod in pods {
            let group = self.group_of(topology, pod);
            queues.entry(group.id).or_insert_with(|| Queue { group, pods: [].into() }).pods.push_back(pod);
        }
        let mut queues = queues.into_values().collect_vec();
        queues.sort_by(|one, other| one.group.placing_order(&other.group));
        for queue in &mut queues {
            queue.pods.make_contiguous().sort_by_key(|pod| pod.created);
        }
        queues
    }

    pub fn group_of(&mut self, topology: &mut Topology<'a>, pod: &'a Pod) -> Rc<PodGroup<'a>> {
        if let Some(group) = self.by_template.get(&template(pod)).filter(|_| pod.claims.is_empty()) {
            return group.clone();
        }
        let group = self.group_with(topology, pod, self.storage.mounts(pod));
        if pod.claims.is_empty() {
            self.by_template.insert(template(pod), group.clone());
        }
        group
    }

    fn group_with(
        &mut self,
        topology: &mut Topology<'a>,
        pod: &'a Pod,
        mounts: Mounts<'a>,
    ) -> Rc<PodGroup<'a>> {
        let counters = self.counters_of(topology, pod).clone();
        let key = PodGroupKey { spec: &pod.spec, namespace: &pod.key.namespace, counters, mounts };
        self.groups.get(&key).cloned().unwrap_or_else(|| {
            let group = Rc::new(self.describe(topology, pod, &key));
            self.groups.insert(key, group.clone());
            group
        })
    }

    fn describe(&mut self, topology: &mut Topology<'a>, pod: &'a Pod, key: &PodGroupKey<'a>) -> PodGroup<'a> {
        let PodGroupKey { spec, namespace, counters, mounts } = key;
        let (mut rules, soft_rules) = self.registry.declare(topology, namespace, &pod.labels, spec);
        rules.extend(self.registry.imposed(topology, counters));

        let by_host = || rules.iter().filter(|rule| rule.key.is_none());
        let seeking = || by_host().filter(|rule| matches!(rule.test, Test::Near { .. }));
        let daemon_for = |rule: &Rule| self.daemon_counters.position(|it| it.contains(&rule.counter));
        let avoids =
            |ids: &Vec<_>| by_host().any(|it| it.test == Test::AtMost(0) && ids.contains(&it.counter));
        let host_ceilings = by_host().filter_map(|rule| match rule.test {
            Test::AtMost(most) => Some((rule.counter, most + u32::from(counters.contains(&rule.counter)))),
            _ => None,
        });

        let constraints = Rc::new(NodeConstraints::of(spec, mounts.places.clone()));
        let next_id = ConstraintsIndex(self.constraints.len());
        let keys = rules.iter().chain(soft_rules.iter().map(|(rule, _)| rule)).filter_map(|rule| rule.key);
        let needs = Rc::new(PodNeeds {
            constraints_id: *self.constraints.entry(constraints.clone()).or_insert(next_id),
            node: constraints,
            space: Space { resources: spec.requests.clone(), volumes: mounts.attachments },
            host_network: spec.host_network,
            keys: keys.sorted().dedup().collect(),
            avoided_daemons: self.daemon_counters.iter().positions(avoids).map(DaemonSetIndex).collect(),
            sought_daemons: seeking().filter_map(daemon_for).collect(),
        });
        let needs = self.needs.get(&needs).cloned().unwrap_or(needs);
        self.needs.insert(needs.clone());

        let unsupported = spec.has_resource_claims.then(|| {
            let message = "it claims devices through dynamic resource allocation, which spotlevel cannot plan \
                           for; request them as extended resources, such as nvidia.com/gpu";
            (WaitReason::Unsupported, message.to_owned())
        });
        PodGroup {
            id: PodGroupIndex(self.groups.len()),
            example: pod,
            decides_zone: self.registry.is_sought(counters) && needs.node.restricts_zone(),
            needs,
            counters: counters.clone(),
            host_counters: counters.iter().copied().filter(|id| topology.is_by_host(*id)).collect(),
            host_ceilings: host_ceilings.collect(),
            follows: seeking().any(|rule| daemon_for(rule).is_none()),
            is_followed: self.registry.is_sought_by_host(counters),
            obstacle: unsupported.or_else(|| Some((WaitReason::Volume, mounts.problem.clone()?))),
            rules,
            soft_rules,
        }
    }
}
