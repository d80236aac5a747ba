//! Instances from launch to end, and what they cost.

use std::{sync::Arc, time::Duration};

use futures::stream::BoxStream;
use spotlevel_core::model::{CapacityType, InstanceId, InstanceType, Offering, Usd};
use spotlevel_engine::cloud::{EndCause, FleetRequest, Instance, InstanceState, NoticeKind, Purpose};
use tokio::sync::mpsc;

use super::{
    Event, Region, SimRegion,
    instance::{Bill, HOUR, Lifecycle, SimInstance},
};

const SPOT_WARNING: Duration = Duration::from_secs(120);

impl Region {
    pub(super) fn start(
        &mut self,
        offering: Offering,
        instance_type: Arc<InstanceType>,
        request: Option<Arc<FleetRequest>>,
    ) -> InstanceId {
        let now = self.agenda.now;
        self.instances.launched += 1;
        let id = InstanceId::from(format!("i-{:017x}", self.instances.launched));
        *self.instances.live_counts.entry(offering.clone()).or_default() += 1;
        let instance = SimInstance {
            price: self.market.price_or_estimate(&offering),
            accrued: (now, Usd(0.0)),
            listed: Instance {
                id: id.clone(),
                offering,
                subnet: request.as_ref().map(|request| request.subnet.clone()),
                image: request.as_ref().map(|request| request.template.image.clone()).unwrap_or_default(),
                launched: now,
                state: InstanceState::Live,
                state_reason: None,
                ownership: request.as_ref().map(|request| request.ownership.clone()),
            },
            instance_type,
            request,
            warned: None,
            shutting_down: None,
            ended: None,
        };
        let power_off = Event::End(id.clone(), EndCause::Other);
        match instance.purpose() {
            Some(Purpose::Node) => self.instances.bill.nodes_launched += 1,
            Some(Purpose::Probe) => self.agenda.after(self.settings.probe_lifetime, power_off),
            Some(Purpose::Benchmark) => self.agenda.after(self.settings.benchmark_lifetime, power_off),
            None => {}
        }
        self.instances.announce(&Lifecycle::Launched(Arc::new(instance.clone())));
        self.instances.live.insert(id.clone(), instance);
        if let Some(reason) = self.settings.boot_failure.clone() {
            self.end(&id, EndCause::Other);
            self.instances.ended.entry(id.clone()).and_modify(|it| it.listed.state_reason = Some(reason));
        }
        id
    }

    pub(super) fn reclaim(&mut self, id: &InstanceId) {
        let Some(instance) = self.instances.live.get_mut(id) else { return };
        if instance.warned.is_some() || instance.listed.offering.capacity_type != CapacityType::Spot {
            return;
        }
        instance.warned = Some(self.agenda.now);
        self.instances.bill.interruptions += u64::from(instance.purpose() == Some(Purpose::Node));
        self.instances.announce(&Lifecycle::Warned(id.clone()));
        self.notify(id, NoticeKind::SpotWarning);
        self.agenda.after(SPOT_WARNING, Event::ShutDown(id.clone(), EndCause::Reclaimed));
    }

    pub(super) fn shut_down(&mut self, id: &InstanceId, cause: EndCause) {
        let time = self.settings.shutdown_time;
        let Some(instance) = self.instances.live.get_mut(id).filter(|_| !time.is_zero()) else {
            return self.end(id, cause);
        };
        if instance.shutting_down.is_none() {
            instance.shutting_down = Some(self.agenda.now);
            instance.listed.state = InstanceState::ShuttingDown(cause);
            instance.listed.state_reason = Some(state_reason(cause));
            self.notify(id, NoticeKind::Stopping);
            self.agenda.after(time, Event::End(id.clone(), cause));
        }
    }

