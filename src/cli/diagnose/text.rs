//! A diagnosis for a terminal.

use itertools::Itertools;
use spotlevel_engine::diagnose::{Diagnosis, Exposure, Finding, GroupReport, TOLERATED_SKEW, counted, wrap};

use crate::{cli::ask::printable, outcome::table};

const BAR_WIDTH: u32 = 30;
const TEXT_WIDTH: usize = 100;
const MOST_EXPOSED: usize = 15;

pub fn describe(diagnosis: &Diagnosis, live: bool) -> String {
    let Diagnosis { groups, findings, exposed, unchecked } = diagnosis;
    let mut parts = groups.iter().map(bars).collect_vec();
    parts.extend(findings.iter().zip(1..).map(|(finding, number)| cause(finding, number)));
    parts.extend(
        findings
            .is_empty()
            .then(|| "No finding: nothing that was checked makes the zones uneven.".to_owned()),
    );
    parts.extend((!exposed.is_empty()).then(|| exposure(exposed)));
    if !unchecked.is_empty() {
        let notes =
            unchecked.iter().map(|note| format!("  - {}", wrap(note, TEXT_WIDTH).join("\n    "))).join("\n");
        let hint = if live { "" } else { " (--live adds what AWS knows)" };
        parts.push(format!("Not checked{hint}:\n{notes}"));
    }
    printable(&parts.join("\n\n"))
}

fn bars(group: &GroupReport) -> String {
    let title = format!("Group {}, {}", group.group, group.arch);
    let permitted = group.zones.iter().filter(|it| it.permitted).map(|it| &it.zone).collect_vec();
    let most = group.zones.iter().map(|it| it.vcpus).max().unwrap_or(0);
    if most == 0 {
        return format!("{title}: no node yet; its pools can launch in {}", permitted.iter().join(", "));
    }
    let verdict = match permitted[..] {
        [zone] => format!("kept to {zone}"),
        _ if !group.level => format!("uneven, skew {:.2}", group.skew),
        _ if group.skew > TOLERATED_SKEW => format!("within two nodes of level, skew {:.2}", group.skew),
        _ => format!("level, skew {:.2}", group.skew),
    };
    let name_width = group.zones.iter().map(|it| it.zone.as_str().len()).max().unwrap_or(0);
    let (digits, bar_width) = (most.to_string().len(), BAR_WIDTH as usize);
    let mut rows = group.zones.iter().map(|it| {
        let bar = "█".repeat((u64::from(it.vcpus) * u64::from(BAR_WIDTH)).div_ceil(most.into()) as usize);
        let note = if it.permitted { "" } else { " (no pool launches here)" };
        format!(
            "  {:name_width$}  {bar:░<bar_width$}  {:digits$} vCPUs, {}{note}",
            it.zone,
            it.vcpus,
            counted(it.nodes, "node")
        )
    });
    format!("{title}: {verdict}\n{}", rows.join("\n"))
}

fn cause(finding: &Finding, number: usize) -> String {
    let part = match finding.explained_vcpus {
        0 => String::new(),
        vcpus => format!(" (explains {vcpus} vCPUs of the gap)"),
    };
    let message = wrap(&finding.message, TEXT_WIDTH).join("\n   ");
    format!(
        "{number}. {}{part}\n   {message}\n\n   Fix:\n     {}",
        finding.cause,
        finding.fix.lines().join("\n     ")
    )
}

fn exposure(exposed: &[Exposure]) -> String {
    let rows = exposed.iter().take(MOST_EXPOSED).map(|it| {
        let there = (it.share * it.pods as f64).round();
        let restarts = if it.tied { "no, tied to the zone" } else { "yes, given room" };
        vec![
            it.workload.to_string(),
            it.kind.clone(),
            it.zone.to_string(),
            format!("{there} of {}", it.pods),
            restarts.to_owned(),
        ]
    });
    let table = table(&["WORKLOAD", "KIND", "ZONE", "PODS THERE", "RESTARTS ELSEWHERE"], rows);
    let more = exposed.len().checked_sub(MOST_EXPOSED).filter(|more| *more > 0);
    let lines = table
        .lines()
        .map(str::to_owned)
        .chain(more.map(|more| format!("and {more} more, which -o json lists")));
    format!("The loss of one zone would take down:\n  {}", lines.collect_vec().join("\n  "))
}
