//! A run as users see it.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Address, Code, Error, Id, Message, Result, Timestamp, Usage, Value, journal::StepStart};

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// Accepted, and behind another run of its instance.
    Queued,
    /// At work, or asleep.
    Running,
    /// Nothing can advance without a person's answer, or a signal.
    Waiting,
    /// Ended with a reply.
    Done,
    /// Ended with an error.
    Failed,
    /// Stopped from outside.
    Cancelled,
}

impl Status {
    /// Whether the run is done, failed or cancelled.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Done | Self::Failed | Self::Cancelled)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The run object: one message to an instance, and what has come of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schemars", schemars(rename = "Run"))]
#[non_exhaustive]
pub struct RunInfo {
    /// The run's id.
    #[serde(rename = "run")]
    pub id: Id,
    /// The instance.
    pub address: Address,
    /// Where the run stands.
    pub status: Status,
    /// The reply, once it is done.
    pub output: Option<Message>,
    /// Why it failed.
    pub error: Option<Error>,
    /// The open questions that hold it up: its own, those of instances that it asked, or those of the run ahead of it.
    pub questions: Vec<Question>,
    /// Whether `questions` has only the first hundred, as a [brief](crate::Run::brief) run object may.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub more_questions: bool,
    /// With `more_questions`, a digest of them all, so that a row changes whenever they do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schemars", schemars(skip))]
    pub(crate) unlisted: Option<u32>,
    /// The names of the signals that hold it up, likewise.
    #[serde(default)]
    pub signals: Vec<Arc<str>>,
    /// How many unfinished runs it has caused without waiting for them.
    pub pending: u64,
    /// What it has spent, with the runs that it asked.
    pub usage: Usage,
    /// When its message was accepted.
    pub accepted_at: Timestamp,
    /// When it ended.
    pub ended_at: Option<Timestamp>,
    /// What models had said of the replies that a stop or a cancel cut off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub said: Option<Arc<str>>,
    /// The run that took this one's message as it worked, and with which this one has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub joined: Option<Id>,
    /// The run as which this one has [gone on](crate::Context::continue_with).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continued: Option<Id>,
    /// The id of the user for whom it works.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<Arc<str>>,
    /// The run that sent its message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent_by: Option<Id>,
    /// Its message. A listing leaves it out, or cuts it short.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<Message>,
    /// The hash of the flow file that it runs under.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub definition: Option<Id>,
    /// Where it branched, if it is a fork.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<Box<ForkPoint>>,
    /// Whether its message came from a flow, at once or with a delay.
    #[doc(hidden)]
    #[serde(skip)]
    pub is_from_flow: bool,
    /// Whether its reply is kept from the user.
    #[doc(hidden)]
    #[serde(skip)]
    pub is_silent: bool,
    /// Its place in the store's listing, for paging. Set on runs that come from a listing.
    #[serde(skip)]
    pub position: u64,
}

impl RunInfo {
    pub(crate) fn queued(id: Id, address: Address, accepted_at: Timestamp) -> Self {
        let (output, error, questions, pending, usage, ended_at, said, joined, position) = Default::default();
        let status = Status::Queued;
        Self {
            id,
            address,
            status,
            output,
            error,
            questions,
            more_questions: false,
            unlisted: None,
            signals: Vec::new(),
            pending,
            usage,
            accepted_at,
            ended_at,
            said,
            joined,
            continued: None,
            user: None,
            sent_by: None,
            message: None,
            definition: None,
            forked_from: None,
            is_from_flow: false,
            is_silent: false,
            position,
        }
    }

    /// Whether only a person or a signal can move the run on: it waits, or is queued behind a run that does.
    pub fn is_blocked(&self) -> bool {
        self.status == Status::Waiting
            || (self.status == Status::Queued && (!self.questions.is_empty() || !self.signals.is_empty()))
    }

    /// The same run object with nothing but its place, its status and its times.
    #[doc(hidden)]
    pub fn bare(self) -> Self {
        Self { status: self.status, ended_at: self.ended_at, ..Self::queued(self.id, self.address, self.accepted_at) }
    }

    pub(crate) fn blockers(&self) -> Blockers {
        Blockers { questions: self.questions.clone(), signals: self.signals.clone(), unlisted: self.unlisted }
    }

    pub(crate) fn has_blockers(&self, blockers: &Blockers) -> bool {
        self.questions == blockers.questions && self.signals == blockers.signals && self.unlisted == blockers.unlisted
    }

    pub(crate) fn set_blockers(&mut self, Blockers { questions, signals, unlisted }: Blockers) {
        (self.questions, self.signals) = (questions, signals);
        (self.more_questions, self.unlisted) = (unlisted.is_some(), unlisted);
    }

    pub(crate) fn lists(&self, question: &str) -> bool {
        self.questions.iter().any(|open| *open.id == *question)
    }

    /// The reply as a `T`, or the run's error.
    pub fn reply<T: DeserializeOwned>(&self) -> Result<T> {
        self.outcome()?.to()
    }

    pub(crate) fn outcome(&self) -> Result<Message> {
        let unfinished = || Error::new(Code::Conflict, format_args!("run {} is still {}", self.id, self.status));
        self.output.clone().ok_or_else(|| self.error.clone().unwrap_or_else(unfinished))
    }
}

/// The step at which a fork left its original.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ForkPoint {
    /// The original run.
    pub run: Id,
    /// The step's key.
    pub at: String,
    /// Whether the step was given its reply, and not taken again.
    pub given: bool,
}

/// What a run needs from outside the runtime.
#[derive(Clone, Default)]
pub(crate) struct Blockers {
    pub questions: Vec<Question>,
    pub signals: Vec<Arc<str>>,
    /// A digest of all the questions, if there are more than those.
    pub unlisted: Option<u32>,
}

/// A question to a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Question {
    /// What an answer is addressed to.
    pub id: Arc<str>,
    /// The words of the question.
    pub question: Arc<str>,
    /// The JSON Schema of the answer.
    pub schema: Value,
    /// Who is meant to answer, such as `manager`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<Arc<str>>,
    /// For an approval, the call that waits for it: `{name, call_id, arguments}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<Value>,
}

impl Question {
    /// A question for [`Context::ask_person`](crate::Context::ask_person), which gives it its id.
    pub fn new(words: impl Into<Arc<str>>, schema: impl Into<Value>) -> Self {
        Self { id: Arc::default(), question: words.into(), schema: schema.into(), role: None, tool: None }
    }

    pub(crate) fn recorded(run: Id, call: &str, at: Timestamp, step: StepStart) -> Option<Self> {
        let StepStart::Question { text, schema, role, tool } = step else { return None };
        Some(Self { id: Self::id(run, call, at), question: text, schema, role, tool })
    }

    /// `at` is when it was asked, which sets it apart from the question of an erased run with the same id.
    pub(crate) fn id(run: Id, call: &str, at: Timestamp) -> Arc<str> {
        format!("{run}-{:.12}", Id::derive(&[call.as_bytes(), &at.millis().to_le_bytes()]).to_string()).into()
    }

    /// The run that asked the question with this id.
    #[doc(hidden)]
    pub fn run_of(id: &str) -> Result<Id> {
        let run = id.split_once('-').and_then(|(run, _)| run.parse().ok());
        run.ok_or_else(|| Error::new(Code::NotFound, format_args!("`{id}` is no question's id")))
    }
}
