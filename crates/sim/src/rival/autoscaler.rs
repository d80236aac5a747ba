//! The model of cluster-autoscaler with `--balance-similar-node-groups`: a group of mixed types for each zone,
//! size and capacity type.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc, time::Duration};

use itertools::Itertools;
use spotlevel_core::model::{Pod, ZoneName};

use super::{
    Rival,
    machines::Launched,
    offerings::Choice,
    packing::Bin,
    state::{Group, Phase},
};

const UNNEEDED_FOR: Duration = Duration::from_secs(10 * 60);

fn group_of(choice: &Choice) -> Group {
    (choice.zone().clone(), choice.instance_type.vcpus, choice.offering.capacity_type)
}

impl Rival {
    pub(super) async fn scale_up(&mut self, pods: Vec<Arc<Pod>>) {
        if pods.is_empty() {
            return;
        }
        let mut sizes: BTreeMap<ZoneName, u32> = BTreeMap::new();
        for machine in self.machines.values().filter(|machine| machine.phase != Phase::Draining) {
            *sizes.entry(machine.choice.zone().clone()).or_default() += 1;
        }
        let mut nodes = Vec::new();
        for Bin { mut choices, .. } in self.least_waste(&pods) {
            let smallest = choices.iter().map(|it| it.zone()).min_by_key(|zone| (sizes.get(*zone), *zone));
            let Some(zone) = smallest.cloned() else { continue };
            choices.retain(|choice| *choice.zone() == zone);
            *sizes.entry(zone).or_default() += 1;
            nodes.push(choices);
        }
        for outcome in self.launch(nodes).await {
            let Launched::NoCapacity(refused) = outcome else { continue };
            let failed = self.offerings.all().find(|choice| refused.contains(&choice.offering));
            let Some(group) = failed.map(|choice| group_of(choice)) else { continue };
            let until = self.backoffs.extend(group.clone(), self.clock.now());
            let members = self.offerings.all().filter(|choice| group_of(choice) == group);
            self.unavailable.extend(members.map(|choice| (choice.offering.clone(), until)));
        }
    }

    /// The new nodes, all of the one size that places most pods, most of them on Spot, in fewest vCPUs.
    fn least_waste(&mut self, pods: &[Arc<Pod>]) -> Vec<Bin> {
        let nodes = self.bins().into_iter().map(|(_, bin)| bin).collect_vec();
        let sizes = self.offerings.all().map(|choice| choice.instance_type.vcpus).unique().collect_vec();
        let packings = sizes.into_iter().map(|vcpus| {
            (
                vcpus,
                self.pack(nodes.clone(), pods.to_vec(), usize::MAX, |choice| {
                    choice.instance_type.vcpus == vcpus
                }),
            )
        });
        let best = packings.min_by_key(|(vcpus, packed)| {
            let on_demand = packed.claims.iter().any(|claim| !claim.choices.iter().any(|it| it.is_spot()));
            (packed.unplaced, on_demand, packed.claims.len() as u32 * vcpus, Reverse(*vcpus))
        });
        best.map(|(_, packed)| packed.claims).unwrap_or_default()
    }

    /// One node a scan, whatever its zone, once it has been under half full for ten minutes.
    pub(super) fn scale_down(&mut self) {
        let now = self.clock.now();
        let mut bins = self.bins();
        bins.retain(|(id, _)| self.machines[id].phase == Phase::Serving);
        let mut unneeded = Vec::new();
        for (id, Bin { requested, choices, pods }) in &bins {
            let Some(machine) = self.machines.get_mut(id) else { continue };
            let room = &choices[0].room;
            let underused =
                2 * requested.cpu_millis < room.cpu_millis && 2 * requested.memory_bytes < room.memory_bytes;
            machine.underused_since = underused.then(|| machine.underused_since.unwrap_or(now));
            let pinned = pods.iter().any(|pod| pod.spec.do_not_disrupt);
            if !pinned && machine.underused_since.is_some_and(|since| since + UNNEEDED_FOR <= now) {
                unneeded.push([id.clone()]);
            }
        }
        let removable = |id: &[_; 1]| self.pack_without(&bins, id, 0).is_some();
        if let Some(id) = unneeded.into_iter().find(removable) {
            self.start_draining(&id);
        }
    }
}
