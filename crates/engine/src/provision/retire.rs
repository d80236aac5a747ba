//! Clearing launch templates, and telling `spotlevel retire` what is left.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use spotlevel_core::model::{Brakes, ClusterName, FINALIZER, PoolName, Removal, Retirement, labels};

use super::{Context, Provisioner, owned::Phase};
use crate::{
    cloud::{Cloud, CloudResult},
    cluster::{RETIREMENT_CONFIG_MAP, RetirementReport},
};

const POLL: Duration = Duration::from_secs(3);
const TEMPLATE_SWEEP: Duration = Duration::from_secs(6 * 3600);
/// One that is still wanted is simply created again by its next launch.
const TEMPLATE_LIFE: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Default)]
pub struct Progress {
    last_template_sweep: Option<Timestamp>,
    sweeping: bool,
    /// The templates that the last sweep found for these brakes.
    templates: Option<(Brakes, usize)>,
    /// A pool that has left the files must stay known once its last node has gone.
    pools_with_nodes: BTreeSet<PoolName>,
    /// Written, or being written.
    reported: Option<RetirementReport>,
    reporting: bool,
}

fn is_retiring(brakes: &Brakes) -> bool {
    brakes.retire_all || !brakes.retiring_pools.is_empty()
}

impl Provisioner {
    pub(super) fn sweep_templates(&mut self, cx: &Context<'_>) {
        let brakes = cx.brakes().clone();
        let cleared =
            self.retirement.templates.as_ref().is_some_and(|(seen, left)| *seen == brakes && *left == 0);
        let wait = if is_retiring(&brakes) && !cleared { POLL } else { TEMPLATE_SWEEP };
        // A launch in flight could create its template again.
        let busy = self.retirement.sweeping || cx.is_frozen() || self.intents.machines().next().is_some();
        if busy || self.retirement.last_template_sweep.is_some_and(|last| !self.is_due(last + wait, cx)) {
            return;
        }
        (self.retirement.sweeping, self.retirement.last_template_sweep) = (true, Some(cx.now));
        let (cloud, cluster, now) = (self.io.cloud.clone(), self.cluster_name.clone(), cx.now);
        let work = async move { (clear_templates(cloud.as_ref(), &cluster, &brakes, now).await, brakes) };
        self.call(work, |this, cx, (found, brakes)| {
            this.retirement.sweeping = false;
            match found {
                Ok(found) => this.retirement.templates = Some((brakes, found)),
                Err(error) => this.problems.raise("clearing launch templates", error.with_fix(), cx.now),
            }
        });
    }

    /// `spotlevel retire` trusts only a report that is newer than its own write of the brakes.
    pub fn report_retirement_again(&mut self) {
        self.retirement.reported = None;
    }

    pub(super) fn report_retirement(&mut self, cx: &Context<'_>) {
        let brakes = cx.brakes();
        if !is_retiring(brakes) {
            (self.retirement.reported, self.retirement.templates) = (None, None);
            self.retirement.pools_with_nodes.clear();
            return;
        }
        self.pass_by(cx.now + POLL);
        let labelled =
            cx.cluster.nodes.values().filter_map(|node| node.label(labels::POOL)).map(PoolName::from);
        let machines = self.machines();
        let launched = machines.iter().map(|machine| machine.pool.clone());
        self.retirement.pools_with_nodes.extend(labelled.chain(launched));
        for id in self.ids_where(|owned| {
            brakes.retires(&owned.pool) && matches!(owned.phase, Phase::Starting) && owned.node.is_none()
        }) {
            self.drain(&id, Removal::Retired, "its pool is being retired".to_owned(), cx);
        }
        let Some((_, templates)) = self.retirement.templates.as_ref().filter(|(seen, _)| seen == brakes)
        else {
            return;
        };
        let finalized = cx.cluster.nodes.values().filter(|node| node.finalizers.contains(FINALIZER));
        let blocked = self.drain_reports().into_iter().filter(|drain| drain.reason == Removal::Retired);
        let left = Retirement {
            brakes: brakes.clone(),
            instances: machines.iter().filter(|machine| brakes.retires(&machine.pool)).count(),
            nodes: finalized
                .filter(|node| brakes.retires(&PoolName::from(node.label(labels::POOL).unwrap_or_default())))
                .count(),
            templates: *templates,
            blockers: blocked
                .filter_map(|drain| Some(format!("{}: {}", drain.node, drain.blocker?)))
                .take(20)
                .collect(),
        };
        let configured = cx.config.pools.iter().map(|pool| &pool.name);
        let known_pools = configured.chain(&self.retirement.pools_with_nodes).cloned().collect();
        let report = RetirementReport { left, known_pools };
        if self.retirement.reporting || self.retirement.reported.as_ref() == Some(&report) {
            return;
        }
        self.retirement.reporting = true;
        let (cluster, key) =
            (self.io.cluster.clone(), cx.config.settings.cluster.namespace.key(RETIREMENT_CONFIG_MAP));
        let text = serde_json::to_string(&report).expect("plain data always serialises");
        self.retirement.reported = Some(report);
        let work = async move {
            let stored = cluster.read_document(&key).await?;
            cluster.write_document(&key, &text, stored.as_ref().map(|stored| &stored.revision)).await
        };
        self.call(work, |this, cx, written| {
            this.retirement.reporting = false;
            if let Err(error) = written {
                this.retirement.reported = None;
                this.problems.raise("reporting a retirement", error.to_string(), cx.now);
            }
        });
    }
}

/// Deletes old templates and those of retiring pools, and says how many of the latter it found.
async fn clear_templates(
    cloud: &dyn Cloud,
    cluster: &ClusterName,
    brakes: &Brakes,
    now: Timestamp,
) -> CloudResult<usize> {
    let mut retiring = 0;
    for template in cloud.templates(cluster).await? {
        let retires = brakes.retire_all || template.pool.as_ref().is_some_and(|pool| brakes.retires(pool));
        if retires || now >= template.created + TEMPLATE_LIFE {
            cloud.delete_template(&template.name).await?;
        }
        retiring += usize::from(retires);
    }
    Ok(retiring)
}
