//! Flows work on the same problems, and their scores are compared.

mod attempt;
mod entrant;
mod problem_set;
mod sweep;

use std::{collections::BTreeSet, num::NonZeroUsize, sync::Arc};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Attempts, Judge, Progress, Report, Rows, Rules, Study, batch::CONCURRENCY, report::Transcripts};
use crate::{Code, Error, Message, Result, Runtime, Value, model::Models};
pub use attempt::Attempt;
use entrant::Entrant;
use problem_set::ProblemSet;

const MAX_SAMPLES: u32 = 10_000;

/// What [`Runtime::evaluate`] is to do. Change the fields of [`Evaluation::new`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Evaluation {
    /// Problems of a known format or, with a [scorer](Self::scorer), any rows.
    pub rows: Rows,
    /// Each flow's name, or a flow file's path. The first is the baseline.
    pub flows: Vec<String>,
    /// A flow that is sent `row` and `output`, and replies with `score` and perhaps `feedback`.
    pub scorer: Option<String>,
    /// Fields for each flow that has them. A text is read as the field's type.
    pub set: Message,
    /// Fields and their values. A flow is run with every combination of those that it has, and of `model` and
    /// `params.KEY`, which all have.
    pub vary: Vec<(String, Vec<Value>)>,
    /// Sampling values for every model call, which win over a flow's own.
    pub params: Message,
    /// Each model call gets a `seed` that derives from this, the problem, the sample and the step.
    pub model_seed: Option<u64>,
    /// How many attempts each flow makes at each problem: 1 by default, and at most 10,000.
    pub samples: u32,
    /// Under the same name, attempts that the store has are not made again; `evaluation` by default.
    pub name: String,
    /// The tenant of the instances.
    pub tenant: String,
    /// How many attempts are made at once; 8 by default.
    pub concurrency: NonZeroUsize,
    /// The seed of the bootstrap.
    pub seed: u64,
    /// Only so many of the first problems.
    pub limit: Option<NonZeroUsize>,
    /// Rows of `id` and `plan`. Problems without one are left out.
    pub plans: Option<Rows>,
    /// The flows that are given the plans; by default, all that take a `plan`.
    pub plans_for: Vec<String>,
    /// Further fields of the problems, as rows with an `id`.
    pub metadata: Option<Rows>,
    /// The score is also reported for each value of these fields.
    pub buckets: Vec<String>,
    /// The score is also reported before this day, such as `2021-09-01`, and from it on.
    pub cutoff: Option<String>,
    /// The field with a problem's date; by default `release_date`, `contest_date` or `date`.
    pub date_field: Option<String>,
    /// How programs are judged.
    pub rules: Rules,
}

impl Evaluation {
    /// One attempt by each of these flows at each row.
    pub fn new(rows: Rows, flows: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            rows,
            flows: flows.into_iter().map(Into::into).collect(),
            scorer: None,
            set: Message::new(),
            vary: Vec::new(),
            params: Message::new(),
            model_seed: None,
            samples: 1,
            name: "evaluation".into(),
            tenant: String::new(),
            concurrency: CONCURRENCY,
            seed: 0,
            limit: None,
            plans: None,
            plans_for: Vec::new(),
            metadata: None,
            buckets: Vec::new(),
            cutoff: None,
            date_field: None,
            rules: Rules::default(),
        }
    }
}

fn misuse(why: impl std::fmt::Display) -> Error {
    Error::new(Code::InvalidInput, why)
}

