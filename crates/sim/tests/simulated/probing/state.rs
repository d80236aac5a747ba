//! The learned state: what it keeps, and what happens when it cannot be read.

use std::{path::Path, sync::LazyLock};

use proptest::prelude::*;
use serde_json::{Value, json};
use spotlevel_config::{Config, StateSettings};
use spotlevel_core::{
    estimate::Estimator,
    model::{Arch, Evidence, FailureReason, ObjectKey, Usd},
};
use spotlevel_engine::{
    cluster::Cluster,
    state::{Document, Store, StoreError},
};
use spotlevel_sim::{EPOCH, Offerings, in_virtual_time};

use super::rig::*;

fn in_file(path: &Path) -> Config {
    let mut config = probing();
    config.settings.state = StateSettings { file: Some(path.to_owned()), config_map: None };
    config
}

async fn stored(rig: &Rig, key: &ObjectKey) -> String {
    rig.cluster.read_document(key).await.unwrap().unwrap().value
}

#[tokio::test(start_paused = true)]
async fn evidence_and_spending_outlast_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    for config in [probing(), in_file(&folder.path().join("new/state.json"))] {
        let mut rig = Rig::started(&config).await;
        rig.region.set_depth(&Offerings::spot_in(A), Some(0));
        rig.run_for(hours(2) + seconds(50)).await;
        let (before, spent) = (rig.zone(A, Arch::Arm64), rig.prober().report().spent_today.unwrap());
        rig.stop().await;
        rig.start(&config).await;
        let after = rig.zone(A, Arch::Arm64);
        assert!(after.short && after.last_trouble == before.last_trouble, "{after:?}");
        assert!(spent.0 > 0.0 && rig.prober().report().spent_today == Some(spent));
    }
}

fn short_in_zone_a() -> Estimator {
    let mut estimator = Estimator::default();
    for name in ARM_TYPES {
        estimator.observe(&launch(A, name, Some(FailureReason::Capacity)), Arch::Arm64, EPOCH);
    }
    estimator
}

#[test]
fn a_result_that_comes_before_the_first_load_keeps_the_zones_stored_history() {
    let (mut own, now) = (Estimator::default(), EPOCH + minutes(2));
    own.observe(&launch(A, ARM_TYPES[0], None), Arch::Arm64, now);
    own.merge(short_in_zone_a(), now);
    assert_eq!(ARM_TYPES.map(|name| own.is_down(&spot(A, name), Arch::Arm64)), [false, true, true]);
    let zone = own.weights(now).zone(&A.into(), Arch::Arm64).clone();
    assert_eq!((zone.short, zone.last_trouble), (false, Some(EPOCH)));
}

#[test]
fn loading_its_own_earlier_save_changes_no_evidence() {
    let (mut own, live) = (short_in_zone_a(), spot(A, "m7g.xlarge"));
    own.set_live([(&live, Arch::Arm64, 2)].into_iter(), EPOCH);
    own.count_survival(EPOCH + minutes(20));
    let (saved, now) = (own.clone(), EPOCH + minutes(40));
    own.count_survival(now);
    own.observe(&Evidence::RebalanceAdvised(live), Arch::Arm64, now);
    own.observe(&launch(A, ARM_TYPES[0], None), Arch::Arm64, now);
    let before = own.clone();
    own.merge(saved, now);
    assert_eq!(own, before);
}

