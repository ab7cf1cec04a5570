//! The AI SDK's whole messages: what is read of a client's, and a transcript as such messages.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Id, Message,
    server::chat::{
        message::Said,
        transcript::{Item, Speaker},
    },
    view::{Asked, Call, Part},
};

/// The AI SDK's `UIMessage`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(in crate::server) struct UiMessage {
    pub(super) id: String,
    pub(super) role: String,
    parts: Vec<Value>,
    /// From here, the `run` and its `status`.
    #[serde(default)]
    metadata: Value,
}

impl UiMessage {
    /// The answers that the user has given to approvals, each with its question's id.
    pub(super) fn approvals(&self) -> Vec<(String, Message)> {
        let answer = |part: &Value| {
            let Value::Object(approval) = &part["approval"] else { return None };
            let answer = Message::new().with("approved", approval.get("approved")?.as_bool()?);
            let reason = approval.get("reason").and_then(Value::as_str).unwrap_or_default();
            Some((approval.get("id")?.as_str()?.to_owned(), answer.with("reason", reason)))
        };
        self.parts.iter().filter(|part| part["state"] == "approval-responded").filter_map(answer).collect()
    }
}

impl From<&UiMessage> for Said {
    fn from(message: &UiMessage) -> Self {
        let mut said = Self::default();
        for part in &message.parts {
            let is_picture = part["mediaType"].as_str().is_some_and(|it| it.starts_with("image/"));
            match part["type"].as_str() {
                Some("text") => said.texts.extend(part["text"].as_str().map(Into::into)),
                Some("file") => said.attached.extend(part["url"].as_str().map(|url| (url.into(), is_picture))),
                _ => {}
            }
        }
        said
    }
}

pub(super) fn reply_id(run: Id) -> String {
    format!("{run}-reply")
}

pub(super) fn of(items: Vec<Item>) -> Vec<UiMessage> {
    let message = |(place, item): (usize, Item)| {
        let (id, role) = match item.role {
            Speaker::User => (item.run.to_string(), "user"),
            Speaker::Assistant => (reply_id(item.run), "assistant"),
            Speaker::Flow => return None,
        };
        let id = if item.is_imported() { format!("{id}-{place}") } else { id };
        let parts = item.parts.iter().filter_map(|part| whole_part(part, &item.parts)).collect();
        Some(UiMessage { id, role: role.into(), parts, metadata: json!({"run": item.run, "status": item.status}) })
    };
    items.into_iter().enumerate().filter_map(message).collect()
}

/// The question among the parts that the call has waited for.
pub(super) fn approval_of<'a>(call: &Call, parts: &'a [Part]) -> Option<&'a Asked> {
    parts.iter().rev().find_map(|part| match part {
        Part::Question(asked) if asked.tool_call_id.as_ref() == Some(&call.tool_call_id) => Some(asked),
        _ => None,
    })
}

pub(super) fn is_denied(asked: &Asked) -> bool {
    asked.answer.as_ref().and_then(|answer| answer.as_object()?["approved"].as_bool()) == Some(false)
}

/// A part that is the same in a message and in a stream, if it is one.
pub(super) fn plain_part(part: &Part) -> Option<Value> {
    match part {
        Part::File { url, media_type } => Some(json!({"type": "file", "url": url, "mediaType": media_type})),
        Part::Question(asked) if asked.tool_call_id.is_none() => {
            Some(json!({"type": "data-question", "id": asked.question.id, "data": asked}))
        }
        _ => None,
    }
}

fn whole_part(part: &Part, parts: &[Part]) -> Option<Value> {
    let (kind, speech) = match part {
        Part::Text(speech) => ("text", speech),
        Part::Reasoning(speech) => ("reasoning", speech),
        Part::ToolCall(call) => return Some(tool_part(call, approval_of(call, parts))),
        other => return plain_part(other),
    };
    Some(with_speaker(json!({"type": kind, "text": speech.text}), speech.source.speaker.as_deref()))
}

pub(super) fn with_speaker(mut part: Value, speaker: Option<&str>) -> Value {
    if let Some(speaker) = speaker {
        part["providerMetadata"] = json!({"flowact": {"speaker": speaker}});
    }
    part
}

fn tool_part(call: &Call, approval: Option<&Asked>) -> Value {
    let mut part =
        json!({"type": format!("tool-{}", call.name), "toolCallId": call.tool_call_id, "input": call.arguments});
    let (state, field, value) = match (&call.output, &call.error, approval) {
        (_, _, Some(asked)) if asked.open => ("approval-requested", "approval", json!({"id": asked.question.id})),
        (_, _, Some(asked)) if is_denied(asked) => {
            ("output-denied", "approval", json!({"id": asked.question.id, "approved": false}))
        }
        (Some(output), ..) => ("output-available", "output", json!(output)),
        (_, Some(error), _) => ("output-error", "errorText", json!(error)),
        _ => ("input-available", "input", json!(call.arguments)),
    };
    (part["state"], part[field]) = (state.into(), value);
    part
}
