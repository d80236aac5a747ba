//! The one seam to the AWS SDK, which a build without the `aws` feature leaves out.

#[cfg(feature = "aws")]
pub use spotlevel_aws::{connect, permissions, permissions_in_other_region, regions, session};

#[cfg(not(feature = "aws"))]
pub use self::absent::{connect, permissions, permissions_in_other_region, regions, session};

#[cfg(not(feature = "aws"))]
mod absent {
    use std::{collections::BTreeSet, sync::Arc};

    use spotlevel_config::Config;
    use spotlevel_core::model::RegionName;
    use spotlevel_engine::cloud::{Cloud, Finding, Session};

    use crate::outcome::Failure;

    fn refuse<T>() -> Result<T, Failure> {
        Err(Failure::Runtime(
            "this command calls AWS, and this build has no AWS SDK\n  fix: build without --no-default-features"
                .to_owned(),
        ))
    }

    pub async fn connect(_: Option<&RegionName>) -> Result<(Arc<dyn Cloud>, RegionName), Failure> {
        refuse()
    }

    pub async fn permissions(_: &RegionName, _: &Config, _dry_run: bool) -> Result<Vec<Finding>, Failure> {
        refuse()
    }

    pub async fn permissions_in_other_region(
        _: &RegionName,
        _: &Config,
        _dry_run: bool,
    ) -> Result<Vec<Finding>, Failure> {
        refuse()
    }

    pub async fn session(_: Option<&RegionName>) -> Result<Box<dyn Session>, Failure> {
        refuse()
    }

    pub async fn regions() -> Result<BTreeSet<RegionName>, Failure> {
        refuse()
    }
}
