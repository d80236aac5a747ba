//! Squaring the records with EC2's listings: adopting instances, and noticing those that have ended.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use spotlevel_core::model::{Evidence, FailureReason, LaunchSource, Node, Removal};

use super::{
    Context, Effects, Event, Intents, Launcher, Nodes, OwnedInstance, Phase,
    launch::{cooldown::Cooldowns, join},
    removal::{interruption::report_reclaim, terminate},
};
use crate::{
    cloud::{CloudResult, EndCause, Instance, InstanceFilter, InstanceState, Purpose},
    status::{Action, ProblemKind},
};

const CALM_LISTING: Duration = Duration::from_secs(60);
const EAGER_LISTING: Duration = Duration::from_secs(5);
/// A new instance can be missing from listings for minutes.
pub const LISTING_LAG: Duration = Duration::from_secs(5 * 60);
/// One listing that leaves an instance out proves nothing.
const ABSENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct InstanceSync {
    last_began: Option<Timestamp>,
    listing: bool,
    failures: u32,
    hurried: bool,
}

impl InstanceSync {
    pub fn hurry(&mut self) {
        self.hurried = true;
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
        let mut gone = Vec::new();
        for owned in nodes.iter_mut().filter(|owned| !owned.has_ended()) {
            if listed.contains(&owned.id) {
                owned.missing_since = None;
                continue;
            }
            let long_missing = began >= *owned.missing_since.get_or_insert(began) + ABSENCE;
            let alive = owned.node(cx).is_some_and(|node| node.ready) || !cx.synced;
            if long_missing && !alive && began >= owned.launched + LISTING_LAG {
                gone.push(owned.id.clone());
            }
        }
        for id in gone {
            terminate::confirm_end(&id, nodes, cx, fx);
            // It may only have lost its tag, so its Node is left to the check for orphans, which asks by ID.
            nodes.remove(&id);
        }
        let were_uncertain = launcher.settle_by_listing(began);
        let first = nodes.note_listing(cx.now);
        if first {
            nodes.link(cx, fx);
        }
        if first || were_uncertain {
            fx.replan_by(cx.now);
        }
        first
    }
}

fn expects_news(nodes: &Nodes, intents: &Intents, cx: &Context<'_>) -> bool {
    let just_failed = |node: &Node| !node.ready && cx.now < node.ready_changed + 2 * CALM_LISTING;
    intents.are_uncertain()
        || nodes.iter().any(|owned| match owned.phase() {
            Phase::Starting | Phase::Ended(_) => false,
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
    if nodes.get(&id).is_none() {
        let intent = instance.ownership.as_ref().and_then(|it| it.intent.as_ref());
        let awaited = intent.is_some_and(|intent| launcher.intents().awaits(intent, &id));
        // Ended instances stay listed for an hour. Any Node that one left is released as an orphan.
        if state.end_cause().is_some() && !awaited {
            return;
        }
        launcher.adopt(instance, nodes, cx.now);
        fx.replan_by(cx.now);
    }
    let Some(owned) = nodes.get_mut(&id).filter(|owned| !owned.has_ended()) else { return };
    match state {
        InstanceState::Live => {}
        InstanceState::Stopped => {
            terminate::begin(&id, Removal::Vanished, "it has been stopped".to_owned(), nodes, cx, fx)
        }
        InstanceState::ShuttingDown(cause) | InstanceState::Ended(cause) => {
            let (offering, cooldowns) = (owned.offering.clone(), launcher.cooldowns_mut());
            match cause {
                EndCause::Reclaimed => report_reclaim(owned, cooldowns, cx, fx),
                EndCause::NoCapacity => {
                    cooldowns.block_offering(&offering, cx.now);
                    let failure = Some(FailureReason::Capacity);
                    fx.observe([Evidence::Launch {
                        offering,
                        source: LaunchSource::Provision,
                        launched: 0,
                        failure,
                    }]);
                }
                EndCause::Other if matches!(owned.phase(), Phase::Starting) => {
                    note_early_end(owned, state_reason.as_deref(), cooldowns, cx, fx)
                }
                EndCause::Other => {}
            }
            terminate::confirm_end(&id, nodes, cx, fx);
        }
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
