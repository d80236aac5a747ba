//! What launching needs from the account: the cluster's details, the classes' resources, and zonal shifts.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use spotlevel_config::{ClusterSettings, Config};
use spotlevel_core::model::{ClassName, ClusterInfo, FailureReason, Pool, PoolName, ResolvedClass, ZoneId};

use super::fingerprint::Fingerprint;
use crate::{
    clock::Clock,
    cloud::{Cloud, CloudError, CloudResult},
    jobs::Jobs,
    status::{Problem, ProblemKind},
};

/// Subnets' free addresses go out of date the fastest.
const REFRESH: Duration = Duration::from_secs(120);
const RETRY: Duration = Duration::from_secs(15);
const SHIFT_POLL: Duration = Duration::from_secs(30);

/// A failed call leaves the last good answer in place.
pub struct Account {
    pub info: Option<ClusterInfo>,
    pub classes: BTreeMap<ClassName, Arc<ResolvedClass>>,
    pub shifted: BTreeSet<ZoneId>,
    /// With the cause and the fix.
    pub unlaunchable: BTreeMap<PoolName, String>,
    /// Of each pool whose class has been looked up.
    pub(super) fingerprints: BTreeMap<PoolName, Fingerprint>,
    config: Arc<Config>,
    lookup_error: Option<CloudError>,
    shift_error: Option<CloudError>,
    cloud: Arc<dyn Cloud>,
    clock: Clock,
    jobs: Jobs<Answer>,
}

enum Answer {
    Lookup(Lookup),
    Shifts(CloudResult<BTreeSet<ZoneId>>),
}

struct Lookup {
    info: CloudResult<ClusterInfo>,
    classes: BTreeMap<ClassName, CloudResult<ResolvedClass>>,
}

impl Account {
    /// Makes no call until [`Account::start`].
    pub fn new(config: Arc<Config>, cloud: Arc<dyn Cloud>, clock: Clock) -> Self {
        Self {
            info: None,
            classes: BTreeMap::new(),
            shifted: BTreeSet::new(),
            unlaunchable: BTreeMap::new(),
            fingerprints: BTreeMap::new(),
            config,
            lookup_error: None,
            shift_error: None,
            cloud,
            clock,
            jobs: Jobs::default(),
        }
    }

    /// Fails on a denied call, which no retry will cure.
    pub async fn start(&mut self) -> CloudResult<()> {
        self.look_up_at(self.clock.now());
        if self.wants_only_shifts() {
            return Ok(());
        }
        self.step().await;
        if let Some(error) = self.lookup_error.take_if(|error| error.reason == FailureReason::Auth) {
            return Err(error);
        }
        if self.shift_arn().is_some() {
            self.step().await;
        }
        Ok(())
    }

    /// Nothing launches from a changed class until it has been looked up again.
    pub fn reconfigure(&mut self, config: Arc<Config>) {
        let before = std::mem::replace(&mut self.config, config);
        for class in self.config.pools.iter().filter_map(|pool| pool.class.as_ref()) {
            if !before.pools.iter().any(|pool| pool.class.as_ref() == Some(class)) {
                self.classes.remove(&class.name);
            }
        }
        self.jobs = Jobs::default();
        self.look_up_at(self.clock.now());
        self.poll_shifts_at(self.clock.now());
        self.review(&BTreeMap::new());
    }

    /// Waits for the next answer and takes it in. Safe to cancel.
    pub async fn step(&mut self) {
        match self.jobs.next().await {
            Answer::Lookup(lookup) => self.take_lookup(lookup),
            Answer::Shifts(shifts) => {
                self.shift_error = shifts.map(|zones| self.shifted = zones).err();
                self.poll_shifts_at(self.clock.now() + SHIFT_POLL);
            }
        }
    }

    pub fn problems(&self) -> impl Iterator<Item = Problem> {
        let pools = self
            .unlaunchable
            .iter()
            .map(|(pool, cause)| ProblemKind::Pool.because(format!("pool {pool} cannot launch: {cause}")));
        self.lookup_error
            .iter()
            .filter(|_| !self.wants_only_shifts())
            .chain(&self.shift_error)
            .map(|it| ProblemKind::Account.because(it.with_fix()))
            .chain(pools)
    }

    /// Steering launches nothing, and works outside EKS and with no right to describe the cluster.
    fn wants_only_shifts(&self) -> bool {
        self.config.settings.steer.enabled
    }

    fn shift_arn(&self) -> Option<String> {
        self.info.as_ref()?.zonal_shift_arn.clone()
    }

    fn launching_pools(&self) -> impl Iterator<Item = &Arc<Pool>> + Clone {
        self.config.settings.provisioner.handed_over(&self.config.pools).filter(|_| !self.wants_only_shifts())
    }

