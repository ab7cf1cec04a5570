//! flowact runs AI flows as durable actors.
//!
//! A [`Flow`] has private state and talks only through messages. [Atomic](atomic) flows wrap a model, a person or a tool;
//! [composite] flows coordinate other flows, to any depth. Write them in Rust or as flow files, and reach their instances
//! by name through a [`Runtime`]. With a [store](Builder::store), a crash loses nothing and repeats no finished work.
//!
//! ```
//! use flowact::{
//!     Message, Runtime,
//!     atomic::Chat,
//!     composite::{Sequential, Step},
//!     json,
//!     model::Scripted,
//! };
//!
//! # #[tokio::main] async fn main() -> flowact::Result<()> {
//! let haiku = Sequential::new([
//!     Step::new("write", Chat::new("Write a haiku on {{ topic }}.")),
//!     Step::new("translate", Chat::new("Put this into French: {{ text }}")),
//! ]);
//! let runtime = Runtime::builder().custom_model(Scripted::new(["Low tide", "Marée basse"])).flow("haiku", haiku).start().await?;
//! let reply: Message = runtime.instance("haiku", "first").ask(json!({"topic": "tides"})).await?;
//! assert_eq!(reply["text"].as_str(), Some("Marée basse"));
//! # Ok(()) }
//! ```
//!
//! # A short tour
//!
//! | To | Start at |
//! |---|---|
//! | Choose a store, a model and flows | [`Builder`], from [`Runtime::builder`] |
//! | Send a message, and wait for the reply or stream it | [`Instance::ask`], [`Instance::stream`] |
//! | Give a model your functions as tools | [`composite::Agent`], [`composite::Tool::from_fn`] |
//! | Have a person agree first | [`composite::Tool::approve`], [`Kernel::answer`], [`Kernel::stream_answer`] |
//! | Write a flow of your own | [`Flow`] or [`AnyFlow::from_fn`], and its [`Context`] |
//! | Get a struct from a model, or keep one as state | [`atomic::Chat::ask`], [`State::update`] |
//! | Call a flow file from Rust | [`AnyFlow::named`] |
//! | See, stop, resume or branch what happened | [`Run`] |
//! | Run a flow over a file of rows, or compare flows | `eval`, with the feature of that name |
//! | Copy a whole tenant, to try something else | [`Runtime::branch`] |
//! | Test without a model | [`model::Scripted`] |
//!
//! Whatever can fail gives an [`Error`], whose [`Code`] says what kind of failure it is.

pub mod atomic;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
pub mod composite;
mod config;
mod conversation;
mod data;
mod definition;
#[cfg(feature = "eval")]
pub mod eval;
mod export;
mod gen_ai;
#[cfg(feature = "mcp")]
pub mod mcp;
pub mod model;
#[cfg(feature = "cluster")]
mod nats;
#[cfg(feature = "otel")]
mod otel;
mod runtime;
#[cfg(feature = "sandbox")]
pub mod sandbox;
mod schedule;
mod secrets;
#[cfg(feature = "server")]
pub mod server;
mod spec;
#[doc(hidden)]
pub mod store;
#[cfg(feature = "cli")]
mod testing;
#[cfg(any(feature = "cli", feature = "server"))]
mod usage;
mod users;
#[cfg(any(feature = "cli", feature = "server"))]
mod view;
mod webhook;
mod worlds;

pub use config::Config;
pub use data::{Condition, Expr, FieldType, Scope, Types};
pub use definition::FlowInfo;
pub use export::ExportFilter;
pub use flowact_actors::{
    Address, AnyFlow, Budget, Change, Child, Code, Context, Definition, Delay, Delayed, Edge, Effect, Errand, Error,
    Event, EventKind, Events, FailureFilter, Flow, Fork, ForkPoint, Id, Instance, InstanceFilter, InstanceInfo, Kernel,
    Limits, List, Memo, Message, Moment, Outline, Published, Question, Quota, Result, Resumed, Retry, Run, RunFilter,
    RunInfo, Signal, Span, SpanKind, State, StateTree, Status, Supervised, Timestamp, Trace, TracePage, Update, Usage,
    User, Value, WhenBusy, Work,
};
#[cfg(feature = "otel")]
pub use otel::Traces;
pub use runtime::{Builder, Runtime};
pub use schedule::Schedule;
pub use secrets::Secrets;
pub use serde_json::json;
pub use spec::{Names, Spec};
pub use users::ErasedUser;
pub use webhook::Webhook;

/// Compiles and runs the manual's Rust examples.
#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
#[doc = include_str!("../docs/guides/service.md")]
struct Manual;
