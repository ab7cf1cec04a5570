//! The entries of a journal. Their JSON is stored, so a new field needs a default and an old one keeps its meaning.

use std::{collections::BTreeMap, ops::Not, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{Change, Error, Id, Message, StateTree, Timestamp, Usage, User, Value, budget::Allowance};

/// The version of the words that flowact itself puts into steps' inputs: its own prompts and questions, the way that it
/// renders a template, the way that it takes a digest. Raise it with any change to those.
///
/// A run that began under another version replays by the keys of its steps alone, and so needs none of the old words.
pub const BEHAVIOUR: u32 = 1;

/// One thing that happened to an instance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Its place in the instance's journal, counted from 1 without gaps.
    pub seq: u64,
    /// When it happened.
    pub at: Timestamp,
    /// The run that it belongs to.
    pub run: Id,
    /// What happened.
    pub record: Record,
}

/// What an [`Entry`] records. `call` is the key of a step within the run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "each variant's sentence names its fields")]
pub enum Record {
    /// The instance starts from `state`, as a fork does.
    Seeded { state: StateTree },
    /// A `message` was accepted under a `definition` and a [`BEHAVIOUR`]; from another run if it has an `origin`.
    /// `when_busy` is what it does to the runs ahead of it, and `trace` is its sender's W3C `traceparent`. The run
    /// works for a `user`.
    Accepted {
        message: Message,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        definition: Option<Id>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        origin: Option<Arc<Provenance>>,
        #[serde(default, rename = "v", skip_serializing_if = "is_zero")]
        behaviour: u32,
        #[serde(default, skip_serializing_if = "WhenBusy::is_queue")]
        when_busy: WhenBusy,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        trace: Option<Arc<str>>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        user: Option<Arc<User>>,
    },
    /// The run began under this `definition` and `behaviour`, which may be newer than those that accepted it.
    Pinned {
        definition: Option<Id>,
        #[serde(default, rename = "v", skip_serializing_if = "is_zero")]
        behaviour: u32,
    },
    /// A `step` began.
    Started { call: Arc<str>, step: StepStart },
    /// A step gave its `result`, at the cost of `usage`.
    Completed {
        call: Arc<str>,
        #[serde(default)]
        result: Value,
        #[serde(default, skip_serializing_if = "Usage::is_zero")]
        usage: Usage,
    },
    /// A step failed with `error`, at the cost of `usage`.
    Failed {
        call: Arc<str>,
        error: Error,
        #[serde(default, skip_serializing_if = "Usage::is_zero")]
        usage: Usage,
    },
    /// The question `call` was answered `by` this person. The answer follows.
    Answered { call: Arc<str>, by: Arc<str> },
    /// A signal with this `name` and these `fields` has come. The entry's `run` is its id.
    Signalled { name: Arc<str>, fields: Message },
    /// The step `call` took a `signal`, which is used up if the run ends well. Its fields follow.
    Took { call: Arc<str>, signal: Id },
    /// The signals that were taken within `call` are free again, as it has lost a race.
    PutBack { call: Arc<str> },
    /// These `signals` were thrown away.
    Discarded { signals: Vec<Id> },
    /// The run is a fork. It draws from the original's `seed`, and its flows see the times at which the original
    /// `began` and at which the steps that it keeps `ended`. `from` is where it branched.
    Forked {
        seed: Id,
        began: Timestamp,
        ended: BTreeMap<Arc<str>, Timestamp>,
        #[serde(default)]
        from: Option<Box<crate::ForkPoint>>,
    },
    /// The run began to wait for a person or a signal.
    Waiting,
    /// The run ended with `changes` to the state, or with an `error` and none. Its reply is in its row. The calls that
    /// were taken back may have left `memos`.
    Finished {
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        changes: Vec<Change>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<Error>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        memos: Vec<Change>,
    },
    /// The run's message was taken `into` another run, with which it has ended.
    Joined { into: Id },
    /// The state had these `changes` between runs: to fit a new definition, or to be as `before` a run.
    Edited {
        changes: Vec<Change>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        before: Option<Id>,
    },
    /// The run was cancelled while it was still queued.
    Withdrawn,
    /// The failed run goes on; under a new `origin` if its asker resumed it.
    Resumed {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        origin: Option<Arc<Provenance>>,
    },
}

/// What an instance does with a message that comes while it has an unfinished run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WhenBusy {
    /// Handles it after the others.
    #[default]
    Queue,
    /// Refuses it as `busy`.
    Reject,
    /// [Stops](crate::Run::stop) the runs ahead of it, and handles it.
    Interrupt,
    /// Offers it to the flow at work, which may [take](crate::Context::steering) it. Otherwise it is queued.
    Steer,
}

