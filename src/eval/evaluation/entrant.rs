//! A flow in an evaluation, with one combination of the varied fields: what it is sent, and under which id.

use flowact_actors::journal::Conditions;

use super::{Evaluation, misuse, problem_set::Entry};
use crate::{
    Address, Id, Message, Result, Runtime, Value,
    atomic::chat::Variation,
    data::as_text,
    eval::{
        Judge,
        job::{Job, id_within},
        problem::Task,
        rows::Columns,
        typed,
    },
    model::Models,
};

/// Before the name of a sampling value that is varied.
const PARAMS: &str = "params.";

#[derive(Clone)]
pub(super) struct Entrant {
    /// The flow's, followed by the combination.
    pub name: String,
    pub flow: String,
    pub vary: Message,
    pub gets_plans: bool,
    input: Columns,
    /// The fields that are set or varied.
    settings: Message,
    variation: Variation,
    definition: String,
    default_model: String,
}

impl Entrant {
    pub fn new(runtime: &Runtime, flow: &str, options: &Evaluation) -> Result<Self> {
        let flow = runtime.load(flow)?;
        Address::within(&options.tenant, &flow, "x")?;
        let mut entrant = Self {
            name: flow.clone(),
            vary: Message::new(),
            gets_plans: false,
            input: Columns::of_input(runtime.outline(&flow)?.input.as_deref()),
            settings: Message::new(),
            variation: Variation { params: options.params.to()?, ..Variation::default() },
            definition: runtime.definition_hash(&flow)?.map(|hash| hash.to_string()).unwrap_or_default(),
            default_model: runtime.service::<Models>()?.default_name().to_owned(),
            flow,
        };
        let declared = options.set.iter().filter(|(field, _)| entrant.declares(field));
        entrant.settings = declared.map(|(field, value)| (field.clone(), entrant.typed(field, value))).collect();
        Ok(entrant)
    }

    /// What these flows take of a row, by which a table's header is found and its cells are typed.
    pub fn columns(entrants: &[Self]) -> Columns {
        let mut columns =
            Columns { known: entrants.iter().flat_map(|it| it.input.known.clone()).collect(), ..Columns::default() };
        for Self { input, settings, gets_plans, .. } in entrants {
            let is_given = |field: &str| settings.get(field).is_some() || (*gets_plans && field == "plan");
            columns =
                input.required.iter().filter(|field| !is_given(field)).fold(columns, |all, field| all.require(field));
        }
        columns
    }

    pub fn takes(&self, field: &str) -> bool {
        self.input.takes(field)
    }

    pub fn declares(&self, field: &str) -> bool {
        self.input.known.contains_key(field)
    }

    pub fn can_vary(&self, field: &str) -> bool {
        field == "model" || field.starts_with(PARAMS) || self.takes(field)
    }

    pub fn varied(&self, field: &str, value: &Value) -> Self {
        let (mut varied, mut value) = (self.clone(), self.typed(field, value));
        if let Some(param) = field.strip_prefix(PARAMS) {
            value = value.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(value);
            varied.variation.params.insert(param.to_owned(), (&value).into());
        } else if field != "model" || self.declares(field) {
            varied.settings.insert(field, value.clone());
        }
        if field == "model" {
            varied.variation.model = Some(as_text(&value));
        }
        varied.vary.insert(field, value);
        let pairs = Vec::from_iter(varied.vary.iter().map(|(field, value)| format!("{field}={}", as_text(value))));
        Self { name: format!("{} ({})", self.flow, pairs.join(", ")), ..varied }
    }

    fn typed(&self, field: &str, value: &Value) -> Value {
        value.as_str().map_or_else(|| value.clone(), |text| typed(text, self.input.known.get(field)))
    }

    /// Refuses a flow that needs more than the problem gives, or that would not even be told the problem.
    pub fn message(&self, entry: &Entry, judge: &Judge) -> Result<Message> {
        let (mut offered, problem) = (self.settings.clone(), entry.problem.message(&judge.language)?);
        offered.extend(problem.iter().map(|(name, value)| (name.clone(), value.clone())));
        let is_open = matches!(entry.problem.task, Task::Open(_));
        if is_open {
            offered.extend(self.settings.iter().map(|(name, value)| (name.clone(), value.clone())));
        }
        // Only where it is declared, since a flow that gets it makes its attempts anew under other rules.
        if self.declares("judging") && offered.get("judging").is_none() {
            offered.insert("judging", judge.rules(&entry.problem));
        }
        offered.extend(entry.plan.clone().filter(|_| self.gets_plans).map(|plan| ("plan", plan)));
        let mut statement = if offered.get("question").is_some() { "question" } else { "problem" };
        // A flow with one required field, such as a debate's `topic`, can only mean the question by it.
        if let ([only], Some(question)) = (&self.input.required[..], offered.get("question").cloned())
            && !self.input.takes("question")
            && only != "problem"
            && !(is_open && offered.get(only).is_some())
        {
            statement = only;
            offered.insert(statement, question);
        }
        let why = match self.input.required.iter().find(|name| offered.get(name).is_none()) {
            Some(needed) if needed == "plan" => "needs a `plan`, which --plans gives".to_owned(),
            Some(needed) => format!("needs the field `{needed}`"),
            None if !is_open && !self.takes(statement) => format!("has no `{statement}` in its input"),
            None => return Ok(self.input.select(&offered)),
        };
        let fields: Vec<_> = offered.iter().map(|(name, _)| &**name).collect();
        let (flow, id, fields) = (&self.flow, &entry.problem.id, fields.join("`, `"));
        Err(misuse(format_args!("flow `{flow}` {why}; problem `{id}` gives it `{fields}`")))
    }

    pub fn message_as_scorer(&self, row: Message, output: Message) -> Message {
        self.input.select(&self.settings.clone().with("row", row).with("output", output))
    }

    pub fn check_as_scorer(&self) -> Result<()> {
        let (flow, message) = (&self.flow, self.message_as_scorer(Message::new(), Message::new()));
        match self.input.required.iter().find(|field| message.get(field).is_none()) {
            Some(field) => {
                Err(misuse(format_args!("the scorer `{flow}` needs `{field}`; it gets `row`, `output` and --set")))
            }
            None => Ok(()),
        }
    }

    /// Its id stands for all that could change the run, so a stored run with that id is this attempt.
    pub fn job(
        &self,
        options: &Evaluation,
        message: Message,
        problem: &str,
        sample: u32,
        labels: Message,
    ) -> Result<Job> {
        let model = self.variation.model.as_ref().unwrap_or(&self.default_model);
        let entrant = Id::derive(&["eval", &options.name, &self.flow, &self.definition, model].map(str::as_bytes));
        let (sent, number) = (message.to_string(), sample.to_le_bytes());
        let mut id = Id::derive(&[entrant.as_bytes(), problem.as_bytes(), sent.as_bytes(), &number]);
        if !self.variation.params.is_empty() || options.model_seed.is_some() {
            let sampling = Value::of(&(&self.variation.params, options.model_seed))?.to_string();
            id = Id::derive(&[id.as_bytes(), sampling.as_bytes()]);
        }
        let id = id_within(&options.tenant, id);
        let seed = options.model_seed.map(|seed| Id::derive(&[&seed.to_le_bytes(), problem.as_bytes(), &number]));
        let fields = Message::of(&Variation { sample, labels, ..self.variation.clone() })?;
        let address = Address::within(&options.tenant, &self.flow, &format!("eval-{id}"))?;
        Ok(Job { id, address, message, conditions: Some(Conditions { seed, fields }) })
    }
}
