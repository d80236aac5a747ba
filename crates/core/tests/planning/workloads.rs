//! The workloads behind the published figures for speed and packing.

use std::{collections::BTreeMap, sync::Arc};

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
use spotlevel_core::{model::*, plan::*};

use super::fixtures::*;

const MILLIS: [i64; 5] = [100, 250, 500, 1000, 1500];
const MIBS: [i64; 6] = [100, 256, 512, 1024, 2048, 4096];
const GROUPS: [&str; 7] = ["a", "b", "c", "d", "e", "f", "g"];

/// The mix of Karpenter's scheduling benchmark, in five equal parts: plain, spread by zone, spread by host,
/// affine by zone, and one to a host. Type n of 400 has n vCPUs, 2n GiB and room for 10n pods.
pub fn karpenter_mix(pods: usize) -> Snapshot {
    let mut snapshot = snapshot([pool("default", &[(labels::CAPACITY_TYPE, &["spot", "on-demand"])])]);
    snapshot.market = Arc::new(ladder_of_types(&snapshot.market.catalogue));
    let mut random = ChaCha8Rng::seed_from_u64(42);
    let mut templates = BTreeMap::new();
    for nth in 0..pods {
        let mut spec = asking(*MILLIS.choose(&mut random).unwrap(), *MIBS.choose(&mut random).unwrap());
        let [own, other] = [(); 2].map(|()| *GROUPS.choose(&mut random).unwrap());
        let mut app = own.to_owned();
        match nth % 5 {
            0 => {}
            1 => spec.spread.push(spread(labels::ZONE, other, true)),
            2 => spec.spread.push(spread(labels::HOSTNAME, other, true)),
            3 => {
                app = format!("near-{own}");
                spec.affinity.push(term(labels::ZONE, &app));
            }
            _ => {
                app = "apart".to_owned();
                spec.anti_affinity.push(term(labels::HOSTNAME, &app));
            }
        }
        let key = ObjectKey::new("default", format!("pod-{nth}"));
        // Alike pods share their spec and labels, as they do when read from files or a cluster.
        let template = templates.entry((app, spec));
        let template = template.or_insert_with_key(|(app, spec)| replicas(app, 1, spec.clone()).remove(0));
        snapshot.apply(Pod { key, ..template.clone() }.into());
    }
    snapshot
}

fn ladder_of_types(real: &Catalogue) -> Market {
    let sized = |n: u32| InstanceType {
        name: format!("c6i.size{n}").into(),
        vcpus: n,
        cores: n,
        memory_mib: 2048 * u64::from(n),
        interfaces: 1,
        addresses_per_interface: 10 * n - 1,
        ..(*real.types["c6i.large"]).clone()
    };
    let types = (1..=400).map(sized).map(|it| (it.name.clone(), Arc::new(it))).collect();
    let mut catalogue = Catalogue { types, ..real.clone() };
    catalogue.offered.values_mut().for_each(|offered| *offered = catalogue.types.keys().cloned().collect());
    Market { catalogue: Arc::new(catalogue), modelled: true, ..Market::default() }
}

/// Deployments of 1 to 40 replicas, from 100m to 4 vCPUs and from 0.5 to 8 GiB a vCPU, on the c, m and r types.
pub fn mixed_deployments(seed: u64, pods: usize, capacity_type: &str) -> Snapshot {
    let general = ("karpenter.k8s.aws/instance-category", &["c", "m", "r"][..]);
    let mut snapshot = snapshot([pool("default", &[general, (labels::CAPACITY_TYPE, &[capacity_type])])]);
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    while snapshot.cluster.pods.len() < pods {
        let made = snapshot.cluster.pods.len();
        let millis = *[100, 250, 250, 500, 500, 1000, 1000, 1500, 2000, 4000].choose(&mut random).unwrap();
        let mib_per_vcpu = *[512, 1024, 2048, 2048, 4096, 4096, 8192].choose(&mut random).unwrap();
        let count = random.random_range(1..=40).min(pods - made);
        snapshot.add(replicas(&format!("app{made}"), count, asking(millis, millis * mib_per_vcpu / 1000)));
    }
    snapshot
}

