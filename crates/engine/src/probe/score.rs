//! The score probe: a small, steady set of placement score queries.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;
use jiff::Timestamp;
use spotlevel_config::{Profile, profile::check_variety};
use spotlevel_core::{
    estimate::Score,
    model::{FailureReason, ProfileName, TypeName, ZoneId},
};

use super::{Concern, Event, ProbeKind, Prober, ScoreState, Task};
use crate::cloud::{Cloud, CloudError, CloudResult, ScoreQuery};

/// A score goes stale once this many rounds, and a slow call, have passed without a new one.
const FRESH_ROUNDS: u32 = 3;
const SLOW_CALL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Scores {
    latest: BTreeMap<ProfileName, (BTreeMap<ZoneId, u8>, Timestamp)>,
    /// The profiles that cannot be asked about, and why.
    refused: BTreeMap<ProfileName, String>,
    /// Of the last round.
    pub error: Option<CloudError>,
}

impl Scores {
    pub fn of(&self, profile: &ProfileName, zone: &ZoneId, now: Timestamp) -> (Option<u8>, ScoreState) {
        let latest = self.latest.get(profile).and_then(|(scores, until)| Some((*scores.get(zone)?, *until)));
        match latest {
            Some((score, fresh_until)) if now < fresh_until => (Some(score), ScoreState::Fresh),
            _ if self.refused.contains_key(profile) => (None, ScoreState::Refused),
            Some(_) => (None, ScoreState::Stale),
            None => (None, ScoreState::Unknown),
        }
    }
}

pub struct Question {
    profile: ProfileName,
    query: ScoreQuery,
    is_new: bool,
    /// Types taken out of `query` because AWS would not score them.
    rejected: BTreeSet<TypeName>,
}

pub type Answers = Vec<(Question, CloudResult<BTreeMap<ZoneId, u8>>)>;

impl Prober {
    pub(super) fn ask_scores(&mut self) {
        let most = self.config.settings.probes.max_score_queries;
        self.learned.score_queries.expire(self.clock.now());
        let profiles = &self.scope.profiles;
        self.scores.latest.retain(|name, _| most > 0 && profiles.iter().any(|it| it.name == *name));
        self.scores.refused.clear();
        let mut questions: Vec<Question> = Vec::new();
        for profile in profiles.iter().filter(|_| most > 0) {
            match self.question_for(profile, &questions, most) {
                Ok(question) => questions.push(question),
                Err(cause) => drop(self.scores.refused.insert(profile.name.clone(), cause)),
            }
        }
        let cloud = self.cloud.clone();
        self.begin(Task::Scores, async move { Event::Scores(ask_all(cloud.as_ref(), questions).await) });
    }

    /// A query that AWS already knows is always preferred, since it costs none of the allowance.
    fn question_for(&self, profile: &Profile, planned: &[Question], most: usize) -> Result<Question, String> {
        let log = &self.learned.score_queries;
        let ask = |query: &ScoreQuery, is_new| Question {
            profile: profile.name.clone(),
            query: query.clone(),
            is_new,
            rejected: BTreeSet::new(),
        };
        let wanted =
            ScoreQuery { types: &profile.types - &log.rejected_types, target_vcpus: profile.target_vcpus };
        check_variety(&wanted.types).map_err(|cause| format!("this region scores {cause}"))?;
        let allowance_used = || {
            format!(
                "the {most} distinct queries a day of probes.maxScoreQueries are used up; raise it, or wait"
            )
        };
        if planned.len() >= most {
            return Err(allowance_used());
        }
        let earlier = log.latest_for(&profile.name).filter(|earlier| {
            self.scope.derived
                && earlier.target_vcpus == wanted.target_vcpus
                && earlier.types.is_disjoint(&log.rejected_types)
        });
        let has_room = planned.iter().filter(|it| it.is_new).count() < log.room(most);
        match earlier {
            _ if log.knows(&wanted) => Ok(ask(&wanted, false)),
            Some(earlier) if earlier.types.is_subset(&self.scope.types) || !has_room => {
                Ok(ask(earlier, false))
            }
            _ if has_room => Ok(ask(&wanted, true)),
            _ if log.is_refused() => Err(ACCOUNT_LIMIT.to_owned()),
            _ => Err(allowance_used()),
        }
    }