    pub(super) fn end(&mut self, id: &InstanceId, cause: EndCause) {
        self.stop(id);
        let stopped = self.instances.ended.get_mut(id).filter(|it| it.listed.state == InstanceState::Stopped);
        if let Some(instance) = stopped {
            instance.listed.state = InstanceState::Ended(cause);
            instance.listed.state_reason = Some(state_reason(cause));
            self.instances.bill.charge(instance, instance.ended.unwrap_or(self.agenda.now));
            self.agenda.after(HOUR, Event::ForgetInstance(id.clone()));
        }
    }

    fn stop(&mut self, id: &InstanceId) {
        let Some(mut instance) = self.instances.live.remove(id) else { return };
        self.instances.live_counts.entry(instance.listed.offering.clone()).and_modify(|count| *count -= 1);
        instance.listed.state = InstanceState::Stopped;
        instance.ended = Some(self.agenda.now);
        self.instances.ended.insert(id.clone(), instance);
        self.instances.announce(&Lifecycle::Ended(id.clone()));
        self.notify(id, NoticeKind::Stopping);
    }

    pub(super) fn reprice(&mut self) {
        for instance in self.instances.live.values_mut() {
            instance.accrued = (self.agenda.now, instance.cost_until(self.agenda.now));
            instance.price = self.market.price_or_estimate(&instance.listed.offering);
        }
    }
}

fn state_reason(cause: EndCause) -> String {
    match cause {
        EndCause::Reclaimed => "Server.SpotInstanceTermination: Spot instance termination",
        EndCause::NoCapacity => "Server.InsufficientInstanceCapacity: Insufficient capacity.",
        EndCause::Other => "Client.UserInitiatedShutdown: User initiated shutdown",
    }
    .to_owned()
}

impl SimRegion {
    /// Oldest first, whether or not listings show them yet. Those that are shutting down still run, so they are here.
    pub fn live_instances(&self) -> Vec<SimInstance> {
        self.0.look(|region| region.instances.live.values().cloned().collect())
    }

    /// The live ones, then those that are stopped or ended within the hour.
    pub fn known_instances(&self) -> Vec<SimInstance> {
        self.0.look(|region| region.instances.all().cloned().collect())
    }

    pub fn instance(&self, id: &InstanceId) -> Option<SimInstance> {
        self.0.look(|region| region.instances.get(id).cloned())
    }

    /// An instance that no spotlevel launched. `None` if the catalogue has no such type.
    pub fn add_foreign_instance(&self, offering: &Offering) -> Option<InstanceId> {
        self.0.edit(|region| {
            let instance_type = region.market.catalogue.types.get(&offering.instance_type)?.clone();
            Some(region.start(offering.clone(), instance_type, None))
        })
    }

    /// Gives a Spot instance its warning, and ends it two minutes later.
    pub fn reclaim(&self, id: &InstanceId) {
        self.0.edit(|region| region.reclaim(id));
    }

    /// At once, with no warning.
    pub fn end_instance(&self, id: &InstanceId, cause: EndCause) {
        self.0.edit(|region| region.end(id, cause));
    }

    pub fn stop_instance(&self, id: &InstanceId) {
        self.0.edit(|region| region.stop(id));
    }

    pub fn bill(&self) -> Bill {
        self.0.look(|region| {
            let mut bill = region.instances.bill;
            for instance in
                region.instances.all().filter(|it| !matches!(it.listed.state, InstanceState::Ended(_)))
            {
                bill.charge(instance, instance.ended.unwrap_or(region.agenda.now));
            }
            bill
        })
    }

    /// Begins with the instances that are live now.
    pub fn lifecycle(&self) -> BoxStream<'static, Lifecycle> {
        let (follower, news) = mpsc::unbounded_channel();
        self.0.look(|region| {
            let mut live = region.instances.live.values().cloned().map(Arc::new);
            if live.all(|instance| follower.send(Lifecycle::Launched(instance)).is_ok()) {
                region.instances.followers.push(follower);
            }
        });
        self.0.follow(news)
    }
}
