//! What each pool comes to in one region, and the traps that its author may not have seen.

mod finding;
mod reach;
mod traps;

use std::{collections::BTreeMap, sync::Arc};

use finding::Finding;
pub use finding::Reach;
use spotlevel_core::model::{Catalogue, ClassName, Pool, PoolName, ResolvedClass};
pub use traps::FEWEST_SPOT_TYPES;

use super::Places;

/// Each message gives the file, the line, the cause and the fix.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Review {
    pub pools: Vec<Reach>,
    /// One for each pool that can launch nothing at all.
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

/// A class that is not in `resolved` is taken to have a subnet in every zone and an image for every type.
pub fn review(
    pools: &[Arc<Pool>],
    places: &Places,
    catalogue: &Catalogue,
    resolved: &BTreeMap<ClassName, Arc<ResolvedClass>>,
) -> Review {
    let describe = |pool: &PoolName, Finding { label, message }| match places.of(pool, label.as_deref()) {
        Some(place) => format!("{place}: pool `{pool}` {message}"),
        None => format!("pool `{pool}` {message}"),
    };
    let region = reach::Region::new(catalogue);
    let mut review = Review::default();
    for pool in pools {
        let class = pool.class.as_ref().and_then(|class| resolved.get(&class.name)).map(Arc::as_ref);
        let mut warnings = Vec::new();
        match region.reach(pool, class, &mut warnings) {
            Ok(reach) => {
                warnings.extend(traps::of_pool(pool, &reach, catalogue));
                warnings.extend(traps::unplaced_subnets(pool).filter(|_| class.is_none()));
                review.pools.push(reach);
            }
            Err(error) => review.errors.push(describe(&pool.name, error)),
        }
        review.warnings.extend(warnings.into_iter().map(|it| describe(&pool.name, it)));
    }
    for reach in &review.pools {
        review.warnings.extend(
            traps::priority_defeats_balance(reach, &review.pools).map(|it| describe(&reach.name, it)),
        );
    }
    review
}
