//! The JSON that the routes under `/api/v1` give.

use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spotlevel_core::model::{Arch, Grounds, ObjectKey, Offering, RegionName, ZoneId, ZoneName};
use spotlevel_engine::{
    probe::Forecast,
    status::{Mode, Status, WaitingGroup, WaitingReport},
};

const PODS_SHOWN_PER_REASON: usize = 5;
const DRAINS_SHOWN: usize = 100;

/// `/api/v1/status`. Its size does not grow with the number of pods or nodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub version: String,
    /// With only the longest-waiting pods of each reason, and the longest drains.
    #[serde(flatten)]
    pub status: Status,
    /// Counts every waiting pod.
    pub waiting_by_reason: Vec<WaitingGroup>,
}

impl Overview {
    pub fn of(status: &Status) -> Self {
        let mut status = status.clone();
        let mut waiting_by_reason = Vec::new();
        if let Some(report) = &mut status.provisioner {
            waiting_by_reason = report.waiting_by_reason();
            let examples = waiting_by_reason.iter().flat_map(|group| {
                let pods = report.waiting.iter().filter(|pod| pod.reason == group.reason);
                pods.k_smallest_by_key(PODS_SHOWN_PER_REASON, |&pod| (pod.since, &pod.pod))
            });
            report.waiting = Arc::new(examples.cloned().collect());
            report.drains.sort_by_key(|drain| drain.since);
            report.drains.truncate(DRAINS_SHOWN);
        }
        Self { version: env!("CARGO_PKG_VERSION").to_owned(), status, waiting_by_reason }
    }
}

/// `/api/v1/explain/NAMESPACE/POD`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub now: Timestamp,
    pub simulated: bool,
    pub mode: Mode,
    pub pod: ObjectKey,
    /// `None` if the pod has a node or does not exist, or if the provisioner is off.
    pub waiting: Option<WaitingReport>,
}

impl Explanation {
    pub fn of(status: &Status, pod: ObjectKey) -> Self {
        let mut all = status.provisioner.iter().flat_map(|report| report.waiting.iter());
        let waiting = all.find(|waiting| waiting.pod == pod).cloned();
        Self { now: status.now, simulated: status.simulated, mode: status.mode, pod, waiting }
    }
}

/// `/api/v1/weights`, for other programs that place capacity.
#[derive(Debug, Serialize)]
pub struct LiveWeights<'a> {
    now: Timestamp,
    region: &'a RegionName,
    simulated: bool,
    zones: Vec<ZoneWeight<'a>>,
    offerings: Vec<OfferingWeight<'a>>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct ZoneWeight<'a> {
    zone: &'a ZoneName,
    zone_id: &'a ZoneId,
    arch: Arch,
    weight: f64,
    #[serde(flatten)]
    grounds: Grounds,
    short: bool,
    short_since: Option<Timestamp>,
}

#[derive(Debug, Serialize)]
struct OfferingWeight<'a> {
    #[serde(flatten)]
    offering: &'a Offering,
    arch: Arch,
    #[serde(flatten)]
    forecast: &'a Forecast,
}

impl<'a> LiveWeights<'a> {
    pub fn of(status: &'a Status) -> Self {
        let is_own = |zone: &ZoneName| !status.capacity.other_zones.contains_key(zone);
        let zones = status.capacity.weights.iter().filter(|row| is_own(&row.zone)).map(|row| ZoneWeight {
            zone: &row.zone,
            zone_id: &row.zone_id,
            arch: row.arch,
            weight: row.weight,
            grounds: row.grounds,
            short: row.short,
            short_since: row.short_since,
        });
        let offerings =
            status.capacity.offerings.iter().filter(|row| is_own(&row.offering.zone)).filter_map(|row| {
                Some(OfferingWeight {
                    offering: &row.offering,
                    arch: row.arch,
                    forecast: row.forecast.as_ref()?,
                })
            });
        Self {
            now: status.now,
            region: &status.region,
            simulated: status.simulated,
            zones: zones.collect(),
            offerings: offerings.collect(),
        }
    }
}

/// The body of every API response that is not a 200.
#[derive(Debug, Serialize, Deserialize)]
pub struct ApiError {
    pub error: String,
}
