//! How far a group's permitted zones are behind its fullest, and how much of that no cause has explained yet.

use std::collections::BTreeMap;

use spotlevel_core::model::ZoneName;

use super::layout::Group;

/// A cause that explains less of the widest gap than this is not worth a finding.
const LEAST_PART: f64 = 0.1;

pub struct Gaps {
    pub fullest: ZoneName,
    /// In vCPUs, of the zones that are far enough behind to need an explanation.
    left: BTreeMap<ZoneName, f64>,
    pub widest: f64,
    /// Makes the parts of all the gaps add up to the widest, so that groups with more zones do not rank higher.
    scale: f64,
}

impl Gaps {
    pub fn new(group: &Group<'_>) -> Self {
        let (zones, fullest) = (&group.permitted, group.fullest());
        let gaps = zones.iter().map(|zone| (zone.clone(), group.vcpus_in(&fullest) - group.vcpus_in(zone)));
        let left: BTreeMap<_, f64> =
            gaps.filter(|(_, gap)| group.is_wide_gap(*gap)).map(|(zone, gap)| (zone, gap.into())).collect();
        let widest = left.values().copied().fold(0.0, f64::max);
        Self { fullest, widest, scale: widest / left.values().sum::<f64>().max(1.0), left }
    }

    pub fn zones(&self) -> Vec<ZoneName> {
        self.left.keys().cloned().collect()
    }

    pub fn has(&self, zone: &ZoneName) -> bool {
        self.left.contains_key(zone)
    }

    /// The zones with more than `vcpus` of their gap left.
    pub fn open_by(&self, vcpus: f64) -> Vec<ZoneName> {
        self.left.iter().filter(|(_, left)| **left > vcpus).map(|(zone, _)| zone.clone()).collect()
    }

    /// Explains at most `vcpus` of a zone's gap. Gives what that counts for in the ranking.
    pub fn take(&mut self, zone: &ZoneName, vcpus: f64) -> f64 {
        let Some(left) = self.left.get_mut(zone) else { return 0.0 };
        let taken = vcpus.clamp(0.0, *left);
        *left -= taken;
        taken * self.scale
    }

    pub fn take_all<'a>(&mut self, zones: impl IntoIterator<Item = &'a ZoneName>) -> f64 {
        zones.into_iter().map(|zone| self.take(zone, f64::INFINITY)).sum()
    }

    pub fn matters(&self, explained: f64) -> bool {
        explained > LEAST_PART * self.widest
    }
}
