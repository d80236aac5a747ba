//! Names the endpoint in the error of a call that never reached it. The SDK's own errors do not.

use aws_sdk_ec2::config::{ConfigBag, endpoint::Endpoint};
use aws_smithy_runtime_api::{
    box_error::BoxError,
    client::{
        interceptors::{Intercept, context::FinalizerInterceptorContextMut},
        orchestrator::OrchestratorError,
        runtime_components::RuntimeComponents,
    },
};
use spotlevel_engine::cause::root_cause;

#[derive(Debug)]
pub struct NameEndpoint;

impl Intercept for NameEndpoint {
    fn name(&self) -> &'static str {
        "NameEndpoint"
    }

    fn modify_before_completion(
        &self,
        call: &mut FinalizerInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if let Some(endpoint) = config.load::<Endpoint>()
            && let Some(Err(error)) = call.output_or_error_mut()
            && (error.is_connector_error() || error.is_timeout_error())
        {
            *error = OrchestratorError::other(format!("{}: {}", endpoint.url(), root_cause(&*error)));
        }
        Ok(())
    }
}
