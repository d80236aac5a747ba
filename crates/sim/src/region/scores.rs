//! Placement scores, derived from the truth with a lag and with noise. AWS does not publish its formula, so this one is a model.

use std::{collections::BTreeMap, time::Duration};

use rand::{RngExt, SeedableRng};
use spotlevel_core::{
    Random,
    model::{Offering, Zone, ZoneId},
};
use spotlevel_engine::cloud::{CloudError, CloudResult, ScoreQuery};

use super::{CloudOp, Region, SimRegion};

const DAY: Duration = Duration::from_secs(24 * 3600);
/// AWS gives a query of fewer types a low score, whatever the capacity.
const FEWEST_TYPES: usize = 3;

impl Region {
    pub(super) fn scores(&mut self, query: &ScoreQuery) -> CloudResult<BTreeMap<ZoneId, u8>> {
        let invalid = query.types.iter().find(|name| {
            self.settings.unscorable_types.contains(*name) || !self.market.catalogue.types.contains_key(*name)
        });
        if let Some(name) = invalid {
            let message = format!("The instance type {name} is not valid");
            return Err(CloudError::new(CloudOp::Scores.action(), "InvalidParameterValue", message));
        }
        if !self.score_queries.contains_key(query) {
            let now = self.agenda.now;
            let today = self.score_queries.values().filter(|first| now < **first + DAY).count();
            if today >= self.settings.score_query_limit {
                return Err(CloudOp::Scores.error("MaxConfigLimitExceeded"));
            }
            self.score_queries.insert(query.clone(), now);
        }
        let catalogue = self.market.catalogue.clone();
        // Noise depends on the seed and the hour alone, so every policy meets the same.
        let hour = self.agenda.now.as_second().unsigned_abs() / 3600;
        let mut random = Random::seed_from_u64(self.seed.rotate_left(32) ^ hour);
        let zones = catalogue.zones.values().filter(|zone| !zone.local);
        Ok(zones
            .filter_map(|zone| {
                let most = self.settings.score_noise;
                let (up, down) = (random.random_range(0..=most), random.random_range(0..=most));
                let fixed = self.settings.fixed_scores.get(&zone.id).copied();
                let noisy = |score: u8| (score + up).saturating_sub(down).clamp(1, 10);
                Some((zone.id.clone(), fixed.unwrap_or_else(|| self.lagging_score(query, zone).map(noisy))?))
            })
            .collect())
    }

    /// The newest true score that is as old as the lag, or else the first.
    fn lagging_score(&mut self, query: &ScoreQuery, zone: &Zone) -> Option<u8> {
        let (now, score) = (self.agenda.now, self.true_score(query, zone)?);
        let past = self.true_scores.entry((query.clone(), zone.id.clone())).or_default();
        past.push_back((now, score));
        while past.get(1).is_some_and(|(at, _)| *at + self.settings.score_lag <= now) {
            past.pop_front();
        }
        past.front().map(|(_, score)| *score)
    }

    /// From 1 to 9, by how much of the target each of the types could deliver by itself.
    fn true_score(&self, query: &ScoreQuery, zone: &Zone) -> Option<u8> {
        let share = |name| {
            let offering = Offering::spot(&zone.name, name);
            let it = self.offered(&offering)?;
            let vcpus = f64::from(self.room(&offering, it)) * f64::from(it.vcpus);
            Some((vcpus / f64::from(query.target_vcpus.max(1))).min(1.0))
        };
        let shares: Vec<f64> = query.types.iter().filter_map(share).collect();
        let range = if query.types.len() < FEWEST_TYPES { 2.0 } else { 8.0 };
        let mean = shares.iter().sum::<f64>() / shares.len() as f64;
        (!shares.is_empty()).then(|| 1 + (range * mean).round() as u8)
    }
}

impl SimRegion {
    /// The distinct queries that were ever answered.
    pub fn score_queries(&self) -> Vec<ScoreQuery> {
        self.0.look(|region| region.score_queries.keys().cloned().collect())
    }
}
