//! What a pod's claims ask of its node.

use std::collections::BTreeSet;

use crate::model::{
    Claim, ClusterState, DriverName, EBS_DRIVER, NodeName, ObjectKey, Pod, Selector, StorageClass,
};

const IN_TREE_PREFIX: &str = "kubernetes.io/";
const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";
const COMPUTE_TYPE_LABEL: &str = "eks.amazonaws.com/compute-type";

pub struct Storage<'a> {
    cluster: &'a ClusterState,
    /// The drivers on the nodes that could run one. `None` where no such node has reported.
    installed: Option<BTreeSet<&'a str>>,
    limited: BTreeSet<&'a str>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Mounts<'a> {
    /// For each volume, the alternatives of which its node must match one.
    pub places: Vec<&'a [Selector]>,
    pub attachments: i64,
    /// Why no new node would help, with the fix.
    pub problem: Option<String>,
}

impl<'a> Storage<'a> {
    pub fn new(cluster: &'a ClusterState) -> Self {
        let all = || cluster.node_drivers.values().flat_map(|drivers| &drivers.attach_limits);
        let mut telling = cluster.node_drivers.keys().filter_map(|name| cluster.nodes.get(name));
        let known = telling.any(|node| node.ready && node.label(COMPUTE_TYPE_LABEL) != Some("fargate"));
        let limited = all().filter(|(_, limit)| limit.is_some()).map(|(driver, _)| driver.as_str());
        Self {
            cluster,
            installed: known.then(|| all().map(|(driver, _)| driver.as_str()).collect()),
            limited: limited.chain([EBS_DRIVER]).collect(),
        }
    }

    /// How many volumes a Node attaches, where its drivers say.
    pub fn limit_of(&self, node: &NodeName) -> Option<i64> {
        self.cluster
            .node_drivers
            .get(node)?
            .attach_limits
            .values()
            .flatten()
            .min()
            .map(|limit| (*limit).into())
    }

    pub fn mounts(&self, pod: &Pod) -> Mounts<'a> {
        let mut mounts = Mounts::default();
        for name in &pod.claims {
            let key = ObjectKey::new(pod.key.namespace.clone(), name.clone());
            let source = match self.cluster.claims.get(&key) {
                Some(claim) => self.source(claim),
                None => Err("does not exist; create it".to_owned()),
            };
            let problem = match source {
                Ok((places, driver)) => {
                    mounts.places.extend(Some(places).filter(|places| !places.is_empty()));
                    let driver = driver.map(DriverName::as_str);
                    mounts.attachments += i64::from(driver.is_some_and(|it| self.limited.contains(it)));
                    driver.filter(|driver| self.is_missing(driver)).map(|driver| {
                        format!("needs the CSI driver {driver}, which runs on no node; install the driver")
                    })
                }
                Err(problem) => Some(problem).filter(|_| !self.is_undescribed()),
            };
            mounts.problem = mounts.problem.or(problem.map(|problem| format!("its claim {key} {problem}")));
        }
        mounts
    }

    /// Where a claim's volume is or may be made, and by which driver.
    fn source(&self, claim: &Claim) -> Result<(&'a [Selector], Option<&'a DriverName>), String> {
        if let Some(name) = &claim.volume {
            let volume = self.cluster.volumes.get(name);
            let volume =
                volume.ok_or_else(|| format!("is bound to the volume {name}, which does not exist"))?;
            return Ok((&volume.node_affinity, volume.driver.as_ref()));
        }
        let class = self.class_of(claim)?;
        if class.driver.as_str() == NO_PROVISIONER {
            return Err(format!("waits for a volume of class {} to be made by hand", class.name));
        }
        if !class.waits_for_pod && !self.cluster.nodes.is_empty() {
            return Err(format!("is not bound yet; check that the driver {} is running", class.driver));
        }
        Ok((&class.allowed_topologies, Some(&class.driver)))
    }

    fn class_of(&self, claim: &Claim) -> Result<&'a StorageClass, String> {
        let classes = &self.cluster.storage_classes;
        let class = match &claim.storage_class {
            Some(name) => classes.get(name).ok_or_else(|| {
                format!("is unbound, and its storage class `{name}` does not exist; create it")
            }),
            None => (classes.values().find(|class| class.is_default))
                .ok_or_else(|| "is unbound, and there is no default storage class; name one".to_owned()),
        };
        class.map(AsRef::as_ref)
    }

    fn is_missing(&self, driver: &str) -> bool {
        !driver.starts_with(IN_TREE_PREFIX)
            && self.installed.as_ref().is_some_and(|all| !all.contains(driver))
    }

    /// As when manifests are planned offline without their storage: what is not described is assumed to work.
    fn is_undescribed(&self) -> bool {
        self.cluster.storage_classes.is_empty() && self.cluster.node_drivers.is_empty()
    }
}
