//! No text from outside panics its reader, or the code that then uses what was read.

use std::{sync::Arc, time::Duration};

use rand::SeedableRng;
use sha2::{Digest, Sha256};
use spotlevel_bench::suite::{KERNELS, VERSION};
use spotlevel_config::{self as config, Config};
use spotlevel_core::{
    Random,
    catalogue::embedded_market,
    launch::{self, NodeLaunch, Registration},
    model::{BudgetReason, ClusterInfo, Image, ImageFamily, InstanceType, Market, Pool, ResolvedClass},
};
use spotlevel_engine::{
    clock::Clock,
    cloud::{Message, Receipt},
    probe::{Prober, read_console},
    state::{Document, Store},
};
use spotlevel_sim::{EPOCH, Offerings, SimRegion};

use super::{Folder, mutation::fuzz, text_of};

/// Few types, so that a case is quick.
fn small_market() -> Market {
    let mut market = embedded_market(&"us-east-2".into()).unwrap();
    let catalogue = Arc::make_mut(&mut market.catalogue);
    catalogue.types.retain(|name, it| {
        it.vcpus == 4 && ["c6g", "m6g", "r6g", "m6gd", "c6gd", "m5"].contains(&name.family())
    });
    catalogue.offered.values_mut().for_each(|names| names.retain(|name| catalogue.types.contains_key(name)));
    market
}

/// Whatever the pool's files held, its node registers with exactly the labels that it was given.
fn launch_from(pool: &Pool, instance_type: &InstanceType) {
    pool.disruption.allowed(BudgetReason::Drifted, u32::MAX, EPOCH);
    let Some(class) = &pool.class else { return };
    class.allocatable(instance_type);
    let text = || "x".to_owned();
    let template = launch::node_template(&NodeLaunch {
        cluster: &"prod".into(),
        info: &ClusterInfo {
            endpoint: text(),
            certificate_authority: text(),
            service_cidr: text(),
            ..Default::default()
        },
        pool,
        class,
        resolved: &ResolvedClass {
            security_groups: vec!["sg".into()],
            images: vec![Image::new("ami".into(), instance_type.arch, None)],
            ..Default::default()
        },
        instance_type,
        labels: &pool.labels,
    });
    if let Some(template) = template.ok().filter(|_| class.family != ImageFamily::Custom) {
        let mut expected = pool.labels.clone();
        expected.retain(|key, _| launch::kubelet_may_set(key));
        assert_eq!(Registration::from_user_data(&template.user_data).unwrap().labels, expected);
    }
}

#[test]
fn mutated_pool_files_and_manifests_are_read_or_refused_with_a_line() {
    let catalogue = small_market().catalogue;
    let names = [
        "every-karpenter-field.yaml",
        "every-eksctl-field.yaml",
        "single-zone-group.yaml",
        "equal-pools.yaml",
    ];
    fuzz(&names.map(text_of), 800, |text| match config::parse_inputs("in", text) {
        Ok(inputs) => {
            config::review(&inputs.pools, &inputs.places, &catalogue, &Default::default());
            inputs.pools.iter().for_each(|pool| launch_from(pool, &catalogue.types["m6gd.xlarge"]));
            true
        }
        Err(error) => {
            let line = error.to_string().split(':').nth(1).unwrap().parse::<usize>().unwrap();
            assert!((1..=text.split(['\n', '\r']).count() + 1).contains(&line), "{error}");
            false
        }
    });
}

#[test]
fn mutated_settings_are_read_or_refused() {
    let folder = Folder::new();
    let seed = "region: us-east-2
cluster: {name: prod, endpoint: 'https://x', certificateAuthority: Q0E=, serviceCidr: 10.0.0.0/16, version: 1.34}
listen: 127.0.0.1:19723
state: {configMap: a/b}
probes:
  scoreInterval: 5m
  targetVcpus: 64
  launch: {enabled: true, dailyBudgetUsd: 5, instances: 2, subnets: [subnet-1, {tags: {a: b}}]}
provisioner: {balance: strict, joinTimeout: 10m, maxLaunchesPerMinute: 9, scope: {labels: {a: b}}}
cloudwatch: {enabled: true, interval: 1m}
";
    fuzz(&[seed.to_owned()], 1000, |text| config::load(&folder.write("c.yaml", text)).is_ok());
}

