//! The node groups of an eksctl ClusterConfig. spotlevel launches its own nodes to their description.

mod class;
mod disks;
mod iam;
mod network;
mod pool;

use std::collections::BTreeMap;

pub use class::ClassOverlay;
use spotlevel_core::model::{Pool, RegionName};

use super::{common, error::Problem, unhonoured::Object, yaml::Field};

pub struct ClusterConfig {
    pub region: Option<RegionName>,
    pub groups: Vec<NodeGroup>,
}

pub struct NodeGroup {
    pub pool: Pool,
    pub class: ClassOverlay,
    pub line: u32,
    /// By label key.
    pub requirement_lines: BTreeMap<String, u32>,
}

pub fn cluster_config(root: &Field<'_>) -> Result<ClusterConfig, Problem> {
    // As eksctl does.
    root.ignore_case_of_keys();
    root.pass_over(&["apiVersion", "kind", "status"]);
    let metadata = root.get("metadata");
    // The control plane is asked for its own version.
    metadata.pass_over(&["version", "annotations"]);
    let cluster: Option<String> = metadata.get("name").optional()?;
    let cluster_tags = common::instance_tags(&metadata.get("tags"))?;
    let network = network::Network::read(root)?;
    root.report_unhonoured(Object::ClusterConfig)?;
    let refused_for_all = root.take_refused();

    let mut groups = Vec::new();
    for (key, managed) in [("nodeGroups", false), ("managedNodeGroups", true)] {
        for field in root.get(key).items()? {
            let placement = network.placement(&field)?;
            let (mut pool, requirement_lines) = pool::pool(&field, cluster.as_deref(), managed, &placement)?;
            let class = ClassOverlay::read(&field, cluster.as_deref(), &cluster_tags, placement)?;
            field.report_unhonoured(Object::NodeGroup)?;
            pool.refused_fields = [refused_for_all.clone(), field.take_refused()].concat();
            groups.push(NodeGroup { pool, class, line: field.line, requirement_lines });
        }
    }
    Ok(ClusterConfig { region: metadata.get("region").optional()?, groups })
}
