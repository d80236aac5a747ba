//! Starting and stopping the prober.

use std::{sync::Arc, time::Duration};

use rand::SeedableRng;
use spotlevel_config::Config;
use spotlevel_core::{
    Random,
    model::{Catalogue, FailureReason},
};

use super::{Prober, Task, instances, launch};
use crate::{
    clock::{Clock, backoff},
    cloud::{Cloud, CloudError, CloudResult},
    state::Store,
};

/// How long starting and stopping wait for a store that does not answer.
const STORE_PATIENCE: Duration = Duration::from_secs(5);
/// With the above, well inside the 30 seconds that Kubernetes gives a pod to stop.
const STOP_PATIENCE: Duration = Duration::from_secs(15);

impl Prober {
    /// Loads the learned state, the catalogue, the first prices and the first scores.
    /// Fails on what no retry will cure, such as missing credentials or a denied call.
    pub async fn start(
        config: Arc<Config>,
        cloud: Arc<dyn Cloud>,
        store: Store,
        clock: Clock,
        mut random: Random,
    ) -> Result<Self, CloudError> {
        let catalogue = first_catalogue(cloud.as_ref(), clock, &mut random, u32::MAX).await?;
        let mut prober = Self::new(config, cloud, store, clock, random, catalogue);
        prober.take_first_look().await;
        let settings = &prober.config.settings;
        let has_other_work = settings.probes.costs_money() || settings.watches_cluster();
        match &prober.scores.error {
            Some(error) if error.reason == FailureReason::Auth && !has_other_work => Err(error.clone()),
            _ => Ok(prober),
        }
    }

    pub(super) async fn take_first_look(&mut self) {
        // The state goes first, since it says which score queries AWS knows.
        self.run(Task::State);
        self.clock.within(STORE_PATIENCE, self.finish(&[Task::State])).await;
        self.run(Task::SpotPrices);
        self.run(Task::Scores);
        self.finish(&[Task::SpotPrices, Task::Scores]).await;
    }

    /// Ends its probes and saves what it has learned.
    pub async fn stop(mut self) {
        self.spending.stopping = true;
        self.clock.within(STOP_PATIENCE, self.end_probes()).await;
        self.clock.within(STORE_PATIENCE, self.save_now()).await;
    }

    async fn end_probes(&mut self) {
        self.work_while(|prober| prober.launches.in_flight() > 0).await;
        self.finish(&[Task::Benchmark]).await;
        let outstanding = std::mem::take(&mut self.sweeper.outstanding).into_iter().collect();
        let random = Random::from_rng(&mut self.random);
        if let Err(error) = instances::end(self.cloud.clone(), self.clock, random, outstanding).await {
            tracing::warn!("a probe is left to power itself off: {error}");
        }
        if self.sweeper.in_doubt {
            self.finish(&[Task::Sweep]).await;
            self.sweep(self.clock.now() + launch::LIFETIME);
            self.finish(&[Task::Sweep]).await;
        }
    }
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
