//! The format of the learned state.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use spotlevel_core::{estimate::Estimator, model::RegionName};

use super::{BenchmarkLog, Ledger, QueryLog};

/// Raised by any change that an older spotlevel would misread, or that would lose what it can use.
pub const VERSION: u64 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Document {
    pub spend: Ledger,
    /// Where the next two fields are from. If it is not given, they are from the reader's own region.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<RegionName>,
    #[serde(default)]
    pub score_queries: QueryLog,
    #[serde(default)]
    pub evidence: Estimator,
    #[serde(default)]
    pub benchmarks: BenchmarkLog,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub other_regions: BTreeMap<RegionName, RegionState>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RegionState {
    pub score_queries: QueryLog,
    pub evidence: Estimator,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unreadable {
    Damaged(String),
    Newer(u64),
}

impl Document {
    pub fn parse(bytes: &[u8]) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Header {
            version: std::num::NonZeroU64,
        }
        let damaged = |error: serde_json::Error| Unreadable::Damaged(error.to_string());
        let version = serde_json::from_slice::<Header>(bytes).map_err(damaged)?.version.get();
        if version > VERSION {
            return Err(Unreadable::Newer(version));
        }
        let document: Self = serde_json::from_slice(bytes).map_err(damaged)?;
        if document.is_sound() {
            Ok(document)
        } else {
            Err(Unreadable::Damaged("it holds an amount that is out of range".to_owned()))
        }
    }

    pub fn to_json(&self) -> String {
        #[derive(Serialize)]
        struct Versioned<'a> {
            version: u64,
            #[serde(flatten)]
            document: &'a Document,
        }
        serde_json::to_string(&Versioned { version: VERSION, document: self })
            .expect("plain data always serialises")
    }

    fn is_sound(&self) -> bool {
        self.spend.is_sound()
            && self.evidence.is_sound()
            && self.other_regions.values().all(|it| it.evidence.is_sound())
    }
}
