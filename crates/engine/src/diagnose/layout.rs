//! The pools and nodes of each balance group and architecture, and the zones that they can reach.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use itertools::Itertools;
use spotlevel_config::Reach;
use spotlevel_core::model::{
    Arch, CapacityType, Catalogue, GroupName, Node, Operator, Pool, TypeName, ZoneName,
    labels::{self, Origin},
};

use super::Facts;

/// In a large cluster, a gap of many nodes is still no more than chance.
pub const TOLERATED_SKEW: f64 = 0.1;
/// Nodes come and go one at a time, so a healthy zone is often this many ahead.
const TOLERATED_NODES: usize = 2;
const POOL_LABELS: [&str; 2] = [labels::POOL, labels::KARPENTER_POOL];
const NODE_GROUP_LABELS: [&str; 2] = ["eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name"];

pub struct Layout<'a> {
    pub facts: &'a Facts,
    pub catalogue: &'a Catalogue,
    /// Fargate's are left out, since no pool decides where they go.
    pub nodes: Vec<&'a Node>,
    /// The ordinary zones that the cluster is known to use.
    pub used_zones: BTreeSet<ZoneName>,
}

pub struct Group<'a> {
    pub layout: &'a Layout<'a>,
    pub name: GroupName,
    pub arch: Arch,
    /// In the order in which Karpenter tries them.
    pub pools: Vec<PoolView<'a>>,
    pub nodes: BTreeMap<ZoneName, Vec<&'a Node>>,
    pub permitted: BTreeSet<ZoneName>,
    /// Its pools have launched nothing yet, so its findings say what will happen.
    pub is_forecast: bool,
}

/// One pool, for one architecture.
pub struct PoolView<'a> {
    pub pool: &'a Pool,
    pub launcher: Launcher,
    /// Where it can launch: the three sets below have each of these.
    pub zones: BTreeSet<ZoneName>,
    pub required: BTreeSet<ZoneName>,
    pub offered: BTreeSet<ZoneName>,
    /// `None` is unknown.
    pub subnets: Option<BTreeSet<ZoneName>>,
    pub reach: &'a Reach,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Launcher {
    Karpenter,
    Spotlevel,
    /// A node group, or a NodePool with `replicas`. Neither has a place in Karpenter's order.
    Fixed,
}

pub fn pool_name(node: &Node) -> Option<&str> {
    POOL_LABELS.iter().chain(&NODE_GROUP_LABELS).find_map(|key| node.label(key))
}

/// Whether an Auto Scaling group launched it. One of those levels its own nodes over its subnets' zones.
pub fn is_of_node_group(node: &Node) -> bool {
    pool_name(node).is_some() && POOL_LABELS.iter().all(|key| node.label(key).is_none())
}

pub fn names_zones(pool: &Pool) -> bool {
    pool.requirements_on(Origin::Zone)
        .any(|it| it.key != labels::REGION && matches!(it.operator, Operator::In(_)))
}

impl<'a> Layout<'a> {
    pub fn new(facts: &'a Facts) -> Self {
        let catalogue = facts.market.catalogue.as_ref();
        let counts = |node: &&Node| !node.deleting && !node.is_fargate();
        let nodes = facts.cluster.nodes.values().map(AsRef::as_ref).filter(counts).collect_vec();
        let naming = facts.config.pools.iter().filter(|pool| names_zones(pool));
        let named = naming.flat_map(|pool| pool.zones(catalogue)).map(|zone| zone.name.clone());
        let mut used_zones = facts.config.settings.cluster.zones.clone();
        if used_zones.is_empty() {
            used_zones.extend(nodes.iter().filter_map(|node| node.zone()).chain(named));
        }
        used_zones.retain(|zone| {
            catalogue.zones.get(zone).is_some_and(|it| !it.local) && !facts.excluded.contains(zone)
        });
        Self { facts, catalogue, nodes, used_zones }
    }

