//! The rules by which a cluster's objects become pools, and by which one is taken over.

use serde_json::{Value, json};
use spotlevel_config::{
    Config, LivePools,
    kubernetes::{Kind, Shared},
    parse_inputs,
};
use spotlevel_core::model::{ClusterState, ObjectKey, labels};

use super::scene::{A, B, class, pool, with};

fn update(live: &mut LivePools, objects: &[Value]) {
    let change = |object: &Value| {
        let (key, json) =
            (ObjectKey::new("", object["metadata"]["name"].as_str().unwrap()), object.to_string());
        let kind = match object["kind"].as_str().unwrap() {
            "NodePool" => return Kind::KarpenterPool.definition(&key, Some(&json)).unwrap(),
            "EC2NodeClass" => Kind::NodeClass,
            _ => Kind::AutoModeClass,
        };
        kind.read(&key, &json, &mut Shared::default()).unwrap()
    };
    assert!(live.update(&objects.iter().map(change).collect::<ClusterState>().pool_objects));
}

/// With the provisioner on, and these pools named for it.
fn provisioning(live: &LivePools, files: &str, named: &[&str]) -> (Config, String) {
    let inputs = parse_inputs("pools.yaml", files).unwrap();
    let mut config = Config { pools: inputs.pools, classes: inputs.classes, ..Config::default() };
    config.settings.provisioner.pools = named.iter().map(|name| (*name).into()).collect();
    let problems = live.add_to(&mut config, true).join("\n");
    (config, problems)
}

fn handed_over(config: &Config) -> Vec<&str> {
    config.settings.provisioner.handed_over(&config.pools).map(|pool| pool.name.as_str()).collect()
}

fn released(cpu: Value) -> Value {
    with(pool("web", &[]), |it| {
        it["metadata"]["annotations"] = json!({labels::CPU_LIMIT_ANNOTATION: "64"});
        it["spec"]["limits"] = json!({"cpu": cpu});
    })
}

#[test]
fn a_pool_is_taken_over_only_once_it_is_named_has_a_limit_and_karpenter_has_stopped() {
    let mut live = LivePools::default();
    let stopped = with(pool("web", &[]), |it| it["spec"]["limits"] = json!({"cpu": 0}));
    for (object, obstacle) in [
        (pool("web", &[]), "no limit for spotlevel"),
        (stopped, "no limit for spotlevel"),
        (released(json!(8)), "Karpenter still launches"),
    ] {
        update(&mut live, &[object, class(&[A, B])]);
        let (config, problems) = provisioning(&live, "", &["web"]);
        assert!(handed_over(&config).is_empty() && problems.contains(obstacle), "{problems}");
    }

    update(&mut live, &[released(json!("0")), class(&[A, B])]);
    let (config, problems) = provisioning(&live, "", &[]);
    assert_eq!((config.pools.len(), handed_over(&config).len(), problems.as_str()), (1, 0, ""));
    let (config, problems) = provisioning(&live, "", &["web"]);
    assert_eq!((handed_over(&config), problems.as_str()), (vec!["web"], ""));
    assert_eq!(config.pools[0].limits["cpu"], 64_000);

    let other_class = with(class(&[A]), |it| it["spec"]["role"] = "other".into()).to_string();
    let (config, problems) = provisioning(&live, &other_class, &["web", "wbe"]);
    assert!(
        handed_over(&config).is_empty()
            && problems.contains("another node class")
            && problems.contains("`wbe`"),
        "{problems}"
    );

    // Karpenter obeys the new limit, whether or not spotlevel can read the rest.
    let bad = with(released(json!(8)), |it| {
        it["metadata"]["annotations"][labels::CPU_LIMIT_ANNOTATION] = "plenty".into()
    });
    update(&mut live, &[bad, class(&[A, B])]);
    let (config, problems) = provisioning(&live, "", &["web"]);
    assert!(config.pools.len() == 1 && handed_over(&config).is_empty(), "{problems}");
    assert!(problems.contains("nodepool/web cannot be read, so its last good version stays"), "{problems}");
}

#[test]
fn a_file_wins_over_the_cluster_and_auto_mode_is_only_observed() {
    let auto = with(released(json!(0)), |it| {
        it["spec"]["template"]["spec"]["nodeClassRef"] =
            json!({"group": "eks.amazonaws.com", "kind": "NodeClass", "name": "default"});
    });
    let auto_class = with(class(&[B]), |it| it["kind"] = "NodeClass".into());
    let mut live = LivePools::default();
    update(&mut live, &[auto, auto_class, class(&[A])]);
    let (config, problems) = provisioning(&live, "", &["web"]);
    assert!(handed_over(&config).is_empty() && problems.contains("can only be observed"), "{problems}");
    assert_eq!((&config.pools[0].class, &config.pools[0].subnet_zones), (&None, &Some([B.into()].into())));

    let (config, problems) = provisioning(&live, &pool("web", &[A]).to_string(), &["web"]);
    assert_eq!(
        (handed_over(&config), config.pools[0].requirements.len(), problems.as_str()),
        (vec!["web"], 4, "")
    );
}
