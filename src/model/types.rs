//! What is sent to a model and what comes back, in no provider's words.
//!
//! Turns and completions are stored in journals, so a new field needs a default and is left out when empty.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Message, data::json};

/// One request to a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Request {
    /// The conversation, oldest first.
    pub messages: Vec<Turn>,
    /// The JSON Schema that the reply's text should follow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<Arc<Value>>,
    /// The tools that the model may call.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<ToolSpec>,
    /// Sampling values such as `max_tokens` and `temperature`. Only these are sent.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub params: Map<String, Value>,
    /// Whether to ask for the reply piece by piece.
    #[serde(skip)]
    pub stream: bool,
    /// Tenants take turns at a provider's limits.
    #[serde(skip)]
    pub(crate) tenant: String,
    /// Whether these messages are likely to open a later request, so that they are worth caching.
    #[serde(skip)]
    pub(crate) recurs: bool,
}

impl Request {
    /// A request for the turn that follows `messages`.
    pub fn new(messages: Vec<Turn>) -> Self {
        Self { messages, ..Self::default() }
    }

    /// The text of the last message.
    pub fn prompt(&self) -> &str {
        self.messages.last().map_or("", |turn| &turn.text)
    }
}

/// Who speaks in a turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// Standing instructions.
    System,
    /// Whoever talks to the model.
    #[default]
    User,
    /// The model.
    Assistant,
    /// The result of a tool call.
    Tool,
}

/// One message of a conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Turn {
    /// Who speaks.
    pub role: Role,
    /// What is said.
    #[serde(alias = "content")]
    pub text: Arc<str>,
    /// Pictures shown with the text, as `https:` or `data:` URLs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Arc<str>>,
    /// Documents shown with the text, such as PDF files, as `https:` or `data:` URLs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<Arc<str>>,
    /// The tools that an assistant's turn calls.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// The id of the call that a tool's turn answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answers: Option<String>,
    /// Whether a tool's turn says that the call failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    /// How the model came to an assistant's turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<Reasoning>,
    /// Whether this turn rejects the reply before it, and asks for another.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) asks_again: bool,
}

impl Turn {
    /// A turn of plain text.
    pub fn new(role: Role, text: impl Into<Arc<str>>) -> Self {
        // Not from the default, whose empty text has one count of references for all threads to fight over.
        let (images, files, tool_calls, answers, reasoning) = Default::default();
        Self {
            role,
            text: text.into(),
            images,
            files,
            tool_calls,
            answers,
            is_error: false,
            reasoning,
            asks_again: false,
        }
    }

    /// The size of its text, pictures and files.
    pub(crate) fn bytes(&self) -> usize {
        self.text.len() + self.images.iter().chain(&self.files).map(|url| url.len()).sum::<usize>()
    }

    pub(crate) fn has_media(&self) -> bool {
        !self.images.is_empty() || !self.files.is_empty()
    }
}

/// A model's thinking, kept apart from its text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Reasoning {
    /// The readable part, for traces.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// The provider that made it. No other is sent it.
    pub provider: String,
    /// What that provider wants back unchanged: signed blocks, encrypted items, signatures.
    #[serde(skip_serializing_if = "Value::is_null")]
    #[serde(deserialize_with = "json::any")]
    pub opaque: Value,
}

impl Reasoning {
    /// Whether it has parts that the provider may check against the turns before it.
    pub(crate) fn is_signed(&self) -> bool {
        self.opaque.as_object().is_some_and(|kept| kept.values().any(|part| part.is_array() || part.is_object()))
    }
}

/// A tool as the model is told of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// The name that the model calls it by.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Arc<Value>,
}

impl ToolSpec {
    /// A tool with the given name, purpose and schema of arguments.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters: Arc::new(parameters) }
    }
}

/// A model's wish to call a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ToolCall {
    /// Pairs the call with its result.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments. Empty if `malformed` is set, so that sending the call back is always safe.
    #[serde(deserialize_with = "json::object")]
    pub arguments: Map<String, Value>,
    /// The arguments as the model wrote them, if they were no whole JSON object. Such a call must not run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub malformed: Option<String>,
}

impl ToolCall {
    /// A well-formed call.
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: Map<String, Value>) -> Self {
        Self { id: id.into(), name: name.into(), arguments, malformed: None }
    }

    /// A call whose arguments are JSON text, as a model wrote them. No text at all means no arguments.
    pub(super) fn parse(id: String, name: String, arguments: String) -> Self {
        let written = if arguments.trim().is_empty() { "null" } else { &arguments };
        match serde_json::from_str::<Option<Message>>(&json::as_meant(written)) {
            Ok(parsed) => Self::new(id, name, json::fields_of(&parsed.unwrap_or_default())),
            Err(_) => Self { malformed: Some(arguments), ..Self::new(id, name, Map::new()) },
        }
    }
}

/// Why the model stopped writing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// It had said what it had to say.
    #[default]
    Stop,
    /// The token limit cut it off.
    Length,
    /// It wants tools called.
    ToolCalls,
    /// The provider's filter stopped it, or the model declined.
    Filtered,
    /// The provider interrupted a long turn, and it has not come to an end since.
    Paused,
}

/// The tokens that one request used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tokens {
    /// Tokens read, cached ones included.
    pub input: u64,
    /// Tokens written, reasoning included.
    pub output: u64,
    /// Those of `input` that came from the provider's prompt cache.
    #[serde(default)]
    pub cached: u64,
    /// Those of `input` that were written to that cache.
    #[serde(default)]
    pub cache_writes: u64,
}

impl Tokens {
    /// So many read and so many written.
    pub fn new(input: u64, output: u64) -> Self {
        Self { input, output, cached: 0, cache_writes: 0 }
    }

    /// The sum of those that are known.
    pub(crate) fn sum(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        let add = |a: Self, b: Self| Self {
            input: a.input.saturating_add(b.input),
            output: a.output.saturating_add(b.output),
            cached: a.cached.saturating_add(b.cached),
            cache_writes: a.cache_writes.saturating_add(b.cache_writes),
        };
        one.into_iter().chain(other).reduce(add)
    }
}

/// A model's whole reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Completion {
    /// What the model said.
    pub text: Arc<str>,
    /// The tools that it wants called.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// Its thinking, if the provider shows any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<Reasoning>,
    /// The JSON that `text` was taken to mean, where that is not what it says to the letter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) meant: Option<Message>,
    /// Why it stopped.
    pub finish: Finish,
    /// The `PROVIDER/NAME` that answered, which after a fallback is not the one that was asked.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub model: String,
    /// The server's own name for the model that answered, such as a dated version, if it gave one. It is not stored.
    #[serde(skip)]
    pub response_model: Option<String>,
    /// `None` if the server did not say. The journal holds this beside the completion, as usage.
    #[serde(skip)]
    pub tokens: Option<Tokens>,
    /// What the request cost, where the model's price is known. Kept like `tokens`.
    #[serde(skip)]
    pub cost: Option<f64>,
}

impl Completion {
    /// A finished reply of plain text.
    pub fn new(text: impl Into<Arc<str>>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

impl From<Completion> for Turn {
    fn from(reply: Completion) -> Self {
        Self { tool_calls: reply.tool_calls, reasoning: reply.reasoning, ..Self::new(Role::Assistant, reply.text) }
    }
}
