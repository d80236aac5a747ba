//! The seam to AWS. `aws` implements it on the SDK, and `sim` on a simulated region.

mod error;
mod fleet;
mod instance;
mod notice;
mod paced;
mod permission;
mod session;

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
pub use error::{
    CloudError, FOREIGN_TEMPLATE, NO_ANSWER, NO_CREDENTIALS, NO_MATCH, NO_PROFILE, NO_REGION, classify,
};
pub use fleet::{FleetReply, FleetRequest, Refusal, StoredTemplate};
pub use instance::{EndCause, Instance, InstanceFilter, InstanceState, Ownership, Purpose, Shutdown};
pub use notice::{Message, Notice, NoticeKind, Receipt};
pub use paced::{CallCount, CallMeter, paced};
pub use permission::{Finding, Verdict};
use serde::{Deserialize, Serialize};
pub use session::{Regions, Session};
use spotlevel_core::model::{
    Catalogue, ClusterInfo, ClusterName, InstanceId, NodeClass, OnDemandPrices, ResolvedClass, SpotPrices,
    TemplateName, TypeName, ZoneId,
};

pub type CloudResult<T> = Result<T, CloudError>;

/// One region of one account. A listing is whole or an error, never partial.
#[async_trait]
pub trait Cloud: Send + Sync {
    async fn catalogue(&self) -> CloudResult<Catalogue>;

    async fn spot_prices(&self, types: &BTreeSet<TypeName>) -> CloudResult<SpotPrices>;

    async fn on_demand_prices(&self) -> CloudResult<OnDemandPrices>;

    /// 1 to 10 for each zone. A zone left out is unknown, not low.
    async fn placement_scores(&self, query: &ScoreQuery) -> CloudResult<BTreeMap<ZoneId, u8>>;

    async fn cluster_info(&self, cluster: &ClusterName) -> CloudResult<ClusterInfo>;

    /// `kubernetes_version` picks the EKS images, and is not needed for others.
    async fn resolve_class(
        &self,
        class: &NodeClass,
        kubernetes_version: Option<&str>,
    ) -> CloudResult<ResolvedClass>;

    /// One attempt at one instant fleet, creating its launch template if need be.
    async fn launch(&self, request: &FleetRequest) -> CloudResult<FleetReply>;

    /// As `launch`, but asks `is_allowed` at the last moment, after any wait for the rate limit. `None` if not sent.
    async fn launch_if(
        &self,
        request: &FleetRequest,
        is_allowed: &(dyn Fn() -> bool + Sync),
    ) -> Option<CloudResult<FleetReply>> {
        if is_allowed() { Some(self.launch(request).await) } else { None }
    }

    /// Ended instances stay listed for a while, and new ones may not be listed yet.
    async fn instances(&self, filter: &InstanceFilter) -> CloudResult<Vec<Instance>>;

    /// One unknown ID fails the whole call.
    async fn terminate(&self, instances: &[InstanceId], shutdown: Shutdown) -> CloudResult<()>;

    /// The last 64 KB at most. Anything on the instance can write it.
    async fn console_output(&self, instance: &InstanceId) -> CloudResult<String>;

    async fn templates(&self, cluster: &ClusterName) -> CloudResult<Vec<StoredTemplate>>;

    /// Succeeds if it is already gone. One that spotlevel did not make is left alone.
    async fn delete_template(&self, template: &TemplateName) -> CloudResult<()>;

    /// Waits up to 20 seconds for messages. `queue` is a name or a URL.
    async fn receive(&self, queue: &str) -> CloudResult<Vec<Message>>;

    async fn acknowledge(&self, queue: &str, receipts: &[Receipt]) -> CloudResult<()>;

    /// The Spot instances that EC2 is about to take back, read from their Spot requests, for when there is no queue.
    /// As on the queue, they may be anyone's. Each is listed on every call until it ends.
    async fn spot_warnings(&self) -> CloudResult<Vec<Notice>>;

    /// The zones that traffic is being shifted away from.
    async fn shifted_zones(&self, cluster_arn: &str) -> CloudResult<BTreeSet<ZoneId>>;

    /// Split into as many calls as CloudWatch's limits need.
    async fn put_metrics(&self, namespace: &str, data: &[Datum]) -> CloudResult<()>;
}

/// AWS allows an account only a few distinct ones a day.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ScoreQuery {
    pub types: BTreeSet<TypeName>,
    pub target_vcpus: u32,
}

/// One CloudWatch value.
#[derive(Clone, Debug, PartialEq)]
pub struct Datum {
    pub name: String,
    pub dimensions: Vec<(String, String)>,
    pub value: f64,
}
