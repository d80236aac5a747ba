//! What EKS knows of a cluster, and the zonal shifts that apply to it.

use std::collections::BTreeSet;

use aws_sdk_arczonalshift::types::{AppliedStatus, AutoshiftAppliedStatus};
use spotlevel_core::model::{ClusterInfo, ClusterName, ZoneId};
use spotlevel_engine::cloud::{CloudError, CloudResult};

use super::{Aws, error::During};

pub(super) async fn cluster_info(aws: &Aws, name: &ClusterName) -> CloudResult<ClusterInfo> {
    const ACTION: &str = "eks:DescribeCluster";
    let reply = aws.eks.describe_cluster().name(name.as_str()).send().await.during(ACTION)?;
    let lacking =
        |what| CloudError::new(ACTION, "ClusterNotReady", format!("cluster `{name}` has no {what} yet"));
    let required = |what, value: Option<&str>| value.map(str::to_owned).ok_or_else(|| lacking(what));
    let cluster = reply.cluster().ok_or_else(|| lacking("description"))?;
    let network = cluster.kubernetes_network_config();
    let shifts = cluster.zonal_shift_config().and_then(|config| config.enabled()).unwrap_or(false);
    Ok(ClusterInfo {
        endpoint: required("endpoint", cluster.endpoint())?,
        certificate_authority: required(
            "certificate",
            cluster.certificate_authority().and_then(|it| it.data()),
        )?,
        service_cidr: required(
            "service CIDR",
            network.and_then(|network| network.service_ipv6_cidr().or(network.service_ipv4_cidr())),
        )?,
        version: required("version", cluster.version())?,
        zonal_shift_arn: cluster.arn().filter(|_| shifts).map(str::to_owned),
    })
}

pub(super) async fn shifted_zones(aws: &Aws, cluster_arn: &str) -> CloudResult<BTreeSet<ZoneId>> {
    let request = aws.zonal_shift.get_managed_resource().resource_identifier(cluster_arn);
    let resource = request.send().await.during("arc-zonal-shift:GetManagedResource")?;
    let manual = resource.zonal_shifts().iter().filter(|it| *it.applied_status() == AppliedStatus::Applied);
    let automatic =
        resource.autoshifts().iter().filter(|it| *it.applied_status() == AutoshiftAppliedStatus::Applied);
    Ok(manual.map(|it| it.away_from()).chain(automatic.map(|it| it.away_from())).map(Into::into).collect())
}
