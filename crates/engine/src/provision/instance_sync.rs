//! Squaring the records with EC2's listings and the Nodes: adopting instances, and noticing their ends.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use spotlevel_config::kubernetes::Kind;
use spotlevel_core::model::{
    Evidence, FINALIZER, FailureReason, LaunchSource, Node, Offering, PoolName, labels,
};

use super::{
    Context, Cooldowns, Effects, Event, Intents, Launcher, Nodes, OwnedInstance, Phase,
    launch::join,
    nodes::LISTING_LAG,
    removal::{interruption::report_reclaim, terminate},
};
use crate::{
    cloud::{CloudResult, EndCause, Instance, InstanceFilter, InstanceState, Ownership, Purpose},
    status::{Action, ProblemKind},
};

const CALM_LISTING: Duration = Duration::from_secs(60);
const EAGER_LISTING: Duration = Duration::from_secs(5);
/// One listing that leaves an instance out proves nothing.
const ABSENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct InstanceSync {
    last_began: Option<Timestamp>,
    listing: bool,
    failures: u32,
    hurried: bool,
    has_listed: bool,
}

impl InstanceSync {
    pub fn hurry(&mut self) {
        self.hurried = true;
    }

    pub fn has_listed(&self) -> bool {
        self.has_listed
    }

    pub fn list(&mut self, nodes: &Nodes, intents: &Intents, cx: &Context<'_>, fx: &mut Effects) {
        if self.listing {
            return;
        }
        let wait = match self.failures {
            0 if self.hurried => Duration::from_secs(1),
            0 if !expects_news(nodes, intents, cx) => CALM_LISTING,
            failures => (EAGER_LISTING * (failures + 1)).min(CALM_LISTING),
        };
        if self.last_began.is_some_and(|last| !fx.is_due(last + wait, cx)) {
            return;
        }
        (self.listing, self.hurried, self.last_began) = (true, false, Some(cx.now));
        let (cloud, filter) = (fx.io.cloud.clone(), InstanceFilter::OwnedBy(cx.cluster_name()));
        fx.call(async move { Event::InstancesListed(cloud.instances(&filter).await) });
    }

    /// Whether this was the term's first good listing.
    pub fn take_listing(
        &mut self,
        listing: CloudResult<Vec<Instance>>,
        nodes: &mut Nodes,
        launcher: &mut Launcher,
        cx: &Context<'_>,
        fx: &mut Effects,
    ) -> bool {
        self.listing = false;
        fx.pass_by(cx.now + EAGER_LISTING);
        if nodes.known_since().is_none() {
            nodes.note_known(cx.now);
            fx.replan_by(cx.now);
        }
        let instances = match listing {
            Ok(instances) => instances,
            Err(error) => {
                self.failures += 1;
                fx.problems.raise(
                    ProblemKind::InstanceListing,
                    format!("listing instances: {}", error.with_fix()),
                    cx.now,
                );
                return false;
            }
        };
        self.failures = 0;
        fx.problems.clear(ProblemKind::InstanceListing);
        let (began, cluster) = (self.last_began.unwrap_or(cx.now), cx.cluster_name());
        let mut listed = BTreeSet::new();
        for instance in instances {
            let ours = instance
                .ownership
                .as_ref()
                .is_some_and(|it| it.cluster == cluster && it.purpose == Purpose::Node);
            if ours {
                listed.insert(instance.id.clone());
                take_instance(instance, nodes, launcher, cx, fx);
            }
        }
        nodes.link(cx, fx);
        let knows_nodes = cx.views.incomplete(&[Kind::Node]).is_none();
        let (mut gone, mut lags) = (Vec::new(), false);
        for owned in nodes.iter_mut().filter(|owned| !owned.has_ended()) {
            if listed.contains(&owned.id) {
                owned.missing_since = None;
                continue;
            }
            let long_missing = began >= *owned.missing_since.get_or_insert(began) + ABSENCE;
            let alive = owned.node(cx).is_some_and(|node| node.ready) || !knows_nodes;
            if began < owned.launched + LISTING_LAG {
                lags |= began >= owned.launched + ABSENCE;
            } else if long_missing && !(alive && owned.confirmed) {
                gone.push((owned.id.clone(), owned.confirmed));
            }
        }
        for (id, confirmed) in gone {
            if confirmed {
                terminate::confirm_end(&id, nodes, cx, fx);
            }
            // It may only have lost its tag, so its Node is left to the check for orphans, which asks by ID.
            nodes.remove(&id);
        }
        let first = !std::mem::replace(&mut self.has_listed, true);
        self.adopt_from_nodes(nodes, launcher, cx, fx);
        // A listing that lacks an instance known to exist cannot show that there are no others.
        let is_whole = !lags && cx.views.behind(&[Kind::Node]).is_none();
        if launcher.settle_uncertain(is_whole.then_some(began)) || first {
            fx.replan_by(cx.now);
        }
        first
    }

    /// Takes the Nodes' word for the instances that listings fail to show, or are slow to.
    pub fn adopt_from_nodes(
        &self,
        nodes: &mut Nodes,
        launcher: &mut Launcher,
        cx: &Context<'_>,
        fx: &mut Effects,
    ) {
        let may_be_unlisted = |node: &Node| !self.has_listed || cx.now < node.created + LISTING_LAG;
        let mut adopted = false;
        for node in cx.cluster.nodes.values().filter(|node| may_be_unlisted(node)) {
            if node.instance.as_ref().is_some_and(|id| nodes.get(id).is_none())
                && let Some(instance) = instance_behind(node, launcher.intents(), cx)
            {
                let mut owned = OwnedInstance::new(instance, cx.now);
                owned.confirmed = false;
                launcher.adopt(owned, nodes, cx);
                adopted = true;
            }
        }
        if adopted {
            nodes.link(cx, fx);
            fx.replan_by(cx.now);
        }
    }
}

