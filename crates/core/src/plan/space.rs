//! What a pod takes up on a node, and what a node has left.

use crate::model::{GIB, Resources};

/// The memory that is worth about as much as one vCPU when sizes are compared.
const BYTES_PER_VCPU: f64 = (4 * GIB) as f64;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Space {
    pub resources: Resources,
    /// Attachments, for the storage drivers that limit them.
    pub volumes: i64,
}

impl Space {
    pub fn vcpus(&self) -> f64 {
        self.resources.cpu_millis as f64 / 1000.0
    }

    /// The vCPUs that its memory is worth.
    pub fn memory_as_vcpus(&self) -> f64 {
        self.resources.memory_bytes as f64 / BYTES_PER_VCPU
    }

    /// Roughly the vCPUs that it takes to hold this.
    pub fn size(&self) -> f64 {
        self.vcpus().max(self.memory_as_vcpus())
    }

    pub fn fits_in(&self, room: &Self) -> bool {
        self.resources.fits_in(&room.resources) && (self.volumes == 0 || self.volumes <= room.volumes)
    }

    pub fn times_in(&self, room: &Self) -> i64 {
        let times = |asked: i64, free: i64| if asked > 0 { free.max(0) / asked } else { i64::MAX };
        let (asked, free) = (&self.resources, &room.resources);
        let mut most = times(asked.cpu_millis, free.cpu_millis)
            .min(times(asked.memory_bytes, free.memory_bytes))
            .min(times(asked.pods, free.pods))
            .min(times(asked.ephemeral_bytes, free.ephemeral_bytes))
            .min(times(self.volumes, room.volumes));
        for (name, amount) in &asked.extended {
            most = most.min(times(*amount, free.get(name.as_str())));
        }
        most
    }

    /// The part of this that `room` holds, judged by everything but CPU and memory. It can exceed 1.
    pub fn minor_part_in(&self, room: &Self) -> f64 {
        let part = |asked: i64, free: i64| if asked > 0 { free as f64 / asked as f64 } else { f64::MAX };
        let (asked, free) = (&self.resources, &room.resources);
        let mut least = part(asked.pods, free.pods)
            .min(part(asked.ephemeral_bytes, free.ephemeral_bytes))
            .min(part(self.volumes, room.volumes));
        for (name, amount) in &asked.extended {
            least = least.min(part(*amount, free.get(name.as_str())));
        }
        least
    }

    /// A negative `times` takes away.
    pub fn add(&mut self, other: &Self, times: i64) {
        let sum = |own: i64, added: i64| own.saturating_add(added.saturating_mul(times));
        self.resources.merge(&other.resources, sum);
        self.volumes = sum(self.volumes, other.volumes);
    }
}
