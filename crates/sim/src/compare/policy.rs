//! The policies that can be compared.

use spotlevel_config::Config;
use spotlevel_core::{
    model::{Performance, Spread, labels},
    named_enum,
    plan::BalanceMode,
};

use crate::{
    Workload,
    rival::{Model, steerable_pools},
    scenario::Site,
};

named_enum! {
    pub enum Policy {
        /// With launch probes and `replaceAtRisk`.
        Spotlevel = "spotlevel",
        /// The same, but it pays for no probe.
        Free = "spotlevel-free",
        Strict = "spotlevel-strict",
        Weighted = "spotlevel-weighted",
        /// No scores, probes, at-risk marks or moves for risk.
        Blind = "spotlevel-blind",
        /// Not told the hardware results.
        Unaware = "spotlevel-unaware",
        Karpenter = "karpenter",
        /// The same model, steered by the daemon with `steer.rebalance` and no paid probe.
        KarpenterSteered = "karpenter-steered",
        KarpenterSteeredNoRebalance = "karpenter-steered-no-rebalance",
        KarpenterTuned = "karpenter-tuned",
        KarpenterHardSpread = "karpenter-hard-spread",
        ClusterAutoscaler = "cluster-autoscaler",
    }
}

impl Policy {
    /// What is compared when none is named.
    pub fn usual(with_hardware: bool) -> Vec<Self> {
        let usual = |policy: &Self| {
            !matches!(policy, Self::Weighted | Self::KarpenterSteeredNoRebalance)
                && (with_hardware || *policy != Self::Unaware)
        };
        Self::ALL.iter().copied().filter(usual).collect()
    }

    /// `None` where the real daemon provisions.
    pub(super) fn model(self) -> Option<Model> {
        match self {
            Self::Spotlevel | Self::Free | Self::Strict | Self::Weighted | Self::Blind | Self::Unaware => {
                None
            }
            Self::Karpenter | Self::KarpenterSteered | Self::KarpenterSteeredNoRebalance => {
                Some(Model::Karpenter)
            }
            Self::KarpenterTuned => Some(Model::KarpenterTuned),
            Self::KarpenterHardSpread => Some(Model::KarpenterMerged),
            Self::ClusterAutoscaler => Some(Model::ClusterAutoscaler),
        }
    }

    pub(super) fn runs_daemon(self) -> bool {
        self.model().is_none() || matches!(self, Self::KarpenterSteered | Self::KarpenterSteeredNoRebalance)
    }

    /// The name to show beside a figure.
    pub fn label(self) -> String {
        if self.model().is_some() { format!("{self} (model)") } else { self.to_string() }
    }

    pub(super) fn configure(self, mut config: Config, site: &Site) -> Config {
        config.settings.provisioner.replace_at_risk = self != Self::Blind;
        match self {
            Self::Free => config.settings.probes.launch.enabled = false,
            Self::Strict => config.settings.provisioner.balance = BalanceMode::Strict,
            Self::Weighted => config.settings.provisioner.balance = BalanceMode::Weighted,
            Self::Blind => {
                config.settings.probes.max_score_queries = 0;
                config.settings.probes.marks_at_risk = false;
                config.settings.probes.launch.enabled = false;
            }
            Self::KarpenterSteered | Self::KarpenterSteeredNoRebalance => {
                config.pools = steerable_pools(&config.pools, &site.market.catalogue, &site.zones);
                let settings = &mut config.settings;
                (settings.provisioner.enabled, settings.probes.launch.enabled) = (false, false);
                (settings.steer.enabled, settings.steer.rebalance) = (true, self == Self::KarpenterSteered);
            }
            Self::Unaware => config.performance = Performance::default(),
            _ => {}
        }
        config
    }

    /// Two of the models need every workload to spread itself over the zones.
    pub(super) fn prepare(self, workload: Workload) -> Workload {
        let hard = match self {
            Self::KarpenterTuned => false,
            Self::KarpenterHardSpread => true,
            _ => return workload,
        };
        let (topology_key, selector) = (labels::ZONE.to_owned(), workload.selector());
        let rule = Spread { topology_key, max_skew: 1, hard, selector, ..Spread::default() };
        workload.with(|spec| {
            spec.spread.retain(|own| own.topology_key != labels::ZONE || own.hard);
            spec.spread.push(rule);
        })
    }
}
