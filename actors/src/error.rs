//! The one error type, with a stable code and the place where it arose.

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

/// A result whose error is, by default, flowact's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of failure an [`Error`] is. In JSON a code is its name in snake case, and never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    /// A message or an answer does not fit its type.
    InvalidInput,
    /// A write or a stored value does not fit the state's type.
    InvalidState,
    /// A flow's definition, or the configuration, has a mistake.
    InvalidFlow,
    /// A template or a condition could not be evaluated.
    Template,
    /// A bound on steps, depth, size, fan-out or hops was passed.
    LimitExceeded,
    /// A budget of model calls or tokens is spent.
    BudgetExceeded,
    /// A call took longer than its timeout.
    Timeout,
    /// An ask would have closed a cycle of waiting instances.
    Deadlock,
    /// The instance rejects messages while it works, or another process holds the store.
    Busy,
    /// A mailbox or the runtime is full, or shutting down. The message was not accepted, so it is safe to send again.
    Overloaded,
    /// A model gave no usable answer.
    Model,
    /// A tool could not be used.
    Tool,
    /// A flow panicked.
    Panic,
    /// An effect marked `once` was cut off, so it may or may not have happened.
    OutcomeUnknown,
    /// The run was cancelled.
    Cancelled,
    /// There is no such flow, run or question.
    NotFound,
    /// The request does not fit the present state, such as a second answer to a question.
    Conflict,
    /// A flow did not take the steps that its journal recorded.
    Replay,
    /// The store could not be read or written.
    Store,
    /// A flow's own failure.
    Failed,
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Why a call, a run or a request failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schemars", schemars(inline))]
struct Details {
    code: Code,
    message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    path: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    call: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reason: Option<Arc<str>>,
    #[serde(skip)]
    source: Source,
}

/// It is not stored, so it has no say in whether two errors are equal.
#[derive(Clone, Debug, Default)]
struct Source(Option<Arc<AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>>>);

impl PartialEq for Source {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// A failure is recorded at each level that it passes, so it must not carry a whole reply.
const MAX_MESSAGE_BYTES: usize = 32 * 1024;

const DAMAGED: &str = "damaged";

impl Error {
    /// An error with the given code.
    pub fn new(code: Code, message: impl fmt::Display) -> Self {
        let mut message = message.to_string();
        if message.len() > MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            message.push('…');
        }
        Self(Box::new(Details { code, message, path: None, call: None, reason: None, source: Source(None) }))
    }

    /// A flow's own failure, as in `archive.save(draft).await.map_err(Error::failed)`.
    pub fn failed(message: impl fmt::Display) -> Self {
        Self::new(Code::Failed, message)
    }

    /// The same failure, with words in front that say what was being done.
    pub fn context(mut self, doing: impl fmt::Display) -> Self {
        self.0.message = format!("{doing}: {}", self.0.message);
        self
    }

    /// Keeps the error behind this one, for [`source`](std::error::Error::source). That is not stored, so an error which
    /// was read from a store has none.
    pub fn with_source(mut self, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        self.0.source = Source(Some(Arc::new(AssertUnwindSafe(source.into()))));
        self
    }

    /// The same failure, with a word that tells it from others of its code, such as `context_overflow`. The word is
    /// stored with the error, so a flow can branch on it and still reword its messages.
    pub fn with_reason(mut self, reason: &str) -> Self {
        self.0.reason = Some(reason.into());
        self
    }

    /// The word that [`with_reason`](Self::with_reason) gave it.
    pub fn reason(&self) -> Option<&str> {
        self.0.reason.as_deref()
    }

    /// Marks a `store` error as one of a damaged record, which no waiting will mend.
    #[doc(hidden)]
    pub fn of_damage(self) -> Self {
        self.with_reason(DAMAGED)
    }

    pub(crate) fn is_damage(&self) -> bool {
        self.code() == Code::Store && self.reason() == Some(DAMAGED)
    }

    /// Whether the store may do in a moment what it has just failed to do.
    pub(crate) fn is_outage_of_store(&self) -> bool {
        self.code() == Code::Store && !self.is_damage()
    }

    /// What kind of failure this is.
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// What happened, in words.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The path of the flow that failed, `FLOW/ID/CHILD`.
    pub fn path(&self) -> Option<&str> {
        self.0.path.as_deref()
    }

    /// The call of the run at which the failure began.
    pub fn call(&self) -> Option<&str> {
        self.0.call.as_deref()
    }

    /// Notes the place, unless a deeper one is known.
    pub(crate) fn at(mut self, path: &Arc<str>, call: &Arc<str>) -> Self {
        self.0.path.get_or_insert_with(|| path.clone());
        self.0.call.get_or_insert_with(|| call.clone());
        self
    }

    /// Marks a run's, call's or effect's span as failed. The message stays out, since it may quote users' text.
    pub(crate) fn mark(&self, span: &tracing::Span) {
        span.record("error.type", tracing::field::display(self.code()));
    }

    /// The failure as another run receives it: the path still holds, but the call was not that run's.
    pub(crate) fn without_call(mut self) -> Self {
        self.0.call = None;
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path() {
            Some(path) => write!(f, "{} at {path}: {}", self.code(), self.message()),
            None => write!(f, "{}: {}", self.code(), self.message()),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.0.as_ref().map(|source| &*source.0 as _)
    }
}

/// Runs a user's code on a thread that other instances share, which its panic must not unwind.
pub(crate) fn contained<T>(doing: &str, code: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(code))
        .unwrap_or_else(|_| Err(Error::new(Code::Panic, format_args!("{doing} panicked"))))
}
