//! A launch offers as many values as its pool asks for, or does not happen.

use serde_json::{Value, json};

use super::{Folder, assert_has, text_of};
use crate::support::process::finish;

fn plan(text: String) -> Value {
    finish(Folder::new().command_on("plan", text).args(["--region", "us-west-2", "-o", "json"])).json()
}

#[test]
fn a_launch_offers_as_many_types_as_are_asked_for_or_is_refused() {
    let text = text_of("cases/minvalues-types-50.yaml");
    let offered = plan(text.replace("minValues: 50", "minValues: 40"));
    assert_eq!(offered["nodes"][0]["alternativeTypes"].as_array().unwrap().len(), 39);
    let refused = plan(text);
    assert_eq!(refused["nodes"], json!([]));
    assert_has(refused["unschedulable"].to_string(), &["needs 50 values of", "lower minValues"]);
}

#[test]
fn values_that_no_one_launch_can_offer_keep_the_pod_waiting_with_the_reason() {
    let text = text_of("cases/minvalues-types-50.yaml").replace("minValues: 50", "minValues: 3");
    let report = plan(text.replace("node.kubernetes.io/instance-type", "karpenter.k8s.aws/instance-cpu"));
    assert_eq!(report["nodes"], json!([]));
    assert_has(report["unschedulable"].to_string(), &["3 values of", "one zone, architecture and size"]);
    assert_has(report["warnings"].to_string(), &["launches nothing", "at most 1"]);
}
