//! The score probe: a small, steady set of placement score queries.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;
use jiff::Timestamp;
use spotlevel_config::{Profile, profile::check_variety};
use spotlevel_core::model::{FailureReason, ProfileName, TypeName, ZoneId};

use super::{Context, Effect, Effects, Observation, ProbeKind, ProblemKind, ScoreState, Task, scope::Scope};
use crate::{
    cloud::{Cloud, CloudError, CloudResult, NO_ANSWER, ScoreQuery},
    state::{Allowance, QueryLog},
};

/// A score goes stale once this many rounds, and a slow call, have passed without a new one.
const FRESH_ROUNDS: u32 = 3;
const SLOW_CALL: Duration = Duration::from_secs(10);

/// The [`Allowance`] of queries is the account's, so it is passed in.
#[derive(Default)]
pub struct ScoreProbes {
    latest: BTreeMap<ProfileName, (BTreeMap<ZoneId, u8>, Timestamp)>,
    /// The profiles that cannot be asked about, and why.
    refused: BTreeMap<ProfileName, String>,
    error: Option<CloudError>,
    answered: Vec<AskedQuery>,
}

/// A query that AWS has answered.
#[derive(Clone, Debug)]
pub struct AskedQuery {
    pub profile: ProfileName,
    pub query: ScoreQuery,
    /// It took one of the day's allowance.
    pub is_new: bool,
}

/// What a region may ask in one round.
struct Limits {
    /// The account's, for a day.
    most: usize,
    /// The region's part of those.
    share: usize,
    new: usize,
    is_refused: bool,
}

pub struct ProfileQuery {
    profile: ProfileName,
    query: ScoreQuery,
    is_new: bool,
    /// Types taken out of `query` because AWS would not score them.
    rejected: BTreeSet<TypeName>,
}

pub type Answers = Vec<(ProfileQuery, CloudResult<BTreeMap<ZoneId, u8>>)>;

impl ScoreProbes {
    pub fn of(&self, profile: &ProfileName, zone: &ZoneId, now: Timestamp) -> (Option<u8>, ScoreState) {
        let latest = self.latest.get(profile).and_then(|(scores, until)| Some((*scores.get(zone)?, *until)));
        match latest {
            Some((score, fresh_until)) if now < fresh_until => (Some(score), ScoreState::Fresh),
            _ if self.refused.contains_key(profile) => (None, ScoreState::Refused),
            Some(_) => (None, ScoreState::Stale),
            None => (None, ScoreState::Unknown),
        }
    }

    /// Of the last round.
    pub fn error(&self) -> Option<&CloudError> {
        self.error.as_ref()
    }

    /// Of the last round.
    pub fn answered(&self) -> &[AskedQuery] {
        &self.answered
    }

    pub fn ask(&mut self, allowance: &mut Allowance, cx: &Context) -> Effects<Answers> {
        let most = cx.config.settings.probes.max_score_queries;
        allowance.expire(cx.now());
        let share = cx.scope.share.unwrap_or(most);
        let limits = Limits { most, share, new: allowance.room(most), is_refused: allowance.is_refused() };
        let log = allowance.log(cx.region());
        let profiles = &cx.scope.profiles;
        self.latest.retain(|name, _| most > 0 && profiles.iter().any(|it| it.name == *name));
        self.refused.clear();
        let mut questions: Vec<ProfileQuery> = Vec::new();
        for profile in profiles.iter().filter(|_| most > 0) {
            match query_for(profile, &questions, &limits, log, &cx.scope) {
                Ok(question) => questions.push(question),
                Err(cause) => drop(self.refused.insert(profile.name.clone(), cause)),
            }
        }
        allowance.set_in_flight(cx.region(), questions.iter().filter(|it| it.is_new).count());
        let cloud = cx.cloud.clone();
        vec![Effect::begin(Task::Scores, async move { ask_all(cloud.as_ref(), questions).await })]
    }

