//! Profiles: the groups of types that AWS is asked to score.

use std::{collections::BTreeSet, sync::LazyLock};

use itertools::Itertools;
use serde::Deserialize;
use spotlevel_core::model::{Arch, InstanceType, ProfileName, TypeName};

use crate::yaml::parse_strict;

/// AWS gives a query of fewer types a low score, whatever the capacity.
pub const FEWEST_TYPES: usize = 3;
/// Nearly every pool scores top marks for one node, so the default is a real scale-up.
pub const DEFAULT_TARGET_VCPUS: u32 = 64;
/// EC2's own bounds.
const MOST_TYPES: usize = 1000;
pub const MOST_TARGET_VCPUS: u32 = 2_000_000_000;
const TYPES_PER_DERIVED_PROFILE: usize = 6;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "ProfileFile")]
pub struct Profile {
    pub name: ProfileName,
    pub arch: Arch,
    pub target_vcpus: u32,
    pub types: BTreeSet<TypeName>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ProfileFile {
    name: ProfileName,
    arch: Arch,
    target_vcpus: Option<u32>,
    types: BTreeSet<TypeName>,
}

impl TryFrom<ProfileFile> for Profile {
    type Error = String;

    fn try_from(ProfileFile { name, arch, target_vcpus, types }: ProfileFile) -> Result<Self, String> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if !(1..=63).contains(&name.as_str().len()) || !name.as_str().chars().all(is_plain) {
            return Err(format!(
                "{name:?} cannot name a profile; use 1 to 63 letters, digits, `-`, `_` or `.`"
            ));
        }
        if let Some(odd) =
            types.iter().find(|it| it.family() == it.as_str() || !it.as_str().chars().all(is_plain))
        {
            return Err(format!("{odd:?} is not an instance type; write one like m7g.xlarge"));
        }
        if types.len() > MOST_TYPES {
            return Err(format!(
                "profile {name} has {} types, and AWS takes at most {MOST_TYPES}",
                types.len()
            ));
        }
        check_variety(&types).map_err(|cause| format!("profile {name} has {cause}"))?;
        let target_vcpus = check_target(target_vcpus.unwrap_or(DEFAULT_TARGET_VCPUS))?;
        Ok(Self { name, arch, target_vcpus, types })
    }
}

pub fn check_target(vcpus: u32) -> Result<u32, String> {
    match vcpus {
        1..=MOST_TARGET_VCPUS => Ok(vcpus),
        _ => Err(format!("targetVcpus must be from 1 to {MOST_TARGET_VCPUS}")),
    }
}

pub fn check_variety(types: &BTreeSet<TypeName>) -> Result<(), String> {
    match variety(types) {
        FEWEST_TYPES.. => Ok(()),
        few => Err(format!(
            "only {few} of the {FEWEST_TYPES} really different types that AWS needs for a true score; add others \
             (m6g and m6gd count as one)"
        )),
    }
}

/// The family without its local disk: `m6g` for `m6gd.xlarge`.
pub fn base_family(name: &TypeName) -> String {
    let (category, rest) = name.family().split_at(name.category().len());
    format!("{category}{}", rest.replace('d', ""))
}

/// How many types AWS sees in these: it discounts those that differ only by a local disk.
fn variety<'a>(types: impl IntoIterator<Item = &'a TypeName>) -> usize {
    types.into_iter().map(|name| (base_family(name), &name.as_str()[name.family().len()..])).unique().count()
}

/// The architectures alternate, so that a small allowance of queries still covers both.
pub fn built_in() -> &'static [Profile] {
    static PROFILES: LazyLock<Vec<Profile>> = LazyLock::new(|| {
        [
            include_str!("../profiles/arm64-general.yaml"),
            include_str!("../profiles/amd64-general.yaml"),
            include_str!("../profiles/arm64-compute.yaml"),
            include_str!("../profiles/amd64-compute.yaml"),
            include_str!("../profiles/arm64-memory.yaml"),
            include_str!("../profiles/amd64-memory.yaml"),
        ]
        .map(|text| parse_strict("a built-in profile", text).expect("the built-in profiles are valid"))
        .into()
    });
    &PROFILES
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Shape {
    General,
    Compute,
    Memory,
    /// Accelerated or bare metal.
    Special,
}

