//! Other people's files: the examples of Karpenter and eksctl, and EKS's table of pod limits.

use std::{collections::BTreeMap, path::PathBuf};

use spotlevel_core::{
    catalogue::{embedded_market, embedded_regions},
    model::NodeClass,
};

use super::{Folder, assert_has, node_pool};
use crate::support::process::{finish, outside_data, spotlevel};

/// Each with the words that its refusal must hold.
const REFUSED: [(&str, &str); 2] = [
    (
        "05-advanced-nodegroups.yaml",
        "no instance type in eu-west-2: `node.kubernetes.io/instance-type In [c3.8xlarge]`",
    ),
    ("24-nodegroup-subnets.yaml", "not looked up by cidr"),
];

/// EKS's table counts more interfaces than EC2 lists on these types' default network card.
const MAX_PODS_EXCEPTIONS: [&str; 4] =
    ["i7ie.48xlarge", "i7ie.metal-48xl", "i8ge.48xlarge", "i8ge.metal-48xl"];

fn files_in(folder: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(outside_data("corpus").join(folder)).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[test]
#[ignore = "needs the corpus of example files"]
fn every_example_that_defines_a_pool_loads_or_is_refused_for_its_known_reason() {
    let (mut total, mut refusals) = (0, BTreeMap::new());
    for file in ["karpenter-v1", "karpenter-v1beta1", "eksctl"].into_iter().flat_map(files_in) {
        let text = std::fs::read_to_string(&file).unwrap();
        let starts_a_pool =
            |line: &str| ["kind: NodePool", "nodeGroups:", "managedNodeGroups:"].contains(&line.trim_end());
        if !text.lines().any(starts_a_pool) {
            continue;
        }
        total += 1;
        let run = finish(spotlevel().env("CLUSTER_NAME", "prod").args(["check", "-f"]).arg(&file));
        if run.code != Some(0) {
            assert_eq!(run.code, Some(2), "{}", run.stderr);
            let errors: Vec<_> = run.stderr.lines().filter(|line| line.starts_with("error")).collect();
            refusals.insert(file.file_name().unwrap().to_str().unwrap().to_owned(), errors.join("\n"));
        }
    }
    println!("{} of {total} load", total - refusals.len());
    assert_eq!(Vec::from_iter(refusals.keys()), REFUSED.map(|(file, _)| file), "{refusals:#?}");
    REFUSED.iter().for_each(|(file, reason)| assert_has(&refusals[*file], &[reason]));
    assert!(total > 70 && refusals.len() * 20 <= total);
}

#[test]
#[ignore = "needs the corpus of example files"]
fn every_example_workload_is_planned() {
    let files = files_in("karpenter-workloads");
    assert!(files.len() > 10);
    for file in &files {
        let folder = Folder::new();
        let text = std::fs::read_to_string(file).unwrap().replace("replicas: 0", "replicas: 3");
        let pool = node_pool("{key: karpenter.sh/capacity-type, operator: Exists}", "");
        let report =
            finish(folder.command_on("plan", format!("{pool}---\n{text}")).args(["-o", "json"])).json();
        assert_eq!(report["unschedulable"], serde_json::json!([]), "{}", file.display());
        assert_ne!(report["nodes"], serde_json::json!([]), "{}", file.display());
    }
}

#[test]
#[ignore = "needs EKS's table of pod limits"]
fn max_pods_agrees_with_eks_own_table() {
    let markets: Vec<_> = embedded_regions().map(|region| embedded_market(region).unwrap()).collect();
    let table = std::fs::read_to_string(outside_data("data/eni-max-pods.txt")).unwrap();
    let (mut compared, mut different) = (0, BTreeMap::new());
    for (name, theirs) in
        table.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(' '))
    {
        let Some(it) = markets.iter().find_map(|market| market.catalogue.types.get(name)) else { continue };
        compared += 1;
        let ours = NodeClass::default().max_pods(it);
        if ours.to_string() != theirs {
            different.insert(name, (ours, theirs));
        }
    }
    println!("{} of {compared} agree", compared - different.len());
    assert!(compared > 900);
    assert_eq!(Vec::from_iter(different.keys().copied()), MAX_PODS_EXCEPTIONS, "{different:?}");
}
