//! A Karpenter NodePool.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;
use spotlevel_core::{
    launch::check_label_value,
    model::{
        ClassName, Kubelet, Operator, Pool, PoolObjectKey, PoolObjectKind, Requirement,
        labels::{self, Origin},
        parse_quantity,
    },
};

use super::{
    disruption::disruption,
    version::{Version, open},
};
use crate::{
    ConfigError, common,
    error::{Problem, suggestion},
    label_keys,
    limits::{MOST_KEPT_NODES, MOST_MIN_VALUES, MOST_OF_ANYTHING},
    unhonoured::{self, Object},
    yaml::{self, Field},
};

const AUTO_MODE_GROUP: &str = "eks.amazonaws.com";

/// A pool whose class has yet to be looked up.
#[derive(Clone, Debug, PartialEq)]
pub struct NodePool {
    pub pool: Pool,
    pub class: Option<ClassName>,
    /// v1beta1 keeps these in the pool.
    pub kubelet: Option<Kubelet>,
    /// By label key.
    pub requirement_lines: BTreeMap<String, u32>,
    /// The whole object, for the caller to fill in.
    pub manifest: Arc<Value>,
}

pub fn node_pool(root: &Field<'_>) -> Result<NodePool, Problem> {
    let version = open(root)?;
    let (metadata, spec) = (root.get("metadata"), root.get("spec"));
    let (node_metadata, node) = (spec.get("template").get("metadata"), spec.get("template").get("spec"));
    let mut pool = Pool { name: common::name(&metadata.get("name"))?, ..Pool::default() };
    if !node.is_given() {
        return Err(node.error("is missing; add it, with the pool's requirements and nodeClassRef"));
    }
    pool.priority = spec.get("weight").or_default()?;
    pool.taints = common::taint_list(&node.get("taints"))?;
    pool.startup_taints = common::taint_list(&node.get("startupTaints"))?;
    pool.disruption = disruption(&spec.get("disruption"), &node, version)?;
    common::read_annotations(&metadata.get("annotations"), &mut pool)?;
    pool.annotations = common::read_annotations(&node_metadata.get("annotations"), &mut pool)?;
    common::read_labels(&node_metadata.get("labels"), &mut pool)?;
    node_metadata.pass_over(&["creationTimestamp"]);
    read_size(&spec, &mut pool)?;

    let mut requirement_lines = BTreeMap::new();
    for item in node.get("requirements").items()? {
        requirement_lines.insert(read_requirement(&item, &mut pool)?, item.line);
    }

    let reference = node.get("nodeClassRef");
    reference.pass_over(&["apiVersion"]);
    if reference.get("kind").text()?.is_some_and(|kind| kind != "EC2NodeClass") {
        reference.get("kind").not_honoured(&unhonoured::OTHER_CLASS_KIND);
    }
    pool.auto_mode_labels |= reference.get("group").or_default::<String>()? == AUTO_MODE_GROUP;
    let kubelet = kubelet(&node.get("kubelet"), version)?;
    root.report_unhonoured(Object::NodePool)?;
    pool.refused_fields = root.take_refused();
    Ok(NodePool {
        pool,
        class: reference.get("name").optional()?,
        kubelet,
        requirement_lines,
        manifest: Arc::default(),
    })
}

fn kubelet(field: &Field<'_>, version: Version) -> Result<Option<Kubelet>, Problem> {
    if version == Version::V1 {
        field.not_honoured(&unhonoured::V1_POOL_KUBELET);
    }
    if version == Version::V1 || !field.is_given() {
        return Ok(None);
    }
    let mut kubelet = Kubelet::default();
    common::read_kubelet(field, &mut kubelet)?;
    Ok(Some(kubelet))
}