/// The cost of the cheapest fractional cover of each zone's CPU and memory requests, by the allocatable room of the
/// pool's types. With two resources, some best cover has at most two types, so every pair is tried.
pub fn lower_bound(snapshot: &Snapshot, plan: &Plan) -> f64 {
    let (pool, market) = (&snapshot.pools[0], &snapshot.market);
    let amounts = |it: &Resources| (it.cpu_millis as f64 / 1000.0, it.memory_bytes as f64 / GIB as f64);
    let types: Vec<_> = pool.types(&market.catalogue).collect();
    let in_zone = |zone: &ZoneName| {
        let mut requests = Resources::default();
        let pods = plan.nodes.iter().filter(|node| node.zone == *zone).flat_map(|node| &node.pods);
        pods.for_each(|pod| requests += &snapshot.cluster.pods[pod].spec.requests);
        let (cpu, memory) = amounts(&requests);
        let per_dollar = types.iter().filter(|it| market.catalogue.offers(zone, &it.name)).filter_map(|it| {
            let capacity_type = pool.capacity_types()[0];
            let price = market.price(&Offering { capacity_type, ..Offering::spot(zone, &it.name) })?.0;
            let (cpu, memory) = amounts(&pool.class.as_ref()?.allocatable(it));
            Some((cpu / price, memory / price))
        });
        let per_dollar: Vec<_> = per_dollar.collect();
        let pairs = per_dollar.iter().flat_map(|one| per_dollar.iter().map(move |other| (one, other)));
        let cover = |((cpu_a, memory_a), (cpu_b, memory_b)): (&(f64, f64), &(f64, f64))| {
            let determinant = cpu_a * memory_b - cpu_b * memory_a;
            let (a, b) = (
                (cpu * memory_b - cpu_b * memory) / determinant,
                (cpu_a * memory - cpu * memory_a) / determinant,
            );
            let alone = (cpu / cpu_a).max(memory / memory_a);
            if determinant.abs() > 1e-9 && a >= 0.0 && b >= 0.0 { alone.min(a + b) } else { alone }
        };
        pairs.map(cover).fold(f64::INFINITY, f64::min)
    };
    market.catalogue.zones.keys().map(in_zone).sum()
}

/// Nodes of 16 vCPUs that each run 20 pods and are about four fifths full. The pods belong to Deployments of about
/// 50 replicas, of which a fifth spread by zone and a tenth keep to one pod a host.
pub fn large_cluster(nodes: usize) -> Snapshot {
    let mut snapshot = mixed_deployments(0, 0, "spot");
    let mut random = ChaCha8Rng::seed_from_u64(7);
    let deployments = (nodes * 20 / 50).max(20);
    let templates = (0..deployments).map(|nth| {
        let app = format!("app{nth}");
        let mut spec = asking(*MILLIS.choose(&mut random).unwrap(), *MIBS.choose(&mut random).unwrap());
        match nth % 10 {
            0 | 1 => spec.spread.push(Spread { max_skew: 2, ..spread(labels::ZONE, &app, true) }),
            2 => spec.anti_affinity.push(term(labels::HOSTNAME, &app)),
            _ => {}
        }
        replicas(&app, 1, spec).remove(0)
    });
    let templates: Vec<_> = templates.collect();
    for nth in 0..nodes {
        let pods = (20 * nth..20 * (nth + 1)).map(|nth| Pod {
            key: ObjectKey::new("default", format!("pod-{nth}")),
            ..templates[nth % deployments].clone()
        });
        let pods: Vec<_> = pods.collect();
        snapshot.machines.push(Machine {
            id: MachineId::Instance(format!("i-{nth:05}").into()),
            pool: "default".into(),
            offering: Offering::spot(&ZONES[nth % 3].into(), &"m6g.4xlarge".into()),
            subnet: None,
            node: None,
            custom_labels: Labels::new(),
            stage: Stage::Starting,
            planned_for: pods.iter().map(|pod| pod.key.clone()).collect(),
        });
        snapshot.add(pods);
    }
    snapshot.join();
    snapshot
}
