//! Where probe instances go, and the request that launches them there.

use std::{collections::BTreeSet, time::Duration};

use itertools::Itertools;
use rand::RngExt;
use spotlevel_config::probe_classes;
use spotlevel_core::model::{
    Disk, LaunchTemplate, Offering, ResolvedClass, Subnet, SubnetId, Tags, ZoneName,
};

use super::{Concern, Event, Prober, Task};
use crate::cloud::{CloudResult, FleetRequest, Ownership, Purpose};

const RESOLVE_EVERY: Duration = Duration::from_secs(3600);
/// A probe never takes a subnet's last addresses from a node.
const ADDRESSES_LEFT: u32 = 4;

/// What each of [`probe_classes`] resolved to, with the user's tags.
#[derive(Default)]
pub struct Network(Vec<(ResolvedClass, Tags)>);

impl Network {
    fn site(&self, zone: &ZoneName, instances: u32) -> Option<(&ResolvedClass, &Tags, &Subnet)> {
        self.0.iter().find_map(|(class, tags)| {
            let roomiest =
                class.subnets.iter().filter(|it| it.zone == *zone).max_by_key(|it| it.free_addresses)?;
            (roomiest.free_addresses >= instances + ADDRESSES_LEFT).then_some((class, tags, roomiest))
        })
    }

    pub fn reaches(&self, zone: &ZoneName, instances: u32) -> bool {
        self.site(zone, instances).is_some()
    }

    /// Until it is next looked up.
    pub fn mark_full(&mut self, subnet: &SubnetId) {
        for known in self.0.iter_mut().flat_map(|(class, _)| &mut class.subnets).filter(|it| it.id == *subnet)
        {
            known.free_addresses = 0;
        }
    }
}

impl Prober {
    pub(super) fn ask_network(&mut self) {
        if !self.config.settings.probes.costs_money() {
            self.network = Network::default();
            self.problems.clear(Concern::Task(Task::Network));
            return self.problems.clear(Concern::NoSubnet);
        }
        let (cloud, classes) = (self.cloud.clone(), probe_classes(&self.config));
        self.begin(Task::Network, async move {
            let mut answers = Vec::new();
            for class in classes {
                answers.push(cloud.resolve_class(&class, None).await.map(|resolved| (resolved, class.tags)));
            }
            Event::Network(answers)
        });
    }

    pub(super) fn got_network(&mut self, answers: Vec<CloudResult<(ResolvedClass, Tags)>>) {
        let (found, errors): (Vec<_>, Vec<_>) = answers.into_iter().partition_result();
        self.conclude(Task::Network, errors.into_iter().next().map_or(Ok(()), Err), RESOLVE_EVERY);
        if found.is_empty() {
            return;
        }
        self.network = Network(found);
        let zones: BTreeSet<_> = self.scope.candidates.keys().map(|(zone, _)| zone).collect();
        let unreached = zones.iter().all(|zone| !self.network.reaches(zone, 1)).then(|| {
            format!(
                "probes have no subnet with free addresses in {}; check probes.launch.subnets or the node class",
                zones.iter().join(", ")
            )
        });
        self.problems.update(Concern::NoSubnet, unreached);
        self.agenda.no_later_than(Task::Launch, self.clock.now());
    }

    /// `None` where there is no subnet or image for it. Anyone may end the instances after `lifetime`.
    pub(super) fn probe_request(
        &mut self,
        offering: &Offering,
        count: u32,
        purpose: Purpose,
        lifetime: Duration,
        user_data: String,
    ) -> Option<FleetRequest> {
        let cluster = self.config.settings.cluster.name.clone()?;
        let arch = self.arch_of(&offering.instance_type)?;
        let (class, tags, subnet) = self.network.site(&offering.zone, count)?;
        let now = self.clock.now();
        // Many accounts forbid unencrypted volumes.
        let disk = Disk {
            device: "/dev/xvda".to_owned(),
            volume_type: Some("gp3".to_owned()),
            encrypted: Some(true),
            ..Disk::default()
        };
        Some(FleetRequest {
            // The time keeps a restart with the same seed from reusing a token.
            token: format!("{purpose}-{:x}-{:016x}", now.as_millisecond(), self.random.random::<u64>())
                .into(),
            template: LaunchTemplate {
                cluster: cluster.clone(),
                image: class.images.iter().find(|image| image.arch == arch)?.id.clone(),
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
                purpose,
                pool: None,
                intent: None,
                deadline: Some(now + lifetime),
            },
            tags: tags.clone(),
        })
    }
}