#[test]
fn mutated_queue_messages_name_only_well_formed_instances() {
    let seeds = [
        r#"{"source":"aws.ec2","detail-type":"EC2 Spot Instance Interruption Warning","time":"2026-01-01T00:00:00Z","detail":{"instance-id":"i-0123456789abcdef0"}}"#,
        r#"{"source":"aws.ec2","detail-type":"EC2 Instance State-change Notification","version":0,"detail":{"instance-id":"i-0123456789abcdef0","state":"stopping"}}"#,
        r#"{"source":"aws.health","detail-type":"AWS Health Event","detail":{"service":"EC2","eventTypeCategory":"scheduledChange","affectedEntities":[{"entityValue":"i-0123456789abcdef0"}]}}"#,
    ];
    fuzz(&seeds.map(str::to_owned), 3000, |body| {
        let notices =
            Message { receipt: Receipt(String::new()), body: body.to_owned() }.notices().unwrap_or_default();
        for notice in &notices {
            let id = notice.instance.as_str();
            assert!(id.starts_with("i-") && id.is_ascii() && !id.contains(' '), "{id}");
        }
        !notices.is_empty()
    });
}

fn summary() -> String {
    let kernels = KERNELS.map(|it| serde_json::json!({"name": it.name, "allThreads": it.reference * 4.0}));
    serde_json::json!({"suite": VERSION, "host": {"vcpus": 4}, "threads": 4, "kernels": kernels, "noisy": false}).to_string()
}

fn console_line(answer: &str) -> String {
    format!(
        "[ 9.1] spotlevel-benchmark n1 {answer} {}\r\n",
        hex::encode(Sha256::digest(format!("n1 {answer}")))
    )
}

#[test]
fn a_mutated_console_gives_the_true_answer_or_none() {
    let output = format!("[ 1.0] boot\n{}", console_line(&summary()));
    let truth = read_console(&output, "n1").unwrap();
    fuzz(&[output], 2000, |output| {
        read_console(output, "n1").inspect(|answer| assert_eq!(*answer, truth)).is_some()
    });
}

#[test]
fn a_mutated_answer_with_a_good_checksum_is_measured_or_refused() {
    fuzz(&[summary()], 2000, |answer| {
        let summary = read_console(&console_line(answer), "n1").and_then(Result::ok);
        summary.is_some_and(|it| it.without_extras().measurement(&"m6g.xlarge".into()).is_ok())
    });
}

/// Runs a prober on the state in `config`'s file, with one zone dry, and checks the weights that it ends with.
fn probe_for(duration: Duration, config: &Config, market: &Market) {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let clock = Clock::starting_at(EPOCH, 1);
        let region = SimRegion::new(market.clone(), clock, 1);
        region.set_depth(&Offerings::spot_in("us-east-2a"), Some(0));
        let (store, random) = (Store::new(&config.settings.state, None), Random::seed_from_u64(1));
        let mut prober =
            Prober::start(Arc::new(config.clone()), Arc::new(region), store, clock, random).await.unwrap();
        while clock.now() < EPOCH + duration {
            prober.step().await;
        }
        assert!(prober.weights().zones.values().all(|zone| (0.0..=1.0).contains(&zone.weight)));
        prober.report();
        prober.stop().await;
    });
}

#[test]
fn a_mutated_state_document_is_refused_or_gives_weights_in_range() {
    let (folder, market) = (Folder::new(), small_market());
    let settings = "{cluster: {name: prod}, state: {file: state.json}, probes: {launch: {enabled: true, subnets: [{tags: {a: b}}]}}}";
    let config = config::load(&folder.write("c.yaml", settings)).unwrap();
    probe_for(Duration::from_mins(25), &config, &market);
    let mut seed: serde_json::Value =
        serde_json::from_slice(&std::fs::read(folder.path("state.json")).unwrap()).unwrap();
    let result: serde_json::Value = serde_json::from_str(&summary()).unwrap();
    seed["benchmarks"]["m6g"] =
        serde_json::json!({"at": EPOCH, "instanceType": "m6g.xlarge", "result": result});

    fuzz(&[seed.to_string()], 200, |text| {
        let Ok(document) = Document::parse(text.as_bytes()) else { return false };
        let written = document.to_json();
        assert_eq!(Document::parse(written.as_bytes()).unwrap().to_json(), written);
        folder.write("state.json", text);
        probe_for(Duration::from_secs(30), &config, &market);
        assert!(Document::parse(&std::fs::read(folder.path("state.json")).unwrap()).is_ok());
        true
    });
}
