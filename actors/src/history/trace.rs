//! A run's tree of calls and effects.

use std::{collections::HashMap, sync::Arc};

use serde::Serialize;

use super::Past;
use crate::{
    Address, Change, Code, Error, Id, Message, Result, RunInfo, Timestamp, Usage, Value,
    event::ANNOUNCEMENT,
    frame,
    journal::{StepStart, recording::Recorded},
    runs::run_id,
};

/// What happened in a run, step by step.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Trace {
    /// The run object.
    pub run: RunInfo,
    /// The steps, each followed by those taken within it. The first is the root flow's call.
    pub spans: Vec<Span>,
    /// Why running the flow again did not give what was recorded. Inputs from that point on are missing or unsure.
    pub difference: Option<Error>,
    /// The [`after`](TracePage::after) of the next page, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<usize>,
    /// The fields of the run's conditions.
    #[doc(hidden)]
    #[serde(skip)]
    pub conditions: Message,
}

/// Which part of a trace to read. Change the fields of [`TracePage::default`], which is all of it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct TracePage {
    /// How many spans come before the page.
    pub after: usize,
    /// How many spans it has at most.
    pub limit: usize,
    /// Whether it has the effects' inputs, such as prompts. After 32 MiB of them, a text that says so stands for each.
    pub inputs: bool,
}

impl Default for TracePage {
    fn default() -> Self {
        Self { after: 0, limit: usize::MAX, inputs: true }
    }
}

/// One call or effect.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Span {
    /// The step's key, by which a fork names it. Empty for the root.
    pub call: Arc<str>,
    /// The flow that was called, or that ran the effect.
    pub path: Arc<str>,
    /// How many calls are above it.
    pub depth: usize,
    /// Whether it is a call or an effect.
    pub kind: SpanKind,
    /// A called flow's kind, or an effect's name.
    pub name: String,
    /// A call's message, or an effect's input, such as the exact request to a model. After 32 MiB of calls'
    /// messages and replies, a text that says so stands for each further one above 1 KiB.
    pub input: Option<Value>,
    /// The reply or result. Without this or an error, the step has not ended or was cut off.
    pub output: Option<Value>,
    /// Why it failed.
    pub error: Option<Error>,
    /// What the called flow wrote to its own state.
    pub changes: Vec<Change>,
    /// The runs that the effect started in other instances.
    pub caused: Vec<Id>,
    /// Who answered the question, where that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answered_by: Option<Arc<str>>,
    /// When its first effect started. A call without effects has no times.
    pub started_at: Option<Timestamp>,
    /// When its last effect ended.
    pub ended_at: Option<Timestamp>,
    /// What it and the steps within it spent.
    pub usage: Usage,
}

/// What a [`Span`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SpanKind {
    /// A message to a flow of the instance.
    Call,
    /// A recorded step.
    Effect,
}

impl Span {
    fn new(address: &Address, call: &Arc<str>, kind: SpanKind, name: String, input: Option<Value>) -> Self {
        let (output, error, changes, caused, started_at, ended_at, usage) = Default::default();
        let (path, depth) =
            (frame::path(address, call), frame::children(call).count() + usize::from(kind == SpanKind::Effect));
        Self {
            call: call.clone(),
            path,
            depth,
            kind,
            name,
            input,
            output,
            error,
            changes,
            caused,
            answered_by: None,
            started_at,
            ended_at,
            usage,
        }
    }

    pub(crate) fn call(address: &Address, call: &Arc<str>, kind: String, message: &Message) -> Self {
        Self::new(address, call, SpanKind::Call, kind, Some(message.clone().into()))
    }

    pub(crate) fn effect(address: &Address, call: &Arc<str>, input: Option<Value>) -> Self {
        Self::new(address, call, SpanKind::Effect, frame::effect_name(call).unwrap_or_default().into(), input)
    }

    pub(crate) fn end(&mut self, outcome: Result<Value>, changes: &[Change]) {
        let own = frame::child_path(&self.call);
        self.changes =
            changes.iter().filter(|change| change.child == own && !change.field.starts_with('.')).cloned().collect();
        match outcome {
            Ok(output) => self.output = Some(output),
            // The dry run ran out of recording here, which is no failure of the run.
            Err(error) if error.code() == Code::Replay => {}
            Err(error) => self.error = Some(error),
        }
    }

