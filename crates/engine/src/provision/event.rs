//! What the provisioner waits for: the next pass, and the result of each call.

use std::{collections::BTreeMap, sync::Arc};

use spotlevel_core::{
    model::{Brakes, InstanceId, IntentId, Node, ObjectKey, Revision},
    plan::{Plan, moves::Moves},
};

use super::launch::send::Attempt;
use crate::{
    cloud::{CloudResult, FleetRequest, Instance, Message},
    cluster::{ClusterResult, Eviction},
};

pub enum Event {
    PassDue,
    InstancesListed(CloudResult<Vec<Instance>>),
    NodePatched(InstanceId, ClusterResult<()>),
    KubeEventPublished(ClusterResult<()>),

    LaunchesPlanned(Box<Plan>),
    /// `None` if another leader has taken the intents over.
    IntentsWritten(ClusterResult<Option<Revision>>),
    FleetAnswered(IntentId, Box<FleetRequest>, Attempt),

    MovesChosen(Box<Moves>),
    /// With the queue that they came from.
    MessagesReceived(String, CloudResult<Vec<Message>>),
    MessagesDeleted(CloudResult<()>),
    PodsRemoved(InstanceId, Vec<(ObjectKey, ClusterResult<Eviction>)>),
    TerminationAnswered(Vec<InstanceId>, CloudResult<()>),
    OrphansListed(BTreeMap<InstanceId, Arc<Node>>, CloudResult<Vec<Instance>>),
    NodeDeleted(ClusterResult<()>),
    /// With how many templates of retiring pools were found under these brakes.
    TemplatesCleared(Brakes, CloudResult<usize>),
    RetirementReported(ClusterResult<()>),
}
