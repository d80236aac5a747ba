//! Whether the cluster behind the kubeconfig is the one that the instances joined.
//!
//! In any other cluster, each instance would look like one that never joined, and be ended with no drain.

use std::time::Duration;

use jiff::Timestamp;
use spotlevel_config::kubernetes::Kind;
use spotlevel_core::model::Uid;

use super::{Context, Effects, Event, Intents, Nodes, OwnedInstance};
use crate::{
    clock::backoff,
    cluster::ClusterResult,
    status::{Problem, ProblemKind},
};

/// A proxy can be pointed elsewhere at any time.
const READ_EVERY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Identity {
    uid: Option<Uid>,
    changed: bool,
    reading: bool,
    failures: u32,
    next_read: Timestamp,
    /// Whether the instances have been held against the Nodes.
    compared: bool,
    /// Why this may be the wrong cluster.
    suspicion: Option<String>,
}

impl Identity {
    pub fn uid(&self) -> Option<&Uid> {
        self.uid.as_ref()
    }

    /// Another cluster now answers, so nothing that this term has learned holds.
    pub fn has_changed(&self) -> bool {
        self.changed
    }

    /// Why nothing may be launched or removed.
    pub fn doubt(&self) -> Option<String> {
        let unchecked = || "spotlevel has yet to match its instances with this cluster's Nodes".to_owned();
        self.suspicion.clone().or_else(|| (!self.compared || self.changed).then(unchecked))
    }

    pub fn problem(&self) -> Option<Problem> {
        self.suspicion.as_ref().map(|it| ProblemKind::WrongCluster.because(it))
    }

    pub fn read(&mut self, cx: &Context<'_>, fx: &mut Effects) {
        if !self.reading && fx.is_due(self.next_read, cx) {
            self.reading = true;
            let cluster = fx.io.cluster.clone();
            fx.call(async move { Event::IdentityRead(cluster.identity().await) });
        }
    }

    pub fn take_read(&mut self, read: ClusterResult<Uid>, cx: &Context<'_>, fx: &mut Effects) {
        self.reading = false;
        self.next_read = cx.now + READ_EVERY;
        match read {
            Ok(uid) if self.uid.is_none() => {
                (self.uid, self.suspicion) = (Some(uid), None);
                fx.pass_by(cx.now);
            }
            Ok(uid) => self.confirm(&uid),
            Err(error) if self.uid.is_none() => {
                self.failures += 1;
                self.next_read =
                    cx.now + backoff(Duration::from_secs(1), READ_EVERY / 4, self.failures, &mut fx.random);
                fx.pass_by(self.next_read);
                self.suspect(Some(format!(
                    "nothing is launched or removed until the cluster's identity is known: {error}"
                )));
            }
            // Each termination asks again.
            Err(_) => {}
        }
    }

    pub fn confirm(&mut self, uid: &Uid) {
        if self.uid.as_ref() != Some(uid) {
            tracing::warn!("another cluster now answers at the kubeconfig's address");
            self.changed = true;
        }
    }

    /// A Node or an intent in this cluster shows that an instance belongs here, whatever its tag says.
    pub fn compare(&mut self, nodes: &Nodes, intents: &Intents, cx: &Context<'_>) {
        let is_known = nodes.known_since().is_some() && cx.views.behind(&[Kind::Node]).is_none();
        let Some(uid) = self.uid.as_ref().filter(|_| is_known) else { return };
        let has_joined_here = |owned: &OwnedInstance| owned.confirmed && owned.node.is_some();
        // Earlier releases set no tag, so their instances are judged by where the others are.
        let any_joined_here = nodes.iter().any(has_joined_here);
        let mut elsewhere = nodes.iter().filter(|owned| {
            let intended = owned.intent.as_ref().is_some_and(|intent| intents.contains(intent));
            let tagged_otherwise = owned.cluster_uid.as_ref().map_or(!any_joined_here, |tag| tag != uid);
            // A Node seen earlier proves nothing, since a watch can outlive a change of cluster.
            owned.confirmed && owned.node.is_none() && !owned.is_going() && !intended && tagged_otherwise
        });
        let suspicion = elsewhere.next().map(|first| {
            let evidence = match &first.cluster_uid {
                Some(tag) => format!("was launched for the cluster whose kube-system has the UID {tag}, and this one's is {uid}"),
                None => "has no Node in this cluster, and neither has any other".to_owned(),
            };
            format!(
                "nothing is launched or removed, because this may be the wrong cluster: the instance {} of {} {evidence}; \
                 correct the kubeconfig or cluster.name, or terminate the instance if its cluster is gone",
                first.id,
                cx.cluster_name()
            )
        });
        self.compared = true;
        self.suspect(suspicion);
    }

    fn suspect(&mut self, suspicion: Option<String>) {
        if let Some(suspicion) = suspicion.as_ref().filter(|_| self.suspicion.is_none()) {
            tracing::warn!("{suspicion}");
        }
        self.suspicion = suspicion;
    }
}
