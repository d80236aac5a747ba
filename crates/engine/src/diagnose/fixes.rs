//! Fixes as text to paste into a shell. Prose goes into comments, and a name never becomes syntax.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::{Value, json};
use spotlevel_core::model::{Pod, Pool, ZoneName, labels};

use super::{
    exposure::workload_of,
    finding::listed,
    layout::{Group, PoolView},
    ties::{Tie, is_zone_key},
};

/// The most that Karpenter's CRD allows.
pub const HIGHEST_WEIGHT: u32 = 100;
const MOST_COMMANDS: usize = 3;
const COMMENT_WIDTH: usize = 96;
/// Controllers give these another value in each revision or replica.
const VARYING_LABELS: [&str; 4] = [
    "pod-template-hash",
    "controller-revision-hash",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
];
const STEER: &str =
    "To level the zones for every workload, let spotlevel steer Karpenter: see docs/adopting.md.";

pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut().filter(|line| line.len() + word.len() < width) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(word.to_owned()),
        }
    }
    lines
}

pub fn comment(text: &str) -> String {
    wrap(text, COMMENT_WIDTH).iter().map(|line| format!("# {line}")).join("\n")
}

/// One word of a shell command.
fn word(text: impl ToString) -> String {
    let text = text.to_string();
    match text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)) {
        true => text,
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

pub fn patch(object: impl ToString, kind: &str, body: &Value) -> String {
    format!("kubectl patch {} --type {kind} -p {}", word(object), word(body))
}

fn pointer(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

pub fn put_first(first: &Pool, second: &Pool) -> String {
    let (pool, weight) = if first.priority < HIGHEST_WEIGHT {
        (first, first.priority + 1)
    } else {
        (second, HIGHEST_WEIGHT - 1)
    };
    let why = format!("Give `{}` the higher weight. A change of weight replaces no node.", first.name);
    format!(
        "{}\n{}",
        comment(&why),
        patch(format!("nodepool/{}", pool.name), "merge", &json!({"spec": {"weight": weight}}))
    )
}

pub fn same_weight(set: &[&PoolView<'_>]) -> String {
    let names = listed(set.iter().map(|it| format!("`{}`", it.pool.name)));
    let weight = set.iter().map(|it| it.pool.priority).max().unwrap_or(0);
    format!(
        "{}\nweight: {weight}",
        comment(&format!("spotlevel levels pools of one weight. Put this in the spec of {names}."))
    )
}

/// Lifts whatever keeps the pool out of the zones.
pub fn add_zones(group: &Group<'_>, view: &PoolView<'_>, zones: &BTreeSet<ZoneName>) -> String {
    let without_subnet =
        zones.iter().filter(|zone| view.subnets.as_ref().is_some_and(|it| !it.contains(*zone)));
    itertools::chain!(
        (!zones.is_subset(&view.required)).then(|| require_zones(group, view, &(&view.required | zones))),
        without_subnet.map(|zone| add_subnet(group, view, zone)),
        (!zones.is_subset(&view.offered)).then(|| more_types(group)),
    )
    .join("\n")
}

fn require_zones(group: &Group<'_>, view: &PoolView<'_>, zones: &BTreeSet<ZoneName>) -> String {
    let (name, places) = (&view.pool.name, &group.layout.facts.config.places);
    let caveat = if view.subnets.is_none() { " It needs a subnet in each." } else { "" };
    let Some(manifest) = places.manifest(name) else {
        let place = places.of(name, None).map(|it| format!(" at {it}")).unwrap_or_default();
        let how = format!(
            "A node group's zones cannot change. Copy the group `{name}`{place} under a new name, give the copy these \
             zones, and run `eksctl create nodegroup -f FILE`.{caveat} Keep the old group for pods whose volumes are in its zone."
        );
        return format!("{}\navailabilityZones: [{}]", comment(&how), zones.iter().join(", "));
    };
    let (template, path) = (&manifest["spec"]["template"], "/spec/template/spec/requirements");
    let requirements = template["spec"]["requirements"].as_array().into_iter().flatten();
    let zonal = requirements.positions(|it| it["key"].as_str().is_some_and(is_zone_key)).collect_vec();
    // The test keeps a pool that has changed since from losing another requirement.
    let removals = zonal.into_iter().rev().flat_map(|at| {
        let key = &template["spec"]["requirements"][at]["key"];
        [
            json!({"op": "test", "path": format!("{path}/{at}/key"), "value": key}),
            json!({"op": "remove", "path": format!("{path}/{at}")}),
        ]
    });
    let keys = template["metadata"]["labels"].as_object().into_iter().flat_map(|labels| labels.keys());
    let of_labels = keys.filter(|key| is_zone_key(key));
    let of_labels = of_labels.map(
        |key| json!({"op": "remove", "path": format!("/spec/template/metadata/labels/{}", pointer(key))}),
    );
    let added = json!({"op": "add", "path": format!("{path}/-"), "value": {"key": labels::ZONE, "operator": "In", "values": zones}});
    let steps = removals.chain(of_labels).chain([added]).collect();
    let why = format!("Let `{name}` launch in {}.{caveat}", listed(zones));
    format!("{}\n{}", comment(&why), patch(format!("nodepool/{name}"), "json", &steps))
}

pub fn new_node_group(name: &str, zones: &[ZoneName]) -> String {
    let how = format!(
        "A node group's subnets cannot change. Create one like `{name}` that has subnets in {} too. Keep the old \
         group for pods whose volumes are in its zones. This shows a managed group's subnets, with your cluster's \
         name for CLUSTER.",
        listed(zones)
    );
    format!(
        "{}\naws eks describe-nodegroup --cluster-name CLUSTER --nodegroup-name {} --query nodegroup.subnets",
        comment(&how),
        word(name)
    )
}

pub fn add_subnet(group: &Group<'_>, view: &PoolView<'_>, zone: &ZoneName) -> String {
    let find = format!(
        "aws ec2 describe-subnets --region {} --filters Name=availability-zone,Values={} \
         --query 'Subnets[].[SubnetId,VpcId,AvailableIpAddressCount]' --output text",
        word(&group.layout.catalogue.region),
        word(zone)
    );
    let why = format!("Find or create a subnet of the cluster's VPC in {zone} with free addresses, and");
    let step = json!([{"op": "add", "path": "/spec/subnetSelectorTerms/-", "value": {"id": "SUBNET_ID"}}]);
    match group.layout.facts.config.places.class(&view.pool.name) {
        Some(class) => format!(
            "{}\n{find}\n{}",
            comment(&format!("{why} put its ID for SUBNET_ID.")),
            patch(class, "json", &step)
        ),
        None => format!(
            "{}\n{find}",
            comment(&format!("{why} make the node group `{}` anew with it.", view.pool.name))
        ),
    }
}

pub fn more_types(group: &Group<'_>) -> String {
    let why = comment(
        "Allow more instance types, since each has its own capacity in each zone. This lists the best.",
    );
    format!(
        "{why}\nspotlevel recommend --region {} --arch {}",
        word(&group.layout.catalogue.region),
        group.arch
    )
}

pub fn replace_nodes(view: &PoolView<'_>) -> String {
    let why = "Delete these NodeClaims one at a time, and wait after each until its pods run again. Their \
               replacements come from the pool that is tried first.";
    format!(
        "{}\nkubectl get nodeclaims -l {}={}",
        comment(why),
        labels::KARPENTER_POOL,
        word(&view.pool.name)
    )
}

/// The arguments that name a pod's workload to kubectl, if it is of a kind whose template can be patched.
fn patchable(pod: &Pod) -> Option<(String, String)> {
    let workload =
        pod.workload.as_deref().filter(|it| ["Deployment", "StatefulSet"].contains(&it.kind.as_str()))?;
    Some((format!("{}/{}", workload.kind.to_lowercase(), workload.key.name), word(&workload.key.namespace)))
}

fn spread_command(pod: &Pod) -> Option<String> {
    let (object, namespace) = patchable(pod)?;
    let mut selector = labels::Labels::clone(&pod.labels);
    selector.retain(|key, _| !VARYING_LABELS.contains(&key.as_str()));
    if selector.is_empty() || pod.spec.spread.iter().any(|it| is_zone_key(&it.topology_key)) {
        return None;
    }
    let rule = json!({
        "maxSkew": 1, "topologyKey": labels::ZONE, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {"matchLabels": selector},
    });
    let body = json!({"spec": {"template": {"spec": {"topologySpreadConstraints": [rule]}}}});
    Some(format!("{} -n {namespace}", patch(object, "strategic", &body)))
}

pub fn spread<'a>(group: &Group<'_>, largest_first: impl Iterator<Item = &'a Pod>) -> String {
    if group.layout.facts.config.settings.steer.enabled {
        let why = comment(
            "Steering places only new nodes. To have running ones replaced too, put this in spotlevel.yaml.",
        );
        return format!("{why}\nsteer: {{enabled: true, rebalance: true}}");
    }
    let commands = largest_first.filter_map(spread_command).take(MOST_COMMANDS).join("\n");
    match commands.is_empty() {
        true => format!("{}\nsteer: {{enabled: true}}", comment(&format!("{STEER} In spotlevel.yaml:"))),
        false => format!(
            "{}\n{commands}",
            comment(&format!("{STEER} Or spread the largest workloads, which restarts their pods:"))
        ),
    }
}

pub fn unpin(largest_first: &[(&Pod, Tie<'_>)]) -> String {
    let command = |(pod, tie): &(&Pod, Tie<'_>)| match (patchable(pod), tie) {
        (Some((object, namespace)), Tie::NodeSelector(requirement)) => {
            let path = format!("/spec/template/spec/nodeSelector/{}", pointer(&requirement.key));
            format!("{} -n {namespace}", patch(object, "json", &json!([{"op": "remove", "path": path}])))
        }
        _ => {
            let workload = workload_of(pod);
            let object = word(format!("{}/{}", workload.kind.to_lowercase(), workload.key.name));
            let verb = if pod.workload.is_some() { "edit" } else { "get -o yaml" };
            format!(
                "{}\nkubectl {verb} {object} -n {}",
                comment(&format!("Take out {tie}.")),
                word(&workload.key.namespace)
            )
        }
    };
    let why = comment("Unless they must be in that zone, remove the rule. This restarts the pods.");
    format!("{why}\n{}", largest_first.iter().take(MOST_COMMANDS).map(command).join("\n"))
}

pub fn move_volumes<'a>(largest_first: impl Iterator<Item = &'a Pod>) -> String {
    let how = comment(
        "An EBS volume cannot leave its zone. To move a replica, restore a snapshot of its volume in another zone, or \
         let it rebuild its data on a new claim. New volumes follow their pods if the storage class has \
         WaitForFirstConsumer and no allowedTopologies.",
    );
    let how = format!("{how}\nkubectl get storageclasses -o yaml");
    match largest_first.filter_map(spread_command).take(MOST_COMMANDS).join("\n") {
        commands if commands.is_empty() => how,
        commands => {
            format!("{how}\n{}\n{commands}", comment("Spread new replicas. This restarts the present ones."))
        }
    }
}

pub fn look_further(group: &Group<'_>) -> String {
    let facts = group.layout.facts;
    let (why, command) = match () {
        () if group.is_levelled() => {
            ("This shows whether a brake or a drain holds up the moves.", "spotlevel status")
        }
        () if facts.market.modelled || facts.cluster.pods.is_empty() => (
            "Supply what could not be checked. This reads the whole cluster, and asks AWS.",
            "spotlevel diagnose --live",
        ),
        () => (
            "The cause may have passed, and Karpenter never moves nodes back. Look for launches that failed.",
            "kubectl get events -A --field-selector reason=InsufficientCapacityError",
        ),
    };
    format!("{}\n{command}", comment(why))
}
