//! A pool: which nodes may be launched, how many, and when they may be removed.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;
use jiff::Timestamp;
use regex_lite::Regex;

use super::{
    CapacityType, Catalogue, EFA, GroupName, ImageFamily, InstanceType, Labels, NodeClass, Offering,
    Operator, Overlay, POD_ENI, Pod, PoolName, Requirement, ResourceName, Resources, Taint, TypeName,
    WorkMix, Zone, ZoneName,
    labels::{self, Origin},
};
use crate::named_enum;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pool {
    pub name: PoolName,
    /// Karpenter's `weight`. Higher goes first.
    pub priority: u32,
    /// Keys are [`labels::canonical`]. A pool that names no capacity type is on-demand.
    pub requirements: Vec<Requirement>,
    /// A type's name must pass them all.
    pub type_patterns: Vec<TypePattern>,
    /// How many distinct values of a label a launch must offer.
    pub min_values: BTreeMap<String, usize>,
    pub labels: Labels,
    pub annotations: Labels,
    /// Nodes also get their type labels under `eks.amazonaws.com/`.
    pub auto_mode_labels: bool,
    pub taints: Vec<Taint>,
    pub startup_taints: Vec<Taint>,
    /// Caps on total capacity, in the units of [`super::Resources::get`].
    pub limits: BTreeMap<ResourceName, i64>,
    /// Kept even when empty.
    pub min_nodes: u32,
    pub max_nodes: Option<u32>,
    /// Holds the kubelet settings too. Without one, a pool can be planned and probed but not launched.
    pub class: Option<Arc<NodeClass>>,
    pub disruption: Disruption,
    pub balance_group: Option<GroupName>,
    pub work_mix: WorkMix,
    /// Speed is worth paying for, even where it saves nothing.
    pub wants_fast_cores: bool,
    /// Those that can cover its nodes, the one that prevails last.
    pub overlays: Vec<Overlay>,
    /// Its own and its class's. With any, a pool can be observed and probed but not launched.
    pub refused_fields: Vec<RefusedField>,
    /// From [`labels::CPU_LIMIT_ANNOTATION`].
    pub own_cpu_limit: Option<i64>,
    /// It was read from the cluster and not taken over, so the provisioner leaves it to Karpenter.
    pub observed_only: bool,
    /// Where Karpenter reports subnets for a pool that it launches for.
    pub subnet_zones: Option<BTreeSet<ZoneName>>,
}

/// A field that spotlevel cannot honour, and without which a node would not be what its file asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefusedField {
    pub path: String,
    /// What would go wrong, and the fix.
    pub note: String,
}

/// A regular expression that the names of types must match somewhere, or must not.
#[derive(Clone, Debug)]
pub struct TypePattern {
    regex: Regex,
    allows: bool,
}

impl TypePattern {
    pub fn new(text: &str, allows: bool) -> Result<Self, String> {
        let regex =
            Regex::new(text).map_err(|error| format!("`{text}` is not a regular expression: {error}"))?;
        Ok(Self { regex, allows })
    }

    pub fn permits(&self, name: &TypeName) -> bool {
        self.regex.is_match(name.as_str()) == self.allows
    }
}

impl PartialEq for TypePattern {
    fn eq(&self, other: &Self) -> bool {
        (self.regex.as_str(), self.allows) == (other.regex.as_str(), other.allows)
    }
}

impl fmt::Display for TypePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", if self.allows { "allow" } else { "deny" }, self.regex)
    }
}

