//! The calls that the simulated region takes, and the ways in which they can fail.

use std::time::Duration;

use jiff::Timestamp;
use spotlevel_engine::cloud::{CloudError, FleetRequest};

/// A method of the Cloud seam.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CloudOp {
    Catalogue,
    SpotPrices,
    OnDemandPrices,
    Scores,
    ClusterInfo,
    ResolveClass,
    Launch,
    Instances,
    Terminate,
    Console,
    Templates,
    DeleteTemplate,
    Receive,
    Acknowledge,
    SpotWarnings,
    ShiftedZones,
    PutMetrics,
}

impl CloudOp {
    pub fn action(self) -> &'static str {
        match self {
            Self::Catalogue => "ec2:DescribeInstanceTypes",
            Self::SpotPrices => "ec2:DescribeSpotPriceHistory",
            Self::OnDemandPrices => "pricing:GetProducts",
            Self::Scores => "ec2:GetSpotPlacementScores",
            Self::ClusterInfo => "eks:DescribeCluster",
            Self::ResolveClass => "ec2:DescribeSubnets",
            Self::Launch => "ec2:CreateFleet",
            Self::Instances => "ec2:DescribeInstances",
            Self::Terminate => "ec2:TerminateInstances",
            Self::Console => "ec2:GetConsoleOutput",
            Self::Templates => "ec2:DescribeLaunchTemplates",
            Self::DeleteTemplate => "ec2:DeleteLaunchTemplate",
            Self::Receive => "sqs:ReceiveMessage",
            Self::Acknowledge => "sqs:DeleteMessage",
            Self::SpotWarnings => "ec2:DescribeSpotInstanceRequests",
            Self::ShiftedZones => "arc-zonal-shift:GetManagedResource",
            Self::PutMetrics => "cloudwatch:PutMetricData",
        }
    }

    pub(super) fn error(self, code: &str) -> CloudError {
        CloudError::new(self.action(), code, "refused by the simulated region")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloudFault {
    /// The call fails with this code, and has no effect.
    Fail(&'static str),
    /// As `Fail`, for Spot launches alone.
    FailSpot(&'static str),
    /// A launch succeeds as a call, with every type refused inside its reply.
    Refuse(&'static str),
    /// The call takes effect, and then fails with `InternalError`.
    LoseReply,
    /// The call takes effect, and no answer comes.
    TimeOut,
    /// A listing shows the instances as they were this long ago.
    Stale(Duration),
    /// Terminate or acknowledge succeeds, and has no effect.
    Ignore,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CloudCall {
    pub at: Timestamp,
    pub operation: CloudOp,
    /// The code that the call as a whole failed with.
    pub error: Option<String>,
    pub fleet: Option<std::sync::Arc<FleetRequest>>,
}
