//! Nodes that stop working, or that someone deletes.

use std::time::Duration;

use spotlevel_config::kubernetes::Kind;
use spotlevel_core::model::{Removal, duration};

use super::{drainer, terminate};
use crate::{
    provision::{Context, Effects, Intents, Nodes, OwnedInstance, Phase},
    status::{Problem, ProblemKind},
};

/// Beyond this part of the cluster, the fault is likelier in the network or the control plane than in the nodes.
const MASS_FAILURE_PERCENT: usize = 20;
/// A kubelet that restarts registers its Node again within this time.
const REREGISTRATION: Duration = Duration::from_secs(60);
/// A Node whose readiness last changed this soon after its creation is taken never to have been Ready.
const START_UP: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Health {
    removals_halted: bool,
}

impl Health {
    /// So many nodes have failed that none is removed.
    pub fn removals_halted(&self) -> bool {
        self.removals_halted
    }

    pub fn may_disrupt(&self, cx: &Context<'_>) -> bool {
        cx.brakes().pause(cx.now).is_none() && !self.removals_halted
    }

    pub fn problem(&self) -> Option<Problem> {
        let halted = "so many nodes are NotReady or have no Node that none is being removed; check the network and \
            the control plane, and that cluster.name is this cluster's alone";
        self.removals_halted.then(|| ProblemKind::RemovalsHalted.because(halted))
    }

    pub fn count_failures(&mut self, nodes: &Nodes, intents: &Intents, cx: &Context<'_>) {
        self.removals_halted = is_mass_failure(nodes, intents, cx);
    }

    pub fn check(&self, nodes: &mut Nodes, cx: &Context<'_>, fx: &mut Effects) {
        for id in nodes.ids_where(|owned| owned.stopped) {
            terminate::begin(&id, Removal::Vanished, "it has been stopped".to_owned(), nodes, cx, fx);
        }
        let unwell = nodes.ids_where(|owned| {
            let node = owned.node(cx);
            match owned.phase() {
                Phase::Starting => node.is_some_and(|node| node.deleting),
                Phase::Serving | Phase::Replacing(_) => node.is_none_or(|node| node.deleting || !node.ready),
                Phase::Draining(_) => node.is_some_and(|node| node.deleting),
                Phase::Terminating(_) | Phase::Ended(_) => false,
            }
        });
        for id in unwell {
            let owned = &nodes[&id];
            let (node, quiet_since) = (owned.node(cx), owned.quiet_since);
            let may_remove = self.may_disrupt(cx)
                && cx.pause_of(&owned.pool).is_none()
                && !cx.is_shifted(&owned.offering.zone)
                && cx.views.incomplete(&[Kind::Node]).is_none();
            match node {
                Some(node) if node.deleting => {
                    drainer::begin(&id, Removal::Deleted, "its Node was deleted".to_owned(), nodes, cx, fx)
                }
                Some(node) => {
                    let timeout = cx.settings().not_ready_timeout;
                    if may_remove && fx.is_due(node.ready_changed + timeout, cx) {
                        drainer::begin(
                            &id,
                            Removal::NotReady,
                            format!("NotReady for {}", duration::format(timeout)),
                            nodes,
                            cx,
                            fx,
                        );
                    }
                }
                None if may_remove && fx.is_due(quiet_since + REREGISTRATION, cx) => {
                    terminate::begin(&id, Removal::Deleted, "its Node is gone".to_owned(), nodes, cx, fx);
                }
                None => {}
            }
        }
    }
}

/// Older than this term, with no Node and no intent to show that it was launched for this cluster and has yet to join.
pub fn is_stray(owned: &OwnedInstance, nodes: &Nodes, intents: &Intents) -> bool {
    matches!(owned.phase(), Phase::Starting)
        && owned.node.is_none()
        && nodes.known_since().is_some_and(|listed| owned.launched < listed)
        && owned.intent.as_ref().is_none_or(|intent| !intents.contains(intent))
}

fn is_mass_failure(nodes: &Nodes, intents: &Intents, cx: &Context<'_>) -> bool {
    let failed = cx.cluster.nodes.values().filter(|node| !node.ready).filter(|node| {
        match nodes.named(&node.name) {
            Some(owned) => !owned.is_going() && !matches!(owned.phase(), Phase::Starting),
            // Someone else's node that is still starting has not failed either.
            None => node.ready_changed > node.created + START_UP,
        }
    });
    // Many of these mean the wrong cluster, or one restored from a backup.
    let nodeless = nodes.iter().filter(|it| {
        it.node.is_none() && (matches!(it.phase(), Phase::Serving) || is_stray(it, nodes, intents))
    });
    let nodeless = nodeless.count();
    let failed = failed.count() + nodeless;
    failed >= 2 && failed * 100 > (cx.cluster.nodes.len() + nodeless) * MASS_FAILURE_PERCENT
}
