//! Writes a request's JSON straight to bytes, and fits the user's `params` around flowact's own fields.

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::failure::Failure;
use super::habits::Habits;
use super::long_text;
use super::provider::Provider;
use super::tool_schema;
use crate::model::{Fault, Request, Role, Structured, ToolSpec, Wire};

/// All that a request's body is made from.
pub(super) struct Ask<'a> {
    pub request: &'a Request,
    pub mode: Structured,
    pub model: &'a str,
    pub provider: &'a Provider,
    pub habits: Habits,
}

impl Ask<'_> {
    pub fn tools(&self) -> impl Iterator<Item = ToolSpec> + Clone {
        self.request.tools.iter().map(|tool| {
            let parameters = tool_schema::shown(&tool.parameters, self.provider.quirks.has_small_schemas);
            ToolSpec::new(&tool.name, &tool.description, parameters)
        })
    }

    /// Writing to a cache costs more than reading afresh, so a request that nothing will follow does not ask for it.
    fn asks_for_cache(&self) -> bool {
        let Request { recurs, tools, messages, .. } = self.request;
        let must_ask = self.provider.wire == Wire::Anthropic
            || self.provider.quirks.caches_on_request.is_some_and(|family| self.model.starts_with(family));
        let recurs = || *recurs || !tools.is_empty() || messages.iter().any(|turn| turn.role == Role::Assistant);
        must_ask && !self.habits.refuses_cache_mark && recurs()
    }
}

pub(super) struct Body<'a> {
    bytes: Vec<u8>,
    params: &'a Map<String, Value>,
    /// The params that are already written, in some form.
    taken: Vec<&'a str>,
}

impl<'a> Body<'a> {
    /// Starts with the fields that every wire format has. `max_tokens` is its name for that limit.
    pub fn new(ask: &Ask<'a>, max_tokens: &str, default_max_tokens: Option<u32>) -> Result<Self, Failure> {
        let Request { messages, params, stream, .. } = ask.request;
        let size: usize = messages.iter().map(|turn| turn.text.len() + turn.text.len() / 16 + 48).sum();
        let mut body = Self { bytes: Vec::with_capacity(size + 256), params, taken: Vec::new() };
        body.field("model", ask.model)?;
        body.field("stream", stream)?;
        let max_tokens = ask.provider.config.max_tokens_field.as_deref().unwrap_or(max_tokens);
        let max_tokens = match (ask.habits.renames_limit, max_tokens) {
            (false, usual) => usual,
            (true, "max_tokens") => "max_completion_tokens",
            (true, _) => "max_tokens",
        };
        if ask.habits.refuses_seed {
            body.take("seed");
        }
        if ask.asks_for_cache() {
            body.unless_set("cache_control", json!({"type": "ephemeral"}))?;
        }
        match (body.take("max_tokens"), default_max_tokens) {
            (Some(limit), _) => body.unless_set(max_tokens, limit)?,
            (None, Some(limit)) => body.unless_set(max_tokens, limit)?,
            (None, None) => {}
        }
        Ok(body)
    }

    /// Writes a field that `params` must leave alone.
    pub fn field(&mut self, name: &str, value: impl Serialize) -> Result<(), Failure> {
        if self.param(name).is_some() {
            let what = format!("cannot take `{name}` in `params`, because flowact sets it: remove it there");
            return Err(Failure::new(Fault::Refused, what));
        }
        self.write(name, value)
    }

    /// Writes a field unless `params` has its own.
    pub fn unless_set(&mut self, name: &str, value: impl Serialize) -> Result<(), Failure> {
        if self.param(name).is_some() { Ok(()) } else { self.write(name, value) }
    }

    /// Writes these fields under `name`, together with whatever else `params` has there.
    pub fn within<const N: usize>(&mut self, name: &'a str, fields: [(&str, Option<Value>); N]) -> Result<(), Failure> {
        if fields.iter().all(|(_, value)| value.is_none()) {
            return Ok(());
        }
        let mut object = self.take(name).and_then(Value::as_object).cloned().unwrap_or_default();
        for (field, value) in fields.into_iter().filter_map(|(field, value)| Some((field, value?))) {
            object.entry(field).or_insert(value);
        }
        self.write(name, object)
    }

    /// Takes a param out, to be written in another form.
    pub fn take(&mut self, name: &'a str) -> Option<&'a Value> {
        let value = self.param(name)?;
        self.taken.push(name);
        Some(value)
    }

    pub fn finish(mut self) -> Result<Vec<u8>, Failure> {
        for name in self.params.keys() {
            if let Some(value) = self.param(name) {
                self.write(name, value)?;
            }
        }
        self.bytes.push(b'}');
        Ok(self.bytes)
    }

    /// Null is how a flow that uses another one takes a param back.
    fn param(&self, name: &str) -> Option<&'a Value> {
        self.params.get(name).filter(|value| !value.is_null() && !self.taken.contains(&name))
    }

    fn write(&mut self, name: &str, value: impl Serialize) -> Result<(), Failure> {
        self.bytes.push(if self.bytes.is_empty() { b'{' } else { b',' });
        serde_json::to_writer(&mut self.bytes, name)?;
        self.bytes.push(b':');
        Ok(long_text::write(&mut self.bytes, value)?)
    }
}

/// A JSON array written from an iterator, without collecting it.
pub(super) struct Each<I>(pub I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Each<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

/// Writes tool arguments as a string of JSON, as OpenAI's formats have them.
pub(super) fn as_json_text<S: Serializer>(arguments: &Map<String, Value>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&serde_json::to_string(arguments).map_err(serde::ser::Error::custom)?)
}

/// A message's content, which is a bare string where it can be, since not every server takes parts.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Content<'a, Part> {
    Text(#[serde(serialize_with = "long_text::mark")] &'a str),
    Parts(Vec<Part>),
}
