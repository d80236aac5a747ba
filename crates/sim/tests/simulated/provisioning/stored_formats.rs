//! Each format of the ConfigMaps that outlive an upgrade. The intents' sample is beside their private format.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use spotlevel_core::model::{Brake, Brakes, Pause};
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

/// Its first four fields are all that the first release reads. They stop at least as much as the list does.
fn second_format() -> Value {
    json!({
        "version": 2,
        "paused": "all",
        "excludedZones": {"eu-south-1a": null, "eu-south-1b": "2026-01-03T00:00:00Z"},
        "retireAll": false,
        "retiringPools": ["old"],
        "brakes": [
            {"kind": "pause", "scope": "disruption", "pool": null, "until": "2026-01-02T00:00:00Z", "reason": "upgrade"},
            {"kind": "pause", "scope": "all", "pool": "batch", "until": null, "reason": null},
            {"kind": "exclude-zone", "zone": "eu-south-1a", "pool": null, "until": "2026-01-02T00:00:00Z", "reason": null},
            {"kind": "exclude-zone", "zone": "eu-south-1a", "pool": "batch", "until": null, "reason": null},
            {"kind": "exclude-zone", "zone": "eu-south-1b", "pool": "batch", "until": "2026-01-03T00:00:00Z", "reason": null},
            {"kind": "exclude-zone", "zone": "eu-south-1b", "pool": "web", "until": "2026-01-02T00:00:00Z", "reason": null},
            {"kind": "retire", "pool": "old", "until": null, "reason": "replaced"},
        ],
    })
}

#[test]
fn the_second_format_of_the_brakes_is_read_and_written_back_whole() {
    assert_survives::<Brakes>(&second_format());
    let brakes: Brakes = serde_json::from_value(second_format()).unwrap();
    let [before, after] = ["2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z"].map(|it| it.parse().unwrap());
    assert_eq!([before, after].map(|now| brakes.pause(now)), [Some(Pause::Disruption), None]);
    assert_eq!(brakes.pause_of(&"batch".into(), after), Some(Pause::All));
    assert_eq!(["batch", "web"].map(|pool| brakes.excluded_for(&pool.into(), after).count()), [2, 0]);
}

#[test]
fn the_first_format_means_what_it_did() {
    let read: Brakes = serde_json::from_value(brakes()).unwrap();
    let [before, after] = ["2026-01-02T03:04:04Z", "2036-01-01T00:00:00Z"].map(|it| it.parse().unwrap());
    assert_eq!([before, after].map(|now| read.excluded_at(now).count()), [2, 1]);
    assert_eq!((read.pause(after), read.retires_all()), (Some(Pause::Disruption), true));
}

#[test]
fn a_brake_added_by_hand_beside_the_list_counts_and_a_newer_format_is_not_guessed_at() {
    let mut edited = second_format();
    edited["excludedZones"]["eu-south-1c"] = Value::Null;
    let read: Brakes = serde_json::from_value(edited.clone()).unwrap();
    assert!(read.on(Default::default()).any(|brake| *brake == Brake::exclude("eu-south-1c".into())));
    edited["version"] = 3.into();
    assert!(serde_json::from_value::<Brakes>(edited).unwrap_err().to_string().contains("format 3"));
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
