//! One request to a model, as the work of an effect.

use serde::{Deserialize, Serialize};

use super::setback::Setback;
use crate::{
    Code, Error, Message, Result, Timestamp, Usage, Work,
    data::excerpt,
    model::{Completion, Fault, Finish, Listener, ModelError, Models, Request, Tokens, Turn, estimate_tokens},
};

/// Asks the model, waits out an outage if its provider has patience, and charges the effect with what that has cost.
pub(super) async fn complete(
    models: &Models,
    name: Option<&str>,
    mut request: Request,
    work: &Work,
    listener: &dyn Listener,
) -> Result<Recorded> {
    let real = || models.resolve(name);
    let model =
        models.understudy.as_ref().map_or_else(real, |it| it.model(&work.path(), &request, &real)).map_err(failure)?;
    work.tenant().clone_into(&mut request.tenant);
    let completion = loop {
        let memory = work.reserve(request.messages.iter().map(Turn::bytes).sum()).await;
        let outcome = crate::gen_ai::chat(models.full_name(name), &request, model.complete(&request, listener)).await;
        drop(memory);
        let error = match outcome {
            Ok(completion) => break completion,
            Err(error) => error,
        };
        if error.tokens.is_some() {
            work.spend(usage(error.tokens, error.cost));
        }
        match error.patience {
            Some(it) if Timestamp::now().since(work.started_at()) < it.at_most => work.rest(it.pause).await,
            _ => return Err(failure(error)),
        }
    };
    work.spend(usage(completion.tokens, completion.cost));
    if completion.tokens.is_none() {
        work.estimate(estimate_tokens(request.messages.iter().map(|turn| &*turn.text).chain([&*completion.text])));
    }
    let words = excerpt(&completion.text, 500);
    match completion.finish {
        Finish::Filtered => {
            Err(Setback::Filtered.error(format_args!("the model declined, or a filter stopped it: {words}")))
        }
        Finish::Paused => {
            Err(Error::new(Code::Model, format_args!("the provider kept pausing the model's turn: {words}")))
        }
        _ => Ok(Recorded(completion)),
    }
}

/// Whether no model could be had, as against one that was sent too much or replied unusably.
#[cfg(feature = "eval")]
pub(crate) fn is_provider_failure(error: &Error) -> bool {
    error.code() == Code::Model && Setback::of(error).is_none()
}

fn usage(tokens: Option<Tokens>, cost: Option<f64>) -> Usage {
    let mut usage = Usage::tokens(tokens.map(|tokens| tokens.input), tokens.map(|tokens| tokens.output));
    (usage.cost, usage.cached_tokens) = (cost, tokens.map_or(0, |tokens| tokens.cached));
    usage
}

fn failure(error: ModelError) -> Error {
    match error.fault {
        Fault::ContextOverflow => {
            let advice = "shorten it, or give `history` a window";
            Setback::Overflow.error(format_args!("the request is longer than the model's context; {advice}: {error}"))
        }
        Fault::OutOfTokens => Setback::Silence.error(format_args!("no answer came within the token limit: {error}")),
        Fault::Slip => Setback::Slip.error(error),
        _ => Error::new(Code::Model, error),
    }
}

/// A completion in the journal. It may have fields that a later release added, but a fork's reply with a mistyped
/// `text` is refused.
#[derive(Serialize, Deserialize)]
#[serde(try_from = "Message")]
pub(super) struct Recorded(pub Completion);

impl TryFrom<Message> for Recorded {
    type Error = String;

    fn try_from(fields: Message) -> Result<Self, String> {
        if fields.get("text").or(fields.get("tool_calls")).is_none() {
            return Err(format!("a model's reply has `text` or `tool_calls`, and this is {fields}"));
        }
        fields.to().map(Self).map_err(|misfit| misfit.message().to_owned())
    }
}

/// Passes a model's words on to whoever listens to the run.
pub(super) struct Relay<'a>(pub &'a Work);

impl Listener for Relay<'_> {
    fn token(&self, text: &str) {
        self.0.token(text);
    }

    fn reasoning(&self, text: &str) {
        self.0.reasoning(text);
    }

    fn discard(&self) {
        self.0.discard();
    }
}
