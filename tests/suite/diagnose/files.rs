//! `spotlevel diagnose -f`.

use serde_json::{Value, json};
use spotlevel_core::model::labels;

use super::{
    cases::{cases, in_zone, per_zone_pools, web},
    scene::{A, B, C, Scene, assert_says, causes, class, pool, with},
};
use crate::support::{
    process::{finish, input, spotlevel},
    wire::Wire,
};

#[track_caller]
fn diagnosed(scene: &Scene) -> Value {
    scene.given_to(spotlevel().args(["diagnose", "-o", "json"])).json()
}

fn on_demand(name: &str) -> Value {
    with(pool(name, &[]), |it| {
        it["spec"]["template"]["spec"]["requirements"][0]["values"] = json!(["on-demand"])
    })
}

fn labelled(name: &str, zones: &[&str]) -> Value {
    with(pool(name, zones), |it| it["spec"]["template"]["metadata"]["labels"] = json!({"team": name}))
}

#[test]
fn each_cause_is_found_with_its_evidence_and_a_healthy_cluster_has_none() {
    for case in cases() {
        let (mut command, wire) = case.command();
        case.assert_is(&case.scene.given_to(&mut command).json(), &wire);
    }
}

#[test]
fn pools_with_no_nodes_are_told_what_will_happen() {
    for (name, expected, words) in [
        ("two-zone-pools.yaml", &["pool-order"][..], "New nodes will go to eu-south-1b"),
        ("equal-pools.yaml", &["pool-order"], "`on-demand` is tried before `default`"),
        ("single-zone-group.yaml", &["single-zone-pool", "zonal-volumes"], "only in us-west-2b"),
    ] {
        let diagnosis = finish(spotlevel().args(["diagnose", "-o", "json", "-f"]).arg(input(name))).json();
        assert_eq!(causes(&diagnosis), expected, "{name}");
        assert_says(&diagnosis["findings"][0]["message"], &[words]);
        assert_says(&diagnosis["unchecked"], &["No node was seen"]);
    }
}

#[test]
fn the_pool_that_is_proposed_for_one_zone_pools_passes_check_and_ends_the_finding() {
    let pools = input("two-zone-pools.yaml");
    let diagnosis = finish(spotlevel().args(["diagnose", "-o", "json", "-f"]).arg(&pools)).json();
    let (fix, file) = (&diagnosis["findings"][0]["fix"], tempfile::NamedTempFile::new().unwrap());
    assert_says(fix, &["name: standard-az-zones", "cpu: \"2000\""]);
    assert!(!fix.to_string().contains("node-scope") && !fix.to_string().contains("maxSurge"), "{fix}");
    std::fs::write(&file, fix.as_str().unwrap()).unwrap();

    let checked = finish(
        spotlevel().args(["check", "-o", "json", "-f"]).arg(file.path()).arg(input("node-class.yaml")),
    )
    .json();
    assert_eq!((&checked["pools"][0]["zones"], &checked["warnings"]), (&json!([A, B]), &json!([])));
    let after =
        finish(spotlevel().args(["diagnose", "-o", "json", "-f"]).arg(file.path()).arg(&pools)).json();
    assert_eq!(after["findings"], json!([]));

    let weighted = with(pool("east", &[A]), |it| it["spec"]["weight"] = 70.into());
    let diagnosis = diagnosed(&Scene::of([weighted, pool("west", &[B])]));
    assert_says(
        &diagnosis["findings"][0]["message"],
        &["`east` is tried before `west`", "higher weight (70)"],
    );
    assert_says(&diagnosis["findings"][0]["fix"], &["weight: 71"]);
}

