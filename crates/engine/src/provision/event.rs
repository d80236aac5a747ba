//! What the provisioner waits for: the next pass, and the result of each call.

use std::{collections::BTreeMap, sync::Arc};

use spotlevel_core::{
    model::{Brakes, InstanceId, IntentId, Node, ObjectKey, Revision, Uid},
    plan::{Plan, moves::Moves},
};

use super::{
    launch::{intent_store::Claimed, send::Attempt},
    removal::last_check::LastCheck,
};
use crate::{
    cloud::{CloudResult, FleetRequest, Instance, Message, Notice},
    cluster::{ClusterResult, Eviction},
};

pub enum Event {
    PassDue,
    IntentsClaimed(Result<Claimed, String>),
    IdentityRead(ClusterResult<Uid>),
    InstancesListed(CloudResult<Vec<Instance>>),
    NodePatched(InstanceId, ClusterResult<()>),
    KubeEventPublished(ClusterResult<()>),

    LaunchesPlanned(Box<Plan>),
    /// `None` if another leader has taken the intents over.
    IntentsWritten(ClusterResult<Option<Revision>>),
    /// `None` if the gate stopped it.
    FleetAnswered(IntentId, Box<FleetRequest>, Option<Attempt>),

    MovesChosen(Box<Moves>),
    /// With the queue that they came from.
    MessagesReceived(String, CloudResult<Vec<Message>>),
    SpotRequestsRead(CloudResult<Vec<Notice>>),
    MessagesDeleted(CloudResult<()>),
    PodsRemoved(InstanceId, Vec<(ObjectKey, ClusterResult<Eviction>)>),
    LastChecked(LastCheck),
    TerminationAnswered(Vec<(InstanceId, bool)>, CloudResult<()>),
    OrphansListed(BTreeMap<InstanceId, Arc<Node>>, CloudResult<Vec<Instance>>),
    NodeDeleted(ClusterResult<()>),
    /// With how many templates of retiring pools were found under these brakes.
    TemplatesCleared(Brakes, CloudResult<usize>),
    RetirementReported(ClusterResult<()>),
}
