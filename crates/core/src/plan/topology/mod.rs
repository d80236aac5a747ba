//! Rules between pods: affinity, anti-affinity, spread and host ports, all as counts by domain.

mod declare;
mod domains;
mod label_set;

use foldhash::HashMap;
use typed_index_collections::TiVec;

use self::domains::Domains;
pub use self::{
    declare::{CounterRegistry, SoftRule},
    label_set::LabelSet,
};
use super::index::{CounterIndex, FilterIndex, KeyIndex, LabelSetIndex, NodeIndex};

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

#[derive(Default)]
struct Counter {
    key: Option<KeyIndex>,
    filter: Option<FilterIndex>,
    by_domain: HashMap<u32, u32>,
    total: u32,
}

/// What decides a node's domain for each topology key.
#[derive(Clone, Copy)]
pub struct Location {
    /// `None` for a node that is only being considered.
    pub host: Option<NodeIndex>,
    pub labels: LabelSetIndex,
}

#[derive(Default)]
pub struct Topology<'a> {
    pub domains: Domains<'a>,
    counters: TiVec<CounterIndex, Counter>,
}

impl Location {
    /// For a node that has yet to be added to the model.
    pub const UNSET: Self = Self { host: None, labels: LabelSetIndex(usize::MAX) };
}

impl<'a> Topology<'a> {
    pub fn is_empty(&self) -> bool {
        self.counters.is_empty()
    }

    pub fn key_name(&self, key: KeyIndex) -> &'a str {
        self.domains.key_name(key)
    }

    pub fn is_by_host(&self, counter: CounterIndex) -> bool {
        self.counters[counter].key.is_none()
    }

    fn domain(&self, location: &Location, key: Option<KeyIndex>) -> Option<u32> {
        key.map_or(location.host.map(|host| host.0 as u32), |key| self.domains.domain(location.labels, key))
    }

    /// `sign` is 1 for a node that comes and -1 for one that goes.
    pub fn count_node(&mut self, location: &Location, sign: i32) {
        self.domains.count_node(location.labels, sign);
    }

    /// Counts a pod, in each of these counters.
    pub fn count_pod(&mut self, counters: &[CounterIndex], location: &Location, sign: i32) {
        for id in counters {
            let Counter { key, filter, .. } = self.counters[*id];
            if let Some(domain) = self.domain(location, key)
                && filter.is_none_or(|filter| self.domains.passes(location.labels, filter))
            {
                let counter = &mut self.counters[*id];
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
        self.domain(location, counter.key)
            .and_then(|domain| counter.by_domain.get(&domain))
            .copied()
            .unwrap_or(0)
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
                && !(may_start && self.domain(location, rule.key).is_some() && self.is_first(rules))
        })
    }

    /// By how many pods the location misses the rule.
    pub fn excess(&self, rule: &Rule, location: &Location) -> u32 {
        let counter = &self.counters[rule.counter];
        let count_in = |domain: u32| counter.by_domain.get(&domain).copied().unwrap_or(0);
        match (rule.test, self.domain(location, rule.key).map(count_in)) {
            (Test::AtMost(most), count) => count.unwrap_or(0).saturating_sub(most),
            (Test::Near { .. }, count) => u32::from(count.unwrap_or(0) == 0),
            (Test::Spread { .. }, None) => u32::from(u16::MAX),
            (Test::Spread { slack, .. }, Some(count)) if count <= slack => 0,
            (Test::Spread { slack, min_domains }, Some(count)) => {
                let seen = counter.filter.into_iter().flat_map(|filter| self.domains.seen_by(filter));
                let (domains, least) =
                    seen.fold((0, u32::MAX), |(n, least), it| (n + 1, least.min(count_in(it))));
                let emptiest = if domains >= min_domains.max(1) { least } else { 0 };
                count.saturating_sub(emptiest.saturating_add(slack))
            }
        }
    }
}
