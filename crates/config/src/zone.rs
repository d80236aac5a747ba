//! What a zone's name says.

use spotlevel_core::model::RegionName;

/// `us-west-2` for `us-west-2b` and for `us-west-2-lax-1a`. `None` if it does not look like a zone's name.
pub fn region_of_zone(zone: &str) -> Option<RegionName> {
    let (area, rest) = zone.split_at(zone.find(|c: char| c.is_ascii_digit())?);
    let (number, suffix) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
    let shaped = area.find('-') == Some(2) && area.matches('-').count() >= 2 && area.ends_with('-');
    (shaped && (suffix.len() == 1 || suffix.starts_with('-'))).then(|| format!("{area}{number}").into())
}
