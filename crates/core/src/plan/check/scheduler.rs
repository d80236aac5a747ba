//! kube-scheduler's filters, one function each.

use std::collections::BTreeMap;

use super::hosts::{CheckedNode, EBS_DRIVER, Variant, matches_one};
use crate::model::{ClusterState, HostPort, Labels, ObjectKey, Pod, PodTerm, Selector, Spread};

type Verdict = Result<(), String>;

fn require(holds: bool, objection: &str) -> Verdict {
    if holds { Ok(()) } else { Err(objection.to_owned()) }
}

/// The pod must fit whichever type the host turns out to be.
pub fn filter(cluster: &ClusterState, hosts: &[CheckedNode], host: &CheckedNode, pod: &Pod) -> Verdict {
    let spec = &pod.spec;
    require(host.schedulable, "it takes no pods")?;
    require(!spec.has_resource_claims, "resource claims cannot be planned")?;
    require(!host.taints.iter().any(|taint| taint.repels(&spec.tolerations)), "a taint repels the pod")?;
    let first = &host.variants[0].labels;
    for variant in &host.variants {
        require(selects(pod, &variant.labels), "the pod does not select it")?;
        resources(variant, pod)?;
        host_ports(variant, pod)?;
        volumes(cluster, variant, pod)?;
        let terms = spec.affinity.iter().chain(&spec.anti_affinity).map(|term| &term.topology_key);
        let mut keys = terms.chain(spec.spread.iter().filter(|it| it.hard).map(|it| &it.topology_key));
        require(
            keys.all(|key| variant.labels.get(key) == first.get(key)),
            "its types lie in different domains",
        )?;
    }
    affinity(cluster, hosts, first, pod)?;
    anti_affinity(cluster, hosts, first, pod)?;
    spec.spread.iter().filter(|it| it.hard).try_for_each(|rule| spread(hosts, first, pod, rule))
}

fn selects(pod: &Pod, labels: &Labels) -> bool {
    pod.spec.node_selector.matches(labels) && matches_one(&pod.spec.node_affinity, labels)
}

fn resources(node: &Variant, pod: &Pod) -> Verdict {
    let mut free = node.allocatable.clone();
    node.pods.iter().for_each(|other| free -= &other.spec.requests);
    require(pod.spec.requests.fits_in(&free), "it has too little room")
}

fn host_ports(node: &Variant, pod: &Pod) -> Verdict {
    let clash = |one: &HostPort, other: &HostPort| {
        (one.port, &one.protocol) == (other.port, &other.protocol)
            && (one.address.is_none() || other.address.is_none() || one.address == other.address)
    };
    let mut taken = node.pods.iter().flat_map(|other| &other.spec.host_ports);
    require(
        !taken.any(|other| pod.spec.host_ports.iter().any(|own| clash(own, other))),
        "a host port is taken",
    )
}

fn volumes(cluster: &ClusterState, node: &Variant, pod: &Pod) -> Verdict {
    let own = sources(cluster, pod);
    require(own.iter().all(|(places, _)| matches_one(places, &node.labels)), "a volume is elsewhere")?;
    let on_ebs =
        |pod: &Pod| sources(cluster, pod).iter().filter(|(_, driver)| *driver == Some(EBS_DRIVER)).count();
    let attached: usize = node.pods.iter().map(|other| on_ebs(other)).sum();
    let within = |limit: u32| on_ebs(pod) == 0 || attached + on_ebs(pod) <= limit as usize;
    require(node.attach_limit.is_none_or(within), "it cannot attach so many volumes")
}

/// For each claim that the cluster describes: where its volume may be, and its driver.
fn sources<'a>(cluster: &'a ClusterState, pod: &Pod) -> Vec<(&'a [Selector], Option<&'a str>)> {
    let keys = pod.claims.iter().map(|name| ObjectKey::new(pod.key.namespace.clone(), name.clone()));
    let sources = keys.filter_map(|key| {
        let claim = cluster.claims.get(&key)?;
        if let Some(name) = &claim.volume {
            let volume = cluster.volumes.get(name)?;
            return Some((&volume.node_affinity[..], volume.driver.as_ref().map(|it| it.as_str())));
        }
        let class = (cluster.storage_classes.values()).find(|class| {
            claim.storage_class.as_ref().map_or(class.is_default, |name| *name == class.name)
        })?;
        Some((&class.allowed_topologies[..], Some(class.driver.as_str())))
    });
    sources.collect()
}

