//! The findings on the status page, in a real browser.

use std::sync::Arc;

use serde_json::json;
use spotlevel_engine::status::Status;

use super::{
    fixture::{assert_has_all, busy, serve},
    page::rendered,
};

#[test]
#[ignore = "needs Chromium"]
fn the_page_shows_each_finding_with_its_fix_as_text() {
    let diagnosis = json!({
        "groups": [],
        "findings": [{"cause": "pool-order", "message": "Pool <b>web</b> is first.", "fix": "kubectl <i>", "explainedVcpus": 32}],
        "exposed": [{"workload": "shop/db", "kind": "StatefulSet", "zone": "eu-south-1b", "share": 0.8, "pods": 5, "tied": true}],
        "unchecked": ["No pod was seen."],
    });
    let served =
        serve(Status { diagnosis: Some(Arc::new(serde_json::from_value(diagnosis).unwrap())), ..busy() });
    assert_has_all(
        &rendered(served.address),
        &[
            "pool-order",
            "explains 32 vCPUs of the gap",
            "Pool &lt;b&gt;web&lt;/b&gt; is first.",
            "<pre>kubectl &lt;i&gt;</pre>",
            "shop/db: 80% of its pods are in eu-south-1b",
            "No pod was seen.",
        ],
    );
}
