//! The parts that Karpenter's and eksctl's formats write alike.

use std::collections::BTreeMap;

use spotlevel_core::{
    launch::{check_label_key, check_label_value},
    model::{
        ImageFamily, Kubelet, Labels, Pool, Requirement, ResourceName, Tags, Taint, WorkMix,
        labels::{self, Origin},
        parse_quantity,
        tags::is_reserved_tag,
    },
};

use super::{error::Problem, label_keys, limits::MOST_PODS_PER_NODE, unhonoured, yaml::Field};
use crate::user_data::without_comments;

const FAST_CORES_ANNOTATION: &str = "spotlevel/fast-cores";
const WORK_MIX_ANNOTATION: &str = "spotlevel/work-mix";
/// spotlevel or the kubelet gives these their values.
const RESERVED_LABELS: [&str; 4] =
    [labels::POOL, labels::KARPENTER_POOL, labels::KARPENTER_CLASS, labels::HOSTNAME];

/// The kubelet settings that spotlevel reads or checks.
const KUBELET_KEYS: &[&str] = &[
    "clusterDNS",
    "cpuCFSQuota",
    "evictionHard",
    "evictionMaxPodGracePeriod",
    "evictionSoft",
    "evictionSoftGracePeriod",
    "imageGCHighThresholdPercent",
    "imageGCLowThresholdPercent",
    "kubeReserved",
    "maxPods",
    "podsPerCore",
    "systemReserved",
];
const EVICTION_SIGNALS: &[&str] = &[
    "imagefs.available",
    "imagefs.inodesFree",
    "memory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "pid.available",
];
pub const RESOURCES: &[&str] = &[
    "cpu",
    "memory",
    "nodes",
    "pods",
    "ephemeral-storage",
    "nvidia.com/gpu",
    "amd.com/gpu",
    "aws.amazon.com/neuron",
];

/// It becomes a label's value.
pub fn name<T: From<String>>(field: &Field<'_>) -> Result<T, Problem> {
    let name: String = field.required()?;
    if name.is_empty() {
        return Err(field.error("is empty; give a name"));
    }
    field.check(check_label_value(&name))?;
    Ok(name.into())
}

pub fn check_own_label(key: &str) -> Result<(), String> {
    if RESERVED_LABELS.contains(&key) {
        return Err(format!("`{key}` is set for each node, and a pool cannot choose it; remove it"));
    }
    check_label_key(key)
}

/// A label that describes the machine can only be made true by choosing such a machine, so it is a requirement.
pub fn read_labels(field: &Field<'_>, pool: &mut Pool) -> Result<(), Problem> {
    for (key, field) in field.entries()? {
        let value: String = field.or_default()?;
        field.check(check_own_label(&key).and(check_label_value(&value)))?;
        label_keys::report_if_unknown(&key, &field);
        let canonical = labels::canonical(&key);
        if labels::origin(&canonical) == Origin::Custom {
            pool.labels.insert(key, value);
        } else {
            pool.requirements.push(Requirement::one_of(&canonical, [value]));
        }
    }
    Ok(())
}

/// Reads the annotations that are addressed to spotlevel, and returns the others.
pub fn read_annotations(field: &Field<'_>, pool: &mut Pool) -> Result<Labels, Problem> {
    let mut others = Labels::new();
    for (key, field) in field.entries()? {
        let known = [
            labels::BALANCE_GROUP_ANNOTATION,
            labels::CPU_LIMIT_ANNOTATION,
            FAST_CORES_ANNOTATION,
            WORK_MIX_ANNOTATION,
        ];
        field.refuse_slip(&key, &[&known[..], &labels::DO_NOT_DISRUPT_ANNOTATIONS].concat())?;
        match key.as_str() {
            "compatibility.karpenter.sh/v1beta1-kubelet-conversion" => {
                field.not_honoured(&unhonoured::CONVERTED_KUBELET)
            }
            labels::BALANCE_GROUP_ANNOTATION => pool.balance_group = field.optional()?,
            labels::CPU_LIMIT_ANNOTATION => {
                pool.own_cpu_limit = field.read(|text| parse_quantity("cpu", text))?
            }
            FAST_CORES_ANNOTATION => {
                let flag = |text: &str| {
                    text.parse().map_err(|_| format!("`{text}` is neither \"true\" nor \"false\""))
                };
                pool.wants_fast_cores = field.read(flag)?.unwrap_or_default();
            }
            WORK_MIX_ANNOTATION => pool.work_mix = field.read(WorkMix::parse)?.unwrap_or_default(),
            _ => {
                if key.starts_with("spotlevel/")
                    && !labels::DO_NOT_DISRUPT_ANNOTATIONS.contains(&key.as_str())
                {
                    field.not_honoured(&unhonoured::UNKNOWN_ANNOTATION);
                }
                others.insert(key, field.verbatim()?.unwrap_or_default());
            }
        }
    }
    Ok(others)
}

pub fn taint_list(field: &Field<'_>) -> Result<Vec<Taint>, Problem> {
    let taint = |item: &Field<'_>| {
        item.pass_over(&["timeAdded"]);
        let taint = Taint {
            key: item.get("key").required()?,
            value: item.get("value").or_default()?,
            effect: item.get("effect").required()?,
        };
        checked_taint(taint, item)
    };
    field.items()?.iter().map(taint).collect()
}