#[test]
fn layouts_that_only_look_like_a_cause_give_no_finding() {
    let two_zones = |objects: Vec<Value>| Scene::of(objects).nodes("web", A, 3).nodes("web", B, 3);
    let spot_first = with(pool("web", &[]), |it| it["spec"]["weight"] = 10.into());
    let stopped = with(pool("zz", &[A]), |it| it["spec"]["limits"] = json!({"cpu": 0}));
    let asks_for_on_demand = json!({"nodeSelector": {labels::CAPACITY_TYPE: "on-demand"}});
    let system = |zones: &[&str]| Scene::default().node_group("system", zones).tainted();
    let gpu = || {
        with(pool("gpu", &[A, B]), |it| {
            it["spec"]["template"]["spec"]["taints"] = json!([{"key": "gpu", "effect": "NoSchedule"}])
        })
    };
    let both = Scene::of([pool("default", &[]), on_demand("on-demand")]);
    for (name, scene) in [
        ("one-zone pools that are level", per_zone_pools().nodes("spot-a", A, 5).nodes("spot-b", B, 4)),
        ("a VPC of two zones", two_zones(vec![pool("web", &[]), class(&[A, B])])),
        ("subnets that are unknown", two_zones(vec![pool("web", &[])])),
        (
            "a small gap in a large cluster",
            Scene::of([pool("web", &[])]).nodes("web", A, 33).nodes("web", B, 30).nodes("web", C, 29),
        ),
        (
            "a volume in each zone",
            web([1, 1, 1]).databases("web", A, 2).databases("web", B, 2).databases("web", C, 2),
        ),
        ("on-demand as a fallback", Scene::of([spot_first, on_demand("zz"), class(&[A, B, C])])),
        ("Spot that wins the tie", Scene::of([pool("spot", &[]), on_demand("on-demand")])),
        ("a pool of fewer zones than another", Scene::of([pool("web", &[A, B, C]), gpu()])),
        ("an idle pool of two zones", web([2, 2, 2]).beside(Scene::of([gpu()]))),
        ("a node group of two zones", web([2, 2, 2]).beside(system(&[A, A, A, B, B, B]))),
        ("a node group of two nodes", web([2, 2, 2]).beside(system(&[A, A]))),
        ("a pool that launches nothing", Scene::of([pool("web", &[]), stopped, class(&[A, B, C])])),
        (
            "on-demand that is asked for",
            [A, B].iter().fold(both, |it, zone| it.running("api", "on-demand", zone, 2, &asks_for_on_demand)),
        ),
    ] {
        assert_eq!(diagnosed(&scene)["findings"], json!([]), "{name}");
    }
}

#[test]
fn a_gap_of_two_nodes_is_chance_unless_the_pools_order_made_it() {
    for counts in [[1, 0, 0], [2, 0, 0], [2, 1, 0], [2, 2, 0], [3, 1, 1], [4, 3, 2], [7, 6, 5]] {
        assert_eq!(diagnosed(&web(counts))["findings"], json!([]), "{counts:?}");
    }
    let text = web([2, 0, 0]).given_to(spotlevel().arg("diagnose")).success().stdout;
    assert_says(&text.into(), &["within two nodes of level, skew 1.00"]);
    assert_eq!(causes(&diagnosed(&web([3, 0, 0]))), ["no-zone-spread"]);
    assert_eq!(causes(&diagnosed(&per_zone_pools().nodes("spot-b", B, 2))), ["pool-order"]);

    let mut beside_a_large_node = web([0, 0, 0]).running("web", "web", A, 12, &json!({}));
    beside_a_large_node.0[2]["status"]["capacity"]["cpu"] = "96".into();
    assert_eq!(causes(&diagnosed(&beside_a_large_node)), ["no-zone-spread"]);
}

#[test]
fn a_node_group_is_judged_by_its_nodes_and_not_blamed_on_karpenter() {
    let per_zone = [("a", A), ("b", B), ("c", C)].iter();
    for (scene, expected) in [
        (Scene::default().node_group("all", &[A; 6]), "single-zone-pool"),
        (Scene::default().nodes("unseen", A, 6), "unexplained"),
        (web([1, 1, 1]).node_group("two", &[A, A, A, B, B, B]), "zone-left-out"),
        (web([1, 6, 1]).node_group("system", &[A, B]), "no-zone-spread"),
        (
            per_zone.fold(web([1, 6, 1]), |scene, (name, zone)| scene.node_group(name, &[*zone; 4])),
            "no-zone-spread",
        ),
    ] {
        assert_eq!(causes(&diagnosed(&scene)), [expected]);
    }
}

#[test]
fn a_zone_outage_buys_no_node_for_fargates_pods() {
    let mut scene = web([1, 0, 0]).running("serverless", "none", A, 1, &json!({}));
    scene.0[4]["metadata"]["labels"]["eks.amazonaws.com/compute-type"] = "fargate".into();
    let plan = scene.given_to(spotlevel().args(["plan", "-o", "json", "--zone-outage", A])).json();
    let placed: Vec<_> = plan["nodes"].as_array().unwrap().iter().map(|node| &node["pods"]).collect();
    assert_eq!(placed, [&json!(["default/web-3"])]);
    assert_says(&plan["warnings"], &["Fargate's get no node: 1"]);
}

