//! The pool that a node group describes: its types, sizes, labels and taints.

use std::{collections::BTreeMap, time::Duration};

use spotlevel_core::model::{
    Allowance, Arch, Budget, BudgetReason, CapacityType, Disruption, MIB, Operator, Pool, Requirement, Taint,
    TypePattern, labels, parse_quantity,
};

use super::network::Placement;
use crate::{
    common,
    error::Problem,
    limits::{MOST_KEPT_NODES, MOST_OF_ANYTHING},
    unhonoured,
    yaml::Field,
};

/// eksctl's own defaults.
const DEFAULT_TYPE: &str = "m5.large";
const DEFAULT_SIZE: u32 = 2;
/// As long as cluster-autoscaler waits before it removes a group's node.
const CONSOLIDATE_AFTER: Duration = Duration::from_secs(600);

/// Also gives the line of each requirement.
pub fn pool(
    group: &Field<'_>,
    cluster: Option<&str>,
    managed: bool,
    placement: &Placement,
) -> Result<(Pool, BTreeMap<String, u32>), Problem> {
    let mut pool = Pool {
        name: common::name(&group.get("name"))?,
        taints: taints(&group.get("taints"))?,
        disruption: disruption(group, managed)?,
        type_patterns: type_patterns(&group.get("instanceSelector"))?,
        ..Pool::default()
    };
    read_size(group, &mut pool)?;

    let capacity_types = capacity_types(group, pool.max_nodes.unwrap_or_default())?;
    let mut requirements = types(group)?;
    requirements.push((Requirement::one_of(labels::CAPACITY_TYPE, &capacity_types), group.line));
    if !placement.zones.is_empty() {
        requirements.push((Requirement::one_of(labels::ZONE, &placement.zones), placement.zones_line));
    }
    let lines = requirements.iter().map(|(it, line)| (it.key.clone(), *line)).collect();
    pool.requirements = requirements.into_iter().map(|(it, _)| it).collect();

    // Workloads that were written for the group select on these.
    let name = pool.name.to_string();
    let billing = if capacity_types == [CapacityType::Spot] { "SPOT" } else { "ON_DEMAND" };
    let inherited = [
        ("alpha.eksctl.io/nodegroup-name", Some(name.as_str())),
        (
            "alpha.eksctl.io/cluster-name",
            cluster.filter(|it| spotlevel_core::launch::check_label_value(it).is_ok()),
        ),
        ("eks.amazonaws.com/nodegroup", managed.then_some(name.as_str())),
        (labels::EKS_CAPACITY_TYPE, managed.then_some(billing)),
    ];
    pool.labels.extend(inherited.into_iter().filter_map(|(key, it)| Some((key.to_owned(), it?.to_owned()))));
    common::read_labels(&group.get("labels"), &mut pool)?;
    Ok((pool, lines))
}

fn disruption(group: &Field<'_>, managed: bool) -> Result<Disruption, Problem> {
    let suspended = group.get("asgSuspendProcesses");
    if suspended.or_default::<Vec<String>>()?.iter().any(|it| it == "Launch" || it == "Terminate") {
        suspended.not_honoured(&unhonoured::FROZEN_GROUP);
    }
    let lifetime = group.get("maxInstanceLifetime").count(MOST_OF_ANYTHING)?.filter(|seconds| *seconds > 0);
    let mut disruption = Disruption {
        consolidate_after: Some(CONSOLIDATE_AFTER),
        expire_after: lifetime.map(|seconds| Duration::from_secs(seconds.into())),
        spares_local_storage: true,
        ..Disruption::default()
    };
    let update = group.get("updateConfig");
    let count = update.get("maxUnavailable").count(MOST_OF_ANYTHING)?.map(Allowance::Nodes);
    let share = update.get("maxUnavailablePercentage").count(100)?.map(Allowance::Percent);
    // EKS updates a managed group one node at a time.
    if let Some(nodes) = count.or(share).or(managed.then_some(Allowance::Nodes(1))) {
        disruption.budgets.push(Budget { nodes, reasons: [BudgetReason::Drifted].into(), window: None });
    }
    Ok(disruption)
}

fn type_patterns(selector: &Field<'_>) -> Result<Vec<TypePattern>, Problem> {
    let mut patterns = Vec::new();
    for (field, allows) in [(selector.get("allow"), true), (selector.get("deny"), false)] {
        patterns.extend(field.text()?.map(|text| field.check(TypePattern::new(&text, allows))).transpose()?);
    }
    Ok(patterns)
}

/// A list, or a map from key to `VALUE:EFFECT`.
fn taints(field: &Field<'_>) -> Result<Vec<Taint>, Problem> {
    if field.is_list() {
        return common::taint_list(field);
    }
    let taint = |(key, field): (String, Field<'_>)| {
        let text: String = field.required()?;
        let (value, effect) = text.split_once(':').unwrap_or(("", &text));
        let effect =
            field.check(effect.parse().map_err(|it| format!("{it}; write it like true:NoSchedule")))?;
        common::checked_taint(Taint { key, value: value.to_owned(), effect }, &field)
    };
    field.entries()?.into_iter().map(taint).collect()
}

