//! The price probe, and the catalogue that prices belong to.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use spotlevel_core::model::{Catalogue, OnDemandPrices, SpotPrices, TypeName};

use super::{Event, ProbeKind, Prober, Task};
use crate::cloud::CloudResult;

/// Spot prices move a few times a day.
const SPOT_EVERY: Duration = Duration::from_secs(30 * 60);
const ON_DEMAND_EVERY: Duration = Duration::from_secs(24 * 3600);
pub const CATALOGUE_EVERY: Duration = Duration::from_secs(12 * 3600);

impl Prober {
    pub(super) fn ask_catalogue(&mut self) {
        let cloud = self.cloud.clone();
        self.begin(Task::Catalogue, async move { Event::Catalogue(cloud.catalogue().await) });
    }

    pub(super) fn got_catalogue(&mut self, answer: CloudResult<Catalogue>) {
        let Some(catalogue) = self.conclude(Task::Catalogue, answer, CATALOGUE_EVERY) else { return };
        self.launches.unsupported.clear();
        if catalogue != *self.market.catalogue {
            Arc::make_mut(&mut self.market).catalogue = Arc::new(catalogue);
            self.rescope();
        }
    }

    pub(super) fn ask_spot_prices(&mut self) {
        let live = self.activity.live_spot.keys().map(|offering| &offering.instance_type);
        let types: BTreeSet<TypeName> =
            self.scope.types.iter().chain(live).chain(self.benchmark_types()).cloned().collect();
        self.priced.clone_from(&types);
        let cloud = self.cloud.clone();
        self.begin(Task::SpotPrices, async move { Event::SpotPrices(cloud.spot_prices(&types).await) });
    }

    pub(super) fn got_spot_prices(&mut self, answer: CloudResult<SpotPrices>) {
        let Some(prices) = self.conclude(Task::SpotPrices, answer, SPOT_EVERY) else { return };
        self.succeeded(ProbeKind::Price);
        if prices != self.market.spot {
            Arc::make_mut(&mut self.market).spot = prices;
        }
    }

    pub(super) fn ask_on_demand_prices(&mut self) {
        let cloud = self.cloud.clone();
        self.begin(
            Task::OnDemandPrices,
            async move { Event::OnDemandPrices(cloud.on_demand_prices().await) },
        );
    }

    pub(super) fn got_on_demand_prices(&mut self, answer: CloudResult<OnDemandPrices>) {
        match answer {
            Ok(prices) => {
                self.reschedule(Task::OnDemandPrices, true, ON_DEMAND_EVERY);
                if prices != self.market.on_demand {
                    Arc::make_mut(&mut self.market).on_demand = prices;
                }
            }
            // GovCloud and isolated networks have no Pricing API, so this is no problem to be fixed.
            Err(error) => {
                if self.reschedule(Task::OnDemandPrices, false, ON_DEMAND_EVERY) == 1 {
                    tracing::info!("on-demand prices are estimated: {error}");
                }
            }
        }
    }
}
