//! A scenario: pools, workloads over time, capacity, prices and faults.

mod autoscaler;
mod capacity;
mod checks;
mod file;
mod script;
mod series;
mod step;
mod traces;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
    time::Duration,
};

pub use autoscaler::Autoscaler;
use file::ScenarioFile;
use itertools::Itertools;
pub use series::{Series, recordings};
use spotlevel_config::{self as config, Config, Inputs};
use spotlevel_core::{
    catalogue,
    model::{Change, InstanceType, Market, ObjectKey, Pod, PodOwner, RegionName, ZoneName},
};
use spotlevel_engine::clock::Clock;
pub use step::Step;
pub use traces::{read_series, read_traces};

use super::{EPOCH, Protection, Workload, World, provisioning_config_from};

/// Where a CSV recording is played, unless the scenario says. It has three zones.
const REPLAY_REGION: &str = "us-east-2";
/// Real scores say little about the next hour. How little is a guess, since AWS publishes no formula.
const SCORE_LAG: Duration = Duration::from_secs(30 * 60);
const SCORE_NOISE: u8 = 2;

pub const BUILT_IN: [(&str, &str); 7] = [
    ("two-zones", include_str!("builtin/two-zones.yaml")),
    ("many-small", include_str!("builtin/many-small.yaml")),
    ("follows-load", include_str!("builtin/follows-load.yaml")),
    ("zone-outage", include_str!("builtin/zone-outage.yaml")),
    ("draining-pools", include_str!("builtin/draining-pools.yaml")),
    ("replay", include_str!("builtin/replay.yaml")),
    ("replay-together", include_str!("builtin/replay-together.yaml")),
];

#[derive(Clone, Debug)]
pub struct Scenario {
    pub name: String,
    /// For spotlevel. The models read its pools.
    pub config: Config,
    pub workloads: BTreeMap<ObjectKey, Workload>,
    pub duration: Duration,
    file: ScenarioFile,
    /// Autoscalers, DaemonSets and namespaces.
    objects: Vec<Change>,
}

/// One region in which a scenario is played.
#[derive(Clone, Debug)]
pub struct Site {
    pub market: Market,
    /// Those that have a subnet.
    pub zones: BTreeSet<ZoneName>,
    pub duration: Duration,
    /// Empty unless the scenario is a replay.
    pub series: Vec<Series>,
    /// The zones are those of the series, where otherwise they only stand in for them.
    has_recorded_zones: bool,
}

/// The text of a built-in scenario, or of a file.
pub fn source(name: &str) -> Result<String, String> {
    match BUILT_IN.iter().find(|(built_in, _)| *built_in == name) {
        Some((_, text)) => Ok((*text).to_owned()),
        None => std::fs::read_to_string(name).map_err(|error| {
            let names = BUILT_IN.iter().map(|(name, _)| name).join(", ");
            format!("{name}: {error}\n  fix: name a scenario file, or one of: {names}")
        }),
    }
}

impl Scenario {
    /// Its `files` are found relative to `name`.
    pub fn parse(name: &str, text: &str) -> Result<Self, String> {
        let file: ScenarioFile = config::parse_strict(name, text).map_err(|error| error.to_string())?;
        let mut inputs = read_manifests(name, &file)?;
        let (mut pods, mut objects, mut passed_over) = (Vec::new(), Vec::new(), 0);
        for object in std::mem::take(&mut inputs.objects) {
            match object {
                Change::Pod(_, Some(pod)) if pod.spec.owner != PodOwner::DaemonSet => pods.push(pod),
                Change::Autoscaler(..) | Change::DaemonSet(..) | Change::Namespace(..) => {
                    objects.push(object)
                }
                _ => passed_over += 1,
            }
        }
        if passed_over > 0 {
            inputs.warnings.push(format!(
                "{name}: {passed_over} of the objects are left out: Nodes and volumes are not simulated, \
 and PodDisruptionBudgets are given under `disruptionBudgets`"
            ));
        }
        let mut config = provisioning_config_from(inputs);
        config.settings.provisioner = file.provisioner.clone();
        config.settings.provisioner.enabled = true;
        config.settings.probes.launch.enabled = true;
        config.settings.probes = file.probes.clone().unwrap_or(config.settings.probes);
        let (workloads, duration) = (workloads_of(&pods), file.duration);
        let scenario = Self { name: name.to_owned(), config, workloads, duration, file, objects };
        scenario.check().map_err(|problem| format!("{name}: {problem}"))?;
        Ok(scenario)
    }

    pub fn description(&self) -> &str {
        self.file.description.trim()
    }

