//! The parts that Karpenter's and eksctl's formats write alike.

use std::collections::BTreeMap;

use spotlevel_core::{
    launch::{self, check_label_key, check_label_value},
    model::{
        ImageFamily, Kubelet, Labels, Pool, Requirement, ResourceName, Tags, Taint, WorkMix,
        labels::{self, Origin},
        parse_quantity,
        tags::is_reserved_tag,
    },
};

use super::{error::Problem, yaml::Field};

const WORK_MIX_ANNOTATION: &str = "spotlevel/work-mix";
/// spotlevel or the kubelet gives these their values.
const RESERVED_LABELS: [&str; 4] =
    [labels::POOL, labels::KARPENTER_POOL, labels::KARPENTER_CLASS, labels::HOSTNAME];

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
        match key.as_str() {
            labels::BALANCE_GROUP_ANNOTATION => pool.balance_group = field.optional()?,
            WORK_MIX_ANNOTATION => pool.work_mix = field.read(WorkMix::parse)?.unwrap_or_default(),
            _ => {
                if key.starts_with("spotlevel/")
                    && !labels::DO_NOT_DISRUPT_ANNOTATIONS.contains(&key.as_str())
                {
                    field.not_honoured(&format!(
                        "a pool takes {} and {WORK_MIX_ANNOTATION}",
                        labels::BALANCE_GROUP_ANNOTATION
                    ));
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

pub fn amounts(field: &Field<'_>) -> Result<BTreeMap<ResourceName, i64>, Problem> {
    let amount = |(name, field): (String, Field<'_>)| {
        let amount = field.check(parse_quantity(&name, &field.required::<String>()?))?;
        Ok((name.into(), amount))
    };
    field.entries()?.into_iter().map(amount).collect()
}

pub fn instance_tags(field: &Field<'_>) -> Result<Tags, Problem> {
    let mut tags = Tags::new();
    for (key, field) in field.entries()? {
        if is_reserved_tag(&key) {
            field.warn("left off the instances, since tags with this prefix say who owns them");
        } else {
            tags.insert(key, field.or_default()?);
        }
    }
    Ok(tags)
}

/// Lays KubeletConfiguration fields over `kubelet`.
pub fn read_kubelet(field: &Field<'_>, kubelet: &mut Kubelet) -> Result<(), Problem> {
    for (key, field) in field.entries()?.into_iter().filter(|(_, field)| field.is_given()) {
        match key.as_str() {
            "maxPods" => kubelet.max_pods = field.optional()?,
            "podsPerCore" => kubelet.pods_per_core = field.optional()?,
            "kubeReserved" => kubelet.kube_reserved.extend(amounts(&field)?),
            "systemReserved" => kubelet.system_reserved.extend(amounts(&field)?),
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

pub fn warn_of_overridden(field: &Field<'_>, family: &ImageFamily, user_data: &str) {
    for setting in launch::overridden_settings(family, user_data) {
        field.warn(format!(
            "its {setting} is replaced by the value that spotlevel plans with; set it among the kubelet settings"
        ));
    }
}
