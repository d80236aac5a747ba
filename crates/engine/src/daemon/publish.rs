//! Telling the routes, CloudWatch and the history how things stand.

use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use spotlevel_config as config;
use spotlevel_core::{
    model::{Brake, PoolName, UsdPerHour, ZoneName, labels},
    plan::{Balance, Exclusion, Snapshot},
};

use super::{actuator::Actuator, cloudwatch::cloudwatch_data, findings::Findings, replica::Replica};
use crate::{
    cloud::CloudResult,
    cluster::BRAKES_CONFIG_MAP,
    history::Recorder,
    jobs::Jobs,
    probe::Prober,
    provision::Context,
    recording::Row,
    status::{ExcludedZone, Problem, ProblemKind, Status},
};

pub struct Publisher {
    recorder: Recorder,
    puts: Jobs<CloudResult<()>>,
    next_put: Timestamp,
    put_error: Option<String>,
    /// `None` until the config has been reviewed.
    review: Option<Arc<config::Review>>,
    findings: Findings,
}

impl Publisher {
    pub fn new(replica: &Replica) -> Self {
        Self {
            recorder: Recorder::new(replica.history.clone(), replica.daemon.clock),
            puts: Jobs::default(),
            next_put: Timestamp::default(),
            put_error: None,
            review: None,
            findings: Findings::default(),
        }
    }

    /// Safe to cancel.
    pub async fn step(&mut self) {
        let put = tokio::select! {
            biased;
            put = self.puts.next() => put,
            () = self.findings.step() => return,
            () = self.recorder.step() => return,
        };
        let error = put.err().map(|error| format!("CloudWatch: {}", error.with_fix()));
        if let Some(error) = error.as_ref().filter(|_| self.put_error.is_none()) {
            tracing::warn!("{error}");
        }
        self.put_error = error;
    }

    pub async fn stop(self, last_rows: Vec<Row>) {
        self.recorder.finish(last_rows).await;
    }

    pub fn review_config_again(&mut self) {
        self.review = None;
        self.findings.refresh_soon();
    }

    /// `balance` is `None` where the cluster is not watched.
    pub fn publish(
        &mut self,
        replica: &Replica,
        prober: &mut Prober,
        actuator: &Actuator,
        snapshot: &Snapshot,
        balance: Option<Vec<Balance>>,
        cx: &Context<'_>,
    ) {
        self.recorder.record(prober.take_rows());
        let cloudwatch = &cx.config.settings.cloudwatch;
        let put =
            cloudwatch.enabled && !replica.daemon.dry_run && cx.now >= self.next_put && self.puts.is_empty();
        if replica.daemon.status.is_closed() && !put {
            return;
        }
        let (provisioner, dry_run) = actuator.report(&snapshot.machines, cx);
        let (review, capacity) = (self.review.get_or_insert_with(|| review(cx)), Arc::new(prober.report()));
        if balance.is_some() {
            self.findings.refresh_if_due(replica, review, &capacity, snapshot, cx);
        }
        let of_brakes = replica.mirror.brakes_error.as_deref().map(unreadable_brakes);
        let problems = itertools::chain!(
            cx.views.problems(cx.now),
            of_brakes
                .into_iter()
                .chain(unknown_excluded_zones(cx))
                .chain(unknown_braked_pools(cx))
                .map(|it| ProblemKind::Brakes.because(it)),
            review.errors.iter().map(|it| ProblemKind::Pool.because(it)),
            replica.pool_problems(),
            unseen_autoscalers(replica, cx),
            cx.account.problems(),
            actuator.problems(cx),
            self.recorder.problems(),
            self.put_error.iter().map(|it| ProblemKind::CloudWatch.because(it)),
        );
        let status = Status {
            region: cx.market.catalogue.region.clone(),
            leader: true,
            lease_holder: Some(replica.daemon.replica.clone()),
            ready: replica.mirror.is_ready() && actuator.is_ready(),
            capacity,
            diagnosis: self.findings.latest.clone(),
            cluster_cost: balance.is_some().then(|| cluster_cost(cx)),
            balance: balance.unwrap_or_default(),
            paused: cx.brakes().pause(cx.now),
            brakes: cx.brakes().on(cx.now).cloned().collect(),
            brakes_error: replica.mirror.brakes_error.clone(),
            excluded_zones: excluded_zones(snapshot),
            provisioner,
            nodes: cx.cluster.nodes.values().cloned().collect(),
            dry_run,
            steering: actuator.steering_report(cx),
            aws_calls: replica.calls.counts(),
            ..replica.bare_status()
        }
        .with_problems(problems.collect(), prober.problems());
        if put {
            self.next_put = cx.now + cloudwatch.interval;
            let (cloud, namespace, data) =
                (replica.daemon.cloud.clone(), cloudwatch.namespace.clone(), cloudwatch_data(&status));
            self.puts.start(async move { cloud.put_metrics(&namespace, &data).await });
        }
        replica.publish(status);
    }
}

