//! The probes that cost money, as they are chosen before their charge is saved.

use std::collections::VecDeque;

use spotlevel_core::{
    model::{Arch, Offering, TypeName, Usd, ZoneName},
    named_enum,
};

use super::context::Context;

pub enum PaidProbe {
    Launch(LaunchProbe),
    Benchmark(Offering),
}

named_enum! {
    pub enum ProbeReason {
        Trouble = "launches or nodes here have just failed",
        Unknown = "nothing is known of this zone",
        Wanted = "the next launch will want this zone",
        Stale = "what is known of this zone is getting old",
        Depth = "nodes run on this offering, and its depth is unknown",
        Asked = "asked for on the command line",
    }
}

/// A depth probe asks for at least this many. In replays, more moved many nodes that were never reclaimed.
pub const DEPTH_INSTANCES: u32 = 2;

impl ProbeReason {
    pub fn instances(self, cx: &Context) -> u32 {
        cx.config.settings.probes.launch.instances.max(if self == Self::Depth { DEPTH_INSTANCES } else { 1 })
    }
}

/// One paid launch at most: each type is tried only if those before it had no capacity.
pub struct LaunchProbe {
    pub zone: ZoneName,
    pub arch: Arch,
    pub types: VecDeque<TypeName>,
    pub instances: u32,
    pub reason: ProbeReason,
    /// If its dearest type launches.
    pub cost: Usd,
}

impl LaunchProbe {
    /// `None` if there is no type to try.
    pub fn new(
        zone: &ZoneName,
        arch: Arch,
        types: Vec<TypeName>,
        reason: ProbeReason,
        cx: &Context,
    ) -> Option<Self> {
        let instances = reason.instances(cx);
        let dearest =
            types.iter().map(|name| cx.probe_cost(&Offering::spot(zone, name)).0).reduce(f64::max)?;
        let cost = Usd(dearest * f64::from(instances));
        Some(Self { zone: zone.clone(), arch, types: types.into(), instances, reason, cost })
    }
}
