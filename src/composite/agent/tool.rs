//! A flow as a tool: how it is described, what it is sent, and who must agree first.

use std::{path::Path, sync::Arc};

use futures_util::future::LocalBoxFuture;
use serde_json::{Map, Value as Json};

use super::{Approval, Source, approval::Approved, parameters::Parameters, report::Reported};
use crate::{
    AnyFlow, Child, Code, Condition, Context, Error, Expr, Flow, Message, Outline, Result, Scope, Spec, Types,
    composite::Step,
    gen_ai,
    model::{ToolCall, ToolSpec},
};

/// A flow that an [`Agent`](super::Agent)'s model may call. It is the agent's child.
#[derive(Clone)]
pub struct Tool {
    name: Arc<str>,
    pub(super) flow: AnyFlow,
    description: String,
    /// The schema of the flow's own message.
    input: Option<Arc<Json>>,
    parameters: Arc<Parameters>,
    has_own_parameters: bool,
    with: Option<Expr>,
    approval: Option<Approval>,
    pub(super) is_background: bool,
    fresh: bool,
}

impl Tool {
    /// A tool with the description and the `input` of the flow's outline.
    pub fn new(name: &str, flow: impl Flow) -> Self {
        let outline = flow.outline();
        Self {
            name: name.into(),
            flow: super::function::guarded(AnyFlow::new(flow), &outline),
            parameters: Arc::new(Parameters::left_by(None, outline.input.as_deref())),
            has_own_parameters: false,
            with: None,
            approval: None,
            is_background: false,
            fresh: keeps_nothing(&outline),
            description: outline.description,
            input: outline.input,
        }
    }

    /// What the model is told that the tool is for.
    pub fn description(self, description: impl Into<String>) -> Self {
        Self { description: description.into(), ..self }
    }

    /// The arguments that the model is offered.
    pub fn parameters(self, types: Types) -> Self {
        self.parameters_schema(types.schema().clone())
    }

    /// [`parameters`](Self::parameters) as the JSON Schema of an object.
    pub fn parameters_schema(self, schema: impl Into<Arc<Json>>) -> Self {
        Self { parameters: Arc::new(Parameters::new(schema.into())), has_own_parameters: true, ..self }
    }

    /// Lays these fields over the model's arguments. They are built from the agent's message and `arguments`.
    pub fn with(mut self, fields: impl Into<Expr>) -> Self {
        self.with = Some(fields.into());
        if !self.has_own_parameters {
            self.parameters = Arc::new(Parameters::left_by(self.with.as_ref(), self.input.as_deref()));
        }
        self
    }

    /// Asks a person before each call. The answer is `{approved, reason, arguments}`.
    pub fn approve(self) -> Self {
        self.approval(Approval::always())
    }

    /// Asks a person before each call for which this holds of the agent's message and `arguments`.
    pub fn approve_if(self, condition: impl Into<Condition>) -> Self {
        self.approval(Approval::when(condition))
    }

    /// Asks a person before the calls that `approval` names.
    pub fn approval(self, approval: Approval) -> Self {
        Self { approval: Some(approval), ..self }
    }

    /// Tells the model at once that a call is under way. When the call has ended, its result comes to the agent as a new
    /// turn, and until then the instance takes other messages. Each call starts without state.
    pub fn background(self) -> Self {
        Self { is_background: true, ..self }
    }

    /// Whether each call starts without state and leaves none, so that several can run at once. Otherwise they take turns.
    /// By default a flow is fresh if its outline says that it keeps nothing anyway.
    pub fn fresh(self, fresh: bool) -> Self {
        Self { fresh, ..self }
    }