    pub(super) fn got_scores(&mut self, answers: Answers) {
        let (now, interval) = (self.clock.now(), self.config.settings.probes.score_interval);
        let mut failure = None;
        for (question, answer) in answers {
            let log = &mut self.learned.score_queries;
            log.rejected_types.extend(question.rejected.iter().cloned());
            let refusal = match answer {
                Ok(scores) => {
                    log.record_use(&question.profile, &question.query, now);
                    self.keep_scores(question, scores, now + interval * FRESH_ROUNDS + SLOW_CALL);
                    continue;
                }
                Err(error) if error.is_query_limit() => {
                    log.record_refusal(now);
                    self.agenda.no_later_than(Task::State, now);
                    ACCOUNT_LIMIT.to_owned()
                }
                Err(error) if error.code.starts_with("TargetCapacityLimitExceeded") => format!(
                    "AWS will not score {} vCPUs for this account, whose limit follows its recent Spot use; lower \
                     the target vCPUs",
                    question.query.target_vcpus
                ),
                Err(error) => {
                    failure.get_or_insert(error);
                    continue;
                }
            };
            self.scores.refused.insert(question.profile, refusal);
        }
        let by_cause =
            self.scores.refused.iter().sorted_by_key(|(_, cause)| *cause).chunk_by(|(_, cause)| *cause);
        let refusals = by_cause
            .into_iter()
            .map(|(cause, profiles)| format!("no score for {}: {cause}", profiles.map(|it| it.0).join(", ")))
            .join(". ");
        self.problems.update(Concern::QueryAllowance, (!refusals.is_empty()).then_some(refusals));
        self.scores.error.clone_from(&failure);
        self.conclude(Task::Scores, failure.map_or(Ok(()), Err), interval);
    }

    fn keep_scores(&mut self, question: Question, scores: BTreeMap<ZoneId, u8>, fresh_until: Timestamp) {
        let now = self.clock.now();
        let types = Arc::new(question.query.types);
        if let Some(profile) = self.scope.profiles.iter().find(|it| it.name == question.profile) {
            for (id, value) in &scores {
                let Some(zone) = self.market.catalogue.zone_by_id(id) else { continue };
                let score = Score::new(types.clone(), *value, now, fresh_until);
                self.learned.evidence.set_score(&zone.name, profile.arch, &profile.name, score);
            }
        }
        if question.is_new {
            self.agenda.no_later_than(Task::State, now);
        }
        self.scores.latest.insert(question.profile, (scores, fresh_until));
        self.succeeded(ProbeKind::Score);
        self.evidence_changed();
    }
}

const ACCOUNT_LIMIT: &str =
    "AWS takes no new score queries from this account for up to a day; the known ones go on";

/// One at a time, so that no new query follows a refusal, and nothing follows a denial or throttling.
async fn ask_all(cloud: &dyn Cloud, questions: Vec<Question>) -> Answers {
    let mut answers = Answers::new();
    let mut refusal: Option<CloudError> = None;
    for mut question in questions {
        let answer = match &refusal {
            Some(refusal) if question.is_new => Err(refusal.clone()),
            _ => ask(cloud, &mut question).await,
        };
        let error = answer.as_ref().err().cloned();
        answers.push((question, answer));
        match error {
            Some(error) if error.is_query_limit() => refusal = Some(error),
            Some(error) if matches!(error.reason, FailureReason::Auth | FailureReason::Throttled) => break,
            _ => {}
        }
    }
    answers
}

/// One invalid type fails a whole query, so any that the error names are dropped and the rest asked again.
async fn ask(cloud: &dyn Cloud, question: &mut Question) -> CloudResult<BTreeMap<ZoneId, u8>> {
    loop {
        let error = match cloud.placement_scores(&question.query).await {
            Err(error) if error.reason == FailureReason::Config => error,
            answer => return answer,
        };
        let words = error.message.split(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c));
        let named: BTreeSet<_> =
            words.filter_map(|word| question.query.types.take(word.trim_matches('.'))).collect();
        let is_hopeless = named.is_empty() || check_variety(&question.query.types).is_err();
        question.rejected.extend(named);
        if is_hopeless {
            return Err(error);
        }
    }
}
