//! Which kinds of object are known just now. Each step asks only for the kinds that it reads.

use std::{collections::BTreeMap, time::Duration};

use itertools::Itertools;
use jiff::Timestamp;
use spotlevel_config::kubernetes::Kind;
use spotlevel_core::model::{Pod, PodTerm};

use crate::{
    cluster::Doubt,
    status::{Problem, ProblemKind},
};

/// A list that is done sooner than this is routine.
pub const SLOW_LIST: Duration = Duration::from_secs(15);

/// Every plan reads these. Karpenter's pools say which pods it would launch for too. A kind that is not watched is never in doubt.
pub const PLANNING: &[Kind] = &[
    Kind::Node,
    Kind::Pod,
    Kind::DaemonSet,
    Kind::KarpenterPool,
    Kind::NodeClass,
    Kind::NodeOverlay,
    Kind::Brakes,
];
pub const STORAGE: &[Kind] = &[Kind::Claim, Kind::Volume, Kind::StorageClass, Kind::CsiNode];

/// What a plan reads beyond [`PLANNING`] to place this pod.
pub fn read_to_place(pod: &Pod) -> impl Iterator<Item = &'static Kind> + use<> {
    let by_namespace = |term: &PodTerm| term.namespace_selector.is_some();
    let reads_namespaces = pod.spec.affinity.iter().chain(&pod.spec.anti_affinity).any(by_namespace);
    let storage = if pod.claims.is_empty() { &[] } else { STORAGE };
    storage.iter().chain(reads_namespaces.then_some(&Kind::Namespace))
}

/// The kinds that are in doubt, and since when.
#[derive(Default)]
pub struct Views(BTreeMap<Kind, (Doubt, Timestamp)>);

impl Views {
    /// `None` is current. Says whether that is news.
    pub fn set(&mut self, kind: Kind, doubt: Option<Doubt>, now: Timestamp) -> bool {
        if self.0.get(&kind).map(|(known, _)| known) == doubt.as_ref() {
            return false;
        }
        match doubt {
            Some(doubt) => self.0.insert(kind, (doubt, now)),
            None => self.0.remove(&kind),
        };
        true
    }

    pub fn are_all_current(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_listing(&self, kind: Kind) -> bool {
        matches!(self.0.get(&kind), Some((Doubt::Listing, _)))
    }

    /// Why one of these kinds may be out of date. Whatever adds a node or acts on an object that it sees asks this.
    pub fn behind<'a>(&self, kinds: impl IntoIterator<Item = &'a Kind>) -> Option<String> {
        let is_behind = |kind: &&Kind| !matches!(self.0.get(kind), Some((Doubt::Unreadable(_), _)));
        self.incomplete(kinds.into_iter().filter(is_behind))
    }

    /// Why one of these kinds may lack an object. Whatever removes a node asks this.
    pub fn incomplete<'a>(&self, kinds: impl IntoIterator<Item = &'a Kind>) -> Option<String> {
        kinds.into_iter().find_map(|kind| Some(describe(kind.plural(), &self.0.get(kind)?.0)))
    }

    /// One for each cause, since an outage hits every kind alike.
    pub fn problems(&self, now: Timestamp) -> Vec<Problem> {
        let is_routine =
            |(doubt, since): &(Doubt, Timestamp)| *doubt == Doubt::Listing && now < *since + SLOW_LIST;
        let doubts =
            self.0.iter().filter(|(_, doubt)| !is_routine(doubt)).map(|(kind, (doubt, _))| (kind, doubt));
        let problem = |(_, cause): (&Kind, &Doubt)| {
            let kinds = doubts.clone().filter(|(_, doubt)| *doubt == cause).map(|(kind, _)| kind.plural());
            describe(&kinds.collect_vec().join(", "), cause)
        };
        doubts.clone().map(problem).unique().map(|it| ProblemKind::Watch.because(it)).collect()
    }
}

fn describe(kinds: &str, doubt: &Doubt) -> String {
    match doubt {
        Doubt::Listing => format!("{kinds} are still being listed, so whatever reads them waits"),
        Doubt::Failing(error) => format!("{kinds} cannot be watched, so whatever reads them waits: {error}"),
        Doubt::Unreadable(cause) => format!(
            "one of the {kinds} cannot be read, so removals that read them wait: {cause}; correct or delete that object"
        ),
    }
}
