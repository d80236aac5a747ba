//! Everything that spotlevel knows about a cluster at one moment.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    Brakes, CapacityError, Claim, DaemonSet, Labels, Namespace, Node, NodeClaim, NodeClass, NodeDrivers,
    NodeName, ObjectKey, ObjectName, POD_ENI, Pod, PodAddresses, PodBudget, PodSpec, Pool, PoolName,
    PoolObjectKey, PoolObjects, Resources, Revision, StorageClass, Volume, VpcCni,
};

/// The DaemonSets of network plugins that always have a range of their own.
const OVERLAY_NETWORKS: [&str; 4] = ["antrea-agent", "calico-node", "kube-flannel-ds", "weave-net"];

/// One object as it now is, or `None` where it is gone.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Node(NodeName, Option<Arc<Node>>),
    Pod(ObjectKey, Option<Arc<Pod>>),
    DaemonSet(ObjectKey, Option<Arc<DaemonSet>>),
    PodBudget(ObjectKey, Option<Arc<PodBudget>>),
    /// A HorizontalPodAutoscaler, as the workload that it would shrink on faster nodes. `None` also where it would not.
    Autoscaler(ObjectKey, Option<Arc<ObjectKey>>),
    Claim(ObjectKey, Option<Arc<Claim>>),
    Volume(ObjectName, Option<Arc<Volume>>),
    StorageClass(ObjectName, Option<Arc<StorageClass>>),
    NodeDrivers(NodeName, Option<Arc<NodeDrivers>>),
    Namespace(Namespace, Option<Arc<Labels>>),
    KarpenterPool(PoolName, Option<Arc<Pool>>),
    PoolObject(PoolObjectKey, Option<Arc<serde_json::Value>>),
    NodeClaim(ObjectName, Option<Arc<NodeClaim>>),
    /// News, which the state does not keep.
    CapacityError(ObjectKey, Option<Arc<CapacityError>>),
    Brakes(Brakes),
}

impl From<Node> for Change {
    fn from(node: Node) -> Self {
        Self::Node(node.name.clone(), Some(Arc::new(node)))
    }
}

impl From<Pod> for Change {
    fn from(pod: Pod) -> Self {
        Self::Pod(pod.key.clone(), Some(Arc::new(pod)))
    }
}

/// Change it only through [`ClusterState::apply`], which keeps the indexes true.
#[derive(Clone, Debug, Default)]
pub struct ClusterState {
    pub nodes: BTreeMap<NodeName, Arc<Node>>,
    pub pods: BTreeMap<ObjectKey, Arc<Pod>>,
    pub daemon_sets: BTreeMap<ObjectKey, Arc<DaemonSet>>,
    pub pod_budgets: BTreeMap<ObjectKey, Arc<PodBudget>>,
    /// The workloads that follow their load, by their autoscalers.
    pub autoscaled: BTreeMap<ObjectKey, Arc<ObjectKey>>,
    pub claims: BTreeMap<ObjectKey, Arc<Claim>>,
    pub volumes: BTreeMap<ObjectName, Arc<Volume>>,
    pub storage_classes: BTreeMap<ObjectName, Arc<StorageClass>>,
    pub node_drivers: BTreeMap<NodeName, Arc<NodeDrivers>>,
    pub namespaces: BTreeMap<Namespace, Arc<Labels>>,
    /// The NodePool objects of a Karpenter in the same cluster.
    pub karpenter_pools: BTreeMap<PoolName, Arc<Pool>>,
    /// It is another `Arc` only once an object differs.
    pub pool_objects: Arc<PoolObjects>,
    pub node_claims: BTreeMap<ObjectName, Arc<NodeClaim>>,
    pub brakes: Brakes,
    bound: BTreeMap<NodeName, Arc<BTreeMap<ObjectKey, Arc<Pod>>>>,
    unbound: BTreeSet<ObjectKey>,
    /// For each DaemonSet, how many of its pods ask for each amount.
    daemon_requests: BTreeMap<ObjectKey, BTreeMap<Resources, usize>>,
    pod_eni_requests: usize,
}

