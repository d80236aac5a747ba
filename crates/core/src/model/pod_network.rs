//! How the cluster's network plugin gives pods their addresses.

/// The addresses in a /28, which is what the VPC CNI takes at a time under prefix delegation.
const PREFIX: i64 = 16;

/// What the DaemonSet `aws-node` is set to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct VpcCni {
    pub pod_addresses: PodAddresses,
    /// Security groups for pods are on, so that nodes offer [`super::POD_ENI`].
    pub pod_enis: bool,
}

/// What pods take from their node's subnet. One on the host's network never takes anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PodAddresses {
    #[default]
    OneEach,
    Prefixes,
    /// IPv6, custom networking or an overlay network.
    Elsewhere,
}

impl PodAddresses {
    pub fn taken_by(self, pods: i64) -> i64 {
        match self {
            Self::OneEach => pods,
            Self::Prefixes => (pods + PREFIX - 1) / PREFIX * PREFIX,
            Self::Elsewhere => 0,
        }
    }

    pub fn pods_in(self, addresses: i64) -> i64 {
        match self {
            Self::OneEach => addresses,
            Self::Prefixes => addresses / PREFIX * PREFIX,
            Self::Elsewhere => i64::MAX,
        }
    }
}
