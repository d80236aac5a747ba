//! Plays a scenario under several policies and seeds, and sums up.

mod figures;
mod observer;
mod plot;
mod policy;
mod ratios;
mod report;
mod run;
mod statistics;

use std::{
    num::NonZero,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

pub use figures::{COLUMNS, Figures};
use itertools::Itertools;
pub use policy::Policy;
pub use ratios::Ratios;
use run::Run;
use serde::Serialize;
use spotlevel_core::{
    estimate::{self, ForecastScore},
    model::RegionName,
};

use super::scenario::{Scenario, Site, recordings};

pub const CAVEAT: &str = "Simulated, with modelled prices. A policy marked (model) is our model of documented \
                          behaviour, not the product itself.";

pub struct Contest<'a> {
    pub scenario: &'a Scenario,
    pub sites: &'a [Site],
    pub policies: &'a [Policy],
    pub seeds: &'a [u64],
    /// Keeps the course of the first seed, for [`Comparison::html`].
    pub plotted: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    pub scenario: String,
    pub description: String,
    pub note: &'static str,
    pub seeds: Vec<u64>,
    /// Over all regions.
    pub policies: Vec<Standing>,
    pub ratios: Vec<Ratios>,
    pub regions: Vec<RegionResult>,
    /// Of the estimator, on a replay's recordings.
    pub forecast: Option<ForecastScore>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RegionResult {
    pub region: RegionName,
    #[serde(skip)]
    pub duration: Duration,
    pub policies: Vec<Standing>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub name: Policy,
    /// Our model of another product.
    pub model: bool,
    #[serde(flatten)]
    pub mean: Figures,
    /// The standard deviation over seeds.
    pub spread: Figures,
    /// Half the width of each mean's 95% confidence interval.
    pub interval: Figures,
    pub by_seed: Vec<Figures>,
    #[serde(skip)]
    course: Vec<observer::Point>,
}

impl Standing {
    fn new(name: Policy, seeds: &[Figures], course: Vec<observer::Point>) -> Self {
        Self {
            name,
            model: name.model().is_some(),
            mean: Figures::mean(seeds),
            spread: Figures::spread(seeds),
            interval: Figures::interval(seeds),
            by_seed: seeds.to_vec(),
            course,
        }
    }

    /// Each column's mean, and its interval unless that rounds to nothing.
    pub fn cells(&self) -> impl Iterator<Item = (String, Option<String>)> {
        COLUMNS.iter().map(|column| {
            let shown = |figures| format!("{:.*}", column.decimals, column.of(figures));
            (shown(self.mean), Some(shown(self.interval)).filter(|it| *it != shown(Figures::default())))
        })
    }
}

impl Contest<'_> {
    pub fn runs(&self) -> usize {
        self.sites.len() * self.policies.len() * self.seeds.len()
    }

    /// Uses every core, and calls `progress` after each run.
    pub fn play(&self, progress: impl Fn() + Sync) -> Result<Comparison, String> {
        let runs =
            itertools::iproduct!(self.sites, self.policies, self.seeds).map(|(site, &policy, &seed)| Run {
                scenario: self.scenario,
                site,
                policy,
                seed,
                plotted: self.plotted && seed == self.seeds[0],
            });
        let results = in_parallel(&runs.collect_vec(), |run| run.play().inspect(|_| progress()));
        let (figures, courses): (Vec<_>, Vec<_>) = results.into_iter().collect::<Result<_, _>>()?;
        let index = |site: usize, policy: usize| (site * self.policies.len() + policy) * self.seeds.len();
        let regions = self.sites.iter().enumerate().map(|(nth, site)| {
            let standings = self.policies.iter().enumerate().map(|(policy, name)| {
                let first = index(nth, policy);
                Standing::new(*name, &figures[first..][..self.seeds.len()], courses[first].clone())
            });
            let region = site.market.catalogue.region.clone();
            RegionResult { region, duration: site.duration, policies: standings.collect() }
        });
        let overall = self.policies.iter().enumerate().map(|(policy, name)| {
            let seeds = (0..self.seeds.len()).map(|seed| {
                let sites = (0..self.sites.len()).map(|site| figures[index(site, policy) + seed]);
                Figures::over_regions(&sites.collect_vec())
            });
            Standing::new(*name, &seeds.collect_vec(), Vec::new())
        });
        let policies = overall.collect_vec();
        Ok(Comparison {
            scenario: self.scenario.name.clone(),
            description: self.scenario.description().to_owned(),
            note: CAVEAT,
            seeds: self.seeds.to_vec(),
            ratios: Ratios::among(&policies.iter().map(|it| (it.name, &it.by_seed[..])).collect_vec()),
            policies,
            regions: regions.collect(),
            forecast: estimate::replay(&recordings(self.sites.iter().flat_map(|site| &site.series))),
        })
    }
}

impl Comparison {
    /// How the figures were averaged, and how well the estimator forecast.
    pub fn footnotes(&self) -> Vec<String> {
        let seeds = match self.seeds.as_slice() {
            [seed] => format!("Seed {seed}."),
            seeds => format!("Mean ± its 95% confidence interval, over seeds {}.", seeds.iter().join(", ")),
        };
        let forecast = self.forecast.map(|ForecastScore { brier, last_result_brier }| {
            format!(
                "Launch forecasts on the recordings have a Brier score of {brier:.3}; \
                 repeating the last result has {last_result_brier:.3}. Lower is better."
            )
        });
        [seeds].into_iter().chain(forecast).chain([self.note.to_owned()]).collect()
    }
}

/// The results are in the order of the inputs.
fn in_parallel<In: Sync, Out: Send + Sync>(inputs: &[In], work: impl Fn(&In) -> Out + Sync) -> Vec<Out> {
    let (next, results) = (AtomicUsize::new(0), inputs.iter().map(|_| OnceLock::new()).collect_vec());
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(|| {
                let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                for index in taken.take_while(|index| *index < inputs.len()) {
                    results[index].get_or_init(|| work(&inputs[index]));
                }
            });
        }
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}
