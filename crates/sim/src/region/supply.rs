//! The hidden truth about capacity.

use std::collections::BTreeMap;

use rand::seq::SliceRandom;
use spotlevel_core::model::{CapacityType, InstanceType, Offering};

use super::{Region, SimRegion, offerings::Offerings};

impl Region {
    /// How many more instances could start now.
    pub(super) fn room(&self, offering: &Offering, instance_type: &InstanceType) -> u32 {
        let by_depth = self.supply.depths.get(offering).map(|depth| {
            depth.saturating_sub(self.instances.live_counts.get(offering).copied().unwrap_or(0))
        });
        let limits = self.supply.vcpu_limits.iter();
        let by_limits =
            limits.filter(|(set, _)| set.contains(offering, instance_type.arch)).map(|(set, limit)| {
                let used = self.live_vcpus(|offering, it| set.contains(offering, it.arch));
                limit.saturating_sub(used) / instance_type.vcpus
            });
        by_limits.chain(by_depth).min().unwrap_or(u32::MAX)
    }

    pub(super) fn live_vcpus(&self, counts: impl Fn(&Offering, &InstanceType) -> bool) -> u32 {
        let live = self.instances.live.values().filter(|it| counts(&it.listed.offering, &it.instance_type));
        live.map(|it| it.instance_type.vcpus).sum()
    }

    fn offerings(&self, set: &Offerings) -> Vec<Offering> {
        if let Some(single) = set.single() {
            return vec![single];
        }
        let catalogue = &self.market.catalogue;
        itertools::iproduct!(catalogue.zones.keys(), catalogue.types.values(), CapacityType::ALL)
            .map(|(zone, it, kind)| {
                (
                    Offering { zone: zone.clone(), instance_type: it.name.clone(), capacity_type: *kind },
                    it.arch,
                )
            })
            .filter_map(|(offering, arch)| set.contains(&offering, arch).then_some(offering))
            .collect()
    }
}

impl SimRegion {
    /// How many instances of each offering can run at once, where `None` is ample. Running ones stay.
    pub fn set_depth(&self, set: &Offerings, depth: Option<u32>) {
        self.0.look(|region| {
            for offering in region.offerings(set) {
                match depth {
                    Some(depth) => region.supply.depths.insert(offering, depth),
                    None => region.supply.depths.remove(&offering),
                };
            }
        });
    }

    /// Caps the vCPUs that the offerings can run between them. `None` lifts that cap.
    pub fn limit_vcpus(&self, set: &Offerings, limit: Option<u32>) {
        self.0.look(|region| {
            region.supply.vcpu_limits.retain(|(limited, _)| limited != set);
            region.supply.vcpu_limits.extend(limit.map(|limit| (set.clone(), limit)));
        });
    }

    /// Sets the depth, and reclaims the Spot instances above it, picked at random, after the two-minute warning.
    pub fn reclaim_down_to(&self, set: &Offerings, depth: u32) {
        self.set_depth(set, Some(depth));
        self.0.edit(|region| {
            let running = region.instances.live.values().filter(|it| it.is_in(set) && it.warned.is_none());
            let mut by_offering: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for instance in running {
                by_offering
                    .entry(instance.listed.offering.clone())
                    .or_default()
                    .push(instance.listed.id.clone());
            }
            for mut ids in by_offering.into_values().filter(|ids| ids.len() > depth as usize) {
                let (_spared, lost) = ids.partial_shuffle(&mut region.random, depth as usize);
                lost.iter().for_each(|id| region.reclaim(id));
            }
        });
    }

    /// Launches fail, and running Spot instances are reclaimed.
    pub fn outage(&self, set: &Offerings) {
        self.reclaim_down_to(set, 0);
    }

    pub fn restore(&self, set: &Offerings) {
        self.set_depth(set, None);
    }

    /// How many more instances could start now. `u32::MAX` is ample.
    pub fn room(&self, offering: &Offering) -> u32 {
        self.0.look(|region| region.offered(offering).map_or(0, |it| region.room(offering, it)))
    }
}
