//! What can be asked of an instance, and what it replies. Both are data, the same within a node and between nodes.
//!
//! A new command is a variant here and a handler in `instance/commands.rs`. Between nodes a command may arrive twice,
//! so a handler must find that its work is done already.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::{
    Code, Error, Id, Message, Question, Result, RunInfo, Timestamp, User,
    gauge::Held,
    journal::{Amendment, Provenance, Record, RunRow, Source, WhenBusy, Words},
    questions::Holdup,
    user::RequestSecrets,
};

/// Nodes of two releases exchange these during an upgrade, so a new field needs a default.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Command {
    Deliver(Delivery),
    /// Loads the instance, which goes on with its unfinished runs.
    Wake,
    /// Tells `run` how a run stands that its step `call` has asked, or why that is unknown. A notification that is
    /// repeated from the store names no step.
    Notify {
        run: Id,
        call: Option<Arc<str>>,
        about: Result<Box<RunInfo>>,
    },
    Answer(Answer),
    Signal(Signalling),
    /// Throws away the kept signals of that name which no step has taken.
    Discard {
        name: Arc<str>,
    },
    /// Takes a delayed message out of the store, if it is still there.
    Collect {
        slot: Id,
        id: Id,
    },
    /// Deletes some of the runs that ended before this time.
    Expire {
        before: Timestamp,
    },
    Cancel {
        run: Id,
        manner: Manner,
    },
    Resume {
        run: Id,
        origin: Option<Arc<Provenance>>,
        /// The entry that had ended the run, as its asker saw. A copy that comes late must not undo a later end.
        ended_in: Option<u64>,
    },
    /// Gives a run secrets, which are only held in memory.
    Confide {
        run: Id,
        secrets: RequestSecrets,
    },
    /// Asks what a run is saying to its user.
    Words {
        run: Id,
    },
    /// Asks for all that holds up the run in progress. It is skipped during a replay.
    Holdups,
    /// Asks for one of the open questions that the run in progress has put.
    Question {
        id: String,
    },
    Amend(Amendment),
    Append(Appendix),
    /// Deletes the instance if it is idle, and was last used before the given time.
    Erase {
        before: Option<Timestamp>,
    },
}

/// A message for an instance, with the id of the run that it starts.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Delivery {
    pub id: Id,
    pub message: Message,
    pub origin: Option<Arc<Provenance>>,
    /// Whether the id may have been accepted before, which takes a look in the journal.
    pub maybe_known: bool,
    /// Overrides the definition's.
    pub when_busy: Option<WhenBusy>,
    /// The sender's W3C `traceparent`.
    pub trace: Option<Arc<str>>,
    pub user: Option<Arc<User>>,
    /// Left out, since a large command goes through the store.
    #[serde(skip)]
    pub secrets: Option<RequestSecrets>,
}

impl Delivery {
    pub fn new(id: Id, message: Message) -> Self {
        let (origin, maybe_known, when_busy, trace, user, secrets) = Default::default();
        Self { id, message, origin, maybe_known, when_busy, trace, user, secrets }
    }

    /// Takes a run's id, so that its message starts nothing if that is yet to come.
    pub fn withdrawal(id: Id) -> Self {
        let origin = Some(Arc::new(Provenance { withdrawn: true, ..Provenance::foreign(id, 0) }));
        Self { origin, maybe_known: true, ..Self::new(id, Message::new()) }
    }
}

/// A signal for an instance.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Signalling {
    pub id: Id,
    pub name: Arc<str>,
    pub fields: Message,
    /// Whether the id may come more than once, which takes a receipt in the store.
    pub may_repeat: bool,
    pub user: Option<Arc<User>>,
}

/// Records for the journal, by which an instance is created, rewound or moved to another definition.
///
/// The sender has worked them out from the journal up to entry `after`. If there are more by now, they are skipped.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Appendix {
    pub after: u64,
    pub run: Id,
    pub records: Vec<Record>,
    /// The definition that the records name, if the store may lack it.
    pub source: Option<Source>,
    pub amendment: Option<Amendment>,
}

