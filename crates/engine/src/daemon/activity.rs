//! What the prober is told of the cluster and the brakes.

use std::collections::BTreeMap;

use spotlevel_core::{
    model::{CapacityType, Pause},
    plan::{Balance, Snapshot},
};

use super::actuator::Actuator;
use crate::probe::Activity;

pub fn activity(
    snapshot: &Snapshot,
    balances: &[Balance],
    actuator: &Actuator,
    sees_brakes: bool,
) -> Activity {
    let mut live_spot = BTreeMap::new();
    let offerings =
        snapshot.cluster.nodes.values().filter(|node| node.ready).filter_map(|node| node.offering());
    for offering in offerings.filter(|offering| offering.capacity_type == CapacityType::Spot) {
        *live_spot.entry(offering).or_default() += 1;
    }
    let wanted = balances.iter().flat_map(|balance| {
        let total: u32 = balance.zones.values().map(|load| load.own_vcpus + load.other_vcpus).sum();
        let short = balance.zones.iter().filter(move |(_, load)| {
            f64::from(load.own_vcpus + load.other_vcpus) < load.share * f64::from(total)
        });
        short.map(|(zone, _)| (zone.clone(), balance.arch))
    });
    let brakes = &snapshot.cluster.brakes;
    Activity {
        live_spot,
        wanted: wanted.collect(),
        excluded_zones: snapshot.blocks.zones.keys().cloned().collect(),
        // A failing watch may be hiding a pause.
        paused: brakes.pause(snapshot.now) == Some(Pause::All) || brakes.retires_all() || !sees_brakes,
        ..actuator.activity(snapshot.now)
    }
}
