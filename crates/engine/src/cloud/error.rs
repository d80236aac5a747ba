//! AWS errors, sorted by what they mean.

use spotlevel_core::model::FailureReason;

use crate::cause::excerpt;

/// Codes of our own, for failures that AWS never got to name.
pub const NO_CREDENTIALS: &str = "NoCredentials";
pub const NO_REGION: &str = "NoRegion";
/// No connection, a time-out, or a reply that could not be read.
pub const NO_ANSWER: &str = "NoAnswer";
/// A node class names something that the account does not have.
pub const NO_MATCH: &str = "NoMatch";
/// A node class has no instance profile that would last as long as its nodes.
pub const NO_PROFILE: &str = "NoInstanceProfile";
/// Someone else's launch template has the name that ours needs.
pub const FOREIGN_TEMPLATE: &str = "ForeignLaunchTemplate";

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
        Self { action, reason: classify(code), code: excerpt(code), message: excerpt(&message.into()) }
    }

    /// EC2 also says this of an instance launched moments ago.
    pub fn is_unknown_instance(&self) -> bool {
        self.code == "InvalidInstanceID.NotFound"
    }

    /// The account may start no new score query today. Known ones still work.
    pub fn is_query_limit(&self) -> bool {
        self.code.starts_with("MaxConfigLimitExceeded")
    }

    /// A class's selectors match no subnet in this region.
    pub fn is_no_subnet(&self) -> bool {
        self.code == NO_MATCH && self.action == "ec2:DescribeSubnets"
    }

    pub fn is_unknown_template(&self) -> bool {
        self.code.starts_with("InvalidLaunchTemplate") && self.code.contains("NotFound")
    }

    pub fn is_unknown_queue(&self) -> bool {
        matches!(self.code.as_str(), "AWS.SimpleQueueService.NonExistentQueue" | "QueueDoesNotExist")
    }

    /// The credentials are good, but their policy does not allow the action.
    pub fn is_denied(&self) -> bool {
        matches!(self.code.as_str(), "UnauthorizedOperation" | "AccessDenied" | "AccessDeniedException")
    }

    pub fn with_fix(&self) -> String {
        self.fix().map_or_else(|| self.to_string(), |fix| format!("{self}; fix: {fix}"))
    }

    /// What the operator can do about it.
    pub fn fix(&self) -> Option<String> {
        if self.is_denied() {
            return Some(format!(
                "allow {} in the IAM policy of these credentials; `spotlevel check --live` lists all that is \
                 missing, and deploy/cloudformation.yaml has a policy for each mode",
                self.action
            ));
        }
        self.fix_for_code().or_else(|| fix_for_reason(self.reason)).map(str::to_owned)
    }

    fn fix_for_code(&self) -> Option<&'static str> {
        Some(match stem(&self.code) {
            NO_CREDENTIALS => {
                "set AWS_PROFILE (after `aws login` or `aws sso login`) or AWS_ACCESS_KEY_ID and \
                 AWS_SECRET_ACCESS_KEY; in a pod, give the service account a role with Pod Identity or IRSA"
            }
            NO_REGION => "pass --region, or set `region` in the config or AWS_REGION",
            NO_ANSWER => {
                "check the region's name, the route to AWS (HTTPS_PROXY, NAT or a VPC endpoint), and \
                 AWS_ENDPOINT_URL if it is set"
            }
            NO_MATCH => "correct the node class, or create what it names in this region",
            NO_PROFILE => {
                "give the node role a profile of its own, with `aws iam create-instance-profile \
                 --instance-profile-name ROLE` and `aws iam add-role-to-instance-profile \
                 --instance-profile-name ROLE --role-name ROLE`"
            }
            FOREIGN_TEMPLATE => "find out who made that template, and delete it",
            "AuthFailure.ServiceLinkedRoleCreationNotPermitted" => {
                "run `aws iam create-service-linked-role --aws-service-name spot.amazonaws.com` once"
            }
            "PendingVerification" | "OptInRequired" | "Blocked" => {
                "enable the region for this account, or ask AWS Support to finish verifying it"
            }
            "RequestExpired" => "renew the credentials, and check this machine's clock",
            "MaxConfigLimitExceeded" => {
                "the account has used today's allowance of new score queries: keep to profiles that were \
                 already scored, or wait 24 hours"
            }
            "TargetCapacityLimitExceeded" => {
                "lower the target capacity; its limit follows the account's recent Spot use"
            }
            "MaxTemplateLimitExceeded" => "delete launch templates that the account no longer uses",
            "SpotMaxPriceTooLow" => "remove the cap on the Spot price",
            "AWS.SimpleQueueService.NonExistentQueue" | "QueueDoesNotExist" => {
                "set `interruptionQueue` to a queue in this region; deploy/cloudformation.yaml creates one"
            }
            "ResourceNotFound" => "check `cluster.name` and the region",
            "NoSuchEntity" => "check the node class's role or instance profile",
            "ParameterNotFound" => "check the image's release or parameter, and the cluster's version",
            "InvalidAMIID.NotFound" | "InvalidAMIID.Malformed" | "InvalidAMIID.Unavailable" => {
                "select an image that this account can use in this region"
            }
            "InvalidUserData.Malformed" => "shorten the node class's user data: EC2 takes 16 KB in all",
            _ => return None,
        })
    }
}

