//! The one NodePool that goes before a set of one-zone pools, and has all of their zones.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::{Map, Value, json};
use spotlevel_core::model::{
    MIB, ResourceTerm, ZoneName,
    labels::{self, Origin},
};

use super::{
    fixes::{HIGHEST_WEIGHT, comment, patch},
    layout::{Group, PoolView},
    ties::is_zone_key,
    yaml,
};

/// A pool's name is a label's value.
const LONGEST_NAME: usize = 63;

/// It is as the first of the set, but for what sets that one apart. `None` unless the set is of NodePools.
pub fn manifest(group: &Group<'_>, set: &[&PoolView<'_>], more_zones: &BTreeSet<ZoneName>) -> Option<String> {
    let places = &group.layout.facts.config.places;
    let manifests: Vec<&Value> =
        set.iter().map(|it| places.manifest(&it.pool.name)).collect::<Option<_>>()?;
    let (heaviest, written) = (set.iter().map(|it| it.pool.priority).max()?, *manifests.first()?);
    let zones: BTreeSet<&ZoneName> = set.iter().flat_map(|it| &it.zones).chain(more_zones).collect();
    let weight = (heaviest + 1).min(HIGHEST_WEIGHT);

    let mut template = json!({"spec": written["spec"]["template"]["spec"]});
    for part in ["labels", "annotations"] {
        let of = |pool: &Value| {
            pool["spec"]["template"]["metadata"][part].as_object().cloned().unwrap_or_default()
        };
        let mut shared = of(written);
        shared.retain(|key, value| manifests.iter().all(|it| of(it).get(key) == Some(&*value)));
        if !shared.is_empty() {
            template["metadata"][part] = shared.into();
        }
    }
    let of = |pool: &Value| {
        pool["spec"]["template"]["spec"]["requirements"].as_array().cloned().unwrap_or_default()
    };
    let mut requirements = of(written);
    requirements.retain(|requirement| {
        let key = labels::canonical(requirement["key"].as_str().unwrap_or_default());
        !is_zone_key(&key)
            && (labels::origin(&key) != Origin::Custom
                || manifests.iter().all(|it| of(it).contains(requirement)))
    });
    requirements.push(json!({"key": labels::ZONE, "operator": "In", "values": zones}));
    template["spec"]["requirements"] = requirements.into();

    // People write fields here that v1 does not have, and kubectl refuses those.
    let mut disruption = written["spec"]["disruption"].as_object().cloned().unwrap_or_default();
    if written["apiVersion"] == "karpenter.sh/v1" {
        if let Some(life) =
            disruption.remove("expireAfter").filter(|_| template["spec"]["expireAfter"].is_null())
        {
            template["spec"]["expireAfter"] = life;
        }
        disruption
            .retain(|key, _| ["budgets", "consolidateAfter", "consolidationPolicy"].contains(&key.as_str()));
    }
    let mut annotations = written["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|key, _| key.starts_with("spotlevel/") && key != labels::CPU_LIMIT_ANNOTATION);
    let given = |fields: Map<String, Value>| (!fields.is_empty()).then_some(fields);
    let pool = json!({
        "apiVersion": written["apiVersion"],
        "kind": "NodePool",
        "metadata": {"name": name(group, set, weight), "annotations": given(annotations)},
        "spec": {"weight": weight, "limits": given(limits(set)), "disruption": given(disruption), "template": template},
    });

    let why = "Add this pool with `kubectl apply -f`, and keep the others. It takes every new node, and no running node \
               has to be replaced. Its limits are the sum of theirs. Then let spotlevel steer it (docs/adopting.md), or \
               EC2 will choose its zones.";
    Some(
        [Some(comment(why)), lower_weights(set), subnets_first(group, set), Some(yaml::document(&pool))]
            .into_iter()
            .flatten()
            .join("\n"),
    )
}

fn lower_weights(set: &[&PoolView<'_>]) -> Option<String> {
    let lower = json!({"spec": {"weight": HIGHEST_WEIGHT - 1}});
    let heaviest = set.iter().filter(|it| it.pool.priority >= HIGHEST_WEIGHT);
    let commands = heaviest
        .map(|it| format!("#   {}", patch(format!("nodepool/{}", it.pool.name), "merge", &lower)))
        .join("\n");
    let why = comment(
        "No weight may be above 100, so its name is chosen to win the tie. To make it the heavier too:",
    );
    (!commands.is_empty()).then(|| format!("{why}\n{commands}"))
}

/// Of the words that the set's names share. No pool has it, and it wins a tie with any other pool of that weight.
fn name(group: &Group<'_>, set: &[&PoolView<'_>], weight: u32) -> String {
    let pools = &group.layout.facts.config.pools;
    let is_shared = |word: &&str| set.iter().all(|it| it.pool.name.as_str().split('-').contains(word));
    let words = set.iter().take(1).flat_map(|it| it.pool.name.as_str().split('-')).filter(is_shared);
    let plain = words.chain(["zones"]).join("-");
    let is_free = |name: &String| {
        pools.iter().all(|it| it.name.as_str() != name)
            && group.pools.iter().all(|it| it.pool.priority < weight || it.pool.name.as_str() < name.as_str())
    };
    let prefixes =
        [String::new()].into_iter().chain((2..LONGEST_NAME).map(|length| "z".repeat(length) + "-"));
    let mut names = prefixes
        .map(|prefix| format!("{:.LONGEST_NAME$}", prefix + &plain).trim_end_matches(['-', '.']).to_owned());
    names.find(is_free).unwrap_or_else(|| plain.clone())
}

/// A resource that one of them does not limit has no limit.
fn limits(set: &[&PoolView<'_>]) -> Map<String, Value> {
    let names = set.iter().flat_map(|it| it.pool.limits.keys()).unique();
    let of_resources = names.filter_map(|name| {
        let amounts: Vec<i64> =
            set.iter().map(|it| it.pool.limits.get(name).copied()).collect::<Option<_>>()?;
        let sum = amounts.into_iter().fold(0, i64::saturating_add);
        let text = match name.as_str() {
            "cpu" if sum % 1000 == 0 => (sum / 1000).to_string(),
            "cpu" => format!("{sum}m"),
            "memory" if sum % (1024 * MIB) == 0 => format!("{}Gi", sum / (1024 * MIB)),
            _ => sum.to_string(),
        };
        Some((name.to_string(), text.into()))
    });
    let nodes = set.iter().map(|it| it.pool.max_nodes.map(u64::from)).sum::<Option<u64>>();
    of_resources.chain(nodes.map(|nodes| ("nodes".to_owned(), nodes.to_string().into()))).collect()
}

/// Where each pool has a class of its own, the first one's must get the others' subnets.
fn subnets_first(group: &Group<'_>, set: &[&PoolView<'_>]) -> Option<String> {
    let places = &group.layout.facts.config.places;
    let (first, class) = (set.first()?, places.class(&set.first()?.pool.name)?);
    let is_covered = |view: &&PoolView<'_>| match &first.subnets {
        Some(zones) => view.zones.is_subset(zones),
        None => places.class(&view.pool.name).as_ref() == Some(&class),
    };
    if set.iter().all(is_covered) {
        return None;
    }
    let term = |it: &ResourceTerm| match &it.id {
        Some(id) => json!({"id": id}),
        None => json!({"tags": it.tags}),
    };
    let terms = set.iter().filter_map(|it| places.subnets(&it.pool.name)).flat_map(|it| &it.terms).map(term);
    let terms = terms.unique_by(Value::to_string).collect_vec();
    let why = comment(&format!("First see that {class} selects a subnet in each of these zones."));
    let command = patch(&class, "merge", &json!({"spec": {"subnetSelectorTerms": terms}}));
    Some(if terms.len() > 1 { format!("{why}\n#   {command}") } else { why })
}