impl Runtime {
    /// Lets flows work on the same problems, tells `hear` of each attempt, and compares them. A run's failure is part
    /// of the result.
    ///
    /// Before anything is spent, it fails as `invalid_input` if a row cannot be read or a flow cannot take it, as
    /// `not_found` or `invalid_flow` for a flow, and as `tool` if code cannot be judged here.
    pub async fn evaluate(
        &self,
        evaluation: &Evaluation,
        mut hear: impl FnMut(Progress<Attempt>) -> Result<()>,
    ) -> Result<Report> {
        let running = Running::new(self, evaluation)?;
        let mut study = running.survey().await?;
        let (flows, samples, problems) = (running.entrants.len(), evaluation.samples, study.problems.len());
        hear(Progress::Begun((problems * flows) as u64 * u64::from(samples)))?;

        // All flows take each problem together, so that a provider's bad hour falls on them alike.
        let work = running.problems.entries()?.take(problems).enumerate().flat_map(|(problem, entry)| {
            let (entry, turns) =
                (entry.map(Arc::new), (1..=samples).flat_map(move |it| (0..flows).map(move |flow| (flow, it))));
            turns.map(move |(flow, sample)| (problem, entry.clone(), flow, sample))
        });
        let running = &running;
        let attempts = stream::iter(work).map(|(problem, entry, flow, sample)| async move {
            Result::<_>::Ok((problem, flow, running.attempt(&running.entrants[flow], &*entry?, sample).await?))
        });
        let (mut attempts, mut transcripts) =
            (attempts.buffer_unordered(evaluation.concurrency.get()).boxed(), Transcripts::default());
        while let Some((problem, flow, attempt)) = attempts.try_next().await? {
            study.flows[flow].add(problem, &attempt.result);
            hear(Progress::Item(attempt.clone()))?;
            transcripts.add(self, (problem, flow), attempt).await?;
        }
        Report::new(&study, transcripts)
    }
}

struct Running<'a> {
    options: &'a Evaluation,
    runtime: &'a Runtime,
    problems: ProblemSet<'a>,
    entrants: Vec<Entrant>,
    scorer: Option<Entrant>,
    judge: Judge,
}

impl<'a> Running<'a> {
    fn new(runtime: &'a Runtime, options: &'a Evaluation) -> Result<Self> {
        if options.flows.is_empty() || !(1..=MAX_SAMPLES).contains(&options.samples) {
            return Err(misuse(format_args!("an evaluation needs a flow, and from 1 to {MAX_SAMPLES} samples")));
        }
        let scorer = options.scorer.as_ref().map(|flow| Entrant::new(runtime, flow, options)).transpose()?;
        let entrants = sweep::entrants(runtime, options, scorer.as_ref())?;
        let problems = ProblemSet::open(options, scorer.as_ref().map(|_| Entrant::columns(&entrants)))?;
        Ok(Self { options, runtime, problems, entrants, scorer, judge: Judge::new(runtime, &options.rules)? })
    }

    /// Finds every mistake that can be found before anything is spent.
    async fn survey(&self) -> Result<Study> {
        let (mut problems, mut languages) = (Vec::new(), BTreeSet::new());
        for entry in self.problems.entries()? {
            let entry = entry?;
            for entrant in &self.entrants {
                let admitted = self.runtime.admit(&entrant.flow, &entrant.message(&entry, &self.judge)?);
                admitted.map_err(|misfit| misfit.context(format_args!("{} on `{}`", entrant.name, entry.facts.id)))?;
            }
            languages.extend(entry.problem.code_language(&self.judge.language));
            problems.push(entry.facts);
        }
        self.scorer.iter().try_for_each(Entrant::check_as_scorer)?;
        for language in languages {
            self.judge.check(language).await?;
        }
        let Evaluation { rows, samples, seed, params, model_seed, .. } = self.options;
        let attempts = |it: &Entrant| Attempts::new(&it.name, &it.flow, it.vary.clone(), it.gets_plans, problems.len());
        Ok(Study {
            source: rows.path().file_name().unwrap_or_default().to_string_lossy().into_owned(),
            model: self.runtime.service::<Models>()?.default_name().to_owned(),
            scorer: self.scorer.as_ref().map(|scorer| scorer.flow.clone()),
            params: params.clone(),
            model_seed: *model_seed,
            samples: *samples,
            seed: *seed,
            groupings: self.problems.groupings(&problems)?,
            flows: self.entrants.iter().map(attempts).collect(),
            problems,
        })
    }
}
