//! The NodeClaims of the Karpenter model where it is steered. Each passes through the daemon's own admission code.

use std::sync::Arc;

use itertools::Itertools;
use spotlevel_core::model::{
    CapacityError, Change, InstanceId, NodeClaim, ObjectKey, ObjectName, POOL_HASH_ANNOTATION, Requirement,
    labels,
};
use spotlevel_engine::steer::Admissions;

use super::{
    Rival,
    offerings::Choice,
    packing::Bin,
    state::{Machine, Phase},
};

/// No pool changes during a run.
const POOL_HASH: &str = "1";

pub struct Claims {
    admissions: Admissions,
    created: u64,
}

impl Rival {
    pub fn steered_by(self, admissions: Admissions) -> Self {
        Self { claims: Some(Claims { admissions, created: 0 }), ..self }
    }

    /// Keeps the choices that the claim allows once it has been admitted. `None` where the model is not steered.
    pub(super) fn create_claim(&mut self, bin: &mut Bin, must_save: bool) -> Option<ObjectName> {
        self.claims.as_ref()?;
        let mut claim = self.claim_for(bin, must_save)?;
        let claims = self.claims.as_mut()?;
        if let Some(narrowing) = claims.admissions.review(&claim, false) {
            narrowing.apply_to(&mut claim);
        }
        claims.created += 1;
        claim.name = format!("{}-{}", claim.pool, claims.created).into();
        (claim.uid, claim.created) = (claim.name.as_str().into(), self.clock.now());
        bin.choices.retain(|choice| claim.requirements.iter().all(|it| it.matches(&choice.labels)));
        let name = claim.name.clone();
        self.cluster.apply(Change::NodeClaim(name.clone(), Some(Arc::new(claim))));
        Some(name)
    }

    /// As in Karpenter, it lists a zone and a capacity type even where their offerings have just failed.
    fn claim_for(&self, bin: &Bin, must_save: bool) -> Option<NodeClaim> {
        let pool = &bin.choices.first()?.pool;
        let specs = bin.pods.iter().map(|pod| &pod.spec).unique_by(|spec| Arc::as_ptr(spec)).collect_vec();
        let is_spread =
            specs.iter().flat_map(|spec| &spec.spread).any(|rule| rule.topology_key == labels::ZONE);
        let suiting = self
            .offerings
            .all()
            .filter(|it| it.pool.name == pool.name && specs.iter().all(|spec| it.suits(spec)));
        let (suiting, chosen) = (suiting.collect_vec(), bin.choices.iter().collect_vec());
        let values = |key: &str, choices: &[&Arc<Choice>]| {
            Requirement::one_of(key, choices.iter().filter_map(|choice| choice.labels.get(key)))
        };
        Some(NodeClaim {
            pool: pool.name.clone(),
            annotations: [(POOL_HASH_ANNOTATION.to_owned(), POOL_HASH.to_owned())].into(),
            requirements: vec![
                values(labels::INSTANCE_TYPE, &chosen),
                values(labels::ARCH, &chosen),
                values(labels::ZONE, if is_spread { &chosen } else { &suiting }),
                values(labels::CAPACITY_TYPE, if must_save { &chosen } else { &suiting }),
            ],
            requests: bin.requested.clone(),
            has_termination_grace_period: pool.disruption.termination_grace_period.is_some(),
            ..NodeClaim::default()
        })
    }

    pub(super) fn delete_claim(&self, name: ObjectName, for_lack_of_capacity: bool) {
        if for_lack_of_capacity {
            let error =
                CapacityError { claim: name.clone(), message: "InsufficientInstanceCapacity".to_owned() };
            self.cluster
                .apply(Change::CapacityError(ObjectKey::new("default", name.clone()), Some(Arc::new(error))));
        }
        self.cluster.apply(Change::NodeClaim(name, None));
    }

    /// Has each machine's claim say how the machine stands.
    pub(super) fn update_claims(&self) {
        for (id, machine) in &self.machines {
            let Some(claim) = self.claim_of(machine) else { continue };
            let (initialized, deleting) =
                (machine.phase != Phase::Starting, machine.phase == Phase::Draining);
            let disrupting = self.karpenter.leaving().contains(id);
            let known = (&claim.node, claim.initialized, claim.deleting, claim.disrupting);
            if claim.launched.is_none() || known != (&machine.node, initialized, deleting, disrupting) {
                let updated = NodeClaim {
                    launched: Some(machine.choice.offering.clone()),
                    instance: Some(id.clone()),
                    node: machine.node.clone(),
                    initialized,
                    deleting,
                    disrupting,
                    ..NodeClaim::clone(&claim)
                };
                self.cluster.apply(Change::NodeClaim(claim.name.clone(), Some(Arc::new(updated))));
            }
        }
    }

    /// The serving machines whose claim has another hash than its pool.
    pub(super) fn drifted(&self) -> Vec<InstanceId> {
        let has_drifted = |machine: &Machine| {
            machine.phase == Phase::Serving
                && self
                    .claim_of(machine)
                    .is_some_and(|it| it.annotation(POOL_HASH_ANNOTATION) != Some(POOL_HASH))
        };
        self.machines.iter().filter(|(_, machine)| has_drifted(machine)).map(|(id, _)| id.clone()).collect()
    }

    fn claim_of(&self, machine: &Machine) -> Option<Arc<NodeClaim>> {
        let name = machine.claim.as_ref()?;
        self.cluster.inspect(|state| state.node_claims.get(name).cloned())
    }
}
