//! The flags that choose a cluster and a namespace, as kubectl's do.

use std::path::PathBuf;

use spotlevel_config::ControlNamespace;
use spotlevel_k8s::ClusterChoice;

#[derive(Debug, clap::Args)]
pub struct ClusterOptions {
    /// The kubeconfig to use in place of KUBECONFIG
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use in place of the current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl ClusterOptions {
    pub fn choice(&self) -> ClusterChoice {
        ClusterChoice { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() }
    }

    pub fn are_given(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }
}

pub fn is_dns_label(text: &str) -> bool {
    (1..=63).contains(&text.len()) && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
}

pub fn namespace(text: &str) -> Result<ControlNamespace, String> {
    is_dns_label(text)
        .then(|| ControlNamespace(text.into()))
        .ok_or_else(|| "a namespace has only lower-case letters, digits and dashes".to_owned())
}
