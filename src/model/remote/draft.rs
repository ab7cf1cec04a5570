//! A reply while it arrives, and the rules that make it a completion in every wire format.

use serde_json::{Value, json};

use super::failure::Failure;
use crate::model::{Completion, Fault, Finish, Listener, Reasoning, Tokens, ToolCall, Turn};

/// Bounds the tool calls or content blocks of one reply, which are searched for each piece that arrives.
const MOST_PARTS: usize = 1024;

/// Reads one reply in one wire format.
pub(super) trait Reader: Send {
    /// Whether events of this type are worth reading. Events without a type always are.
    fn knows(&self, event: &str) -> bool;

    /// Takes the data of one event of a stream.
    fn event(&mut self, data: &[u8], draft: &mut Draft) -> Result<(), Failure>;

    /// Takes a reply that was not streamed.
    fn whole(&mut self, body: &[u8], draft: &mut Draft) -> Result<(), Failure>;

    /// Adds what only shows once all is read.
    fn close(self: Box<Self>, draft: &mut Draft);
}

pub(super) struct Draft<'a> {
    listener: &'a dyn Listener,
    text: String,
    pub thinking: String,
    /// How much of the thinking the listener has heard.
    thinking_told: usize,
    pub opaque: Value,
    pub calls: Vec<ToolCall>,
    pub finish: Option<Finish>,
    pub tokens: Option<Tokens>,
    /// The server's own name for the model.
    pub model: Option<String>,
    /// The server has said that nothing follows.
    pub ended: bool,
    /// The reply had a closing `</think>` and no opening one.
    pub began_thinking: bool,
}

impl<'a> Draft<'a> {
    pub fn new(listener: &'a dyn Listener) -> Self {
        Self {
            listener,
            text: String::new(),
            thinking: String::new(),
            thinking_told: 0,
            opaque: Value::Null,
            calls: Vec::new(),
            finish: None,
            tokens: None,
            model: None,
            ended: false,
            began_thinking: false,
        }
    }

    pub fn say(&mut self, text: &str) {
        if !text.is_empty() {
            self.tell_thinking();
            self.text.push_str(text);
            self.listener.token(text);
        }
    }

    /// Passes on what has been added to the thinking.
    pub fn tell_thinking(&mut self) {
        if let Some(more) = self.thinking.get(self.thinking_told..).filter(|more| !more.is_empty()) {
            self.listener.reasoning(more);
            self.thinking_told = self.thinking.len();
        }
    }

    /// Takes back all that was said.
    pub fn unsay(&mut self) -> String {
        if std::mem::take(&mut self.thinking_told).min(self.thinking.len()) > 0 || self.has_text() {
            self.listener.discard();
        }
        std::mem::take(&mut self.text)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Notes the model that an event names. A stream repeats it, and some servers leave it empty at first.
    pub fn name_model(&mut self, name: Option<&str>) {
        if self.model.is_none() {
            self.model = name.filter(|name| !name.is_empty()).map(str::to_owned);
        }
    }

    pub fn has_text(&self) -> bool {
        !self.text.is_empty()
    }

    /// Whether the model was stopped before it had finished.
    pub fn is_cut(&self) -> bool {
        matches!(self.finish, Some(Finish::Length | Finish::Filtered))
    }

    /// Adds a call, under a new id if it has none of its own. `is_last` says that nothing followed it.
    pub fn call(&mut self, id: &str, name: &str, arguments: String, is_last: bool) -> &ToolCall {
        let is_usable = !id.is_empty() && self.calls.iter().all(|call| call.id != id);
        // Nine letters and digits is the one form that every provider takes back.
        let id =
            if is_usable { id.to_owned() } else { std::iter::repeat_with(fastrand::alphanumeric).take(9).collect() };
        let never_begun = is_last && self.is_cut() && arguments.trim().is_empty();
        let mut call = ToolCall::parse(id, name.to_owned(), arguments);
        if never_begun {
            call.malformed = Some(String::new());
        }
        self.calls.push_mut(call)
    }

    /// Keeps the reply's parts as the server made them, for [`kept_parts`].
    pub fn keep_parts(&mut self, wire: &str, parts: Vec<Value>) {
        self.opaque = json!({"text_bytes": self.text.len(), "calls": self.calls.len()});
        self.opaque[wire] = parts.into();
    }

    pub fn complete(mut self, provider: &str, follows_tool: bool) -> Result<Completion, Failure> {
        if self.finish == Some(Finish::Paused) {
            self.calls.clear();
        }
        let finish = match (self.finish.unwrap_or_default(), self.calls.is_empty()) {
            (Finish::Stop | Finish::ToolCalls, true) => Finish::Stop,
            (Finish::Stop | Finish::ToolCalls, false) => Finish::ToolCalls,
            (cut, _) => cut,
        };
        // No request reads zero tokens: that is a server that does not count.
        let tokens = self.tokens.filter(|tokens| *tokens != Tokens::default());
        if self.text.is_empty() && self.calls.is_empty() && finish != Finish::Paused {
            let failure = match finish {
                Finish::Length => Failure::new(
                    Fault::OutOfTokens,
                    "reached its token limit before it said anything: raise `max_tokens`",
                ),
                Finish::Filtered => Failure::new(Fault::Refused, "declined to answer, or was stopped by a filter"),
                // The same request would get the same silence.
                Finish::Stop if follows_tool => Failure::new(Fault::Slip, "said nothing after a tool's result"),
                _ => Failure::broken("sent an empty reply"),
            };
            return Err(Failure { tokens, ..failure });
        }
        let reasoning = (!self.thinking.is_empty() || !self.opaque.is_null()).then(|| Reasoning {
            text: std::mem::take(&mut self.thinking),
            provider: provider.to_owned(),
            opaque: self.opaque.take(),
        });
        Ok(Completion {
            text: std::mem::take(&mut self.text).into(),
            tool_calls: std::mem::take(&mut self.calls),
            reasoning,
            finish,
            tokens,
            response_model: self.model.take(),
            ..Completion::default()
        })
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        self.unsay();
    }
}

/// The parts of an assistant's turn as this provider made them, unless the turn has been cut down since.
pub(super) fn kept_parts<'a>(turn: &'a Turn, provider: &str, wire: &str) -> Option<&'a Vec<Value>> {
    let opaque = &turn.reasoning.as_ref().filter(|reasoning| reasoning.provider == provider)?.opaque;
    opaque[wire]
        .as_array()
        .filter(|_| opaque["text_bytes"] == turn.text.len() && opaque["calls"] == turn.tool_calls.len())
}

/// Adds one more tool call or content block to those of a reply.
pub(super) fn push_part<T>(parts: &mut Vec<T>, part: T) -> Result<&mut T, Failure> {
    if parts.len() == MOST_PARTS {
        return Err(Failure::new(Fault::Refused, format!("sent more than {MOST_PARTS} tool calls or blocks at once")));
    }
    Ok(parts.push_mut(part))
}

/// The text of a field that may be missing or null.
pub(super) fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The elements of a field that may be missing or null.
pub(super) fn list_of(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Tool arguments as JSON text, whether they came as text or as an object.
pub(super) fn arguments_of(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text,
        object => object.to_string(),
    }
}