impl ClusterState {
    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Pod(key, pod) => self.apply_pod(key, pod),
            Change::Node(key, value) => drop(put(&mut self.nodes, key, value)),
            Change::DaemonSet(key, value) => drop(put(&mut self.daemon_sets, key, value)),
            Change::PodBudget(key, value) => drop(put(&mut self.pod_budgets, key, value)),
            Change::Autoscaler(key, value) => drop(put(&mut self.autoscaled, key, value)),
            Change::Claim(key, value) => drop(put(&mut self.claims, key, value)),
            Change::Volume(key, value) => drop(put(&mut self.volumes, key, value)),
            Change::StorageClass(key, value) => drop(put(&mut self.storage_classes, key, value)),
            Change::NodeDrivers(key, value) => drop(put(&mut self.node_drivers, key, value)),
            Change::Namespace(key, value) => drop(put(&mut self.namespaces, key, value)),
            Change::KarpenterPool(key, value) => drop(put(&mut self.karpenter_pools, key, value)),
            Change::PoolObject(key, value) if self.pool_objects.get(&key) == value.as_ref() => {}
            Change::PoolObject(key, value) => drop(put(Arc::make_mut(&mut self.pool_objects), key, value)),
            Change::NodeClaim(key, value) => drop(put(&mut self.node_claims, key, value)),
            Change::CapacityError(..) => {}
            Change::Brakes(brakes) => self.brakes = brakes,
        }
    }

    pub fn pods_on(&self, node: &NodeName) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.bound.get(node).into_iter().flat_map(|pods| pods.values())
    }

    pub fn unbound_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.unbound.iter().filter_map(|key| self.pods.get(key))
    }

    /// With the most that the template or any real pod asks for. Admission can add to a template: a
    /// LimitRange's defaults, a webhook's sidecar, an autoscaler's advice.
    pub fn daemon_sets_as_admitted(&self) -> impl Iterator<Item = Arc<DaemonSet>> {
        self.daemon_sets.values().map(|written| {
            let real = || self.daemon_requests.get(&written.key).into_iter().flat_map(BTreeMap::keys);
            if real().all(|it| it.fits_in(&written.spec.requests)) {
                return written.clone();
            }
            let mut spec = PodSpec::clone(&written.spec);
            real().for_each(|it| spec.requests.merge(it, i64::max));
            Arc::new(DaemonSet { spec: Arc::new(spec), ..DaemonSet::clone(written) })
        })
    }

    /// `None` where the cluster does not show one.
    pub fn vpc_cni(&self) -> Option<VpcCni> {
        self.daemon_sets.values().find_map(|it| it.vpc_cni)
    }

    /// Where the plugin does not show, a reserved interface is the sign of custom networking.
    pub fn pod_addresses(&self, class: Option<&NodeClass>) -> PodAddresses {
        let has_overlay = || self.daemon_sets.keys().any(|key| OVERLAY_NETWORKS.contains(&key.name.as_str()));
        match self.vpc_cni() {
            Some(cni) => cni.pod_addresses,
            None if class.is_some_and(|it| it.kubelet.reserved_interfaces > 0) || has_overlay() => {
                PodAddresses::Elsewhere
            }
            None => PodAddresses::OneEach,
        }
    }

    /// Whether a pod asks for an interface of its own, and new nodes would offer any.
    pub fn uses_pod_enis(&self) -> bool {
        self.pod_eni_requests > 0 && self.vpc_cni().is_none_or(|cni| cni.pod_enis)
    }

    fn count_requests(&mut self, pod: &Pod, sign: isize) {
        let requests = &pod.spec.requests;
        if requests.get(POD_ENI) > 0 {
            self.pod_eni_requests = self.pod_eni_requests.saturating_add_signed(sign);
        }
        let Some(name) = &pod.spec.daemon_set else { return };
        let key = ObjectKey::new(pod.key.namespace.clone(), name.clone());
        let counts = self.daemon_requests.entry(key.clone()).or_default();
        let count = counts.entry(requests.clone()).or_default();
        *count = count.saturating_add_signed(sign);
        if *count == 0 {
            counts.remove(requests);
        }
        if counts.is_empty() {
            self.daemon_requests.remove(&key);
        }
    }

    fn apply_pod(&mut self, key: ObjectKey, pod: Option<Arc<Pod>>) {
        let before = put(&mut self.pods, key.clone(), pod.clone());
        before.iter().for_each(|before| self.count_requests(before, -1));
        pod.iter().for_each(|pod| self.count_requests(pod, 1));
        self.unbound.remove(&key);
        if let Some(node) = before.as_ref().and_then(|before| before.node())
            && let Some(pods) = self.bound.get_mut(node)
        {
            Arc::make_mut(pods).remove(&key);
            if pods.is_empty() {
                self.bound.remove(node);
            }
        }
        let Some(pod) = pod else { return };
        match pod.node() {
            Some(node) => drop(Arc::make_mut(self.bound.entry(node.clone()).or_default()).insert(key, pod)),
            None => drop(self.unbound.insert(key)),
        }
    }
}

impl FromIterator<Change> for ClusterState {
    fn from_iter<I: IntoIterator<Item = Change>>(changes: I) -> Self {
        let mut state = Self::default();
        changes.into_iter().for_each(|change| state.apply(change));
        state
    }
}

fn put<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) -> Option<V> {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    }
}

/// A value in the API server, with the resourceVersion at which it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored<T> {
    pub value: T,
    pub revision: Revision,
}
