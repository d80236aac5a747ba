//! What makes a scenario senseless, or too large to play.

use std::time::Duration;

use itertools::Itertools;
use spotlevel_core::launch;

use super::{Scenario, Site, file::Load};

const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);
const MOST_REPLICAS: u32 = 100_000;
const MOST_COPIES: f64 = 2e6;
const MOST_DEPTH_CHANGES: f64 = 5e6;

fn require(holds: bool, otherwise: impl Into<String>) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

impl Scenario {
    pub(super) fn check(&self) -> Result<(), String> {
        let file = &self.file;
        require(
            !self.config.pools.is_empty(),
            "there is no pool\n  fix: add a NodePool and its EC2NodeClass",
        )?;
        require(
            !self.workloads.is_empty(),
            "there is no pod\n  fix: add a Deployment with at least one replica",
        )?;
        if let Some(refusal) = self.config.pools.iter().find_map(|pool| launch::refusal(pool)) {
            return Err(refusal);
        }
        let probes = &self.config.settings.probes;
        require(
            probes.profiles.is_empty(),
            "probes.profiles: a simulation derives its profiles from the pools",
        )?;
        require(
            !probes.benchmark.enabled,
            "probes.benchmark: is not simulated\n  fix: pass results with --hardware",
        )?;
        let shares = file.faults.iter().filter_map(|fault| fault.chance);
        for share in shares.chain(file.replay.as_ref().map(|replay| replay.shared_outages)) {
            require(
                (0.0..=1.0).contains(&share),
                format!("`chance` and `sharedOutages` go from 0 to 1, not {share}"),
            )?;
        }
        for factor in file.prices.iter().map(|change| change.factor) {
            require(
                (0.01..=100.0).contains(&factor),
                format!("prices: `factor` goes from 0.01 to 100, not {factor}"),
            )?;
        }
        let sources = [!file.shortages.is_empty(), !file.depletions.is_empty(), file.replay.is_some()];
        require(
            sources.iter().filter(|given| **given).count() <= 1,
            "`shortages`, `depletions` and `replay` each decide the capacity\n  fix: keep one of them",
        )?;
        let budgeted = file.disruption_budgets.iter().map(|budget| &budget.workload);
        for key in file.load.iter().map(|load| &load.workload).chain(budgeted) {
            let known = self.workloads.keys().join(", ");
            require(
                self.workloads.contains_key(key),
                format!("no workload {key} has a replica; there are {known}"),
            )?;
        }
        require(file.load.iter().map(|load| &load.workload).all_unique(), "load: name each workload once")
    }

    pub(super) fn check_site(&self, site: &Site) -> Result<(), String> {
        let (file, catalogue) = (&self.file, &site.market.catalogue);
        require(site.duration <= LONGEST, "the duration is over a year\n  fix: shorten it to 8784h or less")?;
        let changes =
            site.series.iter().map(|it| it.depths.len() as f64 * site.duration.div_duration_f64(it.length));
        let offerings = (site.zones.len() * self.types(site).len()) as f64;
        require(
            offerings * changes.sum::<f64>() <= MOST_DEPTH_CHANGES * site.series.len() as f64,
            format!(
                "depths would change over {MOST_DEPTH_CHANGES} times\n  fix: shorten --duration, or allow fewer types"
            ),
        )?;
        for load in &file.load {
            let checked = self.check_load(load, site.duration);
            checked.map_err(|problem| format!("load of {}: {problem}", load.workload))?;
        }
        let short = file.shortages.iter().filter_map(|shortage| shortage.zone.as_ref());
        for zone in itertools::chain!(&site.zones, &file.zones, short, file.prices.iter().map(|it| &it.zone))
        {
            let known = catalogue.zones.keys().join(", ");
            require(
                catalogue.zones.contains_key(zone),
                format!("there is no zone `{zone}`; the region has {known}"),
            )?;
        }
        for name in file.shortages.iter().filter_map(|shortage| shortage.instance_type.as_ref()) {
            require(
                catalogue.types.contains_key(name),
                format!("shortages: {} sells no `{name}`", catalogue.region),
            )?;
        }
        let mut permitted = self.config.pools.iter().flat_map(|pool| pool.zones(catalogue));
        require(
            permitted.any(|zone| site.zones.contains(&zone.name)),
            format!("no pool permits any of {}\n  fix: widen the pools' zones", site.zones.iter().join(", ")),
        )
    }

    fn check_load(&self, load: &Load, duration: Duration) -> Result<(), String> {
        let shapes = [!load.steps.is_empty(), load.cycle.is_some(), load.copies.is_some()];
        require(
            shapes.iter().filter(|given| **given).count() == 1,
            "give one of `steps`, `cycle` and `copies`",
        )?;
        require(load.cycle.as_ref().is_none_or(|cycle| cycle.low <= cycle.high), "`low` is above `high`")?;
        let replicas = self.workloads[&load.workload].replicas;
        let mut peaks = itertools::chain!(
            load.steps.iter().map(|step| step.replicas),
            load.cycle.as_ref().map(|cycle| cycle.high),
            load.copies.as_ref().map(|copies| copies.count.saturating_mul(replicas)),
        );
        require(
            peaks.all(|peak| peak <= MOST_REPLICAS),
            format!("the most is {MOST_REPLICAS} pods at once"),
        )?;
        let made =
            load.copies.as_ref().map(|it| f64::from(it.count) * duration.div_duration_f64(it.lifetime));
        require(
            made.is_none_or(|made| made <= MOST_COPIES),
            format!("over {MOST_COPIES} copies would come and go\n  fix: lower `count`, or raise `lifetime`"),
        )
    }
}
