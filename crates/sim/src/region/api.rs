//! The Cloud seam: latency, faults, and each call's meaning.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use async_trait::async_trait;
use jiff::Timestamp;
use spotlevel_core::model::{
    Arch, CapacityType, Catalogue, ClusterInfo, ClusterName, Image, InstanceId, NodeClass, NodeIdentity,
    OnDemandPrices, ResolvedClass, SpotPrices, Subnet, SubnetId, TemplateName, TypeName, ZoneId,
};
use spotlevel_engine::cloud::{
    Cloud, CloudError, CloudResult, Datum, EndCause, FleetReply, FleetRequest, Instance, InstanceFilter,
    Message, NO_ANSWER, Notice, NoticeKind, Receipt, ScoreQuery, Shutdown, StoredTemplate,
};

use super::{
    Region, SimInstance, SimRegion,
    calls::{CloudCall, CloudFault, CloudOp},
};

const LONG_POLL: Duration = Duration::from_secs(20);

impl SimRegion {
    async fn call<T>(
        &self,
        operation: CloudOp,
        fleet: Option<&FleetRequest>,
        effect: impl FnOnce(&mut Region, Option<CloudFault>) -> CloudResult<T>,
    ) -> CloudResult<T> {
        let (latency, fault) = self.0.look(|region| region.begin(operation, fleet));
        self.0.clock.sleep(latency / 2).await;
        let outcome = self.0.edit(|region| {
            let outcome = match fault {
                Some(CloudFault::Fail(code) | CloudFault::FailSpot(code)) => {
                    fleet.inspect(|request| region.keep_template(request));
                    Err(operation.error(code))
                }
                Some(CloudFault::LoseReply) => {
                    effect(region, fault).and(Err(operation.error("InternalError")))
                }
                Some(CloudFault::TimeOut) => effect(region, fault).and(Err(operation.error(NO_ANSWER))),
                _ => effect(region, fault),
            };
            let error = outcome.as_ref().err().map(|error| error.code.clone());
            let fleet = fleet.cloned().map(Into::into);
            region.calls.push(CloudCall { at: region.agenda.now, operation, error, fleet });
            outcome
        });
        self.0.clock.sleep(latency / 2).await;
        outcome
    }
}

impl Region {
    /// Counts a call, and gives its latency and its fault.
    fn begin(&mut self, operation: CloudOp, fleet: Option<&FleetRequest>) -> (Duration, Option<CloudFault>) {
        *self.call_counts.entry(operation).or_default() += 1;
        let spot = fleet.is_some_and(|request| request.capacity_type == CapacityType::Spot);
        let applies = |fault: &CloudFault| spot || !matches!(fault, CloudFault::FailSpot(_));
        let fault = self.faults.strike(operation, applies, self.agenda.now, &mut self.random);
        (if fleet.is_some() { self.settings.launch_latency } else { self.settings.latency }, fault)
    }

    fn visible(&self, id: &InstanceId) -> Option<&SimInstance> {
        self.instances
            .get(id)
            .filter(|it| it.listed.launched + self.settings.visible_after <= self.agenda.now)
    }

    fn list(&self, filter: &InstanceFilter, as_of: Timestamp) -> Vec<Instance> {
        let matching: Vec<_> = match filter {
            InstanceFilter::Ids(ids) => ids.iter().filter_map(|id| self.instances.get(id)).collect(),
            InstanceFilter::OwnedBy(cluster) => (self.instances.all())
                .filter(|it| it.listed.ownership.as_ref().is_some_and(|owner| owner.cluster == *cluster))
                .collect(),
        };
        matching
            .into_iter()
            .filter(|it| it.listed.launched + self.settings.visible_after <= as_of)
            .map(|it| it.listed_at(as_of))
            .collect()
    }

    /// A term with an ID selects that subnet, and any other term selects them all.
    pub(super) fn resolve(&self, class: &NodeClass) -> ResolvedClass {
        let selected = |id: &SubnetId| {
            class.subnets.is_empty()
                || class.subnets.iter().any(|term| term.id.as_ref().is_none_or(|named| named == id.as_str()))
        };
        let subnets =
            self.settings.subnets.iter().filter(|(id, _)| selected(id)).map(|(id, subnet)| Subnet {
                id: id.clone(),
                zone: subnet.zone.clone(),
                free_addresses: subnet.reported_free.unwrap_or_else(|| self.free_addresses(id)),
            });
        let image = |arch: &Arch| {
            Image::new(format!("ami-{arch}-{}", self.settings.image_release).into(), *arch, None)
        };
        ResolvedClass {
            subnets: subnets.collect(),
            security_groups: vec!["sg-simulated".into()],
            images: Arch::ALL.iter().map(image).collect(),
            instance_profile: (class.identity.as_ref())
                .map(|(NodeIdentity::InstanceProfile(name) | NodeIdentity::Role(name))| name.clone()),
        }
    }
}

fn unknown_instance(operation: CloudOp, id: &InstanceId) -> CloudError {
    let message = format!("The instance ID '{id}' does not exist");
    CloudError::new(operation.action(), "InvalidInstanceID.NotFound", message)
}

#[async_trait]
impl Cloud for SimRegion {
    async fn catalogue(&self) -> CloudResult<Catalogue> {
        self.call(CloudOp::Catalogue, None, |region, _| Ok((*region.market.catalogue).clone())).await
    }

