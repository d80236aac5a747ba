//! Squaring the records with EC2: adopting instances, noticing ended ones, and clearing what is left over.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use spotlevel_core::model::{Evidence, FINALIZER, FailureReason, InstanceId, LaunchSource, Node, Removal};

use super::{Context, Provisioner, owned::Phase};
use crate::cloud::{EndCause, Instance, InstanceFilter, InstanceState, Purpose};

const CALM_LISTING: Duration = Duration::from_secs(60);
const EAGER_LISTING: Duration = Duration::from_secs(5);
/// A new instance can be missing from listings for minutes.
const LISTING_LAG: Duration = Duration::from_secs(5 * 60);
/// One listing that leaves an instance out proves nothing.
const ABSENCE: Duration = Duration::from_secs(30);
const GHOST_CHECK_EVERY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Sweep {
    pub first_listed: Option<Timestamp>,
    last_began: Option<Timestamp>,
    listing: bool,
    failures: u32,
    hurried: bool,
    next_ghost_check: Timestamp,
}

impl Sweep {
    pub fn has_listed(&self) -> bool {
        self.first_listed.is_some()
    }

    pub fn hurry(&mut self) {
        self.hurried = true;
    }
}

impl Provisioner {
    pub(super) fn list_instances(&mut self, cx: &Context<'_>) {
        if self.sweep.listing {
            return;
        }
        let wait = match self.sweep.failures {
            0 if self.sweep.hurried => Duration::from_secs(1),
            0 if !self.expects_news(cx) => CALM_LISTING,
            failures => (EAGER_LISTING * (failures + 1)).min(CALM_LISTING),
        };
        if self.sweep.last_began.is_some_and(|last| !self.is_due(last + wait, cx)) {
            return;
        }
        let began = cx.now;
        (self.sweep.listing, self.sweep.hurried, self.sweep.last_began) = (true, false, Some(began));
        let (cloud, filter) = (self.io.cloud.clone(), InstanceFilter::OwnedBy(self.cluster_name.clone()));
        self.call(async move { cloud.instances(&filter).await }, move |this, cx, listing| {
            this.sweep.listing = false;
            this.pass_by(cx.now + EAGER_LISTING);
            match listing {
                Ok(instances) => this.take_listing(instances, began, cx),
                Err(error) => {
                    this.sweep.failures += 1;
                    this.problems.raise("listing instances", error.with_fix(), cx.now);
                }
            }
        });
    }

    fn expects_news(&self, cx: &Context<'_>) -> bool {
        let just_failed = |node: &Node| !node.ready && cx.now < node.ready_changed + 2 * CALM_LISTING;
        self.intents.are_uncertain()
            || self.owned.values().any(|owned| match owned.phase {
                Phase::Starting | Phase::Ended { .. } => false,
                Phase::Terminating { .. } => true,
                _ => owned.node(cx).is_none_or(|node| just_failed(node)),
            })
    }

    fn take_listing(&mut self, instances: Vec<Instance>, began: Timestamp, cx: &Context<'_>) {
        self.sweep.failures = 0;
        let mut listed = BTreeSet::new();
        for instance in instances {
            let ours = instance
                .ownership
                .as_ref()
                .is_some_and(|it| it.cluster == self.cluster_name && it.purpose == Purpose::Node);
            if ours {
                listed.insert(instance.id.clone());
                self.take_listed(instance, cx);
            }
        }
        let mut gone = Vec::new();
        for owned in self.owned.values_mut().filter(|owned| !owned.has_ended()) {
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
            self.confirm_end(&id, cx);
            // It may only have lost its tag, so its Node is left to the ghost sweep, which asks by ID.
            self.owned.remove(&id);
        }
        let were_uncertain = self.intents.are_uncertain();
        self.intents.settle_by_listing(began);
        if !self.sweep.has_listed() {
            self.sweep.first_listed = Some(cx.now);
            self.link_nodes(cx);
            self.ids_where(|owned| matches!(owned.phase, Phase::Serving))
                .iter()
                .for_each(|id| self.learn_allocatable(id, cx));
            self.wake(cx.now);
        } else if were_uncertain {
            self.wake(cx.now);
        }
    }

    fn take_listed(&mut self, instance: Instance, cx: &Context<'_>) {
        let (id, state) = (instance.id.clone(), instance.state);
        if !self.owned.contains_key(&id) {
            let intent = instance.ownership.as_ref().and_then(|it| it.intent.as_ref());
            let awaited =
                intent.and_then(|it| self.intents.open.get(it)).is_some_and(|open| !open.found.contains(&id));
            // Ended instances stay listed for an hour. Any Node that one left is swept as a ghost.
            if matches!(state, InstanceState::Ended(_)) && !awaited {
                return;
            }
            self.adopt(instance, cx);
            self.wake(cx.now);
        }
        let Some(owned) = self.owned.get(&id).filter(|owned| !owned.has_ended()) else { return };
        match state {
            InstanceState::Live => {}
            InstanceState::Stopped => {
                self.terminate(&id, Removal::Vanished, "it has been stopped".to_owned(), cx)
            }
            InstanceState::Ended(cause) => {
                let offering = owned.offering.clone();
                match cause {
                    EndCause::Reclaimed => self.report_reclaim(&id, cx),
                    EndCause::NoCapacity => {
                        self.cooldowns.rest_offering(&offering, cx.now);
                        let failure = Some(FailureReason::Capacity);
                        self.evidence.push(Evidence::Launch {
                            offering,
                            source: LaunchSource::Provision,
                            launched: 0,
                            failure,
                        });
                    }
                    EndCause::Other if matches!(owned.phase, Phase::Starting) => {
                        self.note_join_failure(
                            &id,
                            "it ended while booting; check the class's disks and their keys",
                            cx,
                        );
                    }
                    EndCause::Other => {}
                }
                self.confirm_end(&id, cx);
            }
        }
    }

    /// Nodes with our finalizer whose instances ended while no daemon was running.
    pub(super) fn sweep_ghosts(&mut self, cx: &Context<'_>) {
        if cx.now < self.sweep.next_ghost_check {
            return;
        }
        let marked = cx
            .cluster
            .nodes
            .values()
            .filter(|node| !self.by_node.contains_key(&node.name) && node.finalizers.contains(FINALIZER));
        let suspects: BTreeMap<InstanceId, _> =
            marked.filter_map(|node| Some((node.instance.clone()?, node.clone()))).collect();
        if suspects.is_empty() {
            return;
        }
        self.sweep.next_ghost_check = cx.now + GHOST_CHECK_EVERY;
        let (cloud, filter) =
            (self.io.cloud.clone(), InstanceFilter::Ids(suspects.keys().cloned().collect()));
        self.call(async move { cloud.instances(&filter).await }, move |this, cx, listing| {
            let Ok(instances) = listing else { return };
            for (id, node) in suspects {
                let ended = match instances.iter().find(|instance| instance.id == id) {
                    Some(instance) => matches!(instance.state, InstanceState::Ended(_)),
                    None => !node.ready && cx.now >= node.created + LISTING_LAG,
                };
                if ended {
                    this.release(&node, cx);
                }
            }
        });
    }
}