pub fn checked_taint(taint: Taint, field: &Field<'_>) -> Result<Taint, Problem> {
    field.check(check_label_key(&taint.key).and(check_label_value(&taint.value))).map(|()| taint)
}

pub fn amounts(entries: Vec<(String, Field<'_>)>) -> Result<BTreeMap<ResourceName, i64>, Problem> {
    let amount = |(name, field): (String, Field<'_>)| {
        field.refuse_slip(&name, RESOURCES)?;
        let amount = field.check(parse_quantity(&name, &field.required::<String>()?))?;
        Ok((name.into(), amount))
    };
    entries.into_iter().map(amount).collect()
}

/// Karpenter can work a kubelet's amounts out for each type, from an expression in CEL.
fn report_if_expression(field: &Field<'_>) -> bool {
    let text = field.optional::<String>().ok().flatten().unwrap_or_default();
    let is_expression =
        text.contains(['(', '*', '/', '?', '_']) || text.contains("vcpus") || text.contains(" + ");
    if is_expression {
        field.not_honoured(&unhonoured::KUBELET_EXPRESSION);
    }
    is_expression
}

fn reserved(field: &Field<'_>) -> Result<BTreeMap<ResourceName, i64>, Problem> {
    amounts(field.entries()?.into_iter().filter(|(_, it)| !report_if_expression(it)).collect())
}

pub fn instance_tags(field: &Field<'_>) -> Result<Tags, Problem> {
    let mut tags = Tags::new();
    for (key, field) in field.entries()? {
        if is_reserved_tag(&key) {
            field.report(&unhonoured::RESERVED_TAG, unhonoured::RESERVED_TAG.note);
        } else {
            tags.insert(key, field.or_default()?);
        }
    }
    Ok(tags)
}

/// Lays KubeletConfiguration fields over `kubelet`.
pub fn read_kubelet(field: &Field<'_>, kubelet: &mut Kubelet) -> Result<(), Problem> {
    for (key, field) in field.entries()?.into_iter().filter(|(_, field)| field.is_given()) {
        field.refuse_slip(&key, KUBELET_KEYS)?;
        match key.as_str() {
            "maxPods" | "podsPerCore" if report_if_expression(&field) => {}
            "maxPods" => kubelet.max_pods = field.count(MOST_PODS_PER_NODE)?,
            "podsPerCore" => kubelet.pods_per_core = field.count(MOST_PODS_PER_NODE)?,
            "kubeReserved" => kubelet.kube_reserved.extend(reserved(&field)?),
            "systemReserved" => kubelet.system_reserved.extend(reserved(&field)?),
            "reservedSystemCPUs" if field.text()?.is_some() => {
                field.report(&unhonoured::RESERVED_CPUS, unhonoured::RESERVED_CPUS.note);
            }
            "registerWithTaints" => field.not_honoured(&unhonoured::KUBELET_TAINTS),
            "evictionHard" => kubelet.eviction_hard.extend(thresholds(&field)?),
            other => drop(kubelet.other.insert(key.clone(), passed_through(other, &field)?)),
        }
    }
    Ok(())
}

fn passed_through(key: &str, field: &Field<'_>) -> Result<serde_json::Value, Problem> {
    Ok(match key {
        "clusterDNS" => field.required::<Vec<String>>()?.into(),
        "cpuCFSQuota" => field.required::<bool>()?.into(),
        "evictionSoft" => thresholds(field)?.into_iter().collect(),
        "evictionSoftGracePeriod" => field.required::<Labels>()?.into_iter().collect(),
        "evictionMaxPodGracePeriod" | "imageGCHighThresholdPercent" | "imageGCLowThresholdPercent" => {
            field.required::<u32>()?.into()
        }
        _ => {
            field.warn("spotlevel does not know this kubelet setting, and passes it on unchecked");
            field.required()?
        }
    })
}

fn thresholds(field: &Field<'_>) -> Result<BTreeMap<String, String>, Problem> {
    let threshold = |(signal, field): (String, Field<'_>)| {
        field.refuse_slip(&signal, EVICTION_SIGNALS)?;
        let text: String = field.required()?;
        let valid = match text.strip_suffix('%') {
            Some(percent) => percent.parse().is_ok_and(|it: f64| (0.0..=100.0).contains(&it)),
            None => parse_quantity(&signal, &text).is_ok(),
        };
        if !valid {
            return Err(field.error(format!("`{text}` is not a threshold; write it like 5% or 500Mi")));
        }
        Ok((signal, text))
    };
    field.entries()?.into_iter().map(threshold).collect()
}

/// A plan knows only the pool's taints, so a node with others would turn away the pods that it was launched for.
pub fn report_own_taints(field: &Field<'_>, family: &ImageFamily, user_data: &str) {
    let names: &[&str] = match family {
        ImageFamily::Al2023 => &["registerWithTaints", "--register-with-taints"],
        ImageFamily::Bottlerocket => &["node-taints"],
        _ => &[],
    };
    if without_comments(user_data).any(|line| names.iter().any(|name| line.contains(name))) {
        field.report(
            &unhonoured::KUBELET_TAINTS,
            "plans would not know of its taints; move the taints to the pool",
        );
    }
}
