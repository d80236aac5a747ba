//! The price probe, and the catalogue that prices belong to.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use spotlevel_core::{
    Random,
    model::{Catalogue, FailureReason, Market, OnDemandPrices, SpotPrices, TypeName},
};

use super::{Context, Effect, Effects, ProbeKind, Task};
use crate::{
    clock::{Clock, backoff},
    cloud::{Cloud, CloudResult},
};

/// Spot prices move a few times a day.
const SPOT_EVERY: Duration = Duration::from_secs(30 * 60);
const ON_DEMAND_EVERY: Duration = Duration::from_secs(24 * 3600);
pub const CATALOGUE_EVERY: Duration = Duration::from_secs(12 * 3600);
/// Nothing else runs in a region until its catalogue is read.
const WHILE_NO_CATALOGUE: Duration = Duration::from_secs(5 * 60);

pub enum Reply {
    Catalogue(CloudResult<Catalogue>),
    Spot(CloudResult<SpotPrices>),
    OnDemand(CloudResult<OnDemandPrices>),
}

#[derive(Default)]
pub struct PriceProbes {
    /// The types that Spot prices were last asked for.
    priced: BTreeSet<TypeName>,
    /// Priced whatever the scope holds.
    pub extra: BTreeSet<TypeName>,
    on_demand_fails: bool,
}

impl PriceProbes {
    pub fn covers(&self, instance_type: &TypeName) -> bool {
        self.priced.contains(instance_type)
    }

    /// For the types in scope, those that are running, and `others`.
    pub fn ask_spot<'a>(
        &mut self,
        others: impl Iterator<Item = &'a TypeName>,
        cx: &'a Context,
    ) -> Effects<Reply> {
        let live = cx.activity.live_spot.keys().map(|offering| &offering.instance_type);
        self.priced =
            cx.scope.types.iter().chain(live).chain(others).cloned().chain(self.extra.clone()).collect();
        let (cloud, types) = (cx.cloud.clone(), self.priced.clone());
        vec![Effect::begin(Task::SpotPrices, async move { Reply::Spot(cloud.spot_prices(&types).await) })]
    }

    /// Leaves `market` the same `Arc` unless something in it has changed.
    pub fn handle(&mut self, reply: Reply, market: &mut Arc<Market>) -> Effects<Reply> {
        match reply {
            Reply::Catalogue(answer) => {
                let has_none = answer.is_err() && market.catalogue.zones.is_empty();
                let every = if has_none { WHILE_NO_CATALOGUE } else { CATALOGUE_EVERY };
                let mut effects = Effect::conclude(Task::Catalogue, answer.as_ref().err(), every);
                let Ok(catalogue) = answer else { return effects };
                let changed = catalogue != *market.catalogue;
                if changed {
                    Arc::make_mut(market).catalogue = Arc::new(catalogue);
                }
                effects.push(Effect::CatalogueRead { changed });
                effects
            }
            Reply::Spot(answer) => {
                let mut effects = Effect::conclude(Task::SpotPrices, answer.as_ref().err(), SPOT_EVERY);
                let Ok(prices) = answer else { return effects };
                if prices != market.spot {
                    Arc::make_mut(market).spot = prices;
                }
                effects.push(Effect::Succeeded(ProbeKind::Price));
                effects
            }
            Reply::OnDemand(answer) => {
                let succeeded = answer.is_ok();
                match answer {
                    Ok(prices) if prices != market.on_demand => Arc::make_mut(market).on_demand = prices,
                    // GovCloud and isolated networks have no Pricing API, so this is no problem to be fixed.
                    Err(error) if !self.on_demand_fails => {
                        tracing::info!("on-demand prices are estimated: {error}")
                    }
                    _ => {}
                }
                self.on_demand_fails = !succeeded;
                vec![Effect::Finish { task: Task::OnDemandPrices, succeeded, interval: ON_DEMAND_EVERY }]
            }
        }
    }
}

pub fn ask_on_demand(cx: &Context) -> Effects<Reply> {
    let cloud = cx.cloud.clone();
    vec![Effect::begin(Task::OnDemandPrices, async move { Reply::OnDemand(cloud.on_demand_prices().await) })]
}

pub fn ask_catalogue(cx: &Context) -> Effects<Reply> {
    let cloud = cx.cloud.clone();
    vec![Effect::begin(Task::Catalogue, async move { Reply::Catalogue(cloud.catalogue().await) })]
}

pub async fn first_catalogue(
    cloud: &dyn Cloud,
    clock: Clock,
    random: &mut Random,
    attempts: u32,
) -> CloudResult<Catalogue> {
    let mut failures = 0;
    loop {
        failures += 1;
        match cloud.catalogue().await {
            Err(error)
                if failures < attempts
                    && matches!(error.reason, FailureReason::Throttled | FailureReason::Server) =>
            {
                tracing::warn!("waiting for EC2: {}", error.with_fix());
                clock.sleep(backoff(Duration::from_secs(1), Duration::from_secs(60), failures, random)).await;
            }
            outcome => return outcome,
        }
    }
}
