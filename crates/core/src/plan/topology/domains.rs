//! Which domain each node is in, and which domains a spread constraint sees.
//!
//! Every pod can have a filter of its own, so no step tries all filters on all nodes.

use std::{cell::RefCell, sync::Arc};

use foldhash::HashMap;
use itertools::Itertools;
use typed_index_collections::TiVec;

use super::label_set::{LabelSet, SpreadFilter};
use crate::{
    model::labels,
    plan::{
        index::{FilterIndex, KeyIndex, LabelSetIndex, TypeIndex},
        supply::ZoneSupply,
    },
};

/// Add every key and filter before the first label set.
#[derive(Default)]
pub struct Domains<'a> {
    keys: TiVec<KeyIndex, Key<'a>>,
    filters: TiVec<FilterIndex, (SpreadFilter<'a>, RefCell<Vec<Search>>)>,
    filters_by_label: HashMap<&'a str, Vec<FilterIndex>>,
    sets: TiVec<LabelSetIndex, CountedSet<'a>>,
    new_sets: HashMap<(*const ZoneSupply, TypeIndex), LabelSetIndex>,
    alike: HashMap<(LabelSetIndex, LabelSetIndex), bool>,
}

struct Key<'a> {
    name: &'a str,
    numbers: HashMap<String, u32>,
    /// For each domain, its value, and a label set for each time that one got its first node.
    arrivals: Vec<(String, Vec<LabelSetIndex>)>,
}

struct CountedSet<'a> {
    labels: LabelSet<'a>,
    domains: TiVec<KeyIndex, Option<u32>>,
    nodes: u32,
}

/// How far one filter has got in looking for a node in one domain.
#[derive(Clone, Copy)]
enum Search {
    Found(LabelSetIndex),
    /// None among this many arrivals.
    NoneAmong(usize),
}

impl<'a> Domains<'a> {
    /// `None` is by host.
    pub fn key(&mut self, name: &'a str) -> Option<KeyIndex> {
        if name != labels::HOSTNAME && self.known_key(name).is_none() {
            self.keys.push(Key { name, numbers: HashMap::default(), arrivals: Vec::new() });
        }
        self.known_key(name)
    }

    pub fn known_key(&self, name: &str) -> Option<KeyIndex> {
        self.keys.position(|key| key.name == name)
    }

    pub fn key_name(&self, key: KeyIndex) -> &'a str {
        self.keys[key].name
    }

    pub fn add_filter(&mut self, filter: SpreadFilter<'a>) -> FilterIndex {
        let at = self.filters.next_key();
        filter.selected_keys().for_each(|key| self.filters_by_label.entry(key).or_default().push(at));
        self.filters.push_and_get_key((filter, RefCell::default()))
    }

    pub fn add_set(&mut self, labels: LabelSet<'a>) -> LabelSetIndex {
        let domain = |key: &mut Key| {
            let value = labels.label(key.name)?;
            key.numbers.get(value).copied().or_else(|| {
                key.arrivals.push((value.to_owned(), Vec::new()));
                Some(*key.numbers.entry(value.to_owned()).or_insert(key.arrivals.len() as u32 - 1))
            })
        };
        let domains = self.keys.iter_mut().map(domain).collect();
        self.sets.push_and_get_key(CountedSet { labels, domains, nodes: 0 })
    }

    pub fn set_of_new(&mut self, supply: &Arc<ZoneSupply>, at: TypeIndex) -> LabelSetIndex {
        let key = (Arc::as_ptr(supply), at);
        self.new_sets.get(&key).copied().unwrap_or_else(|| {
            let set = self.add_set(LabelSet::New(supply.clone(), at));
            *self.new_sets.entry(key).or_insert(set)
        })
    }

    pub fn domain(&self, set: LabelSetIndex, key: KeyIndex) -> Option<u32> {
        self.sets[set].domains[key]
    }

    pub fn passes(&self, set: LabelSetIndex, filter: FilterIndex) -> bool {
        let (set, (filter, _)) = (&self.sets[set], &self.filters[filter]);
        filter.required.iter().all(|key| set.domains[*key].is_some()) && filter.selects(&set.labels)
    }

    /// Whether no rule can tell apart new nodes of these two types.
    pub fn are_alike(&mut self, supply: &Arc<ZoneSupply>, one: TypeIndex, other: TypeIndex) -> bool {
        let (first, second) = (self.set_of_new(supply, one), self.set_of_new(supply, other));
        self.alike.get(&(first, second)).copied().unwrap_or_else(|| {
            let keys = supply.pool_types.keys_between(one, other);
            let mut filters = keys.filter_map(|key| self.filters_by_label.get(key)).flatten();
            let alike = self.sets[first].domains == self.sets[second].domains
                && filters.all(|it| self.passes(first, *it) == self.passes(second, *it));
            *self.alike.entry((first, second)).or_insert(alike)
        })
    }

    /// `sign` is 1 for a node that comes and -1 for one that goes.
    pub fn count_node(&mut self, at: LabelSetIndex, sign: i32) {
        let set = &mut self.sets[at];
        if set.nodes == 0 {
            for (key, domain) in self.keys.iter_mut().zip(&set.domains) {
                domain.inspect(|domain| key.arrivals[*domain as usize].1.push(at));
            }
        }
        set.nodes = set.nodes.saturating_add_signed(sign);
    }

    /// The domains that have a node which the filter passes.
    pub fn seen_by(&self, at: FilterIndex) -> impl Iterator<Item = u32> {
        let (filter, searches) = &self.filters[at];
        let key = &self.keys[filter.key];
        let mut searches = searches.borrow_mut();
        for (value, _) in &key.arrivals[searches.len()..] {
            searches.push(Search::NoneAmong(if filter.may_select(key.name, value) { 0 } else { usize::MAX }));
        }
        let has_node = move |(domain, (_, arrivals)): (usize, &(String, Vec<LabelSetIndex>))| {
            let from = match searches[domain] {
                Search::Found(set) if self.sets[set].nodes > 0 => return true,
                Search::Found(_) => 0,
                Search::NoneAmong(tried) if tried >= arrivals.len() => return false,
                Search::NoneAmong(tried) => tried,
            };
            // The newest are the likeliest, since a pod's own options have just been counted.
            let found =
                arrivals[from..].iter().rfind(|set| self.sets[**set].nodes > 0 && self.passes(**set, at));
            searches[domain] = found.map_or(Search::NoneAmong(arrivals.len()), |set| Search::Found(*set));
            found.is_some()
        };
        key.arrivals.iter().enumerate().positions(has_node).map(|domain| domain as u32)
    }
}
