//! What the region remembers of messages, fleets and scores.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use jiff::Timestamp;
use spotlevel_core::model::ZoneId;
use spotlevel_engine::cloud::{FleetReply, FleetRequest, ScoreQuery};

/// What each query would have scored with no lag and no noise, each time that it was asked of late.
pub type TrueScores = BTreeMap<(ScoreQuery, ZoneId), VecDeque<(Timestamp, u8)>>;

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
