//! What pods ask for, worked out once for each class of alike pods.

mod class;
mod storage;

use std::{collections::BTreeMap, rc::Rc, sync::Arc};

pub use class::{Class, Fit, Need, Queue, Queues};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use storage::Mounts;
pub use storage::Storage;

use typed_index_collections::TiVec;

use super::{
    WaitReason,
    index::{ConstraintsIndex, CounterIndex, DaemonSetIndex, PodGroupIndex},
    space::Space,
    topology::{Registry, Rule, Test, Topology},
};
use crate::model::{ClusterState, Labels, Namespace, Pod, PodSpec};

/// Replicas share their spec and labels, so the addresses tell most pods' class without reading either.
type Template<'a> = (*const PodSpec, *const Labels, &'a Namespace, bool);

pub struct Demand<'a> {
    pub registry: Registry<'a>,
    pub storage: Storage<'a>,
    /// The counters that each DaemonSet's pods add to.
    pub daemon_marks: TiVec<DaemonSetIndex, Vec<CounterIndex>>,
    marks: HashMap<Template<'a>, Rc<[CounterIndex]>>,
    by_template: HashMap<Template<'a>, Rc<Class<'a>>>,
    classes: HashMap<Likeness<'a>, Rc<Class<'a>>>,
    fits: HashMap<Rc<Fit<'a>>, ConstraintsIndex>,
    needs: HashSet<Rc<Need<'a>>>,
}

#[derive(PartialEq, Eq, Hash)]
struct Likeness<'a> {
    spec: &'a PodSpec,
    namespace: &'a Namespace,
    marks: Rc<[CounterIndex]>,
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
    /// `movers` are all the pods that will be asked about.
    pub fn new(
        cluster: &'a ClusterState,
        topology: &mut Topology<'a>,
        movers: impl Iterator<Item = &'a Pod>,
    ) -> Self {
        let mut registry = Registry::new(cluster);
        let mut seen = HashSet::default();
        for pod in movers.filter(|pod| has_rules(&pod.spec)) {
            if seen.insert((Arc::as_ptr(&pod.spec), &pod.key.namespace)) {
                registry.declare(topology, &pod.key.namespace, &pod.labels, &pod.spec);
            }
        }
        let pods = cluster.pods.values().map(|pod| (&pod.spec, &pod.key.namespace));
        for (spec, namespace) in
            pods.chain(cluster.daemon_sets.values().map(|it| (&it.spec, &it.key.namespace)))
        {
            if !spec.anti_affinity.is_empty() && seen.insert((Arc::as_ptr(spec), namespace)) {
                registry.declare_anti_affinity(topology, spec);
            }
        }
        let daemon_marks = (cluster.daemon_sets.values())
            .map(|it| registry.marks(topology, &it.key.namespace, &it.labels, &it.spec, false))
            .collect();
        Self {
            registry,
            storage: Storage::new(cluster),
            daemon_marks,
            marks: HashMap::default(),
            by_template: HashMap::default(),
            classes: HashMap::default(),
            fits: HashMap::default(),
            needs: HashSet::default(),
        }
    }

    pub fn marks(&mut self, topology: &Topology, pod: &'a Pod) -> &Rc<[CounterIndex]> {
        self.marks.entry(template(pod)).or_insert_with(|| {
            let terminating = pod.terminating_until.is_some();
            self.registry.marks(topology, &pod.key.namespace, &pod.labels, &pod.spec, terminating).into()
        })
    }

    /// The pods by class, in the order in which they are placed.
    pub fn queues(
        &mut self,
        topology: &mut Topology<'a>,
        pods: impl IntoIterator<Item = &'a Pod>,
    ) -> Vec<Queue<'a>> {
        let mut queues = BTreeMap::new();
        for pod in pods {
            let class = self.class_of(topology, pod);
            queues.entry(class.id).or_insert_with(|| Queue { class, pods: [].into() }).pods.push_back(pod);
        }
        let mut queues = queues.into_values().collect_vec();
        queues.sort_by(|one, other| one.class.placing_order(&other.class));
        for queue in &mut queues {
            queue.pods.make_contiguous().sort_by_key(|pod| pod.created);
        }
        queues
    }

    pub fn class_of(&mut self, topology: &mut Topology<'a>, pod: &'a Pod) -> Rc<Class<'a>> {
        if let Some(class) = self.by_template.get(&template(pod)).filter(|_| pod.claims.is_empty()) {
            return class.clone();
        }
        let likeness = Likeness {
            spec: &pod.spec,
            namespace: &pod.key.namespace,
            marks: self.marks(topology, pod).clone(),
            mounts: self.storage.mounts(pod),
        };
        let class = self.classes.get(&likeness).cloned().unwrap_or_else(|| {
            let class = Rc::new(self.describe(topology, pod, &likeness));
            self.classes.insert(likeness, class.clone());
            class
        });
        if pod.claims.is_empty() {
            self.by_template.insert(template(pod), class.clone());
        }
        class
    }

    fn describe(&mut self, topology: &mut Topology<'a>, pod: &'a Pod, likeness: &Likeness<'a>) -> Class<'a> {
        let Likeness { spec, namespace, marks, mounts } = likeness;
        let (mut rules, wishes) = self.registry.declare(topology, namespace, &pod.labels, spec);
        rules.extend(self.registry.imposed(topology, marks));

        let by_host = || rules.iter().filter(|rule| rule.key.is_none());
        let seeking = || by_host().filter(|rule| matches!(rule.test, Test::Near { .. }));
        let daemon_for = |rule: &Rule| self.daemon_marks.position(|it| it.contains(&rule.counter));
        let shuns =
            |marks: &Vec<_>| by_host().any(|it| it.test == Test::AtMost(0) && marks.contains(&it.counter));
        let host_ceilings = by_host().filter_map(|rule| match rule.test {
            Test::AtMost(most) => Some((rule.counter, most + u32::from(marks.contains(&rule.counter)))),
            _ => None,
        });

        let (fit, next_fit) =
            (Rc::new(Fit::of(spec, mounts.places.clone())), ConstraintsIndex(self.fits.len()));
        let keys = rules.iter().chain(wishes.iter().map(|(rule, _)| rule)).filter_map(|rule| rule.key);
        let need = Rc::new(Need {
            fit_id: *self.fits.entry(fit.clone()).or_insert(next_fit),
            fit,
            space: Space { resources: spec.requests.clone(), volumes: mounts.attachments },
            keys: keys.sorted().dedup().collect(),
            shunned_daemons: self.daemon_marks.iter().positions(shuns).map(DaemonSetIndex).collect(),
            sought_daemons: seeking().filter_map(daemon_for).collect(),
        });
        let need = self.needs.get(&need).cloned().unwrap_or(need);
        self.needs.insert(need.clone());

        let unsupported = spec.has_resource_claims.then(|| {
            let message = "it claims devices through dynamic resource allocation, which spotlevel cannot plan \
                           for; request them as extended resources, such as nvidia.com/gpu";
            (WaitReason::Unsupported, message.to_owned())
        });
        Class {
            id: PodGroupIndex(self.classes.len()),
            example: pod,
            need,
            marks: marks.clone(),
            host_marks: marks.iter().copied().filter(|mark| topology.is_by_host(*mark)).collect(),
            host_ceilings: host_ceilings.collect(),
            follows: seeking().any(|rule| daemon_for(rule).is_none()),
            is_followed: self.registry.is_sought_by_host(marks),
            obstacle: unsupported.or_else(|| Some((WaitReason::Volume, mounts.problem.clone()?))),
            rules,
            wishes,
        }
    }
}
