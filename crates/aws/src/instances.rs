//! Listing instances, ending them, and reading their consoles.

use aws_sdk_ec2::types::{self as ec2, Filter, InstanceLifecycleType, InstanceStateName};
use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use spotlevel_core::model::{CapacityType, InstanceId, Offering, tags::CLUSTER_TAG};
use spotlevel_engine::{
    cause::excerpt,
    cloud::{CloudResult, EndCause, Instance, InstanceFilter, InstanceState, Ownership, Shutdown},
};

use super::{
    Aws,
    error::{During, unreadable},
    paging::{MAX_FILTER_VALUES, all_pages},
    tags,
};

pub(super) const TERMINATE: &str = "ec2:TerminateInstances";
pub(super) const READ_CONSOLE: &str = "ec2:GetConsoleOutput";
const MAX_TERMINATED_AT_ONCE: usize = 1000;
/// All that EC2 keeps of a console.
const CONSOLE_BYTES: usize = 64 * 1024;

pub(super) async fn list(aws: &Aws, filter: &InstanceFilter) -> CloudResult<Vec<Instance>> {
    let mut instances = Vec::new();
    match filter {
        InstanceFilter::OwnedBy(cluster) => {
            instances = matching(aws, tags::tag_filter(CLUSTER_TAG, cluster.as_str())).await?;
            // The filter reads wildcards, and what is listed here may get terminated.
            instances.retain(|it| it.ownership.as_ref().is_some_and(|owner| owner.cluster == *cluster));
        }
        // As a filter, because asking for an unknown ID outright fails the whole call.
        InstanceFilter::Ids(ids) => {
            for batch in ids.chunks(MAX_FILTER_VALUES) {
                let filter = Filter::builder().name("instance-id").set_values(Some(as_text(batch)));
                instances.extend(matching(aws, filter.build()).await?);
            }
        }
    }
    instances.sort_by(|a, b| a.id.cmp(&b.id));
    instances.dedup_by(|a, b| a.id == b.id);
    Ok(instances)
}

async fn matching(aws: &Aws, filter: Filter) -> CloudResult<Vec<Instance>> {
    const ACTION: &str = "ec2:DescribeInstances";
    let request = aws.ec2.describe_instances().filters(filter).max_results(1000);
    let pages = all_pages(
        ACTION,
        |token| request.clone().set_next_token(token).send(),
        |page| {
            (page.reservations().iter().flat_map(|it| it.instances()).map(read).collect(), page.next_token)
        },
    );
    // To leave one out would say that it has gone.
    let whole: Option<Vec<_>> = pages.await?.into_iter().collect();
    whole.ok_or_else(|| unreadable(ACTION, "an instance lacks its ID, type, zone, state or launch time"))
}

fn read(it: &ec2::Instance) -> Option<Instance> {
    let is_spot = it.instance_lifecycle() == Some(&InstanceLifecycleType::Spot);
    Some(Instance {
        id: it.instance_id()?.into(),
        offering: Offering {
            zone: it.placement()?.availability_zone()?.into(),
            instance_type: it.instance_type()?.as_str().into(),
            capacity_type: if is_spot { CapacityType::Spot } else { CapacityType::OnDemand },
        },
        subnet: it.subnet_id().map(Into::into),
        image: it.image_id().unwrap_or_default().into(),
        launched: Timestamp::from_nanosecond(it.launch_time()?.as_nanos()).ok()?,
        state: state(it)?,
        state_reason: it.state_reason().and_then(|reason| reason.message().or(reason.code())).map(excerpt),
        ownership: Ownership::from_tags(&tags::read(it.tags())),
    })
}

fn state(it: &ec2::Instance) -> Option<InstanceState> {
    let cause = match it.state_reason().and_then(|reason| reason.code()) {
        Some("Server.SpotInstanceTermination") => EndCause::Reclaimed,
        Some("Server.InsufficientInstanceCapacity") => EndCause::NoCapacity,
        _ => EndCause::Other,
    };
    Some(match it.state()?.name()? {
        InstanceStateName::Stopping | InstanceStateName::Stopped => InstanceState::Stopped,
        InstanceStateName::ShuttingDown => InstanceState::ShuttingDown(cause),
        InstanceStateName::Terminated => InstanceState::Ended(cause),
        _ => InstanceState::Live,
    })
}

pub(super) async fn terminate(aws: &Aws, ids: &[InstanceId], shutdown: Shutdown) -> CloudResult<()> {
    for batch in ids.chunks(MAX_TERMINATED_AT_ONCE) {
        let request = aws.ec2.terminate_instances().set_instance_ids(Some(as_text(batch)));
        let request = request.set_skip_os_shutdown((shutdown == Shutdown::Immediate).then_some(true));
        request.send().await.during(TERMINATE)?;
    }
    Ok(())
}

pub(super) async fn console_output(aws: &Aws, id: &InstanceId) -> CloudResult<String> {
    let request = aws.ec2.get_console_output().instance_id(id.as_str());
    let reply = match request.clone().latest(true).send().await.during(READ_CONSOLE) {
        // Only Nitro has a live console. Xen has a snapshot that comes later.
        Err(error) if error.code == "UnsupportedOperation" => request.send().await.during(READ_CONSOLE)?,
        outcome => outcome?,
    };
    let encoded: String = reply.output().unwrap_or_default().split_whitespace().collect();
    let bytes = STANDARD.decode(encoded).map_err(|error| unreadable(READ_CONSOLE, &error.to_string()))?;
    Ok(String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(CONSOLE_BYTES)..]).into_owned())
}

fn as_text(ids: &[InstanceId]) -> Vec<String> {
    ids.iter().map(ToString::to_string).collect()
}
