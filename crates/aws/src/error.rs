//! The SDK's errors, as the seam's.

use std::error::Error;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use spotlevel_core::model::FailureReason;
use spotlevel_engine::{
    cause::{causes, root_cause},
    cloud::{CloudError, CloudResult, NO_ANSWER, NO_CREDENTIALS},
};

pub(super) trait During<T> {
    /// Names the IAM action that the call needed.
    fn during(self, action: &'static str) -> CloudResult<T>;
}

impl<T, E: ProvideErrorMetadata + Error + 'static> During<T> for Result<T, SdkError<E>> {
    fn during(self, action: &'static str) -> CloudResult<T> {
        self.map_err(|error| {
            let status = error.raw_response().map(|response| response.status().as_u16());
            match error.code() {
                Some(code) => refused(action, code, error.message().unwrap_or_default(), status),
                None => unanswered(action, &error, status),
            }
        })
    }
}

fn refused(action: &'static str, code: &str, message: &str, status: Option<u16>) -> CloudError {
    // A denial ends in a page of ciphertext.
    let message = message.split(" Encoded authorization failure message").next().unwrap_or_default();
    let mut error = CloudError::new(action, code, message);
    if error.reason == FailureReason::Unknown && status.is_some_and(|status| status >= 500) {
        error.reason = FailureReason::Server;
    }
    error
}

fn unanswered(action: &'static str, error: &(dyn Error + 'static), status: Option<u16>) -> CloudError {
    let cause = root_cause(error);
    match status {
        Some(status) => unreadable(action, &format!("HTTP {status}, {cause}")),
        None if causes(error).any(|cause| cause.is::<CredentialsError>()) => {
            CloudError::new(action, NO_CREDENTIALS, format!("the credentials did not load: {cause}"))
        }
        None => CloudError::new(action, NO_ANSWER, format!("cannot reach the AWS endpoint {cause}")),
    }
}

pub(super) fn unreadable(action: &'static str, why: &str) -> CloudError {
    CloudError::new(action, NO_ANSWER, format!("the reply could not be read: {why}"))
}
