//! `spotlevel explain`.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use spotlevel_core::model::{ObjectKey, duration};
use spotlevel_engine::status::Mode;
use spotlevel_http::Explanation;

use super::ask::{DaemonAddress, SIMULATED_NOTICE, printable};
use crate::outcome::{Outcome, Output};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  spotlevel explain default/web-7d9f8b6c5-x2k4q
  spotlevel explain default/web-0 --addr 127.0.0.1:8080 -o json")]
pub struct Args {
    /// The pod to ask about
    #[arg(value_name = "NAMESPACE/POD")]
    pod: ObjectKey,
    #[command(flatten)]
    daemon: DaemonAddress,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Outcome {
    let [namespace, name] = [args.pod.namespace.as_str(), args.pod.name.as_str()]
        .map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC));
    let explanation: Explanation = args.daemon.get(&format!("/api/v1/explain/{namespace}/{name}"))?;
    args.output.print(&explanation, || {
        let answer = printable(&describe(&explanation));
        if explanation.simulated { format!("{SIMULATED_NOTICE}\n{answer}") } else { answer }
    })
}

fn describe(Explanation { now, mode, pod, waiting, .. }: &Explanation) -> String {
    match (waiting, mode) {
        (Some(waiting), _) => {
            let waited = duration::format(duration::between(waiting.since, *now));
            format!("{pod} has waited {waited} ({}).\n{}", waiting.reason, waiting.message)
        }
        (None, Mode::Observe | Mode::Probe) => {
            format!("The provisioner is off (provisioner.enabled), so spotlevel does not follow {pod}.")
        }
        (None, Mode::DryRun | Mode::Provision) => format!(
            "{pod} is not waiting for spotlevel: it has a node, kube-scheduler has not turned it down, or it does \
             not exist."
        ),
    }
}
