//! What must hold of every plan, on seeded random clusters. `SPOTLEVEL_PLAN_SEEDS` sets how many.

use std::sync::Arc;

use itertools::Itertools;
use spotlevel_core::{model::*, plan::*};

use super::{helpers::*, mixes::*};

fn each_seed(test: impl Fn(u64, &mut Dice)) {
    seeds("SPOTLEVEL_PLAN_SEEDS", 60).for_each(|seed| test(seed, &mut Dice::new(seed)));
}

#[track_caller]
fn passed(seed: u64, snapshot: &Snapshot) -> Plan {
    let plan = plan(snapshot);
    assert_eq!(check(snapshot, &plan), Vec::<String>::new(), "seed {seed}");
    plan
}

#[test]
fn every_plan_passes_the_checker_through_a_clusters_life() {
    each_seed(|seed, dice| {
        let mut snapshot = mix(dice, "first", 12);
        add_troubles(dice, &mut snapshot);
        let first = passed(seed, &snapshot);
        snapshot.launch(&first);
        if !dice.one_in(3) {
            snapshot.join();
        }
        for machine in snapshot.machines.iter_mut().filter(|it| it.stage == Stage::Serving) {
            machine.stage = dice.pick(&[Stage::Serving, Stage::Serving, Stage::Replacing, Stage::Draining]);
        }
        let later = mix(dice, "later", 6).cluster;
        for pod in later.unbound_pods().filter(|pod| pod.claims.is_empty()) {
            let placement = if dice.one_in(5) { Placement::New } else { Placement::Unschedulable };
            snapshot.apply(Pod { placement, ..(**pod).clone() }.into());
        }
        passed(seed, &snapshot);
    });
}

#[test]
fn no_pod_is_launched_for_again_while_its_node_starts() {
    each_seed(|seed, dice| {
        let mut snapshot = mix(dice, "mix", 12);
        let first = passed(seed, &snapshot);
        snapshot.launch(&first);
        let second = passed(seed, &snapshot);
        let mut launched_for =
            first.nodes.iter().chain(&second.nodes).flat_map(|node| &node.pods).duplicates();
        assert_eq!(launched_for.next(), None, "seed {seed}");
    });
}

#[test]
fn a_kept_memo_gives_the_same_plan_as_a_fresh_one() {
    let supply_cache = SupplyCache::default();
    each_seed(|seed, dice| {
        let mut snapshot = Snapshot { supply_cache: supply_cache.clone(), ..mix(dice, "mix", 4) };
        for change in 0..4 {
            match change {
                1 => snapshot.apply(daemon_set("agent", asking(700, 900))),
                2 => Arc::make_mut(&mut snapshot.market).spot.clear(),
                3 => snapshot.performance = Arc::new(Performance::from_rates([("c6i", 2.0), ("c6g", 1.0)])),
                _ => {}
            }
            let fresh = Snapshot { supply_cache: SupplyCache::default(), ..snapshot.clone() };
            assert_eq!(plan(&snapshot), plan(&fresh), "seed {seed}, change {change}");
        }
    });
}

/// One pool for all zones or one for each, and pods that may go to any zone.
fn unconstrained(dice: &mut Dice, names: [&str; 3]) -> (Snapshot, Vec<PodSpec>) {
    let sizes = [dice.some(&["2", "4", "16"]), vec!["8"]].concat();
    let snapshot = match dice.one_in(2) {
        true => cluster([pool(names[0], &[(CPU, &sizes)])]),
        false => {
            cluster([0, 1, 2].map(|nth| pool(names[nth], &[(CPU, &sizes), (labels::ZONE, &[ZONES[nth]])])))
        }
    };
    let specs = (0..dice.up_to(6)).map(|_| match dice.up_to(3) {
        1 => PodSpec {
            node_selector: selector(labels::ARCH, &[dice.pick(&["arm64", "amd64"])]),
            ..dice.size()
        },
        _ => dice.size(),
    });
    (snapshot, specs.collect())
}

#[test]
fn zones_stay_within_one_node_however_the_pods_arrive() {
    each_seed(|seed, dice| {
        let (mut snapshot, specs) = unconstrained(dice, ["a", "b", "c"]);
        snapshot.policy.mode = dice.pick(&[BalanceMode::BestEffort, BalanceMode::Strict]);
        let most = dice.pick(&[1, 5, 30]);
        for wave in 0..8 {
            for part in 0..dice.up_to(2) {
                snapshot.add(replicas(&format!("app{wave}{part}"), dice.up_to(most), dice.pick(&specs)));
            }
            assert_eq!(settle(&mut snapshot).waiting, [], "seed {seed}");
            for balance in balances(&snapshot) {
                assert!(gap(&balance) <= balance.largest_node_vcpus, "seed {seed}: {balance:?}");
            }
        }
    });
}

#[test]
fn names_and_input_order_do_not_change_the_zone_totals() {
    each_seed(|seed, dice| {
        let mut totals = |renamed: bool| {
            let mut same = Dice::new(seed);
            let names = if renamed { ["z", "m", "d"] } else { ["a", "b", "c"] };
            let (mut snapshot, specs) = unconstrained(&mut same, names);
            for (nth, mut spec) in specs.into_iter().enumerate() {
                let app = format!("app{}", if renamed { 9 - nth } else { nth });
                // Two workloads that differ in nothing but their names have nothing else to be ordered by.
                spec.requests.cpu_millis += nth as i64;
                match same.up_to(4) {
                    1 => spec.spread.push(spread(labels::ZONE, &app, true)),
                    2 => spec.anti_affinity.push(term(labels::HOSTNAME, &app)),
                    _ => {}
                }
                snapshot.add(replicas(&app, same.up_to(30), spec));
            }
            if renamed {
                dice.shuffle(&mut snapshot.pools);
            }
            new_vcpus(&passed(seed, &snapshot))
        };
        assert_eq!(totals(false), totals(true), "seed {seed}");
    });
}

#[test]
fn a_refused_trial_leaves_no_trace() {
    each_seed(|seed, dice| {
        let mut snapshot = mix(dice, "mix", 8);
        add_troubles(dice, &mut snapshot);
        settle(&mut snapshot);
        let replacement = Replacement { max_nodes: dice.pick(&[0, 1, 3]), ..Replacement::default() };
        let preview = |simulation: &mut RemovalSimulation, machine: &Machine| {
            let mut seen = None;
            let verdict = simulation.vacate(&machine.id, &replacement, |moved, balances| {
                seen = Some((moved.to_vec(), balances.to_vec()));
                false
            });
            (verdict.err(), seen)
        };
        let mut used = RemovalSimulation::new(&snapshot);
        for machine in &snapshot.machines {
            assert_eq!(
                preview(&mut used, machine),
                preview(&mut RemovalSimulation::new(&snapshot), machine),
                "seed {seed}"
            );
        }
    });
}
