//! Launching and ending probe instances, through lost replies and eventual consistency.

use std::{sync::Arc, time::Duration};

use spotlevel_core::{
    Random,
    model::{FailureReason, InstanceId},
};

use super::ProbeGate;
use crate::{
    clock::{Clock, backoff},
    cloud::{Cloud, CloudError, CloudResult, FleetReply, FleetRequest, Shutdown},
};

const RESENDS: u32 = 2;
const RESEND_AFTER: Duration = Duration::from_secs(2);
/// With the waits below, two to four minutes in all. The sweep takes over from there.
const TERMINATE_ATTEMPTS: u32 = 15;
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// Whether instances may exist that the error says nothing of.
pub fn is_in_doubt(error: &CloudError) -> bool {
    matches!(error.reason, FailureReason::Server | FailureReason::Unknown)
}

/// A request that got no answer is sent again with its token, which launches nothing twice.
/// The error is the first one, since a refused resend does not show that the first attempt failed.
/// `None` if the brakes kept it from being sent at all.
pub async fn launch(
    cloud: &dyn Cloud,
    clock: Clock,
    gate: &ProbeGate,
    request: &FleetRequest,
) -> Option<CloudResult<FleetReply>> {
    let is_allowed = || gate.admits(&request.zone);
    let error = match cloud.launch_if(request, &is_allowed).await? {
        Err(error) if error.reason == FailureReason::Server => error,
        outcome => return Some(outcome),
    };
    for resend in 1..=RESENDS {
        clock.sleep(RESEND_AFTER * resend).await;
        if let Some(Ok(reply)) = cloud.launch_if(request, &is_allowed).await {
            return Some(Ok(reply));
        }
    }
    Some(Err(error))
}

/// Even a denial is tried again: a policy that goes by tags can lag behind the launch.
pub async fn end(
    cloud: Arc<dyn Cloud>,
    clock: Clock,
    mut random: Random,
    mut instances: Vec<InstanceId>,
) -> CloudResult<()> {
    let mut attempts = 0;
    loop {
        attempts += 1;
        match end_each(cloud.as_ref(), &mut instances).await {
            Err(_) if attempts < TERMINATE_ATTEMPTS => {
                clock.sleep(backoff(FIRST_WAIT, LONGEST_WAIT, attempts, &mut random)).await;
            }
            outcome => return outcome,
        }
    }
}

/// One call each, since one unknown ID fails a whole batch. Leaves in `instances` those that did not end.
pub async fn end_each(cloud: &dyn Cloud, instances: &mut Vec<InstanceId>) -> CloudResult<()> {
    let mut outcome = Ok(());
    for id in std::mem::take(instances) {
        if let Err(error) = cloud.terminate(std::slice::from_ref(&id), Shutdown::Immediate).await {
            instances.push(id);
            outcome = Err(error);
        }
    }
    outcome
}
