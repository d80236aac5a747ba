//! One policy, in one region, on one seed.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use spotlevel_config::Config;
use spotlevel_core::model::Removal;
use spotlevel_engine::status::{Action, Decision};

use super::{
    Figures, Policy,
    observer::{Observer, Point, SAMPLE_EVERY},
};
use crate::{
    EPOCH, in_virtual_time,
    rival::Rival,
    scenario::{Autoscaler, Scenario, Site, Step},
};

/// About as many as a plot is wide in pixels.
const POINTS: u32 = 500;

#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub scenario: &'a Scenario,
    pub site: &'a Site,
    pub policy: Policy,
    pub seed: u64,
    pub plotted: bool,
}

impl Run<'_> {
    pub fn play(self) -> Result<(Figures, Vec<Point>), String> {
        let (figures, points) = in_virtual_time(self.play_in_virtual_time())?;
        // A daemon whose status is watched ticks more often, and asking for plots must not change the figures.
        if self.plotted && self.policy.runs_daemon() {
            return Ok((Self { plotted: false, ..self }.play()?.0, points));
        }
        Ok((figures, points))
    }

    async fn play_in_virtual_time(self) -> Result<(Figures, Vec<Point>), String> {
        let Self { scenario, site, policy, seed, plotted } = self;
        let mut world = scenario.world(site, seed);
        let config = policy.configure(scenario.config.clone(), site);
        let (mut daemon, mut models_moves) =
            (policy.runs_daemon().then(|| world.start(&config)), Arc::default());
        if let Some(model) = policy.model() {
            let mut rival = Rival::new(model, &world, &config.pools, seed);
            if let Some(daemon) = &daemon {
                rival = rival.steered_by(daemon.admissions.clone());
            }
            models_moves = rival.moves.clone();
            tokio::spawn(rival.run());
        }
        let status = daemon.as_mut().and_then(|daemon| daemon.take_status()).filter(|_| plotted);
        let mut script = scenario.script(site, seed).into_iter().peekable();
        let scored_by = Config { pools: config.pools, ..scenario.config.clone() };
        let mut observer = Observer::new(&scored_by, site);
        let samples = site.duration.div_duration_f64(SAMPLE_EVERY).ceil() as u32;
        let (mut points, mut autoscaler) = (Vec::new(), Autoscaler::default());
        for sample in 1..=samples {
            let at: Duration = (SAMPLE_EVERY * sample).min(site.duration);
            while let Some((due, step)) = script.next_if(|(due, _)| *due < at) {
                if EPOCH + due > world.clock.now() {
                    world.clock.sleep_until(EPOCH + due).await;
                }
                let Some(step) = autoscaler.intercept(step, &world) else { continue };
                match step {
                    Step::Deploy(workload) => Step::Deploy(policy.prepare(workload)).apply(&world),
                    other => other.apply(&world),
                }
            }
            world.clock.sleep_until(EPOCH + at).await;
            autoscaler.adjust(&world, &scenario.config.performance);
            observer.sample(&world);
            if plotted && sample % samples.div_ceil(POINTS) == 0 {
                let status = status.as_ref().map(|status| status.borrow().clone()).unwrap_or_default();
                points.push(observer.point(&world, at, &status));
            }
        }
        let mut moves = vec![Removal::Cheaper; models_moves.load(Ordering::Relaxed)];
        moves.extend(daemon.iter_mut().flat_map(|daemon| daemon.journal()).filter_map(planned_move));
        let figures = observer.figures(&world, &moves);
        if let Some(daemon) = &mut daemon {
            daemon.stop().await.map_err(|error| format!("{policy} stopped on seed {seed}: {error}"))?;
        }
        Ok((figures, points))
    }
}

/// The reason for a drain that was chosen, and is no scale-down.
fn planned_move(decision: &Decision) -> Option<Removal> {
    let reason: Removal = decision.reason.split_once(':')?.0.parse().ok()?;
    let is_move = reason.is_optional() && !matches!(reason, Removal::Empty | Removal::Underused);
    (decision.action == Action::Drain && is_move).then_some(reason)
}
