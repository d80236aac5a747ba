//! The provisioner's parts, the order in which a pass visits them, and which of them takes each event.

use std::collections::BTreeSet;

use jiff::Timestamp;
use spotlevel_config::{Config, kubernetes::Kind};
use spotlevel_core::{
    Random,
    model::{Change, ClusterState, Evidence, QuotaClass, Uid},
    plan::{Machine, WaitReason},
};

use super::{
    Context, Effects, Event, Intents, Io, Journal, Launcher, Nodes, Phase,
    effects::PROMPT_PASS,
    identity::Identity,
    instance_sync::InstanceSync,
    launch::{join::Joins, registration},
    removal::{
        drainer,
        gate::RemovalGate,
        health::Health,
        interruption::{self, Interruptions, Warnings},
        moves,
        release::{self, OrphanedNodes},
        retire::{self, RetirementProgress},
        templates::TemplateCleaner,
        terminate::Terminator,
    },
    report,
    rounds::{self, Round, Rounds},
    views::PLANNING,
    waiting::Waiting,
};
use crate::{
    probe::ProbeRecord,
    status::{PoolState, Problem, ProvisionerReport},
};

/// Exists only on the leader. Dropping it stops all of its calls.
pub struct Provisioner {
    effects: Effects,
    identity: Identity,
    nodes: Nodes,
    instance_sync: InstanceSync,
    rounds: Rounds,
    waiting: Waiting,
    launcher: Launcher,
    joins: Joins,
    health: Health,
    interruptions: Interruptions,
    terminator: Terminator,
    orphans: OrphanedNodes,
    templates: TemplateCleaner,
    retirement: RetirementProgress,
}

impl Provisioner {
    pub fn new(config: &Config, io: Io, mut random: Random, journal: Journal) -> Self {
        let intents = Intents::new(&config.settings.cluster.namespace, &mut random);
        Self {
            effects: Effects::new(io, random, journal),
            identity: Identity::default(),
            nodes: Nodes::default(),
            instance_sync: InstanceSync::default(),
            rounds: Rounds::default(),
            waiting: Waiting::default(),
            launcher: Launcher::new(intents),
            joins: Joins::default(),
            health: Health::default(),
            interruptions: Interruptions::default(),
            terminator: Terminator::default(),
            orphans: OrphanedNodes::default(),
            templates: TemplateCleaner::default(),
            retirement: RetirementProgress::default(),
        }
    }

    /// Waits for a call to finish or a pass to fall due. Safe to cancel.
    pub async fn next(&mut self) -> Event {
        self.effects.next().await
    }

    pub fn handle(&mut self, event: Event, cx: &Context<'_>) {
        let Self { effects: fx, nodes, launcher, .. } = self;
        match event {
            Event::PassDue => self.pass(cx),
            Event::IntentsClaimed(result) => launcher.take_claimed(result, cx, fx),
            Event::IdentityRead(result) => self.identity.take_read(result, cx, fx),
            Event::InstancesListed(listing) => {
                if self.instance_sync.take_listing(listing, nodes, launcher, cx, fx) {
                    let serving = nodes.iter().filter(|owned| matches!(owned.phase(), Phase::Serving));
                    serving.for_each(|owned| self.joins.learn_allocatable(owned, cx));
                }
                self.review_standing(cx);
            }
            Event::NodePatched(id, result) => nodes.take_patched(&id, result, cx, fx),
            Event::KubeEventPublished(result) => fx.take_announced(result),

            Event::LaunchesPlanned(plan) => {
                if self.rounds.take_plan(&plan, nodes) {
                    let launches = launcher.launch(&plan.nodes, None, cx, fx);
                    self.waiting.explain(&plan, &launches, launcher, nodes, cx, fx);
                }
                self.plan_and_launch(cx);
            }
            Event::IntentsWritten(result) => launcher.take_written(result, nodes, cx, fx),
            Event::FleetAnswered(id, request, attempt) => {
                launcher.take_reply(&id, &request, attempt, nodes, cx, fx)
            }

            Event::MovesChosen(chosen) => {
                let gate = self.removal_gate(cx);
                for chosen in self.rounds.take_moves(*chosen) {
                    moves::begin(chosen, &mut self.nodes, &mut self.launcher, &gate, cx, &mut self.effects);
                }
                self.plan_and_launch(cx);
            }
            Event::MessagesReceived(queue, received) => {
                let cooldowns = launcher.cooldowns_mut();
                let warnings = self.interruptions.take_received(queue, received, nodes, cooldowns, cx, fx);
                self.take_warnings(&warnings, cx);
            }
            Event::SpotRequestsRead(polled) => {
                let warnings =
                    self.interruptions.take_polled(polled, nodes, launcher.cooldowns_mut(), cx, fx);
                self.take_warnings(&warnings, cx);
            }
            Event::MessagesDeleted(result) => interruption::take_deleted(result, cx, fx),
            Event::PodsRemoved(id, results) => drainer::take_removed(&id, results, nodes, cx, fx),
            Event::LastChecked(check) => {
                check.identity.iter().for_each(|uid| self.identity.confirm(uid));
                let gate = self.removal_gate(cx);
                self.terminator.take_checked(check, &mut self.nodes, &gate, cx, &mut self.effects);
            }
            Event::TerminationAnswered(batch, result) => {
                if self.terminator.take_reply(&batch, result, nodes, cx, fx) {
                    self.instance_sync.hurry();
                }
            }
            Event::OrphansListed(orphans, listing) => {
                let gate = self.removal_gate(cx);
                release::release_orphans(orphans, listing, &gate, cx, &mut self.effects);
            }
            Event::NodeDeleted(result) => release::take_deleted(result, cx, fx),
            Event::TemplatesCleared(brakes, found) => self.templates.take_cleared(brakes, found, cx, fx),
            Event::RetirementReported(result) => self.retirement.take_reported(result, cx, fx),
        }
    }

