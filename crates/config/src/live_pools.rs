//! The pools that a cluster's own objects define, and the step by which one is taken over from Karpenter.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;
use spotlevel_core::model::{Pool, PoolObjectKey, PoolObjectKind, PoolObjects, labels};

use crate::{
    Config, Inputs, Place,
    error::Problem,
    karpenter::{self, ClassSubnets, NodeOverlay, NodePool, WrittenClass},
    pools::Definitions,
    yaml::{self, Node},
};

/// Follows the objects as they change. One that turns bad keeps its last good version.
#[derive(Default)]
pub struct LivePools {
    objects: Arc<PoolObjects>,
    last_good: BTreeMap<PoolObjectKey, Reading>,
    linked: Inputs,
    errors: Vec<String>,
}

struct Reading {
    definition: Definition,
    warnings: Vec<Problem>,
}

enum Definition {
    Pool(Box<NodePool>),
    Class(Box<WrittenClass>),
    Overlay(NodeOverlay),
    /// Only its subnets are read, since EKS alone can launch from it.
    AutoModeClass,
}

impl LivePools {
    pub const NONE: &str = "the cluster has no NodePool; check that it is the one you mean, and that Karpenter or EKS Auto Mode runs there";

    /// Says whether the objects are other than at the last call.
    pub fn update(&mut self, objects: &Arc<PoolObjects>) -> bool {
        if Arc::ptr_eq(&self.objects, objects) {
            return false;
        }
        self.objects = objects.clone();
        self.errors.clear();
        self.last_good.retain(|key, _| objects.contains_key(key));
        for (key, object) in objects.iter() {
            match read(key.kind, object) {
                Ok(reading) => drop(self.last_good.insert(key.clone(), reading)),
                Err(Problem { message, .. }) => {
                    let outcome = match self.last_good.contains_key(key) {
                        true => "its last good version stays in use",
                        false => "it is left out",
                    };
                    self.errors.push(format!("{key} cannot be read, so {outcome}: {message}"));
                }
            }
        }
        let mut inputs = Inputs::default();
        match self.definitions().link(&mut inputs) {
            Ok(()) => self.linked = inputs,
            Err(error) => self.errors.push(format!("the cluster's pools stay as they last were: {error}")),
        }
        true
    }

    pub fn is_empty(&self) -> bool {
        self.objects.keys().all(|key| key.kind != PoolObjectKind::NodePool)
    }