/// Every pod in the cluster, with its node's labels.
fn all_pods(hosts: &[CheckedNode]) -> impl Iterator<Item = (&Labels, &Pod)> {
    let nodes = hosts.iter().map(|host| &host.variants[0]);
    nodes.flat_map(|node| node.pods.iter().map(|pod| (&node.labels, pod.as_ref())))
}

fn term_matches(cluster: &ClusterState, term: &PodTerm, pod: &Pod) -> bool {
    let namespace = &pod.key.namespace;
    let by_labels = |selector: &Selector| {
        let only_name = [("kubernetes.io/metadata.name".to_owned(), namespace.to_string())].into();
        selector.matches(cluster.namespaces.get(namespace).map_or(&only_name, |labels| labels))
    };
    (term.namespaces.contains(namespace) || term.namespace_selector.as_ref().is_some_and(by_labels))
        && term.selector.matches(&pod.labels)
}

fn same_domain(term: &PodTerm, one: &Labels, other: &Labels) -> bool {
    one.get(&term.topology_key).is_some_and(|value| other.get(&term.topology_key) == Some(value))
}

fn affinity(cluster: &ClusterState, hosts: &[CheckedNode], node: &Labels, pod: &Pod) -> Verdict {
    let terms = &pod.spec.affinity;
    require(terms.iter().all(|term| node.contains_key(&term.topology_key)), "it lacks an affinity's key")?;
    let is_sought = |other: &Pod| terms.iter().all(|term| term_matches(cluster, term, other));
    let sought = || all_pods(hosts).filter(|(_, other)| is_sought(other)).map(|(labels, _)| labels);
    let near = terms.iter().all(|term| sought().any(|labels| same_domain(term, node, labels)));
    let is_first =
        || !sought().any(|labels| terms.iter().any(|term| labels.contains_key(&term.topology_key)));
    require(near || (is_sought(pod) && is_first()), "the pod's affinity is not met")
}

fn anti_affinity(cluster: &ClusterState, hosts: &[CheckedNode], node: &Labels, pod: &Pod) -> Verdict {
    let avoids = |one: &Pod, other: &Pod, there: &Labels| {
        one.spec
            .anti_affinity
            .iter()
            .any(|it| same_domain(it, node, there) && term_matches(cluster, it, other))
    };
    let clash = all_pods(hosts).any(|(there, other)| avoids(pod, other, there) || avoids(other, pod, there));
    require(!clash, "an anti-affinity is broken")
}

fn spread(hosts: &[CheckedNode], node: &Labels, pod: &Pod, rule: &Spread) -> Verdict {
    let hard_keys = || pod.spec.spread.iter().filter(|it| it.hard).map(|it| &it.topology_key);
    let is_counted = |other: &Pod| {
        other.key.namespace == pod.key.namespace
            && other.terminating_until.is_none()
            && !rule.selector.0.is_empty()
            && rule.selector.matches(&other.labels)
    };
    let mut counts: BTreeMap<&String, usize> = BTreeMap::new();
    for (host, Variant { labels, pods, .. }) in hosts.iter().map(|host| (host, &host.variants[0])) {
        if hard_keys().all(|key| labels.contains_key(key))
            && (rule.ignore_node_affinity || selects(pod, labels))
            && !(rule.honour_taints && host.taints.iter().any(|taint| taint.repels(&pod.spec.tolerations)))
        {
            *counts.entry(&labels[&rule.topology_key]).or_default() +=
                pods.iter().filter(|it| is_counted(it)).count();
        }
    }
    let domain = node.get(&rule.topology_key).ok_or("it lacks a spread constraint's key")?;
    let too_few = counts.len() < rule.min_domains.unwrap_or(1) as usize;
    let least = if too_few { 0 } else { counts.values().copied().min().unwrap_or(0) };
    let here = counts.get(domain).copied().unwrap_or(0) + usize::from(rule.selector.matches(&pod.labels));
    require(here <= least + rule.max_skew as usize, "the spread's skew is exceeded")
}
