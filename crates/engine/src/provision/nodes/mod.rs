//! spotlevel's instances, the Node of each, and the phase that each is in.

mod owned;

use std::{collections::BTreeMap, ops::Index, sync::Arc};

use jiff::Timestamp;
pub use owned::{
    End, JOINED_ANNOTATION, LISTING_LAG, OwnedInstance, PATCH_RETRY, Phase, Replacing, Termination,
    has_joined, is_registered,
};
use spotlevel_core::{
    model::{InstanceId, Node, NodeName},
    plan::{MachineId, NodeRef},
};

use super::{Context, Effects, Event, effects::PROMPT_PASS, removal::drain::Drain};
use crate::{
    cluster::{ClusterError, ClusterResult, NodePatch},
    status::ProblemKind,
};

#[derive(Default)]
pub struct Nodes {
    owned: BTreeMap<InstanceId, OwnedInstance>,
    by_node: BTreeMap<NodeName, InstanceId>,
    known_since: Option<Timestamp>,
}

impl Index<&InstanceId> for Nodes {
    type Output = OwnedInstance;

    fn index(&self, id: &InstanceId) -> &OwnedInstance {
        &self.owned[id]
    }
}

impl Nodes {
    pub fn get(&self, id: &InstanceId) -> Option<&OwnedInstance> {
        self.owned.get(id)
    }

    pub fn get_mut(&mut self, id: &InstanceId) -> Option<&mut OwnedInstance> {
        self.owned.get_mut(id)
    }

    pub fn named(&self, name: &NodeName) -> Option<&OwnedInstance> {
        self.owned.get(self.by_node.get(name)?)
    }

    pub fn iter(&self) -> impl Iterator<Item = &OwnedInstance> + Clone {
        self.owned.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut OwnedInstance> {
        self.owned.values_mut()
    }

    pub fn ids_where(&self, wanted: impl Fn(&OwnedInstance) -> bool) -> Vec<InstanceId> {
        self.owned.values().filter(|owned| wanted(owned)).map(|owned| owned.id.clone()).collect()
    }

    pub fn is_serving(&self, host: &NodeRef) -> bool {
        match host {
            NodeRef::Own(MachineId::Instance(id)) => {
                self.owned.get(id).is_some_and(|it| matches!(it.phase, Phase::Serving))
            }
            NodeRef::Own(MachineId::Intended(..)) => false,
            NodeRef::Other(_) => true,
        }
    }

    pub fn insert(&mut self, owned: OwnedInstance) {
        self.owned.insert(owned.id.clone(), owned);
    }

    pub fn remove(&mut self, id: &InstanceId) {
        self.owned.remove(id);
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&mut OwnedInstance) -> bool) {
        self.owned.retain(|_, owned| keep(owned));
    }

    /// When EC2's first listing came in or failed. From then on, the records hold every instance that has left a trace.
    pub fn known_since(&self) -> Option<Timestamp> {
        self.known_since
    }

    pub fn note_known(&mut self, now: Timestamp) {
        self.known_since.get_or_insert(now);
    }

    pub fn note_pods_changed(&mut self, node: &NodeName, now: Timestamp) {
        if let Some(owned) = self.by_node.get(node).and_then(|id| self.owned.get_mut(id)) {
            owned.quiet_since = now;
        }
    }

    pub fn set_phase(&mut self, id: &InstanceId, phase: Phase, cx: &Context<'_>, fx: &mut Effects) {
        if let Some(owned) = self.owned.get_mut(id) {
            owned.phase = phase;
            owned.planned_for = Vec::new();
            fx.replan_by(cx.now + PROMPT_PASS);
        }
    }

    /// By provider ID alone: a name can pass to another instance with its address.
    pub fn link(&mut self, cx: &Context<'_>, fx: &mut Effects) {
        self.by_node.retain(|name, id| {
            let Some(owned) = self.owned.get_mut(id) else { return false };
            let holds = cx.cluster.nodes.get(name).is_some_and(|node| node.instance.as_ref() == Some(id));
            if !holds {
                (owned.node, owned.quiet_since) = (None, cx.now);
            }
            holds
        });
        let mut first_seen = Vec::new();
        for node in cx.cluster.nodes.values() {
            let owned = node.instance.as_ref().and_then(|id| self.owned.get_mut(id));
            let Some(owned) = owned.filter(|owned| owned.node.is_none()) else { continue };
            owned.node = Some(node.name.clone());
            self.by_node.insert(node.name.clone(), owned.id.clone());
            if !std::mem::replace(&mut owned.node_seen, true) && matches!(owned.phase, Phase::Starting) {
                first_seen.push((owned.id.clone(), node));
            }
        }
        // An earlier leader left its progress on the Node.
        for (id, node) in first_seen {
            match Drain::resume(node, cx.now) {
                Some(drain) => self.set_phase(&id, Phase::Draining(drain), cx, fx),
                None if has_joined(node) => self.set_phase(&id, Phase::Serving, cx, fx),
                None => {}
            }
        }
    }

    /// Does nothing while an earlier patch of this revision may still be on its way.
    pub fn patch(
        &mut self,
        id: &InstanceId,
        node: &Arc<Node>,
        patch: NodePatch,
        cx: &Context<'_>,
        fx: &mut Effects,
    ) {
        fx.pass_by(cx.now + PATCH_RETRY);
        let Some(owned) = self.owned.get_mut(id) else { return };
        if owned.awaits_patch(node, cx.now) {
            return;
        }
        owned.patching = true;
        owned.patched = Some((node.revision.clone(), cx.now));
        let (cluster, node, id) = (fx.io.cluster.clone(), node.clone(), id.clone());
        fx.call(async move { Event::NodePatched(id, cluster.patch_node(&node, &patch).await.map(drop)) });
    }

    pub fn take_patched(
        &mut self,
        id: &InstanceId,
        result: ClusterResult<()>,
        cx: &Context<'_>,
        fx: &mut Effects,
    ) {
        if let Some(owned) = self.owned.get_mut(id) {
            owned.patching = false;
        }
        fx.pass_by(cx.now + PROMPT_PASS);
        if let Err(error @ (ClusterError::Denied(_) | ClusterError::Unavailable(_))) = result {
            fx.problems.raise(ProblemKind::NodePatch, format!("patching a Node: {error}"), cx.now);
        }
    }

    pub fn patches_in_flight(&self) -> usize {
        self.owned.values().filter(|owned| owned.patching).count()
    }
}
