//! The link between the simulated region and cluster: instances boot and join, and dead ones are noticed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use spotlevel_core::{
    launch::Registration,
    model::{
        Catalogue, Disk, InstanceId, Kubelet, Node, NodeClass, NodeName, Offering, Taint, labels,
        parse_quantity,
    },
};
use spotlevel_engine::{clock::Clock, cloud::Purpose, jobs::Jobs};
use tokio::sync::{oneshot, watch};

use super::{Lifecycle, SimCluster, SimInstance, SimRegion};

/// From an instance's end to its Node turning NotReady.
const MISSED_AFTER: Duration = Duration::from_secs(40);

/// How instances launched from now on behave.
#[derive(Clone, Debug)]
pub struct Boot {
    /// From launch to the Node's creation. `None` is never.
    pub registers_after: Option<Duration>,
    /// From then to Ready. `None` is never.
    pub ready_after: Option<Duration>,
    /// Put on the Node although its user data does not name them.
    pub undeclared_taints: Vec<Taint>,
    /// The keys of the taints that some agent lifts.
    pub lifted_taints: BTreeSet<String>,
    /// From Ready to their lifting.
    pub lifted_after: Duration,
    /// How much less memory the node has than the planner's formula says.
    pub memory_shortfall_bytes: i64,
    /// It takes the name of the oldest Node whose instance has ended, as with a reused address.
    pub reuses_names: bool,
    /// Whether the cloud controller deletes the Node once its instance has been missed.
    pub deleted_when_missed: bool,
}

impl Default for Boot {
    fn default() -> Self {
        Self {
            registers_after: Some(Duration::from_secs(35)),
            ready_after: Some(Duration::from_secs(10)),
            undeclared_taints: Vec::new(),
            lifted_taints: BTreeSet::new(),
            lifted_after: Duration::from_secs(10),
            memory_shortfall_bytes: 0,
            reuses_names: false,
            deleted_when_missed: true,
        }
    }
}

/// The kubelet of every instance whose purpose is to be a node.
#[derive(Clone)]
pub struct Kubelets {
    region: SimRegion,
    cluster: SimCluster,
    clock: Clock,
    boot: watch::Sender<Boot>,
}

impl Kubelets {
    pub fn new(region: SimRegion, cluster: SimCluster, clock: Clock) -> Self {
        Self { region, cluster, clock, boot: watch::Sender::default() }
    }

    pub fn configure(&self, change: impl FnOnce(&mut Boot)) {
        self.boot.send_modify(change);
    }

    /// Runs until it is dropped.
    pub async fn run(self) {
        let mut lifecycle = self.region.lifecycle();
        let mut power_switches: BTreeMap<InstanceId, oneshot::Sender<()>> = BTreeMap::new();
        let mut machines = Jobs::default();
        loop {
            tokio::select! {
                biased;
                Some(news) = lifecycle.next() => match news {
                    Lifecycle::Launched(instance) if instance.purpose() == Some(Purpose::Node) => {
                        let (switch, power) = oneshot::channel();
                        power_switches.insert(instance.listed.id.clone(), switch);
                        machines.start(self.clone().live(instance, power));
                    }
                    Lifecycle::Ended(id) => drop(power_switches.remove(&id)),
                    Lifecycle::Launched(_) | Lifecycle::Warned(_) => {}
                },
                () = machines.next() => {}
            }
        }
    }

    async fn live(self, instance: Arc<SimInstance>, mut power: oneshot::Receiver<()>) {
        let boot = self.boot.borrow().clone();
        let mut name = None;
        tokio::select! {
            biased;
            _ = &mut power => {}
            _ = self.join(&instance, &boot, &mut name) => drop(power.await),
        }
        self.clock.sleep(MISSED_AFTER).await;
        if let Some(name) = name.filter(|name| self.holds(name, &instance)) {
            self.cluster.kill_node(&name);
            self.cluster.edit_node(&name, |node| node.deleting |= boot.deleted_when_missed);
        }
    }

    /// `None` where it stops short.
    async fn join(
        &self,
        instance: &SimInstance,
        boot: &Boot,
        joined_as: &mut Option<NodeName>,
    ) -> Option<()> {
        self.clock.sleep(boot.registers_after?).await;
        let name = joined_as.insert(self.register(instance, boot)?.name);
        self.clock.sleep(boot.ready_after?).await;
        self.cluster.edit_node(name, |node| node.ready = true)?;
        self.clock.sleep(boot.lifted_after).await;
        let lift = |node: &mut Node| node.taints.retain(|taint| !boot.lifted_taints.contains(&taint.key));
        self.cluster.edit_node(name, lift).map(drop)
    }

