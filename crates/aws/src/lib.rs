//! The Cloud seam on the AWS SDK. No SDK type leaves this module.

mod catalogue;
mod class;
mod clients;
mod eks;
mod endpoint;
mod error;
mod fleet;
mod images;
mod instance_profile;
mod instance_type;
mod instances;
mod metrics;
mod paging;
mod preflight;
mod prices;
mod queue;
mod scores;
mod selectors;
mod session;
mod spot_requests;
mod tags;
mod templates;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use async_trait::async_trait;
pub use clients::Aws;
pub use preflight::{preflight, preflight_in_other_region};
pub use session::session;
use spotlevel_config::Config;
use spotlevel_core::model::{
    Catalogue, ClusterInfo, ClusterName, InstanceId, NodeClass, OnDemandPrices, RegionName, ResolvedClass,
    SpotPrices, TemplateName, TypeName, ZoneId,
};
use spotlevel_engine::cloud::{
    Cloud, CloudError, CloudResult, Datum, Finding, FleetReply, FleetRequest, Instance, InstanceFilter,
    Message, Notice, Receipt, ScoreQuery, Shutdown, StoredTemplate,
};

/// Credentials, endpoints and, unless given, the region come from the standard AWS chain.
pub async fn connect(region: Option<&RegionName>) -> Result<(Arc<dyn Cloud>, RegionName), CloudError> {
    let aws = Aws::from_environment(region).await?;
    let region = aws.region.clone();
    Ok((Arc::new(aws), region))
}

/// The regions that the account has enabled.
pub async fn regions() -> CloudResult<BTreeSet<RegionName>> {
    Aws::from_environment(None).await?.regions().await
}

/// Runs the [`preflight`] with the standard AWS chain.
pub async fn permissions(region: &RegionName, config: &Config, dry_run: bool) -> CloudResult<Vec<Finding>> {
    preflight(&Aws::from_environment(Some(region)).await?, config, dry_run).await
}

/// The same, for one of `probes.regions`.
pub async fn permissions_in_other_region(
    region: &RegionName,
    config: &Config,
    dry_run: bool,
) -> CloudResult<Vec<Finding>> {
    preflight_in_other_region(&Aws::from_environment(Some(region)).await?, config, dry_run).await
}

#[async_trait]
impl Cloud for Aws {
    async fn catalogue(&self) -> CloudResult<Catalogue> {
        catalogue::read(self).await
    }

    async fn spot_prices(&self, types: &BTreeSet<TypeName>) -> CloudResult<SpotPrices> {
        prices::spot(self, types).await
    }

    async fn on_demand_prices(&self) -> CloudResult<OnDemandPrices> {
        prices::on_demand(self).await
    }

    async fn placement_scores(&self, query: &ScoreQuery) -> CloudResult<BTreeMap<ZoneId, u8>> {
        scores::read(self, query).await
    }

    async fn cluster_info(&self, cluster: &ClusterName) -> CloudResult<ClusterInfo> {
        eks::cluster_info(self, cluster).await
    }

    async fn resolve_class(
        &self,
        class: &NodeClass,
        kubernetes_version: Option<&str>,
    ) -> CloudResult<ResolvedClass> {
        class::resolve(self, class, kubernetes_version).await
    }

    async fn launch(&self, request: &FleetRequest) -> CloudResult<FleetReply> {
        fleet::launch(self, request).await
    }

    async fn instances(&self, filter: &InstanceFilter) -> CloudResult<Vec<Instance>> {
        instances::list(self, filter).await
    }

    async fn terminate(&self, instances: &[InstanceId], shutdown: Shutdown) -> CloudResult<()> {
        instances::terminate(self, instances, shutdown).await
    }

    async fn console_output(&self, instance: &InstanceId) -> CloudResult<String> {
        instances::console_output(self, instance).await
    }

    async fn templates(&self, cluster: &ClusterName) -> CloudResult<Vec<StoredTemplate>> {
        templates::list(self, cluster).await
    }

    async fn delete_template(&self, template: &TemplateName) -> CloudResult<()> {
        templates::delete(self, template).await
    }

    async fn receive(&self, queue: &str) -> CloudResult<Vec<Message>> {
        queue::receive(self, queue).await
    }

    async fn acknowledge(&self, queue: &str, receipts: &[Receipt]) -> CloudResult<()> {
        queue::acknowledge(self, queue, receipts).await
    }

    async fn spot_warnings(&self) -> CloudResult<Vec<Notice>> {
        spot_requests::warnings(self).await
    }

    async fn shifted_zones(&self, cluster_arn: &str) -> CloudResult<BTreeSet<ZoneId>> {
        eks::shifted_zones(self, cluster_arn).await
    }

    async fn put_metrics(&self, namespace: &str, data: &[Datum]) -> CloudResult<()> {
        metrics::put(self, namespace, data).await
    }
}
