//! Manifests, for planning without a cluster: what the controllers would make of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use serde_json::Value;
use spotlevel_core::model::{Change, Claim, Labels, Node, ObjectKey, Pod, PodOwner, WorkloadId};

use super::{
    Metadata, Named, NodeObject, PodObject, Shared, WorkloadObject, admission::Admission, controller_labels,
    from_tree, kind::Kind, parse,
};

/// The most that Kubernetes supports in one cluster.
const MOST_PODS: u64 = 150_000;

/// Reads manifests for offline planning, sharing one spec between pods that are alike.
#[derive(Default)]
pub struct ManifestReader {
    shared: Shared,
    /// By the workload's name, then its kind.
    workloads: BTreeMap<ObjectKey, BTreeMap<String, Replicas>>,
    /// Claims with a manifest of their own, which a template must not replace.
    claims: BTreeSet<ObjectKey>,
    pods_made: u64,
    context: Context,
    /// The JSON of each object so far.
    objects: Vec<String>,
    /// Something has joined the context that earlier objects would have been read with.
    is_outdated: bool,
}

/// What some manifests say about the pods of others.
#[derive(Default)]
struct Context {
    admission: Admission,
    /// By a workload's kind and name: when its newest real Pod was created, and the labels of that revision.
    revisions: BTreeMap<(String, ObjectKey), (Timestamp, Labels)>,
}

/// A dump of a cluster holds both a workload and its Pods, in any order, and each replica must count once.
#[derive(Default)]
struct Replicas {
    /// What its made-up pods are named after, once the workload has been read.
    stem: Option<String>,
    made_up: BTreeSet<ObjectKey>,
    real: BTreeSet<ObjectKey>,
}

impl ManifestReader {
    /// A workload gives its pods, named `NAME-0`, `NAME-1` and so on, as unschedulable.
    /// `None` is a kind that planning has no use for. Changes must be applied in the order given.
    pub fn read(&mut self, mut object: Value) -> Result<Option<Vec<Change>>, String> {
        let api_version = object["apiVersion"].as_str().unwrap_or_default();
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let kind_name = object["kind"].as_str().unwrap_or_default().to_owned();
        let kind_name = kind_name.as_str();
        if Admission::reads(group, kind_name) {
            let key = from_tree::<Named>(&object)?.metadata.key();
            self.is_outdated |= !self.objects.is_empty();
            return self
                .context
                .admission
                .add(key.namespace, key.name.to_string(), object)
                .map(|()| Some(Vec::new()));
        }
        let kind = match (group, kind_name) {
            ("", "Node") => Some(Kind::Node),
            ("", "Pod") => Some(Kind::Pod),
            ("", "Namespace") => Some(Kind::Namespace),
            ("", "PersistentVolumeClaim") => Some(Kind::Claim),
            ("", "PersistentVolume") => Some(Kind::Volume),
            ("" | "apps" | "extensions", "DaemonSet") => Some(Kind::DaemonSet),
            ("" | "policy", "PodDisruptionBudget") => Some(Kind::PodBudget),
            ("" | "autoscaling", "HorizontalPodAutoscaler") => Some(Kind::Autoscaler),
            ("" | "storage.k8s.io", "StorageClass") => Some(Kind::StorageClass),
            ("" | "storage.k8s.io", "CSINode") => Some(Kind::CsiNode),
            (
                "" | "apps" | "extensions",
                "Deployment" | "ReplicaSet" | "StatefulSet" | "ReplicationController",
            )
            | ("" | "batch", "Job" | "CronJob")
            | ("apps.openshift.io", "DeploymentConfig") => None,
            // One with no template takes it from a Deployment, which is read in its own right.
            ("argoproj.io", "Rollout") if object["spec"]["template"].is_object() => None,
            _ => return Ok(None),
        };
        let key = from_tree::<Named>(&object)?.metadata.key();
        if key.name.as_str().is_empty() {
            return Err(format!("this {kind_name} has no name; set metadata.name"));
        }
        self.objects.push(serde_json::to_string(&object).map_err(|error| error.to_string())?);
        let spec = match kind_name {
            // The API server has seen one that has a UID.
            "Pod" if !object["metadata"]["uid"].is_null() => None,
            "Pod" => object.pointer_mut("/spec"),
            "CronJob" => object.pointer_mut("/spec/jobTemplate/spec/template/spec"),
            _ => object.pointer_mut("/spec/template/spec"),
        };
        if let Some(spec) = spec {
            self.context.admission.admit(&key.namespace, spec);
        }
        Ok(Some(match kind {
            None => self.workload(kind_name, from_tree(&object)?)?,
            Some(Kind::Pod) => self.pod(&from_tree(&object)?)?,
            Some(Kind::Node) => vec![node(from_tree(&object)?).into()],
            Some(kind) => {
                self.claims.extend((kind == Kind::Claim).then(|| key.clone()));
                vec![kind.read(&key, &object.to_string(), &mut self.shared)?]
            }
        }))
    }

    /// Takes all that [`Self::read`] gave, and corrects it for what came later, so that file order does not matter.
    pub fn finish(self, changes: Vec<Change>) -> Result<Vec<Change>, String> {
        if !self.is_outdated {
            return Ok(changes);
        }
        let (mut again, mut changes) = (Self { context: self.context, ..Self::default() }, Vec::new());
        for json in self.objects {
            changes.extend(again.read(parse(&json)?)?.into_iter().flatten());
        }
        Ok(changes)
    }

