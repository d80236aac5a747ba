//! The Cloud seam on the AWS SDK. No SDK type leaves this module.

use std::sync::Arc;

use crate::{
    cloud::{Cloud, CloudError},
    model::RegionName,
};

/// Credentials, endpoints and, unless given, the region come from the standard AWS chain.
pub async fn connect(_region: Option<&RegionName>) -> Result<(Arc<dyn Cloud>, RegionName), CloudError> {
    todo!()
}
