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
    permissions: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    finding: Finding,
    /// Only for one of `probes.regions`.
    #[serde(skip_serializing_if = "Option::is_none")]
    region: Option<RegionName>,
}

impl Row {
    fn at_home(finding: Finding) -> Self {
        Self { finding, region: None }
    }

    fn permission(&self) -> String {
        let place = self.region.as_ref().map(|region| format!(" in {region}")).unwrap_or_default();
        format!("{}{place}", self.finding.permission)
    }
}

impl Preflight {
    pub async fn run(config: &Config, region: &RegionName, dry_run: bool) -> Result<Self, Failure> {
        let mut findings =
            aws::permissions(region, config, dry_run).await?.into_iter().map(Row::at_home).collect_vec();
        let others =
            config.other_regions(region).into_iter().map(|other| other_region_rows(other, config, dry_run));
        findings.extend(futures::future::join_all(others).await.into_iter().flatten());
        if config.settings.needs_cluster() {
            findings.extend(kubernetes_findings(config, dry_run).await.into_iter().map(Row::at_home));
        }
        Ok(Self { permissions: findings })
    }

    pub fn table(&self) -> String {
        let row = |row @ Row { finding: it, .. }: &Row| {
            let optional = if it.required { "" } else { " (optional)" };
            vec![row.permission(), format!("{}{optional}", it.needed_for), it.verdict.to_string()]
        };
        outcome::table(&["PERMISSION", "NEEDED FOR", "VERDICT"], self.permissions.iter().map(row))
    }

    /// Fails if anything required is missing or broken, and warns of all else that is not plainly allowed.
    pub fn conclude(&self) -> Outcome {
        let doubts = self.permissions.iter().filter(|it| it.finding.verdict != Verdict::Allowed);
        let (blocking, tolerable): (Vec<_>, Vec<_>) =
            doubts.partition(|it| it.finding.required && it.finding.verdict > Verdict::Unproven);
        outcome::warn(&tolerable.into_iter().map(describe).collect_vec());
        if blocking.is_empty() {
            return Ok(());
        }
        let mut lines = blocking.iter().map(|it| describe(it)).collect_vec();
        if blocking.iter().any(|it| it.finding.verdict == Verdict::Missing) {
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

async fn other_region_rows(region: RegionName, config: &Config, dry_run: bool) -> Vec<Row> {
    let findings = aws::permissions_in_other_region(&region, config, dry_run).await.unwrap_or_else(|error| {
        let (permission, detail) = ("every call".to_owned(), Some(error.to_string()));
        vec![Finding {
            permission,
            needed_for: "probes.regions",
            required: true,
            verdict: Verdict::Failed,
            detail,
        }]
    });
    findings.into_iter().map(|finding| Row { finding, region: Some(region.clone()) }).collect()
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
        Ok(missing) => (missing.iter())
            .map(|right| {
                let found = finding(right.to_string(), Verdict::Missing, None);
                match right.optional_for() {
                    Some(needed_for) => Finding { needed_for, required: false, ..found },
                    None => found,
                }
            })
            .collect(),
        Err(error) => vec![finding(every_right(), Verdict::Failed, Some(error.to_string()))],
    }
}

fn describe(row @ Row { finding: it, .. }: &Row) -> String {
    let detail = it.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
    format!("{}: {}, for {}{detail}", it.verdict, row.permission(), it.needed_for)
}
