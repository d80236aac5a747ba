//! Measurements as rows of the history.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use spotlevel_config::Profile;
use spotlevel_core::model::{CapacityType, Evidence, FailureReason, Offering, ZoneName};

use crate::recording::{Row, Signal};

/// A reclaimed node stays Ready through its warning, so reclaims this close are counted down from one total.
const ONE_WAVE: Duration = Duration::from_mins(3);

#[derive(Default)]
pub struct Rows {
    new: Vec<Row>,
    /// For each offering that is losing nodes: when it began to, how many it had, and how many are left.
    waves: BTreeMap<Offering, (Timestamp, u32, u32)>,
}

impl Rows {
    pub fn take(&mut self) -> Vec<Row> {
        std::mem::take(&mut self.new)
    }

    /// Only what says something about Spot capacity makes a row. `live` is the offering's Ready nodes.
    pub fn add_evidence(&mut self, evidence: &Evidence, live: u32, now: Timestamp) {
        let offering = evidence.offering();
        let (signal, asked, value) = match *evidence {
            _ if offering.capacity_type != CapacityType::Spot => return,
            Evidence::Launch { asked, launched, failure: Some(FailureReason::Capacity), .. } => {
                (Signal::Launched, asked.max(launched + 1), launched)
            }
            Evidence::Launch { launched: 0, .. } | Evidence::RebalanceAdvised(_) => return,
            // The rest, if any, went to another type or met a quota, which says nothing of this depth.
            Evidence::Launch { launched, .. } => (Signal::Launched, launched, launched),
            Evidence::ForeignLaunch(_) => (Signal::Launched, 1, 1),
            Evidence::ForeignShortage(_) => (Signal::Launched, 1, 0),
            Evidence::Reclaimed(_) => {
                self.waves.retain(|_, (began, ..)| now < *began + ONE_WAVE);
                let (_, had, left) =
                    self.waves.entry(offering.clone()).or_insert((now, live.max(1), live.max(1)));
                *left = left.saturating_sub(1);
                (Signal::Held, *had, *left)
            }
        };
        let (zone, subject) = (offering.zone.to_string(), offering.instance_type.to_string());
        self.new.push(Row { time: whole_second(now), zone, subject, signal, asked, value });
    }

    pub fn add_score(&mut self, zone: &ZoneName, profile: &Profile, score: u8, now: Timestamp) {
        self.new.push(Row {
            time: whole_second(now),
            zone: zone.to_string(),
            subject: profile.name.to_string(),
            signal: Signal::Score,
            asked: profile.target_vcpus,
            value: score.clamp(1, 10).into(),
        });
    }
}

fn whole_second(moment: Timestamp) -> Timestamp {
    Timestamp::from_second(moment.as_second()).unwrap_or(moment)
}
