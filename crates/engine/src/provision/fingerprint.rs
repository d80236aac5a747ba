//! What a node was launched from, so that a change to its pool can be noticed.

use std::{collections::BTreeMap, fmt};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use spotlevel_core::model::{ImageFamily, Node, Pool, ResolvedClass, Taint};

pub const FINGERPRINT_ANNOTATION: &str = "spotlevel/launched-from";

/// A short hash of each part of the user's config that is fixed at launch.
///
/// It covers what the user wrote, never what spotlevel makes of it, and only parts that both sides know are
/// compared. So an upgrade drifts no node, as long as a part whose encoding changes also gets a new name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Fingerprint(BTreeMap<String, String>);

impl Fingerprint {
    pub fn of(pool: &Pool, resolved: &ResolvedClass) -> Self {
        let taints = |taints: &[Taint]| {
            json!(taints.iter().map(|it| (&it.key, &it.value, it.effect)).sorted().collect_vec())
        };
        let mut parts = vec![
            ("labels", json!(pool.labels)),
            ("taints", json!([taints(&pool.taints), taints(&pool.startup_taints)])),
            ("securityGroups", json!(resolved.security_groups.iter().sorted().collect_vec())),
            ("instanceProfile", json!(resolved.instance_profile)),
        ];
        if let Some(class) = &pool.class {
            let (kubelet, metadata) = (&class.kubelet, &class.metadata);
            let family = match &class.family {
                ImageFamily::Al2023 => "AL2023",
                ImageFamily::Bottlerocket => "Bottlerocket",
                ImageFamily::Custom => "Custom",
                ImageFamily::Unsupported(name) => name,
            };
            let disks = class.disks.iter().map(|it| {
                json!([
                    it.device,
                    it.size_gib,
                    it.volume_type,
                    it.iops,
                    it.throughput,
                    it.encrypted,
                    it.kms_key,
                    it.snapshot
                ])
            });
            let limits = json!([kubelet.max_pods, kubelet.pods_per_core, kubelet.reserved_interfaces]);
            let reserves = json!([kubelet.kube_reserved, kubelet.system_reserved, kubelet.eviction_hard]);
            parts.extend([
                ("userData", json!([family, class.user_data])),
                ("disks", json!([disks.collect_vec(), class.instance_store_raid0])),
                ("kubelet", json!([limits, reserves, kubelet.other])),
                (
                    "metadata",
                    json!([
                        metadata.endpoint_enabled,
                        metadata.ipv6_enabled,
                        metadata.tokens_required,
                        metadata.hop_limit
                    ]),
                ),
                ("instance", json!([class.public_ip, class.detailed_monitoring, class.tags])),
            ]);
        }
        let hash = |mut value: Value| {
            value.sort_all_objects();
            hex::encode(&Sha256::digest(value.to_string())[..4])
        };
        Self(parts.into_iter().map(|(name, value)| (name.to_owned(), hash(value))).collect())
    }

    pub fn on(node: &Node) -> Option<Self> {
        node.annotations
            .get(FINGERPRINT_ANNOTATION)
            .map(|text| Self(parts(text).map(|(a, b)| (a.into(), b.into())).collect()))
    }

    pub fn first_difference<'a>(&self, text: &'a str) -> Option<&'a str> {
        parts(text)
            .find(|(name, hash)| self.0.get(*name).is_some_and(|own| own != hash))
            .map(|(name, _)| name)
    }
}

fn parts(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split(',').filter_map(|part| part.split_once('='))
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().format_with(",", |(name, hash), f| f(&format_args!("{name}={hash}"))).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use spotlevel_core::model::NodeClass;

    fn pool() -> Pool {
        let class = NodeClass { user_data: Some("echo hello".to_owned()), ..NodeClass::default() };
        Pool { taints: vec![Taint::no_schedule("team")], class: Some(Arc::new(class)), ..Pool::default() }
    }

    /// Changing this text would replace every node of every user on upgrade.
    #[test]
    fn a_new_version_gives_an_unchanged_pool_the_same_fingerprint() {
        assert_eq!(
            Fingerprint::of(&pool(), &ResolvedClass::default()).to_string(),
            "disks=f71e2d20,instance=a6585daf,instanceProfile=74234e98,kubelet=a221b1b4,labels=44136fa3,\
             metadata=c93188c3,securityGroups=4f53cda1,taints=1b1af530,userData=e63db858"
        );
    }

    #[test]
    fn only_parts_that_both_versions_know_are_compared() {
        let current = Fingerprint::of(&pool(), &ResolvedClass::default());
        assert_eq!(current.first_difference(&format!("{current},fromALaterVersion=00")), None);
        assert_eq!(current.first_difference("taints=00"), Some("taints"));
    }
}
