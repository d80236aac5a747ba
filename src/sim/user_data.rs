//! What a kubelet makes of an instance's user data.

use serde_json::Value;

use crate::{
    config,
    model::{
        Catalogue, Disk, ImageFamily, InstanceId, InstanceType, Labels, Node, NodeClass, NodeName, Offering,
        Taint, labels, parse_quantity,
    },
};

const NODE_CONFIG: &str = "application/node.eks.aws";

/// The Node that an instance would register, before it is Ready. It has only the labels that its user data, the
/// kubelet and the cloud controller give it. The error says why the instance would never join.
pub fn registered_node(
    name: NodeName,
    instance: &InstanceId,
    offering: &Offering,
    catalogue: &Catalogue,
    (user_data, disks): (&str, &[Disk]),
) -> Result<Node, String> {
    let instance_type = catalogue.types.get(&offering.instance_type).ok_or("unknown instance type")?;
    let zone = catalogue.zones.get(&offering.zone).ok_or("unknown zone")?;
    let Registration { mut labels, taints, mut class } = Registration::from_user_data(user_data)?;
    class.disks = disks.to_vec();
    labels.extend(labels::of_zone(&catalogue.region, zone));
    labels.extend(host_labels(&name, instance_type));
    for (legacy, current) in labels::LEGACY_KEYS {
        labels.extend(labels.get(current).cloned().map(|value| (legacy.to_owned(), value)));
    }
    Ok(Node {
        name,
        instance: Some(instance.clone()),
        labels,
        taints,
        capacity: class.capacity(instance_type),
        allocatable: class.allocatable(instance_type),
        ..Node::default()
    })
}

fn host_labels(name: &NodeName, instance_type: &InstanceType) -> Labels {
    [
        (labels::HOSTNAME, name.as_str()),
        (labels::OS, "linux"),
        (labels::ARCH, instance_type.arch.as_str()),
        (labels::INSTANCE_TYPE, instance_type.name.as_str()),
    ]
    .map(|(key, value)| (key.to_owned(), value.to_owned()))
    .into()
}

#[derive(Default)]
struct Registration {
    labels: Labels,
    taints: Vec<Taint>,
    /// Holds the kubelet's settings.
    class: NodeClass,
}

impl Registration {
    fn from_user_data(text: &str) -> Result<Self, String> {
        let mut registration = Self::default();
        if let Ok(settings) = toml::from_str::<Value>(text) {
            registration.read_bottlerocket(&settings["settings"]["kubernetes"])?;
            return Ok(registration);
        }
        let mut names_cluster = false;
        for document in node_configs(text)? {
            let config: Value = config::parse_strict("user data", &document).map_err(|it| it.to_string())?;
            let cluster = &config["spec"]["cluster"];
            names_cluster |= ["name", "apiServerEndpoint", "certificateAuthority", "cidr"]
                .iter()
                .all(|key| cluster[key].is_string());
            registration.read_nodeadm(&config["spec"]["kubelet"])?;
        }
        names_cluster.then_some(registration).ok_or_else(|| "no NodeConfig describes the cluster".to_owned())
    }

    fn read_nodeadm(&mut self, kubelet: &Value) -> Result<(), String> {
        let flags = items(&kubelet["flags"]).filter_map(|flag| flag.as_str()?.strip_prefix("--node-labels="));
        let pairs =
            flags.flat_map(|list| list.trim_matches('"').split(',')).filter_map(|it| it.split_once('='));
        self.labels.extend(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let config = &kubelet["config"];
        for taint in items(&config["registerWithTaints"]) {
            let text = |field: &str| taint[field].as_str().unwrap_or_default();
            self.add_taint(text("key"), text("value"), text("effect"))?;
        }
        self.read_limits(
            ["maxPods", "kubeReserved", "systemReserved", "evictionHard"].map(|key| &config[key]),
        )
    }

    fn read_bottlerocket(&mut self, settings: &Value) -> Result<(), String> {
        if !["cluster-name", "api-server", "cluster-certificate"].iter().all(|key| settings[key].is_string())
        {
            return Err("settings.kubernetes does not describe the cluster".to_owned());
        }
        self.class.family = ImageFamily::Bottlerocket;
        self.labels.extend(texts(&settings["node-labels"]));
        for (key, taints) in settings["node-taints"].as_object().into_iter().flatten() {
            for (value, effect) in items(taints).filter_map(|taint| taint.as_str()?.split_once(':')) {
                self.add_taint(key, value, effect)?;
            }
        }
        self.read_limits(
            ["max-pods", "kube-reserved", "system-reserved", "eviction-hard"].map(|key| &settings[key]),
        )
    }

    fn add_taint(&mut self, key: &str, value: &str, effect: &str) -> Result<(), String> {
        self.taints.push(Taint { key: key.to_owned(), value: value.to_owned(), effect: effect.parse()? });
        Ok(())
    }

    fn read_limits(&mut self, [max_pods, kube, system, eviction]: [&Value; 4]) -> Result<(), String> {
        let kubelet = &mut self.class.kubelet;
        kubelet.max_pods = max_pods.as_u64().map(|count| count as u32).or(kubelet.max_pods);
        kubelet.eviction_hard.extend(texts(eviction));
        for (given, reserved) in [(kube, &mut kubelet.kube_reserved), (system, &mut kubelet.system_reserved)]
        {
            for (resource, amount) in texts(given) {
                reserved.insert(resource.as_str().into(), parse_quantity(&resource, &amount)?);
            }
        }
        Ok(())
    }
}

/// The NodeConfig parts of a MIME archive, or else the whole text.
fn node_configs(text: &str) -> Result<Vec<String>, String> {
    match mailparse::parse_mail(text.as_bytes()) {
        Ok(archive) if !archive.subparts.is_empty() => (archive.parts())
            .filter(|part| part.ctype.mimetype == NODE_CONFIG)
            .map(|part| part.get_body().map_err(|error| error.to_string()))
            .collect(),
        _ => Ok(vec![text.to_owned()]),
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn texts(table: &Value) -> impl Iterator<Item = (String, String)> {
    let entries = table.as_object().into_iter().flatten();
    entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
}
