//! The model of Karpenter: provisioning, and consolidation that is blind to zones but for pods' own spread rules.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use itertools::Itertools;
use spotlevel_core::model::{self, BudgetReason, InstanceId, Pod, PoolName};

use super::{
    Rival,
    machines::Launched,
    packing::Bin,
    state::{Consolidation, Machine, Phase},
};

/// A decision is made again after this long, and carried out only if it still holds.
const VALIDATION: Duration = Duration::from_secs(15);
/// A new node is left alone this long for the pods that it was launched for.
const NOMINATION: Duration = Duration::from_secs(20);
/// How often a cluster in which nothing changes is looked at again.
const IDLE_LOOK: Duration = Duration::from_secs(60);
/// Karpenter says on a claim that it is being disrupted before it creates the replacement.
const CONDITION_WRITE: Duration = Duration::from_millis(10);
const MOST_AT_ONCE: usize = 100;

enum Saving {
    Delete,
    Replace(Bin),
}

type Bins = [(InstanceId, Bin)];

impl Rival {
    pub(super) async fn provision(&mut self, pods: Vec<Arc<Pod>>) {
        if !pods.is_empty() {
            let nodes = self.bins().into_iter().map(|(_, bin)| bin).collect();
            let claims = self.pack(nodes, pods, usize::MAX, |_| true).claims;
            self.launch_claims(claims, false).await;
        }
    }

    /// With `must_save`, the claims are of the one capacity type that undercuts the nodes they replace.
    async fn launch_claims(&mut self, mut claims: Vec<Bin>, must_save: bool) -> Vec<InstanceId> {
        let created =
            claims.iter_mut().map(|bin| (self.create_claim(bin, must_save), bin.choices.is_empty()));
        let created = created.collect_vec();
        let outcomes = self.launch(claims.into_iter().map(|bin| bin.choices).collect()).await;
        let mut launched = Vec::new();
        for (outcome, (claim, had_no_offering)) in outcomes.into_iter().zip(created) {
            let lacks_capacity = match outcome {
                Launched::Instance(id) => {
                    self.machines.entry(id.clone()).and_modify(|machine| machine.claim = claim);
                    launched.push(id);
                    continue;
                }
                Launched::NoCapacity(offerings) => {
                    offerings.into_iter().for_each(|offering| self.exclude(offering));
                    true
                }
                Launched::Nothing => had_no_offering,
            };
            if lacks_capacity {
                self.hurry();
            }
            claim.into_iter().for_each(|claim| self.delete_claim(claim, lacks_capacity));
        }
        self.update_claims();
        launched
    }

    pub(super) async fn consolidate(&mut self) {
        if self.claims.is_some() && self.karpenter.leaving().is_empty() {
            self.replace_drifted().await;
        }
        let now = self.clock.now();
        self.karpenter = match std::mem::take(&mut self.karpenter) {
            Consolidation::FoundNothing(at) if now < at + IDLE_LOOK => Consolidation::FoundNothing(at),
            Consolidation::Due | Consolidation::FoundNothing(_) => match self.propose() {
                Some(leaving) => Consolidation::Proposed(now, leaving),
                None => Consolidation::FoundNothing(now),
            },
            Consolidation::Proposed(at, leaving) if now < at + VALIDATION => {
                Consolidation::Proposed(at, leaving)
            }
            Consolidation::Proposed(_, leaving) => self.carry_out(leaving).await,
            Consolidation::Replacing { leaving, replacements } => {
                let phases =
                    replacements.iter().map(|id| self.machines.get(id).map(|it| it.phase)).collect_vec();
                if phases.iter().any(|phase| matches!(phase, Some(Phase::Draining) | None)) {
                    Consolidation::Due
                } else if phases.contains(&Some(Phase::Starting)) {
                    Consolidation::Replacing { leaving, replacements }
                } else {
                    self.moves.fetch_add(leaving.len(), Ordering::Relaxed);
                    self.start_draining(&leaving);
                    Consolidation::Due
                }
            }
        };
    }

    /// Drift comes before consolidation. Where the pods fit on other nodes, nothing is launched.
    async fn replace_drifted(&mut self) {
        let drifted = self.drifted();
        let Some(id) = self.within_budgets(drifted.iter().take(1), BudgetReason::Drifted).pop() else {
            return;
        };
        let (bins, leaving) = (self.bins(), vec![id]);
        let is_spared = |(id, bin): &(InstanceId, Bin)| {
            leaving.contains(id) && bin.pods.iter().any(|pod| pod.spec.do_not_disrupt)
        };
        let packed = self.pack_without(&bins, &leaving, usize::MAX).filter(|_| !bins.iter().any(is_spared));
        if let Some(packed) = packed {
            self.karpenter = self.replace(leaving, packed.claims, false).await;
        }
    }

