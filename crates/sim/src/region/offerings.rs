//! Sets of offerings, and how much capacity they have.

use std::collections::BTreeMap;

use spotlevel_core::model::{Arch, CapacityType, Offering, TypeName, ZoneName};

/// A set of offerings. Each `None` matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Offerings {
    pub zone: Option<ZoneName>,
    pub arch: Option<Arch>,
    pub instance_type: Option<TypeName>,
    pub capacity_type: Option<CapacityType>,
}

impl Offerings {
    pub fn spot() -> Self {
        Self { capacity_type: Some(CapacityType::Spot), ..Self::default() }
    }

    pub fn spot_in(zone: impl Into<ZoneName>) -> Self {
        Self { zone: Some(zone.into()), ..Self::spot() }
    }

    pub fn arch(self, arch: Arch) -> Self {
        Self { arch: Some(arch), ..self }
    }

    pub fn of_type(self, instance_type: impl Into<TypeName>) -> Self {
        Self { instance_type: Some(instance_type.into()), ..self }
    }

    pub fn contains(&self, offering: &Offering, arch: Arch) -> bool {
        self.zone.as_ref().is_none_or(|zone| *zone == offering.zone)
            && self.arch.is_none_or(|own| own == arch)
            && self.instance_type.as_ref().is_none_or(|name| *name == offering.instance_type)
            && self.capacity_type.is_none_or(|kind| kind == offering.capacity_type)
    }

    pub(super) fn single(&self) -> Option<Offering> {
        Some(Offering {
            zone: self.zone.clone()?,
            instance_type: self.instance_type.clone()?,
            capacity_type: self.capacity_type?,
        })
    }
}

#[derive(Default)]
pub struct Supply {
    /// How many instances of an offering can run at once. One that is absent is ample.
    pub(super) depths: BTreeMap<Offering, u32>,
    /// Caps that several offerings share.
    pub(super) vcpu_limits: Vec<(Offerings, u32)>,
}
