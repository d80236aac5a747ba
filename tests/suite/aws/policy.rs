//! A model of IAM, enough to hold requests to the policies in deploy/cloudformation.yaml.
//!
//! Which resources and keys a call is judged on follows AWS's documents. IAM itself has the last word.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};
use spotlevel_config::parse_strict;
use spotlevel_core::model::Tags;
use spotlevel_sim::SimRegion;

use super::{CLUSTER, OTHER_REGION, REGION};
use crate::support::{
    process::project_path,
    wire::{Request, Wire, list, text, texts},
};

const ACCOUNT: &str = "000000000000";

/// The template, deployed with some parameters.
struct Stack {
    template: Value,
    parameters: BTreeMap<&'static str, Value>,
}

impl Stack {
    fn in_mode(mode: &str) -> Self {
        let yaml = std::fs::read_to_string(project_path("deploy/cloudformation.yaml")).unwrap();
        let parameters = [
            ("Mode", json!(mode)),
            ("ClusterName", json!(CLUSTER)),
            // The manual asks for them only in the modes that need them.
            (
                "NodeRoleArns",
                json!([if ["dry-run", "provision"].contains(&mode) {
                    role_arn("prod-node")
                } else {
                    String::new()
                }]),
            ),
            ("ProbeRegions", json!([OTHER_REGION])),
            ("CloudWatchNamespace", json!("spotlevel")),
            ("AWS::Partition", json!("aws")),
            ("AWS::Region", json!(REGION)),
            ("AWS::AccountId", json!(ACCOUNT)),
            ("AWS::NoValue", Value::Null),
        ];
        // Hidden from the reader, which would take these for environment variables.
        let template = parse_strict("cloudformation.yaml", &yaml.replace("${", "%{")).unwrap();
        Self { template, parameters: parameters.into() }
    }

    fn statements(&self) -> Vec<Value> {
        let resources = self.template["Resources"].as_object().unwrap().values();
        resources
            .filter(|it| it["Type"] == "AWS::IAM::ManagedPolicy")
            .filter(|it| it["Condition"].as_str().is_none_or(|name| self.holds(name)))
            .flat_map(|it| list(&it["Properties"]["PolicyDocument"]["Statement"]))
            .map(|statement| self.resolve(statement))
            .filter(|statement| !statement.is_null())
            .collect()
    }

    fn holds(&self, condition: &str) -> bool {
        self.resolve(&self.template["Conditions"][condition]).as_bool().unwrap()
    }

    fn resolve(&self, value: &Value) -> Value {
        let fields = match value {
            Value::Object(fields) => fields,
            Value::Array(values) => return values.iter().map(|value| self.resolve(value)).collect(),
            scalar => return scalar.clone(),
        };
        let (function, arguments) = fields.iter().next().unwrap();
        let given = self.resolve(arguments);
        match function.as_str() {
            "Ref" => self.parameters[text(&given)].clone(),
            "Fn::If" => given[if self.holds(text(&given[0])) { 1 } else { 2 }].clone(),
            "Fn::Equals" => json!(given[0] == given[1]),
            "Fn::Not" => json!(given[0] == false),
            "Fn::Or" => json!(list(&given).contains(&json!(true))),
            "Fn::And" => json!(!list(&given).contains(&json!(false))),
            "Condition" if given.is_string() => json!(self.holds(text(&given))),
            "Fn::Join" => json!(texts(&given[1]).join(text(&given[0]))),
            "Fn::GetAtt" if given == json!(["Queue", "Arn"]) => json!(queue_arn("interruptions")),
            "Fn::Sub" => {
                json!(self.parameters.iter().fold(text(&given).to_owned(), |filled, (name, value)| {
                    filled.replace(&format!("%{{{name}}}"), text(value))
                }))
            }
            _ => fields.iter().map(|(key, value)| (key.clone(), self.resolve(value))).collect(),
        }
    }
}

/// One question that IAM is asked. A call can raise several.
struct Access {
    action: String,
    resource: String,
    keys: BTreeMap<String, String>,
}

impl Access {
    fn with_key(mut self, key: &str, value: &str) -> Self {
        self.keys.insert(key.to_owned(), value.to_owned());
        self
    }

