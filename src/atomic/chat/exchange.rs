//! One call of a chat, from its prompt to its reply: the model calls that it takes, each an effect.

use flowact_actors::Hold;
use serde::{Serialize, Serializer};

use super::{
    Chat, Variation,
    call::{Recorded, Relay, complete},
    conversation::Conversation,
    cut_off::Note,
    history::History,
    review::review,
    setback::Setback,
};
use crate::{
    Context, Effect, Error, Message, Result, Scope, Work,
    model::{Completion, Models, Request, Role, ToolSpec, Turn},
};

/// How often a reply that does not fit the schema is asked for again.
const SECOND_ASKS: usize = 2;
/// How many slips in a row the model is told of.
const SLIPS: usize = 2;

pub(crate) struct Exchange<'a> {
    history: &'a History,
    scope: Scope,
    voice: Voice<'a>,
    variation: Option<Box<Variation>>,
    conversation: Conversation,
    second_asks: usize,
    slips: usize,
    _memory: Option<Hold>,
}

/// How one chat asks its model. A hand-off changes this within an exchange.
pub(super) struct Voice<'a> {
    pub chat: &'a Chat,
    pub model: Option<String>,
    /// All of the request but its messages.
    pub settings: Request,
}

impl<'a> Exchange<'a> {
    /// Recalls the history, and begins with the given turn or else with the chat's prompt.
    pub fn open(
        cx: &mut Context,
        history: &'a History,
        chat: &'a Chat,
        scope: Scope,
        opening: Option<Turn>,
    ) -> Result<Self> {
        let (voice, lead) = chat.voice(&scope)?;
        let (turn, note): (_, fn(_) -> _) = match opening {
            Some(result) => (result, Note::Result),
            None => (chat.prompt(cx, &scope)?, Note::Prompt),
        };
        let mut memory = Some(cx.hold(turn.text.len())?);
        if let Some(remembered) = memory.take_if(|_| !history.keeps_nothing()) {
            remembered.keep();
        }
        history.note(cx, &note(turn.clone()))?;
        // A cached reply serves other runs, so its key must hold every word.
        let conversation = Conversation::new(lead, history.recall(cx, &scope, !chat.cache)?, turn);
        let variation = Variation::of(cx)?;
        Ok(Self { history, scope, voice, variation, conversation, second_asks: 0, slips: 0, _memory: memory })
    }

    /// Lets another chat go on with the same conversation.
    pub fn hand_to(&mut self, chat: &'a Chat) -> Result<()> {
        let lead;
        (self.voice, lead) = chat.voice(&self.scope)?;
        self.conversation.set_lead(lead);
        Ok(())
    }

    /// Whether the model's words are for the user, as against JSON for a program.
    pub fn speaks(&self) -> bool {
        self.voice.chat.reply.schema.is_none()
    }

    /// Offers the model tools. A server that holds a reply to a schema leaves no room for a call, so the schema is only
    /// described, until an answer has not fitted it.
    pub fn offer(&mut self, tools: Vec<ToolSpec>) {
        let settings = &mut self.voice.settings;
        settings.tools = tools;
        if let Some(schema) = settings.schema.take_if(|_| !settings.tools.is_empty()) {
            let wish = format!("When you need no more tools, answer with only a JSON object of this schema: {schema}");
            self.conversation.instruct(wish);
        }
    }

    /// Leaves the model nothing to do but answer.
    pub fn withdraw_tools(&mut self) {
        let Voice { chat, settings, .. } = &mut self.voice;
        (settings.tools, settings.schema) = (Vec::new(), chat.reply.json_schema());
        settings.params.retain(|name, _| !["tool_choice", "parallel_tool_calls"].contains(&name.as_str()));
        self.conversation
            .push_aside(Turn::new(Role::User, "No more tools can be called. Answer now, from what you know."));
    }

    /// Adds a turn that is remembered also if the exchange is cut off.
    pub fn push(&mut self, cx: &mut Context, turn: Turn) -> Result<()> {
        self.note(cx, &Note::Turn(turn.clone()))?;
        if turn.role == Role::Tool {
            // A model that had to call a tool at every step could never answer.
            self.voice.settings.params.retain(|name, choice| name != "tool_choice" || !forces_a_call(choice));
        }
        self.conversation.push(turn);
        Ok(())
    }

    pub fn note(&self, cx: &mut Context, note: &Note) -> Result<()> {
        self.history.note(cx, note)
    }

    /// Adds the messages that have come to steer the run.
    pub async fn take_steering(&mut self, cx: &mut Context) -> Result<()> {
        for message in cx.steering().await? {
            self.push(cx, self.voice.chat.steering_prompt(&self.scope, &message)?)?;
        }
        Ok(())
    }

