//! `spotlevel explain`.

use itertools::Itertools;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use spotlevel_config::ControlNamespace;
use spotlevel_core::model::{NodeName, ObjectKey, duration};
use spotlevel_engine::status::Mode;
use spotlevel_http::{Explanation, NodeExplanation};

use super::{
    ask::{DaemonAddress, SIMULATED_NOTICE, printable},
    brake_text,
    cluster_options::namespace,
};
use crate::outcome::{Failure, Outcome, Output};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  spotlevel explain pod/web-7d9f8b6c5-x2k4q -n shop    Why is this pod waiting?
  spotlevel explain node/ip-10-0-1-7.ec2.internal      Why was this node launched, and is it leaving?
  spotlevel explain shop/web-0 --addr 127.0.0.1:8080 -o json")]
pub struct Args {
    /// pod/NAME, node/NAME or NAMESPACE/POD
    #[arg(value_name = "OBJECT")]
    object: String,
    /// The pod's namespace [default: that of the kubeconfig's context]
    #[arg(short, long, value_parser = namespace)]
    namespace: Option<ControlNamespace>,
    /// The daemon's namespace in the cluster [default: wherever it is found]
    #[arg(long, value_name = "NAMESPACE", value_parser = namespace)]
    daemon_namespace: Option<ControlNamespace>,
    #[command(flatten)]
    daemon: DaemonAddress,
    #[command(flatten)]
    output: Output,
}

enum Object {
    Pod(ObjectKey),
    Node(NodeName),
}

pub fn run(args: Args) -> Outcome {
    let encode = |part: &str| utf8_percent_encode(part, NON_ALPHANUMERIC).to_string();
    let text = |simulated: bool, answer: String| {
        printable(&if simulated { format!("{SIMULATED_NOTICE}\n{answer}") } else { answer })
    };
    let within = args.daemon_namespace.as_ref();
    match args.object()? {
        Object::Pod(ObjectKey { namespace, name }) => {
            let path = format!("/api/v1/explain/{}/{}", encode(namespace.as_str()), encode(name.as_str()));
            let answer: Explanation = args.daemon.get(&path, within)?;
            args.output.print(&answer, || text(answer.simulated, describe(&answer)))
        }
        Object::Node(name) => {
            let answer: NodeExplanation =
                args.daemon.get(&format!("/api/v1/nodes/{}", encode(name.as_str())), within)?;
            args.output.print(&answer, || text(answer.simulated, describe_node(&answer)))
        }
    }
}

impl Args {
    fn object(&self) -> Result<Object, Failure> {
        let (text, given) = (self.object.as_str(), self.namespace.as_ref().map(|it| it.0.clone()));
        let Ok(key) = text.parse::<ObjectKey>() else {
            let pod =
                given.filter(|_| !text.is_empty() && !text.contains('/')).map(|it| ObjectKey::new(it, text));
            return pod.map(Object::Pod).ok_or_else(|| {
                Failure::BadInput(format!(
                    "`{text}` does not say which object is meant\n  fix: write pod/NAME, node/NAME or NAMESPACE/NAME"
                ))
            });
        };
        match (key.namespace.as_str(), given) {
            ("node" | "nodes", _) => Ok(Object::Node(key.name.as_str().into())),
            ("pod" | "pods", given) => {
                let namespace = given.unwrap_or_else(|| self.daemon.cluster.choice().default_namespace());
                Ok(Object::Pod(ObjectKey::new(namespace, key.name)))
            }
            (_, Some(given)) if given != key.namespace => Err(Failure::BadInput(format!(
                "`{text}` is read as NAMESPACE/POD, but -n says {given}\n  fix: only pods and nodes can be explained; \
                 write pod/NAME -n {given}"
            ))),
            _ => Ok(Object::Pod(key)),
        }
    }
}

fn describe_node(answer: &NodeExplanation) -> String {
    let NodeExplanation { now, node, own, .. } = answer;
    let since = |moment| duration::format(duration::between(moment, *now));
    let pool = answer.pool.as_ref().map(|pool| format!(" in pool {pool}")).unwrap_or_default();
    let offering = answer.offering.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
    let launch = match (&answer.launch_reason, own) {
        (Some(reason), _) => format!("Why it was launched: {reason}"),
        (None, true) => "spotlevel launched it, but the reason was not kept.".to_owned(),
        (None, false) => "spotlevel did not launch it.".to_owned(),
    };
    let removal = match &answer.removal {
        Some(removal) => {
            let blocker = removal.blocker.as_ref().map(|it| format!(" It is held: {it}")).unwrap_or_default();
            Some(format!(
                "It has been due to leave for {} ({}).{blocker}",
                since(removal.since),
                removal.reason
            ))
        }
        None if answer.do_not_disrupt => Some("It is marked do-not-disrupt.".to_owned()),
        None => own.then(|| "It is not due to leave.".to_owned()),
    };
    let heading = format!("Node {node}{offering}{pool} is {} old.", since(answer.created));
    let brakes = answer.brakes.iter().map(|brake| brake_text::describe(brake, *now));
    [heading, launch].into_iter().chain(removal).chain(brakes).join("\n")
}

fn describe(Explanation { now, mode, pod, waiting, .. }: &Explanation) -> String {
    match (waiting, mode) {
        (Some(waiting), _) => {
            let waited = duration::format(duration::between(waiting.since, *now));
            format!("{pod} has waited {waited} ({}).\n{}", waiting.reason, waiting.message)
        }
        (None, Mode::Observe | Mode::Probe | Mode::Steer) => {
            format!("The provisioner is off (provisioner.enabled), so spotlevel does not follow {pod}.")
        }
        (None, Mode::DryRun | Mode::Provision) => format!(
            "{pod} is not waiting for spotlevel: it has a node, kube-scheduler has not turned it down, or it does \
             not exist."
        ),
    }
}
