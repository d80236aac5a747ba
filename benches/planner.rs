//! How fast the planner is, and how tightly it packs. Run with `cargo bench --bench planner`.

#[path = "../crates/core/tests/planning/fixtures.rs"]
pub mod fixtures;
#[path = "../crates/core/tests/planning/workloads.rs"]
pub mod workloads;

use std::{path::Path, process::Command};

use criterion::{Criterion, SamplingMode, criterion_group, criterion_main};
use fixtures::{Editing, asking, hourly_cost, replicas};
use itertools::Itertools;
use spotlevel_core::{
    model::{Operator, Pod, Selector, UsdPerHour},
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

/// `spotlevel plan` on the same 20,000 pods, each a YAML document, with every type that us-east-2 sells.
fn whole_process(criterion: &mut Criterion) {
    let mut file = String::from(
        "apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}]
",
    );
    file.extend(workloads::karpenter_mix(20_000).cluster.pods.values().map(|pod| manifest(pod)));
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("karpenter-mix.yaml");
    std::fs::write(&path, file).expect("the target folder is writable");
    let mut command = Command::new(env!("CARGO_BIN_EXE_spotlevel"));
    command.args(["plan", "--region", "us-east-2", "-o", "json", "-f"]).arg(path);
    let mut group = criterion.benchmark_group("whole-process");
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    group.bench_function("20000-pods", |bencher| {
        bencher.iter(|| assert!(command.output().is_ok_and(|output| output.status.success())));
    });
}

fn manifest(pod: &Pod) -> String {
    let (name, app, spec) = (&pod.key.name, &pod.labels["app"], &pod.spec);
    let (cpu, memory) = (spec.requests.cpu_millis, spec.requests.memory_bytes);
    let term = |key: &str, selector: &Selector| {
        let Operator::In(apps) = &selector.0[0].operator else { unreachable!("the mix selects by app") };
        format!("topologyKey: {key}, labelSelector: {{matchLabels: {{app: {}}}}}", apps.iter().join(""))
    };
    let spread = spec.spread.iter().map(|it| {
        let term = term(&it.topology_key, &it.selector);
        format!("  topologySpreadConstraints: [{{{term}, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}}]\n")
    });
    let near = spec.affinity.iter().map(|it| ("podAffinity", it));
    let affinity =
        near.chain(spec.anti_affinity.iter().map(|it| ("podAntiAffinity", it))).map(|(kind, it)| {
            let term = term(&it.topology_key, &it.selector);
            format!(
                "  affinity: {{{kind}: {{requiredDuringSchedulingIgnoredDuringExecution: [{{{term}}}]}}}}\n"
            )
        });
    format!(
        "---
apiVersion: v1
kind: Pod
metadata: {{name: {name}, labels: {{app: {app}}}}}
spec:
  containers: [{{name: app, image: app, resources: {{requests: {{cpu: {cpu}m, memory: {memory}}}}}}}]
{}",
        spread.chain(affinity).join("")
    )
}

criterion_group!(benches, karpenter_mix, whole_process, one_new_pod, trial_pass, packing);
criterion_main!(benches);
