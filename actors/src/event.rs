//! What can be heard of a run while it goes on.

use std::{ops::Not, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    Address, Error, Id, Message, Question, RunInfo, Timestamp, Usage, Value, frame,
    journal::{Entry, Record, StepStart},
};

/// Something that happened in a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Event {
    /// The event's place in the journal, after which a listener can go on. An event without one is heard only live.
    #[serde(skip)]
    pub id: Option<u64>,
    /// The run. A run's listeners also hear, live, the runs that it causes in other instances.
    pub run: Id,
    /// The flow in which it happened, `FLOW/ID/CHILD`.
    pub path: Arc<str>,
    /// The step of the run, which tells two calls of one flow apart.
    pub call: Arc<str>,
    /// When it happened.
    pub at: Timestamp,
    /// Whether the user is meant to see it, as a step of a flow that [speaks](crate::Effect::spoken).
    #[serde(default, skip_serializing_if = "Not::not")]
    pub spoken: bool,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// What an [`Event`] tells.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's sentence names its fields")]
pub enum EventKind {
    /// The run's `message` was accepted.
    #[non_exhaustive]
    Accepted { message: Message },
    /// A flow was called with `message`. Live only, and skipped for a listener that is behind.
    #[non_exhaustive]
    Called { message: Message },
    /// A flow gave its `reply`. Likewise.
    #[non_exhaustive]
    Replied { reply: Message },
    /// An `effect` started, such as `model`, `sleep` or `ask`.
    #[non_exhaustive]
    Started { effect: Arc<str> },
    /// The next piece of `text` from a model, which follows `offset` bytes of the step's. Live only.
    #[non_exhaustive]
    Token {
        text: Arc<str>,
        #[serde(default)]
        offset: usize,
    },
    /// Likewise the next piece of a model's reasoning.
    #[non_exhaustive]
    Reasoning { text: Arc<str>, offset: usize },
    /// A model called the tool of that `name` with these `arguments`. The call has its `tool_call_id`.
    #[non_exhaustive]
    ToolCalled { tool_call_id: Arc<str>, name: Arc<str>, arguments: Value },
    /// The call with that `tool_call_id`, of the tool of that `name`, ended with an `output` or an `error`.
    #[non_exhaustive]
    ToolResult {
        tool_call_id: Arc<str>,
        name: Arc<str>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        output: Option<Message>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<Arc<str>>,
    },
    /// This step's tokens so far are void. Live only.
    Discard,
    /// A flow's own event, with its `name` and `data`. Live only.
    #[non_exhaustive]
    Custom { name: Arc<str>, data: Value },
    /// A `question` was put to a person.
    #[non_exhaustive]
    Asked { question: Question },
    /// A question was answered `by` this person.
    #[non_exhaustive]
    Answered { by: Arc<str> },
    /// An `effect` gave its `result`, at the cost of `usage`.
    #[non_exhaustive]
    Completed { effect: Arc<str>, result: Value, usage: Usage },
    /// A step failed with `error`. Its parent may yet recover.
    #[non_exhaustive]
    Failed { error: Error },
    /// The run waited for a person or a signal here, and has moved on since.
    Waited,
    /// The run had failed, and was resumed.
    Resumed,
    /// The listener was too slow, and live events were dropped. No event with an id is ever missed.
    Lagged,
    /// The run has ended or waits for a person or a signal, as `info` shows. This is a stream's last event.
    #[non_exhaustive]
    Run { info: Box<RunInfo> },
}

/// Names the steps whose result is an event. No flow's own effect is likely to be called so.
pub(crate) const ANNOUNCEMENT: &str = "~event";

#[derive(Serialize, Deserialize)]
pub(crate) struct Announcement {
    pub kind: EventKind,
    pub spoken: bool,
}

impl Event {
    pub(crate) fn live(address: &Address, run: Id, call: &Arc<str>, kind: EventKind) -> Self {
        Self {
            id: None,
            run,
            path: frame::path(address, call),
            call: call.clone(),
            at: Timestamp::now(),
            spoken: false,
            kind,
        }
    }

    /// The event that a journal entry stands for. A run's end is `Waited` or `Failed` until its row says more.
    pub(crate) fn of(address: &Address, entry: &Entry) -> Option<Self> {
        let root = &Arc::default();
        let mut spoken = matches!(entry.record, Record::Started { step: StepStart::Effect { spoken: true, .. }, .. });
        let (call, kind) = match &entry.record {
            Record::Accepted { message, .. } => (root, EventKind::Accepted { message: message.clone() }),
            Record::Completed { call, result, .. } if frame::effect_name(call) == Some(ANNOUNCEMENT) => {
                let announcement: Announcement = result.to().ok()?;
                spoken = announcement.spoken;
                (call, announcement.kind)
            }
            Record::Started { call, step: step @ StepStart::Question { .. } } => {
                (call, EventKind::Asked { question: Question::recorded(entry.run, call, entry.at, step.clone())? })
            }
            Record::Answered { call, by } => (call, EventKind::Answered { by: by.clone() }),
            Record::Started { step: StepStart::Errand { again: true, .. }, .. } => return None,
            Record::Started { call, .. } => (call, EventKind::Started { effect: frame::effect_name(call)?.into() }),
            Record::Completed { call, result, usage } => {
                let effect = frame::effect_name(call)?.into();
                (call, EventKind::Completed { effect, result: result.clone(), usage: *usage })
            }
            Record::Failed { call, error, .. } => (call, EventKind::Failed { error: error.clone() }),
            Record::Finished { error: Some(error), .. } => (root, EventKind::Failed { error: error.clone() }),
            Record::Waiting | Record::Finished { .. } | Record::Withdrawn | Record::Joined { .. } => {
                (root, EventKind::Waited)
            }
            Record::Resumed { .. } => (root, EventKind::Resumed),
            Record::Pinned { .. }
            | Record::Seeded { .. }
            | Record::Edited { .. }
            | Record::Forked { .. }
            | Record::Signalled { .. }
            | Record::Took { .. }
            | Record::PutBack { .. }
            | Record::Discarded { .. } => return None,
        };
        let path = frame::path(address, call);
        Some(Self { id: Some(entry.seq), run: entry.run, path, call: call.clone(), at: entry.at, spoken, kind })
    }

    /// Whether the run came to rest here, for good or for a while.
    pub(crate) fn is_rest(&self) -> bool {
        self.id.is_some() && self.call.is_empty() && matches!(self.kind, EventKind::Waited | EventKind::Failed { .. })
    }
}