    /// One for each region in a folder of recordings. Else just one.
    pub fn sites(&self, traces: Option<&Path>) -> Result<Vec<Site>, String> {
        let name = &self.name;
        match (&self.file.replay, traces) {
            (Some(_), Some(folder)) if folder.is_dir() => {
                if self.file.region.is_some() || !self.file.zones.is_empty() {
                    let problem = "a folder of recordings gives the regions and zones";
                    return Err(format!("{name}: {problem}\n  fix: remove `region` and `zones`"));
                }
                read_traces(folder)?
                    .into_iter()
                    .map(|(region, series)| self.site(&region, series, true))
                    .collect()
            }
            (Some(_), Some(file)) => {
                let region = self.file.region.as_ref().or(self.config.implied_region.as_ref());
                Ok(vec![self.site(region.unwrap_or(&REPLAY_REGION.into()), read_series(file)?, false)?])
            }
            (Some(_), None) => {
                Err(format!("{name} replays recordings\n  fix: pass a CSV file or a folder with --traces"))
            }
            (None, Some(_)) => {
                Err(format!("{name} has no `replay` section\n  fix: drop --traces, or simulate `replay`"))
            }
            (None, None) => {
                let region = self.file.region.as_ref().or(self.config.implied_region.as_ref());
                let region =
                    region.ok_or_else(|| format!("{name}: no region is given\n  fix: set `region`"))?;
                Ok(vec![self.site(region, Vec::new(), false)?])
            }
        }
    }

    fn site(
        &self,
        region: &RegionName,
        series: Vec<Series>,
        has_recorded_zones: bool,
    ) -> Result<Site, String> {
        let located = |problem| format!("{}: {problem}", self.name);
        let market = catalogue::embedded_market(region).map_err(located)?;
        let mut zones: BTreeSet<ZoneName> =
            series.iter().filter(|_| has_recorded_zones).map(|it| it.zone.clone()).collect();
        if zones.is_empty() {
            let named = &self.file.zones;
            zones.extend(
                market.catalogue.zones.keys().filter(|it| named.is_empty() || named.contains(*it)).cloned(),
            );
        }
        let duration =
            series.iter().map(|it| it.length).max().map_or(self.duration, |it| it.min(self.duration));
        let site = Site { market, zones, duration, series, has_recorded_zones };
        self.check_site(&site).map_err(located)?;
        Ok(site)
    }

    /// Empty of nodes and pods, which the steps of [`Scenario::script`] bring.
    pub fn world(&self, site: &Site, seed: u64) -> World {
        let world = World::new(site.market.clone(), Clock::starting_at(EPOCH, 1), seed);
        world.region.configure(|settings| {
            settings.subnets.retain(|_, subnet| site.zones.contains(&subnet.zone));
            (settings.score_lag, settings.score_noise) = (SCORE_LAG, SCORE_NOISE);
        });
        world.lift_startup_taints(&self.config);
        self.objects.iter().for_each(|object| world.cluster.apply(object.clone()));
        for budget in &self.file.disruption_budgets {
            world.cluster.protect(
                &self.workloads[&budget.workload],
                Protection::MaxUnavailable(budget.max_unavailable),
            );
        }
        world
    }

    /// Those that some pool may launch.
    fn types<'a>(&'a self, site: &'a Site) -> Vec<&'a Arc<InstanceType>> {
        let types = self.config.pools.iter().flat_map(|pool| pool.types(&site.market.catalogue));
        types.unique_by(|it| &it.name).collect()
    }
}

fn read_manifests(name: &str, file: &ScenarioFile) -> Result<Inputs, String> {
    let folder = Path::new(name).parent().unwrap_or(Path::new(""));
    let inputs = match (&file.manifests, file.files.as_slice()) {
        (Some(text), []) => config::parse_inputs(&format!("{name} (manifests)"), text),
        (None, paths @ [_, ..]) => {
            config::read_inputs(&paths.iter().map(|path| folder.join(path)).collect_vec())
        }
        _ => return Err(format!("{name}: give the pools and workloads in one of `files` and `manifests`")),
    };
    inputs.map_err(|error| error.to_string())
}

/// Manifests are read as pods named NAME-0, NAME-1 and so on.
fn workloads_of(pods: &[Arc<Pod>]) -> BTreeMap<ObjectKey, Workload> {
    let mut workloads = BTreeMap::new();
    for pod in pods {
        let name = pod.key.name.as_str();
        let numbered = name.rsplit_once('-').filter(|(_, ordinal)| ordinal.parse::<u32>().is_ok());
        let key = ObjectKey::new(pod.key.namespace.clone(), numbered.map_or(name, |(stem, _)| stem));
        let empty =
            Workload { key: key.clone(), labels: pod.labels.clone(), spec: pod.spec.clone(), replicas: 0 };
        workloads.entry(key).or_insert(empty).replicas += 1;
    }
    workloads
}
