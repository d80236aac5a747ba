//! How much work a vCPU of each instance family does.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{InstanceType, Labels, TypeName};

/// A node's work per vCPU in percent, so that `Gt` and `Lt` can select on it, or `unmeasured`.
pub const WORK_LABEL: &str = "spotlevel/work-per-vcpu";

/// Few benchmarks scale evenly with size, so families are compared at the size nearest to this.
const COMPARED_VCPUS: u32 = 4;

/// How far apart repeated results may be.
const AGREEMENT: f64 = 0.05;

/// How much each benchmark kernel counts for a pool. Empty means all alike.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkMix(pub BTreeMap<String, f64>);

impl WorkMix {
    /// Reads the pool annotation `spotlevel/work-mix`, as in `json=3, compression`. A bare name counts once.
    pub fn parse(text: &str) -> Result<Self, String> {
        const FORM: &str = "write it like `json=3, compression=1`";
        let mut shares = BTreeMap::new();
        for part in text.split(',').map(str::trim).filter(|part| !part.is_empty()) {
            let (name, share) = part.split_once('=').unwrap_or((part, "1"));
            let name = name.trim().to_ascii_lowercase().replace('_', "-");
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
                return Err(format!("`{part}` does not name a benchmark; {FORM}"));
            }
            let share = share.trim().parse::<f64>().ok().filter(|share| (0.0..=1e6).contains(share));
            let share = share.ok_or_else(|| format!("`{part}` needs a share from 0 to 1000000; {FORM}"))?;
            if shares.insert(name, share).is_some() {
                return Err(format!("`{part}` names a benchmark again; give each one once"));
            }
        }
        shares.retain(|_, share| *share > 0.0);
        if shares.is_empty() {
            return Err(format!("`{text}` gives no benchmark a share; {FORM}"));
        }
        Ok(Self(shares))
    }
}

/// Positive scores by the name of their benchmark.
pub type Scores = BTreeMap<String, f64>;

/// What one instance type did for each of its vCPUs, with all of them busy.
#[derive(Clone, Debug, PartialEq)]
pub struct Measurement {
    pub instance_type: TypeName,
    pub vcpus: u32,
    pub per_vcpu: Scores,
}

impl Measurement {
    /// Whether two runs' overall scores are close enough for both to be trusted.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let score = |it: &Self| geometric_mean(it.per_vcpu.values().map(|score| (*score, 1.0)));
        score(self)
            .zip(score(other))
            .is_some_and(|(own, other)| own.max(other) <= own.min(other) * (1.0 + AGREEMENT))
    }
}

/// Scores of all families on one scale: the suite's, or that of a table that the user brought.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Performance {
    imported: bool,
    families: BTreeMap<String, Scores>,
    /// The mean of the measured families. It stands in for the others, which it neither favours nor shuns.
    typical: Scores,
}

/// Work per vCPU, where the reference machine does 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WorkRate {
    pub per_vcpu: f64,
    pub measured: bool,
}

impl Performance {
    /// From results of the current suite, already divided by its reference.
    pub fn from_suite(measurements: impl IntoIterator<Item = Measurement>) -> Self {
        Self::new(false, by_family(measurements))
    }

    /// From scores in any units. Each benchmark is scaled so that the families that ran all of them average 1,
    /// since its own mean would make a benchmark that only fast families ran count against them.
    /// `None` if no family ran all of them.
    pub fn from_table(measurements: impl IntoIterator<Item = Measurement>) -> Option<Self> {
        let mut families = by_family(measurements);
        let benchmarks = families.values().flat_map(Scores::keys).unique().count();
        let reference = mean_scores(families.values().filter(|scores| scores.len() == benchmarks));
        for (name, score) in families.values_mut().flatten() {
            *score /= reference.get(name)?;
        }
        Some(Self::new(true, families))
    }

