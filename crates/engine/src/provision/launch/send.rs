//! Sending one fleet request until its outcome is known.

use std::time::Duration;

use spotlevel_core::{
    Random,
    model::{FailureReason, duration},
};

use crate::{
    clock::{Clock, backoff},
    cloud::{Cloud, CloudResult, FleetReply, FleetRequest},
};

/// Sends of one request whose outcome stays unknown. With the wait for a listing, on-demand still comes within a minute.
const SENDS: u32 = 4;

pub struct Attempt {
    pub outcome: CloudResult<FleetReply>,
    /// Some send may have taken effect without saying so.
    pub uncertain: bool,
    pub took: Duration,
}

/// Resends the same token and parameters for as long as the outcome is unknown, within a bound.
pub async fn send(cloud: &dyn Cloud, clock: Clock, request: &FleetRequest, mut random: Random) -> Attempt {
    let mut sends = 0;
    loop {
        let began = clock.now();
        let outcome = cloud.launch(request).await;
        sends += 1;
        let unknown = match &outcome {
            Ok(_) => false,
            // A throttled resend says nothing about the send before it.
            Err(error) => {
                error.reason == FailureReason::Server || sends > 1 && error.reason == FailureReason::Throttled
            }
        };
        if !unknown || sends == SENDS {
            let uncertain = unknown || sends > 1 && outcome.is_err();
            return Attempt { outcome, uncertain, took: duration::between(began, clock.now()) };
        }
        clock.sleep(backoff(Duration::from_secs(1), Duration::from_secs(8), sends, &mut random)).await;
    }
}
