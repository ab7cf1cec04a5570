//! A Chat Completions request as a flow's message and history.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{
    super::Refusal,
    format::{JsonReply, Wanted},
};
use crate::{
    Code, Error, Message, Outline, Result, Value,
    conversation::histories,
    model::{Role, Turn},
};

/// Its other fields, such as `temperature` and `tools`, are ignored: those are the flow's to set.
#[derive(Deserialize, Serialize, schemars::JsonSchema)]
pub(in crate::server) struct ChatRequest {
    pub model: String,
    messages: Vec<Said>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    n: Option<u64>,
    response_format: Option<Wanted>,
}

#[derive(Deserialize, Serialize, schemars::JsonSchema)]
struct StreamOptions {
    include_usage: Option<bool>,
}

#[derive(Deserialize, Serialize, schemars::JsonSchema)]
struct Said {
    role: String,
    #[serde(default)]
    content: Json,
}

fn unfit(why: impl std::fmt::Display) -> Error {
    Error::new(Code::InvalidInput, why)
}

fn declares(flow: &Outline, field: &str) -> bool {
    flow.input.as_ref().is_some_and(|input| input["properties"].get(field).is_some())
}

/// Whether a chat client has all that the flow's input needs.
pub(super) fn takes_text(flow: &Outline) -> Result<()> {
    let Some(input) = &flow.input else { return Ok(()) };
    let mut required = input["required"].as_array().into_iter().flatten().filter_map(Json::as_str);
    match required.find(|field| !["text", "messages", "images", "files"].contains(field)) {
        Some(field) => Err(unfit(format_args!("this flow needs the field `{field}`, and a chat client sends `text`"))),
        None if !declares(flow, "text") => Err(unfit("this flow's input has no `text`, which a chat client sends")),
        None => Ok(()),
    }
}

/// Whether it may reply with the `text` that a chat client shows.
pub(super) fn speaks(flow: &Outline) -> bool {
    flow.replies.as_ref().is_none_or(|fields| fields.iter().any(|field| field == "text"))
}

/// A request in the flow's terms.
pub(super) struct Translation {
    pub message: Message,
    /// For a fresh instance: the path of the chat that keeps the conversation, and its turns so far.
    pub history: Option<(String, Value)>,
    pub json: Option<JsonReply>,
}

impl ChatRequest {
    pub fn is_streamed(&self) -> bool {
        self.stream == Some(true)
    }

    pub fn wants_usage(&self) -> bool {
        self.stream_options.as_ref().is_some_and(|options| options.include_usage == Some(true))
    }

    /// A stored instance has a history of its own.
    pub(super) fn translate(&self, flow: &Outline, is_stored: bool) -> Result<Translation, Refusal> {
        let about = |param| move |error: Error| Refusal::from(error).about(param);
        takes_text(flow).map_err(about("model"))?;
        if self.n.is_some_and(|choices| choices != 1) {
            return Err(about("n")(unfit("a flow gives one reply, so `n` must be 1")));
        }
        let json = self.response_format.as_ref().map(Wanted::json).transpose()?.flatten();
        if json.is_none() && !speaks(flow) {
            return Err(about("model")(unfit(
                "this flow replies without `text`: ask for its fields with `response_format`",
            )));
        }
        let (mut earlier, last) = self.turns().map_err(about("messages"))?;
        // Providers refuse an empty turn, which clients keep of a reply that was stopped.
        earlier.retain(|turn| !(is_stored || turn.text.is_empty() && !turn.has_media()));

        let asking = json.as_ref().filter(|_| speaks(flow)).map(|json| json.asked_in(&last.text).into());
        let mut message = Message::new().with("text", asking.unwrap_or(last.text));
        for (field, what, urls) in [("images", "pictures", last.images), ("files", "files", last.files)] {
            if declares(flow, field) {
                message.insert(field, Value::of(&urls)?);
            } else if !urls.is_empty() {
                return Err(about("messages")(unfit(format_args!(
                    "this flow takes no {what}: its input has no `{field}`"
                ))));
            }
        }
        let is_chat = matches!(&*flow.kind, "chat" | "agent") && !flow.stateless;
        if declares(flow, "messages") || (flow.input.is_none() && !is_chat) {
            message.insert("messages", Value::of(&earlier)?);
        }
        let keeper = match &histories(flow)[..] {
            _ if is_chat => Some(String::new()),
            [only] if !declares(flow, "messages") => Some(only.clone()),
            _ => None,
        };
        let history = keeper.filter(|_| !earlier.is_empty()).map(|path| Value::of(&earlier).map(|turns| (path, turns)));
        Ok(Translation { message, history: history.transpose()?, json })
    }

    fn turns(&self) -> Result<(Vec<Turn>, Turn)> {
        let turn = |(place, said): (usize, &Said)| said.turn().map_err(|why| why.context(format!("messages[{place}]")));
        let mut earlier = self.messages.iter().enumerate().map(turn).collect::<Result<Vec<_>>>()?;
        let last = earlier.pop().filter(|last| last.role == Role::User);
        Ok((earlier, last.ok_or_else(|| unfit("the last of `messages` must be the user's"))?))
    }
}

impl Said {
    fn turn(&self) -> Result<Turn> {
        let role = match &*self.role {
            "system" | "developer" => Role::System,
            "user" => Role::User,
            "assistant" => Role::Assistant,
            _ => return Err(unfit("`role` must be system, developer, user or assistant: a flow runs its own tools")),
        };
        let (mut texts, mut images, mut files) = (Vec::new(), Vec::new(), Vec::new());
        match &self.content {
            Json::Null if role == Role::Assistant => {}
            Json::String(text) => texts.push(&**text),
            Json::Array(parts) => {
                for part in parts {
                    match [&part["text"], &part["image_url"]["url"], &part["file"]["file_data"]].map(Json::as_str) {
                        [Some(text), ..] => texts.push(text),
                        [_, Some(url), _] => images.push(url.into()),
                        [_, _, Some(url)] => files.push(url.into()),
                        _ => {
                            return Err(unfit(
                                "a part of `content` must be `text`, `image_url`, or `file` with `file_data`",
                            ));
                        }
                    }
                }
            }
            _ => return Err(unfit("`content` must be a string or a list of parts")),
        }
        Ok(Turn { images, files, ..Turn::new(role, texts.join("\n")) })
    }
}
