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
    provision::{self, Context, DryRun, Io, Journal, Provisioner},
    status::{DryRunReport, Problem, ProblemKind, ProvisionerReport, SteeringReport},
    steer::{self, Admissions, Steerer},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Observe,
    Steer,
    Provision,
}

impl Role {
    /// A dry run is of steering where that is enabled, and else of provisioning, whether or not that is.
    pub fn of(settings: &Settings, dry_run: bool) -> Self {
        match () {
            () if settings.steer.enabled => Self::Steer,
            () if settings.provisioner.enabled || dry_run => Self::Provision,
            () => Self::Observe,
        }
    }
}

/// A [`Role`] with its state.
pub enum Actuator {
    Observe,
    Steer(Box<Steerer>),
    Provision(Run<Provisioner, DryRun>),
}

pub enum Event {
    Steer(steer::Event),
    Provision(Box<provision::Event>),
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
        admissions: &Admissions,
        random: &mut Random,
        journal: Journal,
    ) -> Self {
        match (Role::of(&config.settings, dry_run), io) {
            (Role::Steer, Some(Io { cluster, clock, .. })) => {
                let writable = (!dry_run).then_some(cluster);
                Self::Steer(Box::new(Steerer::new(admissions.clone(), writable, clock, journal)))
            }
            (Role::Provision, _) if dry_run => Self::Provision(Run::Dry(Box::new(DryRun::new(journal)))),
            (Role::Provision, Some(io)) => {
                let provisioner = Provisioner::new(config, io, Random::from_rng(random), journal);
                Self::Provision(Run::Live(Box::new(provisioner)))
            }
            (Role::Provision | Role::Steer, None) | (Role::Observe, _) => Self::Observe,
        }
    }

    /// Whether it needs what EKS knows of the cluster.
    pub fn needs_account(&self) -> bool {
        !matches!(self, Self::Observe)
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Event {
        match self {
            Self::Steer(steerer) => Event::Steer(steerer.next().await),
            Self::Provision(Run::Live(provisioner)) => Event::Provision(Box::new(provisioner.next().await)),
            _ => std::future::pending().await,
        }
    }

    pub fn handle(&mut self, event: Event, cx: &Context<'_>) {
        match (self, event) {
            (Self::Steer(steerer), Event::Steer(event)) => steerer.handle(event, cx),
            (Self::Provision(Run::Live(provisioner)), Event::Provision(event)) => {
                provisioner.handle(*event, cx)
            }
            _ => {}
        }
    }

    /// Sees each change just before `cluster` does.
    pub fn notice(&mut self, change: &Change, cluster: &ClusterState, now: Timestamp) {
        match self {
            Self::Steer(steerer) => steerer.notice(change, cluster, now),
            Self::Provision(Run::Live(provisioner)) => provisioner.notice(change, cluster, now),
            _ => {}
        }
    }

    /// The config, the brakes or the state of a watch has changed.
    pub fn wake(&mut self, cx: &Context<'_>) {
        match self {
            Self::Steer(steerer) => steerer.renew(cx),
            Self::Provision(Run::Live(provisioner)) => provisioner.wake(cx),
            _ => {}
        }
    }

    /// Steering is ready only once it decides on claims.
    pub fn is_ready(&self) -> bool {
        !matches!(self, Self::Steer(steerer) if !steerer.is_ready())
    }

    pub async fn stop(self) {
        if let Self::Steer(steerer) = self {
            steerer.stop().await;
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
            Self::Steer(steerer) => steerer.record_decisions(),
            Self::Provision(Run::Live(provisioner)) => provisioner.note_probes(probes, cx),
            Self::Provision(Run::Dry(dry_run)) if dry_run.is_due(cx.now) => dry_run.follow(cx, clock),
            _ => {}
        }
    }

    pub fn take_evidence(&mut self) -> Vec<Evidence> {
        match self {
            Self::Steer(steerer) => steerer.take_evidence(),
            Self::Provision(Run::Live(provisioner)) => provisioner.take_evidence(),
            _ => Vec::new(),
        }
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
        let mut problems = if let Self::Steer(steerer) = self { steerer.problems(cx) } else { Vec::new() };
        problems.extend((unmanaged > 0).then(|| ProblemKind::UnmanagedNodes.because(message())));
        problems
    }

    pub fn steering_report(&self, cx: &Context<'_>) -> Option<SteeringReport> {
        if let Self::Steer(steerer) = self { Some(steerer.report(cx)) } else { None }
    }

    pub fn report(
        &self,
        machines: &[Machine],
        cx: &Context<'_>,
    ) -> (Option<ProvisionerReport>, Option<DryRunReport>) {
        match self {
            Self::Observe | Self::Steer(_) => (None, None),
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
