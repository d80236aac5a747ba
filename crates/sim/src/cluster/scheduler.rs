//! A small kube-scheduler. It shares no logic with the planner, whose predictions it puts to the test.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use spotlevel_core::model::{
    Labels, Namespace, Node, NodeName, Placement, Pod, PodSpec, PodTerm, Resources, Selector, Spread,
};

use super::Kubernetes;

/// Matching pods in each value of a topology label.
type Counts<'a> = BTreeMap<&'a str, u32>;

pub fn selects(spec: &PodSpec, node: &Node) -> bool {
    spec.node_selector.matches(&node.labels) && matches_any(&spec.node_affinity, node)
}

pub fn tolerates(spec: &PodSpec, node: &Node) -> bool {
    !node.taints.iter().any(|taint| taint.repels(&spec.tolerations))
}

fn matches_any(alternatives: &[Selector], node: &Node) -> bool {
    let value = |key: &str| if key == "metadata.name" { Some(node.name.as_str()) } else { node.label(key) };
    alternatives.is_empty()
        || alternatives.iter().any(|term| term.0.iter().all(|it| it.allows(value(&it.key))))
}

impl Kubernetes {
    pub(super) fn schedule(&mut self) {
        let mut queue: Vec<Arc<Pod>> = (self.state.unbound_pods())
            .filter(|pod| matches!(pod.placement, Placement::New | Placement::Unschedulable))
            .cloned()
            .collect();
        queue.sort_by_key(|pod| (Reverse(pod.spec.priority), pod.created));
        // One replica that found no node speaks for the rest.
        let mut stuck: BTreeSet<(*const PodSpec, *const Labels)> = BTreeSet::new();
        for pod in queue {
            let kind = (Arc::as_ptr(&pod.spec), Arc::as_ptr(&pod.labels));
            let hopeless = pod.claims.is_empty() && stuck.contains(&kind);
            if let Some(node) = if hopeless { None } else { self.best_node(&pod) } {
                self.bind((*pod).clone(), node);
                stuck.clear();
                continue;
            }
            stuck.insert(kind);
            if pod.placement == Placement::New {
                self.commit(Pod { placement: Placement::Unschedulable, ..(*pod).clone() }.into());
            }
        }
    }

    /// Of the nodes that pass every filter: the most preferred, then the best for soft spread, then the emptiest.
    fn best_node(&self, pod: &Pod) -> Option<NodeName> {
        let spec = &*pod.spec;
        let mut nodes: Vec<(&Node, Resources)> = (self.state.nodes.values())
            .filter_map(|node| {
                let mut free = node.allocatable.clone();
                self.requested.get(&node.name).inspect(|requested| free -= requested);
                let open = spec.requests.fits_in(&free) && node.ready && tolerates(spec, node);
                (open && selects(spec, node) && self.can_attach(pod, node)).then_some((&**node, free))
            })
            .collect();
        if nodes.is_empty() {
            return None;
        }
        self.filter_by_neighbours(pod, &mut nodes);
        let spreads: Vec<_> = spec.spread.iter().map(|rule| (rule, self.spread_counts(pod, rule))).collect();
        for (rule, counts) in spreads.iter().filter(|(rule, _)| rule.hard) {
            let enough_domains = counts.len() >= rule.min_domains.unwrap_or(1) as usize;
            let least = counts.values().copied().min().filter(|_| enough_domains).unwrap_or(0);
            let itself = u32::from(rule.selector.matches(&pod.labels));
            nodes.retain(|(node, _)| {
                count_at(counts, node, &rule.topology_key)
                    .is_some_and(|it| it + itself <= least + rule.max_skew)
            });
        }
        let best = nodes.into_iter().min_by_key(|(node, free)| {
            let preferred = spec.preferred_nodes.iter().filter(|it| it.term.matches(&node.labels));
            let soft = spreads.iter().filter(|(rule, _)| !rule.hard);
            let crowding: u32 =
                soft.filter_map(|(rule, counts)| count_at(counts, node, &rule.topology_key)).sum();
            let free_permille =
                (free.cpu_millis - spec.requests.cpu_millis) * 1000 / node.allocatable.cpu_millis.max(1);
            (Reverse(preferred.map(|it| it.strength).sum::<i32>()), crowding, Reverse(free_permille))
        });
        best.map(|(node, _)| node.name.clone())
    }

