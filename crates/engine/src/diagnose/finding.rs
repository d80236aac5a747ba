//! One cause of uneven zones, with its evidence and its fix.

use std::{cmp::Reverse, fmt::Display};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use spotlevel_core::named_enum;

const MOST_NAMED: usize = 4;

named_enum! {
    /// Findings that explain equally much are listed in this order.
    pub enum Cause {
        PoolOrder = "pool-order",
        SingleZonePool = "single-zone-pool",
        ZoneLeftOut = "zone-left-out",
        SubnetAddresses = "subnet-addresses",
        ScarceCapacity = "scarce-capacity",
        ZonalVolumes = "zonal-volumes",
        PinnedPods = "pinned-pods",
        Price = "price",
        NoZoneSpread = "no-zone-spread",
        Unexplained = "unexplained",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub cause: Cause,
    pub message: String,
    /// YAML or shell commands. Its prose is in comments, so that all of it can be pasted.
    pub fix: String,
    /// Its part of the gap between the fullest zone and the emptiest. It is 0 for what is yet to happen.
    pub explained_vcpus: u32,
}

impl Cause {
    pub(super) fn found(self, vcpus: f64, message: String, fix: String) -> Finding {
        Finding { cause: self, message, fix, explained_vcpus: vcpus.round() as u32 }
    }
}

/// Findings with one cause and one fix, as for two architectures of the same pools, become one.
pub fn ranked(findings: impl Iterator<Item = Finding>) -> Vec<Finding> {
    let mut merged: Vec<Finding> = Vec::new();
    for finding in findings {
        let Some(known) = merged.iter_mut().find(|it| it.cause == finding.cause && it.fix == finding.fix)
        else {
            merged.push(finding);
            continue;
        };
        known.explained_vcpus += finding.explained_vcpus;
        for sentence in finding.message.split_inclusive(". ").map(str::trim_end) {
            if !known.message.contains(sentence) {
                known.message += &format!(" {sentence}");
            }
        }
    }
    merged.sort_by_key(|it| (Reverse(it.explained_vcpus), it.cause));
    merged
}

/// `a, b and c`, with a count in place of the end of a long list.
pub fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter().map(|it| it.to_string()).unique().collect_vec();
    if items.len() > MOST_NAMED + 1 {
        let rest = items.split_off(MOST_NAMED);
        items.push(format!("{} more", rest.len()));
    }
    match items.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
