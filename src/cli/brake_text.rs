//! A brake in words, the same for every command.

use jiff::Timestamp;
use spotlevel_core::model::{Brake, BrakeKind, Pause, duration};

/// Its end and its reason, to follow what it stops.
pub fn terms(brake: &Brake, now: Timestamp) -> String {
    // Rounded up, so that a brake set for an hour does not at once show 59m 59s.
    let left = |end| duration::format(duration::between(now, end) + std::time::Duration::from_millis(999));
    let until = brake.until.map(|end| format!(" for another {}, until {end:.0}", left(end)));
    let reason = brake.reason.as_ref().map(|reason| format!(", with the reason \"{reason}\""));
    until.into_iter().chain(reason).collect()
}

/// The command that releases it.
pub fn undo(brake: &Brake) -> String {
    let what = match &brake.kind {
        BrakeKind::ExcludeZone { zone } => format!(" --zone {zone}"),
        BrakeKind::Retire if brake.pool.is_none() => " --retirement".to_owned(),
        BrakeKind::Retire | BrakeKind::Pause { .. } => String::new(),
    };
    let pool = brake.pool.as_ref().map(|pool| format!(" --pool {pool}")).unwrap_or_default();
    format!("spotlevel resume{what}{pool}")
}

pub fn in_pool(brake: &Brake) -> String {
    brake.pool.as_ref().map(|pool| format!(" in pool {pool}")).unwrap_or_default()
}

pub fn describe(brake: &Brake, now: Timestamp) -> String {
    let (pool, terms) = (in_pool(brake), terms(brake, now));
    let state = match (&brake.kind, &brake.pool) {
        (BrakeKind::Pause { scope: Pause::Disruption }, _) => {
            format!("Disruption is paused{pool}{terms}: no node is removed by choice")
        }
        (BrakeKind::Pause { scope: Pause::All }, None) => {
            format!(
                "Everything is paused{terms}: spotlevel launches, steers, probes, drains and ends nothing"
            )
        }
        (BrakeKind::Pause { scope: Pause::All }, Some(_)) => {
            format!(
                "Everything is paused{pool}{terms}: spotlevel launches, steers, drains and ends none of its nodes"
            )
        }
        (BrakeKind::ExcludeZone { zone }, _) => format!("Zone {zone} is excluded{pool}{terms}"),
        (BrakeKind::Retire, None) => format!("Every pool is retiring{terms}"),
        (BrakeKind::Retire, Some(pool)) => format!("Pool {pool} is retiring{terms}"),
    };
    format!("{state} (undo: {})", undo(brake))
}
