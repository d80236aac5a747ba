//! When a NodePool's nodes may be removed.

use std::time::Duration;

use croner::parser::{CronParser, Seconds};
use itertools::Itertools;
use spotlevel_core::model::{Allowance, Budget, Consolidation, Disruption, Window, duration};

use super::version::Version;
use crate::{
    error::{Problem, suggestion},
    limits::MOST_OF_ANYTHING,
    unhonoured,
    yaml::Field,
};

/// `node` is the pool's `spec.template.spec`.
pub fn disruption(field: &Field<'_>, node: &Field<'_>, version: Version) -> Result<Disruption, Problem> {
    let usual = Disruption::default();
    let (v1_expiry, v1beta1_expiry) = (node.get("expireAfter"), field.get("expireAfter"));
    if version == Version::V1 && v1beta1_expiry.is_given() {
        v1beta1_expiry
            .warn("v1 has this under spec.template.spec; it is used here only if it is not given there");
    }
    let budgets = field.get("budgets");
    Ok(Disruption {
        spares_local_storage: false,
        consolidation: consolidation(&field.get("consolidationPolicy"))?.unwrap_or(usual.consolidation),
        consolidate_after: field
            .get("consolidateAfter")
            .read(unless_never)?
            .unwrap_or(usual.consolidate_after),
        expire_after: v1_expiry.or(v1beta1_expiry).read(unless_never)?.unwrap_or(usual.expire_after),
        termination_grace_period: node.get("terminationGracePeriod").read(duration::parse)?,
        budgets: match budgets.items()?.as_slice() {
            [] => usual.budgets,
            items => items.iter().map(budget).collect::<Result<_, _>>()?,
        },
    })
}

fn consolidation(field: &Field<'_>) -> Result<Option<Consolidation>, Problem> {
    field.read(|policy| match policy {
        "WhenUnderutilized" => Ok(Consolidation::WhenEmptyOrUnderutilized),
        "Balanced" => {
            field.not_honoured(&unhonoured::BALANCED);
            Ok(Consolidation::WhenEmptyOrUnderutilized)
        }
        _ => policy.parse().map_err(|_| {
            format!(
                "unknown value `{policy}`; {}",
                suggestion(policy, &["WhenEmpty", "WhenEmptyOrUnderutilized"])
            )
        }),
    })
}

fn unless_never(text: &str) -> Result<Option<Duration>, String> {
    if text == "Never" {
        Ok(None)
    } else {
        duration::parse(text).map(Some).map_err(|it| format!("{it}, or Never"))
    }
}

fn budget(item: &Field<'_>) -> Result<Budget, Problem> {
    let window = match (item.get("schedule").read(schedule)?, item.get("duration").read(duration::parse)?) {
        (Some(schedule), Some(duration)) => Some(Window { schedule, duration }),
        (None, None) => None,
        _ => return Err(item.error("schedule and duration go together; give both or neither")),
    };
    Ok(Budget {
        nodes: item.get("nodes").read(allowance)?.unwrap_or(Allowance::Percent(10)),
        reasons: item.get("reasons").or_default()?,
        window,
    })
}

fn allowance(text: &str) -> Result<Allowance, String> {
    match text.strip_suffix('%') {
        Some(percent) => percent.parse().ok().filter(|it| *it <= 100).map(Allowance::Percent),
        None => text.parse().ok().filter(|it| *it <= MOST_OF_ANYTHING).map(Allowance::Nodes),
    }
    .ok_or_else(|| {
        format!("`{text}` is not a number of nodes; write it like 3 or 10%, up to {MOST_OF_ANYTHING} or 100%")
    })
}

fn schedule(text: &str) -> Result<croner::Cron, String> {
    let parser = CronParser::builder().seconds(Seconds::Disallowed).sloppy_ranges(true).build();
    parser.parse(&in_croners_words(text)).map_err(|error| {
        format!(
            "`{text}` is not a schedule ({error}); write five cron fields in UTC, as in \"0 9 * * mon-fri\""
        )
    })
}

/// Karpenter's cron library takes `?` and `*/1` for `*` in any field, and its week ends at 6 and not 7.
fn in_croners_words(schedule: &str) -> String {
    const WEEKDAY: usize = 4;
    let field = |(nth, field): (usize, &str)| {
        let items = field.split(',').filter(|item| !item.is_empty());
        if items.clone().any(|item| ["*", "*/1"].contains(&item)) {
            return "*".to_owned();
        }
        let bounded = |item: &str| match item.split_once('/') {
            Some((day, step)) if nth == WEEKDAY && !day.contains(['*', '-']) => format!("{day}-6/{step}"),
            _ => item.to_owned(),
        };
        items.map(bounded).join(",")
    };
    schedule
        .replace('?', "*")
        .replace("@midnight", "@daily")
        .split_whitespace()
        .enumerate()
        .map(field)
        .join(" ")
}
