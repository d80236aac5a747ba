//! What the region remembers of messages and fleets.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use spotlevel_engine::cloud::{FleetReply, FleetRequest};

#[derive(Default)]
pub struct Queue {
    pub(super) messages: BTreeMap<u64, Queued>,
    pub(super) sent: u64,
}

pub struct Queued {
    pub(super) body: String,
    pub(super) expires: Timestamp,
    pub(super) visible: Timestamp,
}

pub struct Fleet {
    pub(super) request: Arc<FleetRequest>,
    pub(super) reply: FleetReply,
}
