//! Messages from the interruption queue.

use serde::Deserialize;
use spotlevel_core::model::InstanceId;

use crate::cause::excerpt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt(pub String);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub receipt: Receipt,
    /// EventBridge's JSON, or anything else that was put on the queue.
    pub body: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoticeKind {
    SpotWarning,
    RebalanceAdvice,
    Retirement,
    /// Stopping, stopped, shutting down or terminated.
    Stopping,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub instance: InstanceId,
    pub kind: NoticeKind,
}

/// Anyone who can write to the queue can write this, so only what is needed is read.
#[derive(Deserialize)]
struct Event {
    source: String,
    #[serde(rename = "detail-type")]
    detail_type: String,
    #[serde(default)]
    detail: serde_json::Value,
}

#[derive(Deserialize)]
struct InstanceDetail {
    #[serde(rename = "instance-id")]
    instance: String,
    state: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HealthDetail {
    service: String,
    event_type_category: String,
    /// `closed` once the event is over or called off.
    status_code: Option<String>,
    #[serde(default)]
    affected_entities: Vec<Entity>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entity {
    entity_value: String,
}

impl Message {
    /// Empty for an event that needs no action.
    pub fn notices(&self) -> Result<Vec<Notice>, String> {
        // A parser's error can quote the whole body.
        self.parse().map_err(|error| excerpt(&error.to_string()))
    }

    fn parse(&self) -> Result<Vec<Notice>, serde_json::Error> {
        let Event { source, detail_type, detail } = serde_json::from_str(&self.body)?;
        let kind = match (source.as_str(), detail_type.as_str()) {
            ("aws.ec2", "EC2 Spot Instance Interruption Warning") => NoticeKind::SpotWarning,
            ("aws.ec2", "EC2 Instance Rebalance Recommendation") => NoticeKind::RebalanceAdvice,
            ("aws.ec2", "EC2 Instance State-change Notification") => NoticeKind::Stopping,
            ("aws.health", "AWS Health Event") => return Ok(retirements(serde_json::from_value(detail)?)),
            _ => return Ok(Vec::new()),
        };
        let InstanceDetail { instance, state } = serde_json::from_value(detail)?;
        let instance = instance_id(&instance)
            .ok_or_else(|| serde::de::Error::custom("`instance-id` does not hold an instance's ID"))?;
        let is_ending =
            matches!(state.as_deref(), Some("stopping" | "stopped" | "shutting-down" | "terminated"));
        Ok(if kind == NoticeKind::Stopping && !is_ending {
            Vec::new()
        } else {
            vec![Notice { instance, kind }]
        })
    }
}

fn retirements(detail: HealthDetail) -> Vec<Notice> {
    let is_due = detail.service == "EC2"
        && detail.event_type_category == "scheduledChange"
        && detail.status_code.as_deref() != Some("closed");
    let instances = detail.affected_entities.iter().filter_map(|entity| instance_id(&entity.entity_value));
    instances.filter(|_| is_due).map(|instance| Notice { instance, kind: NoticeKind::Retirement }).collect()
}

/// Keeps other resources, and text meant for a log or a page, from passing as an ID.
fn instance_id(text: &str) -> Option<InstanceId> {
    let digits = text.strip_prefix("i-")?;
    let is_plain = digits.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    (is_plain && (1..=32).contains(&digits.len())).then(|| text.into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    const WARNING: &str = "EC2 Spot Instance Interruption Warning";
    const STATE_CHANGE: &str = "EC2 Instance State-change Notification";

    fn read(body: String) -> Option<Vec<(String, NoticeKind)>> {
        let notices = Message { receipt: Receipt(String::new()), body }.notices().ok()?;
        Some(notices.into_iter().map(|notice| (notice.instance.to_string(), notice.kind)).collect())
    }

    fn event(source: &str, detail_type: &str, detail: Value) -> String {
        json!({"version": "0", "source": source, "detail-type": detail_type, "detail": detail}).to_string()
    }

    #[test]
    fn each_ec2_event_names_its_instance() {
        for (detail_type, kind) in [
            (WARNING, NoticeKind::SpotWarning),
            ("EC2 Instance Rebalance Recommendation", NoticeKind::RebalanceAdvice),
            (STATE_CHANGE, NoticeKind::Stopping),
        ] {
            let body = event("aws.ec2", detail_type, json!({"instance-id": "i-0a", "state": "stopped"}));
            assert_eq!(read(body), Some(vec![("i-0a".to_owned(), kind)]));
        }
    }

    #[test]
    fn an_open_scheduled_change_retires_its_instances_only() {
        let health = |category: &str, status: &str| {
            let entities = json!([{"entityValue": "i-0a"}, {"entityValue": "vol-0b"}]);
            let detail = json!({
                "service": "EC2", "eventTypeCategory": category, "statusCode": status, "affectedEntities": entities,
            });
            read(event("aws.health", "AWS Health Event", detail)).unwrap()
        };
        assert_eq!(health("scheduledChange", "upcoming"), [("i-0a".to_owned(), NoticeKind::Retirement)]);
        assert_eq!(health("scheduledChange", "closed"), []);
        assert_eq!(health("issue", "open"), []);
    }

    #[test]
    fn a_starting_instance_or_another_source_needs_no_action() {
        let detail = json!({"instance-id": "i-0a", "state": "running"});
        assert_eq!(read(event("aws.ec2", STATE_CHANGE, detail.clone())), Some(vec![]));
        assert_eq!(read(event("my.app", WARNING, detail)), Some(vec![]));
    }

    #[test]
    fn a_malformed_message_is_an_error() {
        let bad_id = event("aws.ec2", WARNING, json!({"instance-id": "i-0a\nforged log line"}));
        let nested = format!(r#"{{"source": "a", "detail-type": "b", "detail": {}"#, "[".repeat(100_000));
        for body in [String::new(), "{}".to_owned(), event("aws.ec2", WARNING, json!({})), bad_id, nested] {
            assert_eq!(read(body), None);
        }
    }

    #[test]
    fn the_error_for_a_huge_message_is_short() {
        let body = event("aws.ec2", WARNING, json!("x".repeat(250_000)));
        let error = Message { receipt: Receipt(String::new()), body }.notices().unwrap_err();
        assert!(error.starts_with("invalid type") && error.len() < 1100, "{}", error.len());
    }

    proptest! {
        #[test]
        fn a_damaged_message_gives_a_plain_id_or_nothing(at in 0..140_usize, cut in 0..8_usize, junk in ".{0,8}") {
            let mut body = event("aws.ec2", WARNING, json!({"instance-id": "i-0123456789abcdef0"}));
            body.replace_range(at.min(body.len())..(at + cut).min(body.len()), &junk);
            for (id, _) in read(body).unwrap_or_default() {
                prop_assert!(id.starts_with("i-") && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'));
            }
        }
    }
}
