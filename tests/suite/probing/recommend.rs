//! `spotlevel recommend`.

use std::{collections::BTreeMap, fs, sync::Arc};

use itertools::Itertools;
use serde_json::Value;
use spotlevel_config::{parse_inputs, review};
use spotlevel_core::{
    catalogue::{embedded_market, embedded_regions},
    model::{Arch, Performance, UsdPerHour},
};
use spotlevel_engine::{
    probe::RegionOutlook,
    recommend::{self, PoolChoice, Wanted},
};

use super::{
    daily::set_scores,
    rig::{A, B, C},
};
use crate::support::{
    process::{Finished, finish, spotlevel},
    wire::{Wire, list, text},
};

fn offline(flags: &str) -> Finished {
    finish(spotlevel().args(["recommend", "--offline"]).args(flags.split(' ')))
}

fn live(wire: &Wire, flags: &str) -> Finished {
    finish(wire.spotlevel().arg("recommend").args(flags.split(' ')))
}

fn column<'a>(ranking: &'a Value, key: &str) -> Vec<&'a str> {
    list(&ranking["offerings"]).iter().map(|row| text(&row[key])).collect()
}

#[test]
fn offline_it_keeps_to_the_flags_and_says_what_it_could_not_know() {
    let run =
        offline("--region eu-south-1 --region eu-west-1 --arch arm64 --min-vcpus 4 --max-vcpus 8 -o json");
    assert!(run.stderr.contains("Spot prices are not known") && run.stderr.contains("No speed was measured"));
    let ranking = run.json();
    assert_eq!(ranking.as_object().unwrap().len(), 1);
    assert_eq!(column(&ranking, "region").into_iter().unique().count(), 2);
    for row in list(&ranking["offerings"]) {
        let keys = row.as_object().unwrap().keys().sorted().join(" ");
        assert_eq!(keys, "arch instanceType priceUsd reason region vcpus zone");
        assert!(row["arch"] == "arm64" && (4..=8).contains(&row["vcpus"].as_u64().unwrap()), "{row}");
        assert!(
            text(&row["reason"]).starts_with("modelled $") && !text(&row["instanceType"]).starts_with('t')
        );
    }
}

#[test]
fn what_cannot_be_answered_exits_2_with_the_reason() {
    for (flags, words) in [
        ("--region eu-south-9", "no region `eu-south-9`"),
        ("--region eu-south-1a", "its region is eu-south-1"),
        ("--region eu-south-1 --min-vcpus 8 --max-vcpus 4", "is above --max-vcpus"),
        ("--region eu-south-1 --min-vcpus 5000", "no such Spot type"),
        ("--region eu-south-1 --arch x86", "arm64, amd64"),
        ("--region eu-south-1 --arch arm64 --min-vcpus 192 --emit nodepool", "a pool needs 8"),
        ("--region eu-south-1 --emit eksctl -o json", "cannot be used with"),
    ] {
        let run = offline(flags);
        assert!(
            run.code == Some(2) && run.stdout.is_empty() && run.stderr.contains(words),
            "{flags}: {}",
            run.stderr
        );
    }
}