fn fix_for_reason(reason: FailureReason) -> Option<&'static str> {
    Some(match reason {
        FailureReason::Capacity => "allow more instance types, more zones, or on-demand",
        FailureReason::Quota => "raise the account's EC2 limit in Service Quotas; another zone will not help",
        FailureReason::Addresses => "free addresses in the subnet, or select another subnet in its zone",
        FailureReason::Unsupported => "allow types that the zone offers",
        FailureReason::Throttled => "try again shortly; the account's other tools share the same rate limits",
        FailureReason::Auth => "renew or correct the credentials, and check that the region is enabled",
        FailureReason::Config | FailureReason::Server | FailureReason::Unknown => return None,
    })
}

/// AWS spells some codes both with and without the suffix.
fn stem(code: &str) -> &str {
    code.strip_suffix("Exception").unwrap_or(code)
}

/// The same for an API error and for one inside a fleet's reply.
pub fn classify(code: &str) -> FailureReason {
    match stem(code) {
        "InsufficientInstanceCapacity" | "UnfulfillableCapacity" | "InsufficientCapacity" => {
            FailureReason::Capacity
        }
        "MaxSpotInstanceCountExceeded"
        | "VcpuLimitExceeded"
        | "InstanceLimitExceeded"
        | "MaxSpotFleetRequestCountExceeded"
        | "MaxFleetCountExceeded"
        | "VolumeLimitExceeded"
        | "NetworkInterfaceLimitExceeded"
        | "MaxTemplateLimitExceeded"
        | "MaxConfigLimitExceeded"
        | "TargetCapacityLimitExceeded" => FailureReason::Quota,
        "InsufficientFreeAddressesInSubnet" => FailureReason::Addresses,
        "Unsupported" | "InvalidFleetConfiguration" => FailureReason::Unsupported,
        "RequestLimitExceeded" | "EC2Throttled" | "Throttling" | "RequestThrottled" | "TooManyRequests" => {
            FailureReason::Throttled
        }
        NO_CREDENTIALS
        | "UnauthorizedOperation"
        | "AccessDenied"
        | "AuthFailure"
        | "AuthFailure.ServiceLinkedRoleCreationNotPermitted"
        | "PendingVerification"
        | "OptInRequired"
        | "Blocked"
        | "ExpiredToken"
        | "RequestExpired"
        | "InvalidClientTokenId"
        | "UnrecognizedClient"
        | "InvalidSignature"
        | "SignatureDoesNotMatch" => FailureReason::Auth,
        NO_ANSWER
        | "InternalError"
        | "InternalFailure"
        | "InternalServerError"
        | "ServerInternal"
        | "ServiceUnavailable"
        | "Unavailable" => FailureReason::Server,
        // A reservation or the zone's disks ran short, which says nothing about Spot.
        "ReservationCapacityExceeded" | "InsufficientVolumeCapacity" => FailureReason::Unknown,
        // Not a fault in the set-up: the instance is too new to be listed, or long gone.
        "InvalidInstanceID.NotFound" => FailureReason::Unknown,
        NO_REGION
        | NO_MATCH
        | NO_PROFILE
        | FOREIGN_TEMPLATE
        | "SpotMaxPriceTooLow"
        | "IdempotentParameterMismatch"
        | "MissingParameter"
        | "FilterLimitExceeded"
        | "AWS.SimpleQueueService.NonExistentQueue"
        | "QueueDoesNotExist"
        | "ResourceNotFound"
        | "ParameterNotFound"
        | "NoSuchEntity" => FailureReason::Config,
        other if other.starts_with("Invalid") => FailureReason::Config,
        _ => FailureReason::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortages_of_anything_but_instances_are_not_capacity() {
        for (code, reason) in [
            ("UnfulfillableCapacity", FailureReason::Capacity),
            ("MaxSpotInstanceCountExceeded", FailureReason::Quota),
            ("MaxFleetCountExceeded", FailureReason::Quota),
            ("InsufficientFreeAddressesInSubnet", FailureReason::Addresses),
            ("InvalidFleetConfiguration", FailureReason::Unsupported),
            ("InsufficientVolumeCapacity", FailureReason::Unknown),
            ("ReservationCapacityExceeded", FailureReason::Unknown),
            ("SpotMaxPriceTooLow", FailureReason::Config),
            ("InvalidAMIID.NotFound", FailureReason::Config),
            ("SomethingNew", FailureReason::Unknown),
        ] {
            assert_eq!(classify(code), reason, "{code}");
        }
    }

    #[test]
    fn a_code_means_the_same_with_or_without_its_suffix() {
        for code in ["MaxConfigLimitExceeded", "MaxConfigLimitExceededException"] {
            let error = CloudError::new("ec2:GetSpotPlacementScores", code, "");
            assert!(error.is_query_limit() && error.fix().unwrap().contains("24 hours"));
        }
        assert_eq!(classify("ThrottlingException"), FailureReason::Throttled);
    }

    #[test]
    fn the_fix_for_a_denial_names_the_action() {
        let error = CloudError::new("eks:DescribeCluster", "AccessDeniedException", "");
        assert!(error.fix().unwrap().starts_with("allow eks:DescribeCluster"));
    }
}