    async fn spot_prices(&self, types: &BTreeSet<TypeName>) -> CloudResult<SpotPrices> {
        self.call(CloudOp::SpotPrices, None, |region, _| {
            let zones = region.market.spot.iter().map(|(zone, prices)| {
                let asked = types.iter().filter_map(|name| Some((name.clone(), *prices.get(name)?)));
                (zone.clone(), asked.collect())
            });
            Ok(zones.collect())
        })
        .await
    }

    async fn on_demand_prices(&self) -> CloudResult<OnDemandPrices> {
        self.call(CloudOp::OnDemandPrices, None, |region, _| Ok(region.market.on_demand.clone())).await
    }

    async fn placement_scores(&self, query: &ScoreQuery) -> CloudResult<BTreeMap<ZoneId, u8>> {
        self.call(CloudOp::Scores, None, |region, _| region.scores(query)).await
    }

    async fn cluster_info(&self, _cluster: &ClusterName) -> CloudResult<ClusterInfo> {
        self.call(CloudOp::ClusterInfo, None, |region, _| Ok(region.settings.cluster_info.clone())).await
    }

    async fn resolve_class(&self, class: &NodeClass, _version: Option<&str>) -> CloudResult<ResolvedClass> {
        self.call(CloudOp::ResolveClass, None, |region, _| Ok(region.resolve(class))).await
    }

    async fn launch(&self, request: &FleetRequest) -> CloudResult<FleetReply> {
        self.call(CloudOp::Launch, Some(request), |region, fault| {
            region.launch(request, if let Some(CloudFault::Refuse(code)) = fault { Some(code) } else { None })
        })
        .await
    }

    async fn instances(&self, filter: &InstanceFilter) -> CloudResult<Vec<Instance>> {
        self.call(CloudOp::Instances, None, |region, fault| {
            let lag = if let Some(CloudFault::Stale(lag)) = fault { lag } else { Duration::ZERO };
            Ok(region.list(filter, region.agenda.now - lag))
        })
        .await
    }

    async fn terminate(&self, instances: &[InstanceId], shutdown: Shutdown) -> CloudResult<()> {
        self.call(CloudOp::Terminate, None, |region, fault| {
            if let Some(unknown) = instances.iter().find(|id| region.visible(id).is_none()) {
                return Err(unknown_instance(CloudOp::Terminate, unknown));
            }
            if fault != Some(CloudFault::Ignore) {
                let end = if shutdown == Shutdown::Graceful { Region::shut_down } else { Region::end };
                instances.iter().for_each(|id| end(region, id, EndCause::Other));
            }
            Ok(())
        })
        .await
    }

    async fn console_output(&self, id: &InstanceId) -> CloudResult<String> {
        self.call(CloudOp::Console, None, |region, _| {
            let instance = region.visible(id).ok_or_else(|| unknown_instance(CloudOp::Console, id))?;
            Ok((region.settings.console)(instance, instance.ended.unwrap_or(region.agenda.now)))
        })
        .await
    }

    async fn templates(&self, cluster: &ClusterName) -> CloudResult<Vec<StoredTemplate>> {
        self.call(CloudOp::Templates, None, |region, _| {
            let owned = region.templates.values().filter(|(owner, _)| owner == cluster);
            Ok(owned.map(|(_, template)| template.clone()).collect())
        })
        .await
    }

    async fn delete_template(&self, template: &TemplateName) -> CloudResult<()> {
        self.call(CloudOp::DeleteTemplate, None, |region, _| {
            region.templates.remove(template);
            Ok(())
        })
        .await
    }

    async fn receive(&self, _queue: &str) -> CloudResult<Vec<Message>> {
        let (latency, fault) = self.0.look(|region| region.begin(CloudOp::Receive, None));
        let outcome = match fault {
            Some(CloudFault::Fail(code)) => Err(CloudOp::Receive.error(code)),
            _ => tokio::select! {
                biased;
                messages = self.0.wait_for(Region::take_messages) => Ok(messages),
                () = self.0.clock.sleep(LONG_POLL) => return Ok(Vec::new()),
            },
        };
        self.0.clock.sleep(latency).await;
        if fault == Some(CloudFault::LoseReply) {
            Err(CloudOp::Receive.error("InternalError"))
        } else {
            outcome
        }
    }

    async fn acknowledge(&self, _queue: &str, receipts: &[Receipt]) -> CloudResult<()> {
        self.call(CloudOp::Acknowledge, None, |region, fault| {
            if fault != Some(CloudFault::Ignore) {
                region.delete_messages(receipts);
            }
            Ok(())
        })
        .await
    }

    async fn spot_warnings(&self) -> CloudResult<Vec<Notice>> {
        self.call(CloudOp::SpotWarnings, None, |region, _| {
            let warned = region.instances.live.iter().filter(|(_, it)| it.warned.is_some());
            Ok(warned.map(|(id, _)| Notice { instance: id.clone(), kind: NoticeKind::SpotWarning }).collect())
        })
        .await
    }

    async fn shifted_zones(&self, _cluster_arn: &str) -> CloudResult<BTreeSet<ZoneId>> {
        self.call(CloudOp::ShiftedZones, None, |region, _| Ok(region.settings.shifted_zones.clone())).await
    }

    async fn put_metrics(&self, namespace: &str, data: &[Datum]) -> CloudResult<()> {
        self.call(CloudOp::PutMetrics, None, |region, _| {
            if data.iter().any(|datum| !datum.value.is_finite()) {
                return Err(CloudOp::PutMetrics.error("InvalidParameterValue"));
            }
            data.iter().for_each(|datum| region.metrics.push((namespace.to_owned(), datum.clone())));
            Ok(())
        })
        .await
    }
}