    /// If the tool fails, calls `handler` in its place, with `error` added to the message.
    pub fn on_error(self, handler: impl Flow) -> Self {
        let flow = Step::new(&self.name, self.flow).on_error(handler).child.flow().clone();
        Self { flow, ..self }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn read(spec: &mut Spec) -> Self {
        let used =
            spec.written("use").and_then(|used| Some(Path::new(used.as_str()?).file_stem()?.to_str()?.to_owned()));
        if used.is_none() {
            spec.require("name");
        }
        let name = spec.value("name").or(used).unwrap_or_else(|| "tool".into());
        if let Err(misfit) = Child::check_name(&name) {
            spec.mistake("name", misfit.message());
        }
        let (with, approval) = spec.seeing(&["arguments"], |spec| (spec.fields("with"), Approval::read(spec)));
        let (parameters, fresh) = (spec.types("parameters"), spec.value("fresh"));
        let anything = spec.names(None);
        let (handler, flow) =
            spec.seeing_only(anything, |spec| (spec.map("on_error", |spec| spec.flow()), spec.flow()));

        // A user's own kind may have a key of this name.
        let is_background = !spec.was_asked("background") && spec.value("background") == Some(true);
        if is_background && fresh == Some(false) {
            spec.mistake(
                "fresh",
                "a tool in the background starts each call without state: `send` to an instance that keeps it",
            );
        }
        let mut tool = Self { approval, is_background, ..Self::new(&name, flow) };
        if let Some(parameters) = parameters {
            tool = tool.parameters(parameters);
        }
        if let Some(with) = with {
            tool = tool.with(with);
        }
        if let Some(handler) = handler {
            tool = tool.on_error(handler);
        }
        Self { fresh: fresh.unwrap_or(tool.fresh), ..tool }
    }

    pub(super) fn spec(&self, name: &str) -> ToolSpec {
        ToolSpec {
            name: name.into(),
            description: self.description.clone(),
            parameters: self.parameters.schema.clone(),
        }
    }

    /// The child and the message for the tool's `nth` call of a turn. What the model did wrong is `invalid_input`.
    pub(super) fn prepare(
        self: &Arc<Self>,
        call: &ToolCall,
        nth: usize,
        agent: &Scope,
        max_output: usize,
    ) -> Result<(Child, Message)> {
        if call.malformed.is_some() {
            return Err(bad("they are no whole JSON object"));
        }
        let ((message, scope), mut flow) = (self.message(&call.arguments, agent)?, self.flow.clone());
        if let Some(approval) = &self.approval
            && approval.condition.holds(&scope).map_err(|error| self.blame(&approval.condition.0, error))?
        {
            flow = AnyFlow::new(Approved { tool: self.clone(), approval: approval.clone(), call: call.clone(), scope });
        }
        let flow = Reported { flow: gen_ai::tool(flow, call), call: call.clone(), max_output };
        // A name that was found at run time may hold what a path cannot.
        let name = if Child::check_name(&self.name).is_ok() { &*self.name } else { &call.name };
        let child = match (self.fresh, nth) {
            (false, _) => Child::new(name, flow),
            (true, 1) => Child::fresh(name, flow),
            (true, _) => Child::fresh(format!("{name}#{nth}"), flow),
        };
        Ok((child, message))
    }

    /// The tool's message for these arguments, and the agent's with the arguments as they were checked.
    pub(super) fn message(&self, arguments: &Map<String, Json>, agent: &Scope) -> Result<(Message, Scope)> {
        let mut message = self.parameters.check(arguments).map_err(|why| bad(&why))?;
        let scope = agent.with("arguments", message.clone());
        if let Some(with) = &self.with {
            let built = with.message(&scope).map_err(|error| {
                let mut parts = with.as_fields().unwrap_or_default().iter().map(|(_, part)| part);
                self.blame(parts.find(|part| part.value(&scope).is_err()).unwrap_or(with), error)
            })?;
            // Arguments that only `with` was to read go no further.
            if let Some(declared) = self.input.as_ref().and_then(|input| input["properties"].as_object()) {
                message = fields(&message).filter(|(name, _)| declared.contains_key(&**name)).collect();
            }
            message.extend(fields(&built));
        }
        Ok((message, scope))
    }

    /// A template that fails on the arguments is the model's fault, and any other is the flow's.
    fn blame(&self, template: &Expr, error: Error) -> Error {
        let reads_arguments = template.paths().iter().any(|path| path.split('.').next() == Some("arguments"));
        if reads_arguments { bad(error.message()) } else { error.context(format_args!("tool `{}`", self.name)) }
    }
}

fn bad(why: &str) -> Error {
    Error::new(Code::InvalidInput, format_args!("bad arguments: {why}"))
}

fn fields(message: &Message) -> impl Iterator<Item = (Arc<str>, crate::Value)> {
    message.iter().map(|(name, value)| (name.clone(), value.clone()))
}

fn keeps_nothing(outline: &Outline) -> bool {
    outline.stateless && outline.children.iter().all(keeps_nothing)
}

impl Source for Tool {
    fn tools<'a>(&'a self, _: &'a mut Context) -> LocalBoxFuture<'a, Result<Vec<Tool>>> {
        Box::pin(std::future::ready(Ok(vec![self.clone()])))
    }

    fn outline(&self) -> Outline {
        let mut outline = self.flow.outline();
        (outline.name, outline.description) = (self.name.to_string(), self.description.clone());
        outline
    }

    fn works_in_background(&self) -> bool {
        self.is_background
    }
}