    /// Those that the pool names and the catalogue lacks. Another account may have a zone that the built-in one does not.
    pub fn unknown_zones<'p>(&self, pool: &'p Pool) -> impl Iterator<Item = &'p String> {
        let named = pool.requirements.iter().filter(|it| it.key == labels::ZONE).filter_map(|it| {
            match &it.operator {
                Operator::In(zones) => Some(zones),
                _ => None,
            }
        });
        named.flatten().filter(|zone| !self.catalogue.zones.contains_key(zone.as_str()))
    }

    pub fn pool_of(&self, node: &Node) -> Option<&'a Pool> {
        let name = pool_name(node)?;
        self.facts.config.pools.iter().find(|pool| pool.name.as_str() == name).map(AsRef::as_ref)
    }

    pub fn groups(&'a self) -> Vec<Group<'a>> {
        let mut nodes: BTreeMap<(GroupName, Arch), BTreeMap<ZoneName, Vec<&Node>>> = BTreeMap::new();
        for &node in &self.nodes {
            if let (Some(arch), Some(zone)) = (node.arch(), node.zone()) {
                let group = self.pool_of(node).map_or_else(|| node.group(&[]), Pool::group);
                nodes.entry((group, arch)).or_default().entry(zone).or_default().push(node);
            }
        }
        // A node with no pool's name on it may be of any pool.
        let is_of_a_pool = |node: &&Node| pool_name(node).is_none() || self.pool_of(node).is_some();
        let launched: BTreeSet<GroupName> = (nodes.iter())
            .filter(|(_, zones)| zones.values().flatten().any(is_of_a_pool))
            .map(|((group, _), _)| group.clone())
            .collect();
        for reach in self.facts.review.pools.iter().filter(|reach| !launched.contains(&reach.balance_group)) {
            for arch in &reach.architectures {
                nodes.entry((reach.balance_group.clone(), *arch)).or_default();
            }
        }
        let group = |((name, arch), nodes): ((GroupName, Arch), BTreeMap<ZoneName, Vec<&'a Node>>)| {
            let reaches = self.facts.review.pools.iter();
            let reaches = reaches.filter(|it| it.balance_group == name && it.architectures.contains(&arch));
            let mut pools = reaches.filter_map(|reach| self.view(reach, arch, &nodes)).collect_vec();
            pools.sort_by_key(|it| Reverse((it.pool.priority, it.pool.name.clone())));
            let permitted = match pools.is_empty() {
                true => self.presumed_zones(&nodes),
                false => pools.iter().flat_map(|it| it.zones.iter().cloned()).collect(),
            };
            let is_forecast = !pools.is_empty() && !launched.contains(&name);
            Group { layout: self, name, arch, pools, nodes, permitted, is_forecast }
        };
        nodes.into_iter().map(group).filter(|it| !it.nodes.is_empty() || !it.pools.is_empty()).collect()
    }

    /// The zones over which a group with no known pool should be level.
    fn presumed_zones(&self, nodes: &BTreeMap<ZoneName, Vec<&Node>>) -> BTreeSet<ZoneName> {
        let own = &nodes.keys().cloned().collect::<BTreeSet<_>>() & &self.used_zones;
        let ordinary = self.catalogue.zones.values().filter(|zone| !zone.local);
        match () {
            () if !self.facts.config.settings.cluster.zones.is_empty() => self.used_zones.clone(),
            () if own.len() > 1 && nodes.values().flatten().all(|node| is_of_node_group(node)) => own,
            () if self.used_zones.len() > 1 || !self.facts.excluded.is_empty() => self.used_zones.clone(),
            // A cluster that has all its nodes in one zone is not level.
            () => ordinary.map(|zone| zone.name.clone()).collect(),
        }
    }

    /// `None` for a pool that launches nothing.
    fn view(
        &self,
        reach: &'a Reach,
        arch: Arch,
        nodes: &BTreeMap<ZoneName, Vec<&Node>>,
    ) -> Option<PoolView<'a>> {
        let (facts, catalogue) = (self.facts, self.catalogue);
        let pool = facts.config.pools.iter().find(|pool| pool.name == reach.name)?.as_ref();
        let places = &facts.config.places;
        let has_own_node = self.nodes.iter().any(|node| node.label(labels::POOL) == Some(pool.name.as_str()));
        let launcher = match () {
            () if facts.provisioned.contains(&pool.name) || has_own_node => Launcher::Spotlevel,
            () if places.is_stopped(&pool.name) => pool.own_cpu_limit.map(|_| Launcher::Spotlevel)?,
            () if places.manifest(&pool.name).is_some_and(|it| it["spec"]["replicas"].is_null()) => {
                Launcher::Karpenter
            }
            () => Launcher::Fixed,
        };
        let is_of_arch = |name: &&TypeName| catalogue.types.get(*name).is_some_and(|it| it.arch == arch);
        let types: Vec<&TypeName> = reach.instance_types.iter().filter(is_of_arch).collect();
        let runs_in = |zone: &ZoneName| {
            nodes.get(zone).into_iter().flatten().any(|it| pool_name(it) == Some(pool.name.as_str()))
        };
        let offers =
            |zone: &&ZoneName| types.iter().any(|name| catalogue.offers(zone, name)) || runs_in(zone);
        let offered: BTreeSet<_> = catalogue.zones.keys().filter(offers).cloned().collect();
        let required: BTreeSet<_> = pool.required_zones(catalogue).map(|zone| zone.name.clone()).collect();
        let looked_up =
            facts.subnets.get(&pool.name).map(|all| all.iter().map(|it| it.zone.clone()).collect());
        let subnets: Option<BTreeSet<_>> = looked_up.or_else(|| places.subnets(&pool.name)?.zones.clone());
        let mut zones = &(&required & &offered) - &facts.excluded;
        match &subnets {
            Some(subnets) => zones.retain(|zone| subnets.contains(zone)),
            // Most clusters have subnets in only some of a region's zones.
            None if !names_zones(pool) && !self.nodes.is_empty() && (&zones & &self.used_zones).len() > 1 => {
                zones.retain(|zone| self.used_zones.contains(zone));
            }
            None => {}
        }
        (!zones.is_empty()).then_some(PoolView { pool, launcher, zones, required, offered, subnets, reach })
    }
}

