//! `agent`: a chat whose model may call tools, in a loop with a bound.

mod approval;
mod background;
mod desk;
mod function;
#[cfg(feature = "mcp")]
mod mcp;
mod parameters;
mod report;
mod tool;
mod toolbox;

use std::{collections::HashSet, sync::Arc};

use futures_util::future::LocalBoxFuture;

use crate::{
    Code, Context, Error, Expr, Flow, Message, Outline, Result, Scope, Spec,
    atomic::{
        Chat,
        chat::{Exchange, Note},
    },
    gen_ai,
    model::Turn,
};
pub use approval::Approval;
use desk::Desk;
pub use desk::OnLimit;
#[cfg(feature = "mcp")]
pub use mcp::McpTools;
pub use tool::Tool;
use toolbox::Toolbox;

const DEFAULT_MAX_HANDOFFS: usize = 4;

/// The state field that names who had the last message, unless the agent gives it another name.
const SPEAKER: &str = "speaker";

/// A [`Chat`] whose model may call [tools](Tool) before it answers.
///
/// The calls of one turn run at once. An unknown tool, bad arguments, a person's no and a tool's failure go back to the
/// model as that call's result.
///
/// ```
/// # use flowact::{Types, atomic::{Chat, FixedReply}, composite::{Agent, Tool}, json};
/// let add = Tool::new("add", FixedReply::new(json!({"sum": "{{ a + b }}"})))
///     .description("Adds two numbers.")
///     .parameters(Types::new(json!({"a": "number", "b": "number"}))?);
/// let agent = Agent::new(Chat::default(), [add]).max_steps(5);
/// # Ok::<(), flowact::Error>(())
/// ```
#[derive(Clone)]
pub struct Agent {
    /// The agent itself, and then its hand-offs.
    desks: Vec<Desk>,
    max_handoffs: Expr,
    speaker_field: Option<Arc<str>>,
}

/// Where some of an agent's tools come from.
pub(crate) trait Source: Send + Sync {
    /// The tools for one call of the agent. A list that is not in the definition must be found through an effect.
    fn tools<'a>(&'a self, cx: &'a mut Context) -> LocalBoxFuture<'a, Result<Vec<Tool>>>;

    /// How it shows among the agent's children.
    fn outline(&self) -> Outline;

    fn works_in_background(&self) -> bool;
}

impl Agent {
    /// An agent that makes at most 10 model calls for a message.
    pub fn new(chat: Chat, tools: impl IntoIterator<Item = Tool>) -> Self {
        let desk = Desk::new(chat, tools.into_iter().map(|tool| Arc::new(tool) as _).collect());
        Self { desks: vec![desk], max_handoffs: DEFAULT_MAX_HANDOFFS.into(), speaker_field: None }
    }

    /// Adds tools of an MCP server.
    #[cfg(feature = "mcp")]
    pub fn mcp(mut self, tools: McpTools) -> Self {
        self.desks[0].sources.push(Arc::new(tools));
        self
    }

    /// The most model calls for one message.
    pub fn max_steps(mut self, steps: impl Into<Expr>) -> Self {
        self.desks[0].max_steps = Some(steps.into());
        self
    }

    /// What happens if the model has not answered before its last step. By default the agent fails as `limit_exceeded`.
    pub fn on_limit(mut self, on_limit: OnLimit) -> Self {
        self.desks[0].on_limit = Some(on_limit);
        self
    }

    /// How much of a tool's result the model is shown, as bytes or as `"64KiB"`, which is the default.
    pub fn max_output(mut self, size: impl Into<Expr>) -> Self {
        self.desks[0].max_output = Some(size.into());
        self
    }

    /// The name and the description by which the other agents of a [hand-off](Self::handoff) know this one.
    pub fn known_as(mut self, name: &str, description: impl Into<String>) -> Self {
        (self.desks[0].name, self.desks[0].description) = (name.into(), description.into());
        self
    }

