//! Keeps calls under EC2's rate limits, and counts them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spotlevel_core::model::{
    Catalogue, ClusterInfo, ClusterName, FailureReason, InstanceId, NodeClass, OnDemandPrices, RegionName,
    ResolvedClass, SpotPrices, TemplateName, TypeName, ZoneId, duration,
};

use super::{
    Cloud, CloudError, CloudResult, Datum, FleetReply, FleetRequest, Instance, InstanceFilter, Message,
    Notice, Purpose, Receipt, ScoreQuery, Shutdown, StoredTemplate,
};
use crate::clock::Clock;

#[derive(Clone, Copy)]
struct Limit {
    burst: f64,
    per_second: f64,
}

// EC2's buckets belong to the whole account, so these take about half of each.
const READ: Limit = Limit { burst: 50.0, per_second: 10.0 };
const CHANGE: Limit = Limit { burst: 25.0, per_second: 2.5 };
const TERMINATE: Limit = Limit { burst: 50.0, per_second: 4.0 };
/// Fleets may also drain the bucket of RunInstances, which is this small.
const LAUNCH: Limit = Limit { burst: 5.0, per_second: 2.0 };

/// The launch tokens that a probe must leave for real launches.
const KEPT_FROM_PROBES: f64 = 3.0;
/// Each throttled call halves the rate, down to this share of it.
const SLOWEST: f64 = 1.0 / 8.0;
/// How long the rate takes to climb back from nothing.
const RECOVERY_SECONDS: f64 = 120.0;

struct Bucket {
    limit: Limit,
    tokens: f64,
    /// The share of the limit's rate that is in use.
    pace: f64,
    updated: Timestamp,
    count: CallCount,
    last_error: Option<CloudError>,
}

impl Bucket {
    /// Takes a token if that leaves `kept`, or says how long until it would.
    fn take(&mut self, kept: f64, now: Timestamp) -> Option<Duration> {
        let elapsed = duration::between(self.updated, now).as_secs_f64();
        self.updated = now;
        self.tokens = (self.tokens + elapsed * self.limit.per_second * self.pace).min(self.limit.burst);
        self.pace = (self.pace + elapsed / RECOVERY_SECONDS).min(1.0);
        let missing = kept + 1.0 - self.tokens;
        if missing > 0.0 {
            let wait = Duration::from_secs_f64(missing / (self.limit.per_second * self.pace));
            return Some(wait.max(Duration::from_millis(1)));
        }
        self.tokens -= 1.0;
        None
    }

    fn record(&mut self, failure: Option<&CloudError>) {
        // EC2 says this of every instance for a moment after its launch, and callers simply ask again.
        let failure = failure.filter(|error| !error.is_unknown_instance());
        self.last_error = failure.cloned();
        self.count.calls += 1;
        self.count.errors += u64::from(failure.is_some());
        if failure.is_some_and(|error| error.reason == FailureReason::Throttled) {
            self.count.throttles += 1;
            self.tokens = 0.0;
            self.pace = (self.pace / 2.0).max(SLOWEST);
        }
    }
}

