//! Warnings from the interruption queue, or from the Spot requests where there is none.
//!
//! They may be repeated, late, malformed or about anyone's instance.

use std::time::Duration;

use jiff::Timestamp;
use spotlevel_core::model::{CapacityType, Evidence, Removal};

use super::{drain::Drain, drainer};
use crate::{
    clock::backoff,
    cloud::{CloudError, CloudResult, Message, Notice, NoticeKind},
    provision::{Context, Cooldowns, Effects, Event, Nodes, OwnedInstance},
    status::ProblemKind,
};

/// A twelfth of the two minutes that a warning gives.
const POLL_EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Interruptions {
    receiving: bool,
    failures: u32,
    next_receive: Timestamp,
}

/// What the messages mean for the other parts.
#[derive(Default)]
pub struct Warnings {
    /// Some node's pods will need room.
    pub reclaim: bool,
    /// Some instance may have stopped or ended.
    pub stopping: bool,
}

impl Interruptions {
    pub fn receive(&mut self, nodes: &Nodes, cx: &Context<'_>, fx: &mut Effects) {
        let queue = cx.config.settings.interruption_queue.clone();
        let at_risk =
            |owned: &OwnedInstance| owned.offering.capacity_type == CapacityType::Spot && !owned.is_going();
        if self.receiving
            || queue.is_none() && !nodes.iter().any(at_risk)
            || !fx.is_due(self.next_receive, cx)
        {
            return;
        }
        self.receiving = true;
        let cloud = fx.io.cloud.clone();
        fx.call(async move {
            let Some(queue) = queue else { return Event::SpotRequestsRead(cloud.spot_warnings().await) };
            let received = cloud.receive(&queue).await;
            Event::MessagesReceived(queue, received)
        });
    }

    pub fn take_polled(
        &mut self,
        polled: CloudResult<Vec<Notice>>,
        nodes: &mut Nodes,
        cooldowns: &mut Cooldowns,
        cx: &Context<'_>,
        fx: &mut Effects,
    ) -> Warnings {
        let mut warnings = Warnings::default();
        self.next_receive = cx.now + POLL_EVERY;
        self.take_outcome(polled.as_ref().err(), cx, fx);
        for notice in polled.unwrap_or_default() {
            // A warning is listed again on every call.
            if nodes.get(&notice.instance).is_some_and(|owned| !owned.reclaim_reported) {
                take_notice(&notice, &mut warnings, nodes, cooldowns, cx, fx);
            }
        }
        warnings
    }

    fn take_outcome(&mut self, error: Option<&CloudError>, cx: &Context<'_>, fx: &mut Effects) {
        self.receiving = false;
        self.failures = error.map_or(0, |_| self.failures + 1);
        if let Some(error) = error {
            let wait =
                backoff(Duration::from_secs(1), Duration::from_secs(30), self.failures, &mut fx.random);
            self.next_receive = self.next_receive.max(cx.now + wait);
            let message = format!("Spot nodes may be reclaimed with no drain: {}", error.with_fix());
            fx.problems.raise(ProblemKind::Interruptions, message, cx.now);
        }
    }

    pub fn take_received(
        &mut self,
        queue: String,
        received: CloudResult<Vec<Message>>,
        nodes: &mut Nodes,
        cooldowns: &mut Cooldowns,
        cx: &Context<'_>,
        fx: &mut Effects,
    ) -> Warnings {
        self.take_outcome(received.as_ref().err(), cx, fx);
        take_messages(received.unwrap_or_default(), queue, nodes, cooldowns, cx, fx)
    }
}

fn take_messages(
    messages: Vec<Message>,
    queue: String,
    nodes: &mut Nodes,
    cooldowns: &mut Cooldowns,
    cx: &Context<'_>,
    fx: &mut Effects,
) -> Warnings {
    let mut warnings = Warnings::default();
    let mut receipts = Vec::new();
    for message in messages {
        let notices = message
            .notices()
            .inspect_err(|error| tracing::warn!("dropped a message that is no EventBridge event: {error}"));
        let notices = notices.unwrap_or_default();
        notices.iter().for_each(|notice| take_notice(notice, &mut warnings, nodes, cooldowns, cx, fx));
        // AWS announces a retirement once, so the message stays until the drain would survive a crash.
        let unmarked = |notice: &Notice| {
            let node = nodes.get(&notice.instance).filter(|it| !it.is_going()).and_then(|it| it.node(cx));
            notice.kind == NoticeKind::Retirement
                && node
                    .is_some_and(|node| Drain::resume(node, cx.now).is_none_or(|it| it.reason.urgency() == 0))
        };
        if !notices.iter().any(unmarked) {
            receipts.push(message.receipt);
        }
    }
    if !receipts.is_empty() {
        let cloud = fx.io.cloud.clone();
        fx.call(async move { Event::MessagesDeleted(cloud.acknowledge(&queue, &receipts).await) });
    }
    warnings
}

pub fn take_deleted(result: CloudResult<()>, cx: &Context<'_>, fx: &mut Effects) {
    if let Err(error) = result {
        fx.problems.raise(
            ProblemKind::Interruptions,
            format!("deleting interruptions: {}", error.with_fix()),
            cx.now,
        );
    }
}

fn take_notice(
    notice: &Notice,
    warnings: &mut Warnings,
    nodes: &mut Nodes,
    cooldowns: &mut Cooldowns,
    cx: &Context<'_>,
    fx: &mut Effects,
) {
    let id = &notice.instance;
    let Some(owned) = nodes.get_mut(id).filter(|owned| !owned.has_ended()) else { return };
    match notice.kind {
        // A node that spotlevel ended says nothing more about capacity.
        NoticeKind::SpotWarning if !owned.is_going() => {
            report_reclaim(owned, cooldowns, cx, fx);
            warnings.reclaim = true;
            drainer::begin(
                id,
                Removal::Interrupted,
                "EC2 will reclaim it within two minutes".to_owned(),
                nodes,
                cx,
                fx,
            );
        }
        NoticeKind::Retirement => drainer::begin(
            id,
            Removal::Maintenance,
            "AWS has scheduled its retirement".to_owned(),
            nodes,
            cx,
            fx,
        ),
        NoticeKind::RebalanceAdvice if !std::mem::replace(&mut owned.advice_reported, true) => {
            fx.observe([Evidence::RebalanceAdvised(owned.offering.clone())]);
        }
        // The message may be late, so only EC2's own listing is believed.
        NoticeKind::Stopping => {
            warnings.stopping = true;
            fx.pass_by(cx.now);
        }
        NoticeKind::SpotWarning | NoticeKind::RebalanceAdvice => {}
    }
}

pub fn report_reclaim(
    owned: &mut OwnedInstance,
    cooldowns: &mut Cooldowns,
    cx: &Context<'_>,
    fx: &mut Effects,
) {
    if owned.offering.capacity_type == CapacityType::Spot
        && !std::mem::replace(&mut owned.reclaim_reported, true)
    {
        cooldowns.block_offering(&owned.offering, cx.now);
        fx.observe([Evidence::Reclaimed(owned.offering.clone())]);
    }
}
