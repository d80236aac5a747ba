//! How much work a vCPU of each instance family does.

use std::collections::BTreeMap;

use super::{InstanceType, Labels};

/// How much each benchmark kernel counts for a pool. Empty means all alike.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkMix(pub BTreeMap<String, f64>);

impl WorkMix {
    /// Reads the pool annotation `spotlevel/work-mix`.
    pub fn parse(_text: &str) -> Result<Self, String> {
        todo!()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Performance {}

/// Work per vCPU, where the reference machine does 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WorkRate {
    pub per_vcpu: f64,
    pub measured: bool,
}

impl Performance {
    pub fn of(&self, _instance_type: &InstanceType, _mix: &WorkMix) -> WorkRate {
        WorkRate { per_vcpu: 1.0, measured: false }
    }

    /// The labels that tell workloads how fast a node is.
    pub fn node_labels(&self, _instance_type: &InstanceType, _mix: &WorkMix) -> Labels {
        Labels::new()
    }
}