#[test]
fn every_pool_for_any_built_in_region_passes_the_review_or_is_refused() {
    let (mut made, mut refused) = (0, 0);
    let sizes = [1..=u32::MAX, 2..=8, 4..=4, 1..=1, 48..=u32::MAX, 96..=96];
    for (region, &arch) in embedded_regions().cartesian_product(Arch::ALL) {
        let regions =
            [RegionOutlook { market: Arc::new(embedded_market(region).unwrap()), ..Default::default() }];
        let (catalogue, mut texts, mut pools) = (&regions[0].market.catalogue, Vec::new(), Vec::new());
        for vcpus in &sizes {
            let wanted = Wanted { vcpus: vcpus.clone(), arch: Some(arch) };
            let ranked = recommend::rank(&regions, &Performance::default(), &wanted);
            let Ok(pool) = PoolChoice::new(&ranked, catalogue, arch) else {
                assert_ne!(*vcpus, sizes[0], "{region} {arch}");
                refused += 1;
                continue;
            };
            assert!(pool.types.len() >= 8 && pool.types.iter().map(|it| it.family()).unique().count() >= 3);
            assert!(pool.types.iter().all(|name| wanted.admits(&catalogue.types[name])));
            for zone in catalogue.zones.values().filter(|zone| !zone.local) {
                let sold = ranked.iter().filter(|it| it.zone == zone.name).count();
                assert_eq!(pool.zones.contains(&zone.name), sold >= 5, "{} {arch} {vcpus:?}", zone.name);
            }
            texts.extend([recommend::node_pool(&pool), recommend::eksctl(&pool)]);
            pools.extend([pool.clone(), pool]);
        }
        let inputs = texts.iter().map(|text| parse_inputs("pool", text).unwrap()).collect_vec();
        assert!(
            inputs.iter().all(|it| it.warnings.is_empty() && it.region.as_ref() == Some(region)),
            "{:?}",
            inputs[1].warnings
        );
        let read = inputs.iter().map(|it| it.pools.iter().exactly_one().unwrap().clone()).collect_vec();
        let review = review(&read, &Default::default(), catalogue, &BTreeMap::new());
        assert_eq!(review.errors, [""; 0]);
        assert!(
            review.warnings.iter().all(|it| it.contains("cannot be provisioned yet")),
            "{:?}",
            review.warnings
        );
        for (reach, pool) in review.pools.iter().zip_eq(pools) {
            assert_eq!((&reach.zones, reach.instance_types.len()), (&pool.zones, pool.types.len()));
            made += 1;
        }
    }
    assert!(made > 400 && refused > 30, "{made} {refused}");
}

#[test]
fn live_it_ranks_by_price_then_by_score_and_by_measured_speed() {
    let (wire, folder) = (Wire::in_region("eu-south-1"), tempfile::tempdir().unwrap());
    set_scores(&wire, [1, 9, 5]);
    wire.region.edit_market(|market| {
        for (name, price) in market.spot.values_mut().flatten() {
            *price = UsdPerHour(if name.as_str() == "r6g.xlarge" { 0.05 } else { 0.08 });
        }
    });
    let flags = "--region eu-south-1 --arch arm64 --min-vcpus 4 --max-vcpus 4 -o json";
    let ranking = live(&wire, flags).json();
    assert_eq!(column(&ranking, "instanceType")[..3], ["r6g.xlarge"; 3]);
    assert_eq!(column(&ranking, "zone")[..3], [B, C, A]);
    assert!(
        column(&ranking, "reason")[0].contains("(score 9)") && ranking["offerings"][0]["priceUsd"] == 0.05
    );

    fs::write(folder.path().join("speed.csv"), "type,score\nr6g.xlarge,100\nm6g.xlarge,200\nc6g.xlarge,50")
        .unwrap();
    fs::write(folder.path().join("c.yaml"), "hardware: {results: [speed.csv]}").unwrap();
    let ranking = live(&wire, &format!("{flags} -c {}", folder.path().join("c.yaml").display())).json();
    assert_eq!(column(&ranking, "instanceType")[0], "m6g.xlarge");
    assert!(column(&ranking, "reason")[0].contains("speed 2.00"));
    assert_eq!((wire.changes(), wire.region.score_queries().len()), (vec![], 3));
}

#[test]
fn regions_share_the_allowance_and_one_that_fails_is_left_out() {
    let wire = Wire::in_region("eu-south-1");
    let others = ["eu-north-1", "eu-west-3"].map(|name| wire.add_region(name));
    let flags = "--region eu-south-1 --region eu-north-1 --region eu-west-3 --max-vcpus 2 -o json";
    let regions = |run: Finished| column(&run.json(), "region").into_iter().unique().sorted().join(" ");
    assert_eq!(regions(live(&wire, flags)), "eu-north-1 eu-south-1 eu-west-3");
    assert_eq!([&wire, &others[0], &others[1]].map(|it| it.region.score_queries().len()), [3; 3]);

    wire.deny("ec2:DescribeInstanceTypes");
    others[0].deny("ec2:DescribeSpotPriceHistory");
    let run = live(&wire, flags);
    assert!(
        run.stderr.contains("eu-south-1 is left out") && run.stderr.contains("eu-north-1 is left out"),
        "{}",
        run.stderr
    );
    assert_eq!(regions(run), "eu-west-3");
    let run = live(&wire, "--region eu-south-1");
    assert!(run.code == Some(1) && run.stderr.contains("ec2:DescribeInstanceTypes"), "{}", run.stderr);
}
