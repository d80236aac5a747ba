//! What `check`, `plan` and `diagnose` share: the user's files and cluster, and the region that they are held against.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use spotlevel_config::{self as config, Config, Reach, kubernetes::Kind};
use spotlevel_core::{
    catalogue::{self, WIDEST_REGION},
    model::{Arch, Catalogue, Change, ClassName, Image, Market, RegionName, ResolvedClass},
};
use spotlevel_engine::cloud::{Cloud, CloudResult};

use super::from_cluster::{self, FromCluster};
use crate::outcome::{self, Failure};

/// What a plan reads of a cluster beside its pools.
const PLANNED_ON: &[Kind] = &[
    Kind::Node,
    Kind::Pod,
    Kind::DaemonSet,
    Kind::Claim,
    Kind::Volume,
    Kind::StorageClass,
    Kind::CsiNode,
    Kind::Namespace,
];

pub type Classes = BTreeMap<ClassName, Arc<ResolvedClass>>;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Files {
    /// spotlevel.yaml, with the pools that it lists
    #[arg(short, long, value_name = "CONFIG")]
    pub config: Option<PathBuf>,
    /// A file, a folder, or - for standard input; may be repeated
    #[arg(short = 'f', long = "file", value_name = "PATH", num_args = 1..)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    pub cluster: FromCluster,
    /// [default: from the config, else the files, else AWS_REGION]
    #[arg(long)]
    region: Option<RegionName>,
    /// Ask your AWS account in place of the built-in catalogue; changes nothing
    #[arg(long)]
    pub live: bool,
}

impl Files {
    /// Also gives the workloads and other objects, the cluster's among them where it is read.
    pub fn read(&self) -> Result<(Config, Vec<Change>), Failure> {
        self.require_input()?;
        let (mut config, mut objects) = self.read_files()?;
        if self.reads_cluster(&config) {
            objects = from_cluster::overlay(self.cluster.add_to(&mut config, PLANNED_ON, false)?, objects);
        }
        self.settle_region(&mut config, &objects);
        Ok((config, objects))
    }

    /// As the daemon would have them, in a dry run or not.
    pub fn read_pools(&self, dry_run: bool) -> Result<Config, Failure> {
        self.require_input()?;
        let (mut config, objects) = self.read_files()?;
        if self.reads_cluster(&config) {
            let provisions = config.settings.provisioner.enabled && !dry_run;
            match self.cluster.add_to(&mut config, &[], provisions) {
                // The list of missing rights is still to come, and says more.
                Err(failure) if !self.cluster.is_asked_for() => config.warnings.push(failure.to_string()),
                outcome => drop(outcome?),
            }
        } else if config.settings.reads_cluster_pools() {
            config.warnings.push("the cluster's pools are not checked; pass --cluster".to_owned());
        }
        self.settle_region(&mut config, &objects);
        Ok(config)
    }

    pub fn names_files(&self) -> bool {
        !self.files.is_empty()
    }

    fn require_input(&self) -> Result<(), Failure> {
        if self.config.is_none() && !self.names_files() && !self.cluster.is_asked_for() {
            return Err(Failure::BadInput(
                "no file is given\n  fix: pass -c spotlevel.yaml, pool files with -f PATH, or --cluster"
                    .to_owned(),
            ));
        }
        Ok(())
    }

    /// An offline command stays offline, whatever the config says.
    fn reads_cluster(&self, config: &Config) -> bool {
        self.cluster.is_asked_for() || self.live && config.settings.reads_cluster_pools()
    }

    /// A cluster's Nodes show its region when nothing else does.
    pub fn settle_region(&self, config: &mut Config, objects: &[Change]) {
        config.implied_region = config.implied_region.take().or_else(|| config::region_of_nodes(objects));
        config.settings.region = config.region(self.region.as_ref());
    }

    /// Pools from `-f` take the place of the config's.
    pub fn read_files(&self) -> Result<(Config, Vec<Change>), Failure> {
        let mut config = self.config.as_deref().map(config::load).transpose()?.unwrap_or_default();
        let inputs = config::read_inputs(&self.files)?;
        if !inputs.pools.is_empty() {
            if !config.pools.is_empty() {
                config.warnings.push("the pools given with -f are used in place of the config's".to_owned());
            }
            (config.pools, config.classes, config.places) = (inputs.pools, inputs.classes, inputs.places);
            config.settings.provisioner.pools.clear();
        } else if !inputs.classes.is_empty() {
            config.warnings.push("a node class given with -f serves only pools given with -f".to_owned());
        }
        config.warnings.extend(inputs.warnings);
        config.implied_region = inputs.region.or(config.implied_region);
        Ok((config, inputs.objects))
    }
}