    fn with_tags(self, kind: &str, tags: &Tags) -> Self {
        tags.iter().fold(self, |access, (key, value)| access.with_key(&format!("aws:{kind}/{key}"), value))
    }

    fn is_allowed_by(&self, statement: &Value) -> bool {
        let conditions = statement["Condition"].as_object().into_iter().flatten();
        let mut keys = conditions.flat_map(|(operator, keys)| {
            assert_eq!(operator, "StringEquals", "this model knows no other operator");
            keys.as_object().unwrap()
        });
        assert_eq!(statement["Effect"], "Allow", "this model knows no other effect");
        one_or_many(&statement["Action"]).iter().any(|pattern| matches(pattern, &self.action))
            && one_or_many(&statement["Resource"]).iter().any(|pattern| matches(pattern, &self.resource))
            && keys.all(|(key, allowed)| {
                self.keys.get(key).is_some_and(|it| one_or_many(allowed).contains(&it.as_str()))
            })
    }
}

fn one_or_many(value: &Value) -> Vec<&str> {
    value.as_str().map_or_else(|| texts(value), |one| vec![one])
}

fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == text };
    text.strip_prefix(start)
        .is_some_and(|tail| (0..=tail.len()).any(|skipped| matches(rest, &tail[skipped..])))
}

fn role_arn(name: &str) -> String {
    format!("arn:aws:iam::{ACCOUNT}:role/{name}")
}

fn queue_arn(name_or_url: &str) -> String {
    format!("arn:aws:sqs:{REGION}:{ACCOUNT}:{}", name_or_url.rsplit('/').next().unwrap())
}

/// What IAM knows of the account, beyond the request itself.
struct Account {
    region: SimRegion,
    /// The request that created each.
    templates: BTreeMap<String, Request>,
}

impl Account {
    fn accesses(&self, request: &Request) -> Vec<Access> {
        let (params, action) = (&request.params, request.action.as_str());
        let on = |resource: String| access(request, action, resource);
        let cluster = |name| format!("arn:aws:eks:{REGION}:{ACCOUNT}:cluster/{name}");
        match action {
            "ec2:CreateLaunchTemplate" => creating(request, action, &["launch-template"]),
            "ec2:DeleteLaunchTemplate" => {
                vec![self.on_template(request, action, text(&params["LaunchTemplateName"]))]
            }
            "ec2:RunInstances" => running(request, action, &params["IamInstanceProfile"]),
            "ec2:CreateFleet" => self.fleet(request),
            "ec2:TerminateInstances" => {
                list(&params["InstanceId"]).iter().map(|id| self.on_instance(request, id)).collect()
            }
            "ec2:GetConsoleOutput" => vec![self.on_instance(request, &params["InstanceId"])],
            "ssm:GetParameter" => {
                vec![on(format!("arn:aws:ssm:{}::parameter{}", request.region, text(&params["Name"])))]
            }
            "eks:DescribeCluster" => vec![on(cluster(text(&params["name"])))],
            "iam:ListInstanceProfilesForRole" => vec![on(role_arn(text(&params["RoleName"])))],
            "sqs:GetQueueUrl" => vec![on(queue_arn(text(&params["QueueName"])))],
            "sqs:ReceiveMessage" | "sqs:DeleteMessage" => vec![on(queue_arn(text(&params["QueueUrl"])))],
            "arc-zonal-shift:GetManagedResource" => {
                vec![on("*".to_owned()).with_key("arc-zonal-shift:ResourceIdentifier", text(&params["arn"]))]
            }
            // The server does not decode the namespace.
            "cloudwatch:PutMetricData" => {
                vec![on("*".to_owned()).with_key("cloudwatch:namespace", "spotlevel")]
            }
            _ => vec![on("*".to_owned())],
        }
    }

    /// A real fleet also runs its instances, with the caller's rights.
    fn fleet(&self, request: &Request) -> Vec<Access> {
        let template = &request.params["LaunchTemplateConfigs"][0]["LaunchTemplateSpecification"];
        let name = text(&template["LaunchTemplateName"]);
        let mut accesses = creating(request, "ec2:CreateFleet", &["fleet"]);
        accesses.extend(running(request, "ec2:CreateFleet", &Value::Null));
        accesses.push(self.on_template(request, "ec2:CreateFleet", name));
        if let Some(creation) = self.templates.get(name).filter(|_| !request.is_dry_run()) {
            let profile = &creation.params["LaunchTemplateData"]["IamInstanceProfile"];
            accesses.extend(running(request, "ec2:RunInstances", profile));
            accesses.push(self.on_template(request, "ec2:RunInstances", name));
            let mut data = creation.clone();
            data.params = creation.params["LaunchTemplateData"].clone();
            if !data.tags_on("spot-instances-request").is_empty() {
                accesses.extend(creating(&data, "ec2:RunInstances", &["spot-instances-request"]));
            }
        }
        accesses
    }