#[test]
fn causes_are_ranked_by_how_much_of_the_gap_they_explain() {
    let mixed = |pinned, databases| {
        web([1, 1, 1]).running("cache", "web", B, pinned, &in_zone(B)).databases("web", B, databases)
    };
    let diagnosis = diagnosed(&mixed(5, 2));
    assert_eq!(causes(&diagnosis), ["pinned-pods", "zonal-volumes"]);
    assert_eq!([0, 1].map(|at| diagnosis["findings"][at]["explainedVcpus"].clone()), [20, 8]);
    assert_eq!(causes(&diagnosed(&mixed(2, 5))), ["zonal-volumes", "pinned-pods"]);

    let pools = || Scene::of([labelled("spot-a", &[A]), labelled("spot-b", &[B])]).nodes("spot-a", A, 1);
    let selecting = |team| json!({"nodeSelector": {"team": team}});
    assert_eq!(
        causes(&diagnosed(&pools().running("web", "spot-b", B, 6, &selecting("spot-b")))),
        ["pinned-pods"]
    );
    let either = json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
        {"matchExpressions": [{"key": "team", "operator": "In", "values": ["spot-a", "spot-b"]}]},
    ]}}}});
    assert_eq!(causes(&diagnosed(&pools().running("web", "spot-b", B, 6, &either))), ["pool-order"]);

    let mut beside = web([1, 1, 1]);
    beside.0.push(labelled("batch", &[C]));
    assert_eq!(
        causes(&diagnosed(&beside.running("batch", "batch", C, 4, &selecting("batch")))),
        ["single-zone-pool"]
    );

    let against_the_order = diagnosed(&per_zone_pools().nodes("spot-a", A, 9).nodes("spot-b", B, 1));
    assert_eq!(causes(&against_the_order), ["pool-order"]);
    assert_says(&against_the_order["findings"][0]["message"], &["`spot-b` can and is tried first"]);
}

#[test]
fn a_zone_that_only_has_a_subnet_does_not_outrank_the_cause_of_the_skew() {
    let pools = || Scene::of([pool("spot-a", &[A]), pool("spot-b", &[B]), class(&[A, B, C])]);
    let diagnosis = diagnosed(&pools().nodes("spot-a", A, 4).nodes("spot-b", B, 6));
    assert_eq!(causes(&diagnosis), ["pool-order", "zone-left-out"]);
    assert_eq!([0, 1].map(|at| diagnosis["findings"][at]["explainedVcpus"].clone()), [8, 0]);
    assert_says(
        &diagnosis["findings"][1]["fix"],
        &["name: spot-zones", "[eu-south-1a, eu-south-1b, eu-south-1c]"],
    );

    let mut level = pools().nodes("spot-a", A, 4).nodes("spot-b", B, 4);
    assert_eq!(causes(&diagnosed(&level)), ["zone-left-out"]);
    assert_says(&diagnosed(&level)["findings"][0]["message"], &["though a node class has a subnet there"]);
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, json!({"cluster": {"zones": [A, B]}}).to_string()).unwrap();
    let chosen = level.given_to(spotlevel().args(["diagnose", "-o", "json", "-c"]).arg(config.path()));
    assert_eq!(chosen.json()["findings"], json!([]));
    for node in level.0.iter_mut().filter(|it| it["kind"] == "Node") {
        node["metadata"]["labels"][labels::POOL] = node["metadata"]["labels"][labels::KARPENTER_POOL].clone();
    }
    assert_eq!(
        diagnosed(&level)["findings"],
        json!([]),
        "spotlevel's own pools have the zones that were chosen"
    );
}

#[test]
fn a_skew_among_spotlevels_own_nodes_is_reported_and_not_blamed_on_karpenter() {
    let mut scene = per_zone_pools().nodes("spot-a", A, 1).nodes("spot-b", B, 6);
    for node in scene.0.iter_mut().filter(|it| it["kind"] == "Node") {
        node["metadata"]["labels"][labels::POOL] = node["metadata"]["labels"][labels::KARPENTER_POOL].clone();
    }
    let diagnosis = diagnosed(&scene);
    assert_eq!(causes(&diagnosis), ["unexplained"]);
    assert_says(&diagnosis["findings"][0]["fix"], &["spotlevel status"]);
    assert_says(&diagnosis["findings"][0]["message"], &["the cause has probably passed"]);
}

#[test]
fn each_teams_set_of_one_zone_pools_gets_a_pool_of_its_own() {
    let teams = || (0..12).map(|number| format!("team{number}"));
    let pools = teams().flat_map(|team| {
        [("a", A), ("b", B)].map(|(letter, zone)| {
            with(pool(&format!("{letter}-{team}"), &[zone]), |it| {
                it["spec"]["template"]["metadata"]["labels"] = json!({"team": team})
            })
        })
    });
    let scene = Scene::of(pools);
    for scene in [scene.clone(), teams().fold(scene, |scene, team| scene.nodes(&format!("b-{team}"), B, 1))] {
        let diagnosis = diagnosed(&scene);
        assert_eq!(causes(&diagnosis), ["pool-order"; 12]);
        assert_says(&diagnosis["findings"][0]["message"], &["`b-team9` is tried before `a-team9`"]);
        assert_says(&diagnosis["findings"][0]["fix"], &["name: team9-zones", "team: team9"]);
    }
}