/// Logs the traps in the pools.
fn review(cx: &Context<'_>) -> Arc<config::Review> {
    let review =
        config::review(&cx.config.pools, &cx.config.places, &cx.market.catalogue, &cx.account.classes);
    review.errors.iter().chain(&review.warnings).for_each(|finding| tracing::warn!("{finding}"));
    Arc::new(review)
}

/// With no benchmark result, the autoscalers would change nothing.
fn unseen_autoscalers(replica: &Replica, cx: &Context<'_>) -> Option<Problem> {
    let error = replica.mirror.autoscalers_error.as_ref()?;
    cx.performance.benchmarks().next().map(|_| {
        ProblemKind::Autoscalers.because(format!(
            "HorizontalPodAutoscalers cannot be watched, so speed is bought only for annotated pods and pools: {error}"
        ))
    })
}

fn unreadable_brakes(cause: &str) -> String {
    format!(
        "the ConfigMap {BRAKES_CONFIG_MAP} cannot be read, which acts as `pause all`: {cause}; correct it with \
         kubectl, or release every brake with `spotlevel resume --all`"
    )
}

fn unknown_excluded_zones(cx: &Context<'_>) -> Vec<String> {
    let catalogue = &cx.market.catalogue;
    let unknown =
        cx.brakes().on(cx.now).filter_map(Brake::zone).filter(|zone| !catalogue.zones.contains_key(*zone));
    let describe = |zone| {
        format!(
            "{zone} is excluded, but is not a zone of {}; run `spotlevel resume --zone {zone}`, and exclude one of {}",
            catalogue.region,
            catalogue.zones.keys().join(", ")
        )
    };
    unknown.map(describe).collect()
}

/// `retire` checks its own pools. A pause of a misspelt one would stop nothing.
fn unknown_braked_pools(cx: &Context<'_>) -> Vec<String> {
    let is_known = |pool: &PoolName| {
        cx.config.pools.iter().any(|it| it.name == *pool)
            || cx.cluster.karpenter_pools.contains_key(pool)
            || cx.cluster.nodes.values().any(|node| node.label(labels::POOL) == Some(pool.as_str()))
    };
    let named = cx.brakes().on(cx.now).filter(|it| !it.is_retirement()).filter_map(|it| it.pool.as_ref());
    let describe = |pool| {
        format!(
            "a brake names the pool {pool}, which this daemon does not have; run `spotlevel resume --pool {pool}`"
        )
    };
    named.unique().filter(|pool| !is_known(pool)).map(describe).collect()
}

fn cluster_cost(cx: &Context<'_>) -> UsdPerHour {
    let prices = cx.cluster.nodes.values().filter_map(|node| cx.market.price(&node.offering()?));
    UsdPerHour(prices.fold(0.0, |sum, price| sum + price.0))
}

fn excluded_zones(snapshot: &Snapshot) -> Vec<ExcludedZone> {
    let describe = |(zone, by): (&ZoneName, &Exclusion)| {
        let mut brakes = snapshot.cluster.brakes.on(snapshot.now);
        let brake = brakes.find(|brake| brake.pool.is_none() && brake.zone() == Some(zone));
        let until = brake.and_then(|brake| brake.until).filter(|_| *by == Exclusion::Operator);
        ExcludedZone { zone: zone.clone(), by: *by, until }
    };
    snapshot.blocks.zones.iter().map(describe).collect()
}
