//! The Cluster seam's calls.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::stream::BoxStream;
use jiff::Timestamp;
use kube::api::ListParams;
use serde_json::{Value, json};
use spotlevel_config::{
    ControlNamespace, WatchScope,
    kubernetes::{ConfigMapObject, Kind, Named, NodeObject, Shared},
};
use spotlevel_core::model::{
    Change, Namespace, Node, NodeClaim, NodeName, ObjectKey, ObjectName, Pod, Revision, Stored, Taint, Uid,
};
use spotlevel_engine::cluster::{
    BenchmarkOutcome, BenchmarkPod, Cluster, ClusterError, ClusterEvent, ClusterResult, Eviction, KubeEvent,
    Lease, NodePatch, Subject,
};

use super::{
    api::{Api, ClusterChoice, Fault},
    benchmark_pod,
    follow::{Identified, Page},
    kind,
    lease::LeaseObject,
    resource::{
        CONFIG_MAPS, EVENTS, EVICTIONS, LEASES, NODE_CLAIMS, NODES, PODS, Resource, Verb, identity_right,
    },
    watch,
};

/// Kubernetes skips a write that changes nothing. This makes every write give a new revision, as a fence needs.
const PREVIOUS_REVISION: &str = "spotlevel/previous-revision";

#[derive(Clone)]
pub struct KubeCluster {
    api: Api,
    namespace: ControlNamespace,
}

impl KubeCluster {
    pub async fn connect(choice: &ClusterChoice, namespace: &ControlNamespace) -> ClusterResult<Self> {
        Ok(Self { api: Api::connect(choice).await?, namespace: namespace.clone() })
    }

    pub fn server(&self) -> &str {
        &self.api.server
    }

    /// `selector` is as `kubectl get -l` takes it.
    pub async fn count_nodes(&self, selector: &str) -> ClusterResult<usize> {
        let list = self.api.list(&NODES.to(Verb::List), &ListParams::default().labels(selector)).await?;
        Ok(self.api.parse::<Page>(&list)?.items.len())
    }

    /// The value of a label on any one of the Nodes that `selector` selects.
    pub async fn node_label(&self, selector: &str, key: &str) -> ClusterResult<Option<String>> {
        let options = ListParams::default().labels(&format!("{selector},{key}"));
        let page = self.api.parse::<Page>(&self.api.list(&NODES.to(Verb::List), &options).await?)?;
        let Some(node) = page.items.first() else { return Ok(None) };
        Ok(self.api.parse::<Named>(node.get())?.metadata.labels.remove(key))
    }

    async fn get(&self, resource: Resource, key: &ObjectKey) -> ClusterResult<Option<String>> {
        match self.api.get(&resource.to(Verb::Get).on(key)).await {
            Err(Fault { code: Some(404), .. }) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    async fn send_eviction(&self, pod: &Pod, grace_seconds: Option<u32>) -> ClusterResult<Eviction> {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.key.name, "namespace": pod.key.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid}, "gracePeriodSeconds": grace_seconds},
        });
        match unless_gone(self.api.create(&EVICTIONS.to(Verb::Create).on(&pod.key), &eviction).await) {
            Ok(()) => Ok(Eviction::Accepted),
            Err(fault) if is_refused_eviction(&fault) => Ok(Eviction::Refused(fault.message)),
            Err(fault) => Err(fault.error),
        }
    }

    /// An update is a patch, so that labels and annotations that others have added stay.
    async fn compare_and_swap(
        &self,
        resource: Resource,
        key: &ObjectKey,
        mut object: Value,
        expected: Option<&Revision>,
    ) -> ClusterResult<Revision> {
        let written = match expected {
            None => {
                object["metadata"]["name"] = json!(key.name);
                object["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": "spotlevel"});
                self.api.create(&resource.to(Verb::Create).within(&key.namespace), &object).await
            }
            Some(revision) => {
                object["metadata"]["resourceVersion"] = json!(revision);
                object["metadata"]["annotations"][PREVIOUS_REVISION] = json!(revision);
                self.api.patch(&resource.to(Verb::Patch).on(key), &object).await
            }
        };
        match written {
            Err(Fault { code: Some(404), .. }) if expected.is_some() => Err(ClusterError::Conflict),
            Err(Fault { code: Some(404), .. }) => Err(ClusterError::Denied(format!(
                "cannot create {key}, because there is no namespace {}\n  fix: create it, or name the one that \
                 spotlevel runs in (cluster.namespace in the config)",
                key.namespace
            ))),
            written => Ok(self.api.parse::<Named>(&written?)?.metadata.resource_version),
        }
    }
}

