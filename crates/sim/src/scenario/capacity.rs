//! Spot capacity over time: as scripted, as recorded, or running dry at random.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use rand::{RngExt, seq::SliceRandom};
use spotlevel_core::{
    Random,
    model::{InstanceType, ZoneName},
};

use super::{
    Site,
    file::{Depletion, Extent, Replay, Shortage},
    series::{AMPLE, Depths, changes, lower},
    step::{Script, Step, exponential},
};
use crate::Offerings;

const MINUTE: Duration = Duration::from_secs(60);
/// In instances of each type, where a decline begins.
const DEPTH_AT_FIRST: f64 = 8.0;

fn steps(
    zone: &ZoneName,
    it: &InstanceType,
    depths: Depths,
) -> impl Iterator<Item = (Duration, Step)> + use<> {
    let set = Offerings::spot_in(zone.clone()).of_type(it.name.clone());
    let step = move |(at, depth)| (at, Step::Depth(set.clone(), (depth != AMPLE).then_some(depth)));
    depths.into_iter().filter(|change| *change != (Duration::ZERO, AMPLE)).map(step)
}

pub fn short(shortages: &[Shortage]) -> Script {
    let set = |it: &Shortage| Offerings {
        zone: it.zone.clone(),
        arch: it.arch,
        instance_type: it.instance_type.clone(),
        ..Offerings::spot()
    };
    let begin =
        |it: &Shortage| it.vcpus.map_or(Step::Depth(set(it), Some(0)), |cap| Step::Limit(set(it), Some(cap)));
    let mut script: Script = shortages.iter().map(|it| (it.at, begin(it))).collect();
    for (ending, end) in shortages.iter().filter_map(|it| Some((it, it.at + it.lasts?))) {
        script.push((
            end,
            if ending.vcpus.is_some() {
                Step::Limit(set(ending), None)
            } else {
                Step::Depth(set(ending), None)
            },
        ));
        // Its end must not lift others that overlap it.
        let going_on =
            shortages.iter().filter(|it| it.at <= end && it.lasts.is_none_or(|span| end < it.at + span));
        script.extend(going_on.map(|it| (end, begin(it))));
    }
    script
}

/// Each offering draws a series and a point in it. The zones' own series share one point, so zones that were
/// recorded together still fail together.
pub fn replayed(replay: &Replay, site: &Site, types: &[&Arc<InstanceType>], random: &mut Random) -> Script {
    let (start, mut drawn): (f64, Vec<_>) = (random.random(), site.series.iter().collect());
    drawn.shuffle(random);
    let mut script = Script::new();
    for (zone, stand_in) in site.zones.iter().zip(drawn.iter().cycle()) {
        let of_zone = drawn.iter().find(|it| site.has_recorded_zones && it.zone == *zone).unwrap_or(stand_in);
        let (mut shared, mut strikes) = (of_zone.played(start, site.duration), None);
        for (_, depth) in &mut shared {
            strikes = (*depth != AMPLE)
                .then(|| strikes.unwrap_or_else(|| random.random_bool(replay.shared_outages)));
            if strikes == Some(false) {
                *depth = AMPLE;
            }
        }
        for it in types {
            let (series, offset) = (drawn[random.random_range(0..drawn.len())], random.random());
            let own = if replay.type_offsets { series.played(offset, site.duration) } else { Depths::new() };
            script.extend(steps(zone, it, lower(&own, &shared)));
        }
    }
    script
}

pub fn depleted(
    depletions: &[Depletion],
    site: &Site,
    types: &[&Arc<InstanceType>],
    random: &mut Random,
) -> Script {
    let minutes =
        if depletions.is_empty() { 0 } else { site.duration.div_duration_f64(MINUTE).ceil() as usize };
    let mut script = Script::new();
    for zone in &site.zones {
        let mut courses: BTreeMap<(usize, &str), Vec<u32>> = BTreeMap::new();
        for it in types {
            let mut levels = vec![AMPLE; minutes];
            for (nth, depletion) in depletions.iter().enumerate() {
                let group = if depletion.each == Extent::Family { it.name.family() } else { "" };
                let course =
                    courses.entry((nth, group)).or_insert_with(|| course(depletion, minutes, random));
                levels.iter_mut().zip(course).for_each(|(level, other)| *level = (*level).min(*other));
            }
            script.extend(steps(zone, it, changes((0..).map(|nth| MINUTE * nth).zip(levels))));
        }
    }
    script
}

/// A depth for each minute.
fn course(depletion: &Depletion, minutes: usize, random: &mut Random) -> Vec<u32> {
    let whole = |span: Duration| (span.div_duration_f64(MINUTE).ceil() as usize).min(minutes);
    let decline = whole(depletion.decline);
    let mut levels = Vec::new();
    while levels.len() < minutes {
        levels.extend(std::iter::repeat_n(AMPLE, whole(exponential(depletion.every, random))));
        let depth = |left: usize| (DEPTH_AT_FIRST * left as f64 / decline as f64).ceil() as u32;
        levels.extend((1..=decline).rev().map(depth));
        levels.extend(std::iter::repeat_n(0, whole(depletion.outage)));
    }
    levels
}
