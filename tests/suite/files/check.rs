use serde_json::{Value, json};

use super::{Folder, assert_has, node_pool, text_of};
use crate::support::{
    process::{finish, spotlevel},
    wire::Wire,
};

fn check(content: &str) -> Value {
    finish(Folder::new().command_on("check", content).args(["-o", "json"])).json()
}

fn pools_and_class() -> String {
    format!("{}---\n{}", text_of("two-zone-pools.yaml"), text_of("node-class.yaml"))
}

#[test]
fn each_pools_effective_zones_and_types_are_listed() {
    let report = check(&pools_and_class());
    let pool = &report["pools"][1];
    assert_eq!((&pool["name"], &pool["zones"]), (&json!("standard-az-b"), &json!(["eu-south-1b"])));
    assert_eq!(
        (&pool["architectures"], &pool["capacityTypes"]),
        (&json!(["arm64", "amd64"]), &json!(["spot"]))
    );
    let types = pool["instanceTypes"].as_array().unwrap();
    assert!(types.contains(&json!("m6g.xlarge")) && !types.contains(&json!("m6g.large")));
    assert_eq!(report["warnings"].as_array().unwrap().len(), 4, "only those for the two stray fields");
}

#[test]
fn a_node_groups_zone_restriction_is_shown_without_a_vpc_section() {
    let text = text_of("single-zone-group.yaml");
    assert_eq!(check(&text)["pools"][0]["zones"], json!(["us-west-2b"]));
    let run = finish(&mut Folder::new().command_on("check", text)).success();
    assert_has(&run.stdout, &["on-demand-4", "us-west-2b", "m7i-flex.2xlarge", "built-in catalogue"]);
    assert_has(&run.stderr, &["add an EC2NodeClass"]);
}

#[test]
fn a_group_kept_to_a_subnet_by_id_is_told_that_its_zones_are_unknown_offline() {
    let text =
        text_of("single-zone-group.yaml").replace("availabilityZones: [us-west-2b]", "subnets: [subnet-1]");
    assert_has(check(&text)["warnings"].to_string(), &["kept to the zones of subnet-1"]);
}

#[test]
fn per_zone_pools_of_different_weights_are_a_trap() {
    let warnings = check(&pools_and_class().replacen("weight: 100", "weight: 70", 1))["warnings"].to_string();
    assert_has(
        &warnings,
        &["`standard-az-b` has weight 100", "eu-south-1b will fill while eu-south-1a waits"],
    );
    assert!(!warnings.contains("`standard-az-a` has weight"));
}

#[test]
fn a_pool_that_names_no_architecture_may_use_both_and_is_warned() {
    let report = check(&node_pool("", ""));
    assert_eq!(report["pools"][0]["architectures"], json!(["arm64", "amd64"]));
    assert_has(report["warnings"].to_string(), &["names no architecture", "on-demand only", "no node class"]);
}

#[test]
fn too_few_spot_types_and_names_that_the_region_lacks_are_traps() {
    let requirements = "{key: karpenter.sh/capacity-type, operator: In, values: [spot]}, \
                        {key: node.kubernetes.io/instance-type, operator: In, values: [m5.large, m5.huge]}, \
                        {key: topology.kubernetes.io/zone, operator: In, values: [us-east-2a, us-east-2z]}";
    let warnings = check(&node_pool(requirements, ""))["warnings"].to_string();
    assert_has(
        warnings,
        &["too few types for Spot (1 for amd64", "does not offer: m5.huge", "us-east-2z, which is not"],
    );
}

#[test]
fn the_region_comes_from_the_flag_then_the_files_then_the_environment() {
    let region = |content: &str, args: &[&str], variable: &str| {
        let folder = Folder::new();
        finish(
            folder.command_on("check", content).args(["-o", "json"]).args(args).env("AWS_REGION", variable),
        )
        .json()
    };
    let open = node_pool("", "");
    assert_eq!(region(&open, &["--region", "eu-west-1"], "ap-south-1")["region"], "eu-west-1");
    assert_eq!(region(&pools_and_class(), &[], "ap-south-1")["region"], "eu-south-1");
    assert_eq!(region(&open, &[], "ap-south-1")["region"], "ap-south-1");
    assert_has(region(&open, &[], "")["warnings"].to_string(), &["us-east-1 is assumed"]);
}

#[test]
fn a_config_without_pools_is_valid() {
    let folder = Folder::new();
    let run =
        finish(spotlevel().args(["check", "-c"]).arg(folder.write("c.yaml", "region: us-east-2"))).success();
    assert_has(run.stdout, &["valid"]);
}

#[test]
fn a_zone_that_cannot_exist_is_refused_and_one_that_the_catalogue_lacks_draws_a_warning() {
    let folder = Folder::new();
    for zone in ["us-east2a", "us-east-2", "use2-az1"] {
        let config =
            folder.write("c.yaml", format!("{{region: us-east-2, provisioner: {{excludeZones: [{zone}]}}}}"));
        let refused = finish(spotlevel().args(["check", "-c"]).arg(config));
        assert!(refused.code == Some(2) && refused.stderr.contains("is not a zone"), "{}", refused.stderr);
    }
    let config = folder.write("c.yaml", "{region: us-east-2, provisioner: {excludeZones: [us-east-2z]}}");
    assert_has(finish(spotlevel().args(["check", "-c"]).arg(config)).success().stderr, &["names us-east-2z"]);
}

#[test]
fn a_live_check_finds_the_zone_with_no_subnet_and_changes_nothing() {
    let wire = Wire::in_region("eu-south-1");
    wire.region
        .configure(|settings| settings.subnets.retain(|_, subnet| subnet.zone.as_str() != "eu-south-1c"));
    let folder = Folder::new();
    let file = folder.write("in.yaml", format!("{}---\n{}", node_pool("", ""), text_of("node-class.yaml")));
    let report = finish(
        wire.spotlevel().args(["check", "--live", "--region", "eu-south-1", "-o", "json", "-f"]).arg(file),
    )
    .json();
    assert_eq!(report["pools"][0]["zones"], json!(["eu-south-1a", "eu-south-1b"]));
    assert_has(report["warnings"].to_string(), &["has no subnet in eu-south-1c"]);
    assert!(wire.changes().is_empty());
}

#[test]
fn with_no_file_both_ways_to_give_one_are_named() {
    for arguments in [&["check"][..], &["check", "--live"], &["plan"]] {
        let refused = finish(spotlevel().args(arguments));
        assert_eq!(refused.code, Some(2));
        assert_has(refused.stderr, &["-c spotlevel.yaml", "-f PATH"]);
    }
}
