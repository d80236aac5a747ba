//! All that a part of the provisioner can cause beyond its own state.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use spotlevel_core::{
    Random,
    model::{Evidence, Node},
};

use super::{Context, Event, Journal, problems::Problems};
use crate::{
    clock::Clock,
    cloud::Cloud,
    cluster::{Cluster, ClusterResult, KubeEvent, Subject},
    jobs::Jobs,
};

/// Nothing is left unlooked at for longer than this.
const IDLE_PASS: Duration = Duration::from_secs(20);
/// Lets the changes of one moment share a pass.
pub const PROMPT_PASS: Duration = Duration::from_millis(200);
/// Events are a courtesy, and must not crowd out the calls that matter.
const EVENTS_IN_FLIGHT: usize = 25;

/// The outside world, for calls that outlive a pass.
#[derive(Clone)]
pub struct Io {
    pub cloud: Arc<dyn Cloud>,
    pub cluster: Arc<dyn Cluster>,
    pub clock: Clock,
}

/// One queue of calls and one source of randomness for all parts, so that a seed gives one order.
pub struct Effects {
    pub io: Io,
    pub random: Random,
    pub journal: Journal,
    pub problems: Problems,
    jobs: Jobs<Event>,
    next_pass: Timestamp,
    replan: bool,
    evidence: Vec<Evidence>,
    events_in_flight: usize,
}

impl Effects {
    pub fn new(io: Io, random: Random, journal: Journal) -> Self {
        Self {
            next_pass: io.clock.now(),
            io,
            random,
            journal,
            problems: Problems::default(),
            jobs: Jobs::default(),
            replan: false,
            evidence: Vec::new(),
            events_in_flight: 0,
        }
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Event {
        tokio::select! {
            biased;
            event = self.jobs.next() => event,
            () = self.io.clock.sleep_until(self.next_pass) => Event::PassDue,
        }
    }

    pub fn call(&mut self, work: impl Future<Output = Event> + Send + 'static) {
        self.jobs.start(work);
    }

    pub fn begin_pass(&mut self, now: Timestamp) {
        self.next_pass = now + IDLE_PASS;
    }

    pub fn pass_by(&mut self, moment: Timestamp) {
        self.next_pass = self.next_pass.min(moment);
    }

    /// Whether `moment` has come. If not, makes sure of a pass when it does.
    pub fn is_due(&mut self, moment: Timestamp, cx: &Context<'_>) -> bool {
        if cx.now < moment {
            self.pass_by(moment);
        }
        cx.now >= moment
    }

    /// Asks for a pass by `moment`, and for a new plan without the usual wait.
    pub fn replan_by(&mut self, moment: Timestamp) {
        self.replan = true;
        self.pass_by(moment);
    }

    pub fn take_replan(&mut self) -> bool {
        std::mem::take(&mut self.replan)
    }

    /// For the prober.
    pub fn observe(&mut self, evidence: impl IntoIterator<Item = Evidence>) {
        self.evidence.extend(evidence);
    }

    pub fn take_evidence(&mut self) -> Vec<Evidence> {
        std::mem::take(&mut self.evidence)
    }

    /// Publishes a Kubernetes Event. False if too many are already on their way.
    pub fn announce(&mut self, about: Subject, warning: bool, reason: &'static str, message: String) -> bool {
        if self.events_in_flight >= EVENTS_IN_FLIGHT {
            return false;
        }
        self.events_in_flight += 1;
        let (cluster, event) = (self.io.cluster.clone(), KubeEvent { about, warning, reason, message });
        self.call(async move { Event::KubeEventPublished(cluster.publish(&event).await) });
        true
    }

    /// As `announce`, for an instance that may have no Node.
    pub fn announce_on(
        &mut self,
        node: Option<&Arc<Node>>,
        warning: bool,
        reason: &'static str,
        message: String,
    ) -> bool {
        node.is_some_and(|node| {
            self.announce(Subject::Node(node.name.clone(), node.uid.clone()), warning, reason, message)
        })
    }

    pub fn take_announced(&mut self, published: ClusterResult<()>) {
        self.events_in_flight -= 1;
        if let Err(error) = published {
            tracing::debug!("cannot publish an Event: {error}");
        }
    }
}