fn read_size(spec: &Field<'_>, pool: &mut Pool) -> Result<(), Problem> {
    pool.limits = common::amounts(spec.get("limits").entries()?)?;
    for (name, field) in spec.get("limits").entries()? {
        let known = common::RESOURCES;
        if name == "nodes" && pool.limits["nodes"] > MOST_OF_ANYTHING.into() {
            return Err(field.error(format!("this is too many; the most is {MOST_OF_ANYTHING}")));
        }
        if !name.contains('/') && !name.starts_with("hugepages-") && !known.contains(&name.as_str()) {
            field.warn(format!(
                "no node has this resource, so it limits nothing; {}",
                suggestion(&name, known)
            ));
        }
    }
    pool.max_nodes = pool.limits.remove("nodes").map(|nodes| u32::try_from(nodes).unwrap_or(u32::MAX));
    // A pool with replicas has that many nodes, whatever pods are waiting.
    if let Some(replicas) = spec.get("replicas").count(MOST_KEPT_NODES)? {
        pool.min_nodes = replicas.min(pool.max_nodes.unwrap_or(replicas));
        pool.max_nodes = Some(pool.min_nodes);
    }
    Ok(())
}

/// Returns the canonical key.
fn read_requirement(item: &Field<'_>, pool: &mut Pool) -> Result<String, Problem> {
    let written: String = item.get("key").required()?;
    item.check(common::check_own_label(&written))?;
    label_keys::report_if_unknown(&written, &item.get("key"));
    let key = labels::canonical(&written);
    pool.auto_mode_labels |= written.starts_with(AUTO_MODE_GROUP) && written != key;

    let values_field = item.get("values");
    let values: Vec<String> = values_field.or_default()?;
    let operator: String = item.get("operator").required()?;
    let requirement = item.check(Requirement::parse(&key, &operator, values.clone()))?;
    match &requirement.operator {
        Operator::In(values) if values.is_empty() => {
            return Err(item.error("In needs at least one value; add values"));
        }
        Operator::In(values) if labels::origin(&key) == Origin::Custom => {
            values_field.check(values.iter().try_for_each(|value| check_label_value(value)))?;
        }
        Operator::In(values) if key == labels::CAPACITY_TYPE && values.contains("reserved") => {
            values_field.not_honoured(&unhonoured::RESERVED_CAPACITY);
        }
        Operator::Exists | Operator::DoesNotExist if !values.is_empty() => {
            values_field.report(&unhonoured::NEEDLESS_VALUES, unhonoured::NEEDLESS_VALUES.note);
        }
        _ => {}
    }
    pool.requirements.push(requirement);
    if let Some(count) = item.get("minValues").count(MOST_MIN_VALUES)? {
        if count > 1 && labels::origin(&key) != Origin::Type {
            item.get("minValues").not_honoured(&unhonoured::SINGLE_VALUED);
        }
        let least = pool.min_values.entry(key.clone()).or_default();
        *least = (count as usize).max(*least);
    }
    Ok(key)
}

/// The class that a NodePool names.
pub fn class_key(pool: &Value) -> PoolObjectKey {
    let reference = &pool["spec"]["template"]["spec"]["nodeClassRef"];
    let is_auto_mode = reference["group"] == AUTO_MODE_GROUP;
    PoolObjectKey {
        kind: if is_auto_mode { PoolObjectKind::AutoModeClass } else { PoolObjectKind::Ec2NodeClass },
        name: reference["name"].as_str().unwrap_or_default().into(),
    }
}

pub fn is_auto_mode(pool: &Value) -> bool {
    class_key(pool).kind == PoolObjectKind::AutoModeClass
}

/// Whether Karpenter launches nothing for a NodePool. It fills a pool with `replicas` whatever the CPU limit.
pub fn is_stopped(pool: &Value) -> bool {
    let limit = &pool["spec"]["limits"]["cpu"];
    let text = limit.as_str().map_or_else(|| limit.to_string(), str::to_owned);
    parse_quantity("cpu", &text) == Ok(0) && pool["spec"]["replicas"].is_null()
}

/// A live Karpenter NodePool object. Its class is not looked up.
pub fn karpenter_pool(object: &Value) -> Result<Pool, ConfigError> {
    let read = yaml::read_fields(&yaml::Node::from_json(object), node_pool);
    read.map(|(it, _)| it.pool).map_err(|problem| ConfigError::at("NodePool", problem.message))
}