    fn on_template(&self, request: &Request, action: &str, name: &str) -> Access {
        let tags = self.templates.get(name).map(|it| it.tags_on("launch-template")).unwrap_or_default();
        in_ec2(request, action, "launch-template").with_tags("ResourceTag", &tags)
    }

    fn on_instance(&self, request: &Request, id: &Value) -> Access {
        let ownership = self.region.instance(&text(id).into()).and_then(|it| it.listed.ownership);
        let tags = ownership.map(|it| it.to_tags()).unwrap_or_default();
        in_ec2(request, &request.action, "instance").with_tags("ResourceTag", &tags)
    }
}

fn access(request: &Request, action: &str, resource: String) -> Access {
    Access { action: action.to_owned(), resource, keys: BTreeMap::new() }
        .with_key("aws:RequestedRegion", &request.region)
}

fn in_ec2(request: &Request, action: &str, kind: &str) -> Access {
    access(request, action, format!("arn:aws:ec2:{}:{ACCOUNT}:{kind}/any", request.region))
}

fn creating(request: &Request, action: &str, kinds: &[&str]) -> Vec<Access> {
    let of_kind = |kind: &&str| {
        let tagging =
            in_ec2(request, "ec2:CreateTags", kind).with_key("ec2:CreateAction", &action["ec2:".len()..]);
        [in_ec2(request, action, kind), tagging].map(|it| it.with_tags("RequestTag", &request.tags_on(kind)))
    };
    kinds.iter().flat_map(of_kind).collect()
}

fn running(request: &Request, action: &str, profile: &Value) -> Vec<Access> {
    let mut accesses = creating(request, action, &["instance", "volume", "network-interface"]);
    let untagged = ["image", "snapshot", "subnet", "security-group", "spot-instances-request"];
    accesses.extend(untagged.map(|kind| in_ec2(request, action, kind)));
    // On the wire server, a profile is named after its role.
    let passing = profile["Name"].as_str().map(|name| access(request, "iam:PassRole", role_arn(name)));
    accesses.extend(passing.map(|it| it.with_key("iam:PassedToService", "ec2.amazonaws.com")));
    accesses
}

/// What a mode's policies have refused, as `ACTION on RESOURCE`.
pub struct Refusals(Arc<Mutex<Vec<String>>>);

impl Refusals {
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

/// From now on the server denies all that the mode's policies do not allow.
pub fn enforce(wire: &Wire, mode: &str) -> Refusals {
    let arn = format!("arn:aws:eks:{REGION}:{ACCOUNT}:cluster/{CLUSTER}");
    wire.region.configure(|settings| settings.cluster_info.zonal_shift_arn = Some(arn));
    let statements = Stack::in_mode(mode).statements();
    let account = Mutex::new(Account { region: wire.region.clone(), templates: BTreeMap::new() });
    let refusals = Refusals(Arc::default());
    let noted = refusals.0.clone();
    wire.deny_if(move |request| {
        let mut account = account.lock().unwrap();
        let mut accesses = account.accesses(request).into_iter();
        let refused = accesses.find(|access| !statements.iter().any(|it| access.is_allowed_by(it)));
        if let Some(Access { action, resource, .. }) = &refused {
            noted.lock().unwrap().push(format!("{action} on {resource}"));
        } else if request.action == "ec2:CreateLaunchTemplate" && request.changes {
            account.templates.insert(text(&request.params["LaunchTemplateName"]).to_owned(), request.clone());
        }
        refused.is_some()
    });
    refusals
}

/// Every action that a mode's policies name.
pub fn granted(mode: &str) -> Vec<String> {
    let statements = Stack::in_mode(mode).statements();
    statements.iter().flat_map(|it| one_or_many(&it["Action"])).map(str::to_owned).collect()
}