impl WhenBusy {
    fn is_queue(&self) -> bool {
        *self == Self::Queue
    }
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

/// What is known of a step when it begins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "each variant's sentence names its fields")]
pub enum StepStart {
    /// An effect, with the `digest` of its input. It may run only `once`, may count as a `model` call, and may be
    /// `spoken` to the user.
    Effect {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        digest: Option<Id>,
        #[serde(default, skip_serializing_if = "Not::not")]
        once: bool,
        #[serde(default, skip_serializing_if = "Not::not")]
        model: bool,
        #[serde(default, skip_serializing_if = "Not::not")]
        spoken: bool,
    },
    /// A sleep that lasts `until` then.
    Timer { until: Timestamp },
    /// A scope that may last `until` then.
    Deadline { until: Timestamp },
    /// A wait for the signal of that `name`.
    Signal { name: Arc<str> },
    /// A question's `text`, the `schema` of its answer, the `role` that is to answer, and the `tool` call that it is about.
    Question {
        text: Arc<str>,
        schema: Value,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        role: Option<Arc<str>>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        tool: Option<Value>,
    },
    /// A message with that `digest`, sent `to` these addresses, whose reply the run may `wait` for. The receivers' run
    /// ids derive from the `attempt`, so that delivering it again starts nothing new. Attempts count on from the
    /// time of the run's acceptance, which sets them apart from those of an erased run with the same id.
    Send {
        to: Vec<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        digest: Option<Id>,
        #[serde(default, skip_serializing_if = "Not::not")]
        wait: bool,
        attempt: u64,
    },
    /// Work elsewhere, with the `digest` of its input and the `ticket` that finds it. A newer ticket is recorded `again`.
    Errand {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        digest: Option<Id>,
        ticket: Value,
        #[serde(default, skip_serializing_if = "Not::not")]
        again: bool,
    },
}

/// Where a message from another run came from, and what it inherits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    /// Empty if the message came from another runtime.
    pub(crate) sender: String,
    pub(crate) run: Id,
    pub(crate) root: Id,
    pub(crate) hops: u32,
    /// The sender's step that waits for the reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reply_to: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) allowances: Vec<Allowance>,
    /// The sender has cancelled the message, which is to start nothing.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) withdrawn: bool,
    /// Where the message goes in place of the root flow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) entrance: Option<Entrance>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) conditions: Option<Box<Conditions>>,
}

/// What an experiment fixes for a run, and for every run that this one causes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    /// What the run draws its random numbers from. A run that it causes gets a seed that derives from this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<Id>,
    /// For the flows to read. The kernel only passes them on.
    pub fields: Message,
}

/// One of the [entrances](crate::Outline::entrances) of the flow at a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entrance {
    pub path: Arc<str>,
    pub name: String,
    /// Whether the flow stands where it does not speak to the user.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_silent: bool,
}

impl Provenance {
    /// For a message from another runtime. No run of this one caused the run, so it is its own root.
    pub(crate) fn foreign(run: Id, hops: u32) -> Self {
        let (sender, reply_to, allowances, withdrawn, entrance, conditions) = Default::default();
        Self { sender, run, root: run, hops, reply_to, allowances, withdrawn, entrance, conditions }
    }

    /// For a message that an instance had sent with a delay. It begins a chain of its own.
    pub(crate) fn delayed(run: Id, sender: &crate::Address) -> Self {
        Self { sender: sender.as_str().to_owned(), ..Self::foreign(run, 0) }
    }

    pub(crate) fn is_silent(&self) -> bool {
        self.entrance.as_ref().is_some_and(|entrance| entrance.is_silent)
    }

    /// Whether a run of this runtime sent the message.
    pub(crate) fn is_local(&self) -> bool {
        !self.sender.is_empty()
    }

    /// For a run that is resumed on its own. Its budgets start afresh, and a cancel of its root no longer concerns it.
    pub(crate) fn renewed(&self, run: Id, epoch: u32) -> Self {
        let meter = |old: Id| Id::derive(&[old.as_bytes(), run.as_bytes(), &epoch.to_le_bytes()]);
        let allowances = self.allowances.iter().map(|old| Allowance { meter: meter(old.meter), ..*old }).collect();
        Self { root: run, allowances, ..self.clone() }
    }

    /// For a fork, which knows the sender and owes it nothing.
    pub(crate) fn forked(&self, run: Id) -> Self {
        Self { run, root: run, reply_to: None, allowances: Vec::new(), ..self.clone() }
    }
}
