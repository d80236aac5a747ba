//! Whether a paid probe may launch in this region just now, budget aside, and the request that launches it.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use rand::RngExt;
use spotlevel_core::{
    Random,
    model::{CapacityType, Disk, FailureReason, LaunchTemplate, Offering, QuotaClass, TypeName},
};

use super::{Context, network::Network};
use crate::cloud::{FleetRequest, Ownership, Purpose};

/// Probes stand back this long after any launch is throttled, or meets a quota.
const AFTER_THROTTLING: Duration = Duration::from_secs(2 * 60);
const AFTER_QUOTA: Duration = Duration::from_secs(15 * 60);

#[derive(Default)]
pub struct LaunchHolds {
    held_until: Option<Timestamp>,
    quota_held_until: BTreeMap<QuotaClass, Timestamp>,
}

impl LaunchHolds {
    pub fn hold(&mut self, until: Timestamp) {
        self.held_until = self.held_until.max(Some(until));
    }

    /// Leaves the API rate and the vCPU quota to real launches, once either runs short.
    pub fn launch_failed(&mut self, offering: &Offering, failure: FailureReason, now: Timestamp) {
        match failure {
            FailureReason::Throttled => self.hold(now + AFTER_THROTTLING),
            FailureReason::Quota if offering.capacity_type == CapacityType::Spot => {
                self.quota_held_until.insert(offering.instance_type.quota_class(), now + AFTER_QUOTA);
            }
            _ => {}
        }
    }
}

pub struct Launcher<'a> {
    pub cx: &'a Context,
    pub network: &'a Network,
    pub holds: &'a LaunchHolds,
    /// Charges can be saved, no earlier probe is left over, and the prober is not stopping.
    pub is_ready: bool,
}

impl Launcher<'_> {
    pub fn allows_any(&self) -> bool {
        let activity = &self.cx.activity;
        self.is_ready
            && !activity.paused
            && !activity.launching
            && self.holds.held_until <= Some(self.cx.now())
    }

    pub fn allows(&self, instance_type: &TypeName) -> bool {
        let class = instance_type.quota_class();
        self.allows_any()
            && !self.cx.activity.spot_quota_hit.contains(&class)
            && self.holds.quota_held_until.get(&class).is_none_or(|until| *until <= self.cx.now())
    }

    /// `None` where there is no subnet or image for it. Anyone may end the instances after `lifetime`.
    pub fn request(
        &self,
        offering: &Offering,
        count: u32,
        purpose: Purpose,
        lifetime: Duration,
        user_data: String,
        random: &mut Random,
    ) -> Option<FleetRequest> {
        let cluster = self.cx.config.settings.cluster.name.clone()?;
        let arch = self.cx.arch_of(&offering.instance_type)?;
        let (class, tags, subnet) = self.network.subnet_in(&offering.zone, count)?;
        let now = self.cx.now();
        let image = class.images.iter().find(|image| image.arch == arch)?;
        // Many accounts forbid unencrypted volumes.
        let disk = Disk {
            device: image.root_device.clone(),
            volume_type: Some("gp3".to_owned()),
            encrypted: Some(true),
            ..Disk::default()
        };
        Some(FleetRequest {
            // The time keeps a restart with the same seed from reusing a token.
            token: format!("{purpose}-{:x}-{:016x}", now.as_millisecond(), random.random::<u64>()).into(),
            template: LaunchTemplate {
                cluster: cluster.clone(),
                image: image.id.clone(),
                security_groups: class.security_groups.clone(),
                user_data,
                disks: vec![disk],
                public_ip: Some(false),
                ..LaunchTemplate::default()
            },
            zone: offering.zone.clone(),
            subnet: subnet.id.clone(),
            capacity_type: offering.capacity_type,
            types: vec![offering.instance_type.clone()],
            count,
            ownership: Ownership {
                cluster,
                cluster_uid: None,
                purpose,
                pool: None,
                intent: None,
                deadline: Some(now + lifetime),
            },
            tags: tags.clone(),
        })
    }
}