    fn fill(&mut self, info: &RunInfo, recorded: &Recorded) {
        (self.started_at, self.ended_at, self.usage) = (recorded.started_at, recorded.ended_at, recorded.usage);
        self.output = recorded.outcome.clone().and_then(Result::ok);
        (self.error, self.answered_by) = (recorded.failure(), recorded.answered_by.clone());
        if let Some(StepStart::Send { to, attempt, .. }) = &recorded.step {
            let receivers = to.iter().filter_map(|to| info.address.resolve(to).ok());
            self.caused = receivers.map(|to| run_id(info.id, &self.call, *attempt, &to)).collect();
        }
    }
}

impl Trace {
    /// Joins what the dry run saw with what the journal holds, which may be more.
    pub(super) fn assemble(past: Past, mut spans: Vec<Span>, difference: Option<Error>) -> Self {
        let conditions = past.run.conditions().map(|conditions| conditions.fields.clone()).unwrap_or_default();
        let (info, steps) = (past.row.info, past.run.recording.steps);
        if spans.is_empty() {
            spans.push(Span::call(&info.address, &Arc::default(), String::new(), &past.run.message));
        }
        spans.retain(|span| span.kind == SpanKind::Call || steps.contains_key(&span.call));
        let mut places: HashMap<_, _> =
            spans.iter().enumerate().map(|(place, span)| (span.call.clone(), place)).collect();
        let is_shown = |call: &str| frame::effect_name(call).is_some_and(|name| name != ANNOUNCEMENT);
        let mut effects: Vec<_> = steps.iter().filter(|(call, _)| is_shown(call)).collect();
        effects.sort_by_key(|(_, recorded)| recorded.started_at.or(recorded.ended_at));
        for (call, recorded) in effects {
            for key in enclosing_calls(call).chain([&**call]) {
                if !places.contains_key(key) {
                    let key = Arc::from(key);
                    let unseen = Span::new(&info.address, &key, SpanKind::Call, String::new(), None);
                    spans.push(if key == *call { Span::effect(&info.address, call, None) } else { unseen });
                    places.insert(key, spans.len() - 1);
                }
            }
            spans[places[call]].fill(&info, recorded);
            for place in enclosing_calls(call).map(|key| places[key]) {
                let span = &mut spans[place];
                span.usage += recorded.usage;
                span.started_at = span.started_at.into_iter().chain(recorded.started_at).min();
                span.ended_at = span.ended_at.max(recorded.ended_at);
            }
        }
        let root = &mut spans[0];
        (root.output, root.error) = (info.output.clone().map(Value::from), info.error.clone());
        (root.started_at, root.ended_at, root.usage) = (Some(info.accepted_at), info.ended_at, info.usage);
        Self { spans: in_tree_order(spans, &places), run: info, difference, next: None, conditions }
    }
}

/// The keys of the calls that a step is within, outermost first.
fn enclosing_calls(key: &str) -> impl Iterator<Item = &str> {
    let prefixes = key.match_indices('/').map(|(end, _)| &key[..end]);
    let calls = prefixes.filter(|prefix| !prefix.rsplit('/').next().is_some_and(|step| step.starts_with('.')));
    (!key.is_empty()).then_some("").into_iter().chain(calls)
}

/// Branches that ran side by side were noted in between each other.
fn in_tree_order(spans: Vec<Span>, places: &HashMap<Arc<str>, usize>) -> Vec<Span> {
    let mut within = vec![Vec::new(); spans.len()];
    for (place, span) in spans.iter().enumerate().skip(1) {
        within[enclosing_calls(&span.call).filter_map(|key| places.get(key).copied()).last().unwrap_or(0)].push(place);
    }
    let (mut spans, mut open): (Vec<_>, _) = (spans.into_iter().map(Some).collect(), vec![0]);
    let next = || {
        let place = open.pop()?;
        open.extend(within[place].iter().rev());
        spans[place].take()
    };
    std::iter::from_fn(next).collect()
}
