//! How fast the planner is, and how tightly it packs. Run with `cargo bench -p spotlevel-core`.

#[path = "../tests/planning/fixtures.rs"]
pub mod fixtures;
#[path = "../tests/planning/workloads.rs"]
pub mod workloads;

use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use fixtures::{Editing, asking, hourly_cost, replicas};
use itertools::Itertools;
use spotlevel_core::{
    model::UsdPerHour,
    plan::{RemovalSimulation, Replacement, Snapshot, SupplyCache, plan},
};

/// Each round starts cold, so the time includes indexing the 400 types.
fn karpenter_mix(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("karpenter-mix");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    for pods in [200, 2_000, 20_000] {
        let snapshot = workloads::karpenter_mix(pods);
        assert_eq!(plan(&snapshot).order.len(), pods);
        group.bench_function(format!("{pods}-pods"), |bencher| {
            bencher.iter(|| plan(&Snapshot { supply_cache: SupplyCache::default(), ..snapshot.clone() }));
        });
    }
}

fn one_new_pod(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("one-new-pod");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    for nodes in [10, 5_000] {
        let mut snapshot = workloads::large_cluster(nodes);
        snapshot.add(replicas("new", 1, asking(15_000, 1024)));
        assert_eq!(plan(&snapshot).nodes.len(), 1);
        group.bench_function(format!("{nodes}-nodes"), |bencher| bencher.iter(|| plan(&snapshot)));
    }
}

/// Tries to remove every one of 5,000 nodes, which run 100,000 pods.
fn trial_pass(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("trial-pass");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    let snapshot = workloads::large_cluster(5_000);
    let cheaper = Replacement { max_nodes: 1, max_price: Some(UsdPerHour(0.2)), ..Replacement::default() };
    for (name, replacement) in [("remove", Replacement::default()), ("remove-or-replace", cheaper)] {
        group.bench_function(name, |bencher| {
            bencher.iter(|| {
                let mut simulation = RemovalSimulation::new(&snapshot);
                let ids = snapshot.machines.iter().map(|machine| &machine.id);
                ids.filter(|id| simulation.vacate(id, &replacement, |_, _| true).is_ok()).count()
            });
        });
    }
}

fn packing(criterion: &mut Criterion) {
    for capacity_type in ["on-demand", "spot"] {
        let ratios = (0..20).map(|seed| {
            let snapshot = workloads::mixed_deployments(seed, 1_000, capacity_type);
            let plan = plan(&snapshot);
            hourly_cost(&snapshot, &plan) / workloads::lower_bound(&snapshot, &plan)
        });
        let ratios = ratios.collect_vec();
        let mean = ratios.iter().sum::<f64>() / ratios.len() as f64;
        let worst = ratios.iter().copied().fold(0.0, f64::max);
        println!("packing/{capacity_type}: {mean:.3} times the lower bound, and {worst:.3} at worst");
    }
    let snapshot = workloads::mixed_deployments(0, 1_000, "spot");
    criterion.bench_function("packing/1000-pods", |bencher| bencher.iter(|| plan(&snapshot)));
}

criterion_group!(benches, karpenter_mix, one_new_pod, trial_pass, packing);
criterion_main!(benches);
