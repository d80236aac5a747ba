//! The sweep: ends probes that a crash or a lost reply left behind, and deletes old probe templates.

use std::{collections::BTreeSet, time::Duration};

use itertools::Itertools;
use jiff::{Timestamp, tz::Offset};
use spotlevel_core::model::{ClusterName, InstanceId, Usd};

use super::{
    Context, Effect, Effects, InstanceChange, ProblemKind, Task,
    context::LEAST_BILLED,
    doubt::{Doubts, LISTING_LAG},
    instances,
};
use crate::cloud::{Cloud, CloudResult, Instance, InstanceFilter, InstanceState, Purpose};

const EVERY: Duration = Duration::from_secs(5 * 60);
/// With paid probes off, only an earlier config can have left any.
const EVERY_WHILE_OFF: Duration = Duration::from_secs(6 * 3600);
/// After this, any sweep may end a launch probe.
pub const LAUNCH_PROBE_LIFE: Duration = Duration::from_secs(30);
/// Charged in advance. A benchmark that works takes a quarter of it.
pub const BENCHMARK_LIFE: Duration = Duration::from_mins(10);
/// For a probe whose deadline tag is missing, or later than any that spotlevel sets.
const LONGEST_LIFE: Duration = Duration::from_secs(3600);
const TEMPLATE_LIFE: Duration = Duration::from_secs(24 * 3600);

/// This cluster's probes as they were listed, and whether the overdue ones could then be ended.
pub type Reply = CloudResult<(Vec<Instance>, CloudResult<()>)>;

#[derive(Default)]
pub struct Sweeper {
    /// The last sweep ended all that it should. Until then, nothing more is launched.
    is_clear: bool,
    /// Running probes that stopping must end.
    outstanding: BTreeSet<InstanceId>,
    /// Some launch got no answer, so stopping looks for its instances.
    in_doubt: bool,
    doubts: Doubts,
    /// When the last sweep began.
    listed: Timestamp,
    /// When the first one that worked began.
    first_listed: Option<Timestamp>,
    /// The latest deadline that the last sweep acted on.
    ended_up_to: Timestamp,
    last_tidied: Option<Timestamp>,
    /// Those that the last listing showed past their deadline. `None` until there has been one.
    overdue: Option<Vec<Instance>>,
}

impl Sweeper {
    pub fn is_clear(&self) -> bool {
        self.is_clear
    }

    /// Whether it has ended all that an earlier process or a lost reply can have left.
    pub fn has_left_nothing(&self) -> bool {
        let is_settled = |first| self.listed >= first + LAUNCH_PROBE_LIFE.max(LISTING_LAG);
        self.is_clear && self.first_listed.is_some_and(is_settled) && !self.has_unchecked_charge()
    }

    pub fn is_in_doubt(&self) -> bool {
        self.in_doubt
    }

    /// Some launch is charged for that may never have happened.
    pub fn has_unchecked_charge(&self) -> bool {
        self.doubts.next_check().is_some()
    }

    pub fn overdue(&self) -> Option<usize> {
        self.overdue.as_ref().map(Vec::len)
    }

    pub fn take_outstanding(&mut self) -> Vec<InstanceId> {
        std::mem::take(&mut self.outstanding).into_iter().collect()
    }

    pub fn track(&mut self, change: InstanceChange) {
        match change {
            InstanceChange::Running(instance) => _ = self.outstanding.insert(instance),
            InstanceChange::Ended(instance) => _ = self.outstanding.remove(&instance),
            InstanceChange::InDoubt(doubt) => {
                self.in_doubt = true;
                self.doubts.add(doubt);
            }
            InstanceChange::WouldNotEnd => self.is_clear = false,
        }
    }

    /// Ends the probes whose deadline is `by` or earlier.
    pub fn sweep(&mut self, by: Timestamp, is_wanted: bool, cx: &Context) -> Effects<Reply> {
        let Some(cluster) = cx.config.settings.cluster.name.clone().filter(|_| is_wanted) else {
            return vec![Effect::ClearProblem(ProblemKind::Task(Task::Sweep))];
        };
        let (cloud, now) = (cx.cloud.clone(), cx.now());
        (self.ended_up_to, self.listed) = (by, now);
        let tidy = self.last_tidied.is_none_or(|last| last + TEMPLATE_LIFE / 4 <= now);
        if tidy {
            self.last_tidied = Some(now);
        }
        vec![Effect::begin(Task::Sweep, async move {
            let swept = end_overdue(cloud.as_ref(), &cluster, by).await;
            if tidy && let Err(error) = delete_old_templates(cloud.as_ref(), &cluster, now).await {
                tracing::warn!("old probe launch templates stay: {error}");
            }
            swept
        })]
    }

