//! A chosen pool in Karpenter's and eksctl's formats.

use std::fmt::Display;

use itertools::Itertools;
use spotlevel_core::model::labels::{ARCH, CAPACITY_TYPE, INSTANCE_TYPE, ZONE};

use super::PoolChoice;

/// eksctl would otherwise keep the group at its first size.
const MOST_NODES: usize = 30;

/// Names the class `default`, and does not define it.
pub fn node_pool(pool: &PoolChoice) -> String {
    let (arch, zones, types) = (pool.arch, items(&pool.zones, 12), items(&pool.types, 12));
    format!(
        "apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: spot-{arch}
spec:
  template:
    spec:
      nodeClassRef:
        group: karpenter.k8s.aws
        kind: EC2NodeClass
        name: default
      requirements:
        - key: {CAPACITY_TYPE}
          operator: In
          values: [spot]
        - key: {ARCH}
          operator: In
          values: [{arch}]
        - key: {ZONE}
          operator: In
          values:
{zones}
        - key: {INSTANCE_TYPE}
          operator: In
          values:
{types}"
    )
}

pub fn eksctl(pool: &PoolChoice) -> String {
    let (arch, region, least) = (pool.arch, &pool.region, pool.zones.len());
    let (zones, types) = (items(&pool.zones, 6), items(&pool.types, 6));
    format!(
        "apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata:
  name: my-cluster # Put your cluster's name here.
  region: {region}
managedNodeGroups:
  - name: spot-{arch}
    amiFamily: AmazonLinux2023
    spot: true
    privateNetworking: true
    minSize: {least}
    maxSize: {MOST_NODES}
    availabilityZones:
{zones}
    instanceTypes:
{types}"
    )
}

/// A name that is more than letters, digits, dots and hyphens is quoted, so that it stays one value.
fn items(names: impl IntoIterator<Item = impl Display>, indent: usize) -> String {
    let item = |name: String| {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
        let value = if is_plain { name } else { serde_json::Value::from(name).to_string() };
        format!("{:indent$}- {value}", "")
    };
    names.into_iter().map(|name| item(name.to_string())).join("\n")
}
