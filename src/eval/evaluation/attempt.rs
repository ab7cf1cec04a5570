//! One flow's run on one problem, and its verdict or score.

use std::collections::HashMap;

use serde::Serialize;

use super::{Entrant, Running, problem_set::Entry};
use crate::{
    Code, Error, Id, Message, Result, RunInfo, Status, Usage, Value,
    atomic::chat::is_provider_failure,
    data::{answer::plain_answer, as_text, excerpt},
    eval::{
        Ending, Problem,
        job::Outcome,
        judging::solution,
        summary::{AttemptResult, Round},
    },
};

const MOST_ROUNDS: usize = 1000;

/// One flow's attempt at one problem. As JSON it is a line of `attempts.jsonl`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Attempt {
    /// The flow's name, followed by its combination if fields are varied.
    pub flow: String,
    /// That combination.
    #[serde(skip_serializing_if = "Message::is_empty")]
    pub vary: Message,
    /// The problem's id.
    pub task_id: String,
    /// Counts from 1.
    pub sample: u32,
    /// Whether the solution is accepted. `None` with a scorer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passed: Option<bool>,
    /// How it ended, such as `accepted`, `scored` or `provider_failure`.
    pub verdict: String,
    /// The scorer's score, or else 1 or 0. `None` if the attempt does not count.
    pub score: Option<f64>,
    /// What the scorer said.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub feedback: Option<String>,
    /// The solution or, with a scorer, the whole reply as JSON.
    pub completion: String,
    /// The flow's run.
    pub run: Id,
    /// Why that failed, or the scorer's run did.
    pub error: Option<Error>,
    /// What the flow's run has spent.
    pub usage: Usage,
    /// Whether that run was only read from the store.
    #[serde(skip)]
    pub stored: bool,
    #[serde(skip)]
    pub(in crate::eval) result: AttemptResult,
}

/// What a judge or a scorer makes of a reply.
struct Rating {
    ending: Ending,
    completion: String,
    feedback: Option<String>,
    error: Option<Error>,
    usage: Usage,
}

impl Rating {
    fn of(ending: Ending) -> Self {
        Self { ending, completion: String::new(), feedback: None, error: None, usage: Usage::default() }
    }
}

impl Running<'_> {
    pub(super) async fn attempt(&self, entrant: &Entrant, entry: &Entry, sample: u32) -> Result<Attempt> {
        let problem = &entry.problem;
        let labels = Message::new().with("evaluation", self.options.name.as_str()).with("problem", problem.id.as_str());
        let labels = labels.with("sample", sample).with("flow", entrant.flow.as_str());
        let labels = labels.with("combination", entrant.vary.clone());
        let Outcome { run, stored } =
            self.finish(entrant, entrant.message(entry, &self.judge)?, &problem.id, sample, labels.clone()).await?;
        let rating = match (&run.output, &self.scorer) {
            (None, _) => Rating::of(without_reply(&run)),
            (Some(reply), None) => self.judged(problem, reply).await?,
            (Some(reply), Some(scorer)) => {
                let message = scorer.message_as_scorer(entry.row.clone(), reply.clone());
                let scoring = self.finish(scorer, message, &problem.id, sample, labels.with("scorer", true)).await?;
                Rating { completion: reply.to_string(), ..scored(scoring) }
            }
        };
        let rounds = run.output.as_ref().map(|reply| rounds(problem, &reply["votes_by_round"])).unwrap_or_default();
        Ok(Attempt {
            flow: entrant.name.clone(),
            vary: entrant.vary.clone(),
            task_id: problem.id.clone(),
            sample,
            passed: self.scorer.is_none().then(|| rating.ending.score() == Some(1.0)),
            verdict: rating.ending.to_string(),
            score: rating.ending.score(),
            feedback: rating.feedback,
            completion: rating.completion,
            run: run.id,
            error: run.error.or(rating.error),
            usage: run.usage,
            stored,
            result: AttemptResult { ending: rating.ending, usage: run.usage, scorer_usage: rating.usage, rounds },
        })
    }

    async fn finish(
        &self,
        entrant: &Entrant,
        message: Message,
        problem: &str,
        sample: u32,
        labels: Message,
    ) -> Result<Outcome> {
        let job = entrant.job(self.options, message, problem, sample, labels)?;
        let outcome = job.finish(self.runtime, |run| run.error.as_ref().is_some_and(is_provider_failure)).await;
        outcome.map_err(|refusal| refusal.context(format_args!("{} on `{problem}`", entrant.name)))
    }

    async fn judged(&self, problem: &Problem, reply: &Message) -> Result<Rating> {
        let Some(completion) = solution(&reply[problem.reply_field()]).filter(|text| !text.trim().is_empty()) else {
            return Ok(Rating::of(Ending::NoSolution));
        };
        let verdict = self.judge.verdict(problem, &problem.as_stated(&completion)).await?;
        Ok(Rating { completion, ..Rating::of(Ending::Judged(verdict)) })
    }
}

fn without_reply(run: &RunInfo) -> Ending {
    match &run.error {
        Some(error) if is_provider_failure(error) => Ending::ProviderFailure,
        Some(_) => Ending::FlowError,
        None if run.status == Status::Done => Ending::NoSolution,
        None => Ending::Waiting,
    }
}

fn scored(Outcome { run, .. }: Outcome) -> Rating {
    let Some(reply) = &run.output else {
        let ending = Some(without_reply(&run)).filter(|it| *it != Ending::FlowError).unwrap_or(Ending::ScorerFailure);
        return Rating {
            error: run.error.map(|error| error.context("the scorer")),
            usage: run.usage,
            ..Rating::of(ending)
        };
    };
    let score = match &reply["score"] {
        Value::Bool(is_good) => Some(f64::from(*is_good)),
        score => as_text(score).trim().parse().ok().filter(|score: &f64| score.abs() < 1e100),
    };
    let no_score = || format!("the scorer's `score` is no number in {}", excerpt(&reply.to_string(), 200));
    Rating {
        feedback: reply.get("feedback").filter(|it| **it != Value::Null).map(as_text),
        error: score.is_none().then(|| Error::new(Code::InvalidInput, no_score())),
        usage: run.usage,
        ..Rating::of(score.map_or(Ending::ScorerFailure, Ending::Scored))
    }
}

/// A vote that was not cast agrees with none, and is not right.
fn rounds(problem: &Problem, votes_by_round: &Value) -> Vec<Round> {
    let round = |votes: &Value| {
        let votes = votes.as_array().filter(|votes| !votes.is_empty())?;
        let cast = Vec::from_iter(votes.iter().filter_map(solution));
        let mut counts = HashMap::<_, usize>::new();
        cast.iter().filter_map(|vote| plain_answer(vote)).for_each(|vote| *counts.entry(vote).or_default() += 1);
        let share = |count: usize| count as f64 / votes.len() as f64;
        let right = cast.iter().filter(|vote| problem.is_answered_by(&problem.as_stated(vote)) == Some(true));
        let accuracy = problem.is_answered_by("").map(|_| share(right.count()));
        Some(Round { agreement: share(counts.into_values().max().unwrap_or_default()), accuracy })
    };
    votes_by_round.as_array().into_iter().flat_map(|all| all.iter()).take(MOST_ROUNDS).filter_map(round).collect()
}
