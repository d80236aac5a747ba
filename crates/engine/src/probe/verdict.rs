//! What one round of probes comes to, in plain words.

use std::collections::BTreeMap;

use itertools::Itertools;
use spotlevel_core::model::{Arch, FailureReason, ProfileName, ZoneName};

use super::{CapacityReport, ProfileRow};

/// Scores wobble by a point or two with no change in capacity.
const CLEAR_GAP: u8 = 3;
const LOW: u8 = 3;

/// A sentence for each finding, and at least one. `left_out` has the zones that the pools do not use.
pub fn verdict(report: &CapacityReport, left_out: &[ProfileRow]) -> Vec<String> {
    let findings = Arch::ALL.iter().flat_map(|&arch| {
        let left_out = scores(left_out, arch);
        let of_pools = [by_launches(report, arch), by_scores(report, arch, !left_out.is_empty())];
        of_pools.into_iter().flatten().chain(by_left_out(&scores(&report.zones, arch), &left_out, arch))
    });
    let findings = findings.collect_vec();
    if !findings.is_empty() {
        return findings;
    }
    let is_comparable = |arch: &Arch| {
        scores(&report.zones, *arch).values().any(|zones| zones.len() > 1)
            || deliveries(report, *arch).len() > 1
    };
    let sentence = if Arch::ALL.iter().any(is_comparable) {
        "No clear difference: capacity does not explain an imbalance."
    } else {
        "No verdict: fewer than two zones have a score or a launch result."
    };
    vec![sentence.to_owned()]
}

fn title(arch: Arch) -> String {
    arch.as_str().to_uppercase()
}

type Scores<'a> = BTreeMap<&'a ProfileName, Vec<(u8, &'a ZoneName)>>;

fn scores(rows: &[ProfileRow], arch: Arch) -> Scores<'_> {
    let mut by_profile: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for row in rows.iter().filter(|row| row.arch == arch) {
        by_profile.entry(&row.profile).or_default().extend(row.score.map(|score| (score, &row.zone)));
    }
    by_profile
}

fn by_scores(report: &CapacityReport, arch: Arch, has_other_zones: bool) -> Option<String> {
    let by_profile = scores(&report.zones, arch);
    let ranges = by_profile
        .iter()
        .filter_map(|(profile, zones)| Some((profile, zones.iter().minmax().into_option()?)));
    let ranges = ranges.collect_vec();
    let clear = ranges.iter().filter(|(_, (worst, best))| best.0 - worst.0 >= CLEAR_GAP).collect_vec();
    let Some((profile, (worst, best))) = clear.iter().max_by_key(|(_, (worst, best))| best.0 - worst.0)
    else {
        let highest = ranges.iter().map(|(_, (_, best))| best.0).max().filter(|highest| *highest <= LOW)?;
        let zones = if has_other_zones { "the pools' zones" } else { "every zone" };
        return Some(format!(
            "{} Spot is scarce in {zones} at this scale ({highest} at best), with no clear difference between them.",
            title(arch)
        ));
    };
    let scope = if clear.len() < ranges.len() { format!(", for {profile}") } else { String::new() };
    Some(format!(
        "{} Spot is scarcer in {} ({}) than in {} ({}){scope}.",
        title(arch),
        worst.1,
        worst.0,
        best.1,
        best.0
    ))
}

/// A sentence for each zone that is left out, and clearly better than one that is used.
fn by_left_out(used: &Scores, left_out: &Scores, arch: Arch) -> Vec<String> {
    let pairs =
        left_out.iter().filter_map(|(profile, zones)| Some((zones, *used.get(profile)?.iter().min()?)));
    let pairs = pairs.flat_map(|(zones, worst)| zones.iter().map(move |other| (*other, worst)));
    pairs
        .filter(|(other, worst)| other.0 >= worst.0 + CLEAR_GAP)
        .sorted_by_key(|(other, worst)| (worst.0 + 10 - other.0, other.1))
        .unique_by(|(other, _)| other.1)
        .map(|((score, zone), (least, worst))| {
            format!(
                "{zone}, which the pools leave out, scores {score} for {} Spot, against {least} in {worst}; consider adding it.",
                title(arch)
            )
        })
        .collect()
}

/// Whether it holds a score, or a launch result that says something about capacity.
pub fn has_measured(report: &CapacityReport, left_out: &[ProfileRow]) -> bool {
    report.zones.iter().chain(left_out).any(|row| row.score.is_some())
        || Arch::ALL.iter().any(|arch| !deliveries(report, *arch).is_empty())
}

/// Whether each zone launched anything, among those whose probes said something about capacity.
fn deliveries(report: &CapacityReport, arch: Arch) -> BTreeMap<&ZoneName, bool> {
    let mut zones = BTreeMap::new();
    for row in report.offerings.iter().filter(|row| row.arch == arch) {
        let failures = || row.failures.values().flatten();
        let launched = row.attempts.values().sum::<u64>() > failures().map(|(_, count)| count).sum()
            || report.recent_probes.iter().any(|probe| probe.offering == row.offering && probe.launched > 0);
        if launched || failures().any(|(reason, _)| *reason == FailureReason::Capacity) {
            *zones.entry(&row.offering.zone).or_default() |= launched;
        }
    }
    zones
}

fn by_launches(report: &CapacityReport, arch: Arch) -> Option<String> {
    let zones = deliveries(report, arch);
    let list = |delivered| zones.iter().filter(|(_, it)| **it == delivered).map(|(zone, _)| zone).join(", ");
    match (list(false), list(true)) {
        (dry, _) if dry.is_empty() => None,
        (dry, rest) if rest.is_empty() => {
            Some(format!("No {} Spot launch found capacity in {dry}.", title(arch)))
        }
        (dry, rest) => {
            Some(format!("{} Spot launches found no capacity in {dry}, but did in {rest}.", title(arch)))
        }
    }
}
