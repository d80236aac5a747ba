//! Amounts of CPU, memory and the rest, and Kubernetes' notation for them.

use std::{
    collections::BTreeMap,
    ops::{AddAssign, SubAssign},
};

use serde::{Deserialize, Serialize};

use super::ResourceName;

pub const MIB: i64 = 1 << 20;
pub const GIB: i64 = 1 << 30;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resources {
    pub cpu_millis: i64,
    pub memory_bytes: i64,
    pub ephemeral_bytes: i64,
    /// A pod's requests count 1 here.
    pub pods: i64,
    /// GPUs, huge pages and the like.
    pub extended: BTreeMap<ResourceName, i64>,
}

impl Resources {
    /// CPU is in millicores, and the rest in whole units.
    pub fn get(&self, name: &str) -> i64 {
        match name {
            "cpu" => self.cpu_millis,
            "memory" => self.memory_bytes,
            "ephemeral-storage" => self.ephemeral_bytes,
            "pods" => self.pods,
            _ => self.extended.get(name).copied().unwrap_or(0),
        }
    }

    pub fn set(&mut self, name: &str, amount: i64) {
        match name {
            "cpu" => self.cpu_millis = amount,
            "memory" => self.memory_bytes = amount,
            "ephemeral-storage" => self.ephemeral_bytes = amount,
            "pods" => self.pods = amount,
            _ => drop(self.extended.insert(name.into(), amount)),
        }
    }

    /// As in kube-scheduler, a resource that is not asked for cannot be short.
    pub fn fits_in(&self, room: &Self) -> bool {
        let fits = |asked: i64, free: i64| asked == 0 || asked <= free;
        fits(self.cpu_millis, room.cpu_millis)
            && fits(self.memory_bytes, room.memory_bytes)
            && fits(self.pods, room.pods)
            && fits(self.ephemeral_bytes, room.ephemeral_bytes)
            && self.extended.iter().all(|(name, asked)| fits(*asked, room.get(name.as_str())))
    }

    /// Replaces each amount with `combine(own, other's)`.
    pub fn merge(&mut self, other: &Self, combine: impl Fn(i64, i64) -> i64) {
        self.cpu_millis = combine(self.cpu_millis, other.cpu_millis);
        self.memory_bytes = combine(self.memory_bytes, other.memory_bytes);
        self.ephemeral_bytes = combine(self.ephemeral_bytes, other.ephemeral_bytes);
        self.pods = combine(self.pods, other.pods);
        for (name, amount) in &other.extended {
            let own = self.extended.entry(name.clone()).or_default();
            *own = combine(*own, *amount);
        }
    }
}

impl AddAssign<&Self> for Resources {
    fn add_assign(&mut self, other: &Self) {
        self.merge(other, i64::saturating_add);
    }
}

impl SubAssign<&Self> for Resources {
    fn sub_assign(&mut self, other: &Self) {
        self.merge(other, i64::saturating_sub);
    }
}

/// Reads a quantity such as `500m`, `1.5Gi` or `1e3` in the unit of [`Resources::get`], rounding up.
pub fn parse_quantity(resource: &str, text: &str) -> Result<i64, String> {
    scaled_quantity(text.trim(), if resource == "cpu" { 3 } else { 0 })
        .ok_or_else(|| format!("`{text}` is not a quantity of {resource}; write it like 2, 500m or 4Gi"))
}

fn scaled_quantity(text: &str, extra_decimals: i32) -> Option<i64> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let (number, suffix) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().position(|known| *known == suffix);
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().position(|known| *known == suffix);
    let (digits, exponent) = match (binary, decimal) {
        (Some(step), _) => (digits.checked_mul(1 << (10 * (step + 1)))?, 0),
        (_, Some(step)) => (digits, 3 * step as i32 - 9),
        _ => (digits, i32::from(suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?)),
    };
    let exponent = exponent + extra_decimals - i32::try_from(fraction.len()).ok()?;
    let scale = 10u128.checked_pow(exponent.unsigned_abs())?;
    let amount = if exponent >= 0 { digits.checked_mul(scale)? } else { digits.div_ceil(scale) };
    // Kubernetes caps a quantity in the same way.
    Some(i64::try_from(amount).unwrap_or(i64::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_read_as_kubernetes_reads_them() {
        for (resource, text, amount) in [
            ("cpu", "1", 1000),
            ("cpu", "0.1", 100),
            ("cpu", "250m", 250),
            ("cpu", "100u", 1),
            ("memory", "1.5Gi", 3 * GIB / 2),
            ("memory", "129e6", 129_000_000),
            ("memory", "1E", 1_000_000_000_000_000_000),
            ("memory", "1500m", 2),
        ] {
            assert_eq!(parse_quantity(resource, text), Ok(amount), "{text}");
        }
    }

    #[test]
    fn text_that_is_no_quantity_is_refused() {
        for text in ["", "Gi", "-1", "1GB", "1.2.3", "1e999"] {
            assert!(parse_quantity("memory", text).is_err(), "{text}");
        }
    }
}