    fn pass(&mut self, cx: &Context<'_>) {
        let Self { effects: fx, nodes, launcher, .. } = self;
        fx.begin_pass(cx.now);
        if let Some(end) = cx.brakes().next_end(cx.now) {
            fx.pass_by(end);
        }
        self.identity.read(cx, fx);
        launcher.take_over(cx, fx);
        nodes.link(cx, fx);
        let sees_nodes = cx.views.behind(&[Kind::Node]).is_none();
        // The first listing is read together with the intents and the Nodes.
        if nodes.known_since().is_some() || launcher.intents().are_held() && sees_nodes {
            self.instance_sync.list(nodes, launcher.intents(), cx, fx);
        }
        if nodes.known_since().is_some() && sees_nodes {
            self.instance_sync.adopt_from_nodes(nodes, launcher, cx, fx);
            self.health.count_failures(nodes, launcher.intents(), cx);
        }
        self.review_standing(cx);
        if self.standing().is_ok() {
            self.tend_nodes(cx);
            self.remove_nodes(cx);
        }
        self.plan_and_launch(cx);
    }

    fn tend_nodes(&mut self, cx: &Context<'_>) {
        let Self { effects: fx, nodes, launcher, health, .. } = self;
        self.interruptions.receive(nodes, cx, fx);
        if cx.views.behind(&[Kind::Node]).is_none() {
            registration::patch_nodes(nodes, cx, fx);
            registration::announce_launches(nodes, cx, fx);
            self.joins.follow(nodes, launcher, health, cx, fx);
            health.check(nodes, cx, fx);
            self.orphans.check(nodes, cx, fx);
        }
    }

    fn remove_nodes(&mut self, cx: &Context<'_>) {
        let gate = &self.removal_gate(cx);
        let Self { effects: fx, nodes, launcher, .. } = self;
        retire::end_unjoined(nodes, gate, cx, fx);
        moves::follow_replacements(nodes, launcher.intents(), gate, cx, fx);
        drainer::follow(nodes, gate, self.rounds.placed(), cx, fx);
        self.terminator.check_due(nodes, gate, cx, fx);
        release::release_ended(nodes, gate, cx, fx);
        // `spotlevel retire` must not hear that nothing is left while something may be.
        if self.instance_sync.has_listed() && cx.views.incomplete(&[Kind::Node, Kind::Brakes]).is_none() {
            self.templates.clear(launcher.intents(), cx, fx);
            self.retirement.follow(nodes, launcher, &mut self.templates, self.rounds.held(), cx, fx);
        }
    }

    fn plan_and_launch(&mut self, cx: &Context<'_>) {
        let Self { effects: fx, nodes, launcher, rounds, .. } = self;
        if let Some((WaitReason::Halted, why)) = launcher.gate().hold() {
            self.waiting.explain_halt(&why, cx, fx);
        } else if !rounds.is_running() {
            let has_demand = rounds::has_demand(nodes, cx);
            if !has_demand {
                self.waiting.clear();
            }
            let may_move = self.health.may_disrupt(cx) && cx.views.incomplete(PLANNING).is_none();
            let due = rounds.due(has_demand, may_move, launcher.held_until(), cx, fx);
            let mut snapshot = || rounds::snapshot(nodes, launcher, &self.joins, cx);
            match due {
                Some(Round::Launches) => rounds.plan_launches(snapshot(), cx, fx),
                Some(Round::Moves) => rounds.plan_moves(moves::candidates(nodes, cx), snapshot, cx, fx),
                None => {}
            }
        }
        launcher.follow_intents(nodes, cx, fx);
    }

    fn take_warnings(&mut self, warnings: &Warnings, cx: &Context<'_>) {
        if warnings.reclaim {
            self.rounds.note_reclaim_warning(cx.now);
        }
        if warnings.stopping {
            self.instance_sync.hurry();
        }
        if self.standing().is_ok() {
            self.interruptions.receive(&self.nodes, cx, &mut self.effects);
        }
    }

