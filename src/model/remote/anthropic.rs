//! Anthropic's Messages wire format.

use std::{borrow::Cow, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::body::{Ask, Body, Each};
use super::draft::{Draft, Reader, arguments_of, kept_parts, push_part, text_of};
use super::failure::Failure;
use super::schema;
use crate::model::{Finish, Role, Structured, Tokens, ToolSpec, Turn, media::Media};

/// The API refuses a request without a limit.
const DEFAULT_MAX_TOKENS: u32 = 8192;
const KEPT: &str = "anthropic";

pub(super) fn body(ask: &Ask) -> Result<Vec<u8>, Failure> {
    let request = ask.request;
    let mut body = Body::new(ask, "max_tokens", Some(DEFAULT_MAX_TOKENS))?;
    let system =
        request.messages.iter().filter(|turn| turn.role == Role::System).filter_map(|turn| text_block(&turn.text));
    if system.clone().next().is_some() {
        body.field("system", Each(system))?;
    }
    body.field("messages", messages(&request.messages, &ask.provider.name))?;
    if !request.tools.is_empty() {
        let tool =
            |spec: ToolSpec| Tool { name: spec.name, description: spec.description, input_schema: spec.parameters };
        body.field("tools", Each(ask.tools().map(tool)))?;
    }
    let schema = request.schema.as_ref().filter(|_| ask.mode == Structured::JsonSchema);
    let format = schema.map(|schema| json!({"type": "json_schema", "schema": schema::for_anthropic(schema)}));
    let effort = body.take("reasoning_effort").cloned();
    body.within("output_config", [("format", format), ("effort", effort)])?;
    match body.take("stop") {
        Some(Value::String(one)) => body.unless_set("stop_sequences", [one])?,
        Some(several) => body.unless_set("stop_sequences", several)?,
        None => {}
    }
    body.finish()
}

#[derive(Serialize)]
struct Tool {
    name: String,
    description: String,
    input_schema: Arc<Value>,
}

#[derive(Serialize)]
struct Message<'a> {
    role: Role,
    content: Vec<Block<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        #[serde(serialize_with = "super::long_text::mark")]
        text: &'a str,
    },
    Image {
        source: Source<'a>,
    },
    Document {
        source: Source<'a>,
    },
    ToolUse {
        id: &'a str,
        name: &'a str,
        input: &'a Map<String, Value>,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: Vec<Block<'a>>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
    #[serde(untagged)]
    Kept(&'a Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Source<'a> {
    Base64 { media_type: &'a str, data: &'a str },
    Url { url: &'a str },
}

/// Neighbouring turns of one side become one message, as the results of one turn's calls must.
fn messages<'a>(turns: &'a [Turn], provider: &str) -> Vec<Message<'a>> {
    let mut messages: Vec<Message> = Vec::with_capacity(turns.len());
    for turn in turns.iter().filter(|turn| turn.role != Role::System) {
        let role = if turn.role == Role::Assistant { Role::Assistant } else { Role::User };
        let content = blocks(turn, provider);
        match messages.last_mut() {
            Some(last) if last.role == role => last.content.extend(content),
            _ if content.is_empty() => {}
            _ => messages.push(Message { role, content }),
        }
    }
    messages
}

fn blocks<'a>(turn: &'a Turn, provider: &str) -> Vec<Block<'a>> {
    if let Some(kept) = kept_parts(turn, provider, KEPT) {
        return kept.iter().map(Block::Kept).collect();
    }
    let source = |url: &'a Arc<str>| match Media::of(url).inline() {
        Some((media_type, data)) => Source::Base64 { media_type, data },
        None => Source::Url { url },
    };
    let files = turn.files.iter().map(|url| Block::Document { source: source(url) });
    let images = turn.images.iter().map(|url| Block::Image { source: source(url) });
    let calls = turn.tool_calls.iter();
    let calls = calls.map(|call| Block::ToolUse { id: &call.id, name: &call.name, input: &call.arguments });
    let content = files.chain(images).chain(text_block(&turn.text)).chain(calls).collect();
    match &turn.answers {
        Some(id) => vec![Block::ToolResult { tool_use_id: id, content, is_error: turn.is_error }],
        None => content,
    }
}

/// The API refuses a block of blank text.
fn text_block(text: &str) -> Option<Block<'_>> {
    (!text.trim().is_empty()).then_some(Block::Text { text })
}

