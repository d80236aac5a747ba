//! A dry run: the live pods on virtual nodes, planned and moved as real ones would be. It makes no call.
//!
//! Every virtual launch succeeds at once, so a zone's shortage shows only through the weights.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use spotlevel_core::{
    model::{
        Change, ClusterState, Node, NodeName, ObjectKey, Offering, Placement, Pod, Resources, UsdPerHour,
        labels,
    },
    plan::{
        self, Machine, MachineId, NodeRef, NodeView, Plan, PlannedNode, Snapshot, Stage,
        moves::{self, Levelling, ServingNode},
    },
};

use super::{Context, Journal, report, views::PLANNING};
use crate::{
    clock::Clock,
    status::{Action, DryRunReport, ProvisionerReport, WaitingReport},
};

const INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct DryRun {
    cluster: Arc<ClusterState>,
    nodes: BTreeMap<NodeName, (Machine, ServingNode)>,
    waiting: Arc<Vec<WaitingReport>>,
    levelling: Levelling,
    journal: Journal,
    launched: u64,
    next_round: Timestamp,
}

impl DryRun {
    pub fn new(journal: Journal) -> Self {
        Self { journal, ..Self::default() }
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        now >= self.next_round
    }

    pub fn follow(&mut self, cx: &Context<'_>, clock: Clock) {
        if cx.views.behind(PLANNING).is_some() {
            return;
        }
        self.mirror(cx);
        self.place(cx);
        let candidates: Vec<_> = self.nodes.values().map(|(_, candidate)| candidate.clone()).collect();
        let rules = cx.settings().move_rules();
        let chosen = moves::choose(&self.snapshot(cx), &candidates, rules, self.levelling.clone());
        self.levelling = chosen.levelling;
        for chosen in &chosen.moves {
            chosen.replacements.iter().for_each(|node| drop(self.add_node(node, cx)));
            let name = NodeName::from(chosen.machine.to_string());
            self.journal.record(
                cx.now,
                Action::Terminate,
                name.to_string(),
                format!("{}: {}", chosen.reason, chosen.why),
            );
            *self.journal.removals.entry(chosen.reason).or_default() += 1;
            self.remove_node(&name);
        }
        if !chosen.moves.is_empty() {
            self.place(cx);
        }
        // Counted from the end, since a round on a large cluster takes a while.
        self.next_round = clock.now() + INTERVAL;
    }

    pub fn report(&self, cx: &Context<'_>) -> (ProvisionerReport, DryRunReport) {
        let snapshot = self.snapshot(cx);
        let report = ProvisionerReport {
            waiting: self.waiting.clone(),
            decisions: self.journal.recent(),
            nodes_launched: self.launched,
            nodes_removed: self.journal.removals.clone(),
            evictions: self.journal.evictions,
            ..report::describe(&snapshot.machines, cx)
        };
        let cluster_cost = UsdPerHour(report.nodes.iter().fold(0.0, |sum, count| sum + count.cost.0));
        (report, DryRunReport { balance: plan::balances(&snapshot), cluster_cost })
    }

    fn snapshot(&self, cx: &Context<'_>) -> Snapshot {
        let machines = self.nodes.values().map(|(machine, _)| machine.clone()).collect();
        Snapshot { cluster: self.cluster.clone(), ..cx.snapshot(machines) }
    }

    /// A live pod is demand wherever it really runs. Karpenter's pools are left out, or every pod would be held back.
    fn mirror(&mut self, cx: &Context<'_>) {
        let (real, own) = (cx.cluster, Arc::make_mut(&mut self.cluster));
        own.daemon_sets.clone_from(&real.daemon_sets);
        own.pod_budgets.clone_from(&real.pod_budgets);
        own.claims.clone_from(&real.claims);
        own.volumes.clone_from(&real.volumes);
        own.storage_classes.clone_from(&real.storage_classes);
        own.namespaces.clone_from(&real.namespaces);
        let followed = |pod: &Pod| {
            pod.is_movable()
                && !matches!(pod.placement, Placement::Gated | Placement::OtherScheduler)
                && cx.settings().scope.covers(pod)
        };
        let live =
            |pod: &Pod| real.pods.get(&pod.key).is_some_and(|real| real.uid == pod.uid && followed(real));
        let gone: Vec<_> = own.pods.values().filter(|pod| !live(pod)).cloned().collect();
        for pod in gone {
            own.apply(Change::Pod(pod.key.clone(), None));
            if let Some((_, candidate)) = pod.node().and_then(|node| self.nodes.get_mut(node)) {
                candidate.quiet_since = cx.now;
            }
        }
        for pod in real.pods.values().filter(|pod| followed(pod)) {
            if !own.pods.contains_key(&pod.key) {
                own.apply(Pod { placement: Placement::Unschedulable, ready: true, ..Pod::clone(pod) }.into());
            }
        }
    }