    /// Adds an agent to which the conversation can be handed, by the tool `transfer_to_NAME`.
    ///
    /// All share this agent's history, any can hand to any other, and the next message goes to whoever had the last.
    /// The model and the bounds that `agent` does not set are this one's.
    pub fn handoff(mut self, name: &str, description: impl Into<String>, agent: Self) -> Self {
        self.desks.extend(
            agent
                .known_as(name, description)
                .desks
                .into_iter()
                .map(|desk| desk.following(&self.desks[0]))
                .collect::<Vec<_>>(),
        );
        self
    }

    /// The most hand-offs for one message, after which none is offered. By default, 4.
    pub fn max_handoffs(self, handoffs: impl Into<Expr>) -> Self {
        Self { max_handoffs: handoffs.into(), ..self }
    }

    /// Adds the name of whoever answered to the reply, as this field. The state keeps it under that name too.
    pub fn speaker_field(self, field: &str) -> Self {
        Self { speaker_field: Some(field.into()), ..self }
    }

    pub(crate) fn read(spec: &mut Spec) -> Option<Self> {
        if !spec.has("handoffs") {
            spec.require("tools");
        }
        let chat = Chat::read(spec)?;
        let first = Desk::read(spec, chat);
        let mut names = HashSet::from([first.name.clone()]);
        let others = spec.list("handoffs", |spec, _, _| {
            let chat = Chat::read_following(spec.require("name").require("description"), &first.chat);
            let desk = Desk::read(spec, chat).following(&first);
            if !names.insert(desk.name.clone()) {
                spec.mistake("name", format!("two of the agent and its hand-offs are named `{}`", desk.name));
            }
            desk
        });
        let speaker_field: Option<Arc<str>> = spec.value("speaker_field");
        if speaker_field.as_deref().is_some_and(|field| ["history", "summary", "text"].contains(&field)) {
            spec.mistake("speaker_field", "an agent has another use for a field of this name");
        }
        if speaker_field.is_some() || !others.is_empty() {
            spec.replies = None;
        }
        let max_handoffs = spec.count("max_handoffs").unwrap_or_else(|| DEFAULT_MAX_HANDOFFS.into());
        Some(Self { desks: [first].into_iter().chain(others).collect(), max_handoffs, speaker_field })
    }

    fn speaker_state(&self) -> Arc<str> {
        self.speaker_field.clone().unwrap_or_else(|| SPEAKER.into())
    }

    /// A name that a deploy has removed stands for the agent itself.
    fn desk(&self, name: Option<&str>) -> &Desk {
        self.desks.iter().find(|desk| Some(&*desk.name) == name).unwrap_or(&self.desks[0])
    }

    /// Takes a turn: on the message's prompt or, if there is one, on the `result` of a call in the background.
    async fn converse(&self, cx: &mut Context, message: Message, result: Option<Turn>) -> Result<Message> {
        let span = gen_ai::agent(&self.desks[0].name, cx.address());
        gen_ai::within(span, self.take_turn(cx, message, result)).await
    }

    async fn take_turn(&self, cx: &mut Context, message: Message, result: Option<Turn>) -> Result<Message> {
        let (scope, history) = (Scope::new(cx, message), &self.desks[0].chat.history);
        history.catch_up(cx)?;
        let mut desk = self.desk(cx.state().get(&self.speaker_state()).as_str());
        let (mut handoffs_left, mut step) = (self.max_handoffs.count(&scope)?, 0);
        let mut exchange = Exchange::open(cx, history, &desk.chat, scope.clone(), result)?;
        loop {
            let others = self.desks.iter().filter(|other| handoffs_left > 0 && other.name != desk.name);
            let toolbox = Toolbox::open(cx, desk, others.collect(), &scope).await?;
            exchange.offer(toolbox.specs());
            match take_steps(cx, &mut exchange, &toolbox, &mut step).await? {
                Stint::Answered(mut reply) => {
                    reply.extend(self.speaker_field.clone().map(|field| (field, desk.name.clone())));
                    return Ok(reply);
                }
                Stint::HandedTo(next) => (desk, handoffs_left) = (next, handoffs_left - 1),
            }
            exchange.hand_to(&desk.chat)?;
            exchange.note(cx, &Note::Write { field: self.speaker_state(), value: desk.name.clone().into() })?;
            cx.state().replace(&self.speaker_state(), desk.name.clone())?;
        }
    }
}