named_enum! {
    pub enum Consolidation {
        WhenEmpty = "WhenEmpty",
        WhenEmptyOrUnderutilized = "WhenEmptyOrUnderutilized",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Disruption {
    pub consolidation: Consolidation,
    /// How long a node's pods must have stayed the same. `None` is never.
    pub consolidate_after: Option<Duration>,
    pub expire_after: Option<Duration>,
    /// After this long, a drain deletes the pods that it could not evict.
    pub termination_grace_period: Option<Duration>,
    pub budgets: Vec<Budget>,
    /// As cluster-autoscaler does, optional removals leave the pods that have local storage.
    pub spares_local_storage: bool,
}

/// Karpenter's defaults.
impl Default for Disruption {
    fn default() -> Self {
        Self {
            consolidation: Consolidation::WhenEmptyOrUnderutilized,
            consolidate_after: Some(Duration::ZERO),
            expire_after: Some(Duration::from_secs(720 * 3600)),
            termination_grace_period: None,
            budgets: vec![Budget { nodes: Allowance::Percent(10), reasons: BTreeSet::new(), window: None }],
            spares_local_storage: false,
        }
    }
}

named_enum! {
    pub enum BudgetReason {
        Empty = "Empty",
        Underutilized = "Underutilized",
        Drifted = "Drifted",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allowance {
    Nodes(u32),
    Percent(u32),
}

/// How many of a pool's nodes may be leaving at once.
#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    pub nodes: Allowance,
    /// Empty means every reason.
    pub reasons: BTreeSet<BudgetReason>,
    /// `None` is always.
    pub window: Option<Window>,
}

/// Open for `duration` after each firing of a UTC schedule.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    pub schedule: croner::Cron,
    pub duration: Duration,
}

impl Window {
    pub fn is_open(&self, now: Timestamp) -> bool {
        chrono::DateTime::from_timestamp((now - self.duration).as_second(), 0)
            .and_then(|earliest| self.schedule.find_next_occurrence(&earliest, false).ok())
            .is_some_and(|firing| firing.timestamp() <= now.as_second())
    }
}

impl Disruption {
    /// Why no optional removal evicts a pod that another pool's would.
    pub fn spares(&self, pod: &Pod) -> Option<&'static str> {
        (self.spares_local_storage && pod.spec.has_local_storage).then_some("has local storage")
    }

    /// The smallest budget in force for a pool of `nodes`.
    pub fn allowed(&self, reason: BudgetReason, nodes: u32, now: Timestamp) -> u32 {
        self.budgets
            .iter()
            .filter(|budget| budget.reasons.is_empty() || budget.reasons.contains(&reason))
            .filter(|budget| budget.window.as_ref().is_none_or(|window| window.is_open(now)))
            .map(|budget| match budget.nodes {
                Allowance::Nodes(count) => count,
                Allowance::Percent(percent) => nodes.saturating_mul(percent).div_ceil(100),
            })
            .min()
            .unwrap_or(u32::MAX)
    }
}

/// Nodes with the same lasting taints are balanced together.
pub fn group_of(taints: &[Taint]) -> GroupName {
    let name = taints.iter().filter(|taint| taint.is_lasting()).sorted().join(",");
    if name.is_empty() { "default".into() } else { name.into() }
}

impl Pool {
    pub fn group(&self) -> GroupName {
        self.balance_group.clone().unwrap_or_else(|| group_of(&self.taints))
    }

    /// Orders pools that would serve equally well. Whatever else tells two apart comes before their names.
    pub fn tie_breaker(&self) -> impl Ord {
        (&self.requirements, &self.limits, self.max_nodes, &self.name)
    }

    /// Names every refused field, with its fix.
    pub fn field_refusal(&self) -> Option<String> {
        let each = |it: &RefusedField| format!("{} is not honoured: {}", it.path, it.note);
        (!self.refused_fields.is_empty()).then(|| self.refused_fields.iter().map(each).join("; and "))
    }

    pub fn requirements_on(&self, origin: Origin) -> impl Iterator<Item = &Requirement> {
        self.requirements.iter().filter(move |requirement| labels::origin(&requirement.key) == origin)
    }

    pub fn permits_type(&self, instance_type: &InstanceType) -> bool {
        let labels = labels::of_type(instance_type);
        self.requirements_on(Origin::Type).all(|requirement| requirement.matches(&labels))
            && self.type_patterns.iter().all(|pattern| pattern.permits(&instance_type.name))
    }

    pub fn types<'a>(&'a self, catalogue: &'a Catalogue) -> impl Iterator<Item = &'a Arc<InstanceType>> {
        catalogue.types.values().filter(|it| self.permits_type(it) && self.can_boot(it))
    }

    pub fn can_boot(&self, it: &InstanceType) -> bool {
        self.class.as_ref().map_or(&ImageFamily::Al2023, |class| &class.family).boots_on(it)
    }

    /// What a node is charged to the limits. An overlay counts wherever the type alone does not rule it out.
    pub fn capacity(&self, it: &InstanceType) -> Resources {
        let mut capacity = self.class.clone().unwrap_or_default().capacity(it);
        for overlay in &self.overlays {
            let labels = labels::of_type(it);
            if overlay.nodes.0.iter().all(|it| labels::origin(&it.key) != Origin::Type || it.matches(&labels))
            {
                capacity.extended.extend(overlay.capacity.clone());
            }
        }
        if self.limits.contains_key(EFA) {
            capacity.set(EFA, it.efa_interfaces.into());
        }
        if self.limits.contains_key(POD_ENI) {
            capacity.set(POD_ENI, it.pod_enis().into());
        }
        capacity
    }

    /// By the requirements and the subnets that Karpenter reports. A look-up of subnets, and offerings, can narrow it further.
    pub fn zones<'a>(&'a self, catalogue: &'a Catalogue) -> impl Iterator<Item = &'a Zone> {
        let has_subnet = |zone: &&Zone| self.subnet_zones.as_ref().is_none_or(|it| it.contains(&zone.name));
        self.required_zones(catalogue).filter(has_subnet)
    }

    /// By the requirements alone.
    pub fn required_zones<'a>(&'a self, catalogue: &'a Catalogue) -> impl Iterator<Item = &'a Zone> {
        catalogue.zones.values().filter(|zone| {
            let labels = labels::of_zone(&catalogue.region, zone);
            let named = self
                .requirements_on(Origin::Zone)
                .any(|it| it.key != labels::REGION && matches!(it.operator, Operator::In(_)));
            (named || !zone.local) && self.requirements_on(Origin::Zone).all(|it| it.matches(&labels))
        })
    }

    /// Spot first.
    pub fn capacity_types(&self) -> Vec<CapacityType> {
        if self.requirements_on(Origin::CapacityType).chain(self.eks_capacity_requirements()).next().is_none()
        {
            return vec![CapacityType::OnDemand];
        }
        let allowed = |kind: &CapacityType| {
            self.requirements_on(Origin::CapacityType).all(|it| it.allows(Some(kind.as_str())))
                && self.eks_capacity_requirements().all(|it| it.allows(Some(kind.eks_name())))
        };
        CapacityType::ALL.iter().copied().filter(allowed).collect()
    }

    fn eks_capacity_requirements(&self) -> impl Iterator<Item = &Requirement> {
        let all = self.requirements.iter();
        all.filter(|it| it.key == labels::EKS_CAPACITY_TYPE && it.operator != Operator::DoesNotExist)
    }

    /// The labels that a launch of `offering` fixes. A planned node adds values for the pool's custom requirements.
    pub fn node_labels(&self, catalogue: &Catalogue, offering: &Offering) -> Labels {
        let mut all = self.labels.clone();
        if let Some(instance_type) = catalogue.types.get(&offering.instance_type) {
            for (key, value) in labels::of_type(instance_type) {
                if self.auto_mode_labels {
                    all.extend(labels::auto_mode_spelling(&key).map(|spelling| (spelling, value.clone())));
                }
                all.insert(key, value);
            }
        }
        if let Some(zone) = catalogue.zones.get(&offering.zone) {
            all.extend(labels::of_zone(&catalogue.region, zone));
        }
        for (legacy, current) in labels::LEGACY_KEYS {
            all.extend(all.get(current).cloned().map(|value| (legacy.to_owned(), value)));
        }
        all.insert(labels::CAPACITY_TYPE.to_owned(), offering.capacity_type.to_string());
        // A pool that mentions this label cannot choose its value, or a pod that asks for on-demand could get Spot.
        if all.contains_key(labels::EKS_CAPACITY_TYPE) || self.eks_capacity_requirements().next().is_some() {
            all.insert(labels::EKS_CAPACITY_TYPE.to_owned(), offering.capacity_type.eks_name().to_owned());
        }
        all.extend(labels::KARPENTER_MARKS.map(|key| (key.to_owned(), "true".to_owned())));
        all.insert(labels::POOL.to_owned(), self.name.to_string());
        all.insert(labels::KARPENTER_POOL.to_owned(), self.name.to_string());
        all.extend(
            self.class.as_ref().map(|class| (labels::KARPENTER_CLASS.to_owned(), class.name.to_string())),
        );
        all
    }
}
