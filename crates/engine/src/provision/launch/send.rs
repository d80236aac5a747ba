//! Sending one fleet request until its outcome is known.

use std::time::Duration;

use spotlevel_core::{
    Random,
    model::{FailureReason, duration},
};

use crate::{
    clock::{Clock, backoff},
    cloud::{Cloud, CloudResult, FleetReply, FleetRequest, NO_ANSWER},
};

/// Sends of one request whose outcome stays unknown. With the wait for a listing, on-demand still comes within a minute.
const SENDS: u32 = 4;

/// Whether some send may have taken effect without saying so.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    Known,
    /// EC2 answered with a fault of its own.
    Faulted,
    /// No answer came.
    Unheard,
}

pub struct Attempt {
    pub outcome: CloudResult<FleetReply>,
    pub certainty: Certainty,
    pub took: Duration,
}

/// Resends the same token and parameters for as long as the outcome is unknown, within a bound.
/// `None` if the gate stopped the first send.
pub async fn send(
    cloud: &dyn Cloud,
    clock: Clock,
    request: &FleetRequest,
    is_admitted: &(dyn Fn() -> bool + Sync),
    mut random: Random,
) -> Option<Attempt> {
    let mut last: Option<Attempt> = None;
    for sends in 1..=SENDS {
        let began = clock.now();
        let Some(outcome) = cloud.launch_if(request, is_admitted).await else { break };
        let before = last.map_or(Certainty::Known, |it| it.certainty);
        // An error says nothing about the sends before it.
        let (certainty, resend) = match &outcome {
            Ok(_) => (Certainty::Known, false),
            Err(error) if error.code == NO_ANSWER => (Certainty::Unheard, true),
            Err(error) if error.reason == FailureReason::Server => (before.max(Certainty::Faulted), true),
            Err(error) => (before, sends > 1 && error.reason == FailureReason::Throttled),
        };
        last = Some(Attempt { outcome, certainty, took: duration::between(began, clock.now()) });
        if !resend || sends == SENDS {
            break;
        }
        clock.sleep(backoff(Duration::from_secs(1), Duration::from_secs(8), sends, &mut random)).await;
    }
    last
}
