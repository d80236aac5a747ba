//! The standard AWS chain, loaded once for any number of regions.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use aws_config::{Region, SdkConfig};
use aws_credential_types::Credentials;
use sha2::{Digest, Sha256};
use spotlevel_core::model::RegionName;
use spotlevel_engine::cloud::{Cloud, CloudResult, Session};

use super::{
    Aws,
    clients::{load_environment, region_of},
};

/// A private network may have no route to STS, and there is a way to do without it.
const STS_PATIENCE: Duration = Duration::from_secs(5);

struct Environment {
    config: SdkConfig,
    credentials: Credentials,
    region: RegionName,
}

/// Credentials, endpoints and, unless given, the region come from the standard AWS chain.
pub async fn session(region: Option<&RegionName>) -> CloudResult<Box<dyn Session>> {
    let (config, credentials) = load_environment(region).await?;
    Ok(Box::new(Environment { region: region_of(&config)?, config, credentials }))
}

impl Environment {
    /// This call needs no permission.
    async fn ask_sts(&self) -> Option<String> {
        let call = aws_sdk_sts::Client::new(&self.config).get_caller_identity().send();
        tokio::time::timeout(STS_PATIENCE, call).await.ok()?.ok()?.account
    }
}

#[async_trait]
impl Session for Environment {
    fn region(&self) -> &RegionName {
        &self.region
    }

    fn cloud(&self, region: &RegionName) -> CloudResult<Arc<dyn Cloud>> {
        Ok(Arc::new(Aws::new(&self.config.to_builder().region(Region::new(region.to_string())).build())?))
    }

    async fn account_key(&self) -> String {
        let account = match self.credentials.account_id() {
            Some(account) => Some(account.as_str().to_owned()),
            None => self.ask_sts().await,
        };
        account.filter(|id| id.len() == 12 && id.chars().all(|c| c.is_ascii_digit())).unwrap_or_else(|| {
            format!("key-{}", hex::encode(&Sha256::digest(self.credentials.access_key_id())[..8]))
        })
    }
}
