//! Why a node is launched as it is.

use std::fmt;

use serde::Serialize;

use crate::{
    model::{PoolName, TypeName, UsdPerHour, ZoneName},
    named_enum,
};

/// Why this pool, this zone and this type.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeReason {
    pub pool: PoolReason,
    pub zone: ZoneReason,
    pub instance_type: TypeReason,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolReason {
    pub name: PoolName,
    pub because: PoolCause,
    /// The node is on-demand although a pool offers Spot for its pods.
    pub spot_unavailable: bool,
    /// The node is on-demand because the Spot that is to be had costs more.
    pub spot_costs_more: bool,
}

named_enum! {
    #[derive(Default)]
    pub enum PoolCause {
        #[default]
        OnlyMatch = "only-match",
        MinimumSize = "minimum-size",
        PodRules = "pod-rules",
        PodPreference = "pod-preference",
        Priority = "priority",
        /// Pools that come before it cannot launch just now.
        Fallback = "fallback",
        SpotFirst = "spot-first",
        ServesZone = "serves-zone",
        Cheapest = "cheapest",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ZoneReason {
    pub name: ZoneName,
    pub because: ZoneCause,
    /// Of the node's group and architecture, before it.
    pub zone_vcpus: u32,
    pub total_vcpus: u32,
    pub share: f64,
    pub weight: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ZoneCause {
    #[default]
    BelowShare,
    /// No other zone suits its pods, or the pools.
    OnlyMatch,
    /// Its pods' spread, affinity or preferences.
    PodRules,
    /// This other zone is further below its share, but has nothing as good to launch just now.
    InPlaceOf(ZoneName),
    /// The zones that are further below their share do not suit its pods.
    BestAllowed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TypeReason {
    pub name: TypeName,
    pub price: UsdPerHour,
    /// The price comes from a formula, not from AWS.
    pub modelled_price: bool,
    /// `None` where the family is unmeasured.
    pub work_per_vcpu: Option<f64>,
    /// vCPU-hours of the reference machine.
    pub work_per_dollar: f64,
    /// How far speed counted, from 0 to 1: the part of the pool's requests that follows its load.
    pub speed_share: f64,
    /// `None` for on-demand, like the reclaim rate.
    pub launch_chance: Option<f64>,
    pub reclaims_per_hour: Option<f64>,
    /// A cheaper type that already holds too much of the zone.
    pub crowded: Option<TypeName>,
    /// Larger than its pods need, since it costs less for each pod once more have come.
    pub roomy: bool,
    /// Burstable, bare metal or accelerated, since no ordinary type suits the pods.
    pub special: bool,
    /// A key of the pool's `minValues` that the launch falls short of, since too few types hold all of its pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub short_of_min_values: Option<String>,
}

impl fmt::Display for NodeReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}; {}", self.pool, self.zone, self.instance_type)
    }
}

impl fmt::Display for PoolReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let because = match self.because {
            PoolCause::OnlyMatch => "is the only one that suits the pods",
            PoolCause::MinimumSize => "is below its minimum size",
            PoolCause::PodRules => "meets the pods' spread and affinity rules",
            PoolCause::PodPreference => "is what the pods prefer",
            PoolCause::Priority => "has the highest priority",
            PoolCause::Fallback => "is the first in order that can launch",
            PoolCause::SpotFirst => "offers Spot, which comes before on-demand",
            PoolCause::ServesZone => "serves this zone",
            PoolCause::Cheapest => "is the cheapest of equal priority",
        };
        write!(f, "pool {} {because}", self.name)?;
        f.write_str(if self.spot_costs_more { ", on-demand as the Spot to be had costs more" } else { "" })?;
        f.write_str(if self.spot_unavailable { ", on-demand as no Spot is to be had" } else { "" })
    }
}

impl fmt::Display for ZoneReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "zone {} ", self.name)?;
        match &self.because {
            ZoneCause::BelowShare => f.write_str("is furthest below its share")?,
            ZoneCause::OnlyMatch => f.write_str("is the only one allowed")?,
            ZoneCause::PodRules => f.write_str("meets the pods' spread and affinity rules")?,
            ZoneCause::InPlaceOf(other) => write!(f, "stands in for {other}, which cannot deliver now")?,
            ZoneCause::BestAllowed => f.write_str("is the emptiest that suits the pods")?,
        }
        let Self { zone_vcpus, total_vcpus, share, weight, .. } = self;
        write!(f, " ({zone_vcpus} of {total_vcpus} vCPUs, share {:.0}%, weight {weight:.2})", share * 100.0)
    }
}

impl fmt::Display for TypeReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} has the lowest expected cost for the work", self.name)?;
        if self.roomy {
            f.write_str(" once more such pods have filled it")?;
        }
        if let Some(crowded) = &self.crowded {
            write!(f, " after {crowded}, which holds too much of the zone")?;
        }
        if self.special {
            f.write_str(", and no ordinary type suits")?;
        }
        if let Some(key) = &self.short_of_min_values {
            write!(f, ", and too few other types can take its place to meet minValues on {key}")?;
        }
        write!(f, " ({}{}", self.price, if self.modelled_price { " modelled" } else { "" })?;
        match self.work_per_vcpu {
            Some(rate) => write!(f, ", {rate:.2} work per vCPU, {:.0} per dollar", self.work_per_dollar)?,
            None => f.write_str(", speed unmeasured")?,
        }
        match self.speed_share {
            _ if self.work_per_vcpu.is_none() => {}
            0.0 => f.write_str(", speed not counted as the pool's requests are fixed")?,
            share => write!(f, ", speed counted for {:.0}% of the pool's requests", share * 100.0)?,
        }
        if let Some((chance, reclaims)) = self.launch_chance.zip(self.reclaims_per_hour) {
            write!(f, ", launch chance {:.0}%, {reclaims:.2} reclaims an hour", chance * 100.0)?;
        }
        f.write_str(")")
    }
}