    fn look_up_at(&mut self, moment: Timestamp) {
        let (cloud, config, wait) = (self.cloud.clone(), self.config.clone(), self.clock.sleep_until(moment));
        let known_version = self.info.as_ref().map(|info| info.version.clone());
        let pools = self.launching_pools().cloned().collect::<Vec<_>>();
        self.jobs.start(async move {
            wait.await;
            let info = cluster_info(cloud.as_ref(), &config.settings.cluster).await;
            let version = info.as_ref().map(|info| info.version.clone()).ok().or(known_version);
            let mut classes = BTreeMap::new();
            for class in pools.iter().filter_map(|pool| pool.class.as_ref()) {
                if version.is_some() && !classes.contains_key(&class.name) {
                    classes.insert(class.name.clone(), cloud.resolve_class(class, version.as_deref()).await);
                }
            }
            Answer::Lookup(Lookup { info, classes })
        });
    }

    fn poll_shifts_at(&mut self, moment: Timestamp) {
        let Some(arn) = self.shift_arn() else {
            self.shift_error = None;
            return self.shifted.clear();
        };
        let (cloud, wait) = (self.cloud.clone(), self.clock.sleep_until(moment));
        self.jobs.start(async move {
            wait.await;
            Answer::Shifts(cloud.shifted_zones(&arn).await)
        });
    }

    fn take_lookup(&mut self, lookup: Lookup) {
        let was_polling = self.shift_arn().is_some();
        let info_error = lookup.info.map(|info| self.info = Some(info)).err();
        let mut errors = BTreeMap::new();
        for (name, resolved) in lookup.classes {
            match resolved {
                // The planner's caches go by identity.
                Ok(resolved) if self.classes.get(&name).is_some_and(|known| **known == resolved) => {}
                Ok(resolved) => drop(self.classes.insert(name, Arc::new(resolved))),
                Err(error) => drop(errors.insert(name, error)),
            }
        }
        if let Some(error) =
            info_error.as_ref().filter(|_| self.wants_only_shifts() && self.lookup_error.is_none())
        {
            tracing::warn!("steering may not know of zonal shifts: {}", error.with_fix());
        }
        self.lookup_error = info_error.or_else(|| errors.values().next().cloned());
        self.review(&errors);
        let now = self.clock.now();
        let is_urgent = self.lookup_error.is_some() && !self.wants_only_shifts();
        self.look_up_at(now + if is_urgent { RETRY } else { REFRESH });
        if !was_polling {
            self.poll_shifts_at(now);
        }
    }

    fn review(&mut self, errors: &BTreeMap<ClassName, CloudError>) {
        let pools = self.launching_pools();
        let fingerprint =
            |pool: &Pool| Some(Fingerprint::of(pool, self.classes.get(&pool.class.as_ref()?.name)?));
        (self.fingerprints, self.unlaunchable) = (
            pools.clone().filter_map(|pool| Some((pool.name.clone(), fingerprint(pool)?))).collect(),
            pools.filter_map(|pool| Some((pool.name.clone(), self.obstacle(pool, errors)?))).collect(),
        );
    }

    fn obstacle(&self, pool: &Pool, errors: &BTreeMap<ClassName, CloudError>) -> Option<String> {
        if let Some(refusal) = spotlevel_core::launch::refusal(pool) {
            return Some(refusal);
        }
        let class = &pool.class.as_ref()?.name;
        let Some(resolved) = self.classes.get(class) else {
            let error = errors.get(class).or(self.lookup_error.as_ref());
            return Some(
                error.map_or_else(|| format!("class {class} is being looked up"), CloudError::with_fix),
            );
        };
        let missing = [
            ("subnet", resolved.subnets.is_empty()),
            ("security group", resolved.security_groups.is_empty()),
            ("image", resolved.images.is_empty()),
        ];
        let (what, _) = missing.into_iter().find(|(_, missing)| *missing)?;
        Some(format!("class {class} selects no {what}; correct its selector terms"))
    }
}

/// The config's values win, and spare the call to EKS when all four are given.
async fn cluster_info(cloud: &dyn Cloud, settings: &ClusterSettings) -> CloudResult<ClusterInfo> {
    let given =
        [&settings.endpoint, &settings.certificate_authority, &settings.service_cidr, &settings.version];
    let mut info = match &settings.name {
        Some(name) if given.iter().any(|value| value.is_none()) => cloud.cluster_info(name).await?,
        _ => ClusterInfo::default(),
    };
    let fields =
        [&mut info.endpoint, &mut info.certificate_authority, &mut info.service_cidr, &mut info.version];
    for (field, value) in fields.into_iter().zip(given) {
        if let Some(value) = value {
            field.clone_from(value);
        }
    }
    Ok(info)
}