impl PoolView<'_> {
    /// Whether the other gets a pod only when this one cannot launch for it.
    pub fn goes_before(&self, other: &Self) -> bool {
        let launchers = [self.launcher, other.launcher];
        let by_name = launchers == [Launcher::Karpenter; 2] && self.pool.name > other.pool.name;
        let order = self.pool.priority.cmp(&other.pool.priority);
        !launchers.contains(&Launcher::Fixed) && (order.is_gt() || order.is_eq() && by_name)
    }

    pub fn allows_spot(&self) -> bool {
        self.reach.capacity_types.contains(&CapacityType::Spot)
    }

    pub fn may_have_launched(&self, node: &Node) -> bool {
        pool_name(node).is_none_or(|name| name == self.pool.name.as_str())
    }
}

impl<'a> Group<'a> {
    pub fn nodes_in(&self, zone: &ZoneName) -> &[&'a Node] {
        self.nodes.get(zone).map_or(&[], Vec::as_slice)
    }

    pub fn vcpus_in(&self, zone: &ZoneName) -> u32 {
        self.nodes_in(zone).iter().map(|node| node.vcpus()).sum()
    }

    pub fn vcpus(&self) -> u32 {
        self.nodes.keys().map(|zone| self.vcpus_in(zone)).sum()
    }

    pub fn largest_node(&self) -> u32 {
        self.nodes.values().flatten().map(|node| node.vcpus()).max().unwrap_or(0)
    }

    /// Whether spotlevel provisions all of its pools. A gap is then on its way out, and its zones are the config's choice.
    pub fn is_levelled(&self) -> bool {
        !self.pools.is_empty() && self.pools.iter().all(|it| it.launcher == Launcher::Spotlevel)
    }

    pub fn fullest(&self) -> ZoneName {
        self.permitted.iter().max_by_key(|zone| self.vcpus_in(zone)).cloned().unwrap_or_default()
    }