/// Prints the warnings before it fails, since a skipped document is the likely cause.
pub fn require_pools(config: &Config) -> Result<(), Failure> {
    if config.pools.is_empty() {
        outcome::warn(&config.warnings);
        return Err(Failure::BadInput(
            "the inputs define no pool; give a Karpenter NodePool or an eksctl node group with -f, or pass --cluster \
             for a cluster that has NodePools".to_owned(),
        ));
    }
    Ok(())
}

pub fn require_dry_run_inputs(config: &Config) -> Result<(), Failure> {
    let has_pools = !config.pools.is_empty() || config.settings.reads_cluster_pools();
    if !config.settings.steer.enabled && (!has_pools || config.settings.cluster.name.is_none()) {
        return Err(Failure::BadInput(
            "a dry run needs pools and a cluster\n  fix: set `cluster.name`, and `pools` or `cluster.pools`"
                .to_owned(),
        ));
    }
    Ok(())
}

pub fn offline_market(config: &mut Config) -> Result<Market, Failure> {
    let from_environment = || {
        let values =
            ["AWS_REGION", "AWS_DEFAULT_REGION"].into_iter().filter_map(|name| std::env::var(name).ok());
        values.filter(|value| !value.is_empty()).map(RegionName::from).next()
    };
    let region = config.settings.region.clone().or_else(from_environment).unwrap_or_else(|| {
        config.warnings.push(format!("nothing names a region, so {WIDEST_REGION} is assumed; pass --region"));
        WIDEST_REGION.into()
    });
    let market = catalogue::embedded_market(&region)
        .map_err(|cause| Failure::BadInput(format!("{cause}. For another, pass --live")))?;
    if config.pools.iter().any(|pool| pool.types(&market.catalogue).next().is_none()) {
        let caveat = "the built-in catalogue lacks some new and some old types; pass --live to ask EC2";
        config.warnings.push(caveat.to_owned());
    }
    Ok(market)
}

/// What the classes select in the account. A pool that is not handed over may use a role that is out of reach.
pub async fn resolve_classes(cloud: &dyn Cloud, config: &mut Config) -> CloudResult<Classes> {
    let pools = config.settings.provisioner.handed_over(&config.pools);
    let wanted: BTreeMap<_, _> = pools
        .filter_map(|pool| pool.class.as_ref().filter(|class| !class.subnets.is_empty()))
        .map(|class| (&class.name, class))
        .collect();
    let (cluster, provisions) = (&config.settings.cluster, config.settings.provisioner.enabled);
    let version = match (&cluster.version, &cluster.name) {
        (None, Some(name)) if provisions => Some(cloud.cluster_info(name).await?.version),
        (version, _) => version.clone(),
    };
    let mut classes = Classes::new();
    for (name, class) in wanted {
        let mut resolved = match cloud.resolve_class(class, version.as_deref()).await {
            // Only provisioning needs these rights and a profile, so the policies of the modes before it lack them.
            Err(error) if !provisions && (error.is_denied() || error.action.starts_with("iam:")) => {
                let why = error.with_fix();
                config
                    .warnings
                    .push(format!("node class `{name}` was not looked up, which provisioning needs: {why}"));
                continue;
            }
            outcome => outcome?,
        };
        if resolved.images.is_empty() && version.is_none() {
            config.warnings.push(format!(
                "the images of node class `{name}` were not looked up; set cluster.version in a config to check them"
            ));
            let assumed = |arch: &Arch| Image::new("unknown".into(), *arch, None);
            resolved.images = Arch::ALL.iter().map(assumed).collect();
        }
        classes.insert(name.clone(), Arc::new(resolved));
    }
    Ok(classes)
}

/// Prints every warning so far. A pool that can launch nothing is bad input.
pub fn review(config: &mut Config, catalogue: &Catalogue, classes: &Classes) -> Result<Vec<Reach>, Failure> {
    let review = config::review(&config.pools, &config.places, catalogue, classes);
    config.warnings.extend(review.warnings);
    let settings = &config.settings;
    for (key, zones) in [
        ("cluster.zones", &settings.cluster.zones),
        ("provisioner.excludeZones", &settings.provisioner.exclude_zones),
    ] {
        let unknown = zones.iter().filter(|zone| !catalogue.zones.contains_key(*zone));
        config.warnings.extend(
            unknown.map(|zone| format!("{key} names {zone}, which is not a zone of {}", catalogue.region)),
        );
    }
    outcome::warn(&config.warnings);
    if review.errors.is_empty() {
        Ok(review.pools)
    } else {
        Err(Failure::BadInput(review.errors.join("\nerror: ")))
    }
}