fn read_size(group: &Field<'_>, pool: &mut Pool) -> Result<(), Problem> {
    let (min, max, desired) = (group.get("minSize"), group.get("maxSize"), group.get("desiredCapacity"));
    let (least, most, start) =
        (min.count(MOST_KEPT_NODES)?, max.count(MOST_OF_ANYTHING)?, desired.count(MOST_KEPT_NODES)?);
    pool.min_nodes = least.or(start).unwrap_or(DEFAULT_SIZE.min(most.unwrap_or(DEFAULT_SIZE)));
    let max_nodes = most.or(start).unwrap_or(pool.min_nodes);
    if pool.min_nodes > max_nodes {
        return Err(max.error(format!("{max_nodes} is below the least size, {}; raise it", pool.min_nodes)));
    }
    if most.is_none() {
        max.warn(format!("is not given, so as in eksctl the group cannot grow past {max_nodes}; add it"));
    }
    if start.is_some_and(|start| start != pool.min_nodes) {
        desired.report(&unhonoured::DESIRED_CAPACITY, unhonoured::DESIRED_CAPACITY.note);
    }
    pool.max_nodes = Some(max_nodes);
    Ok(())
}

fn capacity_types(group: &Field<'_>, max_nodes: u32) -> Result<Vec<CapacityType>, Problem> {
    let mix = group.get("instancesDistribution");
    let (base, share) = (mix.get("onDemandBaseCapacity"), mix.get("onDemandPercentageAboveBaseCapacity"));
    let percent = share.count(100)?.unwrap_or(if group.get("spot").or_default()? { 0 } else { 100 });
    let types = match (base.count(MOST_OF_ANYTHING)?.unwrap_or(0), percent) {
        (0, 0) => vec![CapacityType::Spot],
        (base, percent) if percent == 100 || base >= max_nodes.max(1) => vec![CapacityType::OnDemand],
        _ => {
            [base, share].iter().for_each(|it| it.not_honoured(&unhonoured::ON_DEMAND_SHARE));
            CapacityType::ALL.to_vec()
        }
    };
    let price = mix.get("maxPrice");
    if types.contains(&CapacityType::Spot) {
        price.not_honoured(&unhonoured::MAX_PRICE);
    }
    Ok(types)
}

fn types(group: &Field<'_>) -> Result<Vec<(Requirement, u32)>, Problem> {
    let list = group.get("instanceTypes").or(group.get("instancesDistribution").get("instanceTypes"));
    let (single, selector) = (group.get("instanceType"), group.get("instanceSelector"));
    let mut names: Vec<String> = list.or_default()?;
    names.extend(single.text()?.filter(|name| name != "mixed"));
    let mut requirements = selected(&selector)?;
    if names.is_empty() && requirements.is_empty() {
        single.warn(format!("is not given, so as in eksctl it is {DEFAULT_TYPE}"));
        names.push(DEFAULT_TYPE.to_owned());
    }
    if !names.is_empty() {
        requirements.push((Requirement::one_of(labels::INSTANCE_TYPE, names), list.or(single).line));
    }
    Ok(requirements)
}

fn selected(selector: &Field<'_>) -> Result<Vec<(Requirement, u32)>, Problem> {
    if !selector.asks_for_something() && !selector.get("gpus").is_given() {
        selector.pass_over(&["cpuArchitecture", "memory", "neuron_devices", "vCPUs"]);
        return Ok(Vec::new());
    }
    let arch = selector.get("cpuArchitecture");
    let chosen = arch.read(|name| if name == "x86_64" { Ok(Arch::Amd64) } else { name.parse() })?;
    let mut requirements =
        vec![(Requirement::one_of(labels::ARCH, [chosen.unwrap_or(Arch::Amd64)]), arch.line)];
    let count = |key| Ok((selector.get(key).optional::<i64>()?, selector.get(key).line));
    let memory = selector.get("memory");
    for (label, (amount, line)) in [
        ("cpu", count("vCPUs")?),
        ("memory", (memory.read(memory_mib)?, memory.line)),
        ("gpu-count", count("gpus")?),
        ("accelerator-count", count("neuron_devices")?),
    ] {
        let key = format!("karpenter.k8s.aws/instance-{label}");
        match amount {
            Some(0) if label.ends_with("-count") => {
                requirements.push((Requirement { key, operator: Operator::DoesNotExist }, line));
            }
            Some(0) | None => {}
            Some(amount) => requirements.push((Requirement::one_of(&key, [amount]), line)),
        }
    }
    Ok(requirements)
}

/// eksctl reads a bare number as GiB, and `GB` as `GiB`.
fn memory_mib(text: &str) -> Result<i64, String> {
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let suffix = match unit.to_lowercase().as_str() {
        "m" | "mb" | "mi" | "mib" => Some("Mi"),
        "" | "g" | "gb" | "gi" | "gib" => Some("Gi"),
        "t" | "tb" | "ti" | "tib" => Some("Ti"),
        _ => None,
    };
    let bytes =
        suffix.and_then(|suffix| parse_quantity("memory", &format!("{}{suffix}", number.trim())).ok());
    bytes
        .map(|bytes| bytes / MIB)
        .ok_or_else(|| format!("`{text}` is not an amount of memory; write it like 4GiB"))
}
