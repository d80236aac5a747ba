//! The Kubernetes rights that a config needs, and which of them are missing.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use spotlevel_config::{Config, kubernetes::Kind};
use spotlevel_core::model::ObjectKey;
use spotlevel_engine::cluster::{ClusterResult, INTENTS_CONFIG_MAP, LEASE, RETIREMENT_CONFIG_MAP};

use super::{
    api::{Api, ClusterChoice},
    kind,
    resource::{
        ACCESS_REVIEWS, AUTOSCALERS, CONFIG_MAPS, EVENTS, EVICTIONS, LEASES, NODE_CLAIMS, NODES, PODS,
        Resource, Right, Verb, identity_right,
    },
};

/// Asks the API server about each right that the daemon would use with this config. Changes nothing.
pub async fn missing_rights(config: &Config, dry_run: bool) -> ClusterResult<Vec<Right>> {
    let api = Api::connect(&ClusterChoice::default()).await?;
    let mut missing = Vec::new();
    for right in needed_rights(config, dry_run) {
        if !is_allowed(&api, &right).await? {
            missing.push(right);
        }
    }
    Ok(missing)
}

impl Right {
    /// What is lost without it, if the daemon can do its work all the same.
    pub fn optional_for(&self) -> Option<&'static str> {
        (self.resource == AUTOSCALERS).then_some("buying speed for autoscaled workloads")
    }
}

fn needed_rights(config: &Config, dry_run: bool) -> BTreeSet<Right> {
    let settings = &config.settings;
    let namespace = &settings.cluster.namespace;
    let mut rights = BTreeSet::new();
    for kind in Kind::in_scope(settings.watch_scope(dry_run)) {
        rights.extend([Verb::List, Verb::Watch].map(|verb| kind::right(*kind, verb, namespace)));
    }
    if dry_run {
        rights.extend(settings.state.config_map.iter().map(|key| CONFIG_MAPS.to(Verb::Get).on(key)));
        return rights;
    }
    rights.extend(settings.state.config_map.iter().flat_map(|key| to_keep(CONFIG_MAPS, key)));
    if settings.elects_leader() {
        rights.extend(to_keep(LEASES, &namespace.key(LEASE)));
    }
    if settings.steer.enabled && settings.steer.rebalance {
        rights.insert(NODE_CLAIMS.to(Verb::Patch));
    }
    if settings.provisioner.enabled {
        rights.extend(to_keep(CONFIG_MAPS, &namespace.key(INTENTS_CONFIG_MAP)));
        rights.extend(to_keep(CONFIG_MAPS, &namespace.key(RETIREMENT_CONFIG_MAP)));
        rights.extend([
            identity_right(),
            NODES.to(Verb::Patch),
            NODES.to(Verb::Delete),
            EVICTIONS.to(Verb::Create),
            EVENTS.to(Verb::Create),
        ]);
        if settings.probes.benchmark.pod.enabled {
            let pod = settings.benchmark_pod();
            rights.insert(PODS.to(Verb::Create).within(&pod.namespace));
            rights.extend([Verb::Get, Verb::Delete].map(|verb| PODS.to(verb).on(&pod)));
        }
        if config
            .pools
            .iter()
            .any(|pool| !pool.observed_only && pool.disruption.termination_grace_period.is_some())
        {
            rights.insert(PODS.to(Verb::Delete));
        }
    }
    rights
}

/// RBAC cannot tie `create` to a name.
fn to_keep(resource: Resource, key: &ObjectKey) -> [Right; 3] {
    [
        resource.to(Verb::Create).within(&key.namespace),
        resource.to(Verb::Get).on(key),
        resource.to(Verb::Patch).on(key),
    ]
}

async fn is_allowed(api: &Api, right: &Right) -> ClusterResult<bool> {
    let review = json!({"spec": {"resourceAttributes": {
        "verb": right.verb,
        "group": right.resource.group,
        "resource": right.resource.plural,
        "subresource": right.resource.subresource,
        "namespace": right.namespace,
        "name": right.name,
    }}});
    let answer: Value = api.parse(&api.create(&ACCESS_REVIEWS.to(Verb::Create), &review).await?)?;
    Ok(answer["status"]["allowed"] == true)
}