    /// A replacement that fails leaves the old nodes.
    async fn replace(
        &mut self,
        leaving: Vec<InstanceId>,
        claims: Vec<Bin>,
        must_save: bool,
    ) -> Consolidation {
        if self.claims.is_some() {
            self.karpenter = Consolidation::Replacing { leaving: leaving.clone(), replacements: Vec::new() };
            self.update_claims();
            self.clock.sleep(CONDITION_WRITE).await;
        }
        let asked = claims.len();
        let replacements = self.launch_claims(claims, must_save).await;
        if replacements.len() == asked {
            Consolidation::Replacing { leaving, replacements }
        } else {
            Consolidation::Due
        }
    }

    async fn carry_out(&mut self, leaving: Vec<InstanceId>) -> Consolidation {
        let bins = self.bins();
        let candidates = self.candidates(&bins);
        if !leaving.iter().all(|id| candidates.contains(id)) {
            return Consolidation::Due;
        }
        match self.saving(&bins, &leaving) {
            Some(Saving::Delete) => self.start_draining(&leaving),
            Some(Saving::Replace(claim)) => return self.replace(leaving, vec![claim], true).await,
            None => {}
        }
        Consolidation::Due
    }

    /// Empty nodes, else the longest run of the best candidates, else any single one.
    fn propose(&mut self) -> Option<Vec<InstanceId>> {
        let bins = self.bins();
        let candidates = self.candidates(&bins);
        let is_empty = |id: &&InstanceId| bins.iter().any(|(own, bin)| own == *id && bin.pods.is_empty());
        let empty = self.within_budgets(candidates.iter().filter(is_empty), BudgetReason::Empty);
        if !empty.is_empty() {
            return Some(empty);
        }
        let best = self.within_budgets(candidates.iter().take(MOST_AT_ONCE), BudgetReason::Underutilized);
        let lengths = (2..=best.len()).collect_vec();
        let working = lengths.partition_point(|length| self.saving(&bins, &best[..*length]).is_some());
        if working > 0 {
            return Some(best[..lengths[working - 1]].to_vec());
        }
        candidates.iter().find_map(|id| {
            let single = self.within_budgets([id].into_iter(), BudgetReason::Underutilized);
            (!single.is_empty() && self.saving(&bins, &single).is_some()).then_some(single)
        })
    }

    /// The most saved for each pod disturbed comes first.
    fn candidates(&self, bins: &Bins) -> Vec<InstanceId> {
        let now = self.clock.now();
        let eligible = |machine: &Machine, bin: &Bin| {
            let rules = &machine.choice.pool.disruption;
            machine.phase == Phase::Serving
                && rules
                    .consolidate_after
                    .is_some_and(|wait| machine.pods_changed + wait.max(NOMINATION) <= now)
                && (bin.pods.is_empty()
                    || rules.consolidation == model::Consolidation::WhenEmptyOrUnderutilized)
                && !bin.pods.iter().any(|pod| pod.spec.do_not_disrupt)
        };
        let disturbance = |bin: &Bin| bin.pods.len() as f64 / bin.choices[0].price.0;
        (bins.iter().filter(|(id, bin)| eligible(&self.machines[id], bin)))
            .sorted_by(|(_, one), (_, other)| disturbance(one).total_cmp(&disturbance(other)))
            .map(|(id, _)| id.clone())
            .collect()
    }

    fn within_budgets<'a>(
        &self,
        ids: impl Iterator<Item = &'a InstanceId>,
        reason: BudgetReason,
    ) -> Vec<InstanceId> {
        let mut left: BTreeMap<&PoolName, u32> = BTreeMap::new();
        let allowed = ids.filter(|id| {
            let pool = &self.machines[*id].choice.pool;
            let count = |phase| {
                self.machines
                    .values()
                    .filter(|it| it.phase == phase && it.choice.pool.name == pool.name)
                    .count() as u32
            };
            let left = left.entry(&pool.name).or_insert_with(|| {
                let budget = pool.disruption.allowed(reason, count(Phase::Serving), self.clock.now());
                budget.saturating_sub(count(Phase::Draining))
            });
            std::mem::replace(left, left.saturating_sub(1)) > 0
        });
        allowed.cloned().collect()
    }

    /// Spot is never replaced by Spot, since that is off by default.
    fn saving(&mut self, bins: &Bins, leaving: &[InstanceId]) -> Option<Saving> {
        let all_spot = leaving.iter().all(|id| self.machines[id].choice.is_spot());
        let price: f64 = leaving.iter().map(|id| self.machines[id].choice.price.0).sum();
        let serving = bins.iter().take_while(|(id, _)| self.machines[id].phase == Phase::Serving).count();
        let bins = &bins[..serving];

        let mut claims = self.pack_without(bins, leaving, usize::from(!all_spot))?.claims;
        let Some(mut claim) = claims.pop() else { return Some(Saving::Delete) };
        let spot = claim.choices.iter().any(|choice| choice.is_spot());
        claim.choices.retain(|choice| choice.is_spot() == spot && choice.price.0 < price);
        (!claim.choices.is_empty()).then_some(Saving::Replace(claim))
    }
}
