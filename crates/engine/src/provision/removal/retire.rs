//! Following a retirement, and telling `spotlevel retire` what is left.

use std::collections::BTreeSet;

use spotlevel_core::{
    model::{FINALIZER, PoolName, Removal, Retirement, labels},
    plan::moves::BlockedRemoval,
};

use super::{
    drainer,
    gate::{RemovalGate, RemovalStep},
    templates::{RETIREMENT_POLL, TemplateCleaner, is_retiring},
};
use crate::{
    cluster::{ClusterResult, RETIREMENT_CONFIG_MAP, RetirementReport},
    provision::{Context, Effects, Event, Launcher, Nodes, Phase, report::drain_reports},
    status::ProblemKind,
};

#[derive(Default)]
pub struct RetirementProgress {
    /// A pool that has left the files must stay known once its last node has gone.
    pools_with_nodes: BTreeSet<PoolName>,
    /// Written, or being written.
    reported: Option<RetirementReport>,
    reporting: bool,
}

/// An instance that has no Node yet need not wait for one.
pub fn end_unjoined(nodes: &mut Nodes, gate: &RemovalGate, cx: &Context<'_>, fx: &mut Effects) {
    for id in nodes.ids_where(|owned| {
        matches!(owned.phase(), Phase::Starting)
            && owned.node.is_none()
            && gate.objection(RemovalStep::Terminate, owned, Removal::Retired, cx).is_none()
    }) {
        drainer::begin(&id, Removal::Retired, "its pool is being retired".to_owned(), nodes, cx, fx);
    }
}

impl RetirementProgress {
    /// `spotlevel retire` trusts only a report that is newer than its own write of the brakes.
    pub fn report_again(&mut self) {
        self.reported = None;
    }

    pub fn follow(
        &mut self,
        nodes: &Nodes,
        launcher: &Launcher,
        templates: &mut TemplateCleaner,
        held: &[BlockedRemoval],
        cx: &Context<'_>,
        fx: &mut Effects,
    ) {
        let brakes = cx.brakes();
        if !is_retiring(brakes) {
            self.reported = None;
            templates.forget_found();
            self.pools_with_nodes.clear();
            return;
        }
        fx.pass_by(cx.now + RETIREMENT_POLL);
        let labelled =
            cx.cluster.nodes.values().filter_map(|node| node.label(labels::POOL)).map(PoolName::from);
        let machines = launcher.machines(nodes);
        let launched = machines.iter().map(|machine| machine.pool.clone());
        self.pools_with_nodes.extend(labelled.chain(launched));
        let Some(templates) = templates.found_under(brakes) else {
            return;
        };
        let finalized = cx.cluster.nodes.values().filter(|node| node.finalizers.contains(FINALIZER));
        let blocked = drain_reports(nodes, held).into_iter().filter(|drain| drain.reason == Removal::Retired);
        let left = Retirement {
            brakes: brakes.clone(),
            instances: machines.iter().filter(|machine| brakes.retires(&machine.pool)).count(),
            nodes: finalized
                .filter(|node| brakes.retires(&PoolName::from(node.label(labels::POOL).unwrap_or_default())))
                .count(),
            templates,
            blockers: blocked
                .filter_map(|drain| Some(format!("{}: {}", drain.node, drain.blocker?)))
                .take(20)
                .collect(),
        };
        let configured = cx.config.pools.iter().map(|pool| &pool.name);
        let known_pools = configured.chain(&self.pools_with_nodes).cloned().collect();
        let report = RetirementReport { left, known_pools };
        if self.reporting || self.reported.as_ref() == Some(&report) {
            return;
        }
        self.reporting = true;
        let (cluster, key) =
            (fx.io.cluster.clone(), cx.config.settings.cluster.namespace.key(RETIREMENT_CONFIG_MAP));
        let text = serde_json::to_string(&report).expect("plain data always serialises");
        self.reported = Some(report);
        let work = async move {
            let stored = cluster.read_document(&key).await?;
            cluster.write_document(&key, &text, stored.as_ref().map(|stored| &stored.revision)).await
        };
        fx.call(async move { Event::RetirementReported(work.await.map(drop)) });
    }

    pub fn take_reported(&mut self, written: ClusterResult<()>, cx: &Context<'_>, fx: &mut Effects) {
        self.reporting = false;
        if let Err(error) = written {
            self.reported = None;
            fx.problems.raise(ProblemKind::Retirement, format!("reporting a retirement: {error}"), cx.now);
        }
    }
}