/// How a run is ended from outside.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Manner {
    Cancel,
    /// The calls at work leave their memos, whether or not they have acted.
    Stop,
    /// A stop by a later message.
    Interrupt,
}

impl Manner {
    pub fn error(self) -> Error {
        match self {
            Self::Cancel => Error::new(Code::Cancelled, "the run was cancelled"),
            Self::Stop => Error::new(Code::Cancelled, "the run was stopped").with_reason("stopped"),
            Self::Interrupt => {
                Error::new(Code::Cancelled, "a later message stopped the run").with_reason("interrupted")
            }
        }
    }

    /// The error of a run that has found out by itself that a cancel is on its way to it.
    pub fn foreseen() -> Error {
        Error::new(Code::Cancelled, "the run that caused this one was cancelled").with_reason("cause_cancelled")
    }

    /// `None` for an error that is no cancel.
    pub fn of(error: &Error) -> Option<Self> {
        let manner = [Self::Stop, Self::Interrupt].into_iter().find(|manner| manner.error().reason() == error.reason());
        (error.code() == Code::Cancelled).then_some(manner.unwrap_or(Self::Cancel))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub question: String,
    pub fields: Message,
    pub by: Option<Arc<str>>,
}

/// An instance's reply to a command. It is sent only once what it reports is committed.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Receipt {
    Done,
    /// The command's condition did not hold, so nothing was done.
    Skipped,
    Accepted(Box<RunRow>),
    /// The message had been accepted before.
    Known(Box<RunRow>),
    /// It was done to so many.
    Count(usize),
    Words(Words),
    Holdups(Vec<Holdup>),
    Question(Option<Box<Question>>),
}

impl Receipt {
    pub fn count(&self) -> usize {
        if let Self::Count(count) = self { *count } else { 0 }
    }
}

/// Where a command's receipt goes, if anyone waits for it.
#[derive(Default)]
pub(crate) struct Responder(Option<oneshot::Sender<Result<Receipt>>>);

impl Responder {
    pub fn new() -> (Self, impl Future<Output = Result<Receipt>>) {
        let (sender, receipt) = oneshot::channel();
        (Self(Some(sender)), async { receipt.await.unwrap_or_else(|_| Err(stopped())) })
    }

    pub fn send(self, receipt: Result<Receipt>) {
        if let Some(sender) = self.0 {
            let _ = sender.send(receipt);
        }
    }

    pub fn refuse(self, error: Error) {
        self.send(Err(error));
    }
}

/// A command on its way, which counts as activity until it is handled.
pub(crate) struct Mail {
    pub command: Command,
    pub responder: Responder,
    pub _activity: Held,
}

impl Command {
    /// Has the instance look whether it has served this command before.
    pub fn expect_repeat(&mut self) {
        match self {
            Self::Deliver(delivery) => delivery.maybe_known = true,
            Self::Signal(signal) => signal.may_repeat = true,
            _ => {}
        }
    }

    /// The user who has sent this from outside, and whose instance it must therefore be.
    pub fn user(&self) -> Option<&User> {
        match self {
            Self::Deliver(delivery) if !self.is_from_run() => delivery.user.as_deref(),
            Self::Signal(signal) => signal.user.as_deref(),
            _ => None,
        }
    }

    /// Whether this is a message that a run of this runtime has sent.
    pub fn is_from_run(&self) -> bool {
        matches!(self, Self::Deliver(Delivery { origin: Some(origin), .. }) if origin.is_local())
    }
}

/// The command may have been kept, as when the store fails, so it is not safe to send again without a key.
pub(crate) fn stopped() -> Error {
    let outlook = "what it had accepted goes on when it next starts";
    Error::new(Code::Store, format_args!("the runtime stopped before it could answer; {outlook}"))
}
