//! What launches and running nodes show about capacity.

use super::Offering;
use crate::named_enum;

named_enum! {
    /// Why a call failed, by what the caller must do about it. Only `Capacity` says anything about Spot.
    pub enum FailureReason {
        Capacity = "capacity",
        Quota = "quota",
        Addresses = "addresses",
        Unsupported = "unsupported",
        Throttled = "throttled",
        Auth = "auth",
        Config = "config",
        /// No answer, or a server fault: the call may have taken effect.
        Server = "server",
        Unknown = "unknown",
    }
}

named_enum! {
    pub enum LaunchSource {
        Probe = "probe",
        Provision = "provision",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Evidence {
    /// One sample for an offering that a fleet's reply named. Some launched and a failure means a shallow pool.
    Launch {
        offering: Offering,
        source: LaunchSource,
        /// Of the request's instances, those that no other type supplied.
        asked: u32,
        launched: u32,
        failure: Option<FailureReason>,
    },
    /// Another provisioner's node has just joined.
    ForeignLaunch(Offering),
    /// Another provisioner's fleet has listed it, and got nothing for lack of capacity.
    ForeignShortage(Offering),
    RebalanceAdvised(Offering),
    /// EC2 took a node back, or gave notice that it will. Reported once for each instance.
    Reclaimed(Offering),
}

impl Evidence {
    pub fn offering(&self) -> &Offering {
        match self {
            Self::Launch { offering, .. }
            | Self::ForeignLaunch(offering)
            | Self::ForeignShortage(offering)
            | Self::RebalanceAdvised(offering)
            | Self::Reclaimed(offering) => offering,
        }
    }
}
