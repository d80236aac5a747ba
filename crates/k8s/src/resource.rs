//! Where each kind of object lives in the API, and the right that a call on it takes.

use std::fmt;

use kube::{
    Client,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use spotlevel_core::{
    model::{Namespace, ObjectKey, ObjectName},
    named_enum,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    /// Empty for the core group.
    pub group: &'static str,
    pub version: &'static str,
    pub plural: &'static str,
    pub subresource: Option<&'static str>,
}

const fn v1(group: &'static str, plural: &'static str) -> Resource {
    Resource { group, version: "v1", plural, subresource: None }
}

pub const NODES: Resource = v1("", "nodes");
pub const PODS: Resource = v1("", "pods");
pub const EVICTIONS: Resource = Resource { subresource: Some("eviction"), ..PODS };
pub const NAMESPACES: Resource = v1("", "namespaces");
pub const CLAIMS: Resource = v1("", "persistentvolumeclaims");
pub const VOLUMES: Resource = v1("", "persistentvolumes");
pub const CONFIG_MAPS: Resource = v1("", "configmaps");
pub const SECRETS: Resource = v1("", "secrets");
pub const SERVICES: Resource = v1("", "services");
pub const EVENTS: Resource = v1("", "events");
pub const DAEMON_SETS: Resource = v1("apps", "daemonsets");
pub const POD_BUDGETS: Resource = v1("policy", "poddisruptionbudgets");
pub const AUTOSCALERS: Resource = Resource { version: "v2", ..v1("autoscaling", "horizontalpodautoscalers") };
pub const STORAGE_CLASSES: Resource = v1("storage.k8s.io", "storageclasses");
pub const CSI_NODES: Resource = v1("storage.k8s.io", "csinodes");
pub const LEASES: Resource = v1("coordination.k8s.io", "leases");
pub const ACCESS_REVIEWS: Resource = v1("authorization.k8s.io", "selfsubjectaccessreviews");
pub const NODE_CLAIMS: Resource = v1("karpenter.sh", "nodeclaims");
pub const NODE_POOLS: Resource = v1("karpenter.sh", "nodepools");
pub const NODE_CLASSES: Resource = v1("karpenter.k8s.aws", "ec2nodeclasses");
pub const AUTO_MODE_CLASSES: Resource = v1("eks.amazonaws.com", "nodeclasses");
pub const NODE_OVERLAYS: Resource = v1("karpenter.sh", "nodeoverlays");

named_enum! {
    pub enum Verb {
        Get = "get",
        List = "list",
        Watch = "watch",
        Create = "create",
        Patch = "patch",
        Delete = "delete",
    }
}

/// One thing that RBAC allows or not, which is also the address of the call that does it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    pub(super) resource: Resource,
    pub(super) namespace: Option<Namespace>,
    pub(super) name: Option<ObjectName>,
    pub(super) verb: Verb,
}

impl Resource {
    pub fn to(self, verb: Verb) -> Right {
        Right { verb, resource: self, namespace: None, name: None }
    }
}

/// The UID of kube-system identifies the cluster.
pub fn identity_right() -> Right {
    NAMESPACES.to(Verb::Get).named("kube-system")
}

impl Right {
    pub(super) fn within(self, namespace: &Namespace) -> Self {
        Self { namespace: Some(namespace.clone()), ..self }
    }

    pub(super) fn named(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    pub(super) fn on(self, key: &ObjectKey) -> Self {
        self.within(&key.namespace).named(key.name.as_str())
    }

    pub(super) fn objects(&self, client: Client) -> kube::Api<DynamicObject> {
        let Resource { group, version, plural, .. } = self.resource;
        let resource = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, ""), plural);
        match &self.namespace {
            Some(namespace) => kube::Api::namespaced_with(client, &escape(namespace.as_str()), &resource),
            None => kube::Api::all_with(client, &resource),
        }
    }

    pub(super) fn escaped_name(&self) -> String {
        escape(self.name.as_ref().map_or("", ObjectName::as_str))
    }
}

/// kube puts a name into the URL as it stands.
fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// In the words of `kubectl auth can-i`.
impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Resource { group, plural, subresource, .. } = self.resource;
        write!(f, "{} {plural}", self.verb)?;
        if !group.is_empty() {
            write!(f, ".{group}")?;
        }
        if let Some(part) = subresource.or(self.name.as_ref().map(ObjectName::as_str)) {
            write!(f, "/{part}")?;
        }
        self.namespace.iter().try_for_each(|namespace| write!(f, " in namespace {namespace}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_name_cannot_leave_its_place_in_the_url() {
        let get = CONFIG_MAPS.to(Verb::Get).on(&ObjectKey::new("a/b", "c?watch=1"));
        let _provider = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let client = Client::try_from(kube::Config::new("http://127.0.0.1:1".parse().unwrap())).unwrap();
        assert_eq!(get.objects(client).resource_url(), "/api/v1/namespaces/a%2Fb/configmaps");
        assert_eq!(get.escaped_name(), "c%3Fwatch%3D1");
    }
}
