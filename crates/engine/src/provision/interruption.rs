//! Warnings from the interruption queue. They may be repeated, late, malformed or about anyone's instance.

use std::time::Duration;

use jiff::Timestamp;
use spotlevel_core::model::{CapacityType, Evidence, InstanceId, Removal};

use super::{Context, Provisioner, drain::Drain};
use crate::{
    clock::backoff,
    cloud::{Message, Notice, NoticeKind},
};

#[derive(Default)]
pub struct Queue {
    receiving: bool,
    failures: u32,
    next_receive: Timestamp,
}

impl Provisioner {
    pub(super) fn receive_notices(&mut self, cx: &Context<'_>) {
        let Some(queue) = cx.config.settings.interruption_queue.clone() else { return };
        if self.queue.receiving || !self.is_due(self.queue.next_receive, cx) {
            return;
        }
        self.queue.receiving = true;
        let cloud = self.io.cloud.clone();
        self.call(async move { (cloud.receive(&queue).await, queue) }, |this, cx, (received, queue)| {
            this.queue.receiving = false;
            match received {
                Ok(messages) => {
                    this.queue.failures = 0;
                    this.take_messages(messages, queue, cx);
                }
                Err(error) => {
                    this.queue.failures += 1;
                    let wait = backoff(
                        Duration::from_secs(1),
                        Duration::from_secs(30),
                        this.queue.failures,
                        &mut this.random,
                    );
                    this.queue.next_receive = cx.now + wait;
                    this.problems.raise("receiving interruptions", error.with_fix(), cx.now);
                }
            }
            this.receive_notices(cx);
        });
    }

    fn take_messages(&mut self, messages: Vec<Message>, queue: String, cx: &Context<'_>) {
        let mut receipts = Vec::new();
        for message in messages {
            let notices = message.notices().inspect_err(|error| {
                tracing::warn!("dropped a message that is no EventBridge event: {error}")
            });
            let notices = notices.unwrap_or_default();
            notices.iter().for_each(|notice| self.take_notice(notice, cx));
            // AWS announces a retirement once, so the message stays until the drain would survive a crash.
            let unmarked = |notice: &Notice| {
                let node =
                    self.owned.get(&notice.instance).filter(|it| !it.is_going()).and_then(|it| it.node(cx));
                notice.kind == NoticeKind::Retirement
                    && node.is_some_and(|node| {
                        Drain::resume(node, cx.now).is_none_or(|it| it.reason.urgency() == 0)
                    })
            };
            if !notices.iter().any(unmarked) {
                receipts.push(message.receipt);
            }
        }
        if receipts.is_empty() {
            return;
        }
        let cloud = self.io.cloud.clone();
        self.call(async move { cloud.acknowledge(&queue, &receipts).await }, |this, cx, result| {
            if let Err(error) = result {
                this.problems.raise("deleting interruptions", error.with_fix(), cx.now);
            }
        });
    }

    fn take_notice(&mut self, notice: &Notice, cx: &Context<'_>) {
        let id = &notice.instance;
        let Some(owned) = self.owned.get_mut(id).filter(|owned| !owned.has_ended()) else { return };
        match notice.kind {
            // A node that spotlevel ended says nothing more about capacity.
            NoticeKind::SpotWarning if !owned.is_going() => {
                self.report_reclaim(id, cx);
                // Warnings come in bursts, and only the whole burst tells one type's end from a zone's.
                self.rounds.note_new_demand(cx.now);
                self.drain(id, Removal::Interrupted, "EC2 will reclaim it within two minutes".to_owned(), cx);
            }
            NoticeKind::Retirement => {
                self.drain(id, Removal::Maintenance, "AWS has scheduled its retirement".to_owned(), cx)
            }
            NoticeKind::RebalanceAdvice if !std::mem::replace(&mut owned.advice_reported, true) => {
                self.evidence.push(Evidence::RebalanceAdvised(owned.offering.clone()));
            }
            // The message may be late, so only EC2's own listing is believed.
            NoticeKind::Stopping => {
                self.sweep.hurry();
                self.pass_by(cx.now);
            }
            NoticeKind::SpotWarning | NoticeKind::RebalanceAdvice => {}
        }
    }

    pub(super) fn report_reclaim(&mut self, id: &InstanceId, cx: &Context<'_>) {
        let spot = self.owned.get_mut(id).filter(|owned| owned.offering.capacity_type == CapacityType::Spot);
        if let Some(owned) = spot
            && !std::mem::replace(&mut owned.reclaim_reported, true)
        {
            self.cooldowns.rest_offering(&owned.offering, cx.now);
            self.evidence.push(Evidence::Reclaimed(owned.offering.clone()));
        }
    }
}
