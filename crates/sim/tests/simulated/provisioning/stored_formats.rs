//! Version 1 of the ConfigMaps that outlive an upgrade. The intents' sample is beside their private format.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use spotlevel_core::model::Brakes;
use spotlevel_engine::cluster::RetirementReport;

fn brakes() -> Value {
    json!({
        "paused": "disruption",
        "excludedZones": {"eu-south-1a": "2026-01-02T03:04:05Z", "eu-south-1b": null},
        "retireAll": true,
        "retiringPools": ["general"],
    })
}

#[track_caller]
fn assert_survives<Document: Serialize + DeserializeOwned>(stored: &Value) {
    let read: Document = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(serde_json::to_value(read).unwrap(), *stored);
}

#[test]
fn the_first_format_of_the_brakes_is_read_and_written_back_whole() {
    assert_survives::<Brakes>(&brakes());
}

#[test]
fn the_first_format_of_a_retirement_is_read_and_written_back_whole() {
    assert_survives::<RetirementReport>(&json!({
        "brakes": brakes(),
        "instances": 3,
        "nodes": 2,
        "templates": 1,
        "blockers": ["node-1: pod default/job is marked do-not-disrupt"],
        "knownPools": ["general"],
    }));
}
