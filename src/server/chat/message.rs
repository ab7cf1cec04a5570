//! What a chat front end sends, as a flow's message or as answers to its questions.

use std::sync::Arc;

use serde_json::{Map, Value as Json};

use super::Follower;
use crate::{
    Code, Error, Instance, Message, Outline, Result, Run, RunFilter, RunInfo, Value,
    server::{Api, access::Caller, questions::give_answer},
};

/// A user's turn.
#[derive(Default)]
pub(super) struct Said {
    pub texts: Vec<String>,
    /// Each URL with whether it is a picture's.
    pub attached: Vec<(Arc<str>, bool)>,
}

/// The field that takes the user's words: `text` or, in a flow such as `debate`, the one string that it needs.
pub(super) fn text_field(flow: &Outline) -> &str {
    let Some(input) = flow.input.as_ref().filter(|input| input["properties"].get("text").is_none()) else {
        return "text";
    };
    let mut required = input["required"].as_array().into_iter().flatten().filter_map(Json::as_str);
    required.find(|name| input["properties"][name]["type"] == "string").unwrap_or("text")
}

impl Said {
    /// Of `more`, the message gets the fields that the flow declares.
    pub fn into_message(self, flow: &Outline, more: &Map<String, Json>) -> Result<Message> {
        let declares = |name: &str| flow.input.as_ref().is_some_and(|input| input["properties"].get(name).is_some());
        let mut message = Message::of(&Map::from_iter(more.clone().into_iter().filter(|(name, _)| declares(name))))?;
        message.insert(text_field(flow), self.texts.join("\n"));
        for (field, what, is_wanted) in [("images", "pictures", true), ("files", "files", false)] {
            let urls = Vec::from_iter(self.attached.iter().filter(|(_, it)| *it == is_wanted).map(|(url, _)| url));
            match (urls.is_empty(), declares(field)) {
                (true, false) => {}
                (_, true) => drop(message.insert(field, Value::of(&urls)?)),
                (false, false) => {
                    let why = format_args!("this flow takes no {what}: its `input` would have to declare `{field}`");
                    return Err(Error::new(Code::InvalidInput, why));
                }
            }
        }
        Ok(message)
    }
}

/// Oldest first.
pub(super) async fn unfinished_runs(api: &Api, instance: &Instance) -> Result<Vec<RunInfo>> {
    let mut filter = RunFilter::default();
    (filter.instance, filter.unfinished, filter.limit) = (Some(instance.address()?.clone()), true, usize::MAX);
    api.runtime.runs(&filter).await
}

/// Gives those answers whose questions hold up the instance, and follows its run from there. `None` if none does, as
/// when the request is repeated.
pub(super) async fn answer(
    api: &Api,
    caller: &Caller,
    instance: &Instance,
    mut answers: Vec<(String, Message)>,
) -> Result<Option<Follower>> {
    let Some(waiting) = unfinished_runs(api, instance).await?.into_iter().next() else { return Ok(None) };
    let place = |id: &str| waiting.questions.iter().position(|open| *open.id == *id);
    answers.retain(|(question, _)| place(question).is_some());
    let Some((latest, _)) = answers.iter().max_by_key(|(question, _)| place(question)) else { return Ok(None) };
    let run: Run = api.runtime.run(waiting.id).await?;
    let follower = Follower::new(api.runtime.clone(), caller.clone(), run.events().await?).after_question(latest);
    for (question, answer) in answers {
        give_answer(api, caller, &question, answer).await?;
    }
    Ok(Some(follower))
}

/// Sends a message, and follows its run from the start, also if it had been sent before.
pub(super) async fn send(api: &Api, caller: Caller, instance: Instance, message: Message) -> Result<Follower> {
    Ok(Follower::new(api.runtime.clone(), caller, instance.stream(message).await?))
}
