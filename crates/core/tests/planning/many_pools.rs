//! Among many pools only a few get options, which must change no choice.

use std::sync::Arc;

use itertools::Itertools;
use spotlevel_core::{model::*, plan::*};

use super::{helpers::*, mixes::*};

const FAMILIES: [&str; 9] = ["c6g", "c7g", "m6g", "r6g", "c5", "c6i", "m6i", "r6i", "t3"];

fn many_pools(dice: &mut Dice) -> Snapshot {
    let pools = (0..16).map(|nth| {
        let (families, zones, kinds) =
            (dice.some(&FAMILIES), dice.some(&ZONES), dice.some(EITHER_CAPACITY.1));
        let requirements = [(FAMILY, &families[..]), (labels::ZONE, &zones), (labels::CAPACITY_TYPE, &kinds)];
        let limits = dice.one_in(2).then(|| ("cpu".into(), dice.pick(&[0, 8000, 32000])));
        Pool {
            priority: dice.pick(&[0, 0, 0, 10]),
            limits: limits.into_iter().collect(),
            ..pool(&format!("pool-{nth}"), &requirements)
        }
    });
    let mut snapshot = cluster(pools.collect_vec());
    snapshot.policy.mode = dice.pick(BalanceMode::ALL);
    for _ in 0..6 {
        dry_up(&mut snapshot, &format!("pool-{}", dice.up_to(15)), dice.pick(&ZONES));
    }
    for nth in 0..6 {
        let app = format!("app{nth}");
        // Only bare metal holds the largest.
        let mut spec = if dice.one_in(8) { asking(40_000, 1024) } else { dice.size() };
        spec.spread.extend(dice.one_in(3).then(|| spread(labels::ZONE, &app, true)));
        snapshot.add(replicas(&app, dice.up_to(12), spec));
    }
    snapshot
}

/// A preference that no node meets changes no choice, but every pool is then looked at in full.
fn with_idle_preferences(snapshot: &Snapshot) -> Snapshot {
    let mut changed = snapshot.clone();
    for pod in snapshot.cluster.pods.values() {
        let preferred_nodes = vec![Preference { strength: 1, term: selector("example.com/absent", &["x"]) }];
        let spec = Arc::new(PodSpec { preferred_nodes, ..PodSpec::clone(&pod.spec) });
        changed.apply(Pod { spec, ..Pod::clone(pod) }.into());
    }
    changed
}

#[test]
fn the_plan_is_that_of_looking_at_every_pool() {
    let outcome = |snapshot: &Snapshot| {
        let plan = checked(snapshot);
        let nodes = plan
            .nodes
            .into_iter()
            .map(|it| (it.pool, it.zone, it.types[0].clone(), it.pods.len(), it.reason.pool.because));
        (nodes.collect_vec(), plan.waiting.into_iter().map(|it| (it.pod, it.reason)).collect_vec())
    };
    let mut pools_used = Vec::new();
    for seed in seeds("SPOTLEVEL_PLAN_SEEDS", 60) {
        let snapshot = many_pools(&mut Dice::new(seed));
        let found = outcome(&snapshot);
        assert_eq!(found, outcome(&with_idle_preferences(&snapshot)), "seed {seed}");
        pools_used.push(found.0.iter().map(|it| &it.0).unique().count());
    }
    assert!(pools_used.iter().any(|count| *count > 2), "the clusters must make pools take turns");
}
