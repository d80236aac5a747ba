//! Why a cluster's zones are uneven, and what the loss of one would take down. It does no I/O.
//!
//! `layout` sorts pools and nodes into groups, and `gaps` measures how far each zone of a group is behind the fullest.
//! The causes then take their parts of those gaps in turn, and the findings are ranked by what they took.

mod exposure;
mod facts;
mod finding;
mod fixes;
mod gaps;
mod layout;
mod market_causes;
mod merged_pool;
mod node_groups;
mod pod_causes;
mod pool_causes;
mod ties;
mod unchecked;
mod yaml;

use std::collections::BTreeSet;

pub use exposure::Exposure;
pub use facts::Facts;
pub use finding::{Cause, Finding, counted};
pub use fixes::wrap;
pub use layout::TOLERATED_SKEW;
use serde::{Deserialize, Serialize};
use spotlevel_core::model::{Arch, GroupName, ZoneName};

use self::{
    gaps::Gaps,
    layout::{Group, Layout},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Diagnosis {
    pub groups: Vec<GroupReport>,
    /// The most important first.
    pub findings: Vec<Finding>,
    pub exposed: Vec<Exposure>,
    pub unchecked: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupReport {
    pub group: GroupName,
    pub arch: Arch,
    /// Over the permitted zones.
    pub skew: f64,
    /// No permitted zone is far enough behind to need an explanation.
    pub level: bool,
    pub zones: Vec<ZoneReport>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ZoneReport {
    pub zone: ZoneName,
    pub vcpus: u32,
    pub nodes: usize,
    /// One of the group's pools can launch there.
    pub permitted: bool,
}

/// `unseen` says what the caller could not read.
pub fn diagnose(facts: &Facts, unseen: Vec<String>) -> Diagnosis {
    let layout = Layout::new(facts);
    let groups = layout.groups();
    let findings = groups.iter().flat_map(findings_of).chain(pod_causes::forecast(&layout));
    Diagnosis {
        findings: finding::ranked(findings),
        exposed: exposure::exposed(&layout),
        unchecked: unseen.into_iter().chain(unchecked::of(&layout, &groups)).collect(),
        groups: groups.iter().map(report).collect(),
    }
}

/// A cause that rules a zone out comes before one that only makes it less likely.
fn findings_of(group: &Group<'_>) -> Vec<Finding> {
    let mut findings = Vec::from_iter(pool_causes::spot_tie(group));
    if let Some(finding) = pool_causes::single_zone_group(group) {
        findings.push(finding);
        return findings;
    }
    let gaps = &mut Gaps::new(group);
    findings.extend(pod_causes::tied_pods(group, gaps));
    findings.extend(node_groups::lacking_zones(group, gaps));
    findings.extend(pool_causes::pool_order(group, gaps));
    findings.extend(market_causes::subnet_addresses(group, gaps));
    findings.extend(market_causes::scarce_capacity(group, gaps));
    findings.extend(pool_causes::narrow_pools(group, gaps));
    findings.extend(market_causes::price(group, gaps));
    findings.extend(pod_causes::no_zone_spread(group, gaps));
    findings.extend(pod_causes::unexplained(group, gaps, &findings));
    findings.extend(pool_causes::zones_left_out(group, gaps));
    findings
}

fn report(group: &Group<'_>) -> GroupReport {
    let loads = || group.permitted.iter().map(|zone| group.vcpus_in(zone));
    let gap = loads().max().unwrap_or(0) - loads().min().unwrap_or(0);
    let used = group.nodes.keys().chain(&group.layout.used_zones);
    let zones: BTreeSet<_> = used.chain(&group.permitted).cloned().chain(group.left_out()).collect();
    let describe = |zone: ZoneName| ZoneReport {
        vcpus: group.vcpus_in(&zone),
        nodes: group.nodes_in(&zone).len(),
        permitted: group.permitted.contains(&zone),
        zone,
    };
    GroupReport {
        group: group.name.clone(),
        arch: group.arch,
        skew: f64::from(gap) / f64::from(loads().sum::<u32>().max(1)),
        level: !group.is_wide_gap(gap),
        zones: zones.into_iter().map(describe).collect(),
    }
}
