//! What the API server adds to a pod as it creates it, for planning without a cluster.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use spotlevel_core::model::Namespace;

const BUILT_IN_PRIORITIES: [(&str, i32); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

struct PriorityClass {
    value: i32,
    is_default: bool,
}

#[derive(Default)]
pub struct Admission {
    priority_classes: BTreeMap<String, PriorityClass>,
    runtime_classes: BTreeMap<String, Value>,
    limit_ranges: BTreeMap<Namespace, BTreeMap<String, Value>>,
}

impl Admission {
    pub fn reads(group: &str, kind: &str) -> bool {
        matches!(
            (group, kind),
            ("scheduling.k8s.io", "PriorityClass") | ("node.k8s.io", "RuntimeClass") | ("", "LimitRange")
        )
    }

    pub fn add(&mut self, namespace: Namespace, name: String, object: Value) -> Result<(), String> {
        match object["kind"].as_str() {
            Some("PriorityClass") => {
                // The reader of YAML makes text of whatever is called `value`.
                let value =
                    object["value"].as_str().map_or_else(|| object["value"].to_string(), str::to_owned);
                let value = value.parse().map_err(
                    |_| "this PriorityClass has no usable value; give a whole number up to 1000000000",
                )?;
                self.priority_classes
                    .insert(name, PriorityClass { value, is_default: object["globalDefault"] == true });
            }
            Some("RuntimeClass") => drop(self.runtime_classes.insert(name, object)),
            _ => drop(self.limit_ranges.entry(namespace).or_default().insert(name, object)),
        }
        Ok(())
    }

    pub fn admit(&self, namespace: &Namespace, spec: &mut Value) {
        let priority = self.priority(spec["priorityClassName"].as_str().unwrap_or_default());
        let class = spec["runtimeClassName"].as_str().and_then(|name| self.runtime_classes.get(name));
        let Some(fields) = spec.as_object_mut() else { return };
        if let Some(priority) = priority {
            fields.entry("priority").or_insert(priority.into());
        }
        if let Some(class) = class {
            add_defaults(fields, "overhead", &class["overhead"]["podFixed"]);
            add_defaults(fields, "nodeSelector", &class["scheduling"]["nodeSelector"]);
            let own = fields.remove("tolerations").unwrap_or_default();
            let tolerations = items(&own).chain(items(&class["scheduling"]["tolerations"]));
            fields.insert("tolerations".to_owned(), tolerations.cloned().collect());
        }
        let ranges = self.limit_ranges.get(namespace).into_iter().flatten();
        for limit in
            ranges.flat_map(|(_, it)| items(&it["spec"]["limits"])).filter(|it| it["type"] == "Container")
        {
            let lists =
                fields.iter_mut().filter(|(key, _)| ["containers", "initContainers"].contains(&key.as_str()));
            let containers = lists.filter_map(|(_, list)| list.as_array_mut()).flatten();
            containers.filter_map(Value::as_object_mut).for_each(|container| add_requests(container, limit));
        }
    }

    /// A pod that names no class gets the lowest of the global defaults.
    fn priority(&self, class: &str) -> Option<i32> {
        if class.is_empty() {
            let defaults = self.priority_classes.values().filter(|it| it.is_default);
            return defaults.map(|it| it.value).min();
        }
        let built_in = BUILT_IN_PRIORITIES.iter().find(|(name, _)| *name == class).map(|(_, value)| *value);
        built_in.or_else(|| Some(self.priority_classes.get(class)?.value))
    }
}

/// A container's own limit comes first. A range that gives no default request has one from its other fields.
fn add_requests(container: &mut Map<String, Value>, limit: &Value) {
    let Some(resources) = object_at(container, "resources") else { return };
    let own_limits = resources.get("limits").cloned().unwrap_or_default();
    for defaults in [&own_limits, &limit["defaultRequest"], &limit["default"], &limit["max"], &limit["min"]] {
        add_defaults(resources, "requests", defaults);
    }
}

fn add_defaults(parent: &mut Map<String, Value>, key: &str, defaults: &Value) {
    if let Some(defaults) = defaults.as_object()
        && let Some(own) = object_at(parent, key)
    {
        for (name, value) in defaults {
            own.entry(name).or_insert_with(|| value.clone());
        }
    }
}

/// `None` where something else is there, which the reader of pods will report.
fn object_at<'a>(parent: &'a mut Map<String, Value>, key: &str) -> Option<&'a mut Map<String, Value>> {
    let value = parent.entry(key).or_insert(Value::Null);
    if value.is_null() {
        *value = Map::new().into();
    }
    value.as_object_mut()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