/// A whole reply, or one event of a stream.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    index: u64,
    model: Option<String>,
    message: Option<Box<Event<'a>>>,
    content: Option<Vec<Map<String, Value>>>,
    content_block: Option<Map<String, Value>>,
    delta: Option<Delta>,
    stop_reason: Option<String>,
    usage: Option<Usage>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Delta {
    text: Option<String>,
    thinking: Option<String>,
    partial_json: Option<String>,
    signature: Option<String>,
    stop_reason: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Usage {
    input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
}

/// A content block, and the pieces of its `input` that have arrived.
struct Arriving {
    index: u64,
    block: Value,
    input: String,
}

#[derive(Default)]
pub(super) struct Reply {
    blocks: Vec<Arriving>,
    usage: Usage,
}

impl Reader for Reply {
    fn knows(&self, event: &str) -> bool {
        ["message_start", "message_delta", "message_stop", "content_block_start", "content_block_delta"]
            .contains(&event)
    }

    fn event(&mut self, data: &[u8], draft: &mut Draft) -> Result<(), Failure> {
        self.take(serde_json::from_slice(data)?, draft)
    }

    fn whole(&mut self, body: &[u8], draft: &mut Draft) -> Result<(), Failure> {
        self.take(serde_json::from_slice(body)?, draft)
    }

    fn close(self: Box<Self>, draft: &mut Draft) {
        let Usage { input_tokens, cache_creation_input_tokens, cache_read_input_tokens, output_tokens } = self.usage;
        let (cached, cache_writes) = (cache_read_input_tokens.unwrap_or(0), cache_creation_input_tokens.unwrap_or(0));
        let input = input_tokens.map(|fresh| fresh.saturating_add(cached).saturating_add(cache_writes));
        draft.tokens = input.zip(output_tokens).map(|(input, output)| Tokens { input, output, cached, cache_writes });

        let count = self.blocks.len();
        let mut kept = Vec::with_capacity(count);
        for (position, Arriving { mut block, input, .. }) in self.blocks.into_iter().enumerate() {
            let is_cut = position + 1 == count && draft.is_cut();
            match text_of(&block["type"]) {
                "text" if text_of(&block["text"]).trim().is_empty() => continue,
                "thinking" => {
                    draft.thinking.push_str(text_of(&block["thinking"]));
                    if is_cut {
                        continue;
                    }
                }
                "tool_use" => {
                    // Where it was cut off, the `input` that came with the block holds only the finished fields.
                    let input = if input.is_empty() && !is_cut { arguments_of(block["input"].take()) } else { input };
                    let call = draft.call(text_of(&block["id"]), text_of(&block["name"]), input, is_cut);
                    block["id"] = call.id.as_str().into();
                    block["input"] = call.arguments.clone().into();
                }
                _ if !input.is_empty() => {
                    block["input"] = crate::data::json::parse(&input).unwrap_or_else(|_| json!({}))
                }
                _ => {}
            }
            kept.push(block);
        }
        if draft.finish == Some(Finish::Paused)
            || kept.iter().any(|block| text_of(&block["type"]).ends_with("thinking"))
        {
            draft.keep_parts(KEPT, kept);
        }
    }
}

impl Reply {
    fn take(&mut self, event: Event, draft: &mut Draft) -> Result<(), Failure> {
        if let Some(error) = &event.error {
            return Err(Failure::from_error(None, error));
        }
        draft.name_model(event.model.as_deref());
        if let Some(message) = event.message {
            self.take(*message, draft)?;
        }
        for block in event.content.into_iter().flatten().chain(event.content_block) {
            let block = Value::Object(block);
            if block["type"] == "text" {
                draft.say(text_of(&block["text"]));
            }
            push_part(&mut self.blocks, Arriving { index: event.index, block, input: String::new() })?;
        }
        if let Some(delta) = &event.delta {
            self.extend(event.index, delta, draft);
        }
        // Counts are cumulative, and a later event may leave out the ones that did not change.
        if let Some(new) = event.usage {
            let old = self.usage;
            self.usage = Usage {
                input_tokens: new.input_tokens.or(old.input_tokens),
                cache_creation_input_tokens: new.cache_creation_input_tokens.or(old.cache_creation_input_tokens),
                cache_read_input_tokens: new.cache_read_input_tokens.or(old.cache_read_input_tokens),
                output_tokens: new.output_tokens.or(old.output_tokens),
            };
        }
        draft.finish = match event.stop_reason.or_else(|| event.delta?.stop_reason).as_deref() {
            None => draft.finish,
            Some("max_tokens" | "model_context_window_exceeded") => Some(Finish::Length),
            Some("pause_turn") => Some(Finish::Paused),
            Some("refusal") => Some(Finish::Filtered),
            Some(_) => Some(Finish::Stop),
        };
        draft.ended = event.kind == "message_stop";
        Ok(())
    }

    fn extend(&mut self, index: u64, delta: &Delta, draft: &mut Draft) {
        draft.say(delta.text.as_deref().unwrap_or_default());
        let Some(Arriving { block, input, .. }) = self.blocks.iter_mut().rfind(|block| block.index == index) else {
            return;
        };
        input.push_str(delta.partial_json.as_deref().unwrap_or_default());
        for (field, piece) in [("text", &delta.text), ("thinking", &delta.thinking), ("signature", &delta.signature)] {
            let Some(piece) = piece else { continue };
            match block.get_mut(field) {
                Some(Value::String(so_far)) => so_far.push_str(piece),
                _ => block[field] = piece.as_str().into(),
            }
        }
    }
}
