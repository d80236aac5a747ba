//! Turning pods' specs into counters, and finding the counters that a pod adds to.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use typed_index_collections::TiVec;

use super::{Counter, Rule, Test, Topology, label_set::SpreadFilter};
use crate::{
    model::{ClusterState, HostPort, Labels, Namespace, Operator, PodSpec, PodTerm, Selector, Spread},
    plan::index::{CounterIndex, FilterIndex, KeyIndex},
};

/// Which pods a counter counts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum CountedPods<'a> {
    /// Those of a namespace that match and are not terminating.
    Spread(&'a Namespace, &'a Selector),
    /// Those that match every term.
    Matching(&'a [PodTerm]),
    /// Those with this required anti-affinity, which works both ways.
    AntiAffinity(&'a PodTerm),
    /// Those that bind a port and protocol on any address.
    PortInUse(u16, &'a str),
    /// Those that bind it on exactly this address, where `None` is the wildcard.
    PortAt(u16, &'a str, Option<&'a str>),
}

type Label<'a> = (&'a str, &'a str);

/// A rule that a pod would like kept, and how much, from 1 to 100.
pub type SoftRule = (Rule, i32);

/// Declare every spec before asking for any pod's counters.
pub struct CounterRegistry<'a> {
    cluster: &'a ClusterState,
    ids: HashMap<(CountedPods<'a>, Option<KeyIndex>, Option<FilterIndex>), CounterIndex>,
    counted: TiVec<CounterIndex, CountedPods<'a>>,
    filters: HashMap<SpreadFilter<'a>, FilterIndex>,
    /// Counters by their pods' namespace and one of their labels, so that a pod is not tried against them all.
    /// `None` is any.
    by_label: HashMap<(Option<&'a Namespace>, Option<Label<'a>>), Vec<CounterIndex>>,
    /// For the pods that an anti-affinity term matches: the counter of the pods that have the term.
    avoided_by: HashMap<CounterIndex, CounterIndex>,
    sought_by_host: HashSet<CounterIndex>,
    /// By any key, and by preferences too.
    sought: HashSet<CounterIndex>,
}

impl<'a> CounterRegistry<'a> {
    pub fn new(cluster: &'a ClusterState) -> Self {
        Self {
            cluster,
            ids: HashMap::default(),
            counted: TiVec::new(),
            filters: HashMap::default(),
            by_label: HashMap::default(),
            avoided_by: HashMap::default(),
            sought_by_host: HashSet::default(),
            sought: HashSet::default(),
        }
    }

    /// The hard and the soft rules that a pod's own spec states. Declaring twice changes nothing.
    pub fn declare(
        &mut self,
        topology: &mut Topology<'a>,
        namespace: &'a Namespace,
        labels: &Labels,
        spec: &'a PodSpec,
    ) -> (Vec<Rule>, Vec<SoftRule>) {
        let mut rules = self.declare_anti_affinity(topology, spec);
        let mut soft_rules = Vec::new();
        let may_start = spec.affinity.iter().all(|term| self.matches(term, namespace, labels));
        for term in &spec.affinity {
            let key = topology.domains.key(&term.topology_key);
            let counter = self.counter(topology, CountedPods::Matching(&spec.affinity), key, None);
            self.sought_by_host.extend(key.is_none().then_some(counter));
            rules.push(Rule { counter, key, test: Test::Near { may_start } });
        }
        for counted in spec.host_ports.iter().flat_map(conflicts) {
            let counter = self.counter(topology, counted, None, None);
            rules.push(Rule { counter, key: None, test: Test::AtMost(0) });
        }
        for spread in &spec.spread {
            let rule = self.spread(topology, namespace, labels, spec, spread);
            if spread.hard { rules.push(rule) } else { soft_rules.push((rule, 100)) }
        }
        let near = spec.preferred_affinity.iter().map(|it| (it, Test::Near { may_start: false }));
        for (preference, test) in
            near.chain(spec.preferred_anti_affinity.iter().map(|it| (it, Test::AtMost(0))))
        {
            let key = topology.domains.key(&preference.term.topology_key);
            let counted = CountedPods::Matching(std::slice::from_ref(&preference.term));
            let counter = self.counter(topology, counted, key, None);
            soft_rules.push((Rule { counter, key, test }, preference.strength));
        }
        let all = rules.iter().chain(soft_rules.iter().map(|(rule, _)| rule));
        self.sought.extend(all.filter(|it| matches!(it.test, Test::Near { .. })).map(|it| it.counter));
        (rules, soft_rules)
    }

    /// All that matters of a pod that stays where it is.
    pub fn declare_anti_affinity(&mut self, topology: &mut Topology<'a>, spec: &'a PodSpec) -> Vec<Rule> {
        let rule = |term: &'a PodTerm| {
            let key = topology.domains.key(&term.topology_key);
            let counter =
                self.counter(topology, CountedPods::Matching(std::slice::from_ref(term)), key, None);
            let avoiding = self.counter(topology, CountedPods::AntiAffinity(term), key, None);
            self.avoided_by.insert(counter, avoiding);
            Rule { counter, key, test: Test::AtMost(0) }
        };
        spec.anti_affinity.iter().map(rule).collect()
    }

    fn spread(
        &mut self,
        topology: &mut Topology<'a>,
        namespace: &'a Namespace,
        labels: &Labels,
        spec: &'a PodSpec,
        spread: &'a Spread,
    ) -> Rule {
        let slack = spread.max_skew.saturating_sub(spread.selector.matches(labels).into());
        let counted = CountedPods::Spread(namespace, &spread.selector);
        let Some(key) = topology.domains.key(&spread.topology_key) else {
            // Any node that joins is a host with none, so the emptiest is taken to be empty.
            return Rule {
                counter: self.counter(topology, counted, None, None),
                key: None,
                test: Test::AtMost(slack),
            };
        };
        let alike = spec.spread.iter().filter(|other| other.hard == spread.hard);
        let filter = SpreadFilter {
            key,
            required: alike.filter_map(|other| topology.domains.key(&other.topology_key)).collect(),
            selection: (!spread.ignore_node_affinity)
                .then_some((&spec.node_selector, &spec.node_affinity[..])),
            tolerations: spread.honour_taints.then_some(&spec.tolerations[..]),
        };
        let filter = *self
            .filters
            .entry(filter)
            .or_insert_with_key(|filter| topology.domains.add_filter(filter.clone()));
        let test = Test::Spread { slack, min_domains: spread.min_domains.unwrap_or(1) };
        Rule { counter: self.counter(topology, counted, Some(key), Some(filter)), key: Some(key), test }
    }

    fn counter(
        &mut self,
        topology: &mut Topology<'a>,
        counted: CountedPods<'a>,
        key: Option<KeyIndex>,
        filter: Option<FilterIndex>,
    ) -> CounterIndex {
        let next = self.counted.next_key();
        let id = *self.ids.entry((counted, key, filter)).or_insert(next);
        if id == next {
            self.counted.push(counted);
            topology.counters.push(Counter { key, filter, ..Counter::default() });
            match counted {
                CountedPods::Spread(namespace, selector) => self.index(id, Some(namespace), selector),
                CountedPods::Matching([term, ..]) if term.namespace_selector.is_some() => {
                    self.index(id, None, &term.selector);
                }
                CountedPods::Matching([term, ..]) => {
                    term.namespaces.iter().for_each(|it| self.index(id, Some(it), &term.selector));
                }
                _ => {}
            }
        }
        id
    }

    fn index(&mut self, id: CounterIndex, namespace: Option<&'a Namespace>, selector: &'a Selector) {
        let listed = selector.0.iter().filter_map(|requirement| match &requirement.operator {
            Operator::In(values) => Some((requirement.key.as_str(), values)),
            _ => None,
        });
        let sharing = |key, value: &'a String| {
            self.by_label.get(&(namespace, Some((key, value.as_str())))).map_or(0, Vec::len)
        };
        let rarest =
            listed.min_by_key(|(key, values)| values.iter().map(|it| sharing(*key, it)).sum::<usize>());
        let labels =
            rarest.iter().flat_map(|(key, values)| values.iter().map(|it| Some((*key, it.as_str()))));
        for label in labels.chain(rarest.is_none().then_some(None)) {
            self.by_label.entry((namespace, label)).or_default().push(id);
        }
    }

    /// The counters that a pod adds to, in order.
    pub fn counters_of(
        &self,
        topology: &Topology,
        namespace: &'a Namespace,
        labels: &'a Labels,
        spec: &'a PodSpec,
        terminating: bool,
    ) -> Vec<CounterIndex> {
        let own = labels.iter().map(|(key, value)| Some((key.as_str(), value.as_str()))).chain([None]);
        let indexed = own.flat_map(|label| [(Some(namespace), label), (None, label)]);
        let indexed = indexed.filter_map(|key| self.by_label.get(&key));
        let by_labels = indexed.flatten().filter(|id| match self.counted[**id] {
            // kube-scheduler counts no pod for an empty selector.
            CountedPods::Spread(within, selector) => {
                !terminating && within == namespace && !selector.0.is_empty() && selector.matches(labels)
            }
            CountedPods::Matching(terms) => terms.iter().all(|term| self.matches(term, namespace, labels)),
            _ => false,
        });
        let avoiding = spec.anti_affinity.iter();
        let avoiding = avoiding
            .map(|term| (CountedPods::AntiAffinity(term), topology.domains.known_key(&term.topology_key)));
        let ports = spec.host_ports.iter().flat_map(|it| {
            [
                CountedPods::PortInUse(it.port, &it.protocol),
                CountedPods::PortAt(it.port, &it.protocol, it.address.as_deref()),
            ]
        });
        let by_spec = avoiding.chain(ports.map(|counted| (counted, None)));
        let by_spec = by_spec.filter_map(|(counted, key)| self.ids.get(&(counted, key, None)));
        by_labels.chain(by_spec).copied().sorted().dedup().collect()
    }

    /// The rules that other pods' anti-affinity puts on a pod that adds to these counters.
    pub fn imposed(&self, topology: &Topology, counters: &[CounterIndex]) -> Vec<Rule> {
        let rule = |counter: &CounterIndex| Rule {
            counter: *counter,
            key: topology.counters[*counter].key,
            test: Test::AtMost(0),
        };
        counters.iter().filter_map(|id| self.avoided_by.get(id)).map(rule).collect()
    }

    /// Whether some pod must share a host with a pod that adds to these counters.
    pub fn is_sought_by_host(&self, counters: &[CounterIndex]) -> bool {
        counters.iter().any(|id| self.sought_by_host.contains(id))
    }

    /// Whether some pod must or would like to be near a pod that adds to these counters.
    pub fn is_sought(&self, counters: &[CounterIndex]) -> bool {
        counters.iter().any(|id| self.sought.contains(id))
    }

    /// The kind of rule, in the words of a pod's spec.
    pub fn describe(&self, rule: &Rule) -> &'static str {
        match (self.counted[rule.counter], rule.test) {
            (CountedPods::Spread(..), _) => "topology spread",
            (CountedPods::Matching(_), Test::Near { .. }) => "pod affinity",
            (CountedPods::Matching(_), _) => "pod anti-affinity",
            (CountedPods::AntiAffinity(_), _) => "another pod's anti-affinity",
            (CountedPods::PortInUse(..) | CountedPods::PortAt(..), _) => "a host port",
        }
    }

    fn matches(&self, term: &PodTerm, namespace: &Namespace, labels: &Labels) -> bool {
        let selected = |selector: &Selector| match self.cluster.namespaces.get(namespace) {
            Some(labels) => selector.matches(labels),
            None => {
                selector.matches(&[("kubernetes.io/metadata.name".to_owned(), namespace.to_string())].into())
            }
        };
        term.selector.matches(labels)
            && (term.namespaces.contains(namespace) || term.namespace_selector.as_ref().is_some_and(selected))
    }
}

/// The pods that a host port cannot share a node with.
fn conflicts(wanted: &HostPort) -> Vec<CountedPods<'_>> {
    let (port, protocol) = (wanted.port, wanted.protocol.as_str());
    match wanted.address.as_deref() {
        None => vec![CountedPods::PortInUse(port, protocol)],
        address => {
            vec![CountedPods::PortAt(port, protocol, None), CountedPods::PortAt(port, protocol, address)]
        }
    }
}
