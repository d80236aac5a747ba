//! AWS errors, sorted by what they mean.

use crate::model::FailureReason;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{action} failed: {code}: {message}")]
pub struct CloudError {
    /// The IAM action, such as `ec2:CreateFleet`.
    pub action: &'static str,
    pub reason: FailureReason,
    pub code: String,
    pub message: String,
}

impl CloudError {
    pub fn new(action: &'static str, code: &str, message: impl Into<String>) -> Self {
        Self { action, reason: classify(code), code: code.to_owned(), message: message.into() }
    }

    /// EC2 also says this of an instance launched moments ago.
    pub fn is_unknown_instance(&self) -> bool {
        self.code == "InvalidInstanceID.NotFound"
    }

    /// The account may start no new score query today. Known ones still work.
    pub fn is_query_limit(&self) -> bool {
        self.code.starts_with("MaxConfigLimitExceeded")
    }

    /// What the operator can do about it.
    pub fn fix(&self) -> Option<String> {
        None
    }
}

/// The same for an API error and for one inside a fleet's reply.
pub fn classify(code: &str) -> FailureReason {
    match code {
        "InsufficientInstanceCapacity" | "UnfulfillableCapacity" | "InsufficientCapacity" => {
            FailureReason::Capacity
        }
        "MaxSpotInstanceCountExceeded" | "VcpuLimitExceeded" => FailureReason::Quota,
        "InsufficientFreeAddressesInSubnet" => FailureReason::Addresses,
        "Unsupported" => FailureReason::Unsupported,
        "RequestLimitExceeded" => FailureReason::Throttled,
        "UnauthorizedOperation" => FailureReason::Auth,
        "InvalidParameterValue" => FailureReason::Config,
        "InternalError" => FailureReason::Server,
        _ => FailureReason::Unknown,
    }
}
