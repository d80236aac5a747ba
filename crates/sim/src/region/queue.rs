//! The interruption queue, which carries EventBridge's JSON.

use std::time::Duration;

use serde_json::json;
use spotlevel_core::model::InstanceId;
use spotlevel_engine::cloud::{Message, NoticeKind, Receipt};

use super::{Event, Region, SimRegion, records::Queued};

const RETENTION: Duration = Duration::from_secs(300);
const VISIBILITY: Duration = Duration::from_secs(30);
const BATCH: usize = 10;

impl Region {
    pub(super) fn notify(&mut self, id: &InstanceId, kind: NoticeKind) {
        let now = self.agenda.now;
        let (source, detail_type, detail) = match kind {
            NoticeKind::SpotWarning => (
                "aws.ec2",
                "EC2 Spot Instance Interruption Warning",
                json!({"instance-id": id, "instance-action": "terminate"}),
            ),
            NoticeKind::RebalanceAdvice => {
                ("aws.ec2", "EC2 Instance Rebalance Recommendation", json!({"instance-id": id}))
            }
            NoticeKind::Stopping => (
                "aws.ec2",
                "EC2 Instance State-change Notification",
                json!({"instance-id": id, "state": "shutting-down"}),
            ),
            NoticeKind::Retirement => (
                "aws.health",
                "AWS Health Event",
                json!({
                    "service": "EC2",
                    "eventTypeCategory": "scheduledChange",
                    "eventTypeCode": "AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED",
                    "startTime": now.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string(),
                    "affectedEntities": [{"entityValue": id}],
                }),
            ),
        };
        let region = &self.market.catalogue.region;
        let event = json!({
            "version": "0",
            "id": format!("00000000-0000-0000-0000-{:012x}", self.queue.sent),
            "detail-type": detail_type,
            "source": source,
            "account": "000000000000",
            "time": format!("{now:.0}"),
            "region": region,
            "resources": [format!("arn:aws:ec2:{region}:000000000000:instance/{id}")],
            "detail": detail,
        });
        self.enqueue(event.to_string());
    }

    fn enqueue(&mut self, body: String) {
        let now = self.agenda.now;
        self.expire_messages();
        self.queue.sent += 1;
        self.queue.messages.insert(self.queue.sent, Queued { body, expires: now + RETENTION, visible: now });
    }

    fn expire_messages(&mut self) {
        while let Some(oldest) = self.queue.messages.first_entry()
            && oldest.get().expires <= self.agenda.now
        {
            oldest.remove();
        }
    }

    /// `None` while there is none. One that is not acknowledged comes again.
    pub(super) fn take_messages(&mut self) -> Option<Vec<Message>> {
        self.expire_messages();
        let now = self.agenda.now;
        let visible = self.queue.messages.iter_mut().filter(|(_, queued)| queued.visible <= now);
        let taken: Vec<_> = visible
            .take(BATCH)
            .map(|(number, queued)| {
                queued.visible = now + VISIBILITY;
                Message { receipt: Receipt(number.to_string()), body: queued.body.clone() }
            })
            .collect();
        (!taken.is_empty()).then(|| {
            self.agenda.after(VISIBILITY, Event::MessageVisible);
            taken
        })
    }

    pub(super) fn delete_messages(&mut self, receipts: &[Receipt]) {
        for number in receipts.iter().filter_map(|receipt| receipt.0.parse().ok()) {
            self.queue.messages.remove(&number);
        }
    }
}

impl SimRegion {
    /// Only the message: nothing happens to the instance, which need not exist.
    pub fn send_notice(&self, id: &InstanceId, kind: NoticeKind) {
        self.0.edit(|region| region.notify(id, kind));
    }

    pub fn send_message(&self, body: &str) {
        self.0.edit(|region| region.enqueue(body.to_owned()));
    }

    /// Those that are neither acknowledged nor expired.
    pub fn queued_messages(&self) -> usize {
        self.0.look(|region| {
            region.expire_messages();
            region.queue.messages.len()
        })
    }
}
