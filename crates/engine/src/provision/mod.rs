//! Carrying out plans: one file for each phase of a node's life.
//!
//! Each pass compares what is with what should be and starts the calls that close the gap. So a lost
//! reply or a restart needs no special path: the next pass sees what is still to do.

mod account;
mod context;
mod cooldown;
mod depart;
mod drain;
mod drift;
mod dry_run;
mod health;
mod intents;
mod interruption;
mod join;
mod journal;
mod launch;
mod owned;
mod report;
mod retire;
mod rounds;
mod sweep;
mod terminate;
mod upkeep;
mod waiting;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use account::Account;
pub use context::Context;
pub use dry_run::DryRun;
use jiff::Timestamp;
pub use journal::Journal;
use spotlevel_config::Config;
use spotlevel_core::{
    Random,
    model::{Change, ClusterName, ClusterState, Evidence, InstanceId, NodeName},
};

use self::owned::{Owned, Phase};
use crate::{
    clock::Clock,
    cloud::Cloud,
    cluster::{Cluster, ClusterResult},
    jobs::Jobs,
};

/// What to do with the result of a call, once it is in.
pub type Reaction = Box<dyn FnOnce(&mut Provisioner, &Context<'_>) + Send>;

/// The outside world, for calls that outlive a pass.
#[derive(Clone)]
pub struct Io {
    pub cloud: Arc<dyn Cloud>,
    pub cluster: Arc<dyn Cluster>,
    pub clock: Clock,
}

/// Exists only on the leader. Dropping it stops all of its calls.
pub struct Provisioner {
    io: Io,
    cluster_name: ClusterName,
    random: Random,
    jobs: Jobs<Reaction>,
    owned: BTreeMap<InstanceId, Owned>,
    by_node: BTreeMap<NodeName, InstanceId>,
    intents: intents::Intents,
    launches: launch::Launches,
    cooldowns: cooldown::Cooldowns,
    joins: join::Joins,
    rounds: rounds::Rounds,
    sweep: sweep::Sweep,
    queue: interruption::Queue,
    retirement: retire::Progress,
    waiting: waiting::Waiting,
    journal: Journal,
    removals_halted: bool,
    evidence: Vec<Evidence>,
    problems: report::Problems,
    next_pass: Timestamp,
}

/// Nothing is left unlooked at for longer than this.
const IDLE_PASS: Duration = Duration::from_secs(20);
/// Lets the changes of one moment share a pass.
const PROMPT_PASS: Duration = Duration::from_millis(200);

impl Provisioner {
    /// Takes over the intents, which keeps any earlier leader from recording another.
    pub async fn start(config: &Config, io: Io, mut random: Random, journal: Journal) -> ClusterResult<Self> {
        let intents =
            intents::Intents::take_over(&config.settings.cluster.namespace, &io, &mut random).await?;
        Ok(Self {
            cluster_name: config.settings.cluster.name.clone().unwrap_or_default(),
            next_pass: io.clock.now(),
            io,
            random,
            jobs: Jobs::default(),
            owned: BTreeMap::new(),
            by_node: BTreeMap::new(),
            intents,
            launches: Default::default(),
            cooldowns: Default::default(),
            joins: Default::default(),
            rounds: Default::default(),
            sweep: Default::default(),
            queue: Default::default(),
            retirement: Default::default(),
            waiting: Default::default(),
            journal,
            removals_halted: false,
            evidence: Vec::new(),
            problems: Default::default(),
        })
    }

    /// Waits for a call to finish or a pass to fall due. Safe to cancel.
    pub async fn next(&mut self) -> Reaction {
        tokio::select! {
            biased;
            reaction = self.jobs.next() => reaction,
            () = self.io.clock.sleep_until(self.next_pass) => Box::new(Self::pass),
        }
    }

    /// Sees each change just before `cluster` does.
    pub fn notice(&mut self, change: &Change, cluster: &ClusterState, now: Timestamp) {
        self.rounds.note_change();
        match change {
            Change::Pod(key, after) => {
                let (before, after) = (cluster.pods.get(key), after.as_ref());
                if after.is_some_and(|pod| pod.is_waiting()) && !before.is_some_and(|pod| pod.is_waiting()) {
                    self.rounds.note_new_demand(now);
                    self.pass_by(now + PROMPT_PASS);
                }
                let [left, joined] =
                    [before, after].map(|pod| pod.filter(|pod| pod.is_movable()).and_then(|pod| pod.node()));
                for node in [left, joined].into_iter().flatten().filter(|_| left != joined) {
                    if let Some(owned) = self.by_node.get(node).and_then(|id| self.owned.get_mut(id)) {
                        owned.quiet_since = now;
                    }
                }
            }
            Change::Node(..) | Change::Brakes(_) | Change::KarpenterPool(..) => {
                self.pass_by(now + PROMPT_PASS)
            }
            _ => {}
        }
    }

    /// The config, the account or the state of the watch has changed.
    pub fn wake(&mut self, now: Timestamp) {
        self.rounds.hurry();
        self.pass_by(now);
    }

    pub fn take_evidence(&mut self) -> Vec<Evidence> {
        std::mem::take(&mut self.evidence)
    }

    /// Another leader has taken the intents over.
    pub fn is_deposed(&self) -> bool {
        self.intents.deposed
    }

    fn pass(&mut self, cx: &Context<'_>) {
        self.next_pass = cx.now + IDLE_PASS;
        self.link_nodes(cx);
        self.list_instances(cx);
        // Until both views are whole, anything missing from them would look gone.
        if !self.sweep.has_listed() || !cx.synced {
            return;
        }
        self.receive_notices(cx);
        self.keep_nodes_up(cx);
        self.follow_joins(cx);
        self.check_health(cx);
        self.follow_replacements(cx);
        self.follow_drains(cx);
        self.terminate_instances(cx);
        self.release_nodes(cx);
        self.sweep_ghosts(cx);
        self.sweep_templates(cx);
        self.report_retirement(cx);
        self.start_round(cx);
        self.follow_intents(cx);
    }

    fn pass_by(&mut self, moment: Timestamp) {
        self.next_pass = self.next_pass.min(moment);
    }

    /// Whether `moment` has come. If not, makes sure of a pass when it does.
    fn is_due(&mut self, moment: Timestamp, cx: &Context<'_>) -> bool {
        if cx.now < moment {
            self.pass_by(moment);
        }
        cx.now >= moment
    }

    fn call<T: Send + 'static>(
        &mut self,
        work: impl Future<Output = T> + Send + 'static,
        react: impl FnOnce(&mut Self, &Context<'_>, T) + Send + 'static,
    ) {
        self.jobs.start(async move {
            let result = work.await;
            Box::new(move |this: &mut Self, cx: &Context<'_>| react(this, cx, result)) as Reaction
        });
    }

    fn ids_where(&self, wanted: impl Fn(&Owned) -> bool) -> Vec<InstanceId> {
        self.owned.values().filter(|owned| wanted(owned)).map(|owned| owned.id.clone()).collect()
    }

    fn set_phase(&mut self, id: &InstanceId, phase: Phase, cx: &Context<'_>) {
        if let Some(owned) = self.owned.get_mut(id) {
            owned.phase = phase;
            owned.planned_for = Vec::new();
            self.rounds.hurry();
            self.pass_by(cx.now + PROMPT_PASS);
        }
    }
}