    pub fn handle(&mut self, outcome: Reply, cx: &Context) -> Effects<Reply> {
        let every = if cx.config.settings.probes.costs_money() { EVERY } else { EVERY_WHILE_OFF };
        let now = cx.now();
        let error = outcome.as_ref().map_or_else(Some, |(_, ended)| ended.as_ref().err());
        let was_clear = std::mem::replace(&mut self.is_clear, error.is_none());
        let mut effects = Effect::conclude(Task::Sweep, error, every);
        let Ok((probes, _)) = outcome else {
            effects.extend(overtime(self.overdue.iter().flatten(), cx));
            return effects;
        };
        self.first_listed.get_or_insert(self.listed);
        let overdue = probes.iter().filter(|it| is_overdue(it, now)).cloned().collect();
        let before = self.overdue.replace(overdue);
        // One that has ended since the last listing may have run until just now.
        let ran = before.iter().flatten().chain(self.overdue.iter().flatten()).unique_by(|it| &it.id);
        effects.extend(overtime(ran, cx));
        let correction = self.doubts.correction(&probes, self.listed, now);
        effects.extend((correction != Usd(0.0)).then_some(Effect::Correct(correction)));
        effects.extend(self.doubts.next_check().map(|moment| Effect::RunBy(Task::Sweep, moment)));
        for ended in probes.iter().filter(|it| has_ended(it)) {
            self.outstanding.remove(&ended.id);
        }
        let remaining = probes.iter().filter(|it| !has_ended(it)).filter_map(deadline_of);
        for deadline in remaining {
            // One that was just ended is looked at again too, in case it outlived the call.
            let next = if deadline > self.ended_up_to { deadline } else { now + LISTING_LAG };
            effects.push(Effect::RunBy(Task::Sweep, next));
        }
        if self.is_clear && !was_clear {
            effects.push(Effect::RunBy(Task::Launch, now));
        }
        if before.is_none() {
            effects.push(Effect::RunBy(Task::Sweep, now + LAUNCH_PROBE_LIFE.max(LISTING_LAG)));
            effects.push(Effect::SpentAtLeast(listed_spending(&probes, cx)));
        }
        effects
    }
}

/// Charges for the time that these have run beyond what their launch paid for. A stopped one is not billed.
fn overtime<'a>(probes: impl Iterator<Item = &'a Instance>, cx: &Context) -> Option<Effect<Reply>> {
    let running = probes.filter(|it| it.state == InstanceState::Live).map(|probe| {
        let is_benchmark = probe.ownership.as_ref().is_some_and(|it| it.purpose == Purpose::Benchmark);
        let paid_for = if is_benchmark { BENCHMARK_LIFE } else { LEAST_BILLED };
        (cx.hourly_bound(&probe.offering), probe.launched + paid_for)
    });
    let running = running.collect_vec();
    (!running.is_empty()).then_some(Effect::ChargeOvertime(running))
}

/// EC2 lists ended instances for about an hour, which bounds a crash loop even where the state is lost each time.
fn listed_spending(probes: &[Instance], cx: &Context) -> Usd {
    let day = |moment| Offset::UTC.to_datetime(moment).date();
    let of_today = probes.iter().filter(|it| day(it.launched) == day(cx.now()));
    Usd(of_today.map(|it| cx.probe_cost(&it.offering).0).sum())
}

fn has_ended(instance: &Instance) -> bool {
    instance.state.end_cause().is_some()
}

fn is_overdue(probe: &Instance, by: Timestamp) -> bool {
    !has_ended(probe) && deadline_of(probe).is_some_and(|deadline| deadline <= by)
}

fn deadline_of(probe: &Instance) -> Option<Timestamp> {
    let latest = probe.launched.checked_add(LONGEST_LIFE).ok();
    probe.ownership.as_ref()?.deadline.into_iter().chain(latest).min()
}

async fn end_overdue(cloud: &dyn Cloud, cluster: &ClusterName, by: Timestamp) -> Reply {
    let mut probes = cloud.instances(&InstanceFilter::OwnedBy(cluster.clone())).await?;
    // The filter is not trusted with this: EC2 reads `*` and `?` in a name as wildcards.
    probes.retain(|it| {
        it.ownership.as_ref().is_some_and(|it| it.cluster == *cluster && it.purpose != Purpose::Node)
    });
    let overdue = probes.iter().filter(|it| is_overdue(it, by));
    let mut overdue: Vec<_> = overdue.map(|it| it.id.clone()).collect();
    if !overdue.is_empty() {
        tracing::info!(instances = ?overdue, "ending leftover probes");
    }
    let ended = instances::end_each(cloud, &mut overdue).await;
    Ok((probes, ended))
}

/// A launch creates its template again if it is still needed.
async fn delete_old_templates(cloud: &dyn Cloud, cluster: &ClusterName, now: Timestamp) -> CloudResult<()> {
    for template in cloud.templates(cluster).await? {
        if template.pool.is_none() && template.created < now - TEMPLATE_LIFE {
            cloud.delete_template(&template.name).await?;
        }
    }
    Ok(())
}