    fn can_attach(&self, pod: &Pod, node: &Node) -> bool {
        pod.claims.iter().all(|name| {
            let key = spotlevel_core::model::ObjectKey::new(pod.key.namespace.clone(), name.clone());
            let volume =
                self.state.claims.get(&key).and_then(|it| self.state.volumes.get(it.volume.as_ref()?));
            volume.is_none_or(|volume| matches_any(&volume.node_affinity, node))
        })
    }

    /// Host ports, affinity, and anti-affinity in both directions.
    fn filter_by_neighbours(&self, pod: &Pod, nodes: &mut Vec<(&Node, Resources)>) {
        for port in &pod.spec.host_ports {
            let holds = |other: &Arc<Pod>| {
                other.spec.host_ports.iter().any(|it| it.port == port.port && it.protocol == port.protocol)
            };
            nodes.retain(|(node, _)| !self.state.pods_on(&node.name).any(holds));
        }
        for term in &pod.spec.affinity {
            let counts = self.count(&term.topology_key, |_| true, |other| self.names(term, pod, other));
            let first_of_its_kind = counts.values().all(|count| *count == 0) && self.names(term, pod, pod);
            nodes.retain(|(node, _)| {
                count_at(&counts, node, &term.topology_key)
                    .is_some_and(|count| count > 0 || first_of_its_kind)
            });
        }
        for term in &pod.spec.anti_affinity {
            let counts = self.count(&term.topology_key, |_| true, |other| self.names(term, pod, other));
            nodes.retain(|(node, _)| count_at(&counts, node, &term.topology_key).unwrap_or(0) == 0);
        }
        for other in self.exclusive.iter().filter_map(|key| self.state.pods.get(key)) {
            let Some(home) = other.node().and_then(|name| self.state.nodes.get(name)) else { continue };
            for term in other.spec.anti_affinity.iter().filter(|term| self.names(term, other, pod)) {
                let taken = home.label(&term.topology_key);
                nodes.retain(|(node, _)| taken.is_none() || node.label(&term.topology_key) != taken);
            }
        }
    }

    /// Whether `owner`'s term is about `other`.
    fn names(&self, term: &PodTerm, owner: &Pod, other: &Pod) -> bool {
        let namespace: &Namespace = &other.key.namespace;
        let in_scope = match &term.namespace_selector {
            Some(selector) => {
                selector.matches(&self.state.namespaces.get(namespace).cloned().unwrap_or_default())
            }
            None => term.namespaces.is_empty() && *namespace == owner.key.namespace,
        };
        (in_scope || term.namespaces.contains(namespace)) && term.selector.matches(&other.labels)
    }

    fn spread_counts(&self, pod: &Pod, rule: &Spread) -> Counts<'_> {
        let eligible = |node: &Node| {
            (rule.ignore_node_affinity || selects(&pod.spec, node))
                && (!rule.honour_taints || tolerates(&pod.spec, node))
        };
        self.count(&rule.topology_key, eligible, |other| {
            other.terminating_until.is_none()
                && other.key.namespace == pod.key.namespace
                && rule.selector.matches(&other.labels)
        })
    }

    fn count(
        &self,
        key: &str,
        eligible: impl Fn(&Node) -> bool,
        counted: impl Fn(&Pod) -> bool,
    ) -> Counts<'_> {
        let mut counts = Counts::new();
        for node in self.state.nodes.values().filter(|node| eligible(node)) {
            if let Some(domain) = node.label(key) {
                *counts.entry(domain).or_default() +=
                    self.state.pods_on(&node.name).filter(|pod| counted(pod)).count() as u32;
            }
        }
        counts
    }
}

/// `None` for a node without the label.
fn count_at(counts: &Counts<'_>, node: &Node, key: &str) -> Option<u32> {
    node.label(key).map(|domain| counts.get(domain).copied().unwrap_or(0))
}
