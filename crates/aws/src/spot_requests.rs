//! Interruption warnings, as the status of Spot requests shows them.

use aws_sdk_ec2::types::SpotInstanceRequest;
use spotlevel_engine::cloud::{CloudResult, Notice, NoticeKind};

use super::{Aws, paging::all_pages, tags::filter};

pub(super) const DESCRIBE: &str = "ec2:DescribeSpotInstanceRequests";
/// Followed by `termination` or `stop`, and by `-by-experiment` under Fault Injection Service.
const WARNED: &str = "marked-for-";

/// By status and not by tag, since the requests of nodes from an older template carry none.
pub(super) async fn warnings(aws: &Aws) -> CloudResult<Vec<Notice>> {
    let warned = filter("status-code", &format!("{WARNED}*"));
    let request = aws.ec2.describe_spot_instance_requests().filters(warned).max_results(1000);
    let notice = |it: &SpotInstanceRequest| {
        // What is listed here gets drained, so the filter is not taken on trust.
        it.status()?.code().filter(|code| code.starts_with(WARNED))?;
        Some(Notice { instance: it.instance_id()?.into(), kind: NoticeKind::SpotWarning })
    };
    all_pages(
        DESCRIBE,
        |token| request.clone().set_next_token(token).send(),
        |page| (page.spot_instance_requests().iter().filter_map(notice).collect(), page.next_token),
    )
    .await
}
