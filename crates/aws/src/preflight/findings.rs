//! What each kind of harmless call proves about a permission.

use std::collections::BTreeMap;

use spotlevel_core::model::FailureReason;
use spotlevel_engine::cloud::{CloudError, CloudResult, Finding, Verdict};

use crate::error::During;

pub const OBSERVING: &str = "observing";
pub const LAUNCHING: &str = "launching";
pub const PROVISIONING: &str = "provisioning";

/// The worst for each IAM action.
#[derive(Default)]
pub struct Findings(BTreeMap<&'static str, Finding>);

impl Findings {
    pub fn of(&mut self, needed_for: &'static str) -> Need<'_> {
        Need { findings: self, needed_for, required: true }
    }

    pub fn optional(&mut self, needed_for: &'static str) -> Need<'_> {
        Need { findings: self, needed_for, required: false }
    }

    pub fn into_list(self) -> Vec<Finding> {
        self.0.into_values().collect()
    }
}

/// A finding that waits for its verdict.
pub struct Need<'a> {
    findings: &'a mut Findings,
    needed_for: &'static str,
    required: bool,
}

impl Need<'_> {
    pub fn record(self, action: &'static str, verdict: Verdict, detail: Option<String>) {
        let Self { findings, needed_for, required } = self;
        let finding = Finding { permission: action.to_owned(), needed_for, required, verdict, detail };
        if findings.0.get(action).is_none_or(|known| (known.verdict, known.required) < (verdict, required)) {
            findings.0.insert(action, finding);
        }
    }

    pub fn allowed(self, action: &'static str) {
        self.record(action, Verdict::Allowed, None);
    }

    pub fn failed(self, error: &CloudError) {
        match error.is_denied() {
            true => self.record(error.action, Verdict::Missing, Some(error.message.clone())),
            false => self.record(error.action, Verdict::Failed, Some(error.with_fix())),
        };
    }

    /// The very call that the daemon makes.
    pub fn read<T>(self, action: &'static str, outcome: CloudResult<T>) -> Option<T> {
        match &outcome {
            Ok(_) => self.allowed(action),
            Err(error) => self.failed(error),
        }
        outcome.ok()
    }

    pub fn dry_run<T>(self, outcome: impl During<T>, action: &'static str) {
        let (verdict, detail) = judge_dry_run(outcome.during(action));
        self.record(action, verdict, detail)
    }

    /// A dry run on a resource. If that is made up, a policy scoped by tag rightly denies it.
    pub fn dry_run_on<T>(self, is_real: bool, outcome: impl During<T>, action: &'static str) {
        match judge_dry_run(outcome.during(action)) {
            (Verdict::Missing, _) if !is_real => {
                let why =
                    "denied on a made-up ID, as a tag-scoped policy also would; check again after a launch";
                self.record(action, Verdict::Unproven, Some(why.to_owned()))
            }
            (verdict, detail) => self.record(action, verdict, detail),
        }
    }

    /// For an action with no dry run: a request that AWS must refuse, either as denied or as invalid.
    pub fn invalid_request<T>(self, outcome: impl During<T>, action: &'static str) {
        match outcome.during(action) {
            Err(error)
                if matches!(error.reason, FailureReason::Auth | FailureReason::Server)
                    || error.is_unknown_queue() =>
            {
                self.failed(&error)
            }
            _ => {
                self.record(action, Verdict::Unproven, Some("not denied, but it has no dry run".to_owned()));
            }
        }
    }
}

/// EC2 reports a dry run's success as an error too.
pub fn judge_dry_run<T>(outcome: CloudResult<T>) -> (Verdict, Option<String>) {
    match outcome {
        Err(error) if error.is_denied() => (Verdict::Missing, Some(error.message)),
        Err(error) if error.code != "DryRunOperation" => {
            (Verdict::Unproven, Some(format!("{}: {}", error.code, error.message)))
        }
        _ => (Verdict::Allowed, None),
    }
}
