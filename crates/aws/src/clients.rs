//! The SDK's clients, with every time-out and retry chosen in one place.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use aws_config::{
    BehaviorVersion, Region, SdkConfig, retry::RetryConfig,
    stalled_stream_protection::StalledStreamProtectionConfig, timeout::TimeoutConfig,
};
use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, error::CredentialsError},
};
use spotlevel_core::model::{RegionName, TemplateName};
use spotlevel_engine::{
    cause::root_cause,
    cloud::{CloudError, CloudResult, NO_CREDENTIALS, NO_REGION},
};
use tokio::sync::Mutex;

use super::endpoint::NameEndpoint;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(20);
/// An instant fleet answers only once each of its instances is placed.
const FLEET_TIMEOUT: Duration = Duration::from_secs(60);
/// Enough that one blip does not spoil a listing of many pages. Longer outages are for the callers' backoff.
const ATTEMPTS: u32 = 3;
/// The longest that SQS allows.
pub(super) const LONG_POLL: Duration = Duration::from_secs(20);
/// Stands for the IAM action in errors that come before any call.
const CONNECTING: &str = "connecting to AWS";

/// Each service has its own types for the same steps.
macro_rules! client {
    ($service:ident, $config:expr) => {
        $service::Client::from_conf(
            $service::config::Builder::from($config).interceptor(NameEndpoint).build(),
        )
    };
}

/// One region of one account.
pub struct Aws {
    pub(super) region: RegionName,
    pub(super) ec2: aws_sdk_ec2::Client,
    /// Never retries: EC2 reports a lack of capacity as a server fault, and one launch must be one sample.
    pub(super) fleets: aws_sdk_ec2::Client,
    pub(super) cloudwatch: aws_sdk_cloudwatch::Client,
    pub(super) eks: aws_sdk_eks::Client,
    pub(super) iam: aws_sdk_iam::Client,
    pub(super) sqs: aws_sdk_sqs::Client,
    pub(super) ssm: aws_sdk_ssm::Client,
    pub(super) zonal_shift: aws_sdk_arczonalshift::Client,
    /// `None` where no endpoint quotes this region's prices in dollars.
    pub(super) pricing: Option<aws_sdk_pricing::Client>,
    /// Those believed to exist, and to be ours.
    pub(super) known_templates: Mutex<BTreeSet<TemplateName>>,
    pub(super) queue_urls: Mutex<BTreeMap<String, String>>,
}

impl Aws {
    pub async fn from_environment(region: Option<&RegionName>) -> CloudResult<Self> {
        Self::new(&load_environment(region).await?.0)
    }

    pub fn new(base: &SdkConfig) -> CloudResult<Self> {
        let region = region_of(base)?;
        let configured = |attempt: Duration, attempts: u32| {
            let timeouts = TimeoutConfig::builder()
                .connect_timeout(CONNECT_TIMEOUT)
                .operation_attempt_timeout(attempt)
                .operation_timeout(attempt * 2);
            base.to_builder()
                .timeout_config(timeouts.build())
                .retry_config(RetryConfig::standard().with_max_attempts(attempts))
                // The time-outs cover a stall, and this would also cut off a process that is short of CPU.
                .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        };
        let usual = configured(ATTEMPT_TIMEOUT, ATTEMPTS).build();
        let pricing =
            pricing_region(&region).map(|home| usual.to_builder().region(Region::new(home)).build());
        Ok(Self {
            region,
            ec2: client!(aws_sdk_ec2, &usual),
            fleets: client!(aws_sdk_ec2, &configured(FLEET_TIMEOUT, 1).build()),
            cloudwatch: client!(aws_sdk_cloudwatch, &usual),
            eks: client!(aws_sdk_eks, &usual),
            iam: client!(aws_sdk_iam, &usual),
            sqs: client!(aws_sdk_sqs, &configured(LONG_POLL + ATTEMPT_TIMEOUT, ATTEMPTS).build()),
            ssm: client!(aws_sdk_ssm, &usual),
            zonal_shift: client!(aws_sdk_arczonalshift, &usual),
            pricing: pricing.map(|config| client!(aws_sdk_pricing, &config)),
            known_templates: Mutex::default(),
            queue_urls: Mutex::default(),
        })
    }
}

/// Fails at once if the standard chain has no region or no credentials.
pub(super) async fn load_environment(region: Option<&RegionName>) -> CloudResult<(SdkConfig, Credentials)> {
    let mut loader = aws_config::defaults(BehaviorVersion::latest());
    if let Some(region) = region {
        loader = loader.region(Region::new(region.to_string()));
    }
    let config = loader.load().await;
    region_of(&config)?;
    let credentials = require_credentials(&config).await?;
    Ok((config, credentials))
}

pub(super) fn region_of(config: &SdkConfig) -> CloudResult<RegionName> {
    let region = config.region().map(|region| RegionName::from(region.as_ref()));
    region
        .filter(|region| !region.as_str().is_empty())
        .ok_or_else(|| CloudError::new(CONNECTING, NO_REGION, "no region is set"))
}

async fn require_credentials(config: &SdkConfig) -> CloudResult<Credentials> {
    let missing = |why: &str| CloudError::new(CONNECTING, NO_CREDENTIALS, why);
    let none_found = || missing("no credentials were found");
    let provider = config.credentials_provider().ok_or_else(none_found)?;
    match tokio::time::timeout(ATTEMPT_TIMEOUT, provider.provide_credentials()).await {
        Ok(Ok(credentials)) => Ok(credentials),
        Ok(Err(CredentialsError::CredentialsNotLoaded(_))) => Err(none_found()),
        Ok(Err(error)) => Err(missing(&format!("the credentials did not load: {}", root_cause(&error)))),
        Err(_) => Err(missing("the source of the credentials, such as STS, did not answer")),
    }
}

/// The nearest of the few regions that serve the Pricing API. GovCloud has none, and China's quotes yuan.
pub(super) fn pricing_region(region: &RegionName) -> Option<&'static str> {
    match region.as_str().split('-').collect::<Vec<_>>()[..] {
        ["ap", _, _] => Some("ap-south-1"),
        ["eu" | "af" | "il" | "me", _, _] => Some("eu-central-1"),
        ["us" | "ca" | "mx" | "sa", _, _] => Some("us-east-1"),
        _ => None,
    }
}

/// The SDK's numbers are signed. One too large to send is also too large for EC2, which says so.
pub fn signed(number: u32) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}
