//! A scenario as timed steps. They depend on the seed alone, so every policy meets the same ones.

use std::{f64::consts::TAU, sync::Arc, time::Duration};

use rand::SeedableRng;
use spotlevel_core::{
    Random,
    model::{Labels, Selector},
};

use super::{
    Scenario, Site, capacity,
    file::{Copies, Cycle, FaultKind},
    step::{Script, Step, exponential},
};
use crate::{CloudFault, Fault, Workload};

/// How many times a period the replicas of a cycle are set.
const CYCLE_STEPS: u32 = 144;
/// Tells the copies of a workload apart.
const COPY_LABEL: &str = "copy";

impl Scenario {
    /// In order of time.
    pub fn script(&self, site: &Site, seed: u64) -> Script {
        let (file, random) = (&self.file, &mut Random::seed_from_u64(seed));
        let types = self.types(site);
        let mut script = match &file.replay {
            Some(replay) => capacity::replayed(replay, site, &types, random),
            None => capacity::depleted(&file.depletions, site, &types, random),
        };
        script.extend(capacity::short(&file.shortages));
        script.extend(file.prices.iter().map(|it| (it.at, Step::Prices(it.zone.clone(), it.factor))));
        script.extend(file.faults.iter().map(|it| {
            let code = match it.kind {
                FaultKind::Throttling => "RequestLimitExceeded",
                FaultKind::ServerErrors => "InternalError",
            };
            let fault = Fault::on_every_call(CloudFault::Fail(code)).lasting(it.lasts);
            (it.at, Step::Fault(fault.with_chance(it.chance.unwrap_or(1.0))))
        }));
        for workload in self.workloads.values() {
            let load = file.load.iter().find(|load| load.workload == workload.key);
            if let Some(copies) = load.and_then(|load| load.copies.as_ref()) {
                script.extend(come_and_go(workload, copies, site.duration, random));
                continue;
            }
            script.push((Duration::ZERO, Step::Deploy(workload.clone())));
            let steps = load.iter().flat_map(|load| &load.steps).map(|step| (step.at, step.replicas));
            let cycle = load.iter().flat_map(|load| &load.cycle).flat_map(|cycle| wave(cycle, site.duration));
            script
                .extend(steps.chain(cycle).map(|(at, count)| (at, Step::Scale(workload.key.clone(), count))));
        }
        script.retain(|(at, _)| *at < site.duration);
        script.sort_by_key(|(at, _)| *at);
        script
    }
}

fn wave(cycle: &Cycle, duration: Duration) -> impl Iterator<Item = (Duration, u32)> {
    let step = (cycle.period / CYCLE_STEPS).max(Duration::from_secs(15));
    (0..).map(move |nth| step * nth).take_while(move |at| *at < duration).map(|at| {
        let height = (1.0 - (TAU * at.div_duration_f64(cycle.period)).cos()) / 2.0;
        (at, cycle.low + (height * f64::from(cycle.high - cycle.low)).round() as u32)
    })
}

/// Starts from none, so that the cluster grows a pod at a time.
fn come_and_go(original: &Workload, copies: &Copies, duration: Duration, random: &mut Random) -> Script {
    let (mut script, mut at) = (Script::new(), Duration::ZERO);
    while let Some(mean_gap) = copies.lifetime.checked_div(copies.count).filter(|_| at < duration) {
        let copy = numbered_copy(original, script.len() / 2);
        let end = Step::Undeploy(copy.key.clone());
        script.extend([(at, Step::Deploy(copy)), (at + exponential(copies.lifetime, random), end)]);
        at += exponential(mean_gap, random);
    }
    script
}

/// Its spread rules count only its own pods.
fn numbered_copy(original: &Workload, number: usize) -> Workload {
    let mark = Labels::from([(COPY_LABEL.to_owned(), number.to_string())]);
    let mut copy = original.clone();
    copy.key.name = format!("{}-{number}", original.key.name).into();
    Arc::make_mut(&mut copy.labels).extend(mark.clone());
    if copy.spec.spread.is_empty() {
        return copy;
    }
    copy.with(|spec| {
        spec.spread.iter_mut().for_each(|rule| rule.selector.0.extend(Selector::exactly(&mark).0))
    })
}