/// Most fields have defaults, so a renamed one would be dropped without a word. Never edit the file.
#[test]
fn every_field_of_the_first_format_is_read_and_written_back() {
    let first = include_str!("state-v1.json");
    let document = Document::parse(first.as_bytes()).unwrap();
    assert_eq!(document.to_json().parse::<Value>().unwrap(), first.parse::<Value>().unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_damaged_file_is_set_aside_and_that_days_budget_counts_as_spent() {
    let damaged: [&[u8]; 5] = [
        b"",
        b"{\"version\":1,\"spend\":{\"day\"",
        b"\xff\xfe\x00",
        b"{\"version\":1}",
        br#"{"version":1,"spend":{"day":"2026-01-05","usd":-100,"forfeited":false}}"#,
    ];
    for bytes in damaged {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state.json");
        std::fs::write(&path, bytes).unwrap();
        let mut rig = Rig::started(&in_file(&path)).await;
        rig.run_for(minutes(10)).await;
        assert!(rig.problems().contains("state.json.damaged"), "{}", rig.problems());
        assert_eq!(std::fs::read(folder.path().join("state.json.damaged")).unwrap(), bytes);
        rig.crash();
        rig.run_for(hours(23)).await;
        rig.start(&in_file(&path)).await;
        rig.run_for(minutes(45)).await;
        assert!(rig.fleets().is_empty() && rig.prober().report().budget_exhausted);
        assert!(!rig.fleets_during(minutes(8)).await.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_damaged_config_map_is_copied_aside_but_an_empty_one_is_a_fresh_start() {
    for (text, probes) in [("{nonsense", 0), ("", 6)] {
        let mut rig = Rig::new();
        rig.cluster.write_document(&state_key(), text, None).await.unwrap();
        rig.start(&probing()).await;
        assert_eq!(rig.fleets_during(minutes(1)).await.len(), probes);
        assert!(Document::parse(stored(&rig, &state_key()).await.as_bytes()).is_ok());
        let aside =
            rig.cluster.read_document(&ObjectKey::new("kube-system", "spotlevel-state-damaged")).await;
        assert_eq!(aside.unwrap().map(|it| it.value).unwrap_or_default(), text);
    }
}

#[tokio::test(start_paused = true)]
async fn state_from_a_newer_version_is_never_overwritten_even_if_it_appears_later() {
    let newer = r#"{"version":2,"spend":"in some new form"}"#;
    for appears_after in [seconds(0), minutes(15)] {
        let mut rig = Rig::started(&probing()).await;
        rig.run_for(appears_after).await;
        let current = rig.cluster.read_document(&state_key()).await.unwrap().map(|it| it.revision);
        rig.cluster.write_document(&state_key(), newer, current.as_ref()).await.unwrap();
        for _ in 0..2 {
            assert_eq!(rig.fleets_during(hours(1)).await, []);
            assert!(rig.problems().contains("from a newer spotlevel"));
            rig.stop().await;
            rig.start(&probing()).await;
        }
        assert_eq!(stored(&rig, &state_key()).await, newer);
    }
}

#[tokio::test]
async fn a_file_that_another_process_wrote_meanwhile_is_not_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::new(&in_file(&folder.path().join("state.json")).settings.state, None);
    let mut document = Document::default();
    let first = store.save(&document, None).await.unwrap();
    document.spend.raise_to(Usd(1.0), EPOCH);
    store.save(&document, first.clone()).await.unwrap();
    assert_eq!(store.save(&Document::default(), first).await, Err(StoreError::Conflict));
    assert_eq!(store.load(EPOCH).await.unwrap().document, document);
}

#[tokio::test(start_paused = true)]
async fn the_document_fits_a_config_map_and_returns_to_its_first_size_after_ten_thousand_nodes() {
    let mut rig = Rig::in_region("us-east-1");
    rig.start(&observing()).await;
    rig.run_for(minutes(10)).await;
    let baseline = stored(&rig, &state_key()).await.len();
    let catalogue = rig.region.catalogue_now();
    let offered =
        catalogue.offered.iter().flat_map(|(zone, types)| types.iter().map(move |name| (zone, name)));
    for (index, (zone, name)) in offered.cycle().take(10_000).enumerate() {
        let offering = spot(zone.as_str(), name.as_str());
        rig.prober().observe(launch(zone.as_str(), name.as_str(), None));
        rig.prober().observe(Evidence::RebalanceAdvised(offering.clone()));
        rig.prober().observe(Evidence::Reclaimed(offering));
        if index % 100 == 0 {
            rig.run_for(seconds(1)).await;
        }
    }
    rig.run_for(minutes(11)).await;
    let busiest = stored(&rig, &state_key()).await.len();
    assert!((100 * baseline..900_000).contains(&busiest), "{busiest} bytes");
    rig.crash();
    rig.run_for(hours(73)).await;
    rig.start(&observing()).await;
    rig.run_for(minutes(11)).await;
    assert!(stored(&rig, &state_key()).await.len() < 2 * baseline);
}

static REAL_DOCUMENT: LazyLock<String> = LazyLock::new(|| {
    in_virtual_time(async {
        let mut rig = Rig::started(&with_pools(probing(), &[&ARM_TYPES])).await;
        rig.region.set_depth(&Offerings::spot_in(A), Some(0));
        rig.prober().set_activity(running(&[(B, "m6g.xlarge", 2)]));
        rig.run_for(minutes(20)).await;
        rig.prober().observe(Evidence::Reclaimed(spot(B, "m6g.xlarge")));
        rig.prober().observe(Evidence::RebalanceAdvised(spot(B, "m6g.xlarge")));
        rig.stop().await;
        stored(&rig, &state_key()).await
    })
});

fn leaves(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().flat_map(leaves).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

/// Mostly of the leaf's own kind, since those are the changes that get past the parser.
fn extreme(leaf: &Value, pick: prop::sample::Index) -> Value {
    let choices = match leaf {
        Value::Number(_) => {
            vec![json!(0), json!(-1), json!(1e-320), json!(9e8), json!(1e308), json!(u64::MAX)]
        }
        Value::Bool(flag) => vec![json!(!flag)],
        _ => [
            "9999-12-30T22:00:00Z",
            "-009999-01-02T01:59:59Z",
            "1970-01-01T00:00:00Z",
            "2026-01-05T00:25:00Z",
            "",
        ]
        .map(Value::from)
        .to_vec(),
    };
    pick.get(&choices).clone()
}

/// Whatever the store holds, the prober runs on with sane weights, and leaves a document that loads.
fn survives(text: &str) {
    in_virtual_time(async {
        let mut rig = Rig::small();
        rig.cluster.write_document(&state_key(), text, None).await.unwrap();
        rig.run_for(minutes(21)).await;
        rig.start(&with_pools(probing(), &[&ARM_TYPES])).await;
        rig.prober().set_activity(running(&[(B, "m6g.xlarge", 2)]));
        rig.prober().observe(launch(C, "m6g.xlarge", Some(FailureReason::Capacity)));
        rig.run_for(minutes(6)).await;
        for zone in rig.prober().weights().zones.values() {
            assert!((0.0..=1.0).contains(&zone.weight), "{zone:?}");
            for it in zone.types.values().chain([&zone.untried]) {
                assert!((0.0..=1.0).contains(&it.launch_chance) && it.uncertainty.is_finite(), "{it:?}");
                assert!((0.0..f64::INFINITY).contains(&it.reclaim_rate), "{it:?}");
            }
        }
        rig.stop().await;
        let left = stored(&rig, &state_key()).await;
        assert!(left == text || Document::parse(left.as_bytes()).is_ok(), "{left}");
    });
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_value_in_the_document_breaks_the_prober(
        changes in prop::collection::vec(any::<(prop::sample::Index, prop::sample::Index)>(), 1..4),
    ) {
        let mut document: Value = serde_json::from_str(&REAL_DOCUMENT).unwrap();
        for (place, pick) in changes {
            let mut leaves = leaves(&mut document);
            let leaf = leaves.swap_remove(place.index(leaves.len()));
            *leaf = extreme(leaf, pick);
        }
        survives(&document.to_string());
    }

    #[test]
    fn a_document_cut_short_is_damaged_and_a_garbled_one_parses_or_is_refused(
        place: prop::sample::Index,
        byte: u8,
    ) {
        let mut bytes = REAL_DOCUMENT.clone().into_bytes();
        let place = place.index(bytes.len());
        prop_assert!(Document::parse(&bytes[..place]).is_err());
        bytes[place] = byte;
        if let Ok(document) = Document::parse(&bytes) {
            prop_assert_eq!(Document::parse(document.to_json().as_bytes()).map(|it| it.to_json()), Ok(document.to_json()));
        }
    }
}