    pub fn handle(&mut self, answers: Answers, allowance: &mut Allowance, cx: &Context) -> Effects<Answers> {
        allowance.set_in_flight(cx.region(), 0);
        let log = allowance.log(cx.region());
        self.answered.clear();
        let (now, interval) = (cx.now(), cx.config.settings.probes.score_interval);
        let fresh_until = now + fresh_for(interval);
        let (mut failure, mut effects) = (None, Effects::new());
        for (question, answer) in answers {
            log.rejected_types.extend(question.rejected.iter().cloned());
            let refusal = match answer {
                Ok(zones) => {
                    log.record_use(&question.profile, &question.query, now);
                    let (profile, query) = (question.profile.clone(), question.query.clone());
                    self.answered.push(AskedQuery { profile, query, is_new: question.is_new });
                    self.latest.insert(question.profile.clone(), (zones.clone(), fresh_until));
                    let (profile, types) = (question.profile, Arc::new(question.query.types));
                    effects.push(Effect::Observe(Observation::Scores { profile, types, zones, fresh_until }));
                    effects.push(Effect::Succeeded(ProbeKind::Score));
                    effects.extend(question.is_new.then_some(Effect::RunBy(Task::State, now)));
                    continue;
                }
                Err(error) if error.is_query_limit() => {
                    log.record_refusal(now);
                    effects.push(Effect::RunBy(Task::State, now));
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
            self.refused.insert(question.profile, refusal);
        }
        let by_cause = self.refused.iter().sorted_by_key(|(_, cause)| *cause).chunk_by(|(_, cause)| *cause);
        let refusals = by_cause
            .into_iter()
            .map(|(cause, profiles)| format!("no score for {}: {cause}", profiles.map(|it| it.0).join(", ")))
            .join(". ");
        effects
            .push(Effect::problem(ProblemKind::QueryAllowance, (!refusals.is_empty()).then_some(refusals)));
        effects.extend(Effect::conclude(Task::Scores, failure.as_ref(), interval));
        self.error = failure;
        effects
    }
}

pub fn fresh_for(interval: Duration) -> Duration {
    interval * FRESH_ROUNDS + SLOW_CALL
}

/// A query that AWS already knows is always preferred, since it costs none of the allowance.
fn query_for(
    profile: &Profile,
    planned: &[ProfileQuery],
    limits: &Limits,
    log: &QueryLog,
    scope: &Scope,
) -> Result<ProfileQuery, String> {
    let ask = |query: &ScoreQuery, is_new| ProfileQuery {
        profile: profile.name.clone(),
        query: query.clone(),
        is_new,
        rejected: BTreeSet::new(),
    };
    let wanted =
        ScoreQuery { types: &profile.types - &log.rejected_types, target_vcpus: profile.target_vcpus };
    check_variety(&wanted.types).map_err(|cause| format!("this region scores {cause}"))?;
    let most = limits.most;
    let allowance_used = || {
        format!("the {most} distinct queries a day of probes.maxScoreQueries are used up; raise it, or wait")
    };
    if planned.len() >= limits.share {
        return Err(allowance_used());
    }
    let earlier = log.latest_for(&profile.name).filter(|earlier| {
        scope.derived
            && earlier.target_vcpus == wanted.target_vcpus
            && earlier.types.is_disjoint(&log.rejected_types)
    });
    let has_room = planned.iter().filter(|it| it.is_new).count() < limits.new;
    match earlier {
        _ if log.knows(&wanted) => Ok(ask(&wanted, false)),
        Some(earlier) if earlier.types.is_subset(&scope.types) || !has_room => Ok(ask(earlier, false)),
        _ if has_room => Ok(ask(&wanted, true)),
        _ if limits.is_refused => Err(ACCOUNT_LIMIT.to_owned()),
        _ => Err(allowance_used()),
    }
}

const ACCOUNT_LIMIT: &str =
    "AWS takes no new score queries from this account for up to a day; the known ones go on";

/// One at a time, so that no new query follows a refusal, and nothing follows a denial, throttling or silence.
async fn ask_all(cloud: &dyn Cloud, questions: Vec<ProfileQuery>) -> Answers {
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
            Some(error) if error.code == NO_ANSWER => break,
            _ => {}
        }
    }
    answers
}

/// One invalid type fails a whole query, so any that the error names are dropped and the rest asked again.
async fn ask(cloud: &dyn Cloud, question: &mut ProfileQuery) -> CloudResult<BTreeMap<ZoneId, u8>> {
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
