//! Stored model calls as examples for chat fine-tuning, or as rows for analysis.

use futures_util::{Stream, TryStreamExt, stream};
use serde_json::{Value as Json, json};

use crate::{
    Condition, InstanceFilter, Result, RunInfo, Runtime, Scope, Span, SpanKind, Status, Trace, Value,
    model::{Completion, Finish, Request, Turn},
};

/// Which model calls to export. Change the fields of [`ExportFilter::default`], which gives those of all runs that are done.
#[derive(Clone)]
#[non_exhaustive]
pub struct ExportFilter {
    /// Only this tenant's runs.
    pub tenant: Option<String>,
    /// Only this flow's runs.
    pub flow: Option<String>,
    /// Only the calls of the child with this path below its instance, and of those under it.
    pub child: Option<String>,
    /// Only runs with this outcome.
    pub status: Status,
    /// Runs of any status, whatever `status` says.
    pub any_status: bool,
    /// Only runs of whose reply this holds. One whose reply lacks a field that it reads is left out.
    pub condition: Option<Condition>,
}

impl Default for ExportFilter {
    fn default() -> Self {
        Self { tenant: None, flow: None, child: None, status: Status::Done, any_status: false, condition: None }
    }
}

impl Runtime {
    /// One `{"messages": [...]}` for each model call that `filter` selects: its exact request, then the model's reply.
    /// This is the format that OpenAI's and most open fine-tuning tools read.
    pub fn export(&self, filter: ExportFilter) -> impl Stream<Item = Result<Json>> + Send + '_ {
        self.export_as(filter, examples)
    }

    /// A row for each model call that `filter` selects, with `run`, `address`, `path`, `model`, `messages`, `params`,
    /// `text`, `tool_calls`, `finish`, `error`, `usage`, and the `labels` that an evaluation gave the run.
    pub fn export_calls(&self, filter: ExportFilter) -> impl Stream<Item = Result<Json>> + Send + '_ {
        self.export_as(filter, calls)
    }

    fn export_as(
        &self,
        filter: ExportFilter,
        lines: fn(&Trace, &ExportFilter) -> Vec<Json>,
    ) -> impl Stream<Item = Result<Json>> + Send + '_ {
        let mut first = InstanceFilter::default();
        (first.tenant, first.flow) = (filter.tenant.clone(), filter.flow.clone());
        let pages = stream::try_unfold(first, async |mut page: InstanceFilter| {
            let instances = self.instances(&page).await?;
            page.after = instances.last().map(|last| last.address.clone());
            Ok(page.after.is_some().then(|| (stream::iter(instances.into_iter().map(Result::<_>::Ok)), page)))
        });
        let traces = pages.try_flatten().map_ok(|instance| self.at(instance.address).traces()).try_flatten();
        let wanted = move |trace| if filter.selects(&trace) { lines(&trace, &filter) } else { Vec::new() };
        traces.map_ok(move |trace| stream::iter(wanted(trace).into_iter().map(Ok))).try_flatten()
    }
}

impl ExportFilter {
    fn selects(&self, Trace { run, .. }: &Trace) -> bool {
        let moment = crate::Moment::new(run.id, run.ended_at.unwrap_or(run.accepted_at));
        let reply = Scope::outside(run.address.clone(), moment, run.output.clone().unwrap_or_default());
        (self.any_status || run.status == self.status)
            && self.condition.as_ref().is_none_or(|condition| condition.holds(&reply) == Ok(true))
    }

    fn covers(&self, run: &RunInfo, span: &Span) -> bool {
        let subtree = self.child.as_ref().map(|child| format!("{}/{}/", run.address, child.trim_matches('/')));
        subtree.is_none_or(|subtree| format!("{}/", span.path).starts_with(&subtree))
    }
}

/// Each model call of a trace, with its request and its reply where there are any.
pub(crate) fn model_calls(trace: &Trace) -> impl Iterator<Item = (&Span, Option<Request>, Option<Completion>)> {
    let is_call = |span: &&Span| span.kind == SpanKind::Effect && ["model", "summary"].contains(&&*span.name);
    let reply = |span: &Span| span.output.as_ref()?.to().ok();
    trace.spans.iter().filter(is_call).map(move |span| (span, request_of(span), reply(span)))
}

