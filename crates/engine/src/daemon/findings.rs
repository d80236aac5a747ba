//! The diagnosis that the status page shows. It is made on another thread, so the daemon's loop does not wait for it.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use spotlevel_config::{Review, kubernetes::Kind};
use spotlevel_core::plan::Snapshot;

use super::replica::Replica;
use crate::{
    diagnose::{self, Diagnosis, Facts},
    jobs::Jobs,
    probe::CapacityReport,
    provision::Context,
};

const INTERVAL: Duration = Duration::from_secs(15);
/// Of each list, so that the status does not grow with the cluster.
const MOST_SHOWN: usize = 20;

#[derive(Default)]
pub struct Findings {
    pub latest: Option<Arc<Diagnosis>>,
    running: Jobs<Diagnosis>,
    due: Timestamp,
}

impl Findings {
    /// Safe to cancel.
    pub async fn step(&mut self) {
        let mut diagnosis = self.running.next().await;
        diagnosis.findings.truncate(MOST_SHOWN);
        diagnosis.exposed.truncate(MOST_SHOWN);
        diagnosis.exposed.shrink_to_fit();
        self.latest = Some(Arc::new(diagnosis));
    }

    pub fn refresh_soon(&mut self) {
        self.due = Timestamp::default();
    }

    pub fn refresh_if_due(
        &mut self,
        replica: &Replica,
        review: &Arc<Review>,
        capacity: &Arc<CapacityReport>,
        snapshot: &Snapshot,
        cx: &Context<'_>,
    ) {
        if cx.now < self.due || !self.running.is_empty() {
            return;
        }
        // Half a list of Nodes would show a skew that is not there.
        if cx.views.behind(&[Kind::Node]).is_some() || replica.mirror.awaits_pools() {
            self.latest = None;
            return;
        }
        self.due = cx.now + INTERVAL;
        let (daemon, pools) = (&replica.daemon, &cx.config.pools);
        let provisions = cx.settings().enabled && !daemon.dry_run;
        let facts = Facts {
            config: daemon.config.clone(),
            review: review.clone(),
            cluster: cx.cluster.clone(),
            market: cx.market.clone(),
            capacity: capacity.clone(),
            subnets: pools
                .iter()
                .filter_map(|pool| Some((pool.name.clone(), cx.resolved(pool)?.subnets.clone())))
                .collect(),
            provisioned: cx.pools().filter(|_| provisions).map(|pool| pool.name.clone()).collect(),
            excluded: snapshot.blocks.zones.keys().cloned().collect(),
        };
        let read = [Kind::Pod, Kind::Claim, Kind::Volume].iter().chain(Kind::OF_POOLS);
        let unseen = read.filter_map(|kind| cx.views.incomplete([kind])).collect();
        self.running.start(daemon.clock.compute(move || diagnose::diagnose(&facts, unseen)));
    }
}
