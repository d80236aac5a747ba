//! Telling the prober, the routes and CloudWatch how things stand.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use jiff::Timestamp;
use spotlevel_config as config;
use spotlevel_core::{
    model::{CapacityType, Pause, UsdPerHour, ZoneName},
    plan::{self, Balance, Exclusion, Snapshot},
};

use super::{Replica, term::Term};
use crate::{
    cloud::CloudResult,
    cluster::BRAKES_CONFIG_MAP,
    daemon::cloudwatch_data,
    jobs::Jobs,
    probe::Activity,
    provision::{Context, Provisioner},
    status::{ExcludedZone, Status},
};

#[derive(Default)]
pub struct Publisher {
    puts: Jobs<CloudResult<()>>,
    next_put: Timestamp,
    put_error: Option<String>,
    /// The pools that can launch nothing in this region. `None` until the config has been reviewed.
    pub pool_errors: Option<Vec<String>>,
}

impl Publisher {
    /// Safe to cancel.
    pub async fn step(&mut self) {
        let error = self.puts.next().await.err().map(|error| format!("CloudWatch: {}", error.with_fix()));
        if let Some(error) = error.as_ref().filter(|_| self.put_error.is_none()) {
            tracing::warn!("{error}");
        }
        self.put_error = error;
    }
}

impl Term {
    pub(super) fn publish(&mut self, replica: &Replica) {
        let cx = replica.context(&mut self.prober, &self.account, &self.memo);
        let snapshot = cx.snapshot(self.provisioner.as_ref().map(Provisioner::machines).unwrap_or_default());
        let watching = cx.config.settings.watches_cluster() || self.dry_run.is_some();
        let balance = if watching { plan::balances(&snapshot) } else { Vec::new() };
        self.prober.set_activity(activity(&snapshot, &balance, self.provisioner.as_ref(), cx.synced));

        let cloudwatch = &cx.config.settings.cloudwatch;
        let put = cloudwatch.enabled
            && self.dry_run.is_none()
            && cx.now >= self.publisher.next_put
            && self.publisher.puts.is_empty();
        if replica.daemon.status.is_closed() && !put {
            return;
        }
        let (virtual_nodes, dry_run) = self.dry_run.as_ref().map(|dry_run| dry_run.report(&cx)).unzip();
        let problems = (replica.mirror.fault.iter().map(ToString::to_string))
            .chain(replica.mirror.brakes_error.as_deref().map(unreadable_brakes))
            .chain(self.publisher.pool_errors.get_or_insert_with(|| review(&cx)).clone())
            .chain(unknown_excluded_zones(&cx))
            .chain(self.account.problems())
            .chain(self.provisioner.iter().flat_map(|provisioner| provisioner.problems(cx.now)))
            .chain(self.publisher.put_error.clone());
        let status = Status {
            region: cx.market.catalogue.region.clone(),
            leader: true,
            lease_holder: Some(replica.daemon.replica.clone()),
            ready: true,
            capacity: Arc::new(self.prober.report()),
            balance,
            cluster_cost: watching.then(|| cluster_cost(&cx)),
            paused: cx.brakes().paused,
            brakes_error: replica.mirror.brakes_error.clone(),
            excluded_zones: excluded_zones(&snapshot),
            provisioner: self
                .provisioner
                .as_ref()
                .map(|it| it.report(&snapshot.machines, &cx))
                .or(virtual_nodes),
            dry_run,
            aws_calls: replica.calls.counts(),
            problems: problems.collect(),
            ..replica.bare_status()
        };
        if put {
            self.publisher.next_put = cx.now + cloudwatch.interval;
            let (cloud, namespace, data) =
                (replica.daemon.cloud.clone(), cloudwatch.namespace.clone(), cloudwatch_data(&status));
            self.publisher.puts.start(async move { cloud.put_metrics(&namespace, &data).await });
        }
        replica.publish(status);
    }
}

/// Logs the traps in the pools, and gives their errors.
fn review(cx: &Context<'_>) -> Vec<String> {
    let review =
        config::review(&cx.config.pools, &cx.config.places, &cx.market.catalogue, &cx.account.classes);
    review.errors.iter().chain(&review.warnings).for_each(|finding| tracing::warn!("{finding}"));
    review.errors
}

fn unreadable_brakes(cause: &str) -> String {
    format!(
        "the ConfigMap {BRAKES_CONFIG_MAP} cannot be read, which acts as `pause all`: {cause}; correct it with \
         kubectl, or release every brake with `spotlevel resume --all`"
    )
}

fn unknown_excluded_zones(cx: &Context<'_>) -> Vec<String> {
    let catalogue = &cx.market.catalogue;
    let unknown = cx.brakes().excluded_at(cx.now).filter(|zone| !catalogue.zones.contains_key(*zone));
    let describe = |zone| {
        format!(
            "{zone} is excluded, but is not a zone of {}; run `spotlevel resume --zone {zone}`, and exclude one of {}",
            catalogue.region,
            catalogue.zones.keys().join(", ")
        )
    };
    unknown.map(describe).collect()
}

fn activity(
    snapshot: &Snapshot,
    balances: &[Balance],
    provisioner: Option<&Provisioner>,
    synced: bool,
) -> Activity {
    let mut live_spot = BTreeMap::new();
    let offerings =
        snapshot.cluster.nodes.values().filter(|node| node.ready).filter_map(|node| node.offering());
    for offering in offerings.filter(|offering| offering.capacity_type == CapacityType::Spot) {
        *live_spot.entry(offering).or_default() += 1;
    }
    let wanted = balances.iter().flat_map(|balance| {
        let total: u32 = balance.zones.values().map(|load| load.own_vcpus + load.other_vcpus).sum();
        let short = balance.zones.iter().filter(move |(_, load)| {
            f64::from(load.own_vcpus + load.other_vcpus) < load.share * f64::from(total)
        });
        short.map(|(zone, _)| (zone.clone(), balance.arch))
    });
    let brakes = &snapshot.cluster.brakes;
    Activity {
        live_spot,
        wanted: wanted.collect(),
        launching: provisioner.is_some_and(|it| it.is_launching(snapshot.now)),
        spot_quota_hit: provisioner.map(|it| it.spot_quotas_hit(snapshot.now)).unwrap_or_default(),
        excluded_zones: snapshot.blocks.zones.keys().cloned().collect(),
        // A failing watch may be hiding a pause.
        paused: brakes.paused == Some(Pause::All) || brakes.retire_all || !synced,
    }
}

fn cluster_cost(cx: &Context<'_>) -> UsdPerHour {
    let prices = cx.cluster.nodes.values().filter_map(|node| cx.market.price(&node.offering()?));
    UsdPerHour(prices.fold(0.0, |sum, price| sum + price.0))
}

fn excluded_zones(snapshot: &Snapshot) -> Vec<ExcludedZone> {
    let ends = &snapshot.cluster.brakes.excluded_zones;
    let describe = |(zone, by): (&ZoneName, &Exclusion)| {
        let until = ends.get(zone).copied().flatten().filter(|_| *by == Exclusion::Operator);
        ExcludedZone { zone: zone.clone(), by: *by, until }
    };
    snapshot.blocks.zones.iter().map(describe).collect()
}