    fn place(&mut self, cx: &Context<'_>) {
        let Plan { nodes, expected, waiting, .. } = plan::plan(&self.snapshot(cx));
        for (pod, host) in expected {
            if let NodeRef::Own(machine) = host {
                self.bind(&pod, machine.to_string().into(), cx.now);
            }
        }
        for node in &nodes {
            if let Some(name) = self.add_node(node, cx) {
                node.pods.iter().for_each(|pod| self.bind(pod, name.clone(), cx.now));
            }
        }
        let report = |it: plan::WaitingPod| {
            let since = self.cluster.pods.get(&it.pod)?.created;
            Some(WaitingReport { pod: it.pod, since, reason: it.reason, message: it.message })
        };
        self.waiting = Arc::new(waiting.into_iter().filter_map(report).collect());
    }

    fn bind(&mut self, key: &ObjectKey, node: NodeName, now: Timestamp) {
        let Some((pod, (_, candidate))) = self.cluster.pods.get(key).zip(self.nodes.get_mut(&node)) else {
            return;
        };
        candidate.quiet_since = now;
        let bound = Pod { placement: Placement::Bound(node), ..Pod::clone(pod) };
        Arc::make_mut(&mut self.cluster).apply(bound.into());
    }

    fn add_node(&mut self, planned: &PlannedNode, cx: &Context<'_>) -> Option<NodeName> {
        let pool = cx.pool(&planned.pool)?;
        let instance_type = cx.market.catalogue.types.get(planned.types.first()?)?;
        let class = pool.class.clone().unwrap_or_default();
        let offering = Offering {
            zone: planned.zone.clone(),
            instance_type: instance_type.name.clone(),
            capacity_type: planned.capacity_type,
        };
        self.launched += 1;
        let name = NodeName::from(format!("virtual-{}", self.launched));
        self.journal.record(
            cx.now,
            Action::Launch,
            format!("{name} ({offering})"),
            planned.reason.to_string(),
        );
        let mut node_labels = pool.node_labels(&cx.market.catalogue, &offering);
        node_labels.extend(cx.node_labels(pool, &offering, &planned.custom_labels));
        node_labels.extend(
            [(labels::HOSTNAME, name.as_str()), (labels::EBS_ZONE, planned.zone.as_str())]
                .map(|(a, b)| (a.into(), b.into())),
        );
        let mut node = Node {
            name: name.clone(),
            instance: Some(name.as_str().into()),
            labels: node_labels,
            taints: pool.taints.clone(),
            ready: true,
            capacity: class.capacity(instance_type),
            allocatable: class.allocatable(instance_type),
            ..Node::default()
        };
        node.allocatable -= &daemon_overhead(&node, &self.cluster);
        let own = Arc::make_mut(&mut self.cluster);
        own.apply(node.into());
        // A virtual node is taken to run the storage drivers that real ones do.
        let drivers = cx.cluster.node_drivers.values().max_by_key(|drivers| drivers.attach_limits.len());
        own.apply(Change::NodeDrivers(name.clone(), drivers.cloned()));
        let id = MachineId::Instance(name.as_str().into());
        let candidate = ServingNode {
            machine: id.clone(),
            launched: cx.now,
            quiet_since: cx.now,
            due: None,
            tried_before: false,
            resting: false,
        };
        let machine = Machine {
            id,
            pool: pool.name.clone(),
            offering,
            subnet: planned.subnet.clone(),
            node: Some(name.clone()),
            custom_labels: planned.custom_labels.clone(),
            stage: Stage::Serving,
            planned_for: Vec::new(),
        };
        self.nodes.insert(name.clone(), (machine, candidate));
        Some(name)
    }

    fn remove_node(&mut self, name: &NodeName) {
        self.nodes.remove(name);
        let own = Arc::make_mut(&mut self.cluster);
        for pod in own.pods_on(name).cloned().collect::<Vec<_>>() {
            self.journal.evictions += 1;
            own.apply(Pod { placement: Placement::Unschedulable, ..Pod::clone(&pod) }.into());
        }
        own.apply(Change::Node(name.clone(), None));
        own.apply(Change::NodeDrivers(name.clone(), None));
    }
}

fn daemon_overhead(node: &Node, cluster: &ClusterState) -> Resources {
    let mut overhead = Resources::default();
    let view = NodeView { name: node.name.as_str(), labels: &node.labels, taints: &node.taints };
    for daemon_set in cluster.daemon_sets.values().filter(|it| view.runs_daemon(&it.spec)) {
        overhead += &daemon_set.spec.requests;
    }
    overhead
}
