//! What an agent's model is offered while one desk has the conversation, which gives a result for whatever it calls.

use std::sync::Arc;

use flowact_actors::SECRET_GONE;

use super::{Desk, Tool, approval::UNAPPROVED, background, report};
use crate::{
    Child, Code, Context, Error, Message, Result, Scope,
    data::{alternatives, excerpt},
    json,
    model::{Role, ToolCall, ToolSpec, Turn, tool_names},
};

/// More calls than this in one turn are a model that repeats itself.
const MAX_CALLS: usize = 128;

pub(super) struct Toolbox<'a> {
    pub desk: &'a Desk,
    pub scope: Scope,
    /// Each under the name that the model knows it by.
    offers: Vec<(String, Offer<'a>)>,
    max_output: usize,
}

enum Offer<'a> {
    Tool(Arc<Tool>),
    Transfer(&'a Desk),
}

/// What is to become of one of the model's calls.
enum Plan<'a> {
    Call(Child, Message),
    Detach,
    Transfer(&'a Desk),
}

/// What has come of the calls of one turn.
#[derive(Default)]
pub(super) struct Results<'a> {
    /// For each call, what the model is shown.
    pub turns: Vec<Turn>,
    pub handed_to: Option<&'a Desk>,
    pub has_detached: bool,
    /// A failure after which the model must not go on, since it might try the call again.
    pub obstacle: Option<Error>,
}

impl<'a> Toolbox<'a> {
    pub async fn open(cx: &mut Context, desk: &'a Desk, others: Vec<&'a Desk>, scope: &Scope) -> Result<Self> {
        let (max_output, mut offers) = (desk.max_output(scope)?, Vec::new());
        for source in &desk.sources {
            offers.extend(
                source.tools(cx).await?.into_iter().map(|tool| (tool.name().to_owned(), Offer::Tool(tool.into()))),
            );
        }
        offers.extend(others.into_iter().map(|other| (format!("transfer_to_{}", other.name), Offer::Transfer(other))));
        let names = tool_names::for_model(&Vec::from_iter(offers.iter().map(|(name, _)| name.as_str())));
        let offers = names.into_iter().zip(offers).map(|(name, (_, offer))| (name, offer)).collect();
        Ok(Self { desk, scope: scope.clone(), offers, max_output })
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        let spec = |(name, offer): &(String, Offer)| match offer {
            Offer::Tool(tool) => tool.spec(name),
            Offer::Transfer(desk) => {
                let purpose = format!("Hands the conversation over to {}. {}", desk.name, desk.description);
                ToolSpec::new(name, purpose, json!({"type": "object", "properties": {}, "required": []}))
            }
        };
        self.offers.iter().map(spec).collect()
    }