    fn pod(&mut self, object: &PodObject) -> Result<Vec<Change>, String> {
        let Some(pod) = object.to_model(&mut self.shared)? else { return Ok(Vec::new()) };
        let mut changes: Vec<_> = self.unless_declared(object.ephemeral_claims(&pod.key)).collect();
        for (kind, workload) in object.metadata.workload().into_iter().chain(cron_job_of(&object.metadata)) {
            let keys = controller_labels::revision_keys(&kind).iter();
            let revision = keys.filter_map(|key| Some(((*key).to_owned(), pod.labels.get(*key)?.clone())));
            let newest = self.context.revisions.entry((kind.clone(), workload.clone())).or_default();
            *newest = (pod.created, revision.collect::<Labels>()).max(std::mem::take(newest));
            let replicas = self.workloads.entry(workload).or_default().entry(kind).or_default();
            self.is_outdated |= replicas.stem.is_some();
            if replicas.real.insert(pod.key.clone()) && !replicas.made_up.remove(&pod.key) {
                changes.extend(replicas.made_up.pop_last().map(|stand_in| Change::Pod(stand_in, None)));
            }
        }
        changes.push(Pod { placement: object.placement_once_tried(), ..pod }.into());
        Ok(changes)
    }

    fn workload(&mut self, kind: &str, object: WorkloadObject) -> Result<Vec<Change>, String> {
        // A Deployment's ReplicaSets and a CronJob's Jobs would count its pods a second time.
        if object
            .metadata
            .controller()
            .is_some_and(|it| ["Deployment", "Rollout", "CronJob"].contains(&&*it.kind))
        {
            return Ok(Vec::new());
        }
        let (key, mut spec) = (object.metadata.key(), object.spec.one_run().remaining(&object.status));
        let wanted = spec.ordinals().end - spec.ordinals().start;
        self.pods_made += wanted;
        if self.pods_made > MOST_PODS {
            return Err(format!(
                "with these {wanted} replicas there are more than {MOST_PODS} pods, the most that Kubernetes \
                 supports; lower the count"
            ));
        }
        let real = self.context.revisions.get(&(kind.to_owned(), key.clone()));
        let mut labels = controller_labels::of_workload(kind, &key);
        labels.extend(real.into_iter().flat_map(|(_, revision)| revision.clone()));
        labels.append(&mut spec.template.metadata.labels);
        spec.template.metadata.labels = labels;
        let replica = Pod {
            labels: self.shared.labels.share(spec.template.metadata.labels.clone()),
            spec: self.shared.specs.share(spec.template.to_spec(&key.namespace, PodOwner::Controller)?),
            workload: Some(
                self.shared.workloads.share(WorkloadId { key: key.clone(), kind: kind.to_owned() }),
            ),
            placement: spec.template.placement_once_tried(),
            ..Pod::default()
        };

        let namesakes = self.workloads.entry(key.clone()).or_default();
        let name_is_taken = namesakes.values().any(|other| other.stem.is_some());
        let replicas = namesakes.entry(kind.to_owned()).or_default();
        let stem = replicas.stem.get_or_insert_with(|| match name_is_taken {
            true => format!("{}-{}", key.name, kind.to_lowercase()),
            false => key.name.to_string(),
        });
        let keys: Vec<_> = (spec.ordinals())
            .map(|ordinal| (ObjectKey::new(key.namespace.clone(), format!("{stem}-{ordinal}")), ordinal))
            .filter(|(pod, _)| !replicas.real.contains(pod))
            .take((wanted as usize).saturating_sub(replicas.real.len()))
            .collect();
        // As with `kubectl apply`, a later manifest of one workload replaces an earlier one.
        let earlier =
            std::mem::replace(&mut replicas.made_up, keys.iter().map(|(pod, _)| pod.clone()).collect());
        let mut changes: Vec<_> = earlier.into_iter().map(|pod| Change::Pod(pod, None)).collect();

        for (pod, ordinal) in keys {
            let templated = spec.volume_claim_templates.iter().map(|template| {
                template.named(ObjectKey::new(
                    pod.namespace.clone(),
                    format!("{}-{}", template.metadata.name, pod.name),
                ))
            });
            let own: Vec<_> = templated.chain(spec.template.ephemeral_claims(&pod)).collect();
            let claims =
                spec.template.named_claims().chain(own.iter().map(|it| it.key.name.clone())).collect();
            changes.extend(self.unless_declared(own.into_iter()));
            let mut labels = replica.labels.clone();
            for (key, value) in controller_labels::of_replica(kind, spec.is_indexed(), &pod, ordinal) {
                Arc::make_mut(&mut labels).insert(key, value);
            }
            changes.push(
                Pod { uid: pod.to_string().into(), key: pod, labels, claims, ..replica.clone() }.into(),
            );
        }
        Ok(changes)
    }

    fn unless_declared(&self, claims: impl Iterator<Item = Claim>) -> impl Iterator<Item = Change> {
        claims
            .filter(|claim| !self.claims.contains(&claim.key))
            .map(|claim| Change::Claim(claim.key.clone(), Some(claim.into())))
    }
}

/// A Node written by hand has no conditions, and is meant to be usable.
fn node(object: NodeObject) -> Node {
    let is_handwritten = !object.reports_conditions();
    let node = object.into_model();
    Node { ready: node.ready || is_handwritten, ..node }
}

/// A CronJob names each Job after itself and the minute since 1970. The Job itself may be missing from a dump.
fn cron_job_of(pod: &Metadata) -> Option<(String, ObjectKey)> {
    let (name, minute) = pod.controller().filter(|owner| owner.kind == "Job")?.name.rsplit_once('-')?;
    minute.parse::<u64>().is_ok().then(|| ("CronJob".to_owned(), ObjectKey::new(pod.namespace(), name)))
}
