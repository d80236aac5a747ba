//! The permissions part of `spotlevel check --live`.

use itertools::Itertools;
use serde::Serialize;
use spotlevel_config::Config;
use spotlevel_core::model::RegionName;
use spotlevel_engine::cloud::{Finding, Verdict};
use spotlevel_k8s as k8s;

use crate::{
    aws,
    outcome::{self, Failure, Outcome},
};

#[derive(Serialize)]
pub struct Preflight {
    /// Every one that was tried in AWS, then the Kubernetes rights that are missing.
    permissions: Vec<Finding>,
}

impl Preflight {
    pub async fn run(config: &Config, region: &RegionName, dry_run: bool) -> Result<Self, Failure> {
        let mut findings = aws::permissions(region, config, dry_run).await?;
        if config.settings.needs_cluster() {
            findings.extend(kubernetes_findings(config, dry_run).await);
        }
        Ok(Self { permissions: findings })
    }

    pub fn table(&self) -> String {
        let row = |it: &Finding| {
            let optional = if it.required { "" } else { " (optional)" };
            vec![it.permission.clone(), format!("{}{optional}", it.needed_for), it.verdict.to_string()]
        };
        outcome::table(&["PERMISSION", "NEEDED FOR", "VERDICT"], self.permissions.iter().map(row))
    }

    /// Fails if anything required is missing or broken, and warns of all else that is not plainly allowed.
    pub fn conclude(&self) -> Outcome {
        let doubts = self.permissions.iter().filter(|it| it.verdict != Verdict::Allowed);
        let (blocking, tolerable): (Vec<_>, Vec<_>) =
            doubts.partition(|it| it.required && it.verdict > Verdict::Unproven);
        outcome::warn(&tolerable.into_iter().map(describe).collect_vec());
        if blocking.is_empty() {
            return Ok(());
        }
        let mut lines = blocking.iter().map(|it| describe(it)).collect_vec();
        if blocking.iter().any(|it| it.verdict == Verdict::Missing) {
            lines.push(
                "fix: grant what is missing; deploy/cloudformation.yaml has the IAM policy of each mode, and the \
                 Helm chart has the Kubernetes roles"
                    .to_owned(),
            );
        }
        Err(Failure::Runtime(format!(
            "the daemon could not do what this config asks\n  {}",
            lines.join("\n  ")
        )))
    }
}

async fn kubernetes_findings(config: &Config, dry_run: bool) -> Vec<Finding> {
    let finding = |permission: String, verdict, detail| Finding {
        permission,
        needed_for: "Kubernetes",
        required: true,
        verdict,
        detail,
    };
    let every_right = || "every right".to_owned();
    match k8s::missing_rights(config, dry_run).await {
        Ok(missing) if missing.is_empty() => vec![finding(every_right(), Verdict::Allowed, None)],
        Ok(missing) => missing.iter().map(|it| finding(it.to_string(), Verdict::Missing, None)).collect(),
        Err(error) => vec![finding(every_right(), Verdict::Failed, Some(error.to_string()))],
    }
}

fn describe(it: &Finding) -> String {
    let detail = it.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
    format!("{}: {}, for {}{detail}", it.verdict, it.permission, it.needed_for)
}
