//! The provisioner's parts, the order in which a pass visits them, and which of them takes each event.

use std::collections::BTreeSet;

use jiff::Timestamp;
use spotlevel_config::Config;
use spotlevel_core::{
    Random,
    model::{Change, ClusterState, Evidence, QuotaClass},
    plan::Machine,
};

use super::{
    Context, Effects, Event, Intents, Io, Journal, Launcher, Nodes, Phase,
    effects::PROMPT_PASS,
    instance_sync::InstanceSync,
    launch::{join::Joins, registration},
    removal::{
        drainer,
        health::Health,
        interruption::{self, InterruptionQueue},
        moves,
        release::{self, OrphanedNodes},
        retire::RetirementProgress,
        templates::TemplateCleaner,
        terminate,
    },
    report,
    rounds::{self, Round, Rounds},
    waiting::Waiting,
};
use crate::{
    cluster::ClusterResult,
    status::{PoolState, Problem, ProvisionerReport},
};

/// Exists only on the leader. Dropping it stops all of its calls.
pub struct Provisioner {
    effects: Effects,
    nodes: Nodes,
    instance_sync: InstanceSync,
    rounds: Rounds,
    waiting: Waiting,
    launcher: Launcher,
    joins: Joins,
    health: Health,
    interruptions: InterruptionQueue,
    orphans: OrphanedNodes,
    templates: TemplateCleaner,
    retirement: RetirementProgress,
}

impl Provisioner {
    /// Takes over the intents, which keeps any earlier leader from recording another.
    pub async fn start(config: &Config, io: Io, mut random: Random, journal: Journal) -> ClusterResult<Self> {
        let intents = Intents::take_over(&config.settings.cluster.namespace, &io, &mut random).await?;
        Ok(Self {
            effects: Effects::new(io, random, journal),
            nodes: Nodes::default(),
            instance_sync: InstanceSync::default(),
            rounds: Rounds::default(),
            waiting: Waiting::default(),
            launcher: Launcher::new(intents),
            joins: Joins::default(),
            health: Health::default(),
            interruptions: InterruptionQueue::default(),
            orphans: OrphanedNodes::default(),
            templates: TemplateCleaner::default(),
            retirement: RetirementProgress::default(),
        })
    }

    /// Waits for a call to finish or a pass to fall due. Safe to cancel.
    pub async fn next(&mut self) -> Event {
        self.effects.next().await
    }

    pub fn handle(&mut self, event: Event, cx: &Context<'_>) {
        let Self { effects: fx, nodes, launcher, .. } = self;
        match event {
            Event::PassDue => self.pass(cx),
            Event::InstancesListed(listing) => {
                if self.instance_sync.take_listing(listing, nodes, launcher, cx, fx) {
                    let serving = nodes.iter().filter(|owned| matches!(owned.phase(), Phase::Serving));
                    serving.for_each(|owned| self.joins.learn_allocatable(owned, cx));
                }
            }
            Event::NodePatched(id, result) => nodes.take_patched(&id, result, cx, fx),
            Event::KubeEventPublished(result) => fx.take_announced(result),

            Event::LaunchesPlanned(plan) => {
                if self.rounds.take_plan(&plan, nodes, cx) {
                    let allowed =
                        if cx.is_frozen() { 0 } else { launcher.allowance(cx).min(plan.nodes.len()) };
                    launcher.launch(&plan.nodes[..allowed], cx, fx);
                    self.waiting.explain(&plan, allowed, nodes, cx, fx);
                }
                self.plan_and_launch(cx);
            }
            Event::IntentsWritten(result) => launcher.take_written(result, nodes, cx, fx),
            Event::FleetAnswered(id, request, attempt) => {
                launcher.take_reply(&id, &request, attempt, nodes, cx, fx)
            }

            Event::MovesChosen(chosen) => {
                for chosen in self.rounds.take_moves(*chosen, cx) {
                    moves::begin(chosen, nodes, launcher, self.health.may_disrupt(cx), cx, fx);
                }
                self.plan_and_launch(cx);
            }
            Event::MessagesReceived(queue, received) => {
                let cooldowns = launcher.cooldowns_mut();
                let warnings = self.interruptions.take_received(queue, received, nodes, cooldowns, cx, fx);
                if warnings.reclaim {
                    // Warnings come in bursts, and only the whole burst tells one type's end from a zone's.
                    self.rounds.note_new_demand(cx.now);
                }
                if warnings.stopping {
                    self.instance_sync.hurry();
                }
            }
            Event::MessagesDeleted(result) => interruption::take_deleted(result, cx, fx),
            Event::PodsRemoved(id, results) => drainer::take_removed(&id, results, nodes, cx, fx),
            Event::TerminationAnswered(batch, result) => {
                if terminate::take_reply(&batch, result, nodes, cx, fx) {
                    self.instance_sync.hurry();
                }
            }
            Event::OrphansListed(orphans, listing) => release::release_orphans(orphans, listing, cx, fx),
            Event::NodeDeleted(result) => release::take_deleted(result, cx, fx),
            Event::TemplatesCleared(brakes, found) => self.templates.take_cleared(brakes, found, cx, fx),
            Event::RetirementReported(result) => self.retirement.take_reported(result, cx, fx),
        }
    }

