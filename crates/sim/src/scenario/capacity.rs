//! Spot capacity over time: as scripted, as recorded, or running dry at random.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use itertools::Itertools;
use rand::RngExt;
use spotlevel_core::{Random, model::InstanceType};

use super::{
    Site,
    file::{Depletion, Extent, Replay, Shortage},
    step::{Script, Step, exponential},
};
use crate::Offerings;

const MINUTE: Duration = Duration::from_secs(60);
/// In instances of each type, where a decline begins.
const DEPTH_AT_FIRST: f64 = 8.0;

/// Worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Out,
    Depth(u32),
    Ample,
}

/// A step for each change of level.
fn changes(
    set: Offerings,
    tick: Duration,
    levels: impl Iterator<Item = Level>,
) -> impl Iterator<Item = (Duration, Step)> {
    let mut before = Level::Ample;
    (0..).zip(levels).filter(move |(_, level)| std::mem::replace(&mut before, *level) != *level).map(
        move |(nth, level)| {
            let step = match level {
                Level::Out => Step::Outage(set.clone()),
                Level::Depth(depth) => Step::Depth(set.clone(), Some(depth)),
                Level::Ample => Step::Depth(set.clone(), None),
            };
            (tick * nth, step)
        },
    )
}

pub fn short(shortages: &[Shortage]) -> Script {
    let set = |it: &Shortage| Offerings {
        zone: it.zone.clone(),
        arch: it.arch,
        instance_type: it.instance_type.clone(),
        ..Offerings::spot()
    };
    let begin = |it: &Shortage| it.vcpus.map_or(Step::Outage(set(it)), |cap| Step::Limit(set(it), Some(cap)));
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

/// A type's offset is the same in every zone, so zones still fail together as they did.
pub fn replayed(replay: &Replay, site: &Site, types: &[&Arc<InstanceType>], random: &mut Random) -> Script {
    let start: f64 = random.random();
    let offsets: Vec<f64> = types.iter().map(|_| random.random()).collect();
    let mut script = Script::new();
    for recording in &site.recordings {
        let ticks = site.duration.div_duration_f64(recording.tick).ceil() as usize;
        let from = |offset: f64| {
            let (before, after) =
                recording.available.split_at((offset * recording.available.len() as f64) as usize);
            after.iter().chain(before).copied().take(ticks)
        };
        let mut zone_up = Vec::with_capacity(ticks);
        for (length, up) in from(start).dedup_with_count() {
            zone_up.extend(std::iter::repeat_n(up || !random.random_bool(replay.shared_outages), length));
        }
        for (it, offset) in types.iter().zip(&offsets) {
            let up = from(*offset).zip(&zone_up).map(|(own, zone)| *zone && (own || !replay.type_offsets));
            let set = Offerings::spot_in(recording.zone.clone()).of_type(it.name.clone());
            script.extend(changes(
                set,
                recording.tick,
                up.map(|up| if up { Level::Ample } else { Level::Out }),
            ));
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
        let mut courses: BTreeMap<(usize, &str), Vec<Level>> = BTreeMap::new();
        for it in types {
            let mut levels = vec![Level::Ample; minutes];
            for (nth, depletion) in depletions.iter().enumerate() {
                let group = if depletion.each == Extent::Family { it.name.family() } else { "" };
                let course =
                    courses.entry((nth, group)).or_insert_with(|| course(depletion, minutes, random));
                levels.iter_mut().zip(course).for_each(|(level, other)| *level = (*level).min(*other));
            }
            let set = Offerings::spot_in(zone.clone()).of_type(it.name.clone());
            script.extend(changes(set, MINUTE, levels.into_iter()));
        }
    }
    script
}

/// A level for each minute.
fn course(depletion: &Depletion, minutes: usize, random: &mut Random) -> Vec<Level> {
    let whole = |span: Duration| (span.div_duration_f64(MINUTE).ceil() as usize).min(minutes);
    let decline = whole(depletion.decline);
    let mut levels = Vec::new();
    while levels.len() < minutes {
        levels.extend(std::iter::repeat_n(Level::Ample, whole(exponential(depletion.every, random))));
        let depth = |left: usize| (DEPTH_AT_FIRST * left as f64 / decline as f64).ceil() as u32;
        levels.extend((1..=decline).rev().map(|left| Level::Depth(depth(left))));
        levels.extend(std::iter::repeat_n(Level::Out, whole(depletion.outage)));
    }
    levels
}
