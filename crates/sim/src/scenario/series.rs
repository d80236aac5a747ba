//! An offering's depth over time.

use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use spotlevel_core::{
    estimate::Recording,
    model::{TypeName, ZoneName},
};

/// The depth of an offering that gave all that was asked of it.
pub const AMPLE: u32 = u32::MAX;

/// Each change of depth with its time, in order. The first is at zero.
pub type Depths = Vec<(Duration, u32)>;

/// The recorded depth of one type in one zone.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    /// A name or an ID, as recorded.
    pub zone: ZoneName,
    pub instance_type: TypeName,
    pub start: Timestamp,
    pub depths: Depths,
    pub length: Duration,
}

/// Keeps the changes, and of two at one moment the later.
pub fn changes(depths: impl Iterator<Item = (Duration, u32)>) -> Depths {
    let latest = depths.coalesce(|one, other| if one.0 == other.0 { Ok(other) } else { Err((one, other)) });
    latest.dedup_by(|one, other| one.1 == other.1).collect()
}

fn depth_at(depths: &Depths, at: Duration) -> u32 {
    depths[..depths.partition_point(|(from, _)| *from <= at)].last().map_or(AMPLE, |(_, depth)| *depth)
}

/// The lower of two depths at each moment.
pub fn lower(one: &Depths, other: &Depths) -> Depths {
    let moments = one.iter().merge(other).map(|(at, _)| *at);
    changes(moments.map(|at| (at, depth_at(one, at).min(depth_at(other, at)))))
}

impl Series {
    /// From a point that is `offset` of the way through, starting again whenever it ends.
    pub fn played(&self, offset: f64, duration: Duration) -> Depths {
        let skipped = self.length.mul_f64(offset);
        let lap = |nth: u32| self.depths.iter().map(move |(at, depth)| (self.length * nth + *at, *depth));
        let endless = (0..).flat_map(lap).map(|(at, depth)| (at.saturating_sub(skipped), depth));
        changes(endless.take_while(|(at, _)| *at < duration))
    }

    /// `us-east-1` for `us-east-1a`, and `use1` for `use1-az2`.
    pub fn region(&self) -> &str {
        let zone = self.zone.as_str();
        zone.split_once("-az").map_or(zone.trim_end_matches(|c: char| c.is_ascii_lowercase()), |(it, _)| it)
    }

    fn recording(&self) -> Recording {
        let tick = Duration::from_secs(600);
        let ticks = (0..).map(|nth| tick * nth).take_while(|at| *at < self.length);
        let available = ticks.map(|at| depth_at(&self.depths, at) > 0).collect();
        Recording { zone: self.zone.clone(), tick, available }
    }
}

/// For scoring forecasts. The zones of a region that were recorded together, for one type, inform each other.
pub fn recordings<'a>(series: impl Iterator<Item = &'a Series>) -> Vec<Vec<Recording>> {
    let key = |it: &&'a Series| (it.region(), &it.instance_type, it.start);
    let together = series.sorted_by_key(key).chunk_by(key);
    together.into_iter().map(|(_, zones)| zones.map(Series::recording).collect()).collect()
}
