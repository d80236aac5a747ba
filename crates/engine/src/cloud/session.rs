//! One set of credentials, for as many regions as are wanted.

use std::sync::Arc;

use async_trait::async_trait;
use spotlevel_core::model::RegionName;

use super::{Cloud, CloudResult};

/// Gives any region's cloud, with no call.
pub type Regions = Arc<dyn Fn(&RegionName) -> CloudResult<Arc<dyn Cloud>> + Send + Sync>;

#[async_trait]
pub trait Session: Send + Sync {
    /// The one that was asked for, else that of the AWS environment.
    fn region(&self) -> &RegionName;

    /// Makes no call.
    fn cloud(&self, region: &RegionName) -> CloudResult<Arc<dyn Cloud>>;

    /// Letters, digits and hyphens that tell this account from others: its ID, where that can be learned.
    async fn account_key(&self) -> String;
}
