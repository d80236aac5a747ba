//! Spot comes first only while it costs no more than an on-demand node that would hold the same pods.

use std::rc::Rc;

use itertools::Itertools;

use super::{Round, batch::Batch, matching::matching, options::LaunchOption, pack::NodeProposal};
use crate::{
    model::{CapacityType, UsdPerHour, labels},
    plan::{
        BalanceMode,
        index::{ItemIndex, TypeIndex},
        space::Space,
        supply::TypeSet,
    },
};

/// A modelled on-demand price is no quote, so Spot is given up only at this many times as much.
const MODELLED_MARGIN: f64 = 2.0;

enum Priced {
    Affordable(NodeProposal),
    /// With the on-demand node in its place, unless the bounds of a replacement rule that out.
    TooDear(Option<NodeProposal>),
}

impl<'a> Round<'a> {
    /// The next node, and whether it is on-demand because Spot costs more. As where a zone has no Spot at all,
    /// the other zones' comes first, except in `strict` mode.
    pub(super) fn propose_within_on_demand_price(
        &mut self,
        batch: &mut Batch<'a>,
        lead: ItemIndex,
    ) -> Option<(NodeProposal, bool)> {
        let choices = batch.items[lead].choices.clone();
        let neediest = self.neediest(&choices);
        let on_demand = match self.propose_priced(batch, lead, neediest)? {
            Priced::Affordable(proposal) => return Some((proposal, false)),
            Priced::TooDear(on_demand) => on_demand,
        };
        let may_spill = self.model.snapshot.policy.mode != BalanceMode::Strict;
        let deficit = |nth: &usize| self.model.loads.deficit(choices[*nth].zone);
        let others = (0..choices.len()).filter(|nth| may_spill && *nth != neediest);
        for nth in others.sorted_by(|one, other| deficit(other).total_cmp(&deficit(one))) {
            if let Some(Priced::Affordable(proposal)) = self.propose_priced(batch, lead, nth) {
                return Some((proposal, false));
            }
        }
        Some((on_demand?, true))
    }

    fn propose_priced(&mut self, batch: &mut Batch<'a>, lead: ItemIndex, nth: usize) -> Option<Priced> {
        let proposal = self.propose(batch, lead, nth)?;
        let Some(on_demand) = self.on_demand_twin(batch, lead, &proposal) else {
            return Some(Priced::Affordable(proposal));
        };
        let (spot, items) =
            (proposal.option.clone(), proposal.takes.iter().map(|(item, _)| &batch.items[*item]));
        let mut load = Space::default();
        proposal.takes.iter().for_each(|(item, pods)| load.add(&batch.items[*item].group.needs.space, *pods));
        // Headroom is bought on purpose, so such a node is compared with one as large.
        let load = if proposal.roomy { &spot.target.supply.rooms[proposal.at] } else { &load };
        let holding = |option: &LaunchOption, mut types: TypeSet| {
            option.target.supply.narrow_to_room(&mut types, load);
            for item in items.clone().unique_by(|it| it.group.needs.constraints_id) {
                types.intersect_with(&matching(&option.target.supply, &item.group.needs));
            }
            types
        };
        let (supply, market) = (&on_demand.target.supply, &self.model.snapshot.market);
        let adequate = holding(&on_demand, &on_demand.types & &on_demand.target.unblocked);
        let by_price =
            |one: &TypeIndex, other: &TypeIndex| supply.prices[*one].0.total_cmp(&supply.prices[*other].0);
        let Some(cheapest) = adequate.iter().min_by(by_price) else {
            return Some(Priced::Affordable(proposal));
        };
        let is_quoted = market.on_demand.contains_key(&on_demand.target.pool_types[cheapest].info.name);
        let ceiling = UsdPerHour(supply.prices[cheapest].0 * if is_quoted { 1.0 } else { MODELLED_MARGIN });

        let is_affordable = |at: &TypeIndex| spot.target.supply.prices[*at] <= ceiling;
        let affordable = Some(proposal.at).filter(is_affordable).or_else(|| {
            let (types, cost_of) = (holding(&spot, self.launchable(&spot)), self.cost_in(&spot.target));
            types.iter().filter(is_affordable).min_by(|one, other| cost_of(*one).total_cmp(&cost_of(*other)))
        });
        Some(match affordable {
            Some(at) => Priced::Affordable(NodeProposal { at, ceiling: Some(ceiling), ..proposal }),
            None => {
                let may_launch = self.launchable(&on_demand).contains(cheapest);
                Priced::TooDear(may_launch.then(|| NodeProposal {
                    option: on_demand.clone(),
                    at: cheapest,
                    ..proposal
                }))
            }
        })
    }

    /// The same pool and zone on demand, if the pool allows it and the pods do not care.
    fn on_demand_twin(
        &mut self,
        batch: &Batch<'a>,
        lead: ItemIndex,
        proposal: &NodeProposal,
    ) -> Option<Rc<LaunchOption>> {
        let (spot, topology) = (&proposal.option, &self.model.topology);
        let mut keys = proposal.takes.iter().flat_map(|(item, _)| &batch.items[*item].group.needs.keys);
        if !spot.target.is_spot() || keys.any(|key| topology.key_name(*key) == labels::CAPACITY_TYPE) {
            return None;
        }
        let options = self.options.suiting(&mut self.model, &batch.items[lead].group.needs);
        let twin = options.iter().find(|it| {
            it.target.supply.capacity_type == CapacityType::OnDemand
                && (it.target.pool, it.target.zone) == (spot.target.pool, spot.target.zone)
                && (&it.target.supply.custom, &it.domains) == (&spot.target.supply.custom, &spot.domains)
        });
        twin.cloned()
    }
}
