//! The flags of `eval`, as an [`Evaluation`].

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use clap::Args;

use crate::{
    Code, Error, Result, Value,
    cli::judge::Rules,
    eval::{Evaluation, Rows},
};

#[derive(Args)]
pub(super) struct Flags {
    /// Problems as CodeContests, cc_flows, HumanEval or question-and-answer rows; with --scorer, any rows
    problems: PathBuf,
    /// A flow to evaluate; give several to compare them with the first
    #[arg(long = "flow", value_name = "FLOW", required = true)]
    entrants: Vec<String>,
    /// A flow that gets `row` and `output` and replies with `score`, such as rubric_judge
    #[arg(long, value_name = "FLOW")]
    scorer: Option<String>,
    /// A field for each flow that has it, such as max_tokens=4000
    #[arg(long, value_name = "FIELD=VALUE", value_parser = pair)]
    set: Vec<(String, String)>,
    /// Run each value of a field, of `model` or of `params.KEY`. Repeated, it runs every combination
    #[arg(long, value_name = "FIELD=A,B", value_parser = pair)]
    vary: Vec<(String, String)>,
    /// A sampling value for every model call, such as temperature=0.7
    #[arg(long = "param", value_name = "KEY=VALUE", value_parser = pair)]
    params: Vec<(String, String)>,
    /// Send each model call a seed that derives from this, the problem, the sample and the step
    #[arg(long, value_name = "N")]
    model_seed: Option<u64>,
    /// How many attempts each flow makes at each problem
    #[arg(long, value_name = "K", default_value = "1", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    samples: u32,
    /// Under the same name, attempts that the store has are not made again [default: DIR]
    #[arg(long)]
    name: Option<String>,
    /// How many attempts are made at once
    #[arg(long, value_name = "N", default_value = "8")]
    concurrency: NonZeroUsize,
    /// The seed of the bootstrap
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The flows that are given --plans [default: all that take a `plan`]
    #[arg(long, value_name = "FLOW", value_delimiter = ',', requires = "plans")]
    plans_for: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    rules: Rules,
}

#[derive(Args)]
#[command(next_help_heading = "Problems")]
struct Selection {
    /// Only the first N problems
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// People's plans, as rows of `id` and `plan`. Problems without one are left out
    #[arg(long, value_name = "FILE")]
    plans: Option<PathBuf>,
    /// Further fields of the problems, such as their dates, as rows with an `id`
    #[arg(long, value_name = "FILE")]
    metadata: Option<PathBuf>,
    /// Also report the score for each value of this field
    #[arg(long = "bucket", value_name = "FIELD", value_delimiter = ',')]
    buckets: Vec<String>,
    /// Also report the score before this day and from it on, such as 2021-09-01
    #[arg(long, value_name = "DATE")]
    cutoff: Option<String>,
    /// The field with a problem's date [default: release_date, contest_date or date]
    #[arg(long, value_name = "FIELD")]
    date_field: Option<String>,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let halves = text.split_once('=').filter(|(name, _)| !name.is_empty());
    halves.map(|(name, value)| (name.into(), value.into())).ok_or("this is not FIELD=VALUE")
}

/// Texts between commas or, where a value may hold commas itself, the items of a JSON array without its brackets.
fn values((field, list): (String, String)) -> Result<(String, Vec<Value>)> {
    if !list.starts_with(['[', '{', '"']) {
        return Ok((
            field,
            list.split(',').map(str::trim).filter(|value| !value.is_empty()).map(Value::from).collect(),
        ));
    }
    let misfit =
        |cause| format!("--vary {field}: values that open with a bracket or a quote must all be JSON: {cause}");
    let values =
        serde_json::from_str(&format!("[{list}]")).map_err(|cause| Error::new(Code::InvalidInput, misfit(cause)))?;
    Ok((field, values))
}

impl Flags {
    pub fn evaluation(self, out: &Path) -> Result<Evaluation> {
        let Selection { limit, plans, metadata, buckets, cutoff, date_field } = self.selection;
        let param = |(key, text): (String, String)| (key, serde_json::from_str(&text).unwrap_or(Value::from(text)));
        Ok(Evaluation {
            rows: Rows::file(self.problems)?,
            flows: self.entrants,
            scorer: self.scorer,
            set: self.set.into_iter().collect(),
            vary: self.vary.into_iter().map(values).collect::<Result<_>>()?,
            params: self.params.into_iter().map(param).collect(),
            model_seed: self.model_seed,
            samples: self.samples,
            name: self.name.unwrap_or_else(|| out.components().as_path().display().to_string()),
            tenant: String::new(),
            concurrency: self.concurrency,
            seed: self.seed,
            limit,
            plans: plans.map(Rows::file).transpose()?,
            plans_for: self.plans_for,
            metadata: metadata.map(Rows::file).transpose()?,
            buckets,
            cutoff,
            date_field,
            rules: self.rules.into(),
        })
    }
}
