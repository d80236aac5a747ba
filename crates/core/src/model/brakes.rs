//! What an operator has told the daemon to stop doing, and how that is stored.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{PoolName, ZoneName};
use crate::named_enum;

named_enum! {
    pub enum Pause {
        /// Nothing is removed by choice. Launches and interruptions go on.
        Disruption = "disruption",
        /// Nothing is launched, probed, drained or ended.
        All = "all",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum BrakeKind {
    Pause { scope: Pause },
    ExcludeZone { zone: ZoneName },
    Retire,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Brake {
    #[serde(flatten)]
    pub kind: BrakeKind,
    /// `None` is the whole cluster.
    pub pool: Option<PoolName>,
    /// When it lifts by itself. A retirement never does.
    pub until: Option<Timestamp>,
    pub reason: Option<String>,
}

impl Brake {
    pub fn new(kind: BrakeKind) -> Self {
        Self { kind, pool: None, until: None, reason: None }
    }

    pub fn pause(scope: Pause) -> Self {
        Self::new(BrakeKind::Pause { scope })
    }

    pub fn exclude(zone: ZoneName) -> Self {
        Self::new(BrakeKind::ExcludeZone { zone })
    }

    pub fn retire(pool: Option<PoolName>) -> Self {
        Self { pool, ..Self::new(BrakeKind::Retire) }
    }

    pub fn paused(&self) -> Option<Pause> {
        if let BrakeKind::Pause { scope } = self.kind { Some(scope) } else { None }
    }

    pub fn zone(&self) -> Option<&ZoneName> {
        if let BrakeKind::ExcludeZone { zone } = &self.kind { Some(zone) } else { None }
    }

    pub fn is_retirement(&self) -> bool {
        self.kind == BrakeKind::Retire
    }

    pub fn is_on(&self, now: Timestamp) -> bool {
        self.is_retirement() || self.until.is_none_or(|end| now < end)
    }

    pub fn covers(&self, pool: &PoolName) -> bool {
        self.pool.as_ref().is_none_or(|own| own == pool)
    }
}

/// At most one brake of each kind for each pool. Those that have run out stay until the next write.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Document", into = "Document")]
pub struct Brakes(BTreeSet<Brake>);

impl Brakes {
    /// Replaces the brake of the same kind and pool.
    pub fn set(&mut self, brake: Brake) {
        self.release(|other| (&other.kind, &other.pool) == (&brake.kind, &brake.pool));
        self.0.insert(brake);
    }

    pub fn release(&mut self, is_released: impl Fn(&Brake) -> bool) {
        self.0.retain(|brake| !is_released(brake));
    }

    pub fn on(&self, now: Timestamp) -> impl Iterator<Item = &Brake> + Clone {
        self.0.iter().filter(move |brake| brake.is_on(now))
    }

    /// When the next one runs out.
    pub fn next_end(&self, now: Timestamp) -> Option<Timestamp> {
        self.0.iter().filter_map(|brake| brake.until).filter(|end| now < *end).min()
    }

    /// Of the whole cluster.
    pub fn pause(&self, now: Timestamp) -> Option<Pause> {
        self.on(now).filter(|brake| brake.pool.is_none()).filter_map(Brake::paused).max()
    }

    /// The stricter of the cluster's and the pool's own.
    pub fn pause_of(&self, pool: &PoolName, now: Timestamp) -> Option<Pause> {
        self.on(now).filter(|brake| brake.covers(pool)).filter_map(Brake::paused).max()
    }

    /// For the whole cluster.
    pub fn excluded_at(&self, now: Timestamp) -> impl Iterator<Item = &ZoneName> {
        self.on(now).filter(|brake| brake.pool.is_none()).filter_map(Brake::zone)
    }

    /// The cluster's and the pool's own.
    pub fn excluded_for(&self, pool: &PoolName, now: Timestamp) -> impl Iterator<Item = &ZoneName> {
        self.on(now).filter(move |brake| brake.covers(pool)).filter_map(Brake::zone)
    }

    pub fn retirements(&self) -> impl Iterator<Item = &Brake> {
        self.0.iter().filter(|brake| brake.is_retirement())
    }

    pub fn retires(&self, pool: &PoolName) -> bool {
        self.retirements().any(|brake| brake.covers(pool))
    }

    pub fn retires_all(&self) -> bool {
        self.retirements().any(|brake| brake.pool.is_none())
    }
}

impl From<Brake> for Brakes {
    fn from(brake: Brake) -> Self {
        Self([brake].into())
    }
}

impl FromIterator<Brake> for Brakes {
    fn from_iter<I: IntoIterator<Item = Brake>>(brakes: I) -> Self {
        let mut all = Self::default();
        brakes.into_iter().for_each(|brake| all.set(brake));
        all
    }
}

/// The fields of format version 1, which knows no reason, no end of a pause, and no pool but a retiring one.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BrakeSummary {
    paused: Option<Pause>,
    /// Each zone with the time at which its exclusion ends, if it does.
    excluded_zones: BTreeMap<ZoneName, Option<Timestamp>>,
    retire_all: bool,
    retiring_pools: BTreeSet<PoolName>,
}

impl BrakeSummary {
    /// Never less strict than the brakes: one for a pool counts for the cluster, and a pause has no end.
    pub fn of<'a>(brakes: impl IntoIterator<Item = &'a Brake>) -> Self {
        let mut summary = Self::default();
        for brake in brakes {
            match (&brake.kind, &brake.pool) {
                (BrakeKind::Pause { scope }, _) => summary.paused = summary.paused.max(Some(*scope)),
                (BrakeKind::ExcludeZone { zone }, _) => {
                    let end = summary.excluded_zones.entry(zone.clone()).or_insert(brake.until);
                    *end = end.zip(brake.until).map(|(one, other)| one.max(other));
                }
                (BrakeKind::Retire, None) => summary.retire_all = true,
                (BrakeKind::Retire, Some(pool)) => drop(summary.retiring_pools.insert(pool.clone())),
            }
        }
        summary
    }

    fn brakes(&self) -> BTreeSet<Brake> {
        let zones = self.excluded_zones.iter();
        itertools::chain!(
            self.paused.map(Brake::pause),
            zones.map(|(zone, until)| Brake { until: *until, ..Brake::exclude(zone.clone()) }),
            self.retire_all.then(|| Brake::retire(None)),
            self.retiring_pools.iter().map(|pool| Brake::retire(Some(pool.clone()))),
        )
        .collect()
    }
}

const FORMAT_VERSION: u32 = 2;

/// Version 2 adds the list to the fields of version 1. A release that reads only those stops more, never less.
#[derive(Serialize, Deserialize)]
struct Document {
    /// Absent in version 1, which is written whenever it can say everything.
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<u32>,
    #[serde(flatten)]
    summary: BrakeSummary,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    brakes: Vec<Brake>,
}

impl From<Brakes> for Document {
    fn from(Brakes(brakes): Brakes) -> Self {
        let summary = BrakeSummary::of(&brakes);
        match summary.brakes() == brakes {
            true => Self { version: None, summary, brakes: Vec::new() },
            false => Self { version: Some(FORMAT_VERSION), summary, brakes: brakes.into_iter().collect() },
        }
    }
}

impl TryFrom<Document> for Brakes {
    type Error = String;

    fn try_from(Document { version, summary, brakes }: Document) -> Result<Self, String> {
        if let Some(newer) = version.filter(|version| *version > FORMAT_VERSION) {
            return Err(format!(
                "a newer spotlevel wrote it in format {newer}, and this one knows only up to {FORMAT_VERSION}"
            ));
        }
        // What the list does not account for is from version 1, or was added by hand.
        let (stated, implied) = (summary.brakes(), BrakeSummary::of(&brakes).brakes());
        Ok(Self(brakes.into_iter().chain(&stated - &implied).collect()))
    }
}

/// What is left of the retiring pools, as the daemon reports it to `spotlevel retire`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Retirement {
    /// The brakes that these counts answer.
    pub brakes: Brakes,
    pub instances: usize,
    pub nodes: usize,
    pub templates: usize,
    pub blockers: Vec<String>,
}
