//! Nodes that stop working, or that someone deletes.

use std::time::Duration;

use spotlevel_core::model::{Removal, duration};

use super::{
    Context, Provisioner,
    owned::{Owned, Phase},
};

/// Beyond this part of the cluster, the fault is likelier in the network or the control plane than in the nodes.
const MASS_FAILURE_PERCENT: usize = 20;
/// A kubelet that restarts registers its Node again within this time.
const REREGISTRATION: Duration = Duration::from_secs(60);
/// A Node whose readiness last changed this soon after its creation is taken never to have been Ready.
const START_UP: Duration = Duration::from_secs(60);

impl Provisioner {
    pub(super) fn check_health(&mut self, cx: &Context<'_>) {
        self.removals_halted = self.is_mass_failure(cx);
        let unwell = self.ids_where(|owned| {
            let node = owned.node(cx);
            match owned.phase {
                Phase::Starting => node.is_some_and(|node| node.deleting),
                Phase::Serving | Phase::Replacing(_) => node.is_none_or(|node| node.deleting || !node.ready),
                Phase::Draining(_) => node.is_some_and(|node| node.deleting),
                Phase::Terminating { .. } | Phase::Ended { .. } => false,
            }
        });
        for id in unwell {
            let owned = &self.owned[&id];
            let (node, quiet_since) = (owned.node(cx), owned.quiet_since);
            let may_remove =
                !self.removals_halted && cx.brakes().paused.is_none() && !cx.is_shifted(&owned.offering.zone);
            match node {
                Some(node) if node.deleting => {
                    self.drain(&id, Removal::Deleted, "its Node was deleted".to_owned(), cx)
                }
                Some(node) => {
                    let timeout = cx.settings().not_ready_timeout;
                    if may_remove && self.is_due(node.ready_changed + timeout, cx) {
                        self.drain(
                            &id,
                            Removal::NotReady,
                            format!("NotReady for {}", duration::format(timeout)),
                            cx,
                        );
                    }
                }
                None if may_remove && self.is_due(quiet_since + REREGISTRATION, cx) => {
                    self.terminate(&id, Removal::Deleted, "its Node is gone".to_owned(), cx);
                }
                None => {}
            }
        }
    }

    /// Older than this term, with no Node and no intent to show that it was launched for this cluster and has yet to join.
    pub(super) fn is_stray(&self, owned: &Owned) -> bool {
        matches!(owned.phase, Phase::Starting)
            && owned.node.is_none()
            && self.sweep.first_listed.is_some_and(|listed| owned.launched < listed)
            && owned.intent.as_ref().is_none_or(|intent| !self.intents.open.contains_key(intent))
    }

    fn is_mass_failure(&self, cx: &Context<'_>) -> bool {
        let failed = cx.cluster.nodes.values().filter(|node| !node.ready).filter(|node| {
            match self.by_node.get(&node.name).and_then(|id| self.owned.get(id)) {
                Some(owned) => !owned.is_going() && !matches!(owned.phase, Phase::Starting),
                // Someone else's node that is still starting has not failed either.
                None => node.ready_changed > node.created + START_UP,
            }
        });
        // Many of these mean the wrong cluster, or one restored from a backup.
        let nodeless = self
            .owned
            .values()
            .filter(|it| it.node.is_none() && (matches!(it.phase, Phase::Serving) || self.is_stray(it)));
        let nodeless = nodeless.count();
        let failed = failed.count() + nodeless;
        failed >= 2 && failed * 100 > (cx.cluster.nodes.len() + nodeless) * MASS_FAILURE_PERCENT
    }
}