    /// The model's next turn. `None` if it has slipped, and is to be asked again.
    pub async fn ask(&mut self, cx: &mut Context) -> Result<Option<Completion>> {
        let models = cx.service::<Models>()?;
        if let (None, Some(variation)) = (&self.voice.model, &self.variation) {
            self.voice.model.clone_from(&variation.model);
        }
        if let Some(summariser) = self.history.summariser() {
            // Boxed, so that the chats which never summarise do not carry this future's size.
            Box::pin(summariser.fold(
                cx,
                self.history,
                &self.scope,
                self.voice.model.as_deref(),
                &mut self.conversation,
            ))
            .await?;
        }
        loop {
            match self.ask_once(cx, &models).await {
                Err(error)
                    if Setback::of(&error) == Some(Setback::Overflow)
                        && self.history.is_window()
                        && self.conversation.shrink() => {}
                Err(error) if Setback::of(&error) == Some(Setback::Slip) && self.slips < SLIPS => {
                    self.slips += 1;
                    let again = format!("[Your last turn was of no use: {}.]\nPlease go on.", error.message());
                    self.conversation.push_aside(Turn::new(Role::User, again));
                    return Ok(None);
                }
                outcome => return outcome.inspect(|_| self.slips = 0).map(Some),
            }
        }
    }

    async fn ask_once(&mut self, cx: &mut Context, models: &Models) -> Result<Completion> {
        if let Some(variation) = &self.variation {
            variation.apply(cx, &mut self.voice.settings);
        }
        let fingerprint = self.conversation.fingerprint(&self.voice.settings);
        let (Voice { chat, model, .. }, input) = (&self.voice, NextRequest(self));
        let mut effect = Effect::new("model")
            .input(&input)
            .fingerprint(fingerprint)
            .call_of(models.full_name(model.as_deref()))
            .spoken(self.speaks());
        let identity = chat.cache.then(|| match (models.identity(model.as_deref()), &self.variation) {
            (identity, Some(variation)) if variation.sample > 1 => format!("{identity} sample {}", variation.sample),
            (identity, _) => identity,
        });
        if let Some(identity) = &identity {
            effect = effect.cached(identity);
        }
        let ask = async |work: Work| {
            let mut recorded = complete(models, model.as_deref(), input.build()?, &work, &Relay(&work)).await?;
            review(&mut recorded.0, &self.voice.settings, self.conversation.last_role(), &chat.reply)?;
            // The last reply fails as its effect, so that resuming the run asks the model and not the journal.
            if self.second_asks == SECOND_ASKS && recorded.0.tool_calls.is_empty() {
                chat.reply.fields(&recorded.0).map_err(unfit)?;
            }
            Ok(recorded)
        };
        cx.effect(effect, ask).await.map(|Recorded(completion)| completion)
    }

    /// Takes the turn as the answer, and remembers the exchange. `None` if it does not fit: the model is then to be asked again.
    pub fn settle(&mut self, cx: &mut Context, mut completion: Completion) -> Result<Option<Message>> {
        // A call that gets no result would have every later request refused.
        completion.tool_calls.clear();
        match self.voice.chat.reply.fields(&completion) {
            Ok(fields) => {
                self.conversation.push(completion.into());
                self.conversation.close();
                self.history.remember(cx, self.conversation.exchange()).map(|()| Some(fields))
            }
            Err(why) if self.second_asks == SECOND_ASKS => Err(unfit(why)),
            Err(why) => {
                self.second_asks += 1;
                self.voice.settings.schema = self.voice.chat.reply.json_schema();
                let schema = self.voice.settings.schema.as_deref().map(ToString::to_string).unwrap_or_default();
                let again = format!(
                    "That reply cannot be used: {why}.\nAnswer again with only a JSON object that follows this schema: {schema}"
                );
                self.conversation.push_aside(completion.into());
                self.conversation.push_aside(Turn { asks_again: true, ..Turn::new(Role::User, again) });
                Ok(None)
            }
        }
    }
}

/// The request of the next model call. It is built only to be sent or traced, and a replay does neither.
struct NextRequest<'a>(&'a Exchange<'a>);

impl NextRequest<'_> {
    fn build(&self) -> Result<Request> {
        let recurs = !self.0.history.keeps_nothing();
        Ok(Request { messages: self.0.conversation.messages()?, recurs, ..self.0.voice.settings.clone() })
    }
}

impl Serialize for NextRequest<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.build().map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

/// In the words of any wire format.
fn forces_a_call(choice: &serde_json::Value) -> bool {
    let manner = choice.as_str().or(choice["type"].as_str());
    manner.is_some_and(|manner| ["required", "any", "function", "tool"].contains(&manner))
}

fn unfit(why: String) -> Error {
    Setback::Misfit.error(format_args!("the reply does not fit `schema`, also when asked again: {why}"))
}
