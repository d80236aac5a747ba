//! One thing that happens in a scenario.

use std::time::Duration;

use rand::RngExt;
use spotlevel_core::{
    Random,
    model::{ObjectKey, ZoneName},
};

use crate::{CloudFault, CloudOp, Fault, Offerings, Workload, World};

/// Each step with its time from the start.
pub type Script = Vec<(Duration, Step)>;

#[derive(Clone, Debug)]
pub enum Step {
    Deploy(Workload),
    Scale(ObjectKey, u32),
    Undeploy(ObjectKey),
    /// Instances above the depth are reclaimed. `None` is ample.
    Depth(Offerings, Option<u32>),
    Limit(Offerings, Option<u32>),
    Prices(ZoneName, f64),
    Fault(Fault<CloudOp, CloudFault>),
}

impl Step {
    pub fn apply(self, world: &World) {
        match self {
            Self::Deploy(workload) => world.cluster.deploy(workload),
            Self::Scale(workload, replicas) => world.cluster.scale(&workload, replicas),
            Self::Undeploy(workload) => world.cluster.undeploy(&workload),
            Self::Depth(set, Some(depth)) => world.region.reclaim_down_to(&set, depth),
            Self::Depth(set, None) => world.region.restore(&set),
            Self::Limit(set, vcpus) => world.region.limit_vcpus(&set, vcpus),
            Self::Prices(zone, factor) => world.region.scale_spot_prices(&zone, factor),
            Self::Fault(fault) => world.region.inject(fault),
        }
    }
}

/// The wait for something that is as likely at any moment.
pub fn exponential(mean: Duration, random: &mut Random) -> Duration {
    mean.mul_f64((1.0 - random.random::<f64>()).ln().abs())
}