fn calls(trace: &Trace, filter: &ExportFilter) -> Vec<Json> {
    let (run, labels) = (&trace.run, trace.conditions["labels"].as_object().cloned().unwrap_or_default());
    let row = |(span, request, reply): (&Span, Option<Request>, Option<Completion>)| {
        let (request, reply) = (request.as_ref(), reply.as_ref());
        json!({
            "run": run.id,
            "tenant": run.address.tenant(),
            "address": run.address,
            "path": span.path,
            "model": reply.map(|reply| &reply.model),
            "messages": request.map(|request| Vec::from_iter(request.messages.iter().map(message))),
            "params": request.map(|request| &request.params),
            "text": reply.map(|reply| &reply.text),
            "tool_calls": reply.map(|reply| &reply.tool_calls),
            "finish": reply.map(|reply| reply.finish),
            "error": span.error.as_ref().map(|error| error.message()),
            "usage": span.usage,
            "labels": labels,
        })
    };
    model_calls(trace).filter(|(span, ..)| filter.covers(run, span)).map(row).collect()
}

fn examples(Trace { run, spans, difference, .. }: &Trace, filter: &ExportFilter) -> Vec<Json> {
    if let Some(difference) = difference {
        tracing::warn!("run {} is left out, because its prompts cannot be derived: {}", run.id, difference.message());
        return Vec::new();
    }
    let calls: Vec<_> = spans.iter().filter(|span| span.kind == SpanKind::Effect && span.name == "model").collect();
    let is_asked_again = |place: usize| {
        let next = calls.get(place + 1).filter(|next| next.path == calls[place].path).and_then(|next| request_of(next));
        next.is_some_and(|request| request.messages.last().is_some_and(|turn| turn.asks_again))
    };
    let kept = calls
        .iter()
        .enumerate()
        .filter(|(place, span)| filter.covers(run, span) && !is_copy(span) && !is_asked_again(*place));
    kept.filter_map(|(_, span)| example(span)).collect()
}

/// Whether the reply came from the cache or from the run that was forked. One that a fork was given has no `finish`.
fn is_copy(span: &Span) -> bool {
    span.usage.model_calls == 0
        && span.output.as_ref().and_then(Value::as_object).is_some_and(|reply| reply.get("finish").is_some())
}

fn request_of(span: &Span) -> Option<Request> {
    span.input.as_ref()?.to().ok()
}

fn example(span: &Span) -> Option<Json> {
    let (request, reply): (_, Completion) = (request_of(span)?, span.output.as_ref()?.to().ok()?);
    if matches!(reply.finish, Finish::Length | Finish::Filtered) {
        return None;
    }
    let mut turns = Vec::new();
    for turn in request.messages.iter().cloned().chain([reply.into()]) {
        match turn.asks_again {
            true => drop(turns.pop()),
            false => turns.push(turn),
        }
    }
    let mut example = json!({"messages": turns.iter().map(message).collect::<Vec<_>>()});
    if !request.tools.is_empty() {
        example["tools"] = request.tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect();
    }
    Some(example)
}

fn message(turn: &Turn) -> Json {
    let mut message = json!({"role": turn.role, "content": turn.text});
    if !turn.images.is_empty() {
        let images = turn.images.iter().map(|url| json!({"type": "image_url", "image_url": {"url": url}}));
        message["content"] = [json!({"type": "text", "text": turn.text})].into_iter().chain(images).collect();
    }
    if !turn.tool_calls.is_empty() {
        let function =
            |call: &crate::model::ToolCall| json!({"name": call.name, "arguments": json!(call.arguments).to_string()});
        message["tool_calls"] = turn
            .tool_calls
            .iter()
            .map(|call| json!({"id": call.id, "type": "function", "function": function(call)}))
            .collect();
    }
    if let Some(call) = &turn.answers {
        message["tool_call_id"] = call.as_str().into();
    }
    message
}
