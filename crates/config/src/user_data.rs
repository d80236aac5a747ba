//! The kubelet settings in a class's own user data that decide what its nodes hold.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use spotlevel_core::{
    launch,
    model::{ImageFamily, Kubelet, NodeClass, ResourceName, UserDataKubelet, parse_quantity},
};

use crate::{limits::MOST_PODS_PER_NODE, yaml::Documents};

/// Each as a field of KubeletConfiguration, then as a flag, which is also Bottlerocket's name for it.
const SETTINGS: [(&str, &str); 6] = [
    ("maxPods", "max-pods"),
    ("podsPerCore", "pods-per-core"),
    ("kubeReserved", "kube-reserved"),
    ("systemReserved", "system-reserved"),
    ("evictionHard", "eviction-hard"),
    ("reservedSystemCPUs", "reserved-cpus"),
];

/// What it sets, and the settings that it mentions in a form that cannot be read, such as a script's variable.
pub fn kubelet_settings(class: &NodeClass) -> (Option<UserDataKubelet>, BTreeSet<&'static str>) {
    let mut reader = Reader::default();
    for part in launch::user_data_parts(class.user_data.as_deref().unwrap_or_default()) {
        let node_configs = node_configs(&part);
        if !node_configs.is_empty() {
            node_configs.iter().for_each(|it| reader.node_config(&it["spec"]["kubelet"]));
        } else if let Ok(document) = toml::from_str::<Value>(&part) {
            reader.file(|_, name| &document["settings"]["kubernetes"][name]);
        } else {
            reader.script(&part, &class.family);
        }
    }
    ((reader.found != UserDataKubelet::default()).then_some(reader.found), reader.unread)
}

/// Whether the class's own kubelet settings give one of [`SETTINGS`], so that a plan can go by them.
pub fn is_stated(kubelet: &Kubelet, field: &str) -> bool {
    match field {
        "maxPods" => kubelet.max_pods.is_some(),
        "podsPerCore" => kubelet.pods_per_core.is_some(),
        "kubeReserved" => !kubelet.kube_reserved.is_empty(),
        "evictionHard" => !kubelet.eviction_hard.is_empty(),
        _ => !kubelet.system_reserved.is_empty(),
    }
}

/// The lines of a script, YAML or TOML, which all begin a comment alike.
pub fn without_comments(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    lines.filter_map(|line| line.split(" #").next())
}

fn node_configs(text: &str) -> Vec<Value> {
    let mut documents = Documents::new(text);
    let all = std::iter::from_fn(|| documents.next_document().ok().flatten()).map(|it| it.to_manifest().0);
    all.filter(|it| it["apiVersion"].as_str().is_some_and(|it| it.starts_with("node.eks.aws/"))).collect()
}

#[derive(Default)]
struct Reader {
    found: UserDataKubelet,
    unread: BTreeSet<&'static str>,
}

impl Reader {
    fn node_config(&mut self, kubelet: &Value) {
        self.file(|field, _| &kubelet["config"][field]);
        let flags = kubelet["flags"].as_array().into_iter().flatten().filter_map(Value::as_str);
        self.flags(&flags.collect::<Vec<_>>().join(" "));
        self.unread.extend((!kubelet["maxPodsExpression"].is_null()).then_some("maxPods"));
    }

    fn file<'a>(&mut self, value_of: impl Fn(&str, &str) -> &'a Value) {
        for (field, name) in SETTINGS {
            let value = value_of(field, name);
            // Reserved CPUs replace the other reservations of CPU wherever those are written, as a flag would.
            let layer = if name == "reserved-cpus" { &mut self.found.flags } else { &mut self.found.config };
            if !value.is_null() && set(layer, field, value).is_none() {
                self.unread.insert(field);
            }
        }
    }

    /// Only a class that starts its own kubelet hands it the flags in a script.
    fn script(&mut self, text: &str, family: &ImageFamily) {
        let starts_kubelet = !matches!(family, ImageFamily::Al2023 | ImageFamily::Bottlerocket);
        for line in without_comments(text) {
            if starts_kubelet {
                self.flags(line);
                // As in a NodeConfig that the script writes.
                let count = line.trim().strip_prefix("maxPods:").map(|it| Value::from(it.trim()));
                if count.is_some_and(|it| set(&mut self.found.config, "maxPods", &it).is_some()) {
                    continue;
                }
            }
            let is_mentioned = |(field, flag): &(&str, &str)| {
                line.contains(field) || !starts_kubelet && line.contains(&format!("--{flag}"))
            };
            self.unread.extend(SETTINGS.into_iter().filter(is_mentioned).map(|(field, _)| field));
        }
    }

    fn flags(&mut self, line: &str) {
        for (field, flag) in SETTINGS {
            let Some((_, rest)) = line.rsplit_once(&format!("--{flag}")) else { continue };
            let Some(rest) = rest.strip_prefix(['=', ' ']) else { continue };
            let ends = |c: char| c.is_whitespace() || "'\"\\".contains(c);
            let text = rest.trim_start_matches(ends).split(ends).next().unwrap_or_default();
            let pairs: Option<Value> = text.split(',').map(|pair| pair.split_once(['=', '<'])).collect();
            if set(&mut self.found.flags, field, &pairs.unwrap_or_else(|| text.into())).is_none() {
                self.unread.insert(field);
            }
        }
    }
}

fn set(kubelet: &mut Kubelet, field: &str, value: &Value) -> Option<()> {
    let count = || text(value).parse().ok().filter(|count| *count <= MOST_PODS_PER_NODE);
    match field {
        "maxPods" => kubelet.max_pods = Some(count()?),
        "podsPerCore" => kubelet.pods_per_core = Some(count()?),
        "kubeReserved" => kubelet.kube_reserved.extend(amounts(value)?),
        "systemReserved" => kubelet.system_reserved.extend(amounts(value)?),
        "evictionHard" => {
            for (signal, threshold) in value.as_object()? {
                parse_quantity(signal, text(threshold).trim_end_matches('%')).ok()?;
                kubelet.eviction_hard.insert(signal.clone(), text(threshold));
            }
        }
        _ => {
            kubelet.system_reserved.insert("cpu".into(), 1000 * cpus_in(&text(value))?);
            kubelet.kube_reserved.insert("cpu".into(), 0);
        }
    }
    Some(())
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn amounts(value: &Value) -> Option<BTreeMap<ResourceName, i64>> {
    let amount =
        |(name, it): (&String, &Value)| Some((name.as_str().into(), parse_quantity(name, &text(it)).ok()?));
    value.as_object()?.iter().map(amount).collect()
}

/// Of a list such as `0-1,4`.
fn cpus_in(list: &str) -> Option<i64> {
    let size = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(i64::from(last.parse::<u16>().ok()?.checked_sub(first.parse().ok()?)?) + 1)
    };
    list.split(',').map(size).sum()
}
