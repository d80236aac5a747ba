//! Instant fleets: client tokens, templates, and the reasons for which EC2 refuses a launch.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use itertools::Itertools;
use spotlevel_core::model::{CapacityType, InstanceType, Offering, SubnetId};
use spotlevel_engine::cloud::{CloudResult, FleetReply, FleetRequest, Purpose, Refusal, StoredTemplate};

use super::{CloudOp, Event, Region, records::Fleet};

/// AWS does not say how long it honours a token.
const TOKEN_LIFETIME: Duration = Duration::from_secs(6 * 3600);
/// An offering with room for this many instances is among the deepest.
const DEEP: u32 = 10;

/// EC2's choice for a fleet's next instance, whoever sent the fleet: the first of the deepest offerings.
/// `rooms` are in the sender's order of preference. `None` if none has room.
pub fn deepest(rooms: impl Iterator<Item = u32>) -> Option<usize> {
    let stocked = rooms.enumerate().filter(|(_, room)| *room > 0);
    stocked.min_by_key(|(_, room)| Reverse(DEEP.min(*room))).map(|(nth, _)| nth)
}

impl Region {
    /// With a `refusal` code, every type is refused with it.
    pub(super) fn launch(
        &mut self,
        request: &FleetRequest,
        refusal: Option<&str>,
    ) -> CloudResult<FleetReply> {
        if let Some(earlier) = self.tokens.get(&request.token) {
            return if *earlier.request == *request {
                Ok(earlier.reply.clone())
            } else {
                Err(CloudOp::Launch.error("IdempotentParameterMismatch"))
            };
        }
        self.keep_template(request);
        if self.settings.subnets.get(&request.subnet).is_none_or(|subnet| subnet.zone != request.zone) {
            return Err(CloudOp::Launch.error("InvalidSubnetID.NotFound"));
        }
        let request = Arc::new(request.clone());
        let reply = self.fill(&request, refusal);
        if request.ownership.purpose == Purpose::Node {
            let (bill, launched) = (&mut self.instances.bill, reply.launched.iter());
            bill.nodes_asked += u64::from(request.count);
            bill.nodes_of_first_type +=
                launched.filter(|(_, it)| Some(it) == request.types.first()).count() as u64;
        }
        if reply.launched.len() < request.count as usize {
            match request.ownership.purpose {
                Purpose::Node => self.instances.bill.failed_launches += 1,
                Purpose::Probe | Purpose::Benchmark => self.instances.bill.failed_probes += 1,
            }
        }
        self.agenda.after(TOKEN_LIFETIME, Event::ForgetToken(request.token.clone()));
        self.tokens.insert(request.token.clone(), Fleet { request, reply: reply.clone() });
        Ok(reply)
    }

    pub(super) fn keep_template(&mut self, request: &FleetRequest) {
        let (name, pool) = (request.template_name(), request.template.pool.clone());
        let stored = StoredTemplate { name: name.clone(), pool, created: self.agenda.now };
        self.templates.entry(name).or_insert((request.template.cluster.clone(), stored));
    }

    /// Puts capacity before the request's order. Only a fleet that falls short says which types had none.
    fn fill(&mut self, request: &Arc<FleetRequest>, refusal: Option<&str>) -> FleetReply {
        let mut reply = FleetReply::default();
        let mut offerings = request.types.iter().map(|name| request.offering(name)).collect_vec();
        while reply.launched.len() < request.count as usize && !offerings.is_empty() {
            // A type that is not offered keeps its turn, and is refused then.
            let room = |offering| self.offered(offering).map_or(DEEP, |it| self.room(offering, it));
            let nth = deepest(offerings.iter().map(room)).unwrap_or(0);
            let (offering, name) = (offerings[nth].clone(), offerings[nth].instance_type.clone());
            match refusal.map_or_else(|| self.admit(&offering, &request.subnet), Err) {
                Ok(it) => reply.launched.push((self.start(offering, it, Some(request.clone())), name)),
                Err(code) => {
                    reply
                        .refused
                        .push(Refusal { instance_type: Some(name), error: CloudOp::Launch.error(code) });
                    offerings.remove(nth);
                }
            }
        }
        reply
    }

    /// The type, if one more instance of it can start. Else EC2's code.
    fn admit(&self, offering: &Offering, subnet: &SubnetId) -> Result<Arc<InstanceType>, &'static str> {
        let wanted = self.offered(offering).ok_or("Unsupported")?;
        let (class, kind) = (wanted.name.quota_class(), offering.capacity_type);
        if let Some(quota) = self.settings.quotas.get(&(class, kind)) {
            let used =
                self.live_vcpus(|live, it| live.capacity_type == kind && it.name.quota_class() == class);
            if used + wanted.vcpus > *quota {
                return Err(match kind {
                    CapacityType::Spot => "MaxSpotInstanceCountExceeded",
                    CapacityType::OnDemand => "VcpuLimitExceeded",
                });
            }
        }
        if self.free_addresses(subnet) == 0 {
            return Err("InsufficientFreeAddressesInSubnet");
        }
        if self.room(offering, wanted) == 0 {
            return Err("InsufficientInstanceCapacity");
        }
        Ok(wanted.clone())
    }

    /// A type is sold as Spot in a zone only where it has a Spot price.
    pub(super) fn offered(&self, offering: &Offering) -> Option<&Arc<InstanceType>> {
        let catalogue = &self.market.catalogue;
        let sold = catalogue.offers(&offering.zone, &offering.instance_type)
            && (offering.capacity_type == CapacityType::OnDemand || self.market.price(offering).is_some());
        catalogue.types.get(&offering.instance_type).filter(|_| sold)
    }

    pub(super) fn free_addresses(&self, subnet: &SubnetId) -> u32 {
        let used =
            self.instances.live.values().filter(|it| it.listed.subnet.as_ref() == Some(subnet)).count();
        self.settings.subnets.get(subnet).map_or(0, |subnet| subnet.addresses.saturating_sub(used as u32))
    }
}
