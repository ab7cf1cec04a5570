//! Verdicts on given solutions, and the rules by which any solution is judged.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::Duration,
};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::{
    Judge, Problem, Progress, Rows, id_text,
    rows::{Columns, Each},
};
use crate::{Message, Result, Runtime, Value, sandbox::Verdict};

/// How programs are judged. Change the fields of [`Rules::default`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rules {
    /// The language of programs; `python` by default.
    pub language: String,
    /// Whether `YES` is taken for `yes`.
    pub ignore_case: bool,
    /// The absolute or relative difference allowed between numbers.
    pub float_tolerance: Option<f64>,
    /// The time for each test, in place of the problem's.
    pub time_limit: Option<Duration>,
    /// The bytes for each test, in place of the problem's.
    pub memory_limit: Option<u64>,
}

impl Default for Rules {
    fn default() -> Self {
        let (ignore_case, float_tolerance, time_limit, memory_limit) = Default::default();
        Self { language: "python".into(), ignore_case, float_tolerance, time_limit, memory_limit }
    }
}

/// The verdict on one solution. As JSON it is a line of `flowact judge`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Judged {
    /// The problem's id, as the solution gave it.
    pub task_id: Value,
    /// Whether it is accepted.
    pub passed: bool,
    /// That of the first test that failed.
    pub verdict: Verdict,
    /// Whether other outputs than the expected ones may be right too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub several_outputs: bool,
}

struct Sample {
    task_id: Value,
    id: String,
    completion: String,
}

impl Runtime {
    /// Tests solutions, which are rows of `task_id` and `completion`, and tells `hear` of each in their order.
    ///
    /// Fails as `invalid_input` if a row cannot be read or names no problem, and as `tool` if code cannot be run here.
    pub async fn judge(
        &self,
        problems: &Rows,
        solutions: &Rows,
        rules: &Rules,
        mut hear: impl FnMut(Progress<Judged>) -> Result<()>,
    ) -> Result<()> {
        let (judge, (problems, total)) = (Judge::new(self, rules)?, problems_of(solutions, problems)?);
        for language in BTreeSet::from_iter(problems.values().filter_map(|it| it.code_language(&rules.language))) {
            judge.check(language).await?;
        }
        hear(Progress::Begun(total))?;
        let (judge, problems) = (&judge, &problems);
        let verdict = move |sample: Result<Sample>| async move {
            let Sample { task_id, id, completion } = sample?;
            let problem = problems.get(&id).ok_or_else(|| solutions.fault("the file changed while it was read"))?;
            let (verdict, several_outputs) = (judge.verdict(problem, &completion).await?, problem.several_outputs);
            Result::<_>::Ok(Judged { task_id, passed: verdict == Verdict::Accepted, verdict, several_outputs })
        };
        // Verdicts are told in order, so there must be work at hand while a slow one holds up the rest.
        let mut verdicts = stream::iter(samples(solutions)?).map(verdict).buffered(judge.sandbox.concurrency() * 32);
        while let Some(judged) = verdicts.try_next().await? {
            hear(Progress::Item(judged))?;
        }
        Ok(())
    }
}

/// The problems that the solutions are for, and the number of solutions.
fn problems_of(solutions: &Rows, all: &Rows) -> Result<(HashMap<String, Problem>, u64)> {
    let (mut wanted, mut total) = (HashMap::new(), 0);
    for sample in samples(solutions)? {
        total += 1;
        wanted.entry(sample?.id).or_insert(total);
    }
    let mut found = HashMap::new();
    for problem in problems(all, None)? {
        let (problem, _) = problem?;
        found.extend(wanted.remove(&problem.id).map(|_| (problem.id.clone(), problem)));
    }
    match wanted.into_iter().min_by_key(|(_, row)| *row) {
        Some((id, row)) => {
            Err(solutions.fault(format_args!("row {row}: {} has no problem with the id `{id}`", all.path().display())))
        }
        None if total == 0 => Err(solutions.fault("there are no rows")),
        None => Ok((found, total)),
    }
}

/// Each problem with its row. One that cannot be read is an error, since leaving it out would change the results.
///
/// With `for_scorer` the rows have no fixed format, and these are the columns that the flows take.
pub(super) fn problems<'a>(rows: &'a Rows, for_scorer: Option<&Columns>) -> Result<Each<'a, (Problem, Message)>> {
    let known = ["question", "answer", "description", "problem_description", "prompt"];
    let known = known.into_iter().map(|name| (name.to_owned(), serde_json::Value::Null)).collect();
    let (columns, mut ids) = (Columns { known, ..Columns::default() }, HashSet::new());
    let read = if for_scorer.is_some() { Problem::of_any_row } else { Problem::read };
    let unique = move |number, fields| match read(&fields, number)? {
        problem if ids.insert(problem.id.clone()) => Ok((problem, fields)),
        problem => Err(format!("an earlier problem also has the id `{}`", problem.id)),
    };
    Ok(Box::new(rows.read_all(for_scorer.unwrap_or(&columns), unique)?))
}

fn samples(rows: &Rows) -> Result<Each<'_, Sample>> {
    Ok(Box::new(rows.read_all(&Columns::default().require("task_id").require("completion"), |_, fields| {
        let id = id_text(&fields["task_id"]).ok_or("`task_id` is missing, or is not text or a whole number")?;
        let completion = solution(&fields["completion"]).ok_or("`completion` is missing, or is not text")?;
        Ok(Sample { task_id: fields["task_id"].clone(), id, completion })
    })?))
}

/// Code is text. The answer to a question may also be a number or a boolean.
pub(super) fn solution(value: &Value) -> Option<String> {
    matches!(value, Value::String(_) | Value::Number(_) | Value::Bool(_)).then(|| crate::data::as_text(value))
}