    fn pass(&mut self, cx: &Context<'_>) {
        let Self { effects: fx, nodes, launcher, health, .. } = self;
        fx.begin_pass(cx.now);
        nodes.link(cx, fx);
        self.instance_sync.list(nodes, launcher.intents(), cx, fx);
        // Until both views are whole, anything missing from them would look gone.
        if nodes.first_listed().is_none() || !cx.synced {
            return;
        }
        self.interruptions.receive(cx, fx);
        registration::patch_nodes(nodes, cx, fx);
        self.joins.follow(nodes, launcher, health, cx, fx);
        health.check(nodes, launcher.intents(), cx, fx);
        moves::follow_replacements(nodes, launcher.intents(), health.may_disrupt(cx), cx, fx);
        drainer::follow(nodes, health.may_disrupt(cx), self.rounds.placed(), cx, fx);
        terminate::send_due(nodes, cx, fx);
        release::release_ended(nodes, cx, fx);
        self.orphans.check(nodes, cx, fx);
        self.templates.clear(launcher.intents(), cx, fx);
        self.retirement.follow(nodes, launcher, &mut self.templates, self.rounds.held(), cx, fx);
        self.plan_and_launch(cx);
    }

    fn plan_and_launch(&mut self, cx: &Context<'_>) {
        let Self { effects: fx, nodes, launcher, rounds, .. } = self;
        if !rounds.is_running() {
            let has_demand = rounds::has_demand(nodes, cx);
            if !has_demand {
                self.waiting.clear();
            }
            let due = rounds.due(has_demand, self.health.may_disrupt(cx), launcher.held_until(), cx, fx);
            let mut snapshot = || rounds::snapshot(nodes, launcher, &self.joins, cx);
            match due {
                Some(Round::Launches) => rounds.plan_launches(snapshot(), cx, fx),
                Some(Round::Moves) => rounds.plan_moves(moves::candidates(nodes, cx), snapshot, cx, fx),
                None => {}
            }
        }
        launcher.follow_intents(nodes, cx, fx);
    }

    /// Sees each change just before `cluster` does.
    pub fn notice(&mut self, change: &Change, cluster: &ClusterState, now: Timestamp) {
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
            Change::Node(..) | Change::Brakes(_) | Change::KarpenterPool(..) => {
                self.effects.pass_by(now + PROMPT_PASS)
            }
            _ => {}
        }
    }

    /// The config, the account or the state of the watch has changed.
    pub fn wake(&mut self, now: Timestamp) {
        self.effects.replan_by(now);
    }

    pub fn take_evidence(&mut self) -> Vec<Evidence> {
        self.effects.take_evidence()
    }

    /// Another leader has taken the intents over.
    pub fn is_deposed(&self) -> bool {
        self.launcher.intents().are_taken_over()
    }

    /// Every node that spotlevel has or has asked for.
    pub fn machines(&self) -> Vec<Machine> {
        self.launcher.machines(&self.nodes)
    }

    pub fn problems(&self, now: Timestamp) -> impl Iterator<Item = Problem> {
        self.effects.problems.current(now).chain(self.health.problem())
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
