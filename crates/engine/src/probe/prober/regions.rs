//! The regions beside the home one: adding them, their share of the score queries, and sweeping former ones.

use std::{sync::Arc, time::Duration};

use spotlevel_core::model::{CapacityType, Catalogue};

use super::Prober;
use crate::{
    cloud::{Cloud, CloudError, Regions},
    probe::{
        ProblemKind, Task,
        region::RegionProbe,
        schedule::{HOME, RegionIndex},
        scope::Narrowing,
        sweep::Sweeper,
    },
    state::BenchmarkLog,
};

/// A region that is no longer probed may have been closed too, so it is not asked for longer than this.
const FORMER_REGION_PATIENCE: Duration = Duration::from_hours(24);

impl Prober {
    /// Probes those of `probes.regions` too. Nothing waits for them to answer.
    pub fn open_regions(&mut self, clouds: Regions) -> Result<(), CloudError> {
        for region in self.config().other_regions(self.home().cx.region()) {
            self.add_region(clouds(&region)?, Catalogue { region, ..Catalogue::default() });
        }
        self.clouds = Some(clouds);
        self.sweep_former_regions();
        Ok(())
    }

    pub(in crate::probe) fn add_region(&mut self, cloud: Arc<dyn Cloud>, catalogue: Catalogue) {
        let at = self.push_region(cloud, catalogue);
        let region = &mut self.regions[at.0];
        if let Some(evidence) = self.unprobed.remove(region.cx.region()) {
            region.measurements.merge(evidence, BenchmarkLog::default(), &region.cx);
        }
        match region.has_catalogue() {
            true => self.begin_tasks(at),
            false => self.schedule.at(Task::Catalogue.at(at), self.clock.now()),
        }
        self.rescope();
    }

    fn push_region(&mut self, cloud: Arc<dyn Cloud>, catalogue: Catalogue) -> RegionIndex {
        let config = Arc::new(self.config().for_other_region());
        let mut region = RegionProbe::new(config, false, cloud, self.clock, catalogue);
        region.set_activity(self.home().cx.activity.brakes());
        self.regions.push(region);
        RegionIndex(self.regions.len() - 1)
    }

    /// A region that has left `probes.regions` gets no catalogue, so nothing is probed there.
    pub(super) fn sweep_former_regions(&mut self) {
        let Some(clouds) = self.clouds.clone() else { return };
        for region in self.budget.ledger().unswept.clone().into_keys() {
            let at = match self.indexes().find(|at| *self.regions[at.0].cx.region() == region) {
                Some(at) => Some(at).filter(|at| self.regions[at.0].has_catalogue()),
                None => clouds(&region)
                    .ok()
                    .map(|cloud| self.push_region(cloud, Catalogue { region, ..Catalogue::default() })),
            };
            if let Some(at) = at {
                self.schedule.no_later_than(Task::Sweep.at(at), self.clock.now());
            }
        }
    }

    /// Shares out the day's score queries. The profiles of the cluster's own pools come first.
    pub(super) fn rescope(&mut self) {
        let (config, arch) = (self.config(), self.arch);
        let (most, others) =
            (config.settings.probes.max_score_queries, config.other_regions(self.home().cx.region()).len());
        let has_own_profiles = !config.profiles.is_empty()
            || config.pools.iter().any(|pool| pool.capacity_types().contains(&CapacityType::Spot));
        let share = (others > 0 && !has_own_profiles).then_some(most / (others + 1));
        self.regions[HOME.0].rescope(Narrowing { share, arch });
        let left = most.saturating_sub(self.home().cx.scope.profiles.len().min(share.unwrap_or(most)));
        for region in &mut self.regions[1..] {
            region.rescope(Narrowing { share: Some(left / others.max(1)), arch });
        }
        self.save_soon();
    }

    pub(super) fn end_sweeps_if_done(&mut self, at: RegionIndex, is_unlisted: bool) {
        let (region, unswept) = (&mut self.regions[at.0], &mut self.budget.ledger().unswept);
        let is_former = at != HOME && !region.may_launch_again();
        let Some(last) = unswept.get(region.cx.region()).filter(|_| is_former) else { return };
        let gives_up = is_unlisted && self.clock.now() > *last + FORMER_REGION_PATIENCE;
        if gives_up {
            tracing::warn!("{} does not answer, so it is no longer swept for probes", region.cx.region());
        }
        if gives_up || region.has_left_nothing() {
            unswept.remove(region.cx.region());
            region.sweeper = Sweeper::default();
            region.problems.update(ProblemKind::Task(Task::Sweep), None);
            self.save_soon();
        }
    }
}