    fn register(&self, instance: &SimInstance, boot: &Boot) -> Option<Node> {
        let (listed, template) = (&instance.listed, &instance.request.as_ref()?.template);
        let reused = if boot.reuses_names { self.name_of_a_dead_node() } else { None };
        let name = reused.unwrap_or_else(|| {
            format!("node-{}", listed.id.as_str().trim_start_matches(['i', '-', '0'])).into()
        });
        let given = (template.user_data.as_str(), template.disks.as_slice());
        let mut node =
            registered_node(name, &listed.id, &listed.offering, &self.region.catalogue_now(), given)
                .inspect_err(|cause| {
                    tracing::error!("the simulated instance {} cannot join: {cause}", listed.id)
                })
                .ok()?;
        node.taints.extend(boot.undeclared_taints.iter().cloned());
        node.capacity.memory_bytes -= boot.memory_shortfall_bytes;
        node.allocatable.memory_bytes -= boot.memory_shortfall_bytes;
        Some(self.cluster.add_node(node))
    }

    fn name_of_a_dead_node(&self) -> Option<NodeName> {
        let dead = |id: &InstanceId| self.region.instance(id).is_some_and(|it| it.ended.is_some());
        let nodes = self.cluster.nodes().into_iter().filter(|node| node.instance.as_ref().is_some_and(dead));
        nodes.min_by_key(|node| node.created).map(|node| node.name.clone())
    }

    fn holds(&self, name: &NodeName, instance: &SimInstance) -> bool {
        self.cluster.node(name).is_some_and(|node| node.instance.as_ref() == Some(&instance.listed.id))
    }
}

/// The Node that an instance would register, before it is Ready. It has only the labels that its user data, the
/// kubelet and the cloud controller give it. The error says why the instance would never join.
pub fn registered_node(
    name: NodeName,
    instance: &InstanceId,
    offering: &Offering,
    catalogue: &Catalogue,
    (user_data, disks): (&str, &[Disk]),
) -> Result<Node, String> {
    let instance_type = catalogue.types.get(&offering.instance_type).ok_or("unknown instance type")?;
    let zone = catalogue.zones.get(&offering.zone).ok_or("unknown zone")?;
    let given = match user_data.starts_with("apiVersion: node.eks.aws/") {
        true => own_node_config(user_data, NodeClass::default().max_pods(instance_type))?,
        false => Registration::from_user_data(user_data)?,
    };
    let amounts = |quantities: &BTreeMap<String, String>| -> Result<_, String> {
        quantities
            .iter()
            .map(|(name, text)| Ok((name.as_str().into(), parse_quantity(name, text)?)))
            .collect()
    };
    let kubelet = Kubelet {
        max_pods: Some(given.max_pods),
        kube_reserved: amounts(&given.kube_reserved)?,
        system_reserved: amounts(&given.system_reserved)?,
        eviction_hard: given.eviction_hard,
        ..Kubelet::default()
    };
    let class = NodeClass { kubelet, disks: disks.to_vec(), ..NodeClass::default() };
    let own = [
        (labels::HOSTNAME, name.as_str()),
        (labels::OS, "linux"),
        (labels::ARCH, instance_type.arch.as_str()),
        (labels::INSTANCE_TYPE, instance_type.name.as_str()),
    ];
    let mut labels = given.labels;
    labels.extend(own.map(|(key, value)| (key.to_owned(), value.to_owned())));
    labels.extend(labels::of_zone(&catalogue.region, zone));
    for (legacy, current) in labels::LEGACY_KEYS {
        labels.extend(labels.get(current).cloned().map(|value| (legacy.to_owned(), value)));
    }
    Ok(Node {
        name,
        instance: Some(instance.clone()),
        labels,
        taints: given.taints,
        capacity: class.capacity(instance_type),
        allocatable: class.allocatable(instance_type),
        ..Node::default()
    })
}

/// The taints of a NodeConfig that a Custom class wrote itself. All else is left at the image's defaults.
fn own_node_config(user_data: &str, max_pods: u32) -> Result<Registration, String> {
    let config: serde_json::Value =
        spotlevel_config::parse_strict("user data", user_data).map_err(|error| error.to_string())?;
    let taint = |it: &serde_json::Value| {
        let (key, value) =
            (it["key"].as_str()?.to_owned(), it["value"].as_str().unwrap_or_default().to_owned());
        Some(Taint { key, value, effect: it["effect"].as_str()?.parse().ok()? })
    };
    let taints = config["spec"]["kubelet"]["config"]["registerWithTaints"].as_array().into_iter().flatten();
    let taints = taints.map(taint).collect::<Option<_>>().ok_or("a taint lacks its key or effect")?;
    Ok(Registration { taints, max_pods, ..Registration::default() })
}
