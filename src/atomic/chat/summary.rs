//! Folding the oldest exchanges of a long conversation into a running summary.

use std::{fmt::Write, sync::Arc};

use super::{
    Variation,
    call::{Recorded, complete},
    conversation::{Conversation, bytes},
    history::{BYTES_A_TOKEN, History},
    setback::Setback,
};
use crate::{
    Child, Code, Context, Effect, Error, Expr, List, Message, Result, Scope, Spec, Value, Work,
    data::excerpt,
    json,
    model::{Models, Request, Role, Turn},
};

/// A summariser whose context does not take this many bytes is given up on.
const SMALLEST_PORTION: usize = 512;

#[derive(Clone)]
pub(super) struct Summariser {
    pub max_tokens: Expr,
    /// `None` for the chat's own model.
    pub flow: Option<Child>,
}

impl Summariser {
    pub const CHILD: &str = "summarise";

    /// Reads the keys of `history`, if they ask for a summary.
    pub fn read(spec: &mut Spec) -> Option<Self> {
        let flow = if let Some(Value::Object(_)) = spec.written("summarise") {
            let sees = spec.names(Some(&["summary", "messages"]));
            spec.seeing_only(sees, |spec| spec.map("summarise", |spec| Child::fresh(Self::CHILD, spec.flow())))
        } else {
            spec.value::<bool>("summarise").filter(|wanted| *wanted)?;
            None
        };
        Some(Self { max_tokens: spec.require("max_tokens").positive("max_tokens")?, flow })
    }

    /// Once the conversation has outgrown its bound, folds it down to half. Until the next time each request then begins
    /// as the one before did, which is what providers' prompt caches need.
    pub async fn fold(
        &self,
        cx: &mut Context,
        history: &History,
        scope: &Scope,
        model: Option<&str>,
        conversation: &mut Conversation,
    ) -> Result<()> {
        let most = self.max_tokens.count(scope)?.saturating_mul(BYTES_A_TOKEN);
        let mut past: usize = conversation.recalled().turns.iter().map(bytes).sum();
        if past + conversation.present_bytes() <= most {
            return Ok(());
        }
        let (target, mut portion, mut cut_at) =
            ((most / 2).saturating_sub(conversation.present_bytes()), most, usize::MAX);
        while past > target {
            let (turns, size) = oldest_exchanges(&conversation.recalled().turns, past - target, portion);
            let words = turns.iter().map(|turn| (turn.role, excerpt(&in_words(turn), cut_at / turns.len())));
            match self.summarise(cx, model, &conversation.recalled().summary, words.collect(), most).await {
                Ok(summary) => {
                    let folded = turns.len();
                    history.fold(cx, folded, &summary)?;
                    conversation.fold(folded, summary);
                    (past, cut_at) = (past - size, usize::MAX);
                }
                Err(error) if Setback::of(&error) == Some(Setback::Overflow) && portion > SMALLEST_PORTION => {
                    // A single exchange cannot be parted, so its turns are cut.
                    cut_at = if size > portion { portion / 2 } else { usize::MAX };
                    portion = portion.min(size) / 2;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn summarise(
        &self,
        cx: &mut Context,
        model: Option<&str>,
        summary: &str,
        turns: Vec<(Role, String)>,
        room: usize,
    ) -> Result<Arc<str>> {
        let Some(flow) = &self.flow else { return ask_model(cx, model, summary, &turns, room).await };
        let messages = List::from_iter(turns.iter().map(|(role, text)| json!({"role": role, "text": text})));
        let message = Message::new().with("summary", summary).with("messages", messages);
        let reply = cx.silently(async |cx| cx.forward(flow, message).await).await?;
        let no_text = || Error::new(Code::InvalidFlow, "the flow under `summarise` must reply with `text`");
        reply["text"].as_str().map(Into::into).ok_or_else(no_text)
    }
}

/// The fewest whole exchanges that have `wanted` bytes, but no more than `most` unless the first has, with their size.
fn oldest_exchanges(turns: &[Turn], wanted: usize, most: usize) -> (&[Turn], usize) {
    let (mut count, mut size) = (0, 0);
    for exchange in turns.chunk_by(|last, next| !(last.role == Role::Assistant && next.role == Role::User)) {
        let more: usize = exchange.iter().map(bytes).sum();
        if count > 0 && (size >= wanted || size + more > most) {
            break;
        }
        (count, size) = (count + exchange.len(), size + more);
    }
    (&turns[..count], size)
}

fn in_words(turn: &Turn) -> String {
    let mut words = turn.text.to_string();
    for call in &turn.tool_calls {
        let _ = write!(words, "\n[calls {} with {}]", call.name, json!(call.arguments));
    }
    words
}

async fn ask_model(
    cx: &mut Context,
    model: Option<&str>,
    summary: &str,
    turns: &[(Role, String)],
    room: usize,
) -> Result<Arc<str>> {
    let mut prompt = String::from("Here is part of a conversation between a user and an assistant.\n");
    if !summary.is_empty() {
        let _ = write!(prompt, "\nSummary of what came before it:\n{summary}\n");
    }
    for (role, text) in turns {
        let _ = write!(prompt, "\n{role:?}: {text}\n");
    }
    // About a quarter of the room, at six bytes a word.
    let words = (room / 24).clamp(50, 1000);
    let _ = write!(
        prompt,
        "\nWrite one summary of all the above, in at most {words} words, from which the assistant can go on. Keep names, numbers, decisions, what tools have done, and what is still open. Reply with the summary alone."
    );
    let (models, mut request) = (cx.service::<Models>()?, Request::new(vec![Turn::new(Role::User, prompt)]));
    if let Some(variation) = Variation::of(cx)? {
        variation.apply(cx, &mut request);
    }
    let ask = async |work: Work| match complete(&models, model, request.clone(), &work, &()).await? {
        Recorded(completion) if completion.text.trim().is_empty() => {
            Err(Setback::Silence.error("the model gave an empty summary"))
        }
        recorded => Ok(recorded),
    };
    cx.effect(Effect::new("summary").input(&request).call_of(models.full_name(model)), ask)
        .await
        .map(|Recorded(completion)| completion.text)
}