    /// Each family's work per vCPU, taken as it is.
    pub fn from_rates<'a>(rates: impl IntoIterator<Item = (&'a str, f64)>) -> Self {
        let family = |(name, rate): (&str, f64)| (name.to_owned(), Scores::from([("score".into(), rate)]));
        Self::new(true, rates.into_iter().map(family).collect())
    }

    fn new(imported: bool, families: BTreeMap<String, Scores>) -> Self {
        Self { imported, typical: mean_scores(families.values()), families }
    }

    /// Adds the suite's results for families that have none. A table takes none: they are on another scale.
    pub fn with_learned(&self, learned: impl IntoIterator<Item = Measurement>) -> Self {
        if self.imported {
            return self.clone();
        }
        Self::new(false, by_family(learned).into_iter().chain(self.families.clone()).collect())
    }

    pub fn is_imported(&self) -> bool {
        self.imported
    }

    pub fn has_measured(&self, instance_type: &TypeName) -> bool {
        self.families.contains_key(instance_type.family())
    }

    /// The names that some family has a score for.
    pub fn benchmarks(&self) -> impl Iterator<Item = &str> {
        self.typical.keys().map(String::as_str)
    }

    pub fn of(&self, instance_type: &InstanceType, mix: &WorkMix) -> WorkRate {
        match self.families.get(instance_type.name.family()).and_then(|scores| self.rate(scores, mix)) {
            Some(per_vcpu) => WorkRate { per_vcpu, measured: true },
            None => WorkRate { per_vcpu: self.typical(mix), measured: false },
        }
    }

    /// The work per vCPU of an unmeasured family.
    pub fn typical(&self, mix: &WorkMix) -> f64 {
        self.rate(&self.typical, mix).unwrap_or(1.0)
    }

    fn rate(&self, scores: &Scores, mix: &WorkMix) -> Option<f64> {
        // A mix that names nothing on this scale says nothing about it.
        let mixed = mix.0.keys().any(|name| self.typical.contains_key(name));
        let share = |name: &String| if mixed { mix.0.get(name).copied() } else { Some(1.0) };
        geometric_mean(scores.iter().filter_map(|(name, score)| Some((*score, share(name)?))))
    }

    /// The labels that tell workloads how fast a node is.
    pub fn node_labels(&self, instance_type: &InstanceType, mix: &WorkMix) -> Labels {
        let value = match self.of(instance_type, mix) {
            WorkRate { per_vcpu, measured: true } => format!("{:.0}", per_vcpu * 100.0),
            WorkRate { measured: false, .. } => "unmeasured".to_owned(),
        };
        Labels::from([(WORK_LABEL.to_owned(), value)])
    }
}

/// The lower, the better a size speaks for its family.
pub fn distance_from_compared_size(vcpus: u32) -> u32 {
    vcpus.max(COMPARED_VCPUS).saturating_mul(100) / vcpus.clamp(1, COMPARED_VCPUS)
}

fn by_family(measurements: impl IntoIterator<Item = Measurement>) -> BTreeMap<String, Scores> {
    let mut samples: BTreeMap<(String, String), Vec<(u32, f64)>> = BTreeMap::new();
    for Measurement { instance_type, vcpus, per_vcpu } in measurements {
        for (name, score) in per_vcpu {
            samples.entry((instance_type.family().to_owned(), name)).or_default().push((vcpus, score));
        }
    }
    let mut families: BTreeMap<String, Scores> = BTreeMap::new();
    for ((family, name), sizes) in samples {
        let nearest = sizes.into_iter().min_set_by_key(|(vcpus, _)| distance_from_compared_size(*vcpus));
        let score = geometric_mean(nearest.into_iter().map(|(_, score)| (score, 1.0)));
        families.entry(family).or_default().extend(score.map(|score| (name, score)));
    }
    families
}

fn mean_scores<'a>(families: impl Iterator<Item = &'a Scores>) -> Scores {
    let mut samples: BTreeMap<&String, Vec<(f64, f64)>> = BTreeMap::new();
    for (name, score) in families.flatten() {
        samples.entry(name).or_default().push((*score, 1.0));
    }
    samples.into_iter().filter_map(|(name, scores)| Some((name.clone(), geometric_mean(scores)?))).collect()
}

/// Of values, each with its share.
fn geometric_mean(values: impl IntoIterator<Item = (f64, f64)>) -> Option<f64> {
    let add = |(logs, shares), (value, share): (f64, f64)| (logs + value.ln() * share, shares + share);
    let (logs, shares) = values.into_iter().fold((0.0, 0.0), add);
    (shares > 0.0).then(|| (logs / shares).exp())
}
