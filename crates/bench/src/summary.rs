//! The part of a report that planning needs, as read from a file, a console or the learned state.

use serde::{Deserialize, Serialize};
use spotlevel_core::model::{Arch, Measurement, Scores, TypeName};

use super::suite::{self, KERNELS, Report};

/// No machine is this many times faster or slower than the reference, even in a debug build.
const MOST_CREDIBLE_RATIO: f64 = 1e4;

/// Has the shape of `bench -o json`, with most fields left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub suite: String,
    pub host: HostSummary,
    pub threads: u32,
    pub kernels: Vec<KernelRate>,
    pub noisy: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HostSummary {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arch: Option<Arch>,
    pub vcpus: u32,
    pub instance_type: Option<TypeName>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KernelRate {
    pub name: String,
    pub all_threads: f64,
}

/// Why a result cannot stand for an instance type.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unusable {
    #[error("it is of suite {0:?}, and this build compares only suite {ours:?}", ours = suite::VERSION)]
    OtherSuite(String),
    #[error("it used {threads} threads on {vcpus} vCPUs, not the whole machine")]
    PartOfMachine { threads: u32, vcpus: u32 },
    #[error("it has no credible rate for the {0} kernel")]
    Kernel(&'static str),
    #[error("the run was noisy; measure it again on a quiet machine")]
    Noisy,
}

impl From<&Report> for Summary {
    fn from(report: &Report) -> Self {
        let scored = report.kernels.iter().filter(|kernel| kernel.scored.is_some());
        Self {
            suite: report.suite.to_owned(),
            host: HostSummary {
                arch: report.host.arch.parse().ok(),
                vcpus: report.host.vcpus as u32,
                instance_type: report.host.instance_type.as_deref().map(Into::into),
            },
            threads: report.threads as u32,
            kernels: scored
                .map(|it| KernelRate { name: it.name.into(), all_threads: it.all_threads })
                .collect(),
            noisy: report.noisy,
        }
    }
}

impl Summary {
    /// Drops the text that an untrusted writer could have added, before it is stored.
    pub fn without_extras(mut self) -> Self {
        let rate_of = |name| self.kernels.iter().find(|rate| rate.name == name).cloned();
        self.kernels = KERNELS.iter().filter_map(|kernel| rate_of(kernel.name)).collect();
        (self.host.arch, self.host.instance_type) = (None, None);
        self
    }

    /// The only way from a result of the suite into planning, so noisy runs and other versions are kept out here.
    pub fn measurement(&self, instance_type: &TypeName) -> Result<Measurement, Unusable> {
        let per_vcpu = self.scores()?;
        if self.noisy {
            return Err(Unusable::Noisy);
        }
        Ok(Measurement { instance_type: instance_type.clone(), vcpus: self.host.vcpus, per_vcpu })
    }

    /// For each vCPU, noisy or not.
    pub fn scores(&self) -> Result<Scores, Unusable> {
        if self.suite != suite::VERSION {
            return Err(Unusable::OtherSuite(self.suite.chars().take(20).collect()));
        }
        let (threads, vcpus) = (self.threads, self.host.vcpus);
        if threads != vcpus {
            return Err(Unusable::PartOfMachine { threads, vcpus });
        }
        let mut per_vcpu = Scores::new();
        for kernel in &KERNELS {
            let rate = self.kernels.iter().find(|rate| rate.name == kernel.name);
            let score = rate.map(|rate| kernel.score(rate.all_threads, threads as usize));
            let score =
                score.filter(|score| (1.0 / MOST_CREDIBLE_RATIO..MOST_CREDIBLE_RATIO).contains(score));
            per_vcpu.insert(kernel.name.to_owned(), score.ok_or(Unusable::Kernel(kernel.name))?);
        }
        Ok(per_vcpu)
    }
}