#[async_trait]
impl Cluster for KubeCluster {
    fn watch(&self, scope: WatchScope) -> BoxStream<'static, ClusterEvent> {
        watch::start(&self.api, &self.namespace, scope)
    }

    async fn identity(&self) -> ClusterResult<Uid> {
        Ok(self.api.parse::<Named>(&self.api.get(&identity_right()).await?)?.metadata.uid)
    }

    async fn pods_on(&self, node: &NodeName) -> ClusterResult<Vec<Arc<Pod>>> {
        let selector =
            format!("spec.nodeName={node},{}", kind::field_selector(Kind::Pod).unwrap_or_default());
        let list = self.api.list(&PODS.to(Verb::List), &ListParams::default().fields(&selector)).await?;
        let (mut pods, mut shared) = (Vec::new(), Shared::default());
        for item in self.api.parse::<Page>(&list)?.items {
            let key = self.api.parse::<Identified>(item.get())?.metadata.key();
            let read = Kind::Pod.read(&key, item.get(), &mut shared);
            if let Some(Change::Pod(_, pod)) = read.ok().or_else(|| Kind::Pod.unreadable(&key, item.get())) {
                pods.extend(pod);
            }
        }
        Ok(pods)
    }

    async fn patch_node(&self, node: &Node, patch: &NodePatch) -> ClusterResult<Node> {
        let call = NODES.to(Verb::Patch).named(node.name.as_str());
        match self.api.patch(&call, &merge_patch(node, patch)).await {
            Err(fault) if is_about_another_object(&fault) => Err(ClusterError::Conflict),
            patched => Ok(self.api.parse::<NodeObject>(&patched?)?.into_model()),
        }
    }

    async fn annotate_node_claim(
        &self,
        name: &ObjectName,
        seen: Option<&NodeClaim>,
        annotations: &BTreeMap<String, Option<String>>,
    ) -> ClusterResult<()> {
        let mut patch = json!({"metadata": {"annotations": annotations}});
        if let Some(seen) = seen {
            patch["metadata"]["resourceVersion"] = json!(seen.revision);
        }
        self.api.patch(&NODE_CLAIMS.to(Verb::Patch).named(name.as_str()), &patch).await?;
        Ok(())
    }

    async fn delete_node(&self, name: &NodeName, uid: &Uid) -> ClusterResult<()> {
        let call = NODES.to(Verb::Delete).named(name.as_str());
        Ok(unless_gone(self.api.delete(&call, uid, None).await)?)
    }

    async fn evict(&self, pod: &Pod) -> ClusterResult<Eviction> {
        self.send_eviction(pod, None).await
    }

    async fn evict_dead(&self, pod: &Pod) -> ClusterResult<Eviction> {
        self.send_eviction(pod, Some(0)).await
    }

    async fn delete_pod(&self, pod: &Pod, grace: Duration) -> ClusterResult<()> {
        Ok(unless_gone(self.api.delete(&PODS.to(Verb::Delete).on(&pod.key), &pod.uid, Some(grace)).await)?)
    }

    async fn start_benchmark(&self, pod: &BenchmarkPod) -> ClusterResult<()> {
        match self
            .api
            .create(&PODS.to(Verb::Create).within(&pod.key.namespace), &benchmark_pod::manifest(pod))
            .await
        {
            Err(Fault { code: Some(404), .. }) => Err(ClusterError::Denied(format!(
                "there is no namespace {}; create it, or correct probes.benchmark.pod.namespace",
                pod.key.namespace
            ))),
            created => Ok(created.map(drop)?),
        }
    }

    async fn read_benchmark(&self, pod: &ObjectKey) -> ClusterResult<Option<(Uid, BenchmarkOutcome)>> {
        let Some(json) = self.get(PODS, pod).await? else { return Ok(None) };
        Ok(Some((
            self.api.parse::<Named>(&json)?.metadata.uid,
            benchmark_pod::outcome(&self.api.parse(&json)?),
        )))
    }

    async fn publish(&self, event: &KubeEvent) -> ClusterResult<()> {
        let (namespace, about) = match &event.about {
            Subject::Pod(key, uid) => (
                key.namespace.clone(),
                json!({"apiVersion": "v1", "kind": "Pod", "namespace": key.namespace, "name": key.name, "uid": uid}),
            ),
            Subject::Node(name, uid) => (
                Namespace::from("default"),
                json!({"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}),
            ),
        };
        let now = format!("{:.0}", Timestamp::now());
        let object = json!({
            "metadata": {"generateName": "spotlevel-"},
            "involvedObject": about,
            "type": if event.warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": event.message,
            "source": {"component": "spotlevel"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        self.api.create(&EVENTS.to(Verb::Create).within(&namespace), &object).await?;
        Ok(())
    }

    async fn read_document(&self, key: &ObjectKey) -> ClusterResult<Option<Stored<String>>> {
        let Some(json) = self.get(CONFIG_MAPS, key).await? else { return Ok(None) };
        Ok(Some(self.api.parse::<ConfigMapObject>(&json)?.into_stored()))
    }

    async fn write_document(
        &self,
        key: &ObjectKey,
        text: &str,
        expected: Option<&Revision>,
    ) -> ClusterResult<Revision> {
        self.compare_and_swap(CONFIG_MAPS, key, ConfigMapObject::holding(text), expected).await
    }

    async fn read_lease(&self, key: &ObjectKey) -> ClusterResult<Option<Stored<Lease>>> {
        let Some(json) = self.get(LEASES, key).await? else { return Ok(None) };
        Ok(Some(self.api.parse::<LeaseObject>(&json)?.into_stored()))
    }

    async fn write_lease(
        &self,
        key: &ObjectKey,
        lease: &Lease,
        expected: Option<&Revision>,
    ) -> ClusterResult<Revision> {
        self.compare_and_swap(LEASES, key, LeaseObject::holding(lease), expected).await
    }
}

fn merge_patch(node: &Node, patch: &NodePatch) -> Value {
    let mut body =
        json!({"metadata": {"uid": node.uid, "labels": patch.labels, "annotations": patch.annotations}});
    if let Some(cordoned) = patch.cordoned {
        body["spec"]["unschedulable"] = cordoned.into();
    }
    if let Some(taints) = &patch.taints {
        let object = |taint: &Taint| {
            let added = node.taints_added.get(taint);
            json!({"key": taint.key, "value": taint.value, "effect": taint.effect, "timeAdded": added})
        };
        body["spec"]["taints"] = taints.iter().map(object).collect();
    }
    if let Some(finalizers) = &patch.finalizers {
        body["metadata"]["finalizers"] = json!(finalizers);
    }
    // A list is replaced whole, which would undo another's change to it.
    if patch.taints.is_some() || patch.finalizers.is_some() {
        body["metadata"]["resourceVersion"] = json!(node.revision);
    }
    body
}

/// The name now belongs to an object with another UID.
fn is_about_another_object(fault: &Fault) -> bool {
    match fault.code {
        Some(409) => fault.message.contains("UID"),
        Some(422) => fault.message.contains("metadata.uid"),
        _ => false,
    }
}

fn unless_gone(outcome: Result<String, Fault>) -> Result<(), Fault> {
    match outcome {
        Err(fault) if fault.code != Some(404) && !is_about_another_object(&fault) => Err(fault),
        _ => Ok(()),
    }
}

/// Each of these codes has other causes too, such as an overloaded server or a missing right.
fn is_refused_eviction(fault: &Fault) -> bool {
    let says = |words| fault.message.contains(words);
    match fault.code {
        Some(429 | 403) if says("disruption budget") => true,
        Some(500) => says("more than one PodDisruptionBudget"),
        _ => says("admission webhook") && says("denied") || says("because it is being terminated"),
    }
}