/// How one desk's work on a message ends.
enum Stint<'a> {
    Answered(Message),
    HandedTo(&'a Desk),
}

/// `step` counts the message's model calls, across hand-offs.
async fn take_steps<'a>(
    cx: &mut Context,
    exchange: &mut Exchange<'_>,
    toolbox: &Toolbox<'a>,
    step: &mut usize,
) -> Result<Stint<'a>> {
    let (max_steps, on_limit) = toolbox.desk.bound(&toolbox.scope)?;
    // Whoever is handed the conversation has a step, even if its own bound is lower than the one before.
    let last = if *step == 0 { max_steps } else { max_steps.max(*step + 1) };
    while *step < last {
        *step += 1;
        exchange.take_steering(cx).await?;
        let must_answer = *step == last && on_limit == OnLimit::Answer;
        if must_answer {
            exchange.withdraw_tools();
        }
        let Some(completion) = exchange.ask(cx).await? else { continue };
        if completion.tool_calls.is_empty() || (must_answer && !completion.text.trim().is_empty()) {
            if let Some(reply) = exchange.settle(cx, completion)? {
                return Ok(Stint::Answered(reply));
            }
        // Nobody would read the results of the last step's calls, so they are not made.
        } else if *step < last {
            let results = {
                let answer = async |cx: &mut Context| toolbox.answer(cx, &completion.tool_calls).await;
                if exchange.speaks() { answer(cx).await } else { cx.silently(answer).await }?
            };
            let ids = Vec::from_iter(completion.tool_calls.iter().map(|call| call.id.clone()));
            exchange.push(cx, completion.into())?;
            for (id, result) in ids.into_iter().zip(results.turns) {
                exchange.push(cx, Turn { answers: Some(id), ..result })?;
            }
            if results.has_detached {
                exchange.note(cx, &Note::Detached)?;
            }
            results.obstacle.map_or(Ok(()), Err)?;
            if let Some(next) = results.handed_to {
                return Ok(Stint::HandedTo(next));
            }
        }
    }
    let unfinished = format_args!("the model has not answered after {last} steps; `max_steps` allows no more");
    Err(Error::new(Code::LimitExceeded, unfinished))
}

impl Flow for Agent {
    type Input = Message;
    type Output = Message;

    async fn run(&self, cx: &mut Context, message: Message) -> Result<Message> {
        self.converse(cx, message, None).await
    }

    fn outline(&self) -> Outline {
        let mut outline = self.desks[0].chat.outline();
        // The model may speak before it calls a tool.
        (outline.kind, outline.verbatim) = ("agent".into(), false);
        let has_handoffs = self.desks.len() > 1;
        if has_handoffs {
            outline.stateless = false;
            outline.keeps.get_or_insert_default().push(self.speaker_state());
        }
        for desk in &self.desks {
            for tool in desk.sources.iter().map(|source| source.outline()) {
                outline.edge(
                    None,
                    Some(&tool.name),
                    if has_handoffs { format!("tool of {}", desk.name) } else { "tool".into() },
                );
                // Tools of one name are one child, whichever hand-off calls it.
                if outline.children.iter().all(|child| child.name != tool.name) {
                    outline.edge(Some(&tool.name), None, "");
                    outline.children.push(tool);
                }
            }
        }
        if self.desks.iter().flat_map(|desk| &desk.sources).any(|source| source.works_in_background()) {
            (outline.stateless, outline.entrances) = (false, background::entrances(self));
        }
        outline
    }
}
