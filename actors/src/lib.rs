//! The kernel of flowact: flows as supervised, journaled actix actors.
//!
//! Programs use this crate through `flowact`, which adds flow files, models and stores. Hidden items serve that crate
//! alone, and change with it. To read the kernel, start at [`Flow`] and [`Context`], then follow a message from
//! [`Kernel`] to the instance actor and its children.

mod actor_state;
mod address;
mod backlog;
mod budget;
mod catalogue;
mod child;
mod clock;
mod command;
mod context;
mod coordinator;
mod error;
mod event;
mod flow;
mod frame;
mod gauge;
#[doc(hidden)]
pub mod heavy;
mod history;
mod id;
mod instance;
#[doc(hidden)]
pub mod journal;
mod layout;
mod limits;
mod listeners;
mod log;
mod meter;
mod moment;
mod outline;
mod post;
mod probation;
mod questions;
mod quota;
mod registry;
mod run;
mod run_info;
mod runs;
mod runtime;
#[cfg(feature = "schemars")]
mod schemas;
mod shared;
mod signal;
mod state;
mod supervision;
mod threads;
mod unsaved;
mod user;
mod value;

/// What a shared store and a bus implement, so that several runtimes act as one.
#[doc(hidden)]
pub mod cluster {
    pub use crate::coordinator::cluster::{Bus, Respond};
    pub use crate::journal::{Ask, Bound, Directory, Lease, NodeId};
}

pub use address::Address;
pub use budget::{Budget, Usage};
pub use catalogue::Definition;
pub use child::Child;
pub use clock::Timestamp;
pub use context::{Context, Effect, Errand, Published, State, Work};
pub use error::{Code, Error, Result};
pub use event::{Event, EventKind};
pub use flow::{AnyFlow, Flow};
pub use history::{Fork, Span, SpanKind, Trace, TracePage};
pub use id::Id;
pub use journal::{InstanceFilter, InstanceInfo, RunFilter, WhenBusy};
pub use limits::Limits;
pub use moment::Moment;
pub use outline::{Edge, Outline};
pub use quota::Quota;
pub use run::Memo;
pub use run_info::{ForkPoint, Question, RunInfo, Status};
pub use runtime::{Events, FailureFilter, Instance, Kernel, Resumed, Run};
pub use signal::{Delay, Delayed, Signal};
pub use state::{Change, StateTree, Update};
pub use supervision::{Retry, Supervised};
pub use user::User;
pub use value::{List, Message, Value};
#[doc(hidden)]
pub use {
    catalogue::Catalogue,
    context::{Hold, Interceptor},
    outline::{Expected, Was},
    post::{Report, Reporter, Timetable},
    quota::Quotas,
    run::Cancellers,
    runtime::{KernelBuilder, VirtualClock, Watch},
    user::{RequestSecrets, SECRET_GONE},
};
