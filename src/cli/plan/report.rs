//! A plan as JSON and as text.

use itertools::Itertools;
use serde::Serialize;
use spotlevel_core::{
    model::{Arch, CapacityType, ObjectKey, Offering, PoolName, RegionName, TypeName, UsdPerHour, ZoneName},
    plan::{self, Balance, Machine, MachineId, Plan, PlannedNode, Snapshot, Stage, WaitReason, WaitingPod},
};

use super::outage::Loss;
use crate::cli::outcome;

/// Later nodes' reasons mostly repeat these.
const MOST_REASONS_SHOWN: usize = 6;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    region: RegionName,
    prices_modelled: bool,
    #[serde(flatten)]
    loss: Loss,
    nodes: Vec<NewNode>,
    unschedulable: Vec<Unschedulable>,
    pods_on_existing_nodes: usize,
    /// Once the new nodes are up.
    balance: Vec<Balance>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct NewNode {
    pool: PoolName,
    zone: ZoneName,
    arch: Arch,
    instance_type: TypeName,
    /// What EC2 may launch in its place.
    alternative_types: Vec<TypeName>,
    capacity_type: CapacityType,
    vcpus: u32,
    usd_per_hour: UsdPerHour,
    pods: Vec<ObjectKey>,
    reason: String,
}

#[derive(Serialize)]
struct Unschedulable {
    pod: ObjectKey,
    reason: WaitReason,
    message: String,
}

impl Report {
    pub fn new(plan: Plan, mut snapshot: Snapshot, loss: Loss, warnings: Vec<String>) -> Self {
        let mut nodes = Vec::new();
        for (nth, node) in (0..).zip(plan.nodes) {
            let PlannedNode {
                pool,
                zone,
                arch,
                capacity_type,
                vcpus,
                types,
                custom_labels,
                pods,
                reason,
                subnet,
                ..
            } = node;
            let Some((first, others)) = types.split_first() else { continue };
            let offering = Offering { zone: zone.clone(), instance_type: first.clone(), capacity_type };
            nodes.push(NewNode {
                pool: pool.clone(),
                zone,
                arch,
                instance_type: first.clone(),
                alternative_types: others.to_vec(),
                capacity_type,
                vcpus,
                usd_per_hour: snapshot.market.price_or_estimate(&offering),
                pods,
                reason: reason.to_string(),
            });
            let id = MachineId::Intended("plan".into(), nth);
            snapshot.machines.push(Machine {
                id,
                pool,
                offering,
                subnet,
                node: None,
                custom_labels,
                stage: Stage::Starting,
                planned_for: Vec::new(),
            });
        }
        let stuck = plan.waiting.into_iter();
        Self {
            region: snapshot.market.catalogue.region.clone(),
            prices_modelled: snapshot.market.modelled,
            loss,
            nodes,
            unschedulable: stuck
                .map(|WaitingPod { pod, reason, message, .. }| Unschedulable { pod, reason, message })
                .collect(),
            pods_on_existing_nodes: plan.expected.len(),
            balance: plan::balances(&snapshot),
            warnings,
        }
    }

    pub fn to_text(&self) -> String {
        let sections = [
            self.loss(),
            self.node_table(),
            self.reasons(),
            self.balance_table(),
            self.waiting(),
            self.summary(),
        ];
        sections.iter().filter(|section| !section.is_empty()).join("\n\n")
    }

    fn loss(&self) -> String {
        match (self.loss.lost_nodes.len(), self.loss.displaced_pods.len()) {
            (0, _) => String::new(),
            (nodes, pods) => {
                format!("Nodes lost in the outage: {nodes}. Their pods that need another node: {pods}.")
            }
        }
    }

    fn node_table(&self) -> String {
        if self.nodes.is_empty() {
            return String::new();
        }
        let rows = (1..).zip(&self.nodes).map(|(nth, node): (u32, _)| {
            vec![
                nth.to_string(),
                node.pool.to_string(),
                node.zone.to_string(),
                node.instance_type.to_string(),
                node.arch.to_string(),
                node.capacity_type.to_string(),
                node.vcpus.to_string(),
                node.pods.len().to_string(),
                node.usd_per_hour.to_string(),
            ]
        });
        outcome::table(&["NODE", "POOL", "ZONE", "TYPE", "ARCH", "CAPACITY", "VCPUS", "PODS", "PRICE"], rows)
    }

    fn reasons(&self) -> String {
        let told = (1..=MOST_REASONS_SHOWN)
            .zip(&self.nodes)
            .map(|(nth, node)| format!("Node {nth}: {}", node.reason));
        let rest = (self.nodes.len() > MOST_REASONS_SHOWN)
            .then(|| "Pass -o json for every node's reason.".to_owned());
        told.chain(rest).join("\n")
    }

    fn balance_table(&self) -> String {
        let used = self
            .balance
            .iter()
            .filter(|it| it.zones.values().any(|load| load.own_vcpus + load.other_vcpus > 0));
        let rows = used.map(|it| {
            let zones =
                it.zones.iter().map(|(zone, load)| format!("{zone}={}", load.own_vcpus + load.other_vcpus));
            vec![
                it.group.to_string(),
                it.arch.to_string(),
                format!("{:.2}", it.skew),
                zones.format(" ").to_string(),
            ]
        });
        let rows = rows.collect_vec();
        if rows.is_empty() {
            String::new()
        } else {
            outcome::table(&["GROUP", "ARCH", "SKEW", "VCPUS AFTERWARDS"], rows)
        }
    }

    /// Replicas wait for one reason, which is told once.
    fn waiting(&self) -> String {
        let alike = self.unschedulable.chunk_by(|a, b| a.message == b.message).map(|pods| {
            let others = if pods.len() > 1 { format!(" and {} more", pods.len() - 1) } else { String::new() };
            format!("Unschedulable ({}): {}{others}: {}", pods[0].reason, pods[0].pod, pods[0].message)
        });
        alike.format("\n").to_string()
    }

    fn summary(&self) -> String {
        let pods: usize = self.nodes.iter().map(|node| node.pods.len()).sum();
        let price = UsdPerHour(self.nodes.iter().fold(0.0, |sum, node| sum + node.usd_per_hour.0));
        let mut text = format!(
            "New nodes in {}: {}, at {price}. Pods: {pods} on new nodes, {} on existing nodes, {} unschedulable.",
            self.region,
            self.nodes.len(),
            self.pods_on_existing_nodes,
            self.unschedulable.len(),
        );
        if self.prices_modelled {
            text += "\nPrices are modelled, not AWS's, and all zones are taken to have Spot capacity alike. Pass --live for real ones.";
        }
        text
    }
}