    /// Whether a zone that is so far behind the fullest needs an explanation.
    pub fn is_wide_gap(&self, vcpus: u32) -> bool {
        // A lead that the pools' order gives is no chance, and only grows.
        let leads = |first: &PoolView<'_>| {
            first.zones.contains(&self.fullest())
                && self.pools.iter().any(|it| first.goes_before(it) && !it.zones.is_subset(&first.zones))
        };
        self.is_beyond_chance(vcpus) || self.pools.first().is_some_and(leads) && self.exceeds_nodes(1, vcpus)
    }

    pub fn is_beyond_chance(&self, vcpus: u32) -> bool {
        self.exceeds_nodes(TOLERATED_NODES, vcpus)
    }

    fn exceeds_nodes(&self, count: usize, vcpus: u32) -> bool {
        let ahead = self.nodes_in(&self.fullest()).iter().map(|node| node.vcpus()).k_largest(count).sum();
        vcpus > self.largest_node().max(ahead) && f64::from(vcpus) > TOLERATED_SKEW * f64::from(self.vcpus())
    }

    /// For the end of a sentence, as in "holds 36 of the 40 arm64 vCPUs of group `default`".
    pub fn part(&self, vcpus: u32) -> String {
        format!("{vcpus} of the {} {} vCPUs of group `{}`", self.vcpus(), self.arch, self.name)
    }

    /// A one-zone pool, and then the one most like it in each other zone. It is empty unless there are several zones.
    pub fn one_zone_set(&self, of: &PoolView<'_>) -> Vec<&PoolView<'a>> {
        let is_alike = |it: &&PoolView<'a>| {
            it.zones.len() == 1
                && it.reach.capacity_types == of.reach.capacity_types
                && it.launcher == of.launcher
        };
        let likeness = |it: &PoolView<'_>| {
            let labels =
                of.pool.labels.iter().filter(|(key, value)| it.pool.labels.get(*key) == Some(*value));
            let requirements = of.pool.requirements.iter().filter(|own| it.pool.requirements.contains(own));
            (it.pool.name == of.pool.name, labels.count() + requirements.count())
        };
        let alike = self.pools.iter().filter(is_alike).sorted_by_key(|it| Reverse(likeness(it)));
        let set = alike.unique_by(|it| it.zones.first().cloned()).collect_vec();
        if of.zones.len() == 1 && set.len() > 1 { set } else { Vec::new() }
    }

    /// Whether the pool has one zone, and no like pool has another. A Local Zone is chosen on purpose.
    pub fn is_lone(&self, view: &PoolView<'_>) -> bool {
        let is_ordinary = |zone: &ZoneName| self.layout.catalogue.zones.get(zone).is_some_and(|it| !it.local);
        view.zones.len() == 1
            && view.zones.iter().all(is_ordinary)
            && view.required.is_disjoint(&self.layout.facts.excluded)
            && !(self.layout.facts.market.modelled && self.layout.unknown_zones(view.pool).next().is_some())
            && self.one_zone_set(view).is_empty()
    }

    /// The zones that no pool can launch in, though a pool names them, a class has a subnet there, or the cluster uses them.
    pub fn left_out(&self) -> BTreeSet<ZoneName> {
        let Layout { catalogue, used_zones, facts, .. } = self.layout;
        let is_ordinary = |zone: &ZoneName| catalogue.zones.get(zone).is_some_and(|it| !it.local);
        let mut zones = BTreeSet::new();
        for view in self.pools.iter().filter(|view| view.zones.iter().any(is_ordinary)) {
            zones.extend(view.required.iter().filter(|_| names_zones(view.pool)));
            zones.extend(view.subnets.iter().flatten().filter(|zone| view.offered.contains(*zone)));
            // Nothing can be done about a zone that has no GPUs.
            let mut types = view.reach.instance_types.iter().filter_map(|name| catalogue.types.get(name));
            let has_common_types = types.any(|it| it.is_ordinary());
            zones.extend(used_zones.iter().filter(|zone| has_common_types || view.offered.contains(*zone)));
        }
        let is_left_out = |zone: &&ZoneName| {
            is_ordinary(zone) && !self.permitted.contains(*zone) && !facts.excluded.contains(*zone)
        };
        zones.into_iter().filter(is_left_out).cloned().collect()
    }
}
