//! What has stopped, and why.

use std::collections::BTreeMap;

use spotlevel_core::named_enum;

named_enum! {
    /// The work that a problem stops. The runbook has an entry for each.
    pub enum ProblemKind {
        StartUp = "start-up",
        Lease = "lease",
        Watch = "watch",
        Autoscalers = "autoscalers",
        WrongCluster = "wrong-cluster",
        Brakes = "brakes",
        Pool = "pool",
        Steering = "steering",
        Account = "account",
        InstanceListing = "instance-listing",
        Intents = "intents",
        Launch = "launch",
        Join = "join",
        UnusedLaunches = "unused-launches",
        NodePatch = "node-patch",
        Termination = "termination",
        NodeDeletion = "node-deletion",
        RemovalsHalted = "removals-halted",
        Interruptions = "interruptions",
        Retirement = "retirement",
        LaunchTemplates = "launch-templates",
        UnmanagedNodes = "unmanaged-nodes",
        CloudWatch = "cloudwatch",
        State = "state",
        History = "history",
        Catalogue = "catalogue",
        Scores = "scores",
        PaidProbes = "paid-probes",
        LeftoverProbes = "leftover-probes",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub kind: ProblemKind,
    /// The cause, and the fix where there is one.
    pub message: String,
}

impl ProblemKind {
    pub fn because(self, message: impl Into<String>) -> Problem {
        Problem { kind: self, message: message.into() }
    }
}

pub fn by_kind(problems: impl IntoIterator<Item = Problem>) -> BTreeMap<ProblemKind, Vec<String>> {
    let mut kinds: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for Problem { kind, message } in problems {
        let messages = kinds.entry(kind).or_default();
        if !messages.contains(&message) {
            messages.push(message);
        }
    }
    kinds
}