/// EC2 limits each operation in each region by itself. `None` is the first region.
type Buckets = BTreeMap<(&'static str, Option<RegionName>), Bucket>;

/// Reads the counts of a paced cloud.
#[derive(Clone, Default)]
pub struct CallMeter(Arc<Mutex<Buckets>>);

impl CallMeter {
    /// Of all regions together.
    pub fn counts(&self) -> Vec<CallCount> {
        let mut counts: BTreeMap<&str, CallCount> = BTreeMap::new();
        for ((operation, _), Bucket { count, .. }) in self.buckets().iter() {
            let add = |total: &mut CallCount| {
                total.calls += count.calls;
                total.errors += count.errors;
                total.throttles += count.throttles;
            };
            counts.entry(operation).and_modify(add).or_insert_with(|| count.clone());
        }
        counts.into_values().collect()
    }

    /// Of each operation whose latest call in the first region failed.
    pub fn errors(&self) -> Vec<CloudError> {
        let buckets = self.buckets();
        let first = buckets.iter().filter(|((_, region), _)| region.is_none());
        first.filter_map(|(_, bucket)| bucket.last_error.clone()).collect()
    }

    /// Paces another region's calls, and counts them with the first one's.
    pub fn pace(&self, region: &RegionName, cloud: Arc<dyn Cloud>, clock: Clock) -> Arc<dyn Cloud> {
        Arc::new(Paced { cloud, clock, meter: self.clone(), region: Some(region.clone()) })
    }

    fn buckets(&self) -> MutexGuard<'_, Buckets> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn paced(cloud: Arc<dyn Cloud>, clock: Clock) -> (Arc<dyn Cloud>, CallMeter) {
    let meter = CallMeter::default();
    (Arc::new(Paced { cloud, clock, meter: meter.clone(), region: None }), meter)
}

struct Paced {
    cloud: Arc<dyn Cloud>,
    clock: Clock,
    meter: CallMeter,
    region: Option<RegionName>,
}

impl Paced {
    /// Holds no place in a queue, so a caller that is dropped, or not polled for a while, delays nobody.
    async fn admit(&self, operation: &'static str, limit: Limit, kept: f64) {
        let take = || {
            let now = self.clock.now();
            let full = || Bucket {
                limit,
                tokens: limit.burst,
                pace: 1.0,
                updated: now,
                count: CallCount { operation: operation.to_owned(), ..CallCount::default() },
                last_error: None,
            };
            self.meter.buckets().entry((operation, self.region.clone())).or_insert_with(full).take(kept, now)
        };
        while let Some(wait) = take() {
            self.clock.sleep(wait).await;
        }
    }

    fn record(&self, operation: &'static str, failure: Option<&CloudError>) {
        if let Some(bucket) = self.meter.buckets().get_mut(&(operation, self.region.clone())) {
            bucket.record(failure);
        }
    }

    async fn admit_launch(&self, request: &FleetRequest) {
        let kept = if request.ownership.purpose == Purpose::Node { 0.0 } else { KEPT_FROM_PROBES };
        self.admit("launch", LAUNCH, kept).await;
    }

    async fn send_launch(&self, request: &FleetRequest) -> CloudResult<FleetReply> {
        let outcome = self.cloud.launch(request).await;
        let failure = match &outcome {
            // EC2 can also throttle inside a reply that otherwise succeeded.
            Ok(reply) => {
                reply.refused.iter().map(|it| &it.error).find(|it| it.reason == FailureReason::Throttled)
            }
            Err(error) => Some(error),
        };
        self.record("launch", failure);
        outcome
    }

    async fn call<T>(
        &self,
        operation: &'static str,
        limit: Limit,
        call: impl Future<Output = CloudResult<T>>,
    ) -> CloudResult<T> {
        self.admit(operation, limit, 0.0).await;
        let outcome = call.await;
        self.record(operation, outcome.as_ref().err());
        outcome
    }
}

#[async_trait]
impl Cloud for Paced {
    async fn catalogue(&self) -> CloudResult<Catalogue> {
        self.call("catalogue", READ, self.cloud.catalogue()).await
    }

    async fn spot_prices(&self, types: &BTreeSet<TypeName>) -> CloudResult<SpotPrices> {
        self.call("spot_prices", READ, self.cloud.spot_prices(types)).await
    }

    async fn on_demand_prices(&self) -> CloudResult<OnDemandPrices> {
        self.call("on_demand_prices", READ, self.cloud.on_demand_prices()).await
    }

    async fn placement_scores(&self, query: &ScoreQuery) -> CloudResult<BTreeMap<ZoneId, u8>> {
        self.call("placement_scores", READ, self.cloud.placement_scores(query)).await
    }

    async fn cluster_info(&self, cluster: &ClusterName) -> CloudResult<ClusterInfo> {
        self.call("cluster_info", READ, self.cloud.cluster_info(cluster)).await
    }

    async fn resolve_class(
        &self,
        class: &NodeClass,
        kubernetes_version: Option<&str>,
    ) -> CloudResult<ResolvedClass> {
        self.call("resolve_class", READ, self.cloud.resolve_class(class, kubernetes_version)).await
    }

    async fn launch(&self, request: &FleetRequest) -> CloudResult<FleetReply> {
        self.admit_launch(request).await;
        self.send_launch(request).await
    }

    async fn launch_if(
        &self,
        request: &FleetRequest,
        is_allowed: &(dyn Fn() -> bool + Sync),
    ) -> Option<CloudResult<FleetReply>> {
        self.admit_launch(request).await;
        if is_allowed() { Some(self.send_launch(request).await) } else { None }
    }

    async fn instances(&self, filter: &InstanceFilter) -> CloudResult<Vec<Instance>> {
        self.call("instances", READ, self.cloud.instances(filter)).await
    }

    async fn terminate(&self, instances: &[InstanceId], shutdown: Shutdown) -> CloudResult<()> {
        self.call("terminate", TERMINATE, self.cloud.terminate(instances, shutdown)).await
    }

    async fn console_output(&self, instance: &InstanceId) -> CloudResult<String> {
        self.call("console_output", READ, self.cloud.console_output(instance)).await
    }

    async fn templates(&self, cluster: &ClusterName) -> CloudResult<Vec<StoredTemplate>> {
        self.call("templates", READ, self.cloud.templates(cluster)).await
    }

    async fn delete_template(&self, template: &TemplateName) -> CloudResult<()> {
        self.call("delete_template", CHANGE, self.cloud.delete_template(template)).await
    }

    async fn receive(&self, queue: &str) -> CloudResult<Vec<Message>> {
        self.call("receive", READ, self.cloud.receive(queue)).await
    }

    async fn acknowledge(&self, queue: &str, receipts: &[Receipt]) -> CloudResult<()> {
        self.call("acknowledge", READ, self.cloud.acknowledge(queue, receipts)).await
    }

    async fn spot_warnings(&self) -> CloudResult<Vec<Notice>> {
        self.call("spot_warnings", READ, self.cloud.spot_warnings()).await
    }

    async fn shifted_zones(&self, cluster_arn: &str) -> CloudResult<BTreeSet<ZoneId>> {
        self.call("shifted_zones", READ, self.cloud.shifted_zones(cluster_arn)).await
    }

    async fn put_metrics(&self, namespace: &str, data: &[Datum]) -> CloudResult<()> {
        self.call("put_metrics", CHANGE, self.cloud.put_metrics(namespace, data)).await
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CallCount {
    /// A method of the Cloud seam. One can take several requests.
    pub operation: String,
    pub calls: u64,
    pub errors: u64,
    pub throttles: u64,
}
