//! Rules between pods: affinity, anti-affinity, spread and host ports, all as counts by domain.

mod declare;

use foldhash::HashMap;
use typed_index_collections::TiVec;

pub use self::declare::{CounterRegistry, SoftRule};
use super::{
    index::{CounterIndex, FilterIndex, KeyIndex, NodeIndex},
    view::NodeView,
};
use crate::model::{Selector, Toleration};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rule {
    pub counter: CounterIndex,
    /// `None` is by host.
    pub key: Option<KeyIndex>,
    pub test: Test,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Test {
    /// The domain holds no more than this before the pod comes.
    AtMost(u32),
    /// The domain holds some. The first of a group that seeks its own kind may start anywhere.
    Near { may_start: bool },
    /// The domain is no more than `slack` above the emptiest before the pod comes.
    Spread { slack: u32, min_domains: u32 },
}

/// The nodes that a spread constraint looks at.
#[derive(Clone, PartialEq, Eq, Hash)]
struct SpreadFilter<'a> {
    key: KeyIndex,
    /// The keys of all the pod's constraints. A node must have each.
    required: Vec<KeyIndex>,
    selection: Option<(&'a Selector, &'a [Selector])>,
    tolerations: Option<&'a [Toleration]>,
}

#[derive(Default)]
struct Counter {
    key: Option<KeyIndex>,
    filter: Option<FilterIndex>,
    by_domain: HashMap<u32, u32>,
    total: u32,
}

/// A node's domain for each topology key.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Location {
    /// `None` for a node that is only being considered.
    host: Option<u32>,
    domains: Vec<Option<u32>>,
    passes: Vec<bool>,
}

#[derive(Default)]
pub struct Topology<'a> {
    keys: TiVec<KeyIndex, (&'a str, HashMap<String, u32>)>,
    /// Each with how many of its nodes are in each domain.
    filters: TiVec<FilterIndex, (SpreadFilter<'a>, Vec<u32>)>,
    counters: TiVec<CounterIndex, Counter>,
}

impl Location {
    fn domain(&self, key: Option<KeyIndex>) -> Option<u32> {
        key.map_or(self.host, |key| self.domains[key.0])
    }
}

impl<'a> Topology<'a> {
    pub fn is_empty(&self) -> bool {
        self.counters.is_empty()
    }

    pub fn key_name(&self, key: KeyIndex) -> &'a str {
        self.keys[key].0
    }

    pub fn is_by_host(&self, counter: CounterIndex) -> bool {
        self.counters[counter].key.is_none()
    }

    pub fn location(&mut self, host: Option<NodeIndex>, node: NodeView) -> Location {
        let domain = |(key, known): &mut (&str, HashMap<String, u32>)| {
            let (value, next) = (node.label(key)?, known.len() as u32);
            Some(known.get(value).copied().unwrap_or_else(|| *known.entry(value.to_owned()).or_insert(next)))
        };
        let domains: Vec<_> = self.keys.iter_mut().map(domain).collect();
        let passes = self.filters.iter().map(|(filter, _)| {
            filter.required.iter().all(|key| domains[key.0].is_some())
                && filter.selection.is_none_or(|(all, any)| node.matches(all) && node.matches_any(any))
                && filter.tolerations.is_none_or(|tolerations| !node.repels(tolerations))
        });
        Location { host: host.map(|host| host.0 as u32), passes: passes.collect(), domains }
    }

    /// `sign` is 1 for a node that comes and -1 for one that goes.
    pub fn count_node(&mut self, location: &Location, sign: i32) {
        for ((filter, nodes), passes) in self.filters.iter_mut().zip(&location.passes) {
            if let (true, Some(domain)) = (passes, location.domains[filter.key.0]) {
                let domain = domain as usize;
                nodes.resize(nodes.len().max(domain + 1), 0);
                nodes[domain] = nodes[domain].saturating_add_signed(sign);
            }
        }
    }

    /// Counts a pod, in each of these counters.
    pub fn count_pod(&mut self, counters: &[CounterIndex], location: &Location, sign: i32) {
        for id in counters {
            let counter = &mut self.counters[*id];
            if let Some(domain) = location.domain(counter.key)
                && counter.filter.is_none_or(|filter| location.passes[filter.0])
            {
                let count = counter.by_domain.entry(domain).or_default();
                *count = count.saturating_add_signed(sign);
                counter.total = counter.total.saturating_add_signed(sign);
            }
        }
    }

    pub fn total(&self, counter: CounterIndex) -> u32 {
        self.counters[counter].total
    }

    pub fn count_at(&self, counter: CounterIndex, location: &Location) -> u32 {
        let counter = &self.counters[counter];
        location.domain(counter.key).and_then(|domain| counter.by_domain.get(&domain)).copied().unwrap_or(0)
    }

    /// Whether none of the pods that these rules seek is anywhere yet.
    pub fn is_first(&self, rules: &[Rule]) -> bool {
        rules.iter().all(|rule| !matches!(rule.test, Test::Near { .. }) || self.total(rule.counter) == 0)
    }

    /// The first rule that keeps a pod from the location. Rules by host do not apply to a location with no host.
    pub fn broken<'r>(&self, rules: &'r [Rule], location: &Location) -> Option<&'r Rule> {
        rules.iter().filter(|rule| rule.key.is_some() || location.host.is_some()).find(|rule| {
            let may_start = rule.test == Test::Near { may_start: true };
            self.excess(rule, location) > 0
                && !(may_start && location.domain(rule.key).is_some() && self.is_first(rules))
        })
    }

    /// By how many pods the location misses the rule.
    pub fn excess(&self, rule: &Rule, location: &Location) -> u32 {
        let counter = &self.counters[rule.counter];
        let count_in = |domain: u32| counter.by_domain.get(&domain).copied().unwrap_or(0);
        match (rule.test, location.domain(rule.key).map(count_in)) {
            (Test::AtMost(most), count) => count.unwrap_or(0).saturating_sub(most),
            (Test::Near { .. }, count) => u32::from(count.unwrap_or(0) == 0),
            (Test::Spread { .. }, None) => u32::from(u16::MAX),
            (Test::Spread { slack, min_domains }, Some(count)) => {
                let nodes = counter.filter.map_or(&[][..], |filter| &self.filters[filter].1);
                let present = || (0..).zip(nodes).filter(|(_, nodes)| **nodes > 0).map(|(domain, _)| domain);
                let enough = present().count() >= min_domains as usize;
                let emptiest = present().map(count_in).min().filter(|_| enough).unwrap_or(0);
                count.saturating_sub(emptiest.saturating_add(slack))
            }
        }
    }
}