    /// The cluster's identity, or why this leader may do nothing.
    fn standing(&self) -> Result<Uid, String> {
        let intents = self.launcher.intents();
        match (self.identity.doubt(), self.identity.uid()) {
            (None, Some(uid)) if intents.are_held() => Ok(uid.clone()),
            (doubt, _) => {
                let unheld = intents.error().filter(|_| !intents.are_held()).cloned();
                Err(unheld.or(doubt).unwrap_or_else(|| "another leader has taken over".to_owned()))
            }
        }
    }

    fn review_standing(&mut self, cx: &Context<'_>) {
        self.identity.compare(&self.nodes, self.launcher.intents(), cx);
        self.launcher.gate().set(self.standing(), cx);
    }

    fn removal_gate(&self, cx: &Context<'_>) -> RemovalGate {
        RemovalGate::new(self.standing().err(), self.health.may_disrupt(cx), &self.nodes, cx)
    }

    /// Sees each change just before `cluster` does.
    pub fn notice(&mut self, change: &Change, cluster: &ClusterState, now: Timestamp) {
        // An autoscaler's status changes with every reading of its metrics.
        if matches!(change, Change::Autoscaler(key, after) if cluster.autoscaled.get(key) == after.as_ref()) {
            return;
        }
        self.rounds.note_change();
        if matches!(change, Change::Brakes(_)) {
            self.retirement.report_again();
        }
        match change {
            Change::Pod(key, after) => {
                let (before, after) = (cluster.pods.get(key), after.as_ref());
                if after.is_some_and(|pod| pod.is_waiting()) && !before.is_some_and(|pod| pod.is_waiting()) {
                    self.rounds.note_new_demand(now);
                    self.effects.pass_by(now + PROMPT_PASS);
                }
                let [left, joined] =
                    [before, after].map(|pod| pod.filter(|pod| pod.is_movable()).and_then(|pod| pod.node()));
                for node in [left, joined].into_iter().flatten().filter(|_| left != joined) {
                    self.nodes.note_pods_changed(node, now);
                }
            }
            Change::Node(..) | Change::KarpenterPool(..) => self.effects.pass_by(now + PROMPT_PASS),
            _ => {}
        }
    }

    /// The config, the brakes or the state of a watch has changed. Calls that wait for their turn must know at once.
    pub fn wake(&mut self, cx: &Context<'_>) {
        self.launcher.gate().set(self.standing(), cx);
        self.rounds.discard_running();
        self.effects.replan_by(cx.now);
    }

    pub fn note_new_config(&mut self, now: Timestamp) {
        self.rounds.note_new_config(now);
    }

    pub fn note_probes(&mut self, probes: &[ProbeRecord], cx: &Context<'_>) {
        for probe in probes.iter().filter(|probe| probe.launched > 0 && probe.failure.is_none()) {
            if self.launcher.cooldowns_mut().note_good_probe(&probe.offering, probe.at, cx) {
                self.effects.replan_by(cx.now);
            }
        }
    }

    pub fn take_evidence(&mut self) -> Vec<Evidence> {
        self.effects.take_evidence()
    }

    /// Another leader has taken the intents over, or another cluster answers.
    pub fn is_deposed(&self) -> bool {
        self.launcher.intents().are_taken_over() || self.identity.has_changed()
    }

    /// Every node that spotlevel has or has asked for.
    pub fn machines(&self) -> Vec<Machine> {
        self.launcher.machines(&self.nodes)
    }

    pub fn problems(&self, now: Timestamp) -> impl Iterator<Item = Problem> {
        self.effects
            .problems
            .current(now)
            .chain(self.identity.problem())
            .chain(self.health.problem())
            .chain(self.launcher.unused().problem(&self.nodes, now))
    }

    pub fn is_launching(&self, now: Timestamp) -> bool {
        now < self.launcher.held_until() || self.launcher.intents().machines().next().is_some()
    }

    pub fn spot_quotas_hit(&self, now: Timestamp) -> BTreeSet<QuotaClass> {
        self.launcher.cooldowns().spot_quotas_hit(now)
    }

    pub fn report(&self, machines: &[Machine], cx: &Context<'_>) -> ProvisionerReport {
        let mut report = report::describe(machines, cx);
        for pool in report.pools.iter_mut().filter(|pool| pool.state == PoolState::Active) {
            if let Some(cause) = self.launcher.cooldowns().backoff_of(&pool.name, cx.now) {
                (pool.state, pool.detail) = (PoolState::BackingOff, Some(cause.clone()));
            }
        }
        ProvisionerReport {
            waiting: self.waiting.reports(),
            drains: report::drain_reports(&self.nodes, self.rounds.held()),
            decisions: self.effects.journal.recent(),
            nodes_launched: self.launcher.launched(),
            nodes_removed: self.effects.journal.removals.clone(),
            evictions: self.effects.journal.evictions,
            removals_halted: self.health.removals_halted(),
            launch_latency: self.launcher.latency(),
            join_latency: self.joins.latency(),
            ..report
        }
    }
}
