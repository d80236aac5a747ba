//! What `check` and `plan` share: the user's files, and the region that they are held against.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use spotlevel_config::{self as config, Config, Reach};
use spotlevel_core::{
    catalogue::{self, WIDEST_REGION},
    model::{Arch, Catalogue, Change, ClassName, Image, Market, RegionName, ResolvedClass},
};
use spotlevel_engine::cloud::{Cloud, CloudResult};

use crate::outcome::{self, Failure};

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
    /// [default: from the config, else the files, else AWS_REGION]
    #[arg(long)]
    region: Option<RegionName>,
    /// Ask your AWS account in place of the built-in catalogue; changes nothing
    #[arg(long)]
    pub live: bool,
}

impl Files {
    /// Also gives the workloads and other objects. Pools from `-f` take the place of the config's.
    pub fn read(&self) -> Result<(Config, Vec<Change>), Failure> {
        if self.config.is_none() && self.files.is_empty() {
            return Err(Failure::BadInput(
                "no file is given\n  fix: pass -c spotlevel.yaml, or pool files with -f PATH".to_owned(),
            ));
        }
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
        config.settings.region = config.region(self.region.as_ref());
        Ok((config, inputs.objects))
    }
}

/// Prints the warnings before it fails, since a skipped document is the likely cause.
pub fn require_pools(config: &Config) -> Result<(), Failure> {
    if config.pools.is_empty() {
        outcome::warn(&config.warnings);
        return Err(Failure::BadInput(
            "these files define no pool; add a Karpenter NodePool or an eksctl node group".to_owned(),
        ));
    }
    Ok(())
}

pub fn require_dry_run_inputs(config: &Config) -> Result<(), Failure> {
    if config.pools.is_empty() || config.settings.cluster.name.is_none() {
        return Err(Failure::BadInput(
            "a dry run needs pools and a cluster\n  fix: set `pools` and `cluster.name`".to_owned(),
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