#[test]
fn zones_are_taken_as_the_clusters_own_account_names_them() {
    let (lacking, only_old_types) = ("us-east-1g", "us-east-1a");
    let mut subnets = class(&[only_old_types, "us-east-1b", lacking]);
    subnets["status"]["subnets"][0]["zoneID"] = "use1-az3".into();
    let scene = Scene::of([pool("web", &[]), subnets]).nodes("web", "us-east-1b", 4);
    assert_eq!(diagnosed(&scene.clone().nodes("web", lacking, 4))["findings"], json!([]));
    assert_eq!(diagnosed(&scene.nodes("web", lacking, 1))["groups"][0]["skew"], 0.6);

    let unproven = diagnosed(&Scene::of([pool("web", &["us-east-1b", lacking])]));
    assert_eq!(unproven["findings"], json!([]));
    assert_says(&unproven["unchecked"], &["Pools name us-east-1g"]);
}

#[test]
fn groups_exposed_workloads_and_open_questions_are_reported() {
    let scene =
        web([1, 1, 1]).running("api", "web", A, 2, &json!({})).running("api", "web", B, 1, &json!({}));
    let mut scene = scene.databases("web", B, 3).running("cache", "web", B, 4, &json!({})).running(
        "cache",
        "web",
        C,
        1,
        &json!({}),
    );
    let diagnosis = diagnosed(&scene);
    let group = &diagnosis["groups"][0];
    assert_eq!(
        (&group["group"], &group["arch"], &group["skew"]),
        (&json!("default"), &json!("arm64"), &json!(0.5))
    );
    assert_eq!(group["zones"][1], json!({"zone": B, "vcpus": 36, "nodes": 9, "permitted": true}));
    let exposed = diagnosis["exposed"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| json!([it["workload"], it["zone"], it["share"], it["tied"]]));
    assert_eq!(
        exposed.collect::<Value>(),
        json!([["default/db", B, 1.0, true], ["default/cache", B, 0.8, false]])
    );

    let text = scene.given_to(spotlevel().arg("diagnose")).success().stdout;
    assert_says(
        &text.into(),
        &["Group default, arm64: uneven, skew 0.50", "██░░", "36 vCPUs, 9 nodes", "4 of 5", "Not checked"],
    );

    scene.0.retain(|it| it["kind"] != "PersistentVolume");
    assert_says(
        &diagnosed(&scene)["unchecked"],
        &["The volumes of 3 pods were not seen", "Spot capacity is not known"],
    );
    scene.0.retain(|it| it["kind"] == "Node");
    let diagnosis = diagnosed(&scene);
    assert_eq!(causes(&diagnosis), ["unexplained"]);
    assert_says(&diagnosis["unchecked"], &["No pool was seen", "No pod was seen"]);
}

#[test]
fn what_aws_denies_is_named_and_the_rest_is_still_judged() {
    let wire = Wire::in_region("eu-south-1");
    wire.deny("ec2:DescribeSubnets");
    wire.deny("ec2:GetSpotPlacementScores");
    wire.region.scale_spot_prices(&A.into(), 2.0);
    let diagnosis =
        web([1, 4, 4]).given_to(wire.spotlevel().args(["diagnose", "--live", "-o", "json"])).json();
    assert_eq!(causes(&diagnosis), ["price"]);
    assert_says(
        &diagnosis["unchecked"],
        &["DescribeSubnets", "GetSpotPlacementScores", "Spot capacity is not known"],
    );
}

#[test]
fn input_that_cannot_be_judged_is_refused_with_its_fix() {
    for (scene, flags, words) in [
        (Scene::of([class(&[A])]), &[][..], "no pool and no Node"),
        (web([1, 1, 1]), &["--region", "us-east-1"], "the nodes are in eu-south-1"),
        (per_zone_pools(), &["--region", "us-east-1"], "has no zone"),
    ] {
        let run = scene.given_to(spotlevel().arg("diagnose").args(flags));
        assert!(run.code == Some(2) && run.stderr.contains(words), "{}", run.stderr);
    }
    let run = finish(spotlevel().arg("diagnose"));
    assert!(run.code == Some(1) && run.stderr.contains("fix: set KUBECONFIG"), "{}", run.stderr);
}
