//! Messages from the interruption queue.

use crate::model::InstanceId;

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

impl Message {
    /// Empty for an event that needs no action.
    pub fn notices(&self) -> Result<Vec<Notice>, serde_json::Error> {
        todo!()
    }
}