impl Shape {
    const NAMED: [(Self, &'static str); 4] = [
        (Self::General, "general"),
        (Self::Compute, "compute"),
        (Self::Memory, "memory"),
        (Self::Special, "special"),
    ];

    fn of(it: &InstanceType) -> Self {
        match it.memory_mib / u64::from(it.vcpus.max(1)) {
            _ if !it.is_ordinary() => Self::Special,
            ..3072 => Self::Compute,
            3072..6144 => Self::General,
            6144.. => Self::Memory,
        }
    }
}

/// Lower for the types that clusters mostly run on: the main lines, of recent years, at 4 or 8 vCPUs.
pub fn oddness(it: &InstanceType) -> (bool, bool, bool, u32) {
    let mainline = matches!(it.name.category(), "c" | "m" | "r") && it.name.generation() >= Some(5);
    (!it.is_ordinary(), it.burstable, !mainline, it.vcpus.abs_diff(it.vcpus.clamp(4, 8)))
}

/// The first `count`, taking one of every family before a second of any.
pub fn across_families<'a>(
    ranked: impl Iterator<Item = &'a InstanceType>,
    count: usize,
) -> Vec<&'a InstanceType> {
    let mut families = BTreeSet::new();
    let (firsts, others): (Vec<_>, Vec<_>) = ranked.partition(|it| families.insert(base_family(&it.name)));
    firsts.into_iter().chain(others).take(count).collect()
}

/// At most one profile for each architecture and shape, however many pools gave the types.
pub fn derive(allowed: &[&InstanceType], target_vcpus: u32) -> Vec<Profile> {
    let mut profiles = Vec::new();
    for ((shape, label), &arch) in Shape::NAMED.into_iter().cartesian_product(Arch::ALL) {
        let of_shape = allowed.iter().copied().filter(|it| it.arch == arch && Shape::of(it) == shape);
        let ranked = of_shape.sorted_by_cached_key(|it| (oddness(it), it.name.family().len(), it.vcpus));
        let types: BTreeSet<_> = across_families(ranked, TYPES_PER_DERIVED_PROFILE)
            .into_iter()
            .map(|it| it.name.clone())
            .collect();
        if !types.is_empty() {
            profiles.push(Profile { name: format!("{arch}-{label}").into(), arch, target_vcpus, types });
        }
    }
    // A pool of one compute, one general and one memory type is best scored as it stands.
    for &arch in Arch::ALL {
        let is_thin = |it: &Profile| it.arch == arch && variety(&it.types) < FEWEST_TYPES;
        if profiles.iter().filter(|it| is_thin(it)).count() > 1 {
            let types = profiles.extract_if(.., |it| is_thin(it)).flat_map(|it| it.types).collect();
            profiles.push(Profile { name: format!("{arch}-mixed").into(), arch, target_vcpus, types });
        }
    }
    profiles
}

impl Profile {
    /// Adds the most similar of `offered` until there are enough types to score.
    pub fn widen(&mut self, offered: &[&InstanceType]) {
        let Some(model) = offered.iter().find(|it| self.types.contains(&it.name)) else { return };
        if variety(&self.types) >= FEWEST_TYPES {
            return;
        }
        let distance = |it: &&&InstanceType| {
            (Shape::of(it) != Shape::of(model), it.vcpus.abs_diff(model.vcpus), oddness(it))
        };
        for similar in offered.iter().filter(|it| it.arch == self.arch).sorted_by_cached_key(distance) {
            let before = variety(&self.types);
            if before >= FEWEST_TYPES {
                break;
            }
            if variety(self.types.iter().chain([&similar.name])) > before {
                self.types.insert(similar.name.clone());
            }
        }
    }
}
