//! The problems of an evaluation, joined with their plans and further fields.

use std::{collections::HashMap, num::NonZeroUsize};

use super::Evaluation;
use crate::{
    Code, Error, Message, Result, Value,
    eval::{
        Date, Facts, Grouping, Problem, Rows, id_text,
        judging::problems,
        rows::{Columns, Each},
    },
};

const DATE_FIELDS: [&str; 3] = ["release_date", "contest_date", "date"];

pub(super) struct ProblemSet<'a> {
    options: &'a Evaluation,
    /// What the flows take of a row, where a scorer rates them.
    columns: Option<Columns>,
    cutoff: Option<Date>,
    plans: Option<HashMap<String, Message>>,
    metadata: HashMap<String, Message>,
}

pub(super) struct Entry {
    pub problem: Problem,
    pub row: Message,
    pub plan: Option<Value>,
    pub facts: Facts,
}

fn by_id(file: &Rows, text_field: Option<&str>) -> Result<HashMap<String, Message>> {
    let mut rows = HashMap::new();
    let columns = text_field.into_iter().fold(Columns::default().require("id"), Columns::require);
    let keep = |_, fields: Message| {
        let id = id_text(&fields["id"]).ok_or("`id` is missing, or is not text or a whole number")?;
        match text_field.filter(|name| fields[name].as_str().is_none_or(|text| text.trim().is_empty())) {
            Some(name) => Err(format!("`{name}` is missing, empty or not text")),
            None if rows.insert(id.clone(), fields).is_some() => Err(format!("an earlier row also has the id `{id}`")),
            None => Ok(()),
        }
    };
    file.read_all(&columns, keep)?.collect::<Result<()>>()?;
    Ok(rows)
}

impl<'a> ProblemSet<'a> {
    pub fn open(options: &'a Evaluation, columns: Option<Columns>) -> Result<Self> {
        let cutoff = options.cutoff.as_deref().map(str::parse).transpose();
        let cutoff = cutoff.map_err(|why| Error::new(Code::InvalidInput, format_args!("--cutoff: {why}")))?;
        let plans = options.plans.as_ref().map(|plans| by_id(plans, Some("plan"))).transpose()?;
        let metadata = options.metadata.as_ref().map(|metadata| by_id(metadata, None)).transpose()?;
        Ok(Self { options, columns, cutoff, plans, metadata: metadata.unwrap_or_default() })
    }

    /// Reads the file afresh, so that only the problems in hand have their tests in memory.
    pub fn entries(&self) -> Result<Each<'_, Entry>> {
        let problems = problems(&self.options.rows, self.columns.as_ref())?;
        let entries = problems.filter_map(|read| read.and_then(|it| self.entry(it)).transpose());
        Ok(Box::new(entries.take(self.options.limit.map_or(usize::MAX, NonZeroUsize::get))))
    }

    /// Refuses a way of grouping that would put all problems in one group for want of a value.
    pub fn groupings(&self, problems: &[Facts]) -> Result<Vec<Grouping>> {
        let (Evaluation { buckets, date_field, .. }, cutoff) = (self.options, self.cutoff);
        if problems.is_empty() {
            let why =
                if self.plans.is_some() { "no problem has an id that --plans has" } else { "there are no problems" };
            return Err(self.options.rows.fault(why));
        }
        if let Some(field) = buckets.iter().find(|field| problems.iter().all(|it| it.fields[field] == Value::Null)) {
            return Err(self
                .options
                .rows
                .fault(format_args!("no problem has the field `{field}`; --metadata can add it")));
        }
        if (cutoff.is_some() || date_field.is_some()) && problems.iter().all(|problem| problem.date.is_none()) {
            let fields = date_field.clone().unwrap_or_else(|| DATE_FIELDS.join("`, `"));
            let advice = "name the field with --date-field, or add dates with --metadata";
            return Err(self.options.rows.fault(format_args!("no problem has a date in `{fields}`; {advice}")));
        }
        Ok(cutoff.map(Grouping::Cutoff).into_iter().chain(buckets.iter().cloned().map(Grouping::Field)).collect())
    }

    fn entry(&self, (problem, mut row): (Problem, Message)) -> Result<Option<Entry>> {
        let plan = match self.plans.as_ref().map(|plans| plans.get(&problem.id)) {
            Some(None) => return Ok(None),
            given => given.flatten().map(|row| row["plan"].clone()),
        };
        let more = self.metadata.get(&problem.id).into_iter().flat_map(Message::iter);
        row.extend(more.map(|(name, value)| (name.clone(), value.clone())));
        let facts = Facts {
            id: problem.id.clone(),
            date: self
                .date(&row)
                .map_err(|why| self.options.rows.fault(format_args!("problem `{}`: {why}", problem.id)))?,
            fields: self.options.buckets.iter().map(|name| (name.as_str(), row[name].clone())).collect(),
            several_outputs: problem.several_outputs,
            lacks_hidden_tests: problem.lacks_hidden_tests(),
        };
        Ok(Some(Entry { problem, row, plan, facts }))
    }

    fn date(&self, row: &Message) -> Result<Option<Date>, String> {
        let (date_field, cutoff) = (&self.options.date_field, self.cutoff);
        let is_given = |name: &&str| row[name] != Value::Null && row[name].as_str() != Some("");
        let field = date_field
            .as_deref()
            .map_or_else(|| DATE_FIELDS.into_iter().find(is_given), |it| Some(it).filter(is_given));
        let date = field.map(|name| row[name].as_str().map_or_else(|| row[name].to_string(), Into::into).parse());
        // A field that merely happens to be called `date` must not stop an evaluation that did not ask for dates.
        if cutoff.is_some() || date_field.is_some() { date.transpose() } else { Ok(date.and_then(Result::ok)) }
    }
}