/// For a Node that spotlevel has registered, or that a launch with no known outcome would explain.
fn instance_behind(node: &Node, intents: &Intents, cx: &Context<'_>) -> Option<Instance> {
    let pool = PoolName::from(node.label(labels::POOL)?);
    let mut offering = node.offering().filter(|_| cx.pool(&pool).is_some())?;
    let mut intent = None;
    if !node.finalizers.contains(FINALIZER) {
        let (id, launched) = intents.that_explains(node, &pool)?;
        offering = Offering { capacity_type: launched.offering.capacity_type, ..offering };
        intent = Some(id.clone());
    }
    Some(Instance {
        id: node.instance.clone()?,
        offering,
        subnet: None,
        image: Default::default(),
        launched: node.created,
        state: InstanceState::Live,
        state_reason: None,
        ownership: Some(Ownership {
            cluster: cx.cluster_name(),
            cluster_uid: None,
            purpose: Purpose::Node,
            pool: Some(pool),
            intent,
            deadline: None,
        }),
    })
}

fn expects_news(nodes: &Nodes, intents: &Intents, cx: &Context<'_>) -> bool {
    let just_failed = |node: &Node| !node.ready && cx.now < node.ready_changed + 2 * CALM_LISTING;
    intents.are_uncertain()
        || nodes.iter().any(|owned| match owned.phase() {
            Phase::Ended(_) => false,
            _ if !owned.confirmed => true,
            Phase::Starting => false,
            Phase::Terminating(_) => true,
            _ => owned.node(cx).is_none_or(|node| just_failed(node)),
        })
}

fn take_instance(
    instance: Instance,
    nodes: &mut Nodes,
    launcher: &mut Launcher,
    cx: &Context<'_>,
    fx: &mut Effects,
) {
    let (id, state, state_reason) = (instance.id.clone(), instance.state, instance.state_reason.clone());
    let is_new = nodes.get(&id).is_none();
    if is_new {
        let intent = instance.ownership.as_ref().and_then(|it| it.intent.as_ref());
        let awaited = intent.is_some_and(|intent| launcher.intents().awaits(intent, &id));
        let has_node = || cx.cluster.nodes.values().any(|node| node.instance.as_ref() == Some(&id));
        // Ended instances stay listed for an hour. One whose Node is left still takes up its pool's budget.
        if state.end_cause().is_some() && !awaited && !has_node() {
            return;
        }
        fx.replan_by(cx.now);
    }
    launcher.take_named(instance, nodes, cx);
    if is_new && state.end_cause().is_some() {
        // Its Node says why it is going.
        nodes.link(cx, fx);
    }
    let Some(owned) = nodes.get_mut(&id).filter(|owned| !owned.has_ended()) else { return };
    if std::mem::replace(&mut owned.stopped, state == InstanceState::Stopped) != owned.stopped {
        fx.pass_by(cx.now);
    }
    if let Some(cause) = state.end_cause().filter(|_| owned.end_cause.is_none()) {
        owned.end_cause = Some(cause);
        learn_from_end(owned, cause, state_reason.as_deref(), launcher.cooldowns_mut(), cx, fx);
        terminate::note_shutdown(&id, nodes, cx, fx);
    }
    // Until then its pods may still run, so its Node must stay.
    if matches!(state, InstanceState::Ended(_)) {
        terminate::confirm_end(&id, nodes, cx, fx);
    }
}

fn learn_from_end(
    owned: &mut OwnedInstance,
    cause: EndCause,
    state_reason: Option<&str>,
    cooldowns: &mut Cooldowns,
    cx: &Context<'_>,
    fx: &mut Effects,
) {
    match cause {
        EndCause::Reclaimed => report_reclaim(owned, cooldowns, cx, fx),
        EndCause::NoCapacity => {
            cooldowns.block_offering(&owned.offering, cx.now);
            let (offering, failure) = (owned.offering.clone(), Some(FailureReason::Capacity));
            fx.observe([Evidence::Launch {
                offering,
                source: LaunchSource::Provision,
                asked: 1,
                launched: 0,
                failure,
            }]);
        }
        EndCause::Other if matches!(owned.phase(), Phase::Starting) => {
            note_early_end(owned, state_reason, cooldowns, cx, fx)
        }
        EndCause::Other => {}
    }
}

/// `state_reason` is often the only sign of the cause, such as a KMS key that may not be used.
fn note_early_end(
    owned: &OwnedInstance,
    state_reason: Option<&str>,
    cooldowns: &mut Cooldowns,
    cx: &Context<'_>,
    fx: &mut Effects,
) {
    let reason = state_reason.unwrap_or("EC2 gives no reason");
    // EC2 blames the launch itself, and not whoever ended the instance, so another zone would do no better.
    let is_refused = reason.starts_with("Client.") && !reason.contains("Initiated");
    let fix = if is_refused {
        "; check the class's disks, and that their KMS key admits spotlevel's role"
    } else {
        ""
    };
    let cause = format!("an instance ended while booting ({reason}){fix}");
    fx.journal.record(cx.now, Action::LaunchFailed, owned.describe(), cause.clone());
    join::note_failure(owned, &cause, cooldowns, cx, fx);
    if is_refused && cooldowns.backoff_of(&owned.pool, cx.now).is_none() {
        cooldowns.block_pool(&owned.pool, cause, cx.now);
    }
}