    /// Makes the calls at once.
    pub async fn answer(&self, cx: &mut Context, calls: &[ToolCall]) -> Result<Results<'a>> {
        let mut plans = Vec::new();
        for (place, call) in calls.iter().enumerate() {
            plans.push(match self.plan(call, &calls[..place]) {
                Err(error) if error.code() != Code::InvalidInput => return Err(error),
                plan => plan,
            });
        }
        let (mut results, mut children, mut outcomes) = (Results::default(), Vec::new(), Vec::new());
        for (call, plan) in calls.iter().zip(plans) {
            report::called(cx, call)?;
            let outcome = match plan {
                Ok(Plan::Call(child, message)) => {
                    children.push((child, message));
                    None
                }
                Ok(Plan::Detach) => {
                    results.has_detached = true;
                    match background::detach(cx, self, call).await {
                        Err(mistake) if mistake.code() == Code::InvalidFlow => return Err(mistake),
                        outcome => Some(outcome),
                    }
                }
                Ok(Plan::Transfer(desk)) => {
                    let name = &results.handed_to.get_or_insert(desk).name;
                    Some(Ok(Message::new()
                        .with("text", format!("The conversation is now with {name}, which is you. Go on from here."))))
                }
                Err(refusal) => Some(Err(refusal)),
            };
            outcome.iter().try_for_each(|outcome| report::ended(cx, call, outcome, self.max_output))?;
            outcomes.push(outcome);
        }
        let count = children.len();
        let made = cx
            .call_each(children)
            .await
            .unwrap_or_else(|error| vec![Err(results.obstacle.insert(error).clone()); count]);
        let mut made = made.into_iter();
        for (call, outcome) in
            calls.iter().zip(outcomes.into_iter().filter_map(|outcome| outcome.or_else(|| made.next())))
        {
            if results.obstacle.is_none() && outcome.as_ref().is_err_and(|error| error.code() == Code::Panic) {
                report::ended(cx, call, &outcome, self.max_output)?;
            }
            results.turns.push(match outcome {
                Ok(reply) => self.shown(reply),
                Err(error) if is_obstacle(&error) => {
                    let known = match error.reason() {
                        Some(UNAPPROVED) => NOT_MADE,
                        Some(SECRET_GONE) => "This call was not made: it needs a credential that was not at hand.",
                        _ => UNKNOWN,
                    };
                    results.obstacle.get_or_insert(error);
                    failed(known.into())
                }
                Err(error) => failed(cut(format!("Error: {}", error.message()), self.max_output)),
            });
        }
        Ok(results)
    }

    /// Makes one call here and now, also if its tool is one for the background.
    pub async fn make(&self, cx: &mut Context, call: &ToolCall) -> Result<Turn> {
        let Offer::Tool(tool) = self.find(call)? else {
            return Err(Error::new(Code::InvalidInput, "a hand-off is no tool"));
        };
        let (child, message) = tool.prepare(call, 1, &self.scope, self.max_output)?;
        Ok(self.shown(cx.forward(&child, message).await?))
    }

    fn find(&self, call: &ToolCall) -> Result<&Offer<'a>> {
        self.offers.iter().find(|(name, _)| *name == call.name).map(|(_, offer)| offer).ok_or_else(|| {
            let name = excerpt(&call.name, 80);
            let known = alternatives(&name, "tools", self.offers.iter().map(|(name, _)| name.as_str()));
            Error::new(Code::InvalidInput, format_args!("there is no tool `{name}`{known}"))
        })
    }

    /// What the model did wrong is `invalid_input`.
    fn plan(&self, call: &ToolCall, earlier: &[ToolCall]) -> Result<Plan<'a>> {
        if earlier.len() >= MAX_CALLS {
            return Err(Error::new(Code::InvalidInput, format_args!("a turn may make at most {MAX_CALLS} calls")));
        }
        match self.find(call)? {
            Offer::Transfer(desk) => Ok(Plan::Transfer(desk)),
            Offer::Tool(tool) => {
                let nth = 1 + earlier.iter().filter(|other| other.name == call.name).count();
                let (child, message) = tool.prepare(call, nth, &self.scope, self.max_output)?;
                Ok(if tool.is_background { Plan::Detach } else { Plan::Call(child, message) })
            }
        }
    }

    /// A reply's `images` and `files` go beside its words, if they are all `data:` URLs.
    fn shown(&self, reply: Message) -> Turn {
        let inline = |field| {
            let urls = reply[field].to::<Vec<Arc<str>>>().unwrap_or_default();
            if urls.iter().all(|url| url.starts_with("data:")) { urls } else { Vec::new() }
        };
        let (images, files) = (inline("images"), inline("files"));
        let is_beside = |name: &str| (name == "images" && !images.is_empty()) || (name == "files" && !files.is_empty());
        let words =
            reply.iter().filter(|(name, _)| !is_beside(name)).map(|(name, value)| (name.clone(), value.clone()));
        let text = cut(as_words(&words.collect()), self.max_output);
        Turn { images, files, ..Turn::new(Role::Tool, text) }
    }
}

pub(super) fn cut(result: String, most: usize) -> String {
    if result.len() <= most {
        return result;
    }
    let kept = &result[..result.floor_char_boundary(most)];
    format!("{kept}\n[cut: these are the first {} of {} bytes]", kept.len(), result.len())
}

const NOT_MADE: &str =
    "This call was not made: it was still waiting for a person's approval when the turn was cut off.";
const UNKNOWN: &str = "The outcome of this call is unknown: it was cut off, and may or may not have taken effect.";

fn failed(why: String) -> Turn {
    Turn { is_error: true, ..Turn::new(Role::Tool, why) }
}

pub(super) fn is_obstacle(error: &Error) -> bool {
    matches!(error.code(), Code::Replay | Code::OutcomeUnknown | Code::Store | Code::Cancelled)
        || error.reason() == Some(SECRET_GONE)
}

pub(super) fn as_words(reply: &Message) -> String {
    reply["text"].as_str().filter(|_| reply.len() == 1).map_or_else(|| reply.to_string(), Into::into)
}
