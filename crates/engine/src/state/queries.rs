//! One region's score queries of the last day.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spotlevel_core::model::{ProfileName, TypeName, duration};

use crate::cloud::ScoreQuery;

/// AWS counts distinct queries over this long.
const WINDOW: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct QueryLog {
    used: Vec<UsedQuery>,
    /// When AWS last refused a new query.
    refused: Option<Timestamp>,
    /// The region offers these, but will not score them.
    pub rejected_types: BTreeSet<TypeName>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct UsedQuery {
    profile: ProfileName,
    query: ScoreQuery,
    last_used: Timestamp,
}

impl QueryLog {
    pub fn expire(&mut self, now: Timestamp) {
        let is_recent = |moment: &mut Timestamp| {
            *moment = now.min(*moment);
            duration::between(*moment, now) < WINDOW
        };
        self.used.retain_mut(|used| is_recent(&mut used.last_used));
        self.refused.take_if(|refused| !is_recent(refused));
    }

    pub fn knows(&self, query: &ScoreQuery) -> bool {
        self.used.iter().any(|used| used.query == *query)
    }

    pub fn latest_for(&self, profile: &ProfileName) -> Option<&ScoreQuery> {
        let of_profile = self.used.iter().filter(|used| used.profile == *profile);
        of_profile.max_by_key(|used| used.last_used).map(|used| &used.query)
    }

    /// How many distinct ones count against the allowance.
    pub fn count(&self) -> usize {
        self.used.len()
    }

    pub fn is_refused(&self) -> bool {
        self.refused.is_some()
    }

    pub fn record_use(&mut self, profile: &ProfileName, query: &ScoreQuery, now: Timestamp) {
        self.used.retain(|used| used.query != *query);
        self.used.push(UsedQuery { profile: profile.clone(), query: query.clone(), last_used: now });
    }

    pub fn record_refusal(&mut self, now: Timestamp) {
        self.refused = Some(now);
    }

    pub fn merge(&mut self, stored: Self) {
        for used in stored.used {
            match self.used.iter_mut().find(|own| own.query == used.query) {
                Some(own) => own.last_used = own.last_used.max(used.last_used),
                None => self.used.push(used),
            }
        }
        self.refused = self.refused.max(stored.refused);
        self.rejected_types.extend(stored.rejected_types);
    }
}
