//! What came of one flow's attempts, problem by problem.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;

use crate::{Message, Usage, eval::statistics::pass_at, sandbox::Verdict};

/// What came of one attempt at a problem.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ending {
    /// The flow replied without a solution.
    NoSolution,
    /// The flow failed of its own accord, as when it ran out of budget.
    FlowError,
    /// No model could be reached, which says nothing about the flow.
    ProviderFailure,
    /// The scorer failed or gave no score, which says nothing about the flow.
    ScorerFailure,
    /// A person has yet to answer.
    Waiting,
    Judged(Verdict),
    Scored(f64),
}

impl Ending {
    /// `None` if the attempt does not count.
    pub fn score(self) -> Option<f64> {
        match self {
            Self::ProviderFailure | Self::ScorerFailure | Self::Waiting => None,
            Self::NoSolution | Self::FlowError => Some(0.0),
            Self::Judged(verdict) => Some(f64::from(verdict == Verdict::Accepted)),
            Self::Scored(score) => Some(score),
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoSolution => "no_solution",
            Self::FlowError => "flow_error",
            Self::ProviderFailure => "provider_failure",
            Self::ScorerFailure => "scorer_failure",
            Self::Waiting => "waiting",
            Self::Scored(_) => "scored",
            Self::Judged(verdict) => return verdict.serialize(f),
        })
    }
}

/// The shares of a round's votes that the commonest answer has, and that are right.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Round {
    pub agreement: f64,
    pub accuracy: Option<f64>,
}

/// What the statistics need to know of an attempt.
#[derive(Clone, Debug)]
pub(crate) struct AttemptResult {
    pub ending: Ending,
    pub usage: Usage,
    pub scorer_usage: Usage,
    pub rounds: Vec<Round>,
}

/// One flow's attempts at all problems.
#[derive(Default, Serialize)]
pub(crate) struct Attempts {
    #[serde(skip)]
    pub name: String,
    flow: String,
    vary: Message,
    given_plans: bool,
    attempts: u64,
    provider_failures: u64,
    scorer_failures: u64,
    waiting: u64,
    /// The attempts that count, by verdict.
    verdicts: BTreeMap<String, u64>,
    usage: Usage,
    scorer_usage: Usage,
    #[serde(skip)]
    counted: Vec<Counted>,
}

/// The attempts at one problem that count.
#[derive(Clone, Default)]
struct Counted {
    attempts: u32,
    points: f64,
    debates: Vec<Vec<Round>>,
}

impl Attempts {
    pub fn new(name: &str, flow: &str, vary: Message, given_plans: bool, problems: usize) -> Self {
        let counted = vec![Counted::default(); problems];
        Self { name: name.into(), flow: flow.into(), vary, given_plans, counted, ..Self::default() }
    }

    pub fn add(&mut self, problem: usize, AttemptResult { ending, usage, scorer_usage, rounds }: &AttemptResult) {
        self.attempts += 1;
        self.usage += *usage;
        self.scorer_usage += *scorer_usage;
        match (ending.score(), ending) {
            (None, Ending::ProviderFailure) => self.provider_failures += 1,
            (None, Ending::ScorerFailure) => self.scorer_failures += 1,
            (None, _) => self.waiting += 1,
            (Some(score), _) => {
                *self.verdicts.entry(ending.to_string()).or_default() += 1;
                let counted = &mut self.counted[problem];
                counted.attempts += 1;
                counted.points += score;
                counted.debates.extend((!rounds.is_empty()).then(|| rounds.clone()));
            }
        }
    }

    pub(super) fn score(&self, problem: usize) -> Option<f64> {
        let Counted { attempts, points, .. } = self.counted[problem];
        (attempts > 0).then(|| points / f64::from(attempts))
    }

    /// Without a scorer, the points are the number of passes.
    pub(super) fn pass_at(&self, k: u32, problem: usize) -> Option<f64> {
        pass_at(k, self.counted[problem].attempts, self.counted[problem].points as u32)
    }

    pub(super) fn most_rounds(&self) -> usize {
        self.counted.iter().flat_map(|counted| &counted.debates).map(Vec::len).max().unwrap_or_default()
    }

    /// A debate that ended earlier stays as it ended, so that every round is a mean over the same debates.
    pub(super) fn in_round(&self, round: usize, problem: usize, share: fn(&Round) -> Option<f64>) -> Option<f64> {
        let debates = self.counted[problem].debates.iter();
        let shares = Vec::from_iter(debates.filter_map(|rounds| share(rounds.get(round).or(rounds.last())?)));
        (!shares.is_empty()).then(|| shares.iter().sum::<f64>() / shares.len() as f64)
    }
}
