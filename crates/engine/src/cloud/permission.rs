//! What a harmless call showed about one permission.

use serde::Serialize;
use spotlevel_core::named_enum;

named_enum! {
    /// From best to worst.
    pub enum Verdict {
        Allowed = "allowed",
        /// No call that changes nothing can settle it.
        Unproven = "unproven",
        /// Not denied, but the call did not work: a selector that matches nothing, say.
        Failed = "failed",
        Missing = "missing",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub permission: String,
    pub needed_for: &'static str,
    /// Without one that is not, the daemon still does its job.
    pub required: bool,
    pub verdict: Verdict,
    pub detail: Option<String>,
}
