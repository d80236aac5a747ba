//! Where probe instances go, and the request that launches them there.

use std::{collections::BTreeSet, time::Duration};

use itertools::Itertools;

use spotlevel_config::probe_classes;
use spotlevel_core::model::{ResolvedClass, Subnet, SubnetId, Tags, ZoneName};

use super::{Context, Effect, Effects, ProblemKind, Task};
use crate::cloud::{CloudError, CloudResult};

const RESOLVE_EVERY: Duration = Duration::from_secs(3600);
/// Addresses come free whenever pods end.
const WHILE_FULL: Duration = Duration::from_secs(60);
/// A probe never takes a subnet's last addresses from a node.
const ADDRESSES_LEFT: u32 = 4;

pub type Reply = Vec<CloudResult<(ResolvedClass, Tags)>>;

/// What each of [`probe_classes`] resolved to, with the user's tags.
#[derive(Default)]
pub struct Network(Vec<(ResolvedClass, Tags)>);

impl Network {
    pub fn subnet_in(&self, zone: &ZoneName, instances: u32) -> Option<(&ResolvedClass, &Tags, &Subnet)> {
        self.0.iter().find_map(|(class, tags)| {
            let roomiest =
                class.subnets.iter().filter(|it| it.zone == *zone).max_by_key(|it| it.free_addresses)?;
            (roomiest.free_addresses >= instances + ADDRESSES_LEFT).then_some((class, tags, roomiest))
        })
    }

    pub fn reaches(&self, zone: &ZoneName, instances: u32) -> bool {
        self.subnet_in(zone, instances).is_some()
    }

    /// Until it is next looked up.
    pub fn mark_full(&mut self, subnet: &SubnetId, cx: &Context) -> Effects<Reply> {
        for known in self.0.iter_mut().flat_map(|(class, _)| &mut class.subnets).filter(|it| it.id == *subnet)
        {
            known.free_addresses = 0;
        }
        self.review(cx)
    }

    /// Names the zones that probes cannot enter, and looks again soon while one of them is only full.
    fn review(&self, cx: &Context) -> Effects<Reply> {
        let zones: BTreeSet<_> = cx.scope.candidates.keys().map(|(zone, _)| zone).collect();
        let subnets = self.0.iter().flat_map(|(class, _)| &class.subnets);
        let served: BTreeSet<_> = subnets.map(|it| &it.zone).filter(|zone| zones.contains(zone)).collect();
        let instances = cx.config.settings.probes.launch.instances;
        let full = served.iter().filter(|zone| !self.reaches(zone, instances)).join(", ");
        if full.is_empty() {
            let unserved = served.is_empty().then(|| {
                let zones = zones.iter().join(", ");
                format!("probes have no subnet in {zones}; check probes.launch.subnets or the node class")
            });
            return vec![Effect::problem(ProblemKind::NoSubnet, unserved)];
        }
        let message = format!(
            "probes have no subnet with free addresses in {full}, and wait for one; free some, or select another \
             subnet in probes.launch.subnets or the node class"
        );
        vec![
            Effect::SetProblem(ProblemKind::NoSubnet, message),
            Effect::RunBy(Task::Network, cx.now() + WHILE_FULL),
        ]
    }

    pub fn resolve(&mut self, cx: &Context) -> Effects<Reply> {
        if !cx.config.settings.probes.costs_money() {
            self.0.clear();
            return [ProblemKind::Task(Task::Network), ProblemKind::NoSubnet]
                .map(Effect::ClearProblem)
                .into();
        }
        let (cloud, classes) = (cx.cloud.clone(), probe_classes(&cx.config));
        vec![Effect::begin(Task::Network, async move {
            let mut answers = Vec::new();
            for class in classes {
                answers.push(cloud.resolve_class(&class, None).await.map(|resolved| (resolved, class.tags)));
            }
            answers
        })]
    }

    pub fn handle(&mut self, answers: Reply, cx: &Context) -> Effects<Reply> {
        let (found, mut errors): (Vec<_>, Vec<_>) = answers.into_iter().partition_result();
        // To list no subnet in another region is how a user asks for scores and prices alone there.
        if !cx.is_home && errors.first().is_some_and(CloudError::is_no_subnet) {
            tracing::info!(
                "probes.launch.subnets selects no subnet in {}, so no probe launches there",
                cx.region()
            );
            errors.clear();
        }
        let mut effects = Effect::conclude(Task::Network, errors.first(), RESOLVE_EVERY);
        if found.is_empty() && errors.is_empty() {
            self.0.clear();
            // At home, the cluster was to give the node classes and has none.
            effects.extend(if cx.is_home {
                self.review(cx)
            } else {
                vec![Effect::ClearProblem(ProblemKind::NoSubnet)]
            });
        }
        if found.is_empty() {
            return effects;
        }
        self.0 = found;
        effects.extend(self.review(cx));
        effects.push(Effect::RunBy(Task::Launch, cx.now()));
        effects
    }
}
