//! Metrics about steering Karpenter's NodeClaims.

use spotlevel_core::{model::FailureReason, plan::steer::Outcome};
use spotlevel_engine::status::SteeringReport;

use super::exposition::{Exposition, flag};

pub fn export(out: &mut Exposition, report: Option<&SteeringReport>) {
    out.value(
        "spotlevel_steer_active",
        "1 while claims are decided on, and 0 while they pass unchanged because the view of the cluster is not current.",
        report.map(|it| flag(it.active)),
    );
    out.counter(
        "spotlevel_steer_reviews_total",
        "New NodeClaims that the webhook has answered for. With any outcome but `steered`, the claim passed unchanged.",
        ["outcome"],
        report.iter().flat_map(|report| {
            Outcome::ALL.iter().map(|it| ([it.as_str()], report.reviews.get(it).copied().unwrap_or(0)))
        }),
    );
    out.counter(
        "spotlevel_steer_claims_total",
        "NodeClaims that were steered to the zone, or in a dry run would have been.",
        ["pool", "zone"],
        report.iter().flat_map(|it| &it.steered).map(|it| ([it.pool.as_str(), it.zone.as_str()], it.claims)),
    );
    out.counter(
        "spotlevel_steer_missed_claims_total",
        "NodeClaims that were created without the webhook's answer.",
        [],
        report.map(|it| ([], it.missed)),
    );
    out.counter(
        "spotlevel_steer_failed_claims_total",
        "NodeClaims for which Karpenter reported a capacity error, by the cause that its text names.",
        ["reason"],
        report.iter().flat_map(|report| {
            FailureReason::ALL.iter().map(|it| ([it.as_str()], report.failures.get(it).copied().unwrap_or(0)))
        }),
    );
    out.counter(
        "spotlevel_steer_marks_total",
        "NodeClaims that were marked as drifted, to level the zones.",
        [],
        report.map(|it| ([], it.marks)),
    );
}