    /// The fields that spotlevel would not honour, were it to launch for these pools.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let of_objects = self.last_good.iter().flat_map(|(key, reading)| {
            reading.warnings.iter().map(move |warning| format!("{key}: {}", warning.message))
        });
        of_objects.chain(self.linked.warnings.iter().cloned())
    }

    /// Adds the pools that no file defines, and gives what is wrong. `provisions` is whether nodes will really be launched.
    pub fn add_to(&self, config: &mut Config, provisions: bool) -> Vec<String> {
        let mut problems = self.errors.clone();
        for pool in &self.linked.pools {
            // Karpenter obeys the live pool, whatever a copy in a file says.
            config.pools.retain(|own| own.name != pool.name || !config.settings.steer.enabled);
            if config.pools.iter().any(|own| own.name == pool.name) {
                continue;
            }
            let (mut pool, written) = (Pool::clone(pool), &self.linked.places.0[&pool.name]);
            let is_asked_for = provisions && config.settings.provisioner.pools.contains(&pool.name);
            let obstacle = is_asked_for.then(|| self.obstacle_to_takeover(&pool, config)).flatten();
            let is_taken_over = is_asked_for && obstacle.is_none();
            problems.extend(obstacle.map(|why| format!("pool `{}` is not taken over: {why}", pool.name)));
            pool.observed_only = provisions && !is_taken_over;
            // Its subnets are then looked up in the account, and Karpenter may have stopped reporting them.
            pool.subnet_zones = written.subnets.zones.clone().filter(|_| !is_taken_over);
            config.places.0.insert(pool.name.clone(), written.clone());
            config.pools.push(Arc::new(pool));
        }
        config.pools.sort_by(|a, b| a.name.cmp(&b.name));
        for (name, class) in &self.linked.classes {
            config.classes.entry(name.clone()).or_insert_with(|| class.clone());
        }
        config.implied_region = config.implied_region.take().or_else(|| self.linked.region.clone());
        for name in &config.settings.provisioner.pools {
            if config.pools.iter().all(|pool| pool.name != *name) {
                problems.push(format!(
                    "provisioner.pools names `{name}`, which neither a file nor the cluster defines; correct the name"
                ));
            }
        }
        problems
    }

    fn obstacle_to_takeover(&self, pool: &Pool, files: &Config) -> Option<String> {
        let key = PoolObjectKey { kind: PoolObjectKind::NodePool, name: pool.name.as_str().into() };
        // The object as it is now, which is what Karpenter obeys even when spotlevel cannot read all of it.
        let object = self.objects.get(&key);
        let differs =
            |name| files.classes.get(name).is_some_and(|it| Some(it) != self.linked.classes.get(name));
        if object.is_some_and(|it| karpenter::is_auto_mode(it)) {
            Some(
                "EKS Auto Mode's pools can only be observed; write it as a pool file with an EC2NodeClass"
                    .to_owned(),
            )
        } else if pool.own_cpu_limit.is_none() {
            Some(format!(
                "it has no limit for spotlevel; run `kubectl annotate {key} {}=VCPUS`, and then set its limits.cpu to 0",
                labels::CPU_LIMIT_ANNOTATION
            ))
        } else if !object.is_some_and(|it| karpenter::is_stopped(it)) {
            Some(format!(
                "Karpenter still launches for it; run `kubectl patch {key} --type merge -p '{}'`",
                r#"{"spec":{"limits":{"cpu":0}}}"#
            ))
        } else {
            let class = pool.class.as_ref().filter(|class| differs(&class.name))?;
            Some(format!("a file defines another node class of the name `{}`; rename that one", class.name))
        }
    }

    fn definitions(&self) -> Definitions {
        let mut all = Definitions::default();
        for (key, Reading { definition, .. }) in &self.last_good {
            let place = Place { file: key.to_string().into(), line: None };
            match definition {
                Definition::Pool(pool) => all.node_pools.push((place, NodePool::clone(pool))),
                Definition::Class(class) => all.classes.push((place, WrittenClass::clone(class))),
                Definition::Overlay(overlay) => {
                    drop(all.overlays.insert(overlay.name.clone(), overlay.clone()))
                }
                Definition::AutoModeClass => {}
            }
        }
        for (key, object) in self.objects.iter() {
            if matches!(key.kind, PoolObjectKind::Ec2NodeClass | PoolObjectKind::AutoModeClass) {
                all.subnets.insert(key.clone(), ClassSubnets::of(object));
            }
        }
        all
    }
}

fn read(kind: PoolObjectKind, object: &Arc<Value>) -> Result<Reading, Problem> {
    let (definition, mut warnings) = yaml::read_fields(&Node::from_json(object), |root| {
        Ok(match kind {
            PoolObjectKind::NodePool => {
                let mut pool = NodePool { manifest: object.clone(), ..karpenter::node_pool(root)? };
                // An EC2NodeClass of the same name has nothing to do with it.
                pool.class.take_if(|_| karpenter::is_auto_mode(object));
                Definition::Pool(Box::new(pool))
            }
            PoolObjectKind::Ec2NodeClass => Definition::Class(Box::new(karpenter::node_class(root)?)),
            PoolObjectKind::NodeOverlay => Definition::Overlay(karpenter::node_overlay(root)?),
            PoolObjectKind::AutoModeClass => Definition::AutoModeClass,
        })
    })?;
    warnings.retain(|_| !karpenter::is_auto_mode(object));
    Ok(Reading { definition, warnings })
}
