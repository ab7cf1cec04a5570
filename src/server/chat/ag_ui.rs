//! The AG-UI protocol. A thread is an instance, and a question is an interrupt.
//!
//! A client sends all of its messages each time. Only the last is read, so the stored history cannot be forged.

use axum::{
    http::HeaderMap,
    response::{Response, sse::Event as Frame},
};
use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Follower,
    message::{self, Said, unfinished_runs},
};
use crate::{
    Code, Error, Id, Instance, Message, Result, RunInfo, Status,
    server::{
        Api, Refusal, Shared,
        access::Caller,
        body::JsonBody,
        flows::{Urgency, traced},
        refusal::{Path, Query, Reason},
    },
    view::{Asked, Ending, Part, Update, View},
};

/// AG-UI's `RunAgentInput`. Its `tools`, `context` and `state` are ignored: those are the flow's to set.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::server) struct AgUiRequest {
    /// The instance's id.
    thread_id: String,
    run_id: String,
    #[serde(default)]
    messages: Vec<Value>,
    /// The flow gets those of its fields that its input declares.
    #[serde(default)]
    forwarded_props: Value,
    resume: Option<Vec<Resumption>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Resumption {
    /// The question's id.
    interrupt_id: String,
    status: Resolution,
    /// The answer.
    payload: Option<Message>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Resolution {
    Resolved,
    Cancelled,
}

pub(in crate::server) async fn run(
    api: Shared,
    caller: Caller,
    Path(flow): Path<String>,
    headers: HeaderMap,
    Query(urgency): Query<Urgency>,
    JsonBody(request): JsonBody<AgUiRequest>,
) -> Result<Response, Refusal> {
    caller.check_offered(&api, &flow)?;
    let (outline, seat) = (api.runtime.outline(&flow)?, api.seats.take(&caller)?);
    let AgUiRequest { thread_id, run_id, messages, forwarded_props, resume: resumptions } = request;
    let instance = urgency.applied_to(traced(caller.instance(&api, &flow, &thread_id).await?, &headers));
    let follower = match resumptions.filter(|resumptions| !resumptions.is_empty()) {
        Some(resumptions) => Box::pin(resume(&api, caller, &instance, resumptions)).await?,
        None => {
            let last = messages.last().filter(|last| last["role"] == "user");
            let (id, last) = last.and_then(|last| Some((last["id"].as_str()?, last))).ok_or_else(|| {
                Error::new(
                    Code::InvalidInput,
                    "the last of `messages` must be the user's and have an `id`, unless there is a `resume`",
                )
            })?;
            let more = forwarded_props.as_object().cloned().unwrap_or_default();
            let message = said(&last["content"])?.into_message(&outline, &more)?;
            message::send(&api, caller, instance.with_key(id), message).await?
        }
    };
    let (run, heading) = (follower.id(), json!({"threadId": thread_id, "runId": run_id}));
    let (started, mut encoder) = (typed("RUN_STARTED", heading.clone()), Encoder { run, heading, open: Vec::new() });
    let events = stream::iter([started]).chain(follower.encoded(move |view, update| encoder.events(view, update)));
    Ok(seat.stream(Some(run), events.map(|event| Frame::default().data(event.to_string()))))
}

fn said(content: &Value) -> Result<Said> {
    let mut said = Said { texts: Vec::from_iter(content.as_str().map(Into::into)), ..Said::default() };
    for part in content.as_array().into_iter().flatten() {
        let source = &part["source"];
        match (part["text"].as_str(), source["type"].as_str(), source["value"].as_str()) {
            (Some(text), ..) => said.texts.push(text.into()),
            (_, Some("url"), Some(url)) => said.attached.push((url.into(), part["type"] == "image")),
            (_, Some("data"), Some(data)) => {
                let url = format!("data:{};base64,{data}", source["mimeType"].as_str().unwrap_or_default());
                said.attached.push((url.into(), part["type"] == "image"));
            }
            _ => {
                return Err(Error::new(
                    Code::InvalidInput,
                    "a message's part must be text, or have a URL or data as its `source`",
                ));
            }
        }
    }
    Ok(said)
}

/// To cancel an approval is to decline it. To cancel any other question is to stop its run.
async fn resume(api: &Api, caller: Caller, instance: &Instance, resumptions: Vec<Resumption>) -> Result<Follower> {
    let not_open = || Error::new(Code::Conflict, "none of these interrupts is open");
    let waiting = unfinished_runs(api, instance).await?.into_iter().next().ok_or_else(not_open)?;
    let mut answers = Vec::new();
    for Resumption { interrupt_id, status, payload } in resumptions {
        let Some(question) = waiting.questions.iter().find(|open| *open.id == interrupt_id) else { continue };
        let answer = match status {
            Resolution::Resolved => payload.unwrap_or_default(),
            Resolution::Cancelled if question.tool.is_some() => Message::new().with("approved", false),
            Resolution::Cancelled => {
                let run = api.runtime.run(waiting.id).await?;
                let follower =
                    Follower::new(api.runtime.clone(), caller, run.events().await?).after_question(&interrupt_id);
                return run.stop().await.map(|_| follower);
            }
        };
        answers.push((interrupt_id, answer));
    }
    message::answer(api, &caller, instance, answers).await?.ok_or_else(not_open)
}

/// Leaves out the fields that are `null`, which the protocol does not allow.
fn typed(kind: &str, fields: Value) -> Value {
    let fields = fields.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    Value::Object(
        [("type".to_owned(), kind.into())].into_iter().chain(fields.map(|(k, v)| (k.clone(), v.clone()))).collect(),
    )
}

struct Encoder {
    run: Id,
    heading: Value,
    /// The texts and reasonings that have begun in this stream and not ended.
    open: Vec<usize>,
}

impl Encoder {
    fn events(&mut self, view: &View, update: Result<Update>) -> Vec<Value> {
        let run = self.run;
        let (id, reasons) =
            (|index: usize| format!("{run}-{index}"), |index: usize| matches!(view.parts[index], Part::Reasoning(_)));
        match update {
            Ok(Update::Added(index, Part::Text(speech))) => {
                self.open.push(index);
                vec![typed(
                    "TEXT_MESSAGE_START",
                    json!({"messageId": id(index), "role": "assistant", "name": speech.source.speaker}),
                )]
            }
            Ok(Update::Added(index, Part::Reasoning(_))) => {
                self.open.push(index);
                let message = typed("REASONING_MESSAGE_START", json!({"messageId": id(index), "role": "reasoning"}));
                vec![typed("REASONING_START", json!({"messageId": id(index)})), message]
            }
            Ok(Update::Grown(index, text)) if self.open.contains(&index) => {
                let kind = if reasons(index) { "REASONING_MESSAGE_CONTENT" } else { "TEXT_MESSAGE_CONTENT" };
                vec![typed(kind, json!({"messageId": id(index), "delta": text}))]
            }
            Ok(Update::Ended(index, ending)) if self.open.contains(&index) => {
                self.open.retain(|other| *other != index);
                let message = json!({"messageId": id(index)});
                // The protocol cannot take words back, so the client is told which do not count.
                let void = (ending == Ending::Void).then(|| typed("CUSTOM", json!({"name": "void", "value": message})));
                self.ends(view, index).into_iter().chain(void).collect()
            }
            Ok(Update::Added(index, Part::ToolCall(call))) => {
                let call_id = call.tool_call_id;
                vec![
                    typed(
                        "TOOL_CALL_START",
                        json!({"toolCallId": call_id, "toolCallName": call.name, "parentMessageId": id(index)}),
                    ),
                    typed("TOOL_CALL_ARGS", json!({"toolCallId": call_id, "delta": call.arguments.to_string()})),
                    typed("TOOL_CALL_END", json!({"toolCallId": call_id})),
                ]
            }
            Ok(Update::Settled(index, Part::ToolCall(call))) => {
                let content =
                    call.output.map_or_else(|| json!({"error": call.error}).to_string(), |output| output.to_string());
                let message = format!("{}-result", id(index));
                vec![typed(
                    "TOOL_CALL_RESULT",
                    json!({"messageId": message, "toolCallId": call.tool_call_id, "content": content}),
                )]
            }
            Ok(Update::Added(_, file @ Part::File { .. })) => {
                vec![typed("CUSTOM", json!({"name": "file", "value": file}))]
            }
            Ok(Update::Rested(info)) => {
                let open = std::mem::take(&mut self.open).into_iter().flat_map(|index| self.ends(view, index));
                open.chain([self.finish(view, &info)]).collect()
            }
            Ok(_) => Vec::new(),
            Err(error) => {
                let Reason { code, message, .. } = Refusal::from(error).body().error;
                vec![typed("RUN_ERROR", json!({"code": code, "message": message}))]
            }
        }
    }

    fn ends(&self, view: &View, index: usize) -> Vec<Value> {
        let is_reasoning = matches!(view.parts[index], Part::Reasoning(_));
        let kinds = if is_reasoning { &["REASONING_MESSAGE_END", "REASONING_END"][..] } else { &["TEXT_MESSAGE_END"] };
        kinds.iter().map(|kind| typed(kind, json!({"messageId": format!("{}-{index}", self.run)}))).collect()
    }

    fn finish(&self, view: &View, run: &RunInfo) -> Value {
        let interrupts = Vec::from_iter(view.parts.iter().filter_map(|part| match part {
            Part::Question(asked) if asked.open => Some(interrupt(asked)),
            _ => None,
        }));
        let outcome = match (run.status, &run.error) {
            (Status::Failed, Some(error)) => {
                return typed("RUN_ERROR", json!({"code": error.code(), "message": error.message()}));
            }
            (Status::Cancelled, _) => json!({"type": "cancelled"}),
            _ if interrupts.is_empty() => json!({"type": "success"}),
            _ => json!({"type": "interrupt", "interrupts": interrupts}),
        };
        let mut finished = self.heading.clone();
        (finished["outcome"], finished["result"]) = (outcome, json!(run.output));
        finished["metadata"] = json!({"flowact": {"run": run.id, "status": run.status}});
        typed("RUN_FINISHED", finished)
    }
}

fn interrupt(Asked { question, tool_call_id, .. }: &Asked) -> Value {
    let reason = if tool_call_id.is_some() { "tool_call" } else { "input_required" };
    let mut interrupt =
        json!({"id": question.id, "reason": reason, "message": question.question, "responseSchema": question.schema});
    if let Some(call) = tool_call_id {
        interrupt["toolCallId"] = json!(call);
    }
    interrupt
}
