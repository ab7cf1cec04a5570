//! The parts that a reply is made of.

use std::sync::Arc;

use serde::Serialize;

use crate::{Message, Question, Value, data::excerpt};

/// A listing shows so much of each field of a message, and so many fields.
const LISTED_FIELD_BYTES: usize = 200;
const LISTED_FIELDS: usize = 16;

/// One piece of what a user or a flow has said.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Part {
    Text(Speech),
    Reasoning(Speech),
    ToolCall(Call),
    File {
        url: Arc<str>,
        media_type: String,
    },
    Question(Asked),
    /// Only in the view of a whole run.
    Effect(Deed),
}

/// An effect that is no model call and no question, such as a request or a message to another instance.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema), schemars(inline))]
pub(crate) struct Deed {
    pub name: Arc<str>,
    #[serde(flatten)]
    pub source: Source,
    pub open: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Arc<str>>,
}

/// Where in a run a part comes from.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
pub(crate) struct Source {
    /// The path of the child, unless it is the flow itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speaker: Option<Arc<str>>,
    /// The step's key. Only in the view of a whole run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema), schemars(inline))]
pub(crate) struct Speech {
    pub text: String,
    #[serde(flatten)]
    pub source: Source,
    /// The token limit has cut it off.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cut: bool,
}

/// A tool's call, which has an `output` or an `error` once it has ended.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema), schemars(inline))]
pub(crate) struct Call {
    pub tool_call_id: Arc<str>,
    pub name: Arc<str>,
    pub arguments: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Message>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Arc<str>>,
    #[serde(flatten)]
    pub source: Source,
}

/// A question, which stays open until it is answered or withdrawn.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema), schemars(inline))]
pub(crate) struct Asked {
    #[serde(flatten)]
    pub question: Question,
    pub open: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<Value>,
    /// For an approval, the call among the parts that waits for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<Arc<str>>,
    #[serde(flatten)]
    pub source: Source,
}

impl Part {
    pub fn text(text: &str) -> Self {
        Self::Text(Speech { text: text.into(), source: Source::default(), cut: false })
    }

    /// The pictures and documents of a message or a reply.
    pub fn files_of(message: &Message) -> impl Iterator<Item = Self> {
        let fields = [("images", "image/*"), ("files", "application/octet-stream")];
        fields.into_iter().flat_map(|(field, otherwise)| {
            message[field].to::<Vec<Arc<str>>>().unwrap_or_default().into_iter().map(move |url| {
                let stated = url.strip_prefix("data:").and_then(|rest| rest.split([';', ',']).next());
                Self::File { media_type: stated.unwrap_or(otherwise).into(), url }
            })
        })
    }

    pub fn speech_mut(&mut self) -> Option<&mut Speech> {
        if let Self::Text(speech) | Self::Reasoning(speech) = self { Some(speech) } else { None }
    }
}

/// A message as a listing of runs shows it.
pub(crate) fn shortened(message: &Message) -> Message {
    let short = |value: &Value| match value {
        Value::String(text) => excerpt(text, LISTED_FIELD_BYTES).into(),
        _ if value.bytes() > LISTED_FIELD_BYTES => excerpt(&value.to_string(), LISTED_FIELD_BYTES).into(),
        _ => value.clone(),
    };
    message.iter().take(LISTED_FIELDS).map(|(name, value)| (excerpt(name, LISTED_FIELD_BYTES), short(value))).collect()
}
