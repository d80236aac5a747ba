//! What the leader does with the weights, and whether it does so for real.

use jiff::Timestamp;
use rand::SeedableRng;
use spotlevel_config::{Config, Settings};
use spotlevel_core::{
    Random,
    model::{Change, ClusterState, Evidence, FINALIZER},
    plan::Machine,
};

use crate::{
    clock::Clock,
    probe::{Activity, ProbeRecord},
    provision::{Context, DryRun, Event, Io, Journal, Provisioner},
    status::{DryRunReport, Problem, ProblemKind, ProvisionerReport},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Observe,
    Provision,
}

impl Role {
    /// A dry run shows what provisioning would do, whether or not it is enabled.
    pub fn of(settings: &Settings, dry_run: bool) -> Self {
        if settings.provisioner.enabled || dry_run { Self::Provision } else { Self::Observe }
    }
}

/// A [`Role`] with its state.
pub enum Actuator {
    Observe,
    Provision(Run<Provisioner, DryRun>),
}

pub enum Run<Live, Dry> {
    Live(Box<Live>),
    Dry(Box<Dry>),
}

impl Actuator {
    /// `io` is `None` without a cluster.
    pub fn new(
        config: &Config,
        dry_run: bool,
        io: Option<Io>,
        random: &mut Random,
        journal: Journal,
    ) -> Self {
        match (Role::of(&config.settings, dry_run), io) {
            (Role::Provision, _) if dry_run => Self::Provision(Run::Dry(Box::new(DryRun::new(journal)))),
            (Role::Provision, Some(io)) => {
                let provisioner = Provisioner::new(config, io, Random::from_rng(random), journal);
                Self::Provision(Run::Live(Box::new(provisioner)))
            }
            (Role::Provision, None) | (Role::Observe, _) => Self::Observe,
        }
    }

    /// Whether it needs the classes' subnets, images and security groups.
    pub fn needs_account(&self) -> bool {
        matches!(self, Self::Provision(_))
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Event {
        match self.provisioner_mut() {
            Some(provisioner) => provisioner.next().await,
            None => std::future::pending().await,
        }
    }

    pub fn handle(&mut self, event: Event, cx: &Context<'_>) {
        if let Some(provisioner) = self.provisioner_mut() {
            provisioner.handle(event, cx);
        }
    }

    /// Sees each change just before `cluster` does.
    pub fn notice(&mut self, change: &Change, cluster: &ClusterState, now: Timestamp) {
        if let Some(provisioner) = self.provisioner_mut() {
            provisioner.notice(change, cluster, now);
        }
    }

    /// The config, the brakes or the state of a watch has changed.
    pub fn wake(&mut self, cx: &Context<'_>) {
        if let Some(provisioner) = self.provisioner_mut() {
            provisioner.wake(cx);
        }
    }

    pub fn note_new_config(&mut self, now: Timestamp) {
        if let Some(provisioner) = self.provisioner_mut() {
            provisioner.note_new_config(now);
        }
    }

    /// A dry run makes no calls, so only the daemon's tick moves it on.
    pub fn tick(&mut self, clock: Clock, probes: &[ProbeRecord], cx: &Context<'_>) {
        match self {
            Self::Provision(Run::Live(provisioner)) => provisioner.note_probes(probes, cx),
            Self::Provision(Run::Dry(dry_run)) if dry_run.is_due(cx.now) => dry_run.follow(cx, clock),
            _ => {}
        }
    }

    pub fn take_evidence(&mut self) -> Vec<Evidence> {
        self.provisioner_mut().map(Provisioner::take_evidence).unwrap_or_default()
    }

    pub fn is_deposed(&self) -> bool {
        self.provisioner().is_some_and(Provisioner::is_deposed)
    }

    /// The real nodes that it has or has asked for.
    pub fn machines(&self) -> Vec<Machine> {
        self.provisioner().map(Provisioner::machines).unwrap_or_default()
    }

    /// Its own share of what probes must keep out of the way of.
    pub fn activity(&self, now: Timestamp) -> Activity {
        self.provisioner().map_or_else(Activity::default, |provisioner| Activity {
            launching: provisioner.is_launching(now),
            spot_quota_hit: provisioner.spot_quotas_hit(now),
            ..Activity::default()
        })
    }

    pub fn problems(&self, cx: &Context<'_>) -> Vec<Problem> {
        if let Some(provisioner) = self.provisioner() {
            return provisioner.problems(cx.now).collect();
        }
        let unmanaged = cx.cluster.nodes.values().filter(|node| node.finalizers.contains(FINALIZER)).count();
        let message = || {
            format!(
                "spotlevel launched {unmanaged} of the nodes, and this daemon neither drains nor ends them; unless another \
             does, turn the provisioner on again, and run `spotlevel retire` before you turn it off"
            )
        };
        (unmanaged > 0).then(|| ProblemKind::UnmanagedNodes.because(message())).into_iter().collect()
    }

    pub fn report(
        &self,
        machines: &[Machine],
        cx: &Context<'_>,
    ) -> (Option<ProvisionerReport>, Option<DryRunReport>) {
        match self {
            Self::Observe => (None, None),
            Self::Provision(Run::Live(provisioner)) => (Some(provisioner.report(machines, cx)), None),
            Self::Provision(Run::Dry(dry_run)) => Some(dry_run.report(cx)).unzip(),
        }
    }

    fn provisioner(&self) -> Option<&Provisioner> {
        if let Self::Provision(Run::Live(provisioner)) = self { Some(provisioner) } else { None }
    }

    fn provisioner_mut(&mut self) -> Option<&mut Provisioner> {
        if let Self::Provision(Run::Live(provisioner)) = self { Some(provisioner) } else { None }
    }
}
